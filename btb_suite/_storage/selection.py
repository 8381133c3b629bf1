"""Subsets of a `RunSet`, and new names for its algorithms."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._recording.budgets import parse_budget
from btb_suite._storage.run_set import CellInfo, RunSet
from btb_suite._validation import InputError, check_name, create_value_error, format_value

_CELL_ATTRIBUTES = {"algorithms": "algorithm", "functions": "function", "dimensions": "dimension"}
_MAX_LISTED_VALUES = 20


def select_runs[T: RunSet](run_set: T, criteria: Mapping[str, Any]) -> T:
    """Return the runs that match all `criteria`, ordered by the values listed in them.

    The keys are "algorithms", "functions", "dimensions", "instances", "budget" and the factors.
    """
    names = [*_CELL_ATTRIBUTES, *dict.fromkeys([*run_set.factors, "budget"]), "instances"]
    for name in criteria.keys() - set(names):
        raise InputError(f"select_runs takes {', '.join(names)}, got {name!r}", name)
    # A row's rank is the index of its value in the criterion, or -1 if it is not selected.
    ranks = []
    for name in names:
        if name in criteria:
            ranks.append(_rank_rows(run_set, name, _list_values(name, criteria[name])))
        elif name != "instances":
            values = pd.Series([_get_value(cell, name) for cell in run_set.cells], dtype=object)
            ranks.append(pd.factorize(values, use_na_sentinel=False)[0][run_set.cell_indices])
    row_indices = np.lexsort(ranks[::-1])
    row_indices = row_indices[np.min(ranks, axis=0)[row_indices] >= 0]
    if not len(row_indices):
        raise InputError(f"no run matches all of {format_value(dict(criteria))}")
    return run_set.select_rows(row_indices)


def rename_algorithms[T: RunSet](run_set: T, new_names: Mapping[str, str]) -> T:
    """Return `run_set` with each algorithm in `new_names` under its new name."""
    names = [check_name("algorithms", name) for name in new_names.values()]
    if len(set(names)) < len(names):
        raise create_value_error("algorithms", "a mapping to distinct names", names)

    def rename_cell(cell: CellInfo) -> CellInfo:
        name = new_names[cell.algorithm]
        levels = [f"{f.rpartition('.')[2]}={cell.factors[f]!r}" for f in cell.algorithm_factors]
        label = f"{name}({', '.join(levels)})" if levels else name
        return dataclasses.replace(cell, algorithm=name, algorithm_label=label)

    runs = run_set.runs.assign(algorithm=run_set.runs.algorithm.map(new_names).astype("str"))
    return dataclasses.replace(run_set, runs=runs, cells=tuple(map(rename_cell, run_set.cells)))


def _list_values(parameter: str, argument: Any) -> list[Any]:
    is_single = isinstance(argument, str | os.PathLike) or not isinstance(argument, Iterable)
    values = [argument] if is_single else list(argument)
    if not values:
        raise create_value_error(parameter, "at least one value", argument)
    return values


def _get_value(cell: CellInfo, name: str) -> Any:
    if name == "budget":
        return cell.budget
    return (
        getattr(cell, _CELL_ATTRIBUTES[name])
        if name in _CELL_ATTRIBUTES
        else cell.factors.get(name)
    )


def _rank_rows(run_set: RunSet, name: str, values: list[Any]) -> NDArray[np.intp]:
    """Return each row's index in `values`. A cell to which a factor does not apply is kept."""
    if name == "instances":
        available = np.unique(run_set.runs.instance).tolist()
        ranks = pd.Index(list(dict.fromkeys(values))).get_indexer(run_set.runs.instance)
        missing_values = list(set(values).difference(available))
    else:
        available = list(dict.fromkeys(_get_value(cell, name) for cell in run_set.cells))
        cell_ranks = []
        matches = [[_is_match(cell, name, value) for value in values] for cell in run_set.cells]
        for cell, row in zip(run_set.cells, matches, strict=True):
            default_rank = len(values) if _get_value(cell, name) is None else -1
            cell_ranks.append(row.index(True) if any(row) else default_rank)
        missing_values = [v for i, v in enumerate(values) if not any(row[i] for row in matches)]
        ranks = np.array(cell_ranks, np.intp)[run_set.cell_indices]
    for value in missing_values:
        listed = [repr(entry) for entry in available if entry is not None]
        ellipsis = ", ..." if len(listed) > _MAX_LISTED_VALUES else ""
        expected = f"among {', '.join(listed[:_MAX_LISTED_VALUES])}{ellipsis}"
        raise create_value_error(name, expected, value)
    return ranks


def _is_match(cell: CellInfo, name: str, value: Any) -> bool:
    if name == "budget":
        value = parse_budget(value, cell.dimension)
    elif name == "functions":
        value = getattr(value, "name", value)  # a class stands for its name
    return bool(_get_value(cell, name) == value)

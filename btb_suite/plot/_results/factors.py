"""Cells grouped by the levels of a sweep's factors, for curves and heat maps."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from btb_suite._statistics import metrics
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.formatting import format_level
from btb_suite._statistics.paired import Floats
from btb_suite._validation import InputError
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.selection import Requirement, Selection

MAX_TICK_COUNT = 7


def list_factors(analysis: Analysis) -> list[str]:
    """Return what can be on an axis, starting with the factors that have several levels."""
    return list(dict.fromkeys([*analysis.varied_factors, *analysis.factors, "dimension"]))


def require_metric(metric: str) -> Requirement:
    def has_metric(analysis: Analysis, cell: Cell) -> bool:
        return not np.isnan(metrics.compute_values(analysis, cell, metric)).all()

    return Requirement(f"runs with the metric {metric}", has_metric)


def has_factors(cell: Cell, factors: Iterable[str]) -> bool:
    return all(factor == "dimension" or factor in cell.info.factors for factor in factors)


def keep_first_function(selection: Selection, factors: list[str], parameter: str) -> Selection:
    """Return the cells of the first function on which some algorithm has all of `factors`."""
    for cell in selection.cells:
        if has_factors(cell, factors):
            function = cell.problem.function
            return selection.keep_problems(p for p in selection.problems if p.function == function)
    raise InputError(f"none of the selected runs has {' and '.join(factors)}", parameter)


def list_levels(cells: Sequence[Cell], varied: Sequence[str]) -> list[dict[str, Any]]:
    """Return each cell's level of each factor, with "dimension" as a factor.

    Where the dimension is among `varied`, budgets such as 100D are levels if that joins more cells.
    """
    levels = [{**cell.info.factors, "dimension": cell.info.dimension} for cell in cells]
    budgeted: list[Any] = [row for row in levels if "budget" in row]
    if "dimension" in varied:
        multiples = [f"{row['budget'] / row['dimension']:.10g}D" for row in budgeted]
        if len(set(multiples)) < len({row["budget"] for row in budgeted}):
            for row, multiple in zip(budgeted, multiples, strict=True):
                row["budget"] = multiple
    return levels


def group_cells(
    cells: Sequence[Cell], varied: Sequence[str], *, by_algorithm: bool = True
) -> list[list[Cell]]:
    """Return groups of `cells` that have one function, and one level of all factors but `varied`.

    Without `by_algorithm`, a group has all algorithms, at all levels of their own factors.
    """
    groups: dict[Hashable, list[Cell]] = {}
    for cell, levels in zip(cells, list_levels(cells, varied), strict=True):
        ignored = {*varied, *(() if by_algorithm else cell.info.algorithm_factors)}
        fixed = frozenset(item for item in levels.items() if item[0] not in ignored)
        # A directory can hold one algorithm both with and without a factor.
        algorithm = (cell.info.algorithm, has_factors(cell, varied)) if by_algorithm else None
        key = algorithm, cell.info.function, fixed
        groups.setdefault(key, []).append(cell)
    return list(groups.values())


def name_variant(cell: Cell, *omitted_factors: str) -> str:
    """Return the algorithm's name with the levels of its factors, except `omitted_factors`."""
    levels = [
        f"{factor.rpartition('.')[2]}={format_level(cell.info.factors[factor])}"
        for factor in cell.info.algorithm_factors
        if factor not in omitted_factors
    ]
    return f"{cell.info.algorithm}({', '.join(levels)})" if levels else cell.info.algorithm


def sort_levels(levels: Iterable[Any]) -> tuple[list[Any], bool]:
    """Return the distinct `levels`, sorted if all are numbers, and whether they are."""
    distinct = list(dict.fromkeys(levels))
    is_numeric = all(type(level) in (int, float) for level in distinct)
    return sorted(distinct) if is_numeric else distinct, is_numeric


def format_tick(level: Any) -> str:
    is_extreme = type(level) in (int, float) and level > 0 and not 0.01 <= level < 100_000
    if is_extreme and math.log10(level).is_integer():
        return axes.format_power(level)
    return _style.escape_label(format_level(level), 12)


def estimate_cells(analysis: Analysis, cells: Sequence[Cell], metric: str) -> Floats:
    """Return three rows: each cell's estimate of `metric`, and the ends of its interval."""
    estimates = np.array([metrics.estimate_metric(analysis, cell, metric) for cell in cells]).T
    return (
        np.maximum(estimates, analysis.error_floor or axes.MIN_ERROR)
        if metric == "error"
        else estimates
    )

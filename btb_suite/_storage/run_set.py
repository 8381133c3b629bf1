"""Runs in memory: a table, its cells, and the arrays of each row."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._classes.function_class import FunctionClass
from btb_suite._recording.record import RunKey, Trace
from btb_suite._storage.packed_arrays import PackedArrays

type Level = bool | int | float | str


@dataclass(frozen=True, eq=False)
class CellInfo:
    """An algorithm on a function in a dimension, at one level of each factor.

    Attributes:
        algorithm: The value of the `algorithm` column, such as "SW".
        function: The value of the `function` column, such as "twin".
        dimension: The number of variables.
        budget: The evaluations allowed for each run, or None for logged runs.
        factors: The level of each factor that applies to the cell.
        algorithm_factors: The names in `factors` that are parameters of the algorithm.
        algorithm_label: The name of the variant that ran, such as "SW(walkers=10)".
        function_label: The name of the function's variant, such as "twin(gap=0.1)".
        function_class: The class of that variant, or None if it is not a barrier tree.
        target: The error below which runs stopped, or None if it is unknown.
        parameters: All parameters of the algorithm's variant.
        is_reproducible: Whether a replay repeated the algorithm's run, or None if not tested.
        allow_oracle: Whether the algorithm could read the optimum's location in any run, or None
            if that was not recorded, as for logs and release 0.1.0.
    """

    algorithm: str
    function: str
    dimension: int
    budget: int | None
    factors: Mapping[str, Level]
    algorithm_factors: tuple[str, ...]
    algorithm_label: str
    function_label: str
    function_class: FunctionClass | None = field(repr=False)
    target: float | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict, repr=False)
    is_reproducible: bool | None = None
    allow_oracle: bool | None = None


@dataclass(frozen=True)
class Provenance:
    """The settings and library versions that a results database records for all its runs."""

    seed: int | None  # None if merged databases differ
    side: float | None
    libraries: Mapping[str, Sequence[str]]  # every version that was used


@dataclass(frozen=True, eq=False, repr=False)
class RunSet:
    """The data of `Results`, whose docstring describes the fields. Every cell has a row."""

    runs: pd.DataFrame
    cells: tuple[CellInfo, ...]
    cell_indices: NDArray[np.intp]
    arrays: Mapping[str, PackedArrays]
    tracebacks: dict[int, str]
    target: float | None
    provenance: Provenance | None
    interrupted_count: int = 0

    @classmethod
    def from_run_set(cls, run_set: RunSet) -> Self:
        """Return an instance of this class that shares the data of `run_set`."""
        return cls(**vars(run_set))

    @property
    def traces(self) -> Sequence[Trace]:
        """The trace of each row of `runs`."""
        return self.arrays["trace"]

    @property
    def best_points(self) -> Sequence[NDArray[np.float64]]:
        """The best point of each row of `runs`."""
        return self.arrays["best_x"]

    @property
    def classes(self) -> dict[str, FunctionClass]:
        """The barrier tree classes, by the name of their variant."""
        return {c.function_label: c.function_class for c in self.cells if c.function_class}

    @property
    def factors(self) -> tuple[str, ...]:
        """The columns of `runs` that a sweep varies."""
        return list_factors(self.cells)

    @property
    def side(self) -> float | None:
        """The `side` that the plan set, or None if each class had its own."""
        return self.provenance.side if self.provenance else None

    @property
    def visits(self) -> pd.DataFrame:
        """A row for each run and each region that it evaluated a point in.

        The run's key and factors precede `region`, `first_evaluation`, `evaluation_count` and
        `best_error`.
        """
        visits = self.arrays["visits"]
        key_names = [*RunKey._fields[:3], *self.factors, *RunKey._fields[3:]]
        row_indices = np.arange(len(visits)).repeat(visits.lengths)
        values = visits.flatten()
        columns = {
            name: values[name].astype(float if values[name].dtype.kind == "f" else np.int64)
            for name in values.dtype.names or ()
        }
        return self.runs[key_names].take(row_indices).reset_index(drop=True).assign(**columns)

    @property
    def plan(self) -> dict[str, Any] | None:
        """The design of the experiment as plain data, or None for logged runs.

        The keys are `seed`, `target`, `side`, `allow_oracle` (whether any algorithm had it, or None
        if unknown), `budgets` (a list for each dimension), `instances`, `repeats`, `factors` (their
        levels), `algorithms` (all their parameters), `functions` (their class definitions) and
        `libraries` (their versions).
        """
        if self.provenance is None:
            return None
        budgets: dict[int, set[int]] = {}
        for cell in self.cells:
            if cell.budget is not None:
                budgets.setdefault(cell.dimension, set()).add(cell.budget)
        classes = {cell.function_label: cell.function_class for cell in self.cells}
        libraries = self.provenance.libraries
        return {
            "seed": self.provenance.seed,
            "target": self.target,
            "side": self.provenance.side,
            "allow_oracle": combine_oracle_flags(self.cells),
            "budgets": {dimension: sorted(budgets[dimension]) for dimension in sorted(budgets)},
            "instances": np.unique(self.runs.instance).tolist(),
            "repeats": int(self.runs.repeat.to_numpy().max(initial=0)),
            "factors": {name: list_levels(self.cells, name) for name in self.factors},
            "algorithms": {cell.algorithm_label: dict(cell.parameters) for cell in self.cells},
            "functions": {name: value and value.to_dict() for name, value in classes.items()},
            "libraries": {name: ", ".join(versions) for name, versions in libraries.items()},
        }

    def select_rows(self, row_indices: NDArray[np.intp]) -> Self:
        """Return the runs at `row_indices`, with the cells in the order of their first row."""
        cell_indices, used_indices = pd.factorize(self.cell_indices[row_indices])
        failed_indices = np.flatnonzero(np.isin(row_indices, list(self.tracebacks))).tolist()
        return dataclasses.replace(
            self,
            runs=self.runs.take(row_indices).reset_index(drop=True),
            cells=tuple(self.cells[index] for index in used_indices),
            cell_indices=cell_indices,
            arrays={name: arrays.take(row_indices) for name, arrays in self.arrays.items()},
            tracebacks={index: self.tracebacks[row_indices[index]] for index in failed_indices},
        )


def combine_oracle_flags(cells: Iterable[CellInfo]) -> bool | None:
    """Return True if any cell has `allow_oracle`, else None if it is unknown for any cell."""
    flags = {cell.allow_oracle for cell in cells}
    if True in flags:
        return True
    return None if None in flags else False


def list_factors(cells: Iterable[CellInfo]) -> tuple[str, ...]:
    """Return the names of the factors of `cells` in order of appearance, with `budget` last."""
    names = dict.fromkeys(name for cell in cells for name in cell.factors)
    return tuple(sorted(names, key=lambda name: name == "budget"))


def list_levels(cells: Iterable[CellInfo], factor: str) -> list[Level]:
    """Return the distinct levels of `factor`, in order of appearance."""
    return list(dict.fromkeys(cell.factors[factor] for cell in cells if factor in cell.factors))

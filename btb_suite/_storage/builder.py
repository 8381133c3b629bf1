"""Assembly of a `RunSet` from database rows, records or other run sets."""

import array
import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._classes.function_class import FunctionClass
from btb_suite._recording.columns import ARRAY_DTYPES, KEY_COLUMNS, METRIC_COLUMNS, build_run_table
from btb_suite._recording.record import RunRecord
from btb_suite._storage.column_buffer import ColumnBuffer
from btb_suite._storage.packed_arrays import ArrayPacker
from btb_suite._storage.run_set import (
    CellInfo,
    Provenance,
    RunSet,
    combine_oracle_flags,
    list_factors,
)
from btb_suite._storage.schema import VALUE_NAMES, EncodedRun, encode_run

_CHUNK_ROW_COUNT = 1_000  # rows held as Python objects at a time
_INFERRED_DTYPES = {
    "boolean": "boolean",
    "integer": "Int64",
    "floating": "float64",
    "mixed-integer-float": "float64",
    "string": "string",
}


class RunSetBuilder:
    """Collects runs one at a time, in the order of the table."""

    def __init__(self) -> None:
        self._cells: list[CellInfo] = []
        self._record_cells: dict[tuple[Any, ...], int] = {}
        self._cell_indices = array.array("q")
        self._packers = {name: ArrayPacker(np.dtype(dtype)) for name, dtype in ARRAY_DTYPES.items()}
        self._tracebacks: dict[int, str] = {}
        self._rows: list[Sequence[Any]] = []
        dtypes = {column.name: column.dtype for column in (*KEY_COLUMNS, *METRIC_COLUMNS)}
        self._columns = {name: ColumnBuffer(dtypes[name]) for name in VALUE_NAMES}
        self._columns["failure"] = ColumnBuffer("string")
        self._extra_columns: dict[str, list[Any]] = {}
        self._interrupted_count = 0

    def add_cell(self, cell: CellInfo) -> int:
        """Add a cell, and return its index for `add_run`."""
        self._cells.append(cell)
        return len(self._cells) - 1

    def add_record(self, record: RunRecord, function_class: FunctionClass | None = None) -> None:
        """Add a run that belongs to no sweep. Its key and budget determine its cell.

        An interrupted run is only counted.
        """
        if record.metrics.get("is_interrupted"):
            self._interrupted_count += 1
            return
        algorithm, function, dimension = record.key[:3]
        budget: Any = record.metrics.get("budget")
        identity = algorithm, function, dimension, budget, function_class
        if identity not in self._record_cells:
            self._record_cells[identity] = self.add_cell(
                CellInfo(
                    algorithm,
                    function,
                    dimension,
                    budget,
                    factors={},
                    algorithm_factors=(),
                    algorithm_label=algorithm,
                    function_label=function,
                    function_class=function_class,
                )
            )
        self.add_run(self._record_cells[identity], encode_run(record))

    def add_run(self, cell_index: int, run: EncodedRun) -> None:
        row_index, headline = len(self._cell_indices), None
        self._cell_indices.append(cell_index)
        if run.failure is not None:
            headline, _, self._tracebacks[row_index] = run.failure.partition("\n")
        for name, content in zip(ARRAY_DTYPES, run.arrays, strict=True):
            if content:
                self._packers[name].set_row(row_index, content)
        for name, values in run.extra_arrays.items():
            packer = self._packers.setdefault(name, ArrayPacker(values.dtype))
            packer.set_row(row_index, values.astype(packer.dtype).tobytes())
        self._rows.append((*run.values, headline))
        for name, value in run.extra_metrics.items():
            column = self._extra_columns.setdefault(name, [])
            column += [None] * (row_index - len(column)) + [value]
        if len(self._rows) == _CHUNK_ROW_COUNT:
            self._convert_chunk()

    def build_run_set(
        self, target: float | None = None, provenance: Provenance | None = None
    ) -> RunSet:
        """Return the runs added so far. `target` is the error at which they stopped."""
        self._convert_chunk()
        metrics = pd.DataFrame(
            {n: column.to_array() for n, column in self._columns.items()}, copy=False
        )
        for name, values in self._extra_columns.items():
            metrics[name] = pd.Series(values, dtype=object)
        cells, cell_indices = unify_cells(self._cells, np.array(self._cell_indices, np.intp))
        cells = tuple(copy.replace(c, target=target) if c.target is None else c for c in cells)
        arrays = {name: packer.pack_rows(len(metrics)) for name, packer in self._packers.items()}
        runs = join_cell_columns(cells, cell_indices, metrics)
        return RunSet(
            runs,
            cells,
            cell_indices,
            arrays,
            self._tracebacks,
            target,
            provenance,
            self._interrupted_count,
        )

    def _convert_chunk(self) -> None:
        for index, column in enumerate(self._columns.values()):
            column.extend([row[index] for row in self._rows])
        self._rows.clear()


def unify_cells(
    cells: Sequence[CellInfo], cell_indices: NDArray[np.intp]
) -> tuple[tuple[CellInfo, ...], NDArray[np.intp]]:
    """Merge equal cells and drop unused ones. Return the cells, and the new index for each row.

    `budget` becomes a factor if any function has several budgets in one dimension.
    """
    used_cells = {index: cells[index] for index in pd.unique(cell_indices)}
    budgets = {(c.function, c.dimension, c.budget) for c in used_cells.values() if c.budget}
    is_budget_varied = len({entry[:2] for entry in budgets}) < len(budgets)

    unified_cells: list[CellInfo] = []
    indices_by_identity: dict[tuple[Any, ...], int] = {}
    new_indices = np.zeros(len(cells), np.intp)
    for old_index, cell in used_cells.items():
        factors = {name: level for name, level in cell.factors.items() if name != "budget"}
        if is_budget_varied and cell.budget is not None:
            factors["budget"] = cell.budget
        identity = cell.algorithm, cell.function, cell.dimension, frozenset(factors.items())
        index = new_indices[old_index] = indices_by_identity.setdefault(
            identity, len(unified_cells)
        )
        if index == len(unified_cells):
            unified_cells.append(copy.replace(cell, factors=factors))
        else:
            unified_cells[index] = _merge_cell_flags(unified_cells[index], cell)
    return tuple(unified_cells), new_indices[cell_indices]


def _merge_cell_flags(cell: CellInfo, other: CellInfo) -> CellInfo:
    """Return `cell` with the less favourable of each flag."""
    return copy.replace(
        cell,
        is_reproducible=False if other.is_reproducible is False else cell.is_reproducible,
        allow_oracle=combine_oracle_flags([cell, other]),
    )


def list_cell_columns(cells: Sequence[CellInfo]) -> list[str]:
    """Return the columns whose values come from the cells. `budget` is a metric of each run."""
    factors = [name for name in list_factors(cells) if name != "budget"]
    return ["algorithm", "function", "dimension", *factors]


def join_cell_columns(
    cells: Sequence[CellInfo], cell_indices: NDArray[np.intp], metrics: pd.DataFrame
) -> pd.DataFrame:
    """Return the table of runs: the names and levels of each row's cell, then its `metrics`.

    A logged metric with the name of a factor gets the suffix `_metric`.
    """
    column_names = list_cell_columns(cells)
    names = [(cell.algorithm, cell.function, cell.dimension) for cell in cells]
    cell_table = build_run_table(names, column_names[:3])
    for factor in column_names[3:]:
        cell_table[factor] = pd.Series([cell.factors.get(factor) for cell in cells], dtype=object)
    cell_table = _infer_dtypes(cell_table).take(cell_indices).reset_index(drop=True)
    return cell_table.join(_infer_dtypes(metrics), suffixes=("", "_metric"))


def _infer_dtypes(table: pd.DataFrame) -> pd.DataFrame:
    """Give each object column whose values have one type a dtype that allows missing values."""
    for name in table.columns[table.dtypes == np.dtype(object)]:
        dtype = _INFERRED_DTYPES.get(pd.api.types.infer_dtype(table[name]), "object")
        try:
            table[name] = table[name].astype(dtype)
        except OverflowError:  # an integer beyond 64 bits stays a Python object
            continue
    return table

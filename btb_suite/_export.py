"""Export of results as the logs that ioh's and COCO's tools read."""

import collections
import copy
import os
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from btb_suite._ioh.replay import assign_identities, write_ioh_logs
from btb_suite._recording.columns import ARRAY_DTYPES, TRACE_DTYPE
from btb_suite._recording.functions import (
    BbobFunction,
    BenchmarkFunction,
    TreeFunction,
    restore_function,
)
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._results import Results, load
from btb_suite._storage.journal import Journal
from btb_suite._storage.run_set import CellInfo
from btb_suite._storage.standard_logs.records import LOGGED_INFINITY, LOGGED_NAN
from btb_suite._validation import InputError, create_value_error
from btb_suite.coco._experiment.functions import assign_numbers
from btb_suite.coco._logs.identity import NumberedFunction
from btb_suite.coco._logs.replay import create_export_directory, replay_run

_MAX_IOHINSPECTOR_INSTANCE = 2**16 - 1
_CHUNK_ROW_COUNT = 10_000  # rows held as Python objects at a time


@dataclass(frozen=True)
class _ExportedCell:
    """A cell under its names in the logs, with its rows in the order of their instances."""

    algorithm: str
    function: BenchmarkFunction
    dimension: int
    row_indices: NDArray[np.intp]
    max_evaluations: int


def export(
    results: Results | str | os.PathLike[str],
    to: Literal["ioh", "coco"],
    out: str | os.PathLike[str] | None = None,
) -> list[Path]:
    """Write results as standard logs, and return the directory of each algorithm.

    Each level of a sweep becomes an algorithm or a function of its own. A failed run is written as
    one that spent its whole budget and reached no target.

    Args:
        results: A `Results`, or a path that `btb.load` reads.
        to: "ioh" for IOHanalyzer and iohinspector, or "coco" for cocopp.
        out: The parent of the directories, which must be new or empty. The default is "ioh-logs"
            or "coco-logs".
    """
    if to not in ("ioh", "coco"):
        raise create_value_error("to", "'ioh' or 'coco'", to)
    out = Path(f"{to}-logs" if out is None else out).expanduser()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise create_value_error("out", "a new or empty directory", str(out))
    if not isinstance(results, Results):
        results = load(results)
    if results.runs.empty:
        raise InputError("results must have at least one run, got none", "results")
    cells = _list_cells(results, to)

    # The logs appear only once all are written, since a part of them would look complete.
    parent = out.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=parent) as temporary_directory:
        root = Path(temporary_directory, "logs")
        root.mkdir()
        directories = (_write_ioh if to == "ioh" else _write_coco)(results, cells, root)
        if out.exists():  # it may be the working directory or a link, so it is not replaced
            for path in list(root.iterdir()):
                path.move_into(out)
        else:
            root.rename(out)
    return [out / directory.relative_to(root) for directory in directories]


def _list_cells(results: Results, to: str) -> list[_ExportedCell]:
    runs, cell_indices = results.runs, results.cell_indices
    row_indices = np.lexsort((runs.repeat, runs.instance, cell_indices))
    cell_rows = np.split(row_indices, np.bincount(cell_indices).cumsum()[:-1])
    evaluations = runs.evaluations.to_numpy(np.int64, na_value=0)
    budgets = collections.defaultdict(set)
    for cell in results.cells:
        budgets[cell.dimension].add(cell.budget)
    # A level has one label in all dimensions, whether it was given as 1000 or as "100D".
    is_per_dimension = len(set(map(frozenset, budgets.values()))) > 1
    return [
        _ExportedCell(
            _format_algorithm(cell, is_per_dimension),
            _get_function(cell, to),
            cell.dimension,
            rows,
            cell.budget or max(int(evaluations[rows].max()), 1),
        )
        for cell, rows in zip(results.cells, cell_rows, strict=True)
    ]


def _format_algorithm(cell: CellInfo, is_budget_per_dimension: bool) -> str:
    if cell.budget is None or "budget" not in cell.factors:
        return cell.algorithm_label
    level = f"{cell.budget / cell.dimension:.12g}D" if is_budget_per_dimension else cell.budget
    return f"{cell.algorithm_label} budget={level}"


def _get_function(cell: CellInfo, to: str) -> BenchmarkFunction:
    if cell.function_class is not None:
        return TreeFunction(cell.function_class)
    function = restore_function(cell.function_label, None)
    if isinstance(function, BbobFunction) or (to == "ioh" and function.name.startswith("ioh:")):
        return function
    expected = "runs on barrier trees, on BBOB's functions or, with to='ioh', on ioh:NAME"
    raise create_value_error("results", expected, function.name)


def _group_cells(cells: list[_ExportedCell]) -> dict[str, list[_ExportedCell]]:
    """Return the cells of each algorithm."""
    groups = collections.defaultdict(list)
    for cell in cells:
        groups[cell.algorithm].append(cell)
    return groups


def _write_ioh(results: Results, cells: list[_ExportedCell], root: Path) -> list[Path]:
    if (instance := results.runs.instance.max()) > _MAX_IOHINSPECTOR_INSTANCE:
        warnings.warn(
            f"iohinspector cannot load instances above {_MAX_IOHINSPECTOR_INSTANCE:,}, such as "
            f"{instance:,}. IOHanalyzer can",
            stacklevel=3,
        )
    identities = assign_identities(dict.fromkeys(cell.function for cell in cells))
    directories = []
    for algorithm, group in _group_cells(cells).items():
        runs = (
            (cell.function, _complete_record(record, cell))
            for cell, record in _iterate_records(results, group)
        )
        directories.append(write_ioh_logs(root, algorithm, runs, identities))
        journal = Journal(directories[-1])
        for cell, record in _iterate_records(results, group):
            journal.append(record, cell.function.function_class)
    return directories


def _write_coco(results: Results, cells: list[_ExportedCell], root: Path) -> list[Path]:
    classes = dict.fromkeys(filter(None, (cell.function.function_class for cell in cells)))
    numbered_classes = dict(zip(classes, assign_numbers(classes), strict=True))
    functions, suites = {}, collections.defaultdict(list)
    for cell in cells:
        function_class = cell.function.function_class
        function = functions[cell.function] = (
            numbered_classes[function_class]
            if function_class
            else NumberedFunction(cell.function.log_id)
        )
        suites[function.suite].append(cell)
    directories = []
    for suite, suite_cells in suites.items():
        parent = root / suite if len(suites) > 1 else root  # cocopp reads one suite at a time
        for algorithm, group in _group_cells(suite_cells).items():
            directory = create_export_directory(parent, algorithm)
            directories.append(directory.path)
            for cell, record in _iterate_records(results, group):
                log = replay_run(functions[cell.function], _complete_record(record, cell))
                directory.append_run(record, log)
    return directories


def _iterate_records(
    results: Results, cells: list[_ExportedCell]
) -> Iterator[tuple[_ExportedCell, RunRecord]]:
    """Yield the runs of `cells`, in order."""
    row_indices = np.concatenate([cell.row_indices for cell in cells])
    row_cells = (cell for cell in cells for _ in cell.row_indices)
    factors = [name for name in results.factors if name != "budget"]
    for start in range(0, len(row_indices), _CHUNK_ROW_COUNT):
        chunk = row_indices[start : start + _CHUNK_ROW_COUNT]
        table = results.runs.take(chunk).drop(columns=[*RunKey._fields[:3], *factors])
        for row_index, row in zip(chunk.tolist(), table.to_dict("records"), strict=True):
            cell = next(row_cells)
            yield cell, _create_record(results, cell, row_index, row)


def _create_record(
    results: Results, cell: _ExportedCell, row_index: int, row: dict[Any, Any]
) -> RunRecord:
    metrics = {name: value for name, value in row.items() if value is not None and value == value}
    instance, repeat = metrics.pop("instance"), metrics.pop("repeat")
    key = RunKey(cell.algorithm, cell.function.name, cell.dimension, instance, repeat)
    if (failure := metrics.pop("failure", None)) is not None:
        failure += "\n" + results.tracebacks.get(row_index, "")
    arrays = {name: array for name in ARRAY_DTYPES if len(array := results.arrays[name][row_index])}
    return RunRecord(key, metrics, arrays, failure)


def _complete_record(record: RunRecord, cell: _ExportedCell) -> RunRecord:
    """Return `record` with a length and a trace, which both formats need even of a failed run."""
    if record.failure is None and "trace" in record.arrays:
        return record
    metrics = record.metrics.copy()
    if record.failure is not None or not metrics.get("evaluations"):
        metrics["evaluations"] = cell.max_evaluations
    if cell.function.function_class is not None:
        metrics["success"] = False
    # Two values, since iohinspector drops a run whose rows all equal the previous run's last.
    rows = [(1, -1, LOGGED_INFINITY), (metrics["evaluations"], -1, LOGGED_NAN)]
    trace = np.array(rows[: metrics["evaluations"]], TRACE_DTYPE)
    return copy.replace(record, metrics=metrics, arrays={"trace": trace})

"""Finding, checking and merging the output directories and logs that `btb.load` is given."""

import contextlib
import copy
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from btb_suite._classes.function_class import FunctionClass
from btb_suite._storage.builder import RunSetBuilder
from btb_suite._storage.connection import FILE_NAME
from btb_suite._storage.directory import is_results_directory, open_for_reading
from btb_suite._storage.merging import concatenate_run_sets, merge_run_sets
from btb_suite._storage.reader import read_role
from btb_suite._storage.run_set import RunSet
from btb_suite._storage.schema import DEFAULT_ROLE
from btb_suite._storage.standard_logs import LogSource, find_log_sources
from btb_suite._validation import InputError, create_value_error, format_count

type Definition = Mapping[str, Any]
type DescribeChanges = Callable[[Definition, Definition], list[str]]


@dataclass(frozen=True)
class _Source:
    """The runs of one output directory or log directory, and the meaning of their names."""

    path: Path
    run_set: RunSet
    classes: Mapping[str, FunctionClass]
    algorithms: Mapping[str, Definition] = field(default_factory=dict)


def load_run_set(paths: Iterable[Path], role: str, describe_changes: DescribeChanges) -> RunSet:
    """Return the runs in and below `paths`. `describe_changes` compares two algorithms."""
    scans = {path: _find_sources(path) for path in paths}
    logs = [entry for scan in scans.values() for entry in scan.values() if entry is not None]
    log_root = Path(os.path.commonpath([log.path.parent for log in logs])) if logs else Path()
    sources: dict[Path, _Source] = {}
    for scanned_path, scan in scans.items():
        for path, log in scan.items():
            if path not in sources:
                sources[path] = _read_log(log, log_root) if log else _read_results(path, role)
        _check_duplicates(scanned_path, [sources[path] for path in scan])
    _check_compatibility(list(sources.values()), describe_changes)

    run_sets = [source.run_set for source in sources.values()]
    run_set = merge_run_sets(run_sets) if len(run_sets) > 1 else run_sets[0]
    if run_set.interrupted_count:
        count = format_count(run_set.interrupted_count, "interrupted run")
        warnings.warn(f"left out {count} in {', '.join(map(str, scans))}", stacklevel=3)
    return run_set


def _find_sources(path: Path) -> dict[Path, LogSource | None]:
    """Map each output directory in or below `path` to None, and each log directory to its reader.

    Anything inside an output directory belongs to that study, or was exported from it.
    """
    if not path.exists():
        raise InputError(f"there is no directory or archive {path}", "directories")
    root = (path.parent if path.name == FILE_NAME else path).resolve()
    if root.is_dir() and is_results_directory(root):
        return {root: None}
    results_directories: set[Path] = set()
    for directory, child_names, _ in root.walk():
        if is_results_directory(directory):
            results_directories.add(directory)
            child_names.clear()
    sources: dict[Path, LogSource | None] = dict.fromkeys(sorted(results_directories))
    for log in find_log_sources(root):
        if results_directories.isdisjoint([log.path, *log.path.parents]):
            sources[log.path] = log
    if not sources:
        message = f"{path} holds no results.sqlite, ioh logs or COCO logs"
        if root.is_file() and is_results_directory(root.parent):
            message += f". Pass its directory, {path.parent}"
        raise InputError(message, "directories")
    return sources


def _read_results(directory: Path, role: str) -> _Source:
    with contextlib.closing(open_for_reading(directory)) as database:
        run_set = read_role(database, role)
        roles = sorted({DEFAULT_ROLE, *(cell.role for cell in database.get_cells().values())})
        if role not in roles:
            raise create_value_error("role", f"one of {roles} for {directory}", role)
        # Base names count too: two sweeps may have no variant in common.
        names = {name for c in run_set.cells for name in (c.algorithm, c.algorithm_label)}
        algorithms = {
            name: definition
            for name, definition in database.get_definitions("algorithms").items()
            if name in names
        }
        classes = run_set.classes
        for name in {c.function for c in run_set.cells if c.function_class} - classes.keys():
            classes[name] = FunctionClass.from_dict(database.get_definition("functions", name))
    return _Source(directory, run_set, classes, algorithms)


def _read_log(log: LogSource, log_root: Path) -> _Source:
    # An algorithm without a name takes that of its directory, so that two are never pooled.
    default_name = log.path.relative_to(log_root).as_posix()
    builder = RunSetBuilder()
    classes: dict[str, FunctionClass | None] = {}
    for record, function_class in log.read_runs():
        if classes.setdefault(record.key.function, function_class) != function_class:
            raise InputError(f"{log.path} has two classes named {record.key.function!r}")
        key = record.key._replace(algorithm=record.key.algorithm or default_name)
        builder.add_record(copy.replace(record, key=key), function_class)
    run_set = builder.build_run_set()
    return _Source(log.path, run_set, run_set.classes)


def _check_duplicates(scanned_path: Path, sources: Sequence[_Source]) -> None:
    """Raise `InputError` if two `sources` hold the same run, as after running a script twice.

    Output directories identify a run by its seed, and may repeat it with the same result. Logs
    have no such identity, so any shared algorithm, function, dimension and instance is a duplicate.
    """
    if len(sources) < 2:
        return
    run_set = concatenate_run_sets([source.run_set for source in sources])
    source_indices = np.repeat(np.arange(len(sources)), [len(s.run_set.runs) for s in sources])
    labels = np.array([(c.algorithm_label, c.function_label) for c in run_set.cells], object)
    labels = labels.reshape(-1, 2)[run_set.cell_indices]
    runs = run_set.runs[["dimension", "instance", "budget", "seed", "best_f"]].assign(
        algorithm=labels[:, 0],
        function=labels[:, 1],
        source=source_indices,
        is_logged=np.array([s.run_set.provenance is None for s in sources])[source_indices],
    )
    key_names = ["algorithm", "function", "dimension", "instance"]
    by_instance = runs.groupby(key_names)
    by_seed = runs.groupby([*key_names, "budget", "seed"], dropna=False)
    is_duplicate = (by_instance.source.transform("nunique") > 1) & (
        by_instance.is_logged.transform("any") | (by_seed.best_f.transform("nunique") > 1)
    )
    if is_duplicate.any():
        run = runs[is_duplicate].iloc[0]
        matches = runs[is_duplicate & (runs[key_names] == run[key_names]).all(axis=1)]
        first, second = (sources[index].path for index in matches.source.unique()[:2])
        raise InputError(
            f"{scanned_path} holds the run of {run.algorithm!r} on {run.function}, dimension "
            f"{run.dimension}, instance {run.instance} twice: in {first} and in {second}. "
            "Load one of them, or list both to pool their runs as repeats",
            "directories",
        )


def _check_compatibility(sources: Sequence[_Source], describe_changes: DescribeChanges) -> None:
    """Raise `InputError` if `sources` differ in a setting, or in the meaning of a name."""
    values: dict[str, Any] = {}
    algorithms: dict[str, Definition] = {}
    classes: dict[str, FunctionClass] = {}
    for source in sources:
        changes = [
            f"its {name} is {value}, theirs is {values[name]}"
            for name, value in _get_settings(source.run_set).items()
            if values.setdefault(name, value) != value
        ]
        changes += [
            f"its class {name!r} differs"
            for name, function_class in source.classes.items()
            if classes.setdefault(name, function_class) != function_class
        ]
        for name, definition in source.algorithms.items():
            if name in algorithms:
                changes += [
                    f"in {name!r}, {change}"
                    for change in describe_changes(algorithms[name], definition)
                ]
            algorithms.setdefault(name, definition)
        if changes:
            raise InputError(
                f"{source.path} cannot be merged with the other directories: "
                f"{'; '.join(changes[:3])}",
                "directories",
            )


def _get_settings(run_set: RunSet) -> dict[str, Any]:
    """Return the target, each budget that is not a factor, and each algorithm's side."""
    plan = run_set.plan
    if plan is None or not run_set.cells:
        return {}
    settings = {"target": plan["target"]}
    for dimension, budgets in plan["budgets"].items():
        if len(budgets) == 1:
            settings[f"budget in dimension {dimension}"] = budgets[0]
    # Runs with one seed in two boxes are not independent repeats of one configuration.
    for cell in run_set.cells:
        if cell.function_class is not None:
            name = f"side for {cell.algorithm!r} on {cell.function_label}"
            settings[name] = plan["side"] or cell.function_class.side
    return settings

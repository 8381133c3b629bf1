"""Stored runs as ioh logs."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from btb_suite._ioh.log_files import LogDirectory, LoggedFunction, RunRows
from btb_suite._recording.functions import BbobFunction, BenchmarkFunction
from btb_suite._recording.record import RunRecord
from btb_suite._validation import create_file_name

type Identities = Mapping[BenchmarkFunction, LoggedFunction]


def assign_identities(functions: Iterable[BenchmarkFunction]) -> Identities:
    """Return each function's identity in the logs. A function whose id is taken gets the next."""
    identities: dict[BenchmarkFunction, LoggedFunction] = {}
    used_ids = set()
    for function in sorted(functions, key=lambda function: not isinstance(function, BbobFunction)):
        log_id = function.log_id
        while log_id in used_ids:
            log_id += 1
        used_ids.add(log_id)
        if function.function_class is not None:
            suite = "BTB"
        else:
            suite = "BBOB" if isinstance(function, BbobFunction) else "unknown_suite"
        identities[function] = LoggedFunction(log_id, function.log_name, suite=suite)
    return identities


def write_ioh_logs(
    root: Path,
    algorithm: str,
    runs: Iterable[tuple[BenchmarkFunction, RunRecord]],
    identities: Identities,
) -> Path:
    """Write an algorithm's runs to a new directory in `root`, and return that directory.

    Each record needs the metric `evaluations` and the array `trace`.
    """
    path = root / create_file_name(algorithm)
    while path.exists():  # two names can differ only in case
        path = path.with_name(f"{path.name}_")
    directory = LogDirectory(path, algorithm)
    for function, record in runs:
        with contextlib.closing(RunRows()) as rows:
            rows.append_trace(record)
            evaluations = int(record.metrics["evaluations"])
            if rows.last_evaluation < evaluations:  # readers need an unsuccessful run's length
                rows.append(evaluations, rows.best_raw_y)
            directory.append_run(identities[function], record, rows, {})
    directory.remove_padding()
    return path

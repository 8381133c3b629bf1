"""`runs.btb`, the file in which a logger stores each `RunRecord` beside the standard logs.

It has one JSON object per line: a header, each class before its first run, and the runs. The header
has a fixed width, and its `run_count` is overwritten after each append. A reader can therefore tell
a truncated file from an append that was killed.
"""

import base64
import contextlib
import copy
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from btb_suite._classes.function_class import FunctionClass
from btb_suite._files import open_atomically
from btb_suite._landscape import factory
from btb_suite._recording.columns import ARRAY_DTYPES, TRACE_DTYPE
from btb_suite._recording.metrics import derive_metrics
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.appending import WRITE_FLAGS, write_all
from btb_suite._validation import InputError

FILE_NAME = "runs.btb"  # ioh's readers would parse any file with "json" in its name
FORMAT_VERSION = 2

type LoggedRun = tuple[RunRecord, FunctionClass | None]


def _format_header(run_count: int) -> bytes:
    return b'{"format": %d, "run_count": %12d}\n' % (FORMAT_VERSION, run_count)


class Journal:
    """Appends runs to the journal of a new log directory. The first run creates the file.

    If threads share a journal, they must call it inside `defer_termination`.
    """

    def __init__(self, directory: Path) -> None:
        self._path = str(directory / FILE_NAME)
        self._process_id = os.getpid()
        self._size = self._run_count = 0
        self._classes: dict[str, FunctionClass] = {}

    def append(self, record: RunRecord, function_class: FunctionClass | None) -> None:
        """Store a run. If this raises, the file is as it was before.

        Args:
            record: The run. `key.algorithm` is empty if it has no name; `key.repeat` is not stored.
            function_class: The class named by `key.function`, or None for any other function.
        """
        if os.getpid() != self._process_id:
            raise InputError(
                f"{self._path} belongs to process {self._process_id}, and process {os.getpid()} "
                "cannot write to it. Create one logger in each process"
            )
        content = _format_run(record)
        if function_class is None or self._classes.get(function_class.name) == function_class:
            self._write_run(content.encode())
            return
        self._write_run(f"{json.dumps({'class': function_class.to_dict()})}\n{content}".encode())
        self._classes[function_class.name] = function_class

    def _write_run(self, content: bytes) -> None:
        if not self._size:
            with open_atomically(Path(self._path)) as new_file:
                size = new_file.write(_format_header(0).decode())
            self._size = size
        size, run_count = self._size, self._run_count
        descriptor = os.open(self._path, WRITE_FLAGS)
        try:
            self._write_at(descriptor, size, content)
            self._write_at(descriptor, 0, _format_header(run_count + 1))
            self._size, self._run_count = size + len(content), run_count + 1
        except BaseException:
            with contextlib.suppress(OSError):
                self._write_at(descriptor, 0, _format_header(run_count))
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, size)
            raise
        finally:
            os.close(descriptor)

    def _write_at(self, descriptor: int, offset: int, content: bytes) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)  # Windows has no `os.pwrite`
        write_all(descriptor, content, self._path)


def _format_run(record: RunRecord) -> str:
    algorithm, function, dimension, instance, _ = record.key
    entry = {
        "algorithm": algorithm,
        "function": function,
        "dimension": dimension,
        "instance": instance,
        "metrics": record.metrics,
        "arrays": {
            name: base64.b64encode(np.asarray(array, ARRAY_DTYPES[name]).tobytes()).decode()
            for name, array in record.arrays.items()
        },
        "failure": record.failure,
    }
    return json.dumps(entry) + "\n"


def read_journal(path: Path) -> Iterator[LoggedRun]:
    """Yield the runs of the journal at `path`, with their classes."""
    with path.open("rb") as file:
        yield from _parse_lines(file, path)


def _parse_lines(lines: Iterable[bytes], path: Path) -> Iterator[LoggedRun]:
    classes: dict[str, FunctionClass] = {}
    repeat_counts: dict[RunKey, int] = {}
    header = None
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            if header is None:
                header = _check_header(entry)
                continue
            if "class" in entry:
                function_class = FunctionClass.from_dict(entry["class"])
                classes[function_class.name] = function_class
                continue
            key = _parse_key(entry)
            repeat_counts[key] = repeat = repeat_counts.get(key, 0) + 1
            key = key._replace(repeat=repeat)
            if header["format"] == 1:
                record = _migrate_run(key, entry["outcome"], classes.get(key.function))
            else:
                record = _parse_run(key, entry)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            if line.endswith(b"\n") or header is None:
                cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
                raise InputError(f"{path}, line {line_number}, cannot be read: {cause}") from None
            if header["format"] == 1:  # without a run count, this can be a kill or a truncation
                warnings.warn(
                    f"{path} ends within line {line_number}: that run and any later ones are lost",
                    stacklevel=2,
                )
            break
        yield record, classes.get(key.function)
    if header is None:
        raise InputError(f"{path} is empty. Delete it to read the standard logs beside it instead")
    if (run_count := sum(repeat_counts.values())) < header.get("run_count", 0):
        raise InputError(
            f"{path} is truncated: it has {run_count:,} of its {header['run_count']:,} runs. "
            "Restore it, or delete it to read the standard logs beside it instead"
        )


def _check_header(entry: dict[str, Any]) -> dict[str, Any]:
    if entry["format"] > FORMAT_VERSION:
        raise ValueError(
            f"its format is {entry['format']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade btb-suite"
        )
    return entry if entry["format"] == 1 else entry | {"run_count": int(entry["run_count"])}


def _parse_key(entry: dict[str, Any]) -> RunKey:
    for name in "algorithm", "function":
        if not isinstance(entry[name], str):
            raise TypeError(f"{name} must be a string, got {entry[name]!r}")
    dimension, instance = int(entry["dimension"]), int(entry["instance"])
    return RunKey(entry["algorithm"], entry["function"], dimension, instance, 0)


def _parse_run(key: RunKey, entry: dict[str, Any]) -> RunRecord:
    arrays = {
        name: np.frombuffer(base64.b64decode(text, validate=True), ARRAY_DTYPES[name])
        for name, text in entry["arrays"].items()
    }
    return RunRecord(key, dict(entry["metrics"]), arrays, entry["failure"])


def _migrate_run(
    key: RunKey, outcome: dict[str, Any], function_class: FunctionClass | None
) -> RunRecord:
    """Return a run of version 1, with the newer metrics that its trace determines."""
    arrays = {
        "best_x": np.array(outcome.pop("best_x"), np.float64),
        "trace": np.array([tuple(row) for row in outcome.pop("trace")], TRACE_DTYPE),
    }
    metrics = {name: value for name, value in outcome.items() if value is not None}
    if math.isfinite(metrics["f_opt"]):
        metrics["error"] = abs(metrics["best_f"] - metrics["f_opt"])
    else:
        del metrics["f_opt"]
    landscape = None
    if function_class is not None:
        landscape = factory.landscape(function_class, key.instance, key.dimension)
        metrics["side"] = landscape.side
    record = RunRecord(key, metrics, arrays)
    return copy.replace(record, metrics=derive_metrics(record, landscape) | metrics)

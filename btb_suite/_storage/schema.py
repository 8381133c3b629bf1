"""The tables of results format 2, and the encoding of a run. docs/formats.md describes them."""

import io
import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.columns import ARRAY_DTYPES, METRIC_COLUMNS
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.run_set import Level

FORMAT_VERSION = 2
DEFAULT_ROLE = "main"
DEFINITION_TABLES = "settings", "algorithms", "functions", "metadata"

_METRIC_NAMES = dict.fromkeys(column.name for column in METRIC_COLUMNS)
VALUE_NAMES = "instance", "repeat", *_METRIC_NAMES
RUN_COLUMNS = ", ".join([*VALUE_NAMES, "failure", "extra_metrics", *ARRAY_DTYPES])

_DEFINITION_SQL = "CREATE TABLE {} (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
# A run takes 1 to 5 kB. The default 4 kB pages would hold one run each, and stay 40% empty.
_SCHEMA_SQL = f"""
PRAGMA page_size = 1024;
BEGIN;
{"\n".join(map(_DEFINITION_SQL.format, DEFINITION_TABLES))}
CREATE TABLE environments (value TEXT PRIMARY KEY);
CREATE TABLE cells (
    id INTEGER PRIMARY KEY, role TEXT, algorithm TEXT, function TEXT, dimension INTEGER,
    budget INTEGER, target REAL, factors TEXT, algorithm_factors TEXT, algorithm_label TEXT,
    function_label TEXT, instances TEXT, repeats INTEGER
);
CREATE INDEX cells_by_label ON cells (algorithm_label, function_label, dimension);
CREATE TABLE runs (
    cell INTEGER, instance INTEGER, repeat INTEGER,
    {", ".join(f"{column.name} {column.sql_type}" for column in METRIC_COLUMNS)},
    failure TEXT, extra_metrics TEXT,
    {", ".join(f"{name} BLOB" for name in ARRAY_DTYPES)},
    PRIMARY KEY (cell, instance, repeat)
);
CREATE TABLE best_runs (
    cell INTEGER PRIMARY KEY, error REAL, instance INTEGER, repeat INTEGER, arrays BLOB
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class StoredCell(NamedTuple):
    """A row of the table `cells`, without its id. `factors` never includes the budget."""

    role: str
    algorithm: str
    function: str
    dimension: int
    budget: int
    target: float
    factors: Mapping[str, Level]
    algorithm_factors: Sequence[str]
    algorithm_label: str
    function_label: str
    instances: Sequence[Sequence[int]]  # inclusive ranges, from `compress_instances`
    repeats: int


class EncodedRun(NamedTuple):
    """A run without its cell, split into the columns of the schema and everything else."""

    values: Sequence[Any]  # of `VALUE_NAMES`
    failure: str | None
    extra_metrics: Mapping[str, Any]
    arrays: Sequence[bytes | None]  # of `ARRAY_DTYPES`
    extra_arrays: Mapping[str, NDArray[Any]]


def create_tables(connection: sqlite3.Connection) -> None:
    connection.executescript(_SCHEMA_SQL)


def encode_run(record: RunRecord) -> EncodedRun:
    metrics = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in record.metrics.items()
    }
    values = [record.key.instance, record.key.repeat]
    values += [metrics.pop(name, None) for name in _METRIC_NAMES]
    arrays = dict(record.arrays)
    contents = [
        np.asarray(arrays.pop(name), dtype).tobytes() if name in arrays else None
        for name, dtype in ARRAY_DTYPES.items()
    ]
    return EncodedRun(values, record.failure, metrics, contents, arrays)


def decode_run(key: RunKey, run: EncodedRun) -> RunRecord:
    """Invert `encode_run`."""
    values = zip(_METRIC_NAMES, run.values[2:], strict=True)
    metrics = {name: value for name, value in values if value is not None}
    arrays = {
        name: np.frombuffer(content, dtype)
        for (name, dtype), content in zip(ARRAY_DTYPES.items(), run.arrays, strict=True)
        if content is not None
    }
    return RunRecord(
        key, {**metrics, **run.extra_metrics}, {**arrays, **run.extra_arrays}, run.failure
    )


def convert_run_to_row(run: EncodedRun) -> tuple[Any, ...]:
    """Return the values of `RUN_COLUMNS`."""
    extra_metrics = json.dumps(run.extra_metrics) if run.extra_metrics else None
    return *run.values, run.failure, extra_metrics, *run.arrays


def convert_row_to_run(row: Sequence[Any], extra_arrays: Mapping[str, NDArray[Any]]) -> EncodedRun:
    """Invert `convert_run_to_row`."""
    count = len(VALUE_NAMES)
    failure, extra_metrics, *arrays = row[count:]
    metrics = json.loads(extra_metrics) if extra_metrics else {}
    return EncodedRun(row[:count], failure, metrics, arrays, extra_arrays)


def encode_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return `arrays` in NumPy's .npz format."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def decode_arrays(content: bytes) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(content)) as arrays:
        return dict(arrays)


def merge_cells(old: StoredCell, new: StoredCell) -> StoredCell:
    """Return `old` with the target of `new`, and the instances and repeats of both."""
    instances = compress_instances(expand_instances([*old.instances, *new.instances]))
    return old._replace(
        target=new.target, instances=instances, repeats=max(old.repeats, new.repeats)
    )


def compress_instances(instances: Iterable[int]) -> list[list[int]]:
    """Return the distinct `instances` as sorted, inclusive ranges: [[1, 31], [40, 40]]."""
    ranges: list[list[int]] = []
    for instance in sorted(instances):
        if ranges and instance <= ranges[-1][1] + 1:
            ranges[-1][1] = instance
        else:
            ranges.append([instance, instance])
    return ranges


def expand_instances(ranges: Iterable[Sequence[int]]) -> list[int]:
    """Invert `compress_instances`."""
    return [instance for first, last in ranges for instance in range(first, last + 1)]

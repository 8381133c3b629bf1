"""ioh's log format: a JSON index for each function, and a .dat file for each dimension.

ioh's own Analyzer ignores failed writes and rewrites the whole index after each run. These classes
write the same files, one complete run at a time, in time linear in the number of runs.
"""

import contextlib
import functools
import importlib.metadata
import json
import math
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from btb_suite._files import open_atomically
from btb_suite._recording.columns import OUTCOMES
from btb_suite._recording.record import RunRecord
from btb_suite._storage.appending import append_atomically, write_all
from btb_suite._storage.standard_logs.ioh_format import (
    MISSING_ATTRIBUTE,
    OWN_ATTRIBUTES_KEY,
    RUN_ATTRIBUTES,
)
from btb_suite._storage.standard_logs.records import LOGGED_INFINITY
from btb_suite._validation import slugify

_MAX_BUFFERED_ROWS = 10_000


def _get_run_attributes(record: RunRecord) -> dict[str, float]:
    """Return the record's `RUN_ATTRIBUTES` as numbers. `outcome` is an index into `OUTCOMES`."""
    attributes = {}
    for name in RUN_ATTRIBUTES:
        value: Any = record.metrics.get(name, MISSING_ATTRIBUTE)
        if isinstance(value, str):
            value = OUTCOMES.index(value)
        value = float(value) if math.isfinite(value) else MISSING_ATTRIBUTE
        attributes[name] = value if value % 1 else int(value)
    return attributes


@dataclass(frozen=True)
class LoggedFunction:
    """A function's identity in ioh's logs."""

    id: int
    name: str
    is_maximised: bool = False
    suite: str = field(default="unknown_suite", compare=False)


class RunRows:
    """The .dat rows of one run, held back until the run is complete.

    Args:
        property_names: The columns that follow `evaluations` and `raw_y`.
        position_count: The number of coordinates in each row.
        is_maximised: Whether a larger `raw_y` is better.
    """

    def __init__(
        self,
        property_names: Sequence[str] = (),
        position_count: int = 0,
        is_maximised: bool = False,
    ) -> None:
        self.column_names = ["evaluations", "raw_y", *property_names]
        header = [*self.column_names, *(f"x{index}" for index in range(position_count))]
        self._lines = [" ".join(header) + "\n"]
        self._missing_cells = " None" * (len(header) - 2)
        self._worst_raw_y = -LOGGED_INFINITY if is_maximised else LOGGED_INFINITY
        self._spool: IO[bytes] | None = None
        self._spool_size = 0
        self.last_evaluation = 0
        self.set_best(1, self._worst_raw_y, ())

    def set_best(self, evaluation: int, raw_y: float, x: Iterable[float]) -> None:
        self.best_evaluation, self.best_raw_y, self.best_x = evaluation, raw_y, x

    def append(self, evaluation: int, raw_y: float, cells: Sequence[float | None] = ()) -> None:
        """Add a row. If `raw_y` is not finite, the best value so far takes its place."""
        if evaluation > 1 and not self.last_evaluation:  # iohinspector splits runs at evaluation 1
            self.append(1, self._worst_raw_y)
        if not math.isfinite(raw_y):
            raw_y = self.best_raw_y
        suffix = "".join(f" {cell}" for cell in cells) if cells else self._missing_cells
        self._lines.append(f"{evaluation} {raw_y}{suffix}\n")
        self.last_evaluation = evaluation
        if len(self._lines) >= _MAX_BUFFERED_ROWS:
            self._spill_lines()

    def append_trace(self, record: RunRecord) -> None:
        """Add the record's improvements. Under noise these are free of noise, as in COCO."""
        if "trace" not in record.arrays:  # a failure
            return
        is_noisy = "noise_free_trace" in record.arrays
        trace = record.arrays["noise_free_trace" if is_noisy else "trace"]
        errors = trace["f"] - record.metrics.get("f_opt", 0.0)
        for evaluation, error in zip(trace["evaluation"].tolist(), errors.tolist(), strict=True):
            self.append(evaluation, error)
        if len(trace):
            best_x = () if is_noisy else record.arrays.get("best_x", ())
            self.set_best(self.last_evaluation, float(errors[-1]), best_x)

    def _spill_lines(self) -> None:
        if self._spool is None:
            # Unbuffered, so that a forked child has nothing to flush into it.
            self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._spool.seek(self._spool_size)  # overwrites the remains of a failed write
        content = "".join(self._lines).encode()
        while content:
            content = content[self._spool.write(content) :]
        self._spool_size = self._spool.tell()
        self._lines.clear()

    def write_to(self, file: IO[bytes]) -> None:
        if self._spool is not None:
            self._spool.truncate(self._spool_size)
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, file)
        file.write("".join(self._lines).encode())

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()


@dataclass
class _Scenario:
    """The runs of one dimension in an index file."""

    data_path: str
    entries: list[str] = field(default_factory=list)  # each starts with its separator
    padding_start: int = 0
    padding_end: int = 0


class _IndexFile:
    """A function's JSON file, which is valid after each run.

    Each list of runs ends in as many spaces as it has characters, and a new run overwrites some of
    them. The file is therefore rewritten only when a list has doubled, and by `remove_padding`.
    """

    def __init__(self, path: Path, header: Mapping[str, Any]) -> None:
        self._path = path
        self._header = json.dumps(header, indent="\t").removesuffix("\n}")
        self._scenarios: dict[int, _Scenario] = {}
        self._is_padded = False

    def append(self, dimension: int, data_path: str, entry: Mapping[str, Any]) -> None:
        """Add a run. If this raises, the file is unchanged."""
        scenario = self._scenarios.setdefault(dimension, _Scenario(data_path))
        text = ("," if scenario.entries else "") + "\n\t\t\t" + json.dumps(entry, allow_nan=False)
        scenario.entries.append(text)
        try:
            if scenario.padding_start + len(text) <= scenario.padding_end:
                self._overwrite_padding(scenario, text)
            else:
                self._rewrite_file(is_padded=True)
        except BaseException:
            scenario.entries.pop()
            with contextlib.suppress(OSError):
                self._rewrite_file(is_padded=False)
            raise

    def remove_padding(self) -> None:
        if self._is_padded:
            self._rewrite_file(is_padded=False)

    def _overwrite_padding(self, scenario: _Scenario, text: str) -> None:
        with self._path.open("r+b", buffering=0) as file:
            file.seek(scenario.padding_start)
            try:
                write_all(file.fileno(), text.encode(), str(self._path))
            except OSError:
                written_count = file.tell() - scenario.padding_start
                file.seek(scenario.padding_start)
                file.write(b" " * written_count)
                raise
        scenario.padding_start += len(text)

    def _rewrite_file(self, is_padded: bool) -> None:
        scenarios = {key: value for key, value in self._scenarios.items() if value.entries}
        if not scenarios:
            self._path.unlink(missing_ok=True)
            return
        content = f'{self._header},\n\t"scenarios": ['  # ASCII, so lengths are byte offsets
        paddings: list[tuple[int, int]] = []
        for dimension, scenario in scenarios.items():
            runs = "".join(scenario.entries)
            content += f'{"," if paddings else ""}\n\t\t{{"dimension": {dimension},'
            content += f'\n\t\t"path": {json.dumps(scenario.data_path)},\n\t\t"runs": [{runs}'
            padding_length = len(runs) if is_padded else 0
            paddings.append((len(content), len(content) + padding_length))
            content += " " * padding_length + "\n\t\t]}"
        with open_atomically(self._path) as file:
            file.write(content + "\n\t]\n}\n")
        for scenario, padding in zip(scenarios.values(), paddings, strict=True):
            scenario.padding_start, scenario.padding_end = padding
        self._is_padded = is_padded


class LogDirectory:
    """One algorithm's logs."""

    def __init__(self, path: Path, algorithm_name: str, algorithm_info: str = "") -> None:
        self.path = path
        self.experiment_attributes: dict[str, str] = {}
        self._algorithm = {"name": algorithm_name, "info": algorithm_info}
        self._index_files: dict[str, _IndexFile] = {}

    def append_run(
        self,
        function: LoggedFunction,
        record: RunRecord,
        rows: RunRows,
        user_attributes: Mapping[str, float | None],
    ) -> None:
        """Write a complete run. If this raises `OSError`, the files keep their previous runs."""
        attributes = _get_run_attributes(record) | dict(user_attributes)
        stem, dimension = f"f{function.id}_{slugify(function.name)}", record.key.dimension
        if stem not in self._index_files:
            header = self._create_header(function, list(user_attributes), rows.column_names)
            self._index_files[stem] = _IndexFile(self.path / f"IOHprofiler_{stem}.json", header)
        best_x = [float(value) for value in rows.best_x]
        best = {
            "evals": rows.best_evaluation,
            "y": rows.best_raw_y,
            "x": best_x if all(map(math.isfinite, best_x)) else [],
        }
        evaluations = record.metrics["evaluations"]
        entry = {"instance": record.key.instance, "evals": evaluations, "best": best} | attributes
        data_path = f"data_{stem}/IOHprofiler_f{function.id}_DIM{dimension}.dat"
        path = self.path / data_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with append_atomically([(str(path), b"")]):
            try:
                with path.open("ab") as file:
                    rows.write_to(file)
                self._index_files[stem].append(dimension, data_path, entry)
            except OSError as error:
                error.filename = error.filename or str(self.path)
                raise

    def _create_header(
        self, function: LoggedFunction, user_attribute_names: list[str], column_names: list[str]
    ) -> dict[str, Any]:
        header = {
            "version": _get_ioh_version(),
            "suite": function.suite,
            "function_id": function.id,
            "function_name": function.name,
            "maximization": function.is_maximised,
            "precision": "%.17g",
            "algorithm": self._algorithm,
        }
        if self.experiment_attributes:
            attributes = sorted(self.experiment_attributes.items())
            header["experiment_attributes"] = [{name: value} for name, value in attributes]
        own_names = [name for name in RUN_ATTRIBUTES if name not in user_attribute_names]
        return header | {
            "run_attributes": own_names + user_attribute_names,
            OWN_ATTRIBUTES_KEY: own_names,
            "attributes": column_names,
        }

    def remove_padding(self) -> None:
        """Remove the padding from the index files."""
        for index_file in self._index_files.values():
            index_file.remove_padding()


@functools.cache
def _get_ioh_version() -> str:
    return importlib.metadata.version("ioh")

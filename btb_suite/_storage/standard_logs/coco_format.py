"""COCO's single-objective logs: .info files that list runs, and their .dat and .tdat files."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from btb_suite._classes.function_class import FunctionClass
from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._landscape import factory
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.journal import LoggedRun
from btb_suite._storage.standard_logs import records
from btb_suite._storage.standard_logs.data_files import Block, read_blocks, resolve_data_path
from btb_suite._storage.standard_logs.records import Doubles
from btb_suite._validation import InputError, format_value

SUITE_NAME = "btb"
DEFAULT_ALGORITHM_NAME = "ALG"
# The header fields of a barrier tree, in addition to COCO's, which identify it by number only.
CLASS_NAME_FIELD, CLASS_DIGEST_FIELD, SIDE_FIELD = "className", "classDigest", "side"
DIGEST_LENGTH = 16

_FIELD = re.compile(r"(\w+) *= *(?:'(.*?)'|([^,']*?)) *(?=,|$)")
_RUN = re.compile(r"(\d{1,18})(?::(\d{1,18})\|\S+)?")
_ERROR_COLUMN, _FIRST_COORDINATE_COLUMN = 2, 5
_FIRST_NOISY_FUNCTION = 101
_TARGETS_PER_DECADE = 5  # in cocopp's running times


class ListedRun(NamedTuple):
    """A run in an .info file. `evaluations` is None if its writer was killed."""

    instance: int
    evaluations: int | None


@dataclass(frozen=True)
class IndexEntry:
    """A header of an .info file, with the data files and the runs that follow it."""

    path: Path
    fields: dict[str, str]
    function_number: int
    dimension: int
    side: float | None
    data_paths: list[Path]
    runs: list[ListedRun]

    @property
    def suite(self) -> str:
        """The suite's name. Logs before 2016 omit it."""
        is_noisy = self.function_number >= _FIRST_NOISY_FUNCTION
        return self.fields.get("suite", "bbob-noisy" if is_noisy else "bbob")

    @property
    def is_constrained(self) -> bool:
        return "constrained" in self.suite

    @property
    def algorithm(self) -> str:
        """The algorithm's name, or "" if it has COCO's default."""
        name = self.fields.get("algId", "")
        return "" if name == DEFAULT_ALGORITHM_NAME else name

    @property
    def class_name(self) -> str:
        return unquote(self.fields.get(CLASS_NAME_FIELD, ""))

    @property
    def class_digest(self) -> str:
        return self.fields.get(CLASS_DIGEST_FIELD, "")


def is_index_file(path: Path) -> bool:
    """Return whether `path` is an .info file of COCO, possibly a damaged one."""
    if path.suffix != ".info":
        return False
    return bool(re.search(r"_f\d+", path.stem)) or bool(
        _read_first_fields(path).keys() & {"funcId", "suite"}
    )


def _read_first_fields(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _parse_fields(file.read(4096).strip().partition("\n")[0])


def has_algorithm_name(path: Path) -> bool:
    """Return whether the first header of the .info file at `path` names its algorithm."""
    return _read_first_fields(path).get("algId", "") not in ("", DEFAULT_ALGORITHM_NAME)


def read_suite_name(path: Path) -> str | None:
    """Return the suite that the first header of the .info file at `path` names, if any."""
    return _read_first_fields(path).get("suite")


def is_multiobjective(path: Path) -> bool:
    """Return whether the .info file at `path` is in the format of bbob-biobj."""
    return "indicator" in _read_first_fields(path)


def _parse_fields(line: str) -> dict[str, str]:
    return {name: quoted or plain for name, quoted, plain in _FIELD.findall(line.strip())}


def _read_index(path: Path) -> list[IndexEntry]:
    """Return the entries of the .info file at `path`."""
    if is_multiobjective(path):
        raise InputError(f"{path} is a multiobjective log; expected a single-objective one")
    if path.name.startswith("IOHprofiler_"):
        raise InputError(f"{path} has ioh's legacy format; expected its JSON format or COCO's")
    entries: list[IndexEntry] = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        if not line.strip() or line.startswith("%"):
            continue
        try:
            if "funcId" in line or not entries:
                fields = _parse_fields(line)
                number, dimension = int(fields["funcId"]), int(fields["DIM"])
                side = float(fields[SIDE_FIELD]) if SIDE_FIELD in fields else None
                entries.append(IndexEntry(path, fields, number, dimension, side, [], []))
            else:
                _parse_run_list(line, entries[-1])
        except (KeyError, ValueError) as error:
            cause = f"the header has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is damaged at line {line_number}: {cause}") from None
    if not entries or not all(entry.runs for entry in entries):
        raise InputError(f"{path} is truncated: expected a list of runs after each header")
    return entries


def _parse_run_list(line: str, entry: IndexEntry) -> None:
    for item in map(str.strip, line.split(",")):
        if item.endswith(".dat"):
            entry.data_paths.append(resolve_data_path(entry.path, item))
        elif entry.data_paths and (match := _RUN.fullmatch(item)):
            entry.runs.append(ListedRun(int(match[1]), int(match[2]) if match[2] else None))
        else:
            raise ValueError(
                f"expected a .dat file or instance:evaluations|error, got {format_value(item)}"
            )


def read_runs(index_paths: list[Path]) -> Iterator[LoggedRun]:
    """Yield the runs that the .info files list."""
    for entry in read_entries(index_paths):
        if entry.is_constrained:
            raise InputError(f"{entry.path} is a log of {entry.suite}; expected no constraints")
        name, function_class = _identify_function(entry)
        for run in read_tables(entry):
            key = RunKey(entry.algorithm, name, entry.dimension, run.instance, 0)
            yield _create_record(key, run, entry, function_class), function_class


def read_entries(index_paths: list[Path]) -> list[IndexEntry]:
    """Return the entries of the .info files, with a warning for each data file that none lists."""
    entries = [entry for path in index_paths for entry in _read_index(path)]
    listed_paths = {path for entry in entries for path in entry.data_paths}
    for directory in sorted({path.parent for path in listed_paths}):
        for path in sorted(set(directory.glob("*_DIM*.dat")) - listed_paths):
            warnings.warn(f"no .info file lists {path}, so its runs are left out", stacklevel=2)
    return entries


def _identify_function(entry: IndexEntry) -> tuple[str, FunctionClass | None]:
    if entry.suite != SUITE_NAME:
        return f"{entry.suite}:{entry.function_number}", None
    name, function_class = entry.class_name, records.find_class(entry.class_name)
    if function_class is None or function_class.digest[:DIGEST_LENGTH] != entry.class_digest:
        return f"{name} (class {entry.class_digest[:8]})", None
    if function_class.noise:
        return name + records.NOISE_FREE_SUFFIX, None
    return name, function_class


class RunTable(NamedTuple):
    """A run's .dat and .tdat rows, sorted by evaluation. `rows` is None if it is unfinished."""

    instance: int
    evaluations: int = 0
    f_opt: float | None = None
    rows: Doubles | None = None
    last_field: str = ""  # of the last row, as text: it shows the precision of coordinates


def read_tables(entry: IndexEntry) -> Iterator[RunTable]:
    """Yield the rows of each run of `entry`, after checking that they are complete."""
    # COCO lists a run when it starts, and appends its length when it ends.
    finished_runs = entry.runs[:-1] if entry.runs[-1].evaluations is None else entry.runs
    run_count = len(finished_runs)
    readers = [read_blocks(entry.data_paths, "%", run_count, entry.path)]
    tdat_paths = [path.with_suffix(".tdat") for path in entry.data_paths]
    if any(path.exists() for path in tdat_paths):
        readers.append(read_blocks(tdat_paths, "%", run_count, entry.path))
    for run, *blocks in zip(finished_runs, *readers, strict=True):
        yield (
            RunTable(run.instance) if run.evaluations is None else _merge_blocks(run, blocks, entry)
        )
    if run_count < len(entry.runs):
        yield RunTable(entry.runs[-1].instance)


def _merge_blocks(run: ListedRun, blocks: list[Block], entry: IndexEntry) -> RunTable:
    """Return the run that `blocks` hold: its .dat rows, and its .tdat rows if there are any."""
    assert run.evaluations is not None
    tables = [block.parse_rows() for block in blocks]
    # Loggers older than the field `settings` may omit the last evaluation from either file.
    has_final_rows = "settings" in entry.fields and not entry.is_constrained
    for block, table in zip(blocks, tables, strict=True):
        if table.shape[1] != tables[0].shape[1] or table.shape[1] <= _ERROR_COLUMN:
            raise block.create_error(f"its rows have {table.shape[1]} columns")
        if has_final_rows and table[-1, 0] != run.evaluations:
            raise block.create_error(
                f"it ends at evaluation {table[-1, 0]:.0f}, but {entry.path.name} lists "
                f"{run.evaluations}"
            )
    rows, evaluations = tables[0], run.evaluations
    if len(tables) > 1:
        evaluations = int(max(table[-1, 0] for table in tables))
        rows = _add_tdat_rows(rows, tables[1], blocks[0])
    match = re.search(r"Fopt \( *([-+]?\d\.\d+e[-+]\d+)\)", blocks[0].header)
    f_opt = float(match[1]) if match else None
    return RunTable(run.instance, evaluations, f_opt, rows, blocks[0].lines[-1].split()[-1])


def _add_tdat_rows(dat_rows: Doubles, tdat_rows: Doubles, dat_block: Block) -> Doubles:
    """Merge the rows by evaluation. As in cocopp, only .dat rows decide when a target is hit."""
    dat_levels, tdat_levels = (
        np.ceil(_TARGETS_PER_DECADE * np.log10(rows[:, _ERROR_COLUMN].clip(1e-8, 1e3)))
        for rows in (dat_rows, tdat_rows)
    )
    if tdat_levels[-1] + _TARGETS_PER_DECADE < dat_levels[-1]:
        raise dat_block.create_error("it ends before targets that the .tdat file shows as reached")
    indices = dat_rows[:, 0].searchsorted(tdat_rows[:, 0], "right")
    is_consistent = tdat_levels >= np.append(np.inf, dat_levels)[indices]
    rows = np.concatenate([dat_rows, tdat_rows[is_consistent]])
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _create_record(
    key: RunKey, run: RunTable, entry: IndexEntry, function_class: FunctionClass | None
) -> RunRecord:
    if run.rows is None:
        failure = f"interrupted: {entry.path.name} does not list the end of this run"
        return RunRecord(key, {"is_interrupted": True}, failure=failure)
    improvements = run.rows[records.find_improvements(run.rows[:, _ERROR_COLUMN])]
    counts, errors = improvements[:, 0], improvements[:, _ERROR_COLUMN]
    if function_class is None:
        return records.create_record(
            key, run.evaluations, counts, errors, are_errors=True, f_opt=run.f_opt
        )
    with prefix_errors(str(entry.path)):
        landscape = factory.landscape(function_class, key.instance, key.dimension, entry.side)
    record = records.create_record(
        key, run.evaluations, counts, errors, are_errors=True, f_opt=landscape.f_opt
    )
    record.metrics.update(side=landscape.side, chance=landscape.chance)
    # The last .dat row has the best point, and precedes the .tdat row of the same evaluation.
    # Rows are written at targets only, so they do not determine the jumps.
    final_row = run.rows[np.searchsorted(run.rows[:, 0], run.rows[-1, 0])]
    x = final_row[_FIRST_COORDINATE_COLUMN:]
    if len(errors) and len(x) == key.dimension:
        decimal_count = len(run.last_field.partition(".")[2].partition("e")[0])
        last_digits = 10 ** (np.floor(np.log10(np.abs(x).clip(1e-300))) - decimal_count)
        tolerance = float(np.linalg.norm(last_digits)) / 2
        if (region := records.locate_point(landscape, x, errors[-1], tolerance)) is not None:
            record.metrics.update(records.derive_final_metrics(record, landscape, region))
    return record

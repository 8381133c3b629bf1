"""The algorithms, functions and dimensions in the logs that cocopp is given."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from btb_suite._storage import journal
from btb_suite._storage.standard_logs import coco_format
from btb_suite._storage.standard_logs.coco_format import SUITE_NAME, IndexEntry
from btb_suite._storage.standard_logs.sources import walk_files
from btb_suite._validation import InputError, format_count


@dataclass(frozen=True)
class LogContents:
    """The name of each function number, and each (number, dimension) that has runs."""

    names: dict[int, str]
    cells: set[tuple[int, int]]

    @classmethod
    def from_entries(cls, entries: list[IndexEntry]) -> Self:
        """Return the contents of `entries`. Raise if cocopp would pool different functions."""
        first_entries: dict[int, IndexEntry] = {}
        for entry in entries:
            if entry.suite != SUITE_NAME:
                raise InputError(
                    f"{entry.path} is a log of the suite {entry.suite!r}, which cocopp cannot "
                    f"compare with {SUITE_NAME!r}"
                )
            first = first_entries.setdefault(entry.function_number, entry)
            if (first.class_name, first.class_digest) != (entry.class_name, entry.class_digest):
                raise InputError(
                    f"f{entry.function_number} is the class {first.class_name!r} in {first.path}, "
                    f"but another class, {entry.class_name!r}, in {entry.path}. Give each suite "
                    "the same functions in the same order, or export the directories together "
                    "with `btb export`"
                )
        names = {number: first_entries[number].class_name for number in sorted(first_entries)}
        return cls(names, {(entry.function_number, entry.dimension) for entry in entries})

    @property
    def dimensions(self) -> list[int]:
        return sorted({dimension for _, dimension in self.cells})


def find_index_files(path: Path) -> list[Path]:
    """Return COCO's .info files in and below the directory `path`, or the file `path` itself."""
    paths = [path] if path.is_file() else [p for _, files in walk_files(path) for p in files]
    return list(filter(coco_format.is_index_file, paths))


def read_checked_entries(index_paths: list[Path]) -> list[IndexEntry]:
    """Return the entries of .info files. Raise `InputError` for damage, on which cocopp crashes."""
    entries = coco_format.read_entries(index_paths)
    for entry in entries:
        for path in (path.with_suffix(".tdat") for path in entry.data_paths):
            if not path.is_file():
                raise InputError(f"{path} is missing, and cocopp needs it")
        for _ in coco_format.read_tables(entry):
            pass
    for directory in dict.fromkeys(path.parent for path in index_paths):
        _warn_about_failures(directory / journal.FILE_NAME)
    return entries


def _warn_about_failures(journal_path: Path) -> None:
    """COCO's format cannot mark a failed run, such as one with BBOB's box hard-coded."""
    try:
        runs = journal.read_journal(journal_path) if journal_path.exists() else ()
        failures = [
            record.failure.partition("\n")[0]
            for record, _ in runs
            if record.failure and not record.metrics.get("is_interrupted")
        ]
    except InputError as error:  # cocopp does not need the journal
        warnings.warn(str(error), stacklevel=1)
        return
    if failures:
        count = format_count(len(failures), "failed run")
        warnings.warn(f"{journal_path.parent} has {count}: {failures[0]}", stacklevel=1)


def split_by_algorithm(directory: Path, entries: list[IndexEntry]) -> list[Path]:
    """Return one directory for each algorithm, since cocopp pools all logs below a directory."""
    if len(suites := sorted({entry.suite for entry in entries})) > 1:
        raise InputError(f"{directory} has logs of {' and '.join(suites)}; expected one suite")
    if len(set(map(_get_algorithm, entries))) == 1:
        return [directory]
    algorithms: dict[Path, set[str]] = {}
    for entry in entries:
        subdirectory = directory / entry.path.relative_to(directory).parts[0]
        algorithms.setdefault(subdirectory, set()).add(_get_algorithm(entry))
    names = [name for names in algorithms.values() for name in names]
    if len(names) != len(algorithms) or len(names) != len(set(names)):
        raise InputError(
            f"{directory} has logs of {', '.join(sorted(set(names)))}, which cocopp would pool. "
            "Give each algorithm its own directory, with all its batches inside"
        )
    return list(algorithms)


def _get_algorithm(entry: IndexEntry) -> str:
    """Return the algorithm's name. In our suite, each unnamed directory is its own algorithm."""
    return entry.algorithm or (str(entry.path.parent) if entry.suite == SUITE_NAME else "")

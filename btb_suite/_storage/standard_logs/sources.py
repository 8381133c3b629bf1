"""Finding the log directories in and below a directory or an archive."""

import collections
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage import journal
from btb_suite._storage.journal import LoggedRun
from btb_suite._storage.standard_logs import coco_format, ioh_format
from btb_suite._storage.standard_logs.archives import ExtractedArchive, get_archive_stem
from btb_suite._validation import InputError


@dataclass(frozen=True)
class LogSource:
    """The runs of one log directory.

    Attributes:
        path: The directory. Inside an archive, it is the archive's path joined with the member's.
        index_paths: The files that list the runs: a journal, or the .json or .info files.
        read_files: The reader of their format.
        archive: The owner of the temporary files, if they come from an archive.
    """

    path: Path
    index_paths: list[Path]
    read_files: Callable[[list[Path]], Iterable[LoggedRun]]
    archive: ExtractedArchive | None = None

    def read_runs(self) -> Iterator[LoggedRun]:
        """Yield each run with its class. Repeats count from 1; an unnamed algorithm is ""."""
        repeat_counts: collections.Counter[RunKey] = collections.Counter()
        try:
            for record, function_class in self.read_files(self.index_paths):
                key = record.key._replace(repeat=0)
                repeat_counts[key] += 1
                key = key._replace(repeat=repeat_counts[key])
                yield RunRecord(key, record.metrics, record.arrays, record.failure), function_class
        except InputError as error:
            if self.archive is None:
                raise
            raise InputError(self.archive.restore_paths(str(error))) from None


def find_log_sources(path: Path) -> list[LogSource]:
    """Return the log directories in and below `path`, which is a directory or an archive."""
    if path.is_file():
        return _find_archive_sources(path) if get_archive_stem(path.name) else []
    sources = []
    for directory, file_paths in walk_files(path):
        sources += _find_directory_sources(directory, file_paths)
        for file_path in file_paths:
            # ioh.Experiment leaves a zip file beside the directory that it holds.
            if (stem := get_archive_stem(file_path.name)) and not (directory / stem).is_dir():
                sources += _find_archive_sources(file_path)
    return sources


def walk_files(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory with its files, sorted. Hidden entries are temporary or metadata."""
    for directory, subdirectory_names, file_names in root.walk():
        subdirectory_names[:] = sorted(filter(_is_visible, subdirectory_names))
        yield directory, [directory / name for name in sorted(filter(_is_visible, file_names))]


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _find_directory_sources(directory: Path, file_paths: list[Path]) -> list[LogSource]:
    if (journal_path := directory / journal.FILE_NAME) in file_paths:
        return [LogSource(directory, [journal_path], lambda paths: journal.read_journal(*paths))]
    return [
        LogSource(directory, index_paths, log_format.read_runs)
        for log_format in (ioh_format, coco_format)
        if (index_paths := list(filter(log_format.is_index_file, file_paths)))
    ]


def _find_archive_sources(path: Path) -> list[LogSource]:
    archive = ExtractedArchive(path)
    sources, batch_paths = [], []
    for directory, file_paths in walk_files(archive.directory):
        for source in _find_directory_sources(directory, file_paths):
            # In COCO's archives, the directories of one named algorithm are batches of one
            # experiment, which may repeat an instance.
            is_coco = source.read_files is coco_format.read_runs
            if is_coco and coco_format.has_algorithm_name(source.index_paths[0]):
                batch_paths += source.index_paths
            else:
                member_path = path / directory.relative_to(archive.directory)
                sources.append(
                    LogSource(member_path, source.index_paths, source.read_files, archive)
                )
    if batch_paths:
        sources.append(LogSource(path, batch_paths, coco_format.read_runs, archive))
    return sources

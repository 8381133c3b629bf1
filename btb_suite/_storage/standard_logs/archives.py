"""Extraction of log files from zip and tar archives, within limits."""

import lzma
import shutil
import tarfile
import tempfile
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from btb_suite._validation import InputError

MAX_MEMBER_COUNT = 1_000_000
MAX_EXTRACTED_BYTES = 16 * 2**30

_ARCHIVE_SUFFIXES = ".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"
_LOG_SUFFIXES = ".btb", ".json", ".info", ".dat", ".tdat", ".mdat"
_FORMAT_ERRORS = (
    EOFError,
    RuntimeError,  # zipfile: encryption, or an unsupported compression method
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


class _Member(NamedTuple):
    name: str
    size: int
    is_regular_file: bool
    open: Callable[[], IO[bytes]]


def get_archive_stem(name: str) -> str | None:
    """Return `name` without its archive suffix, or None if it has none."""
    suffix = next(filter(name.lower().endswith, _ARCHIVE_SUFFIXES), None)
    return None if suffix is None else name[: -len(suffix)]


class ExtractedArchive:
    """The log files of an archive, in a temporary `directory` that lasts as long as this object.

    Only regular files are extracted, so that no link can point outside the directory.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        temporary_directory = tempfile.mkdtemp(prefix="btb-logs-")
        weakref.finalize(self, shutil.rmtree, temporary_directory, ignore_errors=True)
        self.directory = Path(temporary_directory, (get_archive_stem(path.name) or "").strip("."))
        self.directory.mkdir(exist_ok=True)
        try:
            self._extract_members()
        except (*_FORMAT_ERRORS, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # gzip and bz2 raise it without errno
                raise
            cause = str(error).partition("\n")[0].rstrip(":")
            raise InputError(f"{path} is damaged or is not an archive: {cause}") from None

    def _extract_members(self) -> None:
        total_size = 0
        for count, member in enumerate(_iterate_members(self.path), 1):
            total_size += member.size
            if count > MAX_MEMBER_COUNT or total_size > MAX_EXTRACTED_BYTES:
                raise InputError(
                    f"{self.path} exceeds the limit of {MAX_MEMBER_COUNT:,} files and "
                    f"{MAX_EXTRACTED_BYTES / 2**30:g} GiB. Extract it, and pass the directory"
                )
            is_skipped = get_archive_stem(member.name) or member.name.endswith(".sqlite")
            if member.is_regular_file and is_skipped:
                warnings.warn(
                    f"{self.path / member.name} is not read from within an archive. Extract it",
                    stacklevel=2,
                )
            if member.is_regular_file and member.name.endswith(_LOG_SUFFIXES):
                self._extract_member(member)

    def _extract_member(self, member: _Member) -> None:
        name = PureWindowsPath(member.name)  # splits at both kinds of slash
        if name.anchor or any(part == ".." or PureWindowsPath(part).drive for part in name.parts):
            raise InputError(f"{self.path} has a member outside the archive: {member.name!r}")
        destination = self.directory.joinpath(*name.parts)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with member.open() as source, destination.open("wb") as file:
            shutil.copyfileobj(source, file)

    def restore_paths(self, message: str) -> str:
        """Return `message` with the temporary directory replaced by the archive's path."""
        return message.replace(str(self.directory), str(self.path))


def _iterate_members(path: Path) -> Iterator[_Member]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_file:
            for entry in zip_file.infolist():
                open_entry = partial(zip_file.open, entry)
                yield _Member(entry.filename, entry.file_size, not entry.is_dir(), open_entry)
        return
    with tarfile.open(path) as tar_file:
        for info in tar_file:
            open_info = partial(tar_file.extractfile, info)
            yield _Member(info.name, info.size, info.isfile(), open_info)  # type: ignore[arg-type]
        # tarfile takes a truncated header for the end. Reading on also verifies gzip's checksum.
        assert tar_file.fileobj is not None
        if not tar_file.fileobj.read(2**20):
            raise EOFError("its end-of-archive marker is missing")

"""All-or-nothing appends to log files.

These use file descriptors: file objects would add 3% to a short COCO run, which appends six times.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

WRITE_FLAGS = os.O_WRONLY | getattr(os, "O_BINARY", 0)  # Windows would translate line endings


@contextlib.contextmanager
def append_atomically(contents: Iterable[tuple[str, bytes]]) -> Iterator[None]:
    """Append to each path, then run the block. If either raises, restore every file's length.

    The caller must exclude other writers of these files.
    """
    original_sizes = {}
    try:
        for path, content in contents:
            try:
                descriptor = os.open(path, WRITE_FLAGS)
            except FileNotFoundError:
                original_sizes[path] = 0
                _create_file(path, content)
                continue
            try:
                original_sizes[path] = os.lseek(descriptor, 0, os.SEEK_END)
                write_all(descriptor, content, path)
            finally:
                os.close(descriptor)
        yield
    except BaseException:
        for path, size in original_sizes.items():
            with contextlib.suppress(OSError):
                os.truncate(path, size) if size else Path(path).unlink()
        raise


def _create_file(path: str, content: bytes) -> None:
    """Create `path` by renaming, so that a kill cannot leave it empty."""
    temporary_path = Path(path).with_name(f".{Path(path).name}.partial")
    try:
        with temporary_path.open("wb", buffering=0) as file:
            write_all(file.fileno(), content, str(temporary_path))
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def write_all(descriptor: int, content: bytes, path: str) -> None:
    """Write all of `content`, where `os.write` can stop early. An `OSError` names `path`."""
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    except OSError as error:
        error.filename = path
        raise

"""Atomic file writes, and CSV output."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import pandas as pd

_CSV_CHUNK_ROWS = 5_000  # bounds the memory of the formatted text


@contextlib.contextmanager
def open_atomically(path: Path) -> Iterator[TextIO]:
    """Open a temporary text file that replaces `path` if the block ends without an error."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with temporary_path.open("w", encoding="utf-8", newline="") as file:
            yield file
        try:
            temporary_path.replace(path)
        except PermissionError as error:  # Windows cannot replace a file that Excel has open
            raise PermissionError(
                f"cannot replace {path}: {error.strerror}. Close any program that has it open, "
                "and repeat the command"
            ) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def create_numbered_directory(path: Path, add_suffix: Callable[[str, int], str]) -> Path:
    """Create and return `path`, or else the first free `add_suffix(path.name, index)` from 1 on.

    Concurrent callers each get their own directory.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    candidate, indices = path, itertools.count(1)
    while True:
        try:
            candidate.mkdir()
        except FileExistsError:
            candidate = path.with_name(add_suffix(path.name, next(indices)))
        else:
            return candidate


def format_csv(table: pd.DataFrame, file: TextIO | None = None, header: bool = True) -> str | None:
    """Return `table` as CSV, or write it to `file`. Text that resembles a formula is escaped."""

    def escape_formula(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    escaped = table.rename(columns=escape_formula)
    for index, dtype in enumerate(escaped.dtypes):
        if dtype.kind == "O":
            escaped.isetitem(index, escaped.iloc[:, index].map(escape_formula))
    return escaped.to_csv(file, header=header, index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with open_atomically(path) as file:
        for start in range(0, max(len(table), 1), _CSV_CHUNK_ROWS):
            format_csv(table.iloc[start : start + _CSV_CHUNK_ROWS], file, header=start == 0)

"""The data files of both formats: for each run, a header line and then rows of numbers."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from btb_suite._validation import InputError


@dataclass(frozen=True)
class Block:
    """One run's lines in a data file. `line_number` is that of the header."""

    path: Path
    line_number: int
    header: str
    lines: list[str]

    def parse_rows(self, columns: Sequence[int] | None = None) -> NDArray[np.float64]:
        """Return the table of `columns`, or of all. Its first column counts evaluations."""
        if not self.lines[-1].endswith("\n"):
            raise self.create_error("the file is truncated within its last line")
        try:
            rows = np.loadtxt(self.lines, usecols=columns, ndmin=2, comments=None)
        except ValueError as error:
            cause = re.sub(r"; use `usecols`.*|(?<=\\x00)(\\x00)+", "", str(error))
            raise self.create_error(cause) from None
        counts = rows[:, 0]
        if not ((counts >= 0) & (counts < 2**32)).all() or (counts[1:] < counts[:-1]).any():
            raise self.create_error("its evaluation counts must be increasing, and below 2^32")
        return rows

    def create_error(self, cause: str) -> InputError:
        """Return the error for damage in this run."""
        return InputError(
            f"{self.path} is damaged in the run that starts at line {self.line_number}: {cause}"
        )


def resolve_data_path(index_path: Path, name: str) -> Path:
    """Return the path of the data file that an index file names, with either kind of slash."""
    relative_path = PureWindowsPath(name)
    if relative_path.anchor or ".." in relative_path.parts:
        raise InputError(f"{index_path} names a data file outside its directory: {name!r}")
    return index_path.parent.joinpath(*relative_path.parts)


def read_blocks(
    paths: Sequence[Path], header_prefix: str, run_count: int, index_path: Path
) -> Iterator[Block]:
    """Yield the `run_count` runs that `index_path` lists in the data files `paths`."""
    count = 0
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is missing, although {index_path.name} lists it")
        for block in _split_file(path, header_prefix):
            count += 1
            if count <= run_count:
                yield block
    if count < run_count:
        raise InputError(
            f"{paths[-1]} is truncated: it has {count:,} of the {run_count:,} runs that "
            f"{index_path.name} lists"
        )
    # A writer that is killed leaves one run without its entry in the index.
    message = f"{index_path} lists {run_count:,} of the {count:,} runs in {paths[-1].name}"
    if count > run_count + 1:
        raise InputError(f"{message}: it is truncated or damaged")
    if count > run_count:
        warnings.warn(f"{message}. The last run is unfinished, and is left out", stacklevel=2)


def _split_file(path: Path, header_prefix: str) -> Iterator[Block]:
    block = None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            if line.startswith(header_prefix):
                if block is not None and block.lines:
                    yield block
                block = Block(path, line_number, line, [])
            elif not line.isspace():
                if block is None:
                    raise InputError(
                        f"{path} is damaged: line {line_number} must be a header that starts "
                        f"with {header_prefix!r}"
                    )
                block.lines.append(line)
    if block is not None and block.lines:
        yield block

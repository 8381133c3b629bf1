"""An algorithm's directory of COCO logs: the .info files, the data files and the journal."""

import collections
import os
import re
from pathlib import Path
from urllib.parse import quote

from btb_suite._files import create_numbered_directory
from btb_suite._recording.record import RunRecord
from btb_suite._storage.appending import append_atomically
from btb_suite._storage.journal import Journal
from btb_suite._storage.open_runs import defer_termination
from btb_suite._storage.standard_logs import coco_format
from btb_suite._validation import InputError, create_file_name, slugify
from btb_suite._version import __version__
from btb_suite.coco._logs.identity import LoggedProblem, NumberedFunction
from btb_suite.coco._logs.rows import SUFFIXES, RunLog

# IOHanalyzer assumes that a suite without "bbob" in its name is maximised, unless this is False.
MAXIMISATION_FIELD = "maximization"


def create_unique_directory(path: Path) -> Path:
    """Create `path`, or else path-0001 and so on, and return it. Racing callers get one each."""
    if create_file_name(path.name) != slugify(path.name):  # Windows reserves it for a device
        path = path.with_name(create_file_name(path.name))
    return create_numbered_directory(path, _add_index_suffix)


def _add_index_suffix(name: str, index: int) -> str:
    return f"{name}-{index:04d}" if index else name


def _escape_field(text: str) -> str:
    """cocopp parses a header field as a Python string that ends at a quote before a comma."""
    return slugify(text) if re.search(r"\\|' *,", text) else text


class LogDirectory:
    """Appends whole runs to a new directory. A failed append leaves every file as it was.

    Args:
        path: The empty directory.
        algorithm_name: The header field algId.
        algorithm_info: The comment line after each header.
        settings: The header field settings.
        prefix: The start of the .info files' names.
    """

    def __init__(
        self,
        path: Path,
        algorithm_name: str,
        algorithm_info: str = "",
        settings: str = "",
        prefix: str = "bbobexp",
    ) -> None:
        self.path, self._algorithm_info, self._prefix = path.absolute(), algorithm_info, prefix
        self._journal = Journal(self.path)
        self._common_fields = (
            f"Precision = 1.000e-08, algId = '{_escape_field(algorithm_name)}', "
            f"coco_version = 'btb-suite-{__version__}', logger = 'bbob', "
            f"data_format = 'bbob-new2', settings = '{_escape_field(settings)}'"
        )
        self._functions: dict[int, NumberedFunction] = {}
        self._started_numbers: set[int] = set()
        self._block_counts: collections.Counter[tuple[int, int]] = collections.Counter()
        # As in COCO, consecutive runs with one header form a block, which has its own data files.
        self._block: tuple[int, int, float | None] | None = None
        self._block_paths: list[str] = []

    def register_function(self, function: NumberedFunction) -> None:
        """Check that each number, and each name, denotes one function throughout the directory."""
        if self._functions.get(function.number) == function:
            return
        with defer_termination():
            for other in self._functions.values():
                if other != function:  # another thread may have just registered it
                    _check_compatibility(function, other)
            self._functions[function.number] = function

    def append_run(self, record: RunRecord, log: RunLog) -> None:
        """Write a run. An interrupted one goes to the journal only, since cocopp would count it.

        If threads share this directory, the caller must be inside `defer_termination`.
        """
        problem = log.problem
        number, function_class = problem.function
        if record.metrics.get("is_interrupted"):
            self._journal.append(record, function_class)
            return
        block, paths, header = (number, problem.dimension, problem.side), self._block_paths, b""
        if block != self._block:
            paths, header = self._prepare_block(problem)
        # The .info file comes last: cocopp ignores the rows of a run that it does not list.
        contents = *log.format_files(), header + log.format_index_entry()
        with append_atomically(zip(paths, contents, strict=True)):
            self._journal.append(record, function_class)
        if block != self._block:
            self._block, self._block_paths = block, paths
            self._block_counts[number, problem.dimension] += 1
            self._started_numbers.add(number)

    def _prepare_block(self, problem: LoggedProblem) -> tuple[list[str], bytes]:
        """Return the paths of a new block's data files and .info file, and its start in that."""
        number, dimension = problem.function.number, problem.dimension
        (self.path / f"data_f{number}").mkdir(exist_ok=True)
        stem = f"data_f{number}/bbobexp_f{number}_DIM{dimension}"
        stem = _add_index_suffix(stem, self._block_counts[number, dimension])
        names = [*(stem + suffix for suffix in SUFFIXES), f"{self._prefix}_f{number}.info"]
        paths = [f"{self.path}{os.sep}{name}" for name in names]
        separator = "\n" if number in self._started_numbers else ""
        header = self._format_header(problem)
        return paths, f"{separator}{header}\n% {self._algorithm_info}\n{stem}.dat".encode()

    def _format_header(self, problem: LoggedProblem) -> str:
        function, function_class = problem.function, problem.function.function_class
        fields = [
            f"suite = '{function.suite}', funcId = {function.number}, DIM = {problem.dimension}",
            self._common_fields,
        ]
        if function_class is not None:
            digest = function_class.digest[: coco_format.DIGEST_LENGTH]
            fields += [
                f"{MAXIMISATION_FIELD} = False",
                f"{coco_format.CLASS_NAME_FIELD} = '{quote(function_class.name, safe='')}'",
                f"{coco_format.CLASS_DIGEST_FIELD} = '{digest}'",
            ]
        if problem.side is not None:
            fields.append(f"{coco_format.SIDE_FIELD} = {problem.side!r}")
        return ", ".join(fields)


def _check_compatibility(function: NumberedFunction, other: NumberedFunction) -> None:
    if other.suite != function.suite:
        raise InputError(
            f"observer already logs the suite {other.suite!r}, and cannot log {function.suite!r} "
            "too. Create one observer for each suite",
            "observer",
        )
    new_class, old_class = function.function_class, other.function_class
    if new_class and old_class and (other.number == function.number or other.name == function.name):
        raise InputError(
            f"observer already logs {old_class.origin} as f{other.number}, which conflicts with "
            f"{new_class.origin} as f{function.number}. Put all classes in one suite, or create "
            "another observer",
            "observer",
        )

"""Calls of cocopp's main function, on logs of any suite."""

import getopt
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from btb_suite._storage.standard_logs import coco_format
from btb_suite._storage.standard_logs.archives import ExtractedArchive, get_archive_stem
from btb_suite._storage.standard_logs.coco_format import SUITE_NAME, IndexEntry
from btb_suite._validation import InputError, create_value_error
from btb_suite.coco._logs.dispatcher import open_dispatchers
from btb_suite.coco._postprocessing.contents import (
    LogContents,
    find_index_files,
    read_checked_entries,
    split_by_algorithm,
)
from btb_suite.coco._postprocessing.loading import load_cocopp

_UNLISTED_OPTIONS = ["include-single", "in-a-hurry=", "input-path="]  # absent from cocopp's list


class _Input:
    """A path on cocopp's command line. An archive stays extracted for this object's lifetime."""

    def __init__(self, path: Path) -> None:
        self.path = path
        is_archive = path.is_file() and get_archive_stem(path.name) is not None
        self._archive = ExtractedArchive(path) if is_archive else None
        self._root = self._archive.directory if self._archive else path
        self.index_paths = find_index_files(self._root)

    def read_algorithms(self) -> tuple[list[Path], list[IndexEntry]]:
        """Check the logs, and return the directory of each algorithm and all index entries."""
        if all(map(coco_format.is_multiobjective, self.index_paths)):
            return [self._root], []
        try:
            entries = read_checked_entries(self.index_paths)
            return split_by_algorithm(self._root, entries), entries
        except InputError as error:
            if self._archive is None:
                raise
            raise InputError(self._archive.restore_paths(str(error))) from None


def run_cocopp(arguments: list[str]) -> Any:
    """Run cocopp with these command-line `arguments`, and return its result."""
    cocopp = load_cocopp()
    long_options = cocopp.rungeneric.long_options + _UNLISTED_OPTIONS
    try:
        options, names = getopt.getopt(arguments, cocopp.rungeneric.short_options, long_options)
    except getopt.GetoptError as error:
        raise InputError(f"argv is invalid for cocopp: {error}", "argv") from None
    inputs = [_Input(Path(name.strip())) for name in names]
    _warn_about_open_runs([entry.path for entry in inputs])
    index_paths = (path for entry in inputs for path in entry.index_paths)
    if SUITE_NAME not in map(coco_format.read_suite_name, index_paths):
        return cocopp.main(arguments)
    return _process_inputs(inputs, arguments[: len(arguments) - len(names)], dict(options))


def _process_inputs(inputs: list[_Input], option_words: list[str], options: dict[str, str]) -> Any:
    directories, entries = [], []
    for cocopp_input in inputs:
        if not cocopp_input.index_paths:
            raise InputError(
                f"{cocopp_input.path} has no COCO logs. If it has results, convert them with "
                f"`btb export {cocopp_input.path} --to coco`"
            )
        input_directories, input_entries = cocopp_input.read_algorithms()
        directories += input_directories
        entries += input_entries
    cocopp, arguments = load_cocopp(), [*option_words, *map(str, directories)]
    if not any(entry.suite == SUITE_NAME for entry in entries):
        return cocopp.main(arguments)

    contents, settings = LogContents.from_entries(entries), cocopp.genericsettings
    needs_reference = settings.isExpensive or settings.runlength_based_targets
    if needs_reference or options.keys() & {"--expensive", "--runlength-based"}:
        raise InputError(
            f"run-length-based targets need a reference algorithm, and {SUITE_NAME!r} has none",
            "argv",
        )
    out = options.get("-o", options.get("--output-dir", settings.outputdir)).strip()

    from btb_suite.coco._postprocessing.pages import patch_cocopp  # imports cocopp

    with patch_cocopp(directories, contents, Path(out)):
        return cocopp.main(arguments)


def _warn_about_open_runs(paths: Sequence[Path]) -> None:
    roots = [path.resolve() for path in paths]
    for dispatcher in list(open_dispatchers):
        directories = [directory.path.resolve() for directory in dispatcher.logs]
        is_input = any(path.is_relative_to(root) for path in directories for root in roots)
        if is_input and dispatcher.evaluator.recorder.evaluations:
            message = f"the run on {dispatcher.problem_id} is left out: free its problem first"
            warnings.warn(message, stacklevel=4)


def write_pages(paths: Sequence[Path], out: Path) -> Path:
    """Write cocopp's pages for local logs, with no PDF files or browser. Return the index page."""
    for path in paths:
        if not path.exists():  # cocopp would search its online archive for the name
            raise create_value_error("DIR", "an existing directory or archive", str(path))
    index_page = out / "index.html"
    if index_page.exists() and not (out / "cocopp_commands.tex").exists():
        raise InputError(
            f"{index_page} is not cocopp's, and would be replaced. Choose another --out", "out"
        )
    inputs, settings = list(map(_Input, paths)), load_cocopp().genericsettings
    with mock.patch.multiple(settings, interactive_mode=False, figure_file_formats=["svg"]):
        if _process_inputs(inputs, ["-o", str(out), "--"], {"-o": str(out)}) == 2:
            raise InputError("cocopp stopped with the error above")
    return index_page

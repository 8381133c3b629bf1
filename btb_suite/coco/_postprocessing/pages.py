"""Patches that remove BBOB's specifics from cocopp's pages. Import this after `load_cocopp`."""

import contextlib
import html
import itertools
import json
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import matplotlib.pyplot as plt
from cocopp import (
    captions,
    findfiles,
    genericsettings,
    ppfigdim,
    pprldistr,
    pptex,
    testbedsettings,
    toolsdivers,
)
from cocopp.comp2 import ppscatter
from cocopp.compall import ppfigs

from btb_suite.coco._postprocessing.contents import LogContents
from btb_suite.coco._postprocessing.testbed import ALL_FUNCTIONS_GROUP, BarrierTreeTestbed

# A scatter plot's marker for each dimension: in matplotlib, HTML and LaTeX. cocopp has only seven.
_SHAPES = (
    ("+", "+", "+"),
    ("v", "&#9661;", r"\triangledown"),
    ("*", "&#9734;", r"\star"),
    ("o", "&#9675;", r"\circ"),
    ("s", "&#9633;", r"\Box"),
    ("D", "&#9671;", r"\Diamond"),
    ("x", "&times;", r"\times"),
)
_COLOURS = "teal", "green", "blue", "black", "red", "magenta", "olive", "orange"

_LOSSLESS_ENCODING = "latin-1"  # maps every byte to a character and back
# Warnings that the instances are not the 15 of a BBOB workshop, and one that all new logs get.
_IRRELEVANT_WARNINGS = (
    r"than 15 instances|instance numbers not among|was not consistent|^settings is an add"
)
_TEXT_REPLACEMENTS = {
    r' *<META NAME="(description|keywords)".*\n': "",
    r" in the legend of f<sub>1</sub> and f<sub>24</sub>": " in the legend",
    r" on functions f<sub>1</sub> &#8722; f<sub>24</sub>": "",
    r" for all functions and subgroups": " for all functions",
    r"\$10\^\{(\[&#8722;8\.\.2\])\}\$": r"10<sup>\1</sup>",
    r" in \d+-D \(left\) and \d+-D \(right\)\.": ".",
    r"(?<=number of dimensions) \(six\)": "",
    r"(?<=by the number of functions) \(\d+\)": "",
}


def _assign_markers(contents: LogContents) -> list[tuple[int, tuple[str, str, str], str]]:
    return list(zip(contents.dimensions, itertools.cycle(_SHAPES), itertools.cycle(_COLOURS)))


def _wrap_scatter_caption(
    original: Callable[..., str], contents: LogContents
) -> Callable[..., str]:
    """cocopp's caption lists BBOB's six dimensions, and fails for any other number of them."""

    def create_caption(for_html: bool = False) -> str:
        with mock.patch.object(testbedsettings.current_testbed, "dimensions_to_display", range(6)):
            start, prefix, _ = original(for_html).partition("Markers represent dimension:")
        legend_entries = [
            f'{dimension}: <span style="color:{colour}">{glyph}</span>'
            if for_html
            else rf"{dimension}: {{\color{{{colour}}}${latex}$}}"
            for dimension, (_, glyph, latex), colour in _assign_markers(contents)
        ]
        return f"{start}{prefix} {', '.join(legend_entries)}."

    return create_caption


def _suppress_minor_labels(beautify: Callable[..., None]) -> Callable[..., None]:
    """matplotlib labels the minor ticks between the dimensions, and those labels overlap."""

    def beautify_axes(*args: Any, **kwargs: Any) -> None:
        beautify(*args, **kwargs)
        plt.gca().set_xticks([], minor=True)

    return beautify_axes


def _write_navigation(contents: LogContents, path: Path) -> str:
    """Write the interactive page's menus and return their path, or "" if figures are missing."""
    if len(contents.cells) < len(contents.names) * len(contents.dimensions):
        return ""
    figures = {
        f"{number} - {name}": f"pprldmany-single-functions/pprldmany_f{number:03d}_<0,2>D.svg"
        for number, name in contents.names.items()
    } | {"all": f"pprldmany_<0,2>D_{ALL_FUNCTIONS_GROUP}.svg"}
    functions = [{"name": name, "filename": figure} for name, figure in figures.items()]
    path.write_text(json.dumps({"dimensions": contents.dimensions, "functions": functions}))
    return str(path)


def _replace_bbob_wording(text: str) -> str:
    for pattern, replacement in _TEXT_REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _escape_html(text: str) -> str:
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _patch_page(path: Path, contents: LogContents, algorithms: list[str]) -> None:
    def keep_if_drawn(link: re.Match[str]) -> str:
        return link[0] if (path.parent / link[1]).exists() else ""

    def append_name(heading: re.Match[str]) -> str:
        return f"{heading[0]} ({_escape_html(contents.names[int(heading[1] or heading[2])])})"

    text = _replace_bbob_wording(path.read_text(_LOSSLESS_ENCODING))
    # cocopp shows a figure for every number from the first function's to the last's.
    text = re.sub(r'<a href="([^"]+)"><IMG [^>]*></a>', keep_if_drawn, text)
    text = re.sub(r"<b>f(?:(\d+)(?=, \d+-D)|<sub>(\d+)</sub>)", append_name, text)
    if path.stem == genericsettings.pprldistr2_file_name:
        text = re.sub("algorithm([AB])", lambda m: _escape_html(algorithms[m[1] == "B"]), text)
    if path.stem == genericsettings.single_algorithm_file_name:
        # The interactive page shows figures that only a comparison has.
        text = re.sub(r'<a href="./pprldflex.html">.*\n', "", text)
        path.with_name("pprldflex.html").unlink(missing_ok=True)
    path.write_text(text, _LOSSLESS_ENCODING)


def _patch_latex(path: Path, algorithms: list[str]) -> None:
    """cocopp assigns letters to the algorithms alphabetically, but draws them in input order."""
    path.write_text(_replace_bbob_wording(path.read_text(_LOSSLESS_ENCODING)), _LOSSLESS_ENCODING)
    if len(algorithms) > 1:
        commands = [
            rf"\providecommand{{\algorithm{pptex.numtotext(index)}}}{{{toolsdivers.str_to_latex(name)}}}"
            for index, name in enumerate(algorithms)
        ]
        toolsdivers.prepend_to_file(str(path), commands)


def _filter_warnings(show_warning: Callable[..., None]) -> Callable[..., None]:
    """cocopp sets its own warning filters, so ours would have no effect."""

    def show_relevant_warning(message: object, *details: Any) -> None:
        if not re.search(_IRRELEVANT_WARNINGS, str(message)):
            show_warning(message, *details)

    return show_relevant_warning


@contextlib.contextmanager
def patch_cocopp(inputs: list[Path], contents: LogContents, out: Path) -> Iterator[None]:
    """Patch cocopp while it processes `inputs`, then correct the pages that it wrote to `out`."""
    subdirectories, get_subdirectory = [], findfiles.get_output_directory_sub_folder

    def record_subdirectory(*args: Any, **kwargs: Any) -> str:
        subdirectories.append(get_subdirectory(*args, **kwargs))
        return subdirectories[-1]

    markers = _assign_markers(contents)
    with contextlib.ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patches: dict[Any, dict[str, Any]] = {
            BarrierTreeTestbed: {
                "contents": contents,
                "navigation": _write_navigation(contents, temporary_directory / "navigation.json"),
            },
            findfiles: {"get_output_directory_sub_folder": record_subdirectory},
            # The curves of BBOB 2009's algorithms, and the sentence on them.
            pprldistr: {"plot_previous_algorithms": lambda *_: None},
            captions: {"get_light_brown_line_text": lambda _: ""},
            ppscatter: {
                "figure_caption": _wrap_scatter_caption(ppscatter.figure_caption, contents)
            },
            ppfigdim: {"beautify": _suppress_minor_labels(ppfigdim.beautify)},
            ppfigs: {"beautify": _suppress_minor_labels(ppfigs.beautify)},
            genericsettings: {
                "isLogLoss": False,  # it needs a reference algorithm
                "dim_related_markers": [shape[0] for _, shape, _ in markers],
                "dim_related_colors": [colour for *_, colour in markers],
            },
        }
        for owner, values in patches.items():
            stack.enter_context(mock.patch.multiple(owner, **values))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = _filter_warnings(warnings.showwarning)
        yield
    if subdirectories:
        algorithms = [toolsdivers.strip_pathname1(str(directory)) for directory in inputs]
        pages = [page for directory in subdirectories for page in (out / directory).rglob("*.html")]
        for page in filter(Path.exists, [*pages, out / "index.html"]):
            _patch_page(page, contents, algorithms)
        _patch_latex(out / "cocopp_commands.tex", algorithms)

"""Titles, scales and legends of result figures. All of them fit a column of 3.33 inches."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from btb_suite._statistics.analysis import Analysis, Cell, Problem
from btb_suite._statistics.formatting import format_level, format_percentage
from btb_suite.plot import _style
from btb_suite.plot._results.selection import Selection

MIN_ERROR = 1e-16  # where an error of 0 is drawn, if the runs had no target
RATE_LABEL = "success (√ scale)"
CHANCE_STYLE: dict[str, Any] = {"color": _style.INK, "linestyle": "dashed", "linewidth": 1}

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LEGEND_WIDTH = 205  # points: the width of the axes in one column of a paper, and a little more
_MAX_TITLE_LENGTH = 36  # characters in a line
_MAX_SMALL_LEGEND_LENGTH = 6  # entries; more get a smaller font
_CHARACTER_WIDTH = 0.58  # the mean width of a character, in units of the font size


def prepare_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return `ax` or new axes. A lone subplot gets a layout engine, so that nothing is clipped."""
    ax = _style.get_axes(ax, size)
    figure = get_root_figure(ax)
    if figure.get_layout_engine() is None and figure.axes == [ax] and ax.get_subplotspec():
        figure.set_layout_engine("constrained")
    return ax


def get_root_figure(ax: Axes) -> Figure:
    return cast("Figure", ax.get_figure(root=True))


def count_fitting_characters(ax: Axes) -> float:
    """Return the approximate number of characters of tick labels that fit along the x axis."""
    font_size = FontProperties(size="small").get_size_in_points()
    return _style.get_width_in_points(ax) / (_CHARACTER_WIDTH * font_size)


def get_line_style(index: int) -> dict[str, Any]:
    """Return the style of the algorithm at `index`, which is the same in every figure."""
    return {"color": _style.get_colour(index), "linestyle": _style.get_dashes(index), "lw": 1.5}


def get_marker_style(index: int) -> dict[str, Any]:
    colour, marker = _style.get_colour(index), _style.get_marker(index)
    return {"color": colour, "marker": marker, "linestyle": "none", "markersize": 5}


def get_algorithm_style(analysis: Analysis, name: str, *, is_line: bool) -> dict[str, Any]:
    get_style = get_line_style if is_line else get_marker_style
    return get_style(analysis.algorithm_indices[name])


def format_run_marks(cells: Iterable[Cell]) -> str:
    """Return the unconverged share and the failures of `cells`, as a suffix for their name."""
    counts = [cell.runs.counts for cell in cells]
    shares = {np.nan_to_num(count["unconverged_share"]) for count in counts}
    marks = ""
    if max(shares) > 0:
        marks = f" u{'≤' if len(shares) > 1 else ''}{format_percentage(max(shares))}"
    failure_count = sum(count["failures"] for count in counts)
    return f"{marks} ({failure_count:,} failed)" if failure_count else marks


def create_note_handles(cells: Iterable[Cell]) -> list[Artist]:
    """Return the legend entry that explains the "u" of `format_run_marks`, if it occurs."""
    if any(cell.runs.counts["unconverged_share"] > 0 for cell in cells):
        return [Line2D([], [], linestyle="none", label="u: unconverged share")]
    return []


def create_algorithm_handles(selection: Selection, *, is_line: bool) -> list[Artist]:
    handles = [
        Line2D(
            [],
            [],
            label=_style.escape_label(name) + format_run_marks(cells),
            **get_algorithm_style(selection.analysis, name, is_line=is_line),
        )
        for name, cells in selection.group_by_algorithm().items()
    ]
    return [*handles, *create_note_handles(selection.cells)]


def add_legend(ax: Axes, handles: Sequence[Artist]) -> None:
    """Add a legend below the axes, in as many columns as fit when the figure is a column wide."""
    if not handles:
        return
    size_name = "small" if len(handles) <= _MAX_SMALL_LEGEND_LENGTH else "x-small"
    font_size = FontProperties(size=size_name).get_size_in_points()
    label_lengths = np.array([len(str(handle.get_label())) for handle in handles])
    widths = font_size * (2.6 + _CHARACTER_WIDTH * label_lengths)
    figure, axis_box = get_root_figure(ax), ax.xaxis.get_tightbbox()
    offset = 0 if axis_box is None else min(axis_box.y0 - ax.bbox.y0, 0) / figure.dpi  # inches
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.47, 0),
        bbox_transform=offset_copy(ax.transAxes, figure, y=offset),
        ncols=count_legend_columns(widths.tolist(), _LEGEND_WIDTH),
        fontsize=size_name,
        frameon=False,
        labelcolor=_style.INK,
        borderpad=0,
        labelspacing=0.25,
        columnspacing=0.8,
        handlelength=1.4,
        handletextpad=0.4,
    )


def count_legend_columns(widths: Sequence[float], max_width: float) -> int:
    """Return the fewest columns that give the fewest rows within `max_width`."""
    for row_count in range(1, len(widths)):
        column_count = math.ceil(len(widths) / row_count)
        if sum(part.max() for part in np.array_split(widths, column_count)) <= max_width:
            return column_count
    return 1


def format_title(problems: Sequence[Problem], detail: str = "") -> str:
    """Return the function or the number of functions, the shared levels and the dimension."""
    functions = list(dict.fromkeys(problem.function for problem in problems))
    parts = [functions[0] if len(functions) == 1 else f"{len(functions)} functions"]
    for factor, level in problems[0].levels.items():
        if all(problem.levels.get(factor) == level for problem in problems):
            parts.append(f"{factor}={format_level(level)}")
    if len({problem.dimension for problem in problems}) == 1:
        parts.append(f"{problems[0].dimension}-D")
    words = [f"{part}," for part in parts[:-1]] + (
        [f"{parts[-1]}:", detail] if detail else parts[-1:]
    )
    lines = [words[0]]
    for word in words[1:]:
        if len(lines[-1]) + len(word) < _MAX_TITLE_LENGTH:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return "\n".join(_style.escape_label(line, _MAX_TITLE_LENGTH) for line in lines)


def label_axes(ax: Axes, title: str, x_label: str, y_label: str) -> None:
    ax.set_title(title, loc="left", y=1, color=_style.INK, fontsize="small", fontweight="bold")
    ax.set_xlabel(x_label, color=_style.MUTED, fontsize="small")
    ax.set_ylabel(y_label, color=_style.MUTED, fontsize="small")
    ax.tick_params(labelsize="small")
    _style.style_axes(ax)


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), [_style.escape_label(name, 26) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.spines["left"].set_visible(False)
    has_many = len(names) > _MAX_SMALL_LEGEND_LENGTH or max(map(len, names)) > 14
    ax.tick_params(axis="y", length=0, labelsize="x-small" if has_many else "small")


def set_decade_ticks(axis: Axis) -> None:
    """Set the ticks of a log scale. Minor ticks and formulas would triple the drawing time."""
    axis.set_major_locator(ticker.LogLocator(numticks=7))
    axis.set_major_formatter(lambda value, _: format_power(value))
    axis.set_minor_locator(ticker.NullLocator())


def format_power(value: float) -> str:
    """Return a power of ten with a superscript exponent, and any other number plainly."""
    exponent = round(math.log10(value))
    if -1 <= exponent <= 1 or not math.isclose(value, 10.0**exponent):
        return f"{value:g}"
    return "10" + str(exponent).translate(_SUPERSCRIPTS)


def compute_max_axis_start(last_evaluation: int) -> float:
    """Return the largest lower limit of a log axis up to `last_evaluation` that has two ticks."""
    return 10.0 ** max(int(math.log10(last_evaluation)) - 1, 0)


def set_evaluation_axis(ax: Axes, last_evaluation: int) -> None:
    ax.set_xscale("log")
    ax.set_xlim(1, max(last_evaluation, 10))
    set_decade_ticks(ax.xaxis)


def set_share_axis(ax: Axes, *, as_percentage: bool = True) -> None:
    ticks = 0, 0.25, 0.5, 0.75, 1
    ax.set_yticks(ticks, [f"{tick:.0%}" if as_percentage else f"{tick:g}" for tick in ticks])
    ax.set_ylim(-0.03, 1.03)
    ax.grid(axis="y", color=_style.FAINT)


def set_rate_axis(ax: Axes) -> None:
    """Set a square-root scale, on which rates near a chance of 1% and of 25% are both legible."""
    functions = lambda y: np.sign(y) * abs(y) ** 0.5, lambda y: y * abs(y)
    ax.set_yscale("function", functions=functions)
    ticks = 0, 0.02, 0.1, 0.25, 0.5, 1
    ax.set_yticks(ticks, [f"{tick:.0%}" for tick in ticks])
    ax.set_ylim(-0.002, 1.08)
    ax.grid(axis="y", color=_style.FAINT)

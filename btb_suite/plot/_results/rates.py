"""Success rates: against chance, and against jumps."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from btb_suite._statistics.analysis import Problem
from btb_suite._statistics.formatting import format_level
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.summary import summarise_cell
from btb_suite._storage.run_set import RunSet
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.selection import SUCCESS, Names, Selection, select_cells

_MAX_TICK_CHARACTERS = 36  # of all function names along the x axis of a narrow figure


def success(
    results: RunSet,
    function: Names = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot each success rate with its 95% interval, and the chance level as a dashed line.

    A marker is filled if the runs that ended in a basin differ significantly from chance. A grey
    bar from the top is the unconverged share, which the success rate cannot enter.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function or functions to show. The default is all.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, SUCCESS, function, dimension, algorithms)
    ax = axes.prepare_axes(ax, (min(max(6.4, 1 + 0.15 * len(selection.cells)), 16), 4.2))
    draw_success(ax, selection)
    if legend:
        axes.add_legend(ax, create_rate_handles(selection))
    return ax


def mobility(
    results: RunSet,
    function: Names = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the success rate, with its 95% interval, against the mean number of jumps.

    Markers are as in `success`. With several functions, each point names its own.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function or functions to show. The default is the first, or all if there
            is one algorithm.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, SUCCESS, function, dimension, algorithms)
    if function is None and len(selection.algorithms) > 1:
        selection = selection.keep_first_problem()
    ax = axes.prepare_axes(ax)
    draw_mobility(ax, selection)
    if legend:
        axes.add_legend(ax, create_rate_handles(selection))
    return ax


def create_rate_handles(selection: Selection) -> list[Artist]:
    chance = Line2D([], [], label="chance", **axes.CHANCE_STYLE)
    return [*axes.create_algorithm_handles(selection, is_line=False), chance]


def compute_chance(selection: Selection) -> float:
    """Return the mean chance level of the cells that have one, or NaN."""
    chances = _read_summary(selection, "chance")
    return math.nan if np.isnan(chances).all() else float(np.nanmean(chances))


def _read_summary(selection: Selection, column: str) -> Floats:
    rows = (summarise_cell(selection.analysis, cell) for cell in selection.cells)
    return np.array([row[column] for row in rows], float)


def draw_success(ax: Axes, selection: Selection) -> None:
    problems, names = selection.problems, selection.algorithms
    problem_indices = {problem: index for index, problem in enumerate(problems)}
    offsets = {name: 0.76 * ((k + 0.5) / len(names) - 0.5) for k, name in enumerate(names)}
    x = np.array([problem_indices[c.problem] + offsets[c.algorithm] for c in selection.cells])
    _draw_intervals(ax, selection, x)
    ticks = np.arange(len(problems))
    chances = [compute_chance(selection.keep_problems([problem])) for problem in problems]
    ax.hlines(chances, ticks - 0.43, ticks + 0.43, gid="chance", **axes.CHANCE_STYLE)
    shares = _read_summary(selection, "unconverged_share")
    is_shown, width = shares > 0, min(0.6 / len(names), 0.08)
    bars = {"color": _style.FUNNEL, "alpha": 0.4, "linewidth": 0, "gid": "unconverged"}
    ax.bar(x[is_shown], -shares[is_shown], width, 1, **bars)  # type: ignore[arg-type]
    x_label, tick_labels = _name_problems(problems)
    max_length = max(18, 2 * _MAX_TICK_CHARACTERS // len(problems))
    ax.set_xticks(ticks, [_style.escape_label(text, max_length) for text in tick_labels])
    ax.set_xlim(-0.5, len(problems) - 0.5)
    axes.label_axes(ax, axes.format_title(problems), _style.escape_label(x_label), axes.RATE_LABEL)
    if len(problems) * (max(map(len, tick_labels)) + 1) > axes.count_fitting_characters(ax):
        ax.tick_params(axis="x", labelsize="x-small", labelrotation=25, labelrotation_mode="xtick")


def _name_problems(problems: Sequence[Problem]) -> tuple[str, list[str]]:
    """Return the factors that differ between `problems`, and a name for each from what differs."""
    factors = dict.fromkeys(factor for problem in problems for factor in problem.levels)
    varied = [f for f in factors if len({problem.levels.get(f) for problem in problems}) > 1]
    names = [[format_level(p.levels[f]) for f in varied if f in p.levels] for p in problems]
    if not varied or len({problem.function for problem in problems}) > 1:
        names = [[p.function, *levels] for p, levels in zip(problems, names, strict=True)]
    return "; ".join(varied), ["; ".join(parts) for parts in names]


def draw_mobility(ax: Axes, selection: Selection) -> None:
    problems, jumps = selection.problems, _read_summary(selection, "jumps_mean")
    _draw_intervals(ax, selection, jumps)
    if len(problems) > 1:
        names = dict(zip(problems, _name_problems(problems)[1], strict=True))
        points = zip(jumps, _read_summary(selection, "success_rate"), strict=True)
        for cell, point in zip(selection.cells, points, strict=True):
            text = _style.escape_label(names[cell.problem], 16)
            ax.annotate(text, point, (5, 3), textcoords="offset points", fontsize="x-small")
    else:
        ax.axhline(compute_chance(selection), **axes.CHANCE_STYLE)
    max_jumps = np.nanmax(np.append(jumps, 1))
    ax.set_xlim(-0.04 * max_jumps, 1.1 * max_jumps)
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.label_axes(ax, axes.format_title(problems), "mean jumps", axes.RATE_LABEL)


def _draw_intervals(ax: Axes, selection: Selection, x: Floats) -> None:
    """Draw each cell's success rate and interval at its element of `x`."""
    axes.set_rate_axis(ax)
    rates, lows, highs = (_read_summary(selection, c) for c in ("success_rate", "low", "high"))
    is_significant = _read_summary(selection, "significant") == 1
    names = np.array([cell.algorithm for cell in selection.cells], object)
    styles = {
        name: axes.get_algorithm_style(selection.analysis, name, is_line=False) for name in names
    }
    colours = [styles[name]["color"] for name in names]
    ax.vlines(x, lows, highs, colours, linewidth=1.3, alpha=0.75, gid="intervals")
    for name, style in styles.items():
        for mask, face_colour in (is_significant, style["color"]), (~is_significant, "white"):
            if (is_shown := mask & (names == name)).any():
                label = _style.escape_label(name)
                ax.plot(
                    x[is_shown], rates[is_shown], mfc=face_colour, label=label, zorder=3, **style
                )

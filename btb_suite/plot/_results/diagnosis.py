"""Why runs failed: their outcomes, and their first hit against their last jump."""

import math
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from btb_suite._statistics import diagnosis
from btb_suite._statistics.formatting import format_percentage
from btb_suite._statistics.runs import OUTCOME_NAMES
from btb_suite._storage.run_set import RunSet
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.selection import (
    OUTCOMES,
    VISITS,
    Names,
    Selection,
    select_cells,
)

OUTCOME_COLOURS = {
    "success": "#2166ac",
    "lost": "#f0a830",
    "missed": "#9e2a55",
    "unconverged": "#c3cbd4",
    "undetermined": "#a88bbf",
    "failed": _style.INK,
}
MAX_POINT_COUNT = 600  # runs in one scatter plot
_LIGHT_OUTCOMES = "lost", "unconverged", "undetermined"
_MIN_LABELLED_SHARE = 0.15
_STRIP_BOTTOM, _STRIP_TOP = 1.08, 1.3  # of the strip for runs without a hit; the budget is at 1


def outcomes(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot a stacked bar for each algorithm: the share of its runs with each outcome.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, OUTCOMES, function, dimension, algorithms)
    selection = selection.keep_first_problem()
    ax = axes.prepare_axes(ax, (6.4, max(2.6, 1.5 + 0.3 * len(selection.algorithms))))
    draw_outcomes(ax, selection)
    if legend:
        axes.add_legend(ax, create_outcome_handles(selection))
    return ax


def commitment(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot each run's first evaluation in an optimal basin against that of its last jump.

    A filled marker is a success. Runs that never evaluated in an optimal basin are in the strip
    at the top, and a run without a jump is at 1. Below the diagonal, the first hit came before the
    last jump. Beyond 600 runs, the figure shows the first of each algorithm.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, VISITS, function, dimension, algorithms).keep_first_problem()
    ax = axes.prepare_axes(ax)
    draw_commitment(ax, selection)
    if legend:
        axes.add_legend(ax, create_commitment_handles(selection))
    return ax


def create_outcome_handles(selection: Selection) -> list[Artist]:
    counts = np.sum([diagnosis.count_cell_outcomes(cell) for cell in selection.cells], axis=0)
    names = (name for name, count in zip(OUTCOME_NAMES, counts, strict=True) if count)
    return [Patch(color=OUTCOME_COLOURS[name], label=name) for name in names]


def draw_outcomes(ax: Axes, selection: Selection) -> None:
    rectangles, colours = [], []
    for cell in selection.cells:
        row, left = selection.algorithms.index(cell.algorithm), 0.0
        counts = diagnosis.count_cell_outcomes(cell)
        for name, share in zip(OUTCOME_NAMES, (counts / counts.sum()).tolist(), strict=True):
            if not share:
                continue
            right, top, bottom = left + share, row - 0.4, row + 0.4
            rectangles.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            colours.append(OUTCOME_COLOURS[name])
            if share >= _MIN_LABELLED_SHARE:
                colour = _style.INK if name in _LIGHT_OUTCOMES else "white"
                style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "color": colour}
                ax.text(left + share / 2, row, format_percentage(share), size="x-small", **style)
            left = right
    bars = PolyCollection(rectangles, facecolors=colours, linewidths=0, gid="outcomes")
    ax.add_collection(bars, autolim=False)
    ax.set_xlim(0, 1)
    ax.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
    axes.label_axes(ax, axes.format_title(selection.problems), "share of runs", "")
    axes.label_rows(ax, selection.algorithms)


def create_commitment_handles(selection: Selection) -> list[Artist]:
    hollow = Line2D([], [], label="no success", color=_style.MUTED, mfc="none", marker="o", ls="")
    return [*axes.create_algorithm_handles(selection, is_line=False), hollow]


def draw_commitment(ax: Axes, selection: Selection) -> None:
    (problem,), max_run_count = selection.problems, MAX_POINT_COUNT // len(selection.cells) or 1
    all_runs = [cell.runs[diagnosis.has_commitment(cell)] for cell in selection.cells]
    shown_runs = [runs[:max_run_count] for runs in all_runs]
    last_jumps = [np.nan_to_num(runs.last_jump, nan=1) for runs in shown_runs]
    first = np.nanmin(np.concatenate([*last_jumps, *(runs.first_hit for runs in shown_runs)]))
    last = max(problem.horizon, 10)
    first = min(first, axes.compute_max_axis_start(last))

    def to_evaluations(position: Any) -> Any:
        """Map 0 and 1 to the first and last evaluation, on a log scale."""
        return first * (last / first) ** position

    strip_lines = to_evaluations(np.linspace(_STRIP_TOP, _STRIP_BOTTOM, len(shown_runs) + 2)[1:-1])
    for cell, runs, x, line in zip(
        selection.cells, shown_runs, last_jumps, strip_lines, strict=True
    ):
        y = np.nan_to_num(runs.first_hit, nan=line)
        style = axes.get_algorithm_style(selection.analysis, cell.algorithm, is_line=False)
        style |= {"markersize": 3.6, "mew": 0.7, "label": _style.escape_label(cell.algorithm)}
        for mask, face_colour in (runs.success == 1, style["color"]), (runs.success != 1, "none"):
            ax.plot(x[mask], y[mask], mfc=face_colour, alpha=0.8, **style)
    ax.plot([first, last], [first, last], color=_style.MUTED, linewidth=0.6, zorder=1)
    strip = to_evaluations(_STRIP_BOTTOM), to_evaluations(_STRIP_TOP)
    ax.axhspan(*strip, color=_style.FAINT, alpha=0.6, linewidth=0, zorder=0)
    ax.set(xscale="log", xlim=(to_evaluations(-0.04), to_evaluations(1.04)))
    ax.set(yscale="log", ylim=(to_evaluations(-0.04), strip[1]))
    axes.set_decade_ticks(ax.xaxis)
    decades = 10.0 ** np.arange(math.ceil(math.log10(first)), int(math.log10(last)) + 1)
    decades = decades[:: math.ceil(len(decades) / 6)]
    ax.set_yticks(
        [*decades, math.sqrt(math.prod(strip))], [*map(axes.format_power, decades), "never"]
    )
    ax.yaxis.set_minor_locator(ticker.NullLocator())
    is_truncated = max(map(len, all_runs)) > max_run_count
    title = axes.format_title([problem], f"first {max_run_count:,} runs" if is_truncated else "")
    axes.label_axes(ax, title, "evaluation of the last jump", "first hit")

"""The basins in which runs end, beside the shares that steepest descent gives."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from btb_suite._statistics import basins
from btb_suite._statistics.formatting import format_percentage
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.regions import Regions
from btb_suite._storage.run_set import RunSet
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.selection import REGIONS, Names, Selection, select_cells

_MAX_BAR_COUNT, _MAX_DIVIDER_COUNT = 128, 24
_MAX_LABELLED_BAR_COUNT = 6  # in a row; with more, only the row's tallest bar has a label
_MAX_BAR_HEIGHT = 0.85  # in rows


def attainment(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a row of bars for each algorithm: the share of its runs that ended in each basin.

    The grey row is each basin's share of attraction. Successes are orange, a triangle marks an
    optimal basin, and lines divide the funnels. On the right are the shares of runs that are
    unconverged or failed. Beyond 128 basins, neighbours share a bar.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, REGIONS, function, dimension, algorithms).keep_first_problem()
    ax = axes.prepare_axes(ax, (6.4, max(3, 1.5 + 0.4 * len(selection.algorithms))))
    draw_attainment(ax, selection)
    return ax


def draw_attainment(ax: Axes, selection: Selection) -> None:
    (problem,), names = selection.problems, selection.algorithms
    regions, cells = problem.get_regions(), selection.group_by_algorithm()
    basin_regions = np.flatnonzero(regions.is_basin)
    group_size = math.ceil(len(basin_regions) / _MAX_BAR_COUNT)
    starts = np.arange(0, len(basin_regions), group_size)

    # Row 0 is the attraction, and row k is the algorithm k - 1.
    shares, success_shares = np.zeros((2, 1 + len(names), len(starts)))
    shares[0] = np.add.reduceat(problem.attraction[basin_regions], starts)
    for row, name in enumerate(names, 1):
        if name not in cells:
            _annotate_row(ax, row, "no runs")
            continue
        runs = basins.select_located_runs(cells[name][0])
        for table, counted in (shares, runs), (success_shares, runs[runs.success == 1]):
            counts = basins.count_final_regions(counted, len(regions))[basin_regions]
            table[row] = np.add.reduceat(counts, starts) / len(runs)
        remainders = {"unconv.": runs.counts["unconverged_share"], "failed": runs.is_failed.mean()}
        texts = [f"{format_percentage(s)} {word}" for word, s in remainders.items() if s > 0]
        _annotate_row(ax, row, "\n".join(texts))

    scale = _MAX_BAR_HEIGHT / shares.max()
    is_attraction = (np.arange(len(shares)) == 0)[:, None]
    _draw_bars(ax, scale * shares * is_attraction, _style.FUNNEL, "attraction")
    _draw_bars(ax, scale * shares * ~is_attraction, _style.BASIN, "ended")
    _draw_bars(ax, scale * success_shares, _style.OPTIMAL, "succeeded")
    _label_bars(ax, shares)
    shift = 0.25 if len(starts) <= _MAX_LABELLED_BAR_COUNT else 0  # labels are on the right
    limits = ax.set_xlim(shift - 0.5, len(starts) + 1.4 * shift - 0.5)
    ax.hlines(np.arange(len(shares)) + 0.5, *limits, _style.FAINT, zorder=0)
    _mark_basins(ax, regions, group_size, len(shares))
    x_label = "basin" if group_size == 1 else f"basin, {group_size} to a bar"
    axes.label_axes(ax, axes.format_title([problem]), f"{x_label} (bars: share of runs)", "")
    axes.label_rows(ax, ["attraction", *names])


def _get_half_width(bar_count: int) -> float:
    if bar_count <= _MAX_LABELLED_BAR_COUNT:
        return 0.14  # the label stands beside the bar
    return 0.36 if bar_count <= 30 else 0.5


def _draw_bars(ax: Axes, heights: Floats, colour: str, gid: str) -> None:
    """Draw `heights`, by row and column, as one collection: an artist for each bar is slow."""
    rows, columns = np.nonzero(heights)
    x = columns[:, None] + _get_half_width(heights.shape[1]) * np.array([-1, -1, 1, 1])
    y = rows[:, None] + 0.5 - heights[rows, columns, None] * np.array([0, 1, 1, 0])
    bars = PolyCollection(list(np.stack([x, y], axis=-1)), facecolors=colour, linewidths=0, gid=gid)
    ax.add_collection(bars, autolim=False)


def _label_bars(ax: Axes, shares: Floats) -> None:
    bar_count = shares.shape[1]
    has_few_bars = bar_count <= _MAX_LABELLED_BAR_COUNT
    for row, row_shares in enumerate(shares):
        columns = np.flatnonzero(row_shares)
        if not has_few_bars and len(columns):
            columns = row_shares.argmax(keepdims=True)
        for column in columns.tolist():
            direction = 1 if has_few_bars or column < 0.8 * bar_count else -1
            ax.annotate(
                format_percentage(row_shares[column]),
                (column + direction * _get_half_width(bar_count), row),
                (direction * 1.5, 0),
                textcoords="offset points",
                ha="left" if direction > 0 else "right",
                va="center",
                color=_style.INK,
                fontsize="x-small",
                bbox=None if has_few_bars else {"fc": "white", "alpha": 0.7, "lw": 0, "pad": 0.3},
            )


def _mark_basins(ax: Axes, regions: Regions, group_size: int, row_count: int) -> None:
    """Draw the funnels' dividers, the optimal basins' triangles, and the x ticks."""
    basin_regions = np.flatnonzero(regions.is_basin)
    x = (np.arange(len(basin_regions)) + 0.5) / group_size - 0.5
    dividers = np.flatnonzero(np.diff(regions.parents[basin_regions]))
    if len(dividers) <= _MAX_DIVIDER_COUNT:
        offset = 0.8 if len(x) <= _MAX_LABELLED_BAR_COUNT else 0.5 / group_size
        ax.vlines(x[dividers] + offset, -0.5, row_count - 0.5, _style.FUNNEL, linewidth=0.8)
    optimal = np.unique(np.flatnonzero(regions.is_always_optimal[basin_regions]) // group_size)
    ax.plot(optimal, np.full(len(optimal), -0.5), "v", color=_style.OPTIMAL, ms=4, clip_on=False)
    ticks = np.linspace(0, len(x) - 1, len(x) if len(x) <= 8 else 5).round().astype(int)
    ax.set_xticks(x[ticks], [str(region) for region in basin_regions[ticks]])


def _annotate_row(ax: Axes, row: int, text: str) -> None:
    if text:
        style: dict[str, Any] = {"color": _style.MUTED, "fontsize": "x-small", "va": "center"}
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), linespacing=0.95, **style)

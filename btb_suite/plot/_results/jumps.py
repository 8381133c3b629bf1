"""Jumps between regions: summed over runs on the barrier tree, and along one run."""

import math
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from btb_suite._recording.record import find_region_entries
from btb_suite._statistics import basins, diagnosis
from btb_suite._statistics.analysis import Cell
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.regions import Regions
from btb_suite._storage.run_set import RunSet
from btb_suite._validation import format_count
from btb_suite.plot import _style
from btb_suite.plot._landscapes.trees import compute_tree_layout
from btb_suite.plot._results import axes
from btb_suite.plot._results.selection import JUMPS, Selection, select_cells, select_values

_MAX_EDGE_COUNT, _MAX_BRANCH_COUNT = 300, 500
_MAX_ARROW_COUNT = 16
_MAX_REGION_LABELS, _MAX_MARKER_COUNT = 10, 500
_CURVE_STEPS = np.linspace(0, 1, 13)[:, None]
_EDGE_COLOURS = {"into optimum": _style.OPTIMAL, "out of optimum": "#7b3294", "other": _style.BASIN}


def jump_graph(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithm: str | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot one algorithm's jumps between regions, summed over runs, on the barrier tree.

    An arc's width is its number of jumps, and it bends to the left of its direction. A node's
    area is the number of runs that ended there, and a triangle marks a basin that is optimal in
    every instance. The figure shows the 300 most frequent arcs.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithm: The algorithm to show. The default is the one that jumps most.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = _select_by_max_jumps(_select_jump_cells(results, function, dimension, algorithm))
    ax = axes.prepare_axes(ax)
    draw_jump_graph(ax, selection)
    if legend:
        axes.add_legend(ax, create_jump_handles(selection))
    return ax


def path(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithm: str | None = None,
    instance: int | None = None,
    repeat: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the region of one run's best point so far, until a little after its last jump.

    Funnels are grey, basins blue and optimal basins orange.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithm: The algorithm to show. The default is the one that jumps most.
        instance: The instance of the run. The default is that of the run with median jumps.
        repeat: The repeat of the run.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = _select_jump_cells(results, function, dimension, algorithm)
    ax = axes.prepare_axes(ax)
    draw_path(ax, selection, instance, repeat)
    return ax


def _select_jump_cells(
    results: RunSet, function: str | None, dimension: int | None, algorithm: str | None
) -> Selection:
    return select_cells(
        results, JUMPS, function, dimension, algorithm, algorithm_parameter="algorithm"
    ).keep_first_problem()


def _select_by_max_jumps(selection: Selection) -> Selection:
    cell = max(selection.cells, key=lambda cell: np.nanmean(cell.runs.jumps))
    return Selection(selection.analysis, [cell], [cell.algorithm])


def create_jump_handles(selection: Selection) -> list[Artist]:
    handles = [Line2D([], [], color=colour, label=name) for name, colour in _EDGE_COLOURS.items()]
    return [*handles, *axes.create_note_handles(selection.cells)]


def _compute_node_positions(regions: Regions) -> Floats:
    """Return (x, y) in the unit square for each region: by level, and deeper basins lower."""
    x = compute_tree_layout(regions.parents)[0]
    levels = np.zeros(len(regions))
    for region, parent in enumerate(regions.parents.tolist()[1:], 1):
        levels[region] = levels[parent] + 1
    depths = regions.min_depths[regions.is_basin]
    levels[regions.is_basin] += 0.5 * (depths.max() - depths) / (np.ptp(depths) or 1)
    return np.column_stack([x / x.max() if x.max() else x + 0.5, 1 - levels / levels.max()])


def format_graph_title(cell: Cell) -> str:
    return axes.format_title([cell.problem], cell.algorithm + axes.format_run_marks([cell]))


def draw_jump_graph(ax: Axes, selection: Selection) -> None:
    (cell,) = selection.cells
    regions = cell.problem.get_regions()
    positions = _compute_node_positions(regions)
    # Beyond the limit, branches are thinner than a pixel, so an even sample looks the same.
    branches = np.arange(1, len(regions), math.ceil(len(regions) / _MAX_BRANCH_COUNT))
    children, parents = positions[branches], positions[regions.parents[branches]]
    elbows = np.column_stack([children[:, 0], parents[:, 1]])
    # NaN breaks the line, so that the whole tree is one path.
    tree = np.stack([parents, elbows, children, np.full_like(children, np.nan)], axis=1)
    weight = float(np.clip(40 / len(regions), 0.25, 1.2))
    ax.plot(*tree.reshape(-1, 2).T, color="#c3cbd4", linewidth=weight, zorder=1, gid="tree")

    jump_counts = diagnosis.count_jumps(selection.analysis, cell)
    edges = jump_counts.most_common(_MAX_EDGE_COUNT)[::-1]
    if edges:
        _draw_edges(ax, positions, edges, regions.is_always_optimal)
    ended = basins.count_final_regions(cell.runs, len(regions))
    nodes, is_optimal = np.flatnonzero(ended), regions.is_always_optimal
    sizes = 3 + 110 * ended[nodes] / ended.sum()
    colours = _get_region_colours(regions, nodes, is_optimal[nodes])
    x, y = positions[nodes].T
    ax.scatter(x, y, sizes, colours, ec="white", lw=0.4, zorder=4, gid="ended")
    x, y = positions[is_optimal][:: math.ceil(is_optimal.sum() / _MAX_BRANCH_COUNT) or 1].T
    ax.plot(x, y - 0.09, "^", color=_style.OPTIMAL, markersize=4, zorder=4, gid="optima")
    for region in range(len(regions)) if len(regions) <= 2 * _MAX_REGION_LABELS else [0]:
        offset = (-9, -8) if regions.is_basin[region] else (-7 if region else 0, 5)
        style: dict[str, Any] = {"ha": "center", "fontsize": "x-small", "color": _style.MUTED}
        text = str(region) if region else "box"
        ax.annotate(text, positions[region], offset, textcoords="offset points", zorder=5, **style)

    ax.set(xlim=(-0.14, 1.14), ylim=(-0.17, 1.14), xticks=[], yticks=[])
    summary = format_count(jump_counts.total(), "jump")
    if edges:
        summary += f"; widest arc: {edges[-1][1]:,}"
    if len(jump_counts) > len(edges):
        summary += f"\n{len(edges)} of {len(jump_counts):,} arcs"
    axes.label_axes(ax, format_graph_title(cell), summary, "")
    ax.spines[:].set_visible(False)


def _draw_edges(
    ax: Axes,
    positions: Floats,
    edges: list[tuple[tuple[int, int], int]],
    is_optimal: NDArray[np.bool],
) -> None:
    """Draw `edges`, in ascending order of count, as quadratic Bézier curves."""
    sources, destinations = np.array([regions for regions, _ in edges]).T
    counts = np.array([count for _, count in edges])
    starts, ends = positions[sources, None], positions[destinations, None]
    controls = (starts + ends) / 2 + 0.22 * (ends - starts)[..., ::-1] * [-1, 1]
    t = _CURVE_STEPS
    curves = (1 - t) ** 2 * starts + 2 * t * (1 - t) * controls + t**2 * ends
    into, out_of, other = _EDGE_COLOURS.values()
    colours = np.select([is_optimal[destinations], is_optimal[sources]], [into, out_of], other)
    widths = 0.4 + 3.5 * counts / max(counts.max(), 8)
    alphas = np.where((colours == other) & (len(edges) > 2 * _MAX_ARROW_COUNT), 0.4, 0.75)
    lines = LineCollection(list(curves), colors=colours, linewidths=widths, alpha=alphas, zorder=2)
    lines.set_gid("jumps")
    ax.add_collection(lines, autolim=False)
    # An arrowhead on each of the most frequent arcs, with a shaft too short to be visible.
    tails, heads = curves[-_MAX_ARROW_COUNT:, 7], curves[-_MAX_ARROW_COUNT:, 8]
    directions = (heads - tails) / np.linalg.norm(heads - tails, axis=1, keepdims=True)
    ax.quiver(
        *tails.T,
        *directions.T,
        color=colours[-_MAX_ARROW_COUNT:],
        angles="xy",
        units="inches",
        scale=12,
        width=0.017,
        headwidth=4.5,
        pivot="middle",
        zorder=3,
    )


def _get_region_colours(
    regions: Regions, indices: NDArray[np.int64], is_optimal: NDArray[np.bool]
) -> NDArray[np.str_]:
    conditions = [is_optimal, regions.is_basin[indices]]
    return np.select(conditions, [_style.OPTIMAL, _style.BASIN], _style.FUNNEL)


def draw_path(
    ax: Axes, selection: Selection, instance: int | None = None, repeat: int | None = None
) -> None:
    (cell,) = _select_by_max_jumps(selection).cells
    runs = cell.runs[diagnosis.has_region_path(selection.analysis, cell)]
    for parameter, requested in {"instance": instance, "repeat": repeat}.items():
        values = getattr(runs, parameter)
        runs = runs[
            np.isin(values, select_values(parameter, requested, np.unique(values).tolist()))
        ]
    index = np.argsort(runs.jumps, kind="stable")[len(runs) // 2]
    instance, repeat = int(runs.instance[index]), int(runs.repeat[index])
    evaluation_count, jump_count = runs.evaluations[index], int(runs.jumps[index])

    regions = cell.problem.get_regions()
    entries = find_region_entries(selection.analysis.traces[int(runs.row[index])])
    visited, rows = np.unique(entries["region"], return_inverse=True)
    is_optimal = np.isin(visited, regions.find_optimal_regions(instance))
    colours, times = _get_region_colours(regions, visited, is_optimal), entries["evaluation"]

    ax.set_xlim(0, min(evaluation_count, 1.25 * times[-1]) if jump_count else evaluation_count)
    ax.locator_params(axis="x", nbins=5, integer=True, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep="", usetex=False, useMathText=False))
    x, y = np.append(times, evaluation_count), np.append(rows, rows[-1])
    ax.step(x, y, where="post", color=_style.MUTED, linewidth=0.8)
    ax.plot(x[-2:], y[-2:], color=colours[rows[-1]], linewidth=2.5, solid_capstyle="butt")
    marked = slice(None, None, math.ceil(len(rows) / _MAX_MARKER_COUNT))
    ax.scatter(times[marked], rows[marked], 16, colours[rows[marked]], linewidths=0, zorder=3)
    step = math.ceil(len(visited) / _MAX_REGION_LABELS)
    ticks = np.arange(rows[-1] % step, len(visited), step)  # these include the final region
    ax.set_yticks(ticks, [_name_region(regions, region) for region in visited[ticks]])
    ax.set_ylim(len(visited) - 1 + 0.5 * step, -0.5 * step)
    ax.grid(axis="y", color=_style.FAINT)
    run_name = f"instance {instance}" + (f", repeat {repeat}" if repeat > 1 else "")
    x_label = f"evaluations\n{run_name}: {format_count(jump_count, 'jump')}"
    axes.label_axes(ax, axes.format_title([cell.problem], cell.algorithm), x_label, "")


def _name_region(regions: Regions, region: int) -> str:
    if region == 0:
        return "box"
    return f"{'basin' if regions.is_basin[region] else 'funnel'} {region}"

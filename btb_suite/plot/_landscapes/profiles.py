"""The function along a route from basin to saddle to basin."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from btb_suite._classes.limits import CONTACT_TOLERANCE
from btb_suite._landscape.landscape import Landscape, check_landscape
from btb_suite._landscape.topology import compute_saddle_points
from btb_suite._validation import InputError
from btb_suite.plot._landscapes.geometry import (
    Array,
    check_basins,
    find_deepest_basin,
    find_neighbours,
    get_lineage,
    select_default_basins,
)
from btb_suite.plot._landscapes.scales import (
    create_piecewise_scale,
    format_numbers,
    set_title,
)
from btb_suite.plot._landscapes.slices import Slice
from btb_suite.plot._style import (
    BASIN,
    FAINT,
    INK,
    MUTED,
    OPTIMAL,
    get_axes,
    get_width_in_points,
    style_axes,
)

# Sample positions in a segment. They are denser at its ends, where shaped basins are steepest.
_SAMPLE_FRACTIONS = (1 - np.cos(np.linspace(0, np.pi, 61))) / 2
_MAX_LABELLED_BASINS = 7
_SADDLE = -1  # the region of a waypoint that is a saddle

type _Waypoint = tuple[int, Array]  # a basin and its centre, or a saddle


def profile(
    land: Landscape, basins: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the function along straight lines from each basin, over saddles, to the next.

    The x data is the distance along the route. The axis widens short segments, so that a narrow
    basin is visible.

    Args:
        land: The landscape.
        basins: The basins to visit, in order. The default is the basins of `section`.
        ax: The axes to draw on. The default is a new figure.
    """
    check_landscape(land)
    basins = select_default_basins(land) if basins is None else check_basins(land, basins)
    waypoints = [(basins[0], land.centres[basins[0]])]
    for start, end in pairwise(basins):
        waypoints += _generate_waypoints(land, start, end)
    regions = np.array([region for region, _ in waypoints])
    vertices = _extend_route(land, waypoints)
    vertex_x = np.append(0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum())

    samples = [_sample_line(land, start, end) for start, end in pairwise(vertices)]
    x = np.concatenate([vertex_x[i] + distances for i, (distances, _) in enumerate(samples)])
    f = np.concatenate([values for _, values in samples])
    edges = np.unique(np.append(x[:, 0], vertex_x[-1]))
    waypoint_x, waypoint_f = vertex_x[1:-1], _get_waypoint_values(land, regions)
    indices = np.searchsorted(x.ravel(), waypoint_x)
    x, f = np.insert(x, indices, waypoint_x), np.insert(f, indices, waypoint_f)

    ax = get_axes(ax, (7.2, 4.0))
    bottom, top = f.min() - 0.3 * np.ptp(f), f.max() + 0.16 * np.ptp(f)
    ax.fill_between(x, f, bottom, color=FAINT, lw=0)
    ax.plot(x, f, color=BASIN, lw=1.8, gid="profile")
    _draw_waypoints(ax, land, regions, waypoint_x, waypoint_f)
    style_axes(ax)
    ax.set_ylim(bottom, top)
    _format_distance_axis(ax, edges, waypoint_x - CONTACT_TOLERANCE * land.side)
    ax.set_ylabel("f", style="italic", color=INK, rotation=0, labelpad=8)
    set_title(ax, land)
    return ax


def _generate_waypoints(land: Landscape, start: int, end: int) -> Iterator[_Waypoint]:
    """Yield the saddles and basins after `start` on a route to `end` with the lowest barrier."""
    ancestor_pairs = zip(get_lineage(land, start), get_lineage(land, end), strict=False)
    siblings = next((pair for pair in ancestor_pairs if pair[0] != pair[1]), None)
    if siblings is None:
        return
    for pair in pairwise(_find_sibling_chain(land, *siblings)):
        yield _SADDLE, compute_saddle_points(land.tree, np.array([pair]))[0]
        basin = end if pair[1] == siblings[1] else find_deepest_basin(land, pair[1])
        yield basin, land.centres[basin]


def _find_sibling_chain(land: Landscape, first: int, last: int) -> list[int]:
    """Return the shortest sequence of touching siblings from `first` to `last`."""
    if last in find_neighbours(land, first):
        return [first, last]
    from scipy.sparse import coo_array  # slow to import, and the report imports this module
    from scipy.sparse.csgraph import breadth_first_order

    pairs, region_count = land.saddle_pairs, len(land.parents)
    graph = coo_array((np.ones(len(pairs)), pairs.T), (region_count, region_count)).tocsr()
    _, successors = breadth_first_order(graph, last, directed=False)
    if successors[first] < 0:
        raise InputError(f"no saddles connect region {first} to region {last}", "basins")
    chain = [first]
    while chain[-1] != last:
        chain.append(int(successors[chain[-1]]))
    return chain


def _extend_route(land: Landscape, waypoints: list[_Waypoint]) -> Array:
    """Return the waypoints' points, extended straight beyond the first and last basins."""
    points = [point for _, point in waypoints]
    if len(points) > 1:
        directions = points[0] - points[1], points[-1] - points[-2]
    else:
        axis = np.eye(1, land.dimension)[0]
        directions = -axis, axis
    first, last = (
        centre + direction * (1.5 * land.radii[basin] / np.linalg.norm(direction))
        for (basin, centre), direction in zip(
            (waypoints[0], waypoints[-1]), directions, strict=True
        )
    )
    return np.array([first, *points, last])


def _sample_line(land: Landscape, start: Array, end: Array) -> tuple[Array, Array]:
    """Return distances and values along a line, with a row for each segment between boundaries."""
    length, epsilon = float(np.linalg.norm(end - start)), CONTACT_TOLERANCE * land.side
    line = Slice(land, start, (end - start)[None] / length)
    boundaries = (line.centres + np.outer(line.radii, (-1, 1))).ravel()
    edges = np.unique([0, *boundaries[(boundaries > 0) & (boundaries < length)], length])
    is_wide = np.diff(edges) > 4 * epsilon
    # The function is discontinuous at a funnel's boundary, so samples stay clear of the edges.
    lows, highs = edges[:-1][is_wide] + epsilon, edges[1:][is_wide] - epsilon
    distances = lows[:, None] + np.outer(highs - lows, _SAMPLE_FRACTIONS)
    values = land(start + distances.reshape(-1, 1) * line.axes)
    return distances, values.reshape(distances.shape)


def _get_waypoint_values(land: Landscape, regions: NDArray[np.int64]) -> Array:
    """Return each basin's depth, and for a saddle that of the common ancestor of its neighbours."""
    values = land.depths[regions]
    for i in np.flatnonzero(regions == _SADDLE):
        ancestors = set(get_lineage(land, regions[i - 1])) & set(get_lineage(land, regions[i + 1]))
        values[i] = land.depths[max(ancestors)]
    return values


def _draw_waypoints(
    ax: Axes, land: Landscape, regions: NDArray[np.int64], x: Array, f: Array
) -> None:
    is_saddle, is_optimal = regions == _SADDLE, f == land.f_opt
    max_label_count = min(_MAX_LABELLED_BASINS, get_width_in_points(ax) / 50)
    has_labels = np.count_nonzero(~is_saddle) <= max_label_count
    for gid, mask, marker, size, edge_colour, face_colour in (
        ("saddles", is_saddle, "o", 6, INK, "white"),
        ("basins", ~is_saddle & ~is_optimal, "o", 6, BASIN, BASIN),
        ("optima", is_optimal, "*", 11, OPTIMAL, OPTIMAL),
    ):
        marker_size = size if has_labels else size / 2
        ax.plot(x[mask], f[mask], marker, ms=marker_size, mec=edge_colour, mfc=face_colour, gid=gid)
    if not has_labels:
        return
    for i, depth in enumerate(format_numbers(f)):
        ax.annotate(
            "saddle" if is_saddle[i] else f"basin {regions[i]}\n{depth}",
            (x[i], f[i]),
            (0, 7 if is_saddle[i] else -9),
            textcoords="offset points",
            color=INK,
            fontsize="small" if get_width_in_points(ax) > 250 else "x-small",
            ha="center",
            va="bottom" if is_saddle[i] else "top",
        )


def _format_distance_axis(ax: Axes, edges: Array, waypoint_x: Array) -> None:
    """Widen short segments, put a tick at each edge, and label segments with their lengths."""
    widths = np.diff(edges) ** 0.15 / 3
    next_segments = np.searchsorted(edges, waypoint_x)
    adjacent = np.union1d(next_segments - 1, next_segments)  # segments that end at a waypoint
    widths[adjacent] = np.maximum(3 * widths[adjacent], 1.8 * widths.max())
    positions = np.append(0, widths.cumsum())
    ax.set_xscale("function", functions=create_piecewise_scale(edges, positions))
    ax.set_xlim(edges[0], edges[-1])

    labels = np.array([f"{float(f'{length:.2g}'):g}" for length in np.diff(edges)])
    label_widths = 4.4 * np.strings.str_len(labels) + 4  # in points
    has_label = widths / positions[-1] * get_width_in_points(ax) > np.maximum(label_widths, 12)
    if not has_label.any():
        ax.set_xlabel("distance (not to scale)", color=INK)
        return
    midpoints = (edges[:-1] + edges[1:]) / 2
    ax.set_xticks(edges, [""] * len(edges))
    ax.xaxis.remove_overlapping_locs = False
    ax.set_xticks(midpoints[has_label], labels[has_label], minor=True, fontsize="x-small")
    ax.tick_params(axis="x", which="minor", length=0, pad=5, labelcolor=MUTED)
    ax.set_xlabel("segment length (not to scale)", color=INK)

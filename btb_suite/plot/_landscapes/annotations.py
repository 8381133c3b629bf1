"""The markers, labels and paths on a map's panel."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import AbstractPathEffect, withStroke

from btb_suite._classes.limits import CONTACT_TOLERANCE
from btb_suite.plot._landscapes.geometry import Array
from btb_suite.plot._landscapes.scales import round_down
from btb_suite.plot._landscapes.slices import Slice
from btb_suite.plot._landscapes.zooms import Window
from btb_suite.plot._style import BASIN, INK, OPTIMAL

_MIN_DISC_SHARE = 1 / 120  # of a window's width; a narrower basin is drawn as a dot
_MAX_LARGE_MARKER_COUNT = 12
_MAX_MEDIUM_MARKER_COUNT = 500
_MAX_CONNECTED_POINT_COUNT = 10_000  # of a path; lines between more would cover the panel
_PATH_COLOUR, _DOT_COLOUR = "#c2255c", "#10306b"


def annotate_panel(ax: Axes, plane: Slice, window: Window) -> None:
    """Draw the optima, basins too small to see, region labels, saddles and a scale bar."""
    _draw_basin_markers(ax, plane, window)
    children = np.flatnonzero((plane.radii > 0) & (plane.land.parents == window.funnel))
    distances = window.compute_distances(plane.centres)
    children = children[distances[children] < plane.radii[children]]
    large_children = children[window.can_label(plane.radii[children])]
    style: dict[str, Any] = {"color": "white", "weight": "bold", "ha": "center", "va": "center"}
    for region in large_children[distances[large_children] < -0.9 * plane.radii[large_children]]:
        position, outline = _find_label_position(plane, region), _create_outline(2, BASIN)
        ax.annotate(str(region), position, path_effects=outline, zorder=4.1, **style)
    if len(large_children) and len(children) <= 2 * _MAX_LARGE_MARKER_COUNT:
        _draw_saddles(ax, plane, children.tolist())
    _draw_scale_bar(ax, window)


def _create_outline(width: float, colour: str = "white") -> list[AbstractPathEffect]:
    return [withStroke(linewidth=width, foreground=colour)]


def _select_marker_size(count: int, large: float, medium: float, small: float) -> float:
    if count <= _MAX_LARGE_MARKER_COUNT:
        return large
    return medium if count < _MAX_MEDIUM_MARKER_COUNT else small


def _draw_basin_markers(ax: Axes, plane: Slice, window: Window) -> None:
    land = plane.land
    is_visible = (plane.radii > 0) & (window.compute_distances(plane.centres) < 0)
    is_small = plane.radii < _MIN_DISC_SHARE * window.half_width
    dots = plane.centres[is_visible & is_small & land.is_basin]
    size = _select_marker_size(len(dots), 3.5, 1.8, 0.7)
    ax.plot(*dots.T, "o", color=_DOT_COLOUR, ms=size, mew=0, gid="dots")

    has_centre_in_plane = plane.radii > 0.999999 * land.radii
    optima = plane.centres[is_visible & (land.depths == land.f_opt) & has_centre_in_plane]
    size = _select_marker_size(len(optima), 11, 6, 1.5)
    style: dict[str, Any] = {"color": OPTIMAL, "ms": size, "mec": "white", "mew": size / 16}
    label = "optimum" if len(optima) else None
    ax.plot(*optima.T, "*", label=label, gid="optima", zorder=4.2, **style)


def _find_label_position(plane: Slice, region: int) -> tuple[float, float]:
    """Return a position near the top of `region`, or else one that is clear of its children."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    radius, directions = plane.radii[region], np.column_stack([np.sin(angles), np.cos(angles)])
    candidates = plane.centres[region] + 0.62 * radius * directions
    is_child = (plane.land.parents == region) & (plane.radii > 0)
    distances = np.linalg.norm(candidates[:, None] - plane.centres[is_child], axis=2)
    clearances = (distances - plane.radii[is_child]).min(axis=1, initial=0.3 * radius)
    return tuple(candidates[clearances.argmax()])


def _draw_saddles(ax: Axes, plane: Slice, siblings: list[int]) -> None:
    """Mark the saddles between `siblings` that lie in the plane."""
    centres, radii, max_gap = plane.centres, plane.radii, CONTACT_TOLERANCE * plane.land.side
    saddles = [
        np.average(centres[[a, b]], axis=0, weights=radii[[b, a]])
        for a, b in combinations(siblings, 2)
        if np.hypot(*centres[a] - centres[b]) - radii[a] - radii[b] < max_gap
    ]
    style: dict[str, Any] = {"ms": 4, "zorder": 3, "mew": 0.8, "mec": INK, "mfc": "white"}
    label = "saddle" if saddles else None
    ax.plot(*np.reshape(saddles, (-1, 2)).T, "o", gid="saddles", label=label, **style)


def _draw_scale_bar(ax: Axes, window: Window) -> None:
    length = round_down(window.half_width * 0.6)
    ends = 0.05, 0.05 + length / (2 * window.half_width)
    style: dict[str, Any] = {"color": INK, "transform": ax.transAxes, "zorder": 4.8}
    outline = _create_outline(3)
    ax.plot(ends, (0.05, 0.05), solid_capstyle="butt", path_effects=outline, gid="bar", **style)
    outline = _create_outline(2.5)
    ax.text(sum(ends) / 2, 0.07, f"{length:g}", ha="center", path_effects=outline, **style)


def draw_path(ax: Axes, plane: Slice, window: Window, path: Array) -> None:
    """Draw an optimiser's path, with a square at its start and a diamond at its end."""
    coordinates = plane.project_points(path)
    visible_count = int(np.count_nonzero(window.compute_distances(coordinates) < 0))
    width = float(np.clip(8 / np.sqrt(max(visible_count, len(path) / 20)), 0.25, 1.2))
    outline = withStroke(linewidth=2 * width, foreground="white", alpha=width / 1.2)
    is_connected = len(path) <= _MAX_CONNECTED_POINT_COUNT
    ax.plot(
        *coordinates.T,
        "o-" if is_connected else "o",
        color=_PATH_COLOUR,
        linewidth=width,
        markersize=2.5 * width,
        markeredgewidth=0.5,
        path_effects=[outline] if is_connected else [],
        rasterized=not is_connected,
        zorder=4,
        label="path" if plane.land.dimension == 2 else "path, projected",
        gid="path",
    )
    style: dict[str, Any] = {"ms": 5, "mec": _PATH_COLOUR, "mfc": "white", "mew": 1.4}
    ax.plot(*coordinates[0], "s", label="start", zorder=4.1, **style)
    ax.plot(*coordinates[-1], "D", label="end", zorder=4.1, **style)

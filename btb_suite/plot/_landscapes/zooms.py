"""The windows of a map's panels. Each is a magnified part of the previous one."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from btb_suite.plot._landscapes.geometry import Array, get_lineage
from btb_suite.plot._landscapes.slices import Slice

BOX_TITLE = "The box"
_MAX_DEFAULT_PANEL_COUNT = 4
_MIN_MAGNIFICATION = 2.5  # from one panel to the next
_MIN_BASIN_SHARE = 1 / 20  # of a window's width; a narrower basin gets a window of its own


@dataclass(frozen=True, eq=False)
class Window:
    """A square in the plane that shows the children of `funnel`."""

    centre: Array
    half_width: float
    funnel: int
    title: str

    @classmethod
    def from_bounds(cls, low: Array, high: Array, scale: float, funnel: int, title: str) -> Self:
        """Return the smallest square around a rectangle, enlarged by the factor `scale`."""
        return cls((low + high) / 2, scale * float((high - low).max()) / 2, funnel, title)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        (x, y), half_width = self.centre, self.half_width
        return x - half_width, x + half_width, y - half_width, y + half_width

    def compute_distances(self, coordinates: Array) -> Array:
        """Return each point's Chebyshev distance from the border, negative inside the window."""
        return np.abs(coordinates - self.centre).max(axis=1) - self.half_width

    def can_label(self, radii: Array) -> NDArray[np.bool_]:
        """Return whether discs of these radii are large enough to contain a label."""
        return radii > self.half_width / 7


def compute_windows(
    plane: Slice, region: int, path_end: Array | None, panel_count: int | None
) -> list[Window]:
    """Return `panel_count` windows from the box, through the raft of each funnel, to `region`.

    If `path_end` is in `region`, the last window contains it. `panel_count` is automatic if None.
    """
    land, candidates = plane.land, _list_raft_windows(plane, region, path_end)
    windows = candidates[:1]
    for window in candidates[1:]:
        if window.half_width * _MIN_MAGNIFICATION < windows[-1].half_width:
            windows.append(window)
    if land.is_basin[region]:
        radius, last_half_width = float(land.radii[region]), windows[-1].half_width
        has_free_panel = panel_count is not None and panel_count > len(windows)
        is_magnified = 4 * radius * _MIN_MAGNIFICATION < last_half_width
        if (has_free_panel and is_magnified) or radius < _MIN_BASIN_SHARE * last_half_width:
            parent, title = int(land.parents[region]), f"Around basin {region}"
            windows.append(Window(plane.centres[region], 4 * radius, parent, title))
    if panel_count is None:
        panel_count = min(len(windows), _MAX_DEFAULT_PANEL_COUNT)
    if len(windows) == 1 < panel_count:
        centre = plane.centres[region] if land.is_basin[region] else candidates[-1].centre
        windows.append(Window(centre, windows[0].half_width / 2, 0, "Closer"))
    while len(windows) < panel_count:
        _insert_intermediate_window(windows)
    return [
        windows[i] for i in np.linspace(len(windows) - 1, 0, panel_count).round().astype(int)[::-1]
    ]


def _list_raft_windows(plane: Slice, region: int, path_end: Array | None) -> list[Window]:
    """Return the window of the box, then one around the raft of each funnel down to `region`."""
    land, polygon = plane.land, plane.compute_box_polygon()
    windows = [Window.from_bounds(polygon.min(axis=0), polygon.max(axis=0), 1, 0, BOX_TITLE)]
    for funnel in get_lineage(land, region):
        children = np.flatnonzero((land.parents == funnel) & (plane.radii > 0))
        if not len(children):
            continue
        centres, radii = plane.centres[children], plane.radii[children, None]
        low, high = (centres - radii).min(axis=0), (centres + radii).max(axis=0)
        if funnel == region and path_end is not None and land.region(path_end) == region:
            end = plane.project_points(path_end)
            low, high = np.minimum(low, end), np.maximum(high, end)
        title = f"Inside funnel {funnel}" if funnel else "The box's raft"
        windows.append(Window.from_bounds(low, high, 1.22, funnel, title))
    return windows


def _insert_intermediate_window(windows: list[Window]) -> None:
    """Split the largest step in magnification into two equal steps."""
    i = max(range(1, len(windows)), key=lambda i: windows[i - 1].half_width / windows[i].half_width)
    outer, inner = windows[i - 1], windows[i]
    half_width = math.sqrt(outer.half_width * inner.half_width)
    slack = abs(outer.half_width - half_width)
    centre = np.clip(inner.centre, outer.centre - slack, outer.centre + slack)
    windows.insert(i, Window(centre, half_width, outer.funnel, "Closer"))

"""One panel of a map: the function's values as colour and relief."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import FuncNorm, LinearSegmentedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Polygon

from btb_suite.plot._landscapes.geometry import Array
from btb_suite.plot._landscapes.scales import create_piecewise_scale, round_down
from btb_suite.plot._landscapes.slices import Slice
from btb_suite.plot._landscapes.zooms import BOX_TITLE, Window
from btb_suite.plot._style import INK, MUTED, OPTIMAL

_PIXEL_COUNT = 480
_COLOUR_MAP = LinearSegmentedColormap.from_list(
    "btb", ["#0a1b45", "#16468c", "#2180b6", "#52b9c6", "#aadfcd", "#f3eccb", "#fffaf0"], 1024
)


def sample_window(plane: Slice, window: Window) -> Array:
    """Return the values at the pixel centres of `window`, with the bottom row first."""
    steps = ((np.arange(_PIXEL_COUNT) + 0.5) / _PIXEL_COUNT * 2 - 1) * window.half_width
    coordinates = np.stack(np.meshgrid(steps, steps), axis=-1) + window.centre
    return plane.compute_values(coordinates.reshape(-1, 2)).reshape(_PIXEL_COUNT, _PIXEL_COUNT)


def create_colour_scale(
    plane: Slice, windows: Sequence[Window], grids: Sequence[Array]
) -> tuple[FuncNorm, Array]:
    """Return one scale for all panels, and its knots. Each panel's range gets a share of it."""
    land = plane.land
    knots = {land.f_opt}
    for window, grid in zip(windows, grids, strict=True):
        funnel_depth, top = float(land.depths[window.funnel]), float(grid.max())
        next_knot = min((knot for knot in knots if knot > funnel_depth), default=math.inf)
        knots.add(funnel_depth)
        if (
            0 < top - funnel_depth < (next_knot - funnel_depth) / 4
        ):  # otherwise it spans enough colours
            step = round_down((top - funnel_depth) / 4)
            knots.add(funnel_depth + math.ceil((top - funnel_depth) / step) * step)
    levels = np.array(sorted(knots))
    shares = np.where(np.arange(len(levels)) == 1, 2.0, 1.0)  # the basins get a double share
    return FuncNorm(create_piecewise_scale(levels, shares.cumsum()), levels[0], levels[-1]), levels


def draw_values(ax: Axes, plane: Slice, window: Window, grid: Array, norm: FuncNorm) -> AxesImage:
    """Draw the colours, hill shading from the upper left, contours and region boundaries."""
    land, (left, right, bottom, top) = plane.land, window.extent
    image = ax.imshow(grid, _COLOUR_MAP, norm, extent=window.extent, origin="lower", gid="values")
    gradient_y, gradient_x = np.gradient(grid)
    shadow = _COLOUR_MAP(np.maximum(norm(grid) - 0.2, 0))  # a darker hue, not grey
    shadow[..., 3] = 0.14 - 0.14 * np.cos(np.arctan2(gradient_y, gradient_x) + np.pi / 4)
    layers: list[Artist] = [image, ax.imshow(shadow, extent=window.extent, origin="lower")]
    levels = _compute_contour_levels(plane, window, grid)
    if len(levels):
        colours = np.where(norm(levels) < 0.35, "white", INK).tolist()
        style: dict[str, Any] = {
            "colors": colours,
            "linewidths": 0.4,
            "linestyles": "solid",
            "alpha": 0.25,
        }
        layers.append(ax.contour(grid, levels, extent=window.extent, origin="lower", **style))
    if window.half_width > land.side / 50:
        polygon = ax.add_patch(
            Polygon(plane.compute_box_polygon(), fill=False, edgecolor=MUTED, gid="walls")
        )
        for layer in layers:
            layer.set_clip_path(polygon)
        polygon.set_clip_on(window.title != BOX_TITLE)
        ax.set_frame_on(window.title != BOX_TITLE)

    # matplotlib misplaces a much larger circle, whose boundary the colours show anyway.
    is_drawable = (plane.radii > window.half_width / 120) & (plane.radii < 1000 * window.half_width)
    regions = np.flatnonzero(is_drawable & (window.compute_distances(plane.centres) < plane.radii))
    widths = 2 * plane.radii[regions]
    circle_colours = np.where(norm(land.depths[land.parents[regions]]) < 0.75, "white", MUTED)
    circles = EllipseCollection(
        widths,
        widths,
        0,
        units="xy",
        offsets=plane.centres[regions],
        offset_transform=ax.transData,
        facecolors="none",
        edgecolors=np.where(land.depths[regions] == land.f_opt, OPTIMAL, circle_colours).tolist(),
        linewidths=np.clip(widths / window.half_width * 6, 0.3, 1.2),
        zorder=2.5,
        gid="rims",
    )
    ax.add_collection(circles, autolim=False)
    ax.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
    ax.spines[:].set_color(MUTED)
    return image


def _compute_contour_levels(plane: Slice, window: Window, grid: Array) -> Array:
    """Return evenly spaced levels over the window's funnel, and others over its large children."""
    land = plane.land
    funnel_depth = land.depths[window.funnel]
    is_large = (land.parents == window.funnel) & window.can_label(plane.radii)
    levels = np.append(
        np.linspace(max(funnel_depth, grid.min()), grid.max(), 14)[1:-1],
        np.linspace(land.depths[is_large].min(initial=funnel_depth), funnel_depth, 9)[1:-1],
    )
    return np.unique(
        levels[(levels > grid.min()) & (levels < grid.max()) & (levels != funnel_depth)]
    )

"""A plane of a landscape, as a row of panels of increasing magnification."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import ConnectionPatch, Rectangle

from btb_suite._execution.search_path import PathOrOptimiser, resolve_path
from btb_suite._landscape.landscape import Landscape, check_landscape
from btb_suite._validation import InputError, check_integer, create_value_error
from btb_suite.plot._landscapes import annotations, shading
from btb_suite.plot._landscapes.geometry import Array, check_basins, select_default_basins
from btb_suite.plot._landscapes.scales import format_numbers, format_title
from btb_suite.plot._landscapes.slices import Slice
from btb_suite.plot._landscapes.zooms import Window, compute_windows
from btb_suite.plot._style import INK, MUTED, get_axes

type Panels = Axes | Iterable[Axes] | None


def surface(
    land: Landscape,
    *,
    region: int | None = None,
    path: PathOrOptimiser | None = None,
    ax: Panels = None,
) -> list[Axes]:
    """Draw a 2-D landscape in panels that zoom from the box to a region, and return their axes.

    Args:
        land: A landscape of dimension 2.
        region: The region to zoom in on. The default is where `path` ends, or else the optimum.
        path: An (m, 2) array of points to draw, or an optimiser to pass to `follow`.
        ax: The axes to draw on, one for each panel; a single one gets the closest view. The
            default is a new figure.
    """
    check_landscape(land)
    if land.dimension != 2:
        raise InputError(
            f"land must have dimension 2 for surface, got {land.dimension}. Use section, or build "
            "it with dimension=2",
            "land",
        )
    return PlaneMap.from_surface(land, region, resolve_path(land, path)).draw_panels(ax)


def section(
    land: Landscape,
    basins: Sequence[int] | None = None,
    *,
    path: PathOrOptimiser | None = None,
    ax: Panels = None,
) -> list[Axes]:
    """Draw the plane through the centres of up to three basins, and return the panels' axes.

    Coordinates start at the first centre, with x towards the second.

    Args:
        land: A landscape of any dimension.
        basins: The basins; the panels zoom in on the first. The default is the basin in which
            `path` ends, the optimum, and the deepest basins beyond the lowest and highest saddles.
        path: An (m, n) array of points to project onto the plane, or an optimiser for `follow`.
        ax: As for `surface`.
    """
    check_landscape(land)
    if basins is not None:
        basins = check_basins(land, basins)
        if len(basins) > 3:
            raise create_value_error("basins", "at most 3 regions for a plane", basins)
    return PlaneMap.from_section(land, basins, resolve_path(land, path)).draw_panels(ax)


def _find_final_region(land: Landscape, path: Array | None) -> int:
    """Return the region in which `path` ends, or the box if there is no path."""
    return 0 if path is None else land.region(path[-1])


class PlaneMap:
    """A plane, the region to zoom in on, and an optional path."""

    def __init__(self, plane: Slice, region: int, path: Array | None, caption: str = "") -> None:
        self.plane, self.region, self.path = plane, region, path
        self.title = format_title(plane.land) + caption

    @classmethod
    def from_surface(cls, land: Landscape, region: int | None, path: Array | None) -> Self:
        if region is None:
            region = _find_final_region(land, path) or int(land.optimal_regions[0])
        region = check_integer("region", region, 0, len(land.parents) - 1)
        return cls(Slice(land, np.zeros(2), np.eye(2)), region, path)

    @classmethod
    def from_section(
        cls, land: Landscape, basins: Sequence[int] | None, path: Array | None
    ) -> Self:
        if basins is None:
            optimum, final_region = int(land.optimal_regions[0]), _find_final_region(land, path)
            first = final_region if land.is_basin[final_region] else optimum
            basins = [first, optimum, *select_default_basins(land, first)]
        basins = list(dict.fromkeys(basins))[:3]
        *others, last = map(str, basins)
        names = f"basins {', '.join(others)} and {last}" if others else f"basin {last}"
        return cls(Slice.from_basins(land, basins), basins[0], path, f": a plane through {names}")

    def get_windows(self, count: int | None = None) -> list[Window]:
        path_end = None if self.path is None else self.path[-1]
        return compute_windows(self.plane, self.region, path_end, count)

    def draw_panels(self, ax: Panels) -> list[Axes]:
        panels = self._create_panels() if ax is None else np.ravel(np.array(ax, object)).tolist()
        if not panels or not all(isinstance(panel, Axes) for panel in panels):
            raise create_value_error("ax", "matplotlib axes, or a list of them", ax)

        plane, windows = self.plane, self.get_windows(len(panels))
        grids = [shading.sample_window(plane, window) for window in windows]
        norm, knots = shading.create_colour_scale(plane, windows, grids)
        for panel, window, grid in zip(panels, windows, grids, strict=True):
            image = shading.draw_values(get_axes(panel), plane, window, grid, norm)
            annotations.annotate_panel(panel, plane, window)
            if self.path is not None:
                annotations.draw_path(panel, plane, window, self.path)
            panel.set_title(window.title, loc="left", color=INK, fontsize="medium")
            if window is not windows[0]:
                magnification = float(f"{windows[0].half_width / window.half_width:.2g}")
                text = f"\N{MULTIPLICATION SIGN}{magnification:,.12g}"
                panel.set_title(text, loc="right", color=MUTED, fontsize="medium")
        for outer, inner in pairwise(zip(panels, windows, strict=True)):
            _connect_panels(*outer, *inner)
        self._draw_legend(panels, windows[0])
        _draw_colour_bar(panels[-1], image, knots)
        return panels

    def _create_panels(self) -> list[Axes]:
        import matplotlib.pyplot as plt

        count = len(self.get_windows())
        figure = plt.figure(figsize=(max(3.6 * count + 0.9, 5.4), 4.2), layout="constrained")
        figure.suptitle(self.title, color=INK, wrap=True)
        return figure.subplots(1, count, squeeze=False)[0].tolist()

    def _draw_legend(self, panels: list[Axes], first_window: Window) -> None:
        lines = {str(line.get_label()): line for panel in panels for line in panel.lines}
        handles = [line for label, line in lines.items() if not label.startswith("_")]
        if not handles:
            return
        style: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "handlelength": 1.2}
        if len(panels) == 1 and len(handles) > 2:  # it would cover much of the only panel
            style |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 0}
            style |= {"ncols": 3, "columnspacing": 0.8, "handletextpad": 0.3}
        else:
            style["loc"] = self._find_emptiest_corner(first_window)
        panels[0].legend(handles=handles, **style)

    def _find_emptiest_corner(self, window: Window) -> Any:
        """Return the corner in which a legend hides least. The lower left has the scale bar."""
        obstacles = self.plane.centres[self.plane.radii > 0]
        if self.plane.land.dimension > 2:
            obstacles = np.vstack([obstacles, self.plane.compute_box_polygon()])
        if self.path is not None:
            obstacles = np.vstack([obstacles, self.plane.project_points(self.path[:1])])
        corners = {"upper left": (-1, 1), "upper right": (1, 1), "lower right": (1, -1)}
        positions = (obstacles - window.centre) / window.half_width

        def compute_clearance(name: str) -> float:
            return min(np.abs(positions - corners[name]).max(axis=1).min(), 0.9)

        return max(corners, key=compute_clearance)


def _draw_colour_bar(panel: Axes, image: AxesImage, knots: Array) -> None:
    bar_axes = panel.inset_axes((1.04, 0, 0.04, 1))
    bar = panel.figure.colorbar(image, cax=bar_axes)
    bar.set_ticks(knots.tolist(), labels=format_numbers(knots, 4), color=INK, fontsize="small")
    bar.outline.set_visible(False)
    bar_axes.set_title("f", style="italic", color=INK, fontsize="medium")


def _connect_panels(outer: Axes, outer_window: Window, inner: Axes, inner_window: Window) -> None:
    """Outline `inner_window` on `outer`, with lines to `inner` if that panel is to the right."""
    left, right, bottom, top = inner_window.extent
    style: dict[str, Any] = {"color": INK, "linewidth": 0.7, "zorder": 3}
    width = 2 * inner_window.half_width
    outer.add_artist(Rectangle((left, bottom), width, width, fill=False, gid="frame", **style))
    outer_box, inner_box = outer.get_position(original=True), inner.get_position(original=True)
    is_in_row = outer_box.x1 <= inner_box.x0 and abs(outer_box.y0 - inner_box.y0) < 0.01
    if outer.figure is inner.figure and is_in_row:
        centre, half_width = outer_window.centre, outer_window.half_width
        for y, corner in (bottom, 0), (top, 1):
            start = np.clip((right, y), centre - half_width, centre + half_width)
            ends = (start[0], start[1]), (0, corner), outer.transData, inner.transAxes
            outer.add_artist(ConnectionPatch(*ends, alpha=0.45, in_layout=False, **style))

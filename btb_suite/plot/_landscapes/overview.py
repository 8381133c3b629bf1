"""The map, the barrier tree and the profile of a landscape in one figure."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from btb_suite._execution.search_path import PathOrOptimiser, resolve_path
from btb_suite._landscape.landscape import Landscape, check_landscape
from btb_suite.plot._landscapes.geometry import Array
from btb_suite.plot._landscapes.maps import PlaneMap
from btb_suite.plot._landscapes.profiles import profile
from btb_suite.plot._landscapes.trees import tree
from btb_suite.plot._style import INK


def overview(land: Landscape, *, path: PathOrOptimiser | None = None) -> list[Axes]:
    """Draw the figure of `btb show`: the `surface` or `section`, above the `tree` and `profile`.

    Args:
        land: The landscape.
        path: As for `surface`.

    Returns:
        The axes of the map's panels, of the tree and of the profile.
    """
    import matplotlib.pyplot as plt

    check_landscape(land)
    points = resolve_path(land, path)
    return _draw_overview(plt.figure(), land, points)


def render_overview(land: Landscape, path: Array | None = None, **savefig_options: Any) -> bytes:
    """Return the overview as the content of an image file, without using pyplot."""
    figure, content = Figure(), io.BytesIO()
    _draw_overview(figure, land, path)
    figure.savefig(content, **savefig_options)
    return content.getvalue()


def _draw_overview(figure: Figure, land: Landscape, path: Array | None) -> list[Axes]:
    create_map = PlaneMap.from_surface if land.dimension == 2 else PlaneMap.from_section
    plane_map = create_map(land, None, path)
    panel_count = max(len(plane_map.get_windows()), 3)
    panel_width = 11.4 / panel_count
    figure.set_size_inches(12.6, panel_width + 4.3)
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.06)
    figure.suptitle(plane_map.title, color=INK, fontsize="x-large")
    rows = figure.add_gridspec(2, height_ratios=(panel_width, 2.75))
    panels = plane_map.draw_panels(rows[0].subgridspec(1, panel_count).subplots())
    left, right = rows[1].subgridspec(1, 2).subplots(squeeze=False)[0]
    for ax, title in (
        (tree(land, ax=left), "The barrier tree"),
        (profile(land, ax=right), "From basin to saddle to basin"),
    ):
        ax.set_title(title, loc="left", color=INK, fontsize="medium")
    return [*panels, left, right]

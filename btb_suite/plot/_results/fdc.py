"""Tanabe's figure: the error of each point of a run against its distance from the best."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from btb_suite.plot import _style
from btb_suite.plot._results import axes

_MAX_LEGEND_LENGTH = 6
_PANEL_WIDTH, _PANEL_HEIGHT = 4.0, 2.7  # inches


def fitness_distance(points: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot error against distance for one run's points, coloured by innermost funnel.

    Args:
        points: A value of the `points` mapping of the result of `btb.fdc`.
        ax: The axes to draw on. The default is a new figure.
    """
    ax = axes.prepare_axes(ax)
    marker_size = 3 if len(points) > 2_000 else 8
    groups = points.groupby(points.funnel.cat.codes)  # a funnel has one colour in every panel
    code: Any
    for code, group in groups:
        if code == -1:
            colour, label = _style.BASIN, None
        elif code == 0:
            colour, label = _style.FUNNEL, "box"
        else:
            colour, label = _style.get_colour(code - 1), f"funnel {group.funnel.iloc[0]}"
        style: dict[str, Any] = {"color": colour, "alpha": 0.6, "linewidths": 0, "rasterized": True}
        zorder = 2 - len(group) / len(points)  # the smallest group is on top
        ax.scatter(group.distance, group.error, marker_size, label=label, zorder=zorder, **style)
    if 0 < points.funnel.nunique() <= _MAX_LEGEND_LENGTH:
        marker_scale = 5 / marker_size**0.5
        ax.legend(loc="lower right", frameon=False, fontsize="small", markerscale=marker_scale)
    axes.label_axes(ax, "", "distance", "error")
    return ax


def draw_grid(
    figure: Figure, cells: pd.DataFrame, points: Mapping[Any, pd.DataFrame], distance_to: str
) -> Figure:
    """Draw a panel for each row of `cells`, a summary with one algorithm and one dimension."""
    functions, budgets = cells.function.unique().tolist(), sorted(cells.budget.unique())
    algorithm, dimension = cells.algorithm.iloc[0], cells.dimension.iloc[0]
    figure.set_size_inches(
        max(_PANEL_WIDTH * len(budgets), 5), _PANEL_HEIGHT * len(functions) + 0.4
    )
    figure.set_layout_engine("constrained")
    figure.suptitle(f"{_style.escape_label(algorithm)} in {dimension} dimensions", color=_style.INK)
    grid = figure.add_gridspec(len(functions), len(budgets))
    reference_name = "best point" if distance_to == "best" else distance_to
    cell: Any
    for cell in cells.itertuples():
        ax = figure.add_subplot(grid[functions.index(cell.function), budgets.index(cell.budget)])
        run_points = points.get((algorithm, cell.function, dimension, cell.budget))
        if run_points is None:
            ax.set_axis_off()
        else:
            fitness_distance(run_points, ax=ax)
        ax.set_xlabel(f"distance to the {reference_name}")
        ax.set_title(_format_caption(cell), loc="left", fontsize="small", color=_style.INK)
    return figure


def _format_caption(cell: Any) -> str:
    runs = f"best of {cell.runs - cell.failed:,}"
    if cell.failed:
        runs += f" ({cell.failed:,} failed)"
    medians = "no correlation" if pd.isna(cell.r) else f"median r {cell.r:.2f}, ρ {cell.rho:.2f}"  # noqa: RUF001
    if cell.looks_single:
        medians += "; looks like one funnel"
    return f"{_style.escape_label(cell.function, 20)}, budget {cell.budget:,}: {runs}\n{medians}"

"""A metric against two factors of a sweep."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from btb_suite._statistics import metrics
from btb_suite._statistics.analysis import Analysis
from btb_suite._statistics.formatting import format_number, format_percentage
from btb_suite._storage.run_set import RunSet
from btb_suite._validation import InputError
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.factors import (
    MAX_TICK_COUNT,
    estimate_cells,
    format_tick,
    group_cells,
    has_factors,
    keep_first_function,
    list_factors,
    list_levels,
    name_variant,
    require_metric,
    sort_levels,
)
from btb_suite.plot._results.selection import Selection, select_cells, select_values

_MAX_LABELLED_SQUARES = 64


def heat_map(
    results: RunSet,
    x: str | None = None,
    y: str | None = None,
    metric: str = "success",
    *,
    function: str | None = None,
    dimension: int | None = None,
    algorithm: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one algorithm's metric for each combination of the levels of two factors.

    Any further factor must have one level: use `results.select_runs` to choose it.

    Args:
        results: What `btb.run` or `btb.load` returned.
        x: The factor of the columns, or "dimension". The default is the first factor.
        y: The factor of the rows, or "dimension". The default is the next factor.
        metric: As `y` of `sweep`.
        function: The function to show. The default is the first that has both factors.
        dimension: The dimension to show, unless it is on an axis. The default is the highest.
        algorithm: The algorithm to show. The default is the first that has both factors.
        ax: The axes to draw on. The default is a new figure.
    """
    analysis = Analysis.from_results(results)
    if not analysis.factors:
        raise InputError(
            "a heat map needs the results of a sweep, and these have no factor", "results"
        )
    factors = list_factors(analysis)
    x = select_values("x", x, [factor for factor in factors if factor != y])[0]
    y = select_values("y", y, [factor for factor in factors if factor != x])[0]
    selection = select_cells(
        analysis,
        require_metric(metrics.check_metric(analysis, "metric", metric)),
        function,
        dimension,
        algorithm,
        algorithm_parameter="algorithm",
        all_dimensions="dimension" in (x, y),
    )
    cells = [c for c in keep_first_function(selection, [x, y], "y").cells if has_factors(c, [x, y])]
    cells = [cell for cell in cells if cell.info.algorithm == cells[0].info.algorithm]
    if len(group_cells(cells, [x, y])) > 1:
        others = ", ".join(
            factor for factor in analysis.varied_factors if factor not in (x, y, "dimension")
        )
        raise InputError(
            f"a heat map of {x} and {y} needs one level of {others}: choose it with "
            "results.select_runs",
            "results",
        )
    ax = axes.prepare_axes(ax)
    draw_heat_map(ax, Selection(analysis, cells, selection.algorithms), x, y, metric)
    return ax


def draw_heat_map(ax: Axes, selection: Selection, x: str, y: str, metric: str) -> None:
    cells, levels = selection.cells, list_levels(selection.cells, [x, y])
    x_levels, y_levels = (sort_levels(row[factor] for row in levels)[0] for factor in (x, y))
    columns = [x_levels.index(row[x]) for row in levels]
    rows = [y_levels.index(row[y]) for row in levels]
    values = estimate_cells(selection.analysis, cells, metric)[0]
    grid = np.full((len(y_levels), len(x_levels)), np.nan)
    grid[rows, columns] = values
    finite = values[np.isfinite(values)]
    limits = (finite.min(), finite.max()) if finite.size else (1, 1)
    if metric in metrics.UNIT_INTERVAL_METRICS:
        limits = 0, 1
    norm = LogNorm(*limits) if metric == "error" else Normalize(*limits)
    mesh = ax.pcolormesh(np.ma.masked_invalid(grid), cmap="Blues", norm=norm, ec="white", lw=1)

    x_label = _style.escape_label(x)
    if grid.size > _MAX_LABELLED_SQUARES:
        colour_bar = axes.get_root_figure(ax).colorbar(mesh, ax.inset_axes((1.02, 0, 0.03, 1)))
        colour_bar.ax.tick_params(labelsize="x-small")
        x_label += axes.format_run_marks(cells)
    else:
        for cell, row, column, value in zip(cells, rows, columns, values.tolist(), strict=True):
            is_rate = metric in metrics.RATE_METRICS
            text = format_percentage(value) if is_rate else format_number(value, 2)
            text += axes.format_run_marks([cell]).replace(" u", "\nu").replace(" (", "\n(")
            colour = "white" if math.isfinite(value) and norm(value) > 0.6 else _style.INK
            style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "x-small"}
            ax.text(column + 0.5, row + 0.5, text, color=colour, linespacing=1, **style)
    if axes.create_note_handles(cells):
        x_label += " (u: unconverged)"
    for axis, axis_levels in (ax.xaxis, x_levels), (ax.yaxis, y_levels):
        ticks = np.arange(0, len(axis_levels), math.ceil(len(axis_levels) / MAX_TICK_COUNT))
        axis.set_ticks(ticks + 0.5, [format_tick(axis_levels[tick]) for tick in ticks])
    detail = f"{metrics.METRIC_LABELS.get(metric, metric)} of {name_variant(cells[0], x, y)}"
    axes.label_axes(
        ax, axes.format_title(selection.problems, detail), x_label, _style.escape_label(y, 28)
    )
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)

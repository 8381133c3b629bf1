"""A metric against one factor of a sweep."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from btb_suite._statistics import metrics
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.formatting import format_level
from btb_suite._statistics.paired import Floats
from btb_suite._storage.run_set import RunSet
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.factors import (
    MAX_TICK_COUNT,
    estimate_cells,
    format_tick,
    group_cells,
    keep_first_function,
    list_factors,
    list_levels,
    name_variant,
    require_metric,
    sort_levels,
)
from btb_suite.plot._results.rates import compute_chance
from btb_suite.plot._results.selection import Names, Selection, select_cells, select_values


class Series(NamedTuple):
    """The cells that differ only in the factor on the x axis."""

    name: str  # of the algorithm
    levels: str  # of the function's other factors and the budget, where they vary
    cells: list[Cell]
    style: dict[str, Any]


def sweep(
    results: RunSet,
    x: str | None = None,
    y: str = "success",
    *,
    function: str | None = None,
    dimension: int | None = None,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot a metric against a factor of a sweep, with 95% intervals and the chance level.

    Each algorithm has a curve for each combination of the other factors' levels. An algorithm
    that does not have the factor is a horizontal line.

    Args:
        results: What `btb.run` or `btb.load` returned.
        x: A factor, or "dimension". The default is the first that has several levels.
        y: "success", "unconverged", "success_auc", "aocc", "error", "jumps", "peak_ratio", or a
            numeric column of `results.runs`.
        function: The function to show. The default is the first that has the factor.
        dimension: The dimension to show, unless `x` is "dimension". The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    analysis = Analysis.from_results(results)
    x = select_values("x", x, list_factors(analysis))[0]
    requirement = require_metric(metrics.check_metric(analysis, "y", y))
    selection = select_cells(
        analysis, requirement, function, dimension, algorithms, all_dimensions=x == "dimension"
    )
    selection = keep_first_function(selection, [x], "x")
    ax = axes.prepare_axes(ax)
    series = group_series(selection, x)
    draw_sweep(ax, selection, series, x, y)
    if legend:
        axes.add_legend(ax, create_sweep_handles(series, has_chance=y == "success"))
    return ax


def group_series(selection: Selection, x: str) -> list[Series]:
    """Return the curves of `selection`, which has one function. Nothing is pooled."""
    cells = [cell for cells in selection.group_by_algorithm().values() for cell in cells]
    levels = dict(zip(cells, list_levels(cells, [x]), strict=True))
    varied = [
        factor
        for factor in selection.analysis.problem_factors
        if factor != x and len({row.get(factor) for row in levels.values()}) > 1
    ]
    names = dict.fromkeys(name_variant(cell, x) for cell in selection.analysis.cells)
    colour_indices = {name: index for index, name in enumerate(names)}
    if x in selection.analysis.problem_factors or x == "dimension":
        algorithm_indices = selection.analysis.algorithm_indices
        colour_indices = {name_variant(c, x): algorithm_indices[c.algorithm] for c in cells}
    series: list[Series] = []
    dash_indices: dict[str, int] = {}
    for group in group_cells(cells, [x]):
        name = name_variant(group[0], x)
        level_text = ", ".join(f"{f}={format_level(levels[group[0]].get(f))}" for f in varied)
        style = axes.get_marker_style(colour_indices[name]) | {"markersize": 4, "lw": 1.3}
        dash_index = dash_indices.setdefault(level_text, len(dash_indices))
        style["linestyle"] = (0, (4, 1.5, *(1, 1.5) * (dash_index - 1))) if dash_index else "solid"
        series.append(Series(name, level_text, group, style))
    return series


def create_sweep_handles(series: Sequence[Series], *, has_chance: bool) -> list[Artist]:
    """Return a legend entry for each colour and each dash pattern of `series`."""
    handles: list[Artist] = []
    for name, style in {item.name: item.style for item in series}.items():
        # A set, because the panels of several metrics share cells.
        cells = {cell for item in series if item.name == name for cell in item.cells}
        label = _style.escape_label(name) + axes.format_run_marks(cells)
        handles.append(Line2D([], [], label=label, **{**style, "linestyle": "solid"}))
    for levels, dashes in {s.levels: s.style["linestyle"] for s in series if s.levels}.items():
        label = _style.escape_label(levels)
        handles.append(Line2D([], [], label=label, color=_style.MUTED, linestyle=dashes))
    handles += axes.create_note_handles(cell for item in series for cell in item.cells)
    if has_chance:
        handles.append(Line2D([], [], label="chance", **axes.CHANCE_STYLE))
    return handles


def _set_level_axis(ax: Axes, all_levels: Iterable[Any]) -> tuple[dict[Any, float], Floats]:
    """Set the x axis, and return each level's position and the positions on a linear scale."""
    levels, is_numeric = sort_levels(all_levels)
    positions = linear = np.array(levels if is_numeric else range(len(levels)), float)
    if is_numeric and len(levels) > 1 and positions[0] > 0 and positions[-1] >= 10 * positions[0]:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
        linear = np.log(positions)
    if len(levels) > 1 and np.diff(linear).min() < np.ptp(linear) / (4 * len(levels)):
        # Levels such as 0, 0.01, 0.1 and 1 would overlap on either scale: space them evenly.
        ax.set_xscale("linear")
        positions = linear = np.arange(len(levels), dtype=float)
    step = math.ceil(len(levels) / MAX_TICK_COUNT)
    ax.set_xticks(positions[::step], list(map(format_tick, levels[::step])))
    return dict(zip(levels, positions.tolist(), strict=True)), linear


def draw_sweep(ax: Axes, selection: Selection, series: Sequence[Series], x: str, y: str) -> None:
    analysis = selection.analysis
    levels = dict(
        zip(selection.cells, (r.get(x) for r in list_levels(selection.cells, [])), strict=True)
    )
    positions, linear = _set_level_axis(
        ax, (level for level in levels.values() if level is not None)
    )
    estimates = [estimate_cells(analysis, item.cells, y) for item in series]
    bottom, top = _set_metric_axis(ax, y, np.concatenate(estimates, axis=1))
    # Curves are shifted slightly against each other, so that their intervals do not overlap.
    spread = 0.012 * min(len(series) - 1, 5) * (np.ptp(linear) or 1)
    shifts = np.linspace(-spread / 2, spread / 2, len(series))
    for item, (values, lows, highs), shift in zip(series, estimates, shifts, strict=True):
        lows, highs = np.clip([lows, highs], bottom, top)
        colour = item.style["color"]
        label = _style.escape_label(f"{item.name}, {item.levels}" if item.levels else item.name)
        if levels[item.cells[0]] is None:
            ax.axhline(values[0], label=label, **item.style).set_marker("")
            ax.axhspan(lows[0], highs[0], color=colour, alpha=0.12, linewidth=0)
            continue
        x_values = np.array([positions[levels[cell]] for cell in item.cells])
        x_values = x_values * math.exp(shift) if ax.get_xscale() == "log" else x_values + shift
        order = np.argsort(x_values)
        ax.vlines(x_values, lows, highs, colour, linewidth=1, alpha=0.6, gid="intervals")
        ax.plot(x_values[order], values[order], label=label, **item.style)
    if y == "success":
        groups = ([cell for cell in levels if levels[cell] == level] for level in positions)
        chances = [compute_chance(Selection(analysis, cells, [])) for cells in groups]
        ax.plot(list(positions.values()), chances, gid="chance", **axes.CHANCE_STYLE)
    y_label = metrics.METRIC_LABELS.get(y, f"mean {y}")
    title = axes.format_title(selection.problems)
    axes.label_axes(ax, title, _style.escape_label(x), _style.escape_label(y_label, 28))


def _set_metric_axis(ax: Axes, metric: str, estimates: Floats) -> tuple[float, float]:
    """Set the y axis to include the finite `estimates`, and return its limits."""
    if metric in metrics.UNIT_INTERVAL_METRICS:
        axes.set_share_axis(ax, as_percentage=metric in metrics.RATE_METRICS)
        return ax.get_ylim()
    ax.grid(axis="y", color=_style.FAINT)
    finite = estimates[np.isfinite(estimates)]
    low, high = (finite.min(), finite.max()) if finite.size else (1, 1)
    if metric == "error":
        ax.set_yscale("log")
        axes.set_decade_ticks(ax.yaxis)
        return ax.set_ylim(low / 4, high * 4)
    margin = 0.05 * (high - low) or 0.5
    ax.locator_params(axis="y", nbins=5)
    return ax.set_ylim(low - margin, high + margin)

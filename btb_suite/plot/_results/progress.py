"""Errors, targets, success and optima against evaluations."""

import functools
from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import NDArray

from btb_suite._statistics import diagnosis, niching, progress
from btb_suite._statistics.paired import Floats
from btb_suite._storage.run_set import RunSet
from btb_suite._validation import InputError
from btb_suite.plot import _style
from btb_suite.plot._results import axes
from btb_suite.plot._results.rates import compute_chance
from btb_suite.plot._results.selection import (
    JUMPS,
    PEAKS,
    TRACES,
    Names,
    Selection,
    select_cells,
)

_MAX_BAND_COUNT = 6  # more bands would hide each other


def convergence(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the median error against evaluations; for up to six algorithms, the quartiles too.

    A run that has ended keeps its last error, and a failed run has an infinite error.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, TRACES, function, dimension, algorithms)
    return _plot_curves(ax, selection.keep_first_problem(), draw_convergence, legend)


def ecdf(
    results: RunSet,
    function: Names = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of COCO's targets reached, averaged over runs and then over functions.

    No restarts are simulated. An algorithm that did not run on all of the functions is left out.
    In a sweep, the figure shows the levels of the first function that `function` matches.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function or functions to show. The default is all.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, TRACES, function, dimension, algorithms)
    levels = selection.problems[0].levels
    selection = selection.keep_problems(p for p in selection.problems if p.levels == levels)
    complete = keep_complete_algorithms(selection)
    if not complete.cells:
        labels = ", ".join(problem.label for problem in selection.problems)
        raise InputError(f"no algorithm ran on all of {labels}: give one as function", "function")
    return _plot_curves(ax, complete, draw_ecdf, legend)


def success_curve(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of runs whose best point so far is in an optimal basin, against evaluations.

    The dashed line is the chance level. A curve's mean over all evaluations is `success_auc`.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, JUMPS, function, dimension, algorithms)
    return _plot_curves(ax, selection.keep_first_problem(), draw_success_curve, legend)


def peak_ratio(
    results: RunSet,
    function: str | None = None,
    dimension: int | None = None,
    *,
    algorithms: Names = None,
    accuracy: float = niching.DEFAULT_ACCURACY,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of optimal basins solved to `accuracy`, against evaluations.

    The runs need `target=0`, because any other target stops them at their first optimum.

    Args:
        results: What `btb.run` or `btb.load` returned.
        function: The function to show, or the label of one variant. The default is the first.
        dimension: The dimension to show. The default is the highest.
        algorithms: The algorithms to show, in order. The default is all.
        accuracy: The error at which an optimum counts as found: 1e-1, 1e-2, ... or 1e-5.
        legend: Whether to add a legend below the axes.
        ax: The axes to draw on. The default is a new figure.
    """
    selection = select_cells(results, PEAKS, function, dimension, algorithms)
    draw = functools.partial(draw_peak_ratio, accuracy=niching.check_recorded_accuracy(accuracy))
    return _plot_curves(ax, selection.keep_first_problem(), draw, legend)


def _plot_curves(
    ax: Axes | None, selection: Selection, draw: Callable[[Axes, Selection], None], legend: bool
) -> Axes:
    ax = axes.prepare_axes(ax)
    draw(ax, selection)
    if legend:
        axes.add_legend(ax, create_curve_handles(selection))
    return ax


def create_curve_handles(selection: Selection) -> list[Artist]:
    return axes.create_algorithm_handles(selection, is_line=True)


def keep_complete_algorithms(selection: Selection) -> Selection:
    """Return the cells of the algorithms that ran on every problem of `selection`."""
    problem_count = len(selection.problems)
    groups = selection.group_by_algorithm().items()
    names = [name for name, cells in groups if len(cells) == problem_count]
    cells = [cell for cell in selection.cells if cell.algorithm in names]
    return Selection(selection.analysis, cells, names)


def _create_checkpoints(ax: Axes, selection: Selection) -> NDArray[np.int64]:
    """Set the x axis to the evaluations of `selection`, and return the evaluations to plot."""
    horizon = max(problem.horizon for problem in selection.problems)
    axes.set_evaluation_axis(ax, horizon)
    return progress.list_checkpoints(horizon)


def _draw_line(ax: Axes, selection: Selection, name: str, x: NDArray[np.int64], y: Floats) -> None:
    style = axes.get_algorithm_style(selection.analysis, name, is_line=True)
    ax.plot(x, y, label=_style.escape_label(name), **style)


def draw_convergence(ax: Axes, selection: Selection) -> None:
    analysis, cells = selection.analysis, selection.cells
    checkpoints = _create_checkpoints(ax, selection)
    curves = np.array([progress.compute_error_quartiles(analysis, c, checkpoints) for c in cells])
    curves = np.maximum(curves, analysis.error_floor or axes.MIN_ERROR)
    has_bands = len(cells) <= _MAX_BAND_COUNT
    visible = curves if has_bands else curves[:, 1]
    finite = visible[np.isfinite(visible)]
    bottom, top = (finite.min() / 4, finite.max() * 4) if finite.size else (0.1, 10)
    ax.set_yscale("log")
    ax.set_ylim(bottom, top)
    axes.set_decade_ticks(ax.yaxis)
    for cell, (low, median, high) in zip(cells, curves, strict=True):
        _draw_line(ax, selection, cell.algorithm, checkpoints, median)
        if has_bands:
            band, colour = np.minimum([low, high], top), ax.lines[-1].get_color()
            ax.fill_between(checkpoints, *band, color=colour, alpha=0.12, linewidth=0)
    ax.grid(axis="y", color=_style.FAINT)
    axes.label_axes(ax, axes.format_title(selection.problems), "evaluations", "median error")


def draw_ecdf(ax: Axes, selection: Selection) -> None:
    checkpoints = _create_checkpoints(ax, selection)
    for name, cells in selection.group_by_algorithm().items():
        shares = [progress.compute_ecdf(selection.analysis, cell, checkpoints) for cell in cells]
        _draw_line(ax, selection, name, checkpoints, np.mean(shares, axis=0))
    axes.set_share_axis(ax)
    axes.label_axes(ax, axes.format_title(selection.problems), "evaluations", "targets reached")


def draw_success_curve(ax: Axes, selection: Selection) -> None:
    checkpoints = _create_checkpoints(ax, selection)
    analysis, cells = selection.analysis, selection.cells
    curves = [diagnosis.compute_success_curve(analysis, cell, checkpoints) for cell in cells]
    for cell, rates in zip(cells, curves, strict=True):
        _draw_line(ax, selection, cell.algorithm, checkpoints, rates)
    _trim_leading_zeros(ax, curves, checkpoints)
    ax.axhline(compute_chance(selection), gid="chance", **axes.CHANCE_STYLE)
    axes.set_rate_axis(ax)
    axes.label_axes(ax, axes.format_title(selection.problems), "evaluations", axes.RATE_LABEL)


def _trim_leading_zeros(ax: Axes, curves: list[Floats], checkpoints: NDArray[np.int64]) -> None:
    """Start the x axis shortly before the first of `curves` leaves 0."""
    is_positive = np.any(curves, axis=0)
    if is_positive.any():
        start = max(checkpoints[is_positive.argmax()] / 2, 1)
        ax.set_xlim(left=min(start, axes.compute_max_axis_start(checkpoints[-1])))


def draw_peak_ratio(
    ax: Axes, selection: Selection, accuracy: float = niching.DEFAULT_ACCURACY
) -> None:
    checkpoints = _create_checkpoints(ax, selection)
    analysis, cells = selection.analysis, selection.cells
    curves = [niching.compute_peak_ratio_curve(analysis, c, accuracy, checkpoints) for c in cells]
    for cell, ratios in zip(cells, curves, strict=True):
        _draw_line(ax, selection, cell.algorithm, checkpoints, ratios)
    _trim_leading_zeros(ax, curves, checkpoints)
    axes.set_share_axis(ax, as_percentage=False)
    y_label = f"peak ratio at {axes.format_power(accuracy)}"
    axes.label_axes(ax, axes.format_title(selection.problems), "evaluations", y_label)

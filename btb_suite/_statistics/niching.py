"""Peak ratios: how many of a function's optimal basins each run solved."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._recording.columns import ACCURACIES
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.proportions import compute_mean_interval
from btb_suite._validation import InputError, check_float, check_integer, create_value_error

DEFAULT_ACCURACY = 1e-4
_LOGGED_TARGET = 1e-8  # the final target of ioh and COCO, at which most scripts stop
_COLUMNS = [
    *("accuracy", "peak_ratio", "low", "high", "all_found_share"),
    *("runs", "instances", "failures", "unconverged_share"),
]


def has_peak_ratio(analysis: Analysis, cell: Cell) -> bool:
    """Return whether the runs of `cell` determine a peak ratio.

    Under noise they do not: the true error of each visited basin would be an oracle.
    """
    if not cell.has_regions or cell.problem.is_noisy:
        return False
    return bool(cell.runs.is_failed.all() or analysis.has_visits[cell.runs.row].any())


def has_several_optima(cell: Cell) -> bool:
    """Return whether some instance of `cell`, which must have regions, has two optimal basins."""
    regions = cell.problem.get_regions()
    optimum_counts = cell.runs.chance * regions.is_basin.sum()
    return bool(regions.is_always_optimal.sum() > 1 or (optimum_counts > 1.5).any())


def count_stopped_runs(analysis: Analysis, cell: Cell) -> int:
    """Return the number of runs that a positive target stopped before their budget.

    A log records neither. There, such a run is shorter than the longest of its cell, and ended
    within 5% of the evaluation that solved its only optimum.
    """
    target, runs = cell.info.target, cell.runs
    is_stopped = (runs.error <= (target or -math.inf)) & (runs.evaluations < runs.budget)
    is_candidate = np.isnan(runs.budget) & (runs.error <= _LOGGED_TARGET)
    is_candidate &= (runs.evaluations < runs.evaluations.max()) & analysis.has_visits[runs.row]
    for index in np.flatnonzero(is_candidate).tolist():
        row = int(runs.row[index])
        errors = analysis.results.arrays["visits"][row]["best_error"]
        is_abrupt = runs.evaluations[index] <= 1.05 * analysis.traces[row]["evaluation"][-1]
        is_stopped[index] = is_abrupt and np.count_nonzero(errors <= _LOGGED_TARGET) == 1
    return int(is_stopped.sum())


def _check_not_stopped(analysis: Analysis, cell: Cell, accuracy: float) -> None:
    """Refuse runs that the target stopped before they could solve all optima to `accuracy`."""
    if accuracy >= (cell.info.target or _LOGGED_TARGET) and not has_several_optima(cell):
        return
    if stopped_count := count_stopped_runs(analysis, cell):
        cause = f"target={cell.info.target:g}" if cell.info.target else "the script's final target"
        raise InputError(
            f"a peak ratio needs runs with target=0: {cause} stopped {stopped_count:,} of the "
            f"{len(cell.runs):,} runs of {cell.algorithm} on {cell.problem.label} at their first "
            "optimum",
            "target",
        )


def check_recorded_accuracy(accuracy: object) -> float:
    """Return `accuracy` if runs record the evaluation at which each optimum reached it."""
    value = check_float("accuracy", accuracy)
    if value not in ACCURACIES:
        expected = f"one of {', '.join(map('{:g}'.format, ACCURACIES))} for a given evaluation"
        raise create_value_error("accuracy", expected, accuracy)
    return value


def _find_solving_times(analysis: Analysis, row: int, accuracy: float) -> NDArray[np.uint32]:
    """Return the evaluation at which a run solved each optimum that it solved to `accuracy`."""
    hits = analysis.results.arrays["optimum_hits"][row]
    evaluations = hits["evaluations"][:, ACCURACIES.index(accuracy)]
    return evaluations[evaluations > 0]


def compute_run_peak_ratios(
    analysis: Analysis, cell: Cell, accuracy: float, evaluations: int | None = None
) -> Floats:
    """Return each run's share of optimal basins with an error of at most `accuracy`, or NaN.

    With `evaluations`, count only those solved by then; `accuracy` must then be in ACCURACIES.
    """
    ratios = np.full(len(cell.runs), math.nan)
    if not has_peak_ratio(analysis, cell):
        return ratios
    _check_not_stopped(analysis, cell, accuracy)
    regions, arrays = cell.problem.get_regions(), analysis.results.arrays
    for index in np.flatnonzero(analysis.has_visits[cell.runs.row]).tolist():
        row = int(cell.runs.row[index])
        optima = regions.find_optimal_regions(int(cell.runs.instance[index]))
        if accuracy in ACCURACIES:
            times = _find_solving_times(analysis, row, accuracy)
            solved_count = np.count_nonzero(times <= (evaluations or math.inf))
        else:
            visits = arrays["visits"][row]
            solved_count = np.isin(visits["region"][visits["best_error"] <= accuracy], optima).sum()
        ratios[index] = solved_count / len(optima)
    ratios[cell.runs.error == math.inf] = 0  # such a run failed, or has no finite value
    return ratios


def compute_peak_ratio_curve(
    analysis: Analysis, cell: Cell, accuracy: float, checkpoints: NDArray[np.int64]
) -> Floats:
    """Return the peak ratio of `cell` at each of `checkpoints`."""
    runs, regions = cell.runs, cell.problem.get_regions()
    weights = runs.compute_weights(~np.isnan(compute_run_peak_ratios(analysis, cell, accuracy)))
    increments = np.zeros(len(checkpoints) + 1)
    for index in np.flatnonzero((weights > 0) & (runs.error != math.inf)).tolist():
        optimum_count = len(regions.find_optimal_regions(int(runs.instance[index])))
        times = _find_solving_times(analysis, int(runs.row[index]), accuracy)
        np.add.at(increments, checkpoints.searchsorted(times), weights[index] / optimum_count)
    return increments.cumsum()[:-1]


def list_peak_ratio_cells(analysis: Analysis) -> list[Cell]:
    return [cell for cell in analysis.cells if has_peak_ratio(analysis, cell)]


def compute_peak_ratio(
    analysis: Analysis, accuracy: float | None = None, evaluations: int | None = None
) -> pd.DataFrame:
    """Return a row for each of `list_peak_ratio_cells` and `accuracy`, or each of ACCURACIES."""
    accuracies = [*ACCURACIES] if accuracy is None else [check_float("accuracy", accuracy, 0)]
    if evaluations is not None:
        evaluations = check_integer("evaluations", evaluations, 1, 2**32 - 1)
        accuracies = list(map(check_recorded_accuracy, accuracies))
    cells = list_peak_ratio_cells(analysis)
    if not cells:
        raise InputError(
            "a peak ratio needs runs with recorded visits on a barrier tree without noise, and "
            "these results have none"
        )
    rows = []
    for cell in cells:
        for level in accuracies:
            ratios = compute_run_peak_ratios(analysis, cell, level, evaluations)
            means = cell.runs.average_repeats(ratios)
            low, high = compute_mean_interval(means)
            all_found_share = cell.runs.average_repeats(np.floor(ratios)).mean()
            row = {"accuracy": level, "peak_ratio": means.mean(), "low": low, "high": high}
            counts = cell.runs[~np.isnan(ratios)].counts
            rows.append({**row, "all_found_share": all_found_share, **counts})
    row_cells = [cell for cell in cells for _ in accuracies]
    return analysis.add_key_columns(row_cells, pd.DataFrame(rows, columns=_COLUMNS))

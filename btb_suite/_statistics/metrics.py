"""Metrics by name: each run's value, a cell's estimate, and the score that tests compare."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from btb_suite._statistics import niching, progress
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.paired import Floats, compute_error_score
from btb_suite._statistics.proportions import (
    compute_interval,
    compute_mean_interval,
    compute_median_interval,
)
from btb_suite._statistics.runs import read_floats
from btb_suite._validation import create_value_error

METRIC_LABELS = {
    "success": "success rate",
    "unconverged": "unconverged share",
    "success_auc": "success AUC",
    "aocc": "AOCC",
    "error": "median error",
    "jumps": "mean jumps",
    "peak_ratio": "peak ratio",
}
RATE_METRICS = "success", "unconverged"
UNIT_INTERVAL_METRICS = *RATE_METRICS, "success_auc", "aocc", "peak_ratio"


class Estimate(NamedTuple):
    """A statistic with its 95% interval. All three are NaN if no run has the metric."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def check_metric(analysis: Analysis, parameter: str, metric: object) -> str:
    """Return `metric` if it is one of METRIC_LABELS, or a numeric column of the runs."""
    dtypes = analysis.results.runs.dtypes
    if isinstance(metric, str) and (
        metric in METRIC_LABELS or pd.api.types.is_numeric_dtype(dtypes.get(metric))
    ):
        return metric
    expected = f"one of {', '.join(METRIC_LABELS)}, or a numeric column of `runs`"
    raise create_value_error(parameter, expected, metric)


def compute_values(analysis: Analysis, cell: Cell, metric: str) -> Floats:
    """Return `metric` for each run of `cell`, with NaN where it was not measured."""
    runs = cell.runs
    match metric:
        case "success" | "success_auc" | "aocc" | "error" | "jumps":
            return getattr(runs, metric)
        case "unconverged":
            return np.where(runs.outcome >= 0, runs.has_outcome("unconverged"), math.nan)
        case "peak_ratio":
            return niching.compute_run_peak_ratios(analysis, cell, niching.DEFAULT_ACCURACY)
        case _:
            return read_floats(analysis.results.runs[[metric]].iloc[runs.row], metric)


def estimate_metric(analysis: Analysis, cell: Cell, metric: str) -> Estimate:
    """Return the median of the error, or the mean of any other `metric` over instances."""
    values = compute_values(analysis, cell, metric)
    means = cell.runs.average_repeats(values)
    if not len(means):
        return Estimate()
    if metric == "error":
        return Estimate(float(np.median(values[~np.isnan(values)])), *_bound_median(cell, values))
    if metric in RATE_METRICS:
        interval = compute_interval(means.sum(), len(means))
    elif metric in UNIT_INTERVAL_METRICS:
        interval = compute_mean_interval(means)
    else:
        interval = compute_mean_interval(means, 0 if metric == "jumps" else -math.inf, math.inf)
    return Estimate(float(means.mean()), *interval)


def _bound_median(cell: Cell, errors: Floats) -> tuple[float, float]:
    """Return the median's interval from one run on each instance, since repeats are dependent."""
    is_measured = ~np.isnan(errors)
    _, first_indices = np.unique(cell.runs.instance[is_measured], return_index=True)
    low, high = compute_median_interval(errors[is_measured][first_indices])
    return max(low, 0), high


def compute_scores(analysis: Analysis, cell: Cell, metric: str) -> Floats:
    """Return a finite score for each run that has `metric`. A higher score is better.

    `metric` can also be "ert": the evaluations to the smallest default target.
    """
    if metric == "ert":
        values, floor = progress.compute_hitting_times(analysis, cell), 0.0
    elif metric == "error":
        values, floor = cell.runs.error, max(analysis.error_floor, cell.problem.stopping_error)
    else:
        return compute_values(analysis, cell, metric)
    return np.where(np.isnan(values), math.nan, compute_error_score(values, floor))

"""Confidence intervals, and the exact test of a success count against chance.

These need only scipy.special, which loads in a fraction of the time that scipy.stats takes.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaincinv, betaln, stdtrit, xlog1py, xlogy

SIGNIFICANCE_LEVEL = 0.05
_TAIL = SIGNIFICANCE_LEVEL / 2


def compute_interval(success_count: float, trial_count: float) -> tuple[float, float]:
    """Return the 95% Clopper-Pearson interval of a success rate."""
    miss_count = trial_count - success_count
    low = betaincinv(success_count, miss_count + 1, _TAIL) if success_count else 0
    high = betaincinv(success_count + 1, miss_count, 1 - _TAIL) if miss_count else 1
    return float(low), float(high)


def compute_mean_interval(
    values: ArrayLike, min_value: float = 0.0, max_value: float = 1.0
) -> tuple[float, float]:
    """Return Student's 95% interval of the mean of independent `values`, clipped to their range.

    With fewer than two values, the interval is the whole range.
    """
    values = np.asarray(values, float)
    if len(values) < 2:
        return min_value, max_value
    mean, standard_error = values.mean(), values.std(ddof=1) / math.sqrt(len(values))
    margin = stdtrit(len(values) - 1, 1 - _TAIL) * standard_error
    return float(max(mean - margin, min_value)), float(min(mean + margin, max_value))


def compute_median_interval(values: ArrayLike) -> tuple[float, float]:
    """Return the distribution-free 95% interval of the median of independent `values`.

    Fewer than six values have no such interval, and give (-inf, inf).
    """
    ordered = np.sort(np.asarray(values, float))
    count = len(ordered)
    rank = np.count_nonzero(bdtr(np.arange(count), count, 0.5) <= _TAIL)
    return (float(ordered[rank - 1]), float(ordered[-rank])) if rank else (-math.inf, math.inf)


def compare_with_chance(success_count: float, chances: ArrayLike) -> float:
    """Return the exact two-sided p-value of `success_count`, given each trial's chance.

    With equal `chances` this is the binomial test. A fractional count is rounded towards chance.
    """
    chances = np.asarray(chances, float)
    expected, success_count = chances.sum(), round(success_count, 6)
    count = math.floor(success_count) if success_count > expected else math.ceil(success_count)
    if (count - expected) * (success_count - expected) <= 0:
        return 1.0
    min_count, masses = 0, np.ones(1)  # masses[k] is the probability of min_count + k successes
    for chance, n in zip(*np.unique(chances, return_counts=True), strict=True):
        k = np.arange(n + 1)
        log_masses = xlogy(k, chance) + xlog1py(n - k, -chance) - betaln(k + 1, n - k + 1)
        binomial = np.exp(log_masses) / (n + 1)
        support = np.flatnonzero(binomial)  # omit underflowed tails, which slow the convolution
        min_count, masses = min_count + support[0], np.convolve(masses, binomial[support])
    observed_mass = masses[count - min_count] if 0 <= count - min_count < len(masses) else 0
    return min(1.0, float(masses[masses <= observed_mass * (1 + 1e-7)].sum()))

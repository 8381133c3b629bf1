"""Tests of paired differences."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, ndtr

type Floats = NDArray[np.float64]

TIE_TOLERANCE = 1e-9  # scores that differ by less are equal but for rounding
_MAX_EXACT_PAIR_COUNT = 100


def compute_error_score(errors: ArrayLike, target: float) -> Floats:
    """Return -log(error), clipped to be finite. Errors below `target` have equal scores.

    A missing value stands for a failed run, and has the lowest score.
    """
    filled = pd.array(errors, dtype="Float64").to_numpy(float, na_value=math.inf)
    return -np.log(np.clip(filled, max(target, 1e-300), 1e300))


def drop_ties(differences: Floats) -> Floats:
    return differences[abs(differences) > TIE_TOLERANCE]


def run_sign_test(differences: Floats) -> tuple[float, float]:
    """Return the two-sided p-value, and a statistic whose sign is the direction of the effect."""
    signs = np.sign(drop_ties(differences))
    minority_count = min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0))
    return min(1.0, 2 * float(bdtr(minority_count, len(signs), 0.5))), float(signs.sum())


def run_signed_rank_test(differences: Floats) -> tuple[float, float]:
    """Return Wilcoxon's two-sided p-value and the signed rank sum.

    Unlike scipy's, the test is exact for small samples with tied ranks.
    """
    differences = drop_ties(differences)
    differences = differences[np.argsort(abs(differences))]
    # Magnitudes such as 1 - 2/3 and 1/3 are tied, although their last bits differ.
    tie_group = (np.diff(abs(differences), prepend=0) > TIE_TOLERANCE).cumsum()
    tie_sizes = np.bincount(tie_group)
    ranks = (2 * tie_sizes.cumsum() - tie_sizes + 1)[tie_group]  # doubled: mid-ranks are integers
    rank_sum = int(np.where(differences > 0, ranks, -ranks).sum())
    if len(ranks) > _MAX_EXACT_PAIR_COUNT:
        deviation = math.sqrt((ranks.astype(float) ** 2).sum())
        return 2 * float(ndtr(-abs(rank_sum) / deviation)), rank_sum
    # subset_counts[s] is the number of subsets of `ranks` with sum s, up to the smaller rank sum.
    subset_counts = np.zeros((ranks.sum() - abs(rank_sum)) // 2 + 1)
    subset_counts[0] = 1
    for rank in ranks.tolist():
        subset_counts[rank:] += subset_counts[:-rank]
    return min(1.0, 2 * float(subset_counts.sum()) / 2 ** len(ranks)), rank_sum


def adjust_holm(p_values: Floats) -> Floats:
    """Return `p_values` with Holm's correction, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)

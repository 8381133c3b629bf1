"""COCO's error targets and evaluation triggers, which determine the rows of a trace."""

import decimal
import functools
import math

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.record import Trace

UNLIMITED_BUDGET = 2**62
LINEAR_TARGET_STEP = 1e5


def _compute_log_grid(decades: range) -> list[float]:
    """Return 10^(k/20) over `decades`, in decimal arithmetic: `pow` differs between machines."""
    context = decimal.Context(prec=30)
    mantissas = [str(context.power(10, context.divide(k, 20))) for k in range(20)]
    return [float(f"{mantissa}e{decade}") for decade in decades for mantissa in mantissas]


# Decreasing, and terminated by a sentinel.
ERROR_TARGETS = np.array([*reversed(_compute_log_grid(range(-20, 20))), -math.inf])


@functools.cache
def compute_evaluation_triggers(dimension: int) -> NDArray[np.int64]:
    """Return 0, floor(10^(k/20)) and `dimension` x {1, 2, 5} x 10^k in order, then a sentinel."""
    multiples = [dimension * base * 10**k for k in range(12) for base in (1, 2, 5)]
    counts = [0, *map(int, _compute_log_grid(range(12))), *multiples, UNLIMITED_BUDGET]
    return np.array(sorted(set(counts)))


def thin_trace(trace: Trace, f_opt: float, dimension: int) -> Trace:
    """Return the rows that a trace keeps, out of one that has every change of the incumbent."""
    if not len(trace):
        return trace
    trace = trace[np.append(np.diff(trace["evaluation"]) != 0, True)]  # the latest row counts
    levels = np.searchsorted(-ERROR_TARGETS, f_opt - trace["f"], side="right")
    intervals = np.searchsorted(compute_evaluation_triggers(dimension), trace["evaluation"])
    is_kept = np.append(np.diff(intervals) != 0, True)
    is_kept[1:] |= (np.diff(levels) != 0) | (np.diff(trace["region"]) != 0)
    is_kept[0] = True
    return trace[is_kept]

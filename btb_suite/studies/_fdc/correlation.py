"""Pearson's and Spearman's correlation of long arrays, with few temporary copies."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._jit.kernel import Indices, Vector, nogil_kernel

_CHUNK_LENGTH = 2**18


@nogil_kernel
def _assign_ranks(values: Vector, order: Indices) -> None:
    start = 0
    while start < order.size:
        end = start + 1
        while end < order.size and values[order[end]] == values[order[start]]:
            end += 1
        for index in range(start, end):
            values[order[index]] = start + end
        start = end


def replace_with_ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Overwrite `values` with integer ranks, and return it.

    Ties share their mean rank. Ranks are doubled so that a mean is an integer.
    """
    _assign_ranks(values, values.argsort())
    return values


def compute_correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return Pearson's correlation of two arrays, neither of them constant.

    `np.corrcoef` is not used, because its BLAS sums differ between machines in the last bits.
    """
    sums = np.zeros(3)
    for a, b in zip(_iterate_centred(first), _iterate_centred(second), strict=True):
        sums += (a * b).sum(), (a * a).sum(), (b * b).sum()
    product_sum, first_square_sum, second_square_sum = sums
    return float(np.clip(product_sum / math.sqrt(first_square_sum * second_square_sum), -1, 1))


def _iterate_centred(values: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    """Yield chunks of `values` with mean 0 overall, scaled so that no square overflows."""
    minimum, value_range = values.min(), np.ptp(values)
    chunks = np.split(values, range(_CHUNK_LENGTH, len(values), _CHUNK_LENGTH))
    mean = sum(((chunk - minimum) / value_range).sum() for chunk in chunks) / len(values)
    for chunk in chunks:
        yield (chunk - minimum) / value_range - mean

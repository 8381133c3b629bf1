"""Euclidean distances from many points to the nearest of several references."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from btb_suite._jit.kernel import Matrix, Vector, inline, nogil_kernel

_MAX_BLOCK_LENGTH = 128
_CHUNK_LENGTH = 2**14  # points; it bounds the temporary sums


@inline
def _square_difference(points: Matrix, row: int, reference: Vector, column: int) -> float:
    difference = points[row, column] - reference[column]
    return difference * difference


@nogil_kernel
def _sum_block(points: Matrix, reference: Vector, sums: Vector) -> None:
    for row in range(points.shape[0]):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        for column in range(0, reference.size & -8, 8):
            s0 += _square_difference(points, row, reference, column)
            s1 += _square_difference(points, row, reference, column + 1)
            s2 += _square_difference(points, row, reference, column + 2)
            s3 += _square_difference(points, row, reference, column + 3)
            s4 += _square_difference(points, row, reference, column + 4)
            s5 += _square_difference(points, row, reference, column + 5)
            s6 += _square_difference(points, row, reference, column + 6)
            s7 += _square_difference(points, row, reference, column + 7)
        total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
        for column in range(reference.size & -8, reference.size):
            total += _square_difference(points, row, reference, column)
        sums[row] = total


def _sum_squares(points: Matrix, reference: Vector) -> NDArray[np.float64]:
    """Return `np.square(points - reference).sum(axis=1)`, bit for bit, without its temporaries.

    The order of the additions is that of NumPy's pairwise summation.
    """
    if len(reference) > _MAX_BLOCK_LENGTH:
        half = len(reference) // 2 & -8
        sums = _sum_squares(points[:, :half], reference[:half])
        sums += _sum_squares(points[:, half:], reference[half:])
        return sums
    sums = np.empty(len(points))
    _sum_block(points, reference, sums)
    return sums


def compute_distances(points: Matrix, references: Matrix) -> NDArray[np.float64]:
    """Return the distance from each point to the nearest reference; inf if there is none."""
    squares = np.full(len(points), math.inf)
    for start, reference in itertools.product(range(0, len(points), _CHUNK_LENGTH), references):
        chunk = slice(start, start + _CHUNK_LENGTH)
        np.minimum(squares[chunk], _sum_squares(points[chunk], reference), out=squares[chunk])
    return np.sqrt(squares, out=squares)

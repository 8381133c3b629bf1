"""Converts the argument `x` to an array that kernels can read."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._validation import InputError, format_value

DOUBLE = np.dtype(np.float64)


def as_points(x: object, n: int) -> NDArray[Any]:
    """Return `x` as real numbers of shape (n,) or (m, n). A numeric array is returned as is."""
    try:
        points = np.asarray(x)
        if points.ndim == 1 and points.dtype.kind == "O":
            points = np.asarray(points.tolist())  # its elements can be rows
    except ValueError:
        message = f"x must have shape ({n},) or (m, {n}), got rows of unequal length"
        raise InputError(message, "x") from None
    if points.ndim not in (1, 2) or points.shape[-1] != n:
        raise InputError(f"x must have shape ({n},) or (m, {n}), got {points.shape}", "x")
    if points.dtype.kind in "fiub":
        return points
    if points.dtype.kind == "O":
        return _convert_objects(points)
    raise InputError(f"x must contain real numbers, got dtype {points.dtype}", "x")


def as_point(x: object, n: int) -> NDArray[np.float64]:
    """Return `x` as a new array of shape (n,), which `read_vector` accepts."""
    point = as_points(x, n)
    if point.ndim != 1:
        raise InputError(f"x must have shape ({n},), got {point.shape}", "x")
    return point.astype(DOUBLE)


def _convert_objects(points: NDArray[np.object_]) -> NDArray[np.float64]:
    """Convert an object array. `astype` alone would parse strings and turn None into NaN."""
    for value in points.flat:
        if not isinstance(value, float | numbers.Real | np.bool_ | Decimal):
            raise InputError(f"x must contain real numbers, got {format_value(value)}", "x")
    try:
        return points.astype(DOUBLE)
    except OverflowError:
        raise InputError("x contains an integer that is too large for a float", "x") from None

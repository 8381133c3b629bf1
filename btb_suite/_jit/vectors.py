"""Arithmetic on rows: arrays of doubles, zero-padded to a `width` that is a multiple of 16."""

import math

from btb_suite._jit.kernel import inline
from btb_suite._jit.simd import (
    LANES,
    broadcast_scalar,
    load_lanes,
    load_masked,
    offset_bytes,
    prevent_unrolling,
    reduce_sum,
    store_lanes,
)
from btb_suite._jit.struct import Doubles


@inline
def compute_dot(a: Doubles, b: Doubles, width: int) -> float:
    sums = broadcast_scalar(0.0)
    d = 0
    while d < width:
        sums += load_lanes(a, d) * load_lanes(b, d)
        d = prevent_unrolling(d + LANES)
    return reduce_sum(sums)


@inline
def compute_distance(a: Doubles, b: Doubles, width: int) -> float:
    """Return |a - b|. Every instance depends on this order of summation."""
    sums = broadcast_scalar(0.0)
    d = 0
    while d < width:
        difference = load_lanes(a, d) - load_lanes(b, d)
        sums += difference * difference
        d = prevent_unrolling(d + LANES)
    return math.sqrt(reduce_sum(sums))


@inline
def copy_vector(out: Doubles, a: Doubles, width: int) -> None:
    d = 0
    while d < width:
        # Adding -0.0 preserves every value, and prevents LLVM from emitting a slower memcpy.
        store_lanes(out, d, load_lanes(a, d) + -0.0)
        d = prevent_unrolling(d + LANES)


@inline
def add_scaled(out: Doubles, a: Doubles, factor: float, b: Doubles, width: int) -> None:
    """out = a + factor * b"""
    d = 0
    while d < width:
        store_lanes(out, d, load_lanes(a, d) + factor * load_lanes(b, d))
        d = prevent_unrolling(d + LANES)


@inline
def scale_vector(row: Doubles, factor: float, width: int) -> None:
    d = 0
    while d < width:
        store_lanes(row, d, factor * load_lanes(row, d))
        d = prevent_unrolling(d + LANES)


@inline
def copy_padded(out: Doubles, x: Doubles, stride: int, n: int) -> None:
    """Copy `n` doubles that are `stride` bytes apart to the row `out`, and zero its padding."""
    d = 0
    if stride == 8:
        while d < n:
            store_lanes(out, d, load_masked(x, d, n - d))
            d = prevent_unrolling(d + LANES)
    else:
        store_lanes(out, (n - 1) & -LANES, broadcast_scalar(0.0))
        while d < n:
            out[d] = offset_bytes(x, d * stride)[0]
            d = prevent_unrolling(d + 1)


@inline
def multiply_matrix(out: Doubles, columns: Doubles, x: Doubles, n: int, width: int) -> None:
    """out = M x, where `columns` holds the `n` columns of M as rows. Terms are added in order."""
    for d in range(0, width, LANES):
        store_lanes(out, d, broadcast_scalar(0.0))
    # 32 columns at a time keep the sums in registers, and the memory accesses local for a large n.
    for start in range(0, n, 32):
        for d in range(0, width, LANES):
            sums = load_lanes(out, d)
            for j in range(start, start + 32 if start + 32 < n else n):
                sums += x[j] * load_lanes(columns, j * width + d)
            store_lanes(out, d, sums)

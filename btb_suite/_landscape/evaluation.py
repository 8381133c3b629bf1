"""The value and the region of a point: equations 1 and 2 of the paper."""

import math

import numpy as np

from btb_suite._jit.cpython import Object, read_vector
from btb_suite._jit.kernel import Indices, Kernel, Matrix, Vector, inline, nogil_kernel
from btb_suite._jit.simd import (
    allocate_stack,
    call_address,
    get_data_pointer,
    offset_bytes,
    prefetch_address,
)
from btb_suite._jit.struct import Doubles
from btb_suite._jit.vectors import compute_distance, copy_padded
from btb_suite._landscape.shortlist import find_nearest_child
from btb_suite._landscape.tree import MAX_WIDTH, NO_REGION, Tree, get_centre

_PREFETCH_ROW_COUNT = 8  # how far ahead of the current row a batch is prefetched


@inline
def evaluate_point(tree: Tree, x: Doubles, hint: int) -> tuple[float, int]:
    """Return the value and the region of the row `x`.

    `hint` is a region to test first. It affects only the time taken.
    """
    region, distance = hint if hint > 0 else 0, 0.0
    while region > 0:
        distance = compute_distance(x, get_centre(tree, region), tree.width)
        if distance < tree.radii[region] * (1 - 2.0**-30):  # inside, whatever the rounding error
            break
        region = tree.parents[region]
    while tree.child_counts[region] > 0:
        child, distance, gap = find_nearest_child(tree, region, x)
        if not gap < 0:
            value = tree.slopes[region] * gap + tree.depths[region]  # equation 2
            return value, region if gap == gap else NO_REGION
        region = child
    if tree.shape_address and (tree.exponents[region] != 1 or tree.conditions[region] != 1):
        return call_address(tree.shape_address, (tree, region, x, distance)), region
    return tree.slopes[region] * distance + tree.depths[region], region  # equation 1


@Kernel
def compute_value_at(tree: Tree, x: Object) -> float:
    """Return the value at `x`, or NaN if `x` needs `as_point` first."""
    row = allocate_stack(MAX_WIDTH, np.float64)
    return evaluate_point(tree, row, 0)[0] if read_vector(row, x, tree.n) else math.nan


@Kernel
def find_region_at(tree: Tree, x: Object) -> int:
    """Return the region of `x`, or `NO_REGION` if `x` needs `as_point` first."""
    row = allocate_stack(MAX_WIDTH, np.float64)
    return evaluate_point(tree, row, 0)[1] if read_vector(row, x, tree.n) else NO_REGION


@inline
def read_matrix_row(out: Doubles, points: Matrix, index: int) -> None:
    """Copy `points[index]` to the padded row `out`, and prefetch a later row."""
    point = offset_bytes(get_data_pointer(points), index * points.strides[0])
    copy_padded(out, point, points.strides[1], points.shape[1])
    for line in range(4):  # the hardware prefetcher handles the rest of a longer row
        prefetch_address(offset_bytes(point, _PREFETCH_ROW_COUNT * points.strides[0] + 64 * line))


@nogil_kernel
def evaluate_batch(tree: Tree, points: Matrix, values: Vector, regions: Indices) -> None:
    """Fill `values` and `regions` for the rows of `points`. Either output can be empty."""
    row = allocate_stack(MAX_WIDTH, np.float64)
    region = 0
    for i in range(points.shape[0]):
        read_matrix_row(row, points, i)
        value, region = evaluate_point(tree, row, region)
        if values.size:
            values[i] = value
        if regions.size:
            regions[i] = region

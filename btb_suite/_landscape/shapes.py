"""Basins that are not cones. Inside such a basin:

    u = (x - centre) / radius        rho = |u|        q = |S R u|
    s = q + rho^16 (rho - q)
    f = depth + (parent's depth - depth) s^exponent

S is the diagonal matrix of the basin's axis scales. R is the instance's rotation if the basin is
rotated, and otherwise the identity.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes.function_class import FunctionClass
from btb_suite._classes.region_table import RegionTable
from btb_suite._jit import random
from btb_suite._jit.kernel import Kernel, Subroutine, nogil_kernel
from btb_suite._jit.math import compute_exp, compute_log
from btb_suite._jit.random import STREAM_SIZE
from btb_suite._jit.simd import (
    LANES,
    allocate_stack,
    broadcast_scalar,
    load_lanes,
    offset_pointer,
    reduce_sum,
    store_lanes,
)
from btb_suite._jit.struct import Doubles
from btb_suite._jit.vectors import multiply_matrix
from btb_suite._landscape.tree import MAX_WIDTH, Tree, get_centre


def draw_shapes(tree: Tree, function: FunctionClass, instance: int) -> None:
    """Draw the exponents, conditions, axis scales and rotation of `tree`."""
    table = function.region_table
    if not _has_shapes(table):
        return
    bounds = np.stack([table.exponent_bounds, table.condition_bounds], axis=1)
    keys = random.SHAPE_RANGES_STREAM, function.seed, instance, tree.n
    exponents, conditions = random.draw_in_bounds(bounds, *keys).T
    allocate_shapes(tree, exponents, conditions, table.is_rotated & (conditions > 1))
    if tree.axis_scales.size:
        _draw_axis_scales(tree, function.seed, instance)
    if tree.rotation_columns.size:
        _draw_rotation(tree, function.seed, instance)


@functools.lru_cache(1)  # instances of one class are usually built in sequence
def _has_shapes(table: RegionTable) -> bool:
    return bool((table.exponent_bounds != 1).any() or (table.condition_bounds != 1).any())


def allocate_shapes(
    tree: Tree, exponents: Doubles, conditions: Doubles, is_rotated: NDArray[np.bool_]
) -> None:
    """Set the shapes of `tree`, and allocate the axis scales and the rotation if needed."""
    tree.allocate(
        exponents=tree.region_count,
        conditions=tree.region_count,
        is_rotated=tree.region_count,
        axis_scales=tree.region_count * tree.width if (conditions != 1).any() else 0,
        rotation_columns=(tree.n + 1) * tree.width if is_rotated.any() else 0,  # drawn in pairs
    )
    tree.exponents[:], tree.conditions[:], tree.is_rotated[:] = exponents, conditions, is_rotated
    tree.shape_address = evaluate_shaped_basin.address


@Kernel
def _draw_axis_scales(tree: Tree, seed: int, instance: int) -> None:
    """Give each region the scales condition^(-k / (2 (n - 1))), k < n, in its own random order."""
    n = tree.n
    stream, words = allocate_stack(STREAM_SIZE, np.uint32), allocate_stack(LANES, np.uint32)
    for region in range(tree.region_count):
        scales = offset_pointer(tree.axis_scales, region * tree.width)
        log_condition = compute_log(tree.conditions[region])
        random.seed_stream(stream, random.AXIS_ORDER_STREAM, seed, instance, n, region)
        for k in range(n):
            d = random.draw_shuffle_index(stream, words, k)
            scales[k] = scales[d]
            scales[d] = compute_exp(-k * log_condition / (2 * (n - 1)))


@nogil_kernel
def _draw_rotation(tree: Tree, seed: int, instance: int) -> None:
    stream = allocate_stack(STREAM_SIZE, np.uint32)
    random.seed_stream(stream, random.ROTATION_STREAM, seed, instance, tree.n, 0)
    random.draw_orthonormal_rows(stream, tree.rotation_columns, tree.n, tree.n, tree.width)


@Subroutine
def evaluate_shaped_basin(tree: Tree, basin: int, x: Doubles, distance: float) -> float:
    """Return the value at `x`, which is `distance` from the centre of `basin` and inside it."""
    width, radius, centre = tree.width, tree.radii[basin], get_centre(tree, basin)
    s = rho = distance / radius
    if tree.conditions[basin] != 1:
        offsets, rotated = (
            allocate_stack(MAX_WIDTH, np.float64),
            allocate_stack(MAX_WIDTH, np.float64),
        )
        for d in range(0, width, LANES):
            store_lanes(offsets, d, load_lanes(x, d) - load_lanes(centre, d))
        if tree.is_rotated[basin]:
            multiply_matrix(rotated, tree.rotation_columns, offsets, tree.n, width)
            offsets = rotated
        scales = offset_pointer(tree.axis_scales, basin * width)
        sums = broadcast_scalar(0.0)
        for d in range(0, width, LANES):
            scaled = load_lanes(scales, d) * load_lanes(offsets, d)
            sums += scaled * scaled
        q = math.sqrt(reduce_sum(sums)) / radius
        weight = rho
        for _ in range(4):
            weight *= weight
        s = q + weight * (rho - q)
    exponent = tree.exponents[basin]
    if exponent == 2:
        s *= s
    elif exponent != 1:
        s = compute_exp(exponent * compute_log(s))
    depth = tree.depths[basin]
    return depth + (tree.depths[tree.parents[basin]] - depth) * s

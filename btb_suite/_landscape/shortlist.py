"""Finds the child of a funnel whose surface is nearest to a point.

For a funnel with many children, a single-precision score excludes most of them, and only the
others are measured in double precision. The result is that of measuring every child.

Scores use coordinates y in which the raft fits the unit ball. A child with centre c and radius r
has a gap below g only if |y - c| < g + r, that is, if score - 2 g r < g^2 - |y|^2, where
score = |c|^2 - r^2 - 2 y.c. A funnel's table has a column for each child. It holds one row of r,
and then blocks of columns, each with n + 1 rows: |c|^2 - r^2, then each coordinate of -2 c.
"""

import math
from typing import Any

import numpy as np

from btb_suite._jit.kernel import Kernel, Subroutine, inline
from btb_suite._jit.simd import (
    LANES,
    allocate_stack,
    broadcast_scalar,
    convert_lanes,
    get_lane_indices,
    load_lanes,
    multiply_add,
    offset_pointer,
    prevent_unrolling,
    reduce_minimum,
    reduce_sum,
    reinterpret_bits,
    select_lanes,
    select_maximum,
    select_minimum,
    store_lanes,
)
from btb_suite._jit.struct import Doubles, Singles
from btb_suite._jit.vectors import add_scaled, compute_distance, scale_vector
from btb_suite._landscape.tree import MAX_WIDTH, Tree, get_centre

_MAX_EXHAUSTIVE_COUNT = 10  # up to this many children, measuring each is faster than scoring
# Children that are scored together. The sums of a wide block fill 14 of the 16 AVX2 registers.
_BLOCK_SIZE, _WIDE_BLOCK_SIZE = 4 * LANES, 7 * LANES
_CHUNK_SIZE = 256  # children that are ranked together; an index fits in the last byte of a score
_INDEX_ERROR = 2.0**-14  # bounds the relative change of a score whose last byte is replaced
_EXCLUDED_SCORE = np.float32(1e30)  # of padding, and of a child that has been measured


def build_shortlists(tree: Tree) -> None:
    """Allocate and fill the shortlists of `tree`, whose centres and radii are final."""
    child_counts = [count for count in tree.funnel_sizes if count > _MAX_EXHAUSTIVE_COUNT]
    if not child_counts:
        return
    max_column_count = sum(-(-count // _BLOCK_SIZE) for count in child_counts) * _BLOCK_SIZE
    tree.allocate(
        shortlist_indices=tree.region_count,
        shortlist_origins=len(child_counts) * tree.width,
        shortlist_scales=len(child_counts),
        shortlist_radius_bounds=2 * len(child_counts),
        shortlist_starts=len(child_counts),
        shortlist_table=max_column_count * (tree.n + 2),
    )
    _fill_shortlists(tree)


@inline
def _get_layout(child_count: int) -> tuple[int, int]:
    """Return the block size and the number of columns of a funnel's table."""
    if _BLOCK_SIZE < child_count <= _WIDE_BLOCK_SIZE:
        return _WIDE_BLOCK_SIZE, _WIDE_BLOCK_SIZE
    return _BLOCK_SIZE, (child_count + _BLOCK_SIZE - 1) & -_BLOCK_SIZE


@Kernel
def _fill_shortlists(tree: Tree) -> None:
    n, width = tree.n, tree.width
    shortlist = start = 0
    for funnel in range(tree.region_count):
        count = tree.child_counts[funnel]
        if count <= _MAX_EXHAUSTIVE_COUNT:
            continue
        children = offset_pointer(tree.children, tree.child_starts[funnel])
        origin = offset_pointer(tree.shortlist_origins, shortlist * width)
        for i in range(count):
            add_scaled(origin, origin, 1.0, get_centre(tree, children[i]), width)
        scale_vector(origin, 1 / count, width)
        raft_radius, min_radius, max_radius = 0.0, math.inf, 0.0
        for i in range(count):
            radius = tree.radii[children[i]]
            min_radius = radius if radius < min_radius else min_radius
            max_radius = radius if radius > max_radius else max_radius
            extent = compute_distance(origin, get_centre(tree, children[i]), width) + radius
            raft_radius = extent if extent > raft_radius else raft_radius
        tree.shortlist_indices[funnel] = shortlist
        tree.shortlist_scales[shortlist] = 1 / raft_radius
        tree.shortlist_starts[shortlist] = start
        tree.shortlist_radius_bounds[2 * shortlist] = min_radius / raft_radius
        tree.shortlist_radius_bounds[2 * shortlist + 1] = max_radius / raft_radius
        block_size, column_count = _get_layout(count)
        table = offset_pointer(tree.shortlist_table, start)
        for i in range(column_count):
            column = offset_pointer(table, column_count + i + (i - i % block_size) * n)
            column[0] = _EXCLUDED_SCORE
            if i < count:
                centre = get_centre(tree, children[i])
                radius = tree.radii[children[i]] / raft_radius
                distance = compute_distance(origin, centre, width) / raft_radius
                table[i], column[0] = radius, distance * distance - radius * radius
                for d in range(n):
                    column[(d + 1) * block_size] = (origin[d] - centre[d]) * (2 / raft_radius)
        shortlist += 1
        start += column_count * (n + 2)


@inline
def _search_all_children(tree: Tree, funnel: int, x: Doubles) -> tuple[int, float, float]:
    children = offset_pointer(tree.children, tree.child_starts[funnel])
    nearest, nearest_distance, gap = children[0], math.nan, math.inf
    for i in range(tree.child_counts[funnel]):
        child = children[i]
        distance = compute_distance(x, get_centre(tree, child), tree.width)
        if not distance - tree.radii[child] > gap:
            nearest, nearest_distance, gap = child, distance, distance - tree.radii[child]
    return nearest, nearest_distance, gap


@inline
def _score_block(block: Singles, size: int, y: Singles, n: int, out: Singles) -> None:
    """Write the scores of one block to `out`. A constant `size` keeps `sums` in registers."""
    sums = allocate_stack(_WIDE_BLOCK_SIZE, np.float32)
    for i in range(0, size, LANES):
        store_lanes(sums, i, load_lanes(block, i))
    d = 0
    while d < n:
        row, coordinate = offset_pointer(block, (d + 1) * size), broadcast_scalar(y[d])
        for i in range(0, size, LANES):
            store_lanes(sums, i, multiply_add(coordinate, load_lanes(row, i), load_lanes(sums, i)))
        d = prevent_unrolling(d + 1)
    for i in range(0, size, LANES):
        store_lanes(out, i, load_lanes(sums, i))


@inline
def _find_two_min_excesses(
    scores: Singles, radii: Singles, count: int, gap: float, threshold: float
) -> tuple[np.float32, np.float32]:
    """Return the two lowest values of score - 2 gap r - threshold, with indices as last bytes."""
    lowest = second = broadcast_scalar(_EXCLUDED_SCORE)
    factor = broadcast_scalar(np.float32(-2 * gap))
    indices = get_lane_indices()
    i = 0
    while i < count:
        excesses = multiply_add(factor, load_lanes(radii, i), load_lanes(scores, i)) - threshold
        bits = (reinterpret_bits(excesses, np.uint32) & -_CHUNK_SIZE) | indices
        excesses = reinterpret_bits(bits, np.float32)
        second = select_minimum(second, select_maximum(lowest, excesses))
        lowest = select_minimum(lowest, excesses)
        indices += LANES
        i = prevent_unrolling(i + LANES)
    minimum = reduce_minimum(lowest)
    return minimum, reduce_minimum(select_lanes(lowest <= minimum, second, lowest))


@Subroutine
def _search_shortlist(tree: Tree, funnel: int, x: Doubles) -> tuple[int, float, float]:
    n, width, count = tree.n, tree.width, tree.child_counts[funnel]
    y, scores = allocate_stack(MAX_WIDTH, np.float32), allocate_stack(_CHUNK_SIZE, np.float32)
    shortlist = tree.shortlist_indices[funnel]
    scale = tree.shortlist_scales[shortlist]
    origin = offset_pointer(tree.shortlist_origins, shortlist * width)
    radius_bounds = offset_pointer(tree.shortlist_radius_bounds, 2 * shortlist)
    sums = broadcast_scalar(0.0)
    d = 0
    while d < width:
        scaled = (load_lanes(x, d) - load_lanes(origin, d)) * scale
        store_lanes(y, d, convert_lanes(scaled, np.float32))
        sums += scaled * scaled
        d = prevent_unrolling(d + LANES)
    squared_norm = reduce_sum(sums)
    if not squared_norm < 1e18:  # NaN, or too large for single precision
        return _search_all_children(tree, funnel, x)

    scaled_gap = math.sqrt(squared_norm)  # an estimate, until a child has been measured
    # Twice the maximum rounding error of a score, plus a bound on that of a measured distance.
    margin = 2.0**-23 * (n + 32) * (1 + 2 * scaled_gap) + 1e-13 * squared_norm
    # The estimate is within 1 of the scaled gap, so a child whose excess leads all others by more
    # than this is the nearest.
    radius_range = radius_bounds[1] - radius_bounds[0]
    min_lead = 2 * (margin + radius_range) if count <= _CHUNK_SIZE else math.inf
    nearest, nearest_distance, gap, threshold = 0, 0.0, math.inf, 0.0
    table = offset_pointer(tree.shortlist_table, tree.shortlist_starts[shortlist])
    block_size, column_count = _get_layout(count)
    for start in range(0, count, _CHUNK_SIZE):
        size = _CHUNK_SIZE if count - start > _CHUNK_SIZE else count - start
        i = 0
        while i < size:
            block = offset_pointer(table, column_count + (start + i) * (n + 1))
            if block_size == _BLOCK_SIZE:
                _score_block(block, _BLOCK_SIZE, y, n, offset_pointer(scores, i))
            else:
                _score_block(block, _WIDE_BLOCK_SIZE, y, n, offset_pointer(scores, i))
            i = prevent_unrolling(i + block_size)
        while True:
            excess, next_excess = _find_two_min_excesses(
                scores, offset_pointer(table, start), size, scaled_gap, threshold
            )
            if nearest > 0 and excess > 0:
                break
            index: Any = np.int64(reinterpret_bits(excess, np.uint32)) & (_CHUNK_SIZE - 1)
            child = tree.children[tree.child_starts[funnel] + start + index]
            distance = compute_distance(x, get_centre(tree, child), width)
            bound = next_excess - abs(next_excess) * _INDEX_ERROR  # on the other children's excess
            # Unlike the test below, this one does not wait for `distance`.
            if nearest == 0 and bound - (excess + abs(excess) * _INDEX_ERROR) > min_lead:
                return child, distance, distance - tree.radii[child]
            if distance - tree.radii[child] < gap:
                nearest, nearest_distance, gap = child, distance, distance - tree.radii[child]
                if gap < 0:
                    return nearest, nearest_distance, gap
                gap_change, scaled_gap = gap * scale - scaled_gap, gap * scale
                low, high = gap_change * radius_bounds[0], gap_change * radius_bounds[1]
                bound += threshold - 2 * (low if low > high else high)
                threshold = scaled_gap * scaled_gap - squared_norm + margin
                bound -= threshold
            if bound > 0:
                break
            # A whole-vector store, which the next vector load can be forwarded from.
            lane_start = index & -LANES
            excluded, mask = broadcast_scalar(_EXCLUDED_SCORE), 1 << (index - lane_start)
            updated = select_lanes(mask, excluded, load_lanes(scores, lane_start))
            store_lanes(scores, lane_start, updated)
    return nearest, nearest_distance, gap


@inline
def find_nearest_child(tree: Tree, funnel: int, x: Doubles) -> tuple[int, float, float]:
    """Return the child of `funnel` whose surface is nearest to `x`, |x - centre|, and the gap."""
    if tree.child_counts[funnel] > _MAX_EXHAUSTIVE_COUNT:
        return _search_shortlist(tree, funnel, x)
    return _search_all_children(tree, funnel, x)

"""Formations: each sets the `points` of a raft so that its balls touch and do not overlap."""

import math
from collections.abc import Callable

from btb_suite._jit import random
from btb_suite._jit.kernel import inline, nogil_kernel
from btb_suite._jit.simd import (
    LANES,
    broadcast_scalar,
    load_lanes,
    offset_pointer,
    store_lanes,
)
from btb_suite._jit.struct import Doubles
from btb_suite._jit.vectors import add_scaled, copy_vector, scale_vector
from btb_suite._landscape.placement import Raft, get_point


@inline
def _overlaps_earlier_ball(raft: Raft, i: int, sibling: int) -> bool:
    """Return whether ball `i` overlaps an earlier ball, testing the block of `sibling` first.

    `scratch` holds the earlier centres in blocks of 16, coordinate by coordinate.
    """
    x, reach = get_point(raft, i), raft.radii[i] + raft.separation / 2
    block_start = initial_start = sibling & -LANES
    while True:
        block = offset_pointer(raft.scratch, block_start * raft.n)
        min_distances = load_lanes(raft.radii, block_start) + reach
        min_squares = min_distances * min_distances
        overlap_mask = (1 << (i - block_start if i - block_start < LANES else LANES)) - 1
        sums = broadcast_scalar(0.0)
        d = 0
        while overlap_mask and d < raft.n:
            stop = d + 32 if d + 32 < raft.n else raft.n
            while d < stop:
                difference = load_lanes(block, d * LANES) - x[d]
                sums += difference * difference
                d += 1
            overlap_mask &= sums < min_squares
        if overlap_mask:
            return True
        block_start = block_start + LANES if block_start + LANES < i else 0
        if block_start == initial_start:
            return False


@nogil_kernel
def arrange_bubble(raft: Raft) -> None:
    """Section 5 of the paper: each ball touches a random earlier one, in a random direction."""
    n, width = raft.n, raft.width
    scale_vector(get_point(raft, 0), 0.0, width)
    used_count = random.DIRECTION_BATCH_SIZE
    for i in range(raft.count):
        x, is_placed = get_point(raft, i), i == 0
        while not is_placed:
            if used_count == random.DIRECTION_BATCH_SIZE:
                store_lanes(raft.words, 0, random.draw_words(raft.stream))
                random.draw_directions(
                    raft.stream, raft.directions, random.DIRECTION_BATCH_SIZE, n, width
                )
                used_count = 0
            sibling = random.scale_word(raft.words[used_count], i)
            length = raft.radii[sibling] + raft.radii[i] + raft.separation
            add_scaled(
                x,
                get_point(raft, sibling),
                length,
                offset_pointer(raft.directions, used_count * width),
                width,
            )
            used_count += 1
            is_placed = not _overlaps_earlier_ball(raft, i, sibling)
        for d in range(n):
            raft.scratch[(i & -LANES) * n + d * LANES + (i & (LANES - 1))] = x[d]


@inline
def _get_axis(raft: Raft, i: int) -> Doubles:
    return offset_pointer(raft.scratch, i * raft.width)


@nogil_kernel
def _draw_axes(raft: Raft, count: int) -> None:
    random.draw_orthonormal_rows(raft.stream, raft.scratch, count, raft.n, raft.width)


@inline
def _get_edge_length(raft: Raft) -> float:
    return 2 * raft.radii[0] + raft.separation


@nogil_kernel
def _compute_hypercube_vertices(raft: Raft) -> None:
    scale_vector(get_point(raft, 0), 0.0, raft.width)
    axis = 0
    for i in range(1, raft.count):
        axis += i >> (axis + 1)  # the highest bit of i
        neighbour = get_point(raft, i - (1 << axis))
        add_scaled(
            get_point(raft, i), neighbour, _get_edge_length(raft), _get_axis(raft, axis), raft.width
        )


def arrange_hypercube(raft: Raft) -> None:
    """Vertex i has the bits of i as coordinates, so lower-dimensional faces are filled first."""
    _draw_axes(raft, (raft.count - 1).bit_length())
    _compute_hypercube_vertices(raft)


@nogil_kernel
def _compute_orthoplex_vertices(raft: Raft) -> None:
    for i in range(raft.count):
        axis, sign = (i & 1, 1 - (i & 2)) if i < 4 else (i >> 1, 1 - 2 * (i & 1))
        copy_vector(get_point(raft, i), _get_axis(raft, axis), raft.width)
        scale_vector(get_point(raft, i), sign * _get_edge_length(raft) / math.sqrt(2.0), raft.width)


def arrange_orthoplex(raft: Raft) -> None:
    """The vertex order is e1, e2, -e1, -e2, e3, -e3, e4, ...; opposite vertices do not touch."""
    _draw_axes(raft, max(2, (raft.count + 1) // 2))
    _compute_orthoplex_vertices(raft)


@nogil_kernel
def _compute_simplex_vertices(raft: Raft) -> None:
    mean, width = raft.directions, raft.width
    scale_vector(get_point(raft, 0), 0.0, width)
    copy_vector(mean, get_point(raft, 0), width)
    for i in range(1, raft.count):
        height = _get_edge_length(raft) * math.sqrt((i + 1) / (2 * i))
        add_scaled(get_point(raft, i), mean, height, _get_axis(raft, i - 1), width)
        add_scaled(mean, mean, height / (i + 1), _get_axis(raft, i - 1), width)


def arrange_simplex(raft: Raft) -> None:
    """Each vertex is offset from the mean of the earlier ones along a new axis, and touches all."""
    _draw_axes(raft, raft.count - 1)
    _compute_simplex_vertices(raft)


FORMATIONS: dict[str, Callable[[Raft], None]] = {
    "bubble": arrange_bubble,
    "hypercube": arrange_hypercube,
    "orthoplex": arrange_orthoplex,
    "simplex": arrange_simplex,
}

"""A raft (the children of one funnel, arranged by a formation) and its offset in the funnel."""

import math

import numpy as np

from btb_suite._classes.limits import SEPARATION
from btb_suite._jit import random
from btb_suite._jit.kernel import Kernel, inline
from btb_suite._jit.simd import (
    LANES,
    get_padded_length,
    load_lanes,
    offset_pointer,
    store_lanes,
)
from btb_suite._jit.struct import Doubles, Integers, Struct, Words, struct
from btb_suite._jit.vectors import add_scaled, compute_distance, compute_dot, scale_vector
from btb_suite._landscape.tree import Tree, get_centre

PLACED, TOO_WIDE, COVERS_CENTRE = 0, 1, 2  # results of `position_raft`


@struct
class Raft(Struct):
    """Working memory, reused for each funnel. A formation sets `points` from `radii`."""

    n: int
    width: int
    separation: float
    funnel: int
    count: int
    stream: Words
    regions: Integers  # the children, in placement order
    radii: Doubles
    points: Doubles  # rows
    scratch: Doubles  # two rows more than `points`
    directions: Doubles  # a batch of rows
    words: Words
    shift: Doubles  # a row

    def __init__(self, tree: Tree) -> None:
        super().__init__(n=tree.n, width=tree.width, separation=SEPARATION * tree.side)
        capacity = get_padded_length(max(tree.funnel_sizes))
        self.allocate(
            stream=random.STREAM_SIZE,
            regions=capacity,
            radii=capacity,
            points=capacity * tree.width,
            scratch=(capacity + 2) * tree.width,
            directions=random.DIRECTION_BATCH_SIZE * tree.width,
            words=LANES,
            shift=tree.width,
        )


@inline
def get_point(raft: Raft, i: int) -> Doubles:
    return offset_pointer(raft.points, i * raft.width)


@Kernel
def begin_funnel(raft: Raft, tree: Tree, funnel: int, seed: int, instance: int) -> None:
    """Select `funnel`, and seed its stream."""
    raft.funnel, raft.count = funnel, tree.child_counts[funnel]
    random.seed_stream(raft.stream, random.RAFT_STREAM, seed, instance, raft.n, funnel)


@Kernel
def shuffle_children(raft: Raft, tree: Tree) -> None:
    """Put the children in a random order."""
    for i in range(raft.count):
        j = random.draw_shuffle_index(raft.stream, raft.words, i)
        raft.regions[i] = raft.regions[j]
        raft.regions[j] = tree.children[tree.child_starts[raft.funnel] + i]
    for i in range(raft.count):
        raft.radii[i] = tree.radii[raft.regions[i]]


@inline
def _draw_shift_in_box(raft: Raft, side: float) -> bool:
    """Draw each coordinate of `shift` from its feasible part of [-side / 4, side / 4]."""
    for d in range(0, raft.width, LANES):
        store_lanes(raft.scratch, d, random.draw_uniforms(raft.stream))
    for d in range(raft.n):
        low, high = -side / 4, side / 4
        for i in range(raft.count):
            limit, x = side / 2 - raft.radii[i] - raft.separation, get_point(raft, i)[d]
            low = -limit - x if -limit - x > low else low
            high = limit - x if limit - x < high else high
        if not low < high:
            return False
        raft.shift[d] = low + (high - low) * raft.scratch[d]
    return True


@inline
def _draw_shift_in_ball(raft: Raft, radius: float) -> bool:
    """Draw the direction of `shift`, then its length from the feasible interval."""
    direction = raft.directions
    random.draw_directions(raft.stream, direction, 2, raft.n, raft.width)
    store_lanes(raft.scratch, 0, random.draw_uniforms(raft.stream))
    low, high = 0.0, radius
    for i in range(raft.count):
        # The child fits while |c + t direction| <= limit: between the roots of a quadratic in t.
        c, limit = get_point(raft, i), radius - raft.radii[i] - raft.separation
        projection = compute_dot(c, direction, raft.width)
        discriminant = projection * projection + limit * limit - compute_dot(c, c, raft.width)
        if not discriminant > 0:
            return False
        root = math.sqrt(discriminant)
        low = -root - projection if -root - projection > low else low
        high = root - projection if root - projection < high else high
    for d in range(0, raft.width, LANES):
        store_lanes(
            raft.shift, d, load_lanes(direction, d) * (low + (high - low) * raft.scratch[0])
        )
    return low < high


@Kernel
def position_raft(raft: Raft, tree: Tree) -> int:
    """Move the raft into its funnel at a random offset, and set the slopes that depend on it."""
    width, funnel, mean = raft.width, raft.funnel, raft.shift
    scale_vector(mean, 0.0, width)
    for i in range(raft.count):
        add_scaled(mean, mean, 1.0, get_point(raft, i), width)
    for i in range(raft.count):
        add_scaled(get_point(raft, i), get_point(raft, i), -1 / raft.count, mean, width)
    scale_vector(mean, 0.0, width)
    radius = tree.radii[funnel]
    if not (_draw_shift_in_ball(raft, radius) if funnel else _draw_shift_in_box(raft, tree.side)):
        return TOO_WIDE
    add_scaled(raft.shift, raft.shift, 1.0, get_centre(tree, funnel), width)
    gap = math.inf
    for i in range(raft.count):
        child = raft.regions[i]
        add_scaled(get_centre(tree, child), get_point(raft, i), 1.0, raft.shift, width)
        child_gap = (
            compute_distance(get_centre(tree, child), get_centre(tree, funnel), width)
            - raft.radii[i]
        )
        gap = child_gap if child_gap < gap else gap
        if tree.child_counts[child] == 0:
            tree.slopes[child] = (tree.depths[funnel] - tree.depths[child]) / raft.radii[i]
    if funnel:
        tree.slopes[funnel] = (tree.depths[tree.parents[funnel]] - tree.depths[funnel]) / (
            radius + gap
        )
    return PLACED if gap > raft.separation else COVERS_CENTRE


def apply_offset(raft: Raft, tree: Tree, offset: float, seed: int, instance: int) -> int:
    """Move the raft of the box from the origin (`offset` 0) towards a random corner (1)."""
    points = tree.get_rows(raft.points)[: raft.count]  # centred by `position_raft`
    limits = (tree.side / 2 - raft.radii[: raft.count] - raft.separation)[:, None]
    low, high = (-limits - points).max(axis=0), (limits - points).min(axis=0)
    if (low > 0).any() or (high < 0).any():
        return TOO_WIDE
    uniforms = random.draw_uniform_array(tree.n, random.OFFSET_STREAM, seed, instance, tree.n)
    corner = np.where(uniforms < 0.5, low, high)
    tree.get_centres()[raft.regions[: raft.count]] = points + offset * corner
    return PLACED

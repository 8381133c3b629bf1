"""Saddles and attractors. Both follow from the geometry, whatever the formation and the shapes."""

import math

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes.limits import CONTACT_TOLERANCE
from btb_suite._jit.kernel import Indices, Matrix, nogil_kernel
from btb_suite._jit.simd import allocate_stack, offset_pointer
from btb_suite._jit.vectors import add_scaled, compute_distance
from btb_suite._landscape.evaluation import read_matrix_row
from btb_suite._landscape.shortlist import find_nearest_child
from btb_suite._landscape.tree import MAX_WIDTH, NO_REGION, Tree, get_centre


def find_touching_pairs(tree: Tree) -> NDArray[np.int64]:
    """Return the pairs of siblings that share a saddle, with shape (k, 2)."""
    pairs, max_gap = np.empty(4 * tree.region_count, np.int64), CONTACT_TOLERANCE * tree.side
    required_size = _find_close_pairs(tree, max_gap, pairs)
    if required_size > pairs.size:
        pairs = np.empty(required_size, np.int64)
        _find_close_pairs(tree, max_gap, pairs)
    return pairs[:required_size].reshape(-1, 2)


def find_first_overlap(tree: Tree) -> NDArray[np.int64] | None:
    """Return the first pair of siblings that overlap, or None."""
    pair = np.empty(2, np.int64)
    return pair if _find_close_pairs(tree, 0.0, pair) else None


def compute_saddle_points(tree: Tree, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the midpoint of the gap between each of `pairs`."""
    first, second = pairs.T
    centres = tree.get_centres()
    points = centres[second] - centres[first]
    distances = np.sqrt(sum(column * column for column in points.T))  # a fixed order of summation
    points *= ((distances + (tree.radii[first] - tree.radii[second])) / (2 * distances))[:, None]
    points += centres[first]
    return points


@nogil_kernel
def _find_close_pairs(tree: Tree, max_gap: float, out: Indices) -> int:
    """Write siblings closer than `max_gap` to `out` while they fit; return the size for all."""
    size = 0
    for funnel in range(tree.region_count):
        children = offset_pointer(tree.children, tree.child_starts[funnel])
        for i in range(tree.child_counts[funnel]):
            for j in range(i + 1, tree.child_counts[funnel]):
                a, b = children[i], children[j]
                distance = compute_distance(get_centre(tree, a), get_centre(tree, b), tree.width)
                if distance - tree.radii[a] - tree.radii[b] < max_gap:
                    if size < out.size:
                        out[size], out[size + 1] = a, b
                    size += 2
    return size


@nogil_kernel
def find_attractors(tree: Tree, points: Matrix, out: Indices) -> None:
    """Write the basin in which steepest descent from each row of `points` ends to `out`.

    In a funnel, descent follows the straight line to the surface of the nearest child.
    """
    x = allocate_stack(MAX_WIDTH, np.float64)
    for i in range(points.shape[0]):
        read_matrix_row(x, points, i)
        region = 0
        while tree.child_counts[region] > 0:
            region, distance, _ = find_nearest_child(tree, region, x)
            if not distance < math.inf:
                region = NO_REGION
                break
            if distance > tree.radii[region] and tree.child_counts[region] > 0:
                centre = get_centre(tree, region)
                add_scaled(x, x, -1.0, centre, tree.width)
                add_scaled(x, centre, tree.radii[region] / distance, x, tree.width)
        out[i] = region

"""Checks that an imported tree has the minima, saddles and regions that it states."""

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import limits
from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._classes.validation import check_bounds, check_shape_resolution
from btb_suite._landscape import topology
from btb_suite._landscape.tree import Tree
from btb_suite._validation import InputError

_TOLERANCE = 1e-9  # relative


def validate_tree(tree: Tree) -> None:
    """Raise `InputError` unless `tree` is a barrier tree function."""
    _validate_geometry(tree)
    if tree.shape_address:
        _validate_shapes(tree)


def _validate_geometry(tree: Tree) -> None:
    all_centres = tree.get_centres()
    if all_centres[0].any() or tree.radii[0] != tree.side / 2 or tree.slopes[0] <= 0:
        raise InputError("the box must have its centre at 0, radius side / 2 and a positive slope")
    parents, centres, radii = tree.parents[1:], all_centres[1:], tree.radii[1:]
    drops = tree.depths[parents] - tree.depths[1:]
    distances = np.linalg.norm(centres - all_centres[parents], axis=1)
    extents = np.where(parents, distances, abs(centres).max(axis=1)) + radii
    min_radius = limits.MIN_RADIUS * tree.side
    is_too_small = radii < min_radius * (1 - _TOLERANCE)
    _reject_regions(is_too_small, "radii", f"has a radius below {min_radius:g}")
    _reject_regions(drops <= 0, "depths", "is not deeper than its parent")
    _reject_regions(extents > tree.radii[parents], "centres", "does not lie inside its parent")
    _reject_regions((distances <= radii) & (parents > 0), "centres", "covers its parent's centre")

    gaps = np.where(tree.child_counts, np.inf, 0.0)
    np.minimum.at(gaps, parents, distances - radii)
    expected = drops / (radii + gaps[1:])
    # Scaling to another side rounds the coordinates, and with them the gap of a small funnel.
    tolerances = _TOLERANCE + np.where(gaps[1:] > 0, limits.SEPARATION * tree.side / radii, 0)
    is_wrong = abs(tree.slopes[1:] - expected) > tolerances * expected
    if is_wrong.any():
        index = int(is_wrong.argmax())
        raise InputError(
            f"region {index + 1}: slope is {tree.slopes[index + 1]}, expected {expected[index]} "
            "from its depth and radius",
            "slopes",
        )
    if (pair := topology.find_first_overlap(tree)) is not None:
        raise InputError(f"regions {pair[0]} and {pair[1]} overlap", "centres")


def _validate_shapes(tree: Tree) -> None:
    is_shaped = (tree.exponents != 1) | (tree.conditions != 1) | (tree.is_rotated != 0)
    for region in np.flatnonzero(is_shaped).tolist():
        with prefix_errors(f"region {region}"):
            _validate_basin_shape(tree, region)
    if tree.rotation_columns.size:
        columns = tree.get_rows(tree.rotation_columns)[: tree.n]
        if abs(columns @ columns.T - np.eye(tree.n)).max() > _TOLERANCE:
            raise InputError("rotation must be an orthogonal matrix", "rotation")


def _validate_basin_shape(tree: Tree, region: int) -> None:
    if tree.child_counts[region]:
        raise InputError("a funnel must have exponent 1 and condition 1, and not be rotated")
    exponent, condition = float(tree.exponents[region]), float(tree.conditions[region])
    check_bounds("exponent", (exponent, exponent))
    check_bounds("condition", (condition, condition))
    depth, radius = float(tree.depths[region]), float(tree.radii[region]) * (1 + _TOLERANCE)
    drop = float(tree.depths[tree.parents[region]]) - depth
    check_shape_resolution(exponent, condition, depth, drop, radius, tree.side)
    if condition != 1:
        scales = np.sort(tree.get_rows(tree.axis_scales)[region])
        expected = condition ** np.linspace(-0.5, 0, tree.n)
        if (abs(scales - expected) > _TOLERANCE * expected).any():
            message = f"axis_scales do not match the condition {condition!r}"
            raise InputError(message, "axis_scales")


def _reject_regions(is_invalid: NDArray[np.bool_], key: str, description: str) -> None:
    """Raise for the first invalid region. `is_invalid` starts at region 1."""
    if is_invalid.any():
        raise InputError(f"region {is_invalid.argmax() + 1} {description}", key)

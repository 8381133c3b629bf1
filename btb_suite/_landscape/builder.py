"""Builds an instance of a function class."""

import functools
from typing import Any, NamedTuple

import numpy as np

from btb_suite._classes.function_class import FunctionClass
from btb_suite._classes.registry import check_dimension
from btb_suite._jit import random
from btb_suite._landscape import placement
from btb_suite._landscape.formations import FORMATIONS
from btb_suite._landscape.landscape import Landscape
from btb_suite._landscape.placement import Raft
from btb_suite._landscape.shapes import draw_shapes
from btb_suite._landscape.tree import Tree
from btb_suite._validation import InputError

# With `offset`, the outer raft may cover the origin. Draws that do so are still rejected this many
# times, so that the raft is that of the same instance without `offset` whenever possible.
_PAIRED_ATTEMPT_COUNT = 32

# The attributes that a run's record needs, and that vary between instances of a family only.
_SHARED_ATTRIBUTES = "f_opt", "is_basin", "optimal_regions", "chance"


class _Template(NamedTuple):
    """What the instances of a class share in one dimension. The first one fills `attributes`."""

    tree: Tree
    attributes: dict[str, Any]


@functools.lru_cache(4)  # instances of one class are usually built in sequence
def _create_template(function: FunctionClass, n: int) -> _Template:
    check_dimension(function, n)
    tree = Tree(function.region_table.parents, n, function.side)
    tree.noise = function.noise
    return _Template(tree, {})


def build_landscape(
    function: FunctionClass, instance: int, n: int, side: float | None = None
) -> Landscape:
    """Draw the ranges, then a raft for each funnel from the box inwards, then the basin shapes."""
    table, template = function.region_table, _create_template(function, n)
    tree = template.tree.copy_topology()
    tree.depths[:], tree.radii[:] = table.depth_bounds[:, 0], table.radius_bounds[:, 0]
    if function.is_family:
        bounds = np.stack([table.depth_bounds, table.radius_bounds], axis=1)
        keys = random.RANGES_STREAM, function.seed, instance, n
        tree.depths[:], tree.radii[:] = random.draw_in_bounds(bounds, *keys).T
    tree.slopes[0] = function.slope
    raft = Raft(tree)
    for funnel in table.formations:
        _position_children(raft, tree, function, instance, funnel)
    draw_shapes(tree, function, instance)
    if side is not None and side != tree.side:
        _scale_tree(tree, side)
    landscape = Landscape(function.name, instance, tree)
    if template.attributes:
        vars(landscape).update(template.attributes)
    elif not function.is_family:
        template.attributes.update({name: getattr(landscape, name) for name in _SHARED_ATTRIBUTES})
    return landscape


def _position_children(
    raft: Raft, tree: Tree, function: FunctionClass, instance: int, funnel: int
) -> None:
    """Draw rafts for `funnel` until one fits."""
    table = function.region_table
    arrange_raft = FORMATIONS[table.formations[funnel]]
    offset = function.offset if funnel == 0 else None
    placement.begin_funnel(raft, tree, funnel, function.seed, instance)
    # About one second at most. Raising the limit would not change any instance that builds.
    max_attempts = min(max(400_000_000 // ((raft.count + 4) ** 2 * raft.width), 3), 20_000)
    paired_attempts = min(_PAIRED_ATTEMPT_COUNT, max_attempts - 1)
    for attempt in range(max_attempts):
        placement.shuffle_children(raft, tree)
        arrange_raft(raft)
        status = placement.position_raft(raft, tree)
        if offset is not None and status == placement.COVERS_CENTRE and attempt >= paired_attempts:
            status = placement.PLACED
        if offset is not None and status == placement.PLACED:
            status = placement.apply_offset(raft, tree, offset, function.seed, instance)
        if status == placement.PLACED:
            return
    cause = "does not fit" if status == placement.TOO_WIDE else "covers the centre"
    raise InputError(
        f"{function.origin}: {table.funnel_labels[funnel]} has no room for its children "
        f"({raft.count:,}) in {tree.n} dimensions (instance {instance}): after {max_attempts:,} "
        f"draws, the raft still {cause}. Reduce the radius or the count of the children"
    )


def _scale_tree(tree: Tree, side: float) -> None:
    """Scale all lengths so that the box has this `side`. Values at corresponding points remain."""
    factor = side / tree.side
    tree.centres *= factor
    tree.radii *= factor
    tree.slopes /= factor
    tree.side, tree.radii[0] = side, side / 2

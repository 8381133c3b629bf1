"""`Tree`, the struct through which kernels read a landscape."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from btb_suite._jit.kernel import inline
from btb_suite._jit.simd import get_padded_length, offset_pointer
from btb_suite._jit.struct import Doubles, Integers, Singles, Struct, struct

MAX_WIDTH = 1024  # the size of a row on a kernel's stack
NO_REGION = -1  # the region of a point that contains a NaN


@struct
class Tree(Struct):
    """The geometry of a landscape. Arrays are indexed by region, in pre-order, unless noted.

    Attributes:
        funnel_sizes: The number of children of each funnel, for Python only.
    """

    n: int
    width: int  # n, padded to a multiple of 16
    region_count: int
    side: float
    noise: float
    centres: Doubles  # rows
    radii: Doubles
    depths: Doubles
    slopes: Doubles
    parents: Integers
    child_counts: Integers  # region j has the children children[child_starts[j]:][:child_counts[j]]
    child_starts: Integers
    children: Integers

    # Basin shapes: see shapes.py. The arrays exist only if `shape_address` is not 0.
    exponents: Doubles
    conditions: Doubles
    is_rotated: Integers
    axis_scales: Doubles  # rows; empty if every condition is 1
    rotation_columns: Doubles  # n rows, the transpose of R; empty if no basin is rotated
    shape_address: int  # of `evaluate_shaped_basin`, or 0 if every basin is a cone

    # Shortlists: see shortlist.py. The last five arrays are indexed by shortlist.
    shortlist_indices: Integers
    shortlist_origins: Doubles  # rows
    shortlist_scales: Doubles
    shortlist_radius_bounds: Doubles  # pairs: the children's minimum and maximum scaled radius
    shortlist_starts: Integers  # in `shortlist_table`
    shortlist_table: Singles

    def __init__(self, parents: NDArray[np.int64], n: int, side: float) -> None:
        """Allocate a tree of cones. The caller sets its centres, radii, depths and slopes."""
        region_count, width = len(parents), get_padded_length(n)
        assert width <= MAX_WIDTH
        super().__init__(n=n, width=width, region_count=region_count, side=side)
        self._allocate_geometry()
        self.allocate(
            parents=region_count,
            child_counts=region_count,
            child_starts=region_count,
            children=region_count - 1,
        )
        child_counts = np.bincount(parents[1:], minlength=region_count)
        self.parents[:] = parents
        self.child_counts[:] = child_counts
        self.child_starts[:] = child_counts.cumsum() - child_counts
        self.children[:] = parents[1:].argsort(kind="stable") + 1
        self.funnel_sizes: list[int] = child_counts[child_counts > 0].tolist()

    def _allocate_geometry(self) -> None:
        count = self.region_count
        self.allocate(centres=count * self.width, radii=count, depths=count, slopes=count)

    def copy_topology(self) -> Self:
        """Return a tree like a newly allocated one, which shares the arrays of the topology.

        This tree must have no shapes and no shortlists.
        """
        tree = type(self).from_buffer_copy(self)
        vars(tree).update(vars(self))
        tree._allocate_geometry()
        return tree

    def get_rows(self, field: Doubles) -> NDArray[np.float64]:
        """Return a view of a field of padded rows, with shape (rows, n)."""
        return field.reshape(-1, self.width)[:, : self.n]

    def get_centres(self) -> NDArray[np.float64]:
        """Return a view of the centres, with shape (regions, n)."""
        return self.get_rows(self.centres)

    def get_children(self, funnel: int) -> NDArray[np.int64]:
        start = self.child_starts[funnel]
        return self.children[start : start + self.child_counts[funnel]]


@inline
def get_centre(tree: Tree, region: int) -> Doubles:
    return offset_pointer(tree.centres, region * tree.width)

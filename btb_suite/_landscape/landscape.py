"""A landscape: one instance of a class, in one dimension."""

import os
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._landscape import evaluation, sampling, serialisation, topology, validation
from btb_suite._landscape.points import DOUBLE, as_points
from btb_suite._landscape.serialisation import InstanceData
from btb_suite._landscape.shapes import allocate_shapes
from btb_suite._landscape.shortlist import build_shortlists
from btb_suite._landscape.tree import Tree
from btb_suite._validation import MAX_SEED, check_integer, create_value_error

_NO_VALUES, _NO_REGIONS = np.empty(0), np.empty(0, np.int64)
# Coordinates in one kernel call. This bounds the memory of a cast, and the delay of Ctrl-C.
_MAX_BATCH_COORDINATES = 2**20
_MAX_SAMPLE_COORDINATES = 250_000_000
_MAX_ATTRACTION_SAMPLES = 1_000_000_000


def _copy_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy that cannot be made writeable."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@lru_cache(16)  # every run of an experiment needs the same two
def _create_corner(dimension: int, coordinate: float) -> NDArray[np.float64]:
    return _copy_read_only(np.full(dimension, coordinate))


def _create_tree(data: InstanceData) -> Tree:
    tree = Tree(data.parents, data.centres.shape[1], data.side)
    tree.noise = data.noise
    tree.get_centres()[:] = data.centres
    tree.radii[:], tree.depths[:], tree.slopes[:] = data.radii, data.depths, data.slopes
    if not data.has_shapes:
        return tree
    allocate_shapes(tree, data.exponents, data.conditions, data.is_rotated)
    if data.axis_scales is not None:
        tree.get_rows(tree.axis_scales)[:] = data.axis_scales
    if data.rotation is not None:
        tree.get_rows(tree.rotation_columns)[: tree.n] = data.rotation.T
    return tree


class Landscape:
    """A barrier tree function. It is immutable, picklable and thread-safe.

    `btb.landscape` builds one. Arrays are read-only and have a row for each region, in pre-order.
    Region 0 is the box, whose radius is given as half its side.

    Attributes:
        name: The name of the function class.
        instance: The instance number.
        dimension: The number of variables, n.
        side: The box is [-side / 2, side / 2]^n.
        noise: The standard deviation of the noise that a problem adds. A landscape is exact.
    """

    name: str
    instance: int
    dimension: int
    side: float
    noise: float
    tree: Tree  # for kernels

    def __init__(self, name: str, instance: int, tree: Tree) -> None:
        build_shortlists(tree)
        vars(self).update(
            name=name,
            instance=instance,
            dimension=tree.n,
            side=tree.side,
            noise=tree.noise,
            tree=tree,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the landscape that `save` wrote to `path`. A damaged file raises `InputError`."""
        with prefix_errors(os.fspath(path)):
            data = serialisation.read_instance(Path(path))
            tree = _create_tree(data)
            validation.validate_tree(tree)
        return cls(data.name, data.instance, tree)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the landscape to `path` as exact JSON. A different existing file is an error."""
        with prefix_errors(os.fspath(path)):
            serialisation.write_instance(self._get_data(), Path(path))

    @classmethod
    def _from_data(cls, data: InstanceData) -> Self:
        """Build a landscape from `data` without validation."""
        return cls(data.name, data.instance, _create_tree(data))

    def _get_data(self) -> InstanceData:
        return InstanceData(*(getattr(self, field) for field in InstanceData._fields))

    # Each kernel is loaded on first use. An instance attribute is the fastest way to reach it.
    @cached_property
    def _compute_value(self) -> Callable[[Tree, object], float]:
        return evaluation.compute_value_at.entry

    @cached_property
    def _find_region(self) -> Callable[[Tree, object], int]:
        return evaluation.find_region_at.entry

    def __call__(self, x: ArrayLike) -> Any:
        """Return the value at a point `x` of shape (n,), or the values at the rows of (m, n)."""
        f = self._compute_value(self.tree, x)
        if f == f:
            return f
        points = as_points(x, self.dimension)
        if points.ndim == 1:
            return self._compute_value(self.tree, points.astype(DOUBLE))
        values = np.empty(len(points))
        self._call_in_batches(evaluation.evaluate_batch.entry, points, values, _NO_REGIONS)
        return values

    def region(self, x: ArrayLike) -> Any:
        """Return the innermost region that contains the point `x`, or each of its rows.

        A ball is open: its surface belongs to its parent. A point outside the box is in region 0,
        and a point with a NaN in region -1.
        """
        region = self._find_region(self.tree, x)
        if region >= 0:
            return region
        points = as_points(x, self.dimension)
        if points.ndim == 1:
            return self._find_region(self.tree, points.astype(DOUBLE))
        regions = np.empty(len(points), np.int64)
        self._call_in_batches(evaluation.evaluate_batch.entry, points, _NO_VALUES, regions)
        return regions

    def find_attractor(self, x: ArrayLike) -> Any:
        """Return the basin in which steepest descent from `x` ends.

        Args:
            x: A point of shape (n,), or points of shape (m, n).

        Returns:
            The basin's region, or an array of m regions. It is -1 for a point that is not finite.
        """
        points = as_points(x, self.dimension)
        rows = points.reshape(-1, self.dimension)
        basins = np.empty(len(rows), np.int64)
        self._call_in_batches(topology.find_attractors.entry, rows, basins)
        return basins.item() if points.ndim == 1 else basins

    def estimate_attraction(self, sample_count: int = 10_000, seed: int = 0) -> NDArray[np.float64]:
        """Estimate, for each region, the share of the box from which steepest descent ends in it.

        The shares of the basins sum to 1, and a funnel's is the sum of its children's.

        Args:
            sample_count: The number of uniform starting points. The standard error of a share is
                at most 0.5 / sqrt(sample_count).
            seed: The seed of the starting points.
        """
        sample_count = check_integer("sample_count", sample_count, 1, _MAX_ATTRACTION_SAMPLES)
        batches = sampling.generate_batches(self.tree, 0, check_integer("seed", seed, 0, MAX_SEED))
        counts = np.zeros(self.tree.region_count, np.int64)
        remaining_count = sample_count
        while remaining_count:
            points = next(batches)[:remaining_count]
            np.add.at(counts, self.find_attractor(points), 1)
            remaining_count -= len(points)
        for funnel in np.flatnonzero(~self.is_basin)[::-1]:
            counts[funnel] = counts[self.tree.get_children(funnel)].sum()
        return counts / sample_count

    def sample_region(self, region: int, count: int, seed: int = 0) -> NDArray[np.float64]:
        """Return `count` uniform points whose innermost region is `region`, with shape (count, n).

        Args:
            region: A region index. The points of a funnel, or the box, are outside its children.
            count: The number of points. A larger count extends the sample of a smaller one.
            seed: The seed of the points.
        """
        region = check_integer("region", region, 0, self.tree.region_count - 1)
        count = check_integer("count", count, 0, _MAX_SAMPLE_COORDINATES // self.dimension)
        seed = check_integer("seed", seed, 0, MAX_SEED)
        batches = sampling.generate_batches(self.tree, region, seed)
        sample, start = np.empty((count, self.dimension)), 0
        while start < count:
            points = next(batches)
            accepted = points[self.region(points) == region][: count - start]
            sample[start : start + len(accepted)] = accepted
            start += len(accepted)
        return sample

    def _call_in_batches(
        self, kernel: Callable[..., None], points: NDArray[Any], *outputs: NDArray[Any]
    ) -> None:
        """Call `kernel(tree, points, *outputs)` on slices of bounded size."""
        if points.size <= _MAX_BATCH_COORDINATES:
            kernel(self.tree, points if points.dtype is DOUBLE else points.astype(DOUBLE), *outputs)
            return
        batch_size = _MAX_BATCH_COORDINATES // self.dimension
        for start in range(0, len(points), batch_size):
            rows = slice(start, start + batch_size)
            self._call_in_batches(kernel, points[rows], *(output[rows] for output in outputs))

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        """The centre of each region, of shape (regions, n)."""
        return _copy_read_only(self.tree.get_centres())

    @cached_property
    def radii(self) -> NDArray[np.float64]:
        """The radius of each region."""
        return _copy_read_only(self.tree.radii)

    @cached_property
    def depths(self) -> NDArray[np.float64]:
        """A basin's minimum value, or the value at a funnel's saddles."""
        return _copy_read_only(self.tree.depths)

    @cached_property
    def slopes(self) -> NDArray[np.float64]:
        """The m of equations 1 and 2."""
        return _copy_read_only(self.tree.slopes)

    @cached_property
    def exponents(self) -> NDArray[np.float64]:
        """The exponent of each basin; 1 for a cone and for a funnel."""
        return _copy_read_only(self._get_shape_field("exponents", 1.0))

    @cached_property
    def conditions(self) -> NDArray[np.float64]:
        """The condition number of each basin; 1 for a cone and for a funnel."""
        return _copy_read_only(self._get_shape_field("conditions", 1.0))

    @cached_property
    def is_rotated(self) -> NDArray[np.bool_]:
        """True for a basin whose axes are the rows of `rotation`."""
        return _copy_read_only(self._get_shape_field("is_rotated", 0) != 0)

    @cached_property
    def axis_scales(self) -> NDArray[np.float64] | None:
        """The diagonal of each region's S, of shape (regions, n); None if all conditions are 1."""
        if (self.conditions == 1).all():
            return None
        return _copy_read_only(self.tree.get_rows(self.tree.axis_scales))

    @cached_property
    def rotation(self) -> NDArray[np.float64] | None:
        """The orthogonal matrix R, of shape (n, n); None if no basin is rotated."""
        if not self.is_rotated.any():
            return None
        return _copy_read_only(self.tree.get_rows(self.tree.rotation_columns)[: self.dimension].T)

    def _get_shape_field(self, name: str, cone_value: float) -> NDArray[Any]:
        if self.tree.shape_address:
            return getattr(self.tree, name)
        return np.full(self.tree.region_count, cone_value)

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """The funnel that contains each region; -1 for the box."""
        return _copy_read_only(self.tree.parents)

    @cached_property
    def is_basin(self) -> NDArray[np.bool_]:
        """True for a basin, False for a funnel."""
        return _copy_read_only(self.tree.child_counts == 0)

    @cached_property
    def f_opt(self) -> float:
        """The optimal value."""
        return float(self.tree.depths.min())

    @cached_property
    def optimal_regions(self) -> NDArray[np.int64]:
        """The basins whose depth is `f_opt`."""
        return _copy_read_only(np.flatnonzero(self.tree.depths == self.f_opt))

    @cached_property
    def chance(self) -> float:
        """The success rate of an optimiser that picks a basin at random."""
        return len(self.optimal_regions) / int(np.count_nonzero(self.is_basin))

    @cached_property
    def x_opt(self) -> NDArray[np.float64]:
        """The centre of the first optimal basin."""
        return _copy_read_only(self.tree.get_centres()[self.optimal_regions[0]])

    @cached_property
    def lower(self) -> NDArray[np.float64]:
        """The box's lower corner."""
        return _create_corner(self.dimension, -self.side / 2)

    @cached_property
    def upper(self) -> NDArray[np.float64]:
        """The box's upper corner."""
        return _create_corner(self.dimension, self.side / 2)

    @cached_property
    def saddle_pairs(self) -> NDArray[np.int64]:
        """The pairs of siblings that touch, of shape (k, 2)."""
        return _copy_read_only(topology.find_touching_pairs(self.tree))

    @cached_property
    def saddles(self) -> NDArray[np.float64]:
        """The points where `saddle_pairs` touch, of shape (k, n)."""
        return _copy_read_only(topology.compute_saddle_points(self.tree, self.saddle_pairs))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot change {name!r}: a Landscape is immutable")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_data, (self._get_data(),)

    def __repr__(self) -> str:
        return (
            f"<Landscape {self.name!r}, instance {self.instance}, dimension {self.dimension}: "
            f"{np.count_nonzero(self.is_basin):,} basins, f_opt = {self.f_opt!r}>"
        )

    def _repr_png_(self) -> bytes:
        """Return the picture that a notebook displays."""
        from btb_suite.plot._landscapes.overview import render_overview  # loads matplotlib

        return render_overview(self, format="png", dpi=80)


def check_landscape(land: object) -> None:
    """Raise `InputError` unless the argument `land` is a `Landscape`."""
    if not isinstance(land, Landscape):
        expected = "a landscape, such as btb.landscape('F1', dimension=2) or a problem's .landscape"
        raise create_value_error("land", expected, land)

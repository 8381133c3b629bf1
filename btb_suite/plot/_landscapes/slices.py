"""The intersection of a landscape with a line or a plane."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from btb_suite._landscape.landscape import Landscape
from btb_suite._landscape.serialisation import InstanceData
from btb_suite.plot._landscapes.geometry import Array, get_lineage


class Slice:
    """A line or a plane through `origin`, along the orthonormal rows of `axes`.

    Attributes:
        centres: The projection of each region's centre, in the coordinates of the slice.
        radii: The radius of each ball's intersection with the slice; NaN if it is empty.
    """

    def __init__(self, land: Landscape, origin: Array, axes: Array) -> None:
        self.land, self.origin, self.axes = land, origin, axes
        offsets = land.centres - origin
        self.centres = offsets @ axes.T
        offsets -= self.centres @ axes
        self._heights = np.linalg.norm(offsets, axis=1)  # of the centres above the slice
        squares = (land.radii - self._heights) * (land.radii + self._heights)
        self.radii = np.sqrt(np.where(squares > 0, squares, np.nan))
        self.radii[0] = np.nan  # the box is not a ball

    @classmethod
    def from_basins(cls, land: Landscape, basins: Sequence[int]) -> Self:
        """Return a plane through the centres of `basins`.

        Remaining degrees of freedom go to the flattest and steepest axes of the first basin, then
        to the centres of its funnels, then to the coordinate axes.
        """
        origin = land.centres[basins[0]]
        directions = [
            *land.centres[list(basins[1:])] - origin,
            *_get_extreme_axes(land, basins[0]),
            *land.centres[get_lineage(land, basins[0])[::-1]] - origin,
            *np.eye(2, land.dimension),
        ]
        axes = np.empty((0, land.dimension))
        for direction in directions:
            residual = direction - axes @ direction @ axes
            if len(axes) < 2 and np.linalg.norm(residual) > 1e-13 * np.linalg.norm(direction):
                residual -= axes @ residual @ axes  # removes the rounding errors of the first pass
                axes = np.vstack([axes, residual / np.linalg.norm(residual)])
        return cls(land, origin, axes)

    def project_points(self, points: Array) -> Array:
        return (points - self.origin) @ self.axes.T

    def compute_values(self, coordinates: Array) -> Array:
        """Return the function at (m, 2) `coordinates`, at a cost for each that is constant in n.

        The distance from a point of the plane to a centre depends only on the centre's projection
        and height. So a 3-D landscape with those as its centres has the same values in the plane.
        """
        points = np.column_stack([coordinates, np.zeros(len(coordinates))])
        reduced = Landscape._from_data(self._reduced_data)
        values = reduced(points)
        if self.land.axis_scales is None:
            return values
        regions = reduced.region(points)
        indices = np.flatnonzero(self.land.conditions[regions] != 1)
        indices = indices[regions[indices].argsort()]
        basins, starts = np.unique(regions[indices], return_index=True)
        for basin, rows in zip(basins, np.split(indices, starts)[1:], strict=True):
            values[rows] = self._reduce_basin(basin)(points[rows])
        return values

    @cached_property
    def _reduced_data(self) -> InstanceData:
        """The 3-D landscape, with every condition set to 1."""
        return self.land._get_data()._replace(
            centres=np.column_stack([self.centres, self._heights]),
            conditions=np.ones_like(self.radii),
            is_rotated=np.zeros(len(self.radii), bool),
            axis_scales=None,
            rotation=None,
        )

    def _reduce_basin(self, basin: int) -> Landscape:
        """Return a 3-D landscape of one basin that equals the ill-conditioned `basin` in the plane.

        In the plane, x - centre lies in the span of the two axes and the normal through the centre.
        The singular value decomposition of S R on that span gives the 3-D scales and rotation.
        """
        land = self.land
        assert land.axis_scales is not None
        normal = land.centres[basin] - self.origin - self.centres[basin] @ self.axes
        basis = np.vstack([self.axes, normal / (self._heights[basin] or 1)])
        if land.rotation is not None and land.is_rotated[basin]:
            basis = basis @ land.rotation.T
        transform = np.vstack([(basis * land.axis_scales[basin]).T, np.zeros(3)])  # 3 rows or more
        _, scales, rotation = np.linalg.svd(transform, full_matrices=False)
        data, rows = self._reduced_data, [land.parents[basin], basin]
        fields = "centres", "radii", "depths", "slopes", "exponents"
        return Landscape._from_data(
            data._replace(
                **{field: getattr(data, field)[rows] for field in fields},
                parents=np.array([-1, 0]),
                conditions=land.conditions[rows],
                is_rotated=np.array([False, True]),
                axis_scales=np.array([np.ones(3), scales]),
                rotation=rotation,
            )
        )

    def compute_box_polygon(self) -> Array:
        """Return the vertices, in order, of the intersection of the plane with the box."""
        from scipy.spatial import ConvexHull, HalfspaceIntersection  # slow to import

        normals, origin = self.axes.T, self.origin / self.land.side
        halfspaces = [np.column_stack([sign * normals, sign * origin - 0.5]) for sign in (1, -1)]
        vertices = HalfspaceIntersection(np.vstack(halfspaces), np.zeros(2)).intersections
        return vertices[ConvexHull(vertices).vertices] * self.land.side


def _get_extreme_axes(land: Landscape, basin: int) -> list[Array]:
    """Return the flattest and the steepest direction of `basin`, or none if it is isotropic."""
    if land.axis_scales is None or land.conditions[basin] == 1:
        return []
    axes = np.eye(land.dimension)
    if land.rotation is not None and land.is_rotated[basin]:
        axes = land.rotation
    return [axes[land.axis_scales[basin].argmin()], axes[land.axis_scales[basin].argmax()]]

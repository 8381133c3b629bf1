"""What the statistics need to know of a function class's regions."""

import functools
import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._classes.function_class import FunctionClass
from btb_suite._landscape.factory import landscape
from btb_suite._statistics.paired import Floats

_MAX_ATTRACTION_INSTANCES, _ATTRACTION_SAMPLE_COUNT = 64, 16_384
_MAX_ATTRACTION_COORDINATES = 1_000_000  # of all landscapes that one estimate builds


class Regions:
    """The regions of a class in one dimension. Each array has one element for each region."""

    def __init__(self, function_class: FunctionClass, dimension: int) -> None:
        self._function_class, self._dimension = function_class, dimension
        table = function_class.region_table
        min_depths, max_depths = table.depth_bounds.T
        self.parents, self.min_depths = table.parents, min_depths
        self.depths = np.where(min_depths == max_depths, min_depths, math.nan)
        self.is_basin = np.ones(len(self.parents), bool)
        self.is_basin[self.parents[1:]] = False
        self.can_be_optimal = self.is_basin & (min_depths <= max_depths.min())
        is_always_lowest = max_depths <= min_depths[self.can_be_optimal].min()
        self.is_always_optimal = self.can_be_optimal & (
            is_always_lowest | (self.can_be_optimal.sum() == 1)
        )
        self._optimal_regions: dict[int, NDArray[np.int64]] = {}
        self._attractions: dict[tuple[int, ...], Floats] = {}  # by instances

    def __len__(self) -> int:
        return len(self.parents)

    def build_frame(self) -> pd.DataFrame:
        """Return a row for each region. What differs between instances is missing."""
        kinds = np.where(self.is_basin, "basin", "funnel")
        kinds[0] = "box"
        is_undecided = self.can_be_optimal & ~self.is_always_optimal
        return pd.DataFrame(
            {
                "region": np.arange(len(self)),
                "kind": pd.Series(kinds, dtype="str"),
                "parent": self.parents,
                "depth": self.depths,
                "optimal": pd.Series(self.can_be_optimal, dtype="boolean").mask(is_undecided),
            }
        )

    @functools.cached_property
    def _fixed_optimal_regions(self) -> NDArray[np.int64] | None:
        """The optimal basins, or None if they depend on the instance."""
        is_fixed = np.array_equal(self.can_be_optimal, self.is_always_optimal)
        return np.flatnonzero(self.is_always_optimal) if is_fixed else None

    def find_optimal_regions(self, instance: int) -> NDArray[np.int64]:
        """Return the optimal basins of `instance`, which is built only if they depend on it."""
        if self._fixed_optimal_regions is not None:
            return self._fixed_optimal_regions
        if instance not in self._optimal_regions:
            land = landscape(self._function_class, instance, self._dimension)
            self._optimal_regions[instance] = np.array(land.optimal_regions)
        return self._optimal_regions[instance]

    def estimate_attraction(self, instances: list[int]) -> Floats:
        """Return each basin's share of attraction, averaged over the first of `instances`."""
        coordinate_count = len(self) * self._dimension
        if self._function_class.region_table.is_rotated.any():
            coordinate_count += self._dimension**2
        max_count = max(_MAX_ATTRACTION_COORDINATES // coordinate_count, 1)
        sampled = tuple(instances[: min(max_count, _MAX_ATTRACTION_INSTANCES)])
        if sampled not in self._attractions:
            self._attractions[sampled] = self._average_attraction(sampled)
        return self._attractions[sampled]

    def _average_attraction(self, instances: tuple[int, ...]) -> Floats:
        sample_count = _ATTRACTION_SAMPLE_COUNT // len(instances)
        shares = np.zeros(len(self))
        for instance in instances:
            land = landscape(self._function_class, instance, self._dimension)
            shares += land.estimate_attraction(sample_count=sample_count, seed=instance)
        return np.where(self.is_basin, shares / len(instances), 0)

    def sum_subtrees[T: np.number](self, values: NDArray[T]) -> NDArray[T]:
        """Return, for each region, the sum of `values` over it and all regions inside it."""
        totals, parents = values.tolist(), self.parents.tolist()
        for region in range(len(self) - 1, 0, -1):
            totals[parents[region]] += totals[region]
        return np.array(totals, values.dtype)

"""Queries on the barrier tree that select the basins of a figure."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes.limits import CONTACT_TOLERANCE
from btb_suite._landscape.landscape import Landscape
from btb_suite._validation import InputError, check_integer, create_value_error

type Array = NDArray[np.float64]


def check_basins(land: Landscape, basins: Iterable[int]) -> list[int]:
    """Return the argument `basins` as a non-empty list of regions that are basins."""
    items = list(basins) if isinstance(basins, Iterable) else []
    if not items:
        raise create_value_error("basins", "a non-empty list of region indices", basins)
    regions = [check_integer("basins", item, 1, len(land.parents) - 1) for item in items]
    for region in regions:
        if not land.is_basin[region]:
            raise InputError(f"basins must list basins, but region {region} is a funnel", "basins")
    return regions


def get_lineage(land: Landscape, region: int) -> list[int]:
    """Return the box, the funnels that contain `region` from the outermost, and `region`."""
    return [*get_lineage(land, int(land.parents[region])), region] if region else [0]


def find_deepest_basin(land: Landscape, region: int) -> int:
    """Return the first of the deepest basins in `region`."""
    non_descendants = np.flatnonzero(land.parents[region + 1 :] < region)
    stop = region + 1 + non_descendants[0] if len(non_descendants) else None
    return region + int(land.depths[region:stop].argmin())


def find_neighbours(land: Landscape, region: int) -> list[int]:
    """Return the siblings that touch `region`, in linear time; `saddle_pairs` is quadratic."""
    siblings = np.flatnonzero(land.parents == land.parents[region])
    gaps = np.linalg.norm(land.centres[siblings] - land.centres[region], axis=1)
    gaps -= land.radii[siblings] + land.radii[region]
    return siblings[(gaps < CONTACT_TOLERANCE * land.side) & (siblings != region)].tolist()


def _find_adjacent_basins(land: Landscape, basin: int) -> list[int]:
    """Return the deepest basin beyond the lowest saddles of `basin`, then beyond each highest."""
    levels = []
    for region in get_lineage(land, basin)[1:]:
        basins = [find_deepest_basin(land, other) for other in find_neighbours(land, region)]
        if basins:
            levels.append(sorted(basins, key=land.depths.__getitem__))
    return [levels[-1][0], *levels[0]] if levels else []


def select_default_basins(land: Landscape, basin: int | None = None) -> list[int]:
    """Return `basin`, by default the optimum, and up to two others, each one saddle apart."""
    basin = basin or int(land.optimal_regions[0])
    adjacent = list(dict.fromkeys(_find_adjacent_basins(land, basin)))
    if len(adjacent) != 1:
        return [*adjacent[:1], basin, *adjacent[1:2]]
    beyond = [other for other in _find_adjacent_basins(land, adjacent[0]) if other != basin]
    return [basin, adjacent[0], *beyond[:1]]

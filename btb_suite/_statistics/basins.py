"""In which regions runs end, and whether they favour some basins."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.runs import Runs
from btb_suite._statistics.sampling import draw_indices

_SIMULATION_COUNT = 9_999
# Chi-squared is accurate from this number of runs, and of expected pairs of runs in one basin.
_MIN_ASYMPTOTIC_COUNT = 1_000
_MAX_COUNTERS = 16_000_000  # simulations x basins in memory at a time
_ATTAINMENT_COLUMNS = [
    *("region", "kind", "parent", "depth", "optimal"),
    *("ended", "within", "runs", "failures", "attraction"),
]


def list_region_cells(analysis: Analysis) -> list[Cell]:
    return [cell for cell in analysis.cells if cell.has_regions]


def select_located_runs(cell: Cell) -> Runs:
    """Return the runs of `cell` without those whose final region a log does not determine."""
    runs = cell.runs
    return runs[~np.isnan(runs.region) | (runs.error == math.inf)]


def count_final_regions(runs: Runs, region_count: int) -> NDArray[np.int64]:
    """Return how many of `runs` have their best point in each region itself."""
    return np.bincount(runs.region[~np.isnan(runs.region)].astype(np.int64), minlength=region_count)


def compute_attainment(analysis: Analysis) -> pd.DataFrame:
    """Return a row for each cell and region."""
    cells, frames = [], []
    for problem in analysis.problems:
        problem_cells = [cell for cell in problem.cells.values() if cell.has_regions]
        if not problem_cells:
            continue
        regions = problem.get_regions()
        description = regions.build_frame()
        description["attraction"] = regions.sum_subtrees(problem.attraction)
        for cell in problem_cells:
            runs = select_located_runs(cell)
            ended = count_final_regions(runs, len(regions))
            frames.append(
                description.assign(
                    ended=ended,
                    within=regions.sum_subtrees(ended),
                    runs=len(runs),
                    failures=runs.counts["failures"],
                )
            )
            cells += [cell] * len(regions)
    statistics = pd.concat(frames) if frames else pd.DataFrame(columns=_ATTAINMENT_COLUMNS)
    return analysis.add_key_columns(cells, statistics[_ATTAINMENT_COLUMNS])


def compute_uniformity(analysis: Analysis) -> pd.DataFrame:
    """Return the test of equal attainment for each of `list_region_cells`."""
    cells = list_region_cells(analysis)
    counts = [_count_independent_runs(cell) for cell in cells]
    basin_counts = np.array([len(cell_counts) for cell_counts in counts], np.int64)
    p_values = np.empty(len(cells))
    for basin_count in np.unique(basin_counts):  # one simulation serves all cells of this size
        indices = np.flatnonzero(basin_counts == basin_count)
        p_values[indices] = compute_uniformity_p_values(np.array([counts[k] for k in indices]))
    statistics = pd.DataFrame(
        {
            "runs": [len(cell.runs) for cell in cells],
            "failures": [cell.runs.counts["failures"] for cell in cells],
            "basins": basin_counts,
            "tested": [cell_counts.sum() for cell_counts in counts],
            "p_value": p_values,
            "unconverged_share": [cell.runs.counts["unconverged_share"] for cell in cells],
        }
    )
    return analysis.add_key_columns(cells, statistics)


def _count_independent_runs(cell: Cell) -> NDArray[np.int64]:
    """Return how many instances' first runs ended in each basin."""
    regions, order = cell.problem.get_regions(), np.argsort(cell.runs.repeat, kind="stable")
    first_indices = order[np.unique(cell.runs.instance[order], return_index=True)[1]]
    return count_final_regions(cell.runs[first_indices], len(regions))[regions.is_basin]


def compute_uniformity_p_values(counts: NDArray[np.int64]) -> Floats:
    """Return Pearson's test that each row of `counts` is uniform; NaN for fewer than two runs.

    For a given total, the statistic rises with the number of collisions: pairs of runs that share
    a basin. With few collisions it is far from chi-squared, so its distribution is simulated.
    """
    run_counts, basin_count = counts.sum(axis=1), counts.shape[1]
    collisions = (counts * (counts - 1)).sum(axis=1) // 2
    expected_collisions = run_counts * (run_counts - 1) / 2 / basin_count
    is_testable = (run_counts >= 2) & (basin_count >= 2)
    is_large = is_testable & (np.minimum(run_counts, expected_collisions) >= _MIN_ASYMPTOTIC_COUNT)
    is_small = is_testable & ~is_large

    p_values = np.full(len(counts), math.nan)
    n = run_counts[is_large]
    statistics = np.maximum((2 * collisions[is_large] + n) / n * basin_count - n, 0)
    p_values[is_large] = chdtrc(basin_count - 1, statistics)
    if is_small.any():
        extreme_counts = _simulate_collisions(
            run_counts[is_small], collisions[is_small], basin_count
        )
        p_values[is_small] = (1 + extreme_counts) / (1 + _SIMULATION_COUNT)
    return p_values


def _simulate_collisions(
    run_counts: NDArray[np.int64], collisions: NDArray[np.int64], basin_count: int
) -> NDArray[np.int64]:
    """Return, for each row, how many simulations of `run_counts` runs reach its `collisions`.

    Runs are added one at a time, so one pass serves every row and no row depends on the others.
    """
    extreme_counts = np.zeros(len(run_counts), np.int64)
    rows_by_count = {int(n): np.flatnonzero(run_counts == n) for n in np.unique(run_counts)}
    block_length = _MAX_COUNTERS // basin_count
    for start in range(0, _SIMULATION_COUNT, block_length):
        bit_generator = np.random.PCG64(start)
        offsets = np.arange(min(block_length, _SIMULATION_COUNT - start)) * basin_count
        occupancy = np.zeros(len(offsets) * basin_count, np.int16)
        simulated = np.zeros_like(offsets)
        for run_count in range(1, max(rows_by_count) + 1):
            indices = offsets + draw_indices(bit_generator, basin_count, len(offsets))
            earlier_runs = occupancy[indices]
            occupancy[indices] = earlier_runs + 1
            simulated += earlier_runs
            if (rows := rows_by_count.get(run_count)) is not None:
                extreme_counts[rows] += (simulated >= collisions[rows, None]).sum(axis=1)
    return extreme_counts

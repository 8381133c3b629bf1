"""Why runs failed: their outcomes, when they were in an optimal basin, and where they jumped."""

import collections
import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._recording.record import find_region_entries
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.runs import OUTCOME_NAMES


class DominantFailure(NamedTuple):
    """An algorithm's most frequent outcome other than success, over all its cells."""

    run_count: int
    success_count: int
    outcome: str | None  # None if every run succeeded
    outcome_count: int
    worst_cell: Cell | None  # where that outcome has a larger share than in all the other cells


def has_outcomes(cell: Cell) -> bool:
    return bool((cell.runs.outcome >= 0).any())


def list_outcome_cells(analysis: Analysis) -> list[Cell]:
    return list(filter(has_outcomes, analysis.cells))


def count_cell_outcomes(cell: Cell) -> NDArray[np.int64]:
    """Return the number of runs with each of OUTCOME_NAMES."""
    codes = cell.runs.outcome
    return np.bincount(codes[codes >= 0], minlength=len(OUTCOME_NAMES))


def count_outcomes(analysis: Analysis) -> pd.DataFrame:
    """Return a row for each of `list_outcome_cells`, with a column for each outcome."""
    cells = list_outcome_cells(analysis)
    statistics = pd.DataFrame(map(count_cell_outcomes, cells), columns=list(OUTCOME_NAMES))
    statistics.insert(0, "runs", statistics.sum(axis=1))
    return analysis.add_key_columns(cells, statistics)


def find_dominant_failures(analysis: Analysis) -> dict[str, DominantFailure]:
    """Return the dominant failure by algorithm label."""
    cells_by_algorithm: dict[str, list[Cell]] = {name: [] for name in analysis.algorithms}
    for cell in list_outcome_cells(analysis):
        cells_by_algorithm[cell.algorithm].append(cell)
    failures = {}
    for name, cells in cells_by_algorithm.items():
        if not cells:
            continue
        counts = np.array([count_cell_outcomes(cell) for cell in cells])
        totals = dict(zip(OUTCOME_NAMES, counts.sum(axis=0).tolist(), strict=True))
        success_count = totals.pop("success")
        outcome = max(totals, key=totals.__getitem__)
        shares = counts[:, OUTCOME_NAMES.index(outcome)] / counts.sum(axis=1)
        has_worst_cell = len(cells) > 1 and np.count_nonzero(shares == shares.max()) == 1
        failures[name] = DominantFailure(
            run_count=int(counts.sum()),
            success_count=success_count,
            outcome=outcome if totals[outcome] else None,
            outcome_count=totals[outcome],
            worst_cell=cells[shares.argmax()] if has_worst_cell else None,
        )
    return failures


def has_commitment(cell: Cell) -> NDArray[np.bool]:
    """Return the runs for which a missing `first_hit` or `last_jump` means that there was none."""
    return ~np.isnan(cell.runs.basins_visited) & ~np.isnan(cell.runs.jumps)


def has_region_path(analysis: Analysis, cell: Cell) -> NDArray[np.bool]:
    """Return which runs have a trace with every jump. That of a standard log may lack some."""
    has_jumps = ~np.isnan(cell.runs.jumps) & ~np.isnan(cell.runs.region) & cell.has_regions
    has_jumps &= analysis.has_trace[cell.runs.row]
    for index in np.flatnonzero(has_jumps & ~analysis.has_visits[cell.runs.row]).tolist():
        entries = find_region_entries(analysis.traces[int(cell.runs.row[index])])
        has_jumps[index] = len(entries) == cell.runs.jumps[index] + 1
    return has_jumps


def compute_success_curve(analysis: Analysis, cell: Cell, checkpoints: NDArray[np.int64]) -> Floats:
    """Return the success rate at each of `checkpoints`. An ended run keeps its best point."""
    runs, regions = cell.runs, cell.problem.get_regions()
    has_path = has_region_path(analysis, cell)
    weights = runs.compute_weights(has_path | (runs.error == np.inf))
    curve = np.zeros(len(checkpoints))
    is_optimal = np.zeros(len(regions) + 1, bool)  # the last element is for region -1
    for index in np.flatnonzero(has_path).tolist():
        trace = analysis.traces[int(runs.row[index])]
        optima = regions.find_optimal_regions(int(runs.instance[index]))
        is_optimal[optima] = True
        states = np.append(False, is_optimal[trace["region"]])
        curve += weights[index] * states[trace["evaluation"].searchsorted(checkpoints, "right")]
        is_optimal[optima] = False
    return curve


def count_jumps(analysis: Analysis, cell: Cell) -> collections.Counter[tuple[int, int]]:
    """Return the number of jumps for each (source region, destination region), over all runs."""
    counts = collections.Counter[tuple[int, int]]()
    for row in cell.runs.row[has_region_path(analysis, cell)].tolist():
        counts.update(
            itertools.pairwise(find_region_entries(analysis.traces[row])["region"].tolist())
        )
    return counts

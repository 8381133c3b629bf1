"""The summary of each cell."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.metrics import estimate_metric
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.proportions import SIGNIFICANCE_LEVEL, compare_with_chance

_DTYPES = {
    **dict.fromkeys(("runs", "instances", "failures"), "int64"),
    "successes": "Int64",
    **dict.fromkeys(("success_rate", "low", "high", "chance", "p_value"), "float64"),
    "significant": "boolean",
    **dict.fromkeys(("jumps_mean", "jumps_sd", "median_error"), "float64"),
    **dict.fromkeys(("unconverged_share", "converged_success_rate"), "float64"),
    **dict.fromkeys(("success_auc", "success_auc_low", "success_auc_high"), "float64"),
    **dict.fromkeys(("aocc", "aocc_low", "aocc_high"), "float64"),
    **dict.fromkeys(("returned_early", "is_reproducible", "allow_oracle"), "boolean"),
}


def compute_summary(
    analysis: Analysis, cells: Sequence[Cell] | None = None, columns: Sequence[str] = tuple(_DTYPES)
) -> pd.DataFrame:
    """Return the key columns and `columns` for each of `cells`, by default for all."""
    cells = analysis.cells if cells is None else cells
    statistics = pd.DataFrame([summarise_cell(analysis, cell) for cell in cells], columns=columns)
    dtypes = {name: _DTYPES[name] for name in columns}
    return analysis.add_key_columns(cells, statistics.astype(dtypes))


def summarise_cell(analysis: Analysis, cell: Cell) -> dict[str, Any]:
    """Return the summary's row of `cell`, without the key columns. It is computed once."""
    if not cell.summary:
        cell.summary = _compute_row(analysis, cell)
    return cell.summary


def _compute_row(analysis: Analysis, cell: Cell) -> dict[str, Any]:
    runs, estimate = cell.runs, functools.partial(estimate_metric, analysis, cell)
    row: dict[str, Any] = dict.fromkeys(_DTYPES, math.nan) | dict(runs.counts)
    row["success_rate"], row["low"], row["high"] = estimate("success")
    for name in "success_auc", "aocc":
        row[name], row[f"{name}_low"], row[f"{name}_high"] = estimate(name)
    row["median_error"] = estimate("error").value
    jumps = _drop_missing(runs.jumps)
    if len(jumps):
        row["jumps_mean"] = jumps.mean()
    if len(jumps) > 1:
        row["jumps_sd"] = jumps.std(ddof=1)
    row["returned_early"] = _has_returned_early(analysis, cell)
    row["is_reproducible"] = cell.info.is_reproducible
    row["allow_oracle"] = cell.info.allow_oracle
    row["significant"] = None
    if cell.has_success:
        row["successes"] = int(np.nansum(runs.success))
        row["chance"] = _compute_chance(cell)
        row |= _test_against_chance(cell)
    return row


def _drop_missing(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _has_returned_early(analysis: Analysis, cell: Cell) -> bool | None:
    """Return whether most runs used under half of their budget without reaching the target."""
    runs = cell.runs
    is_measured = ~runs.is_failed & ~np.isnan(runs.budget)
    if not is_measured.any():
        return None
    target = max(analysis.error_floor, cell.info.target or 0)
    is_early = (runs.evaluations < runs.budget / 2) & ~(runs.error <= target)
    return bool(is_early[is_measured].mean() > 0.5)


def _compute_chance(cell: Cell) -> float:
    """Return the mean chance level over instances. If every run failed, use the other cells."""
    for other in cell, *cell.problem.cells.values():
        chances = other.runs.average_repeats(other.runs.chance)
        if len(chances):
            return float(chances[0] + (chances - chances[0]).mean())  # exact if all are equal
    return math.nan


def _test_against_chance(cell: Cell) -> dict[str, Any]:
    """Test the success rate among the runs that ended in a basin, which chance presupposes."""
    runs = cell.runs
    if (runs.outcome < 0).all():
        return {}
    is_tested = runs.has_outcome("success", "lost", "missed", "undetermined")
    is_tested &= ~np.isnan(runs.chance) & ~np.isnan(runs.success)
    if not is_tested.any():
        return {"significant": False}
    rates = runs.average_repeats(np.where(is_tested, runs.success, math.nan))
    chances = runs.average_repeats(np.where(is_tested, runs.chance, math.nan))
    p_value = compare_with_chance(rates.sum(), chances.round(15))  # averaging adds rounding error
    return {
        "converged_success_rate": rates.mean(),
        "converged_chance": chances.mean(),
        "p_value": p_value,
        "significant": p_value < SIGNIFICANCE_LEVEL,
    }

"""Running times and convergence curves, from the runs' traces."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.runs import Runs
from btb_suite._validation import InputError, check_float

_BLOCK_LENGTH = 4096  # runs whose hitting times are in memory at once


def _compute_grid_value(index: int) -> float:
    """Return 10^(index/20). A power of ten equals its decimal literal."""
    return float(f"{10 ** (index % 20 / 20)!r}e{index // 20}")


def list_default_targets(analysis: Analysis) -> Floats:
    """Return COCO's 51 targets, without those below the error at which the runs were stopped."""
    targets = np.array([_compute_grid_value(index) for index in range(40, -161, -4)])
    return targets[targets >= (analysis.target or 0)]


def get_final_target(analysis: Analysis) -> float:
    """Return COCO's final target, or the error at which runs were stopped if that is larger."""
    return max(1e-8, analysis.target or 0)


def _check_target(target: object, stopping_error: float | None) -> float:
    """Return `target` if every trace records the evaluation at which it was first reached."""
    value = check_float("targets", target, 1e-20, 1e19)
    if value == stopping_error:
        return value
    if value < (stopping_error or 0):
        raise InputError(
            f"targets must be at least {stopping_error:g}, the error at which the runs were "
            f"stopped, got {value:g}",
            "targets",
        )
    index = 20 * math.log10(value)
    if abs(index - round(index)) > 1e-8:
        raise InputError(
            f"targets must have the form 10**(k/20), which traces record, got {value:g}. The "
            f"nearest are 10**({math.floor(index)}/20) and 10**({math.ceil(index)}/20)",
            "targets",
        )
    return _compute_grid_value(round(index))


def select_traced_runs(analysis: Analysis, cell: Cell) -> Runs:
    """Return the runs of `cell` whose error is known at every evaluation."""
    if cell.traced_runs is None:
        runs = cell.runs
        has_curve = analysis.has_trace[runs.row] & np.isfinite(runs.error)
        is_known = has_curve | (runs.error == math.inf)  # an infinite error needs no trace
        is_measured = runs.is_failed.all() or is_known[~runs.is_failed].any()
        cell.traced_runs = runs if is_known.all() else runs[is_known & is_measured]
    return cell.traced_runs


def _read_curves(analysis: Analysis, runs: Runs) -> Iterator[tuple[NDArray[np.uint32], Floats]]:
    """Yield each run's trace as evaluations and errors. Under noise, the errors can rise."""
    for row, f_opt in zip(runs.row.tolist(), runs.f_opt.tolist(), strict=True):
        trace = analysis.traces[row]
        yield trace["evaluation"], trace["f"] - f_opt


def _find_hits(analysis: Analysis, runs: Runs, targets: Floats) -> Iterator[tuple[Runs, Floats]]:
    """Yield blocks of `runs` with, by run and target, the first hit's evaluation or infinity."""
    negated_targets = -targets
    for start in range(0, len(runs), _BLOCK_LENGTH):
        block = runs[start : start + _BLOCK_LENGTH]
        hits = np.full((len(block), len(targets)), math.inf)
        for run_hits, (evaluations, errors) in zip(
            hits, _read_curves(analysis, block), strict=True
        ):
            if len(errors):
                indices = np.maximum.accumulate(-errors).searchsorted(negated_targets)
                is_hit = indices < len(errors)
                np.copyto(run_hits, evaluations.take(indices, mode="clip"), where=is_hit)
        yield block, hits


def compute_hitting_times(analysis: Analysis, cell: Cell) -> Floats:
    """Return each run's evaluations to the final target: infinity if never, NaN if unknown."""
    times = np.full(len(cell.runs), math.nan)
    targets = np.array([get_final_target(analysis)])
    if targets[0] < (cell.info.target or 0):
        return times
    for block, hits in _find_hits(analysis, select_traced_runs(analysis, cell), targets):
        times[np.searchsorted(cell.runs.row, block.row)] = hits[:, 0]
    return times


def list_traced_cells(analysis: Analysis) -> list[Cell]:
    return [cell for cell in analysis.cells if len(select_traced_runs(analysis, cell))]


def compute_running_times(
    analysis: Analysis, targets: float | Iterable[float] | None = None
) -> pd.DataFrame:
    """Return the expected running time of each of `list_traced_cells` to each of `targets`."""
    if targets is None:
        errors = list_default_targets(analysis)
    else:
        listed = targets if isinstance(targets, Iterable) else [targets]
        errors = np.array([_check_target(target, analysis.target) for target in listed])
    cells = list_traced_cells(analysis)
    hit_counts, evaluations = np.zeros((2, len(cells), len(errors)), np.int64)
    for index, cell in enumerate(cells):
        for block, hits in _find_hits(analysis, select_traced_runs(analysis, cell), errors):
            hit_counts[index] += np.isfinite(hits).sum(axis=0)
            spent = np.minimum(hits, block.evaluations[:, None])
            evaluations[index] += spent.sum(axis=0).astype(np.int64)
    counts = pd.DataFrame(
        [select_traced_runs(analysis, cell).counts for cell in cells],
        columns=["runs", "failures", "unconverged_share"],
    )
    rows = np.repeat(np.arange(len(cells)), len(errors))
    statistics = pd.DataFrame(
        {
            "target": np.tile(errors, len(cells)),
            "ert": np.where(hit_counts, evaluations / np.maximum(hit_counts, 1), math.inf).ravel(),
            "hits": hit_counts.ravel(),
            "runs": counts.runs.to_numpy()[rows],
            "failures": counts.failures.to_numpy()[rows],
            "evaluations": evaluations.ravel(),
            "unconverged_share": counts.unconverged_share.to_numpy()[rows],
        }
    )
    stopping_errors = np.array([cell.info.target or 0 for cell in cells])[rows]
    statistics.loc[statistics.target < stopping_errors, "ert"] = math.nan  # the runs stopped first
    return analysis.add_key_columns([cells[row] for row in rows], statistics)


def list_checkpoints(last_evaluation: int) -> NDArray[np.int64]:
    """Return the evaluations up to `last_evaluation` at which a trace gives the exact error."""
    last_evaluation = max(last_evaluation, 1)
    indices = range(math.ceil(20 * math.log10(last_evaluation)))
    return np.unique([*(int(_compute_grid_value(index)) for index in indices), last_evaluation])


def compute_error_quartiles(
    analysis: Analysis, cell: Cell, checkpoints: NDArray[np.int64]
) -> Floats:
    """Return three rows: the error's quartiles at `checkpoints`. An ended run keeps its error."""
    runs = select_traced_runs(analysis, cell)
    table = np.empty((len(runs), len(checkpoints)))
    for row, (evaluations, errors) in zip(table, _read_curves(analysis, runs), strict=True):
        row[:] = np.append(math.inf, errors)[evaluations.searchsorted(checkpoints, "right")]
    table.sort(axis=0)
    # np.quantile gives NaN between two infinite errors.
    positions = np.array([0.25, 0.5, 0.75]) * (len(runs) - 1)
    return (table[np.floor(positions).astype(int)] + table[np.ceil(positions).astype(int)]) / 2


def compute_ecdf(analysis: Analysis, cell: Cell, checkpoints: NDArray[np.int64]) -> Floats:
    """Return the share of (run, default target) pairs that were hit by each of `checkpoints`."""
    runs, targets = select_traced_runs(analysis, cell), list_default_targets(analysis)
    hit_counts = np.zeros(len(checkpoints))
    for _, hits in _find_hits(analysis, runs, targets):
        hit_counts += np.searchsorted(np.sort(hits, axis=None), checkpoints, "right")
    return hit_counts / max(len(runs) * len(targets), 1)

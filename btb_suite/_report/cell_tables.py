"""The statistics that have a value for each cell, as matrices to lay out."""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from btb_suite._recording.columns import ACCURACIES
from btb_suite._report.layout import Entry
from btb_suite._report.matrix import Matrix, format_count_range
from btb_suite._statistics import (
    SIGNIFICANCE_LEVEL,
    basins,
    diagnosis,
    metrics,
    niching,
    pairs,
    progress,
)
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.formatting import MISSING, count_rate_digits, format_rate
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.summary import compute_summary, summarise_cell
from btb_suite._validation import format_count

_COUNT_COLUMNS = "runs", "instances", "failures"
_SUCCESS_COLUMNS = "successes success_rate low high chance p_value significant".split()
WORST_RESULT_NOTE = "A failed run counts as the worst result."
_OMITTED_NOTE = "Failed runs are left out."


def _create_entry(template: str, digits: int, *values: float) -> Entry:
    """Return `template` filled with `values`. Its field `digits` is the number of decimals."""
    if math.isnan(values[0]):
        return Entry(MISSING)
    format_digits = functools.partial(_fill_template, template, values)
    return Entry(format_digits(digits), format_digits=format_digits)


def _fill_template(template: str, values: Sequence[float], digits: int) -> str:
    return template.format(*values, digits=digits).replace("nan", MISSING)


def _create_rate_entry(rate: float) -> Entry:
    return _create_entry("{0:.{digits}f}", count_rate_digits(rate) if rate >= 0 else 0, rate)


def create_interval_entry(value: float, low: float, high: float, digits: int) -> Entry:
    return _create_entry(
        "{0:.{digits}f} [{1:.{digits}f}, {2:.{digits}f}]", digits, value, low, high
    )


def _select_summary(
    analysis: Analysis, cells: Sequence[Cell], columns: Sequence[str]
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Return `columns` of the summary of `cells` as a table's frame, and all columns as rows."""
    columns = [*_COUNT_COLUMNS, *columns, "unconverged_share", "returned_early"]
    rows = [summarise_cell(analysis, cell) for cell in cells]
    return compute_summary(analysis, cells, columns), rows


def _bind_scores(analysis: Analysis, metric: str) -> dict[str, Any]:
    """Return the fields of a `Matrix` whose paired tests compare `metric`."""

    def compute_scores(cell: Cell, _: None) -> Floats:
        return metrics.compute_scores(analysis, cell, metric)

    return {"metric": metric, "compute_scores": compute_scores}


def _build_success_matrix(analysis: Analysis, *, has_intervals: bool = False) -> Matrix:
    def create_entry(row: dict[str, Any]) -> Entry:
        rate, low, high = row["success_rate"], row["low"], row["high"]
        entry = _create_rate_entry(rate)
        if has_intervals:
            digits = max(count_rate_digits(rate), count_rate_digits(min(high - low, 0.5)))
            entry = create_interval_entry(rate, low, high, digits)
        if not row["significant"]:
            return entry
        tone = 1 if row["converged_success_rate"] > row["converged_chance"] else -1
        return entry._replace(is_significant=True, tone=tone)

    cells = [cell for cell in analysis.cells if cell.has_success]
    frame, rows = _select_summary(analysis, cells, [*_SUCCESS_COLUMNS, "converged_success_rate"])
    notes = ["Chance is the share of basins that are optimal."]
    if (frame.runs > frame.instances).any():
        trials = format_count_range(frame.instances.tolist(), "instance")
        notes.append(f"Repeats are averaged, so intervals and tests rest on {trials}.")
    return Matrix(
        "Success rate [95% interval]" if has_intervals else "Success rate",
        cells,
        list(map(create_entry, rows)),
        frame,
        failure_note="A failed run counts as no success.",
        significance=(
            "above or below chance among the runs that ended in a basin "
            f"(exact two-sided test, p < {SIGNIFICANCE_LEVEL})"
        ),
        notes=[*notes, *_describe_missing(cells, "success")],
        has_chance=True,
        **_bind_scores(analysis, "success"),
    )


def _describe_missing(cells: Sequence[Cell], metric: str) -> list[str]:
    """Return a note if only some runs of a cell have `metric`."""
    missing_count = 0
    for cell in cells:
        is_missing = np.isnan(getattr(cell.runs, metric))[~cell.runs.is_failed]
        missing_count += 0 if is_missing.all() else int(is_missing.sum())
    note = f"Left out: {format_count(missing_count, 'run')} without a recorded {metric}."
    return [note] if missing_count else []


def _build_anytime_matrix(analysis: Analysis, *, metric: str, title: str) -> Matrix:
    cells = [cell for cell in analysis.cells if not np.isnan(getattr(cell.runs, metric)).all()]
    frame, rows = _select_summary(analysis, cells, [metric, f"{metric}_low", f"{metric}_high"])
    notes = _describe_missing(cells, metric)
    if any(np.isnan(cell.runs.budget).any() for cell in cells):
        notes.append("A logged run has no budget, and is scored over its function's longest run.")
    return Matrix(
        title,
        cells,
        [_create_rate_entry(row[metric]) for row in rows],
        frame,
        failure_note="A failed run scores 0.",
        notes=notes,
        **_bind_scores(analysis, metric),
    )


def _build_jumps_matrix(analysis: Analysis) -> Matrix:
    cells = [cell for cell in analysis.cells if cell.has_success]
    frame, rows = _select_summary(analysis, cells, ["jumps_mean", "jumps_sd"])
    template = "{0:.{digits}f} ({1:.{digits}f})"
    entries = [_create_entry(template, 1, row["jumps_mean"], row["jumps_sd"]) for row in rows]
    notes = _describe_missing(cells, "jumps")
    return Matrix("Jumps, mean (sd)", cells, entries, frame, _OMITTED_NOTE, notes=notes)


def _build_error_matrix(analysis: Analysis) -> Matrix:
    frame, rows = _select_summary(analysis, analysis.cells, ["median_error"])
    notes = _describe_missing(analysis.cells, "error")
    if frame.median_error.hasnans:
        notes.append("There is no error where the optimum is unknown.")
    if (frame.median_error < (analysis.target or 0)).any():
        notes.append(f"Runs stop below {analysis.target:g}, so errors below that are all as good.")
    return Matrix(
        "Median error",
        analysis.cells,
        [_create_entry("{0:.{digits}e}", 2, row["median_error"]) for row in rows],
        frame,
        failure_note="A failed run counts as an infinite error.",
        notes=notes,
        **_bind_scores(analysis, "error"),
    )


def _build_ert_matrix(analysis: Analysis) -> Matrix:
    target, cells = progress.get_final_target(analysis), progress.list_traced_cells(analysis)
    frame = progress.compute_running_times(analysis, target)
    notes = ["inf: no run reached the error."] if (frame.hits == 0).any() else []
    if any(cell.problem.is_noisy for cell in cells):
        notes.append("Under noise, a hit is the incumbent's first; the run may lose it again.")
    return Matrix(
        f"Expected running time to an error of {target:g}, in evaluations (runs that reached it)",
        cells,
        [
            _create_entry("{0:,.{digits}f} ({1:,})", 0, ert, hit_count)
            for ert, hit_count in zip(frame.ert, frame.hits, strict=True)
        ],
        frame,
        failure_note="A failed run spends its whole budget and reaches no target.",
        notes=notes,
        **_bind_scores(analysis, "ert"),
    )


def _build_peak_ratio_matrix(analysis: Analysis) -> Matrix:
    frame = niching.compute_peak_ratio(analysis)
    template = "{0:.{digits}f} ({1:.{digits}f})"
    notes = []
    if any(problem.is_noisy for problem in analysis.problems):
        notes.append("Noisy functions are left out: only an oracle knows which optima were solved.")
    return Matrix(
        "Peak ratio (share of runs that found all optima)",
        [cell for cell in niching.list_peak_ratio_cells(analysis) for _ in ACCURACIES],
        [
            _create_entry(template, 3, *values)
            for values in zip(frame.peak_ratio, frame.all_found_share, strict=True)
        ],
        frame,
        failure_note="A failed run finds no optimum.",
        notes=notes,
        sublevel_name="accuracy",
        sublevels=frame.accuracy.tolist(),
        metric="peak_ratio",
        compute_scores=functools.partial(niching.compute_run_peak_ratios, analysis),
    )


def _build_outcome_matrix(analysis: Analysis) -> Matrix:
    frame = diagnosis.count_outcomes(analysis)
    names = ["success", "lost", "missed", "unconverged"]
    notes = [
        "A lost run evaluated a point in an optimal basin and ended in another basin. A missed run "
        "ended in another basin without any such point."
    ]
    if frame.undetermined.any():
        names.append("undetermined")
        notes.append("An undetermined run is lost or missed, and has no record of its visits.")
    return Matrix(
        f"Outcomes, in runs: {'/'.join(names)}",
        diagnosis.list_outcome_cells(analysis),
        [Entry("/".join(map(str, counts))) for counts in frame[names].to_numpy().tolist()],
        frame,
        _OMITTED_NOTE,
        notes=notes,
    )


def _build_uniformity_matrix(analysis: Analysis) -> Matrix:
    frame = basins.compute_uniformity(analysis)
    return Matrix(
        "Test that all basins are attained equally often, p-value",
        basins.list_region_cells(analysis),
        [
            Entry("<0.001" if p < 0.001 else format_rate(p), p < SIGNIFICANCE_LEVEL)
            for p in frame.p_value.tolist()
        ],
        frame,
        _OMITTED_NOTE,
        significance=f"some basins are favoured (p < {SIGNIFICANCE_LEVEL})",
        notes=["The test takes each instance's first run if it ended in a basin, and needs two."],
    )


def _build_wins_matrix(analysis: Analysis) -> Matrix:
    rivals, wins, losses = (collections.Counter[Cell]() for _ in range(3))
    for problem in analysis.problems:
        metric = pairs.select_primary_metric(problem)
        for comparison in pairs.compare_all_pairs(analysis, problem, metric):
            for name in comparison.a, comparison.b:
                rivals[problem.cells[name]] += 1
                if comparison.better is not None:
                    (wins if name == comparison.better else losses)[problem.cells[name]] += 1

    def create_entry(cell: Cell) -> Entry:
        tone = (losses[cell] == 0) - (wins[cell] == 0)
        return Entry(f"{wins[cell]} : {losses[cell]}" if rivals[cell] else MISSING, tone=tone)

    frame, _ = _select_summary(analysis, analysis.cells, [])
    for name, counts in {"rivals": rivals, "beats": wins, "beaten_by": losses}.items():
        frame[name] = [counts[cell] for cell in analysis.cells]
    note = (
        "Paired tests on the shared instances, of success on barrier trees and of error elsewhere, "
        f"at p < {SIGNIFICANCE_LEVEL} after Holm's correction for each function."
    )
    return Matrix(
        "Wins : losses against the other algorithms",
        analysis.cells,
        list(map(create_entry, analysis.cells)),
        frame,
        WORST_RESULT_NOTE,
        notes=[note],
    )


MATRIX_BUILDERS: dict[str, Callable[[Analysis], Matrix]] = {
    "success": _build_success_matrix,
    "intervals": functools.partial(_build_success_matrix, has_intervals=True),
    "outcomes": _build_outcome_matrix,
    "success-auc": functools.partial(
        _build_anytime_matrix,
        metric="success_auc",
        title="Success AUC (share of the budget in an optimal basin)",
    ),
    "aocc": functools.partial(
        _build_anytime_matrix,
        metric="aocc",
        title="Area over the convergence curve (AOCC) for errors of 1e-8 to 1e2",
    ),
    "peak-ratio": _build_peak_ratio_matrix,
    "jumps": _build_jumps_matrix,
    "error": _build_error_matrix,
    "ert": _build_ert_matrix,
    "uniformity": _build_uniformity_matrix,
    "wins": _build_wins_matrix,
}
TESTABLE_NAMES = "success", "intervals", "success-auc", "aocc", "peak-ratio", "error", "ert"

"""The tables of an experiment, by name."""

import collections
import copy
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from btb_suite._report.cell_tables import (
    MATRIX_BUILDERS,
    TESTABLE_NAMES,
    WORST_RESULT_NOTE,
    create_interval_entry,
)
from btb_suite._report.failures import MAX_LISTED_FAILURES, format_failures
from btb_suite._report.layout import Entry, Table
from btb_suite._report.matrix import format_levels, lay_out_matrix, list_level_columns
from btb_suite._statistics import basins, pairs, progress, ranks
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite._statistics.formatting import MISSING, format_number
from btb_suite._statistics.summary import compute_summary, summarise_cell
from btb_suite._validation import InputError, format_count, format_value


def _build_rank_table(analysis: Analysis) -> Table:
    rows, frame_rows, frame_rankings = [], [], []
    rankings = ranks.compute_rankings(analysis)
    for ranking in rankings:
        entries = {}
        for name, estimate in ranking.estimates.items():
            cells = [problem.cells[name] for problem in ranking.problems]
            summaries = [summarise_cell(analysis, cell) for cell in cells]
            shares = pd.Series([summary["unconverged_share"] for summary in summaries], dtype=float)
            entries[name] = create_interval_entry(*estimate, digits=2)._replace(
                has_failures=any(summary["failures"] for summary in summaries),
                returned_early=any(summary["returned_early"] for summary in summaries),
                unconverged_share=shares.mean(),
            )
            frame_rows.append((name, len(cells), *estimate, shares.mean()))
            frame_rankings.append(ranking)
        labels = format_levels(analysis, ranking.levels, ranking.dimension)
        values = (entries.get(name, Entry(MISSING)) for name in analysis.algorithms)
        rows.append([*map(Entry, labels), Entry(str(len(ranking.problems))), *values])

    columns = ["algorithm", "functions", "mean_rank", "low", "high", "unconverged_share"]
    frame = analysis.add_factor_columns(
        {"dimension": pd.Series([ranking.dimension for ranking in frame_rankings], dtype="int64")},
        [ranking.levels for ranking in frame_rankings],
        analysis.problem_factors,
        pd.DataFrame(frame_rows, columns=columns),
    )
    notes = [
        "Rank 1 is the best: by success rate on barrier trees, and by median error elsewhere. "
        f"The intervals come from {ranks.RESAMPLE_COUNT:,} paired resamples of the instances."
    ]
    if sum(len(ranking.problems) for ranking in rankings) < len(analysis.problems):
        notes.append("Functions on which the algorithms do not all share some runs are left out.")
    if any(entry.has_failures for row in rows for entry in row):
        notes.insert(0, WORST_RESULT_NOTE)
    title = "Mean rank over functions [95% interval]"
    if len(analysis.dimensions) == 1:
        title += f", {analysis.dimensions[0]}-D"
    labels = [*list_level_columns(analysis), "functions"]
    header = [*labels, *analysis.algorithms]
    return Table(title, header, rows, len(labels), frame, notes=(*notes, *analysis.caveats))


def build_failure_table(analysis: Analysis, max_row_count: int | None = None) -> Table:
    """Return the number of failed runs for each cell and cause."""
    causes = analysis.results.runs.failure.to_numpy()
    cells: list[Cell] = []
    rows: list[tuple[str, int]] = []
    for cell in analysis.cells:
        counts = collections.Counter(causes[cell.runs.row[cell.runs.is_failed]].tolist())
        cells += [cell] * len(counts)
        rows += counts.items()
    failure_count = sum(count for _, count in rows)
    statistics = pd.DataFrame(rows[:max_row_count], columns=["failure", "runs"])
    frame = analysis.add_key_columns(cells[:max_row_count], statistics)
    title = f"{failure_count:,} of {format_count(len(causes), 'run')} failed"
    table = _build_list(title, frame, "runs")
    if hidden_count := failure_count - frame.runs.sum():
        note = f"And {format_count(hidden_count, 'more run')}; the table 'failures' lists all."
        return copy.replace(table, notes=(note,))
    return table


def _build_list(
    title: str, frame: pd.DataFrame, first_value_column: str, notes: Sequence[str] = ()
) -> Table:
    """Return `frame` row by row. The columns before `first_value_column` are labels."""
    label_count = list(frame.columns).index(first_value_column)

    def create_entry(index: int, value: object) -> Entry:
        if pd.isna(value):
            return Entry(MISSING)
        if not isinstance(value, float) or index < label_count:
            return Entry(str(value))
        format_digits = functools.partial(_format_list_value, value)
        return Entry(format_number(value, 6), format_digits=format_digits)

    rows = [
        [create_entry(index, value) for index, value in enumerate(row)]
        for row in frame.itertuples(index=False)
    ]
    return Table(title, list(frame.columns), rows, label_count, frame, notes=notes)


def _format_list_value(value: float, digits: int) -> str:
    """Use an exponent for a value that would round to 0, such as a small error or p-value."""
    return f"{value:.{digits}{'e' if 0 < abs(value) < 10**-digits else 'f'}}"


class ListTable(NamedTuple):
    """A table that shows a frame row by row."""

    title: str
    compute_frame: Callable[[Analysis], pd.DataFrame]
    first_value_column: str


LISTS = {
    "summary": ListTable("Summary of each cell", compute_summary, "runs"),
    "attainment": ListTable("Where runs ended", basins.compute_attainment, "region"),
    "comparisons": ListTable("Paired tests", pairs.compare_algorithms, "instances"),
    "running-times": ListTable("Running times", progress.compute_running_times, "target"),
}
TABLE_NAMES = *MATRIX_BUILDERS, "ranks", "failures", *LISTS


def build_table(analysis: Analysis, name: str, reference: str | None = None) -> Table:
    """Return the table `name`, in which an underscore can stand for a hyphen."""
    if not isinstance(name, str) or name.replace("_", "-") not in TABLE_NAMES:
        raise InputError(
            f"unknown table {format_value(name)}. Expected one of {', '.join(TABLE_NAMES)}", "name"
        )
    name = name.replace("_", "-")
    if reference is not None and name not in TESTABLE_NAMES:
        raise InputError(
            f"reference applies to the tables {', '.join(TESTABLE_NAMES)}, not to {name!r}",
            "reference",
        )
    if name in MATRIX_BUILDERS:
        return lay_out_matrix(analysis, MATRIX_BUILDERS[name](analysis), reference)
    if name in LISTS:
        title, compute_frame, first_value_column = LISTS[name]
        return _build_list(title, compute_frame(analysis), first_value_column, analysis.caveats)
    return _build_rank_table(analysis) if name == "ranks" else build_failure_table(analysis)


def _build_result_tables(analysis: Analysis) -> list[Table]:
    """Return the paper's two tables, and the errors if some cell has no success."""
    has_success = [cell.has_success for cell in analysis.cells]
    names = ["success", "jumps"] if any(has_success) else []
    names += [] if all(has_success) else ["error"]
    return [build_table(analysis, name) for name in names]


def build_headline_tables(analysis: Analysis) -> list[Table]:
    """Return the tables that a notebook shows: the results, and the first failures."""
    tables = _build_result_tables(analysis)
    if any(cell.runs.is_failed.any() for cell in analysis.cells):
        tables.append(build_failure_table(analysis, MAX_LISTED_FAILURES))
    return tables


def format_headline(analysis: Analysis) -> str:
    """Return the results and the failures as text, or a sentence if there are no runs."""
    texts = [str(table) for table in _build_result_tables(analysis)]
    if analysis.results.runs.failure.notna().any():
        texts.append(format_failures(analysis.results))
    return "\n\n".join(texts) or " ".join(["There are no runs.", *analysis.caveats])

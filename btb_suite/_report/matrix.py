"""The layout of a table with a row for each problem and a column for each algorithm."""

import collections
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from btb_suite._report.layout import Entry, Table
from btb_suite._statistics import SIGNIFICANCE_LEVEL
from btb_suite._statistics.analysis import Analysis, Cell, Problem
from btb_suite._statistics.formatting import MISSING, format_level, format_number
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.pairs import compare_with_reference
from btb_suite._statistics.summary import summarise_cell
from btb_suite._validation import create_value_error, format_count

_VERDICT_WORDS = {"+": "better", "=": "same", "-": "worse"}


@dataclass(frozen=True)
class Matrix:
    """A statistic of cells, before layout. `cells`, `entries` and `frame` have matching rows."""

    title: str
    cells: Sequence[Cell]
    entries: Sequence[Entry]
    frame: pd.DataFrame
    failure_note: str  # what a failed run counts as
    significance: str = ""
    notes: Sequence[str] = ()
    has_chance: bool = False
    # The name and the values of a label column that gives one problem several rows.
    sublevel_name: str | None = None
    sublevels: Sequence[Any] | None = None
    # The metric of the paired test against a reference, and its scores for a cell and a sublevel.
    metric: str | None = None
    compute_scores: Callable[[Cell, Any], Floats] | None = None


def format_range(values: Iterable[int]) -> str:
    """Return "low to high" for `values`, or one number if all are equal."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:,}" for value in (ordered[0], ordered[-1])))


def format_count_range(counts: Sequence[int], noun: str) -> str:
    prefix = f"{min(counts):,} to " if min(counts) < max(counts) else ""
    return prefix + format_count(max(counts), noun)


def list_level_columns(analysis: Analysis) -> list[str]:
    """Return the headers of the columns that `format_levels` fills."""
    return [*analysis.problem_factors, *(["n"] if len(analysis.dimensions) > 1 else [])]


def format_levels(analysis: Analysis, levels: Mapping[str, Any], dimension: int) -> list[str]:
    texts = [format_level(levels.get(factor)) for factor in analysis.problem_factors]
    return [*texts, str(dimension)] if len(analysis.dimensions) > 1 else texts


def lay_out_matrix(analysis: Analysis, matrix: Matrix, reference: str | None) -> Table:
    """Return `matrix` as a table, with verdicts against the algorithm `reference`, if any."""
    groups: dict[tuple[Problem, Any], list[int]] = {}  # the indices in `matrix` of each table row
    for index, cell in enumerate(matrix.cells):
        sublevel = None if matrix.sublevels is None else matrix.sublevels[index]
        groups.setdefault((cell.problem, sublevel), []).append(index)
    entries = [
        _mark_entry(analysis, cell, entry)
        for cell, entry in zip(matrix.cells, matrix.entries, strict=True)
    ]
    frame, notes = matrix.frame, list(matrix.notes)
    if any(entry.has_failures for entry in entries):
        notes.insert(0, matrix.failure_note)
    if reference is not None:
        verdicts, p_values = _compute_verdicts(analysis, matrix, groups, reference)
        entries = [e._replace(verdict=v) for e, v in zip(entries, verdicts, strict=True)]
        words = pd.array([_VERDICT_WORDS.get(verdict) for verdict in verdicts], dtype="string")
        frame = frame.assign(versus_reference=words, p_holm=p_values)
        notes.append(
            f"+, = and -: better than {reference}, not significantly different, and worse (paired "
            f"test, p < {SIGNIFICANCE_LEVEL} after Holm's correction for each function)."
        )

    labels = ["function", *list_level_columns(analysis)]
    labels += [matrix.sublevel_name] if matrix.sublevel_name else []
    labels += ["chance"] if matrix.has_chance else []
    rows = []
    for (problem, sublevel), indices in groups.items():
        texts = [problem.function, *format_levels(analysis, problem.levels, problem.dimension)]
        if matrix.sublevel_name:
            texts.append(format_level(sublevel))
        if matrix.has_chance:
            texts.append(_format_chance(analysis, [matrix.cells[index] for index in indices]))
        row_entries = {matrix.cells[index].algorithm: entries[index] for index in indices}
        values = (row_entries.get(name, Entry(MISSING)) for name in analysis.algorithms)
        rows.append([*map(Entry, texts), *values])
    footer = (
        [] if reference is None else [_count_verdicts(rows, len(labels), len(analysis.algorithms))]
    )

    title = matrix.title
    if len(analysis.dimensions) == 1:
        title += f", {analysis.dimensions[0]}-D"
    if rows:
        title += f", {format_count_range(frame.runs.tolist(), 'run')} a cell"
    return Table(
        title,
        header=[*labels, *analysis.algorithms],
        rows=[*rows, *footer],
        label_count=len(labels),
        frame=frame,
        significance=matrix.significance,
        notes=(*notes, *analysis.caveats),
        footer_count=len(footer),
    )


def _mark_entry(analysis: Analysis, cell: Cell, entry: Entry) -> Entry:
    summary = summarise_cell(analysis, cell)
    return entry._replace(
        has_failures=summary["failures"] > 0,
        returned_early=bool(summary["returned_early"]),
        unconverged_share=summary["unconverged_share"],
    )


def _format_chance(analysis: Analysis, cells: Sequence[Cell]) -> str:
    chances = [summarise_cell(analysis, cell)["chance"] for cell in cells]
    chances = [chance for chance in chances if not math.isnan(chance)] or [math.nan]
    return " to ".join(dict.fromkeys(map(format_number, (min(chances), max(chances)))))


def _compute_verdicts(
    analysis: Analysis,
    matrix: Matrix,
    groups: Mapping[tuple[Problem, Any], list[int]],
    reference: str,
) -> tuple[list[str], list[float]]:
    """Return, for each cell of `matrix`, "+", "=", "-" or "" if untested, and the p-value."""
    if not isinstance(reference, str) or reference not in analysis.algorithm_indices:
        raise create_value_error("reference", f"one of {', '.join(analysis.algorithms)}", reference)
    assert matrix.metric is not None and matrix.compute_scores is not None
    verdicts, p_values = [""] * len(matrix.cells), [math.nan] * len(matrix.cells)
    for (_, sublevel), indices in groups.items():
        cells = [matrix.cells[index] for index in indices]
        scores = [matrix.compute_scores(cell, sublevel) for cell in cells]
        algorithm_indices = {matrix.cells[index].algorithm: index for index in indices}
        for comparison in compare_with_reference(cells, scores, matrix.metric, reference):
            index = algorithm_indices[comparison.a]
            verdicts[index] = {comparison.a: "+", None: "=", reference: "-"}[comparison.better]
            p_values[index] = comparison.p_holm
    return verdicts, p_values


def _count_verdicts(
    rows: Sequence[Sequence[Entry]], label_count: int, algorithm_count: int
) -> list[Entry]:
    totals = [Entry("+/=/-"), *[Entry("")] * (label_count - 1)]
    for column in range(label_count, label_count + algorithm_count):
        counts = collections.Counter(row[column].verdict for row in rows if row[column].verdict)
        totals.append(Entry("/".join(str(counts[verdict]) for verdict in "+=-") if counts else ""))
    return totals

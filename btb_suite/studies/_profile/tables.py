"""The profile's tables, and the sentences that summarise it."""

import collections
import copy
import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from btb_suite._report.layout import Entry, Table
from btb_suite._validation import format_count
from btb_suite.studies._profile import scoring
from btb_suite.studies._profile.analysis import ProfileAnalysis, iterate_rows, select_rows
from btb_suite.studies._profile.design import Axis

_BIAS_RULE = (
    f"flagged, with an effect of at least {scoring.MIN_BIAS_EFFECT} and "
    f"p < {scoring.BIAS_SIGNIFICANCE_LEVEL}"
)


def format_level(level: float) -> str:
    """Return a level as short text: 1e-3, 0.3, 256 or 1e4."""
    if 0.01 <= level < 1e4:
        return f"{level:g}"
    return f"{level:.0e}".replace("e+0", "e").replace("e-0", "e-")


def format_effect(effect: float) -> str:
    return "n/a" if math.isnan(effect) else f"{effect:+z.2f}"


def build_score_table(analysis: ProfileAnalysis) -> Table:
    """Return a row for each profiled algorithm and axis; for each baseline if there is none."""
    scores = _select_subjects(analysis, analysis.scores)
    axes = {axis.name: axis for axis in analysis.design.axes}
    verdicts = collections.Counter(
        (row.algorithm, row.axis, row.verdict) for row in iterate_rows(analysis.comparisons)
    )
    header = ["Algorithm", "Axis", "Score", "Rank", "+/=/-", "Breaks down at", "Dominant failure"]
    rows = [
        [
            Entry(row.algorithm),
            Entry(axes[row.axis].title),
            Entry(
                f"{row.score:.2f} [{row.low:.2f}, {row.high:.2f}]",
                has_failures=row.failed_count > 0,
            ),
            Entry(str(row.rank)),
            Entry("/".join(str(verdicts[row.algorithm, row.axis, mark]) for mark in "+=-")),
            Entry(_format_breakdown(axes[row.axis], row.breakdown_level)),
            Entry(_format_failure_mode(row)),
        ]
        for row in iterate_rows(scores)
    ]
    notes = [
        f"Scores run from 0 to 1, with 95% intervals; ranks from 1 to {len(analysis.ranking)}."
    ]
    if analysis.algorithms:
        notes.append(
            "+/=/-: baselines that it is significantly above, not distinct from, or below."
        )
        if analysis.runs < scoring.MIN_COMPARISON_PAIRS:
            notes.append(f"No difference is significant below {scoring.MIN_COMPARISON_PAIRS} runs.")
    table = Table("Scores", header, rows, 2, scores.reset_index(drop=True), notes=notes)
    if not analysis.algorithms:
        return _drop_column(table, "+/=/-")
    return _move_algorithm_to_title(table, analysis)


def _move_algorithm_to_title(table: Table, analysis: ProfileAnalysis) -> Table:
    """Replace the algorithm column by a title, if a single algorithm was profiled."""
    if len(analysis.algorithms) != 1:
        return table
    title = f"{table.title} of {analysis.algorithms[0]}"
    return copy.replace(_drop_column(table, "Algorithm"), title=title, label_count=1)


def _drop_column(table: Table, name: str) -> Table:
    index = table.header.index(name)
    return copy.replace(
        table,
        header=[*table.header[:index], *table.header[index + 1 :]],
        rows=[[*row[:index], *row[index + 1 :]] for row in table.rows],
    )


def _format_breakdown(axis: Axis, level: float) -> str:
    return "none" if math.isnan(level) else f"{axis.factor} {format_level(level)}"


def _format_failure_mode(row: Any) -> str:
    if not row.unsolved_count:
        return "none"
    return f"{row.failure_mode} ({row.failure_mode_count} of {row.unsolved_count})"


def build_bias_table(analysis: ProfileAnalysis) -> Table:
    """Return a row for each profiled algorithm and bias; for each baseline if there is none."""
    biases = _select_subjects(analysis, analysis.biases)
    rows = [
        [
            Entry(row.algorithm),
            Entry(row.bias.capitalize()),
            Entry(_format_effect_interval(row), row.is_flagged, row.pair_count < analysis.runs),
            Entry("n/a" if math.isnan(row.p_value) else f"{row.p_value:.2g}"),
            Entry(_format_bias_result(row), tone=-1 if row.is_flagged else 0),
        ]
        for row in iterate_rows(biases)
    ]
    table = Table(
        "Bias tests",
        ["Algorithm", "Bias", "Effect", "p", "Result"],
        rows,
        2,
        biases.reset_index(drop=True),
        _BIAS_RULE,
        ["The effect is the gain in AOCC with a centred optimum, or with an axis-aligned valley."],
    )
    return _move_algorithm_to_title(table, analysis)


def _format_effect_interval(row: Any) -> str:
    interval = f" [{row.low:+z.2f}, {row.high:+z.2f}]" if row.pair_count else ""
    return format_effect(row.effect) + interval


def _format_bias_result(row: Any) -> str:
    if row.pair_count < scoring.MIN_BIAS_PAIRS:
        return "too few runs"
    if not row.is_testable:
        return "too little progress"
    return "flagged" if row.is_flagged else "not flagged"


def build_ranking_table(analysis: ProfileAnalysis) -> Table:
    """Return every participant's scores and bias effects, in order of mean rank."""
    axes, bias_tests = analysis.design
    rows = []
    for participant in iterate_rows(analysis.ranking):
        key = participant.algorithm, participant.is_baseline
        is_marked = participant.is_baseline and participant.algorithm in analysis.algorithms
        row = [Entry(f"{participant.algorithm} (baseline)" if is_marked else participant.algorithm)]
        for score in iterate_rows(select_rows(analysis.scores, *key)):
            row.append(Entry(f"{score.score:.2f}", has_failures=score.failed_count > 0))
        if axes:
            row.append(Entry(f"{participant.mean_rank:.1f}"))
        for bias in iterate_rows(select_rows(analysis.biases, *key)):
            row.append(Entry(format_effect(bias.effect), bias.is_flagged))
        rows.append(row)
    titles = [*(axis.title for axis in axes), "Mean rank"] if axes else []
    return Table(
        f"Scores on {format_count(analysis.runs, 'instance')}",
        ["Algorithm", *titles, *(test.title for test in bias_tests)],
        rows,
        1,
        analysis.scores if axes else analysis.biases,
        _BIAS_RULE if bias_tests else "",
    )


def _select_subjects(analysis: ProfileAnalysis, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[~frame.is_baseline] if analysis.algorithms else frame


TABLE_BUILDERS: dict[str, Callable[[ProfileAnalysis], Table]] = {
    "scores": build_score_table,
    "biases": build_bias_table,
    "ranking": build_ranking_table,
}


def list_headline_tables(analysis: ProfileAnalysis) -> list[Table]:
    """Return the tables that the terminal and a notebook show."""
    if not analysis.algorithms:
        return [build_ranking_table(analysis)]
    return [
        table for table in (build_score_table(analysis), build_bias_table(analysis)) if table.rows
    ]


def describe_algorithm(analysis: ProfileAnalysis, algorithm: str) -> str:
    """Return sentences on the strongest and weakest axes of `algorithm`, and on its biases."""
    assert analysis.results is not None
    runs = analysis.results.runs
    if runs.failure[runs.algorithm == algorithm].notna().mean() > 0.5:
        return f"Most runs of {algorithm} failed, so its scores do not measure its abilities."
    sentences = [_describe_axes(analysis, algorithm), _describe_biases(analysis, algorithm)]
    return " ".join(filter(None, sentences))


def _describe_axes(analysis: ProfileAnalysis, algorithm: str) -> str:
    """Order the axes by rank, then by the margin over the baselines: scores are not comparable."""
    all_scores = analysis.scores
    if len(analysis.design.axes) < 2:
        return ""
    medians = all_scores[all_scores.is_baseline].groupby("axis").score.median()
    rows = sorted(
        iterate_rows(select_rows(all_scores, algorithm)),
        key=lambda row: (row.rank, medians[row.axis] - row.score),
    )
    nonzero_rows = [row for row in rows if round(row.score, 2) > 0]
    if not nonzero_rows:
        return f"{algorithm} scores 0.00 on every axis."
    strongest, weakest = (
        f"{row.axis.replace('_', ' ')} (score {row.score:.2f}, rank {row.rank} of "
        f"{len(analysis.ranking)})"
        for row in (nonzero_rows[0], rows[-1])
    )
    return f"{algorithm} is strongest on {strongest} and weakest on {weakest}."


def _describe_biases(analysis: ProfileAnalysis, algorithm: str) -> str:
    rows = list(iterate_rows(select_rows(analysis.biases, algorithm)))
    subject = "It" if len(analysis.design.axes) > 1 else algorithm
    flagged = [row.bias for row in rows if row.is_flagged]
    tested = [row.bias for row in rows if row.is_testable]
    sentences = []
    if flagged:
        sentences.append(f"{subject} is flagged for {' and '.join(flagged)} bias.")
    elif tested:
        sentences.append(f"{subject} is not flagged for {' or '.join(tested)} bias.")
    sentences += [
        f"The {row.bias} bias test of {algorithm} is inconclusive: {_format_bias_result(row)}."
        for row in rows
        if not row.is_testable
    ]
    return " ".join(sentences)


def list_warnings(analysis: ProfileAnalysis) -> list[str]:
    """Return a sentence for each circumstance that limits the meaning of the scores."""
    if analysis.results is None:
        return []
    summary, warnings = analysis.results.summary(), []
    for algorithm, cells in summary.groupby("algorithm", sort=False):
        if cells.returned_early.fillna(False).mean() > 0.25:
            warnings.append(
                f"{algorithm} often returned with over half of its budget unused. Restarts may "
                "raise its scores."
            )
    irreproducible = [c.algorithm for c in analysis.results.cells if c.is_reproducible is False]
    warnings += [
        f"{algorithm} does not repeat a run from its seed, so a rerun will give other scores."
        for algorithm in dict.fromkeys(irreproducible)
    ]
    return warnings

"""The tables of a tuning."""

import math
from typing import Any

import pandas as pd

from btb_suite._report.layout import Entry, Table
from btb_suite.studies._tuning.objectives import Objective

_SIGNIFICANCE = "differs from the defaults at 0.05 (paired test, with Holm's correction)"
_MAX_CAUSES = 5


def _get_label_columns(frame: pd.DataFrame) -> dict[str, str]:
    """Return the columns that identify a row, with their headings."""
    labels = {"algorithm": "algorithm", "tuned_on": "tuned on"}
    if frame.dimension.nunique() > 1:
        labels["dimension"] = "n"
    return labels


def _format_labels(row: Any, labels: dict[str, str]) -> list[Entry]:
    return [Entry(str(getattr(row, label))) for label in labels]


def _format_score(row: Any, column: str, number_format: str) -> str:
    value = getattr(row, column)
    return "-" if math.isnan(value) else format(value, number_format)


def _format_estimate(row: Any, column: str, number_format: str) -> str:
    value, low, high = (
        _format_score(row, name, number_format)
        for name in (column, f"{column}_low", f"{column}_high")
    )
    return value if low == "-" else f"{value} ({low}, {high})"


def _create_test_entry(row: Any, role: str, text: str) -> Entry:
    return Entry(text, has_failures=getattr(row, f"{role}_failures") > 0)


def _mark_significance(row: Any, entry: Entry) -> Entry:
    if not row.significant:
        return entry
    return entry._replace(is_significant=True, tone=1 if row.gain > 0 else -1)


def _select_tuned_functions(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary.function == summary.tuned_on].reset_index(drop=True)


def build_parameter_table(parameters: pd.DataFrame) -> Table:
    labels = _get_label_columns(parameters) | {"parameter": "parameter", "space": "search space"}
    columns = labels | {"default": "default", "tuned": "tuned"}
    rows = [_format_labels(row, columns) for row in parameters.itertuples()]
    return Table("Parameters", list(columns.values()), rows, len(labels), parameters)


def build_gap_table(summary: pd.DataFrame, objective: Objective) -> Table:
    frame, number_format = _select_tuned_functions(summary), objective.number_format
    labels = _get_label_columns(frame)
    rows = [
        [
            *_format_labels(row, labels),
            Entry(role),
            Entry(_format_score(row, f"{role}_train", number_format)),
            _create_test_entry(row, role, _format_score(row, role, number_format)),
            Entry(_format_estimate(row, column, f"+{number_format}")),
        ]
        for row in frame.itertuples()
        for role, column in (("default", "default_gap"), ("tuned", "gap"))
    ]
    title = (
        f"{objective.label} on {frame.train_instances[0]:,} training and "
        f"{frame.test_instances[0]:,} test instances"
    )
    note = (
        "The gap is how much better the training score is than the test score. Selecting the best "
        "of many trials biases its training score."
    )
    header = [*labels.values(), "parameters", "training", "test", "gap (95%)"]
    return Table(title, header, rows, len(labels) + 1, frame, notes=[note])


def build_gain_table(summary: pd.DataFrame, objective: Objective) -> Table:
    frame, number_format = _select_tuned_functions(summary), objective.number_format
    labels, rows = _get_label_columns(frame), []
    for row in frame.itertuples():
        scores = [
            _create_test_entry(row, role, _format_estimate(row, role, number_format))
            for role in ("default", "tuned")
        ]
        gain = _format_estimate(row, "gain", f"+{number_format}") if row.trial else "defaults kept"
        rows.append([*_format_labels(row, labels), *scores, _mark_significance(row, Entry(gain))])
    title = f"{objective.label} on {frame.test_instances[0]:,} test instances, with 95% intervals"
    header = [*labels.values(), "default", "tuned", "gain"]
    return Table(title, header, rows, len(labels), frame, _SIGNIFICANCE)


def build_transfer_table(summary: pd.DataFrame, objective: Objective) -> Table:
    def format_test_score(row: Any, role: str) -> Entry:
        return _create_test_entry(row, role, _format_score(row, role, objective.number_format))

    summary = summary[summary.dimension.notna()]  # without a joint search's overall row
    labels, rows = _get_label_columns(summary), []
    for _, block in summary.groupby(["algorithm", "dimension"], sort=False):
        winners = [list(group.itertuples()) for _, group in block.groupby("tuned_on", sort=False)]
        default_labels = _format_labels(winners[0][0]._replace(tuned_on="(defaults)"), labels)
        rows.append(default_labels + [format_test_score(row, "default") for row in winners[0]])
        for tests in winners:
            scores = [_mark_significance(row, format_test_score(row, "tuned")) for row in tests]
            rows.append(_format_labels(tests[0], labels) + scores)
    title = (
        f"{objective.label} on {summary.test_instances.iloc[0]:,} test instances of each "
        "column's function"
    )
    header = [*labels.values(), *summary.function.unique()]
    return Table(title, header, rows, len(labels), summary, _SIGNIFICANCE)


def build_failure_tables(runs: pd.DataFrame) -> list[Table]:
    """Return a table of the most frequent causes of failure, or [] if no run failed."""
    causes = runs.value_counts(["split", "failure"]).reset_index(name="runs")
    rows = [[Entry(str(value)) for value in row] for row in causes.head(_MAX_CAUSES).to_numpy()]
    title = f"Failed runs: {causes.runs.sum():,} of {len(runs):,}"
    note = "A failed run counts as no success and an infinite error."
    return [Table(title, ["split", "cause", "runs"], rows, 2, causes, notes=[note])] if rows else []


SUMMARY_TABLES = {
    "gap": build_gap_table,
    "gain": build_gain_table,
    "transfer": build_transfer_table,
}

"""Paired comparisons of algorithms on the runs that they share."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._statistics.analysis import Analysis, Cell, Problem
from btb_suite._statistics.metrics import compute_scores
from btb_suite._statistics.paired import (
    Floats,
    adjust_holm,
    drop_ties,
    run_sign_test,
    run_signed_rank_test,
)
from btb_suite._statistics.proportions import SIGNIFICANCE_LEVEL
from btb_suite._statistics.runs import average_by_instance


class Comparison(NamedTuple):
    """One paired test between the algorithms `a` and `b`."""

    a: str
    b: str
    instances: int
    a_wins: int
    b_wins: int
    a_failures: int
    b_failures: int
    a_unconverged_share: float
    b_unconverged_share: float
    p_value: float
    p_holm: float
    better: str | None


def select_primary_metric(problem: Problem) -> str:
    """Return "success" if every algorithm's runs on `problem` have it, and otherwise "error"."""
    return "success" if all(cell.has_success for cell in problem.cells.values()) else "error"


def compare_algorithms(analysis: Analysis) -> pd.DataFrame:
    """Return the tests of success and of error between every two algorithms on each problem."""
    problems, rows = [], []
    for problem in analysis.problems:
        for metric in "success", "error":
            for comparison in compare_all_pairs(analysis, problem, metric):
                problems.append(problem)
                rows.append((metric, *comparison))
    statistics = pd.DataFrame(rows, columns=["metric", *Comparison._fields])
    keys = {
        "function": pd.Series([problem.function for problem in problems], dtype="str"),
        "dimension": pd.Series([problem.dimension for problem in problems], dtype="int64"),
    }
    levels = [problem.levels for problem in problems]
    statistics = statistics.astype({"better": "string"})
    return analysis.add_factor_columns(keys, levels, analysis.problem_factors, statistics)


def compare_all_pairs(analysis: Analysis, problem: Problem, metric: str) -> list[Comparison]:
    """Compare every two algorithms on `problem`, with Holm's correction over the pairs."""
    cells = list(problem.cells.values())
    if len(cells) < 2:
        return []
    scores = [compute_scores(analysis, cell, metric) for cell in cells]
    return _compare_pairs(cells, scores, metric, itertools.combinations(range(len(cells)), 2))


def compare_with_reference(
    cells: Sequence[Cell], scores: Sequence[Floats], metric: str, reference: str
) -> list[Comparison]:
    """Compare each of one problem's `cells`, as `a`, with that of the algorithm `reference`."""
    names = [cell.algorithm for cell in cells]
    if reference not in names:
        return []
    reference_index = names.index(reference)
    pairs = [(index, reference_index) for index in range(len(cells)) if index != reference_index]
    return _compare_pairs(cells, scores, metric, pairs)


def align_runs(cells: Sequence[Cell], values: Sequence[Floats]) -> tuple[Floats, NDArray[np.int64]]:
    """Return `values` as a matrix, and the instance index of each of its columns.

    The matrix has a row for each cell and a column for each (instance, repeat), with NaN for gaps.
    """
    instances = np.concatenate([cell.runs.instance for cell in cells])
    repeats = np.concatenate([cell.runs.repeat for cell in cells])
    instance_indices = np.unique(instances, return_inverse=True)[1]
    keys = instance_indices * (repeats.max() + 1) + repeats
    _, first_indices, columns = np.unique(keys, return_index=True, return_inverse=True)
    rows = np.repeat(np.arange(len(cells)), [len(cell.runs) for cell in cells])
    matrix = np.full((len(cells), len(first_indices)), np.nan)
    matrix[rows, columns] = np.concatenate(values)
    return matrix, instance_indices[first_indices]


def _compare_pairs(
    cells: Sequence[Cell],
    scores: Sequence[Floats],
    metric: str,
    pairs: Iterable[tuple[int, int]],
) -> list[Comparison]:
    """Test `pairs` on the repeats that both have: a mean of ten is not comparable with one run."""
    score_matrix, instance_indices = align_runs(cells, scores)
    failure_matrix, _ = align_runs(cells, [cell.runs.is_failed.astype(float) for cell in cells])
    run_test = run_sign_test if metric == "success" else run_signed_rank_test
    comparisons = []
    for a, b in pairs:
        differences = score_matrix[a] - score_matrix[b]
        is_shared = ~np.isnan(differences)
        if not is_shared.any():
            continue
        means = average_by_instance(differences, instance_indices)
        p_value, direction = run_test(means)
        untied = drop_ties(means)
        comparisons.append(
            Comparison(
                a=cells[a].algorithm,
                b=cells[b].algorithm,
                instances=len(means),
                a_wins=int((untied > 0).sum()),
                b_wins=int((untied < 0).sum()),
                a_failures=int(failure_matrix[a, is_shared].sum()),
                b_failures=int(failure_matrix[b, is_shared].sum()),
                a_unconverged_share=cells[a].runs.counts["unconverged_share"],
                b_unconverged_share=cells[b].runs.counts["unconverged_share"],
                p_value=p_value,
                p_holm=p_value,
                better=cells[a if direction > 0 else b].algorithm,
            )
        )
    adjusted = adjust_holm(np.array([comparison.p_value for comparison in comparisons]))
    return [
        comparison._replace(
            p_holm=p_holm, better=comparison.better if p_holm < SIGNIFICANCE_LEVEL else None
        )
        for comparison, p_holm in zip(comparisons, adjusted.tolist(), strict=True)
    ]

"""The comparison of default and tuned parameters on the test instances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from btb_suite._statistics import SIGNIFICANCE_LEVEL
from btb_suite._statistics.metrics import Estimate
from btb_suite._statistics.paired import adjust_holm
from btb_suite.optimisers._spec import Algorithm
from btb_suite.studies._tuning.objectives import Comparison, Objective
from btb_suite.studies._tuning.search import ALL_FUNCTIONS, Problem, RunAlgorithm, Search


def evaluate_winners(
    searches: Sequence[Search],
    problems: Sequence[Problem],
    run_algorithm: RunAlgorithm,
    objective: Objective,
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Run each search's defaults and best trial on the test instances.

    Return the summary, and the table of runs of each algorithm and problem.
    """
    cache: dict[tuple[str, Problem], pd.DataFrame] = {}

    def run_cached(algorithm: Algorithm, problems: Sequence[Problem]) -> pd.DataFrame:
        for problem in problems:
            if (algorithm.name, problem) not in cache:
                cache[algorithm.name, problem] = run_algorithm(algorithm, [problem])
        return pd.concat(
            [cache[algorithm.name, problem] for problem in problems], ignore_index=True
        )

    rows = []
    for search in searches:
        if search.is_joint:
            labels: dict[str, Any] = {"function": ALL_FUNCTIONS}
            rows.append(_summarise_test(search, problems, labels, run_cached, objective))
        for problem in problems:
            if search.dimension in (None, problem.dimension):
                labels = {"function": problem.function.name, "dimension": problem.dimension}
                rows.append(_summarise_test(search, [problem], labels, run_cached, objective))
    summary = pd.DataFrame(rows)
    if summary.dimension.hasnans:
        summary = summary.astype({"dimension": "Int64"})
    is_changed = (summary.trial > 0).to_numpy()
    p_holm = np.ones(len(summary))
    p_holm[is_changed] = adjust_holm(summary.p_value.to_numpy()[is_changed])
    summary.insert(summary.columns.get_loc("p_value") + 1, "p_holm", p_holm)
    summary["significant"] &= p_holm < SIGNIFICANCE_LEVEL
    return summary, list(cache.values())


def _summarise_test(
    search: Search,
    problems: Sequence[Problem],
    labels: dict[str, Any],
    run_algorithm: RunAlgorithm,
    objective: Objective,
) -> dict[str, Any]:
    trials = {"default": search.trials[0], "tuned": search.best_trial}
    runs = {role: run_algorithm(trial.algorithm, problems) for role, trial in trials.items()}
    scores = {role: objective.estimate_score(runs[role]) for role in trials}
    row = search.key_columns | labels
    row |= {
        "objective": objective.name,
        "trial": trials["tuned"].number,
        "train_instances": trials["tuned"].runs.instance.nunique(),
        "test_instances": runs["tuned"].instance.nunique(),
    }
    for role in trials:
        row |= _expand_estimate(role, scores[role])
        row[f"{role}_failures"] = runs[role].failure.notna().sum()
    comparison = Comparison(Estimate(0, 0, 0), 1.0, 0)
    if trials["tuned"].number:
        comparison = objective.compare_runs(runs["default"], runs["tuned"])
    row |= _expand_estimate("gain", comparison.gain)
    # A rank test can favour one side while the mean favours the other.
    is_consistent = bool(comparison.gain.value * comparison.test_direction > 0)
    row |= {"p_value": comparison.p_value, "significant": is_consistent}
    if row["function"] == row["tuned_on"]:
        for role, column in ("default", "default_gap"), ("tuned", "gap"):
            train_score = objective.estimate_score(trials[role].runs)
            row[f"{role}_train"] = train_score.value
            row |= _expand_estimate(column, objective.estimate_gap(train_score, scores[role]))
    return row


def _expand_estimate(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}

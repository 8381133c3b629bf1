"""Scores, breakdown levels, paired comparisons and bias tests, from per-run measurements."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._statistics.metrics import Estimate
from btb_suite._statistics.paired import Floats, adjust_holm, run_signed_rank_test
from btb_suite._statistics.proportions import (
    SIGNIFICANCE_LEVEL,
    compute_interval,
    compute_mean_interval,
)
from btb_suite.studies._profile.design import PEAK_ACCURACY, Axis, Benchmark, BiasTest, Metric
from btb_suite.studies._profile.measurements import SOLVED_COLUMNS

BIAS_SIGNIFICANCE_LEVEL = 0.01
MIN_BIAS_EFFECT = 0.05  # in AOCC: half a decade of error, on average over the budget
MIN_BIAS_PAIRS = 8  # the signed-rank test's least p-value is 2 ** (1 - pairs)
MIN_COMPARISON_PAIRS = 9  # likewise, with Holm's correction for twelve baselines
FAILURE_MODES = {
    "lost": "evaluated a point in the optimal basin, but ended in another",
    "missed": "never evaluated a point in the optimal basin; in niching, in most unsolved optima",
    "unconverged": "ended outside every basin",
    "imprecise": "reached the optimal basins, but not the required accuracy",
    "failed": "raised an exception, timed out or was rejected; such a run scores 0",
}

_SCORE_COLUMNS = [
    *("algorithm", "axis", "score", "low", "high", "rank", "is_baseline"),
    *("breakdown_level", "failure_mode", "failure_mode_count", "unsolved_count", "failed_count"),
]
_LEVEL_COLUMNS = ["algorithm", "axis", "level", "value", "low", "high", "chance", "is_baseline"]
_COMPARISON_COLUMNS = ["algorithm", "axis", "baseline", "difference", "p_value", "verdict"]
_BIAS_COLUMNS = [
    *("algorithm", "bias", "effect", "p_value", "is_flagged", "is_baseline"),
    *("low", "high", "pair_count", "is_testable"),
]


class Participant:
    """The measurements of one algorithm, on the instances from 1 upwards.

    Args:
        name: The algorithm's name. A baseline may have the same name as a user's algorithm.
        is_baseline: Whether the measurements were shipped.
        measurements: Its rows of `extract_measurements`.
    """

    def __init__(self, name: str, is_baseline: bool, measurements: pd.DataFrame) -> None:
        self.name, self.is_baseline = name, is_baseline
        measurements = measurements.sort_values("instance")
        self._row_indices = measurements.groupby(["function", "dimension"]).indices
        self._columns = {name: column.to_numpy() for name, column in measurements.items()}

    def get_column(self, benchmark: Benchmark, name: str) -> NDArray[Any]:
        return self._columns[name][self._row_indices[benchmark.key]]

    def compute_values(self, benchmark: Benchmark) -> Floats:
        """Return the benchmark's metric for each instance."""
        if benchmark.metric == "success":
            return (self.get_column(benchmark, "outcome") == "success").astype(float)
        if benchmark.metric == "aocc":
            return self.get_column(benchmark, "aocc")
        return self.get_column(benchmark, SOLVED_COLUMNS[PEAK_ACCURACY]) / benchmark.optimum_count

    def compute_axis_values(self, axis: Axis) -> Floats:
        """Return the metric with a row for each level and a column for each instance."""
        return np.array([self.compute_values(item) for item in axis.benchmarks.values()])

    def list_failure_modes(self, benchmark: Benchmark) -> list[str]:
        """Return a key of `FAILURE_MODES` for each run that did not solve the benchmark."""
        modes = self.get_column(benchmark, "outcome")
        if benchmark.metric == "aocc":
            is_imprecise = self.get_column(benchmark, "error") >= benchmark.target
            modes = np.where((modes == "success") & is_imprecise, "imprecise", modes)
        elif benchmark.metric == "peak_ratio":
            visited = self.get_column(benchmark, "optima_visited")
            solved = self.get_column(benchmark, SOLVED_COLUMNS[PEAK_ACCURACY])
            unvisited = benchmark.optimum_count - visited
            modes = np.select(
                [
                    modes == "failed",
                    solved == benchmark.optimum_count,
                    unvisited >= visited - solved,
                ],
                ["failed", "success", "missed"],
                "imprecise",
            )
        return modes[modes != "success"].tolist()


def create_participants(measurements: pd.DataFrame, is_baseline: bool) -> list[Participant]:
    groups = measurements.groupby("algorithm", sort=False)
    return [Participant(str(name), is_baseline, rows) for name, rows in groups]


def estimate_mean(values: Floats, metric: Metric) -> Estimate:
    """Return the mean of `values`, which has a row for each level and a column for each instance.

    The levels of one instance are correlated, so the instance is the sampling unit. Success gets
    Korn and Graubard's interval, which is Clopper and Pearson's at the effective sample size:
    Student's would have no width where every run succeeds.
    """
    instance_means = values.mean(axis=0)
    mean = float(instance_means.mean())
    if metric != "success":
        return Estimate(mean, *compute_mean_interval(instance_means))
    variance = instance_means.var() / len(instance_means)
    if len(instance_means) == 1:
        effective_size = 1.0
    elif variance > 0:
        effective_size = min(mean * (1 - mean) / variance, values.size)
    else:
        effective_size = values.size
    return Estimate(mean, *compute_interval(mean * effective_size, effective_size))


def compute_levels(participants: Sequence[Participant], axes: Sequence[Axis]) -> pd.DataFrame:
    """Return the mean of each axis's metric at each level."""
    rows = [
        (
            *(participant.name, axis.name, float(level)),
            *estimate_mean(participant.compute_values(benchmark)[None], axis.metric),
            benchmark.chance if axis.metric == "success" else math.nan,
            participant.is_baseline,
        )
        for participant in participants
        for axis in axes
        for level, benchmark in axis.benchmarks.items()
    ]
    return pd.DataFrame(rows, columns=_LEVEL_COLUMNS)


def compute_scores(participants: Sequence[Participant], axes: Sequence[Axis]) -> pd.DataFrame:
    """Return each participant's score, rank, breakdown level and dominant failure on each axis."""
    rows = [_score_axis(participant, axis) for participant in participants for axis in axes]
    scores = pd.DataFrame(rows, columns=_SCORE_COLUMNS).astype(
        {"score": float, "is_baseline": bool}
    )
    rounded_scores = scores.score.round(12)  # equal counts tie, whatever the order of summation
    ranks = rounded_scores.groupby(scores.axis).rank(method="min", ascending=False)
    return scores.assign(rank=ranks.astype("int64"))


def _score_axis(participant: Participant, axis: Axis) -> dict[str, Any]:
    values = participant.compute_axis_values(axis)
    score, low, high = estimate_mean(values, axis.metric)
    broken_levels = [
        level
        for (level, benchmark), mean in zip(axis.benchmarks.items(), values.mean(1), strict=True)
        if mean <= (1 + benchmark.chance) / 2
    ]
    modes = [
        mode for item in axis.benchmarks.values() for mode in participant.list_failure_modes(item)
    ]
    dominant_mode = max(FAILURE_MODES, key=modes.count) if modes else None
    return {
        "algorithm": participant.name,
        "axis": axis.name,
        "score": score,
        "low": low,
        "high": high,
        "is_baseline": participant.is_baseline,
        "breakdown_level": float(broken_levels[0]) if broken_levels else math.nan,
        "failure_mode": dominant_mode,
        "failure_mode_count": modes.count(dominant_mode) if dominant_mode else 0,
        "unsolved_count": len(modes),
        "failed_count": modes.count("failed"),
    }


def compare_with_baselines(
    participants: Sequence[Participant], axes: Sequence[Axis]
) -> pd.DataFrame:
    """Test each of the user's algorithms against each baseline, on their common instances."""
    baselines = [participant for participant in participants if participant.is_baseline]
    rows = [
        (participant.name, axis.name, *comparison)
        for participant in participants
        if not participant.is_baseline
        for axis in axes
        for comparison in _compare_on_axis(participant, baselines, axis)
    ]
    return pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)


def _compare_on_axis(
    participant: Participant, baselines: Sequence[Participant], axis: Axis
) -> Iterator[tuple[str, float, float, str]]:
    """Yield each baseline's name, the mean difference, Holm's adjusted p-value and the verdict."""
    values = participant.compute_axis_values(axis).mean(axis=0)
    baseline_values = np.array([item.compute_axis_values(axis).mean(axis=0) for item in baselines])
    # Rounding gives equal differences equal ranks.
    differences = (values[: baseline_values.shape[1]] - baseline_values).round(12)
    p_values, rank_sums = np.array([run_signed_rank_test(row) for row in differences]).T
    for baseline, row, p_value, rank_sum in zip(
        baselines, differences, adjust_holm(p_values), rank_sums, strict=True
    ):
        verdict = "=" if p_value >= SIGNIFICANCE_LEVEL else "+" if rank_sum > 0 else "-"
        yield baseline.name, float(row.mean()), float(p_value), verdict


def compute_biases(participants: Sequence[Participant], tests: Sequence[BiasTest]) -> pd.DataFrame:
    """Return the result of each bias test for each participant."""
    rows = [_test_bias(participant, test) for participant in participants for test in tests]
    return pd.DataFrame(rows, columns=_BIAS_COLUMNS).astype(
        {"is_flagged": bool, "is_baseline": bool}
    )


def _test_bias(participant: Participant, test: BiasTest) -> dict[str, Any]:
    """Compare AOCC on paired instances. A pair with a failed run is no evidence, and is dropped."""
    easier, harder = test.benchmarks.values()
    is_complete = (participant.get_column(easier, "outcome") != "failed") & (
        participant.get_column(harder, "outcome") != "failed"
    )
    easier_values = participant.compute_values(easier)[is_complete]
    differences = easier_values - participant.compute_values(harder)[is_complete]
    # The effect cannot exceed the mean AOCC on the easier benchmark.
    is_testable = len(differences) >= MIN_BIAS_PAIRS and easier_values.mean() >= MIN_BIAS_EFFECT
    result = {
        "algorithm": participant.name,
        "bias": test.bias,
        "is_flagged": False,
        "is_baseline": participant.is_baseline,
        "pair_count": len(differences),
        "is_testable": bool(is_testable),
    }
    if not len(differences):
        return result
    effect = float(differences.mean())
    p_value, rank_sum = run_signed_rank_test(differences)
    low, high = compute_mean_interval(differences, -1, 1)
    is_flagged = effect >= MIN_BIAS_EFFECT and p_value < BIAS_SIGNIFICANCE_LEVEL and rank_sum > 0
    return result | {
        "effect": effect,
        "p_value": p_value,
        "is_flagged": is_flagged,
        "low": low,
        "high": high,
    }

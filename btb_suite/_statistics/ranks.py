"""Mean ranks over functions, with intervals from a bootstrap of the instances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from btb_suite._statistics.analysis import Analysis, Problem
from btb_suite._statistics.metrics import Estimate, compute_scores
from btb_suite._statistics.paired import TIE_TOLERANCE, Floats
from btb_suite._statistics.pairs import align_runs, select_primary_metric
from btb_suite._statistics.proportions import SIGNIFICANCE_LEVEL
from btb_suite._statistics.runs import average_by_instance
from btb_suite._statistics.sampling import draw_indices

RESAMPLE_COUNT = 1_000
_MAX_BLOCK_SIZE = 2_000_000  # resampled scores in memory at a time


@dataclass(frozen=True)
class Ranking:
    """The algorithms' mean ranks in one dimension, at one level of each factor. 1 is the best."""

    dimension: int
    levels: Mapping[str, Any]
    problems: list[Problem]  # those on which all algorithms share some runs
    estimates: dict[str, Estimate]  # by algorithm label


def compute_rankings(analysis: Analysis) -> list[Ranking]:
    """Rank the algorithms by success rate on barrier trees, and by median error elsewhere."""
    groups: dict[Any, list[Problem]] = {}
    for problem in analysis.problems:
        key = problem.dimension, frozenset(problem.levels.items())
        groups.setdefault(key, []).append(problem)
    rankings = (_rank_group(analysis, problems) for problems in groups.values())
    return [ranking for ranking in rankings if ranking is not None]


def _rank_group(analysis: Analysis, problems: list[Problem]) -> Ranking | None:
    present = {name for problem in problems for name in problem.cells}
    algorithms = sorted(present, key=analysis.algorithm_indices.__getitem__)
    rank_sums, ranked_problems = np.zeros((1 + RESAMPLE_COUNT, len(algorithms))), []
    bit_generator, has_interval = np.random.PCG64(0), True
    for problem in problems:
        if len(problem.cells) < len(algorithms):
            continue
        metric = select_primary_metric(problem)
        scores = _compute_instance_scores(analysis, problem, metric)
        if scores.size:
            statistics = _resample_statistic(scores, metric, bit_generator)
            rounded = pd.DataFrame(np.round(statistics / TIE_TOLERANCE))
            rank_sums += rounded.rank(axis=1, ascending=False).to_numpy()
            ranked_problems.append(problem)
            has_interval &= scores.shape[1] > 1  # every resample of one instance is the same
    if not ranked_problems:
        return None
    mean_ranks = rank_sums / len(ranked_problems)
    tails = SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2
    lows, highs = np.quantile(mean_ranks[1:], tails, axis=0)
    if not has_interval:
        lows, highs = np.ones_like(lows), np.full_like(highs, len(algorithms))
    estimates = map(Estimate, mean_ranks[0].tolist(), lows.tolist(), highs.tolist(), strict=True)
    return Ranking(
        problems[0].dimension,
        problems[0].levels,
        ranked_problems,
        dict(zip(algorithms, estimates, strict=True)),
    )


def _compute_instance_scores(analysis: Analysis, problem: Problem, metric: str) -> Floats:
    """Return the mean score by algorithm and instance, over the runs that all algorithms have."""
    cells = list(problem.cells.values())
    matrix, instance_indices = align_runs(
        cells, [compute_scores(analysis, cell, metric) for cell in cells]
    )
    matrix[:, np.isnan(matrix).any(axis=0)] = np.nan
    return np.array([average_by_instance(row, instance_indices) for row in matrix])


def _resample_statistic(scores: Floats, metric: str, bit_generator: np.random.PCG64) -> Floats:
    """Return each algorithm's statistic: in row 0 as observed, then for each resample.

    All algorithms get the same resample of instances, which keeps the comparison paired.
    """
    aggregate: Any = np.mean if metric == "success" else np.median
    instance_count = scores.shape[1]
    block_length = max(1, _MAX_BLOCK_SIZE // scores.size)
    blocks = [aggregate(scores, axis=1)[None]]
    for start in range(0, RESAMPLE_COUNT, block_length):
        length = min(block_length, RESAMPLE_COUNT - start)
        indices = draw_indices(bit_generator, instance_count, length * instance_count)
        resampled = scores.take(indices.reshape(length, instance_count), axis=1)
        blocks.append(aggregate(resampled, axis=2).T)
    return np.concatenate(blocks)

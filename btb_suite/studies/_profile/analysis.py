"""The data of a profile, which its tables, figures and page share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from btb_suite._classes.function_class import FunctionClass
from btb_suite._results import Results
from btb_suite.studies._profile import scoring
from btb_suite.studies._profile.baselines import load_baselines
from btb_suite.studies._profile.design import Design
from btb_suite.studies._profile.measurements import extract_measurements


@dataclass(frozen=True, eq=False, repr=False)
class ProfileAnalysis:
    """The scores of `results` and of the baselines. `Profile` documents the public attributes."""

    results: Results | None
    design: Design = field(repr=False)
    runs: int

    @cached_property
    def _participants(self) -> list[scoring.Participant]:
        measurements = load_baselines().measurements
        paired_rows = measurements[measurements.instance <= self.runs]
        baselines = scoring.create_participants(paired_rows, is_baseline=True)
        if self.results is None:
            return baselines
        user_rows = extract_measurements(self.results)
        return [*scoring.create_participants(user_rows, is_baseline=False), *baselines]

    @cached_property
    def scores(self) -> pd.DataFrame:
        return scoring.compute_scores(self._participants, self.design.axes)

    @cached_property
    def levels(self) -> pd.DataFrame:
        return scoring.compute_levels(self._participants, self.design.axes)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return scoring.compare_with_baselines(self._participants, self.design.axes)

    @cached_property
    def biases(self) -> pd.DataFrame:
        return scoring.compute_biases(self._participants, self.design.bias_tests)

    @property
    def algorithms(self) -> list[str]:
        """The names of the profiled algorithms, without the baselines."""
        return [item.name for item in self._participants if not item.is_baseline]

    @property
    def classes(self) -> dict[str, FunctionClass]:
        return {item.base_class.name: item.base_class for item in self.design.benchmarks}

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """`algorithm`, `is_baseline` and `mean_rank` of every participant, best first."""
        keys = ["algorithm", "is_baseline"]
        ranking = pd.DataFrame([(p.name, p.is_baseline) for p in self._participants], columns=keys)
        if not self.design.axes:
            return ranking.assign(mean_rank=float("nan"))
        # Ties get their average rank here, so that an axis with many ties does not weigh more.
        ranks = self.scores.groupby("axis")["rank"].rank()
        mean_ranks = self.scores.assign(mean_rank=ranks).groupby(keys).mean_rank.mean()
        return ranking.join(mean_ranks, on=keys).sort_values("mean_rank", kind="stable")


def select_rows(frame: pd.DataFrame, algorithm: str, is_baseline: bool = False) -> pd.DataFrame:
    """Return the rows of one participant."""
    return frame[(frame.algorithm == algorithm) & (frame.is_baseline == is_baseline)]


def iterate_rows(frame: pd.DataFrame) -> Iterable[Any]:
    """Return the rows of `frame` as named tuples."""
    return frame.itertuples(index=False)

"""Tuning objectives: the score of a set of runs, its interval, and the paired comparison of two."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from btb_suite._execution.user_code.inspection import fingerprint_value
from btb_suite._recording.functions import BenchmarkFunction
from btb_suite._statistics import SIGNIFICANCE_LEVEL, compute_interval
from btb_suite._statistics.metrics import Estimate
from btb_suite._statistics.paired import (
    Floats,
    compute_error_score,
    run_sign_test,
    run_signed_rank_test,
)
from btb_suite._statistics.proportions import compute_mean_interval
from btb_suite._validation import InputError, create_value_error, format_value

type Loss = tuple[float, ...]
type ScoreFunction = Callable[[pd.DataFrame], Any]

_RESAMPLE_COUNT = 999
_LABELS = {
    "success": "Success rate",
    "error": "Mean error",
    "success_auc": "Mean success AUC",
    "aocc": "Mean AOCC",
}
_FAILED_RUN_VALUES = {"success": False, "error": math.inf, "success_auc": 0.0, "aocc": 0.0}


class Comparison(NamedTuple):
    """The gain of tuned over default parameters on the same instances, and its paired test."""

    gain: Estimate
    p_value: float
    test_direction: float  # positive if the test statistic favours the tuned parameters


@dataclass(frozen=True)
class Objective(ABC):
    """A score of runs. The runs on one instance number, over all functions, are one observation.

    A failed run is no success, has an infinite error, and has an `aocc` and `success_auc` of 0.
    """

    name: str
    target: float

    sign: ClassVar[int] = 1  # -1 if a lower score is better
    number_format: ClassVar[str] = ".3f"

    @property
    def label(self) -> str:
        """The score's name in table titles."""
        return _LABELS.get(self.name, f"Score by {self.name}")

    @property
    def identity(self) -> str:
        """The text by which a resumed tuning detects a changed objective."""
        return self.name

    @abstractmethod
    def compute_score(self, runs: pd.DataFrame) -> float:
        """Return the score of `runs`."""

    @abstractmethod
    def estimate_score(self, runs: pd.DataFrame) -> Estimate:
        """Return the score of `runs` with its interval."""

    @abstractmethod
    def compare_runs(self, default: pd.DataFrame, tuned: pd.DataFrame) -> Comparison:
        """Compare two sets of runs whose rows are on the same functions and instances."""

    def compute_loss(self, runs: pd.DataFrame) -> Loss:
        """Return the sort key of a trial: score, failures, geometric mean error, evaluations."""
        return (
            -self.sign * self.compute_score(runs),
            int(runs.failure.notna().sum()),
            round(-_compute_mean(compute_error_score(runs.error, self.target)), 9),
            int(runs.evaluations.sum()),
        )

    def estimate_gap(self, train: Estimate, test: Estimate) -> Estimate:
        """Return how much better `train` is than `test`, with Newcombe's combined interval."""
        minuend, subtrahend = (train, test) if self.sign > 0 else (test, train)
        gap = minuend.value - subtrahend.value
        return Estimate(
            gap,
            gap - math.hypot(minuend.value - minuend.low, subtrahend.high - subtrahend.value),
            gap + math.hypot(minuend.high - minuend.value, subtrahend.value - subtrahend.low),
        )


class ShareObjective(Objective):
    """The mean of a column in [0, 1]: `success`, `success_auc` or `aocc`."""

    def _get_values(self, runs: pd.DataFrame) -> Floats:
        values = runs[self.name].fillna(_FAILED_RUN_VALUES[self.name])
        return _average_by_instance(runs, values.to_numpy(float))

    def _is_binary(self, runs: pd.DataFrame) -> bool:
        return self.name == "success" and runs.instance.is_unique

    def compute_score(self, runs: pd.DataFrame) -> float:
        return _compute_mean(self._get_values(runs))

    def estimate_score(self, runs: pd.DataFrame) -> Estimate:
        values = self._get_values(runs)
        if self.name == "success":
            return Estimate(_compute_mean(values), *compute_interval(values.sum(), len(values)))
        mean, low, high = _estimate_mean(values)
        return Estimate(mean, max(low, 0.0), min(high, 1.0))

    def compare_runs(self, default: pd.DataFrame, tuned: pd.DataFrame) -> Comparison:
        differences = self._get_values(tuned) - self._get_values(default)
        if self._is_binary(tuned):
            return Comparison(_estimate_rate_difference(differences), *run_sign_test(differences))
        return Comparison(_estimate_mean(differences), *run_signed_rank_test(differences))


class ErrorObjective(Objective):
    """The mean error. An error below the target counts as the target."""

    sign = -1
    number_format = ".3g"

    def _get_values(self, runs: pd.DataFrame) -> Floats:
        errors = np.maximum(runs.error.fillna(math.inf).to_numpy(float), self.target)
        return _average_by_instance(runs, errors)

    def compute_score(self, runs: pd.DataFrame) -> float:
        return _compute_mean(self._get_values(runs))

    def estimate_score(self, runs: pd.DataFrame) -> Estimate:
        mean, low, high = _estimate_mean(self._get_values(runs))
        return Estimate(mean, max(low, 0.0), high)

    def compare_runs(self, default: pd.DataFrame, tuned: pd.DataFrame) -> Comparison:
        with np.errstate(invalid="ignore"):  # inf - inf where both runs failed
            gain = _estimate_mean(self._get_values(default) - self._get_values(tuned))
        log_ratios = compute_error_score(tuned.error, self.target) - compute_error_score(
            default.error, self.target
        )
        return Comparison(gain, *run_signed_rank_test(_average_by_instance(tuned, log_ratios)))


@dataclass(frozen=True)
class CallableObjective(Objective):
    """A user's function of a table of runs, to be maximised.

    If it returns one number for the whole table, its intervals and its test resample instances.
    """

    score_function: ScoreFunction

    number_format = ".4g"

    @property
    def identity(self) -> str:
        fingerprint = json.dumps(fingerprint_value(self.score_function), sort_keys=True)
        return f"{self.name} (code {hashlib.sha256(fingerprint.encode()).hexdigest()[:8]})"

    def _compute_values(self, runs: pd.DataFrame) -> Floats:
        """Return the function's result as an array. A missing value of failed runs is -inf."""
        result = self.score_function(runs.reset_index(drop=True))
        try:
            values = pd.array(np.ravel(result), "Float64").to_numpy(float, na_value=math.nan)
        except TypeError, ValueError:
            values = np.empty(0)
        is_missing = np.isnan(values)
        if not len(values) or (is_missing.any() and runs.failure.isna().all()):
            raise InputError(
                f"objective {self.name} must return a number, or a number for each run, with none "
                f"missing, got {format_value(result)}",
                "objective",
            )
        return np.where(is_missing, -math.inf, values)

    def _call_function(self, runs: pd.DataFrame) -> float:
        return float(self._compute_values(runs).mean())

    def _compute_instance_values(self, runs: pd.DataFrame) -> Floats | None:
        """Return a value for each instance, or None if the function scores only whole tables."""
        values = self._compute_values(_fill_failed_runs(runs))
        return _average_by_instance(runs, values) if len(values) == len(runs) else None

    def compute_score(self, runs: pd.DataFrame) -> float:
        return self._call_function(_fill_failed_runs(runs))

    def estimate_score(self, runs: pd.DataFrame) -> Estimate:
        if (values := self._compute_instance_values(runs)) is not None:
            return _estimate_mean(values)
        return _create_percentile_estimate(self.compute_score(runs), self._bootstrap_scores(runs))

    def _bootstrap_scores(self, runs: pd.DataFrame) -> Floats:
        """Return scores of resampled instances. The fixed seed pairs the samples of two calls."""
        runs, rows = _fill_failed_runs(runs), _get_rows_by_instance(runs)
        samples = np.random.default_rng(0).integers(len(rows), size=(_RESAMPLE_COUNT, len(rows)))
        return np.array([self._call_function(runs.take(rows[draw].ravel())) for draw in samples])

    def compare_runs(self, default: pd.DataFrame, tuned: pd.DataFrame) -> Comparison:
        default_values, tuned_values = map(self._compute_instance_values, (default, tuned))
        if default_values is not None and tuned_values is not None:
            with np.errstate(invalid="ignore"):  # -inf in both, where both runs failed
                differences = tuned_values - default_values
            # The test's tolerance for ties is absolute, and the user's scale is arbitrary.
            values = np.concatenate([default_values, tuned_values])
            scale = abs(values[np.isfinite(values)]).max(initial=0) or 1
            scaled_differences = np.clip(differences / scale, -3, 3)  # infinite ones rank last
            return Comparison(
                _estimate_mean(differences), *run_signed_rank_test(scaled_differences)
            )
        gain = self.compute_score(tuned) - self.compute_score(default)
        both = _fill_failed_runs(pd.concat([default, tuned]))
        rows, rng, extreme_count = _get_rows_by_instance(tuned), np.random.default_rng(1), 0
        for _ in range(_RESAMPLE_COUNT):  # swap the two runs on a random half of the instances
            offsets = len(default) * rng.integers(2, size=(len(rows), 1))
            first = self._call_function(both.take((rows + offsets).ravel()))
            second = self._call_function(both.take((rows + len(default) - offsets).ravel()))
            extreme_count += not abs(first - second) < abs(gain) * (1 - 1e-9)
        with np.errstate(invalid="ignore"):
            gains = self._bootstrap_scores(tuned) - self._bootstrap_scores(default)
        p_value = (extreme_count + 1) / (_RESAMPLE_COUNT + 1)
        return Comparison(_create_percentile_estimate(gain, gains), p_value, gain)


def resolve_objective(
    objective: str | ScoreFunction | None, functions: Sequence[BenchmarkFunction], target: float
) -> Objective:
    """Return the objective that the argument `objective` of `btb.tune` selects."""
    if callable(objective):
        name = getattr(objective, "__name__", type(objective).__name__)
        return CallableObjective(name, target, objective)
    without_basins = [function.name for function in functions if function.function_class is None]
    if objective is None:
        objective = "error" if len(without_basins) == len(functions) else "success"
    if not isinstance(objective, str) or objective not in _LABELS:
        expected = "'success', 'error', 'success_auc', 'aocc' or a callable"
        raise create_value_error("objective", expected, objective)
    if objective.startswith("success") and without_basins:
        raise InputError(
            f"objective {objective!r} needs known basins, and {without_basins[0]} has none. "
            "Choose 'error' or 'aocc'",
            "objective",
        )
    return (ErrorObjective if objective == "error" else ShareObjective)(objective, target)


def _fill_failed_runs(runs: pd.DataFrame) -> pd.DataFrame:
    has_failed = runs.failure.notna()
    return runs.assign(
        **{name: runs[name].mask(has_failed, value) for name, value in _FAILED_RUN_VALUES.items()}
    )


def _get_rows_by_instance(runs: pd.DataFrame) -> NDArray[np.intp]:
    """Return row indices of shape (instances, runs on each instance)."""
    order = runs.instance.to_numpy().argsort(kind="stable")
    return order.reshape(runs.instance.nunique(), -1)


def _average_by_instance(runs: pd.DataFrame, values: Floats) -> Floats:
    return values[_get_rows_by_instance(runs)].mean(axis=1)


def _compute_mean(values: Floats) -> float:
    return math.fsum(values) / len(values)  # exact, so that the order of runs cannot break a tie


def _estimate_mean(values: Floats) -> Estimate:
    """Return the mean with Student's t interval."""
    if not np.isfinite(values).all():
        return Estimate(float(values.sum()), math.nan, math.nan)
    return Estimate(_compute_mean(values), *compute_mean_interval(values, -math.inf, math.inf))


def _estimate_rate_difference(differences: Floats) -> Estimate:
    """Return the difference of two paired proportions with Bonett and Price's interval."""
    count = len(differences) + 2
    wins, losses = (np.count_nonzero(differences == sign) + 1 for sign in (1, -1))
    centre = (wins - losses) / count
    variance = ((wins + losses) / count - centre**2) / count
    margin = float(ndtri(1 - SIGNIFICANCE_LEVEL / 2)) * math.sqrt(variance)
    low, high = max(centre - margin, -1.0), min(centre + margin, 1.0)
    return Estimate(_compute_mean(differences), low, high)


def _create_percentile_estimate(value: float, bootstrap_values: Floats) -> Estimate:
    if not np.isfinite(bootstrap_values).all():
        return Estimate(value, math.nan, math.nan)
    tail = SIGNIFICANCE_LEVEL / 2
    return Estimate(value, *np.quantile(bootstrap_values, [tail, 1 - tail]).tolist())

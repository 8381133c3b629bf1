"""The runs of a cell as NumPy columns, with the rules for failed runs and missing values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._recording.columns import OUTCOMES
from btb_suite._statistics.paired import Floats

# "undetermined" is a run in a non-optimal basin that has no visits: it is either lost or missed.
OUTCOME_NAMES = *OUTCOMES, "undetermined", "failed"
OUTCOME_CODES = {name: code for code, name in enumerate(OUTCOME_NAMES)}
_FLOAT_COLUMNS = (
    *("evaluations", "budget", "side", "error", "f_opt", "region", "success", "jumps", "chance"),
    *("basins_visited", "first_hit", "last_jump", "success_auc", "aocc"),
)


@dataclass(frozen=True, eq=False)
class Runs:
    """One element for each run. NaN is a value that was not measured."""

    row: NDArray[np.int64]  # the index in `Results.runs`
    instance: NDArray[np.int64]
    repeat: NDArray[np.int64]
    is_failed: NDArray[np.bool]
    outcome: NDArray[np.int64]  # an index in OUTCOME_NAMES, or -1
    evaluations: Floats
    budget: Floats
    side: Floats
    error: Floats
    f_opt: Floats
    region: Floats
    success: Floats
    jumps: Floats
    chance: Floats
    basins_visited: Floats
    first_hit: Floats
    last_jump: Floats
    success_auc: Floats
    aocc: Floats

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Return the rows of `Results.runs`, of which any metric's column may be absent."""
        columns: dict[str, Any] = {name: read_floats(frame, name) for name in _FLOAT_COLUMNS}
        outcome = np.full(len(frame), -1)
        if "outcome" in frame:
            outcome = pd.Index(OUTCOME_NAMES).get_indexer(frame.outcome.astype(object))
        return cls(
            row=np.arange(len(frame)),
            instance=frame.instance.to_numpy(np.int64),
            repeat=frame.repeat.to_numpy(np.int64),
            is_failed=frame.failure.notna().to_numpy(),
            outcome=outcome,
            **columns,
        )

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, selection: NDArray[Any] | slice) -> Self:
        names = self.__dataclass_fields__
        return type(self)(**{name: getattr(self, name)[selection] for name in names})

    @cached_property
    def instance_indices(self) -> NDArray[np.int64]:
        """For each run, the index of its instance among the distinct instances."""
        return np.unique(self.instance, return_inverse=True)[1]

    @cached_property
    def counts(self) -> Mapping[str, Any]:
        """The columns that accompany every statistic of these runs."""
        outcome_count = np.count_nonzero(self.outcome >= 0)
        unconverged_count = self.has_outcome("unconverged").sum()
        return {
            "runs": len(self),
            "instances": int(self.instance_indices.max()) + 1,
            "failures": int(self.is_failed.sum()),
            "unconverged_share": unconverged_count / outcome_count if outcome_count else math.nan,
        }

    def has_outcome(self, *names: str) -> NDArray[np.bool]:
        is_selected = np.zeros(len(OUTCOME_NAMES) + 1, bool)  # the last element is for code -1
        is_selected[[OUTCOME_CODES[name] for name in names]] = True
        return is_selected[self.outcome]

    def average_repeats(self, values: Floats) -> Floats:
        """Return the mean of `values` on each instance that has a value other than NaN.

        Repeats share a landscape, so an instance is one trial in every interval and test.
        """
        return average_by_instance(values, self.instance_indices)

    def compute_weights(self, is_measured: NDArray[np.bool]) -> Floats:
        """Return run weights that sum to 1, and are equal for each measured instance."""
        repeat_counts = np.bincount(self.instance_indices, is_measured)
        instance_count = int(np.count_nonzero(repeat_counts)) or 1
        return is_measured / np.maximum(repeat_counts[self.instance_indices], 1) / instance_count

    def fill_failed(self, values: Floats, worst_value: float) -> Floats:
        """Return `values` with `worst_value` for each failed run.

        If the other runs all lack the metric, the failed runs lack it too.
        """
        if not self.is_failed.any():
            return values
        is_unmeasured = not self.is_failed.all() and np.isnan(values[~self.is_failed]).all()
        return np.where(self.is_failed, math.nan if is_unmeasured else worst_value, values)


def read_floats(frame: pd.DataFrame, column_name: str) -> Floats:
    """Return a column as floats with NaN for missing values. An absent column is all NaN."""
    if column_name not in frame:
        return np.full(len(frame), math.nan)
    return frame[column_name].to_numpy(float, na_value=math.nan)


def average_by_instance(values: Floats, instance_indices: NDArray[np.int64]) -> Floats:
    """Return the mean of `values` for each instance index that has a value other than NaN."""
    is_measured = ~np.isnan(values)
    counts = np.bincount(instance_indices[is_measured])
    totals = np.bincount(instance_indices[is_measured], values[is_measured])
    return totals[counts > 0] / counts[counts > 0]

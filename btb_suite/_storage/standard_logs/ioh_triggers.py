"""Whether a plain ioh log has its runs' improvements, inferred from its rows.

The files do not name the triggers, and the best point in the JSON file is only the latest
improvement at which one of them fired. With `Each` or `At` alone, that is not the run's best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from btb_suite._storage.standard_logs.records import Doubles

MIN_GAIN = 1e-10  # ioh's default trigger skips gains up to this, which is also a row's precision
_MAX_COMPARED_ROWS = 1000


@dataclass(frozen=True)
class RowPattern:
    """What one run's rows show about the triggers. Its last row is written without a trigger.

    Attributes:
        counts: The evaluations of the first rows at which a trigger fired.
        length: The evaluation of the last row.
        last_value: The value of the last row.
        is_dense: Whether every evaluation has a row.
        is_monotonic: Whether the rows start at evaluation 1, and none but the last is worse.
        has_small_gains: Whether the rows include a gain that ioh's default trigger would skip.
    """

    counts: Doubles
    length: float
    last_value: float
    is_dense: bool
    is_monotonic: bool
    has_small_gains: bool

    @classmethod
    def from_rows(cls, counts: Doubles, values: Doubles) -> Self:
        """Return the pattern of rows with these evaluation `counts` and `values` to minimise."""
        with np.errstate(invalid="ignore"):  # inf - inf
            gains = -np.diff(values[:-1])
        starts_at_one = counts[0] == 1
        return cls(
            counts[:-1][:_MAX_COMPARED_ROWS].copy(),
            counts[-1],
            values[-1],
            is_dense=bool(starts_at_one and (np.diff(counts) <= 1).all()),
            is_monotonic=bool(starts_at_one and (gains >= 0).all()),
            has_small_gains=bool((gains < MIN_GAIN / 2).any()),
        )


def is_minimum_row(counts: Doubles, values: Doubles, evaluation: int) -> bool:
    """Return whether `evaluation` has a row, and no row is better by more than `MIN_GAIN`."""
    # Both values are rounded to that precision too.
    return bool((values[counts == evaluation] <= np.fmin.reduce(values) + 2.5 * MIN_GAIN).any())


def has_improvement_trigger(patterns: Sequence[RowPattern]) -> bool:
    """Return whether the runs of one logger show a trigger that fires at improvements."""
    if all(pattern.is_dense for pattern in patterns):
        return True
    schedule = max(patterns, key=lambda pattern: pattern.length).counts
    if any(not np.array_equal(p.counts, schedule[schedule < p.length]) for p in patterns):
        return True  # a trigger on evaluation counts fires at the same ones in every run
    if len(schedule) >= 3:
        last_values = {pattern.last_value for pattern in patterns if len(pattern.counts) >= 3}
        is_periodic = len(schedule) > 3 and len(set(np.diff(schedule[1:]))) == 1
        if len(last_values) > 1 or is_periodic:
            return False
    return all(pattern.is_monotonic for pattern in patterns)

"""The key and the record of one run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DEFAULT_TARGET = 1e-10
BUDGET_PER_DIMENSION = 5_000
MAX_BUDGET = 2_000_000_000  # ioh counts evaluations in 32 bits

type Trace = NDArray[np.void]

_SETTING_NAMES = "seed", "budget", "side"


class RunKey(NamedTuple):
    """The identity of a run."""

    algorithm: str
    function: str
    dimension: int
    instance: int
    repeat: int


@dataclass(frozen=True, eq=False)
class RunRecord:
    """The result of one run. `columns.py` has the schema.

    Attributes:
        key: The identity of the run.
        metrics: Scalars by column name. A metric that was not measured is absent.
        arrays: Arrays by name.
        failure: None, or a one-line cause followed by a newline and any traceback.
    """

    key: RunKey
    metrics: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    failure: str | None = None

    @property
    def regions(self) -> tuple[int, ...]:
        """The regions that the best point so far has been in, in order."""
        if "trace" not in self.arrays:
            return ()
        return tuple(find_region_entries(self.arrays["trace"])["region"].tolist())

    def get_row(self, column_names: Iterable[str]) -> tuple[Any, ...]:
        """Return the values of these columns: None if absent, and the first line of `failure`."""
        headline = self.failure and self.failure.partition("\n")[0]
        values = self.metrics | self.key._asdict() | {"failure": headline}
        return tuple(map(values.get, column_names))

    def as_failure(self, failure: str) -> RunRecord:
        """Return the record of a failed run with the same key and settings, and no results."""
        settings = {name: self.metrics[name] for name in _SETTING_NAMES if name in self.metrics}
        return RunRecord(self.key, settings, failure=failure)


def find_region_entries(trace: Trace) -> Trace:
    """Return the rows of `trace` at which the best point so far enters a region."""
    regions = trace["region"]
    is_entry = regions != -1
    is_entry[1:] = regions[1:] != regions[:-1]
    return trace[is_entry]

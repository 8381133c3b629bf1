"""Statistics of runs. docs/metrics.md and docs/diagnosis.md define each of them."""

from btb_suite._statistics.proportions import (
    SIGNIFICANCE_LEVEL,
    compare_with_chance,
    compute_interval,
)

__all__ = ["SIGNIFICANCE_LEVEL", "compare_with_chance", "compute_interval"]

"""The metrics that follow from a run's trace and visits, and the checks of a user's own."""

import math
import numbers
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.columns import COLUMN_NAMES
from btb_suite._recording.record import RunRecord, Trace
from btb_suite._validation import InputError, create_value_error

if TYPE_CHECKING:
    from btb_suite._landscape.landscape import Landscape

# The bounds of log10(error) in the MA-BBOB competition's area over the convergence curve.
_MIN_LOG_ERROR, _MAX_LOG_ERROR = -8, 2
_MIN_ERROR, _MAX_ERROR = 10.0**_MIN_LOG_ERROR, 10.0**_MAX_LOG_ERROR
_RESERVED_NAMES = frozenset([*COLUMN_NAMES, "regions", "is_interrupted", "is_reproducible"])


def derive_metrics(record: RunRecord, landscape: Landscape | None) -> dict[str, Any]:
    """Return the metrics that the arrays of `record` determine.

    Without the array "visits", as in a run stored by release 0.1.0, `basins_visited` and
    `first_hit` are absent, and so is `outcome` if it could be either "lost" or "missed". The
    anytime scores cover the metric `budget`, or the run's evaluations if it had no budget.

    Args:
        record: A run with the array "trace". A failed run gives no metrics.
        landscape: The run's landscape, or None if the function is not a barrier tree.
    """
    trace = record.arrays.get("trace")
    budget = record.metrics.get("budget") or record.metrics.get("evaluations")
    if trace is None or not budget:
        return {}
    metrics: dict[str, Any] = {}
    if math.isfinite(f_opt := record.metrics.get("f_opt", math.nan)):
        metrics["aocc"] = compute_aocc(trace, f_opt, budget)
    if landscape is not None:
        metrics |= _derive_region_metrics(record.arrays, landscape, budget)
    return metrics


def compute_aocc(trace: Trace, f_opt: float, budget: int) -> float:
    """Return the area over the convergence curve of `trace` for evaluations 1 to `budget`.

    The rows of a trace are 1/20 of a decade apart at most, so this is within 0.005 of the mean
    over all evaluations.
    """
    area, end = 0.0, budget + 1
    for start, _, f in reversed(trace.tolist()):  # for a short trace, faster than NumPy
        if start < end:
            if (error := f - f_opt) < _MAX_ERROR:
                log_error = math.log10(error) if error > _MIN_ERROR else _MIN_LOG_ERROR
                area += (_MAX_LOG_ERROR - log_error) * (end - start)
            end = start
    # The last bit of log10 depends on the processor, and a row must not.
    return round(area / (budget * (_MAX_LOG_ERROR - _MIN_LOG_ERROR)), 9)


def _derive_region_metrics(
    arrays: dict[str, NDArray[Any]], landscape: Landscape, budget: int
) -> dict[str, Any]:
    # There are few rows and visits, so lists are faster than arrays here.
    optimal_regions, is_basin = (
        set(landscape.optimal_regions.tolist()),
        landscape.is_basin.tobytes(),
    )
    region, entry_count, entry_evaluation, optimal_duration = -1, 0, 0, 0
    has_entered_optimum = False
    for evaluation, next_region, _ in arrays["trace"].tolist():
        if next_region != region:
            # An entry adds the rest of the budget, and the next one takes its own rest back.
            sign = (next_region in optimal_regions) - (region in optimal_regions)
            optimal_duration += sign * max(budget + 1 - evaluation, 0)
            has_entered_optimum |= sign > 0
            region, entry_count, entry_evaluation = next_region, entry_count + 1, evaluation
    metrics: dict[str, Any] = {
        "jumps": max(entry_count - 1, 0),
        "success": region in optimal_regions,
        "success_auc": optimal_duration / budget,
    }
    if entry_count > 1:
        metrics["last_jump"] = entry_evaluation

    visits = arrays.get("visits")
    if visits is not None:
        regions = visits["region"].tolist()
        metrics["basins_visited"] = sum([is_basin[visited] for visited in regions])
        pairs = zip(regions, visits["first_evaluation"].tolist(), strict=True)
        hits = [evaluation for visited, evaluation in pairs if visited in optimal_regions]
        if hits:
            metrics["first_hit"] = min(hits)

    if not entry_count:
        return metrics | {"outcome": "unconverged"}
    metrics["region"] = region
    if not is_basin[region]:
        metrics["outcome"] = "unconverged"
        best_x = arrays.get("best_x", ())
        if len(best_x) and (attractor := int(landscape.find_attractor(best_x))) >= 0:
            metrics["attractor"] = attractor
        return metrics

    metrics["attractor"] = region
    if metrics["success"]:
        metrics["outcome"] = "success"
    elif "first_hit" in metrics or (visits is None and has_entered_optimum):
        metrics["outcome"] = "lost"
    elif visits is not None:
        metrics["outcome"] = "missed"
    return metrics


def check_metric(name: object, value: object) -> bool | int | float:
    """Return `value` as a built-in number, if `name` and `value` are valid for `log_metric`."""
    if not (isinstance(name, str) and re.fullmatch(r"[^\W\d]\w{0,63}", name)):
        expected = "an identifier of at most 64 characters, such as 'restart_count'"
        raise create_value_error("name", expected, name)
    if name.lower() in _RESERVED_NAMES:
        raise InputError(f"name must not be that of a built-in column, got {name!r}", "name")
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        if abs(int(value)) < 2**63:
            return int(value)
    elif isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    expected = f"a finite float, a 64-bit integer or a bool for the metric {name!r}"
    raise create_value_error("value", expected, value)

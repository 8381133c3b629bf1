"""The `RunRecord` that logged values and positions determine."""

import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import registry
from btb_suite._classes.function_class import FunctionClass
from btb_suite._recording.columns import TRACE_DTYPE
from btb_suite._recording.metrics import compute_aocc, derive_metrics
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._recording.triggers import thin_trace
from btb_suite._validation import InputError, slugify

if TYPE_CHECKING:
    from btb_suite._landscape.landscape import Landscape

type Doubles = NDArray[np.float64]

LOGGED_NAN, LOGGED_INFINITY = 2e21, 3e21  # COCO's substitutes, which exports to ioh use too
# Logs of a noisy class hold the best noise-free value, which is not the incumbent's. This suffix
# keeps them apart from runs that are scored at their incumbent.
NOISE_FREE_SUFFIX = " (best noise-free value)"
_FINAL_POINT_METRICS = "region", "success", "attractor", "outcome"


def find_class(name: str) -> FunctionClass | None:
    """Return the registered class, or variant of F1 to F5, with this name. No file is read."""
    if re.fullmatch(r"F[1-5]\([\w\s.,=+-]*\)", name):
        try:
            return registry.resolve_class(name)
        except InputError:
            return None
    return registry.find_by_log_name(f"BTB_{slugify(name)}")


def find_improvements(values: Doubles) -> NDArray[np.intp]:
    """Return the indices of the values that are less than all earlier ones."""
    values = np.where((values == LOGGED_NAN) | (values == LOGGED_INFINITY), math.inf, values)
    earlier_minima = np.fmin.accumulate(np.append(math.inf, values[:-1]))
    return np.flatnonzero(values < earlier_minima)


def create_record(
    key: RunKey,
    evaluations: int,
    counts: Doubles,
    values: Doubles,
    *,
    are_errors: bool,
    f_opt: float | None = None,
    regions: list[int] | None = None,
) -> RunRecord:
    """Return the record of a run's improvements.

    Args:
        key: The identity of the run.
        evaluations: The length of the run.
        counts: The evaluation of each improvement.
        values: The logged value of each improvement.
        are_errors: Whether `values` are differences from the optimum.
        f_opt: The optimum, if `values` are errors and it is known. Otherwise the trace holds
            `values` as they are.
        regions: The region of each improvement, if known.
    """
    trace = np.empty(len(counts), TRACE_DTYPE)
    trace["evaluation"], trace["f"] = counts, values
    trace["region"] = -1 if regions is None else regions
    best_value = float(values[-1]) if len(values) else math.inf
    metrics: dict[str, Any] = {"evaluations": evaluations}
    if not are_errors:
        return RunRecord(key, metrics | {"best_f": best_value}, {"trace": trace})
    metrics["error"] = max(best_value, 0.0)
    if f_opt is not None:
        # Round downwards, so that an error that equals a target still reaches it.
        sums = values + f_opt
        trace["f"] = np.where(sums - f_opt > values, np.nextafter(sums, -math.inf), sums)
        metrics |= {"best_f": best_value + f_opt, "f_opt": f_opt}
    trace = thin_trace(trace, f_opt or 0.0, key.dimension)
    metrics["aocc"] = compute_aocc(trace, f_opt or 0.0, max(evaluations, 1))
    return RunRecord(key, metrics, {"trace": trace})


def locate_point(landscape: Landscape, x: Doubles, error: float, tolerance: float) -> int | None:
    """Return the region of a point whose logged position is within `tolerance` of the true one.

    The value decides on which side of a surface the point lies, because a region's values are below
    its parent's depth. Return None if the position and the value fit no region, or several.
    """
    depths, parents = landscape.depths - landscape.f_opt, landscape.parents
    distances = np.linalg.norm(landscape.centres - x, axis=1)
    is_inside = (distances <= landscape.radii + tolerance) & (error < depths[parents])
    is_inside[0] = True
    # The logs round errors to ten digits or decimals.
    candidates = np.flatnonzero(is_inside & (error * (1 + 1e-9) + 1e-10 >= depths))
    candidates = candidates[~np.isin(candidates, parents[candidates[candidates > 0]])]
    return int(candidates[0]) if len(candidates) == 1 else None


def derive_final_metrics(record: RunRecord, landscape: Landscape, region: int) -> dict[str, Any]:
    """Return the metrics that follow from the `region` of the best point alone."""
    trace = record.arrays["trace"][-1:].copy()
    trace["region"] = region
    final_point = RunRecord(record.key, record.metrics, record.arrays | {"trace": trace})
    metrics = derive_metrics(final_point, landscape)
    return {name: metrics[name] for name in _FINAL_POINT_METRICS if name in metrics}

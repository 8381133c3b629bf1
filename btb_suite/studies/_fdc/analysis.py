"""The analysis of one run's samples in a worker: correlations, funnels and points to plot."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._landscape.landscape import Landscape
from btb_suite._recording.evaluator import Samples
from btb_suite._recording.functions import FunctionInstance
from btb_suite.studies._fdc.correlation import compute_correlation, replace_with_ranks
from btb_suite.studies._fdc.distances import compute_distances

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

REFERENCES = "best", "optimum"
MAX_PLOTTED_POINTS = 10_000
BYTES_PER_SAMPLE = 48  # at most, beyond the coordinates: the value, a distance, ranks and indices


def analyse_samples(samples: Samples) -> dict[str, Any]:
    """Return a run's metrics, for both distance references, and the arrays for its figure."""
    # A pass over this strided view reads a cache line for each value, unless the rows are short.
    values = samples.values.copy() if samples.points.shape[1] >= 8 else samples.values
    distances = compute_distances(samples.points, samples.best_x[None])
    is_valid = np.isfinite(values) & np.isfinite(distances)
    selection = slice(None) if is_valid.all() else is_valid
    values = values[selection]
    rows = _select_plotted_rows(samples, is_valid, values)
    del is_valid
    result = {"points": len(values)} | _describe_plotted_points(samples, rows)
    if samples.instance.landscape is not None and len(values):
        result |= _compute_funnel_metrics(samples.instance.landscape, samples)

    value_ranks = None
    for name in REFERENCES:
        if name == "optimum":
            distances = compute_distances(samples.points, _get_optima(samples.instance))
        result[f"distances_to_{name}"] = distances[rows]
        distances = distances[selection]
        if note := _explain_undefined_correlation(values, distances):
            result[f"note_to_{name}"] = note
            continue
        result[f"r_to_{name}"] = compute_correlation(values, distances)
        # The peak is during a sort: its indices, one array of doubles, and one of 32-bit ranks.
        if value_ranks is None:
            result[f"rho_to_{name}"], value_ranks = _correlate_first_ranks(values, distances)
        else:
            replace_with_ranks(distances)
            result[f"rho_to_{name}"] = compute_correlation(value_ranks, distances)
        del distances
    return result


def _correlate_first_ranks(values: Floats, distances: Floats) -> tuple[float, NDArray[np.uint32]]:
    """Return Spearman's correlation and the ranks of `values`. This overwrites `distances`."""
    ranks = replace_with_ranks(distances).astype(np.uint32)
    buffer = distances
    buffer[:] = values
    correlation = compute_correlation(replace_with_ranks(buffer), ranks)
    ranks[:] = buffer  # a second array of ranks would fragment the heap
    return correlation, ranks


def _get_optima(instance: FunctionInstance) -> Floats:
    if instance.landscape is not None:
        return instance.landscape.centres[instance.landscape.optimal_regions]
    return np.empty((0, instance.dimension)) if instance.x_opt is None else instance.x_opt[None]


def _describe_plotted_points(samples: Samples, rows: Integers) -> dict[str, Any]:
    funnels, funnel_codes = np.empty(0, np.int64), np.full(len(rows), -1)  # -1 is missing to pandas
    if (landscape := samples.instance.landscape) is not None:
        funnels = np.flatnonzero(~landscape.is_basin)
        regions = landscape.region(samples.points[rows])
        funnel_codes = funnels.searchsorted(_get_innermost_funnels(landscape, regions))
    return {
        "point_evaluations": rows + 1,
        "point_errors": samples.values[rows] - samples.instance.f_opt,
        "point_funnel_codes": funnel_codes,
        "funnel_regions": funnels,
    }


def _explain_undefined_correlation(values: Floats, distances: Floats) -> str | None:
    if len(values) < 2:
        return "one point" if len(values) else "no finite value"
    if values.min() == values.max():
        return "all values are equal"
    if distances.max() == math.inf:
        return "no finite distance"
    if distances.min() == distances.max():
        return "all distances are equal"
    return None


def _get_innermost_funnels(landscape: Landscape, regions: Integers) -> Integers:
    return np.where(landscape.is_basin[regions], landscape.parents[regions], regions)


def _compute_funnel_metrics(landscape: Landscape, samples: Samples) -> dict[str, int]:
    funnels = np.flatnonzero(~landscape.is_basin)
    entered = np.unique(_get_innermost_funnels(landscape, samples.visits["region"]))
    has_missed_all = len(funnels) > 1 and entered.tolist() == [0]
    return {
        "funnel": _get_innermost_funnels(landscape, landscape.region(samples.best_x)).item(),
        "funnels_sampled": 0 if has_missed_all else _count_separate_funnels(landscape, entered),
        "funnels": _count_separate_funnels(landscape, funnels),
    }


def _count_separate_funnels(landscape: Landscape, funnels: Integers) -> int:
    """Return how many of `funnels` contain none of the others."""
    ancestors: set[int] = set()
    for parent in landscape.parents[funnels].tolist():
        while parent >= 0 and parent not in ancestors:
            ancestors.add(parent)
            parent = int(landscape.parents[parent])
    return len(set(funnels.tolist()) - ancestors)


def _select_plotted_rows(
    samples: Samples, is_valid: NDArray[np.bool_], valid_values: Floats
) -> Integers:
    """Return evenly spaced valid rows, the row of least value, and each funnel's first row."""
    rows = np.flatnonzero(is_valid)
    if len(rows) <= MAX_PLOTTED_POINTS:
        return rows
    is_selected = np.zeros_like(is_valid)
    is_selected[rows[np.linspace(0, len(rows) - 1, MAX_PLOTTED_POINTS, dtype=int)]] = True
    is_minimum = valid_values == valid_values.min()  # `argmin` would copy a strided view
    is_selected[rows[is_minimum.argmax()]] = True
    if (landscape := samples.instance.landscape) is not None:
        visits = np.sort(samples.visits, order="first_evaluation")
        funnels = _get_innermost_funnels(landscape, visits["region"])
        first_visits = visits[np.unique(funnels, return_index=True)[1]]
        is_selected[first_visits["first_evaluation"] - 1] = True
    return np.flatnonzero(is_selected & is_valid)

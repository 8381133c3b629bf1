"""A plain NumPy count of a run's metrics and visits, from all the points that it evaluated."""

import numpy as np
import pandas as pd
import pytest


def count_run(land, points, budget=None, observed=None):
    """Return the expected metrics (None if missing), and the visits as a list of tuples.

    `observed` has the values that the optimiser saw, if they differ from the landscape's.
    """
    points = np.asarray(points, float)
    values, regions = land(points), land.region(points)
    errors, budget = values - land.f_opt, budget or len(points)
    observed = values if observed is None else np.asarray(observed)

    # For each evaluation of the budget, the index of the best point so far.
    is_improvement = observed < np.minimum.accumulate(np.append(np.inf, observed[:-1]))
    best_indices = np.maximum.accumulate(np.where(is_improvement, np.arange(len(points)), 0))
    best_indices = np.pad(best_indices, (0, budget - len(points)), mode="edge")
    best_index, best_regions = best_indices[-1], regions[best_indices]
    jump_evaluations = np.flatnonzero(np.diff(best_regions)) + 2
    hit_evaluations = np.flatnonzero(np.isin(regions, land.optimal_regions)) + 1

    region = regions[best_index]
    if region in land.optimal_regions:
        outcome = "success"
    elif not land.is_basin[region]:
        outcome = "unconverged"
    else:
        outcome = "lost" if len(hit_evaluations) else "missed"
    metrics = {
        "evaluations": len(points),
        "best_f": values[best_index],
        "error": errors[best_index],
        "region": region,
        "success": outcome == "success",
        "outcome": outcome,
        "jumps": len(jump_evaluations),
        "last_jump": jump_evaluations[-1] if len(jump_evaluations) else None,
        "first_hit": hit_evaluations[0] if len(hit_evaluations) else None,
        "basins_visited": land.is_basin[np.unique(regions)].sum(),
        "attractor": land.find_attractor(points[best_index]),
        "success_auc": np.isin(best_regions, land.optimal_regions).mean(),
        "aocc": np.mean(1 - (np.log10(errors[best_indices].clip(1e-8, 1e2)) + 8) / 10),
    }
    visits = [
        (k, np.argmax(regions == k) + 1, np.sum(regions == k), errors[regions == k].min())
        for k in np.unique(regions)
    ]
    return metrics, visits


def assert_matches_count(run, land, points, budget=None, observed=None, visits=None):
    """Compare a `RunRecord`, or a row of a table of runs, with `count_run`.

    `visits` is that run's part of `results.visits`. A `RunRecord` has its own.
    """
    expected_metrics, expected_visits = count_run(land, points, budget, observed)
    if hasattr(run, "arrays"):
        run, visits = run.metrics, run.arrays["visits"]
    actual = {name: None if pd.isna(run.get(name)) else run[name] for name in expected_metrics}
    assert actual.pop("aocc") == pytest.approx(expected_metrics.pop("aocc"), abs=0.005)
    assert actual == expected_metrics
    if visits is not None:
        names = "region", "first_evaluation", "evaluation_count", "best_error"
        assert sorted(zip(*(visits[name] for name in names), strict=True)) == expected_visits

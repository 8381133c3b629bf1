import numpy as np
import pytest
from reference import evaluate_reference, make_random_landscape
from scipy import stats

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel


def descend_numerically(land, x):
    """Follow the finite-difference gradient in short steps, and return the first basin reached."""
    basis = np.eye(land.dimension)
    for _ in range(5000):
        region = land.region(x)
        if land.is_basin[region]:
            return region
        min_radius = land.radii[land.parents == region].min()
        gap = (land(x) - land.depths[region]) / land.slopes[region]
        step = max(gap / 2, 1e-4 * min_radius)
        # Differences across the funnel's own boundary would measure its discontinuity.
        clearance = land.radii[region] - np.linalg.norm(x - land.centres[region])
        delta = min(gap, clearance if region else gap, min_radius) / 10
        gradient = land(x + delta * basis) - land(x - delta * basis)
        x = x - step * gradient / np.linalg.norm(gradient)
    raise AssertionError("the descent did not reach a basin")


@pytest.mark.parametrize("seed", range(12))
def test_attractor_equals_numerical_descent(seed):
    land = make_random_landscape(seed, shapes=seed % 2, side=10 if seed % 3 else None)
    funnels = np.flatnonzero(~land.is_basin)[:3]
    points = np.vstack([land.sample_region(funnel, 12, seed) for funnel in funnels])
    expected = [descend_numerically(land, x) for x in points]
    assert land.find_attractor(points).tolist() == expected
    assert land.find_attractor(points[0].tolist()) == expected[0]


def test_a_point_in_a_basin_is_attracted_to_that_basin():
    land = btb.landscape("F5", 1, 4)
    basins = np.flatnonzero(land.is_basin)
    assert (land.find_attractor(land.centres[basins]) == basins).all()


@pytest.mark.parametrize("name", ["F1", "F3"])
def test_a_point_that_is_not_finite_has_no_attractor(name):
    land = btb.landscape(name, 1, 2)
    assert land.find_attractor([[np.nan, 0], [0, np.inf]]).tolist() == [-1, -1]


def test_attraction_matches_a_grid_and_sums_over_children():
    land = btb.landscape("F2", 1, 2)
    grid = (np.indices((300, 300)).reshape(2, -1).T + 0.5) / 3 - 50
    expected = np.bincount(land.find_attractor(grid), minlength=7) / len(grid)
    shares = land.estimate_attraction(20_000, seed=1)
    assert shares[land.is_basin] == pytest.approx(expected[land.is_basin], abs=0.012)
    assert shares[[0, 1, 4]] == pytest.approx([1, shares[2] + shares[3], shares[5] + shares[6]])
    assert (shares == land.estimate_attraction(20_000, seed=1)).all()
    assert (shares != land.estimate_attraction(20_000, seed=2)).any()


def test_success_of_dhw_on_f2_agrees_with_the_attraction_of_the_optimum():
    run_count = 300
    runs = btb.run("DHW", "F2", 30, runs=run_count, budget=4000, workers=1, quiet=True).runs
    shares = [btb.landscape("F2", k).estimate_attraction(100, seed=k)[6] for k in runs.instance]
    assert stats.binomtest(int(runs.success.sum()), run_count, np.mean(shares)).pvalue > 0.01


@pytest.mark.parametrize("n", [2, 3, 30])
def test_sample_of_a_basin_is_uniform(n):
    land = btb.landscape("F1", 1, n)
    offsets = (land.sample_region(3, 3000) - land.centres[3]) / land.radii[3]
    assert stats.kstest(np.linalg.norm(offsets, axis=1) ** n, "uniform").pvalue > 1e-3
    marginal = stats.beta((n + 1) / 2, (n + 1) / 2, loc=-1, scale=2)
    assert stats.kstest(offsets[:, -1], marginal.cdf).pvalue > 1e-3


@pytest.mark.parametrize("region", range(4))
def test_sample_lies_in_its_region_and_not_in_a_child(region):
    function = FunctionClass("large", [Funnel(-1, 20, [Basin(-2, 8, count=2)])])
    land = btb.landscape(function, 1, 2)
    points = land.sample_region(region, 10_000)
    assert {evaluate_reference(land, x)[1] for x in points[::50]} == {region}
    assert len(np.unique(points, axis=0)) == 10_000
    assert abs(points).max() < 50
    assert (land.sample_region(region, 7) == points[:7]).all()
    assert (land.sample_region(region, 7, seed=1) != points[:7]).all()


@pytest.mark.parametrize(
    ("method", "arguments", "parameter"),
    [
        ("sample_region", (7, 1), "region"),
        ("sample_region", (1, -1), "count"),
        ("sample_region", (1, 10**12), "count"),
        ("sample_region", (1, 1, -1), "seed"),
        ("estimate_attraction", (0,), "sample_count"),
        ("estimate_attraction", (1, 0.5), "seed"),
        ("find_attractor", ([0.0],), "x"),
    ],
)
def test_invalid_argument_is_rejected(method, arguments, parameter):
    with pytest.raises(btb.InputError) as error:
        getattr(btb.landscape("F1"), method)(*arguments)
    assert error.value.parameter == parameter

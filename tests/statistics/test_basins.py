import itertools

import factories
import numpy as np
import pytest
from scipy import stats

import btb_suite as btb
from btb_suite._statistics.analysis import Analysis
from btb_suite._statistics.basins import compute_uniformity_p_values
from btb_suite._statistics.regions import Regions


@pytest.mark.parametrize(("run_count", "basin_count"), [(2, 2), (5, 4), (12, 3), (6, 7)])
def test_simulated_p_values_match_exact_enumeration(run_count, basin_count):
    choices = itertools.combinations_with_replacement(range(basin_count), run_count)
    counts = np.array([np.bincount(choice, minlength=basin_count) for choice in choices])
    masses = stats.multinomial.pmf(counts, run_count, [1 / basin_count] * basin_count)
    pearson = stats.chisquare(counts, axis=1).statistic
    exact = np.array([masses[pearson >= value - 1e-9].sum() for value in pearson]).clip(max=1)
    standard_error = np.sqrt(exact * (1 - exact) / 9999)
    assert (abs(compute_uniformity_p_values(counts) - exact) <= 4 * standard_error + 3e-4).all()


@pytest.mark.parametrize("basin_count", [2, 4, 100])
def test_asymptotic_p_values_match_scipy(basin_count):
    counts = np.random.default_rng(0).multinomial(5000, [1 / basin_count] * basin_count, 20)
    counts[0] = 5000 // basin_count
    assert compute_uniformity_p_values(counts) == pytest.approx(
        stats.chisquare(counts, axis=1).pvalue
    )


@pytest.mark.parametrize(
    ("run_count", "basin_count"),
    [(5, 100), (11, 4), (31, 100), (101, 102), (31, 2000), (1001, 4), (1001, 100)],
)
def test_uniformity_keeps_its_level_under_the_null_hypothesis(run_count, basin_count):
    counts = np.random.default_rng(0).multinomial(run_count, [1 / basin_count] * basin_count, 4000)
    assert np.mean(compute_uniformity_p_values(counts) < 0.05) <= 0.05 + 3 * np.sqrt(
        0.05 * 0.95 / 4000
    )


def test_a_p_value_depends_on_its_own_counts_alone():
    counts = np.zeros((4, 500), np.int64)
    counts[0, :30], counts[0, 0], counts[1, :5], counts[2, 0] = 1, 2, 20, 1
    together = compute_uniformity_p_values(counts)
    np.testing.assert_array_equal(
        together, [compute_uniformity_p_values(row[None])[0] for row in counts]
    )
    assert together[0] > 0.05 and together[1] == 1e-4 and np.isnan(together[2:]).all()


def test_attainment_counts_where_the_best_points_lie():
    results = btb.run(["DE"], ["F1", "F5"], 3, runs=25, budget=3600, workers=1, quiet=True)
    attainment = results.attainment()
    for function, runs in results.runs.groupby("function"):
        within = ended = 0
        for run in runs.itertuples():
            land, x = btb.landscape(function, run.instance, 3), results.best_points[run.Index]
            within += np.linalg.norm(land.centres[1:] - x, axis=1) < land.radii[1:]
            ended += np.arange(len(land.radii)) == land.region(x)
        rows = attainment[attainment.function == function]
        assert rows.within.tolist() == [25, *within]
        assert rows.ended.tolist() == ended.tolist()
        assert rows.region[rows.optimal].tolist() == list(land.optimal_regions)
    assert {"funnel", "basin"} <= set(attainment.kind[attainment.ended > 0])


def test_uniformity_leaves_out_funnels_and_failures():
    runs = [{"instance": k, "region": region} for k, region in enumerate([0, 1, 4, *[6] * 6])]
    cell = factories.make_results([*runs, {"instance": 99, "failure": "x"}]).uniformity().iloc[0]
    assert (cell.runs, cell.failures, cell.basins, cell.tested) == (10, 1, 4, 6)
    assert cell.p_value == pytest.approx(4 / 4**6, abs=1e-3)


def test_optimality_is_missing_where_instances_of_a_family_differ():
    depths = btb.Range(-3, -2), -2.5, btb.Range(-2, -1)
    regions = Regions(
        btb.FunctionClass("f", [btb.Basin(depth, 1) for depth in depths]), 2
    ).build_frame()
    assert regions.optimal.isna().tolist() == [False, True, True, False]
    assert not regions.optimal.any()
    assert regions.depth.isna().tolist() == [False, True, False, True]


def test_attraction_is_the_mean_over_the_instances_that_ran():
    results = factories.make_results({"function": "F2", "instance": k} for k in (3, 7))
    attainment = results.attainment()
    landscapes = [btb.landscape("F2", instance, 2) for instance in (3, 7)]
    expected = np.mean([land.estimate_attraction(50_000) for land in landscapes], axis=0)
    is_basin = landscapes[0].is_basin
    assert attainment.attraction[is_basin].tolist() == pytest.approx(expected[is_basin], abs=0.02)
    funnel_totals = attainment.groupby("parent").attraction.sum().drop(-1)
    assert funnel_totals.tolist() == pytest.approx(attainment.attraction[~is_basin].tolist())
    assert attainment.attraction[0] == pytest.approx(1)


def test_the_levels_of_a_budget_share_one_estimate_of_attraction():
    results = factories.make_results({"budget": budget} for budget in (100, 200))
    first, second = Analysis(results).problems
    assert first.attraction is second.attraction

"""Peak ratios, against a count over every evaluated point."""

import functools

import factories
import numpy as np
import pytest

import btb_suite as btb
from btb_suite._statistics import niching
from btb_suite._statistics.analysis import Analysis

# The last basin is within 0.01 of the optimal depth, and must never count as a peak.
PEAKS = btb.FunctionClass("peaks", [btb.Basin(-10, 5, count=3), btb.Basin(-9.995, 5)])
BUDGET, RUN_COUNT = 30, 12


def create_points(instance):
    """Return points at random log-uniform distances from the centres of random basins."""
    land, rng = btb.landscape(PEAKS, instance, 2), np.random.default_rng(instance)
    offsets = 10 ** rng.uniform(-6.5, 1, (BUDGET, 1)) * [1, 0]
    return land.centres[rng.integers(1, 5, BUDGET)] + offsets


def evaluate_points(problem):
    for point in create_points(problem.meta_data.instance):
        problem(point)


def run_experiment(function=PEAKS, algorithm=evaluate_points, budget=BUDGET, **options):
    return btb.run(
        algorithm, function, 2, runs=RUN_COUNT, budget=budget, workers=1, quiet=True, **options
    )


@functools.cache
def get_results():
    return run_experiment(target=0)


def count_peaks(accuracy, evaluations=BUDGET):
    counts = []
    for instance in range(1, RUN_COUNT + 1):
        land, points = btb.landscape(PEAKS, instance, 2), create_points(instance)[:evaluations]
        solved_regions = land.region(points)[land(points) - land.f_opt <= accuracy]
        counts.append(len(set(solved_regions) & set(land.optimal_regions)))
    return np.array(counts)


def test_the_default_is_the_five_accuracies_of_cec_2013():
    ratios = get_results().compute_peak_ratio()
    assert ratios.accuracy.tolist() == [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
    counts = np.array([count_peaks(accuracy) for accuracy in ratios.accuracy])
    assert ratios.peak_ratio.tolist() == pytest.approx(counts.mean(axis=1) / 3)
    assert ratios.all_found_share.tolist() == pytest.approx((counts == 3).mean(axis=1))
    assert 0 < ratios.all_found_share.min() < ratios.all_found_share.max()
    assert len(get_results().table("peak-ratio").rows) == 5


@pytest.mark.parametrize("accuracy", [0.02, 3e-6])
def test_any_accuracy_is_valid_at_the_end_of_the_runs(accuracy):
    (ratio,) = get_results().compute_peak_ratio(accuracy).peak_ratio
    assert ratio == pytest.approx(count_peaks(accuracy).mean() / 3)


def test_peak_ratio_against_evaluations():
    results, evaluations = get_results(), np.array([1, 4, 11, BUDGET])
    expected = [count_peaks(1e-3, count).mean() / 3 for count in evaluations]
    analysis = Analysis(results)
    curve = niching.compute_peak_ratio_curve(analysis, analysis.cells[0], 1e-3, evaluations)
    assert curve == pytest.approx(expected)
    assert results.compute_peak_ratio(1e-3, evaluations=4).peak_ratio[0] == pytest.approx(
        expected[1]
    )
    with pytest.raises(btb.InputError) as error:
        results.compute_peak_ratio(0.02, evaluations=4)
    assert error.value.parameter == "accuracy"


def test_runs_that_the_target_stopped_are_refused():
    results = run_experiment(algorithm="DHW", budget=5000)
    for compute in results.compute_peak_ratio, functools.partial(btb.plot.peak_ratio, results):
        with pytest.raises(btb.InputError, match="target=0") as error:
            compute()
        assert error.value.parameter == "target"


def test_noisy_runs_have_no_peak_ratio():
    results = run_experiment([PEAKS, PEAKS.with_parameters(noise=1)], target=0)
    assert results.compute_peak_ratio(0.1).function.tolist() == ["peaks"]
    assert "Noisy functions are left out" in str(results.table("peak-ratio"))


@pytest.mark.parametrize("stops_at_target", [True, False])
def test_a_logged_script_that_stopped_at_its_first_optimum_is_refused(stops_at_target):
    with btb.Analyzer(algorithm_name="script") as logger:
        for instance in 1, 2:
            problem, land = btb.problem(PEAKS, instance, 2), btb.landscape(PEAKS, instance, 2)
            problem.attach_logger(logger)
            for point in [*np.full((20 * instance, 2), 49.0), *land.centres[land.optimal_regions]]:
                problem(point)
                if stops_at_target and problem.state.optimum_found:
                    break
            problem.reset()
    results = btb.load("ioh_data")
    if stops_at_target:
        with pytest.raises(btb.InputError, match="target=0"):
            results.compute_peak_ratio()
    else:
        assert set(results.compute_peak_ratio().peak_ratio) == {1}


def test_a_run_without_a_value_scores_zero_and_one_without_visits_is_not_counted():
    solved = {"visits": [(6, 1, 100, 0.0)], "optimum_hits": [(6, [1] * 5)]}
    no_value = {"instance": 2, "error": np.inf, "region": None, "trace": []}
    cell = factories.make_results([solved, no_value, {"instance": 3}]).compute_peak_ratio(0.1)
    assert (cell.peak_ratio[0], cell.runs[0]) == (0.5, 2)

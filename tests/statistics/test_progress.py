"""Statistics from compact traces, against a log of every evaluation."""

import functools

import factories
import numpy as np
import pytest

import btb_suite as btb
from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.functions import resolve_function
from btb_suite._recording.record import RunKey
from btb_suite._statistics import diagnosis, progress
from btb_suite._statistics.analysis import Analysis
from btb_suite._storage.builder import RunSetBuilder

BUDGET = 700
FAILED_INSTANCE = 3
# Which basin is optimal depends on the instance, and the basins are wide enough to be found.
FAMILY = btb.FunctionClass("family", [btb.Basin(btb.Range(-30, -20), 12, count=3)])
NOISY_FAMILY = FAMILY.with_parameters(noise=3)


def run_evolution_strategy(evaluator, instance, rng):
    """Return the incumbent, the point with the best observed value, after each evaluation."""
    x, step, best_value, incumbents = rng.uniform(instance.lower, instance.upper), 20.0, np.inf, []
    for _ in range(rng.choice([150, BUDGET])):
        trial = x + step * rng.normal(size=2)
        value = evaluator.evaluate(trial)
        step *= 1.5 if value < best_value else 0.93
        if value < best_value:
            x, best_value = trial, value
        incumbents.append(x)
    return np.array(incumbents)


@functools.cache
def record_runs(specification):
    """Return results, and by run and evaluation the incumbent's true error and its success."""
    function, builder = resolve_function(specification), RunSetBuilder()
    errors, successes = [], []
    for number in range(1, 14):
        instance = function.create_instance(number, 2)
        evaluator = Evaluator(instance, BUDGET, seed=number)
        incumbents = run_evolution_strategy(evaluator, instance, np.random.default_rng(number))
        record = evaluator.create_record(RunKey("es", function.name, 2, number, 1))
        if land := instance.landscape:
            errors.append(land(incumbents) - land.f_opt)
            successes.append(np.isin(land.region(incumbents), land.optimal_regions))
        else:
            errors.append(np.array([instance.objective(x) for x in incumbents]) - instance.f_opt)
            successes.append(None)
        if number == FAILED_INSTANCE:
            record = record.as_failure("RuntimeError")
            errors[-1], successes[-1] = np.full(BUDGET, np.inf), np.zeros(BUDGET, bool)
        builder.add_record(record, function.function_class)
    return btb.Results.from_run_set(builder.build_run_set(0.0)), errors, successes


def read_at(histories, checkpoints):
    return np.array([history[np.minimum(checkpoints, len(history)) - 1] for history in histories])


@pytest.mark.parametrize("function", ["F1", "bbob:1", NOISY_FAMILY], ids=["F1", "bbob", "noisy"])
def test_expected_running_time_counts_first_hits(function):
    results, errors, _ = record_runs(function)
    lowest_errors = [np.minimum.accumulate(history) for history in errors]
    running_times = results.running_times([10 ** (k / 20) for k in range(-200, 60)])
    for row in [*results.running_times().itertuples(), *running_times.itertuples()]:
        hit_count = sum(run[-1] <= row.target for run in lowest_errors)
        spent = sum((run > row.target).sum() + (run[-1] <= row.target) for run in lowest_errors)
        assert (row.hits, row.evaluations) == (hit_count, spent)
        assert row.ert == (spent / hit_count if hit_count else np.inf)
    assert running_times.hits.nunique() > 3
    assert results.running_times().target.tolist() == pytest.approx(np.logspace(2, -8, 51))


@pytest.mark.parametrize("function", ["F1", "bbob:1", NOISY_FAMILY], ids=["F1", "bbob", "noisy"])
def test_quartiles_follow_the_incumbent_and_the_ecdf_counts_first_hits(function):
    results, errors, _ = record_runs(function)
    analysis, checkpoints = Analysis(results), progress.list_checkpoints(BUDGET)
    (cell,), table = analysis.cells, read_at(errors, checkpoints)
    assert any((run[1:] > run[:-1]).any() for run in errors) == (function is NOISY_FAMILY)
    quartiles = progress.compute_error_quartiles(analysis, cell, checkpoints)
    np.testing.assert_array_equal(quartiles, np.sort(table, axis=0)[[3, 6, 9]])
    lowest_errors = read_at(map(np.minimum.accumulate, errors), checkpoints)
    shares = (lowest_errors[..., None] <= np.logspace(2, -8, 51)).mean(axis=(0, 2))
    assert progress.compute_ecdf(analysis, cell, checkpoints) == pytest.approx(shares)
    assert results.summary().median_error[0] == np.median(table[:, -1])


@pytest.mark.parametrize("function", [FAMILY, NOISY_FAMILY], ids=["exact", "noisy"])
def test_the_success_curve_uses_each_instances_own_optimum(function):
    results, _, successes = record_runs(function)
    analysis, evaluations = Analysis(results), np.arange(1, BUDGET + 1)
    curve = diagnosis.compute_success_curve(analysis, analysis.cells[0], evaluations)
    assert curve == pytest.approx(read_at(successes, evaluations).mean(axis=0))
    summary = results.summary().iloc[0]
    assert (curve[-1], curve.mean()) == pytest.approx((summary.success_rate, summary.success_auc))
    assert 0 < summary.success_rate < 1


@pytest.mark.parametrize("target", [0.5, 1e-4, 0])
def test_a_target_that_traces_do_not_record_is_rejected(target):
    results = factories.make_results([{"instance": 1}], target=1e-3)
    with pytest.raises(btb.InputError) as error:
        results.running_times(target)
    assert error.value.parameter == "targets"
    assert results.running_times().target.min() == 1e-3


def test_a_failed_run_counts_against_its_algorithm():
    runs = [{"instance": k, "success": True, "error": 0.0, "jumps": 2 * k} for k in (1, 2)]
    results = factories.make_results(runs + [{"instance": k, "failure": "x"} for k in (3, 4, 5)])
    cell = results.summary().iloc[0]
    assert (cell.runs, cell.failures, cell.success_rate, cell.chance) == (5, 3, 0.4, 0.25)
    assert (cell.jumps_mean, cell.jumps_sd, cell.median_error) == (3, np.sqrt(2), np.inf)
    assert results.running_times(1e-8).ert[0] == (2 * 50 + 3 * 100) / 2

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from counting import assert_matches_count
from reference import make_random_landscape
from scipy import stats

import btb_suite as btb
from btb_suite._recording.columns import ACCURACIES
from btb_suite._recording.evaluator import SLOW_PATH, Evaluator, RunTerminated
from btb_suite._recording.functions import FunctionInstance
from btb_suite._recording.metrics import derive_metrics
from btb_suite._recording.record import RunKey, RunRecord

KEY = RunKey("algorithm", "function", 2, 1, 1)


@pytest.fixture(scope="module")
def land():
    """F1 in 2-D: funnels 1 and 4, basins 2, 3 and 5, and the optimal basin 6."""
    return btb.landscape("F1", 1, 2)


@pytest.fixture(scope="module")
def noisy_land():
    return btb.landscape("F1(noise=0.5)", 1, 2)


def sample_near_regions(land, count, seed):
    """Return points around random centres, at distances that tend to decrease."""
    rng = np.random.default_rng(seed)
    regions = rng.integers(len(land.radii), size=count)
    directions = rng.normal(size=(count, land.dimension)) / math.sqrt(land.dimension)
    scales = np.logspace(1, rng.uniform(-9, 1), count) * land.radii[regions]
    return land.centres[regions] + scales[:, None] * directions


def record_points(land, points, **options):
    evaluator = Evaluator(land, **options)
    evaluator.evaluate_batch(np.array(points, float))
    return evaluator.create_record(KEY)


ROUTES = {
    "fast": lambda evaluator, points: list(map(evaluator.evaluate_fast, points)),
    "slow": lambda evaluator, points: list(map(evaluator.evaluate, points)),
    "batch": lambda evaluator, points: evaluator.evaluate_batch(points),
    "add": lambda evaluator, points: [
        evaluator.add_evaluation(x, evaluator.preview_value(x)) for x in points
    ],
}


@pytest.mark.parametrize("route", ROUTES)
def test_records_match_a_plain_count_on_random_classes(route):
    outcomes = set()
    for seed in range(40):
        land = make_random_landscape(seed)
        points = sample_near_regions(land, 1 + seed * 37 % 200, seed)
        evaluator = Evaluator(land, budget=300)
        ROUTES[route](evaluator, points)
        record = evaluator.create_record(KEY)
        assert_matches_count(record, land, points, 300)
        outcomes.add(record.metrics["outcome"])
    assert len(outcomes) >= 3


@pytest.mark.parametrize("route", ROUTES)
def test_noisy_records_match_a_plain_count_on_every_route(route, noisy_land):
    points = sample_near_regions(noisy_land, 400, 1)
    observed = Evaluator(noisy_land, seed=3).evaluate_batch(points)
    evaluator = Evaluator(noisy_land, seed=3)
    ROUTES[route](evaluator, points)
    record = evaluator.create_record(KEY)
    assert_matches_count(record, noisy_land, points, observed=observed)
    assert record.metrics["best_f"] > record.arrays["noise_free_trace"]["f"][-1]
    assert record.arrays["noise_free_trace"]["f"][-1] == noisy_land(points).min()


def test_each_outcome_follows_its_definition(land):
    rim = land.x_opt + np.array([0.009, 0])
    paths = {
        "success": [land.centres[2], land.x_opt],
        "lost": [rim, land.centres[2]],
        "missed": [land.lower, land.centres[2]],
        "unconverged": [land.lower],
    }
    assert [record_points(land, path).metrics["outcome"] for path in paths.values()] == [*paths]


def test_jumps_are_changes_of_region_over_strict_improvements(land):
    near = land.centres + np.array([1e-4, 0])
    points = [[np.nan, 0], land.lower, near[2], land.upper, near[3] + 1e-4, *land.centres[[2, 3]]]
    assert record_points(land, points).regions == (0, 2)
    record = record_points(land, [*points, land.x_opt])
    assert record.regions == (0, 2, 6)
    assert record.get_row(["evaluations", "jumps", "last_jump", "error"]) == (8, 2, 8, 0)


def test_a_run_without_a_finite_value_is_unconverged(land):
    record = record_points(land, [[np.nan, 0], [np.inf, 0]])
    names = ["evaluations", "best_f", "region", "attractor", "success", "outcome", "aocc"]
    assert record.get_row(names) == (2, math.inf, None, None, False, "unconverged", 0)


def test_optimum_hits_are_the_first_evaluations_at_each_accuracy():
    basins = [btb.Basin(-1, 1, count=4), btb.Basin(-0.999, 1)]
    land = btb.landscape(btb.FunctionClass("equal", basins), 1, 3)
    points = sample_near_regions(land, 60, 4)
    errors, regions = land(points) - land.f_opt, land.region(points)
    hits = record_points(land, points).arrays["optimum_hits"]
    assert hits["region"].tolist() == [1, 2, 3, 4]
    for region, evaluations in hits:
        is_hit = (regions == region) & (errors <= np.array(ACCURACIES)[:, None])
        assert evaluations.tolist() == (is_hit.any(axis=1) * (is_hit.argmax(axis=1) + 1)).tolist()
    assert len(np.unique(hits["evaluations"])) > 5


def test_a_trace_alone_determines_only_some_metrics(land):
    def derive_from_trace(*points):
        record = record_points(land, points, budget=10)
        arrays = {name: record.arrays[name] for name in ("trace", "best_x")}
        metrics = derive_metrics(RunRecord(KEY, record.metrics, arrays), land)
        assert metrics.items() <= record.metrics.items()
        return record.metrics.keys() & {"outcome", "first_hit", "basins_visited"} & metrics.keys()

    rim = land.x_opt + np.array([0.009, 0])
    assert derive_from_trace(rim, land.centres[2]) == {"outcome"}
    assert derive_from_trace(land.centres[2], rim) == set()


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_buffers_grow_to_hold_every_jump(noise):
    land = btb.landscape(f"F3(noise={noise})", 1, 2)
    points = land.centres[[1, 2] * 1500] + np.linspace([0.09, 0], [0.01, 0], 3000)
    evaluator = Evaluator(land, keep_path=True)
    evaluator.evaluate_batch(points)
    assert evaluator.create_record(KEY).regions == (1, 2) * 1500
    assert (evaluator.get_path() == points).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_trace_is_exact_at_coco_triggers(seed):
    rng, count, n = np.random.default_rng(seed), 20_000, 3 + seed
    errors = np.logspace(6.5, -12, count) * rng.uniform(1, 1.02, count)
    evaluator, origin = Evaluator(FunctionInstance(1, n, f_opt=0.0)), np.zeros(n)
    for error in errors:
        evaluator.add_evaluation(origin, error)
    trace, best = evaluator.create_record(KEY).arrays["trace"], np.minimum.accumulate(errors)
    assert len(trace) < 600
    assert (errors[trace["evaluation"] - 1] == trace["f"]).all()
    for target in [*10 ** (np.arange(-230, 120) / 20), *np.arange(1, 30) * 1e5]:
        assert trace["evaluation"][trace["f"] <= target][0] == np.argmax(errors <= target) + 1
    multiples = (n * k * 10**e for k, e in itertools.product((1, 2, 5), range(3)))
    for budget in [*(math.floor(10 ** (k / 20)) for k in range(86)), *multiples, count]:
        assert trace["f"][trace["evaluation"] <= budget][-1] == best[budget - 1]


def test_an_unknown_optimum_leaves_the_error_missing():
    evaluator = Evaluator(FunctionInstance(1, 2, objective=sum))
    evaluator.evaluate([1, 2])
    assert evaluator.create_record(KEY).metrics == {"evaluations": 1, "best_f": 3}


@pytest.mark.parametrize(("optimum_index", "expected_count"), [(9, 5), (2, 3)])
def test_the_budget_or_the_target_ends_a_batch(land, optimum_index, expected_count):
    points = np.tile(land.lower, (10, 1))
    points[optimum_index] = land.x_opt
    evaluator = Evaluator(land, budget=5, target=1e-10)
    with pytest.raises(RunTerminated):
        evaluator.evaluate_batch(points)
    assert evaluator.evaluate_fast(points[0]) == SLOW_PATH
    assert evaluator.recorder.evaluations == expected_count


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        ({}, []),
        ({"evaluation": 4}, [3, 4]),
        ({"improvement": True}, [0, 1, 3]),
    ],
)
def test_the_fast_path_declines_exactly_the_triggered_points(land, trigger, expected):
    points = [land.centres[1] + 20, land.centres[1], land.centres[1] + 10, land.x_opt, land.lower]
    evaluator, declined = Evaluator(land), []
    evaluator.set_trigger(**trigger)
    for index, x in enumerate(points):
        if evaluator.evaluate_fast(x) == SLOW_PATH:
            declined.append(index)
            evaluator.evaluate(x)
    assert declined == expected
    assert_matches_count(evaluator.create_record(KEY), land, points)


def test_streamed_samples_are_complete_and_in_order(noisy_land):
    points, blocks = sample_near_regions(noisy_land, 2500, 0), []
    evaluator = Evaluator(noisy_land)
    evaluator.stream_samples(lambda *arrays: blocks.append(np.column_stack(arrays)), 1)
    evaluator.evaluate_batch(points)
    evaluator.flush_samples()
    assert len(blocks) == 3
    assert ([points[:, 0], noisy_land(points)] == np.vstack(blocks).T).all()


def test_kept_samples_take_one_row_for_each_evaluation_of_the_budget(land):
    points, evaluator = sample_near_regions(land, 2000, 0), Evaluator(land, 2000, keep_samples=True)
    evaluator.evaluate_batch(points)
    samples = evaluator.get_samples()
    assert (samples.points == points).all()
    assert (samples.values == land(points)).all()
    assert evaluator.recorder.samples.nbytes <= 2000 * (8 * 2 + 8) + 128


def test_noise_is_gaussian_and_depends_on_the_seed_and_index_only(noisy_land):
    def measure_noise(seed, x):
        return Evaluator(noisy_land, seed=seed).evaluate_batch(np.tile(x, (2000, 1))) - noisy_land(
            x
        )

    noise = measure_noise(1, noisy_land.x_opt)
    assert stats.kstest(noise / 0.5, "norm").pvalue > 1e-3
    assert noise == pytest.approx(measure_noise(1, noisy_land.lower), abs=1e-12)
    assert abs(np.corrcoef(noise, measure_noise(2, noisy_land.x_opt))[0, 1]) < 0.1


def test_a_noisy_run_does_not_stop_on_its_true_error(noisy_land):
    record = record_points(noisy_land, [noisy_land.x_opt] * 5, budget=5, target=1.0)
    assert record.get_row(["evaluations", "error"]) == (5, 0)


def test_a_noisy_run_is_scored_at_its_latest_recommendation(noisy_land):
    evaluator = Evaluator(noisy_land, budget=4)
    evaluator.evaluate_batch(noisy_land.centres[[6, 6]])
    evaluator.recommend(noisy_land.centres[2])
    evaluator.evaluate_batch(noisy_land.centres[[6, 6]])
    names = ["evaluations", "region", "best_f", "outcome", "success_auc"]
    assert evaluator.create_record(KEY).get_row(names) == (4, 2, -10, "lost", 0.25)
    evaluator.recommend(noisy_land.x_opt)  # after the budget
    record = evaluator.create_record(KEY)
    assert record.get_row(names) == (4, 6, -10.1, "success", 0.5)
    assert (record.arrays["best_x"] == noisy_land.x_opt).all()


def test_a_recommendation_does_not_score_without_noise(land):
    evaluator = Evaluator(land)
    evaluator.evaluate(land.lower)
    assert evaluator.recommend(land.x_opt) == land.f_opt
    assert not evaluator.create_record(KEY).metrics["success"]


def test_a_penalised_or_rejected_point_is_not_the_incumbent(land):
    evaluator = Evaluator(land)
    evaluator.evaluate(land.centres[2])
    evaluator.add_evaluation(land.x_opt, land.f_opt + 1e6)
    evaluator.count_rejected()
    assert evaluator.create_record(KEY).get_row(["evaluations", "best_f"]) == (3, -10)


def test_threads_lose_no_evaluation(land):
    evaluator, points = Evaluator(land), sample_near_regions(land, 3000, 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda route: ROUTES[route](evaluator, points), ["slow", "batch", "add"]))
    assert evaluator.create_record(KEY).arrays["visits"]["evaluation_count"].sum() == 9000


@pytest.mark.parametrize("value", [3, 0.5, True, np.int32(3), np.float32(0.5), np.array(2.0)])
def test_a_logged_metric_is_a_built_in_number(land, value):
    evaluator = Evaluator(land)
    evaluator.log_metric("restart_count", -1)
    evaluator.log_metric("restart_count", value)
    actual = evaluator.create_record(KEY).metrics["restart_count"]
    assert actual == value
    assert type(actual) in (bool, int, float)


@pytest.mark.parametrize(
    ("name", "value", "parameter"),
    [
        *(
            (name, 1, "name")
            for name in ("error", "Success", "", "a b", "=1+1", "a\n", 3, "a" * 65)
        ),
        *(("count", value, "value") for value in ("3", None, [1], math.nan, math.inf, 2**63, 1j)),
    ],
)
def test_an_invalid_metric_is_rejected(land, name, value, parameter):
    with pytest.raises(btb.InputError) as error:
        Evaluator(land).log_metric(name, value)
    assert error.value.parameter == parameter


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fast_path_accepts_unpickled_arrays_but_not_swapped_bytes(dtype):
    land, x = btb.landscape("F1", 1, 3), np.array([1.5, -2, 30], dtype)
    evaluator, swapped = Evaluator(land), x.astype(x.dtype.newbyteorder())
    assert evaluator.evaluate_fast(pickle.loads(pickle.dumps(x))) == land(x)
    assert evaluator.evaluate_fast(swapped) == SLOW_PATH
    assert evaluator.evaluate(swapped) == land(x)

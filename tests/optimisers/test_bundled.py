import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import ioh
import numpy as np
import pytest
from counting import assert_matches_count
from reference import make_random_landscape
from scipy import stats

import btb_suite as btb
from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.record import RunKey
from btb_suite.optimisers import LSHADE

OPTIMISERS = [btb.DHW(), btb.SW(), btb.LPSO(), btb.GPSO(), btb.DE(), LSHADE()]
KEY = RunKey("algorithm", "function", 2, 1, 1)
WRAP_COUNTER = itertools.count()


def wrap_function(function, n=3, **options):
    """Return an ioh problem, and the list to which it appends each point."""
    points = []

    def evaluate_point(x):
        points.append(np.array(x))
        return function(x)

    name = f"test_bundled_{next(WRAP_COUNTER)}"
    return ioh.wrap_problem(evaluate_point, name, dimension=n, lb=-5, ub=5, **options), points


def compute_sphere(x):
    return float(np.sum(np.square(x)))


def get_better_neighbour(best, i):
    return min(best[i - 1], best[(i + 1) % len(best)], key=compute_sphere)


@pytest.mark.parametrize("size", [1, 5])
def test_walkers_follow_algorithms_1_and_2(size):
    settings = {"step": 0.002, "reduction": 0.7, "tries": 3}
    optimiser = btb.DHW(**settings) if size == 1 else btb.SW(size, influence=0.3, **settings)
    problem, points = wrap_function(compute_sphere, n=18)
    optimiser(problem, budget=3000, seed=1)
    x, steps, attempts = points[:size], [0.02] * size, [0] * size
    for w, y in zip(itertools.cycle(range(size)), points[size:]):
        attempts[w] += 1
        if attempts[w] > 3:
            steps[w], attempts[w] = steps[w] * 0.7, 0
        centre = x[w] + 0.3 * (get_better_neighbour(x, w) - x[w])
        assert np.linalg.norm(y - centre) == pytest.approx(steps[w], abs=1e-14)
        if compute_sphere(y) <= compute_sphere(x[w]):
            x[w], attempts[w] = y, 0
    assert max(steps) < 0.02


@pytest.mark.parametrize("optimiser_type", [btb.LPSO, btb.GPSO])
@pytest.mark.parametrize(("c1", "c2"), [(0.3, 0.0), (0.3, 0.1)])
def test_particles_follow_equation_3(optimiser_type, c1, c2):
    problem, points = wrap_function(compute_sphere, n=18)
    optimiser_type(7, w=0.2, c1=c1, c2=c2)(problem, budget=150, seed=1)
    x, best, v, draws = points[:7], points[:7], [0] * 7, []
    for i, y in zip(itertools.cycle(range(7)), points[7:]):
        n = (
            get_better_neighbour(best, i)
            if optimiser_type is btb.LPSO
            else min(best, key=compute_sphere)
        )
        accelerations = np.array([c1 * (n - x[i]), c2 * (best[i] - x[i])])
        change = y - x[i] - 0.2 * v[i]
        assert (accelerations.clip(max=0).sum(0) - 1e-14 <= change).all()
        assert (change <= accelerations.clip(min=0).sum(0) + 1e-14).all()
        if not accelerations[1].any() and accelerations[0].all():
            draws += list(change / accelerations[0])
        v[i], x[i], best[i] = y - x[i], y, min(best[i], y, key=compute_sphere)
    assert stats.kstest(draws, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("rate", [0.0, 0.4])
def test_evolution_follows_equation_4(rate):
    problem, points = wrap_function(compute_sphere, n=18)
    btb.DE(20, F=0.001, CR=rate)(problem, budget=300, seed=1)
    x, changed = np.array(points[:20]), []
    for i, y in zip(itertools.cycle(range(20)), points[20:]):
        changed.append(y != x[i])
        mutants = min(x, key=compute_sphere) + 0.001 * (x[:, None] - x)
        matches = (mutants == y)[..., changed[-1]].all(axis=2)
        np.fill_diagonal(matches, False)
        assert np.delete(np.delete(matches, i, 0), i, 1).any()
        if compute_sphere(y) <= compute_sphere(x[i]):
            x[i] = y
    assert np.mean(changed) == pytest.approx(rate + (1 - rate) / 18, rel=0.06)
    assert np.any(changed, axis=0).all()


@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=str)
@pytest.mark.parametrize(("name", "n"), [("F1", 2), ("F5", 5), ("F3", 30)])
def test_compiled_loop_and_ioh_give_the_same_run(optimiser, name, n):
    results = btb.run(optimiser, name, n, runs=1, budget=12_000, workers=1, quiet=True)
    columns = ["evaluations", "best_f", "error", "region", "success", "jumps"]
    for problem in btb.problem(name, 1, n), ioh.get_problem(f"BTB_{name}", 1, n):
        problem.attach_logger(logger := btb.BasinLogger())
        best = optimiser(problem, budget=12_000, seed=results.runs.seed[0])
        assert logger.runs[columns].equals(results.runs[columns])
        assert best.evaluations == problem.state.evaluations == results.runs.evaluations[0]
        assert best.f == problem.state.current_best.y == results.runs.best_f[0]
        assert (best.x == results.best_points[0]).all()


@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=str)
def test_a_run_respects_its_budget_bounds_and_target(optimiser):
    problem, points = wrap_function(lambda x: compute_sphere(x - 4.9) - 3)
    best = optimiser(problem, seed=1)
    assert best.evaluations == len(points) == 15_000  # an unknown optimum is no target
    assert np.abs(points).max() <= 5
    assert best.f == pytest.approx(-3, abs=1e-3)
    assert optimiser(problem, budget=7, seed=1).evaluations == 7

    bbob = ioh.get_problem(1, 3, 2)
    assert optimiser(bbob, seed=1, target=1e-3).evaluations < 10_000
    assert bbob.state.has_improved
    assert bbob.state.current_best_internal.y < 1e-3


def test_the_trial_limit_ends_a_run_outside_the_box():
    assert btb.SW(4, step=50, reduction=1)(btb.problem("F1"), 1000, 1).evaluations == 4


def test_starts_are_uniform_outside_every_ball():
    problem = btb.problem(btb.FunctionClass("big", [btb.Basin(-1, 20)]), 1, 2)
    problem.attach_logger(logger := btb.BasinLogger())
    btb.SW(3000)(problem, budget=3000, seed=1)
    assert logger.runs.regions[0] == (0,)
    other, points = wrap_function(compute_sphere)
    btb.SW(3000)(other, budget=3000, seed=1)
    assert stats.kstest(np.ravel(points) / 10 + 0.5, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=str)
def test_a_maximisation_problem_with_nan_values_is_solved(optimiser):
    problem, _ = wrap_function(
        lambda x: np.nan if x[0] > 1 else 2 - compute_sphere(x),
        optimization_type=ioh.OptimizationType.MAX,
    )
    assert optimiser(problem, seed=2).f == pytest.approx(2, abs=1e-3)


def test_the_seed_determines_the_run_and_copies_draw_fresh_seeds():
    def find_best_f(optimiser, **options):
        return optimiser(btb.problem("F1", 1, 2), budget=200, **options).f

    original = btb.SW(walkers=5)
    assert find_best_f(original, seed=3) == find_best_f(
        pickle.loads(pickle.dumps(original)), seed=3
    )
    assert find_best_f(original, seed=3) != find_best_f(original, seed=4)
    assert find_best_f(copy.deepcopy(original)) != find_best_f(copy.deepcopy(original))
    assert str(original) == "SW(walkers=5)"


@pytest.mark.parametrize(
    ("action", "parameter"),
    [
        (lambda: btb.SW(walkers=0), "walkers"),
        (lambda: btb.SW(influence=1.5), "influence"),
        (lambda: btb.DHW(step=float("nan")), "step"),
        (lambda: btb.LPSO(particles=2.5), "particles"),
        (lambda: btb.DE(population=2), "population"),
        (lambda: btb.DE(CR="0.5"), "CR"),
        (lambda: btb.DE()(btb.problem("F1"), budget=0), "budget"),
        (lambda: btb.DE()(btb.problem("F1"), seed=-1), "seed"),
        (lambda: btb.DE()(compute_sphere), "problem"),
        (lambda: btb.DE()(ioh.get_problem(1, 1, 5, ioh.ProblemClass.PBO)), "problem"),
    ],
)
def test_invalid_input_is_rejected(action, parameter):
    with pytest.raises(btb.InputError) as error:
        action()
    assert error.value.parameter == parameter


class ForwardingProblem:
    """Forwards everything to a problem, and lists the points and values of its calls."""

    def __init__(self, problem):
        self.problem, self.points, self.values = problem, [], []

    def __getattr__(self, name):
        return getattr(self.problem, name)

    def __call__(self, x):
        self.points.append(x)
        self.values.append(self.problem(x))
        return self.values[-1]


@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=str)
def test_compiled_records_match_a_plain_count_on_random_classes(optimiser):
    for seed in range(8):
        evaluator = Evaluator(land := make_random_landscape(seed), 3000, 1e-3, keep_samples=True)
        optimiser.run(evaluator, seed)
        points = evaluator.get_samples().points
        assert_matches_count(evaluator.create_record(KEY), land, points, 3000)


@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=str)
@pytest.mark.parametrize("function", ["F1", "F1(noise=0.01)"])
def test_compiled_and_python_routes_evaluate_the_same_points(optimiser, function):
    land = btb.landscape(function, 1, 2)
    evaluator = Evaluator(land, 4000, 0.2, seed=5, keep_samples=True)
    optimiser.run(evaluator, 5)
    forwarding = ForwardingProblem(btb.problem(function, 1, 2, seed=5))
    results = [
        optimiser(problem, 4000, seed=5, target=0.2)
        for problem in (forwarding, btb.problem(function, 1, 2, seed=5))
    ]
    assert (evaluator.get_samples().points == forwarding.points).all()
    record = evaluator.create_record(KEY)
    assert_matches_count(record, land, forwarding.points, 4000, forwarding.values)
    for best in results:
        assert (best.f, best.evaluations) == (min(forwarding.values), len(forwarding.values))
        assert (best.x == record.arrays["best_x"]).all()
    if land.noise:
        assert record.metrics["evaluations"] == 4000  # the target is ignored


def test_a_call_ignores_the_earlier_evaluations_of_its_problem():
    fresh, used = btb.problem("F1", 1, 2), btb.problem("F1", 1, 2)
    used(used.landscape.x_opt)
    first, second = (btb.SW()(problem, 500, seed=1) for problem in (fresh, used))
    assert (first.f, first.evaluations) == (second.f, second.evaluations)
    assert used.state.evaluations == 501


def test_threads_can_share_a_problem():
    problem = btb.problem("F3", 1, 5)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda seed: btb.DE()(problem, 20_000, seed, 0), range(3)))
    assert problem.state.evaluations == sum(best.evaluations for best in results)
    assert results[1].f == btb.DE()(btb.problem("F3", 1, 5), 20_000, 1, 0).f


def test_box_narrowed_to_the_inside_of_a_ball_is_searched():
    problem = btb.problem("F1", 1, 2)
    x_opt = problem.optimum.x
    problem.bounds.lb, problem.bounds.ub = x_opt - 0.01, x_opt + 0.02
    best = btb.DE()(problem, budget=100, seed=1)
    assert best.evaluations == 100
    assert np.all((problem.bounds.lb <= best.x) & (best.x <= problem.bounds.ub))

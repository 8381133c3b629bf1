from pathlib import Path

import ioh
import numpy as np
import pytest

import btb_suite as btb

NOISY = "F1(noise=5)"
ORIGINS = np.zeros((500, 2))


def create_wrapped_problem(*arguments):
    return ioh.get_problem(btb.register(NOISY), *arguments)


def create_own_problem(instance, dimension):
    return btb.problem(NOISY, instance, dimension, seed=instance)


ROUTES = pytest.mark.parametrize("create_problem", [create_own_problem, create_wrapped_problem])


def test_noise_depends_only_on_the_seed_and_the_index():
    problem = create_own_problem(3, 2)
    values = problem(ORIGINS)
    noise = values - problem.landscape(ORIGINS)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 5), abs=0.7)
    problem.reset()
    assert [problem(x) for x in ORIGINS] == values.tolist()
    problem.reset()
    problem.enforce_bounds()
    assert problem(ORIGINS).tolist() == values.tolist()
    assert create_wrapped_problem(3, 2)(ORIGINS).tolist() == values.tolist()
    assert btb.problem(NOISY, 3, 2, seed=4)(ORIGINS).tolist() != values.tolist()


def test_run_without_a_seed_draws_and_records_one():
    problem, logger, values = btb.problem(NOISY, 1, 2), btb.BasinLogger(), []
    problem.attach_logger(logger)
    for _ in range(2):
        values.append(problem([0, 0]))
        problem.reset()
    assert values[0] != values[1]
    assert [btb.problem(NOISY, 1, 2, seed=seed)([0, 0]) for seed in logger.runs.seed] == values


@ROUTES
def test_run_is_scored_at_the_best_observed_point(create_problem):
    problem, logger, land = create_problem(1, 2), btb.BasinLogger(), btb.landscape(NOISY, 1, 2)
    problem.attach_logger(logger)
    points = np.vstack([land.x_opt, np.tile(land.centres[2], (50, 1))])
    assert problem(points).argmin() > 0
    assert logger.runs[["best_f", "outcome"]].values.tolist() == [[land.depths[2], "lost"]]


@ROUTES
def test_run_is_scored_at_the_latest_recommendation(create_problem):
    problem, logger, land = create_problem(1, 2), btb.BasinLogger(), btb.landscape(NOISY, 1, 2)
    problem.attach_logger(logger)
    problem(ORIGINS[:10])
    logger.recommend(land.centres[2])
    getattr(problem, "recommend", logger.recommend)(land.x_opt)
    assert logger.runs[["evaluations", "error", "success"]].values.tolist() == [[10, 0, True]]


@ROUTES
def test_log_has_each_improvement_of_the_noise_free_error(create_problem):
    problem, land = create_problem(1, 2), btb.landscape(NOISY, 1, 2)
    points = land.x_opt + np.random.default_rng(0).normal(0, 3, (200, 2))
    with btb.Analyzer() as logger:
        problem.attach_logger(logger)
        values = problem(points)
    errors = land(points) - land.f_opt
    is_logged = np.diff(np.minimum.accumulate(errors), prepend=np.inf) < 0
    is_logged[-1] = True
    expected = np.column_stack([np.arange(1, 201), errors, values])[is_logged]
    (path,) = Path("ioh_data").rglob("*.dat")
    np.testing.assert_equal(np.loadtxt(path, skiprows=1), expected)


def test_third_party_logger_receives_the_noise_free_error():
    problem = create_own_problem(1, 2)
    problem.attach_logger(logger := ioh.logger.Analyzer(root="."))
    problem([0, 0])
    logger.close()
    (path,) = Path("ioh_data").rglob("*.dat")
    assert np.loadtxt(path, skiprows=1)[1] == pytest.approx(problem.landscape([0, 0]) + 10.1)

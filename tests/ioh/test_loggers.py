import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ioh
import numpy as np
import pytest
from counting import assert_matches_count
from reference import sample_test_points

import btb_suite as btb
from btb_suite._storage.journal import read_journal


def create_wrapped_problem(function, *arguments):
    name = f"BTB_{function}" if function in {"F1", "F3"} else btb.register(function)
    return ioh.get_problem(name, *arguments)


ROUTES = pytest.mark.parametrize("create_problem", [btb.problem, create_wrapped_problem])
LOGGERS = pytest.mark.parametrize("logger_type", [btb.BasinLogger, btb.Analyzer])
HARD = ioh.ConstraintEnforcement.HARD


@ROUTES
@LOGGERS
def test_reset_and_attach_start_runs_and_detach_ends_one(create_problem, logger_type):
    logger = logger_type()
    assert logger.runs.empty
    for instance in 1, 2:
        land, problem = btb.landscape("F1", instance, 2), create_problem("F1", instance, 2)
        problem.attach_logger(logger)
        for count, x in enumerate([land.lower, land.centres[2], land.x_opt, land.upper], 1):
            problem(x)
            assert logger.runs.evaluations.iloc[-1] == count
        problem.reset()
        problem([land.lower, land.centres[2]])
        problem.detach_logger()
        problem(land.x_opt)
    runs = logger.runs
    assert runs[["instance", "repeat"]].values.tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    assert runs[["evaluations", "region", "outcome", "jumps"]].values.tolist() == 2 * [
        [4, 6, "success", 2],
        [2, 2, "missed", 1],
    ]
    assert runs.regions.tolist() == 2 * [(0, 2, 6), (0, 2)]


def create_random_class(seed):
    rng = np.random.default_rng(seed)

    def create_basins(max_depth):
        depths = max_depth - rng.integers(1, 4, rng.integers(2, 5))
        return [btb.Basin(float(depth), rng.uniform(0.05, 0.2)) for depth in depths]

    regions = [btb.Funnel(-1, 2, create_basins(-1)), *create_basins(0)]
    return btb.FunctionClass(f"ioh-random-{seed}", regions)


@ROUTES
@pytest.mark.parametrize("seed", range(6))
def test_visits_and_columns_equal_a_numpy_count(create_problem, seed):
    function, dimension = create_random_class(seed), 2 + seed
    land, problem = btb.landscape(function, 1, dimension), create_problem(function, 1, dimension)
    points = np.random.default_rng(seed).permutation(sample_test_points(land, 40, seed))
    basin_logger = btb.BasinLogger()
    with btb.Analyzer() as analyzer:
        # ioh forwards every call to a combination, while a single logger reads the evaluator.
        logger = ioh.logger.Combine([analyzer, basin_logger]) if seed % 2 else analyzer
        problem.attach_logger(logger)
        for x in points[:30]:
            problem(x)
        problem(points[30:])
    ((record, _),) = read_journal(Path("ioh_data/runs.btb"))
    assert_matches_count(record, land, points)
    for runs in [analyzer.runs, basin_logger.runs][: 1 + seed % 2]:
        assert {name: runs[name][0] for name in record.metrics} == record.metrics


@LOGGERS
def test_compiled_run_is_logged_like_a_run_through_ioh(logger_type):
    logger = logger_type()
    for problem in btb.problem("F3", 1, 5), create_wrapped_problem("F3", 1, 5):
        problem.attach_logger(logger)
        btb.SW()(problem, budget=3000, seed=1)
    runs = logger.runs.drop(columns="repeat")
    assert runs.iloc[0].equals(runs.iloc[1])


@LOGGERS
def test_logged_metric_is_a_column(logger_type):
    problem, logger = btb.problem("F1", 1, 2), logger_type()
    problem.attach_logger(logger)
    problem.log_metric("restart_count", 3)
    problem([0, 0])
    problem.reset()
    problem([0, 0])
    np.testing.assert_equal(logger.runs.restart_count.to_numpy(), [3, np.nan])


def test_other_functions_have_missing_values():
    problem, basin_logger = ioh.get_problem(21, 1, 2), btb.BasinLogger()
    with btb.Analyzer() as analyzer:
        combined_logger = ioh.logger.Combine([analyzer, basin_logger])
        problem.attach_logger(combined_logger)
        best = btb.DE()(problem, budget=500, seed=1)
        problem.detach_logger()
    for runs in analyzer.runs, basin_logger.runs, btb.load("ioh_data").runs:
        assert runs[["function", "evaluations", "best_f"]].values.tolist() == [
            ["bbob:21", 500, best.f]
        ]
        assert runs.error[0] == best.f - problem.optimum.y
        assert runs[["region", "success", "jumps", "outcome"]].isna().all(axis=None)


def test_maximised_problems_keep_their_sign():
    inverted, one_max = ioh.get_problem(1, 1, 2), ioh.get_problem(1, 1, 4, ioh.ProblemClass.PBO)
    inverted.invert()
    error = ioh.get_problem(1, 1, 2)([1, 1]) + inverted.optimum.y
    logger = btb.BasinLogger()
    for problem, points in (inverted, [[4, 4], [1, 1]]), (one_max, [[1, 1, 1, 0], [1, 0, 0, 0]]):
        problem.attach_logger(logger)
        problem(points)
    assert logger.runs.best_f.tolist() == [inverted.state.current_best.y, 3]
    assert logger.runs.error[0] == pytest.approx(error)


@ROUTES
@pytest.mark.parametrize("weight", [1e6, 1e-9])
def test_point_rejected_by_a_hard_constraint_is_never_best(create_problem, weight):
    problem = create_problem("F1", 1, 2)
    problem.add_constraint(ioh.RealConstraint(lambda x: float(x[0] < 39), weight, 1.0, HARD))
    with btb.Analyzer() as logger:
        problem.attach_logger(logger)
        f = problem([40.0, 40.0])
        assert problem(problem.optimum.x) == weight
    assert logger.runs[["evaluations", "best_f", "success", "basins_visited"]].values.tolist() == [
        [2, f, False, 0]
    ]
    (path,) = Path("ioh_data").rglob("*.dat")
    assert np.loadtxt(path, skiprows=1).tolist() == [[1, f + 10.1], [2, f + 10.1]]


def test_rejected_point_of_a_wrapped_problem_visits_no_region():
    problem, logger = create_wrapped_problem("F1", 1, 2), btb.BasinLogger()
    problem.add_constraint(ioh.RealConstraint(lambda x: float(x[0] < 39), 1e6, 1.0, HARD))
    problem.attach_logger(logger)
    problem([40.0, 40.0])
    create_wrapped_problem("F1", 1, 2)(problem.optimum.x)  # not logged
    problem(problem.optimum.x)
    assert logger.runs[["evaluations", "basins_visited"]].values.tolist() == [[2, 0]]


def test_hidden_constraint_does_not_reject_the_value_zero():
    problem = ioh.wrap_problem(lambda x: abs(x[0]), "ioh-hidden", dimension=2, lb=-1, ub=1)
    problem.enforce_bounds(1.0, ioh.ConstraintEnforcement.HIDDEN)
    problem.attach_logger(logger := btb.BasinLogger())
    problem([[1.0, 0.0], [0.0, 2.0]])
    assert logger.runs.best_f.tolist() == [0]


@ROUTES
def test_soft_penalty_decides_the_best_point(create_problem):
    problem, logger = create_problem("F1", 1, 2), btb.BasinLogger()
    problem.add_constraint(ioh.RealConstraint(lambda x: float(x[0] < 39), 1e6))
    problem.attach_logger(logger)
    f = problem([40.0, 40.0])
    problem(problem.optimum.x)
    assert logger.runs[["best_f", "outcome", "region"]].values.tolist() == [[f, "unconverged", 0]]


@ROUTES
@LOGGERS
def test_hard_coded_box_is_marked(create_problem, logger_type):
    problem, logger = create_problem("F1", 1, 2), logger_type()
    problem.attach_logger(logger)
    problem(np.random.default_rng(0).uniform(-5, 5, (200, 2)))
    with pytest.warns(UserWarning, match="side=10"):
        problem.reset()
    (run,) = logger.runs.itertuples()
    assert "side=10" in run.failure
    assert (run.evaluations, logger.runs.success.isna().all()) == (200, True)
    if logger_type is btb.Analyzer:
        assert "side=10" in btb.load("ioh_data").runs.failure[0]
        assert not list(Path("ioh_data").glob("*.json"))


def test_scaled_problem_is_not_marked():
    problem, logger = btb.problem("F1", 1, 2, side=10), btb.BasinLogger()
    problem.attach_logger(logger)
    problem(np.random.default_rng(0).uniform(-5, 5, (200, 2)))
    assert logger.runs.failure.isna().all()
    assert logger.runs.side.tolist() == [10]


@LOGGERS
def test_logger_attached_in_advance_follows_one_run_at_a_time(logger_type):
    logger, problems = logger_type(), [btb.problem("F1", instance, 2) for instance in (1, 2, 3)]
    for problem in problems:
        problem.attach_logger(logger)
    expected = [btb.DE()(problem, budget=70, seed=1).f for problem in problems]
    with pytest.raises(btb.InputError) as error_info:
        problems[0]([0, 0])
    assert error_info.value.parameter == "logger"
    problems[1].detach_logger()
    problems[1]([0, 0])
    problems[0].reset()
    expected.append(problems[0]([1, 1]))
    assert logger.runs.best_f.tolist() == expected


@pytest.mark.parametrize("name", ["BTB_F1", "Sphere"])
def test_interleaved_wrapped_problems_are_rejected(name):
    logger, problems = btb.BasinLogger(), [ioh.get_problem(name, k, 2) for k in (1, 2)]
    for problem in problems:
        problem.attach_logger(logger)
        problem([[0, 0], [1, 1]])
    with pytest.raises(btb.InputError) as error_info:
        problems[0]([40, 40])
    assert error_info.value.parameter == "logger"
    assert logger.runs.evaluations.tolist() == [2, 2]


@ROUTES
def test_attaching_again_does_not_duplicate_the_run(create_problem):
    problem, logger = create_problem("F1", 1, 2), btb.BasinLogger()
    problem.attach_logger(logger)
    problem([0, 0])
    problem.attach_logger(logger)
    assert len(logger.runs) == 1


@ROUTES
def test_calls_after_close_are_not_logged(create_problem):
    problem = create_problem("F1", 1, 2)
    with btb.Analyzer() as logger:
        problem.attach_logger(logger)
        problem([0, 0])
        problem.reset()
    problem([1, 1])
    assert logger.runs.evaluations.tolist() == [1]


@pytest.mark.parametrize(
    ("create_problem", "attaches_in_advance"),
    [(btb.problem, True), (btb.problem, False), (create_wrapped_problem, False)],
)
def test_threads_sharing_an_analyzer_each_log_their_run(create_problem, attaches_in_advance):
    points = np.random.default_rng(0).uniform(-50, 50, (300, 5))
    problems = [create_problem("F1", instance, 5) for instance in range(1, 9)]
    barrier = threading.Barrier(4, timeout=60)

    def run_search(problem):
        if not attaches_in_advance:
            problem.attach_logger(logger)
        for index, x in enumerate(points):
            problem(x)
            if index % 100 == 0:
                barrier.wait()

    with btb.Analyzer() as logger, ThreadPoolExecutor(4) as pool:
        for problem in problems if attaches_in_advance else ():
            problem.attach_logger(logger)
        list(pool.map(run_search, problems))
    runs = btb.load("ioh_data").runs.sort_values("instance")
    assert runs[["instance", "evaluations", "best_f"]].values.tolist() == [
        [instance, 300, btb.landscape("F1", instance, 5)(points).min()] for instance in range(1, 9)
    ]


def test_subclass_receives_every_call():
    class CountingLogger(btb.BasinLogger):
        call_count = 0

        def __call__(self, log_info):
            self.call_count += 1
            super().__call__(log_info)

    problem, logger = btb.problem("F1", 1, 2), CountingLogger()
    problem.attach_logger(logger)
    problem(np.zeros((5, 2)))
    assert logger.call_count == logger.runs.evaluations[0] == 5

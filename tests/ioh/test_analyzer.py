import json
import types
from pathlib import Path

import ioh
import iohinspector
import numpy as np
import pytest

import btb_suite as btb
from btb_suite._ioh import log_files

TRIGGERS, PROPERTIES = ioh.logger.trigger, ioh.logger.property


def create_wrapped_problem(name, *arguments):
    return ioh.get_problem(f"BTB_{name}", *arguments)


ROUTES = pytest.mark.parametrize("create_problem", [btb.problem, create_wrapped_problem])


def create_path(land):
    """Return points from the box through two basins, with an improvement below 1e-10."""
    step = np.eye(land.dimension)[0]
    return [
        *(land.lower * 9, land.lower, land.lower * 2, land.centres[2]),
        *(land.x_opt + 1e-13 * step, land.x_opt + 2e-14 * step, land.upper, land.upper),
    ]


def read_rows(directory="ioh_data"):
    (path,) = Path(directory).glob("*/*.dat")
    lines = [line.split() for line in path.read_text().splitlines() if line[0].isdigit()]
    return [(int(line[0]), float(line[1])) for line in lines]


def read_index(directory="ioh_data"):
    (path,) = Path(directory).glob("*.json")
    return json.loads(path.read_text())


def parse_directory(directory):
    """Return each file's content by relative path, with numbers parsed."""

    def parse_cell(cell):
        return cell if cell[0].isalpha() else float(cell)

    files = {path.name: json.loads(path.read_text()) for path in Path(directory).glob("*.json")}
    for path in Path(directory).glob("*/*.dat"):
        lines = [list(map(parse_cell, line.split())) for line in path.read_text().splitlines()]
        files[str(path.relative_to(directory))] = lines
    return files


@ROUTES
def test_analyzer_of_ioh_logs_the_error(create_problem):
    problem = create_problem("F1", 1, 2)
    problem.attach_logger(logger := ioh.logger.Analyzer(root="."))
    f = problem([0, 0])
    logger.close()
    assert read_rows() == [(1, pytest.approx(f + 10.1, abs=1e-10))]


@pytest.mark.parametrize(
    "create_triggers",
    [
        lambda: None,
        lambda: [TRIGGERS.ALWAYS],
        lambda: [TRIGGERS.OnImprovement(), TRIGGERS.Each(7), TRIGGERS.At({2, 9, 10})],
        lambda: [TRIGGERS.OnImprovement(), TRIGGERS.Each(5, 8), TRIGGERS.During({(20, 23)})],
        lambda: [TRIGGERS.OnDeltaImprovement()],
    ],
)
def test_files_equal_those_of_ioh(create_triggers):
    for logger_type, name in (ioh.logger.Analyzer, "expected"), (btb.Analyzer, "actual"):
        rng, algorithm = np.random.default_rng(0), types.SimpleNamespace(sigma=0.5, size=0)
        triggers = create_triggers()
        if logger_type is ioh.logger.Analyzer:
            triggers = triggers or [TRIGGERS.OnImprovement()]
        properties = [PROPERTIES.TRANSFORMEDY, PROPERTIES.RAWYBEST]
        logger = logger_type(triggers, properties, ".", name, "algorithm", "info", True)
        logger.full_precision = True
        logger.watch(algorithm, ["sigma", "undefined"])
        logger.add_run_attributes(algorithm, ["size"])
        logger.add_run_attribute("weight", 0.0)
        logger.add_experiment_attribute("machine", "test")
        for instance in range(1, 5):
            for problem in (
                ioh.get_problem(3, instance, 2),
                ioh.get_problem(3, instance, 3),
                btb.problem("F1", instance, 2),
            ):
                problem.attach_logger(logger)
                logger.set_run_attribute("weight", instance / 3)
                for x in rng.uniform(-5, 5, (30, problem.meta_data.n_variables)):
                    algorithm.sigma *= 0.99
                    problem(x)
                algorithm.size += 1
                problem.reset()
        logger.close()
    assert_same_files("actual", "expected")


def assert_same_files(actual_directory, expected_directory):
    """Compare two log directories, apart from the run attributes that `btb.Analyzer` adds."""
    actual, expected = parse_directory(actual_directory), parse_directory(expected_directory)
    for index in actual.values(), expected.values():
        for content in (content for content in index if isinstance(content, dict)):
            attribute_names = set(content.get("run_attributes", ()))
            content["run_attributes"] = attribute_names - {*log_files.RUN_ATTRIBUTES}
            content.pop(log_files.OWN_ATTRIBUTES_KEY, None)
            content["scenarios"].sort(key=lambda scenario: scenario["dimension"])
            for run in (run for scenario in content["scenarios"] for run in scenario["runs"]):
                for name in log_files.RUN_ATTRIBUTES:
                    run.pop(name, None)
    assert actual == expected


class FirstCoordinate(PROPERTIES.AbstractProperty):
    def __call__(self, log_info):
        return log_info.x[0]


@pytest.mark.parametrize(
    "create_suite",
    [
        lambda: ioh.suite.BBOB([1, 4], [1, 2], [2, 3]),
        lambda: ioh.suite.PBO([1, 2], [1, 2], [9]),
        lambda: ioh.suite.Real([1104], [1], [2]),  # maximised
    ],
)
def test_suite_with_combined_loggers_gives_the_files_of_ioh(create_suite):
    triggers = [TRIGGERS.OnImprovement(), TRIGGERS.OnViolation(), TRIGGERS.Each(2, 1)]
    properties = [FirstCoordinate("first"), PROPERTIES.CURRENTBESTY, PROPERTIES.VIOLATION]
    loggers = [
        logger_type(triggers, properties, ".", name, "algorithm", "info", True)
        for logger_type, name in [(ioh.logger.Analyzer, "expected"), (btb.Analyzer, "actual")]
    ]
    for logger in loggers:
        logger.full_precision = True
    suite, combined_logger = create_suite(), ioh.logger.Combine(loggers)
    suite.attach_logger(combined_logger)
    rng = np.random.default_rng(0)
    for problem in suite:
        shape = 20, problem.meta_data.n_variables
        is_real = problem.bounds.lb.dtype.kind == "f"
        problem(rng.uniform(-6, 6, shape) if is_real else rng.integers(0, 2, shape))
        problem.reset()
    for logger in loggers:
        logger.close()
    assert_same_files("actual", "expected")
    managers = iohinspector.DataManager(), iohinspector.DataManager()
    for manager, name in zip(managers, ["actual", "expected"], strict=True):
        manager.add_folder(name)
    actual, expected = (
        sorted(manager.load(monotonic=True)["evaluations", "raw_y"].rows()) for manager in managers
    )
    assert actual == expected


def test_error_of_an_inverted_bbob_problem_is_minimised():
    problem = ioh.get_problem(1, 1, 2)
    problem.invert()
    with btb.Analyzer() as logger:
        problem.attach_logger(logger)
        problem([[4, 4], problem.optimum.x])
    assert (read_index()["maximization"], read_rows()[-1]) == (False, (2, 0))


def test_late_attach_to_a_run_in_the_hard_coded_box_is_marked():
    problem = btb.problem("F1", 1, 2)
    problem(np.random.default_rng(0).uniform(-5, 5, (200, 2)))
    with pytest.warns(UserWarning, match="side=10"), btb.Analyzer() as logger:
        problem.attach_logger(logger)
        problem([0, 0])


@ROUTES
def test_every_improvement_is_written_exactly(create_problem):
    land, problem = btb.landscape("F1", 1, 2), create_problem("F1", 1, 2)
    name = 'a "name", \\ é/<script>'
    with btb.Analyzer(algorithm_name=name, algorithm_info='"\n') as logger:
        problem.attach_logger(logger)
        errors = [problem(x) - land.f_opt for x in create_path(land)]
    assert read_rows() == [(count, errors[count - 1]) for count in (1, 2, 4, 5, 6, 8)]
    index = read_index()
    assert (index["function_id"], index["algorithm"]) == (2001, {"name": name, "info": '"\n'})
    (run,) = index["scenarios"][0]["runs"]
    expected = {"evals": 8, "region": 6, "success": 1, "jumps": 2, "outcome": 0, "first_hit": 5}
    assert {key: run[key] for key in expected} == expected
    columns = [column for column in logger.runs if column != "regions"]
    assert btb.load("ioh_data").runs[columns].equals(logger.runs[columns])


@ROUTES
def test_triggers_decide_the_rows_but_not_the_metrics(create_problem):
    problem = create_problem("F1", 1, 2)
    with btb.Analyzer([TRIGGERS.Each(3)]) as logger:
        problem.attach_logger(logger)
        problem(create_path(btb.landscape("F1", 1, 2)))
    assert [count for count, _ in read_rows()] == [1, 3, 6, 8]
    assert logger.runs.regions[0] == (0, 2, 6)


def test_long_run_is_spooled_in_order(monkeypatch):
    monkeypatch.setattr(log_files, "_MAX_BUFFERED_ROWS", 7)
    problem = btb.problem("F1", 1, 2)
    with btb.Analyzer() as logger:
        problem.attach_logger(logger)
        problem([0, 0])
        logger.add_trigger(TRIGGERS.ALWAYS)
        problem(np.zeros((29, 2)))
    assert [count for count, _ in read_rows()] == list(range(1, 31))


@ROUTES
def test_iohinspector_reads_an_open_log_with_a_late_attach(create_problem):
    logger = btb.Analyzer(store_positions=True)
    for instance in range(1, 6):
        problem = create_problem("F1", instance, 2)
        problem([[40, 40], [45, 45]])
        problem.attach_logger(logger)
        problem([problem.optimum.x, [0, 0]])
        problem.reset()
    manager = iohinspector.DataManager()
    manager.add_folder("ioh_data")
    assert manager.load(monotonic=False)["run_id", "evaluations"].rows() == [
        (run_id, count) for run_id in range(1, 6) for count in (3, 4)
    ]


def test_index_is_rewritten_a_logarithmic_number_of_times(monkeypatch):
    rewritten_paths, open_atomically = [], log_files.open_atomically
    monkeypatch.setattr(
        log_files,
        "open_atomically",
        lambda path: rewritten_paths.append(path) or open_atomically(path),
    )
    problems = [btb.problem("F1", 1, dimension) for dimension in (2, 3)]
    with btb.Analyzer() as logger:
        for problem in problems * 128:
            problem.attach_logger(logger)
            problem(problem.optimum.x)
            problem.reset()
    assert [len(scenario["runs"]) for scenario in read_index()["scenarios"]] == [128, 128]
    assert len(rewritten_paths) <= 2 * 8 + 1


def test_non_finite_values_leave_the_files_valid():
    problem = btb.problem("F1", 1, 2)
    with btb.Analyzer() as logger:
        logger.add_run_attribute("spread", np.nan)
        problem.attach_logger(logger)
        problem([np.nan, 0])
    (run,) = read_index()["scenarios"][0]["runs"]
    assert (run["spread"], run["error"], read_rows()) == (None, -1, [(1, 3e21)])


def test_column_added_after_the_first_evaluation_is_reported():
    problem = btb.problem("F1", 1, 2)
    with btb.Analyzer() as logger:
        problem.attach_logger(logger)
        problem([0, 0])
        with pytest.warns(UserWarning, match="sigma"):
            logger.watch(problem, "sigma")
    assert read_index()["attributes"] == ["evaluations", "raw_y"]


def test_two_classes_with_one_name_are_rejected():
    first, second = (btb.FunctionClass("same", [btb.Basin(-depth, 1)]) for depth in (1, 2))
    with btb.Analyzer() as logger:
        btb.problem(first).attach_logger(logger)
        with pytest.raises(btb.InputError) as error_info:
            btb.problem(second).attach_logger(logger)
    assert error_info.value.parameter == "function"
    assert not Path("ioh_data").exists()


def test_unnamed_algorithms_are_not_pooled():
    for root, optimiser in ("logs/a", btb.DHW()), ("logs/a", btb.SW()), ("logs/b", btb.DE()):
        with btb.Analyzer(root=root) as logger:
            problem = btb.problem("F1", 1, 2)
            problem.attach_logger(logger)
            optimiser(problem, budget=10)
    assert btb.load("logs").runs.algorithm.tolist() == ["a/ioh_data", "a/ioh_data-1", "b/ioh_data"]

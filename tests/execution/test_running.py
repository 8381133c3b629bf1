"""The rows of `btb.run`, and the validation of its arguments."""

import functools
import itertools
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import btb_suite as btb

run = functools.partial(btb.run, dimensions=3, runs=3, budget=400, workers=1, quiet=True)


def use_global_generators(problem):
    while True:
        problem(np.random.uniform(-50, 50, 3) + random.random())


class StatefulOptimiser:
    def __init__(self):
        self.rng, self.call_count = np.random.default_rng(), 0

    def __call__(self, problem):
        self.call_count += 1
        while True:
            problem(self.rng.uniform(-50, 50, 3) / self.call_count)


def create_algorithms():
    return {
        "SW": btb.SW(walkers=5),
        "function": use_global_generators,
        "object": StatefulOptimiser(),
        "lambda": lambda problem, seed: problem(np.random.default_rng(seed).normal(size=(999, 3))),
    }


@pytest.fixture(scope="module")
def expected():
    return run(create_algorithms(), ["F1", "bbob:21"]).runs


def test_rows_have_the_expected_columns(expected):
    assert len(expected) == 24
    assert expected.failure.isna().all()
    assert (expected.evaluations == 400).all()
    assert expected.best_f.is_unique
    is_tree = expected.function == "F1"
    for column in "region", "success", "jumps":
        assert (expected[column].notna() == is_tree).all()
    assert (expected.error == expected.best_f - expected.f_opt).all()


@pytest.mark.parametrize("executor_kind", ["processes", "threads", "spawn"])
def test_rows_do_not_depend_on_the_executor(expected, executor_kind):
    if executor_kind == "processes":
        results = run(create_algorithms(), ["F1", "bbob:21"], workers=2)
    else:
        create_process_pool = functools.partial(
            ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")
        )
        with (ThreadPoolExecutor if executor_kind == "threads" else create_process_pool)(
            2
        ) as executor:
            results = run(create_algorithms(), ["F1", "bbob:21"], executor=executor, workers=None)
    pd.testing.assert_frame_equal(results.runs, expected, check_exact=True)


def test_row_does_not_depend_on_the_rest_of_the_plan(expected):
    alone = run({"object": StatefulOptimiser()}, "F1", runs=None, instances=[3, 7], repeats=2).runs
    matching_rows = expected.query("algorithm == 'object' and function == 'F1' and instance == 3")
    assert alone.iloc[0].to_dict() == matching_rows.iloc[0].to_dict()
    assert alone.best_f.is_unique
    assert not run(StatefulOptimiser(), "F1", seed=1).runs.best_f.isin(expected.best_f).any()


def test_a_row_can_be_replayed_through_ioh():
    results = run(btb.LPSO(), "F5")
    for row, x in zip(results.runs.itertuples(), results.best_points, strict=True):
        best = btb.LPSO()(btb.problem("F5", row.instance, 3), budget=400, seed=row.seed)
        assert (best.f, best.x.tolist()) == (row.best_f, x.tolist())


@numba.njit
def sample_compiled():
    return np.random.uniform(-50, 50, 3) + random.random()


@pytest.mark.parametrize(
    "optimiser",
    [
        lambda problem: problem(np.random.default_rng().normal(size=3)),
        lambda problem: problem(sample_compiled()),
        lambda problem: btb.DE()(problem),
    ],
)
def test_generators_without_a_seed_repeat(optimiser):
    first, second = (run(optimiser, "F1", repeats=2).runs.best_f for _ in range(2))
    assert first.is_unique
    assert first.tolist() == second.tolist()
    later_draws = [(run(optimiser, "F1"), np.random.default_rng().random())[1] for _ in range(2)]
    assert later_draws[0] != later_draws[1]


def test_the_callers_generators_keep_their_state():
    optimiser = StatefulOptimiser()

    def get_states():
        legacy = np.random.get_state()[1].tolist()
        return optimiser.rng.bit_generator.state, random.getstate(), legacy

    before = get_states()
    run([optimiser, use_global_generators], "F1")
    assert get_states() == before


def test_the_target_stops_any_optimiser():
    def evaluate_optimum(problem):
        while True:
            problem(problem.optimum.x)

    assert (run(evaluate_optimum, ["F3", "bbob:1"], allow_oracle=True).runs.evaluations == 1).all()
    assert (
        run(evaluate_optimum, ["F3", "bbob:1"], target=0, allow_oracle=True).runs.evaluations == 400
    ).all()


def test_an_optimiser_cannot_exceed_the_budget():
    def ignore_termination(problem):
        for _ in range(1000):
            try:
                problem([1.0, 2.0, 3.0])
            except BaseException:
                problem.reset()

    assert (run(ignore_termination, "F1").runs.evaluations == 400).all()


def test_command_runs_an_optimiser_file(cli):
    Path("helper.py").write_text("STEP = 2.0")
    Path("my file.py").write_text(
        "import helper\n"
        "def scan_line(problem, budget, start=0):\n"
        "    print('noise')\n"
        "    for i in range(budget): problem([start + i / helper.STEP] * 2)\n"
    )
    algorithms = "sw,my file.py:scan_line,far=my file.py:scan_line(start=9)"
    options = "--functions f1,BBOB:2 --dimensions 2 --instances 4-5 --budget 1e2".split()
    process = cli("run", "--algorithms", algorithms, *options)
    assert process.returncode == 0
    assert "Success rate" in process.stdout
    assert "Jumps" in process.stdout
    runs = pd.read_csv("results/runs.csv", converters={"best_f": float})
    assert runs.algorithm.unique().tolist() == ["SW", "scan_line", "far"]
    row = runs.query("algorithm == 'far' and function == 'F1' and instance == 5")
    points = np.repeat(9 + np.arange(100)[:, None] / 2, 2, axis=1)
    assert row.best_f.item() == btb.landscape("F1", 5, 2)(points).min()
    assert Path("results/report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--functions F6", "F1, F2, F3, F4, F5"),
        ("--functions F1,f1", "twice"),
        ("--functions bbob:25", "bbob:24"),
        ("--algorithms PSO", "LPSO"),
        ("--algorithms SW,sw", "'SW'"),
        ("--algorithms SW(walker=3)", "walkers"),
        ("--algorithms SW(walkers=0)", "walkers must be"),
        ("--algorithms SW(walkers=len('a'))", "SW(walkers=len"),
        ("--algorithms gone.py:f", "gone.py"),
        ("--algorithms broken.py:f", "ZeroDivisionError"),
        ("--dimensions 1", "dimensions must be"),
        ("--dimensions 5-3", "--dimensions must be"),
        ("--runs 0", "runs must be"),
        ("--runs 5 --instances 3", "not both"),
        ("--runs 1000000", "limit"),
        ("--instances 1-999999999999", "--instances must list"),
        ("--instances 1-10000000", "limit"),
        ("--side 0", "side must be"),
        ("--sweep gap", "--sweep must be"),
        ("--sweep gap=1,noise=2", "--sweep must be"),
        ("--sweep budget=1,000", "--sweep must be"),
        ("--like missing", "like must be"),
        ("--budget 0.5", "budget must be"),
        ("--budget nan", "budget must be"),
        ("--seed -1", "seed must be"),
        ("--workers 0", "workers must be"),
        ("--timeout 0", "timeout must be"),
        ("--out broken.py", "is a file"),
        ("--algorithms broken.py", "as in broken.py:optimise"),
        ("--algorithms json:lodas", "closest names are: loads"),
        ("broken.py:optimise", "--algorithms mine.py:optimise,SW"),
        ("--functions F1 F2", "Unexpected argument 'F2'"),
    ],
)
def test_invalid_option_is_rejected(cli, arguments, message):
    Path("broken.py").write_text("\n1 / 0")
    process = cli("run", *arguments.split())
    assert process.returncode == 2
    assert message in process.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"optimizer": "SW", "parameters": {}}', "unknown key 'optimizer'"),
        ('{"optimiser": "SW"}', "'parameters' is missing"),
        ('{"optimiser": "SW", "parameters": {"tries": 2, "tries": 3}}', "'tries' occurs 2 times"),
        ('{"optimiser": "SW", "parameters": {}, "name": ""}', "name must be"),
        ('// a comment\n{"optimiser": "SW", "parameters": {}}', "invalid JSON"),
        ("[]", "not a JSON object"),
    ],
)
def test_invalid_parameter_file_is_rejected_with_its_path_and_cause(content, cause):
    Path("tuned.json").write_text(content)
    with pytest.raises(btb.InputError, match=f"^tuned.json: .*{cause}"):
        btb.run("tuned.json")


@pytest.mark.parametrize("arguments", [("SW,DE", "F1"), ("SW", "F1,F2")])
def test_command_line_list_in_python_is_rejected_with_the_remedy(arguments):
    with pytest.raises(btb.InputError, match="pass several as a list"):
        btb.run(*arguments)


def test_file_in_an_output_directory_is_rejected_with_the_remedy():
    btb.run("SW", "F1", 2, runs=1, budget=10, workers=1, out="results", quiet=True)
    with pytest.raises(btb.InputError, match="Pass its directory, results"):
        btb.load("results/runs.csv")


def test_attribute_named_after_the_profile_command_refers_to_run_profile():
    with pytest.raises(AttributeError, match="run_profile"):
        _ = btb.profile


def test_help_has_whole_summaries(cli):
    assert "..." not in cli("--help").stdout.partition("Commands:")[2]


def test_help_has_examples(cli):
    from btb_suite._cli import COMMANDS

    for command in COMMANDS:
        assert f"Examples:\n    btb {command}" in cli(command, "--help").stdout


def test_spawned_generators_follow_the_seed():
    rng = np.random.default_rng(0)
    optimiser = functools.partial(lambda problem, rng: problem(rng.spawn(1)[0].random(3)), rng=rng)
    assert run(optimiser, "F1", runs=1, repeats=3).runs.best_f.is_unique


def test_a_budget_that_the_user_set_is_kept():
    optimiser = functools.partial(lambda problem, budget: problem(np.zeros((budget, 3))), budget=5)
    assert (run(optimiser, "F1").runs.evaluations == 5).all()


def test_logger_can_be_attached_inside_a_run():
    def attach_logger(problem):
        logger = btb.BasinLogger()
        problem.attach_logger(logger)
        btb.DE()(problem, budget=50)
        problem.log_metric("logged_best_f", logger.runs.best_f.item())

    runs = run(attach_logger, "F1").runs
    assert runs.logged_best_f.tolist() == runs.best_f.tolist()


def test_reading_the_optimum_fails_until_the_oracle_is_allowed():
    def evaluate_optimum(problem):
        problem(problem.optimum.x)

    assert run(evaluate_optimum, "F1", out="out").runs.failure.str.contains("allow_oracle").all()
    assert run(evaluate_optimum, "F1", out="out", allow_oracle=True).runs.success.all()


def test_logged_metrics_become_typed_columns():
    def log_metrics(problem):
        problem(np.zeros(3))
        problem.log_metric("restart_count", 3)
        problem.log_metric("has_stalled", True)
        problem.log_metric("sigma", 0.5)

    run([log_metrics, "DE"], "F1", runs=1, out="out")
    metrics = btb.load("out").runs[["restart_count", "has_stalled", "sigma"]]
    assert metrics.dtypes.tolist() == ["Int64", "boolean", "float64"]
    assert metrics.iloc[0].tolist() == [3, True, 0.5]
    assert metrics.iloc[1].isna().all()


def test_side_scales_barrier_trees_only():
    results = run("DE", ["BTB_F1", "bbob:1", "ioh:Rastrigin"], runs=1, side=10)
    assert results.side == 10
    assert btb.landscape("F1", 1, 3, side=10)(results.best_points[0]) == results.runs.best_f[0]
    unscaled = run("DE", ["bbob:1", "ioh:Rastrigin"], runs=1)
    assert results.runs.best_f[1:].tolist() == unscaled.runs.best_f.tolist()


@pytest.mark.parametrize(
    "arguments",
    [{"runs": 10_000_000}, {"runs": None, "instances": itertools.count(), "repeats": 1000}],
)
def test_oversized_plan_is_rejected(arguments):
    with pytest.raises(btb.InputError, match="limit"):
        run(**arguments)

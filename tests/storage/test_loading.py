"""`btb.load` on several directories, and subsets of the results."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import btb_suite as btb

run = functools.partial(
    btb.run, functions="F1", dimensions=2, runs=2, budget=300, workers=1, quiet=True
)


def log_run(root, budget=20, side=None, name="DE"):
    with btb.Analyzer(root=root, algorithm_name=name) as logger:
        problem = btb.problem("F1", 1, 2, side=side)
        problem.attach_logger(logger)
        btb.DE()(problem, budget=budget, seed=1)


def test_run_in_two_results_directories_counts_once():
    run("SW", out="all/a")
    expected = run(["SW", "DE"], runs=3, out="all/b")
    run("GPSO", out="all/a/inside")
    for merged in btb.load("all/a", "all/b"), btb.load("all"):
        pd.testing.assert_frame_equal(merged.runs, expected.runs)
        pd.testing.assert_frame_equal(merged.visits, expected.visits)


def test_other_seeds_become_repeats():
    run("SW", out="all/a")
    run("SW", seed=1, out="all/b")
    merged = btb.load("all")
    assert merged.runs.repeat.tolist() == [1, 1, 2, 2]
    assert merged.plan["seed"] is None


def test_completed_run_replaces_a_failed_copy():
    def read_optimum(problem):
        problem(problem.optimum.x)

    run(read_optimum, runs=3, out="refused")
    run(read_optimum, allow_oracle=True, out="allowed")
    merged = btb.load("refused", "allowed")
    assert merged.runs.set_index("instance").failure.notna().to_dict() == {1: 0, 2: 0, 3: 1}
    assert merged.runs.instance[list(merged.tracebacks)].tolist() == [3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": 5}, "budget"),
        ({"target": 0}, "target"),
        ({"side": 10}, "side"),
        ({"algorithms": {"SW": "DE"}}, "'SW'"),
    ],
)
def test_incompatible_directories_are_refused(change, message):
    run("SW", out="a")
    run(**{"algorithms": "SW"} | change, out="b")
    with pytest.raises(btb.InputError, match=message):
        btb.load("a", "b")


def test_merging_compares_the_data_files_that_each_directory_recorded():
    def read_start(problem):
        problem([float(Path("start.txt").read_text()), 0.0])

    for seed, start in enumerate(["1", "1", "2"]):
        Path("start.txt").write_text(start)
        run(read_start, seed=seed, out=f"seed-{seed}")
    assert len(btb.load("seed-0", "seed-1").runs) == 4
    with pytest.raises(btb.InputError, match=r"start\.txt"):
        btb.load("seed-2", "seed-0")


def test_allow_oracle_stays_with_its_algorithm():
    algorithms = {"honest": lambda p: p([0.0, 0.0]), "oracle": lambda p: p(p.optimum.x)}
    run({"honest": algorithms["honest"]}, out="a")
    run({"oracle": algorithms["oracle"], "SW": "SW"}, allow_oracle=True, out="a")
    run(algorithms, out="a")
    run({"oracle": algorithms["oracle"]}, seed=1, out="b")
    merged = btb.load("b", "a")
    flags = {cell.algorithm: cell.allow_oracle for cell in merged.cells}
    assert flags == {"honest": False, "oracle": True, "SW": False}
    assert merged.plan["allow_oracle"] is True
    assert merged.select_runs(["honest", "SW"]).plan["allow_oracle"] is False


def test_directories_named_like_those_of_an_fdc_study():
    run("DE", out="all/budget-300")
    assert len(btb.load("all").runs) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"algorithms": {"SW": btb.SW(tries=3)}},
        {"functions": btb.FunctionClass("cone", [btb.Basin(-2, 1)])},
    ],
)
def test_sweeps_of_different_definitions_are_refused(change):
    plan = {"algorithms": "SW", "functions": btb.FunctionClass("cone", [btb.Basin(-1, 1)])}
    run(**plan, sweep={"walkers": 2, "condition": 2}, out="a")
    run(**plan, sweep={"walkers": 3, "condition": 3}, out="b")
    run(**plan | change, sweep={"walkers": 3, "condition": 3}, out="changed")
    assert len(btb.load("a", "b").cells) == 2
    with pytest.raises(btb.InputError, match="cannot be merged"):
        btb.load("a", "changed")


def test_results_and_logs_with_another_side_merge():
    run("SW", out="all/runs")
    log_run("all", side=10)
    merged = btb.load("all")
    assert merged.runs.algorithm.tolist() == ["SW", "SW", "DE"]
    assert merged.runs.side.tolist() == [100, 100, 10]
    assert (len(merged.cells), merged.factors) == (2, ())


def test_script_run_twice_is_refused_unless_both_directories_are_listed():
    log_run("logs/trial", budget=10)
    log_run("logs/final", budget=50)
    with pytest.raises(btb.InputError, match=r"final.*trial"):
        btb.load("logs")
    merged = btb.load("logs/trial", "logs/final").runs
    assert merged[["repeat", "evaluations"]].to_numpy().tolist() == [[1, 10], [2, 50]]


def test_export_beside_its_results_is_refused():
    btb.export(run("SW", out="all/results"), "coco", "all/logs")
    with pytest.raises(btb.InputError, match="twice"):
        btb.load("all")


def test_interrupted_run_is_counted_and_left_out():
    with pytest.raises(KeyboardInterrupt), btb.Analyzer(root="logs", algorithm_name="A") as logger:
        for instance in 1, 2:
            problem = btb.problem("F1", instance, 2)
            problem.attach_logger(logger)
            problem([1.0, 1.0])
        raise KeyboardInterrupt
    with pytest.warns(UserWarning, match="1 interrupted run"):
        results = btb.load("logs")
    assert (results.runs.instance.tolist(), results.interrupted_count) == ([1], 1)


@pytest.mark.parametrize("path", [".", "missing"])
def test_path_without_runs_is_refused(path):
    with pytest.raises(btb.InputError) as error:
        btb.load(path)
    assert error.value.parameter == "directories"


@pytest.fixture(scope="module")
def swept():
    algorithms = {"SW": "SW", "DE": "DE", "broken": lambda problem: 1 / 0}
    sweep = {"SW.walkers": [5, 3], "budget": ["20D", "50D"]}
    return run(algorithms, functions=["F1", "F2"], dimensions=[2, 3], budget=None, sweep=sweep)


def test_selection_follows_the_given_order(swept):
    subset = swept.select_runs(["broken", "DE"], ["F2", "F1"], 3, budget="50D")
    assert [(cell.algorithm, cell.function, cell.budget) for cell in subset.cells] == [
        (algorithm, function, 150) for algorithm in ("broken", "DE") for function in ("F2", "F1")
    ]
    assert list(subset.tracebacks) == [0, 1, 2, 3]
    for row_index, row in subset.runs.iloc[4:].iterrows():
        assert subset.traces[row_index]["f"][-1] == row.best_f
        landscape = btb.landscape(row.function, row.instance, 3)
        assert landscape(subset.best_points[row_index]) == row.best_f


def test_selecting_a_level_keeps_cells_without_the_factor(swept):
    subset = swept.select_runs(instances=2, **{"SW.walkers": 3})
    labels = {cell.algorithm_label for cell in subset.cells}
    assert labels == {"SW(walkers=3)", "DE", "broken"}
    assert (subset.runs.instance == 2).all()


def test_algorithms_can_be_relabelled(swept):
    subset = swept.select_runs({"DE": "Evolution", "SW": "Walkers"}, "F1", 2, budget=40)
    assert subset.runs.algorithm.unique().tolist() == ["Evolution", "Walkers"]
    assert list(subset.plan["algorithms"]) == [
        "Evolution",
        "Walkers(walkers=5)",
        "Walkers(walkers=3)",
    ]
    assert subset.summary().algorithm.unique().tolist() == ["Evolution", "Walkers"]
    assert "DE" in swept.runs.algorithm.tolist()


@pytest.mark.parametrize(
    "criterion",
    [
        {"algorithms": "PSO"},
        {"algorithms": {"SW": "same", "DE": "same"}},
        {"functions": []},
        {"dimensions": 4},
        {"instances": [1, 9]},
        {"budget": "7D"},
        {"gap": 1},
    ],
)
def test_invalid_selection_is_rejected(swept, criterion):
    with pytest.raises(btb.InputError) as error:
        swept.select_runs(**criterion)
    assert [error.value.parameter] == list(criterion)


def test_visits_account_for_every_evaluation(swept):
    subset = swept.select_runs(["DE", "SW"])
    key_names = ["algorithm", "function", "dimension", *subset.factors, "instance", "repeat"]
    visits = subset.visits.groupby(key_names, sort=False, dropna=False)
    assert visits.evaluation_count.sum().tolist() == subset.runs.evaluations.tolist()
    assert np.array_equal(visits.best_error.min(), subset.runs.error)

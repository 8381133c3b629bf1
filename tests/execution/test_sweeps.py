import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite._recording.budgets import parse_budget

CLASS_TEXT = """
[parameters]
gap = 1

[[children]]
depth = -10
radius = 5

[[children]]
depth = "-10 * (1 + gap)"
radius = 5
"""
run = functools.partial(btb.run, functions="twin.toml", dimensions=2, runs=2, workers=1, quiet=True)


@pytest.fixture(autouse=True)
def class_file(in_empty_directory):
    Path("twin.toml").write_text(CLASS_TEXT)


def sample_normally(problem, budget, seed, scale=10.0, offset=0.0):
    problem(offset + scale * np.random.default_rng(seed).normal(size=(budget, 2)))


def test_every_cell_equals_the_same_configuration_alone():
    sweep = {"gap": [1, 0.01], "SW.walkers": [3, 7], "scale": [20.0, 8.0], "budget": ["50D", 170]}
    results = run(["SW", sample_normally], sweep=sweep)
    assert results.factors == ("gap", "SW.walkers", "scale", "budget")
    assert len(results.cells) == len(results.summary()) == 16
    metric_names = results.runs.columns[results.runs.columns.get_loc("instance") :]
    for cell_index, cell in enumerate(results.cells):
        if cell.algorithm == "SW":
            optimiser = btb.SW(walkers=cell.factors["SW.walkers"])
        else:
            optimiser = functools.partial(sample_normally, scale=cell.factors["scale"])
        alone = run(
            optimiser, functions=f"twin.toml(gap={cell.factors['gap']})", budget=cell.budget
        )
        swept = results.select_rows(np.flatnonzero(results.cell_indices == cell_index))
        pd.testing.assert_frame_equal(swept.runs[metric_names], alone.runs[metric_names])
        assert swept.runs.gap.tolist() == [cell.factors["gap"]] * 2
        assert np.array_equal(swept.traces.flatten(), alone.traces.flatten())
    assert results.runs.function.unique().tolist() == ["twin"]
    assert (results.runs.groupby("instance").seed.nunique() == 1).all()


def test_cell_without_the_factor_runs_once():
    runs = run(
        ["SW", "DE"],
        functions=["F1", "bbob:1"],
        budget=30,
        runs=1,
        sweep={"rotated": [False, True], "walkers": [3, 4]},
    ).runs
    counts = runs.groupby(["algorithm", "function"], sort=False).size()
    assert counts.tolist() == [4, 2, 2, 1]
    assert runs.walkers.isna().tolist() == (runs.algorithm == "DE").tolist()
    assert (runs.walkers.dtype, runs.rotated.dtype) == ("Int64", "boolean")


def test_extended_sweep_equals_one_plan():
    run("SW", budget=60, sweep={"gap": [1], "step": [1]}, out="extended")
    sweep = {"step": [1.0, 0.5], "gap": [1.0, 0.1], "budget": [60, 30]}
    extended, expected = run("SW", sweep=sweep, out="extended").runs, run("SW", sweep=sweep).runs
    key_names = ["gap", "step", "budget", "instance"]
    pd.testing.assert_frame_equal(
        extended.set_index(key_names).sort_index(), expected.set_index(key_names).sort_index()
    )


def test_new_level_of_a_changed_class_is_refused():
    run("DE", budget=30, sweep={"gap": [1]}, out="out")
    Path("twin.toml").write_text(CLASS_TEXT.replace("radius = 5", "radius = 4"))
    with pytest.raises(btb.InputError) as error:
        run("DE", budget=30, sweep={"gap": [0.5]}, out="out")
    assert error.value.parameter == "functions"


def test_new_level_of_a_changed_optimiser_is_refused():
    run(sample_normally, budget=30, sweep={"scale": [10]}, out="out")
    with pytest.raises(btb.InputError) as error:
        run(
            functools.partial(sample_normally, offset=1),
            budget=30,
            sweep={"scale": [20]},
            out="out",
        )
    assert error.value.parameter == "algorithms"
    assert len(run(sample_normally, budget=30, sweep={"scale": [20]}, out="out").cells) == 2


def test_logged_metric_does_not_replace_a_factor():
    def log_gap(problem):
        problem([1.0, 2.0])
        problem.log_metric("gap", 7)

    runs = run(log_gap, runs=1, sweep={"gap": [0.5]}).runs
    assert runs[["gap", "gap_metric"]].to_numpy().tolist() == [[0.5, 7]]


@pytest.mark.parametrize("log_format", ["ioh", "coco"])
def test_export_does_not_pool_levels(log_format):
    results = run("SW", sweep={"gap": [1, 0.1], "walkers": [3, 4], "budget": [40, 60]})
    btb.export(results, log_format, "logs")
    assert btb.load("logs").summary().runs.tolist() == [2] * 8


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"sweep": {"gapp": [1]}}, "sweep"),
        ({"sweep": {"DE.walkers": [1]}}, "sweep"),
        ({"sweep": {"dimension": [2]}}, "sweep"),
        ({"sweep": {"offset": [0.5]}}, "sweep"),
        ({"sweep": {"side": [50]}}, "sweep"),
        ({"sweep": {"walkers": [2], "SW.walkers": [3]}}, "sweep"),
        ({"sweep": {"gap": [2]}, "functions": "twin.toml(gap=3)"}, "sweep"),
        ({"sweep": {"gap": []}}, "sweep"),
        ({"sweep": {"gap": [1, 1.0]}}, "sweep"),
        ({"sweep": {"gap": [float("nan")]}}, "sweep"),
        ({"sweep": {"gap": itertools.count()}}, "sweep"),
        ({"sweep": {"gap": range(1, 1000), "walkers": range(1, 1000)}}, "sweep"),
        ({"sweep": ["gap"]}, "sweep"),
        ({"sweep": {"walkers": [5, 0]}}, "walkers"),
        ({"sweep": {"condition": [1, 0.5]}}, "condition"),
        ({"sweep": {"budget": [100, "50D"]}}, "budget"),
        ({"sweep": {"budget": [100]}, "budget": 100}, "budget"),
    ],
)
def test_invalid_sweep_is_rejected_before_any_run(arguments, parameter):
    with pytest.raises(btb.InputError) as error:
        run(["SW", sample_normally], **arguments, out="out")
    assert error.value.parameter == parameter
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (50, 50),
        (1e3, 1000),
        ("1e3", 1000),
        ("10_000", 10_000),
        (" 100 d", 3000),
        ("100*n", 3000),
        ("0.1D", 3),
        ("1.5e2D", 4500),
    ],
)
def test_budget_is_parsed(budget, expected):
    assert parse_budget(budget, 30) == expected


@pytest.mark.parametrize(
    "budget", [0, 2.5, True, None, "D", "1,000", "1.000", "-5D", "1e9D", "1e999"]
)
def test_invalid_budget_is_rejected(budget):
    with pytest.raises(btb.InputError) as error:
        parse_budget(budget, 30, "budgets")
    assert error.value.parameter == "budgets"


def test_like_repeats_a_sweep_with_another_algorithm(cli, monkeypatch):
    monkeypatch.setattr(btb.Results, "report", lambda _, path: path)
    options = (
        "--functions twin.toml --dimensions 2,3 --instances 2,5 --repeats 2 --seed 4 --side 10"
    )
    factors = "--sweep gap=1,1e-2 --sweep rotated=true --sweep budget=10D,20D"
    command = f"run --workers 1 {options} {factors}".split()
    assert (
        cli(*command, "--algorithms", "SW", "--sweep", "walkers=2,3", "--out", "theirs").returncode
        == 0
    )
    assert cli(*command, "--algorithms", "DE", "--out", "expected").returncode == 0
    Path("twin.toml").unlink()
    assert cli(*"run --like theirs --algorithms DE --workers 1 --out mine".split()).returncode == 0
    assert Path("mine/runs.csv").read_text() == Path("expected/runs.csv").read_text()
    assert len(btb.load("theirs", "mine").cells) == 24
    assert "--seed" in cli(*"run --like theirs --seed 0".split()).stderr

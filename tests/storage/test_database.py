"""Extending an output directory, and the changes that it refuses."""

import contextlib
import functools
import sqlite3
from pathlib import Path

import ioh
import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite._execution.plan import create_plan
from btb_suite._execution.pool import ExecutionOptions
from btb_suite._execution.session import Session

run = functools.partial(
    btb.run, functions="F1", dimensions=2, runs=2, budget=300, workers=1, out="out", quiet=True
)

SOURCE = '''
import numpy as np

SCALE = 10
TABLE = np.arange(3.0)

def sample_point(rng):
    return rng.uniform(-SCALE, SCALE, 2) + TABLE[1]

class Mine:
    tries = 20

    def __init__(self, shift=0.0):
        self.shift = shift

    def __call__(self, problem, seed):
        """Random search."""
        rng = np.random.default_rng(seed)
        for _ in range(self.tries):
            problem(sample_point(rng) + self.shift)

mine = Mine()
'''


def define_algorithm(source):
    """Execute `source` as a notebook's cell would."""
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return {"mine": namespace["mine"]}


def create_class(depth):
    return btb.FunctionClass("twin", [btb.Basin(-1, 1), btb.Basin(depth, 1)])


def test_extended_directory_equals_one_plan():
    run("SW")
    run(["SW", "DE"], functions=["F1", "bbob:3"], dimensions=[3, 2])
    plan = {"algorithms": ["SW", "DE"], "functions": ["F1", "bbob:3"], "dimensions": [2, 3]}
    extended, expected = run(**plan, runs=3), run(**plan, runs=3, out="expected")
    assert Path("out/runs.csv").read_bytes() == Path("expected/runs.csv").read_bytes()
    for results in extended, btb.load("out"):
        pd.testing.assert_frame_equal(results.runs, expected.runs, check_exact=True)
        for name, arrays in expected.arrays.items():
            assert all(map(np.array_equal, results.arrays[name], arrays, strict=True))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 10", "SCALE = 11"),
        ("arange(3.0)", "arange(4.0)"),
        ("+ TABLE", "- TABLE"),
        ("tries = 20", "tries = 30"),
        ("= Mine()", "= Mine(0.5)"),
    ],
)
def test_changed_optimiser_is_refused(old, new):
    run(define_algorithm(SOURCE))
    table = Path("out/runs.csv").read_bytes()
    with pytest.raises(btb.InputError) as error:
        run(define_algorithm(SOURCE.replace(old, new)), runs=3)
    assert error.value.parameter == "algorithms"
    assert Path("out/runs.csv").read_bytes() == table
    assert len(run(define_algorithm(SOURCE), runs=3).runs) == 3


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"budget": 301}, "--budget 300"),
        ({"seed": 1}, "--seed 0"),
        ({"target": 0}, "--target 1e-10"),
        ({"side": 10}, "leave out --side"),
        ({"functions": create_class(-3)}, "rename"),
        ({"algorithms": {"SW": btb.SW(tries=3)}}, "new name"),
        ({"algorithms": {"SW": btb.DE()}}, "new name"),
    ],
)
def test_refusal_is_short_and_gives_the_remedy(change, remedy):
    plan = {"algorithms": "SW", "functions": create_class(-2)}
    run(**plan)
    with pytest.raises(btb.InputError, match=remedy) as error:
        run(**plan | change)
    assert [error.value.parameter] == list(change)
    assert len(str(error.value).splitlines()) <= 7
    assert len(run(**plan, runs=3).runs) == 3


def test_changed_ioh_function_is_refused():
    offsets = [0.0]
    ioh.wrap_problem(lambda x: float(np.sum(np.square(x))) + offsets[0], "shifted", lb=-5, ub=5)
    for run_count in 1, 2:
        assert len(run("DE", functions="ioh:shifted", runs=run_count).runs) == run_count
    offsets[0] = 1.0
    with pytest.raises(btb.InputError, match="has changed") as error:
        run("DE", functions="ioh:shifted", runs=3)
    assert error.value.parameter == "functions"


def test_exclusive_lock_of_another_program_is_an_error():
    run("DE")
    with (
        Session("out", ExecutionOptions(1), study="comparison") as session,
        contextlib.closing(sqlite3.connect("out/results.sqlite")) as other_connection,
    ):
        other_connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(OSError, match="has locked"):
            session.set_metadata("name", 1)
    assert len(btb.load("out").runs) == 2


def test_budget_remedy_is_a_multiple_of_several_dimensions():
    run("DE", dimensions=[2, 3, 4], budget="50D")
    with pytest.raises(btb.InputError, match="use --budget 50D") as error:
        run("DE", dimensions=[2, 3, 4], budget="60D")
    assert len(str(error.value).splitlines()) == 3


def test_other_study_is_refused():
    run("DE")
    with pytest.raises(btb.InputError, match="comparison"):
        btb.fdc("DE", "F1", 2, budgets=300, runs=1, workers=1, out="out")


@pytest.mark.parametrize("change", [{}, {"seed": 1}, {"budget": 200}])
def test_failed_runs_of_earlier_code_are_deleted(change):
    run({"mine": lambda problem: 1 / 0}, runs=3)
    assert run({"mine": "SW"}, runs=1, **change).runs.failure.isna().tolist() == [True]


def test_second_writer_is_refused():
    with Session("out", ExecutionOptions(1), study="comparison") as session:
        with pytest.raises(btb.InputError, match="another experiment"):
            run("SW")
        session.execute_plan(create_plan("DE", "F1", 2, runs=1, budget=10))
    assert len(btb.load("out").runs) == 1


@pytest.mark.parametrize("name", ["runs.csv", "report.html", "results.sqlite"])
def test_foreign_files_are_not_overwritten(name):
    content = "The output of another program. " * 9
    Path("out").mkdir()
    Path("out", name).write_text(content)
    with pytest.raises(btb.InputError, match=name):
        run("SW")
    assert Path("out", name).read_text() == content


def test_directory_name_with_uri_characters():
    run("DE", out="a b?mode=ro#%41")
    assert len(btb.load("a b?mode=ro#%41").runs) == 2


def test_newer_format_is_refused():
    run("SW")
    with contextlib.closing(sqlite3.connect("out/results.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(btb.InputError, match="newer"):
        btb.load("out")


def test_plan_describes_the_experiment():
    run("SW(walkers=7)", functions=create_class(-2), seed=3, side=10)
    results = btb.load("out")
    assert results.classes == {"twin": create_class(-2)}
    plan = results.plan
    assert (plan["seed"], plan["side"], plan["target"]) == (3, 10, 1e-10)
    assert (plan["budgets"], plan["instances"], plan["repeats"]) == ({2: [300]}, [1, 2], 1)
    assert plan["algorithms"]["SW(walkers=7)"].items() >= {"walkers": 7, "tries": 10}.items()
    assert btb.FunctionClass.from_dict(plan["functions"]["twin"]) == create_class(-2)
    assert plan["libraries"]["numpy"] == np.__version__

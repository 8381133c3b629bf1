"""The user's code reaches the workers, and a resume detects the edits that can affect a result."""

import functools
import importlib
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import btb_suite as btb
from btb_suite._execution.user_code import fingerprint
from btb_suite._execution.user_code.fingerprint import describe_changes
from btb_suite._execution.user_code.inspection import fingerprint_value, inspect_algorithm
from btb_suite.optimisers._spec import resolve_algorithm

run = functools.partial(btb.run, functions="F1", dimensions=2, runs=1, budget=999, quiet=True)

CALL_SOURCE = """
def call_problem(problem, count):
    for _ in range(count):
        problem([0.0, 0.0])
"""
SETTINGS = {"cfg.py": "N = $"}
# In each layout, `optimise` makes the number of calls that replaces the $.
LAYOUTS = {
    "dictionary that is modified": {
        "mine.py": "CFG = {'n': $, 'calls': 0}\n"
        "def optimise(p):\n CFG['calls'] += 1\n call_problem(p, CFG['n'])"
    },
    "global that is assigned": {
        "mine.py": "N = $\ndef optimise(p):\n global N\n call_problem(p, N)\n N = 0"
    },
    "namespace package": {
        "mine.py": "import lib.ops\ndef optimise(p): call_problem(p, lib.ops.n())",
        "lib/ops.py": "def n(): return $",
    },
    "getattr": SETTINGS
    | {"mine.py": "import cfg\ndef optimise(p): call_problem(p, getattr(cfg, 'n'.upper()))"},
    "module as an argument": SETTINGS
    | {"mine.py": "import cfg\ndef use(p, c): call_problem(p, c.N)\ndef optimise(p): use(p, cfg)"},
    "module that assigns its globals": {
        "mine.py": "import cfg\ndef optimise(p):\n cfg.prepare()\n call_problem(p, cfg.N)",
        "cfg.py": "N = 0\ndef prepare():\n global N\n N = $",
    },
    "function attribute": {
        "mine.py": "def optimise(p): call_problem(p, optimise.n)\noptimise.n = $"
    },
    "deferred import": SETTINGS
    | {
        "mine.py": "def optimise(p):\n import near\n call_problem(p, near.N)",
        "near.py": "from cfg import N",
    },
    "wrapper object": {
        "mine.py": "import functools\n"
        "class Wrapper:\n"
        " def __init__(self, n): functools.update_wrapper(self, call_problem); self.n = n\n"
        " def __call__(self, p): call_problem(p, self.n)\n"
        "optimise = Wrapper($)"
    },
    "lambdas on one line": {
        "mine.py": "A, B = lambda: 1, lambda: $\ndef optimise(p): call_problem(p, B())"
    },
    "dataclass with deferred annotations": {
        "mine.py": "import dataclasses, typing\n"
        "if typing.TYPE_CHECKING: import absent\n"
        "@dataclasses.dataclass\n"
        "class optimise:\n n: absent.Count = $\n"
        " def __call__(self, p: absent.Problem) -> absent.Result: call_problem(p, self.n)"
    },
    "enum, named tuple and cache": {
        "mine.py": "import enum, functools, typing\n"
        "class Size(enum.IntEnum):\n SMALL = $\n"
        "class Pair(typing.NamedTuple):\n n: int\n"
        "@functools.lru_cache(2)\ndef get(): return Pair(Size.SMALL)\n"
        "def optimise(p): call_problem(p, get().n)"
    },
    "class from exec": {
        "mine.py": "names = {'call_problem': call_problem}\n"
        "exec('class C:\\n def __call__(self, p): call_problem(p, $)', names)\n"
        "optimise = names['C']"
    },
    "own class that is pickled": {
        "mine.py": "import pickle\nclass Count:\n n = $\n"
        "def optimise(p): call_problem(p, pickle.loads(pickle.dumps(Count())).n)"
    },
    "package that imports itself": {
        "mine.py": "from lib.ops import Kind, count\n"
        "def optimise(p): call_problem(p, count(Kind()))",
        "lib/__init__.py": "",
        "lib/ops.py": "class Kind: pass\n"
        "def count(value):\n from .ops import Kind\n return $ * isinstance(value, Kind)",
    },
}
if sys.version_info >= (3, 15):
    LAYOUTS["lazy import"] = SETTINGS | {
        "mine.py": "lazy import cfg, absent\nlazy from math import floor\n"
        "def optimise(p): call_problem(p, floor(cfg.N) or absent.N)"
    }
# Only a run can discover these dependencies.
RUNTIME_LAYOUTS = {
    "data file": {
        "mine.py": "def optimise(p):\n"
        " with open('n.txt') as file: call_problem(p, int(file.read()))",
        "n.txt": "$",
    },
    "dynamic import": SETTINGS
    | {
        "mine.py": "import importlib\n"
        "def optimise(p): call_problem(p, importlib.import_module('cfg').N)"
    },
    "library": {
        "mine.py": "def optimise(p):\n import optlib\n call_problem(p, optlib.N)",
        "site-packages/optlib.py": "__version__ = '$'\nN = $",
    },
}


@pytest.fixture(autouse=True)
def isolated_modules(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    unload_modules()


def unload_modules():
    for name in "mine", "cfg", "near", "lib", "lib.ops", "optlib":
        sys.modules.pop(name, None)


def write_files(files, count, directory=".", comment=""):
    for name, text in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        prefix = comment * name.endswith(".py") + CALL_SOURCE * (name == "mine.py")
        path.write_text(prefix + text.replace("$", str(count)))


def import_optimiser(files, count, comment=""):
    write_files(files, count, comment=comment)
    unload_modules()
    sys.path[:0] = [str(Path.cwd()), str(Path("site-packages").absolute())]
    importlib.invalidate_caches()
    return {"mine": importlib.import_module("mine").optimise}


def read_definition(source):
    Path("mine.py").write_text(source)
    definition = inspect_algorithm(resolve_algorithm("mine.py:optimise")).definition
    return json.loads(json.dumps(definition))


@pytest.mark.parametrize("layout", LAYOUTS | RUNTIME_LAYOUTS)
def test_edit_is_refused_and_comment_is_accepted(layout):
    files, options = (LAYOUTS | RUNTIME_LAYOUTS)[layout], {"workers": 1, "out": "out"}
    # The counts differ after the part of the run that is replayed.
    run(import_optimiser(files, 500), **options)
    with pytest.raises(btb.InputError) as error:
        run(import_optimiser(files, 600), **options, runs=2)
    assert error.value.parameter == "algorithms"
    resumed = run(import_optimiser(files, 500, comment="# new\n"), **options, runs=2)
    assert resumed.runs.evaluations.tolist() == [500, 500]


def test_workers_run_each_files_own_modules_without_the_files():
    algorithms = []
    for count, files in enumerate(LAYOUTS.values(), 1):
        write_files(files, count, f"v{count}")
        algorithms.append(resolve_algorithm(f"v{count}=v{count}/mine.py:optimise"))
    for path in Path().glob("v*/**/mine.py"):
        path.unlink()
    runs = run(algorithms, workers=1).runs
    assert runs.failure.dropna().tolist() == []
    assert runs.evaluations.tolist() == list(range(1, len(LAYOUTS) + 1))


def test_worker_receives_what_was_set_after_the_import():
    algorithms = import_optimiser(LAYOUTS["namespace package"], 1)
    sys.modules["lib.ops"].n = lambda: 7
    assert run(algorithms, workers=2).runs.evaluations.tolist() == [7]


def test_worker_serves_a_module_attribute_that_is_looked_up_dynamically():
    source = (
        "import sys\nN = $\n"
        "def optimise(p): call_problem(p, getattr(sys.modules[__name__], 'N', 1))"
    )
    assert run(import_optimiser({"mine.py": source}, 4), workers=2).runs.evaluations.item() == 4


def test_class_of_the_main_script_can_be_pickled_in_a_worker():
    Path("script.py").write_text(
        CALL_SOURCE
        + LAYOUTS["own class that is pickled"]["mine.py"].replace("$", "3")
        + "\nimport btb_suite as btb"
        "\nassert btb.run(optimise, 'F1', 2, runs=1, workers=2).runs.evaluations.item() == 3"
    )
    subprocess.run([sys.executable, "script.py"], check=True, capture_output=True, timeout=300)


BASE_SOURCE = "def optimise(p):\n try:\n  a = p.a\n  b = p.b\n except KeyError:\n  pass\n"


@pytest.mark.parametrize(
    ("source", "is_changed"),
    [
        ("def optimise(p):\n try:\n  a = p.a\n except KeyError:\n  pass\n b = p.b\n", True),
        (BASE_SOURCE.replace("a = p.a\n  b = p.b", "a = (\np.a); b = p.b  # comment"), False),
        (BASE_SOURCE.replace("(p):", "(p: object) -> None:\n 'Docstring.'"), False),
        ("def unused(): pass\n" + BASE_SOURCE, False),
    ],
)
def test_fingerprint_depends_on_normalised_source(source, is_changed):
    assert (
        bool(describe_changes(read_definition(BASE_SOURCE), read_definition(source))) == is_changed
    )


def test_other_python_version_is_not_a_change():
    stored = read_definition(BASE_SOURCE) | {"python": "3.99"}
    stored["functions"]["the code of optimise"]["bytecode"] = "#other"
    assert describe_changes(stored, read_definition(BASE_SOURCE)) == []


def test_fingerprint_of_a_value_does_not_depend_on_the_python_version(monkeypatch):
    expected = fingerprint_value(unload_modules)
    monkeypatch.setattr(fingerprint, "sys", SimpleNamespace(version_info=(3, 99)))
    monkeypatch.setattr(fingerprint, "hash_bytecode", lambda code: "#other")
    assert fingerprint_value(unload_modules) == expected


def test_file_edited_after_its_import_is_not_taken_for_the_running_code():
    files = {"mine.py": "def optimise(p): call_problem(p, 500 + $)"}
    algorithms = import_optimiser(files, 1)
    write_files(files, 22)
    run(algorithms, workers=1, out="out")
    with pytest.raises(btb.InputError, match="the code of optimise"):
        run(import_optimiser(files, 22), workers=1, out="out")


def test_file_that_the_optimiser_writes_is_not_a_dependency():
    def use_scratch_file(problem):
        Path("scratch.txt").write_text(str(problem.meta_data.instance))
        problem([float(Path("scratch.txt").read_text()), 0.0])

    for run_count in 2, 3:
        assert len(run(use_scratch_file, runs=run_count, workers=1, out="out").runs) == run_count


def test_output_of_a_child_process_is_not_a_dependency():
    def use_external_program(problem):
        os.system(f"echo {problem.meta_data.instance} > point.txt")
        problem([float(Path("point.txt").read_text()), 0.0])

    assert run(use_external_program, runs=3, workers=1).runs.failure.isna().all()


def test_long_text_is_stored_only_as_a_digest():
    definition = read_definition("KEY = 'a-confidential-token'\ndef optimise(p): p(KEY)")
    assert "confidential" not in json.dumps(definition)


def test_file_that_changes_during_a_plan_is_detected():
    def read_step(problem):
        problem([float(Path("step.txt").read_text()), 0.0])
        os.system("echo 2 > step.txt")  # another process edits it

    Path("step.txt").write_text("1")
    with pytest.raises(btb.InputError, match=r"step\.txt"):
        run(read_step, runs=2, workers=1)


def test_replay_detects_a_change_that_the_fingerprint_misses(monkeypatch):
    def read_environment(problem):
        problem([float(os.getenv("START")), 0.0])

    monkeypatch.setenv("START", "1")
    run(read_environment, workers=2, out="out")
    monkeypatch.setenv("START", "2")
    with pytest.raises(btb.InputError, match="replay"):
        run(read_environment, runs=2, workers=2, out="out")


@pytest.mark.parametrize("function", ["F4", "F1(noise=1)", "bbob:3"])
def test_replay_accepts_an_unchanged_optimiser(function):
    def search_locally(problem):
        x = np.zeros(2)
        f = problem(x)
        while True:
            y = x + np.random.normal(0, 0.02, 2)
            if (g := problem(y)) < f:
                x, f = y, g
                problem.recommend(x)

    for run_count in 1, 2:
        results = run(search_locally, functions=function, runs=run_count, workers=1, out="out")
        assert results.summary().is_reproducible.item()


def test_bytecode_fingerprint_of_the_first_release_is_verified_by_a_complete_replay():
    files = {"mine.py": "def optimise(p): call_problem(p, $)"}
    run(import_optimiser(files, 500), workers=1, out="out")
    fingerprint = {"the code of optimise": "#4c78a3239b6a39e91575", "the optimiser": "optimise"}
    with closing(sqlite3.connect("out/results.sqlite")) as connection, connection:
        connection.execute("UPDATE algorithms SET value = ?", [json.dumps(fingerprint)])
    with pytest.raises(btb.InputError, match="replay"):
        run(import_optimiser(files, 600), runs=2, workers=1, out="out")
    assert len(run(import_optimiser(files, 500), runs=2, workers=1, out="out").runs) == 2

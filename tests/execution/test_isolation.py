"""A row depends only on its key and the seed, whatever the optimiser keeps between runs."""

import functools
import importlib.util
import itertools
import os
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest

import btb_suite as btb
from btb_suite._execution.processes import get_worker_environment
from btb_suite._execution.single_run import run_optimiser_once
from btb_suite._recording.evaluator import Evaluator

run = functools.partial(btb.run, functions="F1", dimensions=2, runs=3, budget=99, quiet=True)

# Each `count_calls()` returns 1 on its first call, and more if state survives from another run.
STATE_KINDS = {
    "global": "N = 0\ndef count_calls():\n global N\n N += 1\n return N",
    "new global": "def count_calls():\n global N\n try: N += 1\n"
    " except NameError: N = 1\n return N",
    "list": "A = []\ndef count_calls():\n A.append(1)\n return len(A)",
    "bound method": "A = []\nadd = A.append\ndef count_calls():\n add(1)\n return len(A)",
    "array": "import numpy\nA = numpy.zeros(1, int)\ndef count_calls():\n A[0] += 1\n return A[0]",
    "large array": "import numpy\nA = numpy.zeros((3, 100_000), int, order='F')\n"
    "B = numpy.ones(200_001, int)\n"
    "def count_calls():\n A[2, -1] += B[-1]\n B[-1] += 1\n return A.sum()",
    "library object": "import collections\nA = collections.UserList()\n"
    "def count_calls():\n A.append(1)\n return len(A)",
    "shared cell": "def create():\n n = 0\n def add():\n  nonlocal n\n  n += 1\n"
    " def get(): return n\n return add, get\n"
    "add, get = create()\ndef count_calls():\n add()\n return get()",
    "default": "def count_calls(a=[]):\n a.append(1)\n return len(a)",
    "class attribute": "class C:\n n = 0\ndef count_calls():\n C.n += 1\n return C.n",
    "new attribute": "def count_calls():\n count_calls.n = getattr(count_calls, 'n', 0) + 1\n"
    " return count_calls.n",
    "cache": "import functools\n@functools.cache\ndef f(): return []\n"
    "def count_calls():\n f().append(1)\n return len(f())",
    "module": "import counter\ndef count_calls():\n counter.N += 1\n return counter.N",
    "deferred import": "def count_calls():\n import counter\n counter.N += 1\n return counter.N",
    "dynamic import": "import importlib\ndef count_calls():\n"
    " module = importlib.import_module('other')\n module.N += 1\n return module.N",
}
OPTIMISER = "\ndef optimise(problem):\n for _ in range(count_calls()): problem([0.0, 0.0])"


@pytest.fixture
def import_directory(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in "counter", "other", "consuming":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize("kind", STATE_KINDS)
def test_each_run_starts_from_the_state_at_planning_time(kind, worker_count, import_directory):
    for name in "counter.py", "other.py":
        Path(name).write_text("N = 0")
    namespace = {}
    exec(STATE_KINDS[kind] + OPTIMISER, namespace)
    runs = run(namespace["optimise"], workers=worker_count).runs
    assert runs.evaluations.tolist() == [1, 1, 1], runs.failure.tolist()
    assert namespace["count_calls"]() == 1


def test_iterator_that_cannot_be_restored_is_rejected():
    counter = itertools.count()
    with pytest.raises(btb.InputError, match="iterator") as error:
        run(lambda problem: problem([next(counter), 0]), workers=1)
    assert error.value.parameter == "algorithms"


def test_library_import_does_not_affect_random_streams(import_directory, monkeypatch):
    Path("site-packages").mkdir()
    Path("site-packages/consuming.py").write_text(
        "import random, numpy as np\nnp.random.default_rng(); np.random.seed(1); random.random()"
    )
    monkeypatch.syspath_prepend(Path("site-packages").absolute())

    def sample_point(problem, library):
        import random

        __import__(library)
        problem(np.random.default_rng().random(2) + np.random.random() + random.random())

    with_import, without_import = (
        run(functools.partial(sample_point, library=library), workers=1).runs.best_f.tolist()
        for library in ("consuming", "math")
    )
    assert with_import == without_import


def test_state_of_a_library_does_not_survive_between_calls():
    def patch_library(problem):
        problem.log_metric("was_patched", hasattr(np, "is_patched"))
        np.is_patched = True
        problem([0.0, 0.0])

    for _ in range(2):
        assert not run(patch_library, runs=1, timeout=60).runs.was_patched.item()


@pytest.mark.parametrize("worker_count", [1, 2])
def test_replay_detects_an_unseeded_generator(worker_count):
    def use_system_entropy(problem):
        problem([0.0, 0.0])
        problem([1e6 + int.from_bytes(os.urandom(6)), 0.0])  # not an improvement

    algorithms = {"unseeded": use_system_entropy, "seeded": lambda p: p(np.random.rand(200, 2))}
    summary = run(algorithms, budget=200, workers=worker_count).summary()
    assert summary.is_reproducible.tolist() == [False, True]


def test_run_optimiser_once_equals_the_runners_row():
    def sample_points(problem, budget):
        problem(np.random.uniform(-50, 50, (2 * budget, 2)))

    row = run(sample_points, runs=1, workers=1).runs.iloc[0]
    evaluator = Evaluator(btb.landscape("F1", 1, 2), 99)
    run_optimiser_once(sample_points, evaluator, int(row.seed))
    assert evaluator.recorder.best_f == row.best_f
    with pytest.raises(ZeroDivisionError):
        run_optimiser_once(lambda problem: 1 / 0, evaluator, 1)


def test_large_array_is_not_copied_for_each_run():
    table = np.arange(2_000_000.0)

    def read_table(problem):
        problem.log_metric("allocated_bytes", tracemalloc.get_traced_memory()[0])
        problem(table[-2:])

    run(read_table, runs=1, workers=1)  # loads the modules
    tracemalloc.start()
    try:
        results = run(read_table, workers=1)
    finally:
        tracemalloc.stop()
    assert results.best_points[2].tolist() == table[-2:].tolist()
    assert results.runs.allocated_bytes.max() < table.nbytes / 4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("worker_count", [1, 2])
def test_error_handling_is_reset_for_each_run(worker_count):
    def divide_by_zero(problem):
        np.ones(1) / 0
        np.seterr(all="raise")
        warnings.simplefilter("error")
        problem([0.0, 0.0])

    with np.errstate(divide="raise"), warnings.catch_warnings(action="error", category=Warning):
        settings = np.geterr(), list(warnings.filters)
        assert run(divide_by_zero, workers=worker_count).runs.failure.isna().all()
        assert (np.geterr(), warnings.filters) == settings


@pytest.mark.skipif(not sys.flags.hash_randomization, reason="this process has the workers' seed")
def test_dependence_on_the_hash_seed_is_detected_in_the_calling_process():
    def visit_set(problem, convert):
        for key in {convert(number) for number in range(40)}:
            problem([float(key), 0.0])

    by_text, by_number = (functools.partial(visit_set, convert=c) for c in (str, int))
    with pytest.warns(UserWarning, match="PYTHONHASHSEED"):
        summary = run({"text": by_text, "number": by_number}, workers=1).summary()
    assert summary.is_reproducible.tolist() == [False, True]


def test_workers_ignore_the_callers_hash_seed(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    assert get_worker_environment()["PYTHONHASHSEED"] == "0"


THREAD_SCRIPT = """
import importlib, threadpoolctl, btb_suite as btb

def count_threads(problem):
    importlib.import_module("sklearn")  # loads an OpenMP library
    counts = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
    problem.log_metric("thread_count", max(counts))
    problem([0.0, 0.0])

assert btb.run(count_threads, "F1", 2, runs=1, workers=1).runs.thread_count.item() == 1
assert max(library["num_threads"] for library in threadpoolctl.threadpool_info()) > 1
"""


@pytest.mark.skipif((os.process_cpu_count() or 1) < 2, reason="libraries have one thread anyway")
def test_library_that_a_run_imports_is_limited_to_one_thread():
    if importlib.util.find_spec("sklearn") is None:
        pytest.skip("scikit-learn is not installed")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", THREAD_SCRIPT], check=True, env=environment, timeout=300)

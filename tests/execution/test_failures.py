"""An optimiser's failure costs one run, and every run ends at its budget."""

import functools
import os
import queue
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np
import pytest

import btb_suite as btb

run = functools.partial(btb.run, functions="F1", dimensions=2, runs=4, budget=50, quiet=True)

FAILING_SOURCE = """
import os

def fail_if_broken(problem):
    if problem.meta_data.instance == 2 and os.path.exists("broken"):
        raise KeyError("missing")
    problem.log_metric("was_broken", os.path.exists("broken"))
    problem([0.0, 0.0])
"""


def test_each_kind_of_failure_costs_one_run():
    def fail_by_instance(problem):
        instance = problem.meta_data.instance
        problem([0.0, 0.0])
        if instance == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        if instance == 4:
            time.sleep(600)
        if instance == 6:
            raise SystemExit(3)
        if instance == 7:
            problem([0.0])

    results = run(fail_by_instance, runs=8, workers=1, timeout=3)
    causes = results.runs.set_index("instance").failure.dropna()
    assert causes.index.tolist() == [2, 4, 6, 7]
    assert "signal 9" in causes[2]
    assert "timeout=3" in causes[4]
    assert causes[6] == "SystemExit: 3"
    assert "shape" in causes[7]
    assert "problem([0.0])" in results.tracebacks[6]
    assert results.runs.success.isna().sum() == results.summary().failures.item() == 4


def test_run_is_retried_once_after_an_external_signal():
    def terminate_once(problem):
        if not Path("terminated").exists():
            Path("terminated").touch()
            os.kill(os.getpid(), signal.SIGTERM)
        problem([0.0, 0.0])

    assert run(terminate_once, runs=1, workers=2).runs.failure.isna().all()


def test_rerun_retries_only_failed_runs(cli):
    Path("mine.py").write_text(FAILING_SOURCE)
    Path("broken").touch()
    command = "run --algorithms mine.py:fail_if_broken --functions F1 --dimensions 2 --runs 3"
    process = cli(*command.split())
    assert process.returncode == 1
    assert "KeyError: 'missing'" in process.stdout
    assert "in fail_if_broken" in Path("results/report.html").read_text("utf-8")
    Path("broken").unlink()
    assert cli(*command.split()).returncode == 0
    assert btb.load("results").runs.was_broken.tolist() == [True, False, True]


def test_optimiser_that_evaluates_nothing_fails():
    assert "without calling" in run(lambda problem: None, workers=1).runs.failure[0]


def test_problem_raises_in_a_forked_process():
    def evaluate_in_child(problem):
        if not (child_pid := os.fork()):
            try:
                problem([0.0, 0.0])
            except RuntimeError:
                os._exit(7)
            os._exit(0)
        problem([float(os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]))] * 2)

    assert run(evaluate_in_child, workers=2, runs=1).best_points[0].tolist() == [7, 7]


def test_unpicklable_optimiser_is_rejected():
    lock = threading.Lock()
    with pytest.raises(btb.InputError, match="'locked' cannot be sent") as error:
        run({"locked": lambda problem: lock}, workers=2)
    assert error.value.parameter == "algorithms"


def sample_point():
    return np.random.uniform(-50, 50, 2)


def evaluate_or_ignore(problem):
    try:
        return problem(sample_point())
    except:  # noqa: E722
        return np.inf


def use_bare_except(problem):
    while True:
        try:
            problem(sample_point())
        except:  # noqa: E722
            continue


def use_nested_bare_excepts(problem):
    while True:
        try:
            while True:
                evaluate_or_ignore(problem)
        except:  # noqa: E722
            pass


def use_thread_pool(problem):
    with ThreadPool(2) as pool:
        while True:
            pool.map(problem, [sample_point() for _ in range(20)])


def use_bare_except_in_threads(problem):
    with ThreadPoolExecutor(2) as executor:
        while True:
            list(executor.map(evaluate_or_ignore, [problem] * 8))


def wait_for_dead_thread(problem):
    values = queue.SimpleQueue()

    def produce_values():
        try:
            while True:
                values.put(problem(sample_point()))
        except BaseException:
            return

    threading.Thread(target=produce_values).start()
    while True:
        values.get()


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize(
    "optimiser",
    [
        use_bare_except,
        use_nested_bare_excepts,
        use_thread_pool,
        use_bare_except_in_threads,
        wait_for_dead_thread,
    ],
)
def test_run_ends_at_its_budget(optimiser, worker_count):
    runs = run(optimiser, runs=2, workers=worker_count).runs
    assert runs.failure.isna().all()
    assert runs.evaluations.tolist() == [50, 50]

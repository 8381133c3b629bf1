"""Runs on other executors, whose own errors are never stored as an optimiser's failure."""

import functools
import importlib
import os
import pickle
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

import dask
import distributed
import numpy as np
import pytest
from counting import assert_matches_count

import btb_suite as btb
from btb_suite._execution import processes
from btb_suite._execution.single_run import ExecutionError
from btb_suite._jit.kernel import CompilationError
from btb_suite._recording.evaluator import Evaluator

run = functools.partial(btb.run, functions="F1", dimensions=2, budget=500, quiet=True)


def create_points(seed):
    return np.random.default_rng(seed).uniform(-30, 30, (500, 2))


def evaluate_points(problem, seed):
    problem.log_metric("point_count", 500)
    problem(create_points(seed))


@pytest.fixture
def cluster():
    # Without its scheduler, the cluster closes only after this timeout.
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=Path.cwd(),
        ) as local_cluster,
    ):
        yield local_cluster


def test_visits_and_metrics_over_dask_equal_a_plain_count(cluster):
    results = run(evaluate_points, runs=3, scheduler=cluster.scheduler_address)
    assert results.runs.point_count.tolist() == [500] * 3
    assert results.summary().is_reproducible.item()
    for _, row in results.runs.iterrows():
        visits = results.visits[results.visits.instance == row.instance]
        land = btb.landscape("F1", row.instance, 2)
        assert_matches_count(row, land, create_points(row.seed), visits=visits)


def test_lost_scheduler_stops_the_plan_without_failed_runs(cluster):
    def evaluate_with_delay(problem):
        if problem.meta_data.instance == 5:
            Path("started").touch()
        time.sleep(0.05)
        problem([0.0, 0.0])

    def close_scheduler():
        deadline = time.monotonic() + 120
        while not Path("started").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        cluster.sync(cluster.scheduler.close)

    thread = threading.Thread(target=close_scheduler)
    thread.start()
    with pytest.raises(ExecutionError, match="the same command resumes"):
        run(evaluate_with_delay, runs=200, scheduler=cluster.scheduler_address, out="out")
    thread.join()
    runs = btb.load("out").runs
    assert 0 < len(runs) < 200
    assert runs.failure.isna().all()


@pytest.mark.parametrize("error_type", [CancelledError, RuntimeError])
def test_executor_error_is_raised_and_the_plan_resumes(error_type):
    def raise_error():
        raise error_type

    class FailingExecutor(ThreadPoolExecutor):
        submit_count = 0

        def submit(self, *arguments):
            self.submit_count += 1
            return super().submit(*arguments if self.submit_count < 3 else [raise_error])

    with FailingExecutor(1) as executor, pytest.raises(ExecutionError):
        run(evaluate_points, runs=6, executor=executor, out="out")
    assert btb.load("out").runs.failure.isna().tolist() == [True, True]
    assert run(evaluate_points, runs=6, out="out", workers=1).runs.failure.isna().sum() == 6


@pytest.mark.parametrize("method_name", ["evaluate_batch", "create_record"])
def test_kernel_that_fails_to_compile_is_not_a_failed_run(method_name, monkeypatch):
    def fail_compilation(*arguments):
        raise CompilationError("no compiler")

    monkeypatch.setattr(Evaluator, method_name, fail_compilation)
    with pytest.raises(ExecutionError, match="no compiler"):
        run(evaluate_points, runs=1, workers=1)


def test_library_that_a_worker_lacks_is_not_a_failed_run(monkeypatch):
    library = type(sys)("absent_library")
    library.__file__ = "site-packages/absent_library.py"
    monkeypatch.setitem(sys.modules, library.__name__, library)
    with pytest.raises(ExecutionError, match="absent_library"):
        run(lambda problem: library.minimise(problem), runs=1, workers=2)


def test_spawned_workers_give_the_same_rows(monkeypatch):
    expected = run(evaluate_points, runs=2, workers=1).runs
    monkeypatch.setattr(processes, "_HAS_FORK_SERVER", False)
    monkeypatch.setattr(processes, "_server", None)
    assert run(evaluate_points, runs=2, workers=1, timeout=60).runs.equals(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a fork server")
def test_fork_server_is_restarted_after_it_has_ended():
    server = processes.start_fork_server()
    server.process.kill()
    server.process.wait()
    assert run(evaluate_points, runs=1, workers=2).runs.failure.isna().all()


def test_later_call_sees_the_current_directory_environment_and_modules(monkeypatch, tmp_path):
    def read_settings(problem):
        problem([importlib.import_module("settings").VALUE, float(os.environ["VALUE"])])
        problem.log_metric("file_value", int(Path("value.txt").read_text()))

    for value in 1, 2:
        (directory := tmp_path / str(value)).mkdir()
        (directory / "settings.py").write_text(f"VALUE = {value}")
        (directory / "value.txt").write_text(str(value))
        monkeypatch.chdir(directory)
        monkeypatch.syspath_prepend(directory)
        monkeypatch.setenv("VALUE", str(value))
        results = run(read_settings, runs=1, workers=2)
        assert [*results.best_points[0], results.runs.file_value.item()] == [value] * 3


def test_worker_receives_an_algorithm_once(monkeypatch):
    sent_payloads = []

    def record_message(message, file):
        sent_payloads.append(getattr(message, "algorithm_payload", None))
        file.write(pickle.dumps(message))

    monkeypatch.setattr(pickle, "dump", record_message)
    run(evaluate_points, runs=8, workers=1, timeout=60)
    assert len(sent_payloads) > 3
    assert len(list(filter(None, sent_payloads))) == 1

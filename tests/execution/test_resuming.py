"""One plan, run in real processes that are then interrupted, always ends in the same runs.csv."""

import contextlib
import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

import btb_suite as btb

SOURCE = """
import time
import numpy as np

def sample_slowly(problem):
    time.sleep(0.02)
    while True:
        problem(np.random.uniform(-50, 50, (64, 5)))
"""
PLAN = "run --algorithms mine.py:sample_slowly,SW --functions F1 --sweep condition=1,10"
OPTIONS = "--dimensions 5 --runs 40 --budget 400D"
PLAN_ARGUMENTS = {"runs": 40, "budget": 2000, "sweep": {"condition": [1, 10]}}
RUN_COUNT = 160


@contextlib.contextmanager
def start_module(*arguments, **options):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *arguments], **streams | options) as process:
        try:
            yield process
        finally:
            process.kill()


def start_experiment(*arguments, **options):
    Path("mine.py").write_text(SOURCE)
    return start_module("btb_suite", *PLAN.split(), *OPTIONS.split(), *arguments, **options)


def count_saved_runs():
    try:
        with contextlib.closing(
            sqlite3.connect("file:results/results.sqlite?mode=rw", uri=True)
        ) as database:
            return database.execute("SELECT count(*) FROM runs").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    namespace = {}
    exec(SOURCE, namespace)
    out = tmp_path_factory.mktemp("one worker")
    results = btb.run(
        [namespace["sample_slowly"], "SW"], "F1", 5, **PLAN_ARGUMENTS, workers=1, out=out
    )
    assert len(results.runs) == RUN_COUNT
    assert not results.tracebacks
    return (out / "runs.csv").read_text()


def assert_resumes(expected):
    algorithms = ["mine.py:sample_slowly", "SW"]
    btb.run(algorithms, "F1", 5, **PLAN_ARGUMENTS, workers=1, out="results")
    assert Path("results/runs.csv").read_text() == expected


def test_resuming_after_signals_gives_the_same_rows(expected):
    generator, previous_count = random.Random(1), 0
    for signal_number in signal.SIGKILL, signal.SIGINT:
        with start_experiment(
            "--workers", "2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as process:
            wait_until(lambda count=previous_count: count_saved_runs() > count, process)
            observed_count = count_saved_runs()
            time.sleep(generator.uniform(0, 0.1))
            process.send_signal(signal_number)
            assert process.wait(60) == (130 if signal_number == signal.SIGINT else -signal_number)
        previous_count = len(btb.load("results").runs)
        assert observed_count <= previous_count < RUN_COUNT
    assert_resumes(expected)


def test_resuming_after_a_full_disk_gives_the_same_rows(expected):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    with start_experiment(preexec_fn=limit_file_size, stderr=subprocess.PIPE, text=True) as process:
        message = process.communicate(timeout=300)[1]
    assert process.returncode == 2
    assert "the same command resumes" in message
    assert "Traceback" not in message
    assert 0 < len(btb.load("results").runs) < RUN_COUNT
    assert_resumes(expected)


def test_dask_gives_the_same_rows_after_losing_a_worker(expected):
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    dask_options = *loopback, "--scheduler-file", str(Path("scheduler.json").absolute())
    Path("elsewhere").mkdir()
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(
            start_module("dask", "scheduler", *dask_options, "--port", "0")
        )
        scheduler_path = Path("scheduler.json")
        wait_until(
            lambda: scheduler_path.exists() and scheduler_path.read_text().endswith("}"), scheduler
        )
        worker = "dask", "worker", *dask_options, "--nthreads", "1", "--no-nanny"
        workers = [stack.enter_context(start_module(*worker, cwd="elsewhere")) for _ in range(2)]
        process = stack.enter_context(
            start_experiment("--scheduler", json.loads(scheduler_path.read_text())["address"])
        )
        wait_until(lambda: count_saved_runs() >= 10, process)
        os.kill(workers[0].pid, signal.SIGKILL)
        assert count_saved_runs() < RUN_COUNT
        assert process.wait(300) == 0
    assert Path("results/runs.csv").read_text() == expected

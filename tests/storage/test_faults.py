"""A kill, a failed write or a truncation ends in complete runs or a named error."""

import contextlib
import errno
import fcntl
import functools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite._storage import connection, writer

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

STORED = Path(__file__).parents[1] / "stored"
run = functools.partial(
    btb.run, "DE", "F1", 3, runs=12, budget=600, workers=1, out="results", quiet=True
)
extend_fdc = functools.partial(
    btb.fdc, "DE", "F1", 2, budgets=50, runs=3, workers=1, out="results", quiet=True
)


def assert_runs_among(results, expected):
    """Assert that each run of `results` equals the run of `expected` with the same key."""
    key_names = ["algorithm", "function", "budget", "instance", "repeat"]
    row_indices = pd.MultiIndex.from_frame(expected.runs[key_names]).get_indexer(
        pd.MultiIndex.from_frame(results.runs[key_names])
    )
    assert (row_indices >= 0).all()
    expected = expected.select_rows(row_indices)
    pd.testing.assert_frame_equal(results.runs, expected.runs, check_exact=True)
    for name in "trace", "best_x", "visits":
        assert np.array_equal(results.arrays[name].flatten(), expected.arrays[name].flatten())


def limit_file_size(generator, *, kills):
    """Make a write past a random offset fail, or kill the process in the middle of it."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kills else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (generator.randrange(1, 45_000),) * 2)


def kill_at_random_line(generator):
    """Exit without any clean-up at a random line of the code that replaces the database file."""
    remaining_count = generator.randrange(1, 30)

    def trace(frame, event, _argument):
        nonlocal remaining_count
        if frame.f_code.co_name not in ("move_to", "publish_pending_file"):
            return None
        remaining_count -= event == "line"
        if remaining_count == 0:
            os._exit(9)
        return trace

    sys.settrace(trace)


def run_with_fault(execute, inject_fault, seed):
    """Call `execute` in a child process. Return its exit code: 2 for a reported `OSError`."""

    def run_child():
        writer._FLUSH_INTERVAL_SECONDS = 0.001
        inject_fault(random.Random(seed))
        try:
            execute()
        except OSError:
            os._exit(2)

    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    process.join(300)
    process.kill()
    return process.exitcode


@pytest.mark.parametrize("source", [None, "0.1.0/results", "0.1.0-studies/fdc"])
@pytest.mark.parametrize(
    ("inject_fault", "fault_exit_code"),
    [
        (functools.partial(limit_file_size, kills=False), 2),
        (functools.partial(limit_file_size, kills=True), -signal.SIGXFSZ),
        (kill_at_random_line, 9),
    ],
    ids=["failed write", "kill in a write", "kill between steps"],
)
def test_fault_loses_no_stored_run(source, inject_fault, fault_exit_code, monkeypatch):
    monkeypatch.setattr(btb.FitnessDistance, "_write_files", lambda *_: None)  # figures are slow
    execute = extend_fdc if source and "fdc" in source else run

    def reset_directory():
        shutil.rmtree("results", ignore_errors=True)
        if source:
            shutil.copytree(STORED / source, "results")

    reset_directory()
    stored_count = len(btb.load("results").runs) if source else 0
    execute()
    expected, exit_codes = btb.load("results"), []
    for seed in range(4):
        reset_directory()
        exit_codes.append(run_with_fault(execute, inject_fault, seed))
        if source or connection.has_database_file(Path("results")):
            survivors = btb.load("results")
            assert len(survivors.runs) >= stored_count
            assert_runs_among(survivors, expected)
        execute()
        pd.testing.assert_frame_equal(btb.load("results").runs, expected.runs, check_exact=True)
        assert not Path("results", connection.PENDING_FILE_NAME).exists()
    assert set(exit_codes) - {0} == {fault_exit_code}


def test_truncated_database_is_named_and_replaces_nothing():
    run()
    path = Path("results/results.sqlite")
    content, table = path.read_bytes(), Path("results/runs.csv").read_bytes()
    sizes = random.Random(0).sample(range(len(content)), 20)
    for size in 0, 1, 100, len(content) - 1024, len(content) - 1, *sizes:
        path.write_bytes(content[:size])
        for action in functools.partial(btb.load, "results"), run:
            with pytest.raises(btb.InputError, match=r"results\.sqlite"):
                action()
        assert Path("results/runs.csv").read_bytes() == table


@pytest.mark.parametrize("is_migrated", [False, True])
def test_open_cursor_does_not_block_a_run(is_migrated, monkeypatch):
    monkeypatch.setattr(connection, "_LOCK_TIMEOUT_SECONDS", 0.01)
    if is_migrated:
        shutil.copytree(STORED / "0.1.0/results", "results")
    else:
        run(runs=3)
    with contextlib.closing(sqlite3.connect("results/results.sqlite")) as reader:
        cursor = reader.execute("SELECT * FROM runs")
        cursor.fetchone()
        with pytest.warns(UserWarning, match="open query"):
            run_count = len(run().runs)
        assert len(btb.load("results").runs) == run_count >= 12
        cursor.close()
        run()
        assert reader.execute("SELECT count(*) FROM runs").fetchone() == (run_count,)
    assert not Path("results", connection.PENDING_FILE_NAME).exists()


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK])
@pytest.mark.parametrize(("module", "function_name"), [(fcntl, "flock"), (os, "lockf")])
def test_file_system_without_locks_can_only_be_read(
    module, function_name, error_number, monkeypatch
):
    def fail_to_lock(*_):
        raise OSError(error_number, os.strerror(error_number))

    run(runs=2)
    monkeypatch.setattr(module, function_name, fail_to_lock)
    with pytest.raises(OSError, match="does not support file locks"):
        run()
    assert len(btb.load("results").runs) == 2

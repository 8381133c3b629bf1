"""The observer under interruption, process boundaries, failed writes, kills and truncation."""

import contextlib
import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import btb_suite as btb
from btb_suite._storage import appending, journal
from btb_suite._storage.standard_logs import find_log_sources
from btb_suite.coco import cocoex

RUN_COUNT = 8
requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses fork and signals")


def create_suite():
    return cocoex.Suite("btb", "instances: 1-2", "dimensions: 2,3 function_indices: 1-2")


def run_problem(index, observer):
    with create_suite().get_problem(index, observer) as problem:
        offsets = np.geomspace(1, 1e-6, 20 + index)[:, None]
        problem(problem.landscape.x_opt + offsets)


def read_runs(directory, use_journal=True):
    """Return a comparable summary of each finished run, from the journal or from COCO's files."""
    if not use_journal:
        ignore = shutil.ignore_patterns("runs.btb")
        shutil.rmtree("plain", ignore_errors=True)
        directory = shutil.copytree(directory, "plain", ignore=ignore)
    return sorted(
        (*record.key[1:4], record.metrics["evaluations"], f"{record.metrics['error']:.5e}")
        for source in find_log_sources(Path(directory))
        for record, _ in source.read_runs()
        if not record.metrics.get("is_interrupted")
    )


@pytest.fixture
def complete_runs():
    observer = cocoex.Observer("btb", "outer_folder: . result_folder: complete")
    for index in range(RUN_COUNT):
        run_problem(index, observer)
    return read_runs("complete")


def patch_writes(monkeypatch, before_write):
    write_all = appending.write_all

    def intercept_write(descriptor, content, path):
        before_write(descriptor, content, path)
        write_all(descriptor, content, path)

    for module in appending, journal:
        monkeypatch.setattr(module, "write_all", intercept_write)


@pytest.mark.parametrize("seed", range(8))
def test_failed_write_loses_only_its_own_run(monkeypatch, complete_runs, seed):
    rng, write_indices = np.random.default_rng(seed), itertools.count()
    failing_indices = {seed, *rng.integers(7 * RUN_COUNT, size=2).tolist()}

    def fail_partially(descriptor, content, path):
        if next(write_indices) in failing_indices:
            os.write(descriptor, content[: rng.integers(len(content))])
            raise OSError(errno.ENOSPC, "injected failure")

    patch_writes(monkeypatch, fail_partially)
    observer, written_lengths = cocoex.Observer("btb"), []
    for index in range(RUN_COUNT):
        with contextlib.suppress(OSError):
            run_problem(index, observer)
            written_lengths.append(20 + index)
    expected = [run for run in complete_runs if run[3] in written_lengths]
    assert RUN_COUNT - 3 <= len(expected) < RUN_COUNT
    assert read_runs("exdata") == read_runs("exdata", use_journal=False) == expected


@pytest.mark.filterwarnings("ignore:.*left out")
def test_kill_during_any_write_keeps_the_earlier_runs(monkeypatch, complete_runs):
    rng, observer, snapshots = np.random.default_rng(0), cocoex.Observer("btb"), []

    def take_snapshot(descriptor, content, path):
        """Copy the directory as a kill would leave it. A write of a few bytes is not split."""
        snapshot = Path(shutil.copytree(observer.result_folder, f"snapshot{len(snapshots)}"))
        snapshots.append((snapshot, finished_count))
        if len(content) > 400:
            name = Path(path).relative_to(Path(observer.result_folder).absolute())
            with (snapshot / name).open("ab") as copy:
                copy.write(content[: rng.integers(len(content))])

    patch_writes(monkeypatch, take_snapshot)
    for finished_count in range(5):
        run_problem(finished_count, observer)
    for (snapshot, count), use_journal in itertools.product(snapshots, [True, False]):
        runs = read_runs(snapshot, use_journal)
        assert set(runs) <= set(complete_runs)
        assert sorted(run[3] for run in runs) in ([*range(20, 20 + count + k)] for k in (0, 1))


@pytest.mark.parametrize("suffix", [".btb", ".info", ".dat", ".tdat"])
def test_truncation_is_reported_or_harmless(complete_runs, suffix):
    rng, paths = np.random.default_rng(0), sorted(Path("complete").rglob(f"*{suffix}"))
    reported_count = 0
    for trial in range(25):
        path = paths[rng.integers(len(paths))]
        content = path.read_bytes()
        length = int(rng.integers(len(content))) if trial else 0
        if trial % 2:  # at the end of a line, or of a run in an .info file
            length = content.rfind(b"," if suffix == ".info" else b"\n", 0, length) + 1
            length = max(length - (suffix == ".info"), 0)
        path.write_bytes(content[:length])
        try:
            with warnings.catch_warnings(action="error"):
                assert read_runs("complete", use_journal=suffix == ".btb") == complete_runs
        except (btb.InputError, UserWarning) as error:
            assert path.name in str(error) or "no .info file lists" in str(error)
            reported_count += 1
        path.write_bytes(content)
    assert reported_count >= 20


def assert_last_run_is_interrupted(finished_count):
    with pytest.warns(match="interrupted"):
        results = btb.load("exdata")
    assert (len(results.runs), results.interrupted_count) == (finished_count, 1)
    assert len(read_runs("exdata", use_journal=False)) == finished_count


def test_exception_in_a_with_block_interrupts_the_run():
    observer = cocoex.Observer("btb")
    run_problem(0, observer)
    with (
        pytest.warns(match="KeyboardInterrupt"),
        pytest.raises(KeyboardInterrupt),
        create_suite().get_problem(1, observer) as problem,
    ):
        problem([0, 0])
        raise KeyboardInterrupt
    assert_last_run_is_interrupted(1)


def test_exception_that_leaves_the_loop_interrupts_the_run_even_if_handled():
    observer, suite = cocoex.Observer("btb"), create_suite()
    with contextlib.suppress(ZeroDivisionError):
        for index, problem in enumerate(suite):
            problem.observe_with(observer)([0, 1 / (2 - index + 0.5)])
            problem([0, 1 / (2 - index)])
    with pytest.warns(match="left out"):
        suite.free()
    assert_last_run_is_interrupted(2)


def test_break_and_earlier_or_handled_exceptions_do_not_interrupt_a_run():
    observer, suite = cocoex.Observer("btb"), create_suite()
    for problem in suite:
        problem.observe_with(observer)([0, 0])
        with contextlib.suppress(ValueError):
            problem([0])
        break
    for problem in itertools.islice(suite, 1, 2):
        problem.observe_with(observer)([0, 0])
    suite.free()
    try:
        raise RuntimeError("raised before the run")
    except RuntimeError:
        run_problem(2, observer)
    assert len(read_runs("exdata")) == 3


SCRIPT_HEADER = """
import multiprocessing, os, signal, time
from btb_suite.coco import cocoex
suite = cocoex.Suite("btb", "instances: 1-3", "dimensions: 2 function_indices: 1")
"""


def run_script(body):
    command = [sys.executable, "-c", SCRIPT_HEADER + body]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_uncaught_exception_interrupts_the_open_run():
    process = run_script("""
observer = cocoex.Observer("btb")
for index in range(2):
    problem = suite.get_problem(index, observer)
    problem([0, 0])
raise RuntimeError
""")
    assert process.returncode == 1
    assert_last_run_is_interrupted(1)


@requires_posix
def test_forked_child_cannot_use_the_parents_observer_and_sigkill_keeps_finished_runs():
    process = run_script("""
observer = cocoex.Observer("btb")
problem = suite.get_problem(0, observer)
problem([0, 0])
if not os.fork():
    for action in lambda: problem([1, 1]), lambda: suite.get_problem(1, observer):
        try:
            action()
        except ValueError as error:
            print(type(error).__name__)
    raise SystemExit
os.wait()
problem.free()
problem = suite.get_problem(1, observer)
problem([0, 0])
os.kill(os.getpid(), signal.SIGKILL)
""")
    assert (process.returncode, process.stdout.count("InputError")) == (-signal.SIGKILL, 2)
    assert btb.load("exdata").runs[["instance", "evaluations"]].values.tolist() == [[1, 1]]


@requires_posix
def test_signal_during_the_exit_of_a_pool_worker_does_not_mark_its_finished_run():
    process = run_script("""
import atexit, os, signal
retained = []

def run_task():
    retained.append(suite.get_problem(0, cocoex.Observer("btb", "algorithm_name: mine")))
    retained[0]([0, 0])
    atexit.register(lambda: os.kill(os.getpid(), signal.SIGTERM))

pool = multiprocessing.get_context("fork").Pool(1)
pool.apply(run_task)
pool.close()
pool.join()
""")
    assert process.returncode == 0, process.stderr
    results = btb.load("exdata")
    assert (len(results.runs), results.interrupted_count) == (1, 0)


@requires_posix
def test_terminated_pool_writes_finished_runs_and_marks_the_running_one():
    process = run_script("""
context = multiprocessing.get_context("fork")
has_started, retained = context.Event(), []

def run_task(index):
    problem = suite.get_problem(index, cocoex.Observer("btb", "algorithm_name: mine"))
    problem([0, 0])
    if index == 0:
        retained.append(problem)
    elif index == 1:
        problem.cycle = problem
    else:
        has_started.set()
        time.sleep(600)

with context.Pool(1) as pool:
    pool.apply(run_task, [0])
with context.Pool(1) as pool:
    pool.apply(run_task, [1])
    pool.apply_async(run_task, [2])
    has_started.wait()
""")
    assert process.returncode == 0, process.stderr
    assert_last_run_is_interrupted(2)


@requires_posix
def test_terminated_worker_exits_from_native_code_and_keeps_a_users_handler():
    process = run_script("""
import itertools, operator
from functools import partial
from btb_suite._jit import signals
signals.TIMEOUT_SECONDS = 1
context = multiprocessing.get_context("fork")
loop_forever = partial(sum, itertools.repeat(0))

def exit_after_the_timeout(*_):
    time.sleep(2)
    os._exit(7)

def run_worker(handler_time, connection):
    if handler_time == "before":
        signal.signal(signal.SIGTERM, exit_after_the_timeout)
    suite.get_problem(0, cocoex.Observer("btb"))([0, 0])
    if handler_time == "after":
        signal.signal(signal.SIGTERM, exit_after_the_timeout)
    if handler_time:
        connection.send(None)
        while True:
            time.sleep(0.01)
    # No bytecode runs between the write and the loop, so neither can a Python handler.
    list(map(operator.call, [partial(os.write, connection.fileno(), b"x"), loop_forever]))

for handler_time in None, "before", "after":
    reader, writer = context.Pipe(duplex=False)
    worker = context.Process(target=run_worker, args=(handler_time, writer))
    worker.start()
    reader.poll(300)
    worker.terminate()
    worker.join(60)
    print("exit code", worker.exitcode)
    worker.kill()
""")
    exit_codes = [line.split()[-1] for line in process.stdout.splitlines() if "exit code" in line]
    assert exit_codes == [str(-signal.SIGALRM), "7", "7"], process.stderr
    assert len(read_runs("exdata")) == 3

"""Interruptions, other processes and failed writes leave complete runs or raise."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import ioh
import numpy as np
import pytest

import btb_suite as btb
from btb_suite._storage.journal import read_journal

resource = pytest.importorskip("resource", reason="needs POSIX")


def run_script(source):
    Path("script.py").write_text(source)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "script.py"]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def read_records(directory):
    paths = sorted(Path(directory).rglob("runs.btb"))
    return [record for path in paths for record, _ in read_journal(path)]


def read_standard_runs(directory):
    """Return the index entries, and the rows of each run in the .dat file."""
    entries = [
        run
        for path in Path(directory).glob("*.json")
        for run in json.loads(path.read_text())["scenarios"][0]["runs"]
    ]
    text = "".join(path.read_text() for path in Path(directory).glob("*/*.dat"))
    return entries, text.split("evaluations")[1:]


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_interrupted_run_is_marked_and_left_out_of_standard_logs(error_type, is_wrapped):
    with pytest.raises(error_type), btb.Analyzer() as logger:
        for instance in 1, 2:
            arguments = instance, 2
            problem = (
                ioh.get_problem("BTB_F1", *arguments)
                if is_wrapped
                else btb.problem("F1", *arguments)
            )
            problem.attach_logger(logger)
            problem(problem.optimum.x)
        raise error_type
    assert logger.runs.failure.notna().tolist() == logger.runs.success.isna().tolist()
    first, second = read_records("ioh_data")
    assert first.failure is None
    assert second.metrics["is_interrupted"]
    assert error_type.__name__ in second.failure == logger.runs.failure[1]
    entries, data_runs = read_standard_runs("ioh_data")
    assert [entry["instance"] for entry in entries] == [1]
    assert len(data_runs) == 1


def test_basin_logger_marks_a_run_that_is_reset_during_an_exception():
    problem, logger = btb.problem("F1", 1, 2), btb.BasinLogger()
    problem.attach_logger(logger)
    with pytest.raises(KeyboardInterrupt):
        try:
            problem([0, 0])
            raise KeyboardInterrupt
        finally:
            problem.reset()
    problem([0, 0])
    assert logger.runs.failure.notna().tolist() == [True, False]


PROCESSES_SCRIPT = """
import multiprocessing, os, ioh
ioh.wrap_problem(sum, "registered first", dimension=2)
import btb_suite as btb

def run_in_cycle(instance):
    cycle = [btb.problem("F1", instance, 2)]
    cycle.append(cycle)
    cycle[0].attach_logger(btb.Analyzer(root="pool"))
    cycle[0]([0, 0])

def count_errors(_):
    actions = [lambda problem=problem: problem([1, 1]) for problem in problems]
    actions.append(lambda: btb.problem("F1").attach_logger(loggers[0]))
    error_count = 0
    for action in actions:
        try:
            action()
        except btb.InputError:
            error_count += 1
    for logger in loggers:
        logger.close()
    return error_count

name = btb.register(btb.FunctionClass("../my class", [btb.Basin(-1, 1)]))
problems = [btb.problem("../my class", 1, 2), ioh.get_problem(name, 1, 2)]
loggers = [btb.Analyzer(folder_name=name, algorithm_name="A") for name in ("own", "wrapped")]
for problem, logger in zip(problems, loggers):
    problem.attach_logger(logger)
    problem([0, 0])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(count_errors, [0]))
    pool.map(run_in_cycle, range(1, 6))
"""


def test_pool_workers_forks_and_exit_without_close_lose_no_run():
    process = run_script(PROCESSES_SCRIPT)
    assert (process.returncode, process.stdout, process.stderr) == (0, "[3]\n", "")
    records = read_records("pool")
    assert sorted(record.key.instance for record in records) == [1, 2, 3, 4, 5]
    assert [record.failure for record in records] == [None] * 5
    (own_path,), (wrapped_path,) = Path("own").glob("*.json"), Path("wrapped").glob("*.json")
    assert own_path.read_text() == wrapped_path.read_text()
    assert btb.load("own").runs[["function", "evaluations"]].values.tolist() == [["../my class", 1]]


def run_instance(logger, instance):
    problem = btb.problem("F1", instance, 5)
    problem.attach_logger(logger)
    btb.DHW()(problem, budget=200, seed=instance)
    problem.reset()


def assert_runs_are_complete(directory, required_instances, *, was_killed=False):
    """Assert that `directory` has the required runs, and no run that differs from "reference"."""
    expected_entries, expected_data = read_standard_runs("reference")
    expected_records = read_records("reference")
    entries, data_runs = read_standard_runs(directory)
    instances = [entry["instance"] for entry in entries]
    assert entries == [expected_entries[instance] for instance in instances]
    # A kill can leave rows after the last indexed run, which readers ignore.
    assert data_runs[: len(entries) if was_killed else None] == [
        expected_data[instance] for instance in instances
    ]
    records = read_records(directory)
    for record in records:
        assert record.metrics == expected_records[record.key.instance].metrics
    assert set(required_instances) <= set(instances) <= {record.key.instance for record in records}


RUN_COUNT = 8


@contextlib.contextmanager
def limit_file_size(max_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("store_positions", [False, True])  # changes which file is the largest
def test_failed_write_raises_and_keeps_the_other_runs(store_positions):
    with btb.Analyzer(folder_name="reference", store_positions=store_positions) as logger:
        for instance in range(RUN_COUNT):
            run_instance(logger, instance)
    max_size = max(path.stat().st_size for path in Path("reference").rglob("*.*"))
    error_count = 0
    for seed in range(15):
        rng, written_instances = np.random.default_rng(seed), []
        with btb.Analyzer(folder_name=f"{seed}", store_positions=store_positions) as logger:
            for instance in range(RUN_COUNT):
                max_bytes = int(rng.integers(max_size)) if rng.random() < 0.5 else 10**9
                try:
                    with limit_file_size(max_bytes):
                        run_instance(logger, instance)
                    written_instances.append(instance)
                except OSError as error:
                    assert logger.output_directory in str(error)
                    error_count += 1
                assert_runs_are_complete(f"{seed}", written_instances)
    assert error_count > 5


KILL_SCRIPT = f"""
import os, random, signal, sys, btb_suite as btb

def run_experiment(name):
    with btb.Analyzer(folder_name=name, store_positions=True) as logger:
        for instance in range({RUN_COUNT}):
            problem = btb.problem("F1", instance, 5)
            problem.attach_logger(logger)
            btb.DHW()(problem, budget=200, seed=instance)
            problem.reset()
            os.write(1, f"{{name}} {{instance}}\\n".encode())

def count_file_operation(frame, event, function):
    global operation_count
    if event == "c_return" and function.__name__ in ("write", "open", "replace", "__exit__"):
        if "_io" in repr(function) or function.__module__ in ("posix", "_io"):
            operation_count += 1
            if operation_count == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)

run_experiment("warm-up")
operation_count, kill_index = 0, None
sys.setprofile(count_file_operation)
run_experiment("reference")
sys.setprofile(None)
for kill_index in random.Random(0).sample(range(1, operation_count), 25):
    if not os.fork():
        operation_count = 0
        sys.setprofile(count_file_operation)
        run_experiment(f"killed-{{kill_index}}")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
"""


def test_sigkill_at_any_file_operation_keeps_the_finished_runs():
    process = run_script(KILL_SCRIPT)
    assert (process.returncode, process.stderr) == (0, "")
    finished_runs = [line.split() for line in process.stdout.splitlines()]
    directories = list(Path().glob("killed-*"))
    assert len(directories) == 25
    for directory in directories:
        instances = [int(instance) for name, instance in finished_runs if name == directory.name]
        assert_runs_are_complete(directory, instances, was_killed=True)

"""The runner: its overhead for each run and each call, and the gain from a second worker."""

import contextlib
import functools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
from timing import format_duration, measure_best_times, print_header, print_row

import btb_suite as btb

SHORT_RUN_COUNT = 4_000
ORIGIN = np.zeros(30)


def evaluate_origin(problem):
    problem(ORIGIN)


def run_plan(**plan):
    with tempfile.TemporaryDirectory() as output_directory:
        btb.run(**plan, out=output_directory, quiet=True)


def list_processes():
    process = psutil.Process()
    return [process, *process.children(recursive=True)]


def measure_peak_megabytes(function):
    """Return the peak memory of this process and its workers. On Linux, shared pages count once."""
    peak_bytes = 0
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(function)
        while not wait([future], 0.1).done:
            with contextlib.suppress(psutil.NoSuchProcess):
                usages = [process.memory_full_info() for process in list_processes()]
                peak_bytes = max(peak_bytes, sum(getattr(u, "pss", u.rss) for u in usages))
    future.result()
    return peak_bytes / 1e6


def measure_cpu_time(function):
    """Return the CPU seconds that `function` takes in this process and its workers."""

    def sum_cpu_times():
        return sum(sum(process.cpu_times()[:4]) for process in list_processes())

    start = sum_cpu_times()
    function()
    return sum_cpu_times() - start


def run_candidate(**options):
    """Run generated code once, as a design loop does."""
    namespace = {}
    exec(f"def search(problem): problem([{time.time() % 1}] * 5)", namespace)
    btb.run(namespace["search"], "F1", 5, runs=5, budget=100, quiet=True, **options)


def main():
    print_header("Runner", "Measured")
    run_plan(runs=1, functions="F1", budget=10)
    run_candidate(timeout=60)
    for label, algorithm in ("SW", "SW"), ("a Python optimiser", evaluate_origin):
        for worker_count in 1, 2:
            plan = {"functions": "F1", "runs": SHORT_RUN_COUNT, "budget": 1}
            function = functools.partial(
                run_plan, algorithms=algorithm, **plan, workers=worker_count
            )
            print_row(
                f"CPU time for each run of {label} with one evaluation, workers={worker_count}",
                format_duration(measure_cpu_time(function) / SHORT_RUN_COUNT),
            )
    print_row(
        "The last: peak memory of all processes", f"{measure_peak_megabytes(function):.0f} MB"
    )

    in_process, with_timeout = measure_best_times(
        lambda: run_candidate(workers=1), lambda: run_candidate(timeout=60), rounds=5
    )
    print_row("A design loop's call with workers=1", format_duration(in_process))
    print_row("A design loop's call with timeout=60", format_duration(with_timeout))

    one_worker, two_workers = measure_best_times(
        lambda: run_plan(runs=10, workers=1), lambda: run_plan(runs=10, workers=2), rounds=1
    )
    print_row(
        "The paper's cells: speed with two workers over one", f"{one_worker / two_workers:.2f}"
    )


if __name__ == "__main__":
    main()

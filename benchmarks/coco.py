"""The COCO interface against cocoex's f21, which has about as many basins as F3, and the logs.

Both sides loop over a suite, as an experiment does. Each run replays the points of a (1+1)-ES, so
both observers write rows. Its time includes creating, observing and freeing the problem, but not
the optimiser.

    python benchmarks/coco.py
"""

import contextlib
import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import cocoex as upstream
import numpy as np
from timing import format_duration, measure_best_times, print_header, print_row

import btb_suite as btb
from btb_suite.coco import cocoex

FUNCTION_NUMBERS = {"btb": 3, "bbob": 21}


def record_es_points(suite_name, dimension, instance, count):
    """Return the points that a (1+1)-ES with restarts evaluates."""
    function = cocoex.BareProblem(suite_name, FUNCTION_NUMBERS[suite_name], dimension, instance)
    rng, points, step_size = np.random.default_rng(0), [], 0.0
    for _ in range(count):
        if step_size < 1e-11:
            x, best_f, step_size = rng.uniform(-5, 5, dimension), np.inf, 1.0
        points.append(candidate := x + step_size * rng.normal(size=dimension))
        if (f := function(candidate)) < best_f:
            x, best_f, step_size = candidate, f, step_size * 1.4
        else:
            step_size *= 1.4**-0.25
    return points


def create_suite_loop(suite_name, dimension, count, instances, batch_size=None):
    """Return a callable that performs an observed run of `count` evaluations on each instance."""
    module = cocoex if suite_name == "btb" else upstream
    options = f"dimensions: {dimension} function_indices: {FUNCTION_NUMBERS[suite_name]}"
    suite = module.Suite(suite_name, f"instances: {','.join(map(str, instances))}", options)
    observer = module.Observer("bbob", "")
    runs = [record_es_points(suite_name, dimension, instance, count) for instance in instances]
    if batch_size:
        runs = [np.reshape(points, (-1, batch_size, dimension)) for points in runs]

    def loop_over_suite():
        for problem, arguments in zip(suite, runs, strict=True):
            problem.observe_with(observer)
            for x in arguments:
                problem(x)

    return loop_over_suite


def compare_runs(label, dimension, count, instances=(1, 2), batch_size=None):
    contestants = (
        create_suite_loop("btb", dimension, count, instances, batch_size),
        create_suite_loop("bbob", dimension, count, instances),
    )
    times = measure_best_times(*contestants, rounds=20 if count < 1000 else 5)
    durations = (format_duration(seconds / (count * len(instances))) for seconds in times)
    print_row(label, dimension, f"{count:,}", *durations, f"{times[0] / times[1]:.2f}")


def measure_time(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def measure_logs(run_count, log_format):
    """Print the CPU time per run to export results, and to load them with and without runs.btb."""
    results = btb.run("DE", "F1", 5, runs=run_count, budget=2000, workers=1, quiet=True)
    out = Path(f"{log_format}{run_count}")
    times = [measure_time(partial(btb.export, results, log_format, out))]
    times.append(measure_time(partial(btb.load, out)))
    (out / "DE/runs.btb").unlink()
    times.append(measure_time(partial(btb.load, out)))
    print_row(log_format, f"{run_count:,}", *(format_duration(t / run_count) for t in times))


def main():
    log_level = cocoex.log_level("warning")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        print_header("Run", "n", "Evaluations", "Observed F3", "cocoex's observed f21", "Ratio")
        compare_runs("Points", 2, 200, range(1, 16))
        compare_runs("Points, the same instance again", 2, 200, [1] * 15)
        for dimension, count in (2, 2000), (5, 5000), (20, 2000), (20, 20_000):
            compare_runs("Points", dimension, count)
        compare_runs("Batches of 100", 20, 20_000, batch_size=100)
        print_header("Format", "Runs", "Export a run", "Load it", "Load it without runs.btb")
        for log_format, run_count in itertools.product(["ioh", "coco"], [200, 2000]):
            measure_logs(run_count, log_format)
    cocoex.log_level(log_level)


if __name__ == "__main__":
    main()

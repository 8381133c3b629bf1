"""How each feature's CPU time grows with its input, through Python and the command line.

Each feature runs at a small size, its usual size and ten times that, in 2, 30 and 300 dimensions.
The growth is the last time over the usual one, so a value up to 10 is linear or better. Commands
are called in this process, because start_up.py measures the cost of starting one.
"""

import contextlib
import io
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import format_duration, print_header, print_row

import btb_suite as btb
from btb_suite._cli import app

DIMENSIONS = 2, 30, 300
SIZES = 3, 30, 300
NICHING_CLASS = btb.FunctionClass("niching", [btb.Basin(-10, 1, count=8)])
OPTIONS = {"workers": 1, "quiet": True}


class RandomSearch:
    def __init__(self, dim):
        self.dimension = dim

    def ask(self):
        return np.random.uniform(-50, 50, (50, self.dimension))

    def tell(self, points, values):
        pass


def run_experiment(dimension, size, algorithms=("SW", "DE"), function="F4", **options):
    options = {"runs": size, "budget": 1000} | OPTIONS | options
    return btb.run(algorithms, function, dimension, **options)


def run_command(text):
    with contextlib.redirect_stdout(io.StringIO()):
        app(text.split(), standalone_mode=False)


def prepare_sweep(dimension, size):
    sweep = {"condition": np.geomspace(1, 1e4, size).tolist()}
    return partial(run_experiment, dimension, 3, function="F1", sweep=sweep)


def prepare_resume(dimension, size):
    run_experiment(dimension, size, out="results")
    return partial(run_experiment, dimension, size, out="results")


def prepare_analysis(dimension, size):
    run_experiment(dimension, size, function=NICHING_CLASS, target=0, out="results")

    def load_and_analyse():
        results = btb.load("results").select_runs(algorithms=["DE", "SW"])
        for name in "outcomes", "aocc", "ranks", "attainment", "peak-ratio":
            results.table(name)
        return results.visits, results.table("success", reference="SW").latex()

    return load_and_analyse


def prepare_plain_logs(dimension, size):
    for log_format in "ioh", "coco":
        btb.export(run_experiment(dimension, size), log_format, log_format)
    for journal in Path().rglob("runs.btb"):
        journal.unlink()
    return lambda: (btb.load("ioh"), btb.load("coco"))


def prepare_analyzer(dimension, size):
    def log_runs():
        with btb.Analyzer() as logger:
            for instance in range(1, size + 1):
                problem = btb.problem("F4", instance, dimension)
                problem.attach_logger(logger)
                btb.DE()(problem, budget=1000, seed=instance)

    return log_runs


def prepare_call(action, **options):
    return lambda dimension, size: partial(action, dimension, size, **options)


def prepare_command(template, needs_results=False):
    def prepare_arguments(dimension, size):
        if needs_results:
            run_experiment(dimension, size, out="stored")
        return partial(run_command, template.format(n=dimension, size=size))

    return prepare_arguments


PLAN = "--functions F4 --dimensions {n} --workers 1"
# Each value takes the dimension and the size, does any set-up, and returns the call to time.
FEATURES = {
    "`btb.run`: runs": prepare_call(run_experiment),
    "L-SHADE: budget / 1,000": lambda dimension, size: partial(
        run_experiment, dimension, 1, "LSHADE", budget=1000 * size, target=0
    ),
    "Noise: budget / 1,000": lambda dimension, size: partial(
        run_experiment, dimension, 1, function="F4(noise=1)", budget=1000 * size
    ),
    "Rotated basins, `side=10`: runs": prepare_call(
        run_experiment, algorithms="DE", function="F1(condition=1e4, rotated=True)", side=10
    ),
    "An ask/tell class: runs": prepare_call(run_experiment, algorithms=RandomSearch),
    "A sweep: levels": prepare_sweep,
    "Resuming: runs": prepare_resume,
    "Loading, diagnosis, niching and tables: runs": prepare_analysis,
    "Loading plain logs: runs": prepare_plain_logs,
    "`btb.Analyzer`: runs": prepare_analyzer,
    "`btb run --sweep`: runs": prepare_command(
        f"run --algorithms SW {PLAN} --runs {{size}} --sweep budget=500,1000"
    ),
    "`btb run --like`: runs": prepare_command(
        "run --like stored --algorithms LPSO --workers 1", needs_results=True
    ),
    "`btb report`: runs": prepare_command("report stored", needs_results=True),
    "`btb export`: runs": prepare_command("export stored --to coco", needs_results=True),
    "`btb tune --joint`: instances": prepare_command(
        f"tune {PLAN} --joint --objective aocc --budget 500 --trials 2 --train {{size}} "
        "--test {size}"
    ),
    "`btb fdc`: budget / 1,000": prepare_command(
        f"fdc --algorithms DE {PLAN} --runs 1 --budgets {{size}}000"
    ),
}
# The profile has its own dimensions.
PROFILE = prepare_command("profile DE --axes depth_gap,niching --runs {size} --workers 1")


def measure_time(prepare_action, dimension, size):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        action = prepare_action(dimension, size)
        start = time.process_time()
        action()
        return time.process_time() - start


def describe_growth(prepare_action, dimension):
    times = [measure_time(prepare_action, dimension, size) for size in SIZES]
    return f"{', '.join(map(format_duration, times))} ({times[2] / times[1]:.1f})"


def main():
    title = f"Feature: size {', '.join(map(str, SIZES))} (growth)"
    print_header(title, *(f"n = {dimension}" for dimension in DIMENSIONS))
    for name, prepare_action in FEATURES.items():
        measure_time(prepare_action, 2, 3)  # imports modules and loads kernels
        print_row(name, *(describe_growth(prepare_action, n) for n in DIMENSIONS))
    print_header(title, "n = 10")
    measure_time(PROFILE, 10, 3)
    print_row("`btb profile`: runs", describe_growth(PROFILE, 10))


if __name__ == "__main__":
    main()

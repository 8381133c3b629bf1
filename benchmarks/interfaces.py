"""`land` and `problem` beside their peers: one core, F3, n = 30. Each row shows its worst case."""

import tempfile

import cocoex
import ioh
import numpy as np
from timing import (
    create_call_loop,
    format_duration,
    measure_best_times,
    print_header,
    print_row,
    sample_points,
)

import btb_suite as btb

DIMENSION = 30
CALL_COUNT = 500  # single points stay in the processor's cache, as an optimiser's do
BATCH_SIZE = 10_000
LAND = btb.landscape("F3", 1, DIMENSION)
BATCHES = sample_points(LAND, BATCH_SIZE)
PEER_BATCH = np.random.default_rng(2).uniform(-5, 5, (BATCH_SIZE, DIMENSION))
USUAL_INPUTS = {"array": np.array, "list": np.ndarray.tolist}
OTHER_INPUTS = {
    "tuple": lambda x: tuple(x.tolist()),
    "list of np.float64": list,
    "float32": lambda x: x.astype(np.float32),
}


def create_problem():
    return btb.problem("F3", 1, DIMENSION)


def create_wrapped_problem():
    return ioh.get_problem("BTB_F3", 1, DIMENSION)


def create_peer():
    return ioh.get_problem(21, 1, DIMENSION)


def print_worst_case(path, peer_name, times_by_case, count):
    """`times_by_case` has our time and the peer's, each for `count` operations."""
    case = max(times_by_case, key=lambda case: np.divide(*times_by_case[case]))
    time, peer_time = (seconds / count for seconds in times_by_case[case])
    durations = format_duration(time), peer_name, format_duration(peer_time)
    print_row(path, case, *durations, f"{time / peer_time:.3f}")


def measure_calls(function, peer, converters=USUAL_INPUTS, batches=BATCHES):
    times_by_case = {}
    for input_name, convert in converters.items():
        peer_loop = create_call_loop(peer, list(map(convert, PEER_BATCH[:CALL_COUNT])))
        loops = [
            create_call_loop(function, list(map(convert, batch[:CALL_COUNT])))
            for batch in batches.values()
        ]
        *times, peer_time = measure_best_times(*loops, peer_loop, rounds=40)
        for location, time in zip(batches, times, strict=True):
            times_by_case[f"{location}, {input_name}"] = time, peer_time
    return times_by_case


def measure_batches(function):
    loops = [create_call_loop(function, [batch]) for batch in BATCHES.values()]
    peer_loop = create_call_loop(create_peer(), [PEER_BATCH])
    *times, peer_time = measure_best_times(*loops, peer_loop, rounds=10)
    return {location: (time, peer_time) for location, time in zip(BATCHES, times, strict=True)}


def benchmark_calls(path, function, converters=USUAL_INPUTS):
    times_by_case = measure_calls(function, create_peer(), converters)
    print_worst_case(path, "ioh f21", times_by_case, CALL_COUNT)


def benchmark_batches(path, function):
    print_worst_case(path, "ioh f21, batch", measure_batches(function), BATCH_SIZE)


def benchmark_state():
    def read_evaluations(problem):
        for _ in range(CALL_COUNT):
            _ = problem.state.evaluations

    def read_best_value(problem):
        for _ in range(CALL_COUNT):
            _ = problem.state.current_best.y

    problem, peer = create_problem(), create_peer()
    problem(BATCHES["box"][:10])
    peer(PEER_BATCH[:10])
    for name, read in ("evaluations", read_evaluations), ("current_best.y", read_best_value):
        loops = create_call_loop(read, [problem]), create_call_loop(read, [peer])
        times_by_case = {"-": measure_best_times(*loops, rounds=200)}
        print_worst_case(f"`problem.state.{name}`", "ioh, the same read", times_by_case, CALL_COUNT)


def benchmark_logged_calls(path, problem, logger_type, batches=BATCHES):
    with tempfile.TemporaryDirectory() as root:
        peer = create_peer()
        logger, peer_logger = logger_type(root=root), ioh.logger.Analyzer(root=root)
        problem.attach_logger(logger)
        peer.attach_logger(peer_logger)
        times_by_case = measure_calls(problem, peer, batches=batches)
        print_worst_case(path, "ioh f21, logged", times_by_case, CALL_COUNT)
        logger.close()
        peer_logger.close()


def benchmark_logged_runs(run_count):
    """Short runs, in which rows and files dominate."""

    def create_experiment(problem, logger_type, points):
        def run_experiment():
            logger = logger_type(root=root)
            problem.attach_logger(logger)
            for _ in range(run_count):
                problem(points)
                problem.reset()
            logger.close()

        return run_experiment

    with tempfile.TemporaryDirectory() as root:
        times = measure_best_times(
            create_experiment(create_problem(), btb.Analyzer, BATCHES["box"][:200]),
            create_experiment(create_peer(), ioh.logger.Analyzer, PEER_BATCH[:200]),
            rounds=2,
        )
    path = "A run of 200 points with `btb.Analyzer`"
    print_worst_case(path, "ioh f21, logged", {f"{run_count:,} runs": times}, run_count)


def benchmark_inside_run():
    def time_problem(problem):
        benchmark_calls("`problem(x)` inside `btb.run`", problem)
        benchmark_batches("`problem(X)` inside `btb.run`", problem)

    results = btb.run(time_problem, "F3", runs=1, budget=10**9, target=0, workers=1, quiet=True)
    assert not results.tracebacks, results.tracebacks


def benchmark_construction():
    instances = range(1, 101)
    times = measure_best_times(
        create_call_loop(lambda instance: btb.landscape("F3", instance, DIMENSION), instances),
        create_call_loop(
            lambda instance: cocoex.BareProblem("bbob", 21, DIMENSION, instance), instances
        ),
        rounds=5,
    )
    print_worst_case("Building an instance", "cocoex f21", {"-": times}, len(instances))


def benchmark_ioh_overhead():
    """The cost of ioh alone, with a Python function that does nothing."""

    class EmptyProblem(ioh.problem.RealSingleObjective):
        def evaluate(self, x):
            return 0.0

        def transform_objectives(self, y):
            return y

    transforms = lambda x, instance: x, lambda y, instance: y
    ioh.problem.wrap_real_problem(
        lambda x: 0.0, "empty_wrapped", ioh.OptimizationType.MIN, -5, 5, *transforms
    )
    benchmark_calls("Floor: an empty ioh subclass", EmptyProblem("empty_subclass", DIMENSION))
    benchmark_calls(
        "Floor: an empty wrapped problem", ioh.get_problem("empty_wrapped", 1, DIMENSION)
    )


def main():
    print_header("Path", "Worst case", "Ours", "Peer", "Peer's", "Ratio")
    benchmark_calls("`land(x)`", LAND)
    benchmark_calls("`land.region(x)`", LAND.region)
    benchmark_batches("`land(X)`", LAND)
    benchmark_calls("`problem(x)`", create_problem())
    benchmark_calls("`problem(x)`, other input types", create_problem(), OTHER_INPUTS)
    benchmark_batches("`problem(X)`", create_problem())
    benchmark_inside_run()
    benchmark_state()
    benchmark_logged_calls("`problem(x)` with `btb.Analyzer`", create_problem(), btb.Analyzer)
    benchmark_logged_calls(
        "`problem(x)` with ioh's `Analyzer`", create_problem(), ioh.logger.Analyzer
    )
    for run_count in 50, 500:
        benchmark_logged_runs(run_count)
    benchmark_calls('`ioh.get_problem("BTB_F3")(x)`', create_wrapped_problem())
    benchmark_logged_calls("The same with `btb.Analyzer`", create_wrapped_problem(), btb.Analyzer)
    benchmark_logged_calls(
        "ioh f21 with `btb.Analyzer`", create_peer(), btb.Analyzer, {"box": PEER_BATCH}
    )
    benchmark_construction()
    benchmark_ioh_overhead()


if __name__ == "__main__":
    main()

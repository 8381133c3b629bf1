"""Landscapes at sizes that nothing was tuned to: dimensions, basin counts, shapes and batches."""

import functools
import tracemalloc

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

POINT_COUNT = 500
PEER_POINT_COUNT = 50
SHAPED_FUNCTION = "F3(condition=1e4, rotated=True, exponent=1.5)"


def create_flat_class(count, radius=0.05):
    return btb.FunctionClass("flat", [btb.Basin(-1, radius, count=count)])


def create_deep_class(level_count):
    region = btb.Basin(-level_count, 20 / 5 ** (level_count - 1), count=2)
    for level in range(level_count - 1, 0, -1):
        region = btb.Funnel(-level, 20 / 5 ** (level - 1), [region], count=2)
    return btb.FunctionClass("deep", [region])


CASES = [
    *(("F3", "F3", n) for n in (2, 10, 30, 100, 1000)),
    *((f"{count:,} basins", create_flat_class(count), 30) for count in (2, 1000, 10_000)),
    *((f"{count:,} basins", create_flat_class(count), 2) for count in (1000, 10_000)),
    ("1,000 basins, radii 0.001 to 1", create_flat_class(1000, btb.Range(0.001, 1)), 30),
    ("8 levels, 256 basins", create_deep_class(8), 30),
]


def create_peer_loop(function_id, n):
    points = np.random.default_rng(0).uniform(-5, 5, (PEER_POINT_COUNT, n))
    return create_call_loop(ioh.get_problem(function_id, 1, n), list(points))


def measure_build_time(function, n):
    return measure_best_times(functools.partial(btb.landscape, function, 1, n), rounds=3)[0]


def benchmark_classes():
    print_header(
        "Class", "n", "Build", "`land(x)`", "Ratio to f21", "`land(X)`", "Per basin and dimension"
    )
    for name, function, n in CASES:
        land = btb.landscape(function, 1, n)
        batches = sample_points(land, POINT_COUNT).values()
        single_loops = [create_call_loop(land, list(batch)) for batch in batches]
        peer_time, *times = measure_best_times(create_peer_loop(21, n), *single_loops, rounds=7)
        single_time = max(times) / POINT_COUNT
        batch_loops = [create_call_loop(land, [batch]) for batch in batches]
        batch_time = max(measure_best_times(*batch_loops, rounds=7)) / POINT_COUNT
        print_row(
            name,
            n,
            format_duration(measure_build_time(function, n)),
            format_duration(single_time),
            f"{single_time / (peer_time / PEER_POINT_COUNT):.3f}",
            format_duration(batch_time),
            f"{batch_time / land.is_basin.sum() / n * 1e9:.3f} ns",
        )


def benchmark_shapes():
    print_header("Inside a rotated basin", "n", "Build", "`land(x)`", "Ratio to ioh f10")
    for n in 2, 30, 300:
        for function in SHAPED_FUNCTION.replace("F3", "F1"), SHAPED_FUNCTION:
            land = btb.landscape(function, 1, n)
            loop = create_call_loop(land, list(sample_points(land, POINT_COUNT)["in basins"]))
            peer_time, own_time = measure_best_times(create_peer_loop(10, n), loop)
            print_row(
                f"`{function}`",
                n,
                format_duration(measure_build_time(function, n)),
                format_duration(own_time / POINT_COUNT),
                f"{own_time / POINT_COUNT / (peer_time / PEER_POINT_COUNT):.3f}",
            )


def benchmark_attractors():
    methods = "find_attractor", "estimate_attraction", "sample_region"
    print_header("F5, n", "Points", *(f"`{method}`, per point" for method in methods))
    for n in 2, 30, 300:
        land = btb.landscape("F5", 1, n)
        for count in 1000, 10_000:
            times = measure_best_times(
                functools.partial(land.find_attractor, land.sample_region(0, count)),
                functools.partial(land.estimate_attraction, count),
                functools.partial(land.sample_region, 2, count),
                rounds=3,
            )
            print_row(n, f"{count:,}", *(format_duration(seconds / count) for seconds in times))


def benchmark_batch_sizes():
    print_header("Batch of F3", "Per point", "Ratio to f21", "Memory beyond input and output")
    land, peer = btb.landscape("F3"), ioh.get_problem(21, 1, 30)
    for size in 1, 10, 1_000_000:
        batch = np.random.default_rng(0).uniform(-5, 5, (size, 30))
        repeat_count, peer_batch = max(1, 1000 // size), batch[:10_000]
        own_time, peer_time = measure_best_times(
            create_call_loop(land, [batch] * repeat_count),
            create_call_loop(peer, [peer_batch] * repeat_count),
            rounds=5,
        )
        own_time /= repeat_count * size
        peer_time /= repeat_count * len(peer_batch)
        tracemalloc.start()
        output_bytes = land(batch).nbytes
        extra_bytes = tracemalloc.get_traced_memory()[1] - output_bytes
        tracemalloc.stop()
        ratio, memory = f"{own_time / peer_time:.3f}", f"{extra_bytes / 1000:.1f} kB"
        print_row(f"{size:,}", format_duration(own_time), ratio, memory)


if __name__ == "__main__":
    benchmark_classes()
    benchmark_shapes()
    benchmark_attractors()
    benchmark_batch_sizes()

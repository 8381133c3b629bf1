"""Shared benchmark code: interleaved timing, sample points and Markdown output."""

import time

import numpy as np


def measure_best_times(*candidates, rounds=15):
    """Return each callable's minimum time in seconds. Calls are interleaved to share any noise."""
    best_times = [np.inf] * len(candidates)
    for _ in range(rounds):
        for index, candidate in enumerate(candidates):
            start = time.perf_counter()
            candidate()
            best_times[index] = min(best_times[index], time.perf_counter() - start)
    return best_times


def create_call_loop(function, arguments):
    """Return a callable that calls `function` once with each of `arguments`."""

    def call_all():
        for argument in arguments:
            function(argument)

    return call_all


def sample_points(land, count):
    """Return `count` independent points each in the box, near the raft and inside basins."""
    rng = np.random.default_rng(1)
    directions = rng.normal(size=(count, land.dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    basins = rng.choice(np.flatnonzero(land.is_basin), count)
    centres, radii = land.centres[basins], land.radii[basins, None]
    return {
        "box": rng.uniform(land.lower, land.upper, (count, land.dimension)),
        "near the raft": centres + directions * radii * rng.uniform(1, 5, (count, 1)),
        "in basins": centres + directions * radii * rng.uniform(0, 1, (count, 1)),
    }


def format_duration(seconds):
    for unit, unit_seconds in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= unit_seconds:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))

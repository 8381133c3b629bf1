"""The content of instances/pinned. `python tests/pins.py` prints what differs on this machine.

`python tests/pins.py --add` writes any missing file. A pinned file never changes.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
from reference import FORMATIONS, sample_test_points

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel, Range

PINNED_DIRECTORY = Path(__file__).parents[1] / "instances" / "pinned"
PAPER_FUNCTIONS = "F1", "F2", "F3", "F4", "F5"
INSTANCES = 0, 1, 2, 2**31 - 1
SHAPE_ARRAYS = "exponents", "conditions", "axis_scales", "rotation"


def generate_cases():
    """Yield the name of each pinned file of instances, with its class and side."""
    for name in PAPER_FUNCTIONS:
        yield name, name, None
    for formation in FORMATIONS[1:]:
        funnels = Funnel(-1, 5, [Basin(-2, 0.5, count=2), Basin(-3, 0.5)], count=3)
        yield formation, FunctionClass(formation, [funnels], formation=formation), None
    basins = Basin(Range(-4, -3), Range(0.01, 0.2), count=12)
    funnels = Funnel(Range(-2, -1), Range(3, 5), [basins], count=2)
    yield "family", FunctionClass("family", [funnels], seed=7), None
    shaped_basins = [
        Basin(-2, 1, exponent=0.05),
        Basin(-3, 1, exponent=4, condition=1e4),
        Basin(-4, 1, exponent=2, condition=1e12, rotated=True),
        Basin(-5, 1, exponent=Range(0.5, 2), condition=Range(1, 1e6), rotated=True),
    ]
    yield "shapes", FunctionClass("shapes", [Funnel(-1, 10, shaped_basins)], seed=8), None
    yield "offset", "F1(offset=0.75)", None
    yield "side", "F1", 10


def sample_new_points(land):
    """Return test points, funnel centres, and points from 1 to 1e-12 from the optimum."""
    direction = np.random.default_rng(0).normal(size=land.dimension)
    scales = 10.0 ** -np.arange(13)[:, None] / np.linalg.norm(direction)
    parts = [
        sample_test_points(land, 3),
        land.centres[~land.is_basin],
        land.x_opt + scales * direction,
    ]
    parts += [land.sample_region(basin, 2) for basin in np.flatnonzero(land.exponents != 1)]
    return np.vstack(parts).tolist()


def hash_arrays(*arrays):
    return hashlib.sha256(b"".join(array.astype("<f8").tobytes() for array in arrays)).hexdigest()


def describe_instance(function, instance, n, side, points=None):
    land = btb.landscape(function, instance, n, side)
    points = points or sample_new_points(land)
    names = ["centres", "radii", "depths", "slopes"]
    if land.rotation is not None:
        names += SHAPE_ARRAYS
    arrays = {name: getattr(land, name) for name in names}
    checksum = hash_arrays(*arrays.values(), land.saddles)
    entry = {"instance": instance, "dimension": n, "sha256": checksum}
    if instance == 1:
        entry |= {name: array.tolist() for name, array in arrays.items()}
    values, regions = land(points).tolist(), land.region(points).tolist()
    return entry | {"points": points, "values": values, "regions": regions}


def describe_runs():
    optimisers = [btb.DHW(), btb.SW(), btb.LPSO(), btb.GPSO(), btb.DE(), btb.DE(CR=0.5)]
    results = btb.run(optimisers, ["F1", "F5"], [2, 30], runs=1, workers=1, quiet=True)
    columns = "algorithm function dimension seed evaluations best_f region jumps".split()
    rows = results.runs[columns].to_dict("records")
    return [row | {"best_x": x.tolist()} for row, x in zip(rows, results.best_points, strict=True)]


def describe_random_draws():
    """Describe the noise, the samples of regions and the estimate of attraction."""
    entries = []
    for n in 2, 30:
        problem = btb.problem("F2(noise=0.5)", 1, n, seed=3)
        land = problem.landscape
        entries.append(
            {
                "dimension": n,
                "noisy_values": [problem(land.x_opt) for _ in range(20)],
                "samples": [hash_arrays(land.sample_region(k, 600, seed=3)) for k in range(3)],
                "attraction": land.estimate_attraction(1000, seed=3).tolist(),
            }
        )
    return entries


DESCRIBERS = {"runs": describe_runs, "random-draws": describe_random_draws}


def read_pins(name):
    return json.loads((PINNED_DIRECTORY / f"{name}.json").read_text())


def find_differences():
    for name, function, side in generate_cases():
        for entry in read_pins(name):
            instance, n = entry["instance"], entry["dimension"]
            if entry != describe_instance(function, instance, n, side, entry["points"]):
                yield f"{name}, instance {instance}, dimension {n}"
    for name, describe in DESCRIBERS.items():
        for expected, actual in zip(read_pins(name), describe(), strict=True):
            if expected != actual:
                yield f"{name}: {expected}"


def add_pins(name, entries):
    path = PINNED_DIRECTORY / f"{name}.json"
    if not path.exists():
        lines = (json.dumps(entry, separators=(",", ":")) for entry in entries)
        path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def add_missing_pins():
    for name, function, side in generate_cases():
        instances = INSTANCES if name in PAPER_FUNCTIONS else INSTANCES[1:3]
        keys = [(instance, n) for n in (2, 10, 30) for instance in instances]
        add_pins(name, (describe_instance(function, *key, side) for key in keys))
    for name, describe in DESCRIBERS.items():
        add_pins(name, describe())


if __name__ == "__main__":
    if "--add" in sys.argv:
        add_missing_pins()
    sys.exit("\n".join(find_differences()) or 0)

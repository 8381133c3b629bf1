"""`python tests/optimisers/test_lshade.py` writes the pinned file if it is missing."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import ioh
import numpy as np
import pytest
from scipy import stats

import btb_suite as btb
from btb_suite.optimisers import LSHADE

PINNED_PATH = Path(__file__).parents[2] / "instances" / "pinned" / "lshade-runs.json"


def perform_pinned_runs():
    for optimiser in LSHADE(), LSHADE(population=20, memory_size=2, p=0.5, archive_ratio=0.5):
        for function, n in ("F1", 2), ("F5", 2), ("F1", 30), ("F5", 30):
            best = optimiser(btb.problem(function, 1, n), budget=1000 * n, seed=1)
            settings = {"algorithm": str(optimiser), "function": function, "dimension": n}
            yield settings | {
                "evaluations": best.evaluations,
                "best_f": best.f,
                "best_x": best.x.tolist(),
            }


class RecordedSphere:
    """A COCO-like sphere around (4, 4, ...), which lists its points."""

    lower_bounds, upper_bounds = np.full(6, -5.0), np.full(6, 5.0)
    number_of_objectives, number_of_constraints, number_of_integer_variables = 1, 0, 0

    def __init__(self):
        self.points = []

    def __call__(self, x):
        self.points.append(x)
        return compute_sphere(x)


def compute_sphere(x):
    return np.square(x - 4).sum(axis=-1)


def test_seeded_runs_match_their_pins():
    assert list(perform_pinned_runs()) == json.loads(PINNED_PATH.read_text())


def test_selection_is_generational_and_the_population_shrinks_linearly():
    """Replay the selection: each trial must be its parent crossed with a valid mutant."""
    problem, budget, initial_size = RecordedSphere(), 300, 10
    LSHADE(initial_size, archive_ratio=0)(problem, budget, seed=1)
    points = np.array(problem.points)
    population, evaluations, repair_count = points[:initial_size], initial_size, 0
    while evaluations + len(population) <= budget:
        population = population[compute_sphere(population).argsort()]
        if evaluations > initial_size:
            size = int(initial_size + (4 - initial_size) / budget * evaluations + 0.5)
            population = population[:size]
        trials = points[evaluations : evaluations + len(population)]
        for x, trial in zip(population, trials, strict=False):
            is_repaired = (trial == (x + 5) / 2) | (trial == (x - 5) / 2)
            is_mutated = (trial != x) & ~is_repaired
            repair_count += is_repaired.sum()
            # pbest is one of the best two. One F in (0, 1] must explain all mutated coordinates.
            directions = population[:2, None, None] - x + population[:, None] - population
            with np.errstate(all="ignore"):
                scales = ((trial - x) / directions)[..., is_mutated]
                is_consistent = np.isclose(scales, scales[..., :1], rtol=1e-6)
            assert (is_consistent & (scales > 0) & (scales < 1 + 1e-6)).all(axis=-1).any()
        if len(trials) < len(population):
            break
        is_selected = compute_sphere(trials) <= compute_sphere(population)
        population = np.where(is_selected[:, None], trials, population)
        evaluations += len(trials)
    assert len(population) == 4
    assert repair_count > 0


MINIONPY_SCRIPT = """
import sys, ioh, minionpy
for seed in range(1, 12):
    problem = ioh.get_problem(int(sys.argv[1]), seed, 10)
    options = {"population_size": 180, "x_tol": 0.0}
    minionpy.LSHADE(problem, [(-5, 5)] * 10, maxevals=8000, seed=seed, options=options).optimize()
    print(problem.state.current_best_internal.y)
"""


@pytest.mark.skipif(not importlib.util.find_spec("minionpy"), reason="no build for Python 3.15")
@pytest.mark.parametrize("problem_id", [3, 10])
def test_errors_are_in_line_with_minionpy(problem_id):
    # A subprocess: after `import minionpy`, importing matplotlib's backends raises RuntimeError.
    command = [sys.executable, "-c", MINIONPY_SCRIPT, str(problem_id)]
    peer_errors = list(map(float, subprocess.check_output(command, timeout=300).split()))
    errors = []
    for seed in range(1, 12):
        problem = ioh.get_problem(problem_id, seed, 10)
        LSHADE()(problem, 8000, seed)
        errors.append(problem.state.current_best_internal.y)
    assert len(peer_errors) == len(errors)
    assert stats.mannwhitneyu(errors, peer_errors).pvalue > 0.01


if __name__ == "__main__":
    with PINNED_PATH.open("x") as file:
        lines = (json.dumps(run, separators=(",", ":")) for run in perform_pinned_runs())
        file.write("[\n" + ",\n".join(lines) + "\n]\n")

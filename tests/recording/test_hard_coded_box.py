import contextlib

import numpy as np
import pytest
from scipy import optimize

import btb_suite as btb
from btb_suite._recording.evaluator import Evaluator, RunTerminated
from btb_suite._recording.record import RunKey


def sample_uniformly(evaluator, n, rng):
    evaluator.evaluate_batch(rng.uniform(-5, 5, (evaluator.budget, n)))


def climb_hill(evaluator, x, rng, step, bound=np.inf):
    f = evaluator.evaluate(x)
    while True:
        y = (x + step * rng.standard_normal(len(x))).clip(-bound, bound)
        if (trial_f := evaluator.evaluate(y)) < f:
            x, f = y, trial_f


HARD_CODED = {
    "uniform": sample_uniformly,
    "clipped": lambda evaluator, n, rng: climb_hill(evaluator, np.zeros(n), rng, 1.0, 5),
    "evolution": lambda evaluator, n, rng: optimize.differential_evolution(
        evaluator.evaluate, [(-5, 5)] * n, rng=rng
    ),
}
LOCAL = {
    "short steps": lambda evaluator, n, rng: climb_hill(evaluator, np.zeros(n), rng, 1e-3),
    "medium steps": lambda evaluator, n, rng: climb_hill(evaluator, np.zeros(n), rng, 0.03),
    "long steps": lambda evaluator, n, rng: climb_hill(evaluator, np.zeros(n), rng, 1.0),
    "gaussian": lambda evaluator, n, rng: evaluator.evaluate_batch(rng.normal(size=(400, n))),
    "simplex": lambda evaluator, n, rng: optimize.fmin(evaluator.evaluate, np.zeros(n), disp=0),
}


def run_search(search, land, budget=400):
    evaluator = Evaluator(land, budget)
    with contextlib.suppress(RunTerminated):
        search(evaluator, land.dimension, np.random.default_rng(land.instance))
    return evaluator.create_record(RunKey("search", land.name, land.dimension, land.instance, 1))


@pytest.mark.parametrize("name", HARD_CODED)
@pytest.mark.parametrize("dimension", [2, 10])
def test_a_search_confined_to_the_bbob_box_fails(name, dimension):
    for instance in range(1, 6):
        record = run_search(HARD_CODED[name], btb.landscape("F1", instance, dimension))
        assert "side=10" in record.failure.partition("\n")[0]
        assert "success" not in record.metrics


@pytest.mark.parametrize("name", LOCAL)
@pytest.mark.parametrize("dimension", [2, 10])
def test_a_local_search_from_the_origin_does_not_fail(name, dimension):
    for instance in range(1, 11):
        assert run_search(LOCAL[name], btb.landscape("F3", instance, dimension)).failure is None


@pytest.mark.parametrize(
    ("function", "side", "budget"), [("F1", None, 99), ("F1", 10, 400), ("F1(offset=0)", None, 400)]
)
def test_a_short_run_or_an_optimum_inside_the_bbob_box_does_not_fail(function, side, budget):
    land = btb.landscape(function, 1, 2, side)
    assert run_search(sample_uniformly, land, budget).failure is None

import math

import mpmath
import numpy as np
import pytest

from btb_suite._jit.kernel import Kernel
from btb_suite._jit.math import compute_exp, compute_log


@Kernel
def call_exp(x: float) -> float:
    return compute_exp(x)


@Kernel
def call_log(x: float) -> float:
    return compute_log(x)


def measure_max_ulp_error(kernel, reference, arguments):
    with mpmath.workprec(100):
        pairs = [(kernel(x), reference(x)) for x in arguments.tolist()]
        return max(abs(actual - exact) / math.ulp(float(exact)) for actual, exact in pairs)


def test_exp_is_within_one_ulp():
    rng = np.random.default_rng(0)
    near_zero = rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-20, 0, 2000)
    interval_ends = (rng.integers(-1000, 1000, 4000) + rng.normal(0.5, 0.01, 4000)) * math.log(2)
    arguments = np.concatenate([rng.uniform(-745, 709.7, 4000), near_zero, interval_ends])
    assert measure_max_ulp_error(call_exp, mpmath.exp, arguments) < 1


def test_log_is_within_one_ulp():
    rng = np.random.default_rng(0)
    near_one = 1 + rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-15, -0.5, 2000)
    arguments = [2 ** rng.uniform(-1074, 1024, 4000), near_one, rng.uniform(0.5, 2, 4000)]
    assert measure_max_ulp_error(call_log, mpmath.log, np.concatenate(arguments)) < 1


@pytest.mark.parametrize("x", [0.0, -0.0, 1.0, -1.0, 709.9, -745.9, 1e308, np.inf, -np.inf, np.nan])
def test_special_values_match_numpy(x):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose([call_exp(x), call_log(x)], [np.exp(x), np.log(x)], rtol=3e-16)

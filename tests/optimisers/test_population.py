import math

import numpy as np
import pytest

from btb_suite._jit.kernel import Kernel
from btb_suite.optimisers._population import Population, is_trial_in_box
from btb_suite.optimisers._problems import Task


@Kernel
def check_trial(state: Population) -> bool:
    return is_trial_in_box(state)


@pytest.mark.parametrize(("lower", "upper"), [(-5.0, 3.0), (0.0, 1.0), (-0.0, 1.0), (-1.0, -0.0)])
def test_the_box_includes_its_bounds_and_excludes_nan(lower, upper):
    n = 19
    state = Population(1, Task(np.sum, np.full(n, lower), np.full(n, upper)), seed=1)
    adjacent = math.nextafter(lower, -math.inf), math.nextafter(upper, math.inf)
    for value in lower, upper, *adjacent, 0.0, -0.0, math.inf, -math.inf, math.nan:
        for coordinate in range(n):
            state.trial[:n] = (lower + upper) / 2
            state.trial[coordinate] = value
            assert check_trial(state) == (lower <= value <= upper)

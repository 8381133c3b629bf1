"""Runs an optimiser once to obtain its search path, which `btb.plot` draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from btb_suite._landscape.landscape import Landscape, check_landscape
from btb_suite._landscape.points import as_points
from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.record import BUDGET_PER_DIMENSION, DEFAULT_TARGET, MAX_BUDGET
from btb_suite._validation import MAX_SEED, InputError, check_integer, create_value_error

type PathOrOptimiser = ArrayLike | Callable[..., Any]


def follow(
    land: Landscape, optimiser: Callable[..., Any], *, budget: int | None = None, seed: int = 0
) -> NDArray[np.float64]:
    """Run an optimiser once, and return its path: the (m, n) points that were the best so far.

    Args:
        land: The landscape.
        optimiser: An optimiser, which is called and seeded as by `btb.run`.
        budget: The maximum number of evaluations, by default 5,000 n. The run also stops at an
            error below 1e-10.
        seed: The seed of the run.
    """
    # Imported here, so that drawing alone does not load the optimisers.
    from btb_suite._execution.single_run import run_optimiser_once

    check_landscape(land)
    if not callable(optimiser):
        raise create_value_error("optimiser", "a callable such as btb.SW()", optimiser)
    if budget is None:
        budget = BUDGET_PER_DIMENSION * land.dimension
    budget = check_integer("budget", budget, 1, MAX_BUDGET)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    evaluator = Evaluator(land, budget, DEFAULT_TARGET, seed, keep_path=True)
    run_optimiser_once(optimiser, evaluator, seed, allow_oracle=True)
    path = evaluator.get_path()
    if not len(path):
        raise InputError("optimiser returned without evaluating a finite point", "optimiser")
    return path


def resolve_path(land: Landscape, path: PathOrOptimiser | None) -> NDArray[np.float64] | None:
    """Return the argument `path` of a figure as an (m, n) array, or None."""
    if path is None:
        return None
    if callable(path):
        return follow(land, path)
    try:
        points = as_points(path, land.dimension).astype(float).reshape(-1, land.dimension)
    except InputError as error:
        raise InputError(f"path must be an optimiser or points x; {error}", "path") from None
    if not (len(points) and np.isfinite(points).all()):
        raise create_value_error("path", "one or more finite points", path)
    return points

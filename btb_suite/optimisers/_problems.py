"""A uniform view of the ioh and COCO problems that an optimiser can be called on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import registry
from btb_suite._landscape import factory
from btb_suite._landscape.landscape import Landscape
from btb_suite._recording.evaluator import Evaluator
from btb_suite._validation import InputError, create_value_error

_MAX_BOUND = 1e150  # its square is finite


@dataclass(frozen=True)
class Task:
    """A function to minimise in a box.

    Attributes:
        objective: Maps a point to its value.
        lower: The lower bounds.
        upper: The upper bounds.
        f_opt: The least value of `objective`, or -inf if it is unknown.
        sign: -1 if `objective` negates a problem that is to be maximised, or else 1.
        landscape: The geometry, if the function is a barrier tree.
        evaluator: If not None, compiled code may evaluate on this in place of `objective`. The
            points that it declines must still go to `objective`.
    """

    objective: Callable[[NDArray[np.float64]], float]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    f_opt: float = -math.inf
    sign: int = 1
    landscape: Landscape | None = None
    evaluator: Evaluator | None = None

    def __post_init__(self) -> None:
        lower, upper = self.lower, self.upper
        if not np.all((lower > -_MAX_BOUND) & (lower < upper) & (upper < _MAX_BOUND)):
            expected = "bounded by finite numbers with lower < upper"
            raise create_value_error("problem", expected, (lower.tolist(), upper.tolist()))

    @property
    def covers_landscape(self) -> bool:
        """Whether there is a landscape and the box contains its box. A user can narrow the box."""
        landscape = self.landscape
        return landscape is not None and bool(
            np.all((self.lower <= landscape.lower) & (landscape.upper <= self.upper))
        )


def create_task(problem: Any) -> Task:
    """Return the task that an ioh or COCO problem poses."""
    # Inside `btb.run`, `problem.landscape` is forbidden to the user's optimiser.
    own_evaluator = getattr(problem, "_evaluator", None)
    landscape = own_evaluator.landscape if isinstance(own_evaluator, Evaluator) else None
    # A user's wrapper or subclass that defines `__call__` must see every evaluation.
    call_module = getattr(type(problem).__call__, "__module__", None) or ""
    is_direct = landscape is not None and call_module.startswith("btb_suite.")
    evaluator = problem._get_evaluator() if is_direct else None
    if hasattr(problem, "meta_data"):
        return _create_ioh_task(problem, landscape, evaluator)
    if hasattr(problem, "lower_bounds"):
        return _create_coco_task(problem, landscape, evaluator)
    if isinstance(landscape := getattr(problem, "landscape", None), Landscape):  # a BareProblem
        return Task(problem, landscape.lower, landscape.upper, landscape.f_opt, 1, landscape)
    expected = "an ioh or COCO problem, such as btb.problem('F1')"
    raise create_value_error("problem", expected, problem)


def _create_ioh_task(
    problem: Any, landscape: Landscape | None, evaluator: Evaluator | None
) -> Task:
    meta_data = problem.meta_data
    lower, upper = np.array(problem.bounds.lb), np.array(problem.bounds.ub)
    if lower.dtype.kind != "f":
        raise InputError(
            f"problem must have real variables, but {meta_data.name} has integer ones", "problem"
        )
    if landscape is None and (function := registry.find_by_log_name(meta_data.name)):
        landscape = factory.landscape(function, meta_data.instance, meta_data.n_variables)
    sign = -1 if meta_data.optimization_type.name == "MAX" else 1
    f_opt = sign * problem.optimum.y
    return Task(
        problem if sign == 1 else lambda x: -problem(x),
        lower,
        upper,
        f_opt if math.isfinite(f_opt) else -math.inf,
        sign,
        landscape,
        evaluator,
    )


def _create_coco_task(
    problem: Any, landscape: Landscape | None, evaluator: Evaluator | None
) -> Task:
    if (
        problem.number_of_objectives != 1
        or problem.number_of_constraints
        or problem.number_of_integer_variables
    ):
        raise InputError(
            "problem must have one objective, real variables and no constraints, "
            f"but {problem.id} does not",
            "problem",
        )
    lower, upper = np.array(problem.lower_bounds), np.array(problem.upper_bounds)
    f_opt = -math.inf if landscape is None else landscape.f_opt
    return Task(problem, lower, upper, f_opt, 1, landscape, evaluator)

"""COCO's function numbers, and `BareProblem`."""

import numbers
from collections.abc import Iterable
from functools import partial
from typing import Any

import cocoex
import numpy as np
from numpy.typing import ArrayLike, NDArray

from btb_suite._classes import registry
from btb_suite._landscape import factory
from btb_suite._landscape.points import as_points
from btb_suite._recording.evaluator import Evaluator
from btb_suite._storage.standard_logs.coco_format import SUITE_NAME
from btb_suite._validation import MAX_SEED, InputError, check_integer
from btb_suite.coco._logs.identity import NumberedFunction

BBOB_SIDE = 10.0


def assign_numbers(functions: Iterable[registry.Function]) -> list[NumberedFunction]:
    """Return F1 to F5 as numbers 1 to 5, and any other classes as 6 and up, in the given order."""
    numbered_functions: dict[str, NumberedFunction] = {}
    last_number = len(registry.PAPER_CLASSES)
    for function_class in map(registry.resolve_class, functions):
        name = function_class.name
        if name in numbered_functions:
            raise InputError(f"functions must have distinct names, got {name!r} twice", "functions")
        if name in registry.PAPER_CLASSES:
            numbered_functions[name] = NumberedFunction(function_class.seed, function_class)
        else:
            last_number += 1
            numbered_functions[name] = NumberedFunction(last_number, function_class)
    return list(numbered_functions.values())


class BareProblem:
    """A function that logs nothing and exposes its optimum.

    Args:
        suite_name: "btb". Any other name gives cocoex's own bare problem.
        function: 1 to 5, or whatever `btb.landscape` takes.
        dimension: The number of variables.
        instance: The instance number.
        side: The box is [-side / 2, side / 2]^n. None is the side of the class.
        seed: The seed of the noise, if the class has any.
    """

    suite_name = SUITE_NAME
    is_tainted = False  # cocoex sets this once the optimum's position has been read

    def __new__(cls, suite_name: str = SUITE_NAME, *args: Any, **kwargs: Any) -> Any:
        if suite_name != SUITE_NAME:
            return cocoex.BareProblem(suite_name, *args, **kwargs)
        return super().__new__(cls)

    def __init__(
        self,
        suite_name: str,
        function: int | registry.Function | NumberedFunction,
        dimension: int,
        instance: int,
        *,
        side: float | None = BBOB_SIDE,
        seed: int = 0,
    ) -> None:
        if not isinstance(function, NumberedFunction):
            if isinstance(function, int | numbers.Number):
                function = f"F{check_integer('function', function, 1, len(registry.PAPER_CLASSES))}"
            (function,) = assign_numbers([function])
        assert function.function_class is not None
        self.numbered_function, self.function = function, function.number
        self.seed = check_integer("seed", seed, 0, MAX_SEED)
        self.landscape = factory.landscape(function.function_class, instance, dimension, side)
        self.dimension, self.instance = self.landscape.dimension, self.landscape.instance
        self._noisy_evaluator = None
        if self.landscape.noise:
            self._noisy_evaluator = Evaluator(self.landscape, noise_seed=self.seed)

    @property
    def id(self) -> str:
        """COCO's id, such as "btb_f003_i01_d30"."""
        return self.numbered_function.format_problem_id(self.dimension, self.instance)

    def __call__(self, x: ArrayLike) -> Any:
        """Return the value at the point `x`, or the values at the rows of the matrix `x`."""
        if (evaluator := self._noisy_evaluator) is None:
            return self.landscape.__call__(x)
        points = as_points(x, self.dimension)
        return evaluator.evaluate(points) if points.ndim == 1 else evaluator.evaluate_batch(points)

    def best_value(self) -> float:
        """Return the minimum value."""
        return self.landscape.f_opt

    def best_parameter(self) -> NDArray[np.float64]:
        """Return a point that has the minimum value."""
        self.is_tainted = True
        return self.landscape.x_opt.copy()

    def __reduce__(self) -> Any:
        create_problem = partial(BareProblem, side=self.landscape.side, seed=self.seed)
        return create_problem, (SUITE_NAME, self.numbered_function, self.dimension, self.instance)

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"BareProblem({SUITE_NAME!r}, {self.function}, {self.dimension}, {self.instance})"

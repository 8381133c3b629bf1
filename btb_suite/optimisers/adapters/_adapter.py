"""The base class of the adapters, which seeds a library and enforces the budget."""

import dataclasses
import importlib
import math
import warnings
from abc import abstractmethod
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.evaluator import RunTerminated
from btb_suite.optimisers._base import Best, Optimiser, resolve_budget, resolve_seed
from btb_suite.optimisers._problems import Task, create_task


class Objective:
    """The function that a library minimises. A call beyond the budget raises `RunTerminated`."""

    def __init__(self, task: Task, budget: int, seed: int) -> None:
        self.lower, self.upper, self.sides = task.lower, task.upper, task.upper - task.lower
        self.budget, self.rng = budget, np.random.default_rng(seed)
        self.evaluations, self.best_f = 0, math.inf
        self.best_x = np.full(len(task.lower), math.nan)
        self.has_terminated = False
        self._task = task

    def __call__(self, x: NDArray[np.float64]) -> float:
        if self.evaluations >= self.budget:
            self._terminate_run()
        f = float(self._task.objective(x))
        self.evaluations += 1
        if f < self.best_f:
            self.best_x[:], self.best_f = x, f
        return f

    def evaluate_batch(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the values at the rows of `points`, in one compiled call where possible."""
        evaluator = self._task.evaluator
        if evaluator is None or self.evaluations + len(points) > self.budget:
            return np.array([self(point) for point in points])
        values = evaluator.evaluate_batch(points, self._task.objective)
        self.evaluations += len(points)
        index = values.argmin()
        if math.isnan(values[index]):  # `argmin` selects a NaN if there is one
            index = np.fmin(values, math.inf).argmin()
        if values[index] < self.best_f:
            self.best_x[:], self.best_f = points[index], float(values[index])
        return values

    def _terminate_run(self) -> NoReturn:
        self.has_terminated = True
        raise RunTerminated

    def __deepcopy__(self, memo: object) -> Self:  # pygmo copies its problem
        return self

    def draw_point(self) -> NDArray[np.float64]:
        """Return a uniform point in the box."""
        return self.rng.uniform(self.lower, self.upper)

    def draw_seed(self) -> int:
        """Return a seed for a library that takes no generator."""
        return int(self.rng.integers(1, 2**31))


@dataclasses.dataclass(frozen=True)
class Adapter(Optimiser):
    """An optimiser that calls another library."""

    library: ClassVar[str]

    @abstractmethod
    def _minimise_objective(self, objective: Objective) -> None:
        """Call the library, which runs until it stops or `objective` raises `RunTerminated`."""

    def __call__(self, problem: Any, budget: int | None = None, seed: int | None = None) -> Best:
        """Optimise an ioh or COCO problem.

        Args:
            problem: A problem with real variables and finite bounds.
            budget: The maximum number of evaluations; 5,000 n by default.
            seed: The seed of the run. By default each call draws a fresh one.
        """
        task = create_task(problem)
        objective = Objective(task, resolve_budget(budget, len(task.lower)), resolve_seed(seed))
        importlib.import_module(self.library)  # before seeding: importing nevergrad draws numbers
        global_state = np.random.get_state()
        np.random.seed(objective.draw_seed())  # parts of cma and nevergrad always draw from it
        try:
            with warnings.catch_warnings(action="ignore"):  # they concern the adapter's settings
                self._minimise_objective(objective)
        except RunTerminated:
            if not objective.has_terminated:  # the problem raised it, to end the caller's run
                raise
        finally:
            np.random.set_state(global_state)
        return Best(objective.best_x, task.sign * objective.best_f, objective.evaluations)

"""The base class of the bundled optimisers, which run in compiled code."""

import dataclasses
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.record import DEFAULT_TARGET
from btb_suite._validation import check_float
from btb_suite.optimisers._base import Best, Optimiser, resolve_budget, resolve_seed
from btb_suite.optimisers._driver import Driver
from btb_suite.optimisers._population import Population
from btb_suite.optimisers._problems import Task, create_task


@dataclasses.dataclass(frozen=True)
class CompiledOptimiser(Optimiser):
    """An optimiser whose steps are kernels. A seed gives the same run on every machine."""

    _driver: ClassVar[Driver]

    @abstractmethod
    def _create_state(self, task: Task, seed: int) -> Population:
        """Return the initial state of a run."""

    def __call__(
        self,
        problem: Any,
        budget: int | None = None,
        seed: int | None = None,
        target: float = DEFAULT_TARGET,
    ) -> Best:
        """Optimise an ioh or COCO problem.

        Args:
            problem: A problem with real variables and finite bounds.
            budget: The maximum number of evaluations; 5,000 n by default. The run also ends after
                twice as many trials, since those outside the box are not evaluated.
            seed: The seed of the run. By default each call draws a fresh one.
            target: The run ends once its error is below this, unless the function is noisy.
                cocoex's own problems hide the error, so there it ends at their final target.
        """
        task = create_task(problem)
        budget, target = resolve_budget(budget, len(task.lower)), check_float("target", target, 0)
        if task.landscape is not None and task.landscape.noise:
            target = 0.0
        state = self._start_run(task, budget, target, resolve_seed(seed))

        def evaluate_until_final_target(x: NDArray[np.float64]) -> float:
            f = problem(x)
            if f < state.best_f and problem.final_target_hit:
                state.is_over = 1
            return f

        if task.landscape is None and target > 0 and hasattr(problem, "final_target_hit"):
            task = dataclasses.replace(task, objective=evaluate_until_final_target)
        self._driver.run(state, task)
        return Best(state.best_x[: state.n].copy(), task.sign * state.best_f, state.evaluations)

    def run(self, evaluator: Evaluator, seed: int) -> None:
        """Perform the same run as a call, directly on `evaluator` and with its budget and target.

        Args:
            evaluator: A new evaluator, for an instance with bounds.
            seed: The seed of the run.
        """
        instance = evaluator.instance
        assert instance.lower is not None
        assert instance.upper is not None
        task = Task(
            evaluator.evaluate,
            instance.lower,
            instance.upper,
            instance.f_opt,
            landscape=instance.landscape,
            evaluator=None if instance.landscape is None else evaluator,
        )
        budget = resolve_budget(evaluator.budget, instance.dimension)
        self._driver.run(self._start_run(task, budget, evaluator.target, seed), task)

    def _start_run(self, task: Task, budget: int, target: float, seed: int) -> Population:
        state = self._create_state(task, seed)
        state.budget, state.target, state.f_opt = budget, target, task.f_opt
        return state

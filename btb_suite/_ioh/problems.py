"""`btb.problem`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import registry
from btb_suite._classes.function_class import FunctionClass
from btb_suite._ioh.facade import EvaluatorProblem, IohProblem
from btb_suite._landscape import factory
from btb_suite._landscape.landscape import Landscape
from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.triggers import UNLIMITED_BUDGET
from btb_suite._validation import MAX_SEED, InputError, check_integer

if TYPE_CHECKING:
    from btb_suite._ioh.tracked_runs import SharedRun

FORK_MESSAGE = (
    "the logger was created in another process, and would lose the evaluations of this one. "
    "Create a logger in each process"
)


class Problem(EvaluatorProblem):
    """A landscape as an `ioh.problem.RealSingleObjective`. `btb.problem` creates it.

    Each run has its own evaluator, which our loggers read instead of receiving every call.

    Attributes:
        function: The `FunctionClass`.
        landscape: The instance's geometry and noise-free function.
    """

    def __init__(self, function: FunctionClass, land: Landscape, seed: int | None) -> None:
        self.function, self.landscape, self._seed = function, land, seed
        self._runs: tuple[SharedRun, ...] = ()  # one for each of our loggers
        name, problem_id = registry.get_log_name(function), registry.get_log_id(function)
        super().__init__(self._create_evaluator(), name, problem_id)

    def _create_evaluator(self) -> Evaluator:
        seed = self._seed
        if seed is None and self.landscape.noise:
            seed = np.random.PCG64().random_raw() >> 1
        return Evaluator(self.landscape, seed=seed)

    def _add_run(self, run: SharedRun) -> None:
        self._runs += (run,)
        self._update_trigger()

    def _remove_run(self, run: SharedRun) -> None:
        self._runs = tuple(other for other in self._runs if other is not run)
        self._update_trigger()
        if not self._runs:
            self._set_refusal(None)

    def _detach_runs(self) -> None:
        for run in self._runs:
            run.detach_problem()

    def _update_trigger(self) -> None:
        """Make the compiled path decline the evaluations that a logger must see."""
        next_evaluation, has_rows = UNLIMITED_BUDGET, False
        for run in self._runs:
            next_evaluation = min(next_evaluation, run.next_evaluation)
            has_rows |= run.output is not None
        self._evaluator.set_trigger(next_evaluation, improvement=has_rows)

    def _handle_fork(self) -> None:
        if self._runs:
            self._set_refusal(InputError(FORK_MESSAGE, "logger"))

    def _evaluate_point(self, x: NDArray[Any]) -> float:
        with self._evaluator.lock:
            self._raise_refusal()
            for run in self._runs:
                run.start_recording()
            y = super()._evaluate_point(x)
            for run in self._runs:
                if run.output is not None:
                    run.output.add_row(self.log_info)
            self._update_trigger()
            return y

    def _restart_run(self, action: Callable[[], None], sign: int) -> None:
        if not self._is_forwarding and self._evaluator.recorder.evaluations:
            # ioh keeps `state.current` and `log_info` through a reset.
            info = self.log_info
            self._forward_last_evaluation()
            IohProblem.log_info.__set__(self, info)
        self._detach_runs()
        self._sign = sign
        self._is_forwarding = (
            sign < 0
            or self._may_have_constraints
            or (self._logger is not None and self._requires_forwarding(self._logger))
        )
        self._bind_evaluator(self._create_evaluator())
        self._call_with_context(action)

    def _requires_forwarding(self, logger: Any) -> bool:
        # The flag is not inherited, since a user's subclass may override the callbacks.
        return not vars(type(logger)).get("_reads_evaluator", False)


def problem(
    function: registry.Function,
    instance: int = 1,
    dimension: int = 30,
    *,
    side: float | None = None,
    seed: int | None = None,
) -> Problem:
    """Return an instance of a function class as an ioh problem.

    Args:
        function: "F1" to "F5", a registered name, a class file, a `FunctionClass`, or a variant
            such as "F3(condition=1e4)".
        instance: The instance number.
        dimension: The number of variables.
        side: The side of the box, to which the instance is scaled; 10 gives [-5, 5]^n. The default
            is the class's own side.
        seed: The seed of the noise, for a class that has noise. By default each run draws a new
            one, which the loggers record.
    """
    function = registry.resolve_class(function)
    if seed is not None:
        seed = check_integer("seed", seed, 0, MAX_SEED)
    return Problem(function, factory.landscape(function, instance, dimension, side=side), seed)

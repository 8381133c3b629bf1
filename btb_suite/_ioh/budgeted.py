"""The problem that an optimiser receives inside an experiment."""

import math
from collections.abc import Callable
from typing import Any, NoReturn, Self

import ioh

from btb_suite._ioh.facade import EvaluatorProblem
from btb_suite._landscape.landscape import Landscape
from btb_suite._recording.evaluator import Evaluator, RunTerminated
from btb_suite._validation import InputError

_OTHER_PROCESS_MESSAGE = (
    "the problem cannot be used in another process, where its evaluations would not be counted. "
    "Run the optimiser in one process; btb.run distributes the runs over the cores"
)


def _create_oracle_error(attribute: str) -> InputError:
    return InputError(
        f"the optimiser read problem.{attribute}, which reveals the optimum without an evaluation. "
        "Pass allow_oracle=True (--allow-oracle) to permit it; optimum.y is always readable",
        "allow_oracle",
    )


class _GuardedOptimum(ioh.RealSolution):
    """An optimum whose `y` is readable and whose `x` is not."""

    def __init__(self, y: float) -> None:
        super().__init__([math.nan], y)

    @property
    def x(self) -> NoReturn:
        raise _create_oracle_error("optimum.x")


class _GuardedLogInfo(ioh.LogInfo):
    """A copy of an `ioh.LogInfo` whose `objective` is a `_GuardedOptimum`."""

    def __init__(self, info: Any) -> None:
        values = info.transformed_y, info.transformed_y_best, info.y, info.y_best
        vectors = info.x, info.violations, info.penalties
        super().__init__(
            info.evaluations,
            info.raw_y,
            info.raw_y_best,
            *values,
            *vectors,
            info.objective,
            info.has_improved,
        )

    @property
    def objective(self) -> Any:
        return _GuardedOptimum(super().objective.y)


class BudgetedProblem(EvaluatorProblem):
    """A problem that raises `RunTerminated` once its run is over. `reset` adds no budget.

    Args:
        evaluator: The run's evaluator, which holds the function, the budget and the target.
        allow_oracle: Whether the optimiser may read `optimum.x`, `landscape` and noise-free
            values. If not, ioh itself never receives them, so no logger can pass them on.
        terminate: Called, with no lock held, in place of raising `RunTerminated`. It must raise.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        *,
        allow_oracle: bool = False,
        terminate: Callable[[], NoReturn] | None = None,
    ) -> None:
        instance = evaluator.instance
        super().__init__(evaluator, instance.log_name, instance.log_id, allow_oracle=allow_oracle)
        self._terminate = terminate

    def _evaluate_slow(self, x: Any) -> Any:
        try:
            return super()._evaluate_slow(x)
        except RunTerminated:
            if self._terminate is None:
                raise
        self._terminate()

    @property
    def landscape(self) -> Landscape | None:
        """The landscape, or None for a function that is no barrier tree. Needs `allow_oracle`."""
        if not self._allow_oracle:
            raise _create_oracle_error("landscape")
        return self._evaluator.landscape

    @property
    def optimum(self) -> Any:
        """The optimum. Its `x` needs `allow_oracle`."""
        if self._allow_oracle:
            return super().optimum
        return _GuardedOptimum(self._sign * self._optimum.y)

    def _get_log_info(self) -> Any:
        if self._allow_oracle:
            return super()._get_log_info()
        self._start_forwarding()  # the recorder's `raw_y` would be free of noise
        return _GuardedLogInfo(super()._get_log_info())

    def _handle_fork(self) -> None:
        self._set_refusal(RuntimeError(_OTHER_PROCESS_MESSAGE))

    # pygmo and pymoo copy their problem. The copy must count towards the same run.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise RuntimeError(_OTHER_PROCESS_MESSAGE)

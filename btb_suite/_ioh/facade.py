"""The base of our ioh problems: ioh's interface over an `Evaluator`."""

import copy
import math
import os
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from sys import getrefcount
from typing import Any

import ioh
import numpy as np
from numpy.typing import NDArray

from btb_suite._ioh.state import State, create_log_info, get_error_offset
from btb_suite._landscape.points import DOUBLE, as_point, as_points
from btb_suite._recording.evaluator import SLOW_PATH, Evaluator, RunTerminated, force_slow_path
from btb_suite._validation import format_value

IohProblem: Any = ioh.problem.RealSingleObjective
_call_ioh_problem = IohProblem.__call__

# ioh passes a logger only meta data and values. This identifies the problem to our loggers.
calling_problem: ContextVar[EvaluatorProblem | None] = ContextVar("calling_problem", default=None)


class EvaluatorProblem(ioh.problem.RealSingleObjective):
    """An ioh problem whose calls go to an `Evaluator`.

    Forwarding a call to ioh costs five times as much as the function. It starts only when ioh's
    own code is needed: for a third-party logger, a constraint or an inversion. Until then, `state`
    and `log_info` are derived from the evaluator's recorder.
    """

    # Attributes that each call reads. Slots are faster than the dictionary of an ioh subclass.
    __slots__ = (
        "__dict__",
        "_allow_oracle",
        "_error_offset",
        "_evaluate_fast",
        "_evaluator",
        "_has_tracking_logger",
        "_is_forwarding",
        "_is_rejected",
        "_last_x",
        "_may_have_constraints",
        "_raw_y",
        "_refusal",
        "_sign",
        "_state",
        "_was_state_read",
        "_y",
    )

    def __init__(
        self, evaluator: Evaluator, name: str, problem_id: int, *, allow_oracle: bool = True
    ) -> None:
        instance = evaluator.instance
        bounds = ioh.RealBounds(np.array(instance.lower), np.array(instance.upper))
        has_x_opt = allow_oracle and instance.x_opt is not None
        x_opt = np.array(instance.x_opt) if has_x_opt else np.full(instance.dimension, math.nan)
        self._optimum = ioh.RealSolution(x_opt, instance.f_opt)
        # Constructing under the real name would replace the wrapped problem of that name.
        super().__init__(
            "BTB", instance.dimension, instance.instance, True, bounds, [], self._optimum
        )
        super().set_name(name)
        super().set_id(problem_id)
        # ioh's constructor repeats the first coordinate's bounds in every coordinate.
        self.bounds.lb, self.bounds.ub = bounds.lb, bounds.ub
        self._allow_oracle = allow_oracle
        self._error_offset = get_error_offset(instance.f_opt)
        self._sign = 1  # -1 while inverted; the evaluator always minimises
        self._logger: Any = None  # ioh keeps no reference, and crashes on a collected logger
        self._has_tracking_logger = False  # whether one of our loggers has ever been attached
        self._may_have_constraints = False
        self._is_forwarding = False
        self._was_state_read = False
        self._raw_y: float | None = None  # not None while a call is inside ioh
        self._is_rejected = False  # whether a hard constraint rejected the forwarded point
        self._refusal: Exception | None = None  # raised by every call
        self._bind_evaluator(evaluator)
        _live_problems.add(self)

    def _bind_evaluator(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._last_x = evaluator.recorder.last_x[: evaluator.recorder.n]
        self._state = State(evaluator.recorder, self.meta_data.final_target, super().state)
        self._select_call_path()

    def _select_call_path(self) -> None:
        is_direct = not self._is_forwarding and self._refusal is None
        self._evaluate_fast: Callable[[Any], float] = (
            self._evaluator.evaluate_fast if is_direct else force_slow_path
        )

    def _set_refusal(self, error: Exception | None) -> None:
        """Make every call raise `error`, or accept calls again if it is None."""
        self._refusal = error
        self._select_call_path()

    def _raise_refusal(self) -> None:
        if self._refusal is not None:
            raise copy.copy(self._refusal)

    def _handle_fork(self) -> None:
        """Refuse calls in a forked child if the parent process expects to record them."""

    def _get_evaluator(self) -> Evaluator | None:
        """Return the evaluator, if compiled code may evaluate on it without calling the problem."""
        if self._is_forwarding or self._refusal is not None:
            return None
        self._state = self._state.take_snapshot(self._evaluator.recorder)
        return self._evaluator

    def __call__(self, x: Any) -> Any:
        """Return the value at the point `x`, or an array of the values at the rows of `x`."""
        # The attribute and the argument account for two references.
        if self._was_state_read and getrefcount(self._state) > 2:
            self._state = self._state.take_snapshot(self._evaluator.recorder)
        f = self._evaluate_fast(x)
        return f if f != SLOW_PATH else self._evaluate_slow(x)

    def _evaluate_slow(self, x: Any) -> Any:
        if self._refusal is not None:
            self._raise_refusal()
        evaluator = self._evaluator
        if self._is_forwarding and not (self._may_have_constraints and self._has_constraints()):
            with evaluator.lock:
                if evaluator.evaluate_fast(x) != SLOW_PATH:
                    return self._forward_last_evaluation()
        points = as_points(x, evaluator.instance.dimension)
        if points.ndim == 1:
            return self._evaluate_point(points)
        if self._is_forwarding:
            return np.fromiter(map(self._evaluate_point, points), DOUBLE, len(points))
        return evaluator.evaluate_batch(points, self._evaluate_point)

    def _evaluate_point(self, x: NDArray[Any]) -> float:
        """Evaluate one point that the compiled path has declined."""
        with self._evaluator.lock:
            if self._has_constraints():
                return self._evaluate_constrained(x)
            f = self._evaluator.evaluate(x)
            return self._forward_last_evaluation() if self._is_forwarding else f

    def _has_constraints(self) -> bool:
        return self._may_have_constraints and super().constraints.n() > 0

    def _evaluate_constrained(self, x: NDArray[Any]) -> float:
        """Record `x` after ioh has applied the constraints: its penalised value ranks it."""
        evaluator = self._evaluator
        if evaluator.is_over:
            raise RunTerminated
        point = as_point(x, evaluator.instance.dimension)
        f = evaluator.preview_value(point)
        land = evaluator.landscape
        self._is_rejected = True  # until ioh calls `evaluate`
        y = self._forward_evaluation(point, f, f if land is None else land(point))
        if self._is_rejected:
            evaluator.count_rejected()
        else:
            evaluator.add_evaluation(point, self._sign * y)
        return y

    def _forward_last_evaluation(self) -> float:
        recorder = self._evaluator.recorder
        return self._forward_evaluation(self._last_x, recorder.last_f, recorder.last_true_f)

    def _forward_evaluation(self, x: NDArray[np.float64], f: float, true_f: float) -> float:
        """Pass an evaluation with a known value through ioh, and return ioh's result."""
        if not (math.isfinite(f) or np.isfinite(x).all()):
            x = np.nan_to_num(x)  # ioh does not count an x that is not finite
        self._y = self._sign * f
        self._raw_y = (true_f if self._allow_oracle else f) - self._error_offset
        try:
            if self._has_tracking_logger:
                return self._call_with_context(partial(_call_ioh_problem, self, x))
            return _call_ioh_problem(self, x)
        finally:
            self._raw_y = None

    def evaluate(self, x: Any) -> float:
        """Return the error at `x`, which loggers write as `raw_y`, as they do for BBOB."""
        with self._evaluator.lock:
            if self._raw_y is None:  # called by the user, not by ioh
                return self._sign * self(x) - self._error_offset
            self._is_rejected = False
            return self._raw_y

    def transform_objectives(self, y: float) -> float:
        """Return the value itself: adding f_opt to the error `y` would change its last bit."""
        return self._y

    def _start_forwarding(self) -> None:
        """Bring ioh's own state up to date, and forward every later call to ioh."""
        recorder = self._evaluator.recorder
        with self._evaluator.lock:
            if self._is_forwarding:
                return
            self._is_forwarding = True
            self._select_call_path()
            # ioh's state has no setters, so replay a run with the same best and last evaluations.
            origin = np.zeros(recorder.n)
            for evaluation in range(1, recorder.evaluations):
                if evaluation == recorder.best_evaluation:
                    best_x = recorder.best_x[: recorder.n]
                    self._forward_evaluation(best_x, recorder.best_f, recorder.best_f)
                else:
                    self._forward_evaluation(origin, math.inf, math.inf)
            if recorder.evaluations:
                self._forward_last_evaluation()

    def _call_with_context(self, action: Callable[[], Any]) -> Any:
        """Call `action`, in which ioh calls the logger, with `calling_problem` set."""
        token = calling_problem.set(self)
        try:
            return action()
        finally:
            calling_problem.reset(token)

    def _restart_run(self, action: Callable[[], None], sign: int) -> None:
        """Call `action`, which resets ioh's state, and continue with this `sign`."""
        self._start_forwarding()
        self._sign = sign
        self._call_with_context(action)

    def _update_meta_data(self, action: Callable[[], None]) -> None:
        if self._logger is None:
            action()
        else:  # ioh starts a new run
            self._restart_run(action, self._sign)

    def _enable_constraints(self) -> None:
        self._start_forwarding()
        self._may_have_constraints = True

    @property
    def state(self) -> Any:
        """The number of evaluations, and the latest and best solutions."""
        self._was_state_read = True
        return super().state if self._is_forwarding else self._state

    @property
    def log_info(self) -> Any:
        """The latest evaluation, as loggers receive it."""
        return self._get_log_info()

    @log_info.setter
    def log_info(self, info: Any) -> None:
        self._start_forwarding()
        IohProblem.log_info.__set__(self, info)

    def _get_log_info(self) -> Any:
        recorder = self._evaluator.recorder
        if self._is_forwarding or not recorder.evaluations:
            return super().log_info
        return create_log_info(recorder, self._optimum)

    @property
    def constraints(self) -> Any:
        """The set of constraints."""
        self._enable_constraints()  # the caller can add to the set
        return super().constraints

    def add_constraint(self, constraint: Any) -> None:
        """Apply `constraint` to later evaluations."""
        self._enable_constraints()
        super().add_constraint(constraint)

    def enforce_bounds(
        self, weight: float = 1.0, how: Any = ioh.ConstraintEnforcement.SOFT, exponent: float = 1.0
    ) -> None:
        """Penalise points outside the bounds by `weight` * violation^`exponent`, as `how` says."""
        self._enable_constraints()
        super().enforce_bounds(weight, how, exponent)

    def reset(self) -> None:
        """Reset `state`, and start a new run in the logger."""
        self._restart_run(super().reset, self._sign)

    def invert(self) -> None:
        """Negate the objective, switch between minimisation and maximisation, and reset."""
        self._restart_run(super().invert, -self._sign)

    def set_id(self, new_problem_id: int) -> None:
        """Set `meta_data.problem_id`. If a logger is attached, this resets the problem."""
        self._update_meta_data(partial(super().set_id, new_problem_id))

    def set_name(self, new_name: str) -> None:
        """Set `meta_data.name`. If a logger is attached, this resets the problem."""
        self._update_meta_data(partial(super().set_name, new_name))

    def set_final_target(self, new_target: float) -> None:
        """Set `meta_data.final_target`. If a logger is attached, this resets the problem."""
        if self._logger is None and self._evaluator.recorder.evaluations:
            self._start_forwarding()  # `final_target_found` now depends on the order of events
        self._update_meta_data(partial(super().set_final_target, new_target))
        self._state = State(self._evaluator.recorder, new_target, super().state)

    def set_instance(self, new_instance: int) -> None:
        """Raise `TypeError`: ioh would change the label and keep the function."""
        raise TypeError(
            f"set_instance({new_instance!r}) would relabel instance {self.meta_data.instance} "
            f"without changing it; call btb.problem with instance={new_instance!r} instead"
        )

    def attach_logger(self, logger: Any) -> None:
        """Send evaluations to `logger`, in place of any other logger."""
        if not isinstance(logger, ioh.logger.Logger):
            raise TypeError(f"logger must be an ioh logger, got {format_value(logger)}")
        if self._requires_forwarding(logger):
            self._start_forwarding()
        self._detach_runs()
        previous_logger, self._logger = self._logger, logger
        self._call_with_context(partial(super().attach_logger, logger))
        del previous_logger  # ioh pointed to it until now

    def _detach_runs(self) -> None:
        """End the runs of the loggers that read the evaluator."""

    def _requires_forwarding(self, logger: Any) -> bool:
        """Return whether `logger` must receive each call from ioh."""
        return True

    def detach_logger(self) -> None:
        """Stop sending evaluations to the logger."""
        self._detach_runs()
        super().detach_logger()
        self._logger = None

    def log_metric(self, name: str, value: float) -> None:
        """Store a number with this run. It becomes a column of `runs`.

        Args:
            name: The column's name. A later call with the same name replaces the value.
            value: A real number or a bool.
        """
        self._raise_refusal()
        self._evaluator.log_metric(name, value)

    def recommend(self, x: Any) -> None:
        """Declare the optimiser's current answer. This uses no evaluation.

        Args:
            x: A point. On a noisy function, the run is scored at the latest such point. On other
                functions it has no effect.
        """
        self._raise_refusal()
        self._evaluator.recommend(x)


_live_problems: weakref.WeakSet[EvaluatorProblem] = weakref.WeakSet()


def _notify_problems_of_fork() -> None:
    for problem in _live_problems:
        problem._handle_fork()


if hasattr(os, "register_at_fork"):  # absent on Windows
    os.register_at_fork(after_in_child=_notify_problems_of_fork)

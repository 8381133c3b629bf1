"""ioh's `RealState` and `LogInfo`, derived from a recorder while calls bypass ioh."""

import math
from operator import attrgetter
from typing import Any

import ioh
import numpy as np

from btb_suite._recording.recorder import Recorder

_EMPTY_SOLUTION = ioh.RealSolution([], math.nan)
_EPSILON = np.finfo(float).eps


def get_error_offset(f_opt: float) -> float:
    """Return the value to subtract from f to obtain ioh's `raw_y`: 0 if `f_opt` is unknown."""
    return f_opt if math.isfinite(f_opt) else 0.0


class _CachedSolution(ioh.RealSolution):
    """The best solution, reused until it changes or its writable `x` is handed out."""

    __slots__ = ("_evaluation",)
    _evaluation: int  # the evaluation that found it, or -1 if it must not be reused

    @property
    def x(self) -> Any:
        self._evaluation = -1
        return super().x

    @x.setter
    def x(self, value: Any) -> None:
        self._evaluation = -1
        ioh.RealSolution.x.__set__(self, value)


_NO_CACHED_SOLUTION = _CachedSolution([], math.nan)
_NO_CACHED_SOLUTION._evaluation = -1


class _RecorderSnapshot:
    """A copy of the recorder's fields that `State` reads."""

    def __init__(self, recorder: Recorder) -> None:
        self.n, self.f_opt = recorder.n, recorder.f_opt
        self.evaluations, self.best_evaluation = recorder.evaluations, recorder.best_evaluation
        self.last_f, self.best_f = recorder.last_f, recorder.best_f
        self.last_x, self.best_x = recorder.last_x.copy(), recorder.best_x.copy()


class State(ioh.RealState):
    """A view of a recorder.

    ioh's state is a snapshot, but a copy for each read would cost as much as an evaluation. The
    problem therefore calls `take_snapshot` before an evaluation if the view is still referenced.
    """

    __slots__ = ("_best", "_final_target", "_initial_state", "_source")

    def __init__(self, recorder: Recorder, final_target: float, initial_state: Any) -> None:
        super().__init__(_EMPTY_SOLUTION)
        self._source: Recorder | _RecorderSnapshot = recorder
        self._final_target = final_target
        self._initial_state = initial_state  # after a reset, ioh keeps the last `current`
        self._best = _NO_CACHED_SOLUTION

    def take_snapshot(self, recorder: Recorder) -> State:
        """Turn this view into a snapshot, and return a new view of `recorder`."""
        self._source = _RecorderSnapshot(recorder)
        return State(recorder, self._final_target, self._initial_state)

    evaluations = property(attrgetter("_source.evaluations"))
    y_unconstrained = property(attrgetter("_source.last_f"))
    y_unconstrained_best = property(attrgetter("_source.best_f"))

    @property
    def has_improved(self) -> bool:
        return self._source.best_evaluation == self._source.evaluations > 0

    @property
    def optimum_found(self) -> bool:
        return bool(abs(self._source.best_f - self._source.f_opt) < _EPSILON)

    @property
    def final_target_found(self) -> bool:
        return abs(self._source.best_f - self._source.f_opt) < self._final_target

    @property
    def current_best(self) -> Any:
        source, solution = self._source, self._best
        if solution._evaluation != source.best_evaluation:
            evaluation = source.best_evaluation
            solution = self._best = _CachedSolution(source.best_x[: source.n], source.best_f)
            solution._evaluation = evaluation
        return solution

    @property
    def current_best_internal(self) -> Any:
        source = self._source
        raw_y = source.best_f - get_error_offset(source.f_opt)
        return ioh.RealSolution(source.best_x[: source.n], raw_y)

    @property
    def current(self) -> Any:
        source = self._source
        if not source.evaluations:
            return self._initial_state.current
        return ioh.RealSolution(source.last_x[: source.n], source.last_f)

    @property
    def current_internal(self) -> Any:
        source = self._source
        if not source.evaluations:
            return self._initial_state.current_internal
        raw_y = source.last_f - get_error_offset(source.f_opt)
        return ioh.RealSolution(source.last_x[: source.n], raw_y)

    def __repr__(self) -> str:
        return (
            f"<State evaluations: {self.evaluations} final_target_found: "
            f"{str(self.final_target_found).lower()} current_best: {self.current_best!r}>"
        )


def create_log_info(recorder: Recorder, optimum: Any, sign: int = 1) -> Any:
    """Return the `ioh.LogInfo` of the recorder's latest evaluation. `raw_y` is free of noise.

    Args:
        recorder: A recorder with at least one evaluation.
        optimum: The `ioh.RealSolution` to report as `objective`.
        sign: -1 if the problem is inverted.
    """
    offset = get_error_offset(recorder.f_opt)
    y, best_y = sign * recorder.last_f, sign * recorder.best_f
    return ioh.LogInfo(
        recorder.evaluations,
        recorder.last_true_f - offset,
        recorder.best_true_f - offset,
        y,
        best_y,
        y,
        best_y,
        recorder.last_x[: recorder.n].tolist(),
        [0.0],
        [0.0],
        optimum,
        recorder.best_evaluation == recorder.evaluations,
    )


def is_rejected(info: Any) -> bool:
    """Return whether a hard constraint rejected the point of the `ioh.LogInfo` `info`.

    ioh then skips the function, and reports the penalty in place of each value.
    """
    return bool(
        info.raw_y == info.transformed_y == info.y
        and info.violations.any()
        and (info.penalties[0] or not (info.y or info.penalties.any()))
    )

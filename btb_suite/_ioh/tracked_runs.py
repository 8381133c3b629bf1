"""One run in one logger: which evaluator records it, and how it ends."""

import copy
import math
import threading
import weakref
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import ioh

from btb_suite._ioh.problems import Problem
from btb_suite._ioh.registration import enable_point_storage, get_landscape, latest_evaluation
from btb_suite._ioh.state import create_log_info, is_rejected
from btb_suite._ioh.triggers import EVERY_EVALUATION
from btb_suite._recording.evaluator import SLOW_PATH, Evaluator
from btb_suite._recording.functions import BenchmarkFunction, FunctionInstance, TreeFunction
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._recording.triggers import UNLIMITED_BUDGET
from btb_suite._storage.open_runs import InterruptionMonitor
from btb_suite._validation import InputError

if TYPE_CHECKING:
    from btb_suite._ioh.analyzer_output import RunOutput
    from btb_suite._ioh.tracking import RunTracker

_SUPERSEDED_MESSAGE = (
    "this problem's logger has moved on to another problem. A logger follows one run at a time in "
    "each thread: attach it just before each run, and reset or detach a problem before you call it "
    "again"
)
_NO_EVALUATION = math.nan, math.nan, None


class TrackedRun(ABC):
    """One run in one logger. It is pending until its first evaluation, then active, then ended."""

    evaluator: Evaluator

    def __init__(self, tracker: RunTracker, function: BenchmarkFunction, meta_data: Any) -> None:
        self.function, self.meta_data = function, meta_data
        self.sign = -1 if meta_data.optimization_type == ioh.OptimizationType.MAX else 1
        self.attaching_thread = threading.current_thread()
        self.evaluating_thread: threading.Thread | None = None  # None while the run is pending
        self.output: RunOutput | None = None  # for an active run of an Analyzer
        self.is_ended = False
        self._tracker = tracker
        self._final_record: RunRecord | None = None

    def start_recording(self) -> None:
        """Start the run if it is pending. Call this before each evaluation that Python sees."""
        if self.evaluating_thread is None:
            self._monitor = InterruptionMonitor()
            self._tracker.activate_run(self)

    def may_continue_without(self, thread: threading.Thread) -> bool:
        """Return whether a thread other than `thread` may still be performing this active run."""
        return self.evaluating_thread is not thread and any(
            other is not None and other is not thread and other.is_alive()
            for other in (self.evaluating_thread, self.attaching_thread)
        )

    def get_key(self) -> RunKey:
        meta_data = self.meta_data
        return RunKey("", self.function.name, meta_data.n_variables, meta_data.instance, 0)

    def get_record(self) -> RunRecord:
        """Return the record of an active or ended run."""
        if self._final_record is not None:
            return self._final_record
        record = self.evaluator.create_record(self.get_key())
        record.metrics["evaluations"] = self.evaluator.recorder.evaluations  # absent in a failure
        return self._monitor.mark_record(record)

    def end_recording(self) -> None:
        """Fix the run's record and rows. Later evaluations are not part of it."""
        if self.evaluating_thread is not None and not self.is_ended:
            self._final_record = self.get_record()
            if self.output is not None and (info := self._get_last_info()) is not None:
                self.output.add_last_row(info)
        self.is_ended = True

    def mark_superseded(self) -> None:
        """End the run because another has started. Later calls of its problem are errors."""
        self.end_recording()

    def detach_problem(self) -> None:
        """End the run. Later calls of its problem are legal, and not logged."""
        self.end_recording()

    def request_next_call(self) -> None:
        """Make sure that `output` receives the next evaluation, because its triggers changed."""
        if self.output is not None:
            self.output.next_evaluation = EVERY_EVALUATION

    @abstractmethod
    def _get_last_info(self) -> Any:
        """Return the `ioh.LogInfo` of the last evaluation, or None if there is none."""


class SharedRun(TrackedRun):
    """A run of `btb.problem`, whose evaluator the logger reads. Most calls cost nothing here."""

    def __init__(self, tracker: RunTracker, problem: Problem, meta_data: Any) -> None:
        super().__init__(tracker, TreeFunction(problem.function), meta_data)
        self.evaluator = problem._evaluator
        self._optimum = problem.optimum
        self._problem = weakref.ref(problem)  # the problem holds the logger, which must be freed

    @property
    def next_evaluation(self) -> int:
        """The next evaluation for which the problem must call `start_recording` and `add_row`."""
        if self.evaluating_thread is None:
            return EVERY_EVALUATION
        return UNLIMITED_BUDGET if self.output is None else self.output.next_evaluation

    def request_next_call(self) -> None:
        super().request_next_call()
        if (problem := self._problem()) is not None:
            problem._update_trigger()

    def mark_superseded(self) -> None:
        if not self.is_ended and (problem := self._problem()) is not None:
            problem._set_refusal(InputError(_SUPERSEDED_MESSAGE, "logger"))
        self.end_recording()

    def detach_problem(self) -> None:
        if self._tracker.is_in_own_process():
            self.end_recording()
        if (problem := self._problem()) is not None:
            problem._remove_run(self)

    def _get_last_info(self) -> Any:
        recorder = self.evaluator.recorder
        return create_log_info(recorder, self._optimum, self.sign) if recorder.evaluations else None


class ObservedRun(TrackedRun):
    """A run of any other ioh problem, which is recorded from the `LogInfo` of each evaluation."""

    def __init__(self, tracker: RunTracker, function: BenchmarkFunction, meta_data: Any) -> None:
        super().__init__(tracker, function, meta_data)
        key = meta_data.instance, meta_data.n_variables
        if function.function_class is None:
            instance = FunctionInstance(*key)
        else:
            instance = FunctionInstance.from_landscape(get_landscape(function.function_class, *key))
            enable_point_storage()
        self.evaluator = Evaluator(instance)
        # The optimum is all that identifies the problem in a `LogInfo`.
        self._x_opt = None if instance.x_opt is None else instance.x_opt.tobytes()
        self._evaluate_fast = None if instance.landscape is None else self.evaluator.evaluate_fast
        self._evaluation_count = 0
        self._last_info: Any = None
        # ioh's `y_best` while it is also the evaluator's and calls may be routine, or else NaN.
        self._routine_y_best = math.nan

    def record_routine_call(self, info: Any) -> bool:
        """Record `info` and return True, if it is this run's next call and improves nothing."""
        evaluation = info.evaluations
        if evaluation != self._evaluation_count + 1 or info.y_best != self._routine_y_best:
            return False
        if (evaluate_fast := self._evaluate_fast) is not None:
            # `info.x` would cost more than the evaluation. A penalty makes the values differ.
            f, _, x = getattr(latest_evaluation, "values", _NO_EVALUATION)
            if self.sign * f != info.y or evaluate_fast(x) == SLOW_PATH:
                return False
        self._evaluation_count = evaluation
        self._last_info = info
        if (output := self.output) is not None and evaluation >= output.next_evaluation:
            output.add_row(info)
        return True

    def record_call(self, info: Any) -> None:
        """Record the evaluation that the `ioh.LogInfo` `info` describes."""
        if self._x_opt is None and not self.is_ended:
            self._adopt_optimum(info)
        if (
            self.is_ended
            or info.evaluations <= self._evaluation_count
            or info.objective.x.tobytes() != self._x_opt
        ):
            raise InputError(_SUPERSEDED_MESSAGE, "logger")
        self.start_recording()
        evaluator = self.evaluator
        if is_rejected(info):
            self._advance_count(info.evaluations)
        else:
            self._advance_count(info.evaluations - 1)
            evaluator.add_evaluation(info.x, self.sign * info.y)
        y_best = self.sign * evaluator.recorder.best_f
        self._routine_y_best = math.nan if evaluator.is_noisy else y_best
        self._evaluation_count, self._last_info = info.evaluations, info
        if self.output is not None:
            self.output.add_row(info)

    def end_recording(self) -> None:
        self._routine_y_best = math.nan
        super().end_recording()

    def _advance_count(self, evaluation_count: int) -> None:
        """Count the evaluations up to `evaluation_count` that the evaluator has not received."""
        with self.evaluator.lock:
            if (missing_count := evaluation_count - self.evaluator.recorder.evaluations) > 0:
                self.evaluator.count_rejected(missing_count)

    def get_record(self) -> RunRecord:
        self._advance_count(self._evaluation_count)
        return super().get_record()

    def _adopt_optimum(self, info: Any) -> None:
        f_opt = self.sign * (-1 if _has_stale_objective(info) else 1) * info.objective.y
        f_opt = f_opt if math.isfinite(f_opt) else -math.inf
        self.evaluator = Evaluator(copy.replace(self.evaluator.instance, f_opt=f_opt))
        self._x_opt = info.objective.x.tobytes()

    def _get_last_info(self) -> Any:
        return self._last_info


def _has_stale_objective(info: Any) -> bool:
    """Return whether `info.objective.y` has the sign from before `invert`, which ioh keeps.

    The value is then the negation of `raw_y`, or of `raw_y` + f_opt as in BBOB.
    """
    return info.transformed_y != info.raw_y and any(
        math.isclose(-info.transformed_y, info.raw_y + offset) for offset in (0, info.objective.y)
    )

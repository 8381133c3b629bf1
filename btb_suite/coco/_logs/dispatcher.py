"""The link between a problem's evaluator and the log directories of its observers."""

import os
import warnings
import weakref
from functools import partial

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.open_runs import InterruptionMonitor
from btb_suite._validation import InputError
from btb_suite.coco._logs.directory import LogDirectory
from btb_suite.coco._logs.identity import LoggedProblem
from btb_suite.coco._logs.row_writer import MAX_LOGGED_DIMENSION
from btb_suite.coco._logs.rows import RunLog
from btb_suite.coco._logs.triggers import RowOptions


class LogDispatcher:
    """Passes an observed run's evaluations to its logs in blocks, and writes the run at its end."""

    def __init__(self, evaluator: Evaluator, problem: LoggedProblem) -> None:
        self.evaluator, self.problem = evaluator, problem
        self.logs: dict[LogDirectory, RunLog] = {}
        self.monitor = InterruptionMonitor()
        self.is_forked = False
        self._algorithms: dict[LogDirectory, str] = {}
        dimension = problem.dimension
        self._coordinate_count = dimension if dimension <= MAX_LOGGED_DIMENSION else 0
        # A bound method would form a reference cycle with the evaluator.
        evaluator.stream_samples(partial(_dispatch_samples, self.logs), self._coordinate_count)
        open_dispatchers.add(self)

    @property
    def problem_id(self) -> str:
        problem = self.problem
        return problem.function.format_problem_id(problem.dimension, problem.instance)

    def add_log(self, directory: LogDirectory, algorithm: str, options: RowOptions) -> None:
        """Log the run to `directory` too. `algorithm` is "" if it has no name."""
        directory.register_function(self.problem.function)
        self.logs[directory] = RunLog(self.problem, options)
        self._algorithms[directory] = algorithm

    def add_recommendation(self, x: NDArray[np.float64], f: float) -> None:
        """Log that the optimiser now recommends `x`, whose noise-free value is `f`."""
        points, counts = x[None, : self._coordinate_count], [self.evaluator.recorder.evaluations]
        for log in self.logs.values():
            log.add_recommendations(points, np.array([f]), np.array(counts))

    def check_process(self) -> None:
        """Raise `InputError` in a forked child, whose evaluations would never be written."""
        if self.is_forked:
            raise InputError(
                f"{self.problem_id} is observed in a parent process, so its evaluations in process "
                f"{os.getpid()} would be lost. Create the observer and the problem in this process"
            )

    def write_run(self) -> None:
        """Write the run to each directory, unless it has no evaluation."""
        open_dispatchers.discard(self)
        evaluator, problem = self.evaluator, self.problem
        if not evaluator.recorder.evaluations:
            return
        key = RunKey("", problem.function.name, problem.dimension, problem.instance, 1)
        with evaluator.lock:
            evaluator.set_trigger(evaluation=0)
            evaluator.flush_samples()
            record = self.monitor.mark_record(evaluator.create_record(key))
        for directory, log in self.logs.items():
            key = RunKey(self._algorithms[directory], *key[1:])
            directory.append_run(RunRecord(key, record.metrics, record.arrays, record.failure), log)
        if record.failure is not None:
            status = "is left out" if record.metrics.get("is_interrupted") else "failed"
            message = f"the run on {self.problem_id} {status}: {record.failure.strip()}"
            warnings.warn(message, stacklevel=1)


def _dispatch_samples(
    logs: dict[LogDirectory, RunLog], points: NDArray[np.float64], values: NDArray[np.float64]
) -> None:
    for log in logs.values():
        log.add_evaluations(points, values)


def _disable_inherited_runs() -> None:
    for dispatcher in list(open_dispatchers):
        dispatcher.is_forked = True
        dispatcher.evaluator.set_trigger(evaluation=0)  # every call takes the slow path
    open_dispatchers.clear()


open_dispatchers: weakref.WeakSet[LogDispatcher] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # absent on Windows
    os.register_at_fork(after_in_child=_disable_inherited_runs)

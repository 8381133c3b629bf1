"""The runs of a logger: when each starts and ends, and the table of their metrics."""

import os
import threading
import warnings
import weakref
from collections import Counter
from typing import TYPE_CHECKING, Any

from btb_suite._ioh.facade import calling_problem
from btb_suite._ioh.problems import FORK_MESSAGE, Problem
from btb_suite._ioh.tracked_runs import ObservedRun, SharedRun, TrackedRun
from btb_suite._recording.columns import COLUMN_NAMES, build_run_table
from btb_suite._recording.functions import IohFunction, identify_function
from btb_suite._recording.record import RunRecord
from btb_suite._storage.open_runs import defer_termination
from btb_suite._validation import InputError

if TYPE_CHECKING:
    import pandas as pd

    from btb_suite._ioh.analyzer_output import AnalyzerOutput

_TABLE_COLUMNS = [name for name in COLUMN_NAMES if name not in {"algorithm", "budget"}]
_process_id = os.getpid()  # cached: the system call can cost as much as an evaluation


def _update_process_id() -> None:
    global _process_id
    _process_id = os.getpid()


if hasattr(os, "register_at_fork"):  # absent on Windows
    os.register_at_fork(after_in_child=_update_process_id)


class RunTracker:
    """Follows the runs of one logger, and keeps a row for each.

    A run ends when the thread that evaluates it starts another, or when the logger is closed, so
    threads can share a logger.

    Args:
        output: Where an Analyzer writes its runs, or None.
    """

    def __init__(self, output: AnalyzerOutput | None = None) -> None:
        self._output = output
        self._process_id = _process_id
        self._rows: list[dict[str, Any]] = []
        self._attached_runs: weakref.WeakSet[TrackedRun] = weakref.WeakSet()
        self._unwritten_runs: list[TrackedRun] = []  # those with evaluations
        self._observed_runs: dict[int, ObservedRun] = {}  # the latest of each attaching thread
        self._latest_observed_run: ObservedRun | None = None

    def is_in_own_process(self) -> bool:
        return self._process_id == _process_id

    def _check_process(self) -> None:
        if not self.is_in_own_process():
            raise InputError(FORK_MESSAGE, "logger")

    def attach_run(self, meta_data: Any) -> None:
        """Create a pending run on the problem with this `ioh.MetaData`."""
        self._check_process()
        problem = calling_problem.get()
        if problem is not None:
            problem._has_tracking_logger = True
        run: TrackedRun
        if isinstance(problem, Problem):
            run = SharedRun(self, problem, meta_data)
        else:
            function = identify_function(meta_data)
            if problem is not None and function.function_class is not None:
                # Inside btb.run, a region would reveal the optimum.
                function = IohFunction(meta_data.name)
            run = ObservedRun(self, function, meta_data)
        with defer_termination():
            self._attached_runs.add(run)
            if isinstance(run, ObservedRun):
                if previous_run := self._observed_runs.get(threading.get_ident()):
                    previous_run.mark_superseded()
                self._observed_runs[threading.get_ident()] = self._latest_observed_run = run
            elif isinstance(problem, Problem) and isinstance(run, SharedRun):
                problem._add_run(run)
            self._finish_previous_runs()
            if self._output is not None:
                self._output.check_function(run.function)

    def activate_run(self, run: TrackedRun) -> None:
        """Start `run`, whose first evaluation the current thread is making."""
        with defer_termination():
            self._finish_previous_runs()
            if self._output is not None:
                run.output = self._output.start_run(run)
            run.evaluating_thread = threading.current_thread()
            self._unwritten_runs.append(run)

    def _finish_previous_runs(self) -> None:
        thread = threading.current_thread()
        for run in list(self._unwritten_runs):
            if run.is_ended or not run.may_continue_without(thread):
                run.mark_superseded()
                self._write_run(run)
            elif run.attaching_thread is thread and run.output is not None:
                run.output.read_attributes()  # ioh reads them at the next attach

    def _write_run(self, run: TrackedRun) -> None:
        self._unwritten_runs.remove(run)
        record = run.get_record()
        if not record.metrics["evaluations"]:  # the only call raised an error
            return
        self._rows.append(_create_row(record, run.sign))
        if run.output is not None:
            run.output.write_run(record)
        if record.failure and not record.metrics.get("is_interrupted"):
            key, cause = record.key, record.failure.partition("\n")[0]
            message = f"the run on {key.function}, instance {key.instance}, failed: {cause}"
            warnings.warn(message, skip_file_prefixes=(os.path.dirname(__file__),))  # noqa: PTH120

    def observe_call(self, info: Any) -> None:
        """Record an evaluation that ioh reports, unless its problem shares an evaluator."""
        run = self._observed_runs.get(threading.get_ident())
        if run is not None and self._process_id == _process_id and run.record_routine_call(info):
            return
        if isinstance(calling_problem.get(), Problem):
            return
        if (run := self._get_observed_run()) is not None:
            self._check_process()
            if not run.record_routine_call(info):
                run.record_call(info)

    def _get_observed_run(self) -> ObservedRun | None:
        run = self._observed_runs.get(threading.get_ident())
        return self._latest_observed_run if run is None or run.is_ended else run

    def recommend(self, x: Any) -> None:
        """Make `x` the incumbent of the current thread's run, or else of the latest run."""
        self._check_process()
        thread = threading.current_thread()
        own_runs = [run for run in self._unwritten_runs if run.evaluating_thread is thread]
        candidates = [*own_runs, self._get_observed_run(), *reversed(self._unwritten_runs)]
        run = next((run for run in candidates if run is not None and not run.is_ended), None)
        if run is None:
            raise InputError("recommend needs a run in progress, and this logger has none", "x")
        if run.evaluator.is_noisy:
            run.evaluator.recommend(x)

    def request_next_calls(self) -> None:
        """Make sure that the output receives each run's next evaluation."""
        for run in self._unwritten_runs:
            run.request_next_call()

    def close(self) -> None:
        """End and write every run. A forked child leaves that to its parent."""
        if not self.is_in_own_process():
            return
        with defer_termination():
            for run in [*self._attached_runs, *self._unwritten_runs]:
                run.detach_problem()
            self._attached_runs.clear()
            self._observed_runs.clear()
            self._latest_observed_run = None
            while self._unwritten_runs:
                self._write_run(self._unwritten_runs[0])
            if self._output is not None:
                self._output.close()

    def build_table(self) -> pd.DataFrame:
        """Return a row for each run that has an evaluation, including those in progress."""
        with defer_termination():
            open_rows = [_create_row(run.get_record(), run.sign) for run in self._unwritten_runs]
            rows = self._rows + [row for row in open_rows if row["evaluations"]]
        repeat_counts: Counter[tuple[Any, ...]] = Counter()
        for row in rows:
            key = row["function"], row["dimension"], row["instance"]
            repeat_counts[key] += 1
            row["repeat"] = repeat_counts[key]
        logged_names = {name for row in rows for name in row} - {*_TABLE_COLUMNS, "regions"}
        names = [*_TABLE_COLUMNS, *sorted(logged_names), "regions"]
        return build_run_table((tuple(map(row.get, names)) for row in rows), names)


def _create_row(record: RunRecord, sign: int) -> dict[str, Any]:
    """Return the run's columns, with values in the problem's own sign. A failure has no results."""
    evaluations = record.metrics["evaluations"]
    if record.failure:
        record = record.as_failure(record.failure)
    names = [*_TABLE_COLUMNS, *record.metrics]
    row = dict(zip(names, record.get_row(names), strict=True))
    for name in "best_f", "f_opt":
        if row[name] is not None:
            row[name] *= sign
    return row | {"evaluations": evaluations, "regions": record.regions}

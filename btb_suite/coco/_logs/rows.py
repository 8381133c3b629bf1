"""One run's content of COCO's four data files."""

import bisect

import numpy as np
from numpy.typing import NDArray

from btb_suite._recording.triggers import UNLIMITED_BUDGET
from btb_suite._storage.standard_logs.records import LOGGED_INFINITY
from btb_suite.coco._logs.identity import LoggedProblem
from btb_suite.coco._logs.row_writer import RowWriter, write_rows
from btb_suite.coco._logs.triggers import RowOptions, get_evaluation_triggers

SUFFIXES = ".dat", ".tdat", ".rdat", ".mdat"

_HEADER = (
    b"%% f evaluations | g evaluations | best noise-free fitness - Fopt (%13.12e) + sum g_i+ | "
    b"measured fitness | best measured fitness or single-digit g-values | x1 | x2...\n"
)
_CONSECUTIVE = np.empty(0, np.int64)
_NEVER = np.array([UNLIMITED_BUDGET])


class RunLog:
    """The rows of one run. As in COCO's noisy suite, values are noise-free.

    Args:
        problem: The problem of the run.
        options: The triggers and the precision.
    """

    def __init__(self, problem: LoggedProblem, options: RowOptions) -> None:
        self.problem, self._options = problem, options
        self._writer = RowWriter(problem, options)
        self._write_rows = write_rows.entry  # loaded now, not in a finaliser or a signal handler
        self._recommendation_writer: RowWriter | None = None
        self._restart_counts: list[int] = []

    def add_evaluations(
        self,
        points: NDArray[np.float64],
        values: NDArray[np.float64],
        counts: NDArray[np.int64] = _CONSECUTIVE,
    ) -> None:
        """Log evaluations. They must include every improvement, trigger and restart in their span.

        Args:
            points: The logged coordinates of each evaluation.
            values: The value of each evaluation.
            counts: The number of each evaluation, increasing. By default they follow the latest.
        """
        writer, restarts = self._writer, _NEVER
        last_count = int(counts[-1]) if len(counts) else writer.count + len(values)
        triggers = get_evaluation_triggers(self._options, self.problem.dimension, last_count)
        if self._restart_counts:
            restarts = np.append(self._restart_counts, _NEVER)
            del self._restart_counts[: bisect.bisect(self._restart_counts, last_count)]
        self._write_rows(writer, points, values, counts, triggers, restarts)

    def add_restart(self, count: int) -> None:
        """Log that the optimiser restarts after `count` evaluations."""
        if count and self._restart_counts[-1:] != [count + 1]:
            self._restart_counts.append(count + 1)

    def add_recommendations(
        self, points: NDArray[np.float64], values: NDArray[np.float64], counts: NDArray[np.int64]
    ) -> None:
        """Log that the optimiser recommends each of `points` after that many evaluations."""
        if (writer := self._recommendation_writer) is None:
            writer = self._recommendation_writer = RowWriter(self.problem, self._options)
            writer.is_recommending, writer.best_f = True, LOGGED_INFINITY
        self._write_rows(writer, points, values, counts, _NEVER, _NEVER)

    def format_index_entry(self) -> bytes:
        """Return the run's entry in an .info file."""
        return b", %d:%d|%.1e" % (self.problem.instance, self._writer.count, self._writer.error)

    def format_files(self) -> list[bytes]:
        """Return the run's content for the file of each of `SUFFIXES`."""
        writer, count = self._writer, self._writer.count
        dat, tdat, rdat, mdat = [_HEADER % self.problem.f_opt] * len(SUFFIXES)
        dat += writer.target_rows
        tdat += writer.trigger_rows
        rdat += writer.restart_rows
        if writer.last_target_count != count:
            dat += writer.format_final_row(count)
        if writer.last_trigger_count != count:
            tdat += writer.format_final_row(count)
        if (recommendations := self._recommendation_writer) is not None:
            mdat += recommendations.target_rows
            if recommendations.last_target_count not in (0, count):
                mdat += recommendations.format_final_row(count)
        return [dat, tdat, rdat, mdat]

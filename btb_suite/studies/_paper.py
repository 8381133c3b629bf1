"""The experiment of Blackwell (2023), beside the figures that were published."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from btb_suite._classes.registry import PAPER_CLASSES
from btb_suite._execution.plan import create_plan
from btb_suite._execution.pool import ExecutionOptions
from btb_suite._report.layout import Entry, Table
from btb_suite._results import Results
from btb_suite._validation import format_count
from btb_suite.optimisers._registry import PAPER_OPTIMISERS
from btb_suite.studies._comparison import execute_plan

PAPER_RUN_COUNT, DIMENSION = 1001, 30

# A row for each function, and a column for each of DHW, SW, LPSO, GPSO and DE.
_TABLE_3 = [
    [0.246, 0.972, 0.701, 0.282, 0.281],
    [0.189, 0.839, 0.443, 0.181, 0.0470],
    [0.00500, 0.133, 0.0619, 0.00799, 0.0150],
    [0.00999, 0.141, 0.0659, 0.00999, 0.102],
    [0.013, 0.146, 0.018, 0.005, 0.012],
]
_TABLE_4 = [
    [(2, 0), (33, 18), (16, 14), (2, 0), (6, 4)],
    [(2, 0), (31, 22), (16, 14), (2, 0), (5, 3)],
    [(1, 0), (60, 38), (17, 15), (1, 0), (10, 6)],
    [(1, 0), (13, 9), (8, 6), (1, 0), (8, 5)],
    [(2, 0), (44, 22), (19, 16), (2, 0), (8, 5)],
]
_ROUNDING_VARIANCE = 1 / 12  # the variance of a mean that was rounded to an integer


def get_published_results() -> pd.DataFrame:
    """Return the paper's Tables 3 and 4, with a row for each cell."""
    rows = [
        (function, algorithm, rate, *jumps)
        for function, rates, jump_statistics in zip(PAPER_CLASSES, _TABLE_3, _TABLE_4, strict=True)
        for algorithm, rate, jumps in zip(PAPER_OPTIMISERS, rates, jump_statistics, strict=True)
    ]
    columns = ["function", "algorithm", "paper_rate", "paper_jumps_mean", "paper_jumps_sd"]
    return pd.DataFrame(rows, columns=columns)


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction:
    """The result of `btb.paper`. Printing it shows the two tables.

    Attributes:
        results: The runs.
        cells: Our figures, the paper's, and their differences in standard errors (`success_z` and
            `jumps_z`).
    """

    results: Results
    cells: pd.DataFrame

    def tables(self) -> tuple[Table, Table]:
        """Return the paper's Tables 3 and 4, with our figures beside the published ones."""
        success = self._build_table(
            "Table 3, success rate",
            lambda cell: Entry(
                f"{cell.success_rate:.3f}",
                bool(cell.significant),
                cell.failures > 0,
                unconverged_share=cell.unconverged_share,
            ),
            lambda cell: f"{cell.paper_rate:.3f}",
            "success_z",
            "above or below chance (exact two-sided test, p < 0.05)",
            "z is the difference in standard errors, by the two-proportion test.",
        )
        jumps = self._build_table(
            "Table 4, jumps, mean (sd)",
            lambda cell: Entry(
                f"{cell.jumps_mean:.1f} ({cell.jumps_sd:.1f})", has_failures=cell.failures > 0
            ),
            lambda cell: f"{cell.paper_jumps_mean} ({cell.paper_jumps_sd})",
            "jumps_z",
            "",
            "z is the difference in standard errors, the paper's rounding to integers included.",
        )
        return success, jumps

    def _build_table(
        self,
        title: str,
        format_measured: Callable[[Any], Entry],
        format_published: Callable[[Any], str],
        z_column: str,
        significance: str,
        note: str,
    ) -> Table:
        rows = []
        for function, group in self.cells.groupby("function"):
            cells = list(group.itertuples())
            rows += [
                [Entry(str(function)), Entry("ours"), *map(format_measured, cells)],
                [Entry(""), Entry("paper"), *(Entry(format_published(cell)) for cell in cells)],
                [Entry(""), Entry("z"), *(Entry(f"{value:+z.1f}") for value in group[z_column])],
            ]
        title += f", {format_count(self.cells.runs.min(), 'run')} a cell"
        return Table(
            title, ["function", "", *PAPER_OPTIMISERS], rows, 2, self.cells, significance, [note]
        )

    def __repr__(self) -> str:
        failures = [self.results.table("failures")] if self.results.tracebacks else []
        return "\n\n".join(map(str, [*self.tables(), *failures]))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())


def compare_with_paper(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `summary` for the paper's cells, with their differences from the paper."""
    cells = get_published_results().merge(summary[summary.dimension == DIMENSION])
    pooled = (cells.success_rate * cells.runs + cells.paper_rate * PAPER_RUN_COUNT) / (
        cells.runs + PAPER_RUN_COUNT
    )
    success_variance = pooled * (1 - pooled) * (1 / cells.runs + 1 / PAPER_RUN_COUNT)
    jumps_variance = (
        cells.jumps_sd**2 / cells.runs
        + cells.paper_jumps_sd**2 / PAPER_RUN_COUNT
        + _ROUNDING_VARIANCE
    )
    return cells.assign(
        success_z=(cells.success_rate - cells.paper_rate) / np.sqrt(success_variance),
        jumps_z=(cells.jumps_mean - cells.paper_jumps_mean) / np.sqrt(jumps_variance),
    )


def paper(
    *,
    runs: int = PAPER_RUN_COUNT,
    side: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Reproduction:
    """Run the paper's experiment, and print its Tables 3 and 4 beside the published ones.

    It runs five optimisers on F1 to F5 in 30 dimensions, with 150,000 evaluations a run. The
    arguments are those of `btb.run`.
    """
    plan = create_plan(
        PAPER_OPTIMISERS, tuple(PAPER_CLASSES), DIMENSION, runs=runs, side=side, seed=seed
    )
    options = ExecutionOptions(workers, None, scheduler, executor)
    results = execute_plan(plan, options, out, quiet=quiet)
    reproduction = Reproduction(results, compare_with_paper(results.summary()))
    if not quiet:
        print(reproduction)
    return reproduction

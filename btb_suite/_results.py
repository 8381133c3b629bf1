"""`Results`, with its tables and report, and `btb.load`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd

from btb_suite._execution.user_code.fingerprint import describe_changes
from btb_suite._report import tables
from btb_suite._report.layout import Table
from btb_suite._statistics import basins, niching, pairs, progress, summary
from btb_suite._statistics.analysis import Analysis
from btb_suite._storage import selection
from btb_suite._storage.loading import load_run_set
from btb_suite._storage.run_set import RunSet
from btb_suite._storage.schema import DEFAULT_ROLE
from btb_suite._validation import InputError


class Results(RunSet):
    """The runs that `btb.run` and `btb.load` return.

    Attributes:
        runs: A data frame with a row for each run, as in runs.csv.
        cells: Each algorithm, function, dimension and level of the factors that has runs.
        cell_indices: For each row of `runs`, its index in `cells`.
        arrays: For each name, such as "trace" or "visits", a sequence with an array for each row.
            The array is empty if the run failed or did not record it.
        tracebacks: The traceback of each failed run, by row index.
        target: The error below which runs stopped, or None if it is unknown.
        interrupted_count: The number of logged runs that were interrupted, and are left out.
    """

    def select_runs(
        self,
        algorithms: str | Iterable[str] | Mapping[str, str] | None = None,
        functions: str | Iterable[str] | None = None,
        dimensions: int | Iterable[int] | None = None,
        instances: int | Iterable[int] | None = None,
        **levels: Any,
    ) -> Self:
        """Return a subset of the runs. Tables and figures follow the order given here.

        Args:
            algorithms: Names, or a dictionary from each name to its new label.
            functions: Names, as in the column `function`.
            dimensions: One dimension or several.
            instances: One instance or several.
            **levels: One level or several of any factor, or of `budget`. Cells to which a factor
                does not apply are kept. Pass a name with a dot as `**{"SW.walkers": 10}`.

        Raises:
            InputError: If a name or a value does not occur in these results.
        """
        criteria = {
            "algorithms": algorithms,
            "functions": functions,
            "dimensions": dimensions,
            "instances": instances,
            **levels,
        }
        subset = selection.select_runs(self, {n: v for n, v in criteria.items() if v is not None})
        if isinstance(algorithms, Mapping):
            return selection.rename_algorithms(subset, algorithms)
        return subset

    def summary(self) -> pd.DataFrame:
        """Return a row for each cell: an algorithm on a function, dimension and factor levels.

        It has the success rate with its 95% interval (`low`, `high`), the test against chance,
        jumps, the median error, the unconverged share, `success_auc` and `aocc`. docs/metrics.md
        defines every column.
        """
        return summary.compute_summary(Analysis(self))

    def attainment(self) -> pd.DataFrame:
        """Return, for each cell and region, the runs that `ended` in it or anywhere `within` it.

        `attraction` is the share of the box from which steepest descent ends within the region.
        """
        return basins.compute_attainment(Analysis(self))

    def uniformity(self) -> pd.DataFrame:
        """Return each cell's p-value for the test that all basins are attained equally often."""
        return basins.compute_uniformity(Analysis(self))

    def comparisons(self) -> pd.DataFrame:
        """Return paired tests of success and of error between every two algorithms.

        `p_holm` is corrected over the pairs of one function, dimension, factor levels and metric.
        `better` names the winner where that is below 0.05.
        """
        return pairs.compare_algorithms(Analysis(self))

    def running_times(self, targets: float | Iterable[float] | None = None) -> pd.DataFrame:
        """Return each cell's expected running time, `ert`, to each target, as COCO defines it.

        It is the `evaluations` that all runs spent before reaching the target, over the `hits`.

        Args:
            targets: Errors of the form 10^(k/20). The default is COCO's 51, from 1e2 to 1e-8,
                without those below the error at which runs stopped.
        """
        return progress.compute_running_times(Analysis(self), targets)

    def compute_peak_ratio(
        self, accuracy: float | None = None, *, evaluations: int | None = None
    ) -> pd.DataFrame:
        """Return each cell's `peak_ratio`: the share of optimal basins solved to `accuracy`.

        `all_found_share` is the share of runs that solved all of them.

        Args:
            accuracy: The largest error at which a basin is solved. The default gives a row for
                each of 1e-1, 1e-2, 1e-3, 1e-4 and 1e-5.
            evaluations: Count only the basins solved by this evaluation. `accuracy` must then be
                one of those five. The default is the end of the run.

        Raises:
            InputError: If the target stopped runs at their first optimum. Run with `target=0`.
        """
        return niching.compute_peak_ratio(Analysis(self), accuracy, evaluations)

    def table(self, name: str = "success", *, reference: str | None = None) -> Table:
        """Return a table to print, or to export with `.csv()`, `.markdown()` or `.latex()`.

        Args:
            name: "success", "intervals", "outcomes", "success-auc", "aocc", "peak-ratio", "jumps",
                "error", "ert", "uniformity", "wins" and "ranks" have a column for each algorithm.
                "failures", "summary", "attainment", "comparisons" and "running-times" are lists.
            reference: An algorithm against which to mark the others +, = or -, with totals.
        """
        return tables.build_table(Analysis(self), name, reference)

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write all tables and figures as one page, and return its path.

        Args:
            path: The file, or its directory. Only an earlier report is ever replaced.
        """
        from btb_suite._report import page  # loads matplotlib

        return page.write_report(Analysis(self), Path(path).expanduser())

    def __repr__(self) -> str:
        return tables.format_headline(Analysis(self))

    def _repr_html_(self) -> str | None:
        headline_tables = tables.build_headline_tables(Analysis(self))
        return "".join(table._repr_html_() for table in headline_tables) or None


def load(*directories: str | os.PathLike[str], role: str = DEFAULT_ROLE) -> Results:
    """Read results and logs as one `Results`. No file is modified.

    Args:
        *directories: Output directories of any study, directories or archives of ioh or COCO logs,
            or parents of these. Those that are listed separately are pooled; one that holds the
            same run in two subdirectories is refused. A run with the same seed counts once.
        role: "training" gives a tuning's training runs instead of its test runs.

    Raises:
        InputError: If a file is damaged, or if the directories differ in budget, target or an
            algorithm's side, or give one name to different algorithms or classes.
    """
    if not directories:
        raise InputError("load needs at least one directory", "directories")
    paths = [Path(directory).expanduser() for directory in directories]
    return Results.from_run_set(load_run_set(paths, role, describe_changes))

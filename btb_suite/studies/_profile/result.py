"""`Profile`: the result of `btb.run_profile`."""

import html
import os
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from btb_suite._report.failures import format_failures
from btb_suite._report.html import write_page
from btb_suite._report.layout import Table
from btb_suite._validation import create_value_error
from btb_suite.studies._profile import tables
from btb_suite.studies._profile.analysis import ProfileAnalysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE_FILE_NAME = "profile.html"


class Profile(ProfileAnalysis):
    """The scores of one or more algorithms among the baselines. Print it for a summary.

    Attributes:
        scores: A row for each algorithm and axis: `score` with its 95% interval `low` to `high`,
            `rank`, `is_baseline`, `breakdown_level`, and the dominant `failure_mode`, which
            `failure_mode_count` of the `unsolved_count` unsolved runs had. `failed_count` runs
            raised an exception, timed out or were rejected.
        biases: A row for each algorithm and `bias` ("centre" or "axis"): `effect` with `low` and
            `high`, `p_value`, `is_flagged`, `is_baseline`, `pair_count`, and `is_testable`, which
            is false if there were too few runs or too little progress for a flag.
        levels: A row for each algorithm, axis and `level`: `value`, `low`, `high` and `chance`.
        comparisons: A row for each profiled algorithm, axis and `baseline`: the `difference` in
            score, Holm's adjusted `p_value`, and the `verdict` "+", "=" or "-".
        ranking: A row for each algorithm with its `mean_rank` over the axes, best first.
        classes: The profile's classes by name, for use in other experiments.
        results: The runs of the profiled algorithms, or None for a profile of the baselines.
        runs: The number of instances at each level.
    """

    def table(self, name: str = "scores") -> Table:
        """Return a table to print, or to export with `.csv()`, `.markdown()` or `.latex()`.

        Args:
            name: "scores" or "biases" for the profiled algorithms, or "ranking" for all.
        """
        if name not in tables.TABLE_BUILDERS:
            raise create_value_error("name", f"one of {', '.join(tables.TABLE_BUILDERS)}", name)
        return tables.TABLE_BUILDERS[name](self)

    def plot(self, name: str = "scores") -> Figure:
        """Return a figure of the page as a new pyplot figure.

        Args:
            name: "scores", "levels", "ranking" or "biases".
        """
        import matplotlib.pyplot as plt

        from btb_suite.studies._profile import figures

        valid_names = figures.list_figure_names(self)
        if name not in valid_names:
            raise create_value_error("name", f"one of {', '.join(valid_names)}", name)
        return figures.draw_figure(self, name, plt.figure())

    def report(self, path: str | os.PathLike[str] = PAGE_FILE_NAME) -> Path:
        """Write the profile as one self-contained page, and return its path.

        Args:
            path: The HTML file. Only a page that btb-suite wrote is ever replaced.
        """
        from btb_suite.studies._profile.page import render_page  # imports matplotlib

        return write_page(Path(path).expanduser(), lambda: render_page(self))

    def _list_paragraphs(self) -> list[str]:
        summaries = [tables.describe_algorithm(self, algorithm) for algorithm in self.algorithms]
        return [*filter(None, summaries), *tables.list_warnings(self)]

    def __repr__(self) -> str:
        width = min(shutil.get_terminal_size((100, 24)).columns, 100)
        paragraphs = [textwrap.fill(paragraph, width) for paragraph in self._list_paragraphs()]
        if self.results is not None and self.results.tracebacks:
            paragraphs.append(format_failures(self.results))
        return "\n\n".join([*map(str, tables.list_headline_tables(self)), *paragraphs])

    def _repr_html_(self) -> str:
        fragments = [table._repr_html_() for table in tables.list_headline_tables(self)]
        fragments += [f"<p>{html.escape(paragraph)}</p>" for paragraph in self._list_paragraphs()]
        if self.results is not None and self.results.tracebacks:
            fragments.append(f"<pre>{html.escape(format_failures(self.results))}</pre>")
        return "".join(fragments)

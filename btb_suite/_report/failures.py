"""The causes of failed runs, as text for a terminal."""

import re
import shutil
import textwrap

from btb_suite._storage.run_set import RunSet
from btb_suite._validation import format_count
from btb_suite.optimisers._loading import is_library_path

MAX_LISTED_FAILURES = 5
_MAX_LINE_WIDTH = 100


def format_failures(run_set: RunSet) -> str:
    """Return the causes of failure by algorithm, each with the line of user code that raised it.

    Each algorithm's first cause is listed before any algorithm's second.
    """
    failed_runs = run_set.runs[run_set.runs.failure.notna()]
    causes = (
        failed_runs.assign(row_index=failed_runs.index)
        .groupby(["algorithm", "failure"], sort=False, as_index=False)
        .agg(run_count=("row_index", "size"), row_index=("row_index", "first"))
    )
    order = causes.groupby("algorithm").cumcount().sort_values(kind="stable").index
    listed_causes = causes.loc[order[:MAX_LISTED_FAILURES]].sort_index()
    width = min(shutil.get_terminal_size((_MAX_LINE_WIDTH, 24)).columns, _MAX_LINE_WIDTH)
    lines = [f"{len(failed_runs):,} of {format_count(len(run_set.runs), 'run')} failed"]
    for algorithm, failure, run_count, row_index in listed_causes.itertuples(index=False):
        location = _find_user_location(run_set.tracebacks.get(row_index, ""))
        heading = f"{algorithm}, {format_count(run_count, 'run')}"
        lines.append(f"{heading}, at {location}:" if location else f"{heading}:")
        lines += textwrap.wrap(
            failure,
            width,
            initial_indent="  ",
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    if hidden_count := len(failed_runs) - listed_causes.run_count.sum():
        lines.append(
            f"And {format_count(hidden_count, 'more run')}; the table 'failures' lists all."
        )
    if any(run_set.tracebacks.values()):
        lines.append(
            "For the tracebacks, see results.tracebacks or report.html (from `btb report`)."
        )
    return "\n".join(lines)


def _find_user_location(traceback: str) -> str | None:
    """Return "path:line" for the innermost frame of `traceback` that is not in a library."""
    frames = re.findall(r'^  File "(.+)", line (\d+)', traceback, re.MULTILINE)
    for path, line_number in reversed(frames):
        if not (is_library_path(path) or path.startswith("<frozen ")):
            return f"{path}:{line_number}"
    return None

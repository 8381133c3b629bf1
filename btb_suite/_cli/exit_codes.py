"""The final message and exit status of the commands that execute runs."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from btb_suite._results import Results


@contextlib.contextmanager
def handle_interrupt(out: Path) -> Iterator[None]:
    """On Ctrl-C, say that the finished runs are in the directory `out`."""
    try:
        yield
    except KeyboardInterrupt:
        print(f"Stopped. Finished runs are in {out}; the same command resumes.", file=sys.stderr)
        raise


def finish_command(results: Results, out: Path) -> NoReturn:
    """Write the report, and exit with 1 if any run failed."""
    print(f"\nWrote {out / 'runs.csv'} and {results.report(out / 'report.html')}")
    raise typer.Exit(1 if results.tracebacks else 0)

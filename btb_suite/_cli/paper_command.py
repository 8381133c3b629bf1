"""btb paper"""

from pathlib import Path
from typing import Annotated

import typer

from btb_suite._cli import options
from btb_suite._cli.exit_codes import finish_command, handle_interrupt

EXAMPLES = ("btb paper", "btb paper --runs 101 --out quick")


def execute_command(
    runs: Annotated[int, typer.Option(metavar="N", help="Runs in each of the 25 cells.")] = 1001,
    seed: options.Seed = 0,
    side: options.Side = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    out: options.Out = Path("paper"),
) -> None:
    """Reproduce the paper: print its Tables 3 and 4 beside ours.

    It takes a few minutes. The same command resumes after an interruption.
    """
    from btb_suite.studies._paper import paper

    with handle_interrupt(out):
        reproduction = paper(
            runs=runs, seed=seed, side=side, workers=workers, scheduler=scheduler, out=out
        )
    finish_command(reproduction.results, out)

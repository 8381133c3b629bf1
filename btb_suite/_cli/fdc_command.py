"""btb fdc"""

from pathlib import Path
from typing import Annotated

import typer

from btb_suite._cli import options
from btb_suite._cli.exit_codes import handle_interrupt

EXAMPLES = (
    "btb fdc",
    "btb fdc --algorithms ipop-cma --functions bbob:21 --dimensions 10 --budgets 1000 --runs 25",
    "btb fdc --algorithms SW,my_file.py:optimise --functions F1,F2 --distance-to optimum",
)


def execute_command(
    algorithms: options.Algorithms = "ipop-cma",
    functions: options.Functions = "bbob:21,bbob:22,bbob:24",
    dimensions: options.Dimensions = "10",
    budgets: Annotated[
        str,
        typer.Option(metavar="LIST", help="Evaluations, or multiples of the dimension as in 100D."),
    ] = "100D,10000D",
    runs: Annotated[int, typer.Option(metavar="N", help="Runs on each instance.")] = 25,
    instances: Annotated[str, typer.Option(metavar="LIST", help="Such as 1, or 1,3,10-20.")] = "1",
    distance_to: Annotated[
        str, typer.Option(metavar="best|optimum", help="The run's best point, or the optimum.")
    ] = "best",
    target: options.Target = 0,
    seed: options.Seed = 0,
    side: options.Side = None,
    allow_oracle: options.AllowOracle = False,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    out: options.Out = Path("fdc"),
) -> None:
    """Correlate value with distance over each run's points, and write fdc.csv and figures.

    It flags a function with several funnels that looks like a single funnel at a budget. The
    defaults are Tanabe's experiment, which takes minutes. The same command resumes, and one with
    more runs, budgets, algorithms or functions extends the study.
    """
    from btb_suite.studies._fdc.study import fdc

    with handle_interrupt(out):
        study = fdc(
            options.split_names(algorithms),
            options.split_names(functions),
            options.parse_integers("--dimensions", dimensions),
            budgets=options.split_names(budgets),
            runs=runs,
            instances=options.parse_integers("--instances", instances),
            distance_to=distance_to,
            target=target,
            seed=seed,
            side=side,
            allow_oracle=allow_oracle,
            workers=workers,
            timeout=timeout,
            scheduler=scheduler,
            out=out,
        )
    print(f"\nWrote {out / 'fdc.csv'}, with fdc-summary.csv and the figures beside it")
    raise typer.Exit(1 if study.runs.failure.notna().any() else 0)

"""btb profile"""

from pathlib import Path
from typing import Annotated

import typer

from btb_suite._cli import options
from btb_suite._cli.exit_codes import handle_interrupt

EXAMPLES = (
    "btb profile my_file.py:optimise",
    "btb profile my_file.py:Optimiser --side 10 --runs 51",
    "btb profile 'SW(walkers=20)' cma --axes conditioning,centre_bias,axis_bias",
    "btb profile",
)


def execute_command(
    algorithms: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ALGORITHM",
            help="file.py:name, or anything else that btb run --algorithms takes. Without one, "
            "nothing runs, and the baselines' profile is shown.",
        ),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(metavar="N", help="Use instances 1 to N.  [default: 25]")
    ] = None,
    axes: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="A subset of depth_gap, width_ratio, basin_count, nesting, dimension, noise, "
            "conditioning, niching, centre_bias and axis_bias.",
        ),
    ] = None,
    seed: options.Seed = 0,
    side: options.Side = None,
    allow_oracle: options.AllowOracle = False,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    out: options.Out = Path("profile"),
) -> None:
    """Rank an optimiser among twelve baselines on eight axes, and write profile.html.

    It is also tested for a bias towards the centre of the box, and towards the coordinate axes.
    The same command resumes after an interruption, and retries failed runs.
    """
    from btb_suite.studies._profile.result import PAGE_FILE_NAME
    from btb_suite.studies._profile.study import run_profile

    axis_names = None if axes is None else options.split_names(axes)
    if not algorithms:
        profile = run_profile(runs=runs, axes=axis_names)
        print(f"\nWrote {profile.report(out / 'baselines.html')}")
        return
    with handle_interrupt(out):
        profile = run_profile(
            [name for argument in algorithms for name in options.split_names(argument)],
            runs=runs,
            axes=axis_names,
            seed=seed,
            side=side,
            allow_oracle=allow_oracle,
            workers=workers,
            timeout=timeout,
            scheduler=scheduler,
            out=out,
        )
    print(f"\nWrote {out / PAGE_FILE_NAME}")
    raise typer.Exit(1 if profile.results and profile.results.tracebacks else 0)

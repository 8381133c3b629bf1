"""btb run"""

from pathlib import Path
from typing import Annotated

import typer

from btb_suite._cli import options
from btb_suite._cli.exit_codes import finish_command, handle_interrupt
from btb_suite._validation import InputError

EXAMPLES = (
    "btb run",
    "btb run --algorithms SW,cma,my_file.py:optimise --functions F1,twin.toml --runs 101",
    "btb run --algorithms 'SW,small=SW(walkers=20)' --dimensions 2,10 --budget 1000D",
    "btb run --algorithms SW,DE --functions F1 --sweep SW.walkers=10,100 --sweep budget=100D,1000D",
    "btb run --like their-results --algorithms my_file.py:optimise --out my-results",
)
_PLAN_OPTIONS = "functions dimensions runs instances repeats budget sweep target seed side".split()


def execute_command(
    context: typer.Context,
    algorithms: options.Algorithms = "DHW,SW,LPSO,GPSO,DE",
    functions: options.Functions = "F1,F2,F3,F4,F5",
    dimensions: options.Dimensions = "30",
    runs: Annotated[
        int | None, typer.Option(metavar="N", help="Use instances 1 to N.  [default: 31]")
    ] = None,
    instances: Annotated[
        str | None, typer.Option(metavar="LIST", help="Use these instead, such as 1,3,10-20.")
    ] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Runs on each instance.")] = 1,
    budget: options.Budget = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FACTOR=LIST",
            help="Vary the budget, or a parameter of a class or an optimiser, as in gap=1,0.1 or "
            "SW.walkers=10,100. Repeat the option to cross factors.",
        ),
    ] = None,
    target: options.Target = 1e-10,
    seed: options.Seed = 0,
    side: options.Side = None,
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Repeat the plan of this output directory with --algorithms, on the same "
            "functions, levels, instances, budgets and seeds.",
        ),
    ] = None,
    allow_oracle: options.AllowOracle = False,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    out: options.Out = Path("results"),
) -> None:
    """Compare optimisers: print success and jumps, and write runs.csv and report.html.

    The same command resumes after an interruption, and retries failed runs. One with more runs,
    algorithms, functions or levels extends the output directory.
    """
    from btb_suite._execution.plan import create_plan
    from btb_suite._execution.pool import ExecutionOptions
    from btb_suite._execution.stored_plan import create_plan_like
    from btb_suite.studies._comparison import execute_plan

    execution_options = ExecutionOptions(workers, timeout, scheduler)
    algorithm_list = options.split_names(algorithms)
    if like is not None:
        _reject_plan_options(context)
        plan = create_plan_like(like.expanduser(), algorithm_list, allow_oracle=allow_oracle)
    else:
        plan = create_plan(
            algorithm_list,
            options.split_names(functions),
            options.parse_integers("--dimensions", dimensions),
            runs=runs,
            instances=None
            if instances is None
            else options.parse_integers("--instances", instances),
            repeats=repeats,
            budget=budget,
            sweep=options.parse_factors(sweep or ()),
            target=target,
            seed=seed,
            side=side,
            allow_oracle=allow_oracle,
        )
    with handle_interrupt(out):
        results = execute_plan(plan, execution_options, out)
    print(results)
    finish_command(results, out)


def _reject_plan_options(context: typer.Context) -> None:
    for name in _PLAN_OPTIONS:
        source = context.get_parameter_source(name)
        if source is not None and source.name == "COMMANDLINE":
            raise InputError(f"--like determines --{name}: leave out one of the two", f"--{name}")

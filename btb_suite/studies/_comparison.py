"""`btb.run`: a comparison of algorithms on the same instances."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

from btb_suite._classes.registry import PAPER_CLASSES
from btb_suite._execution.plan import Functions, Plan, create_plan
from btb_suite._execution.pool import ExecutionOptions
from btb_suite._execution.session import RUNS_FILE_NAME, Session
from btb_suite._recording.budgets import Budget
from btb_suite._recording.record import DEFAULT_TARGET
from btb_suite._results import Results
from btb_suite.optimisers._registry import PAPER_OPTIMISERS
from btb_suite.optimisers._spec import Algorithms

_OUTPUTS = RUNS_FILE_NAME, "report.html"


def run(
    algorithms: Algorithms = PAPER_OPTIMISERS,
    functions: Functions = tuple(PAPER_CLASSES),
    dimensions: int | Iterable[int] = 30,
    *,
    runs: int | None = None,
    instances: int | Iterable[int] | None = None,
    repeats: int = 1,
    budget: Budget | None = None,
    sweep: Mapping[str, Any] | None = None,
    target: float = DEFAULT_TARGET,
    seed: int = 0,
    side: float | None = None,
    allow_oracle: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Results:
    """Run every algorithm on the same instances, print the main tables, and return the runs.

    Args:
        algorithms: One optimiser, a list, or a dictionary from names to optimisers. An optimiser is
            a function that takes an ioh problem, a class, an ask/tell object, or text as on the
            command line, such as "SW(walkers=20)", "cma" or "file.py:name".
        functions: "F1" to "F5", class files, classes, registered names, variants such as
            "F3(condition=1e4)", "bbob:1" to "bbob:24", or "ioh:NAME".
        dimensions: One or several, from 2 to 1,000.
        runs: Use instances 1 to `runs`; 31 by default.
        instances: Use these instances instead.
        repeats: The number of runs on each instance.
        budget: Evaluations for each run: a number, or a multiple of the dimension such as "1000D".
            The default is "5000D".
        sweep: A dictionary from factors to their levels, which are crossed. A factor is "budget",
            or a parameter of a class or an optimiser; "SW.walkers" names one owner.
        target: A run stops once its error is below this. With 0, it uses its whole budget.
        seed: Each run's own seed is derived from this.
        side: Scale each barrier tree to a box with this side: 10 gives BBOB's [-5, 5].
        allow_oracle: Let optimisers read `problem.optimum.x` and `problem.landscape`. Otherwise
            that fails the run.
        workers: Local processes; one for each core by default. With 1 and no `timeout`, optimisers
            that are passed as objects run in the calling process.
        timeout: Seconds after which a run is terminated and counts as failed.
        scheduler: The address of a Dask scheduler to run on.
        executor: Any `concurrent.futures` executor to run on.
        out: The output directory. If it has results, only missing and failed runs are executed,
            and all runs that it then holds are returned.
        quiet: Print neither progress nor tables.

    Raises:
        InputError: If an argument is invalid, or conflicts with the runs in `out`.
    """
    options = ExecutionOptions(workers, timeout, scheduler, executor)
    plan = create_plan(
        algorithms,
        functions,
        dimensions,
        runs=runs,
        instances=instances,
        repeats=repeats,
        budget=budget,
        sweep=sweep,
        seed=seed,
        target=target,
        side=side,
        allow_oracle=allow_oracle,
    )
    results = execute_plan(plan, options, out, quiet=quiet)
    if not quiet:
        print(results)
    return results


def execute_plan(
    plan: Plan,
    options: ExecutionOptions,
    out: str | os.PathLike[str] | None,
    *,
    quiet: bool = False,
) -> Results:
    """Complete `plan` in the directory `out`, or in temporary storage, and return all its runs."""
    with Session(out, options, study="comparison", outputs=_OUTPUTS, quiet=quiet) as session:
        session.execute_plan(plan)
        return Results.from_run_set(session.finish_study())

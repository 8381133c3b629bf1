"""Fitness-distance analysis, after Tanabe (2015): the structure that a run samples at a budget."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor

from btb_suite._execution.plan import MAX_RUNS, Functions, Plan, create_plan
from btb_suite._execution.pool import ExecutionOptions
from btb_suite._execution.session import Session
from btb_suite._validation import InputError, check_integer, create_value_error
from btb_suite.optimisers._spec import Algorithms
from btb_suite.studies._fdc.analysis import BYTES_PER_SAMPLE, REFERENCES, analyse_samples
from btb_suite.studies._fdc.result import FitnessDistance, create_result, list_output_names

MAX_SAMPLE_BYTES = 4_000_000_000  # for the samples of one run and their analysis


def fdc(
    algorithms: Algorithms = "ipop-cma",
    functions: Functions = ("bbob:21", "bbob:22", "bbob:24"),
    dimensions: int | Iterable[int] = 10,
    *,
    budgets: int | str | Iterable[int | str] = ("100D", "10000D"),
    runs: int = 25,
    instances: int | Iterable[int] = 1,
    distance_to: str = "best",
    target: float = 0,
    side: float | None = None,
    seed: int = 0,
    allow_oracle: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> FitnessDistance:
    """Correlate value with distance over every point of each run, and print the medians.

    The defaults are Tanabe's experiment. The arguments that are not listed are those of `btb.run`.

    Args:
        budgets: Numbers of evaluations, or multiples of the dimension such as "100D". Each budget
            has its own runs with the same seeds, since an optimiser may depend on its budget.
        runs: The number of runs on each instance.
        instances: One instance number, or several.
        distance_to: "best" for the run's best point, or "optimum" for the nearest optimum.
        target: A run stops once its error is below this. With 0, it uses its entire budget.
        out: The directory for fdc.csv, fdc-summary.csv, the figures and the database. Only its
            missing and failed runs are executed, and all of its runs are returned.
    """
    if distance_to not in REFERENCES:
        raise create_value_error("distance_to", "'best' or 'optimum'", distance_to)
    if isinstance(budgets, str) or not isinstance(budgets, Iterable):
        budgets = [budgets]
    options = ExecutionOptions(workers, timeout, scheduler, executor)
    plan = create_plan(
        algorithms,
        functions,
        dimensions,
        instances=instances,
        repeats=check_integer("runs", runs, 1, MAX_RUNS),
        sweep={"budget": budgets},
        seed=seed,
        target=target,
        side=side,
        allow_oracle=allow_oracle,
        probe=analyse_samples,
    )
    _check_memory(plan)
    outputs = list_output_names([algorithm.name for algorithm in plan.algorithms], plan.dimensions)
    with Session(out, options, study="fdc", outputs=outputs, quiet=quiet) as session:
        session.execute_plan(plan)
        study = create_result(session.finish_study(), distance_to)
        if session.output_directory is not None:
            study._write_files(session.output_directory)
    if not quiet:
        print(study)
    return study


def _check_memory(plan: Plan) -> None:
    for cell in plan.cells:
        byte_count = cell.budget * (8 * cell.dimension + BYTES_PER_SAMPLE)
        if byte_count > MAX_SAMPLE_BYTES:
            raise InputError(
                f"budgets: {cell.budget:,} points in {cell.dimension} dimensions need "
                f"{byte_count / 1e9:,.1f} GB in each worker; the limit is "
                f"{MAX_SAMPLE_BYTES / 1e9:g} GB",
                "budgets",
            )

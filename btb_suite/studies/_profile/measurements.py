"""The profile's plan, and the per-run measurements from which every score is computed."""

import copy

import numpy as np
import pandas as pd

from btb_suite._execution.plan import Cell, Plan, create_plan
from btb_suite._recording.columns import ACCURACIES
from btb_suite._recording.functions import TreeFunction
from btb_suite._storage.run_set import RunSet
from btb_suite.optimisers._spec import Algorithms
from btb_suite.studies._profile.design import DIMENSION, Design

STUDY_NAME = "profile"
SOLVED_COLUMNS = {accuracy: f"optima_solved_{accuracy:g}" for accuracy in ACCURACIES}


def create_profile_plan(
    algorithms: Algorithms,
    design: Design,
    runs: int,
    seed: int = 0,
    side: float | None = None,
    allow_oracle: bool = False,
) -> Plan:
    """Return a plan with one cell for each algorithm and each benchmark of `design`."""
    benchmarks = design.benchmarks
    template = create_plan(  # validates the arguments
        algorithms,
        benchmarks[0].base_class,
        DIMENSION,
        runs=runs,
        seed=seed,
        side=side,
        allow_oracle=allow_oracle,
    )
    cells = [
        Cell(
            cell.algorithm,
            TreeFunction(benchmark.function_class),
            benchmark.dimension,
            benchmark.budget,
            cell.instances,
            factors=benchmark.factors,
            target=benchmark.target,
            base_function=TreeFunction(benchmark.base_class) if benchmark.factors else None,
        )
        for cell in template.cells
        for benchmark in benchmarks
    ]
    return copy.replace(template, cells=cells)


def extract_measurements(run_set: RunSet) -> pd.DataFrame:
    """Return a row for each run. A failed run has the outcome "failed", and zeros for the rest.

    `function` is the variant's name. `optima_visited` counts the optimal basins with an evaluation,
    and `SOLVED_COLUMNS` those with an error of at most each accuracy.
    """
    runs = run_set.runs
    function_labels = np.array([cell.function_label for cell in run_set.cells])
    hits = run_set.arrays["optimum_hits"]
    solved_counts = np.array([np.count_nonzero(rows["evaluations"], axis=0) for rows in hits])
    return pd.DataFrame(
        {
            "algorithm": runs.algorithm,
            "function": function_labels[run_set.cell_indices],
            "dimension": runs.dimension,
            "instance": runs.instance,
            "outcome": runs.outcome.where(runs.failure.isna(), "failed").astype(str),
            "evaluations": runs.evaluations.fillna(0).astype("int64"),
            "error": runs.error,
            "aocc": runs.aocc.fillna(0.0),
            "optima_visited": hits.lengths.astype("int64"),
            **dict(zip(SOLVED_COLUMNS.values(), solved_counts.T, strict=True)),
        }
    )

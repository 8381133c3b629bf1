"""Tune on training instances, then compare default and tuned parameters on test instances."""

import copy
import os
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd
from tqdm import TqdmWarning, tqdm

from btb_suite._execution.plan import MAX_RUNS, Functions, Plan, create_plan
from btb_suite._execution.pool import ExecutionOptions
from btb_suite._execution.session import Session, is_interactive
from btb_suite._recording.record import DEFAULT_TARGET
from btb_suite._validation import InputError, check_integer, import_extra
from btb_suite.optimisers._spec import Algorithm, Algorithms
from btb_suite.studies._tuning.history import SearchHistory
from btb_suite.studies._tuning.objectives import Objective, ScoreFunction, resolve_objective
from btb_suite.studies._tuning.result import OUTPUT_NAMES, Tuning, create_tuning
from btb_suite.studies._tuning.search import Problem, RunAlgorithm, Search
from btb_suite.studies._tuning.testing import evaluate_winners
from btb_suite.studies._tuning.tunable import Parameters, create_tunables

# Test instances count from 1, as in `btb.run`, so a later run of the tuned optimiser does not use a
# training instance. All instance numbers fit iohinspector's 16 bits.
MAX_TEST_INSTANCES, MAX_TRAINING_INSTANCES = 50_000, 10_000
MAX_TRIALS = 2_000


def tune(
    algorithms: Algorithms = "SW",
    functions: Functions = "F2",
    dimensions: int | Iterable[int] = 30,
    *,
    space: Parameters | None = None,
    objective: str | ScoreFunction | None = None,
    joint: bool = False,
    trials: int = 50,
    train: int = 100,
    test: int = 200,
    budget: int | str | None = None,
    target: float = DEFAULT_TARGET,
    side: float | None = None,
    seed: int = 0,
    allow_oracle: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Tuning:
    """Tune each algorithm on training instances, and test the result on unseen instances.

    The arguments that are not listed are those of `btb.run`.

    Args:
        algorithms: As for `btb.run`. The parameters that an algorithm is given with are its
            defaults.
        space: For each parameter, `(low, high)`, `(low, high, "log")` or a list of choices. A key
            such as "DE.F" applies to one algorithm. A bundled optimiser has a default space.
        objective: "success", "success_auc" or "aocc" to maximise that column's mean; "error" to
            minimise the mean error; or a function to maximise, which takes a DataFrame of runs
            and returns a number or a number for each run. The default is "success", or "error"
            if no function has known basins.
        joint: Find one setting for all functions and dimensions, instead of one for each.
        trials: The number of settings to try after the defaults.
        train: The number of training instances, which count from 50,001.
        test: The number of test instances, which count from 1.
        seed: Determines the tuner's proposals and each run's seed.
        out: The output directory. If it holds this tuning, that is resumed or extended.
    """
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):  # missing ipywidgets
        import_extra("optuna", "tune")
    trials = check_integer("trials", trials, 1, MAX_TRIALS)
    train = check_integer("train", train, 2, MAX_TRAINING_INSTANCES)
    test = check_integer("test", test, 2, MAX_TEST_INSTANCES)
    options = ExecutionOptions(workers, timeout, scheduler, executor)
    plan = create_plan(
        algorithms,
        functions,
        dimensions,
        runs=test,
        budget=budget,
        seed=seed,
        target=target,
        side=side,
        allow_oracle=allow_oracle,
    )
    tuning_objective = resolve_objective(objective, plan.functions, plan.target)
    problems = [Problem(function, n) for n in plan.dimensions for function in plan.functions]
    searches = [
        Search(tunable, search_problems, bool(joint))
        for tunable in create_tunables(plan.algorithms, space)
        for search_problems in ([problems] if joint else [[problem] for problem in problems])
    ]
    test_cell_count = 2 if joint else len(plan.functions) + 1
    run_count = (
        len(plan.algorithms) * len(problems) * ((trials + 1) * train + test_cell_count * test)
    )
    if run_count > MAX_RUNS:
        raise InputError(f"the tuning has {run_count:,} runs; the limit is {MAX_RUNS:,}")

    training_instances = range(MAX_TEST_INSTANCES + 1, MAX_TEST_INSTANCES + 1 + train)
    with Session(out, options, study="tuning", outputs=OUTPUT_NAMES, quiet=quiet) as session:
        history = SearchHistory(session)
        settings = {s.title: _describe_settings(s, tuning_objective, train) for s in searches}
        history.register_searches(settings, trials)
        session.register_plan(plan)
        run_training = _create_runner(
            session, plan, quiet=True, instances=training_instances, role="training"
        )
        hide_progress = quiet or not is_interactive()
        for search in searches:
            steps = search.run_trials(trials, run_training, tuning_objective, history, plan.seed)
            for _ in tqdm(
                steps, search.title, trials + 1, leave=False, unit="trial", disable=hide_progress
            ):
                pass
        run_test = _create_runner(session, plan, quiet=quiet)
        summary, test_runs = evaluate_winners(searches, problems, run_test, tuning_objective)
        tuning = create_tuning(
            searches, tuning_objective, summary, test_runs, session.output_directory
        )
    if not quiet:
        print(tuning)
    return tuning


def _describe_settings(search: Search, objective: Objective, train: int) -> dict[str, Any]:
    """Return what determines the trials, apart from what the session checks for every study."""
    space = "; ".join(f"{name}: {axis}" for name, axis in search.tunable.space.items())
    settings = {"space": f"({space})", "objective": objective.identity, "train": train}
    if search.is_joint:
        settings["functions"] = ", ".join(
            sorted(f"{function.name} in {n}-D" for function, n in search.problems)
        )
    return settings


def _create_runner(session: Session, plan: Plan, *, quiet: bool, **changes: Any) -> RunAlgorithm:
    """Return a function that runs an algorithm in `plan`'s cells, with `changes` to each cell."""
    templates = {Problem(cell.function, cell.dimension): cell for cell in plan.cells}

    def run_algorithm(algorithm: Algorithm, problems: Sequence[Problem]) -> pd.DataFrame:
        cells = [copy.replace(templates[key], algorithm=algorithm, **changes) for key in problems]
        session.execute_plan(copy.replace(plan, cells=cells), quiet=quiet)
        return session.read_runs(cells).runs

    return run_algorithm

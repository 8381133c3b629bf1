"""`btb.run_profile`."""

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path

from btb_suite._execution.pool import ExecutionOptions
from btb_suite._execution.session import RUNS_FILE_NAME, Session
from btb_suite._files import write_csv
from btb_suite._results import Results
from btb_suite._validation import InputError, check_integer
from btb_suite.optimisers._spec import Algorithms
from btb_suite.studies._profile.baselines import BASELINE_RUNS, load_baselines
from btb_suite.studies._profile.design import CLASS_DIRECTORY, select_design
from btb_suite.studies._profile.measurements import STUDY_NAME, create_profile_plan
from btb_suite.studies._profile.result import PAGE_FILE_NAME, Profile

DEFAULT_RUNS = 25
_OUTPUTS = RUNS_FILE_NAME, "scores.csv", "biases.csv", PAGE_FILE_NAME


def run_profile(
    algorithms: Algorithms | None = None,
    *,
    runs: int | None = None,
    axes: str | Iterable[str] | None = None,
    seed: int = 0,
    side: float | None = None,
    allow_oracle: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Profile:
    """Score an optimiser on eight axes, rank it among twelve baselines, and test it for biases.

    Args:
        algorithms: One optimiser or several, in any form that `btb.run` takes. With None, nothing
            runs, and the result is the profile of the baselines.
        runs: Use instances 1 to `runs` at each level; 25 by default, or 51 without `algorithms`.
        axes: A subset of "depth_gap", "width_ratio", "basin_count", "nesting", "dimension",
            "noise", "conditioning", "niching", "centre_bias" and "axis_bias". The default is all.
        seed: Each run's own seed is derived from this. The baselines used 0.
        side: Scale each class to a box with this side: 10 gives BBOB's [-5, 5].
        allow_oracle: Let optimisers read `problem.optimum.x` and `problem.landscape`.
        workers: Local processes; one for each core by default.
        timeout: Seconds after which a run is terminated and counts as failed.
        scheduler: The address of a Dask scheduler to run on.
        executor: Any `concurrent.futures` executor to run on.
        out: A directory for profile.html, scores.csv, biases.csv, the runs and the class files. If
            it has runs, only the missing and failed ones are executed.
        quiet: Print neither progress nor tables.

    Raises:
        InputError: If an argument is invalid, or conflicts with the runs in `out`.
    """
    design = select_design(axes)
    options = ExecutionOptions(workers, timeout, scheduler, executor)
    load_baselines()  # a damaged installation is an error before any run
    if algorithms is None:
        if out is not None:
            raise InputError(
                "out needs algorithms to run. For the baselines' page, call report(path) on the "
                "result",
                "out",
            )
        runs = BASELINE_RUNS if runs is None else check_integer("runs", runs, 1, BASELINE_RUNS)
        profile = Profile(None, design, runs)
    else:
        runs = DEFAULT_RUNS if runs is None else runs
        plan = create_profile_plan(algorithms, design, runs, seed, side, allow_oracle)
        with Session(out, options, study=STUDY_NAME, outputs=_OUTPUTS, quiet=quiet) as session:
            session.execute_plan(plan)
            results = Results.from_run_set(session.read_runs(plan.cells))
            profile = Profile(results, design, len(plan.cells[0].instances))
            if session.output_directory is not None:
                session.finish_study()
                _write_outputs(profile, session.output_directory)
    if not quiet:
        print(profile)
    return profile


def _write_outputs(profile: Profile, directory: Path) -> None:
    write_csv(profile.scores, directory / "scores.csv")
    write_csv(profile.biases, directory / "biases.csv")
    (directory / "classes").mkdir(exist_ok=True)
    for name in profile.classes:
        destination = directory / "classes" / f"{name}.toml"
        if not destination.exists():  # the user may have edited an earlier copy
            shutil.copyfile(CLASS_DIRECTORY / destination.name, destination)
    profile.report(directory / PAGE_FILE_NAME)

"""The shipped baselines: their measurements, and the command that regenerates them.

python -m btb_suite.studies._profile.baselines DIRECTORY
"""

import functools
import json
import platform
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import typer

from btb_suite._execution.pool import ExecutionOptions
from btb_suite._execution.session import Session
from btb_suite._files import open_atomically
from btb_suite._validation import InputError
from btb_suite.studies._profile.design import PROFILE_VERSION, Design, get_design
from btb_suite.studies._profile.measurements import (
    STUDY_NAME,
    create_profile_plan,
    extract_measurements,
)

BASELINE_RUNS = 51
# The slowest are first, so that the workers finish together.
BASELINE_NAMES = (
    *("scipy-de", "dual-annealing", "basin-hopping"),
    *("restart-cma", "bipop-cma", "repelling-cma"),
    *("DHW", "SW", "LPSO", "GPSO", "DE", "LSHADE"),
)
MEASUREMENTS_PATH = Path(__file__).with_name("baselines.csv.gz")
METADATA_PATH = Path(__file__).with_name("baselines.json")


class Baselines(NamedTuple):
    """The result of `extract_measurements`, and the settings and versions that produced it."""

    measurements: pd.DataFrame
    metadata: dict[str, Any]


@functools.cache
def load_baselines() -> Baselines:
    """Return the shipped baselines.

    Raises:
        InputError: If a class file of the profile differs from the one that the baselines ran on.
    """
    metadata = json.loads(METADATA_PATH.read_text("utf-8"))
    design = get_design()
    for benchmark, description in zip(design.benchmarks, describe_benchmarks(design), strict=True):
        if description not in metadata["benchmarks"]:
            raise InputError(
                f"{benchmark.base_class.file} differs from the class that the profile's baselines "
                "ran on. Reinstall btb-suite, and edit a copy of the file"
            )
    return Baselines(pd.read_csv(MEASUREMENTS_PATH), metadata)


def describe_benchmarks(design: Design) -> list[dict[str, Any]]:
    """Return everything about each benchmark that determines a run, as plain data."""
    return [
        {
            "function": benchmark.function_class.name,
            "dimension": benchmark.dimension,
            "budget": benchmark.budget,
            "target": benchmark.target,
            "digest": benchmark.function_class.digest,
        }
        for benchmark in design.benchmarks
    ]


def regenerate_baselines(directory: Path, workers: int | None = None) -> None:
    """Run the baselines in DIRECTORY, resuming if it has runs, and replace the shipped data."""
    design = get_design()
    plan = create_profile_plan(BASELINE_NAMES, design, BASELINE_RUNS)
    with Session(directory, ExecutionOptions(workers), study=STUDY_NAME) as session:
        session.execute_plan(plan)
        run_set = session.read_runs(plan.cells)
    if run_set.tracebacks:
        first_traceback = next(iter(run_set.tracebacks.values()))
        raise RuntimeError(f"{len(run_set.tracebacks)} runs failed. The first: {first_traceback}")
    settings = run_set.plan or {}
    del settings["libraries"]["btb-suite"]  # a test reruns a sample with the current version
    metadata = {
        "profile_version": PROFILE_VERSION,
        "command": "python -m btb_suite.studies._profile.baselines DIRECTORY",
        "platform": f"{platform.system()} {platform.machine()}",
        "runs": BASELINE_RUNS,
        **{key: settings[key] for key in ("seed", "libraries", "algorithms")},
        "benchmarks": describe_benchmarks(design),
    }
    extract_measurements(run_set).to_csv(
        MEASUREMENTS_PATH,
        index=False,
        lineterminator="\n",
        compression={"method": "gzip", "mtime": 0},
    )
    with open_atomically(METADATA_PATH) as file:
        file.write(json.dumps(metadata, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(regenerate_baselines)

"""The result of a tuning, and its output files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from btb_suite._files import open_atomically, write_csv
from btb_suite._report.layout import Table
from btb_suite._validation import create_file_name, create_value_error
from btb_suite.studies._tuning import tables
from btb_suite.studies._tuning.objectives import ErrorObjective, Objective, ShareObjective
from btb_suite.studies._tuning.search import Search, SearchKey

_PARAMETER_DIRECTORY = "tuned"
_CSV_NAMES = "runs.csv", "trials.csv", "summary.csv"
OUTPUT_NAMES = _PARAMETER_DIRECTORY, *_CSV_NAMES


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of `btb.tune`.

    The keys of the three dictionaries are (algorithm, function, dimension), or the algorithm's
    name after a joint tuning.

    Attributes:
        runs: A row for each run, with its `split` ("train" or "test") and `trial`.
        trials: A row for each trial.
        parameters: The best trial's value of each parameter in the search space.
        optimisers: An optimiser with these parameters, for `btb.run`.
        files: Its parameter file; empty if `out` was not given.
    """

    runs: pd.DataFrame
    trials: pd.DataFrame
    parameters: dict[SearchKey, dict[str, Any]]
    optimisers: dict[SearchKey, Callable[..., Any]]
    files: dict[SearchKey, Path]
    _objective: Objective
    _summary: pd.DataFrame
    _parameter_rows: pd.DataFrame

    @property
    def objective(self) -> str:
        """The name of the objective."""
        return self._objective.name

    def summary(self) -> pd.DataFrame:
        """Return a row for each algorithm, function that it was `tuned_on`, and test `function`.

        `default` and `tuned` are scores on the test instances, and `gain` is positive if tuning
        improved the score. `gap` is how much better `tuned_train` was than `tuned`. Each has a
        95% interval.
        """
        return self._summary.copy()

    def table(self, name: str = "gain") -> Table:
        """Return a table to print or export.

        Args:
            name: "parameters", "gap", "gain" or "transfer".
        """
        if name == "parameters":
            return tables.build_parameter_table(self._parameter_rows)
        if name not in tables.SUMMARY_TABLES:
            raise create_value_error("name", "'parameters', 'gap', 'gain' or 'transfer'", name)
        return tables.SUMMARY_TABLES[name](self._summary, self._objective)

    def _build_headline_tables(self) -> list[Table]:
        names = ["parameters", "gap", "gain"]
        if self._summary.function.nunique() > 1:
            names.append("transfer")
        return [*map(self.table, names), *tables.build_failure_tables(self.runs)]

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._build_headline_tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._build_headline_tables())


def create_tuning(
    searches: Sequence[Search],
    objective: Objective,
    summary: pd.DataFrame,
    test_runs: Sequence[pd.DataFrame],
    output_directory: Path | None,
) -> Tuning:
    """Assemble the result, and write its files to `output_directory` if that is not None."""
    tables_of_runs = [
        trial.runs.assign(split="train", trial=number)
        for search in searches
        for number, trial in enumerate(search.trials)
        if trial.number == number  # a repeated setting has no runs of its own
    ]
    numbers = {search.best_trial.algorithm.name: search.best_trial.number for search in searches}
    for runs in test_runs:
        trial_number = numbers.get(runs.algorithm.iloc[0], 0)
        tables_of_runs.append(runs.assign(split="test", trial=trial_number))
    tuning = Tuning(
        pd.concat(tables_of_runs, ignore_index=True),
        pd.DataFrame(row for search in searches for row in _describe_trials(search, objective)),
        {search.key: search.get_values(search.best_trial) for search in searches},
        {search.key: search.best_trial.algorithm.create_optimiser() for search in searches},
        {},
        objective,
        summary,
        pd.DataFrame(row for search in searches for row in _describe_parameters(search)),
    )
    if output_directory is not None:
        for search in searches:
            tuning.files[search.key] = _write_parameter_file(search, output_directory)
        for name, frame in zip(_CSV_NAMES, (tuning.runs, tuning.trials, summary), strict=True):
            write_csv(frame, output_directory / name)
    return tuning


def _describe_trials(search: Search, objective: Objective) -> list[Mapping[str, Any]]:
    success, error = ShareObjective("success", 0), ErrorObjective("error", objective.target)
    has_basins = all(problem.function.function_class is not None for problem in search.problems)
    best_number = search.best_trial.number
    return [
        search.key_columns
        | {
            "trial": number,
            "best": number == best_number,
            "score": objective.compute_score(trial.runs),
            "success_rate": success.compute_score(trial.runs) if has_basins else float("nan"),
            "mean_error": error.compute_score(trial.runs),
            "failures": trial.runs.failure.notna().sum(),
        }
        | {f"parameter_{name}": value for name, value in search.get_values(trial).items()}
        for number, trial in enumerate(search.trials)
    ]


def _describe_parameters(search: Search) -> list[Mapping[str, Any]]:
    default, tuned = search.get_values(search.trials[0]), search.get_values(search.best_trial)
    return [
        search.key_columns
        | {"parameter": name, "space": str(axis)}
        | {"default": str(default[name]), "tuned": str(tuned[name])}
        for name, axis in search.tunable.space.items()
    ]


def _write_parameter_file(search: Search, output_directory: Path) -> Path:
    suffix = "joint" if search.is_joint else f"on-{search.function_name}-{search.dimension}D"
    stem = create_file_name(f"{search.tunable.name}-{suffix}")
    path = output_directory / _PARAMETER_DIRECTORY / f"{stem}.json"
    path.parent.mkdir(exist_ok=True)
    best = search.best_trial
    name = best.algorithm.name if best.number else f"{search.title}, defaults kept"
    with open_atomically(path) as file:
        file.write(search.tunable.format_parameter_file(name, best.parameters))
    return path

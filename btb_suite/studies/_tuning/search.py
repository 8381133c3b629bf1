"""One search: an algorithm tuned on one problem, or jointly on several."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from btb_suite._recording.functions import BenchmarkFunction
from btb_suite._validation import InputError, check_name
from btb_suite.optimisers._spec import Algorithm
from btb_suite.studies._tuning.history import SearchHistory
from btb_suite.studies._tuning.objectives import Loss, Objective
from btb_suite.studies._tuning.sampling import suggest_parameters
from btb_suite.studies._tuning.tunable import Parameters, Tunable

ALL_FUNCTIONS = "(all)"  # in tables, the function of a joint search


class Problem(NamedTuple):
    function: BenchmarkFunction
    dimension: int


# Runs an algorithm on problems, and returns the rows of these runs.
type RunAlgorithm = Callable[[Algorithm, Sequence[Problem]], pd.DataFrame]
type SearchKey = str | tuple[str, str, int]


@dataclass(frozen=True)
class Trial:
    """One setting and its training runs. Trial 0 is the defaults, and sets no parameters."""

    number: int
    parameters: Parameters
    algorithm: Algorithm
    runs: pd.DataFrame
    loss: Loss


@dataclass
class Search:
    """The trials of one algorithm on `problems`, of which there is one unless `is_joint`."""

    tunable: Tunable
    problems: Sequence[Problem]
    is_joint: bool = False
    trials: list[Trial] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_name("the name of a tuned algorithm", self._get_trial_name(9999))

    @property
    def function_name(self) -> str:
        return ALL_FUNCTIONS if self.is_joint else self.problems[0].function.name

    @property
    def dimension(self) -> int | None:
        return None if self.is_joint else self.problems[0].dimension

    @property
    def key(self) -> SearchKey:
        """The search's key in the dictionaries of `Tuning`."""
        name = self.tunable.name
        return name if self.dimension is None else (name, self.function_name, self.dimension)

    @property
    def key_columns(self) -> dict[str, Any]:
        """The columns that identify the search in a table."""
        name = self.tunable.name
        return {"algorithm": name, "tuned_on": self.function_name, "dimension": self.dimension}

    @property
    def title(self) -> str:
        if self.is_joint:
            return f"{self.tunable.name} on all functions"
        return f"{self.tunable.name} on {self.function_name} in {self.dimension}-D"

    @property
    def best_trial(self) -> Trial:
        """The earliest trial with the least loss, so the defaults win a tie."""
        return min(self.trials, key=lambda trial: trial.loss)

    def _get_trial_name(self, number: int) -> str:
        """The name includes `number`, so that the test runs of successive winners stay distinct."""
        name = self.tunable.name
        if self.is_joint:
            return f"{name} tuned jointly (trial {number})"
        return f"{name} tuned on {self.function_name} ({self.dimension}-D, trial {number})"

    def get_values(self, trial: Trial) -> dict[str, Any]:
        """Return the value of each parameter of the search space in `trial`."""
        parameters = trial.parameters or self.tunable.defaults
        return {name: parameters[name] for name in self.tunable.space}

    def run_trials(
        self,
        trial_count: int,
        run_algorithm: RunAlgorithm,
        objective: Objective,
        history: SearchHistory,
        seed: int,
    ) -> Iterator[Trial]:
        """Run and yield the defaults, then `trial_count` trials, each chosen from all before it."""

        def run_trial(number: int, parameters: Parameters, algorithm: Algorithm) -> Trial:
            runs = run_algorithm(algorithm, self.problems)
            return Trial(number, parameters, algorithm, runs, objective.compute_loss(runs))

        default = run_trial(0, {}, self.tunable.algorithm)
        if default.runs.failure.notna().all():
            raise InputError(
                f"with its default parameters, every run of {self.title} failed: "
                f"{default.runs.failure.iloc[0]}",
                "algorithms",
            )
        self.trials.append(default)
        yield default
        trials_by_values = {json.dumps(self.get_values(default), default=repr): default}
        for number in range(1, trial_count + 1):
            parameters = history.get_trial(self.title, number)
            if parameters is None:
                losses = [(self.get_values(trial), trial.loss) for trial in self.trials]
                parameters = suggest_parameters(self.tunable.space, losses, seed)
                history.add_trial(self.title, parameters)
            key = json.dumps(parameters)
            if key not in trials_by_values:
                candidate = self.tunable.create_candidate(self._get_trial_name(number), parameters)
                trials_by_values[key] = run_trial(number, parameters, candidate)
            self.trials.append(trials_by_values[key])
            yield trials_by_values[key]

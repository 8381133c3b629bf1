"""Optimisers of the optional libraries nevergrad, pymoo and pygmo."""

import importlib
import importlib.util
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._validation import InputError, check_integer
from btb_suite.optimisers._base import MAX_POPULATION, check_choice, define_parameter
from btb_suite.optimisers.adapters._adapter import Adapter, Objective


def _check_nevergrad_name(parameter: str, value: object) -> str:
    import nevergrad

    return check_choice(parameter, value, nevergrad.optimizers.registry)


@dataclass(frozen=True)
class Nevergrad(Adapter):
    """One of nevergrad's optimisers.

    Args:
        name: Its name in `nevergrad.optimizers.registry`.
    """

    name: str = define_parameter("TwoPointsDE", _check_nevergrad_name)

    registry_name = library = extra = "nevergrad"

    def _minimise_objective(self, objective: Objective) -> None:
        import nevergrad

        space = nevergrad.p.Array(
            shape=objective.lower.shape, lower=objective.lower, upper=objective.upper
        )
        space.random_state = np.random.RandomState(objective.draw_seed())
        optimiser = nevergrad.optimizers.registry[self.name](space, budget=objective.budget)
        optimiser.minimize(objective)


@dataclass(frozen=True)
class Pymoo(Adapter):
    """One of pymoo's single-objective algorithms.

    Args:
        name: "GA", "DE" or "PSO".
        population: The number of individuals; pymoo's own default if None.
    """

    name: str = define_parameter("GA", check_choice, ("GA", "DE", "PSO"))
    population: int | None = define_parameter(None, check_integer, 5, MAX_POPULATION)

    registry_name = library = extra = "pymoo"

    def _minimise_objective(self, objective: Objective) -> None:
        from pymoo.optimize import minimize
        from pymoo.problems.functional import FunctionalProblem

        module = importlib.import_module(f"pymoo.algorithms.soo.nonconvex.{self.name.lower()}")
        options = {"pop_size": self.population} if self.population else {}
        minimize(
            FunctionalProblem(
                len(objective.lower), objective, xl=objective.lower, xu=objective.upper
            ),
            getattr(module, self.name)(**options),
            ("n_eval", objective.budget),
            seed=objective.draw_seed(),
        )


@dataclass
class _PygmoProblem:
    objective: Objective

    def fitness(self, x: NDArray[np.float64]) -> list[float]:
        return [self.objective(x)]

    def get_bounds(self) -> tuple[Any, Any]:
        return self.objective.lower, self.objective.upper


_NO_TOLERANCE = {"ftol": 0, "xtol": 0}
_PYGMO_OPTIONS: dict[str, dict[str, Any]] = {
    "sade": _NO_TOLERANCE,
    "de": _NO_TOLERANCE,
    "de1220": _NO_TOLERANCE,
    "pso": {},
    "sga": {},
    "bee_colony": {},
}


@dataclass(frozen=True)
class Pygmo(Adapter):
    """One of pygmo's population-based algorithms.

    Args:
        name: "sade", "de", "de1220", "pso", "sga" or "bee_colony".
        population: The number of individuals.
    """

    name: str = define_parameter("sade", check_choice, _PYGMO_OPTIONS)
    population: int = define_parameter(20, check_integer, 7, MAX_POPULATION)

    registry_name = library = extra = "pygmo"

    def __post_init__(self) -> None:
        if sys.version_info >= (3, 15) and importlib.util.find_spec("pygmo") is None:
            raise InputError(
                "pygmo is not installed, and has no wheel for Python 3.15. Use Python 3.14, and "
                "run `pip install pygmo`"
            )
        super().__post_init__()

    def _minimise_objective(self, objective: Objective) -> None:
        import pygmo

        generations = math.ceil(objective.budget / self.population)
        method = getattr(pygmo, self.name)(
            generations, seed=objective.draw_seed(), **_PYGMO_OPTIONS[self.name]
        )
        population = pygmo.population(
            _PygmoProblem(objective), self.population, seed=objective.draw_seed()
        )
        pygmo.algorithm(method).evolve(population)

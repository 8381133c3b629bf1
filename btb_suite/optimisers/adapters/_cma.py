"""CMA-ES, from the library cma."""

import math
from dataclasses import dataclass
from typing import ClassVar

from btb_suite._validation import check_float, check_integer
from btb_suite.optimisers._base import MAX_POPULATION, define_parameter
from btb_suite.optimisers.adapters._adapter import Adapter, Objective


@dataclass(frozen=True)
class CMA(Adapter):
    """One run of CMA-ES from a uniform point.

    Args:
        sigma: The initial step size, as a fraction of the box's side.
        population: The number of offspring; 4 + 3 ln n by default.
    """

    sigma: float = define_parameter(0.2, check_float, 1e-12, 1)
    population: int | None = define_parameter(None, check_integer, 3, MAX_POPULATION)

    registry_name = "cma"
    search_space: ClassVar = {"sigma": (0.01, 1, "log"), "population": (4, 400, "log")}
    library = "cma"

    def _minimise_objective(self, objective: Objective) -> None:
        self._run_strategy(objective, self.population)

    def _run_strategy(self, objective: Objective, population: int | None) -> int:
        """Run until cma stops, and return the population size that it used."""
        import cma

        options = {
            "bounds": [objective.lower, objective.upper],
            "CMA_stds": objective.sides,
            "maxstd_boundrange": max(self.sigma, 1 / 3),  # its default would cap sigma
            "randn": lambda *shape: objective.rng.standard_normal(shape),
            "seed": math.nan,
            "tolx": 0,  # in a steep basin these two would stop the run before the target
            "tolxstagnation": False,
            "signals_filename": "",
            "verbose": -9,
        } | ({"popsize": population} if population else {})
        strategy = cma.CMAEvolutionStrategy(objective.draw_point(), self.sigma, options)
        while not strategy.stop():
            points = strategy.ask()
            strategy.tell(points, [objective(x) for x in points])
        return strategy.popsize


@dataclass(frozen=True)
class IPOPCMA(CMA):
    """CMA-ES that restarts from a uniform point whenever it stops, with a larger population.

    Args:
        sigma: The initial step size, as a fraction of the box's side.
        population: The number of offspring in the first run; 4 + 3 ln n by default.
        growth: The factor by which each restart increases the population.
    """

    growth: float = define_parameter(2.0, check_float, 1, 100)

    registry_name = "ipop-cma"

    def _minimise_objective(self, objective: Objective) -> None:
        size: float = self._run_strategy(objective, self.population)
        while True:
            size *= self.growth
            self._run_strategy(objective, round(size))

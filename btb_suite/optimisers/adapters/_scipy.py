"""Four of scipy's minimisers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from btb_suite._validation import check_float, check_integer
from btb_suite.optimisers._base import check_choice, define_parameter
from btb_suite.optimisers.adapters._adapter import Adapter, Objective

_STRATEGIES = [
    base + crossover
    for base in ("best1", "best2", "rand1", "rand2", "randtobest1", "currenttobest1")
    for crossover in ("bin", "exp")
]


def _get_bounds(objective: Objective) -> list[tuple[float, float]]:
    return list(zip(objective.lower, objective.upper, strict=True))


@dataclass(frozen=True)
class ScipyDE(Adapter):
    """scipy's `differential_evolution` from a Latin hypercube, without polishing.

    Args:
        strategy: The mutation and crossover scheme.
        popsize: The number of individuals, as a multiple of the dimension.
        mutation: The differential weight. By default each generation draws one from 0.5 to 1.
        recombination: The crossover rate.
    """

    strategy: str = define_parameter("best1bin", check_choice, _STRATEGIES)
    popsize: int = define_parameter(15, check_integer, 3, 10_000)
    mutation: float | None = define_parameter(None, check_float, 0, 1.999)
    recombination: float = define_parameter(0.7, check_float, 0, 1)

    registry_name = "scipy-de"
    search_space: ClassVar = {
        "popsize": (3, 30, "log"),
        "mutation": (0.1, 1.5),
        "recombination": (0.0, 1.0),
    }
    library = "scipy.optimize"

    def _minimise_objective(self, objective: Objective) -> None:
        from scipy.optimize import differential_evolution

        differential_evolution(
            objective,
            _get_bounds(objective),
            strategy=self.strategy,
            popsize=self.popsize,
            mutation=(0.5, 1) if self.mutation is None else self.mutation,
            recombination=self.recombination,
            maxiter=objective.budget,
            tol=0,  # its default is relative to the mean value, so an offset would change the run
            polish=False,
            rng=objective.rng,
        )


@dataclass(frozen=True)
class DualAnnealing(Adapter):
    """scipy's `dual_annealing`, with local searches by L-BFGS-B.

    Args:
        initial_temp: The initial temperature.
        visit: The parameter of the visiting distribution.
        accept: The parameter of the acceptance distribution.
    """

    initial_temp: float = define_parameter(5230.0, check_float, 0.02, 5e4)
    visit: float = define_parameter(2.62, check_float, 1.01, 2.99)
    accept: float = define_parameter(-5.0, check_float, -1e4, -5)

    registry_name = "dual-annealing"
    library = "scipy.optimize"

    def _minimise_objective(self, objective: Objective) -> None:
        from scipy.optimize import dual_annealing

        dual_annealing(
            objective,
            _get_bounds(objective),
            initial_temp=self.initial_temp,
            visit=self.visit,
            accept=self.accept,
            maxiter=objective.budget,
            maxfun=objective.budget,
            rng=objective.rng,
        )


@dataclass(frozen=True)
class BasinHopping(Adapter):
    """scipy's `basinhopping`, with local searches by L-BFGS-B.

    Args:
        step: The initial step size, as a fraction of the box's longest side.
        temperature: The temperature of the Metropolis criterion.
    """

    step: float = define_parameter(0.2, check_float, 1e-12, 1)
    temperature: float = define_parameter(1.0, check_float, 0)

    registry_name = "basin-hopping"
    library = "scipy.optimize"

    def _minimise_objective(self, objective: Objective) -> None:
        from scipy.optimize import basinhopping

        basinhopping(
            objective,
            objective.draw_point(),
            niter=objective.budget,
            T=self.temperature,
            stepsize=self.step * objective.sides.max(),
            minimizer_kwargs={"method": "L-BFGS-B", "bounds": _get_bounds(objective)},
            rng=objective.rng,
        )


@dataclass(frozen=True)
class NelderMead(Adapter):
    """One run of scipy's Nelder-Mead with adaptive coefficients, which in 2-D are the classic ones.

    A vertex outside the box has the value of its mirror image inside.

    Args:
        step: The length of the initial simplex's axis-parallel edges, as a fraction of the side.
    """

    step: float = define_parameter(0.2, check_float, 1e-12, 0.5)

    registry_name = "nelder-mead"
    library = "scipy.optimize"

    def _minimise_objective(self, objective: Objective) -> None:
        from scipy.optimize import minimize

        def evaluate_reflection(x: NDArray[np.float64]) -> float:
            """scipy's `bounds` clip vertices, so a simplex that meets a bound stays degenerate."""
            lower, upper, sides = objective.lower, objective.upper, objective.sides
            image = np.clip(upper - abs((x - lower) % (2 * sides) - sides), lower, upper)
            return objective(np.where((lower <= x) & (x <= upper), x, image))

        # scipy's own simplex is 5% of each coordinate, so it would depend on where the origin is.
        x = objective.draw_point()
        directions = np.where(x - objective.lower < objective.upper - x, 1, -1)
        options = {
            "initial_simplex": np.vstack(
                [x, x + np.diag(directions * self.step * objective.sides)]
            ),
            "adaptive": True,
            "maxfev": objective.budget,
            "xatol": np.inf,
            "fatol": 0,
        }
        minimize(evaluate_reflection, x, method="Nelder-Mead", options=options)

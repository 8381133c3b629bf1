"""CMA-ES with restarts, from the library modcma."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from btb_suite._validation import check_float, check_integer
from btb_suite.optimisers._base import MAX_POPULATION, define_parameter
from btb_suite.optimisers.adapters._adapter import Adapter, Objective
from btb_suite.optimisers.adapters._cma import CMA

# modcma stops up to a generation short of its own budget, and rejects one below a generation. So
# it gets this much more than ours, and `Objective` ends the run.
_BUDGET_MARGIN = 2**9 * MAX_POPULATION


@dataclass(frozen=True)
class RestartCMA(Adapter):
    """Active CMA-ES that restarts from a uniform point, with a constant population size.

    Args:
        sigma: The initial step size, as a fraction of the box's side.
        population: The number of offspring; 4 + 3 ln n by default.
    """

    sigma: float = define_parameter(0.2, check_float, 1e-12, 1)
    population: int | None = define_parameter(None, check_integer, 4, MAX_POPULATION)

    registry_name = "restart-cma"
    search_space = CMA.search_space
    library = extra = "modcma"
    _module_options: ClassVar[Mapping[str, str]] = {"restart_strategy": "RESTART"}

    def _minimise_objective(self, objective: Objective) -> None:
        from modcma import c_maes

        modules = c_maes.Modules()
        modules.active = True
        options = {"center_placement": "UNIFORM", "bound_correction": "MIRROR"}
        for name, option in (options | dict(self._module_options)).items():
            setattr(modules, name, type(getattr(modules, name))[option])
        longest_side = objective.sides.max()
        is_cube = (objective.sides == longest_side).all()
        settings = c_maes.Settings(
            len(objective.sides),
            modules,
            budget=objective.budget + _BUDGET_MARGIN,
            sigma0=self.sigma * longest_side,
            C0=None if is_cube else np.diag((objective.sides / longest_side) ** 2),
            lambda0=self.population,
            x0=objective.draw_point(),
            lb=objective.lower,
            ub=objective.upper,
            seed=objective.draw_seed(),
        )
        strategy = c_maes.ModularCMAES(settings)
        # In a steep basin TolX would restart the run before the target. Its tolerance is global.
        criteria = strategy.p.criteria.items
        del criteria[[type(item) for item in criteria].index(c_maes.restart.TolX)]
        strategy.run(objective.evaluate_batch, vectorized=True)


class BIPOPCMA(RestartCMA):
    """BIPOP-CMA-ES: restarts alternate between growing populations and small ones.

    The arguments are those of `RestartCMA`.
    """

    registry_name = "bipop-cma"
    _module_options: ClassVar = {"restart_strategy": "BIPOP"}


class RepellingCMA(RestartCMA):
    """CMA-ES whose restarts reject samples near earlier runs' results (de Nobel et al., 2024).

    The arguments are those of `RestartCMA`.
    """

    registry_name = "repelling-cma"
    _module_options: ClassVar = {"restart_strategy": "RESTART", "repelling_type": "COVERAGE"}

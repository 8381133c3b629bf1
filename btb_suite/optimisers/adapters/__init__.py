"""Optimisers of other libraries, as callables that take a problem."""

from btb_suite.optimisers.adapters._cma import CMA, IPOPCMA
from btb_suite.optimisers.adapters._extras import Nevergrad, Pygmo, Pymoo
from btb_suite.optimisers.adapters._modcma import BIPOPCMA, RepellingCMA, RestartCMA
from btb_suite.optimisers.adapters._scipy import BasinHopping, DualAnnealing, NelderMead, ScipyDE

__all__ = [
    "BIPOPCMA",
    "CMA",
    "IPOPCMA",
    "BasinHopping",
    "DualAnnealing",
    "NelderMead",
    "Nevergrad",
    "Pygmo",
    "Pymoo",
    "RepellingCMA",
    "RestartCMA",
    "ScipyDE",
]

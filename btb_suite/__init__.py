"""The Barrier Tree Benchmark: landscapes whose funnels, basins and saddles are known by design.

Importing this registers F1 to F5 with ioh, as "BTB_F1" to "BTB_F5".
"""

import importlib
from typing import TYPE_CHECKING, Any

from btb_suite._classes.function_class import FunctionClass
from btb_suite._classes.regions import Basin, Funnel, Range
from btb_suite._ioh.registration import register, register_paper
from btb_suite._landscape.factory import landscape
from btb_suite._validation import InputError
from btb_suite._version import __version__

# These import numba or pandas, so `__getattr__` imports them on first use.
if TYPE_CHECKING:
    from btb_suite._export import export
    from btb_suite._ioh.loggers import Analyzer, BasinLogger
    from btb_suite._ioh.problems import problem
    from btb_suite._landscape.landscape import Landscape
    from btb_suite._results import Results, load
    from btb_suite.optimisers import DE, DHW, GPSO, LPSO, LSHADE, SW
    from btb_suite.studies._comparison import run
    from btb_suite.studies._fdc.result import FitnessDistance
    from btb_suite.studies._fdc.study import fdc
    from btb_suite.studies._paper import Reproduction, paper
    from btb_suite.studies._profile.result import Profile
    from btb_suite.studies._profile.study import run_profile
    from btb_suite.studies._tuning import Tuning, tune

_LAZY_NAMES = {
    "export": "_export",
    "Results": "_results",
    "load": "_results",
    "run": "studies._comparison",
    "Analyzer": "_ioh.loggers",
    "BasinLogger": "_ioh.loggers",
    "problem": "_ioh.problems",
    "Landscape": "_landscape.landscape",
    "DE": "optimisers",
    "DHW": "optimisers",
    "GPSO": "optimisers",
    "LPSO": "optimisers",
    "LSHADE": "optimisers",
    "SW": "optimisers",
    "fdc": "studies._fdc.study",
    "FitnessDistance": "studies._fdc.result",
    "paper": "studies._paper",
    "Reproduction": "studies._paper",
    "run_profile": "studies._profile.study",
    "Profile": "studies._profile.result",
    "tune": "studies._tuning",
    "Tuning": "studies._tuning",
}
_LAZY_SUBPACKAGES = ("coco", "optimisers", "plot")

__all__ = [
    "DE",
    "DHW",
    "GPSO",
    "LPSO",
    "LSHADE",
    "SW",
    "Analyzer",
    "Basin",
    "BasinLogger",
    "FitnessDistance",
    "FunctionClass",
    "Funnel",
    "InputError",
    "Landscape",
    "Profile",
    "Range",
    "Reproduction",
    "Results",
    "Tuning",
    "__version__",
    "export",
    "fdc",
    "landscape",
    "load",
    "paper",
    "problem",
    "register",
    "run",
    "run_profile",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name in _LAZY_SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _LAZY_NAMES:
        # Every other study has the name of its command.
        hint = "; the function for `btb profile` is run_profile" if name == "profile" else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")
    value = globals()[name] = getattr(
        importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name
    )
    return value


def __dir__() -> list[str]:
    return [*__all__, *_LAZY_SUBPACKAGES]


register_paper()

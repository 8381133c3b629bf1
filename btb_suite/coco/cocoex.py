"""cocoex with the additional suite "btb". Any name that is not defined here is cocoex's own."""

from typing import Any

import cocoex as _upstream
from cocoex import BatchScheduler, ExperimentRepeater, exceptions, log_level, solvers, utilities

from btb_suite._storage.standard_logs.coco_format import SUITE_NAME as _SUITE_NAME
from btb_suite.coco._experiment.functions import BareProblem
from btb_suite.coco._experiment.observer import Observer
from btb_suite.coco._experiment.problem import Problem
from btb_suite.coco._experiment.suite import Suite

__all__ = [
    "BareProblem",
    "BatchScheduler",
    "ExperimentRepeater",
    "Observer",
    "Problem",
    "Suite",
    "default_observers",
    "exceptions",
    "known_suite_names",
    "known_suites",
    "log_level",
    "solvers",
    "utilities",
]

# A copy: with "btb" in cocoex's own list, its C code would accept the name and exit the process.
known_suites = known_suite_names = [*_upstream.known_suite_names, _SUITE_NAME]


def default_observers(update: Any = None) -> dict[str, str]:
    """Return the observer name for each suite name, after applying the mapping `update`."""
    observers = _upstream.default_observers(update)
    observers.setdefault(_SUITE_NAME, "bbob")
    return observers


def __getattr__(name: str) -> Any:
    if name == "__path__":  # this module is not a package
        raise AttributeError(name)
    return getattr(_upstream, name)

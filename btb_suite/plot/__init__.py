"""Figures of landscapes and of runs. Each function draws on matplotlib axes, and returns them."""

from btb_suite._execution.search_path import follow
from btb_suite.plot._landscapes.maps import section, surface
from btb_suite.plot._landscapes.overview import overview
from btb_suite.plot._landscapes.profiles import profile
from btb_suite.plot._landscapes.trees import tree
from btb_suite.plot._results.attainment import attainment
from btb_suite.plot._results.diagnosis import commitment, outcomes
from btb_suite.plot._results.fdc import fitness_distance
from btb_suite.plot._results.heat_maps import heat_map
from btb_suite.plot._results.jumps import jump_graph, path
from btb_suite.plot._results.progress import convergence, ecdf, peak_ratio, success_curve
from btb_suite.plot._results.rates import mobility, success
from btb_suite.plot._results.sweeps import sweep

__all__ = [
    "attainment",
    "commitment",
    "convergence",
    "ecdf",
    "fitness_distance",
    "follow",
    "heat_map",
    "jump_graph",
    "mobility",
    "outcomes",
    "overview",
    "path",
    "peak_ratio",
    "profile",
    "section",
    "success",
    "success_curve",
    "surface",
    "sweep",
    "tree",
]

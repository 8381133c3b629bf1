"""The suite "btb" as a cocopp testbed. Only `load_cocopp` may import this module."""

import collections
import functools
from collections.abc import Callable
from typing import Any

from cocopp import pproc, testbedsettings

from btb_suite._classes import registry
from btb_suite._storage.standard_logs import coco_format
from btb_suite._storage.standard_logs.coco_format import SUITE_NAME
from btb_suite._validation import InputError
from btb_suite.coco._experiment.suite import DEFAULT_DIMENSIONS
from btb_suite.coco._logs.directory import MAXIMISATION_FIELD
from btb_suite.coco._postprocessing.contents import LogContents

ALL_FUNCTIONS_GROUP = "noiselessall"  # cocopp's name for the group of all functions


class BarrierTreeTestbed(testbedsettings.GECCOBBOBTestbed):
    """The Barrier Tree Benchmark: landscapes whose funnels, basins and saddles are known."""

    # cocopp instantiates testbeds itself, so `patch_cocopp` sets these two on the class.
    contents = LogContents(
        {function.seed: name for name, function in registry.PAPER_CLASSES.items()},
        {
            (function.seed, dimension)
            for function in registry.PAPER_CLASSES.values()
            for dimension in DEFAULT_DIMENSIONS
        },
    )
    navigation = ""

    def __init__(self, target_values: Any) -> None:
        super().__init__(target_values)
        self.contents = type(self).contents
        names, dimensions = self.contents.names, self.contents.dimensions
        preferred_dimensions = sorted(
            dimensions, key=lambda dimension: (dimension != 30, dimension != 5, -dimension)
        )
        table_dimensions = sorted(preferred_dimensions[:2])
        self.name = SUITE_NAME
        self.scenario = testbedsettings.scenario_bbobboxedfixed  # its captions have no reference
        self.reference_algorithm_filename = self.reference_algorithm_displayname = ""
        self.short_names = {number: name.replace("$", r"\$") for number, name in names.items()}
        self.first_function_number, self.last_function_number = min(names), max(names)
        self.functions_with_legend = min(names), max(names)
        self.dimensions_to_display = dimensions
        self.goto_dimension = preferred_dimensions[0]
        self.rldDimsOfInterest, self.tabDimsOfInterest = (
            table_dimensions,
            (table_dimensions[0], table_dimensions[-1]),
        )
        self.plots_on_main_html_page = [
            f"pprldmany_{dimension:02d}D_{ALL_FUNCTIONS_GROUP}.svg" for dimension in dimensions
        ]
        self.flex_navigation_json_file = self.navigation

    def info(self, fun_number: int | None = None) -> str | None:
        return self.__doc__ if fun_number is None else self.contents.names.get(fun_number)

    def filter(self, dsl: Any) -> Any:
        if other_suites := {data.suite_name for data in dsl} - {SUITE_NAME}:
            raise InputError(
                f"cocopp cannot compare {SUITE_NAME!r} with the suite {other_suites.pop()!r}"
            )
        return dsl


def _override_list_method(name: str, replacement: Callable[[Any], Any]) -> None:
    """Replace the method `name` of cocopp's `DataSetList`, for this suite's data only."""
    original = getattr(pproc.DataSetList, name)

    @functools.wraps(original)
    def dispatch_method(self: Any) -> Any:
        return replacement(self) if self and self[0].suite_name == SUITE_NAME else original(self)

    setattr(pproc.DataSetList, name, dispatch_method)


def register_testbed() -> None:
    """Make cocopp accept logs of the suite "btb"."""
    testbedsettings.BarrierTreeTestbed = BarrierTreeTestbed
    testbedsettings.suite_to_testbed[SUITE_NAME] = BarrierTreeTestbed.__name__
    fields = (
        MAXIMISATION_FIELD,
        coco_format.CLASS_NAME_FIELD,
        coco_format.CLASS_DIGEST_FIELD,
        coco_format.SIDE_FIELD,
    )
    pproc.DataSet._attributes.update({field: (field, str) for field in fields})
    # cocopp groups functions by BBOB's numbers: 1 to 5 are "separable", and 101 on "noisy".
    for name in "dictByFuncGroupSingleObjective", "dictByNoise":
        _override_list_method(name, lambda data: {ALL_FUNCTIONS_GROUP: pproc.DataSetList(data)})
    _override_list_method(
        "getFuncGroups", lambda _: collections.OrderedDict({ALL_FUNCTIONS_GROUP: "All functions"})
    )

"""How COCO's logs identify a function and a problem."""

from typing import NamedTuple

from btb_suite._classes.function_class import FunctionClass
from btb_suite._recording.functions import BbobFunction
from btb_suite._storage.standard_logs.coco_format import SUITE_NAME


class NumberedFunction(NamedTuple):
    """A function and its number in COCO's logs. `function_class` is None for BBOB's functions."""

    number: int
    function_class: FunctionClass | None = None

    @property
    def suite(self) -> str:
        return "bbob" if self.function_class is None else SUITE_NAME

    @property
    def name(self) -> str:
        """The name in tables."""
        return (self.function_class or BbobFunction(self.number)).name

    def format_problem_id(self, dimension: int, instance: int) -> str:
        return f"{self.suite}_f{self.number:03d}_i{instance:02d}_d{dimension:02d}"

    def format_problem_name(self, dimension: int, instance: int) -> str:
        # The class's name is omitted: cocoex's repeater takes "invalid" in this text to mean freed.
        suite = self.suite.upper()
        return f"{suite} suite problem f{self.number} instance {instance} in {dimension}D"


class LoggedProblem(NamedTuple):
    """The problem of a run. `side` is None for BBOB's functions, and if it is unknown."""

    function: NumberedFunction
    dimension: int
    instance: int
    f_opt: float
    side: float | None

"""One interface for the functions of an experiment: barrier trees, BBOB and other ioh problems."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

import ioh
import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import registry
from btb_suite._classes.function_class import FunctionClass
from btb_suite._landscape import factory
from btb_suite._validation import InputError, check_integer

if TYPE_CHECKING:
    from btb_suite._landscape.landscape import Landscape

_BBOB_FUNCTION_COUNT = 24
_IOH_PREFIX = "ioh:"


@dataclass(frozen=True, eq=False)
class FunctionInstance:
    """One instance of a function to minimise.

    Attributes:
        instance: The instance number.
        dimension: The number of variables.
        f_opt: The least value, or -inf if it is unknown.
        x_opt: A point with the least value, or None if it is unknown.
        lower: The lower bounds, or None if they are unknown.
        upper: The upper bounds, or None if they are unknown.
        objective: Maps a point to its value. None for a barrier tree, and for a function whose
            values the caller passes to `Evaluator.add`.
        landscape: The geometry, if the function is a barrier tree.
        log_name: The function's name in ioh's logs.
        log_id: The function's id in ioh's logs.
    """

    instance: int
    dimension: int
    f_opt: float = -math.inf
    x_opt: NDArray[np.float64] | None = None
    lower: NDArray[np.float64] | None = None
    upper: NDArray[np.float64] | None = None
    objective: Callable[[NDArray[np.float64]], float] | None = None
    landscape: Landscape | None = None
    log_name: str = ""
    log_id: int = 0

    @classmethod
    def from_landscape(cls, landscape: Landscape, log_name: str = "", log_id: int = 0) -> Self:
        """Return the instance that `landscape` defines."""
        return cls(
            landscape.instance,
            landscape.dimension,
            landscape.f_opt,
            landscape.x_opt,
            landscape.lower,
            landscape.upper,
            landscape=landscape,
            log_name=log_name,
            log_id=log_id,
        )

    @classmethod
    def from_ioh_problem(cls, problem: Any) -> Self:
        """Return the instance that an ioh problem defines, negated if it is to be maximised."""
        meta_data, optimum = problem.meta_data, problem.optimum
        is_maximised = meta_data.optimization_type == ioh.OptimizationType.MAX
        f_opt, x_opt = -optimum.y if is_maximised else optimum.y, np.array(optimum.x)
        return cls(
            meta_data.instance,
            meta_data.n_variables,
            f_opt if math.isfinite(f_opt) else -math.inf,
            x_opt if len(x_opt) == meta_data.n_variables and np.isfinite(x_opt).all() else None,
            np.array(problem.bounds.lb),
            np.array(problem.bounds.ub),
            objective=(lambda x: -problem(x)) if is_maximised else problem,
            log_name=meta_data.name,
            log_id=meta_data.problem_id,
        )


class BenchmarkFunction(Protocol):
    """A function with numbered instances in any dimension. It is hashable and picklable."""

    @property
    def name(self) -> str:
        """The name in tables."""

    @property
    def seed_key(self) -> int | str:
        """The function's contribution to the seed of a run."""

    @property
    def function_class(self) -> FunctionClass | None:
        """The class, if the function is a barrier tree."""

    @property
    def log_name(self) -> str:
        """The name in ioh's logs."""

    @property
    def log_id(self) -> int:
        """The id in ioh's logs."""

    @property
    def requires_caller_process(self) -> bool:
        """Whether the function is defined in this process only, so that workers cannot build it."""

    def to_dict(self) -> dict[str, Any] | None:
        """Return the definition that `restore_function` needs in addition to the name."""

    def create_instance(
        self, instance: int, dimension: int, side: float | None = None
    ) -> FunctionInstance:
        """Return an instance. `side` scales a barrier tree, and has no effect on the others."""


@dataclass(frozen=True)
class TreeFunction:
    """A barrier tree class as a `BenchmarkFunction`."""

    function_class: FunctionClass
    requires_caller_process = False

    @property
    def name(self) -> str:
        return self.function_class.name

    @property
    def seed_key(self) -> int:
        return self.function_class.seed

    @property
    def log_name(self) -> str:
        return registry.get_log_name(self.function_class)

    @property
    def log_id(self) -> int:
        return registry.get_log_id(self.function_class)

    def to_dict(self) -> dict[str, Any]:
        return self.function_class.to_dict()

    def create_instance(
        self, instance: int, dimension: int, side: float | None = None
    ) -> FunctionInstance:
        landscape = factory.landscape(self.function_class, instance, dimension, side)
        return FunctionInstance.from_landscape(landscape, self.log_name, self.log_id)


@dataclass(frozen=True)
class BbobFunction:
    """One of BBOB's 24 functions as a `BenchmarkFunction`."""

    number: int
    function_class = None
    requires_caller_process = False

    @property
    def name(self) -> str:
        return f"bbob:{self.number}"

    seed_key = name

    @property
    def log_name(self) -> str:
        return ioh.problem.BBOB.problems[self.number]

    @property
    def log_id(self) -> int:
        return self.number

    def to_dict(self) -> None:
        return None

    def create_instance(
        self, instance: int, dimension: int, side: float | None = None
    ) -> FunctionInstance:
        return FunctionInstance.from_ioh_problem(ioh.get_problem(self.number, instance, dimension))


@dataclass(frozen=True)
class IohFunction:
    """Any other real-valued ioh problem as a `BenchmarkFunction`.

    `name` is ioh's name for it, prefixed with "ioh:" unless the runs come from a logger.
    """

    name: str
    function_class = None

    @property
    def seed_key(self) -> str:
        return self.name

    @property
    def log_name(self) -> str:
        return self.name.removeprefix(_IOH_PREFIX)

    @property
    def log_id(self) -> int:
        problem_ids = {name: problem_id for problem_id, name in _get_ioh_names().items()}
        if self.log_name not in problem_ids:
            raise InputError(
                "functions must name a real-valued problem that is registered with ioh, got "
                f"{self.name!r}. ioh.problem.RealSingleObjective.problems lists the names",
                "functions",
            )
        return problem_ids[self.log_name]

    @property
    def requires_caller_process(self) -> bool:
        built_in_families: list[Any] = [
            family
            for family in ioh.problem.RealSingleObjective.__subclasses__()
            if family.__module__.startswith("ioh.") and "problems" in vars(family)
        ]
        return not any(self.log_name in family.problems.values() for family in built_in_families)

    def to_dict(self) -> None:
        return None

    def create_instance(
        self, instance: int, dimension: int, side: float | None = None
    ) -> FunctionInstance:
        problem = ioh.get_problem(self.log_id, instance, dimension)
        if problem.meta_data.n_variables != dimension:
            raise InputError(
                f"dimensions must be {problem.meta_data.n_variables} for {self.name}, "
                f"got {dimension}",
                "dimensions",
            )
        return FunctionInstance.from_ioh_problem(problem)


def _get_ioh_names() -> dict[int, str]:
    return ioh.problem.RealSingleObjective.problems


def _parse_bbob_name(name: str) -> BbobFunction | None:
    match = re.fullmatch(r"(?i)\s*bbob:\s*f?(\d{1,9})\s*", name)
    if match is None:
        return None
    try:
        return BbobFunction(check_integer("functions", int(match[1]), 1, _BBOB_FUNCTION_COUNT))
    except InputError:
        message = f"functions must be from bbob:1 to bbob:{_BBOB_FUNCTION_COUNT}, got {name!r}"
        raise InputError(message, "functions") from None


def resolve_function(spec: registry.Function | BenchmarkFunction) -> BenchmarkFunction:
    """Return the function for "bbob:21", "ioh:NAME", "BTB_F1" or whatever `btb.landscape` takes."""
    if isinstance(spec, TreeFunction | BbobFunction | IohFunction):
        return spec
    if isinstance(spec, str):
        if bbob_function := _parse_bbob_name(spec):
            return bbob_function
        match = re.fullmatch(rf"(?is)\s*({_IOH_PREFIX})?\s*(.*?)\s*", spec)
        assert match is not None
        has_prefix, log_name = match.groups()
        if function_class := registry.find_by_log_name(log_name):
            return TreeFunction(function_class)
        if has_prefix:
            function = IohFunction(_IOH_PREFIX + log_name)
            _ = function.log_id  # raises InputError if ioh has no such problem
            return function
    return TreeFunction(registry.resolve_class(spec))  # type: ignore[arg-type]


def restore_function(name: str, definition: Mapping[str, Any] | None) -> BenchmarkFunction:
    """Return the function with this `name` and `to_dict()`. It need not be registered with ioh."""
    if definition is not None:
        return TreeFunction(FunctionClass.from_dict(definition))
    return _parse_bbob_name(name) or IohFunction(name)


def identify_function(meta_data: Any) -> BenchmarkFunction:
    """Return the function of the ioh problem that has this `meta_data`."""
    if function_class := registry.find_by_log_name(meta_data.name):
        return TreeFunction(function_class)
    if ioh.problem.BBOB.problems.get(meta_data.problem_id) == meta_data.name:
        return BbobFunction(meta_data.problem_id)
    return IohFunction(meta_data.name)

"""The base class of the bundled optimisers and the adapters."""

import dataclasses
import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._recording.record import BUDGET_PER_DIMENSION, MAX_BUDGET
from btb_suite._validation import MAX_SEED, check_integer, create_value_error, import_extra

MAX_POPULATION = 100_000
_MAX_LISTED_CHOICES = 20


@dataclasses.dataclass(frozen=True)
class Best:
    """The best point that an optimiser found, its value, and the evaluations that it used."""

    x: NDArray[np.float64]
    f: float
    evaluations: int


def define_parameter(default: Any, check: Callable[..., Any], *limits: Any) -> Any:
    """Return a field that `check(name, value, *limits)` validates. A default of None is valid."""
    return dataclasses.field(default=default, metadata={"check": check, "limits": limits})


def check_choice(parameter: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    if len(choices) <= _MAX_LISTED_CHOICES:
        raise create_value_error(parameter, f"one of {', '.join(choices)}", value)
    matches = difflib.get_close_matches(str(value), choices, cutoff=0)
    raise create_value_error(parameter, f"a registered name such as {', '.join(matches)}", value)


def resolve_budget(budget: int | None, dimension: int) -> int:
    """Return the validated `budget`, or the default for `dimension` if it is None."""
    if budget is None:
        return BUDGET_PER_DIMENSION * dimension
    return check_integer("budget", budget, 1, MAX_BUDGET)


def resolve_seed(seed: int | None) -> int:
    """Return the validated `seed`, or a fresh one if it is None."""
    if seed is None:
        return int(np.random.PCG64().random_raw()) >> 1
    return check_integer("seed", seed, 0, MAX_SEED)


@dataclasses.dataclass(frozen=True)
class Optimiser(ABC):
    """An immutable set of parameters. A run's state is separate, so an instance is thread-safe.

    Class attributes:
        registry_name: The name on the command line, if it is not the class's.
        search_space: The default space of `btb.tune`, or None if there is none.
        library: The module that an adapter calls, or None for a bundled optimiser.
        extra: The extra of btb-suite that installs `library`, if it is optional.
    """

    registry_name: ClassVar[str | None] = None
    search_space: ClassVar[Mapping[str, Any] | None] = None
    library: ClassVar[str | None] = None
    extra: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        if self.library and self.extra:
            import_extra(self.library, self.extra)
        with prefix_errors(self.get_name()):
            for field in dataclasses.fields(self):
                value = getattr(self, field.name)
                if "check" in field.metadata and not (value is None and field.default is None):
                    value = field.metadata["check"](field.name, value, *field.metadata["limits"])
                    object.__setattr__(self, field.name, value)

    @classmethod
    def get_name(cls) -> str:
        """Return the name that `btb.run` and the command line take."""
        return cls.registry_name or cls.__name__

    @abstractmethod
    def __call__(self, problem: Any, budget: int | None = None, seed: int | None = None) -> Best:
        """Optimise an ioh or COCO problem."""

    def __str__(self) -> str:
        """Return the name and the non-default parameters, as the command line takes them."""
        arguments = ", ".join(
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        )
        return f"{self.get_name()}({arguments})" if arguments else self.get_name()

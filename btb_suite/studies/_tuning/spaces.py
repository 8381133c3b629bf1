"""Search spaces: the values that a tuner may give each parameter."""

import json
import math
import numbers
from dataclasses import dataclass
from typing import Any

from btb_suite._validation import InputError, check_float, create_value_error

AXIS_SYNTAX = 'a range (low, high) or (low, high, "log"), or a list of choices [a, b, c]'
_MAX_BOUND = 1e15  # Optuna stores integers as floats


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    is_integer: bool
    is_log: bool

    @property
    def boundary_values(self) -> tuple[Any, ...]:
        return self.low, self.high

    def create_distribution(self, optuna: Any) -> Any:
        distributions = optuna.distributions
        distribution_type = (
            distributions.IntDistribution if self.is_integer else distributions.FloatDistribution
        )
        return distribution_type(self.low, self.high, log=self.is_log)

    def encode_value(self, value: object) -> float | None:
        """Return Optuna's form of `value`, or None if it is outside the interval."""
        if not isinstance(value, int | float) or (self.is_integer and value % 1):
            return None
        return value if self.low <= value <= self.high else None

    def decode_value(self, sample: float) -> float:
        """Round `sample` to a thousandth of the range or finer, so the printed value is exact."""
        if self.is_integer:
            return sample
        width = sample * min(1, math.log(self.high / self.low)) if self.is_log else None
        decimals = 3 - math.floor(math.log10(width or self.high - self.low))
        return min(max(round(sample, decimals), self.low), self.high)

    def __str__(self) -> str:
        text = f"{self.low} to {self.high}"
        if self.is_integer:
            text += ", integer"
        return f"{text}, log" if self.is_log else text


@dataclass(frozen=True)
class Choices:
    """Unordered values. Optuna receives their indices, because it treats True and 1 as equal."""

    boundary_values: tuple[Any, ...]

    def create_distribution(self, optuna: Any) -> Any:
        return optuna.distributions.CategoricalDistribution(tuple(range(len(self.boundary_values))))

    def encode_value(self, value: object) -> int | None:
        indices = [index for index, choice in enumerate(self.boundary_values) if choice == value]
        exact = (index for index in indices if type(self.boundary_values[index]) is type(value))
        return next(exact, indices[0]) if indices else None

    def decode_value(self, sample: int) -> Any:
        return self.boundary_values[sample]

    def __str__(self) -> str:
        return "one of " + ", ".join(map(repr, self.boundary_values))


type Axis = Interval | Choices


def parse_axis(name: str, specification: object, default: object) -> Axis:
    """Return the axis of parameter `name`.

    An interval has integer values if both bounds are ints, unless `default` is a float.
    """
    if isinstance(specification, list):
        return _parse_choices(name, specification)
    if not (
        isinstance(specification, tuple)
        and len(specification) >= 2
        and specification[2:] in ((), ("log",))
    ):
        raise create_value_error(name, AXIS_SYNTAX, specification)
    bounds, is_log = specification[:2], len(specification) == 3
    is_integer = all(isinstance(bound, numbers.Integral) for bound in bounds)
    low, high = (
        check_float(f"each bound of {name}", bound, -_MAX_BOUND, _MAX_BOUND) for bound in bounds
    )
    if low >= high:
        raise create_value_error(name, "a range with low < high", specification)
    if is_log and low <= 0:
        raise create_value_error(name, "a range with low > 0 on a log scale", specification)
    if is_integer and not isinstance(default, float):
        return Interval(int(low), int(high), True, is_log)
    return Interval(low, high, False, is_log)


def _parse_choices(name: str, choices: list[Any]) -> Choices:
    values = tuple(value.item() if hasattr(value, "item") else value for value in choices)
    for value in values:
        is_finite = isinstance(value, float) and math.isfinite(value)
        if not (is_finite or isinstance(value, str | int | None)):
            expected = "a finite number, text, True, False or None"
            raise create_value_error(f"a choice for {name}", expected, value)
    if not values or len(set(map(json.dumps, values))) < len(values):
        raise create_value_error(name, "a non-empty list of distinct choices", choices)
    if values[2:] == ("log",) and all(isinstance(bound, int | float) for bound in values[:2]):
        raise InputError(f"write the range of {name} in parentheses: square brackets list choices")
    return Choices(values)

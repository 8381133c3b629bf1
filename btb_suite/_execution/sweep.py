"""The factors of a sweep, and the variants of algorithms and functions that their levels give."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from btb_suite._recording.columns import COLUMN_NAMES
from btb_suite._recording.functions import BenchmarkFunction, TreeFunction
from btb_suite._storage.run_set import Level
from btb_suite._validation import InputError, create_value_error, format_value
from btb_suite.optimisers._spec import Algorithm

MAX_LEVELS = 1_000

_PLAN_ARGUMENTS = {
    "algorithm": "algorithms",
    "function": "functions",
    "dimension": "dimensions",
    "instance": "instances",
    "repeat": "repeats",
}


@dataclass(frozen=True)
class Variant[T]:
    """`value` is `base` with the level of each factor in `levels` applied."""

    base: T
    value: T
    levels: Mapping[str, Level]


@dataclass(frozen=True)
class Sweep:
    """The levels of each factor, and the factors that apply to each algorithm and function."""

    levels: Mapping[str, Sequence[Level]]
    algorithms: Sequence[tuple[Algorithm, list[str]]]
    functions: Sequence[tuple[BenchmarkFunction, list[str]]]

    @property
    def factor_names(self) -> list[str]:
        return list(self.levels)

    @property
    def budgets(self) -> Sequence[Level]:
        """The unparsed levels of the budget, or none if it is not a factor."""
        return self.levels.get("budget", ())

    def count_variants(self) -> int:
        """Return the number of cells in one dimension, without creating any."""
        counts = (
            sum(math.prod(len(self.levels[name]) for name in names) for _, names in owners)
            for owners in (self.algorithms, self.functions)
        )
        return math.prod(counts) * max(1, len(self.budgets))

    def create_algorithm_variants(self) -> list[Variant[Algorithm]]:
        return list(self._iterate_variants(self.algorithms, create_algorithm_variant))

    def create_function_variants(self) -> list[Variant[BenchmarkFunction]]:
        return list(self._iterate_variants(self.functions, _create_function_variant))

    def _iterate_variants[T](
        self,
        owners: Sequence[tuple[T, list[str]]],
        create_variant: Callable[[T, Mapping[str, Level]], T],
    ) -> Iterator[Variant[T]]:
        for base, names in owners:
            for values in itertools.product(*(self.levels[name] for name in names)):
                levels = dict(zip(names, values, strict=True))
                yield Variant(base, create_variant(base, levels) if levels else base, levels)


def parse_sweep(
    sweep: Mapping[str, Any],
    algorithms: Sequence[Algorithm],
    functions: Sequence[BenchmarkFunction],
) -> Sweep:
    """Validate `sweep`, and assign each factor to the algorithms or functions that have it."""
    if not isinstance(sweep, Mapping) or not all(isinstance(name, str) for name in sweep):
        raise create_value_error("sweep", "a dictionary from factor names to levels", sweep)
    grid = Sweep(
        {name: _check_levels(name, levels) for name, levels in sweep.items()},
        [(algorithm, []) for algorithm in algorithms],
        [(function, []) for function in functions],
    )
    for name in sweep:
        if name != "budget":
            _assign_factor(grid, name)
    return grid


def create_algorithm_variant(algorithm: Algorithm, levels: Mapping[str, Level]) -> Algorithm:
    """Apply `levels`. The name depends neither on their order nor on 1 being written as 1.0."""
    values = dict(sorted(_get_parameters(levels).items()))
    canonical_values = {
        name: int(value) if isinstance(value, float) and value % 1 == 0 and value < 1e15 else value
        for name, value in values.items()
    }
    variant = algorithm.with_parameters(**values)
    return copy.replace(variant, name=algorithm.with_parameters(**canonical_values).name)


def _create_function_variant(
    function: BenchmarkFunction, levels: Mapping[str, Level]
) -> BenchmarkFunction:
    assert function.function_class is not None
    return TreeFunction(function.function_class.with_parameters(**_get_parameters(levels)))


def _get_parameters(levels: Mapping[str, Level]) -> dict[str, Level]:
    return {name.rpartition(".")[2]: level for name, level in levels.items()}


def _check_levels(name: str, argument: Any) -> list[Level]:
    is_single = isinstance(argument, str) or not isinstance(argument, Iterable)
    items = [argument] if is_single else list(itertools.islice(argument, MAX_LEVELS + 1))
    if not 1 <= len(items) <= MAX_LEVELS:
        message = f"the factor {name!r} must have 1 to {MAX_LEVELS:,} levels"
        raise InputError(f"{message}, got {format_value(argument)}", "sweep")
    levels: list[Level] = []
    for item in items:
        level = item.item() if isinstance(item, np.generic) else item
        is_finite = not isinstance(level, float) or math.isfinite(level)
        if not (isinstance(level, int | float | str) and is_finite):
            raise InputError(
                f"each level of the factor {name!r} must be a finite number, a bool or text, "
                f"got {format_value(level)}",
                "sweep",
            )
        if level in levels:
            raise InputError(f"the factor {name!r} has the level {level!r} twice", "sweep")
        levels.append(level)
    return levels


def _assign_factor(grid: Sweep, name: str) -> None:
    """Append `name`, which is PARAMETER or OWNER.PARAMETER, to the factors of each owner."""
    owner_name, _, parameter = name.rpartition(".")
    algorithms = [
        (algorithm, names)
        for algorithm, names in grid.algorithms
        if (algorithm.name == owner_name and algorithm.accepts_parameter(parameter))
        or (not owner_name and parameter in algorithm.parameter_names)
    ]
    functions = [
        (function, names)
        for function, names in grid.functions
        if owner_name in ("", function.name) and parameter in _list_class_parameters(function)
    ]
    owners: list[tuple[Any, list[str]]] = [*algorithms, *functions]
    if not owners:
        raise _create_unknown_factor_error(grid, name)
    qualified_names = " or ".join(f"{owner.name}.{parameter}" for owner, _ in owners)
    if algorithms and functions:
        message = f"the factor {name!r} is a parameter of both an algorithm and a class"
        raise InputError(f"{message}, and so ambiguous. Write {qualified_names}", "sweep")
    if name in COLUMN_NAMES:
        message = f"the factor {name!r} has the name of a column of the results"
        raise InputError(f"{message}. Write {qualified_names}", "sweep")
    for owner, names in owners:
        if any(other.rpartition(".")[2] == parameter for other in names):
            raise InputError(f"two factors set {parameter} of {owner.name}", "sweep")
        if any(f"{prefix}{parameter}=" in owner.name for prefix in ("(", ", ")):
            message = f"the factor {name!r} would override the {parameter} in {owner.name!r}"
            raise InputError(f"{message}. Remove one of the two", "sweep")
        names.append(name)


def _list_class_parameters(function: BenchmarkFunction) -> Sequence[str]:
    return function.function_class.parameter_names if function.function_class else ()


def _create_unknown_factor_error(grid: Sweep, name: str) -> InputError:
    if name in _PLAN_ARGUMENTS or name in _PLAN_ARGUMENTS.values():
        argument = _PLAN_ARGUMENTS.get(name, name)
        return InputError(f"{name!r} is not a factor: set it with {argument}", "sweep")
    choices = [f"{a.name}.{p}" for a, _ in grid.algorithms for p in a.parameter_names]
    choices += [p for function, _ in grid.functions for p in _list_class_parameters(function)]
    return InputError(
        f"unknown factor {name!r}. This plan has {', '.join(dict.fromkeys(['budget', *choices]))}",
        "sweep",
    )

"""Classes by name: the paper's F1 to F5, and those that a user registers."""

import contextlib
import os
import re
import zlib

from btb_suite._classes import limits
from btb_suite._classes.function_class import FunctionClass
from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._classes.parsing.variants import parse_override_text
from btb_suite._classes.regions import Basin, Funnel, Region
from btb_suite._validation import InputError, check_integer, format_list_hint, format_value, slugify

Function = str | os.PathLike[str] | FunctionClass

_MAX_SPEC_LENGTH = 4_096 + limits.MAX_OVERRIDES_LENGTH  # a path and its overrides


def _create_valley(min_depth: float, radius: float, middle_index: int) -> list[Region]:
    indices = range(1, 2 * middle_index)
    return [Basin(min_depth + 0.01 * abs(i - middle_index), radius) for i in indices]


_SUBOPTIMAL_BASIN, _OPTIMAL_BASIN = Basin(-10, 0.01), Basin(-10.1, 0.01)
_OPTIMAL_FUNNEL = Funnel(-1, 1, [_SUBOPTIMAL_BASIN, _OPTIMAL_BASIN])
# Table 1 of the paper.
_PAPER_TREES: list[list[Region]] = [
    [Funnel(-1, 1, [_SUBOPTIMAL_BASIN] * 2), _OPTIMAL_FUNNEL],
    [Funnel(-1, 1.1, [_SUBOPTIMAL_BASIN] * 2), _OPTIMAL_FUNNEL],
    [Basin(-1, 0.1, count=99), Basin(-1.01, 0.1)],
    _create_valley(-1, 0.1, 51),
    [Funnel(-1, 1, _create_valley(depth, 0.001, 26)) for depth in (-10, -10.01)],
]
PAPER_CLASSES = {
    f"F{number}": FunctionClass(f"F{number}", tree, seed=number)
    for number, tree in enumerate(_PAPER_TREES, 1)
}

_registered_classes = {name.casefold(): function for name, function in PAPER_CLASSES.items()}


def resolve_class(function: Function) -> FunctionClass:
    """Return the class for a name ("F3", "BTB_F3"), a path, or either followed by overrides."""
    if isinstance(function, os.PathLike):
        function = _parse_spec(str(function)) or FunctionClass.from_file(function)
    elif isinstance(function, str):
        function = _parse_spec(function) or function
    if not isinstance(function, FunctionClass):
        names = ", ".join(registered.name for registered in _registered_classes.values())
        raise InputError(
            f"unknown function {format_value(function)}. Expected one of {names} or a class file "
            "ending in .toml, optionally with overrides as in F3(condition=100). Experiments also "
            f"accept bbob:1 to bbob:24, and ioh:NAME{format_list_hint(function)}",
            "function",
        )
    return _check_reserved_name(function)


def _parse_spec(spec: str) -> FunctionClass | None:
    """Return the class that `spec` names, or None. A name or path may contain parentheses."""
    if len(spec) > _MAX_SPEC_LENGTH:
        return None
    function = _find_class(spec)
    if function:
        return function
    for parenthesis in re.finditer(r"\(", spec):
        function = _find_class(spec[: parenthesis.start()])
        if function:
            with prefix_errors(function.origin):
                overrides = parse_override_text(spec[parenthesis.start() :].strip())
            return _check_reserved_name(function).with_parameters(**overrides)
    return None


def _find_class(name: str) -> FunctionClass | None:
    """Look up a registered name or a log name, or read a class file."""
    name = name.strip()
    if name.casefold() in _registered_classes:
        return _registered_classes[name.casefold()]
    if name.lower().endswith(".toml"):
        return FunctionClass.from_file(name)
    if name[:4].upper() == "BTB_":
        return find_by_log_name(name) or _registered_classes.get(name[4:].casefold())
    return None


def _check_reserved_name(function: FunctionClass) -> FunctionClass:
    """Return `function`, or the built-in class if it has the name and digest of one."""
    paper_class = PAPER_CLASSES.get(function.name.strip().upper())
    if paper_class and paper_class.digest != function.digest:
        raise InputError(
            f"{function.origin}: the names F1 to F5 are reserved for the paper's functions, "
            "and this class differs. Rename it",
            "name",
        )
    return paper_class or function


def register_class(function: FunctionClass) -> bool:
    """Make `function` resolvable by its name. Return whether it was not yet registered."""
    key = function.name.strip().casefold()
    if key.upper() in PAPER_CLASSES:
        raise InputError(f"the name {function.name!r} is reserved for the paper's function", "name")
    if key not in _registered_classes:
        _registered_classes[key] = function
        return True
    if _registered_classes[key] != function:
        raise InputError(
            f"another class is registered as {_registered_classes[key].name!r}, and problems "
            "created from it may be in use. Rename this class, or pass the object, not its name",
            "name",
        )
    return False


def get_log_name(function: FunctionClass) -> str:
    """Return the name of `function` in ioh's registry and logs."""
    return f"BTB_{slugify(function.name)}"


def get_log_id(function: FunctionClass) -> int:
    """Return 2001 to 2005 for F1 to F5, or else a hash of the name that fits in 16 bits.

    iohinspector stores function ids as UInt16.
    """
    if function.name in PAPER_CLASSES:
        return 2000 + function.seed
    return 20_000 + zlib.crc32(function.name.encode()) % 45_000


def find_by_log_name(name: str) -> FunctionClass | None:
    """Return the registered class that ioh knows as `name`, or None.

    A registered variant is also found as "BTB_" followed by any spelling of its text form.
    """
    classes = _registered_classes.values()
    for function in classes:
        if get_log_name(function) == name:
            return function
    if name.startswith("BTB_") and "(" in name:
        with contextlib.suppress(InputError):
            variant = _parse_spec(name[4:])
            return next((function for function in classes if function == variant), None)
    return None


def check_dimension(function: FunctionClass, dimension: object) -> int:
    """Return `dimension` as an int if `function` can be built in it."""
    dimension = check_integer("dimension", dimension, 2, limits.MAX_DIMENSION)
    with prefix_errors(function.origin):
        function.region_table.check_dimension(dimension)
    return dimension


def check_instance(instance: object) -> int:
    """Return `instance` as an int if it is within the limits."""
    return check_integer("instance", instance, 0, limits.MAX_INSTANCE)

"""Checks of a class's keys, and of one region against its parent."""

import keyword
import math
import re
from collections.abc import Callable, Collection, Mapping

import numpy as np

from btb_suite._classes import limits
from btb_suite._classes.parsing.formulas import RESERVED_WORDS
from btb_suite._classes.parsing.text import prefix_errors, suggest_choice
from btb_suite._validation import InputError, check_float, create_value_error, format_value

type Bounds = tuple[float, float]

# The maximum child count of each formation in n dimensions.
FORMATION_CAPACITIES: dict[str, Callable[[int], int]] = {
    "bubble": lambda n: limits.MAX_CHILDREN,
    "hypercube": lambda n: 2**n,
    "orthoplex": lambda n: 2 * n,
    "simplex": lambda n: n + 1,
}
_SHAPE_LIMITS = {
    "exponent": (limits.MIN_EXPONENT, limits.MAX_EXPONENT),
    "condition": (1.0, limits.MAX_CONDITION),
}


def check_formation(value: object) -> str:
    """Return the formation's name in lower case."""
    name = value.strip().lower() if isinstance(value, str) else ""
    if name not in FORMATION_CAPACITIES:
        suggestion = suggest_choice(name, FORMATION_CAPACITIES)
        raise InputError(f"unknown formation {format_value(value)}. {suggestion}", "formation")
    return name


def check_rotated(value: object) -> bool:
    """Return `value` as a bool. 0 and 1 are valid too."""
    if not isinstance(value, int | float | np.bool_ | np.number) or value not in (0, 1):
        raise create_value_error("rotated", "true or false", value)
    return bool(value)


def check_parameters(parameters: object, class_keys: Collection[str]) -> dict[str, float]:
    """Return a class's parameters with names in lower case and values as floats."""
    if not isinstance(parameters, Mapping):
        raise create_value_error("parameters", "a table of names and numbers", parameters)
    if len(parameters) > limits.MAX_PARAMETERS:
        raise InputError(
            f"parameters must have at most {limits.MAX_PARAMETERS} entries, "
            f"got {len(parameters):,}",
            "parameters",
        )
    values: dict[str, float] = {}
    with prefix_errors("[parameters]"):
        for key, value in parameters.items():
            name = _check_parameter_name(key, class_keys)
            if name in values:
                raise InputError(f"the parameter {name!r} is given twice", name)
            values[name] = check_float(name, value) + 0.0
    return values


def _check_parameter_name(key: object, class_keys: Collection[str]) -> str:
    name = key.lower() if isinstance(key, str) else ""
    if name in class_keys:
        raise InputError(
            f"{name!r} is a key of the class. Move it above [parameters], or rename the parameter",
            name,
        )
    if name in RESERVED_WORDS or keyword.iskeyword(name) or name in ("true", "false", "none"):
        raise InputError(f"{name!r} is a reserved word. Rename the parameter", name)
    if len(name) > limits.MAX_PARAMETER_NAME_LENGTH or not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise InputError(
            "a name must start with a letter and consist of at most "
            f"{limits.MAX_PARAMETER_NAME_LENGTH} ASCII letters, digits and underscores, "
            f"got {format_value(key)}",
            "parameters",
        )
    return name


def check_bounds(key: str, bounds: Bounds) -> None:
    """Check that a range is ordered and, for `exponent` and `condition`, within the limits."""
    low, high = bounds
    if low > high:
        raise InputError(f"{key} must be a range with low <= high, got [{low!r}, {high!r}]", key)
    if key in _SHAPE_LIMITS:
        for bound in bounds:
            check_float(key, bound, *_SHAPE_LIMITS[key])


def check_depth(depth: Bounds, parent_depth: float, parent_label: str) -> None:
    """Check that a child's highest depth is below `parent_depth`, the parent's lowest."""
    if parent_depth - depth[1] < limits.MIN_DROP:
        margin = f" by at least {limits.MIN_DROP:g}" if depth[1] < parent_depth else ""
        expected = f"below {parent_depth!r}, the depth of {parent_label}{margin and ','}{margin}"
        raise create_value_error("depth", expected, depth[1])


def check_radius(radius: Bounds, radius_limit: float, parent_label: str, side: float) -> None:
    """Check that a child's radius is below `radius_limit`, and resolvable in a box of `side`."""
    low, high = radius
    if low <= 0:
        raise create_value_error("radius", "positive", low)
    if low < limits.MIN_RADIUS * side:
        expected = (
            f"at least {limits.MIN_RADIUS * side:g} for double precision in a box of side {side:g}"
        )
        raise create_value_error("radius", expected, low)
    if high >= radius_limit:
        raise create_value_error("radius", f"below {radius_limit!r} to fit in {parent_label}", high)


def check_shape_resolution(
    exponent: float, condition: float, depth: float, drop: float, radius: float, side: float
) -> None:
    """Check that double precision resolves a basin's narrowest and flattest directions.

    `drop` is the difference between the parent's depth and the basin's.
    """
    min_scale = 1 / math.sqrt(condition)
    if radius * min_scale < limits.MIN_RADIUS * side:
        max_condition = (radius / (limits.MIN_RADIUS * side)) ** 2
        expected = (
            f"at most {max_condition:.3g} for double precision to resolve the valley of a basin "
            f"of radius {radius!r} in a box of side {side:g}"
        )
        raise create_value_error("condition", expected, condition)
    # The shaped radius s at half the basin's radius, along the flattest axis.
    shaped_radius = 0.5 * (min_scale + 0.5**16 * (1 - min_scale))
    if depth + drop * shaped_radius**exponent == depth:
        raise InputError(
            f"with exponent {exponent!r} and condition {condition!r}, the value rounds to the "
            f"depth {depth!r} in double precision over half the radius. Reduce either key",
            "exponent" if exponent > 1 else "condition",
        )

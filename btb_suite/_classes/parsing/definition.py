"""Conversion between plain data, with the keys of a class file, and a class's arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from btb_suite._classes import limits
from btb_suite._classes.parsing import paper_strings
from btb_suite._classes.parsing.formulas import uses_index
from btb_suite._classes.parsing.text import NUMBER, normalise_text, prefix_errors, suggest_choice
from btb_suite._classes.regions import (
    SHAPE_KEYS,
    Basin,
    Funnel,
    Range,
    Region,
    list_region_formulas,
)
from btb_suite._validation import InputError, check_float, create_value_error, format_value

BASIC_KEYS = ("name", "formation", "seed", "side", "depth", "slope")
OPTIONAL_KEY_DEFAULTS: dict[str, Any] = {
    "exponent": 1,
    "condition": 1,
    "rotated": False,
    "noise": 0,
    "offset": None,
    "parameters": {},
}
CLASS_KEYS = (*BASIC_KEYS, *OPTIONAL_KEY_DEFAULTS, "children", "depths", "radii")
_REGION_KEYS = ("depth", "radius", "count", "formation", "children", *SHAPE_KEYS)
_TEXT_KEYS = ("name", "formation", "depths", "radii")
_CONSTANTS = {"true": True, "false": False, "none": None}
# Words that are not misspellings of the key that they stand for.
_SYNONYMS = {
    **dict.fromkeys(["region", "basin", "funnel", "child"], "children"),
    **dict.fromkeys(["l", "box", "length"], "side"),
    **dict.fromkeys(["repeat", "number", "n"], "count"),
    **dict.fromkeys(["r", "radii", "radiuse", "width"], "radius"),
    **dict.fromkeys(["power", "shape"], "exponent"),
    **dict.fromkeys(["sigma", "std"], "noise"),
    **dict.fromkeys(["shift"], "offset"),
    **dict.fromkeys(["variable", "constant"], "parameters"),
}


def parse_definition(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `FunctionClass` for `definition`."""
    options = _parse_table(definition, CLASS_KEYS)
    if isinstance(options.get("parameters"), Mapping):
        parameters = options["parameters"]
        options["parameters"] = {name: _unquote_value(value) for name, value in parameters.items()}
    if "depths" not in options and "radii" not in options:
        if "children" not in options:
            raise InputError(
                "there are no regions. Give [[children]] tables, or depths and radii", "children"
            )
        return options | {"children": _parse_regions(options["children"], "")}
    if "children" in options:
        raise InputError(
            "give either children, or the two strings depths and radii, not both", "children"
        )
    _require_keys(options, "depths", "radii")
    side, children = paper_strings.parse_paper_strings(options.pop("depths"), options.pop("radii"))
    if check_float("side", options.get("side", side)) != side:
        raise create_value_error("side", f"{side!r}, the first number of depths", options["side"])
    return options | {"side": side, "children": children}


def parse_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` with names and values read as they are in a class file."""
    return _parse_table(overrides, [name.lower() for name in overrides])


def serialise_region(region: Region) -> dict[str, Any]:
    """Return `region` as plain data."""
    table = {"depth": serialise_value(region.depth), "radius": serialise_value(region.radius)}
    if region.count != 1 or _uses_index(region):
        table["count"] = region.count if isinstance(region.count, str) else int(region.count)
    if isinstance(region, Funnel):
        if region.formation is not None:
            table["formation"] = region.formation
        return table | {"children": [serialise_region(child) for child in region.children]}
    for key in SHAPE_KEYS:
        value = getattr(region, key)
        if value is not None:
            table[key] = bool(value) if key == "rotated" else serialise_value(value)
    return table


def serialise_value(value: Any) -> Any:
    """Return the value of a key as plain data: a number as a float, a `Range` as a list."""
    if isinstance(value, Range):
        return [serialise_value(value.low), serialise_value(value.high)]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str(value)  # np.str_ has another repr
    return value if isinstance(value, bool | None) else float(value)


def _uses_index(region: Region) -> bool:
    return any(map(uses_index, list_region_formulas(region)))


def _parse_regions(tables: object, entry_prefix: str) -> list[Region]:
    """`entry_prefix` identifies the parent: "2." for the second entry of the box."""
    if entry_prefix.count(".") >= limits.MAX_LEVELS:
        raise InputError(f"regions are nested more than {limits.MAX_LEVELS} deep", "children")
    entries = tables if isinstance(tables, list | tuple) else [tables]
    return [
        _parse_region(table, f"{entry_prefix}{position}")
        for position, table in enumerate(entries, 1)
    ]


def _parse_region(table: object, entry: str) -> Region:
    label = f"the region at entry {entry}"
    with prefix_errors(label):
        options = _parse_table(table, _REGION_KEYS)
        _require_keys(options, "depth", "radius")
        _check_region_kind(options)
    region: Region
    if "children" in options:
        options["children"] = _parse_regions(options["children"], f"{entry}.")
        region = Funnel(**options)
    else:
        region = Basin(**options)
    if "count" not in options and _uses_index(region):
        raise InputError(
            f"{label}: a formula uses i, which runs from 1 to count, but count is missing", "count"
        )
    return region


def _check_region_kind(options: Mapping[str, Any]) -> None:
    """Reject a funnel's key on a basin, and a basin's key on a funnel."""
    if "formation" in options and "children" not in options:
        raise InputError(
            "it has a formation but no children. A class's formation goes above the first "
            "[[children]], and a funnel's above its first child",
            "formation",
        )
    for key in SHAPE_KEYS:
        if key in options and "children" in options:
            raise InputError(
                f"a funnel cannot have the key {key!r}. Set it on a basin, or above the first "
                "[[children]] for all basins",
                key,
            )


def _require_keys(options: Mapping[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in options:
            raise InputError(f"the key {key!r} is missing", key)


def _parse_table(table: object, valid_keys: Sequence[str]) -> dict[str, Any]:
    """Return `table` with its keys in lower case and its values parsed."""
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of keys and values, got {format_value(table)}")
    options = {}
    for original_key, value in table.items():
        key = str(original_key).lower()
        if key not in valid_keys:
            suggestion = _suggest_key(key, valid_keys)
            raise InputError(f"unknown key {format_value(original_key)}. {suggestion}", key)
        if key in options:
            raise InputError(f"the key {key!r} is given twice", key)
        options[key] = _parse_value(key, value)
    return options


def _parse_value(key: str, value: Any) -> Any:
    if key in _TEXT_KEYS:
        return value
    is_quantity = key in ("depth", "radius", "exponent", "condition")
    if not (is_quantity and isinstance(value, list | tuple | np.ndarray | Mapping)):
        return _unquote_value(value)
    if isinstance(value, Mapping) or len(value) != 2:
        raise create_value_error(key, "a number, a formula or a range [low, high]", value)
    return Range(*value)


def _unquote_value(value: object) -> object:
    """Convert a quoted number or constant. Digits give an int, so that a seed stays exact."""
    if not isinstance(value, str) or len(value) >= 50:
        return value
    text = normalise_text(value).strip()
    if NUMBER.fullmatch(text):
        return int(text) if text.isdigit() else float(text)
    return _CONSTANTS.get(text.lower(), value)


def _suggest_key(key: str, valid_keys: Sequence[str]) -> str:
    if key in ("dimension", "dimensions", "instance", "instances"):
        return "A class serves every dimension and instance: choose them where you use it"
    if key in BASIC_KEYS or key in ("noise", "offset"):
        return "It belongs to the class, so goes above the first [[children]]"
    if key == "parameters":
        return "It belongs to the class: write [parameters] as a table of its own"
    if key == "count":
        return "It belongs to a region, so goes below a line [[children]]"
    if key == "radius":
        return "Did you mean 'radii'? A region's radius goes below a line [[children]]"
    synonym = _SYNONYMS.get(key.removesuffix("s"), key)
    suggestion = suggest_choice(synonym if synonym in valid_keys else key, valid_keys)
    if "parameters" in valid_keys and not suggestion.endswith("?"):
        return f"{suggestion}. A number for formulas goes below a line [parameters]"
    return suggestion

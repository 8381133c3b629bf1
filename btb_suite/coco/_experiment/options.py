"""COCO's option strings, such as `dimensions: 2,3 algorithm_info: "two words"`."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from btb_suite._validation import InputError, check_float, create_value_error, format_value

type Options = str | Mapping[str, object] | None

_MAX_LIST_LENGTH = 10_000_000
_KEY = re.compile(r"[\s,]*([A-Za-z_]\w*)\s*:\s*")
_VALUE = re.compile(r'"([^"]*)"|[-0-9][-0-9,\s]*(?=\s[A-Za-z_]\w*\s*:|$)|[^\s"]\S*')


def parse_options(parameter: str, options: Options, valid_keys: Collection[str]) -> dict[str, str]:
    """Return the text of each option. `parameter` is the name of the argument, for messages."""
    if isinstance(options, Mapping):
        pairs = [(key, _format_option(value)) for key, value in options.items()]
    elif isinstance(options, str | None):
        pairs = _split_options(parameter, (options or "").strip(), valid_keys)
    else:
        raise create_value_error(parameter, "a string or a dict", options)
    texts: dict[str, str] = {}
    for key, text in pairs:
        if key not in valid_keys:
            message = f"{parameter} has the unknown key {key!r}. Expected {', '.join(valid_keys)}"
            raise InputError(message, parameter)
        if key in texts:
            raise InputError(f"{parameter} has the key {key} twice", key)
        texts[key] = text
    return texts


def _format_option(value: object) -> str:
    if isinstance(value, list | tuple | range | np.ndarray):
        return ",".join(map(str, value))
    return re.sub(r'^"(.*)"$', r"\1", str(value))  # cocoex requires these quotes in a dict too


def _split_options(parameter: str, text: str, valid_keys: Collection[str]) -> list[tuple[str, str]]:
    pairs, offset = [], 0
    while offset < len(text):
        if not (key := _KEY.match(text, offset)):
            raise InputError(
                f"{parameter} cannot be parsed at {format_value(text[offset:].strip())}. Expected "
                "`name: value`, with double quotes around a value that has spaces",
                parameter,
            )
        next_key, value = _KEY.match(text, key.end()), _VALUE.match(text, key.end())
        if not value or (next_key and next_key[1] in valid_keys):
            raise InputError(f"{key[1]} has no value, or no closing quote, in {parameter}", key[1])
        pairs.append((key[1], value[0].strip().rstrip(",") if value[1] is None else value[1]))
        offset = value.end()
    return pairs


def parse_integers(
    key: str, text: str, min_value: int, max_value: int, *, allow_open_ranges: bool = False
) -> list[int]:
    """Return a list such as 7,3,3,10-20 in its own order. -2 and 23- are open ranges."""
    values: list[int] = []
    for item in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{0,18})\s*(-?)\s*([0-9]{0,18})\s*", item)
        first, dash, last = match.groups() if match else ("", "", "")
        if dash:
            is_valid = bool(first and last) or (allow_open_ranges and bool(first or last))
        else:
            is_valid, last = bool(first) and not last, first
        span = range(int(first or min_value), int(last or max_value) + 1)
        if not (is_valid and span and min_value <= span[0] and span[-1] <= max_value):
            expected = f"integers from {min_value:,} to {max_value:,}, as in 2,3,10-20"
            raise create_value_error(key, expected, item.strip())
        if len(values) + len(span) > _MAX_LIST_LENGTH:
            raise create_value_error(key, f"a list of at most {_MAX_LIST_LENGTH:,} integers", text)
        values += span
    return values


def parse_float(key: str, text: str, min_value: float, max_value: float) -> float:
    """Return `text` as a float within the inclusive limits."""
    try:
        value = float(text)
    except ValueError:
        raise create_value_error(key, "a number", text) from None
    return check_float(key, value, min_value, max_value)

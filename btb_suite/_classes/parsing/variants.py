"""The text form of a variant's overrides, as in `F3(condition=1e4, rotated=True)`."""

import ast
import warnings
from collections.abc import Mapping
from typing import Any

from btb_suite._classes import limits
from btb_suite._classes.parsing.text import normalise_text
from btb_suite._validation import InputError, format_value


def format_overrides(overrides: Mapping[str, Any]) -> str:
    """Return the canonical suffix of a variant's name, or "" if there are no overrides."""
    if not overrides:
        return ""
    return f"({', '.join(f'{name}={value!r}' for name, value in sorted(overrides.items()))})"


def parse_override_text(text: str) -> dict[str, Any]:
    """Return the overrides in `text`, which includes the parentheses. Nothing is executed."""
    if len(text) > limits.MAX_OVERRIDES_LENGTH:
        raise InputError(
            f"overrides must have at most {limits.MAX_OVERRIDES_LENGTH:,} characters, "
            f"got {len(text):,}",
            "function",
        )
    syntax_error = InputError(
        "overrides must be name=value pairs in parentheses, as in (condition=1e4, rotated=True), "
        f"got {format_value(text)}",
        "function",
    )
    try:
        with warnings.catch_warnings(action="error", category=SyntaxWarning):
            call = ast.parse(f"f{normalise_text(text)}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise syntax_error
        pairs = [(keyword.arg, _parse_value(keyword.value)) for keyword in call.keywords]
    except SyntaxError, MemoryError, RecursionError, UnicodeError:  # MemoryError: parser overflow
        raise syntax_error from None
    overrides = {}
    for name, value in pairs:
        if name is None:
            raise syntax_error
        if name in overrides:
            raise InputError(f"the key {name!r} is given twice", name)
        overrides[name] = value
    return overrides


def _parse_value(node: ast.expr) -> Any:
    """Return a literal's value. Anything else, such as `simplex` or `10**4`, is a string."""
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        return ast.unparse(node)

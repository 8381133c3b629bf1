"""`InputError`, and the checks of scalar arguments that raise it."""

import hashlib
import importlib
import numbers
import re
from types import ModuleType

MAX_NAME_LENGTH = 200
MAX_SEED = 2**63 - 1
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")
_WINDOWS_DEVICE_NAME = re.compile(r"(?i)(CON|PRN|AUX|NUL|COM\d|LPT\d)(\.|$)")


class InputError(ValueError):
    """An argument or an input file is invalid.

    Args:
        message: The cause: the parameter, the value received and what was expected.
        parameter: The name of the invalid argument or class-file key, or None if the error
            concerns no single one.
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


def create_value_error(parameter: str, expected: str, value: object) -> InputError:
    """Return the error "`parameter` must be `expected`, got `value`"."""
    return InputError(f"{parameter} must be {expected}, got {format_value(value)}", parameter)


def check_integer(parameter: str, value: object, min_value: int, max_value: int) -> int:
    """Return `value` as an int within the inclusive limits. 1e5 is valid; 2.5 and True are not."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | numbers.Real)
        or not min_value <= value <= max_value  # type: ignore[operator]
        or value % 1
    ):
        expected = f"an integer from {min_value:,} to {max_value:,}"
        raise create_value_error(parameter, expected, value)
    return int(value)  # type: ignore[arg-type]


def check_float(
    parameter: str, value: object, min_value: float = -1e100, max_value: float = 1e100
) -> float:
    """Return `value` as a float within the inclusive limits."""
    if isinstance(value, bool) or not isinstance(value, int | float | numbers.Real):
        raise create_value_error(parameter, "a number", value)
    number = value if isinstance(value, int) else float(value)  # a large int overflows a float
    if not min_value <= number <= max_value:
        raise create_value_error(parameter, f"a number from {min_value:g} to {max_value:g}", value)
    return float(number)


def check_name(parameter: str, value: object) -> str:
    """Return `value` if it is one non-empty line of text without control characters."""
    if not (isinstance(value, str) and value.strip()) or _CONTROL_CHARACTER.search(value):
        raise create_value_error(parameter, "one line of text", value)
    if len(value) > MAX_NAME_LENGTH:
        raise InputError(
            f"{parameter} must have at most {MAX_NAME_LENGTH} characters, got {len(value):,}",
            parameter,
        )
    return value


def slugify(name: str) -> str:
    """Return `name` in a form that is safe in a file name or log header, and still unique."""
    slug = re.sub(r"^\W|[^\w.+-]|\.$", "_", name, flags=re.ASCII)[:60]
    if slug == name:
        return slug
    return f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def create_file_name(name: str) -> str:
    """Return `slugify(name)`, changed if Windows reserves it as a device name such as NUL."""
    slug = slugify(name)
    return slugify(f"/{name}") if _WINDOWS_DEVICE_NAME.match(slug) else slug


def format_list_hint(value: object) -> str:
    """Return a sentence to append to an error if `value` is a command-line list, or else ""."""
    if isinstance(value, str) and "," in value and "(" not in value:
        return ". In Python, pass several as a list"
    return ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise `InputError` with the installation command."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise InputError(
            f"{error.name} is not installed. Run `pip install {error.name}`, "
            f'or `pip install ".[{extra}]"` in a clone of btb-suite'
        ) from None


def format_value(value: object) -> str:
    """Return the repr of `value`, truncated to 80 characters for an error message."""
    try:
        text = repr(value)
    except ValueError, RecursionError:  # repr rejects an int of more than 4,300 digits
        return "a value too large to print"
    return text if len(text) <= 80 else text[:77] + "..."


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralised unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

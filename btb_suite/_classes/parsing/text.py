"""Normalisation of typed or pasted text, and helpers for error messages."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator

from btb_suite._validation import InputError

# Leading zeros do not match: 05 is more likely the end of 1,05 or of 1 050.
NUMBER = re.compile(r"[-+]?(?!0\d)(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)

# The minus signs, dashes and spaces of PDFs and word processors.
_ASCII_REPLACEMENTS = (
    dict.fromkeys([*range(0x2010, 0x2015), 0x2212, 0xFE63, 0xFF0D], "-")
    | dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0x200B, 0x2060, 0xFEFF], "")
)


def normalise_text(text: str) -> str:
    """Return `text` with ASCII minus signs and spaces."""
    return text if text.isascii() else text.translate(_ASCII_REPLACEMENTS)


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest of `choices` to `word`, or with all of them."""
    choices = list(choices)
    matches = difflib.get_close_matches(word[:80].lower(), choices, n=1)
    return f"Did you mean {matches[0]!r}?" if matches else f"Choose from {', '.join(choices)}"


@contextlib.contextmanager
def prefix_errors(origin: object) -> Iterator[None]:
    """Prefix the message of any `InputError` with `origin`: a file, a class or a region."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}", error.parameter) from None

"""Reading the TOML of a class file, with error messages that suggest a correction."""

import itertools
import re
import tomllib
from pathlib import Path
from typing import Any

from btb_suite._classes import limits
from btb_suite._classes.parsing.text import normalise_text
from btb_suite._validation import InputError, format_value

# An unterminated string matches to the end of the text, which keeps the scan linear.
_STRING_OR_COMMENT = re.compile(
    r'("""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+)",
    re.DOTALL,
)
_NESTING_MESSAGE = f"tables or lists are nested more than {limits.MAX_LEVELS} deep"
_HINTS_BY_PATTERN = {
    r"[\u2018\u2019\u201c\u201d]": 'Quotes must be straight: "',
    r"^[^\"']*= *[-+]?\d+,\d": "Decimals take a point",
    r"^[^\"']*(?:[ =\[,-]\.\d|\d\.(?!\d))": "A decimal point needs a digit on each side",
    r"^\s*\[+\s*children": "Each region starts with [[children]], or [[children.children]] if it "
    "is inside the one above",
    r"(?i)\brotated *= *(?:true|false|yes|no)\b": "Write true or false, in lower case",
    r"^\w+ *= *[^\"'\[{\s].*[a-zA-Z,*/^]": "Names, formulas and the two strings go in quotes",
    r'= *"[^"]*$': 'A string of several lines goes between """ and """',
}


def read_text(path: Path, max_bytes: int) -> str:
    """Return the content of a UTF-8 file of at most `max_bytes` bytes."""
    try:
        size = path.stat().st_size
        if size > max_bytes:
            raise InputError(f"the file has {size:,} bytes, expected at most {max_bytes:,}", "path")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}", "path") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text. Save it as UTF-8", "path") from None


def read_class_file(path: Path) -> dict[str, Any]:
    """Return the TOML document in `path`."""
    segments = _STRING_OR_COMMENT.split(read_text(path, limits.MAX_FILE_BYTES))
    segments[::2] = [normalise_text(segment) for segment in segments[::2]]
    code = "".join(segments[::2])
    # tomllib's time and memory are quadratic in the number of dots in one key.
    if re.search(rf"(?:\.[^.,=\n]*+){{{limits.MAX_LEVELS + 1}}}", code):
        raise InputError(_NESTING_MESSAGE)
    _check_indentation(code)
    text = "".join(segments)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"invalid TOML: {_describe_syntax_error(error)}") from None
    except RecursionError:
        raise InputError(_NESTING_MESSAGE) from None
    except ValueError:  # int() rejects more than 4,300 digits
        raise InputError("an integer has more than 4,300 digits") from None


def _check_indentation(code: str) -> None:
    """Reject a region that is indented under its sibling: TOML ignores indentation."""
    headers = re.findall(r"^([ \t]*+)\[\[([ \t]*+children[^\]\n]*+)\]\]", code, re.M | re.I)
    for number, (previous, current) in enumerate(itertools.pairwise(headers), 2):
        (previous_indent, previous_key), (indent, key) = previous, current
        extra_columns = len(indent.expandtabs(4)) - len(previous_indent.expandtabs(4))
        if extra_columns > 1 and key.count(".") == previous_key.count("."):
            raise InputError(
                f"table number {number} is indented as if inside the one above, but is its "
                f"sibling. Write [[{previous_key.strip()[:300]}.children]], or indent both equally",
                "children",
            )


def _describe_syntax_error(error: tomllib.TOMLDecodeError) -> str:
    """Return tomllib's message, with the offending line and the likely cause."""
    line = error.doc.split("\n")[error.lineno - 1].strip()
    hints = [hint for pattern, hint in _HINTS_BY_PATTERN.items() if re.search(pattern, line[:200])]
    if error.msg.startswith("Cannot overwrite a value") and not line.startswith("["):
        hints = ["The key is given twice: is a line [[children]] missing above it?"]
    quotation = f": {format_value(line)}" if line else ""
    return ". ".join([str(error)[-200:] + quotation, *hints[:1]])

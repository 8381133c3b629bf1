"""An algorithm's definition as JSON, and the comparison of a stored one with the current one.

A definition has these keys:

- `values`: a description of each value that the code can read, by label.
- `functions`: the digests `source` and `bytecode` of each user function, by label.
- `python`: the Python version, within which `bytecode` is comparable.
- `libraries`: the version of each library that the code refers to, or that a run imported.
- `files`: the digest of each file that a run read, or None if a run wrote to it.
- `parameters`, `is_reproducible`, `allow_oracle` (whether any run had it) and `processors` (the
  models that executed runs), which are not compared.

Release 0.1.0 stored a flat dictionary like `values`, with digests of bytecode that cannot be
recomputed. Only its readable entries are compared.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from btb_suite._execution.user_code.dependencies import ABSENT, find_library_versions, hash_file
from btb_suite._execution.user_code.source import hash_bytecode, hash_function_source
from btb_suite._execution.user_code.traversal import Traversal

type Definition = dict[str, Any]

_LEGACY_VERSION_PREFIX = "the version of "
_LITERAL = re.compile(r"[-\d'\"].*|True|False|None")


def compute_fingerprint(traversal: Traversal, library_modules: Iterable[str]) -> Definition:
    """Return the entries of a definition that are known before any run."""
    return {
        "values": traversal.values,
        "functions": {
            label: {
                "source": hash_function_source(function),
                "bytecode": hash_bytecode(function.__code__),
            }
            for label, function in traversal.functions.items()
        },
        "python": "{}.{}".format(*sys.version_info),
        "libraries": find_library_versions(library_modules),
        "files": {},
    }


def is_legacy(definition: Mapping[str, Any]) -> bool:
    """Return whether release 0.1.0 stored `definition`."""
    return "values" not in definition


def is_code_comparable(stored: Mapping[str, Any], current: Mapping[str, Any]) -> bool:
    """Return whether `describe_changes` can detect every edit of the code."""
    if is_legacy(stored) or is_legacy(current):
        return False
    functions = [*stored["functions"].values(), *current["functions"].values()]
    return stored["python"] == current["python"] or all(f["source"] for f in functions)


def measure_dependencies(stored: Mapping[str, Any], current: Mapping[str, Any]) -> Definition:
    """Return the `libraries` and `files` that the runs of `stored` used, as they are here now."""
    if is_legacy(stored):
        return {}
    versions = find_library_versions(stored["libraries"].keys() - current["libraries"].keys())
    digests = {path: hash_file(path) for path, digest in stored["files"].items() if digest}
    return {
        "libraries": current["libraries"] | versions,
        # A file that is missing here may exist on the workers, where a run checks it.
        "files": {path: digest for path, digest in digests.items() if digest != ABSENT},
    }


def describe_changes(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each difference between two definitions that can affect a result."""
    if is_legacy(stored) or is_legacy(current):
        stored_values, current_values = _select_literals(stored), _select_literals(current)
        return _describe_changed_entries(stored_values, current_values)
    changes = _describe_changed_functions(stored, current)
    changes += _describe_changed_entries(stored["values"], current["values"])
    changes += describe_dependency_changes(stored, current)
    # Labels appear and disappear as a side effect of other changes, which are more informative.
    stored_labels = stored["values"].keys() | stored["functions"].keys()
    current_labels = current["values"].keys() | current["functions"].keys()
    return changes or [
        *(f"{label} was removed" for label in sorted(stored_labels - current_labels)),
        *(f"{label} was added" for label in sorted(current_labels - stored_labels)),
    ]


def describe_dependency_changes(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """Compare the `libraries` and `files` that are in both definitions."""
    return [
        *_describe_changed_entries(stored["libraries"], current["libraries"], "the version of "),
        *_describe_changed_entries(stored["files"], current["files"], "the file "),
    ]


def _describe_changed_functions(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    changes = []
    for label, digests in current["functions"].items():
        stored_digests = stored["functions"].get(label, digests)
        if stored_digests["source"] and digests["source"]:
            is_changed = stored_digests["source"] != digests["source"]
        else:
            is_comparable = stored["python"] == current["python"]
            is_changed = is_comparable and stored_digests["bytecode"] != digests["bytecode"]
        if is_changed:
            changes.append(f"{label} has changed")
    return changes


def _describe_changed_entries(
    stored: Mapping[str, str | None], current: Mapping[str, str | None], prefix: str = ""
) -> list[str]:
    changes = []
    for label, value in current.items():
        stored_value = stored.get(label)
        if stored_value is None or value is None or stored_value == value:
            continue
        if "#" in stored_value + value:
            changes.append(f"{prefix}{label} has changed")
        else:
            changes.append(f"{prefix}{label} was {stored_value} and is now {value}")
    return changes


def _select_literals(definition: Mapping[str, Any]) -> dict[str, str]:
    """Return the entries that release 0.1.0 and later releases describe in the same way."""
    if not is_legacy(definition):
        versions = definition["libraries"].items()
        definition = definition["values"] | {_LEGACY_VERSION_PREFIX + n: v for n, v in versions}
    return {
        label: value
        for label, value in definition.items()
        if isinstance(value, str) and _LITERAL.fullmatch(value) and not label.endswith(")")
    }

"""The global names, attributes and modules that a function's code refers to."""

import dis
import functools
import itertools
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

_GLOBAL_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"
_ATTRIBUTE_ACCESSES = "LOAD_ATTR", "STORE_ATTR", "DELETE_ATTR"
_VALUE_LOADS = "LOAD_FAST", "LOAD_DEREF", "LOAD_ATTR", *_GLOBAL_LOADS
_LazyImport: Any = getattr(types, "LazyImportType", ())  # new in Python 3.15


class ImportStatement(NamedTuple):
    """An import inside a function."""

    name: str  # with a leading dot for each relative level
    from_names: tuple[str, ...]
    variable: str | None  # the variable that `import name` assigns


@dataclass(frozen=True, eq=False)
class References:
    """What a function and the functions nested in it refer to, in order of first use.

    Attributes:
        loaded_globals: The global variables that are read.
        stored_globals: The global variables that are assigned or deleted.
        attributes: The names that are used as an attribute of any object.
        escaping_names: The variables and attributes that are used other than before a dot. If one
            holds a module, any attribute of that module can be read.
        imports: The import statements.
        uses_hashes: Whether it creates a set or calls `hash`.
    """

    loaded_globals: tuple[str, ...]
    stored_globals: tuple[str, ...]
    attributes: frozenset[str]
    escaping_names: frozenset[str]
    imports: tuple[ImportStatement, ...]
    uses_hashes: bool


@functools.lru_cache(4096)
def find_references(code: types.CodeType) -> References:
    """Return what `code` refers to."""
    instructions = list(_iterate_instructions(code))

    def select_names(*opnames: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(i.argval for i in instructions if i.opname in opnames))

    escaping_names: set[str] = set()
    for instruction, following in itertools.pairwise(instructions):
        if any(opname in instruction.opname for opname in _VALUE_LOADS):
            # A fused instruction, such as LOAD_FAST_LOAD_FAST, has two names.
            names = instruction.argval
            *leading_names, last_name = names if isinstance(names, tuple) else [names]
            escaping_names.update(leading_names)
            if following.opname not in _ATTRIBUTE_ACCESSES:
                escaping_names.add(last_name)
    return References(
        select_names(*_GLOBAL_LOADS),
        select_names("STORE_GLOBAL", "DELETE_GLOBAL"),
        frozenset(select_names(*_ATTRIBUTE_ACCESSES, "IMPORT_FROM")),
        frozenset(escaping_names),
        tuple(_find_imports(instructions)),
        any(map(_uses_hashes, instructions)),
    )


def _uses_hashes(instruction: dis.Instruction) -> bool:
    if instruction.opname in _GLOBAL_LOADS:
        return instruction.argval in ("set", "frozenset", "hash")
    return instruction.opname == "BUILD_SET" or isinstance(instruction.argval, frozenset)


def _iterate_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        if instruction.opname != "EXTENDED_ARG":
            yield instruction
        nested = instruction.argval
        if isinstance(nested, types.CodeType) and nested.co_name != "__annotate__":
            yield from _iterate_instructions(nested)


def _find_imports(instructions: list[dis.Instruction]) -> Iterator[ImportStatement]:
    for index, instruction in enumerate(instructions):
        if instruction.opname != "IMPORT_NAME":
            continue
        level, from_names = (operand.argval for operand in instructions[index - 2 : index])
        name = "." * level + instruction.argval
        if isinstance(from_names, tuple):
            yield ImportStatement(name, from_names, None)
        else:
            target = next(i.argval for i in instructions[index:] if i.opname.startswith("STORE_"))
            yield ImportStatement(name, (), target[0] if isinstance(target, tuple) else target)


class FailedImport:
    """Replaces a `lazy import` that cannot be resolved, and raises its error when it is used."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ImportError(self._message)

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise ImportError(self._message)


def read_global(namespace: dict[str, Any], name: str) -> Any:
    """Return `namespace[name]`, after resolving a `lazy import` as its first use would."""
    if isinstance(namespace[name], _LazyImport):
        try:
            namespace[name] = namespace[name].resolve()
        except Exception as error:
            return FailedImport(str(error))
    return namespace[name]

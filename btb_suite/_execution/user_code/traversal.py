"""The traversal of everything that an optimiser can reach: code, values, modules and libraries."""

import contextlib
import dataclasses
import enum
import functools
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from btb_suite._execution.user_code.references import (
    ImportStatement,
    References,
    find_references,
    read_global,
)
from btb_suite._execution.user_code.source import hash_bytes
from btb_suite.optimisers._loading import is_library_path, is_user_module, is_user_module_name
from btb_suite.optimisers._spec import GENERATOR_TYPES

SCALAR_TYPES = type(None), bool, int, float, complex, str, bytes, range, np.generic, type(...)
CACHE_TYPE = type(functools.cache(len))
_MAX_DESCRIPTION_LENGTH = 60
_MAX_STORED_TEXT_LENGTH = 15  # longer text may be a secret, and output directories are shared
_MAX_LISTED_KEYS = 100  # a larger dictionary is described by one digest


class Variable(NamedTuple):
    """A location that a run can assign to: a global, a closure cell or an attribute."""

    owner: Any  # a namespace dictionary, or the object that has the attribute
    name: str


def is_user_function(function: FunctionType) -> bool:
    """Return whether the user wrote `function`, as opposed to a library or a class generator."""
    namespace, code = function.__globals__, function.__code__
    name = str(namespace.get("__name__"))
    if code.co_qualname.startswith("__create_fn__") or name.startswith("namedtuple_"):
        return False
    module = sys.modules.get(name)
    if module is not None and vars(module) is namespace:
        return is_user_module(module)
    return not (namespace.get("__file__") and is_library_path(namespace["__file__"]))


def is_user_class(cls: type) -> bool:
    """Return whether the user defined `cls`."""
    module = sys.modules.get(cls.__module__)
    if module is None or cls.__module__ == "builtins":  # as after `exec(source, {})`
        return "__firstlineno__" in vars(cls)
    return is_user_module(module)


def is_importable(definition: Any) -> bool:
    """Return whether a function or class can be found by its module and qualified name."""
    value = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        value = getattr(value, name, None)
    return value is definition


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_generated_member(name: str, member: Any) -> bool:
    """Return whether Python created a class member, which may differ between Python versions."""
    function = getattr(member, "__func__", member)
    if isinstance(function, FunctionType):
        function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return name == "_abc_impl" or (_is_dunder(name) and name != "__call__")
    if is_user_function(function):
        return function.__code__.co_name == "__annotate__"
    is_standard = function.__globals__["__name__"].partition(".")[0] in sys.stdlib_module_names
    return is_standard or (_is_dunder(name) and name != "__call__")


class Traversal:
    """Follows a value into the user's code, but not into installed libraries.

    Attributes:
        values: A description of each value that can affect a result, by a readable label.
        functions: The user's functions, by label.
        library_modules: The names of the library modules that the user's code refers to.
        deferred_libraries: Those that it imports only inside a function.
        user_modules: The user modules that it refers to, with the attributes that it can read.
        variables: The locations that a run can assign to, or whose values it can mutate.
        extensible_owners: The user's classes and functions, to which a run can add attributes.
        caches: The `functools` caches around the user's functions.
        uses_hashes: Whether the user's code has a set or calls `hash`.
    """

    def __init__(self, root: object, arguments: Mapping[str, object] = {}) -> None:
        self.values: dict[str, str] = {}
        self.functions: dict[str, FunctionType] = {}
        self.library_modules: dict[str, None] = {}
        self.deferred_libraries: set[str] = set()
        self.user_modules: dict[ModuleType, set[str]] = {}
        self.variables: list[Variable] = []
        self.extensible_owners: list[type | FunctionType] = []
        self.caches: list[Any] = []
        self.uses_hashes = False
        self._visited: set[tuple[object, ...]] = set()
        # Holding each value prevents the reuse of its id.
        self._descriptions: dict[int, tuple[object, str]] = {}
        self._add_value("the optimiser", root)
        self._add_values("parameter {}", dict(sorted(arguments.items())))
        self._descriptions.clear()  # it holds the copies that `__reduce_ex__` made

    def list_libraries(self) -> list[str]:
        """Return `library_modules`, followed by `deferred_libraries`."""
        return [*self.library_modules, *sorted(self.deferred_libraries)]

    def _is_first_visit(self, *key: object) -> bool:
        is_first = key not in self._visited
        self._visited.add(key)
        return is_first

    def _add_variable(self, owner: object, name: str) -> None:
        if self._is_first_visit("variable", id(owner), name):
            self.variables.append(Variable(owner, name))

    def _add_value(self, label: str, value: Any) -> None:
        """Describe `value`. A small dictionary gets a label for each entry, for clear messages."""
        is_small = type(value) is dict and len(value) <= _MAX_LISTED_KEYS
        if not (is_small and all(isinstance(key, str) for key in value)):
            description = _shorten_description(self._describe_value(value))
            self.values[_make_unique(label, self.values)] = description
        elif id(value) not in self._descriptions:
            self._descriptions[id(value)] = value, label
            for key, entry in list(value.items()):
                self._add_value(f"{key!r} of {label}", entry)

    def _add_values(self, label_pattern: str, values: Mapping[Any, object]) -> None:
        for name, value in list(values.items()):
            self._add_value(label_pattern.replace("{}", str(name), 1), value)

    def _add_reference(self, label: str, name: str, value: Any, references: References) -> None:
        """Describe the value of the variable or attribute `name`, as a function uses it."""
        if isinstance(value, ModuleType):
            self._visit_module(value, references, name in references.escaping_names)
            self.values[_make_unique(label, self.values)] = value.__name__
        else:
            self._add_value(label, value)

    def _describe_value(self, value: Any) -> str:
        if isinstance(value, str | bytes) and len(value) > _MAX_STORED_TEXT_LENGTH:
            return hash_bytes(ascii(value).encode())
        if isinstance(value, SCALAR_TYPES) and not isinstance(value, enum.Enum):
            return repr(value)
        if type(value) is tuple:
            return f"({', '.join(map(self._describe_value, value))})"
        if id(value) not in self._descriptions:
            self._descriptions[id(value)] = value, "itself"
            self._descriptions[id(value)] = (
                value,
                _shorten_description(self._describe_content(value)),
            )
        return self._descriptions[id(value)][1]

    def _describe_content(self, value: Any) -> str:
        if isinstance(value, GENERATOR_TYPES):
            return "a random generator"
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return f"array {value.dtype} {value.shape} {hash_bytes(value.tobytes())}"
        if type(value) is list:
            return f"[{', '.join(map(self._describe_value, value))}]"
        if isinstance(value, set | frozenset):
            self.uses_hashes = True
            return f"{{{', '.join(sorted(map(self._describe_value, value)))}}}"
        if type(value) in (dict, MappingProxyType):
            return self._describe_value(list(value.items()))
        if isinstance(value, PurePath):
            return repr(value.as_posix())
        if isinstance(value, enum.Enum):
            return f"{self._describe_value(type(value))}.{value.name}"
        if isinstance(value, ModuleType):
            self._visit_module(value, None, is_escaping=True)
            return value.__name__
        if isinstance(value, FunctionType):
            self._visit_function(value)
            return value.__name__
        if isinstance(value, type):
            self._visit_class(value)
            return value.__name__
        if isinstance(value, MethodType):
            return self._describe_value((value.__func__, value.__self__))
        if isinstance(value, property):
            return self._describe_value((value.fget, value.fset))
        if isinstance(value, functools.partial | functools.partialmethod):
            self._add_values("parameter {}", value.keywords)
            return self._describe_value((value.func, value.args))
        if isinstance(value, functools.cached_property):
            return self._describe_value(value.func)
        if is_library_wrapper(value):
            if isinstance(value, CACHE_TYPE) and not is_library_definition(value.__wrapped__):
                self.caches.append(value)
            return self._describe_value(value.__wrapped__)
        return self._describe_instance(value)

    def _describe_instance(self, instance: Any) -> str:
        class_name = self._describe_value(type(instance))
        try:
            reduction = instance.__reduce_ex__(4)
        except Exception:  # a lock or an open file has no state to describe
            return class_name
        if isinstance(reduction, str):
            return reduction
        parts: list[Any] = [list(p) if isinstance(p, Iterator) else p for p in reduction[1:]]
        if len(parts) > 1 and isinstance(parts[1], dict):
            self._add_values("parameter {} of " + type(instance).__name__, parts.pop(1))
        rest = self._describe_value([part for part in parts if part is not None])
        return class_name if rest == f"[({class_name})]" else class_name + rest

    def _visit_class(self, cls: type) -> None:
        if not is_user_class(cls):
            self._add_library(cls.__module__)
            return
        members = dict(sorted(vars(cls).items()))
        if issubclass(cls, enum.Enum):
            members = {name: m for name, m in members.items() if isinstance(m, FunctionType)}
            members |= {member.name: member.value for member in cls}
        else:
            self.extensible_owners.append(cls)
        for name, member in members.items():
            if not _is_generated_member(name, member):
                if not issubclass(cls, enum.Enum):
                    self._add_variable(cls, name)
                self._add_value(f"{cls.__name__}.{name}", member)
        if dataclasses.is_dataclass(cls):
            for field in dataclasses.fields(cls):
                defaults = field.default, field.default_factory
                defaults_set = [item for item in defaults if item is not dataclasses.MISSING]
                self._add_value(f"the default of {cls.__name__}.{field.name}", defaults_set)
        self._add_value(f"the bases of {cls.__name__}", cls.__bases__)

    def _visit_function(self, function: FunctionType) -> None:
        name, code = function.__name__, function.__code__
        if is_user_function(function):
            self._visit_user_function(function)
        else:
            self._add_library(function.__globals__.get("__name__", ""))
            if is_library_definition(function):
                return
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add_variable(cell, "cell_contents")
            if cell != CellType():  # an empty cell has no contents
                label = f"{variable} in {name}"
                self._add_reference(label, variable, cell.cell_contents, find_references(code))

    def _visit_user_function(self, function: FunctionType) -> None:
        name, namespace = function.__name__, function.__globals__
        references = find_references(function.__code__)
        self.functions[_make_unique(f"the code of {name}", self.functions)] = function
        self.extensible_owners.append(function)
        self.uses_hashes |= references.uses_hashes
        for variable in references.loaded_globals:
            if variable in namespace and not _is_dunder(variable):
                value = read_global(namespace, variable)
                self._add_variable(namespace, variable)
                self._add_reference(f"{variable} in {name}", variable, value, references)
        for variable in references.stored_globals:
            self._add_variable(namespace, variable)
        for statement in references.imports:
            self._visit_import(statement, namespace.get("__package__"), references)
        for attribute in "__defaults__", "__kwdefaults__", *vars(function):
            self._add_variable(function, attribute)
        defaults = function.__defaults__, function.__kwdefaults__
        self._add_value(f"the defaults of {name}", defaults)
        self._add_values(name + ".{}", vars(function))

    def _visit_import(
        self, statement: ImportStatement, package: str | None, references: References
    ) -> None:
        """Import a user module now, so that its state and its source belong to the optimiser."""
        modules = []
        with contextlib.suppress(Exception):  # a run that reaches the import will report it
            name = importlib.util.resolve_name(statement.name, package)
            if not is_user_module_name(name):
                self.deferred_libraries.add(name)
                return
            # `import a.b` assigns a, and `import a.b as c` assigns a.b.
            modules = [__import__(name, fromlist=statement.from_names), sys.modules[name]]
        for module in modules:
            self._visit_module(module, references, statement.variable in references.escaping_names)

    def _visit_module(
        self, module: ModuleType, references: References | None, is_escaping: bool
    ) -> None:
        """Visit the attributes in `references`, or all of them if the module is used as a value."""
        if not self._is_first_visit("module", id(module), references, is_escaping):
            return
        namespace = vars(module)
        attributes = references.attributes if references else frozenset()
        if not is_user_module(module):
            self._add_library(module.__name__)
            for name in sorted(attributes):  # `scipy.optimize` needs its own import in a worker
                if isinstance(namespace.get(name), ModuleType):
                    self._visit_module(namespace[name], references, is_escaping=False)
            return
        names = self.user_modules.setdefault(module, set())
        for name in sorted(attributes | namespace.keys() if is_escaping else attributes):
            if _is_dunder(name):
                continue
            self._add_variable(namespace, name)
            if name not in namespace:
                continue
            value = read_global(namespace, name)
            if isinstance(value, ModuleType):
                is_value = is_escaping or (references and name in references.escaping_names)
                self._visit_module(value, references, bool(is_value))
            elif name not in names:
                names.add(name)
                self._add_value(f"{module.__name__}.{name}", value)
            names.add(name)

    def _add_library(self, module_name: str) -> None:
        if module_name in sys.modules and not is_user_module(sys.modules[module_name]):
            self.library_modules[module_name] = None


def is_library_wrapper(value: Any) -> bool:
    """Return whether `value` is a static method, a cache, a numba function or the like."""
    return (
        (callable(value) or isinstance(value, classmethod))
        and hasattr(value, "__wrapped__")
        and not is_user_class(type(value))
    )


def is_library_definition(function: Any) -> bool:
    """Return whether `function` is defined at the top level of a library, with any decorators."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    if module is None or is_user_module(module):
        return False
    function = inspect.unwrap(function)
    if isinstance(function, FunctionType):
        return not is_user_function(function) and "<locals>" not in function.__code__.co_qualname
    return True


def _shorten_description(description: str) -> str:
    if len(description) <= _MAX_DESCRIPTION_LENGTH:
        return description
    return hash_bytes(description.encode(errors="backslashreplace"))


def _make_unique(label: str, labels: Mapping[str, object]) -> str:
    unique_label, count = label, 1
    while unique_label in labels:
        count += 1
        unique_label = f"{label} ({count})"
    return unique_label

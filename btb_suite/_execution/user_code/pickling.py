"""Pickling of the user's code by value, so that a worker needs none of the user's files."""

import annotationlib
import builtins
import functools
import importlib
import io
import marshal
import pickle
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from cloudpickle.cloudpickle import _dynamic_class_reduce

from btb_suite._execution.user_code.references import find_references, read_global
from btb_suite._execution.user_code.seeding import get_global_generators
from btb_suite._execution.user_code.traversal import (
    CACHE_TYPE,
    Traversal,
    is_importable,
    is_library_definition,
    is_user_class,
    is_user_function,
)
from btb_suite.optimisers._loading import is_user_module

type _Reduction = tuple[Any, ...]

_FUNCTION_ATTRIBUTES = (
    "__name__ __qualname__ __module__ __doc__ __defaults__ __kwdefaults__".split()
)


@dataclass(frozen=True)
class _Call:
    """Unpickles as the result of `function(*arguments)`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> _Reduction:
        return self.function, self.arguments


def _create_module(attributes: dict[str, Any], original_names: set[str]) -> ModuleType:
    """Return an empty module. The pickle adds the names that the optimiser refers to."""
    name, file = attributes.get("__name__", "builtins"), attributes.get("__file__")
    module = ModuleType(name)
    vars(module).update(attributes, __builtins__=vars(builtins))
    if "__path__" in attributes:
        module.__spec__ = ModuleSpec(name, None, is_package=True)
        module.__spec__.submodule_search_locations = attributes["__path__"]

    @functools.cache
    def execute_source() -> dict[str, Any]:
        return runpy.run_path(str(file), run_name=name)

    def get_omitted_attribute(attribute: str) -> Any:
        """Serve a name that is only looked up dynamically, from the file if the worker has it."""
        if attribute not in original_names or attribute not in execute_source():
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return execute_source()[attribute]

    if file and name != "__main__":
        vars(module)["__getattr__"] = get_omitted_attribute
    return module


def _update_module(module: ModuleType, attributes: dict[str, Any]) -> None:
    vars(module).update(attributes)


def _return_argument(value: Any) -> Any:
    return value


def _create_function(
    code: CodeType, module: ModuleType, closure: tuple[CellType, ...] | None
) -> FunctionType:
    return FunctionType(code, vars(module), closure=closure)


def _update_function(function: FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    global_values, cell_values, attributes = state
    function.__globals__.update(global_values)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in cell_values:
            cell.cell_contents = cell_values[name]
    for name, value in attributes.items():
        setattr(function, name, value)


def _create_cell() -> CellType:
    return CellType()


def _create_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _get_global_generator(index: int) -> object:
    return get_global_generators()[index]


def _read_annotations(definition: FunctionType | type) -> dict[str, Any]:
    try:
        return annotationlib.get_annotations(definition, format=annotationlib.Format.FORWARDREF)
    except Exception:  # Python itself never evaluates them
        return {}


class _UserCodePickler(cloudpickle.Pickler):
    """Unlike cloudpickle, it keeps namespaces and closure cells shared, and file names intact."""

    def __init__(self, file: io.BytesIO, traversal: Traversal) -> None:
        super().__init__(file)
        self._traversal = traversal
        self._module_stubs: dict[int, _Call] = {}  # by the id of the original's namespace
        self.importable_modules: dict[str, _Call] = {}
        self.definitions: list[tuple[_Call, str, object]] = []

    def _get_module_stub(self, namespace: dict[str, Any]) -> _Call:
        if id(namespace) not in self._module_stubs:
            attribute_names = "__name__", "__file__", "__package__"
            attributes = {name: namespace[name] for name in attribute_names if name in namespace}
            if "__path__" in namespace:
                attributes["__path__"] = list(namespace["__path__"])
            names = {name for name in namespace if not name.startswith("__")}
            stub = self._module_stubs[id(namespace)] = _Call(_create_module, (attributes, names))
            name = namespace.get("__name__")
            if getattr(sys.modules.get(str(name)), "__dict__", None) is namespace:
                self._register_module(str(name), stub)
        return self._module_stubs[id(namespace)]

    def _register_module(self, name: str, stub: _Call) -> None:
        self.importable_modules[name] = stub
        package_name, _, attribute = name.rpartition(".")
        package = sys.modules.get(package_name)
        if package is not None:
            package_stub = self._get_module_stub(vars(package))
            if vars(package).get(attribute) is sys.modules[name]:
                self.definitions.append((package_stub, attribute, stub))

    def _register_definition(self, definition: Any) -> None:
        """Let the worker find `definition` by name, so that the optimiser can pickle it."""
        module = sys.modules.get(definition.__module__)
        name = definition.__qualname__
        if is_user_module(module) and vars(module).get(name) is definition:
            self.definitions.append((self._get_module_stub(vars(module)), name, definition))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            is_by_value = is_user_function(value) or not is_importable(value)
            if is_by_value or is_user_module(sys.modules.get(value.__module__)):
                return self._reduce_function(value)
        elif isinstance(value, type) and is_user_class(value):
            return self._reduce_class(value)
        elif is_user_module(value):
            namespace = vars(value)
            names = sorted(self._traversal.user_modules.get(value, ()))
            attributes = {name: read_global(namespace, name) for name in names}
            stub = self._get_module_stub(namespace)
            return _return_argument, (stub,), attributes, None, None, _update_module
        elif isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        elif isinstance(value, CellType):  # `_update_function` sets its contents
            return _create_cell, ()
        elif isinstance(value, CACHE_TYPE) and not is_library_definition(value):
            return _create_cache, (value.__wrapped__, value.cache_parameters())
        elif isinstance(value, annotationlib.ForwardRef):
            return str, (value.__forward_arg__,)
        for index, generator in enumerate(get_global_generators()):
            if value is generator:  # as after `from random import gauss`
                return _get_global_generator, (index,)
        return super().reducer_override(value)

    def _reduce_function(self, function: FunctionType) -> _Reduction:
        code, namespace = function.__code__, function.__globals__
        module = sys.modules.get(str(namespace.get("__name__")))
        module_reference: object = module
        global_values = {}
        if module is None or vars(module) is not namespace or is_user_module(module):
            module_reference = self._get_module_stub(namespace)
            names = [name for name in find_references(code).loaded_globals if name in namespace]
            global_values = {name: read_global(namespace, name) for name in names}
        self._register_definition(function)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        cell_values = {name: cell.cell_contents for name, cell in cells if cell != CellType()}
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        attributes |= vars(function) | {"__annotations__": _read_annotations(function)}
        arguments = code, module_reference, function.__closure__
        state = global_values, cell_values, attributes
        return _create_function, arguments, state, None, None, _update_function

    def _reduce_class(self, cls: type) -> _Reduction:
        self._register_definition(cls)
        reduction = _dynamic_class_reduce(cls)
        members = reduction[2][0]
        members.pop("__annotations_cache__", None)
        members["__annotations__"] = _read_annotations(cls)
        members["__qualname__"] = cls.__qualname__
        return reduction


def pickle_user_code(root: object, traversal: Traversal) -> bytes:
    """Pickle `root`, which `traversal` has visited, with the user modules that it needs."""
    pickler = _UserCodePickler(file := io.BytesIO(), traversal)
    libraries = [_Call(importlib.import_module, (name,)) for name in traversal.library_modules]
    pickler.dump((libraries, root, list(traversal.user_modules)))
    # The second pickle refers to the objects of the first through the shared memo.
    pickler.dump((dict(pickler.importable_modules), list(pickler.definitions)))
    return file.getvalue()


def unpickle_user_code(content: bytes) -> tuple[Any, dict[str, ModuleType]]:
    """Return the root, and the modules to put in `sys.modules` while it runs."""
    unpickler = pickle.Unpickler(io.BytesIO(content))
    _, root, _ = unpickler.load()
    modules, definitions = unpickler.load()
    for module, name, definition in definitions:
        vars(module).setdefault(name, definition)
    if "__main__" in modules:
        # If `__main__.__file__` existed, multiprocessing would execute the user's script again.
        main_module = ModuleType("__main__")
        vars(main_module).update(vars(modules["__main__"]))
        vars(main_module).pop("__file__", None)
        modules["__main__"] = main_module
    return root, modules

"""The cache key of a kernel: a hash of everything that is compiled into it.

The hash follows the kernel's references to other functions, constants and struct layouts. It does
not depend on comments, docstrings, file times or code that the kernel does not call.
"""

import ast
import dis
import functools
import hashlib
import importlib.util
import inspect
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

_PACKAGE = "btb_suite._jit"
# These modules affect kernels without being referenced: the compiler pipeline, the vector
# operators and the access to struct fields.
_IMPLICIT_MODULES = tuple(f"{_PACKAGE}.{name}" for name in ("kernel", "simd", "struct"))
# numba implements the members of these packages itself, so its version identifies them.
_LIBRARY_PACKAGES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "random"}
_CONSTANT_TYPES = (bool, int, float, complex, str, bytes, types.NoneType, types.EllipsisType, slice)
_FUNCTION_TYPES = (type, types.BuiltinFunctionType, types.FunctionType)

# The hash that each jitted function had when it was compiled in this process.
_compiled_hashes: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()


class _UnsupportedReferenceError(Exception):
    """A kernel references an object whose effect on the machine code cannot be hashed."""


def compute_cache_key(function: Any, signature: Any, options: Any) -> str | None:
    """Return the key of `function` compiled for `signature`, or None if it must not be cached.

    As a side effect this loads each `Subroutine` that `function` calls, so that it can be linked.
    """
    try:
        description = _Describer().describe_function(function)
    except _UnsupportedReferenceError:
        return None
    content = description, str(signature), sorted(options.items()), _describe_environment()
    return hashlib.sha256(repr(content).encode()).hexdigest()[:24]


class _Describer:
    """Converts functions to nested lists of constants, whose repr is equal in all processes."""

    def __init__(self) -> None:
        self._hashes: dict[object, bytes | None] = {}  # None while a function is in progress

    def describe_function(self, function: Any) -> object:
        code_objects = list(_walk_code(function.__code__))
        names = [name for code in code_objects for name in code.co_names]
        global_values = [
            (name, function.__globals__[name])
            for code in code_objects
            for name in _list_global_names(code)
            if name in function.__globals__
        ]
        closure_values = [cell.cell_contents for cell in function.__closure__ or ()]
        references = (*global_values, *closure_values, function.__defaults__)
        return (
            function.__module__,
            [self._describe_code(code) for code in code_objects],
            self._describe_value(references, frozenset(names)),
        )

    def _hash_dispatcher(self, dispatcher: Any) -> bytes:
        if dispatcher not in self._hashes:
            self._hashes[dispatcher] = None
            description = (
                self.describe_function(dispatcher.py_func),
                sorted(dispatcher.targetoptions.items()),
                dispatcher.locals,
                None if dispatcher._can_compile else dispatcher.nopython_signatures,
            )
            self._hashes[dispatcher] = hashlib.sha256(repr(description).encode()).digest()
        digest = self._hashes[dispatcher]
        # numba reuses what it has compiled, even if a global has changed since.
        is_stale = dispatcher.overloads and _compiled_hashes.get(dispatcher) != digest
        if digest is None or is_stale:  # None means recursion
            raise _UnsupportedReferenceError
        _compiled_hashes[dispatcher] = digest
        return digest

    def _describe_code(self, code: types.CodeType) -> object:
        has_docstring = bool(code.co_flags & inspect.CO_HAS_DOCSTRING)
        constants = tuple(
            constant
            for constant in code.co_consts[has_docstring:]
            if not isinstance(constant, types.CodeType)
        )
        return (
            code.co_code,
            code.co_exceptiontable,
            code.co_names,
            code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
            self._describe_value(constants, frozenset()),
        )

    def _describe_value(self, value: Any, attribute_names: frozenset[str]) -> object:
        """Describe `value`. Of a module, describe only the members in `attribute_names`."""
        if isinstance(value, np.ndarray | np.generic):
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
        if type(value) in _CONSTANT_TYPES:
            return value
        if isinstance(value, tuple):
            items = [self._describe_value(item, attribute_names) for item in value]
            return getattr(value, "_fields", None), items
        if isinstance(value, Dispatcher):
            return self._hash_dispatcher(value)
        if hasattr(type(value), "linker_symbol"):  # a `Subroutine`
            return value.linker_symbol
        if isinstance(value, _Intrinsic) and value.__module__.startswith(_PACKAGE):
            return value.__name__, _hash_module(value.__module__)
        if isinstance(value, numba.types.Type):
            return str(value)
        if isinstance(value, types.ModuleType):
            if _is_library(value.__name__):
                return value.__name__
            names = sorted(attribute_names & vars(value).keys())
            return [
                (name, self._describe_value(vars(value)[name], attribute_names - {name}))
                for name in names
            ]
        if isinstance(value, _FUNCTION_TYPES) and _is_library(value.__module__ or ""):
            return value.__module__, value.__name__
        raise _UnsupportedReferenceError


def _walk_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _walk_code(constant)


@functools.cache
def _list_global_names(code: types.CodeType) -> list[str]:
    """Return the global names that `code` loads. `co_names` also contains attribute names."""
    instructions = dis.get_instructions(code)
    return sorted({item.argval for item in instructions if item.opname == "LOAD_GLOBAL"})


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARY_PACKAGES


@functools.cache
def _hash_module(name: str) -> bytes:
    """Hash the syntax tree of a module without its docstrings."""
    spec: Any = importlib.util.find_spec(name)
    module = ast.parse(spec.loader.get_source(name))
    _remove_docstrings(module)
    return hashlib.sha256(ast.dump(module).encode()).digest()


def _remove_docstrings(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> None:
    if ast.get_docstring(node, clean=False) is not None:
        del node.body[0]
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            _remove_docstrings(child)


@functools.cache
def _describe_environment() -> object:
    """Describe the compiler, its settings and the target processor."""
    config = numba.config
    return (
        [_hash_module(name) for name in _IMPLICIT_MODULES],
        (sys.version, getattr(sys, "abiflags", ""), object.__basicsize__),
        (numba.__version__, llvmlite.__version__, np.__version__),
        (int(config.OPT), config.BOUNDSCHECK, config.ENABLE_AVX),
        (config.CPU_NAME, config.CPU_FEATURES),
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )

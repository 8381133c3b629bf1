"""A snapshot of an optimiser's mutable state, so that each run starts from the same one."""

import contextlib
import enum
import functools
import io
import pickle
import random
import sys
from collections.abc import Iterator
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from btb_suite._execution.user_code.large_buffers import LargeBuffers
from btb_suite._execution.user_code.seeding import get_global_generators
from btb_suite._execution.user_code.traversal import (
    SCALAR_TYPES,
    Traversal,
    Variable,
    is_library_wrapper,
    is_user_class,
)
from btb_suite._validation import InputError
from btb_suite.optimisers._spec import GENERATOR_TYPES

_UNSET = object()
_CONTAINER_TYPES = list, dict, set, frozenset, tuple, bytearray, pickle.PickleBuffer


def _read_variable(variable: Variable) -> Any:
    owner, name = variable
    if isinstance(owner, dict):
        return owner.get(name, _UNSET)
    if isinstance(owner, type):
        return vars(owner).get(name, _UNSET)
    try:
        return getattr(owner, name)
    except AttributeError, ValueError:  # ValueError: an empty cell
        return _UNSET


def _write_variable(variable: Variable, value: Any) -> None:
    owner, name = variable
    if isinstance(owner, dict):
        if value is _UNSET:
            del owner[name]
        else:
            owner[name] = value
    elif value is _UNSET:
        delattr(owner, name)
    else:
        setattr(owner, name, value)


def _is_shared(value: Any) -> bool:
    """Return whether all runs use `value` itself: it is code, immutable, or seeded for each run."""
    if isinstance(value, np.ndarray):
        return not value.flags.writeable and not value.dtype.hasobject
    if type(value) is tuple:
        return all(isinstance(item, SCALAR_TYPES) for item in value)
    shared_types = FunctionType, type, ModuleType, enum.Enum, *GENERATOR_TYPES
    return value is _UNSET or isinstance(value, shared_types) or is_library_wrapper(value)


def _list_global_ids(module_name: str) -> set[int]:
    namespace = getattr(sys.modules.get(module_name), "__dict__", {})
    return set(map(id, list(namespace.values())))


class _TrialPickler(pickle.Pickler):
    """Tests whether an object can be copied, and collects the objects inside it."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO(), pickle.HIGHEST_PROTOCOL, buffer_callback=lambda _: False)
        self.objects: dict[int, object] = {}

    def persistent_id(self, value: Any) -> int | None:
        self.objects[id(value)] = value
        return 0 if _is_shared(value) else None


class _StatePickler(pickle.Pickler):
    """Copies mutable values, and refers to the others by their index in `shared_objects`."""

    def __init__(self, file: io.BytesIO, buffers: LargeBuffers) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.store_if_large)
        self.shared_objects: list[Any] = []
        self._indices: dict[int, int] = {}
        self._copyable_objects: dict[int, object] = {}
        self._list_global_ids = functools.cache(_list_global_ids)

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in SCALAR_TYPES:
            return None
        if id(value) not in self._indices:
            if not (_is_shared(value) or self._is_resource(value)):
                return None
            self._indices[id(value)] = len(self.shared_objects)
            self.shared_objects.append(value)
        return self._indices[id(value)]

    def _is_resource(self, value: Any) -> bool:
        """Return whether `value` is a library's singleton, or is like a lock or an open file."""
        value_type = type(value)
        if value_type in _CONTAINER_TYPES or is_user_class(value_type):
            return False
        if id(value) in self._list_global_ids(value_type.__module__):
            return True
        if id(value) in self._copyable_objects:
            return False
        trial = _TrialPickler()
        try:
            trial.dump(value)
        except Exception:
            if value_type is GeneratorType or value_type.__module__ == "itertools":
                raise InputError(
                    f"the optimiser holds the iterator {value!r}, whose position cannot be "
                    "restored between runs. Create it inside the optimiser",
                    "algorithms",
                ) from None
            return True
        self._copyable_objects |= trial.objects
        return False


class _StateUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, shared_objects: list[Any], buffers: LargeBuffers) -> None:
        super().__init__(io.BytesIO(content), buffers=buffers.map_copies())
        self.persistent_load = shared_objects.__getitem__  # type: ignore[method-assign]


class StateSnapshot:
    """The values of `root` and of every variable that it can reach, at the time of construction.

    A run works on copies, so the caller's objects are never modified.

    Attributes:
        generators: The random generators among those values, which are seeded for each run.
    """

    def __init__(self, root: object, traversal: Traversal) -> None:
        self._variables, self._caches = traversal.variables, traversal.caches
        self._attribute_names = [(o, set(vars(o))) for o in traversal.extensible_owners]
        self._buffers = LargeBuffers()
        pickler = _StatePickler(file := io.BytesIO(), self._buffers)
        pickler.dump((self._read_values(), root))
        self._content, self._shared_objects = file.getvalue(), pickler.shared_objects
        self.generators = [
            value
            for value in self._shared_objects
            if isinstance(value, GENERATOR_TYPES)
            and not isinstance(value, random.SystemRandom)
            and value not in get_global_generators()
        ]

    @contextlib.contextmanager
    def install_copy(self) -> Iterator[Any]:
        """Assign a copy of its value to each variable, and yield a copy of the root."""
        values, root = _StateUnpickler(self._content, self._shared_objects, self._buffers).load()
        original_values = self._read_values()
        try:
            self._assign_values(values, original_values)
            yield root
        finally:
            self._assign_values(original_values, self._read_values())
            for owner, names in self._attribute_names:
                for name in vars(owner).keys() - names:
                    if not name.startswith("__"):  # Python's own caches, such as __slotnames__
                        delattr(owner, name)

    def _read_values(self) -> list[Any]:
        return list(map(_read_variable, self._variables))

    def _assign_values(self, values: list[Any], current_values: list[Any]) -> None:
        for variable, value, current in zip(self._variables, values, current_values, strict=True):
            if value is not current:
                _write_variable(variable, value)
        for cache in self._caches:
            cache.cache_clear()

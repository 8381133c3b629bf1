"""Structs: named scalars and arrays that Python and kernels share.

A struct is passed as one pointer, whereas each array argument is unboxed on every call.
"""

import ctypes
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numpy.typing import NDArray

# Array fields: flat NumPy arrays in Python, and bare pointers in a kernel.
Doubles = Annotated[NDArray[np.float64], np.dtype(np.float64)]
Singles = Annotated[NDArray[np.float32], np.dtype(np.float32)]
Integers = Annotated[NDArray[np.int64], np.dtype(np.int64)]
Words = Annotated[NDArray[np.uint32], np.dtype(np.uint32)]

_CACHE_LINE = 64
_FIELD_SIZE = 8  # bytes, for every field type
_DATA_POINTER_OFFSET = object.__basicsize__  # in a ctypes object
_SCALAR_TYPES = {int: (ctypes.c_int64, types.int64), float: (ctypes.c_double, types.float64)}


def _check_ctypes_layout() -> None:
    """Raise `ImportError` unless a ctypes object has its data pointer at the expected offset."""
    sample = ctypes.c_int()
    pointer = ctypes.c_void_p.from_address(id(sample) + _DATA_POINTER_OFFSET)
    if pointer.value != ctypes.addressof(sample):
        raise ImportError(
            f"btb-suite does not support the ctypes layout of Python {sys.version}. "
            "Use a 64-bit build of CPython 3.14 or 3.15"
        )


_check_ctypes_layout()


class Struct(ctypes.Structure):
    """Subclass this, annotate the fields, and decorate with `@struct`. Fields start at zero."""

    numba_type: ClassVar[Any]
    _dtypes: ClassVar[dict[str, np.dtype[Any]]] = {}

    def allocate(self, **sizes: int) -> None:
        """Allocate a zeroed, cache-line-aligned array of the given size for each named field."""
        self._allocate_arrays(np.zeros, sizes)

    def allocate_uninitialised(self, **sizes: int) -> None:
        """As `allocate`, for buffers that are written before they are read."""
        self._allocate_arrays(np.empty, sizes)

    def _allocate_arrays(self, create_array: Callable[..., Any], sizes: dict[str, int]) -> None:
        byte_count, fields = self._plan_allocation(*sizes.items())
        memory = create_array(byte_count + _CACHE_LINE, np.uint8)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
        padding, arrays = -address % _CACHE_LINE, vars(self)
        for name, pointer_name, size, dtype, start in fields:
            arrays[name] = np.ndarray(size, dtype, memory, padding + start)
            setattr(self, pointer_name, address + padding + start)

    @classmethod
    @functools.lru_cache(256)
    def _plan_allocation(cls, *sizes: tuple[str, int]) -> tuple[int, list[tuple[Any, ...]]]:
        """Return the total size in bytes, and the layout of each array. Runs repeat their sizes."""
        fields, end = [], 0
        for name, size in sizes:
            dtype = cls._dtypes[name]
            fields.append((name, sys.intern(f"_{name}"), size, dtype, end))
            end += -(-size * dtype.itemsize // _CACHE_LINE) * _CACHE_LINE
        return end, fields


def struct[S: Struct](cls: type[S]) -> type[S]:
    """Lay out the annotated fields of a `Struct`, after those that it inherits."""
    fields = dict(cls.numba_type.fields) if hasattr(cls, "numba_type") else {}
    cls._dtypes = dict(cls._dtypes)
    layout: list[tuple[str, Any]] = []
    for name, hint in inspect.get_annotations(cls).items():
        if hint in _SCALAR_TYPES:
            c_type, fields[name] = _SCALAR_TYPES[hint]
            layout.append((name, c_type))
        else:
            cls._dtypes[name] = hint.__metadata__[0]
            fields[name] = types.CPointer(numba.from_dtype(cls._dtypes[name]))
            layout.append((f"_{name}", ctypes.c_uint64))
    cls._fields_ = layout
    cls.numba_type = _StructType(cls.__name__, fields)
    return cls


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        # numba identifies a type by its name, and so does the cache key.
        layout = hashlib.sha256(repr(fields).encode()).hexdigest()[:16]
        super().__init__(f"btb.{name}_{layout}")
        self.fields = fields


register_model(_StructType)(models.OpaqueModel)


@infer_getattr
class _FieldTemplate(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:
        return struct_type.fields.get(name)


def _get_field_pointer(
    context: Any, builder: Any, struct_type: _StructType, value: Any, name: str
) -> Any:
    pointer = context.get_value_type(struct_type.fields[name]).as_pointer()
    offset = context.get_constant(types.intp, _FIELD_SIZE * list(struct_type.fields).index(name))
    return builder.bitcast(builder.gep(value, [offset]), pointer)


@lower_getattr_generic(_StructType)
def _load_field(context: Any, builder: Any, struct_type: _StructType, value: Any, name: str) -> Any:
    return builder.load(_get_field_pointer(context, builder, struct_type, value, name))


@lower_setattr_generic(_StructType)
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct_type, value_type = signature.args
    value = context.cast(builder, args[1], value_type, struct_type.fields[name])
    builder.store(value, _get_field_pointer(context, builder, struct_type, args[0], name))


@unbox(_StructType)
def _unbox_struct(struct_type: _StructType, instance: Any, unbox_context: Any) -> Any:
    """Read the data pointer from the ctypes object: the buffer protocol adds about 20% a call."""
    builder, pointer_type = unbox_context.builder, cgutils.voidptr_t.as_pointer()
    pointer = cgutils.pointer_add(builder, instance, _DATA_POINTER_OFFSET, pointer_type)
    return NativeValue(builder.load(pointer))

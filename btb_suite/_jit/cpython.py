"""Reads a point directly from a Python object: a conversion in Python costs more than F1 itself.

This depends on the C layout of lists, tuples, floats and NumPy objects, which is verified on
import. Only a kernel that holds the GIL may use it.
"""

import ctypes
import sys
from typing import Annotated, Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from btb_suite._jit.kernel import inline
from btb_suite._jit.simd import (
    LANES,
    broadcast_scalar,
    offset_bytes,
    offset_pointer,
    prevent_unrolling,
    store_lanes,
)
from btb_suite._jit.struct import Doubles
from btb_suite._jit.vectors import copy_padded

Object = Annotated[object, types.Object(object)]

# Addresses differ between processes, so cached kernels find this table through a linker symbol.
_TYPES = (np.ndarray, list, tuple, float, int, np.float64, np.float32)
_ARRAY, _LIST, _TUPLE, _FLOAT, _INT, _FLOAT64, _FLOAT32 = range(len(_TYPES))
_TYPE_ADDRESSES = np.array([id(item) for item in _TYPES])
_TYPE_TABLE_SYMBOL = "btb_suite_type_addresses"
binding.add_symbol(_TYPE_TABLE_SYMBOL, _TYPE_ADDRESSES.ctypes.data)

# Offsets of fields, in 8-byte words.
_BODY = object.__basicsize__ // 8  # the value of a float or a NumPy scalar
_TYPE = _BODY - 1
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DTYPE = range(_BODY, _BODY + 6)
_SCALAR_TYPE = _BODY  # of a dtype
_BYTE_ORDER = 8 * (_BODY + 1) + 2  # of a dtype, in bytes
_NATIVE_ORDER = ord("=")
_LENGTH, _LIST_ITEMS = _BODY, _BODY + 1
_TUPLE_ITEMS = tuple.__basicsize__ // 8


def _check_object_layout() -> None:
    """Raise `ImportError` unless sample objects have their fields at the offsets above."""

    def read_field(address: int, offset: int, c_type: Any = ctypes.c_int64) -> Any:
        return c_type.from_address(address + 8 * offset).value

    number, double, single = 1.5, np.float64(2.5), np.float32(3.5)
    array, sample_list, sample_tuple = np.zeros(6)[::2], [number, double], (number, double)
    # Each pointer is dereferenced only after the fields around it have matched.
    is_supported = (
        ctypes.sizeof(ctypes.c_void_p) == 8
        and read_field(id(number), _TYPE) == id(float)
        and read_field(id(number), _BODY, ctypes.c_double) == number
        and read_field(id(double), _BODY, ctypes.c_double) == double
        and read_field(id(single), _BODY, ctypes.c_float) == single
        and read_field(id(sample_tuple), _LENGTH) == 2
        and read_field(id(sample_tuple), _TUPLE_ITEMS + 1) == id(double)
        and read_field(id(sample_list), _LENGTH) == 2
        and read_field(read_field(id(sample_list), _LIST_ITEMS), 1) == id(double)
        and read_field(id(array), _DATA) == array.ctypes.data
        and read_field(id(array), _NDIM, ctypes.c_int32) == 1
        and read_field(id(array), _DTYPE) == id(array.dtype)
        and read_field(id(array.dtype), _SCALAR_TYPE) == id(np.float64)
        and ctypes.c_uint8.from_address(id(array.dtype) + _BYTE_ORDER).value == _NATIVE_ORDER
        and read_field(read_field(id(array), _SHAPE), 0) == 3
        and read_field(read_field(id(array), _STRIDES), 0) == 16
    )
    if not is_supported:
        raise ImportError(
            f"btb-suite does not support the object layout of Python {sys.version} with NumPy "
            f"{np.__version__}. Use a 64-bit build of CPython 3.14 or 3.15"
        )


_check_object_layout()


@intrinsic
def _cast_pointer(_: Any, address: Any, dtype: Any) -> Any:
    """Cast an object, a pointer or an integer address to a pointer to `dtype`."""
    pointer_type = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        cast = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
        return cast(args[0], context.get_value_type(pointer_type))

    return pointer_type(address, dtype), emit


@intrinsic
def _get_type_addresses(_: Any) -> Any:
    """Return a pointer to `_TYPE_ADDRESSES`."""

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        table = builder.module.globals.get(_TYPE_TABLE_SYMBOL)
        if table is None:
            table = cgutils.add_global_variable(builder.module, ir.IntType(64), _TYPE_TABLE_SYMBOL)
            table.global_constant = True
        return table

    return types.CPointer(types.int64)(), emit


@intrinsic
def _read_integer(_: Any, address: Any) -> Any:
    """Return the value of the Python int at `address`, and whether it fits in 64 bits."""
    result_type = types.Tuple((types.int64, types.boolean))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        overflow = cgutils.alloca_once(builder, ir.IntType(32))
        function_type = ir.FunctionType(ir.IntType(64), [cgutils.voidptr_t, overflow.type])
        name = "PyLong_AsLongLongAndOverflow"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        value = builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), overflow])
        is_in_range = cgutils.is_null(builder, builder.load(overflow))
        return context.make_tuple(builder, result_type, [value, is_in_range])

    return result_type(types.int64), emit


@inline
def _read_number(address: int) -> tuple[float, bool]:
    """Return the value of the object at `address`, and whether its type is supported."""
    type_addresses, words = _get_type_addresses(), _cast_pointer(address, np.int64)
    if words[_TYPE] == type_addresses[_FLOAT] or words[_TYPE] == type_addresses[_FLOAT64]:
        return _cast_pointer(address, np.float64)[_BODY], True
    if words[_TYPE] == type_addresses[_FLOAT32]:
        return np.float64(_cast_pointer(address, np.float32)[2 * _BODY]), True
    if words[_TYPE] == type_addresses[_INT]:
        value, is_in_range = _read_integer(address)
        return np.float64(value), is_in_range
    return 0.0, False


@inline
def read_vector(out: Doubles, x: Object, n: int) -> bool:
    """Copy the `n` numbers of `x` to the padded row `out`, or return False and leave `out` as is.

    `x` can be a float64 or float32 array, or a list or tuple of float, int, np.float64 and
    np.float32. Any other object needs `as_point` first.
    """
    type_addresses, words = _get_type_addresses(), _cast_pointer(x, np.int64)
    d = 0
    if words[_TYPE] == type_addresses[_ARRAY]:
        if _cast_pointer(x, np.int32)[2 * _NDIM] != 1:
            return False
        if _cast_pointer(words[_SHAPE], np.int64)[0] != n:
            return False
        stride = _cast_pointer(words[_STRIDES], np.int64)[0]
        # Compare the dtype's fields: an unpickled array, and any result of it, has its own dtype.
        if _cast_pointer(words[_DTYPE], np.uint8)[_BYTE_ORDER] != _NATIVE_ORDER:
            return False
        scalar_type = _cast_pointer(words[_DTYPE], np.int64)[_SCALAR_TYPE]
        if scalar_type == type_addresses[_FLOAT64]:
            copy_padded(out, _cast_pointer(words[_DATA], np.float64), stride, n)
            return True
        if scalar_type != type_addresses[_FLOAT32]:
            return False
        singles = _cast_pointer(words[_DATA], np.float32)
        store_lanes(out, (n - 1) & -LANES, broadcast_scalar(0.0))
        while d < n:
            out[d] = offset_bytes(singles, d * stride)[0]
            d = prevent_unrolling(d + 1)
        return True

    if words[_TYPE] == type_addresses[_LIST]:
        items = _cast_pointer(words[_LIST_ITEMS], np.int64)
    elif words[_TYPE] == type_addresses[_TUPLE]:
        items = offset_pointer(words, _TUPLE_ITEMS)
    else:
        return False
    if words[_LENGTH] != n:
        return False
    for index in range(n):
        if not _read_number(items[index])[1]:
            return False
    store_lanes(out, (n - 1) & -LANES, broadcast_scalar(0.0))
    for index in range(n):
        out[index] = _read_number(items[index])[0]
    return True

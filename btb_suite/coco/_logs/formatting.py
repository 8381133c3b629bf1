"""Kernel parts that format numbers as Python's `%` operator does, and append to a bytearray.

They call CPython's stable C API, so only a kernel that holds the GIL may use them.
"""

import math
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from btb_suite._jit.kernel import inline
from btb_suite._jit.simd import offset_pointer, prevent_unrolling

type Text = Annotated[NDArray[np.uint8], np.dtype(np.uint8)]  # a pointer to ASCII characters

_TEXT = types.CPointer(types.uint8)
_resize_bytearray = types.ExternalFunction("PyByteArray_Resize", types.intc(types.intp, types.intp))
_get_bytearray_size = types.ExternalFunction("PyByteArray_Size", types.intp(types.intp))
_get_bytearray_data = types.ExternalFunction("PyByteArray_AsString", _TEXT(types.intp))
_format_double = types.ExternalFunction(
    "PyOS_double_to_string",
    types.intp(types.float64, types.int8, types.intc, types.intc, types.intp),
)
_copy_string = types.ExternalFunction("strcpy", _TEXT(_TEXT, types.intp))
_free_memory = types.ExternalFunction("PyMem_Free", types.void(types.intp))
_ALWAYS_SIGN = 1  # Py_DTSF_SIGN

SPACE, NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E = b" \n+-.0e"

# With at most this precision, the two roundings of a scaled value total less than 0.003.
_MAX_FAST_PRECISION = 12
_MAX_POWER = 99 + _MAX_FAST_PRECISION
_POWERS_OF_TEN = np.array([float(f"1e{k}") for k in range(-_MAX_POWER, _MAX_POWER + 1)])


@inline
def _write_digits(out: Text, value: int, digit_count: int) -> None:
    remainder = np.uint64(value)
    while digit_count:
        digit_count = prevent_unrolling(digit_count - 1)
        out[digit_count] = np.uint64(_ZERO) + remainder % np.uint64(10)
        remainder //= np.uint64(10)


@inline
def write_integer(out: Text, value: int) -> int:
    """Write the non-negative `value` as "%d" does. Return the number of characters."""
    length = 1
    while value >= _POWERS_OF_TEN[_MAX_POWER + length]:
        length += 1
    _write_digits(out, value, length)
    return length


@inline
def write_float(out: Text, value: float, precision: int) -> int:
    """Write `value` as "%+5.{precision}e" does, for a positive `precision`. Return the length."""
    magnitude = abs(value)
    if 1e-98 < magnitude < 1e98 and precision <= _MAX_FAST_PRECISION:
        exponent = math.floor(math.log10(magnitude))
        scaled = magnitude * _POWERS_OF_TEN[_MAX_POWER + precision - exponent]
        digits, min_digits = int(scaled + 0.5), _POWERS_OF_TEN[_MAX_POWER + precision]
        # Near a tie or a power of ten, only exact arithmetic can decide the digits.
        if abs(scaled - digits) < 0.495 and min_digits <= scaled and digits < 10 * min_digits:
            _write_digits(offset_pointer(out, 2), digits, precision + 1)
            out[0], out[1], out[2] = _MINUS if value < 0 else _PLUS, out[2], _POINT
            out[precision + 3], out[precision + 4] = _E, _MINUS if exponent < 0 else _PLUS
            _write_digits(offset_pointer(out, precision + 5), abs(exponent), 2)
            return precision + 7
    string = _format_double(value, _E, precision, _ALWAYS_SIGN, 0)
    out[0], length = SPACE, 0 if magnitude < math.inf else 1  # only "+inf" and "+nan" need padding
    if string:
        _copy_string(offset_pointer(out, length), string)
        _free_memory(string)
        while out[length]:
            length += 1
    return length


@inline
def append_text(bytearray_id: int, text: Text, length: int) -> None:
    """Append `length` characters of `text` to the bytearray whose `id` is given."""
    size = _get_bytearray_size(bytearray_id)
    if _resize_bytearray(bytearray_id, size + length) == 0:  # otherwise MemoryError is set
        out = offset_pointer(_get_bytearray_data(bytearray_id), size)
        for index in range(length):
            out[index] = text[index]


@inline
def clear_text(bytearray_id: int) -> None:
    """Empty the bytearray whose `id` is given."""
    _resize_bytearray(bytearray_id, 0)

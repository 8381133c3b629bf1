"""The exponential and the logarithm in double precision, within 1 ulp.

The C library's results differ between platforms. These functions use only +, -, * and / in a fixed
order, so they are bit-identical everywhere. Changing them changes every shaped instance.
"""

import math

import numpy as np

from btb_suite._jit.kernel import inline
from btb_suite._jit.simd import reinterpret_bits

# ln 2 as a sum. The high part has 32 significant bits, so its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_INVERSE_LN2 = float.fromhex("0x1.71547652b82fep+0")
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_MIN_NORMAL = float.fromhex("0x1p-1022")
_ROUNDING_SHIFT = float(3 << 51)  # adding and subtracting it rounds to an integer

# Taylor coefficients, highest order first: of (exp(r) - 1 - r) / r^2 in r, and of
# (2 artanh(s) - 2 s) / s^3 in s^2.
_EXP_COEFFICIENTS = np.array([1 / math.factorial(order) for order in range(13, 1, -1)])
_LOG_COEFFICIENTS = np.array([2 / order for order in range(23, 1, -2)])


@inline
def _compute_power_of_two(exponent: int) -> float:
    return reinterpret_bits((exponent + _EXPONENT_BIAS) << _MANTISSA_BITS, np.float64)


@inline
def compute_exp(x: float) -> float:
    """Return e^x as 2^k e^r, where |r| <= ln(2) / 2."""
    if not -746 < x < 710:
        return 0.0 if x < 0 else x * math.inf
    k = (x * _INVERSE_LN2 + _ROUNDING_SHIFT) - _ROUNDING_SHIFT
    high, low = x - k * _LN2_HIGH, k * _LN2_LOW
    r = high - low
    series = 0.0
    for index in range(_EXP_COEFFICIENTS.size):
        series = series * r + _EXP_COEFFICIENTS[index]
    mantissa = 1 + (high + (r * r * series - low))
    half = int(k) >> 1  # 2^k itself may not be a normal number
    return mantissa * _compute_power_of_two(half) * _compute_power_of_two(int(k) - half)


@inline
def compute_log(x: float) -> float:
    """Return ln x as k ln 2 + ln(1 + f), where sqrt(1/2) <= 1 + f < sqrt(2)."""
    if not 0 < x < math.inf:
        if x == 0:
            return -math.inf
        return x if x > 0 else math.nan
    shift = 64 if x < _MIN_NORMAL else 0
    bits = reinterpret_bits(x * _compute_power_of_two(shift), np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    f = reinterpret_bits(bits - (exponent << _MANTISSA_BITS), np.float64) - 1
    k = exponent - shift
    # ln(1 + f) = 2 artanh(s). Substituting 2 s = f - f^2 / 2 + s f^2 / 2 makes the largest term,
    # f, exact.
    s = f / (2 + f)
    series = 0.0
    for index in range(_LOG_COEFFICIENTS.size):
        series = (series + _LOG_COEFFICIENTS[index]) * (s * s)
    half_square = 0.5 * f * f
    correction = half_square - (s * (half_square + series) + k * _LN2_LOW)
    return k * _LN2_HIGH + (f - correction)

"""Seeded random streams that are bit-identical on every machine and in every release.

A stream is 16 xoshiro128++ generators (Blackman and Vigna), one in each lane. Distributions use
only + - * / and square roots. Changing anything here changes every instance and every seeded run.
"""

import math

import numpy as np
from numpy.typing import NDArray

from btb_suite._jit.kernel import Kernel, Subroutine, Vector, inline
from btb_suite._jit.math import compute_log
from btb_suite._jit.simd import (
    LANES,
    Lanes,
    allocate_stack,
    broadcast_scalar,
    convert_lanes,
    get_data_pointer,
    get_padded_length,
    load_lanes,
    offset_pointer,
    reinterpret_bits,
    select_lanes,
    square_root,
    store_lanes,
)
from btb_suite._jit.struct import Doubles, Words
from btb_suite._jit.vectors import add_scaled, compute_dot, scale_vector

STREAM_SIZE = 4 * LANES  # words of state
DIRECTION_BATCH_SIZE = 16  # directions drawn at a time

# The first key of a stream is its purpose, so that streams for different purposes are independent.
RAFT_STREAM = 1
RANGES_STREAM = 2
OPTIMISER_STREAM = 3
NOISE_STREAM = 4
SHAPE_RANGES_STREAM = 5
AXIS_ORDER_STREAM = 6
ROTATION_STREAM = 7
OFFSET_STREAM = 8
SAMPLING_STREAM = 9


@inline
def _mix_bits(word: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def seed_stream(stream: Words, purpose: int, seed: int, instance: int, n: int, region: int) -> None:
    """Set `stream` to the start of the sequence that the other arguments identify."""
    key = np.uint64(0)
    for part in (purpose, seed, instance, n, region):
        key = _mix_bits(key ^ np.uint64(part))
    for i in range(STREAM_SIZE):
        key = _mix_bits(key)
        stream[i] = np.uint32(key >> np.uint64(32))


@inline
def draw_words(stream: Words) -> Lanes:
    """Return 16 uniform 32-bit words."""
    a, b = load_lanes(stream, 0), load_lanes(stream, LANES)
    c, d = load_lanes(stream, 2 * LANES) ^ a, load_lanes(stream, 3 * LANES)
    result = a + d
    d = d ^ b
    store_lanes(stream, 0, a ^ d)
    store_lanes(stream, LANES, b ^ c)
    store_lanes(stream, 2 * LANES, c ^ (b << 9))
    store_lanes(stream, 3 * LANES, (d << 11) | (d >> 21))
    return ((result << 7) | (result >> 25)) + a


@inline
def scale_word(word: np.uint32, count: int) -> int:
    """Map `word` to an integer in [0, `count`), each with probability 1 / `count` +- 2^-32."""
    return (np.int64(word) * count) >> 32  # type: ignore[return-value]


@inline
def draw_shuffle_index(stream: Words, words: Words, step: int) -> int:
    """Return an integer in [0, `step`] for that step of a Fisher-Yates shuffle.

    Steps count from 0. `words` is a buffer of 16 words that persists between them.
    """
    if step & (LANES - 1) == 0:
        store_lanes(words, 0, draw_words(stream))
    return scale_word(words[step & (LANES - 1)], step + 1)


@inline
def draw_uniforms(stream: Words) -> Lanes:
    """Return 16 doubles, uniform on a grid of 2^32 points strictly between 0 and 1."""
    return convert_lanes(draw_words(stream), np.float64) * 2.0**-32 + (0.5 + 2.0**-33)


@inline
def _compute_single_log(u: Lanes) -> Lanes:
    """ln u in single precision: u = m 2^e with m near 1, and ln m = 2 artanh((m - 1) / (m + 1))."""
    root_half = 0x3F3504F3  # the bits of sqrt(1/2)
    bits = reinterpret_bits(u, np.uint32) - root_half
    e = convert_lanes(bits & 0xFF800000, np.float32) * 2.0**-23
    m = reinterpret_bits((bits & 0x007FFFFF) + root_half, np.float32)
    s = (m - 1) / (m + 1)
    q = s * s
    return e * 0.6931471805599453 + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9)))))


@inline
def draw_normals(stream: Words) -> tuple[Lanes, Lanes]:
    """Return two vectors of single-precision standard normals, by the Box-Muller transform."""
    first = draw_words(stream)
    u = (convert_lanes(first >> 1, np.float32) + 0.5) * (2.0**-31 - 2.0**-55)
    radius = square_root(-2 * _compute_single_log(u))
    # The Taylor series cover [-pi/2, pi/2]. The unused bit of `first` gives the cosine's sign.
    angle = convert_lanes(draw_words(stream), np.float32) * (math.pi * 2.0**-32)
    q = angle * angle
    sine = 1 / 120 - q * (1 / 5040 - q * (1 / 362880 - q * (1 / 39916800)))
    sine = angle * (1 - q * (1 / 6 - q * sine))
    cosine = 1 / 720 - q * (1 / 40320 - q * (1 / 3628800 - q * (1 / 479001600)))
    cosine = 1 - q * (1 / 2 - q * (1 / 24 - q * cosine))
    cosine = reinterpret_bits(reinterpret_bits(cosine, np.uint32) ^ (first << 31), np.float32)
    return convert_lanes(radius * cosine, np.float64), convert_lanes(radius * sine, np.float64)


@Subroutine
def draw_directions(stream: Words, out: Doubles, count: int, n: int, width: int) -> None:
    """Fill an even `count` of rows with uniform unit vectors in `n` dimensions."""
    d = 0
    while d < count * width:
        first, second = draw_normals(stream)
        store_lanes(out, d, first)
        store_lanes(out, d + LANES, second)
        d += 2 * LANES
    # The padding is subtracted: selecting zeros would emit a masked store, which is slow on AVX2.
    last, zeros = width - LANES, broadcast_scalar(0.0)
    used_lanes = (1 << (n - last)) - 1
    factors = allocate_stack(LANES, np.float64)  # of 16 rows, which share a root and a division
    store_lanes(factors, 0, broadcast_scalar(1.0))
    for start in range(0, count, LANES):
        rows = offset_pointer(out, start * width)
        size = LANES if count - start > LANES else count - start
        for i in range(size):
            row = offset_pointer(rows, i * width)
            tail = load_lanes(row, last)
            store_lanes(row, last, tail - select_lanes(used_lanes, zeros, tail))
            factors[i] = compute_dot(row, row, width)
        store_lanes(factors, 0, 1 / square_root(load_lanes(factors, 0)))
        for i in range(size):
            scale_vector(offset_pointer(rows, i * width), factors[i], width)


@inline
def draw_orthonormal_rows(stream: Words, out: Doubles, count: int, n: int, width: int) -> None:
    """Draw the first `count` rows of a uniform orthogonal matrix, by the Gram-Schmidt process.

    `out` needs room for an even number of rows.
    """
    draw_directions(stream, out, count + (count & 1), n, width)
    for i in range(count):
        row = offset_pointer(out, i * width)
        for _ in range(2):  # the second pass removes the rounding errors of the first
            for j in range(i):
                earlier_row = offset_pointer(out, j * width)
                add_scaled(row, row, -compute_dot(row, earlier_row, width), earlier_row, width)
            scale_vector(row, 1 / math.sqrt(compute_dot(row, row, width)), width)


@inline
def draw_indexed_normal(seed: int, index: int) -> float:
    """Return a double-precision standard normal that depends only on `seed` and `index`.

    This is Marsaglia's polar method on a chain of SplitMix64 hashes.
    """
    key = _mix_bits(_mix_bits(np.uint64(NOISE_STREAM)) ^ np.uint64(seed)) ^ np.uint64(index)
    while True:
        key = _mix_bits(key)
        u = np.int64(key) * 2.0**-63
        key = _mix_bits(key)
        v = np.int64(key) * 2.0**-63
        square = float(u * u + v * v)
        if 0 < square < 1:
            return float(u * math.sqrt(-2 * compute_log(square) / square))


def draw_in_bounds(
    bounds: NDArray[np.float64], purpose: int, seed: int, instance: int, n: int
) -> NDArray[np.float64]:
    """Draw a uniform value for each (low, high) pair on the last axis of `bounds`.

    Every pair consumes one draw, so changing one range does not affect the others.
    """
    lows, highs = bounds[..., 0], bounds[..., 1]
    uniforms = draw_uniform_array(lows.size, purpose, seed, instance, n)
    return lows + (highs - lows) * uniforms.reshape(lows.shape)


def draw_uniform_array(
    count: int, purpose: int, seed: int, instance: int, n: int
) -> NDArray[np.float64]:
    """Return the first `count` uniforms of the stream that the other arguments identify."""
    uniforms = np.empty(get_padded_length(count))
    _fill_uniforms(uniforms, purpose, seed, instance, n)
    return uniforms[:count]


@Kernel
def _fill_uniforms(out: Vector, purpose: int, seed: int, instance: int, n: int) -> None:
    stream = allocate_stack(STREAM_SIZE, np.uint32)
    seed_stream(stream, purpose, seed, instance, n, 0)
    for start in range(0, out.size, LANES):
        store_lanes(get_data_pointer(out), start, draw_uniforms(stream))

import numpy as np
import pytest
from scipy import stats

from btb_suite._jit import random
from btb_suite._jit.kernel import Kernel, Vector
from btb_suite._jit.simd import get_data_pointer, get_padded_length, store_lanes
from btb_suite._jit.struct import Struct, Words, struct


@struct
class Source(Struct):
    stream: Words
    words: Words


@Kernel
def fill_source(source: Source, seed: int, count: int, normals: Vector):
    random.seed_stream(source.stream, 9, seed, 0, 0, 0)
    for i in range(0, count, 16):
        store_lanes(source.words, i, random.draw_words(source.stream))
    for i in range(0, normals.size, 32):
        first, second = random.draw_normals(source.stream)
        store_lanes(get_data_pointer(normals), i, first)
        store_lanes(get_data_pointer(normals), i + 16, second)


@Kernel
def fill_directions(source: Source, count: int, n: int, out: Vector):
    random.draw_directions(source.stream, get_data_pointer(out), count, n, out.size // count)


def draw_from_stream(seed, words=0, normals=0):
    source, out = Source(), np.empty(normals)
    source.allocate(stream=random.STREAM_SIZE, words=words)
    fill_source(source, seed, words, out)
    return source, out


def test_each_lane_is_xoshiro128_plus_plus():
    def rotate_left(x, k):
        return (x << k) | (x >> (32 - k))

    state = draw_from_stream(5)[0].stream.reshape(4, 16)
    for row in draw_from_stream(5, words=1600)[0].words.reshape(-1, 16):
        assert (row == rotate_left(state[0] + state[3], 7) + state[0]).all()
        shifted = state[1] << 9
        for i, j in (2, 0), (3, 1), (1, 2), (0, 3):
            state[i] ^= state[j]
        state[2] ^= shifted
        state[3] = rotate_left(state[3], 11)


def test_normals_match_box_muller_to_single_precision():
    first, second = (
        draw_from_stream(1, words=320_000)[0].words.reshape(-1, 2, 16).transpose(1, 0, 2)
    )
    cosines, sines = draw_from_stream(1, normals=320_000)[1].reshape(-1, 2, 16).transpose(1, 0, 2)
    square = -2 * np.log(((first >> 1) + 0.5) / 2**31)
    angle = second.view(np.int32) * np.pi / 2**32
    radius = np.hypot(cosines, sines)
    np.testing.assert_allclose(radius**2, square, rtol=1e-6, atol=5e-7)
    np.testing.assert_allclose(sines / radius, np.sin(angle), atol=5e-7)
    np.testing.assert_allclose(cosines / radius, np.cos(angle) * (-1.0) ** (first & 1), atol=5e-7)


def test_normals_are_normal_and_independent():
    sample = draw_from_stream(2, normals=3_200_000)[1]
    assert stats.kstest(sample[:400_000], "norm").pvalue > 1e-3
    assert np.mean(abs(sample) > 4) == pytest.approx(2 * stats.norm.sf(4), rel=0.25)
    for power in 1, 2:
        correlations = np.corrcoef(sample.reshape(-1, 64).T ** power) - np.eye(64)
        assert abs(correlations).max() < 5 / np.sqrt(50_000)


@Kernel
def fill_indexed_normals(seed: int, out: Vector):
    for index in range(out.size):
        out[index] = random.draw_indexed_normal(seed, index)


def test_indexed_normals_are_normal_and_independent_across_indices_and_seeds():
    samples = np.empty((8, 50_000))
    for seed, sample in enumerate(samples):
        fill_indexed_normals(seed, sample)
    assert stats.kstest(samples.ravel(), "norm").pvalue > 1e-3
    assert len(np.unique(samples)) == samples.size
    for power in 1, 2:
        lagged = np.vstack([samples[:, 1:], samples[:, :-1]]) ** power
        assert abs(np.corrcoef(lagged) - np.eye(16)).max() < 5 / np.sqrt(50_000)


@pytest.mark.parametrize("count", [2, 16, 38])
@pytest.mark.parametrize("n", [2, 16, 30])
def test_directions_are_normalised_normals_with_zero_padding(count, n):
    rows = np.empty((count, get_padded_length(n)))
    fill_directions(draw_from_stream(1)[0], count, n, rows.ravel())
    normals = draw_from_stream(1, normals=rows.size)[1].reshape(rows.shape)[:, :n]
    expected = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    np.testing.assert_allclose(rows[:, :n], expected, rtol=1e-15)
    assert not rows[:, n:].view(np.uint64).any()

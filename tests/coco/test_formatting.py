import numpy as np
import pytest

from btb_suite._jit.kernel import Kernel, Vector
from btb_suite._jit.simd import allocate_stack
from btb_suite.coco._logs.formatting import NEWLINE, append_text, write_float, write_integer


@Kernel
def format_values(bytearray_id: int, values: Vector, precision: int) -> None:
    """Append each value and a newline. A `precision` of 0 formats integers."""
    text = allocate_stack(64, np.uint8)
    for index in range(values.size):
        if precision:
            length = write_float(text, values[index], precision)
        else:
            length = write_integer(text, int(values[index]))
        text[length] = NEWLINE
        append_text(bytearray_id, text, length + 1)


def format_in_kernel(values, precision):
    buffer = bytearray()
    format_values(id(buffer), values, precision)
    return buffer.decode().splitlines()


@pytest.mark.parametrize("precision", [1, 4, 9, 12, 13, 32])
def test_floats_equal_pythons(precision):
    rng, count = np.random.default_rng(precision), 5000
    mantissas = rng.integers(10 ** min(precision, 15), 10 ** min(precision + 1, 16), count)
    exponents = rng.integers(-110, 100, count)
    ties = [float(f"{m}.5e{e}") for m, e in zip(mantissas, exponents, strict=True)]
    carries = [float(f"9.{'9' * precision}{d}e{e}") for d in (4, 5, 6) for e in range(-101, 102)]
    edges = np.array([*ties, *carries, *(float(f"1e{e}") for e in range(-323, 309))])
    values = np.concatenate(
        [
            edges,
            np.nextafter(edges, 0),
            -np.nextafter(edges, np.inf),
            rng.normal(size=count) * 10.0**exponents,
            np.arange(-2000, 2000) / 64,  # exact ties
            [-0.0, np.inf, -np.inf, np.nan, 5e-324],
        ]
    )
    expected = [f"{value:+5.{precision}e}" for value in values.tolist()]
    assert format_in_kernel(values, precision) == expected


def test_integers_equal_pythons():
    values = [10**exponent + offset for exponent in range(15) for offset in (-1, 0, 1)]
    assert format_in_kernel(np.array(values, float), 0) == list(map(str, values))

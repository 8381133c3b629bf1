"""Random indices that are the same in every NumPy release."""

import numpy as np
from numpy.typing import NDArray


def draw_indices(bit_generator: np.random.PCG64, upper_bound: int, count: int) -> NDArray[np.int64]:
    """Return `count` uniform integers below `upper_bound`. NumPy fixes only the raw stream."""
    return ((bit_generator.random_raw(count) >> 32) * upper_bound >> 32).view(np.int64)

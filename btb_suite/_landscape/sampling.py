"""Uniform random points in the box or in a ball, bit-identical on every machine."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from btb_suite._jit import random
from btb_suite._jit.kernel import Matrix, nogil_kernel
from btb_suite._jit.math import compute_exp, compute_log
from btb_suite._jit.random import STREAM_SIZE
from btb_suite._jit.simd import LANES, allocate_stack, store_lanes
from btb_suite._landscape.tree import MAX_WIDTH, Tree, get_centre

_BATCH_COORDINATE_COUNT = 2**14
_DIRECTION_PAIR_SIZE = 2 * MAX_WIDTH


def generate_batches(tree: Tree, region: int, seed: int) -> Iterator[NDArray[np.float64]]:
    """Yield batches of uniform points in `region` and its descendants, without end."""
    n, batch_size = tree.n, _BATCH_COORDINATE_COUNT // tree.n
    for batch_index in count():
        if region == 0:
            keys = random.SAMPLING_STREAM, seed, batch_index, n
            uniforms = random.draw_uniform_array(batch_size * n, *keys)
            yield (uniforms.reshape(batch_size, n) - 0.5) * tree.side
        else:
            points = np.empty((batch_size, n))
            _sample_ball(tree, region, seed, batch_index, points)
            yield points


@nogil_kernel
def _sample_ball(tree: Tree, region: int, seed: int, batch_index: int, out: Matrix) -> None:
    n, centre = tree.n, get_centre(tree, region)
    stream = allocate_stack(STREAM_SIZE, np.uint32)
    uniforms = allocate_stack(LANES, np.float64)
    directions = allocate_stack(_DIRECTION_PAIR_SIZE, np.float64)
    random.seed_stream(stream, random.SAMPLING_STREAM, seed, batch_index, n, region)
    for i in range(out.shape[0]):
        if i & 1 == 0:
            store_lanes(uniforms, 0, random.draw_uniforms(stream))
            random.draw_directions(stream, directions, 2, n, tree.width)
        distance = tree.radii[region] * compute_exp(compute_log(uniforms[i & 1]) / n)
        for d in range(n):
            out[i, d] = centre[d] + distance * directions[(i & 1) * tree.width + d]

"""The state that all bundled optimisers share."""

import math

import numpy as np

from btb_suite._classes.limits import MAX_COORDINATES
from btb_suite._jit import random
from btb_suite._jit.kernel import Kernel, inline
from btb_suite._jit.simd import (
    LANES,
    broadcast_scalar,
    get_padded_length,
    load_lanes,
    offset_pointer,
    prevent_unrolling,
    reduce_or,
    reinterpret_bits,
    select_maximum,
    select_minimum,
    store_lanes,
)
from btb_suite._jit.struct import Doubles, Integers, Struct, Words, struct
from btb_suite._jit.vectors import compute_distance, copy_vector
from btb_suite._landscape.tree import Tree, get_centre
from btb_suite._recording.evaluator import NO_TREE
from btb_suite._validation import InputError
from btb_suite.optimisers._problems import Task


@struct
class Population(Struct):
    """Individuals that take turns to propose a trial point. Points are rows padded to `width`."""

    n: int
    width: int
    size: int
    lower: Doubles
    upper: Doubles
    stream: Words
    x: Doubles  # each individual's best position
    f: Doubles  # the value at each of `x`
    hints: Integers  # the region of each individual's latest trial
    best_index: int

    trial: Doubles
    trial_index: int  # the individual that proposed `trial`
    trial_count: int
    is_pending: int  # Python is evaluating `trial`

    budget: int
    target: float
    f_opt: float
    evaluations: int
    is_over: int
    best_x: Doubles  # the first point evaluated with the value `best_f`
    best_f: float

    def __init__(self, size: int, task: Task, seed: int) -> None:
        """Draw `size` individuals uniformly in the box, and outside every ball of a landscape."""
        n, width = len(task.lower), get_padded_length(len(task.lower))
        if size * n > MAX_COORDINATES:
            raise InputError(
                f"a population must have at most {MAX_COORDINATES:,} coordinates, got {size:,} "
                f"individuals in {n:,} dimensions"
            )
        super().__init__(n, width, size, trial_index=-1, best_f=math.inf)
        self.allocate(
            lower=width,
            upper=width,
            stream=random.STREAM_SIZE,
            x=size * width,
            f=size,
            hints=size,
            trial=width,
            best_x=width,
        )
        self.lower[:n], self.upper[:n] = task.lower, task.upper
        self.f[:], self.best_x[:] = math.inf, np.nan
        # A narrowed box can lie inside a ball, where redrawing would never end.
        landscape = task.landscape if task.covers_landscape else None
        _draw_population(self, NO_TREE if landscape is None else landscape.tree, seed)


@inline
def get_position(state: Population, i: int) -> Doubles:
    return offset_pointer(state.x, i * state.width)


@inline
def get_ring_neighbour(state: Population, i: int) -> int:
    """Return the better of the two neighbours of individual `i`."""
    left = i - 1 if i > 0 else state.size - 1
    right = i + 1 if i + 1 < state.size else 0
    return right if state.f[right] < state.f[left] else left


@inline
def move_to_trial(state: Population, i: int, f: float) -> None:
    """Move individual `i` to the trial, whose value is `f`."""
    copy_vector(get_position(state, i), state.trial, state.width)
    if f < state.f[state.best_index]:
        state.best_index = i
    state.f[i] = f


@inline
def is_trial_in_box(state: Population) -> bool:
    """Return whether clipping leaves the trial unchanged. On AVX2, comparison masks are slower."""
    changes = broadcast_scalar(np.uint64(0))
    d = 0
    while d < state.width:
        y = load_lanes(state.trial, d)
        clipped = select_maximum(load_lanes(state.lower, d), y)
        clipped = select_minimum(load_lanes(state.upper, d), clipped)
        changes |= reinterpret_bits(y - clipped, np.uint64)  # +0 inside the box, and NaN for NaN
        d = prevent_unrolling(d + LANES)
    return reduce_or(changes) == 0


@inline
def _draw_position(state: Population, i: int) -> None:
    d = 0
    while d < state.width:
        lower = load_lanes(state.lower, d)
        span = load_lanes(state.upper, d) - lower
        store_lanes(get_position(state, i), d, lower + span * random.draw_uniforms(state.stream))
        d = prevent_unrolling(d + LANES)


@Kernel
def _draw_population(state: Population, tree: Tree, seed: int) -> None:
    """Draw every individual, then redraw each until it is outside the outermost balls."""
    random.seed_stream(state.stream, random.OPTIMISER_STREAM, seed, 0, 0, 0)
    for i in range(state.size):
        _draw_position(state, i)
    ball_count = tree.child_counts[0] if tree.region_count else 0
    for i in range(state.size):
        k = 0
        while k < ball_count:
            ball = tree.children[k]
            k += 1
            distance = compute_distance(get_position(state, i), get_centre(tree, ball), tree.width)
            if distance < tree.radii[ball]:
                _draw_position(state, i)
                k = 0

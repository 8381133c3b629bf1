"""L-SHADE: R. Tanabe and A. S. Fukunaga, "Improving the search performance of SHADE using linear
population size reduction", IEEE CEC 2014.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from btb_suite._jit.kernel import inline
from btb_suite._jit.random import draw_normals, draw_uniforms, draw_words, scale_word
from btb_suite._jit.simd import (
    LANES,
    load_lanes,
    offset_pointer,
    prevent_unrolling,
    select_lanes,
    store_lanes,
)
from btb_suite._jit.struct import Doubles, Integers, Words, struct
from btb_suite._jit.vectors import copy_vector
from btb_suite._validation import check_float, check_integer
from btb_suite.optimisers._base import MAX_POPULATION, define_parameter
from btb_suite.optimisers._compiled import CompiledOptimiser
from btb_suite.optimisers._de import get_coordinate_mask
from btb_suite.optimisers._driver import Driver
from btb_suite.optimisers._population import Population, get_position
from btb_suite.optimisers._problems import Task

_POPULATION_PER_DIMENSION = 18
_MIN_POPULATION = 4
_TERMINAL_CR = -1.0  # once a memory entry has this value, it keeps it and yields CR = 0


@struct
class LSHADEState(Population):
    """Individuals take turns in order of rank, so that reducing `size` drops the worst."""

    initial_size: int
    p: float
    order: Integers  # the row of `x` at each rank
    offspring: Doubles  # by rank: this generation's trials that are no worse than their parents
    offspring_f: Doubles

    archive: Doubles  # parents that an offspring has beaten
    archive_ratio: float
    archive_size: int

    memory_f: Doubles
    memory_cr: Doubles
    memory_size: int
    memory_index: int  # the entry to update next
    F: float  # of the current trial
    CR: float
    # Over this generation's successes, weighted by the improvement: the terms of the Lehmer means.
    f_sum: float
    f_square_sum: float
    cr_sum: float
    cr_square_sum: float

    words: Words  # random words, and the number not used yet
    word_count: int
    variates: Doubles  # LANES standard normal variates, then LANES standard Cauchy ones
    variate_count: int


@inline
def _draw_index(state: LSHADEState, count: int) -> int:
    if state.word_count == 0:
        store_lanes(state.words, 0, draw_words(state.stream))
        state.word_count = LANES
    state.word_count -= 1
    return scale_word(state.words[state.word_count], count)


@inline
def _draw_control_parameters(state: LSHADEState) -> None:
    """Draw CR from a normal and F from a Cauchy distribution around a random memory entry."""
    entry = _draw_index(state, state.memory_size)
    state.F = 0.0
    while not state.F > 0:
        if state.variate_count == 0:
            store_lanes(state.variates, 0, draw_normals(state.stream)[0])
            numerators, denominators = draw_normals(state.stream)
            store_lanes(state.variates, LANES, numerators / denominators)
            state.variate_count = LANES
        state.variate_count -= 1
        scale = state.memory_f[entry] + 0.1 * state.variates[LANES + state.variate_count]
        state.F = 1.0 if scale > 1 else scale
    rate = state.memory_cr[entry] + 0.1 * state.variates[state.variate_count]
    is_zero = state.memory_cr[entry] == _TERMINAL_CR or rate < 0
    state.CR = 0.0 if is_zero else 1.0 if rate > 1 else rate


@inline
def _get_ranked_position(state: LSHADEState, rank: int) -> Doubles:
    """Return an individual's position. The archive follows the population, from rank `size` on."""
    if rank < state.size:
        return get_position(state, state.order[rank])
    return offset_pointer(state.archive, (rank - state.size) * state.width)


@inline
def _propose_trial(state: LSHADEState, i: int) -> None:
    """current-to-pbest/1 mutation with an archive, midpoint repair, and binomial crossover."""
    _draw_control_parameters(state)
    elite_count = int(state.p * state.size + 0.5)
    pbest = _get_ranked_position(state, _draw_index(state, elite_count if elite_count > 2 else 2))
    r1 = _draw_index(state, state.size - 1)
    r2 = _draw_index(state, state.size + state.archive_size - 2)
    r2 += r2 >= r1
    x1 = _get_ranked_position(state, r1 + (r1 >= i))
    x2 = _get_ranked_position(state, r2 + (r2 >= i))
    parent, coordinate = _get_ranked_position(state, i), _draw_index(state, state.n)
    d = 0
    while d < state.width:
        x = load_lanes(parent, d)
        v = x + state.F * ((load_lanes(pbest, d) - x) + (load_lanes(x1, d) - load_lanes(x2, d)))
        lower, upper = load_lanes(state.lower, d), load_lanes(state.upper, d)
        v = select_lanes(v < lower, (lower + x) * 0.5, v)
        v = select_lanes(upper < v, (upper + x) * 0.5, v)
        mask = get_coordinate_mask(coordinate, d) | (draw_uniforms(state.stream) < state.CR)
        store_lanes(state.trial, d, select_lanes(mask, v, x))
        d = prevent_unrolling(d + LANES)


@inline
def _select_offspring(state: LSHADEState) -> None:
    """Replace each parent by its offspring if that is no worse, and archive the beaten ones."""
    capacity = int(state.archive_ratio * state.size + 0.5)
    for rank in range(state.size):
        row, f = state.order[rank], state.offspring_f[rank]
        if not f <= state.f[row]:
            continue
        if f < state.f[row] < math.inf and capacity > 0:
            slot = state.archive_size
            if slot < capacity:
                state.archive_size += 1
            else:
                slot = _draw_index(state, capacity)
            archived = offset_pointer(state.archive, slot * state.width)
            copy_vector(archived, get_position(state, row), state.width)
        offspring = offset_pointer(state.offspring, rank * state.width)
        copy_vector(get_position(state, row), offspring, state.width)
        state.f[row] = f


@inline
def _update_memory(state: LSHADEState) -> None:
    """Write the weighted Lehmer means of the successful F and CR to the next memory entry."""
    if 0 < state.f_square_sum < math.inf and state.f_sum + state.cr_sum < math.inf:
        entry = state.memory_index
        state.memory_f[entry] = state.f_square_sum / state.f_sum
        is_terminal = state.memory_cr[entry] == _TERMINAL_CR or state.cr_sum == 0
        state.memory_cr[entry] = _TERMINAL_CR if is_terminal else state.cr_square_sum / state.cr_sum
        state.memory_index = entry + 1 if entry + 1 < state.memory_size else 0
    state.f_sum = state.f_square_sum = state.cr_sum = state.cr_square_sum = 0.0


@inline
def _sort_by_value(state: LSHADEState) -> None:
    """Sort `order` in place by Shell's method, which needs no allocation."""
    gap = 1
    while 9 * gap < state.size:
        gap = 3 * gap + 1
    while gap > 0:
        for start in range(gap, state.size):
            row, rank = state.order[start], start
            while rank >= gap and state.f[row] < state.f[state.order[rank - gap]]:
                state.order[rank] = state.order[rank - gap]
                rank -= gap
            state.order[rank] = row
        gap //= 3


@inline
def _reduce_population(state: LSHADEState) -> None:
    """Shrink the population linearly with the evaluations used, and the archive in proportion."""
    slope = (_MIN_POPULATION - state.initial_size) / state.budget
    state.size = int(slope * state.evaluations + state.initial_size + 0.5)
    while state.archive_size > int(state.archive_ratio * state.size + 0.5):
        removed = offset_pointer(
            state.archive, _draw_index(state, state.archive_size) * state.width
        )
        state.archive_size -= 1
        last = offset_pointer(state.archive, state.archive_size * state.width)
        copy_vector(removed, last, state.width)


@inline
def _accept_trial(state: LSHADEState, i: int, f: float) -> None:
    """Keep the offspring until the generation ends, as selection is generational."""
    state.offspring_f[i] = f
    improvement = state.f[state.order[i]] - f
    if f <= state.f[state.order[i]]:
        copy_vector(offset_pointer(state.offspring, i * state.width), state.trial, state.width)
    if 0 < improvement < math.inf:
        state.f_sum += improvement * state.F
        state.f_square_sum += improvement * state.F * state.F
        state.cr_sum += improvement * state.CR
        state.cr_square_sum += improvement * state.CR * state.CR
    if i == state.size - 1:
        _select_offspring(state)
        _update_memory(state)
        _sort_by_value(state)
        if state.evaluations > state.initial_size:
            _reduce_population(state)


@dataclass(frozen=True)
class LSHADE(CompiledOptimiser):
    """L-SHADE: success-history adaptive differential evolution with a shrinking population.

    The population falls linearly to 4 over the budget. The defaults are Tanabe and Fukunaga's.

    Args:
        population: The initial number of individuals; 18 n by default.
        memory_size: The number of entries in the history of successful F and CR.
        p: The fraction of the population from which the pbest individual is drawn.
        archive_ratio: The capacity of the archive, as a multiple of the population's size.
    """

    population: int | None = define_parameter(None, check_integer, _MIN_POPULATION, MAX_POPULATION)
    memory_size: int = define_parameter(6, check_integer, 1, 10_000)
    p: float = define_parameter(0.11, check_float, 0, 1)
    archive_ratio: float = define_parameter(2.6, check_float, 0, 10)

    search_space: ClassVar = {
        "population": (10, 1000, "log"),
        "memory_size": (2, 20, "log"),
        "p": (0.05, 0.5),
        "archive_ratio": (0.0, 3.0),
    }
    _driver = Driver(LSHADEState, _propose_trial, _accept_trial)

    def _create_state(self, task: Task, seed: int) -> LSHADEState:
        size = self.population or _POPULATION_PER_DIMENSION * len(task.lower)
        state = LSHADEState(size, task, seed)
        state.initial_size, state.p = size, self.p
        state.archive_ratio, state.memory_size = self.archive_ratio, self.memory_size
        state.allocate(
            order=size,
            offspring=state.x.size,
            offspring_f=size,
            archive=math.ceil(self.archive_ratio * size) * state.width,
            memory_f=self.memory_size,
            memory_cr=self.memory_size,
            words=LANES,
            variates=2 * LANES,
        )
        state.order[:] = np.arange(size)
        state.memory_f[:] = state.memory_cr[:] = 0.5
        return state

"""Differential evolution, DE/best/1/bin: equation 4 of the paper."""

from dataclasses import dataclass
from typing import ClassVar

from btb_suite._jit.kernel import inline
from btb_suite._jit.random import draw_uniforms, draw_words, scale_word
from btb_suite._jit.simd import LANES, load_lanes, prevent_unrolling, select_lanes, store_lanes
from btb_suite._jit.struct import Words, struct
from btb_suite._validation import check_float, check_integer
from btb_suite.optimisers._base import MAX_POPULATION, define_parameter
from btb_suite.optimisers._compiled import CompiledOptimiser
from btb_suite.optimisers._driver import Driver
from btb_suite.optimisers._population import Population, get_position, move_to_trial
from btb_suite.optimisers._problems import Task


@struct
class DEState(Population):
    F: float
    CR: float
    words: Words  # random; each trial takes three
    word_count: int


@inline
def get_coordinate_mask(coordinate: int, d: int) -> int:
    """Return the lane mask of `coordinate` in the lanes from `d` on, or 0 if it is not there."""
    return (coordinate & -LANES == d) << (coordinate & (LANES - 1))


@inline
def _draw_indices(state: DEState, i: int) -> tuple[int, int, int]:
    """Return individuals j and k, with `i`, j and k distinct, and a coordinate r."""
    if state.word_count < 3:
        store_lanes(state.words, 0, draw_words(state.stream))
        state.word_count = LANES
    state.word_count -= 3
    j = scale_word(state.words[state.word_count], state.size - 1)
    k = scale_word(state.words[state.word_count + 1], state.size - 2)
    k += k >= j
    return j + (j >= i), k + (k >= i), scale_word(state.words[state.word_count + 2], state.n)


@inline
def _propose_trial(state: DEState, i: int) -> None:
    j, k, r = _draw_indices(state, i)
    g, xi = get_position(state, state.best_index), get_position(state, i)
    xj, xk = get_position(state, j), get_position(state, k)
    d = 0
    while d < state.width:
        crossover_mask = get_coordinate_mask(r, d)
        if state.CR > 0:
            crossover_mask |= draw_uniforms(state.stream) < state.CR
        mutant = load_lanes(g, d) + state.F * (load_lanes(xj, d) - load_lanes(xk, d))
        store_lanes(state.trial, d, select_lanes(crossover_mask, mutant, load_lanes(xi, d)))
        d = prevent_unrolling(d + LANES)


@inline
def _accept_trial(state: DEState, i: int, f: float) -> None:
    if f <= state.f[i]:
        move_to_trial(state, i, f)


@dataclass(frozen=True)
class DE(CompiledOptimiser):
    """Differential evolution, DE/best/1/bin.

    Args:
        population: The number of individuals.
        F: The differential weight.
        CR: The crossover rate. With the paper's 0, a trial changes one coordinate.
    """

    population: int = define_parameter(50, check_integer, 3, MAX_POPULATION)
    F: float = define_parameter(0.8, check_float, 0, 100)
    CR: float = define_parameter(0.0, check_float, 0, 1)

    search_space: ClassVar = {"population": (5, 500, "log"), "F": (0.1, 1.5), "CR": (0.0, 1.0)}
    _driver = Driver(DEState, _propose_trial, _accept_trial)

    def _create_state(self, task: Task, seed: int) -> DEState:
        state = DEState(self.population, task, seed)
        state.F, state.CR = self.F, self.CR
        state.allocate(words=LANES)
        return state

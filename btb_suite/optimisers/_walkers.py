"""The downhill walker and the swarm walker: Algorithms 1 and 2 of the paper."""

from dataclasses import dataclass
from typing import ClassVar

from btb_suite._jit.kernel import inline
from btb_suite._jit.random import DIRECTION_BATCH_SIZE, draw_directions
from btb_suite._jit.simd import LANES, load_lanes, offset_pointer, prevent_unrolling, store_lanes
from btb_suite._jit.struct import Doubles, Integers, struct
from btb_suite._validation import check_float, check_integer
from btb_suite.optimisers._base import MAX_POPULATION, define_parameter
from btb_suite.optimisers._compiled import CompiledOptimiser
from btb_suite.optimisers._driver import Driver
from btb_suite.optimisers._population import (
    Population,
    get_position,
    get_ring_neighbour,
    move_to_trial,
)
from btb_suite.optimisers._problems import Task


@struct
class WalkerState(Population):
    reduction: float
    tries: int
    influence: float
    steps: Doubles
    attempts: Integers
    directions: Doubles  # a batch of random unit vectors
    direction_count: int  # those not used yet


@inline
def _draw_direction(state: WalkerState) -> Doubles:
    if state.direction_count == 0:
        draw_directions(state.stream, state.directions, DIRECTION_BATCH_SIZE, state.n, state.width)
        state.direction_count = DIRECTION_BATCH_SIZE
    state.direction_count -= 1
    return offset_pointer(state.directions, state.direction_count * state.width)


@inline
def _propose_trial(state: WalkerState, w: int) -> None:
    """Algorithm 2, up to the trial y. A single walker is its own neighbour, as in Algorithm 1."""
    state.attempts[w] += 1
    if state.attempts[w] > state.tries:
        state.steps[w] *= state.reduction
        state.attempts[w] = 0
    x, p = get_position(state, w), get_position(state, get_ring_neighbour(state, w))
    direction, y = _draw_direction(state), state.trial
    step, influence = state.steps[w], state.influence
    d = 0
    while d < state.width:
        centre = load_lanes(x, d) + influence * (load_lanes(p, d) - load_lanes(x, d))
        store_lanes(y, d, centre + step * load_lanes(direction, d))
        d = prevent_unrolling(d + LANES)


@inline
def _accept_trial(state: WalkerState, w: int, f: float) -> None:
    if f <= state.f[w]:
        move_to_trial(state, w, f)
        state.attempts[w] = 0


_DRIVER = Driver(WalkerState, _propose_trial, _accept_trial)
_STEP_SPACE = {"step": (0.01, 1, "log"), "reduction": (0.1, 0.99), "tries": (1, 200, "log")}


@dataclass(frozen=True)
class SW(CompiledOptimiser):
    """The swarm walker: downhill walkers on a ring, each attracted to its better neighbour.

    Args:
        walkers: The number of walkers.
        step: The initial step length, as a fraction of the box's longest side.
        reduction: The factor applied to a walker's step after `tries` consecutive failures.
        tries: The number of consecutive failures that reduces the step.
        influence: The paper's NI: the fraction of the way to the neighbour at which trials are
            centred.
    """

    walkers: int = define_parameter(100, check_integer, 1, MAX_POPULATION)
    step: float = define_parameter(0.2, check_float, 1e-100, 100)
    reduction: float = define_parameter(0.5, check_float, 1e-100, 1)
    tries: int = define_parameter(10, check_integer, 1, 10**9)
    influence: float = define_parameter(0.25, check_float, 0, 1)

    search_space: ClassVar = {"walkers": (2, 500, "log"), **_STEP_SPACE, "influence": (0.0, 1.0)}
    _driver = _DRIVER

    def _create_state(self, task: Task, seed: int) -> WalkerState:
        state = WalkerState(self.walkers, task, seed)
        state.reduction, state.tries, state.influence = self.reduction, self.tries, self.influence
        state.allocate(
            steps=state.size, attempts=state.size, directions=DIRECTION_BATCH_SIZE * state.width
        )
        state.steps[:] = self.step * (task.upper - task.lower).max()
        return state


@dataclass(frozen=True)
class DHW(CompiledOptimiser):
    """The downhill walker: it tries points on a sphere around it, and moves if one is no worse.

    Args:
        step: The initial step length, as a fraction of the box's longest side.
        reduction: The factor applied to the step after `tries` consecutive failures.
        tries: The number of consecutive failures that reduces the step.
    """

    step: float = define_parameter(0.2, check_float, 1e-100, 100)
    reduction: float = define_parameter(0.5, check_float, 1e-100, 1)
    tries: int = define_parameter(10, check_integer, 1, 10**9)

    search_space = _STEP_SPACE
    _driver = _DRIVER

    def _create_state(self, task: Task, seed: int) -> WalkerState:
        return SW(1, self.step, self.reduction, self.tries)._create_state(task, seed)

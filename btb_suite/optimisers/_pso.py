"""Particle swarm optimisation: equation 3 of the paper."""

from dataclasses import dataclass
from typing import ClassVar

from btb_suite._jit.kernel import inline
from btb_suite._jit.random import draw_uniforms
from btb_suite._jit.simd import LANES, load_lanes, offset_pointer, prevent_unrolling, store_lanes
from btb_suite._jit.struct import Doubles, struct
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

# Adding and subtracting this leaves any velocity above 1e-230 unchanged, and flushes a decaying one
# to zero before it becomes subnormal, which is many times slower on some processors.
_FLUSH_OFFSET = 1e-250


@struct
class PSOState(Population):
    """The inherited `x` holds each particle's best position."""

    is_ring: int
    w: float
    c1: float
    c2: float
    positions: Doubles
    velocities: Doubles


@inline
def _propose_trial(state: PSOState, i: int) -> None:
    p = get_position(state, i)
    n = get_position(state, get_ring_neighbour(state, i) if state.is_ring else state.best_index)
    position = offset_pointer(state.positions, i * state.width)
    velocity = offset_pointer(state.velocities, i * state.width)
    w, c1, c2, stream, y = state.w, state.c1, state.c2, state.stream, state.trial
    d = 0
    while d < state.width:
        x, u1, u2 = load_lanes(position, d), draw_uniforms(stream), draw_uniforms(stream)
        v = (
            w * load_lanes(velocity, d)
            + c1 * u1 * (load_lanes(n, d) - x)
            + c2 * u2 * (load_lanes(p, d) - x)
        )
        store_lanes(velocity, d, v + _FLUSH_OFFSET - _FLUSH_OFFSET)
        store_lanes(position, d, x + v)
        store_lanes(y, d, x + v)
        d = prevent_unrolling(d + LANES)


@inline
def _accept_trial(state: PSOState, i: int, f: float) -> None:
    if f < state.f[i]:
        move_to_trial(state, i, f)


@dataclass(frozen=True)
class _PSO(CompiledOptimiser):
    particles: int = define_parameter(100, check_integer, 1, MAX_POPULATION)
    w: float = define_parameter(0.729844, check_float, -10, 10)
    c1: float = define_parameter(1.49618, check_float, 0, 100)
    c2: float = define_parameter(1.49618, check_float, 0, 100)

    search_space: ClassVar = {
        "particles": (5, 500, "log"),
        "w": (0, 0.95),
        "c1": (0.1, 2.5),
        "c2": (0.1, 2.5),
    }
    _is_ring: ClassVar[bool]
    _driver = Driver(PSOState, _propose_trial, _accept_trial)

    def _create_state(self, task: Task, seed: int) -> PSOState:
        state = PSOState(self.particles, task, seed)
        state.is_ring, state.w, state.c1, state.c2 = self._is_ring, self.w, self.c1, self.c2
        state.allocate(positions=state.x.size, velocities=state.x.size)
        state.positions[:] = state.x
        return state


class LPSO(_PSO):
    """Particle swarm on a ring: each particle follows the better of its two neighbours.

    Args:
        particles: The number of particles.
        w: The inertia weight.
        c1: The acceleration towards the neighbour's best position.
        c2: The acceleration towards the particle's own best position.
    """

    _is_ring = True


class GPSO(_PSO):
    """Particle swarm in which each particle follows the best of all.

    Args:
        particles: The number of particles.
        w: The inertia weight.
        c1: The acceleration towards the swarm's best position.
        c2: The acceleration towards the particle's own best position.
    """

    _is_ring = False

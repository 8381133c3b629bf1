"""Time for each evaluation at n = 30, optimiser included, beside a peer in the same run.

pygmo and minionpy have no build for Python 3.15, so this needs 3.14.
"""

import itertools
import time

import minionpy
import numpy as np
import pygmo
from modcma import c_maes
from timing import format_duration, print_header, print_row

import btb_suite as btb
from btb_suite.optimisers._registry import PAPER_OPTIMISERS
from btb_suite.optimisers.adapters import RestartCMA

N = 30
BUDGET = 5_000 * N
FUNCTIONS = "F1", "F2", "F3", "F4", "F5"
RUN_OPTIONS = {"workers": 1, "quiet": True}


def measure_pair(ours, peer, rounds=2):
    """Return the least CPU time for each evaluation of two callables that return their count."""
    best_times = [np.inf, np.inf]
    for _, (index, candidate) in itertools.product(range(rounds), enumerate([ours, peer])):
        start = time.process_time()
        evaluations = candidate()
        best_times[index] = min(best_times[index], (time.process_time() - start) / evaluations)
    return best_times


def print_result(path, peer_name, times):
    ours, peer = times
    print_row(path, format_duration(ours), peer_name, format_duration(peer), f"{ours / peer:.3f}")


def print_slowest(path, peer_name, times_by_case):
    case = max(times_by_case, key=lambda name: np.divide(*times_by_case[name]))
    print_result(f"{path} (slowest: {case})", peer_name, times_by_case[case])


def run_ring_pso(problem=None, budget=50_000):
    method = pygmo.pso(budget // 100 - 1, neighb_type=2, neighb_param=2, seed=1)
    pygmo.algorithm(method).evolve(pygmo.population(problem or pygmo.rosenbrock(N), 100, seed=1))
    return budget


def measure_paper_cells():
    """Whole calls of `btb.run`, so the times include instances, storage and the table."""
    times = {}
    for name, function in itertools.product(PAPER_OPTIMISERS, FUNCTIONS):

        def run_cell(name=name, function=function):
            return btb.run(name, function, N, runs=10, **RUN_OPTIONS).runs.evaluations.sum()

        times[f"{name} on {function}"] = measure_pair(run_cell, run_ring_pso)
    mean_times = np.mean(list(times.values()), axis=0)
    print_result("The paper's 25 cells in `btb.run` (mean)", "pygmo ring PSO", mean_times)
    print_slowest("The paper's 25 cells in `btb.run`", "pygmo ring PSO", times)


def measure_direct_calls():
    times = {}
    for name in PAPER_OPTIMISERS:

        def call_optimiser(name=name):
            return getattr(btb, name)()(btb.problem("F3", 1, N), seed=1).evaluations

        times[name] = measure_pair(call_optimiser, run_ring_pso)
    print_slowest("A bundled optimiser called on `btb.problem`", "pygmo ring PSO", times)


def measure_fdc():
    def run_study():
        btb.fdc("LPSO", "F3", N, budgets=BUDGET, runs=5, **RUN_OPTIONS)
        return 5 * BUDGET

    print_result("`btb.fdc` with LPSO", "pygmo ring PSO", measure_pair(run_study, run_ring_pso))


class Sphere:
    """A Python function with the interfaces of both COCO and pygmo."""

    lower_bounds, upper_bounds = np.full(N, -5.0), np.full(N, 5.0)
    number_of_objectives, number_of_constraints, number_of_integer_variables = 1, 0, 0

    def __call__(self, x):
        return x @ x

    def fitness(self, x):
        return [x @ x]

    def get_bounds(self):
        return self.lower_bounds, self.upper_bounds


def measure_python_function():
    times = {
        name: measure_pair(
            lambda name=name: getattr(btb, name)()(Sphere(), 20_000, seed=1).evaluations,
            lambda: run_ring_pso(Sphere(), 5_000),
        )
        for name in PAPER_OPTIMISERS
    }
    print_slowest("A bundled optimiser on a Python function", "pygmo ring PSO, the same", times)


def measure_lshade():
    land = btb.landscape("F3", 1, N)

    def run_ours():
        return btb.run("LSHADE", "F3", N, runs=10, **RUN_OPTIONS).runs.evaluations.sum()

    def run_minionpy():
        bounds, options = [(-50, 50)] * N, {"population_size": 18 * N, "x_tol": 0.0}
        peer = minionpy.LSHADE(
            lambda points: land(points).tolist(), bounds, maxevals=BUDGET, seed=1, options=options
        )
        return peer.optimize().nfev

    print_result("L-SHADE in `btb.run`", "minionpy's", measure_pair(run_ours, run_minionpy))


def measure_modcma():
    """Both sides spend the whole budget on the same three instances."""

    def run_adapter():
        results = btb.run(RestartCMA(), "F3", N, runs=3, target=0, **RUN_OPTIONS)
        return results.runs.evaluations.sum()

    def run_library(instance):
        land = btb.landscape("F3", instance, N)
        modules = c_maes.Modules()
        modules.active = True
        modules.restart_strategy = c_maes.options.RestartStrategy.RESTART
        modules.center_placement = c_maes.options.CenterPlacement.UNIFORM
        modules.bound_correction = c_maes.options.CorrectionMethod.MIRROR
        settings = c_maes.Settings(
            N, modules, budget=BUDGET, sigma0=20, lb=land.lower, ub=land.upper, seed=instance
        )
        strategy = c_maes.ModularCMAES(settings)
        criteria = strategy.p.criteria.items
        del criteria[[type(item) for item in criteria].index(c_maes.restart.TolX)]
        strategy.run(land, vectorized=True)
        return strategy.p.stats.evaluations

    times = measure_pair(run_adapter, lambda: sum(map(run_library, (1, 2, 3))))
    print_result("`restart-cma` in `btb.run`", "modcma on `land(X)`", times)


if __name__ == "__main__":
    print_header("Path", "Time", "Peer", "Peer's time", "Ratio")
    measure_paper_cells()
    measure_direct_calls()
    measure_fdc()
    measure_python_function()
    measure_lshade()
    measure_modcma()

import ast
import copy
import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import cocoex
import ioh
import numpy as np
import pytest
from scipy import optimize

import btb_suite as btb
from btb_suite._recording.evaluator import RunTerminated
from btb_suite.optimisers._registry import OPTIMISERS
from btb_suite.optimisers.adapters import BIPOPCMA, CMA, IPOPCMA, RepellingCMA, RestartCMA

LACKS_PYGMO = sys.version_info >= (3, 15)
requires_pygmo = pytest.mark.skipif(LACKS_PYGMO, reason="pygmo has no build for Python 3.15")
ADAPTERS = [name for name, optimiser_type in OPTIMISERS.items() if optimiser_type.library]
VARIANTS = [
    "cma(population=4)",
    "scipy-de(strategy='rand1exp', popsize=5, mutation=0.6)",
    "nevergrad(name='CMA')",
    "nevergrad(name='OnePlusOne')",
    "pymoo(name='DE', population=20)",
    "pymoo(name='PSO')",
    *(f"pygmo(name={name!r})" for name in ("de", "de1220", "pso", "sga", "bee_colony")),
]


def parametrise_specs(specs):
    return pytest.mark.parametrize(
        "spec", [pytest.param(spec, marks=[requires_pygmo] * ("pygmo" in spec)) for spec in specs]
    )


each_variant = parametrise_specs([*ADAPTERS, *VARIANTS])
each_adapter = parametrise_specs(ADAPTERS)


def create_adapter(spec):
    """Return the adapter for text such as "cma(population=4)"."""
    name, _, arguments = spec.partition("(")
    keywords = ast.parse(f"f({arguments or ')'}", mode="eval").body.keywords
    return OPTIMISERS[name](**{item.arg: ast.literal_eval(item.value) for item in keywords})


class RecordedCone(ioh.problem.RealSingleObjective):
    """A cone in an uneven box away from the origin. It lists its points, and has no budget."""

    def __init__(self, minimise=True):
        super().__init__("recorded_cone", 3, 1, minimise)
        self.bounds.lb, self.bounds.ub = [10.0, -7.0, 0.0], [12.0, -1.0, 0.5]
        self.points, self.sign = [], 1 if minimise else -1

    def evaluate(self, x):
        self.points.append(list(x))
        return self.sign * float(np.linalg.norm(np.subtract(x, [11.9, -2, 0.1])))


def run_on_f1(optimiser, budget, dimension=3, **options):
    options = {"runs": 1, "workers": 1, "quiet": True} | options
    return btb.run({"it": optimiser}, "F1", dimension, budget=budget, **options).runs


@each_variant
@pytest.mark.parametrize("budget", [1, 137])
def test_an_adapter_spends_its_budget_inside_the_box_and_has_no_side_effects(spec, budget, capfd):
    optimiser, problem = create_adapter(spec), RecordedCone()
    state = pickle.dumps(np.random.get_state())
    best = optimiser(problem, budget, 0)
    points = np.array(problem.points)
    assert len(points) == best.evaluations == budget
    assert np.all((points >= [10, -7, 0]) & (points <= [12, -1, 0.5]))
    assert best.f == problem.state.current_best.y == problem(best.x)
    assert capfd.readouterr() == ("", "")
    assert list(Path().iterdir()) == []
    assert pickle.dumps(np.random.get_state()) == state


@each_variant
def test_the_seed_alone_decides_the_run(spec):
    def list_points(seed):
        np.random.seed()
        create_adapter(spec)(problem := RecordedCone(), 120, seed)
        return problem.points

    assert list_points(0) == list_points(0) != list_points(2**63 - 1)
    assert list_points(None) != list_points(None)


@each_adapter
def test_a_maximised_problem_gives_the_mirrored_run(spec):
    minimised, maximised = RecordedCone(), RecordedCone(minimise=False)
    assert create_adapter(spec)(minimised, 150, 1).f == -create_adapter(spec)(maximised, 150, 1).f
    assert minimised.points == maximised.points


@each_adapter
def test_an_adapter_beats_random_search(spec):
    create_adapter(spec)(problem := RecordedCone(), 1500, 1)
    assert problem.state.current_best.y < 0.02  # 1,500 uniform points get there 1 time in 120


@each_adapter
def test_an_adapter_runs_on_a_cocoex_problem(spec):
    suite = cocoex.Suite("bbob", "instances: 1", "dimensions: 2 function_indices: 21")
    best = create_adapter(spec)(problem := suite[0], 61, 1)
    assert (problem.evaluations, problem.best_observed_fvalue1) == (61, best.f)


@each_adapter
def test_the_runner_records_the_true_count_and_repeats_itself(spec):
    land, values = btb.landscape("F1", 1, 3), []

    class CountingProblem:
        """Counts on the library's side, and checks each value against the landscape."""

        def __init__(self, problem):
            self.problem = problem

        def __getattr__(self, name):
            return getattr(self.problem, name)

        def __call__(self, x):
            f = self.problem(x)
            values.append(land(x))
            self.problem.log_metric("call_count", len(values))
            self.problem.log_metric("min_value", min(values))
            return f

    def run_unlimited(problem, seed):
        create_adapter(spec)(CountingProblem(problem), 10**4, seed)

    row = run_on_f1(run_unlimited, 211).iloc[0]
    assert (row.evaluations, row.best_f) == (211, row.min_value) == (row.call_count, row.best_f)
    first, second = (
        run_on_f1(create_adapter(spec), 211, runs=2),
        run_on_f1(create_adapter(spec), 211, runs=2),
    )
    assert first.equals(second)
    assert first.evaluations.tolist() == [211, 211]


def test_a_worker_process_gives_the_same_rows():
    options = {"runs": 1, "budget": 150, "workers": 1, "quiet": True}
    names = [name for name in ADAPTERS if not (LACKS_PYGMO and name == "pygmo")]
    by_name = btb.run(names, "bbob:21", 3, **options).runs
    assert by_name.failure.isna().all()
    assert by_name.equals(btb.run(list(map(create_adapter, names)), "bbob:21", 3, **options).runs)


@each_adapter
def test_the_end_of_the_run_reaches_a_loop_around_an_adapter(spec):
    def restart_adapter(problem):
        for seed in range(10):
            create_adapter(spec)(problem, 30, seed)
            problem.log_metric("completed_count", seed + 1)

    row = run_on_f1(restart_adapter, 100).iloc[0]
    assert (row.evaluations, row.completed_count) == (100, 3)


@each_adapter
def test_an_error_of_the_problem_is_not_swallowed(spec):
    class Broken(RecordedCone):
        def evaluate(self, x):
            raise KeyError("broken")

    with pytest.raises(KeyError, match="broken"):
        create_adapter(spec)(Broken(), 50, 1)


def test_cma_reaches_the_target_in_a_steep_basin():
    steep = btb.FunctionClass("steep", [btb.Funnel(-1, 20, [btb.Basin(-101, 0.1)])])
    runs = btb.run([CMA()], steep, 2, runs=5, workers=1, quiet=True).runs
    assert runs.success.any()
    assert (runs.error[runs.success] < 1e-10).all()


def test_nelder_mead_does_not_degenerate_on_a_bound():
    assert (
        max(create_adapter("nelder-mead")(RecordedCone(), 600, seed).f for seed in range(10)) < 1e-6
    )


def test_only_ipop_restarts_and_its_population_grows(monkeypatch):
    import cma

    sizes, tell = {}, cma.CMAEvolutionStrategy.tell

    def record_size(self, points, values):
        sizes[self] = len(points)
        tell(self, points, values)

    monkeypatch.setattr(cma.CMAEvolutionStrategy, "tell", record_size)
    assert CMA()(ioh.get_problem(1, 1, 2), 3000, 1).evaluations < 1000
    assert IPOPCMA()(ioh.get_problem(1, 1, 2), 3000, 1).evaluations == 3000
    assert list(sizes.values())[:4] == [6, 6, 12, 24]


@each_variant
def test_an_adapter_is_a_value_named_as_on_the_command_line(spec):
    optimiser = create_adapter(spec)
    assert str(optimiser) == spec
    assert pickle.loads(pickle.dumps(optimiser)) == optimiser
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(optimiser, dataclasses.fields(optimiser)[0].name, 1)


@pytest.mark.parametrize(
    ("spec", "parameter"),
    [
        ("cma(sigma=0)", "sigma"),
        ("cma(sigma=None)", "sigma"),
        ("ipop-cma(population=2.5)", "population"),
        ("bipop-cma(population=1)", "population"),
        ("scipy-de(strategy='best')", "strategy"),
        ("nevergrad(name='twopointsDE')", "name"),
        ("pymoo(name=[])", "name"),
    ],
)
def test_an_invalid_parameter_is_rejected(spec, parameter):
    with pytest.raises(btb.InputError) as error:
        create_adapter(spec)
    assert error.value.parameter == parameter


@pytest.mark.parametrize("optimiser_type", [RestartCMA, BIPOPCMA, RepellingCMA])
def test_modcma_restarts_until_it_reaches_the_target(optimiser_type):
    runs = run_on_f1(optimiser_type(), 30_000, dimension=2, runs=3)
    assert (runs.error < 1e-10).all()
    assert runs.basins_visited.max() > 1


def test_a_batched_run_equals_one_that_evaluates_single_points():
    batched = RestartCMA()(btb.problem("F1", 1, 3), 1001, 1)
    single = RestartCMA()(ioh.get_problem("BTB_F1", 1, 3), 1001, 1)
    assert (batched.f, batched.evaluations) == (single.f, 1001)
    assert (batched.x == single.x).all()


@pytest.mark.parametrize("name", [name for name in OPTIMISERS if OPTIMISERS[name].search_space])
def test_a_default_search_space_has_valid_limits(name):
    for parameter, (low, high, *_) in OPTIMISERS[name].search_space.items():
        optimisers = [OPTIMISERS[name](**{parameter: value}) for value in (low, high)]
        assert [getattr(optimiser, parameter) for optimiser in optimisers] == [low, high]


@pytest.mark.parametrize(
    ("name", "library"), [("pymoo", "pymoo"), ("pygmo", "pygmo"), ("bipop-cma", "modcma")]
)
def test_a_missing_extra_names_its_command_before_any_run(name, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(btb.InputError, match=f"pip install {library}"):
        btb.run(["SW", name], out="results")
    assert list(Path().iterdir()) == []


def test_no_library_is_imported_early():
    code = (
        "import sys; from btb_suite.optimisers.adapters import *; CMA(), ScipyDE()\n"
        "print({'cma', 'scipy.optimize', 'nevergrad', 'pygmo', 'modcma'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


# A user's own calls of these libraries, without an adapter.


def get_bounds(problem):
    return list(zip(problem.bounds.lb, problem.bounds.ub, strict=True))


def call_pygmo(problem):
    import pygmo

    class Wrapped:
        def __init__(self):
            self.problem = problem

        def fitness(self, x):
            return [self.problem(x)]

        def get_bounds(self):
            return self.problem.bounds.lb, self.problem.bounds.ub

    pygmo.algorithm(pygmo.de(100, seed=1)).evolve(pygmo.population(Wrapped(), 20, seed=1))


def call_pymoo(problem):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    wrapped = FunctionalProblem(3, problem, xl=problem.bounds.lb, xu=problem.bounds.ub)
    minimize(wrapped, GA(30).setup(wrapped, termination=("n_eval", 1000), seed=1))


def call_cma(problem, budget):
    import cma

    options = {"maxfevals": budget, "verbose": -9, "seed": 1}
    cma.fmin2(None, [1, 2, 3], 20, options, parallel_objective=lambda xs: list(problem(xs)))


def polish_solution(problem):
    optimize.differential_evolution(
        problem, get_bounds(problem), maxiter=3, rng=1
    )  # 180, then more


def copy_problem(problem):
    while True:
        copy.deepcopy({"f": problem})["f"](np.zeros(3))


def catch_exceptions(problem):
    for _ in range(1000):
        try:
            problem(np.zeros(3))
        except Exception:
            pytest.fail("the end of the run must pass through a library's error handling")


@pytest.mark.parametrize(
    "optimiser",
    [
        pytest.param(call_pygmo, marks=requires_pygmo),
        call_pymoo,
        call_cma,
        polish_solution,
        copy_problem,
        catch_exceptions,
    ],
)
def test_copies_count_and_overruns_stop_at_the_budget(optimiser):
    row = run_on_f1(optimiser, 187).iloc[0]
    assert row.evaluations == 187, row.failure


def test_a_batch_stops_at_the_budget():
    land = btb.landscape("F1", 1, 3)
    points = land.x_opt + np.linspace(30, 0, 10)[:, None]

    def evaluate_batch(problem):
        with pytest.raises(RunTerminated):
            problem(points)

    row = run_on_f1(evaluate_batch, 7).iloc[0]
    assert (row.evaluations, row.best_f) == (7, land(points[:7]).min())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_scipy_with_workers_fails_loudly():
    def run_in_parallel(problem):
        optimize.differential_evolution(
            problem, get_bounds(problem), workers=2, updating="deferred"
        )

    assert "cannot be used in another process" in run_on_f1(run_in_parallel, 300).failure[0]


def run_vectorised(function, problem, size):
    start = np.random.default_rng(1).uniform(-50, 50, (size, 6))
    optimize.differential_evolution(
        function, get_bounds(problem), init=start, vectorized=True, updating="deferred", rng=1
    )


@pytest.mark.parametrize("size", [6, 9])
def test_scipy_vectorised_scores_the_right_points_when_transposed(size):
    def evaluate_singly(problem):
        run_vectorised(lambda columns: [problem(x) for x in columns.T], problem, size)

    def evaluate_together(problem):
        run_vectorised(lambda columns: problem(columns.T), problem, size)

    assert run_on_f1(evaluate_together, 100, 6).equals(run_on_f1(evaluate_singly, 100, 6))


def test_scipy_vectorised_without_transposing_fails_loudly():
    row = run_on_f1(lambda problem: run_vectorised(problem, problem, 9), 100, 6).iloc[0]
    assert "Error" in row.failure

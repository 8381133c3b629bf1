"""The forms in which an optimiser can be written and named."""

import dataclasses
import functools
import sys
from pathlib import Path

import cma
import numpy as np
import pytest

import btb_suite as btb
from btb_suite.optimisers._spec import resolve_algorithm

run = functools.partial(
    btb.run, functions="F1", dimensions=2, runs=2, budget=30, workers=1, quiet=True
)


class Sampler:
    def __init__(self, budget=10_000, dim=10, fraction=1.0):
        self.points = np.random.uniform(-50, 50, (int(budget * fraction), dim))

    def __call__(self, func, dimension, seed, extra=0):
        func.log_metric("received_seed", seed)
        func(self.points)
        func(np.zeros((extra, dimension)))


class ForwardingSampler(Sampler):
    def __init__(self, **options):
        super().__init__(fraction=0.5, **options)


class AskTell:
    def __init__(self, problem, shape=(2,), max_tells=1000):
        self.bounds, self.shape, self.max_tells = problem.bounds, shape, max_tells

    def ask(self):
        return np.random.uniform(self.bounds.lb, self.bounds.ub, self.shape)

    def tell(self, x, f):
        assert (x.shape, np.shape(f)) == (self.shape, self.shape[:-1])
        self.max_tells -= 1

    def stop(self):
        return not self.max_tells


@dataclasses.dataclass
class Repeater:
    count: int = 1

    def __call__(self, problem):
        problem(np.zeros((self.count, 2)))


def repeat_origin(problem, count=1, **options):
    problem(np.zeros((count + options.get("more", 0), 2)))


def test_class_is_constructed_for_each_run_with_the_plans_arguments():
    runs = run(Sampler, dimensions=[2, 5], runs=1, repeats=2).runs
    assert runs.evaluations.tolist() == [30] * 4
    assert runs.best_f.is_unique
    assert runs.received_seed.tolist() == runs.seed.tolist()


def test_base_class_default_does_not_override_the_plan():
    assert run(ForwardingSampler).runs.evaluations.tolist() == [15, 15]


def test_value_that_the_user_set_overrides_the_plan():
    assert run(functools.partial(Sampler, budget=7)).runs.evaluations.tolist() == [7, 7]


def test_constructor_error_fails_only_its_own_runs():
    runs = run({"bad": functools.partial(Sampler, fraction=-1), "good": Sampler}).runs
    assert runs.failure.notna().tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("parameters", "evaluations"),
    [({}, 30), ({"shape": (4, 2)}, 30), ({"shape": (4, 2), "max_tells": 2}, 8)],
)
def test_ask_tell_class_runs_until_the_budget_or_stop(parameters, evaluations):
    runs = run(functools.partial(AskTell, **parameters)).runs
    assert runs.evaluations.tolist() == [evaluations] * 2


def test_function_can_return_an_ask_tell_object():
    def create_strategy(dim, seed):
        return cma.CMAEvolutionStrategy([0] * dim, 20, {"seed": seed, "verbose": -9})

    def run_strategy(problem, dim, seed):
        strategy = create_strategy(dim, seed)
        while True:
            points = strategy.ask()
            strategy.tell(points, problem(points))

    runs = run([create_strategy, run_strategy]).runs
    assert runs.failure.isna().all()
    assert runs.best_f[:2].tolist() == runs.best_f[2:].tolist()


def test_empty_batch_fails_the_run():
    assert "ask()" in run(functools.partial(AskTell, shape=(0, 2))).runs.failure[0]


@pytest.mark.parametrize("optimiser", [lambda problem, lower: None, dict, 3])
def test_unsupported_optimiser_is_rejected(optimiser):
    with pytest.raises(btb.InputError) as error:
        run(optimiser)
    assert error.value.parameter == "algorithms"


def test_hard_coded_bbob_box_fails_unless_the_landscape_is_scaled():
    def sample_bbob_box(problem):
        problem(np.random.uniform(-5, 5, (500, 2)))

    assert run(sample_bbob_box, budget=500).runs.failure.str.contains("side=10").all()
    assert run(sample_bbob_box, budget=500, side=10).runs.failure.isna().all()


@pytest.mark.parametrize("has_init_file", [True, False])
@pytest.mark.parametrize("spec", ["toolbox/search.py:optimise", "toolbox.search:optimise"])
def test_module_in_a_package_can_use_relative_imports(spec, has_init_file):
    Path("toolbox").mkdir()
    if has_init_file:
        Path("toolbox/__init__.py").touch()
    Path("toolbox/settings.py").write_text("COUNT = 3")
    Path("toolbox/search.py").write_text(
        "from .settings import COUNT\n"
        "def optimise(problem, extra=0): problem([[0.0, 0.0]] * (COUNT + extra))"
    )
    runs = run([spec, f"{spec}(extra=2)"], runs=1).runs
    assert runs.algorithm.tolist() == ["optimise", "optimise(extra=2)"]
    assert runs.evaluations.tolist() == [3, 5]
    assert "toolbox" not in sys.modules


def test_file_can_import_the_library_that_it_is_named_after():
    Path("baselines").mkdir()
    Path("baselines/colorsys.py").write_text(
        "from colorsys import ONE_THIRD\ndef optimise(problem): problem([ONE_THIRD, 0.0])"
    )
    assert run("baselines/colorsys.py:optimise").best_points[0].tolist() == [1 / 3, 0]


def test_file_that_is_rewritten_immediately_is_loaded_again():
    Path("candidate.py").write_text("import size\ndef f(p): p([[0.0, 0.0]] * size.COUNT)")
    for count in 1, 2:
        Path("size.py").write_text(f"COUNT = {count}")
        assert run("candidate.py:f", runs=1).runs.evaluations.item() == count


@pytest.mark.parametrize(
    ("optimiser", "parameters", "name", "evaluations"),
    [
        (repeat_origin, {"count": 3}, "repeat_origin(count=3)", 3),
        (repeat_origin, {"more": 3}, "repeat_origin(more=3)", 4),
        (functools.partial(repeat_origin, more=1), {"count": 3}, "repeat_origin(count=3)", 4),
        (Repeater, {"count": 3}, "Repeater(count=3)", 3),
        (Repeater(2), {"count": 3}, "Repeater(count=3)", 3),
        (Sampler, {"fraction": 0.1, "extra": 2}, "Sampler(fraction=0.1, extra=2)", 5),
        ("SW(walkers=9, step=0.1)", {"walkers": 5}, "SW(walkers=5, step=0.1)", 30),
    ],
)
def test_with_parameters_sets_any_parameter(optimiser, parameters, name, evaluations):
    variant = resolve_algorithm(optimiser).with_parameters(**parameters)
    assert parameters.items() <= variant.parameters.items()
    row = run(variant).runs.iloc[0]
    assert (row.algorithm, row.evaluations) == (name, evaluations)


@pytest.mark.parametrize("optimiser", ["SW", Repeater, Sampler(5, 2), lambda problem: None])
def test_with_parameters_rejects_an_unknown_name(optimiser):
    with pytest.raises(btb.InputError) as error:
        resolve_algorithm(optimiser).with_parameters(fraction=1)
    assert error.value.parameter == "fraction"


def test_with_parameters_rejects_an_instance_with_other_state():
    optimiser = Repeater()
    optimiser.history = [1]
    with pytest.raises(btb.InputError, match="Pass its class"):
        resolve_algorithm(optimiser).with_parameters(count=2)


def test_created_optimiser_can_be_called_on_a_problem():
    problem = btb.problem("F1", 1, 2)
    resolve_algorithm(Repeater).with_parameters(count=4).create_optimiser()(problem)
    assert problem.state.evaluations == 4

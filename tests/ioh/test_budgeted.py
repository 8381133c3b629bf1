import copy
import pickle

import ioh
import numpy as np
import pytest

import btb_suite as btb
from btb_suite._ioh.budgeted import BudgetedProblem
from btb_suite._recording.evaluator import Evaluator, RunTerminated
from btb_suite._recording.functions import resolve_function
from btb_suite.optimisers._registry import OPTIMISERS


def create_problem(function="F1", budget=10, **options):
    evaluator = Evaluator(resolve_function(function).create_instance(1, 2), budget, seed=1)
    return BudgetedProblem(evaluator, **options), evaluator


class ValueLogger(ioh.logger.AbstractLogger):
    def __init__(self):
        super().__init__([ioh.logger.trigger.ALWAYS], [])
        self.calls = []

    def __call__(self, info):
        self.calls.append((info.raw_y, info.objective.x.tolist()))


@pytest.mark.parametrize("function", ["F1", "bbob:3"])
@pytest.mark.parametrize(
    "change",
    [
        lambda problem: None,
        lambda problem: problem.reset(),
        lambda problem: problem.invert(),
        lambda problem: problem.enforce_bounds(1.0, ioh.ConstraintEnforcement.HARD),
    ],
)
def test_budget_holds_whatever_the_optimiser_calls(function, change):
    problem, evaluator = create_problem(function)
    problem(np.zeros((4, 2)))
    change(problem)
    with pytest.raises(RunTerminated):
        problem(np.full((7, 2), 60.0))
    with pytest.raises(RunTerminated):
        problem([0.0, 0.0])
    assert evaluator.recorder.evaluations == 10


def test_terminate_replaces_the_exception():
    def terminate():
        raise TimeoutError

    problem, _ = create_problem(budget=1, terminate=terminate)
    with pytest.raises(TimeoutError):
        problem(np.zeros((2, 2)))


@pytest.mark.parametrize(
    "read_x_opt",
    [
        lambda problem: problem.optimum.x,
        lambda problem: problem.log_info.objective.x,
        lambda problem: problem.landscape.x_opt,
    ],
)
def test_oracle_needs_allow_oracle(read_x_opt):
    problem, evaluator = create_problem()
    problem([0.0, 0.0])
    with pytest.raises(btb.InputError) as error_info:
        read_x_opt(problem)
    assert error_info.value.parameter == "allow_oracle"
    problem, _ = create_problem(allow_oracle=True)
    assert read_x_opt(problem).tolist() == evaluator.instance.x_opt.tolist()


@pytest.mark.parametrize("function", ["F1", "bbob:3"])
def test_optimum_is_in_no_text_log_or_public_attribute(function):
    problem, evaluator = create_problem(function)
    problem.attach_logger(logger := ValueLogger())
    problem([0.0, 0.0])
    assert problem.optimum.y == problem.log_info.objective.y == evaluator.instance.f_opt
    visible = [problem, problem.optimum, problem.log_info.objective, problem.state, logger.calls]
    assert str(evaluator.instance.x_opt[0])[:5] not in repr(visible)
    assert [name for name in vars(problem) if not name.startswith("_")] == []


def test_noise_free_value_is_not_readable():
    problem, evaluator = create_problem("F1(noise=1)")
    observed_error = problem([0.0, 0.0]) - problem.optimum.y
    assert problem.state.current_internal.y == problem.log_info.raw_y == observed_error
    problem.attach_logger(logger := ValueLogger())
    observed_error = problem([0.0, 0.0]) - problem.optimum.y
    assert logger.calls[0][0] == problem.state.current_internal.y == observed_error
    assert problem.recommend([0.0, 0.0]) is None
    assert evaluator.recorder.last_true_f != evaluator.recorder.last_f


@pytest.mark.parametrize("is_forwarding", [False, True])
def test_no_public_value_reveals_a_noise_free_optimum(is_forwarding):
    problem, evaluator = create_problem("F1(noise=1)")
    if is_forwarding:
        problem.enforce_bounds()
    error = problem.evaluate(evaluator.instance.x_opt)
    state, info = problem.state, problem.log_info
    assert not (state.final_target_found or state.optimum_found)
    errors = state.current_internal.y, state.current_best_internal.y, info.raw_y, info.raw_y_best
    values = state.y_unconstrained, state.y_unconstrained_best, info.transformed_y, info.y_best
    assert set(errors) == {error} != {0}
    assert set(values) == {evaluator.recorder.last_f}
    assert evaluator.recorder.evaluations == 1


def test_own_logger_reports_no_regions():
    problem, _ = create_problem()
    problem.attach_logger(logger := btb.BasinLogger())
    f = problem([0.0, 0.0])
    assert logger.runs.best_f.tolist() == [f]
    assert logger.runs[["region", "success", "attractor"]].isna().all(axis=None)


@pytest.mark.parametrize("name", ["DE", "SW", "cma", "scipy-de"])
def test_bundled_optimiser_and_adapter_need_no_oracle(name):
    problem, evaluator = create_problem(budget=500)
    best = OPTIMISERS[name]()(problem, budget=200, seed=1)
    assert best.evaluations == evaluator.recorder.evaluations == problem.state.evaluations == 200


def test_copies_share_the_run_and_pickling_is_refused():
    problem, _ = create_problem()
    assert copy.copy(problem) is copy.deepcopy(problem) is problem
    with pytest.raises(RuntimeError):
        pickle.dumps(problem)


def read_optimum(problem):
    problem(problem.optimum.x)


def test_reading_the_optimum_fails_the_run_unless_it_is_allowed():
    options = {"runs": 2, "budget": 10, "workers": 1, "quiet": True}
    failures = btb.run(read_optimum, "F1", 2, **options).runs.failure
    assert failures.str.contains("allow_oracle").tolist() == [True, True]
    assert btb.run(read_optimum, "F1", 2, allow_oracle=True, **options).runs.success.all()

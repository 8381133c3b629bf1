import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import ioh
import numpy as np
import pytest
from reference import sample_test_points

import btb_suite as btb


def create_forwarding_problem(*arguments):
    """Return a problem whose calls pass through ioh, because it has a third-party logger."""
    problem = btb.problem(*arguments)
    problem.attach_logger(ioh.logger.Store([ioh.logger.trigger.ALWAYS], [ioh.logger.property.RAWY]))
    return problem


def create_wrapped_problem(name, *arguments):
    return ioh.get_problem(f"BTB_{name}", *arguments, ioh.ProblemClass.REAL)


OWN_FACTORIES = [btb.problem, create_forwarding_problem]
ALL_FACTORIES = [*OWN_FACTORIES, create_wrapped_problem]


@pytest.mark.parametrize("create_problem", ALL_FACTORIES)
@pytest.mark.parametrize("name", ["F1", "F5"])
def test_values_equal_the_landscape_exactly(create_problem, name):
    land, problem = btb.landscape(name, 7, 10), create_problem(name, 7, 10)
    points = sample_test_points(land, 50)
    expected = land(points).tolist()
    assert isinstance(problem, ioh.problem.RealSingleObjective)
    assert [problem(x) for x in points] == [problem(x.tolist()) for x in points] == expected
    assert problem(points).tolist() == problem(points.tolist()).tolist() == expected
    assert (problem.optimum.y, problem.optimum.x.tolist()) == (land.f_opt, land.x_opt.tolist())
    assert (problem.bounds.lb == land.lower).all()
    assert (problem.bounds.ub == land.upper).all()
    assert problem.state.evaluations == 4 * len(points)
    assert problem.state.current_best_internal.y == min(expected) - land.f_opt


@pytest.mark.parametrize("create_problem", ALL_FACTORIES)
def test_every_input_type_gives_the_same_value(create_problem):
    problem, x = create_problem("F1", 1, 3), np.array([1.0, 2.0, 3.0])
    inputs = [tuple(x), list(x), range(1, 4), [Fraction(1), 2, 3.0], np.repeat(x, 2)[::2]]
    inputs += [x.astype(dtype) for dtype in (np.float32, int, object)]
    assert [problem(point) for point in inputs] == [problem(x)] * len(inputs)


@pytest.mark.parametrize("create_problem", ALL_FACTORIES)
def test_instances_and_threads_do_not_mix(create_problem):
    points = np.random.default_rng(0).uniform(-50, 50, (2000, 4))
    problems = [create_problem("F3", instance, 4) for instance in (1, 2, 3)]
    threads_per_problem = 2 if create_problem in OWN_FACTORIES else 1
    problems *= threads_per_problem
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(problems)) as pool:
            all_values = list(pool.map(lambda problem: [problem(x) for x in points], problems))
    finally:
        sys.setswitchinterval(switch_interval)
    for problem, values in zip(problems, all_values, strict=True):
        assert values == btb.landscape("F3", problem.meta_data.instance, 4)(points).tolist()
        assert problem.state.evaluations == 2000 * threads_per_problem


@pytest.mark.parametrize("create_problem", OWN_FACTORIES)
def test_non_finite_point_is_counted_and_never_best(create_problem):
    problem = create_problem("F1", 1, 2)
    assert np.isnan(problem([np.nan, 0.0]))
    values = problem([[1, 1], [0, np.nan], [np.inf, 0]])
    np.testing.assert_equal(values[1:], [np.nan, np.inf])
    assert (problem.state.evaluations, problem.state.current_best.y) == (4, values[0])


@pytest.mark.parametrize("create_problem", OWN_FACTORIES)
def test_wrong_length_is_rejected_and_not_counted(create_problem):
    problem = create_problem("F1", 1, 2)
    with pytest.raises(btb.InputError) as error_info:
        problem([1.0, 2.0, 3.0])
    assert (error_info.value.parameter, problem.state.evaluations) == ("x", 0)


@pytest.mark.parametrize("create_problem", OWN_FACTORIES)
def test_evaluate_returns_the_error_and_is_counted(create_problem):
    problem = create_problem("F1", 1, 2)
    assert problem.evaluate([1, 2]) == problem.landscape([1, 2]) + 10.1
    assert problem.state.evaluations == 1


@pytest.mark.parametrize(
    "evaluate",
    [
        lambda problem: problem(problem.optimum.x),
        lambda problem: problem([problem.optimum.x] * 2),
        lambda problem: btb.DHW()(problem, budget=200, seed=1),
        lambda problem: problem.reset(),
    ],
)
def test_held_state_is_a_snapshot(evaluate):
    problem = btb.problem("F1", 1, 2)
    f = problem([40.0, 40.0])
    state = problem.state
    evaluate(problem)
    assert problem.state.evaluations != 1
    assert (state.evaluations, state.current_best.y, state.current.x.tolist()) == (1, f, [40, 40])


def test_modifying_the_best_point_does_not_change_the_state():
    problem = btb.problem("F1", 1, 2)
    problem([1.0, 2.0])
    problem.state.current_best.x[0] = 9
    problem.state.current_best.x = [7.0, 7.0]
    assert problem.state.current_best.x.tolist() == [1, 2]


def test_paper_functions_have_fixed_ids_and_names():
    for number in range(1, 6):
        meta_data = btb.problem(f"f{number}").meta_data
        assert (meta_data.problem_id, meta_data.name) == (2000 + number, f"BTB_F{number}")


def test_side_scales_the_instance_and_keeps_its_identity():
    problem, land = btb.problem("F3", 1, 4, side=10), btb.landscape("F3", 1, 4, side=10)
    assert (problem.bounds.lb.tolist(), problem.bounds.ub.tolist()) == ([-5] * 4, [5] * 4)
    assert problem(problem.optimum.x) == land.f_opt
    assert problem([1, 2, 3, 4]) == land([1, 2, 3, 4])
    assert (problem.meta_data.problem_id, problem.meta_data.name) == (2003, "BTB_F3")


@pytest.mark.parametrize(("parameter", "value"), [("side", 0), ("seed", -1), ("seed", 0.5)])
def test_invalid_argument_is_rejected(parameter, value):
    with pytest.raises(btb.InputError) as error_info:
        btb.problem("F1", **{parameter: value})
    assert error_info.value.parameter == parameter


def test_set_instance_is_rejected():
    with pytest.raises(TypeError):
        btb.problem("F1").set_instance(2)


def test_temporary_logger_is_kept_alive():
    problem = btb.problem("F1", 1, 2)
    problem.attach_logger(ioh.logger.Analyzer(root="."))
    gc.collect()
    problem([0, 0])
    problem.reset()
    assert len(list(Path().glob("ioh_data/*.json"))) == 1

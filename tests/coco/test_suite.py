import copy
import pickle

import cocoex as upstream
import numpy as np
import pytest

import btb_suite as btb
from btb_suite.coco import cocoex

TWO_BASINS = btb.FunctionClass("invalid twin", [btb.Basin(-1, 1), btb.Basin(-2, 1)], side=20)


def get_public_names(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_public_names_match_cocoex():
    actual, expected = cocoex.Suite("btb", "", ""), upstream.Suite("bbob", "", "dimensions: 2")
    assert get_public_names(expected) - get_public_names(actual) == {
        "find_problem_ids"
    }  # which only raises
    assert get_public_names(expected[0]) - get_public_names(actual[0]) == {
        "logger_biobj_feed_solution"
    }
    assert get_public_names(upstream.Observer("bbob", "")) <= get_public_names(
        cocoex.Observer("btb", "")
    )
    assert get_public_names(upstream.BareProblem("bbob", 1, 2, 1)) <= get_public_names(
        cocoex.BareProblem("btb", 1, 2, 1)
    )
    assert all(hasattr(cocoex, name) for name in get_public_names(upstream))
    assert "btb" in cocoex.known_suite_names and "btb" not in upstream.known_suite_names
    assert cocoex.default_observers()["btb"] == "bbob"


def test_default_suite_has_525_problems_on_the_bbob_box():
    suite = cocoex.Suite("btb", "", "")
    assert (len(suite), suite.dimensions) == (525, [2, 3, 5, 10, 20, 30, 40])
    assert suite.indices == list(range(525))
    problem = suite.get_problem("btb_f003_i15_d30")
    assert (problem.id_triple, problem.index) == ((3, 30, 15), 5 * 75 + 2 * 15 + 14)
    assert (problem.upper_bounds == 5).all() and (problem.lower_bounds == -5).all()
    x = np.linspace(-1, 1, 30)
    assert (
        problem(x)
        == btb.landscape("F3", 15, 30, side=10)(x)
        == cocoex.BareProblem("btb", 3, 30, 15)(x)
    )
    assert suite[-1].id == suite.ids("f005", "d40")[-1] == "btb_f005_i15_d40"


@pytest.mark.parametrize(
    ("instances", "options"),
    [
        ("instances: 7,3,3,10-12", "dimensions: 10,2 function_indices: 4,1-2"),
        ("instances:1-25", "dimension_indices:-2 function_indices:3 instance_indices:-2,23-"),
        ("year: 2009", "dimensions: 3, 5 function_indices: 5"),
    ],
)
def test_filters_select_the_same_problems_as_cocoex(instances, options):
    actual, expected = (
        cocoex.Suite("btb", instances, options),
        upstream.Suite("bbob", instances, options),
    )
    assert [name.replace("btb", "bbob") for name in actual.ids()] == expected.ids()
    assert [problem.id_triple for problem in actual] == [problem.id_triple for problem in expected]


def test_any_dimension_and_instance_count_is_accepted():
    suite = cocoex.Suite("btb", "instances: 1-100000", "dimensions: 7,1000")
    assert (len(suite), suite[len(suite) - 1].id_triple) == (10**6, (5, 1000, 100_000))
    assert suite.get_problem_by_function_dimension_instance(2, 7, 1001).id == "btb_f002_i1001_d07"
    for missing_id in 10**6, "btb_f001_i01_d02", 1.5:
        with pytest.raises(upstream.exceptions.NoSuchProblemException):
            suite[missing_id]


def test_user_classes_and_variants_are_numbered_from_six():
    suite = cocoex.Suite(
        "btb", "instances: 1", "dimensions: 3", functions=[TWO_BASINS, "F2", "F2(condition=1e4)"]
    )
    assert [(p.id_function, p.landscape.name, p.upper_bounds[0]) for p in suite] == [
        (6, "invalid twin", 5),
        (2, "F2", 5),
        (7, "F2(condition=10000.0)", 5),
    ]
    assert not cocoex.ExperimentRepeater(1).done(suite[0])  # it looks for "invalid" in the info


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        (("btb", "", "dimensions: 1"), "dimensions"),
        (("btb", "", "function_indices: 6"), "function_indices"),
        (("btb", "", "instance_indices: 10-20"), "instance_indices"),
        (("btb", "", "dimensions: 2 3"), "dimensions"),
        (("btb", "", "dimension: 2"), "suite_options"),
        (("btb", "", "dimensions: 2 dimension_indices: 1"), "suite_options"),
        (("btb", "", "side: 0"), "side"),
        (("btb", "", "seed: -1"), "seed"),
        (("btb", "dimensions: 2", ""), "suite_instance"),
        (("btb", "instances: 5-1", ""), "instances"),
        (("btb", "instances: 1-2000000000", ""), "instances"),
        (("btb", "year: 1999", ""), "year"),
        (("BTB", "", ""), "suite_name"),
    ],
)
def test_invalid_option_is_rejected(arguments, parameter):
    with pytest.raises(btb.InputError) as error:
        cocoex.Suite(*arguments)
    assert error.value.parameter == parameter


def test_side_option_gives_the_box_of_the_paper():
    problem, x = cocoex.Suite("btb", "", "side: 100")[0], [20.0, -30.0]
    assert problem.upper_bounds.tolist() == [50, 50]
    assert problem(x) == btb.landscape("F1", 1, 2)(x)
    assert problem(x) == cocoex.BareProblem("btb", 1, 2, 1, side=100)(x)


def test_pickled_suite_and_bare_problem_give_the_same_values():
    suite = cocoex.Suite("btb", "instances: 4-5", "dimensions: 2 side: 7", functions=[TWO_BASINS])
    suite.next_problem()
    clone = pickle.loads(pickle.dumps(suite))
    assert [problem([1, 2]) for problem in clone] == [problem([1, 2]) for problem in suite]
    bare = cocoex.BareProblem("btb", "F1(noise=1)", 2, 1, side=7, seed=3)
    assert pickle.loads(pickle.dumps(bare))([1, 2]) == bare([1, 2]) != bare.landscape([1, 2])


def test_noise_is_reproducible_and_independent_between_problems():
    def sample_noise(options):
        suite = cocoex.Suite("btb", "instances: 1,1,2", options, functions="F1(noise=0.5)")
        points = np.zeros((2000, 2))
        return np.array([problem(points) - problem.landscape(points) for problem in suite])

    noise = sample_noise("dimensions: 2")
    np.testing.assert_equal(noise, sample_noise("dimensions: 2 seed: 0"))
    np.testing.assert_allclose(noise.std(axis=1), 0.5, rtol=0.1)
    correlations = np.corrcoef([*noise, *sample_noise("dimensions: 2 seed: 1")])
    np.testing.assert_allclose(correlations, np.eye(6), atol=0.1)


def test_copies_of_a_suite_give_repeated_instances_the_same_noise_as_one_loop():
    suite = cocoex.Suite("btb", "instances: 1,2,1", "dimensions: 2", functions="F1(noise=0.5)")
    values = [copy.deepcopy(suite)[index]([0, 0]) for index in range(3)]
    assert values == [problem([0, 0]) for problem in suite]
    assert len({*values, *(problem([0, 0]) for problem in suite)}) == 6


def test_final_target_is_never_hit_under_noise():
    problem = cocoex.Suite("btb", functions="F1(noise=1)")[0]
    values = problem(np.tile(problem.landscape.x_opt, (20, 1)))
    assert problem.best_observed_fvalue1 == values.min() < problem.landscape.f_opt
    assert not problem.final_target_hit


def test_advancing_the_suite_frees_the_problem():
    suite = cocoex.Suite("btb", "instances: 1-2", "dimensions: 2 function_indices: 1")
    first, second = suite.next_problem(), suite.next_problem()
    assert (first.id, suite.current_problem, suite.current_index) == (None, second, 1)
    with pytest.raises(upstream.exceptions.InvalidProblemException):
        first([0.0, 0.0])
    with pytest.raises(ValueError, match="invalid"):
        cocoex.ExperimentRepeater(1).track(first)
    assert suite.next_problem() is None


def test_invalid_points_and_copies_are_rejected():
    problem = cocoex.Suite("btb", "", "")[0]
    assert problem((1, 2)) == problem(np.float32([1, 2])) == problem.landscape([1.0, 2.0])
    for x in [1.0], np.zeros((2, 3)), ["a", "b"]:
        with pytest.raises(ValueError, match="x must"):
            problem(x)
    assert problem.evaluations == 2
    for copy_problem in pickle.dumps, copy.deepcopy:
        with pytest.raises(TypeError, match="would not count"):
            copy_problem(problem)


def test_initial_proposals_match_cocoex():
    proposals = []
    for problem in upstream.Suite("bbob", "", "dimensions: 2")[0], cocoex.Suite("btb", "", "")[0]:
        np.random.seed(1)
        proposals.append([problem.initial_solution_proposal() for _ in range(3)])
    np.testing.assert_allclose(proposals[0], proposals[1])


@pytest.mark.parametrize("optimiser", [btb.DHW(), btb.SW(), btb.LPSO(), btb.GPSO(), btb.DE()])
def test_bundled_optimisers_give_the_same_run_as_through_ioh(optimiser):
    problem = cocoex.Suite("btb", "", "").get_problem("btb_f001_i02_d05", cocoex.Observer("btb"))
    best = optimiser(problem, budget=1500, seed=3)
    expected = optimiser(btb.problem("F1", 2, 5, side=10), budget=1500, seed=3)
    assert (problem.best_observed_fvalue1, problem.evaluations) == (best.f, best.evaluations)
    assert (best.f, best.evaluations) == (expected.f, expected.evaluations)

    sphere = cocoex.Suite("bbob", "", "dimensions: 2")[0]
    assert optimiser(sphere, budget=500, seed=3).f == sphere.best_observed_fvalue1


def test_repeated_sweeps_in_batches_cover_the_suite_once():
    for batch in range(2):
        suite = cocoex.Suite("btb", "instances: 1-2", "dimensions: 2,3 function_indices: 1-3")
        observer = cocoex.Observer("btb", "algorithm_name: random")
        repeater, scheduler = cocoex.ExperimentRepeater(10), cocoex.BatchScheduler(2, batch)
        while not repeater.done():
            for problem in suite:
                if scheduler.is_in_batch(problem) and not repeater.done(problem):
                    bounds = problem.lower_bounds, problem.upper_bounds
                    observer.observe(problem)
                    cocoex.solvers.random_search(problem, *bounds, 5 * problem.dimension)
                    repeater.track(problem)
    runs = btb.load("exdata").runs
    assert runs.groupby(["function", "dimension", "instance"]).size().tolist() == [2] * 12

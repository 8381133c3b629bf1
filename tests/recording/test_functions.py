import pickle

import ioh
import pytest

import btb_suite as btb
from btb_suite._recording.functions import identify_function, resolve_function, restore_function


@pytest.mark.parametrize(
    ("spec", "name", "seed_key", "log_name", "log_id"),
    [
        ("F3", "F3", 3, "BTB_F3", 2003),
        ("BTB_F3", "F3", 3, "BTB_F3", 2003),
        ("ioh:BTB_F3", "F3", 3, "BTB_F3", 2003),
        (" BBOB: f21", "bbob:21", "bbob:21", "Gallagher101", 21),
        ("ioh:CEC2022Levy", "ioh:CEC2022Levy", "ioh:CEC2022Levy", "CEC2022Levy", 1005),
    ],
)
def test_a_function_has_one_identity(spec, name, seed_key, log_name, log_id):
    function = resolve_function(spec)
    assert (function.name, function.seed_key) == (name, seed_key)
    instance = function.create_instance(1, 2)
    assert (function.log_name, function.log_id) == (log_name, log_id)
    assert (instance.log_name, instance.log_id) == (log_name, log_id)
    assert not function.requires_caller_process
    assert restore_function(name, function.to_dict()) == function
    assert pickle.loads(pickle.dumps(function)) == resolve_function(function) == function


@pytest.mark.parametrize(("spec", "upper"), [("F1", 2), ("bbob:1", 5)])
def test_side_scales_barrier_trees_only(spec, upper):
    assert resolve_function(spec).create_instance(1, 2, side=4).upper.tolist() == [upper] * 2


def test_a_wrapped_maximisation_problem_is_negated_and_stays_in_this_process():
    ioh.problem.wrap_real_problem(sum, "test_functions_sum", ioh.OptimizationType.MAX, -1, 2)
    function = resolve_function("ioh:test_functions_sum")
    instance = function.create_instance(1, 2)
    assert function.requires_caller_process
    assert (instance.objective([1, 2]), instance.f_opt, instance.x_opt) == (-3, -float("inf"), None)


@pytest.mark.parametrize("spec", ["bbob:25", "bbob:0", "ioh:OneMax", "ioh:"])
def test_an_unknown_function_is_rejected(spec):
    with pytest.raises(btb.InputError) as error:
        resolve_function(spec)
    assert error.value.parameter == "functions"


@pytest.mark.parametrize(("problem_id", "name"), [("BTB_F2", "F2"), (7, "bbob:7")])
def test_meta_data_identifies_a_function(problem_id, name):
    assert identify_function(ioh.get_problem(problem_id, 1, 2).meta_data).name == name

import json
import subprocess
import sys
from pathlib import Path

import ioh
import numpy as np
import pytest

import btb_suite as btb


def test_own_problem_does_not_replace_the_wrapped_one():
    btb.problem("F3")
    assert ioh.get_problem("BTB_F3", 1, 2)([0, 0]) == btb.landscape("F3", 1, 2)([0, 0])


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [((-1, 2), "instance"), ((1, 1), "dimension"), ((1, 1001), "dimension")],
)
def test_out_of_range_argument_is_rejected(arguments, parameter):
    with pytest.raises(btb.InputError) as error_info:
        ioh.get_problem("BTB_F1", *arguments)
    assert error_info.value.parameter == parameter


def test_registered_class_is_known_by_name():
    function = btb.FunctionClass("ioh-pair", [btb.Basin(-1, 1, count=2)], side=10)
    assert btb.register(function) == btb.register(function) == "BTB_ioh-pair"
    problem = ioh.get_problem("BTB_ioh-pair", 4, 3)
    assert problem([1, 2, 3]) == btb.landscape("IOH-pair", 4, 3)([1, 2, 3])
    assert problem.bounds.ub.tolist() == [5] * 3
    for name in "ioh-pair", "f3":
        with pytest.raises(btb.InputError):
            btb.register(btb.FunctionClass(name, [btb.Basin(-2, 1)]))


def test_variant_has_one_identity_on_every_route():
    text = "F3(condition=1e4, rotated=True)"
    own_problem = btb.problem(text, 1, 3)
    names = btb.register(text), f"BTB_{text}", f"BTB_{own_problem.function.name}"
    x = own_problem.optimum.x + 0.01
    with btb.Analyzer() as logger:
        for problem in own_problem, *(ioh.get_problem(name, 1, 3) for name in names):
            problem.attach_logger(logger)
            assert problem(x) == own_problem.landscape(x) != btb.landscape("F3", 1, 3)(x)
    assert logger.runs.function.tolist() == ["F3(condition=10000.0, rotated=True)"] * 4
    (path,) = Path("ioh_data").glob("*.json")
    index = json.loads(path.read_text())
    assert index["function_id"] == own_problem.meta_data.problem_id != 2003
    assert index["function_name"] == own_problem.meta_data.name == names[0] != "BTB_F3"


def test_interleaved_instances_and_dimensions_keep_their_values():
    keys = [(instance, dimension) for instance in range(40) for dimension in (2, 3)]
    problems = [ioh.get_problem("BTB_F1", *key) for key in keys]
    for key, problem in 2 * list(zip(keys, problems, strict=True)):
        x = np.ones(key[1])
        assert problem(x) == problem(x) == btb.landscape("F1", *key)(x)


def test_suite_passes_each_run_to_the_logger():
    ids = [ioh.get_problem_id(name, ioh.ProblemClass.REAL) for name in ("BTB_F1", "BTB_F4")]
    suite, logger = ioh.suite.Real(ids, [1, 2], [3]), btb.BasinLogger()
    suite.attach_logger(logger)
    for problem in suite:
        problem(problem.optimum.x)
    assert logger.runs[["function", "instance", "success"]].values.tolist() == [
        [name, instance, True] for name in ("F1", "F4") for instance in (1, 2)
    ]


EXPERIMENT_SCRIPT = """
import multiprocessing, ioh, btb_suite as btb

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    for njobs in 1, 2:
        ioh.Experiment(
            btb.DHW(), ["BTB_F1", "BTB_F3"], [1, 2], [2], reps=2, njobs=njobs,
            problem_class=ioh.ProblemClass.REAL, folder_name=f"{njobs}-jobs", zip_output=False,
        )()
"""


def test_experiment_runs_with_one_and_two_jobs():
    Path("script.py").write_text(EXPERIMENT_SCRIPT)
    subprocess.run([sys.executable, "script.py"], check=True, timeout=600)
    for njobs in 1, 2:
        indices = [json.loads(path.read_text()) for path in Path(f"{njobs}-jobs").glob("*.json")]
        assert sorted(index["function_name"] for index in indices) == ["BTB_F1", "BTB_F3"]
        runs = [run for index in indices for run in index["scenarios"][0]["runs"]]
        assert len({(run["best"]["evals"], *run["best"]["x"]) for run in runs}) == len(runs) == 8
        assert all(0 <= run["best"]["y"] < 0.2 for run in runs)


def test_import_loads_no_heavy_library():
    code = "import sys, btb_suite._cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "pandas", "matplotlib", "scipy", "cma", "cocopp"} & set(modules)

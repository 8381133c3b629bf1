"""The contents of exports. Their running times are tested in coco/test_running_times.py."""

import json
import ntpath
from pathlib import Path

import ioh
import iohinspector
import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite._classes import registry
from btb_suite._storage.journal import Journal
from btb_suite.coco import cocoex, cocopp

TWO_BASINS = btb.FunctionClass('../"twin", é', [btb.Basin(-1, 1), btb.Basin(-2, 1)])
SPECIAL_NAME = '../it\'s "mine", \\ é'


def run_experiment(algorithms="DE", functions=("F1",), **options):
    return btb.run(algorithms, functions, [8], **{"runs": 2, "budget": 300, "workers": 1} | options)


def read_indices(directory):
    actual = (json.loads(path.read_text()) for path in Path(directory).glob("*.json"))
    return {index["function_name"]: index for index in actual}


def test_ioh_export_has_every_run():
    results = run_experiment(
        {SPECIAL_NAME: btb.DE(), "SW": btb.SW()}, ["F3", TWO_BASINS, "bbob:21"]
    )
    directories = btb.export(results, "ioh")
    assert sorted(directories) == sorted(Path("ioh-logs").iterdir()) and len(directories) == 2
    manager = iohinspector.DataManager()
    manager.add_folder("ioh-logs")
    ids = {"F3": 2003, TWO_BASINS.name: registry.get_log_id(TWO_BASINS), "bbob:21": 21}
    runs = results.runs.assign(function=results.runs.function.map(ids))
    actual = manager.overview["algorithm_name", "function_id", "instance", "evals", "best_y"]
    expected = runs[["algorithm", "function", "instance", "evaluations", "error"]]
    assert sorted(actual.rows()) == sorted(expected.itertuples(index=False, name=None))

    actual = read_indices(directories[0])
    assert (actual["BTB_F3"]["suite"], actual["Gallagher101"]["suite"]) == ("BTB", "BBOB")
    first, row = actual["BTB_F3"]["scenarios"][0]["runs"][0], results.runs.iloc[0]
    assert (first["region"], first["success"], first["jumps"]) == (
        row.region,
        row.success,
        row.jumps,
    )
    assert btb.landscape("F3", 1, 8)(first["best"]["x"]) == row.best_f


@pytest.mark.filterwarnings("ignore::UserWarning:cocopp")
def test_coco_export_is_split_by_suite():
    results = run_experiment({SPECIAL_NAME: btb.DE()}, [TWO_BASINS, "bbob:21", "F3"])
    directories = btb.export(results, "coco", "a/b")
    assert [directory.parent for directory in directories] == [Path("a/b/btb"), Path("a/b/bbob")]
    actual = {
        (data.suite_name, data.funcId): data.finalfunvals.tolist()
        for directory in directories
        for data in cocopp.load(str(directory))
    }
    keys = ("btb", 6), ("bbob", 21), ("btb", 3)
    errors = results.runs.groupby("function", sort=False).error.agg(list)
    assert actual == {key: pytest.approx(e, 1e-9) for key, e in zip(keys, errors, strict=True)}


def test_coco_rows_match_the_observer():
    observer = cocoex.Observer("btb", "")
    for problem in cocoex.Suite("btb", "instances: 1-3", "dimensions: 8 function_indices: 1"):
        btb.GPSO()(problem.observe_with(observer), budget=20_000, seed=1)
    (directory,) = btb.export(observer.result_folder, "coco")

    def read_rows(directory, suffix):
        return np.loadtxt(f"{directory}/data_f1/bbobexp_f1_DIM8{suffix}", comments="%")[
            :, [0, 2, 4]
        ]

    np.testing.assert_equal(
        read_rows(directory, ".tdat"), read_rows(observer.result_folder, ".tdat")
    )
    # COCO also logs each run's second improvement, whether or not it reaches a target.
    live, exported = (
        {*map(tuple, read_rows(f, ".dat"))} for f in (observer.result_folder, directory)
    )
    assert len(live) > 100 and len(live ^ exported) <= 2 * 3


@pytest.mark.filterwarnings("ignore::UserWarning:cocopp")
def test_runs_without_a_finite_first_value_are_exported():
    def optimise(problem):
        problem(np.full(8, 1e200))
        if problem.meta_data.instance == 2:
            problem(problem.optimum.x)

    results = run_experiment(optimise, allow_oracle=True)
    manager = iohinspector.DataManager()
    manager.add_folder(str(*btb.export(results, "ioh")))
    assert manager.load(monotonic=False)["run_id", "evaluations", "raw_y"].rows() == [
        (1, 1, 3e21),
        (2, 1, 3e21),
        (2, 2, 0),
    ]
    assert cocopp.load(str(*btb.export(results, "coco")))[0].detERT([1e-8]) == [3]


def test_colliding_function_ids_are_made_distinct(monkeypatch):
    monkeypatch.setattr(registry, "get_log_id", lambda _: 30_000)
    actual = read_indices(*btb.export(run_experiment(functions=["F1", TWO_BASINS]), "ioh"))
    assert sorted(index["function_id"] for index in actual.values()) == [30_000, 30_001]


def test_command_exports_and_rejects_invalid_arguments(cli):
    run_experiment(out="results", runs=None, instances=[70_000])
    process = cli("export", "results", "--to", "ioh")
    assert (process.returncode, process.stdout) == (0, f"Wrote {Path('ioh-logs/DE')}\n")
    assert "iohinspector cannot load instances above 65,535" in process.stderr
    assert read_indices("ioh-logs/DE")["BTB_F1"]["scenarios"][0]["runs"][0]["instance"] == 70_000
    for arguments, cause in [
        (["results", "--to", "ioh"], "ioh-logs"),
        (["results", "--to", "coco", "--out", "results"], "new or empty"),
        (["results", "--to", "csv"], "'csv'"),
        (["typo", "--to", "coco"], "typo"),
    ]:
        process = cli("export", *arguments)
        assert process.returncode == 2 and cause in process.stderr


@pytest.mark.parametrize("log_format", ["ioh", "coco"])
@pytest.mark.parametrize("exception", [KeyboardInterrupt, OSError])
def test_interrupted_export_leaves_no_files(monkeypatch, log_format, exception):
    results, append = run_experiment(runs=6), Journal.append
    failing_instance = np.random.default_rng(len(log_format)).integers(2, 7)

    def append_or_fail(journal, record, function_class):
        if record.key.instance == failing_instance:
            raise exception
        append(journal, record, function_class)

    monkeypatch.setattr(Journal, "append", append_or_fail)
    with pytest.raises(exception):
        btb.export(results, log_format)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("log_format", ["ioh", "coco"])
def test_export_loads_with_all_metrics(log_format):
    def optimise(problem):
        problem.log_metric("restart_count", 2)
        problem(np.full(8, 1 / (problem.meta_data.instance - 1)))  # fails on instance 1

    results = run_experiment({"DE": btb.DE(), "mine": optimise}, [TWO_BASINS, "F1(noise=0.1)"])
    btb.export(results, log_format, "logs")
    loaded = btb.load("logs")
    pd.testing.assert_frame_equal(loaded.runs, results.runs)
    pd.testing.assert_frame_equal(loaded.visits, results.visits)
    assert results.runs.failure.count() == 2


@pytest.mark.parametrize("log_format", ["ioh", "coco"])
def test_sweep_levels_are_not_pooled(log_format):
    sweep = {"SW.walkers": [2, 3], "condition": [1, 100], "budget": ["10D", "20D"]}
    results = btb.run("SW", "F1", [2, 3], runs=2, sweep=sweep, workers=1)
    directories = btb.export(results, log_format, "logs")
    assert len(directories) == 4
    for directory in directories:
        (directory / "runs.btb").unlink()
    runs = btb.load("logs").runs
    cells = runs.groupby(["algorithm", "function", "dimension"])
    assert cells.size().tolist() == [2] * 16 and (cells.evaluations.nunique() == 1).all()
    np.testing.assert_allclose(sorted(runs.error), sorted(results.runs.error), rtol=1e-8)


def test_noisy_export_has_noise_free_rows_and_the_incumbent_as_recommendations():
    results = run_experiment(functions=["F1(noise=3)"], runs=1)
    (directory,) = btb.export(results, "coco")
    f_opt = results.runs.f_opt[0]
    for suffix, array_name in (".dat", "noise_free_trace"), (".mdat", "trace"):
        rows = np.loadtxt(next(directory.rglob(f"*{suffix}")), comments="%")
        assert rows[-1, 2] == pytest.approx(results.arrays[array_name][0]["f"].min() - f_opt)


@pytest.mark.parametrize("log_format", ["ioh", "coco"])
def test_windows_device_names_are_avoided(log_format):
    (directory,) = btb.export(run_experiment({"NUL": btb.DE()}), log_format)
    assert not ntpath.isreserved(directory.name)
    assert btb.load(directory).runs.algorithm[0] == "NUL"


def test_unsupported_function_is_rejected():
    problem = ioh.get_problem("OneMax", 1, 4, ioh.ProblemClass.PBO)
    with btb.Analyzer(folder_name="logs") as logger:
        problem.attach_logger(logger)
        problem([0, 1, 0, 1])
    with pytest.raises(btb.InputError, match="OneMax"):
        btb.export("logs", "coco")


def test_many_runs_stay_in_one_file_and_in_order():
    results = btb.run("DE", ["F1"], [2, 3], runs=150, budget=60, workers=1)
    manager = iohinspector.DataManager()
    manager.add_folder(str(*btb.export(results, "ioh")))
    rows = manager.load(include_meta_data=True).group_by("dimension", "instance").min()
    expected = results.runs[["dimension", "instance", "error"]].itertuples(index=False, name=None)
    assert sorted(rows["dimension", "instance", "raw_y"].rows()) == sorted(expected)
    assert len(list(Path("ioh-logs").rglob("*.dat"))) == 2

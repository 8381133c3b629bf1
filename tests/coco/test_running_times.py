"""The real readers, on live and exported logs, against `Results.running_times`."""

from pathlib import Path

import iohinspector
import numpy as np
import polars as pl
import pytest

import btb_suite as btb
from btb_suite.coco import cocoex, cocopp

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:cocopp")

FUNCTIONS, DIMENSIONS, INSTANCES = ["F1", "F3", "F4"], [3, 30], range(1, 7)


def converge_to_basin(problem, budget):
    """Converge to a basin's minimum, where the error is within rounding of a target."""
    land = problem.landscape
    rng = np.random.default_rng([land.instance, land.dimension, budget])
    suboptimal = np.flatnonzero(land.is_basin & (land.depths == np.unique(land.depths)[1]))
    minimiser = land.x_opt if land.instance % 3 == 0 else land.centres[suboptimal[0]]
    for step in range(budget):
        problem(minimiser + rng.normal(size=land.dimension) * 10 ** (1 - step / 20))


def list_running_times(results):
    table = results.running_times()
    cells = table.groupby(["function", "dimension"])
    assert len(cells) == 6 and table.hits.between(1, 5).sum() > 100
    return [(int(name[1]), n, cell.target.values, cell.ert.values) for (name, n), cell in cells]


def assert_cocopp_agrees(directory, results):
    data = cocopp.load(str(directory)).dictByDimFunc()
    for number, n, targets, expected in list_running_times(results):
        # cocopp's own targets differ from 10^(k/5) in the last bits.
        np.testing.assert_allclose(
            data[n][number][0].detERT(targets * (1 + 1e-12)), expected, 1e-12
        )


def assert_iohinspector_agrees(directory, results):
    manager = iohinspector.DataManager()
    manager.add_folder(str(directory))
    assert sorted(manager.overview["evals"]) == [400] * 36
    data = manager.load(include_meta_data=True)
    for number, n, targets, expected in list_running_times(results):
        cell = data.filter(pl.col("function_id") == 2000 + number, pl.col("dimension") == n)
        for target, ert in list(zip(targets, expected, strict=True))[::5]:
            # Its 50 targets lie evenly between two ends, so each of COCO's is made an end.
            table = iohinspector.metrics.aggregate_running_time(
                cell, f_min=target, f_max=1e3, scale_f_log=False, eval_max=400
            )
            assert table.ERT.iloc[0] == pytest.approx(ert, 1e-12), (number, n, target)


def test_cocopp_agrees_on_observed_and_exported_logs():
    observer = cocoex.Observer("btb", "")
    suite = cocoex.Suite("btb", "instances: 1-3", "dimensions: 3,30", functions=FUNCTIONS)
    for sweep in range(2):
        for problem in suite:
            converge_to_basin(
                problem.observe_with(observer), 400 + 50 * problem.id_instance + sweep
            )
    results = btb.load(observer.result_folder)
    assert_cocopp_agrees(observer.result_folder, results)
    assert_cocopp_agrees(*btb.export(results, "coco"), results)
    Path(observer.result_folder, "runs.btb").unlink()
    assert_cocopp_agrees(observer.result_folder, btb.load(observer.result_folder))


def test_iohinspector_agrees_on_analyzer_logs():
    with btb.Analyzer(folder_name="live") as logger:
        for function in FUNCTIONS:
            for n in DIMENSIONS:
                for instance in INSTANCES:
                    problem = btb.problem(function, instance, n)
                    problem.attach_logger(logger)
                    converge_to_basin(problem, 400)
                    problem.reset()
    assert_iohinspector_agrees("live", results := btb.load("live"))
    Path("live/runs.btb").unlink()
    assert btb.load("live").running_times().equals(results.running_times())


def test_both_readers_agree_on_an_export_with_failed_runs():
    def fail_on_first_instances(problem, budget):
        if problem.meta_data.instance < 3:
            raise RuntimeError("injected failure")
        converge_to_basin(problem, budget)

    results = btb.run(
        fail_on_first_instances,
        FUNCTIONS,
        DIMENSIONS,
        runs=6,
        budget=400,
        target=0,
        workers=1,
        allow_oracle=True,
    )
    assert results.runs.failure.count() == 12
    assert_cocopp_agrees(*btb.export(results, "coco"), results)
    assert_iohinspector_agrees(*btb.export(results, "ioh"), results)

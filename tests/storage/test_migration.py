"""Directories in results format 1, as release 0.1.0 wrote them."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite._storage.directory import open_for_reading

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def stored_directories(in_empty_directory):
    shutil.copytree(STORED / "0.1.0", ".", dirs_exist_ok=True)
    shutil.copytree(STORED / "0.1.0-studies", ".", dirs_exist_ok=True)


def read_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if path.name != ".lock"}


def read_table(path):
    return pd.read_csv(path, converters={"r": float})


@pytest.mark.parametrize("directory", ["results", "tuning", "fdc"])
def test_reading_modifies_nothing(directory):
    files = read_files(directory)
    assert len(btb.load(directory).runs) > 0
    assert read_files(directory) == files
    assert not Path(directory, ".lock").exists()


def test_refused_plan_does_not_migrate():
    files = read_files("results")
    with pytest.raises(btb.InputError, match="--budget 600"):
        btb.run("DE", "F1", 3, runs=1, budget=601, workers=1, out="results")
    assert read_files("results") == files


def test_runs_get_the_metrics_that_their_traces_determine():
    migrated = btb.load("results").runs.iloc[:4]
    fresh = btb.run("SW(walkers=5)", ["class.toml", "F1"], 3, runs=2, budget=600, workers=1).runs
    columns = ["side", "last_jump", "attractor", "success_auc", "aocc"]
    pd.testing.assert_frame_equal(migrated[columns], fresh[columns])
    assert migrated[["basins_visited", "first_hit"]].isna().all(axis=None)
    is_known = migrated.outcome.notna()
    assert migrated.outcome[is_known].tolist() == fresh.outcome[is_known].tolist()
    assert fresh.outcome[~is_known].isin(["lost", "missed"]).all()
    assert btb.load("results").visits.empty


def test_changed_optimiser_is_refused():
    with pytest.raises(btb.InputError) as error:
        btb.run({"SW(walkers=5)": "SW(walkers=6)"}, "F1", 3, budget=600, workers=1, out="results")
    assert error.value.parameter == "algorithms"


def test_fdc_keeps_its_correlations_and_points():
    results = btb.load("fdc")
    assert results.factors == ("budget",)
    expected = read_table("fdc/fdc.csv")
    assert results.runs.budget.tolist() == expected.budget.tolist()
    assert results.runs.r_to_best.tolist() == expected.r.tolist()
    with np.load("fdc/budget-50/points/DE_F1-cf35d9-2-1-2.npz") as arrays:
        assert np.array_equal(results.arrays["point_errors"][1], arrays["error"])
    assert np.count_nonzero(results.arrays["point_errors"].lengths) == 4


def test_fdc_extends():
    arguments = "DE", ["F1", "bbob:21"], 2
    options = {"budgets": [50, 80, "100D"], "runs": 3, "workers": 1, "quiet": True}
    extended, fresh = btb.fdc(*arguments, **options, out="fdc"), btb.fdc(*arguments, **options)
    pd.testing.assert_frame_equal(extended.runs, fresh.runs)
    for key, points in fresh.points.items():
        pd.testing.assert_frame_equal(extended.points[key], points)


def test_tuning_keeps_its_trials_and_training_runs():
    assert btb.load("tuning").runs.instance.max() == 3
    assert btb.load("tuning", role="training").runs.instance.tolist() == [50_001, 50_002] * 3
    [expected] = json.loads(Path("tuning/tuning.json").read_text()).values()
    with contextlib.closing(open_for_reading(Path("tuning"))) as database:
        [search] = database.get_definition("metadata", "searches").values()
    assert search["trials"] == expected["trials"]


def test_tuning_extends():
    stored_trials = read_table("tuning/trials.csv")
    options = {"train": 2, "test": 3, "budget": 300, "workers": 1, "quiet": True}
    btb.tune("SW", "F1", 2, trials=3, **options, out="tuning")
    trials = read_table("tuning/trials.csv")
    assert len(trials) == 4
    columns = ["mean_error", "parameter_walkers", "parameter_step"]
    pd.testing.assert_frame_equal(trials[columns].iloc[:3], stored_trials[columns])


@pytest.mark.parametrize(
    "path",
    [
        "tuning/tuning.json",
        "tuning/training/results.sqlite",
        "fdc/budget-50/points/DE_F1-cf35d9-2-1-2.npz",
    ],
)
def test_truncated_part_is_named(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-100])
    with pytest.raises(btb.InputError, match=Path(path).name):
        btb.load(Path(path).parts[0])

"""The files that each release stored open whole, and keep their meaning."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import btb_suite as btb

STORED = Path(__file__).parent / "stored"
RELEASES = sorted(path.name for path in STORED.glob("*[0-9]"))


@pytest.fixture(autouse=True, params=RELEASES)
def release(request, in_empty_directory):
    for name in request.param, f"{request.param}-studies":
        shutil.copytree(STORED / name, ".", dirs_exist_ok=True)


def test_class_file_builds_the_exported_instance():
    built, loaded = btb.landscape("class.toml", 3, 4), btb.Landscape.load("instance.json")
    for name in "parents", "centres", "radii", "depths", "slopes":
        assert np.array_equal(getattr(built, name), getattr(loaded, name))
    assert loaded(built.x_opt) == built.f_opt


def read_text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_results_open_and_extend():
    stored_table = read_text_table("results/runs.csv")
    results = btb.load("results")
    assert len(results.runs) == len(stored_table)
    assert results.classes["kept"] == btb.FunctionClass.from_file("class.toml")
    assert results.runs.failure.count() == 6
    assert results.report().exists()

    plan = "SW(walkers=5)", ["class.toml", "F1"], 3
    fresh = btb.run(*plan, runs=2, budget=600, workers=1)
    for row_index in range(4):
        assert np.array_equal(results.traces[row_index], fresh.traces[row_index])
        assert np.array_equal(results.best_points[row_index], fresh.best_points[row_index])
    btb.run(*plan, runs=3, budget=600, workers=1, out="results")
    extended_table = read_text_table("results/runs.csv")[stored_table.columns]
    assert len(extended_table) == len(stored_table) + 2
    assert extended_table.query("instance != '3'").reset_index(drop=True).equals(stored_table)


def test_journal_opens():
    logged, stored = btb.load("logs"), btb.load("results")
    columns = ["function", "instance", "evaluations", "best_f", "region", "success", "jumps"]
    assert logged.runs[columns].iloc[0].tolist() == stored.runs[columns].iloc[0].tolist()
    assert np.array_equal(logged.traces[0], stored.traces[0])


def test_studies_open():
    table_paths = {*Path().glob("*/runs.csv"), Path("fdc/fdc.csv")}
    assert len(table_paths) >= 3
    for path in table_paths:
        results = btb.load(path.parent)
        table = read_text_table(path)
        if "split" in table:
            table = table[table.split != "train"]
        assert set(results.runs.best_f.dropna()) == {float(text) for text in table.best_f if text}
        assert set(results.factors) <= set(table.columns)

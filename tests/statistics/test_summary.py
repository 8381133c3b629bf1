"""The test against chance, anytime scores, marks, and missing values."""

import copy
import math

import factories
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import btb_suite as btb

FUNNEL, DECOY, OPTIMUM = {"region": 1}, {"region": 2}, {"region": 6, "success": True}
PLAIN_LOG = dict.fromkeys(["region", "success", "jumps", "chance", "budget"])


def make_cell(runs, **columns):
    return factories.make_results({"instance": k} | columns | run for k, run in enumerate(runs, 1))


def test_unconverged_runs_are_no_evidence_against_chance():
    results = btb.run("SW", "F1", 5, runs=31, budget=5000, workers=1, quiet=True)
    cell = results.summary().iloc[0]
    assert (cell.success_rate, cell.unconverged_share, cell.significant) == (0, 1, False)
    assert math.isnan(cell.p_value)
    assert "0.000 u100%" in str(results)


def test_chance_is_tested_among_runs_in_a_basin_and_the_rate_counts_all():
    results = make_cell([FUNNEL] * 86 + [OPTIMUM] * 9 + [DECOY] * 3 + [{"failure": "x"}] * 2)
    cell = results.summary().iloc[0]
    assert (cell.success_rate, cell.converged_success_rate) == (0.09, 0.75)
    assert cell.unconverged_share == 0.86
    assert cell.p_value == pytest.approx(stats.binomtest(9, 12, 0.25).pvalue)
    assert results.table().rows[0][-1].tone == 1


def test_anytime_scores_are_means_in_which_a_failed_run_scores_zero():
    runs = [{"aocc": 0.9, "success_auc": 0.6}, {"aocc": 0.3, "success_auc": 0.0}, {"failure": "x"}]
    results = make_cell(runs)
    cell = results.summary().iloc[0]
    assert (cell.aocc, cell.success_auc) == pytest.approx((0.4, 0.2))
    assert cell.aocc_low <= 0.4 <= cell.aocc_high
    assert [results.table(name).rows[0][-1].text for name in ("aocc", "success_auc")] == [
        "0.400",
        "0.200",
    ]


def test_a_logged_run_is_not_penalised_for_finishing_early():
    solved = OPTIMUM | {"evaluations": 100, "error": 1e-9, "aocc": 0.5, "success_auc": 0.5}
    stuck = {"algorithm": "B", "evaluations": 1000, "aocc": 0.2, "success_auc": 0.0}
    summary = make_cell([solved, stuck], budget=None).summary()
    assert summary.aocc.tolist() == pytest.approx([(50 + 900) / 1000, 0.2])
    assert summary.success_auc.tolist() == pytest.approx([(50 + 900) / 1000, 0])


@pytest.mark.parametrize(
    ("runs", "is_marked"),
    [
        ([{"evaluations": 49}, {"evaluations": 49}, {}], True),
        ([{"evaluations": 49}, {}], False),
        ([{"evaluations": 50}], False),
        ([{"evaluations": 10, "error": 1e-11}], False),
        ([{"evaluations": 10, "budget": None}], False),
    ],
)
def test_tables_mark_cells_that_returned_early_without_the_target(runs, is_marked):
    results = make_cell(runs)
    for name in "success", "error", "ert", "ranks":
        assert ("‡" in results.table(name).markdown()) == is_marked


def test_runs_that_stopped_at_the_target_of_their_cell_are_not_scored_below_it():
    runs = [
        {"algorithm": name, "instance": k, "evaluations": 50, "budget": 1000, "error": error}
        for name, error in [("A", 0.2), ("B", 0.4)]
        for k in range(10)
    ]
    results = factories.make_results(runs)
    cells = tuple(copy.replace(cell, target=0.5) for cell in results.cells)
    results = copy.replace(results, cells=cells)
    assert not results.summary().returned_early.any()
    assert results.running_times(1).ert.tolist() == [50, 50]
    assert results.running_times(0.1).ert.isna().all()
    assert (results.comparisons().p_value == 1).all()
    assert "do not measure convergence" in results.table("error").markdown()
    assert results.table("ert", reference="A").rows[0][-1].text == "-"


def test_runs_of_a_plain_log_have_errors_and_nothing_about_basins():
    results = make_cell(
        [{"error": 1e-9}, {"error": 3.0}, {"failure": "x"}], **PLAIN_LOG, f_opt=None
    )
    cell = results.summary().iloc[0]
    missing = "success_rate successes p_value significant jumps_mean unconverged_share aocc"
    assert cell[missing.split()].isna().all()
    assert cell.median_error == 3
    assert results.running_times(1e-8).ert[0] == 50 + 100 + 100
    assert results.attainment().empty and results.uniformity().empty
    assert not results.table("success").rows and "Median error" in str(results)


def test_a_run_without_a_recorded_success_is_left_out_and_counted_in_a_note():
    results = make_cell([OPTIMUM, DECOY, PLAIN_LOG, PLAIN_LOG])
    cell = results.summary().iloc[0]
    assert cell.success_rate == 0.5
    assert (cell.low, cell.high) == pytest.approx(stats.binomtest(1, 2).proportion_ci())
    assert "Left out: 2 runs" in str(results.table())
    assert results.attainment().runs[0] == 2


def test_an_algorithm_without_success_is_compared_by_error_alone():
    runs = [{"algorithm": "A", "instance": k} | OPTIMUM for k in range(1, 9)]
    runs += [{"algorithm": "B", "instance": k, "error": 0.01} | PLAIN_LOG for k in range(1, 9)]
    results = factories.make_results(runs)
    assert results.comparisons()[["metric", "better"]].to_numpy().tolist() == [["error", "B"]]
    assert results.table("ranks").frame.mean_rank.tolist() == [2, 1]


def test_a_run_without_visits_is_neither_lost_nor_missed():
    outcomes = make_cell([OPTIMUM, DECOY, FUNNEL, DECOY | {"outcome": "lost"}]).table("outcomes")
    counts = outcomes.frame.iloc[0]
    assert counts[["success", "lost", "missed", "unconverged", "undetermined"]].tolist() == [
        1,
        1,
        0,
        1,
        1,
    ]


def test_tables_name_irreproducible_algorithms_and_count_interrupted_runs():
    results = factories.make_results([{"algorithm": "A"}, {"algorithm": "B"}])
    cells = results.cells[0], copy.replace(results.cells[1], is_reproducible=False)
    results = copy.replace(results, cells=cells, interrupted_count=2)
    assert results.summary().is_reproducible.tolist() == [pd.NA, False]
    assert "from the seed: B." in str(results) and "2 interrupted runs" in str(results)


def test_levels_of_a_sweep_are_never_pooled():
    options = {"runs": 8, "workers": 1, "quiet": True}
    sweep = {"condition": [1, 100], "budget": [300, 3000], "DE.population": [5, 20]}
    results = btb.run(["DHW", "DE"], "F1", 2, sweep=sweep, **options)
    algorithms = {"DHW": btb.DHW(), "DE": btb.DE(population=5)}
    alone = btb.run(algorithms, "F1(condition=100)", 2, budget=3000, **options)
    selection = "condition == 100 and budget == 3000"
    summary = results.summary()
    assert len(summary) == 12 and (summary.runs == 8).all()
    columns = ["success_rate", "median_error", "aocc", "jumps_mean"]
    np.testing.assert_array_equal(summary.query(selection)[columns][:2], alone.summary()[columns])
    comparisons = results.comparisons().query(f"{selection} and b == 'DE(population=5)'")
    assert comparisons.p_value.tolist() == alone.comparisons().p_value.tolist()
    table = results.table("error")
    assert table.header == [
        "function",
        "condition",
        "budget",
        "DHW",
        "DE(population=5)",
        "DE(population=20)",
    ]
    assert len(table.rows) == len(results.table("ranks").rows) == 4
    assert len(results.uniformity()) == len(results.running_times(1)) == 12


def test_a_factor_does_not_replace_a_statistic_of_the_same_name():
    function = btb.FunctionClass("f", [btb.Basin("-a", 1), btb.Basin(-1, 1)], parameters={"a": 2})
    options = {"runs": 2, "budget": 10, "workers": 1, "quiet": True}
    comparisons = btb.run(["DHW", "DE"], function, 2, sweep={"a": [2, 3]}, **options).comparisons()
    assert set(comparisons.a) == {"DHW"} and set(comparisons.factor_a) == {2, 3}


def test_a_variant_with_the_name_of_a_level_keeps_its_own_runs():
    options = {"budget": 50, "workers": 1, "quiet": True}
    sweep = {"condition": [100], "DE.population": [5]}
    btb.run("DE", "F1", 2, sweep=sweep, runs=2, out="swept", **options)
    btb.run("DE(population=5)", "F1", 2, sweep={"condition": [100]}, runs=3, out="a", **options)
    btb.run("DE(population=5)", "F1(condition=100)", 2, runs=4, out="b", **options)
    results = btb.load("swept", "a", "b")
    assert results.summary().runs.tolist() == [2, 3, 4]
    assert results.table().header[-2:] == ["DE(population=5)", "DE(population=5) (2)"]


@pytest.mark.parametrize(("side", "has_note"), [(100.0, False), (None, False), (10.0, True)])
def test_tables_say_that_runs_had_different_boxes(side, has_note):
    results = factories.make_results([{"side": 100.0}, {"algorithm": "B", "side": side}])
    assert ("side of the box" in results.table().markdown()) == has_note


def test_tables_name_the_algorithms_that_could_read_the_optimum():
    results = factories.make_results({"algorithm": name} for name in "ABC")
    values = zip(results.cells, (None, False, True), strict=True)
    cells = tuple(copy.replace(cell, allow_oracle=value) for cell, value in values)
    results = copy.replace(results, cells=cells)
    assert results.summary().allow_oracle.tolist() == [pd.NA, False, True]
    assert "(allow_oracle): C." in str(results)

import numpy as np
import pytest
from scipy.stats import chi2_contingency

import btb_suite as btb


@pytest.fixture(scope="module")
def cells():
    return btb.paper(runs=200, quiet=True).cells


def test_success_rates_are_near_table_3(cells):
    assert len(cells) == 25
    assert (cells.runs == 200).all()
    assert cells.success_z.abs().max() < 3.5


def test_jumps_are_near_table_4(cells):
    tolerance = np.maximum(0.25 * cells.paper_jumps_mean, 1)
    assert ((cells.jumps_mean - cells.paper_jumps_mean).abs() <= tolerance).all()


def test_z_is_that_of_the_two_proportion_test(cells):
    for cell in cells.itertuples():
        paper_successes = cell.paper_rate * 1001
        counts = [[cell.successes, 200 - cell.successes], [paper_successes, 1001 - paper_successes]]
        statistic = chi2_contingency(counts, correction=False).statistic
        assert cell.success_z**2 == pytest.approx(statistic)


def test_command_prints_both_tables_and_stores_the_runs(cli):
    completed = cli("paper", "--runs", 2, "--workers", 1)
    assert completed.returncode == 0
    assert "Table 3, success rate, 2 runs a cell" in completed.stdout
    assert "0.972" in completed.stdout
    assert "60 (38)" in completed.stdout
    assert len(btb.load("paper").runs) == 50

import itertools

import factories
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from btb_suite._statistics.paired import (
    adjust_holm,
    compute_error_score,
    run_sign_test,
    run_signed_rank_test,
)


def compute_success_p_value(a, b):
    a, b = (pd.array(side, "Float64").to_numpy(float, na_value=0) for side in (a, b))
    return run_sign_test(a - b)[0]


def compute_error_p_value(a, b, target=0):
    return run_signed_rank_test(compute_error_score(a, target) - compute_error_score(b, target))[0]


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=200))
def test_success_is_mcnemars_exact_test(pairs):
    wins, losses = pairs.count((True, False)), pairs.count((False, True))
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert compute_success_p_value(*zip(*pairs, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("n", [1, 2, 5, 20, 100, 101, 1000])
def test_error_is_wilcoxons_test_of_the_logs(n):
    rng = np.random.default_rng(n)
    for shift in 0, 0.3, -1:
        a, b = rng.normal(size=(2, n)) + np.array([[shift], [0]])
        expected = stats.wilcoxon(a, b, method="exact" if n <= 100 else "asymptotic").pvalue
        assert compute_error_p_value(np.exp(a), np.exp(b)) == pytest.approx(
            expected, rel=1e-6, abs=1e-14
        )


@given(st.lists(st.integers(-3, 3), max_size=10))
def test_tied_ranks_match_exact_enumeration(differences):
    untied = np.array([d for d in differences if d], float)
    ranks = stats.rankdata(abs(untied))
    sums = [ranks @ signs for signs in itertools.product([-1, 1], repeat=len(untied))]
    p_value, rank_sum = run_signed_rank_test(np.array(differences, float))
    assert p_value == pytest.approx(np.mean(np.abs(sums) >= abs(ranks @ np.sign(untied))))
    assert np.sign(rank_sum) == np.sign(ranks @ np.sign(untied))


def test_many_tied_ranks_are_as_in_scipy():
    differences = np.random.default_rng(0).integers(-3, 5, 400).astype(float)
    assert run_signed_rank_test(differences)[0] == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_failures_rank_last_and_negligible_differences_are_ties():
    assert compute_success_p_value([True] * 6, pd.array([None] * 6, "boolean")) == pytest.approx(
        2 / 2**6
    )
    assert compute_error_p_value([1e200] * 6, [np.nan] * 6) == pytest.approx(2 / 2**6)
    assert compute_error_p_value([np.inf] * 6, [np.nan] * 6) == 1
    assert compute_error_p_value([0.1] * 30, [10.1 - 10] * 30) == 1
    assert compute_error_p_value([0] * 30, [9e-11] * 30, 1e-10) == 1


@given(st.lists(st.floats(0, 1), max_size=12), st.sampled_from([0.01, 0.05, 0.5]))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    remaining, rejected = sorted(p_values), []
    while remaining and remaining[0] * len(remaining) < level:
        rejected.append(remaining.pop(0))
    p_values = np.array(p_values)
    assert sorted(p_values[adjust_holm(p_values) < level]) == rejected


def test_comparisons_pair_by_instance_whatever_the_order():
    rng = np.random.default_rng(1)
    instances = {"A": range(40), "B": range(10, 50), "C": range(50)}
    runs = [
        {
            "algorithm": name,
            "instance": k,
            "success": rng.random() < rate,
            "error": rng.random() ** e,
        }
        for name, rate, e in [("A", 0.1, 6), ("B", 0.9, 1), ("C", 0.8, 1)]
        for k in instances[name]
    ]
    results = factories.make_results(rng.permutation(runs))
    by_instance = results.runs.pivot(index="instance", columns="algorithm")
    comparisons = results.comparisons()
    assert len(comparisons) == 6
    for pair in comparisons.itertuples():
        a, b = by_instance[pair.metric][[pair.a, pair.b]].dropna().to_numpy(float).T
        wins, losses = (a > b).sum(), (a < b).sum()
        if pair.metric == "success":
            expected = stats.binomtest(wins, wins + losses).pvalue
        else:
            wins, losses = losses, wins
            expected = stats.wilcoxon(np.log(a / b), method="exact").pvalue
        assert (pair.instances, pair.a_wins, pair.b_wins) == (len(a), wins, losses)
        assert pair.p_value == pytest.approx(expected)
    for _, family in comparisons.groupby("metric"):
        assert family.p_holm.min() == pytest.approx(3 * family.p_value.min())
    winners = comparisons.dropna(subset="better").groupby("metric").better.agg(sorted).to_dict()
    assert winners == {"success": ["B", "C"], "error": ["A", "A"]}
    table = results.table("wins")
    texts = dict(zip(table.header, (entry.text for entry in table.rows[0]), strict=True))
    assert texts == {"function": "F1", "A": "0 : 2", "B": "1 : 0", "C": "1 : 0"}
    assert "not all run on the same instances" in table.markdown()


def test_repeats_do_not_increase_the_sample_size():
    results = factories.make_results(
        {"algorithm": name, "instance": k, "repeat": r, "success": name == "A"}
        for name in "AB"
        for k in range(3)
        for r in range(1, 51)
    )
    assert results.comparisons().p_value.tolist() == [pytest.approx(0.25), 1]
    assert results.summary().low[0] == pytest.approx(0.025 ** (1 / 3))
    assert results.uniformity().tested.tolist() == [3, 3]


def test_magnitudes_that_differ_only_by_rounding_share_a_rank():
    a, b = np.array([[3, 3, 3, 1, 2, 3, 0, 0], [2, 2, 2, 0, 0, 0, 1, 1]])
    assert len(set(abs(a / 3 - b / 3))) > 3
    assert run_signed_rank_test(a / 3 - b / 3) == run_signed_rank_test((a - b).astype(float))

import itertools
import math

import factories
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from btb_suite._statistics import compare_with_chance, compute_interval
from btb_suite._statistics.proportions import compute_mean_interval, compute_median_interval

COUNTS = st.integers(1, 3000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(COUNTS)
def test_interval_matches_scipy(count):
    expected = stats.binomtest(*count).proportion_ci(method="exact")
    assert compute_interval(*count) == pytest.approx(tuple(expected), rel=1e-7, abs=1e-11)


@pytest.mark.parametrize("chance", [1e-4, 1 / 102, 0.25, 1 / 3, 0.5, 0.9, 1])
@pytest.mark.parametrize("n", [1, 2, 7, 31, 100, 1001, 50_000])
def test_equal_chances_give_the_binomial_test(n, chance):
    nearby_counts = round(n * chance) + np.array([-3, -1, 0, 1, 3]) * math.ceil(math.sqrt(n) / 4)
    for k in {0, n, *np.clip(nearby_counts, 0, n).tolist()}:
        expected = stats.binomtest(k, n, chance).pvalue
        assert compare_with_chance(k, [chance] * n) == pytest.approx(expected, rel=1e-8, abs=1e-250)


@given(st.lists(st.sampled_from([0.01, 0.25, 0.5, 0.75, 1]), min_size=1, max_size=8))
def test_unequal_chances_match_exact_enumeration(chances):
    masses = np.zeros(len(chances) + 1)
    for outcome in itertools.product([0, 1], repeat=len(chances)):
        masses[sum(outcome)] += np.where(outcome, chances, 1 - np.array(chances)).prod()
    for k, mass in enumerate(masses):
        expected = 1 if k == sum(chances) else masses[masses <= mass * (1 + 1e-9)].sum()
        assert compare_with_chance(k, chances) == pytest.approx(expected)


@pytest.mark.parametrize("spread", [0.01, 1, 100])
def test_repeats_keep_the_level_however_much_instances_differ(spread):
    rng = np.random.default_rng(0)
    rates = rng.beta(0.25 * spread, 0.75 * spread, (1500, 20))
    totals = (rng.binomial(10, rates) / 10).sum(axis=1)
    assert np.mean([compare_with_chance(total, [0.25] * 20) < 0.05 for total in totals]) <= 0.05
    intervals = np.array([compute_interval(total, 20) for total in totals])
    assert np.mean((intervals[:, 0] <= 0.25) & (intervals[:, 1] >= 0.25)) >= 0.95


def test_the_papers_counts_give_the_pattern_of_its_section_7():
    table_3 = {
        ("F1", 4): (0.246, 0.972, 0.701, 0.282, 0.281),
        ("F2", 4): (0.189, 0.839, 0.443, 0.181, 0.0470),
        ("F3", 100): (5.00e-3, 0.133, 6.19e-2, 7.99e-3, 1.50e-2),
        ("F4", 101): (9.99e-3, 0.141, 0.0659, 9.99e-3, 0.102),
        ("F5", 102): (0.013, 0.146, 0.018, 0.005, 0.012),
    }
    table = factories.make_results(
        {"algorithm": name, "function": function, "instance": k, "chance": 1 / basins}
        | {"success": k < round(rate * 1001)}
        for (function, basins), rates in table_3.items()
        for name, rate in zip(["DHW", "SW", "LPSO", "GPSO", "DE"], rates, strict=True)
        for k in range(1001)
    ).table("success")
    marked = {
        name: [row[0].text for row in table.rows if row[k].is_significant]
        for k, name in enumerate(table.header)
        if k >= table.label_count
    }
    all_functions = ["F1", "F2", "F3", "F4", "F5"]
    assert marked == {
        "DHW": ["F2"],
        "SW": all_functions,
        "LPSO": all_functions,
        "GPSO": ["F1", "F2"],
        "DE": ["F1", "F2", "F4"],
    }
    assert [entry.tone for entry in table.rows[1][2:]] == [-1, 1, 1, -1, -1]


@pytest.mark.parametrize("count", [2, 6, 31, 200])
def test_mean_and_median_intervals_match_scipy(count):
    values = np.random.default_rng(count).normal(size=count)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert compute_mean_interval(values, -np.inf, np.inf) == pytest.approx(tuple(expected))
    low, high = stats.quantile_test(values).confidence_interval()
    expected = np.nan_to_num(low, nan=-np.inf), np.nan_to_num(high, nan=np.inf)
    assert compute_median_interval(values) == expected

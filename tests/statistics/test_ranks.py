import factories
import numpy as np
import pytest
from scipy import stats

FUNCTIONS, ALGORITHMS = ["f", "g", "h"], ["A", "B", "C"]


def make_error_results(errors):
    """`errors` is indexed by function, algorithm and instance."""
    return factories.make_results(
        {"function": FUNCTIONS[f], "algorithm": ALGORITHMS[a], "instance": k + 1, "error": error}
        | {"region": None, "success": None}
        for (f, a, k), error in np.ndenumerate(errors)
    )


def test_ranks_and_intervals_match_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    errors = np.exp(rng.normal(size=(3, 3, 21)) + np.array([0, 0.3, 1.5])[:, None])
    frame = make_error_results(errors).table("ranks").frame

    def compute_mean_ranks(sample):
        return stats.rankdata(np.median(sample, axis=2), axis=1).mean(axis=0)

    assert frame.mean_rank.tolist() == pytest.approx(compute_mean_ranks(errors))
    resamples = [
        compute_mean_ranks(np.take_along_axis(errors, rng.integers(0, 21, (3, 1, 21)), 2))
        for _ in range(1000)
    ]
    expected = np.quantile(resamples, [0.025, 0.975], axis=0)
    np.testing.assert_allclose([frame.low, frame.high], expected, atol=0.34)
    assert (frame.low < frame.high).any()


def test_resampling_is_paired_so_a_consistent_lead_is_certain():
    errors = np.exp(np.random.default_rng(0).normal(size=(2, 1, 15))) * np.array([[1], [1.01]])
    frame = make_error_results(errors).table("ranks").frame
    assert frame[["mean_rank", "low", "high"]].to_numpy().tolist() == [[1, 1, 1], [2, 2, 2]]


def test_ties_share_a_rank_and_incomplete_functions_are_left_out():
    runs = [{"algorithm": name, "success": name != "C"} for name in ALGORITHMS]
    table = factories.make_results([*runs, {"algorithm": "C", "function": "F2"}]).table("ranks")
    assert table.frame.mean_rank.tolist() == [1.5, 1.5, 3]
    assert set(table.frame.functions) == {1} and "left out" in str(table)


def test_one_instance_gives_no_information_about_the_interval():
    frame = make_error_results(np.array([[[1.0], [2.0], [3.0]]])).table("ranks").frame
    assert frame[["mean_rank", "low", "high"]].to_numpy().tolist() == [[k, 1, 3] for k in (1, 2, 3)]

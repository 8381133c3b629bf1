import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite.optimisers._registry import OPTIMISERS
from btb_suite.studies._profile import baselines, scoring
from btb_suite.studies._profile.design import get_design, select_design
from btb_suite.studies._profile.measurements import extract_measurements
from btb_suite.studies._profile.study import run_profile

BUNDLED_NAMES = [name for name, optimiser in OPTIMISERS.items() if optimiser.library is None]
AXIS_NAMES = [axis.name for axis in get_design().axes]
BIAS_NAMES = ["centre_bias", "axis_bias"]


def isotropic_es(problem, seed, contraction=1.0):
    """A (25, 100)-ES with self-adaptation. With `contraction` < 1, it drifts to the origin."""
    rng = np.random.default_rng(seed)
    lower, upper = problem.bounds.lb, problem.bounds.ub
    mean, sigma = rng.uniform(lower, upper), 0.2 * (upper[0] - lower[0])
    while True:
        sigmas = sigma * np.exp(0.3 * rng.standard_normal((100, 1)))
        points = contraction * mean + sigmas * rng.standard_normal((100, len(mean)))
        selected = np.argsort(problem(points))[:25]
        mean, sigma = points[selected].mean(axis=0), np.exp(np.log(sigmas[selected]).mean())


def contracting_es(problem, seed):
    isotropic_es(problem, seed, contraction=0.9)


def coordinate_search(problem, seed):
    """A line search over 40 step sizes along each coordinate in turn."""
    x = np.random.default_rng(seed).uniform(problem.bounds.lb, problem.bounds.ub)
    steps = np.append(np.outer([-20, 20], 0.3 ** np.arange(20)), 0)
    while True:
        for direction in np.eye(len(x)):
            points = x + np.outer(steps, direction)
            x = points[np.argmin(problem(points))]


def crash_on_even_instances(problem, seed):
    if problem.meta_data.instance % 2 == 0:
        raise ZeroDivisionError("<b>planted</b>")
    btb.DHW()(problem, budget=2_000, seed=seed)


def compute_profile(algorithms=None, **options):
    return run_profile(algorithms, workers=1, quiet=True, **options)


def select_profiled(frame):
    return frame[~frame.is_baseline]


@pytest.fixture(scope="module")
def baseline_profile():
    return compute_profile()


@pytest.fixture(scope="module")
def de_profile():
    return compute_profile({"mine": btb.DE()}, runs=8)


def test_baselines_are_complete_and_small():
    measurements, metadata = baselines.load_baselines()
    run_counts = measurements.groupby(["algorithm", "function", "dimension"]).instance.nunique()
    assert len(run_counts) == len(baselines.BASELINE_NAMES) * len(get_design().benchmarks)
    assert set(run_counts) == {baselines.BASELINE_RUNS}
    assert "failed" not in set(measurements.outcome)
    assert {"numpy", "scipy", "modcma"} <= set(metadata["libraries"])
    assert baselines.MEASUREMENTS_PATH.stat().st_size + len(str(metadata)) < 2_000_000


def test_bundled_baselines_are_reproduced_exactly():
    actual = extract_measurements(compute_profile(BUNDLED_NAMES, runs=2).results)
    key_columns = ["algorithm", "function", "dimension", "instance"]
    expected = actual[key_columns].merge(baselines.load_baselines().measurements, how="left")
    assert len(actual) == 6 * 2 * len(get_design().benchmarks)
    # AOCC uses the platform's logarithm.
    np.testing.assert_allclose(actual.pop("aocc"), expected.pop("aocc"), rtol=0, atol=1e-12)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_edited_class_file_is_detected(monkeypatch):
    metadata_path = Path("baselines.json")
    digest = get_design().benchmarks[0].function_class.digest
    metadata_path.write_text(baselines.METADATA_PATH.read_text().replace(digest, "0"))
    monkeypatch.setattr(baselines, "METADATA_PATH", metadata_path)
    with pytest.raises(btb.InputError, match=r"two-basins\.toml"):
        baselines.load_baselines.__wrapped__()


@pytest.mark.parametrize("axis", AXIS_NAMES)
def test_axis_separates_the_baselines_and_gets_harder(baseline_profile, axis):
    scores = baseline_profile.scores.query("axis == @axis")
    assert scores.low.max() > scores.high.min() + 0.1
    levels = baseline_profile.levels.query("axis == @axis").groupby("level", sort=False).value
    assert (levels.max() - levels.min() > 0.05).all()
    assert levels.mean().is_monotonic_decreasing


@pytest.mark.parametrize("axis", ["depth_gap", "basin_count", "nesting"])
def test_early_stop_does_not_change_success(de_profile, axis):
    level, benchmark = list(select_design(axis).axes[0].benchmarks.items())[2]
    full_runs = btb.run(
        "DE", benchmark.function_class, 10, runs=8, budget="2000D", target=0, workers=1, quiet=True
    ).runs
    rows = select_profiled(de_profile.levels)
    assert (
        rows[(rows.axis == axis) & (rows.level == level)].value.item() == full_runs.success.mean()
    )


def test_scores_equal_a_plain_count(de_profile):
    runs, visits = de_profile.results.runs, de_profile.results.visits
    scores = select_profiled(de_profile.scores).set_index("axis")
    noisy_runs = runs[runs.noise.fillna(0) > 0]
    assert scores.score["noise"] == pytest.approx(noisy_runs.success.mean())
    assert scores.unsolved_count["noise"] == (~noisy_runs.success).sum()
    ellipsoids = runs[runs.function == "ellipsoid"].query("rotated == True and offset > 0")
    assert scores.score["conditioning"] == pytest.approx(ellipsoids.aocc.mean())
    peaks = visits[visits.function == "equal-optima"].query("region > 0 and best_error <= 0.1")
    assert scores.score["niching"] == pytest.approx((1 / peaks.optima).sum() / (4 * 8))


def test_algorithm_ties_with_its_own_baseline(de_profile):
    scores = de_profile.scores.set_index(["algorithm", "axis"])[["score", "low", "high", "rank"]]
    pd.testing.assert_frame_equal(scores.loc["mine"], scores.loc["DE"])
    comparisons = de_profile.comparisons.query("baseline == 'DE'")
    assert set(zip(comparisons.difference, comparisons.verdict, strict=True)) == {(0, "=")}


def test_rank_counts_the_higher_scores(de_profile):
    for _, rows in de_profile.scores.groupby("axis"):
        expected = [1 + (rows.score > score + 1e-9).sum() for score in rows.score]
        assert rows["rank"].tolist() == expected


def test_verdict_has_the_sign_of_the_difference():
    profile = compute_profile("DE", runs=12, axes="conditioning")
    verdicts = profile.comparisons.set_index("baseline").verdict
    assert (verdicts["SW"], verdicts["LSHADE"]) == ("+", "-")


def test_breakdown_is_the_first_level_at_most_halfway_from_chance(baseline_profile):
    levels = baseline_profile.levels
    broken = levels[levels.value <= (1 + levels.chance.fillna(0)) / 2]
    expected = broken.groupby(["algorithm", "axis"])["level"].first().to_dict()
    scores = baseline_profile.scores.set_index(["algorithm", "axis"])
    assert scores.breakdown_level.dropna().to_dict() == expected


@pytest.mark.parametrize("correlation", [0, 0.5, 1])
@pytest.mark.parametrize("success_rate", [0.5, 0.8])
def test_success_interval_covers_the_true_rate(correlation, success_rate):
    rng = np.random.default_rng(1)
    covered_count = 0
    for _ in range(400):
        draws = np.where(rng.random(25) < correlation, rng.random(25), rng.random((5, 25)))
        _, low, high = scoring.estimate_mean((draws < success_rate).astype(float), "success")
        covered_count += low <= success_rate <= high
    assert covered_count >= 0.93 * 400


def test_planted_biases_are_flagged():
    algorithms = [isotropic_es, contracting_es, coordinate_search, "restart-cma"]
    biases = select_profiled(compute_profile(algorithms, runs=10, axes=BIAS_NAMES).biases)
    flagged = biases[biases.is_flagged]
    assert set(zip(flagged.algorithm, flagged.bias, strict=True)) == {
        ("contracting_es", "centre"),
        ("coordinate_search", "axis"),
    }


def test_too_few_runs_are_not_reported_as_unbiased():
    text = str(compute_profile("DE", runs=3, axes="axis_bias"))
    assert "too few runs" in text
    assert "not flagged" not in text


def test_optimiser_that_returns_immediately_is_not_reported_as_unbiased():
    profile = compute_profile(lambda problem: problem(problem.bounds.ub), runs=8, axes=BIAS_NAMES)
    assert not select_profiled(profile.biases).is_testable.any()
    text = " ".join(str(profile).split())
    assert "budget unused" in text
    assert "not flagged" not in text


def test_documented_ranking_is_current(baseline_profile):
    page = (Path(__file__).parents[2] / "docs" / "profile.md").read_text("utf-8")
    assert baseline_profile.table("ranking").markdown() in page


def test_failed_runs_score_zero_and_leave_the_bias_test():
    profile = compute_profile(crash_on_even_instances, runs=4, axes=["conditioning", "axis_bias"])
    (score,) = select_profiled(profile.scores).itertuples()
    runs = profile.results.runs
    assert score.score == pytest.approx(runs.aocc[runs.rotated == True].sum() / 16)  # noqa: E712
    assert (score.failed_count, score.failure_mode) == (8, "failed")
    assert select_profiled(profile.biases).pair_count.item() == 2
    assert "planted" in str(profile)
    page = profile.report().read_text("utf-8")
    assert "&lt;b&gt;planted" in page
    assert "<b>planted" not in page


def test_side_scales_the_box_and_keeps_the_scores():
    profile = compute_profile({"mine": "LPSO"}, runs=8, axes="depth_gap", side=10)
    assert set(profile.results.runs.side) == {10}
    scores = profile.scores.set_index("algorithm").score
    assert scores["mine"] == scores["LPSO"]


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"axes": ["nesting", "nosie"]}, "axes"),
        ({"axes": []}, "axes"),
        ({"runs": 0}, "runs"),
        ({"side": -1}, "side"),
    ],
)
def test_invalid_argument_is_rejected_before_any_run(options, parameter):
    with pytest.raises(btb.InputError) as error:
        compute_profile("SW", out="profile", **options)
    assert error.value.parameter == parameter
    assert not Path("profile").exists()


def test_command_writes_and_extends_a_directory(cli):
    arguments = "profile", "SW", "--runs", 2, "--workers", 1, "--axes"
    assert cli(*arguments, "Depth gap").returncode == 0
    edited_copy = Path("profile/classes/two-basins.toml")
    assert btb.FunctionClass.from_file(edited_copy) == get_design().benchmarks[0].base_class
    edited_copy.write_text("# edited")

    completed = cli(*arguments, "depth-gap,niching")
    assert completed.returncode == 0
    assert "SW is strongest on" in completed.stdout
    assert edited_copy.read_text() == "# edited"
    assert set(pd.read_csv("profile/scores.csv").axis) == {"depth_gap", "niching"}
    assert len(btb.load("profile").runs) == (5 + 4) * 2
    page = Path("profile/profile.html").read_text("utf-8")
    assert page.count("<img ") == 3
    assert not re.search(r'(?:src|href)="(?!data:|#)', page)


def test_command_without_an_algorithm_shows_the_baselines(cli):
    completed = cli("profile", "--axes", "noise,centre_bias")
    assert completed.returncode == 0
    assert all(name in completed.stdout for name in baselines.BASELINE_NAMES)
    assert [path.name for path in Path("profile").iterdir()] == ["baselines.html"]


def test_level_panels_keep_their_size_without_a_breakdown():
    profile = compute_profile("SW", runs=2, axes=["depth_gap", "noise"])
    assert select_profiled(profile.scores).breakdown_level.isna().all()
    figure = profile.plot("levels")
    figure.draw_without_rendering()
    plt.close(figure)
    assert min(ax.get_position().width for ax in figure.axes) > 0.4


def test_figure_shows_the_scores_and_embeds_no_type_3_font(de_profile):
    figure = de_profile.plot("scores")
    expected = select_profiled(de_profile.scores).score.tolist()
    assert expected in [np.ravel(line.get_xdata()).tolist() for line in figure.axes[0].lines]
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf")
    plt.close(figure)
    assert b"/Type3" not in buffer.getvalue()

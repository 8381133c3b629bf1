import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ioh
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import btb_suite as btb
from btb_suite._recording.evaluator import Evaluator
from btb_suite.optimisers.adapters import CMA, IPOPCMA
from btb_suite.studies._fdc import analysis, correlation
from btb_suite.studies._fdc.analysis import analyse_samples
from btb_suite.studies._fdc.correlation import compute_correlation, replace_with_ranks
from btb_suite.studies._fdc.distances import compute_distances
from btb_suite.studies._fdc.study import fdc

INSTANCES = Path(__file__).parents[2] / "instances"
EXPENSIVE, CONTROL = INSTANCES / "expensive.toml", INSTANCES / "expensive-control.toml"


def run_study(optimiser, function="F1", dimension=2, **options):
    options = {"budgets": 50, "runs": 1, "workers": 1, "quiet": True} | options
    return fdc(optimiser, function, dimension, **options)


def create_replaying_optimiser(points):
    return lambda problem: [problem(x) for x in points]


def sample_uniformly(problem, budget):
    problem(np.random.uniform(problem.bounds.lb, problem.bounds.ub, (budget, 2)))


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 9)), min_size=2, max_size=40))
def test_correlations_equal_scipy_at_any_scale(pairs):
    f, distances = np.array(pairs, float).T
    assume(np.ptp(f) and np.ptp(distances))
    for values in f, f * 1e200, f * 1e-200, f + 2.0**52:
        pearson = compute_correlation(values, distances)
        ranks = replace_with_ranks(values.copy()), replace_with_ranks(distances.copy())
        assert pearson == pytest.approx(stats.pearsonr(f, distances)[0], abs=1e-12)
        spearman = stats.spearmanr(f, distances)[0]
        assert compute_correlation(*ranks) == pytest.approx(spearman, abs=1e-12)


@pytest.mark.parametrize("function", ["F2", "F2(condition=100, noise=5)", "bbob:21"])
@pytest.mark.parametrize("distance_to", ["best", "optimum"])
def test_correlations_use_every_point_of_a_run(function, distance_to, monkeypatch):
    monkeypatch.setattr(correlation, "_CHUNK_LENGTH", 70)
    x = np.random.default_rng(1).uniform(-9, 9, (300, 3))
    optimiser = create_replaying_optimiser(x)
    study = run_study(optimiser, function, 3, budgets="100D", distance_to=distance_to)
    row, (points,) = study.runs.iloc[0], study.points.values()

    if function == "bbob:21":
        problem = ioh.get_problem(21, 1, 3)
        f = observed = np.array(problem(x))
    else:
        problem = btb.problem(function, 1, 3, seed=int(row.seed))
        f, observed = problem.landscape(x), problem(x)
    reference = x[observed.argmin()] if distance_to == "best" else problem.optimum.x
    distances = np.linalg.norm(x - reference, axis=1)
    assert (row.points, row.budget, row.distance_to) == (300, 300, distance_to)
    assert row.r == pytest.approx(stats.pearsonr(f, distances)[0])
    assert row.rho == pytest.approx(stats.spearmanr(f, distances)[0])
    assert points.distance.tolist() == pytest.approx(distances)
    assert points.error.tolist() == pytest.approx(f - problem.optimum.y)


@pytest.mark.parametrize("dimension", [2, 7, 8, 30, 128, 129, 300, 1000])
def test_distances_equal_numpy_bit_for_bit(dimension):
    points, references = np.split(np.random.default_rng(1).normal(size=(53, dimension)), [50])
    expected = np.sqrt([np.square(points - x).sum(axis=1) for x in references]).min(axis=0)
    assert np.array_equal(compute_distances(points, references), expected)


def test_distance_is_to_the_nearest_of_tied_optima():
    cones = btb.FunctionClass("cones", [btb.Basin(-10, 10, count=2)])  # slope 1 throughout
    assert run_study(sample_uniformly, cones, distance_to="optimum").runs.r[0] == pytest.approx(1)


def test_a_steep_cone_lowers_pearson_but_not_spearman():
    cone = btb.FunctionClass("cone", [btb.Basin(-1e4, 1)])
    row = run_study(btb.DHW(), cone, budgets=200, distance_to="optimum").runs.iloc[0]
    assert row.r < 0.8 < 0.999 < row.rho


@pytest.mark.parametrize(
    ("points", "note"),
    [
        ([[1, 2]], "one point"),
        ([[1, 2]] * 5, "all values are equal"),
        ([[1, 2], [1e200, 0]], "one point"),  # its value overflows
        ([[1e200, 0]] * 2, "no finite value"),
    ],
)
def test_an_undefined_correlation_has_a_note(points, note):
    study = run_study(create_replaying_optimiser(points), out="f")
    row, cell = pd.read_csv("f/fdc.csv").iloc[0], study.summary().iloc[0]
    assert (row.note, row[["r", "rho", "failure"]].isna().all()) == (note, True)
    assert (cell.undefined, cell.failed, cell.looks_single) == (1, 0, False)
    assert f"had no correlation: {note}" in str(study)


def test_a_plateau_has_no_correlation_and_no_part_in_the_median():
    def sample_plateau_on_odd_seeds(problem, seed):  # f7 is a staircase
        problem(np.random.uniform(1, 1 + (1e-9 if seed % 2 else 4), (20, 2)) * [1, -1])

    study = run_study(sample_plateau_on_odd_seeds, "bbob:7", runs=2)
    assert study.runs.note.dropna().tolist() == ["all values are equal"]
    assert study.summary().r[0] == study.runs.r.dropna().item()


PAIR = [btb.Basin(-9, 0.1, count=2)]
NESTED = btb.FunctionClass(
    "nested", [btb.Funnel(-1, 9, [btb.Funnel(-2, 1, PAIR, count=2)], count=2)]
)  # funnel 1 holds funnels 2 and 5; funnel 8 holds funnels 9 and 12


@pytest.mark.parametrize(
    ("function", "regions", "sampled", "funnels", "best"),
    [
        ("F3", [0, 5, 100], 1, 1, 0),
        ("F1", [0], 0, 2, 0),
        ("F1", [0, 1, 2, 3], 1, 2, 1),
        ("F1", [1, 6], 2, 2, 4),
        (NESTED, [0, 1, 3], 1, 4, 2),
        (NESTED, [1, 8, 9], 2, 4, 9),
        (NESTED, [2, 5, 8, 13], 3, 4, 12),
    ],
)
def test_sampled_funnels_are_counted(function, regions, sampled, funnels, best):
    land = btb.landscape(function, 1, 2)
    points = [land.centres[region] if region else land.upper for region in regions]
    row = run_study(create_replaying_optimiser(points), function).runs.iloc[0]
    assert (row.funnels_sampled, row.funnels, row.funnel) == (sampled, funnels, best)


def test_only_several_funnels_that_look_like_one_are_flagged():
    functions = ["F1", "F3", "bbob:1", "bbob:22"]
    descent = run_study(btb.DHW(), functions, 10, budgets="100D", runs=3).summary()
    assert (descent.rho > 0.9).all()
    assert descent.looks_single.tolist() == [True, False, False, True]
    wide = run_study(sample_uniformly, EXPENSIVE, budgets=100, runs=3).summary().iloc[0]
    assert (wide.funnels_sampled, wide.multi_funnel, wide.looks_single) == (2, True, False)
    line = btb.landscape("F1", 1, 2).x_opt + np.outer([20, 30, 35, -24, -25], [1, 0])
    outside = run_study(create_replaying_optimiser(line), "F1").summary().iloc[0]
    assert max(outside.r, outside.rho) < 0.9
    assert (outside.funnels_sampled, outside.looks_single) == (0, True)


def test_each_budget_has_a_complete_run_with_the_same_seed():
    def log_arguments(problem, budget, seed):
        problem.log_metric("received_budget", budget)
        problem.log_metric("received_seed", seed)
        while True:
            problem(problem.optimum.x)

    run_study(log_arguments, dimension=[2, 3], budgets=["10D", 25], allow_oracle=True, out="f")
    runs = btb.load("f").runs.sort_values(["dimension", "budget"])
    assert runs.evaluations.tolist() == runs.received_budget.tolist() == [20, 25, 25, 30]
    assert runs.received_seed.tolist() == runs.seed.tolist()
    assert runs.groupby("dimension").seed.nunique().tolist() == [1, 1]
    assert run_study(log_arguments, target=1e-8, allow_oracle=True).runs.evaluations[0] == 1


def test_the_figure_shows_the_best_run_after_extension():
    def sample_unseeded(problem):
        problem(np.random.default_rng().uniform(-50, 50, (200, 2)))

    run_study(sample_unseeded, EXPENSIVE, budgets=200, runs=4, out="f")
    study = run_study(sample_unseeded, EXPENSIVE, budgets=200, runs=8, out="f")
    (ax,) = study.figure().axes
    plotted = {collection.get_label(): collection.get_offsets() for collection in ax.collections}
    plt.close()
    assert plotted.keys() == {"box", "funnel 1", "funnel 4"}
    assert sum(map(len, plotted.values())) == 200
    assert [0, study.runs.error.min()] in plotted["funnel 4"].tolist()
    assert f"best of 8\nmedian r {study.runs.r.median():.2f}" in ax.get_title("left")
    assert sum(len(errors) > 0 for errors in btb.load("f").arrays["point_errors"]) == 1


def test_a_funnel_has_its_colour_whichever_others_were_sampled():
    land, colours = btb.landscape("F1", 1, 2), []
    for regions in [4, 6], [1, 4, 6]:
        (points,) = run_study(create_replaying_optimiser(land.centres[regions])).points.values()
        ax = btb.plot.fitness_distance(points)
        colours.append(
            {
                collection.get_label(): collection.get_facecolor().tolist()
                for collection in ax.collections
            }
        )
        plt.close()
    assert colours[0]["funnel 4"] == colours[1]["funnel 4"] != colours[1]["funnel 1"]


def collect_samples(landscape, points):
    evaluator = Evaluator(landscape, len(points), keep_samples=True)
    evaluator.evaluate_batch(points)
    return evaluator.get_samples()


def test_subsampling_keeps_the_best_point_and_rare_funnels():
    land = btb.landscape("F1", 1, 2)
    points = np.random.default_rng(1).uniform(60, 70, (100_000, 2))
    points[[3, 4, 5]] = land.centres[[1, 4, 6]]
    result = analyse_samples(collect_samples(land, points))
    assert (result["points"], len(result["point_errors"])) == (100_000, 10_003)
    assert result["point_evaluations"][:4].tolist() == [1, 4, 5, 6]


def measure_analysis_peak(samples):
    """Return the peak of the bytes that `analyse_samples` allocates."""
    analyse_samples(collect_samples(samples.instance, samples.points[:5]))  # compile before tracing
    tracemalloc.start()
    analyse_samples(samples)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


@pytest.mark.parametrize(("dimension", "point_count"), [(2, 10**6), (8, 10**6), (100, 60_000)])
def test_memory_of_the_analysis_is_within_the_stated_bound(dimension, point_count):
    points = np.random.default_rng(1).uniform(-50, 50, (point_count, dimension))
    points[7] = np.nan  # an invalid point makes the analysis copy the values and distances
    samples = collect_samples(btb.landscape("F1", 1, dimension), points)
    peak_bytes = measure_analysis_peak(samples)
    plotted_bytes = 8 * dimension * analysis.MAX_PLOTTED_POINTS
    assert peak_bytes - plotted_bytes < (analysis.BYTES_PER_SAMPLE - 8) * point_count


def test_analysis_of_valid_2_d_points_needs_at_most_24_bytes_each():
    """With the 24 bytes of a sample, that is 48 in all."""
    points = np.random.default_rng(1).uniform(-50, 50, (2_000_000, 2))
    samples = collect_samples(btb.landscape("F1", 1, 2), points)
    assert measure_analysis_peak(samples) <= 24 * len(points)


def test_workers_executors_and_resuming_give_the_same_rows():
    options = {"function": ["F1", "bbob:21"], "budgets": [30, "40D"], "runs": 3}
    reference = run_study(btb.SW(5), **options)
    with ThreadPoolExecutor(1) as executor:
        assert run_study(btb.SW(5), **options, workers=None, executor=executor).runs.equals(
            reference.runs
        )
    run_study(btb.SW(5), "F1", budgets=80, runs=2, out="f", distance_to="optimum")
    resumed = run_study(btb.SW(5), **options, workers=2, out="f")
    assert resumed.runs.equals(reference.runs)
    assert all(resumed.points[cell].equals(points) for cell, points in reference.points.items())
    assert pd.read_csv("f/fdc.csv").r.tolist() == pytest.approx(
        reference.runs.r.tolist(), rel=1e-14
    )


def test_stored_runs_are_not_mixed_with_changed_ones():
    run_study({"it": "SW"}, out="f")
    with pytest.raises(btb.InputError, match="seed"):
        run_study({"it": "SW"}, budgets=7, seed=1, out="f")
    with pytest.raises(btb.InputError, match="'it'"):
        run_study({"it": sample_uniformly}, budgets=7, out="f")
    extended = run_study(sample_uniformly, budgets=7, out="f")
    assert extended.runs.algorithm.tolist() == ["it", "sample_uniformly"]
    with pytest.raises(btb.InputError) as raised:
        extended.figure()
    assert raised.value.parameter == "algorithm"


def test_an_existing_file_is_not_overwritten():
    Path("fdc.csv").write_text("mine")
    with pytest.raises(btb.InputError, match="would be overwritten"):
        run_study(sample_uniformly, out=".")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--budgets 10,000D", "budget"),
        ("--budgets lots", "1000D"),
        ("--budgets 2.5", "2.5"),
        ("--budgets 1e3,100d", "twice"),
        ("--budgets ,", "budget"),
        ("--dimensions 1000", "need 80.5 GB in each worker"),
        ("--distance-to centre", "'best' or 'optimum'"),
        ("--runs 0", "runs must be"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_output(arguments, message, cli):
    completed = cli("fdc", *arguments.split())
    assert (completed.returncode, list(Path().iterdir())) == (2, [])
    assert message in completed.stderr


def test_failed_runs_are_shown_and_retried(cli):
    Path("mine.py").write_text("def f(problem):\n    problem([float(open('x').read()), 0])\n")
    command = "fdc --algorithms +a/$b$=mine.py:f --functions F1 --dimensions 2 --budgets 9 --runs 2"
    completed = cli(*command.split())
    assert completed.returncode == 1
    assert "2 runs of +a/$b$ failed: FileNotFoundError" in completed.stdout
    assert pd.read_csv("fdc/fdc.csv").algorithm.tolist() == ["'+a/$b$"] * 2
    Path("x").write_text("1")
    assert cli(*command.split()).returncode == 0
    assert len(list(Path("fdc").glob("*.png"))) == 1


def test_f21_and_f22_look_like_single_funnels_at_100_d_as_in_tanabe_2015():
    cells = run_study(
        IPOPCMA(), ["bbob:21", "bbob:22"], 10, budgets="100D", runs=25, seed=1
    ).summary()
    assert cells.r.tolist() == pytest.approx([0.94, 0.96], abs=0.05)
    assert cells.looks_single.all()


def test_the_funnels_of_the_expensive_class_matter_at_100_d():
    algorithms = {"cma": CMA(), "SW": btb.SW(20)}
    runs = run_study(algorithms, EXPENSIVE, 10, budgets="100D", instances=range(2001, 2031)).runs
    cma, swarm = (runs[runs.algorithm == name] for name in algorithms)
    assert cma.error[cma.funnel == 4].max() < 25 < 75 <= cma.error[cma.funnel == 1].min()
    assert cma.funnel.value_counts().min() >= 8
    assert (swarm.funnel == 4).sum() > max((cma.funnel == 4).sum(), 22)  # 1 in 380 by chance
    assert run_study(btb.SW(20), CONTROL, 10, budgets="100D").runs.funnels[0] == 1

import dataclasses
import functools
import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import btb_suite as btb
from btb_suite.optimisers._registry import OPTIMISERS
from btb_suite.studies._tuning import sampling, spaces, tune
from btb_suite.studies._tuning.objectives import CallableObjective, ErrorObjective, ShareObjective

SMALL_OPTIONS = {
    "dimensions": 3,
    "budget": 1500,
    "train": 8,
    "test": 10,
    "workers": 1,
    "quiet": True,
}
OUTPUTS = "runs.csv", "trials.csv", "summary.csv"
OPTIMISER_SOURCE = """
import numpy as np

def optimise(problem, budget, seed, scale=50.0, mode="plain", unused=0):
    rng = np.random.default_rng(seed)
    for _ in range(budget):
        problem(rng.uniform(-scale, scale, problem.meta_data.n_variables))

class Sampler:
    def __init__(self, scale=50.0, calls=3):
        self.size, self.calls = scale, calls

    def __call__(self, problem, seed):
        optimise(problem, self.calls, seed, self.size)
"""


def run_small_tuning(*arguments, **options):
    return tune(*arguments, **SMALL_OPTIONS | {"trials": 3, "allow_oracle": True} | options)


def read_outputs(directory):
    return {name: (Path(directory) / name).read_text() for name in OUTPUTS}


def evaluate_near_optimum(problem, miss=8.0, calls=1):
    """Evaluate the point at distance `miss` from the optimum."""
    for _ in range(calls):
        problem(problem.optimum.x + np.eye(problem.meta_data.n_variables)[0] * miss)


def make_runs(success=None, error=None):
    instances = range(len(error if success is None else success))
    columns = {"success": success, "error": error, "success_auc": 0.0, "aocc": 0.0, "failure": None}
    return pd.DataFrame({"instance": instances, **columns})


def test_the_command_trains_and_tests_on_different_instances(cli):
    command = "tune --algorithms SW --functions F2 --dimensions 5 --budget 5000 --trials 15"
    completed = cli(*command.split(), "--seed", 1, "--out", "t")
    assert completed.returncode == 0, completed.stderr
    runs = pd.read_csv("t/runs.csv")
    assert set(runs.split) == {"train", "test"}
    train, test = (runs[runs.split == split] for split in ("train", "test"))
    assert not set(train.instance) & set(test.instance)
    assert train.groupby("trial").instance.agg(frozenset).nunique() == 1
    assert train.trial.nunique() == 16
    assert test.groupby("algorithm").instance.agg(list).tolist() == [list(range(1, 201))] * 2

    (summary,) = pd.read_csv("t/summary.csv").itertuples()
    tuned = test[test.trial > 0].reset_index(drop=True)
    assert summary.tuned == tuned.success.mean()
    assert summary.default == test[test.trial == 0].success.mean()
    assert summary.tuned_train == train.groupby("trial").success.mean().max()
    assert summary.gap == pytest.approx(summary.tuned_train - summary.tuned)

    # A report sees the test runs alone, from above too; and the saved parameters give them again.
    for directory in "t", ".":
        assert sorted(btb.load(directory).runs.instance) == sorted(test.instance)
    (file,) = Path("t/tuned").iterdir()
    assert str(file) in completed.stdout
    rerun = btb.run(str(file), "F2", 5, runs=200, budget=5000, seed=1, workers=1, quiet=True).runs
    assert rerun.algorithm.tolist() == tuned.algorithm.tolist()
    assert rerun.evaluations.tolist() == tuned.evaluations.tolist()
    assert rerun.best_f.tolist() == pytest.approx(tuned.best_f.tolist(), rel=1e-14)


def test_test_instances_do_not_affect_the_search():
    few, many = run_small_tuning(trials=12, test=2), run_small_tuning(trials=12, test=30)
    pd.testing.assert_frame_equal(few.trials, many.trials)
    with pytest.raises(btb.InputError, match="test must be an integer from 2 to 50,000"):
        run_small_tuning(test=few.runs[few.runs.split == "train"].instance.min())


def test_a_seed_gives_one_result_wherever_it_runs():
    from distributed import LocalCluster

    run_small_tuning(trials=13, seed=4, out="here")
    run_small_tuning(trials=13, seed=4, workers=2, out="pool")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        run_small_tuning(trials=13, seed=4, scheduler=cluster.scheduler_address, out="dask")
    assert read_outputs("here") == read_outputs("pool") == read_outputs("dask")
    run_small_tuning(trials=13, seed=5, out="other")
    assert read_outputs("other")["trials.csv"] != read_outputs("here")["trials.csv"]


def count_training_runs(directory):
    try:
        return len(btb.load(directory, role="training").runs)
    except btb.InputError:  # the database does not exist yet
        return 0


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_tuning_resumes_to_the_same_result(cli):
    command = "tune --dimensions 3 --budget 1500 --train 8 --test 10 --trials 60 --workers 1 --out"
    with subprocess.Popen([sys.executable, "-m", "btb_suite", *command.split(), "killed"]) as child:
        while count_training_runs("killed") < 13 * 8:
            assert child.poll() is None
            time.sleep(0.02)
        child.send_signal(signal.SIGKILL)
    assert not Path("killed/runs.csv").exists()
    for directory in "killed", "whole":
        assert cli(*command.split(), directory).returncode == 0
    assert read_outputs("killed") == read_outputs("whole")


def test_more_trials_extend_a_directory_and_nothing_runs_twice(monkeypatch):
    options = {"space": {"miss": (0, 8)}, "objective": "error"}
    first = run_small_tuning(evaluate_near_optimum, trials=1, out="grown", **options)
    grown = run_small_tuning(evaluate_near_optimum, trials=14, out="grown", **options)
    assert first.parameters != grown.parameters
    run_small_tuning(evaluate_near_optimum, trials=14, out="fresh", **options)
    assert read_outputs("grown") == read_outputs("fresh")

    monkeypatch.setattr("btb_suite.studies._tuning.search.suggest_parameters", None)
    monkeypatch.setattr("btb_suite._storage.writer.RunWriter.add_run", None)
    pd.testing.assert_frame_equal(
        run_small_tuning(evaluate_near_optimum, trials=14, out="grown", **options).runs, grown.runs
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed"),
        ({"budget": 99}, "budget"),
        ({"space": {"walkers": (2, 9)}}, r"space was .* now \(walkers: 2 to 9, integer"),
        ({"objective": "error"}, "objective was success and is now error"),
        ({"train": 9}, "train was 8 and is now 9"),
        ({"algorithms": {"SW": "SW(tries=3)"}}, "tries"),
        ({"algorithms": "DE"}, "SW on F2 in 3-D is omitted"),
    ],
)
def test_a_changed_tuning_is_refused_and_loses_nothing(change, cause):
    run_small_tuning(trials=1, out="t")
    before = read_outputs("t")
    with pytest.raises(btb.InputError, match=cause):
        run_small_tuning(trials=1, out="t", **change)
    assert read_outputs("t") == before
    run_small_tuning(trials=1, out="t")
    assert read_outputs("t") == before


def test_a_directory_serves_one_kind_of_study():
    options = {"runs": 2, "budget": 1500, "workers": 1, "quiet": True}
    btb.run("SW", "F2", 3, out="plain", **options)
    with pytest.raises(btb.InputError, match="comparison"):
        run_small_tuning(out="plain")
    run_small_tuning(trials=1, out="t")
    with pytest.raises(btb.InputError, match="tuning"):
        btb.run("SW", "F2", 3, out="t", **options)


@pytest.mark.parametrize("objective", ["success", "error"])
def test_tuning_recovers_from_bad_defaults(objective):
    bad = btb.SW(step=1e-4, reduction=0.1, tries=1)
    options = {"dimensions": 5, "budget": 10_000, "trials": 15, "train": 20, "test": 60}
    (row,) = run_small_tuning(bad, objective=objective, **options).summary().itertuples()
    assert row.significant
    assert row.p_value < 0.001
    assert 0 < row.gain_low < row.gain < row.gain_high
    assert row.gain == pytest.approx(abs(row.tuned - row.default))
    assert (row.tuned > row.default) == (objective == "success")


def test_the_sampler_converges_on_the_minimum():
    space, history = {"x": spaces.parse_axis("x", (0, 1), 0.0)}, []
    for _ in range(40):
        sample = sampling.suggest_parameters(space, history, 0)
        history.append((sample, (0, abs(sample["x"] - 0.8))))
    assert np.median([loss[1] for _, loss in history[20:]]) < 0.1  # at random, about 0.3


def test_ties_go_to_the_lower_error_then_to_speed_then_to_the_defaults():
    tuning = run_small_tuning(
        evaluate_near_optimum, space={"miss": [8.0, 4.0, 6.0], "calls": [1, 2]}, trials=20
    )
    assert set(tuning.trials.success_rate) == {0}
    assert tuning.parameters == {("evaluate_near_optimum", "F2", 3): {"miss": 4.0, "calls": 1}}
    assert tuning.runs[tuning.runs.split == "train"].trial.nunique() <= 6  # repeats are not rerun

    kept = run_small_tuning(
        lambda problem, unused=0: evaluate_near_optimum(problem),
        space={"unused": (1, 9)},
        out="kept",
    )
    (row,) = kept.summary().itertuples()
    assert (row.trial, row.gain, row.p_value, row.significant) == (0, 0, 1, False)
    assert "defaults kept" in str(kept)


def test_selection_bias_shows_as_a_gap_and_not_as_a_gain():
    def guess_randomly(problem, seed, stream=0):
        evaluate_near_optimum(problem, 8.0 * np.random.default_rng([seed, stream]).integers(2))

    tuning = run_small_tuning(
        guess_randomly, space={"stream": (1, 10**6)}, trials=30, train=10, test=200
    )
    (row,) = tuning.summary().itertuples()
    assert row.gap > 0.15
    assert row.tuned_low < 0.5 < row.tuned_high
    assert not row.significant


@pytest.mark.parametrize("objective", ["success", "error"])
def test_failed_runs_count_against_a_trial(objective):
    def fail_on_odd_instances(problem, miss=8.0):
        if miss == 0 and problem.meta_data.instance % 2:
            raise RuntimeError("too close")
        evaluate_near_optimum(problem, miss)

    tuning = run_small_tuning(
        fail_on_odd_instances, space={"miss": [0.0, 0.001]}, objective=objective, trials=8
    )
    assert tuning.parameters["fail_on_odd_instances", "F2", 3] == {"miss": 0.001}
    broken = tuning.trials[tuning.trials.parameter_miss == 0].iloc[0]
    assert (broken.failures, broken.success_rate, broken.mean_error) == (4, 0.5, math.inf)
    assert "RuntimeError: too close" in str(tuning)


def test_defaults_that_always_fail_stop_the_tuning_at_once():
    with pytest.raises(btb.InputError, match=r"every run of .* failed: ZeroDivisionError"):
        run_small_tuning(lambda problem, a=0: 1 / a, space={"a": (1, 2)}, out="t")
    run_small_tuning({"<lambda>": evaluate_near_optimum}, space={"miss": (1, 2)}, out="t")


def test_a_plain_class_is_tuned_and_its_constructor_may_raise():
    class Aim:
        def __init__(self, miss=8.0):
            if miss < 1:
                raise ValueError("too close")
            self.distance = miss

        def __call__(self, problem):
            evaluate_near_optimum(problem, self.distance)

    tuning = run_small_tuning(Aim, space={"miss": [0.0, 4.0]}, trials=8)
    assert "ValueError: too close" in str(tuning)
    problem = btb.problem("F2", 1, 3)
    tuning.optimisers["Aim", "F2", 3](problem)
    assert np.linalg.norm(problem.state.current.x - problem.optimum.x) == pytest.approx(4)


@pytest.mark.parametrize(
    ("algorithm", "space", "fixed"),
    [
        ("own.py:optimise(unused=7)", "scale=(1,50,log), mode=['a','b']", {"unused": 7}),
        ("own.py:Sampler(calls=5)", "scale=(1,50)", {"calls": 5}),
        ("cma(population=5)", "sigma=(0.01,0.5,'log')", {"population": 5}),
    ],
)
def test_saved_parameters_work_from_any_directory(cli, monkeypatch, algorithm, space, fixed):
    Path("own.py").write_text(OPTIMISER_SOURCE)
    common = "--functions", "bbob:1", "--dimensions", 2, "--budget", 10, "--workers", 1
    sizes = "--trials", 4, "--train", 3, "--test", 3
    completed = cli("tune", "--algorithms", algorithm, "--space", space, *common, *sizes)
    assert completed.returncode == 0, completed.stderr
    assert "Mean error" in completed.stdout
    monkeypatch.chdir("tuning")
    (file,) = Path("tuned").iterdir()
    assert json.loads(file.read_text())["parameters"].items() > fixed.items()
    rerun = btb.run(str(file), "bbob:1", 2, runs=3, budget=10, workers=1, quiet=True).runs
    assert rerun.error.mean() == pytest.approx(pd.read_csv("summary.csv").tuned[0], rel=1e-12)


def test_parameters_outside_the_space_keep_their_values():
    algorithms = {"a": btb.DE(CR=0.5), "b": functools.partial(evaluate_near_optimum, calls=2)}
    tuning = run_small_tuning(algorithms, space={"a.F": (0, 1), "b.miss": (0, 1)}, out="t")
    assert tuning.optimisers["a", "F2", 3].CR == 0.5
    assert 0 < tuning.trials.parameter_F[1] < 1  # integer bounds, but F is a float
    assert json.loads(tuning.files["b", "F2", 3].read_text())["parameters"]["calls"] == 2


def test_transfer_tests_each_winner_on_every_function():
    functions = ["F1", "F3"]
    tuning = run_small_tuning(["SW", "DE"], functions, objective="error", target=0)
    summary = tuning.summary()
    assert len(summary) == 8
    for row in summary.itertuples():
        optimiser = tuning.optimisers[row.algorithm, row.tuned_on, 3]
        options = {"runs": 10, "budget": 1500, "target": 0, "workers": 1, "quiet": True}
        errors = btb.run(optimiser, row.function, 3, **options).runs.error
        assert row.tuned == pytest.approx(errors.mean())
        assert math.isnan(row.gap) == (row.function != row.tuned_on)
    table = tuning.table("transfer")
    assert table.header == ["algorithm", "tuned on", *functions]
    assert [row[1].text for row in table.rows] == ["(defaults)", *functions] * 2
    assert table.rows[4][3].text == f"{summary.tuned[5]:.3g}"
    assert not tuning.runs.duplicated(["algorithm", "function", "instance"]).any()


@pytest.mark.parametrize("optimiser_type", [cls for cls in OPTIMISERS.values() if cls.search_space])
def test_each_default_space_is_valid(optimiser_type):
    assert (
        run_small_tuning(optimiser_type(), trials=2, train=2, test=2, budget=20)
        .runs.failure.isna()
        .all()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--space", "walker=(2,9)"], "walkers, step"),
        (["--space", "walkers=(0,9)"], "walkers must be an integer from 1"),
        (["--space", "walkers=(2.0,9.0)"], "walkers must be an integer"),
        (["--space", "step=(0.5,0.1)"], "low < high"),
        (["--space", "influence=(0,1,log)"], "low > 0"),
        (["--space", "step=(0.1,0.2,0.3)"], "step must be a range"),
        (["--space", "step=[0.1,0.2,'log']"], "parentheses"),
        (["--space", "step=(0.1,1e999)"], "each bound of step"),
        (["--space", "step=[]"], "non-empty list"),
        (["--space", "step=[[1]]"], "a choice for step must be"),
        (["--space", "step=0.1..0.5"], "cannot read 'step=0.1..0.5'"),
        (["--space", "step=(0,print('x'))"], "cannot read"),
        (["--space", "step=(1,2)", "--space", "step=(1,3)"], "gives step twice"),
        (["--space", "DE.F=(0,1)"], "the algorithms are SW"),
        (["--space", "seed=(0,9)"], "cannot be tuned"),
        (["--algorithms", "nelder-mead"], "search space of nelder-mead: there is no default"),
        (["--functions", "F1,bbob:3"], "bbob:3 has none"),
        (["--objective", "speed"], "objective must be"),
        (["--trials", "0"], "trials must be"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_output(cli, arguments, cause):
    completed = cli("tune", *arguments)
    assert (completed.returncode, completed.stdout) == (2, "")
    assert cause in completed.stderr
    assert not Path("tuning").exists()


@given(st.floats(1e-12, 1e9), st.floats(1e-6, 1e4), st.floats(0, 1), st.booleans())
def test_rounding_stays_in_the_range_and_near_the_draw(low, growth, share, is_log):
    high = low * (1 + growth)
    interval = spaces.parse_axis("x", (low, high, "log")[: 2 + is_log], None)
    sample = low + share * (high - low)
    assert low <= interval.decode_value(sample) <= high
    assert abs(interval.decode_value(sample) - sample) <= (high - low) / 1000


@pytest.mark.parametrize(
    "probabilities", [(0.3, 0.1, 0.2, 0.4), (0.9, 0.0, 0.05, 0.05), (0, 0, 0.6, 0.4)]
)
def test_intervals_of_gain_and_gap_cover_the_truth(probabilities):
    """`probabilities`: both succeed, only the default, only the tuned, neither."""
    rng, objective = np.random.default_rng(0), ShareObjective("success", 0)
    covered = []
    for _ in range(200):
        test, train = rng.choice(4, (2, 60), p=probabilities)
        tuned = make_runs(test % 2 == 0)
        gain = objective.compare_runs(make_runs(test < 2), tuned)[0]
        gap = objective.estimate_gap(
            objective.estimate_score(make_runs(train % 2 == 0)), objective.estimate_score(tuned)
        )
        covered.append(
            (gain.low <= probabilities[2] - probabilities[1] <= gain.high, gap.low <= 0 <= gap.high)
        )
    assert np.mean(covered, axis=0).min() >= 0.92


def test_gain_in_mean_error_equals_scipy():
    objective, (a, b) = (
        ErrorObjective("error", 0),
        np.random.default_rng(0).exponential(size=(2, 30)),
    )
    gain, p_value, _ = objective.compare_runs(make_runs(error=a), make_runs(error=b))
    assert gain[1:] == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))
    assert p_value == pytest.approx(stats.wilcoxon(np.log(a / b)).pvalue)

    # Nearly always better, but worse on average: the rank test contradicts the mean.
    gain, p_value, direction = objective.compare_runs(
        make_runs(error=a), make_runs(error=[1e3, *a[1:] / 2])
    )
    assert (gain.value < 0, p_value < 0.05, direction > 0) == (True, True, True)


def test_an_int_default_does_not_make_a_float_axis_integer():
    tried = run_small_tuning("DE(CR=0)").trials.parameter_CR[1:]
    assert ((tried > 0) & (tried < 1)).all()


def test_fewer_trials_do_not_replace_the_winner():
    tune(trials=3, out="t", **SMALL_OPTIONS)
    with pytest.raises(btb.InputError, match="3 trials are stored"):
        tune(trials=2, out="t", **SMALL_OPTIONS)


def test_a_dataclass_that_changes_its_fields_is_refused():
    @dataclasses.dataclass
    class Scaled:
        sigma: float = 0.1
        rate: float = 0.5

        def __post_init__(self):
            self.sigma *= 100

        def __call__(self, problem):
            problem([self.sigma] * 3)

    with pytest.raises(btb.InputError, match="Pass its class"):
        tune({"scaled": Scaled()}, space={"rate": (0, 1)}, **SMALL_OPTIONS)


@pytest.mark.parametrize("objective", ["aocc", "success_auc"])
def test_anytime_objectives_select_the_best_training_mean(objective):
    tuning = run_small_tuning(objective=objective, trials=5)
    (row,) = tuning.summary().itertuples()
    train, test = (tuning.runs[tuning.runs.split == split] for split in ("train", "test"))
    assert row.tuned_train == pytest.approx(train.groupby("trial")[objective].mean().max())
    assert row.tuned == pytest.approx(test[test.trial == row.trial][objective].mean())
    assert tuning.trials.score.nunique() > 1


@pytest.mark.parametrize(
    "objective",
    [lambda runs: -abs(runs.evaluations - 3), lambda runs: -abs(runs.evaluations - 3).max()],
)
def test_a_callable_objective_is_maximised(objective):
    space = {"calls": [2, 3, 4]}
    tuning = run_small_tuning(evaluate_near_optimum, space=space, objective=objective, trials=9)
    (row,) = tuning.summary().itertuples()
    assert tuning.parameters["evaluate_near_optimum", "F2", 3] == {"calls": 3}
    assert (row.default, row.tuned, row.gain) == (-2, 0, 2)


def test_resampling_agrees_with_the_t_test_for_a_mean():
    default, noise = np.random.default_rng(0).normal(size=(2, 100))
    tuned = default + 0.25 + noise
    objective = CallableObjective("mean", 0, lambda runs: runs.error.mean())
    gain, p_value, _ = objective.compare_runs(make_runs(error=default), make_runs(error=tuned))
    expected = stats.ttest_rel(tuned, default)
    assert gain[1:] == pytest.approx(tuple(expected.confidence_interval()), abs=0.03)
    assert p_value == pytest.approx(expected.pvalue, abs=0.02)


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_a_score_for_each_run_gets_the_paired_t_interval(scale):
    default, tuned = scale * np.random.default_rng(0).normal(size=(2, 30))
    objective = CallableObjective("each", 0, lambda runs: runs.error)
    gain, p_value, _ = objective.compare_runs(make_runs(error=default), make_runs(error=tuned))
    assert gain[1:] == pytest.approx(tuple(stats.ttest_rel(tuned, default).confidence_interval()))
    assert p_value == pytest.approx(stats.wilcoxon(tuned - default).pvalue)


def test_a_callable_objective_must_return_numbers():
    with pytest.raises(btb.InputError) as raised:
        run_small_tuning(objective=lambda runs: None)
    assert raised.value.parameter == "objective"


def test_an_edited_objective_file_is_refused(cli):
    command = "tune --dimensions 2 --budget 200 --train 3 --test 3 --trials 1 --workers 1"
    for column, exit_code in ("aocc", 0), ("aocc  # comment", 0), ("success_auc", 2):
        Path("mine.py").write_text(f"def score(runs):\n    return runs.{column}\n")
        completed = cli(*command.split(), "--objective", "mine.py:score")
        assert completed.returncode == exit_code, completed.stderr
    assert "objective was" in completed.stderr


def test_joint_tuning_finds_one_setting_for_all_problems():
    options = {"functions": ["F1", "F3"], "dimensions": [2, 3], "objective": "aocc", "joint": True}
    tuning = run_small_tuning("SW", **options, trials=5, out="t")
    train = tuning.runs[tuning.runs.split == "train"]
    assert set(train.groupby("trial").size()) == {4 * 8}
    overall, *rows = tuning.summary().itertuples()
    assert overall.trial == train.groupby("trial").aocc.mean().idxmax()
    assert overall.tuned == pytest.approx(np.mean([row.tuned for row in rows]))
    assert len(tuning.table("transfer").rows) == 4

    rerun = btb.run(str(tuning.files["SW"]), "F3", 3, runs=10, budget=1500, workers=1, quiet=True)
    assert rerun.runs.aocc.mean() == pytest.approx(rows[-1].tuned)
    with pytest.raises(btb.InputError, match="functions was"):
        run_small_tuning("SW", **options | {"dimensions": 2}, trials=5, out="t")

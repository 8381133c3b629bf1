import gc
import ntpath
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cocoex as upstream
import numpy as np
import pytest
from counting import assert_matches_count

import btb_suite as btb
from btb_suite._storage.journal import read_journal
from btb_suite.coco import cocoex
from btb_suite.coco._logs.triggers import RowOptions, get_evaluation_triggers


def read_files(directory):
    """Return the content of COCO's files in `directory`, without the version."""
    return {
        str(path.relative_to(directory)): re.sub(rb"coco_version = '.*?'", b"", path.read_bytes())
        for path in Path(directory).rglob("*.*")
        if path.name != "runs.btb"
    }


def read_rows(observer, suffix):
    (path,) = Path(observer.result_folder).rglob(f"*{suffix}")
    return np.loadtxt(path, comments="%", ndmin=2)


def create_experiment(options="", dimension=2, **keywords):
    observer = cocoex.Observer("btb", options)
    return cocoex.Suite("btb", "instances: 1-3", f"dimensions: {dimension}", **keywords), observer


def generate_actions(rng, bare, length):
    """Yield a run that converges, with restarts, recommendations and non-finite values."""
    dimension, x_opt = bare.dimension, bare.best_parameter()
    decade_count, outlier_probability = rng.choice([2, 8, 20]), rng.choice([0, 0.02, 0.3])
    if rng.random() < 0.3:
        yield rng.choice(["restart", "recommend"]), x_opt + 1
    for step in range(length):
        x = x_opt + rng.normal(size=dimension) * 10 ** (2 - decade_count * step / length)
        if step < length - 1 and rng.random() < outlier_probability:
            x[rng.integers(dimension)] = rng.choice([np.nan, np.inf, -np.inf, 1e12, 1e200])
        yield "call", x
        if rng.random() < 0.05:
            yield rng.choice(["restart", "recommend"]), x


def apply_actions(actions, *problems):
    """Apply `actions` to each observed problem, and check that all return the same values."""
    for action, x in actions:
        if action == "call":
            np.testing.assert_equal(problems[0](x), problems[1](x))
            continue
        for problem in problems:
            if action == "recommend":
                problem.recommend(x)
            else:
                problem.observers[0].signal_restart(problem)


@pytest.mark.parametrize(
    "options",
    [
        "",
        'algorithm_name: Bob\'s algorithm_info: "two words: 1" settings: "a=1" prefix: mine',
        "number_target_triggers: 3 log_target_precision: 1e-5 base_evaluation_triggers: 1,3,20",
        "number_target_triggers: 0 lin_target_precision: 0.25 number_evaluation_triggers: 7",
    ],
)
def test_files_equal_those_of_the_upstream_observer(options):
    rng = np.random.default_rng(len(options))
    reference_observer = upstream.Observer("bbob", f"result_folder: expected {options}")
    observer = cocoex.Observer("bbob", f"result_folder: actual {options}")
    filters = "dimensions: 2,5,10 function_indices: 1,2,12,21"
    suite = upstream.Suite("bbob", "instances: 3,1", filters)
    for _sweep in range(2):
        for reference in suite:
            triple = reference.id_triple
            problem = cocoex.Problem(upstream.BareProblem("bbob", *triple)).observe_with(observer)
            length = rng.choice([1, 2, 30, 200, 2200], p=[0.2, 0.2, 0.25, 0.3, 0.05])
            actions = generate_actions(rng, upstream.BareProblem("bbob", *triple), length)
            apply_actions(actions, problem, reference.observe_with(reference_observer))
            for name in "evaluations", "best_observed_fvalue1", "final_target_hit":
                assert getattr(problem, name) == getattr(reference, name)
            problem.free()
    expected, actual = map(read_files, [reference_observer.result_folder, observer.result_folder])
    assert len(expected) == 4 + 4 * 3 * 2 * 4 and actual.keys() == expected.keys()
    for name, content in expected.items():
        assert actual[name].decode() == content.decode(), name


class ForeignBareProblem:
    """A barrier tree that `Problem` evaluates in Python, as it does BBOB's functions."""

    def __init__(self, bare):
        self.function, self.dimension, self.instance = bare.function, bare.dimension, bare.instance
        self.best_value, self._bare = bare.best_value, bare

    def __call__(self, x):
        return self._bare(x)


def test_compiled_path_writes_the_same_rows_as_the_python_path():
    rng = np.random.default_rng(0)
    suite, observer = create_experiment(dimension=5, functions=["F1", "F5"])
    reference_observer = cocoex.Observer("bbob")
    for problem in suite:
        bare = cocoex.BareProblem("btb", *problem.id_triple)
        with cocoex.Problem(ForeignBareProblem(bare)) as reference:
            problems = problem.observe_with(observer), reference.observe_with(reference_observer)
            apply_actions(generate_actions(rng, bare, 1200), *problems)
    expected, actual = map(read_files, [reference_observer.result_folder, observer.result_folder])
    data_names = [name for name in expected if name.endswith("dat")]
    assert len(data_names) == 8
    assert [actual[name] for name in data_names] == [expected[name] for name in data_names]


def test_batches_write_the_same_files_as_single_points():
    points = np.random.default_rng(0).uniform(-5, 5, (2500, 2))
    points[[7, 1500], 0] = np.nan, np.inf
    results = []
    for evaluate in lambda f: f(points), lambda f: [f(x) for x in points]:
        suite, observer = create_experiment(functions="F1(noise=0.1)")
        with suite.get_problem(0, observer) as problem:
            values = evaluate(problem)
        results.append((values, problem.evaluations, read_files(observer.result_folder)))
    np.testing.assert_equal(*results)
    assert problem.evaluations == 2498


def test_bundled_optimiser_writes_the_same_files_as_through_a_wrapper():
    class ForwardingProblem:
        def __init__(self, problem):
            self._problem = problem

        def __getattr__(self, name):
            return getattr(self._problem, name)

        def __call__(self, x):
            return self._problem(x)

    contents = []
    for wrap_problem in lambda problem: problem, ForwardingProblem:
        suite, observer = create_experiment()
        with suite.get_problem(0, observer) as problem:
            btb.SW()(wrap_problem(problem), budget=3000, seed=1)
        contents.append(read_files(observer.result_folder))
    assert contents[0] == contents[1] and read_rows(observer, ".tdat")[-1, 0] == 3000


@pytest.mark.parametrize("seed", range(6))
def test_visits_and_columns_match_a_count_over_all_points(seed):
    rng = np.random.default_rng(seed)
    basins = [btb.Basin(-2 - int(rng.integers(3)), 1.0) for _ in range(rng.integers(2, 5))]
    children = [btb.Funnel(-1, 8, basins), btb.Basin(-3, 4.0, count=int(rng.integers(1, 4)))]
    function = btb.FunctionClass("random", children, seed=seed, noise=0.3 * (seed % 2))
    suite, observer = create_experiment(dimension=rng.integers(2, 9), functions=function)
    with suite.get_problem(0, observer) as problem:
        land = problem.landscape
        regions = rng.integers(1, len(land.radii), 1500)
        offsets = rng.normal(size=(1500, land.dimension)) * land.radii[regions, None]
        points = land.centres[regions] + offsets * np.geomspace(3, 0.03, 1500)[:, None]
        values = [*map(problem, points[:700]), *problem(points[700:])]
    ((record, _),) = read_journal(Path(observer.result_folder, "runs.btb"))
    assert_matches_count(record, land, points, observed=np.array(values))


def test_directory_loads_with_success_jumps_and_logged_metrics():
    suite, observer = create_experiment("algorithm_name: walker", functions="F1")
    for problem in suite:
        land = problem.observe_with(observer).landscape
        points = [land.lower, land.centres[2], land.x_opt]
        problem(points[:2] if problem.id_instance == 2 else points)
        problem.log_metric("step", problem.id_instance / 2)
    runs = btb.load(observer.result_folder).runs
    assert runs[
        ["algorithm", "evaluations", "success", "jumps", "side", "step"]
    ].values.tolist() == [
        ["walker", 3, True, 2, 10, 0.5],
        ["walker", 2, False, 1, 10, 1.0],
        ["walker", 3, True, 2, 10, 1.5],
    ]


def test_noisy_run_logs_noise_free_values_and_is_scored_at_its_recommendation():
    suite, observer = create_experiment(functions="F1(noise=5)")
    with suite.get_problem(0, observer) as problem:
        land = problem.landscape
        points = [land.lower, land.x_opt, land.upper]
        assert (problem(points) != land(points)).all()
        problem.recommend(land.centres[2])
    np.testing.assert_allclose(read_rows(observer, ".tdat")[:, 3], land(points))
    np.testing.assert_allclose(read_rows(observer, ".mdat")[:, [0, 3]], [[3, land.depths[2]]])
    run = btb.load(observer.result_folder).runs.iloc[0]
    assert (run.region, run.success, run.best_f) == (2, False, land.depths[2])


def test_hard_coded_box_is_a_failure_on_a_larger_side_only():
    points = np.random.default_rng(0).uniform(-5, 5, (200, 2))
    observer = cocoex.Observer("btb")
    cocoex.Suite("btb").get_problem(0, observer)(points)
    problem = cocoex.Suite("btb", "", "side: 100").get_problem(1, observer)
    problem(points)
    with pytest.warns(match="side=10"):
        problem.free()
    assert btb.load("exdata").runs.failure.notna().tolist() == [False, True]


def test_logs_of_both_sides_load_together():
    for side in 10, 100:
        observer = cocoex.Observer("btb", f"algorithm_name: side{side}")
        for problem in cocoex.Suite("btb", "instances: 1", f"dimensions: 2 side: {side}"):
            problem.observe_with(observer)(problem.landscape.x_opt)
    summary = btb.load("exdata").summary()
    assert summary.groupby("function").algorithm.nunique().tolist() == [2] * 5


def test_unnamed_algorithms_are_not_pooled():
    for _ in range(2):
        suite, observer = create_experiment()
        suite.get_problem(0, observer)([1, 2])
    assert btb.load("exdata").runs.algorithm.tolist() == ["default", "default-0001"]


def test_open_runs_do_not_mix_and_outlive_their_suite_and_observer():
    suite, observer = create_experiment()
    first, second, unused = (suite.get_problem(index, observer) for index in range(3))
    del suite, observer
    gc.collect()
    for problem in first, second, first:
        problem(problem.landscape.x_opt)
    del problem, second, first, unused
    entry = Path("exdata/default/bbobexp_f1.info").read_text().splitlines()[-1]
    assert entry == "data_f1/bbobexp_f1_DIM2.dat, 2:1|0.0e+00, 1:2|0.0e+00"


def test_log_starts_when_the_observer_is_attached():
    suite, observer = create_experiment()
    with suite[0] as problem:
        problem(problem.landscape.x_opt)
        f = problem.observe_with(observer)(problem.upper_bounds)
        assert (problem.evaluations, problem.final_target_hit) == (2, True)
        for late_observer in cocoex.Observer("btb", ""), observer:
            with pytest.raises(btb.InputError) as error:
                problem.observe_with(late_observer)
            assert error.value.parameter == "observer"
    assert read_rows(observer, ".dat")[:, [0, 3]].tolist() == [[1, pytest.approx(f)]]


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_thread_switches")
def test_threads_that_share_a_problem_lose_no_row():
    suite, observer = create_experiment()
    batches = np.random.default_rng(0).uniform(-5, 5, (4, 5000, 2))
    with suite.get_problem(0, observer) as problem, ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda batch: [problem(x) for x in batch], batches))
    np.testing.assert_equal(values, [problem.landscape(batch) for batch in batches])
    triggers = get_evaluation_triggers(RowOptions(), 2, 20_000)
    np.testing.assert_equal(read_rows(observer, ".tdat")[:, 0], triggers[triggers <= 20_000])


@pytest.mark.usefixtures("frequent_thread_switches")
def test_threads_that_share_an_observer_lose_no_run():
    observer, suite = (
        cocoex.Observer("btb"),
        cocoex.Suite("btb", "instances: 1-12", "dimensions: 2"),
    )

    def run_problem(index):
        with suite.get_problem(index, observer) as problem:
            problem(np.zeros((index + 1, 2)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_problem, range(60)))
    assert sorted(btb.load("exdata").runs.evaluations) == list(range(1, 61))
    Path(observer.result_folder, "runs.btb").unlink()
    assert sorted(btb.load("exdata").runs.evaluations) == list(range(1, 61))


def test_racing_observers_get_one_directory_each():
    with ThreadPoolExecutor(8) as pool:
        observers = pool.map(lambda _: cocoex.Observer("btb", "result_folder: a/b"), range(40))
        assert len({observer.result_folder for observer in observers}) == 40


def test_windows_device_name_is_not_used_as_a_directory():
    assert not ntpath.isreserved(cocoex.Observer("btb", "result_folder: aux").result_folder)


def test_precision_options_take_effect():
    suite, observer = create_experiment({"precision_x": 1, "precision_f": 16})
    with suite.get_problem(0, observer) as problem:
        f = problem([1.234, 2.0])
    assert read_rows(observer, ".tdat")[0, 3:].tolist() == [f, f, 1.2, 2.0]


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ("resultfolder: a", "options"),
        ("result_folder a", "options"),
        ("algorithm_name: two words", "options"),
        ("algorithm_name: result_folder: a", "algorithm_name"),
        ('algorithm_info: "open', "algorithm_info"),
        ("prefix: a prefix: b", "prefix"),
        ("prefix: ../a", "prefix"),
        ("prefix: nul.a", "prefix"),
        ("result_folder: ..", "result_folder"),
        ("number_target_triggers: 2.5", "number_target_triggers"),
        ("log_target_precision: 0", "log_target_precision"),
        ("lin_target_precision: much", "lin_target_precision"),
        ({"algorithm_info": "two\nlines"}, "algorithm_info"),
    ],
)
def test_invalid_option_is_rejected_before_a_directory_is_created(options, parameter):
    with pytest.raises(btb.InputError) as error:
        cocoex.Observer("btb", options)
    assert error.value.parameter == parameter and not Path("exdata").exists()


def test_two_classes_cannot_share_a_number():
    observer = cocoex.Observer("btb", "")
    first, second = (
        cocoex.Suite("btb", functions=btb.FunctionClass(name, [btb.Basin(-1, 1)]))[0]
        for name in "ab"
    )
    first.observe_with(observer)
    with pytest.raises(btb.InputError, match="f6"):
        second.observe_with(observer)


def test_bbob_script_writes_the_same_files_with_our_module():
    directories = []
    for module in upstream, cocoex:
        observer = module.Observer("bbob", 'algorithm_name: mine algorithm_info: "a b"')
        for problem in module.Suite("bbob", "instances: 1", "dimensions: 2 function_indices: 3"):
            problem.observe_with(observer)([0, 0])
            observer.signal_restart(problem)
            problem([1, 1])
        directories.append(Path(observer.result_folder))
    assert read_files(directories[0]) == read_files(directories[1] / "bbob") != {}

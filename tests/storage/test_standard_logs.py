"""Loading logs that have no journal, as ioh's and COCO's own loggers write them."""

import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import cocoex as upstream
import ioh
import numpy as np
import pandas as pd
import pytest

import btb_suite as btb
from btb_suite._storage.standard_logs import archives
from btb_suite.coco import cocoex

INSTANCES = range(1, 7)
TRIGGERS = ioh.logger.trigger


def generate_points(land):
    """Return points that converge to several basins in turn, some of them on a surface."""
    rng = np.random.default_rng(land.instance)
    regions = rng.choice(np.flatnonzero(land.is_basin), 3).repeat(40)
    scales = np.tile(np.geomspace(300, 1e-3, 40), 3) * land.radii[regions]
    scales *= rng.uniform(1, 1.01, 120)  # ioh's trigger skips a gain of 1e-10 or less
    directions = rng.normal(size=(120, land.dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    scales[17::40] = land.radii[regions[17::40]] * (1 - 1e-6)
    return land.centres[regions] + directions * scales[:, None]


def write_plain_ioh_logs(problems, points=None, root=".", **options):
    """Run `problems` under ioh's own Analyzer, and return the best value of each."""
    logger = ioh.logger.Analyzer(
        root=Path(root).absolute(), folder_name="logs", algorithm_name="mine", **options
    )
    best_values = []
    for problem in problems:
        problem.attach_logger(logger)
        best_values.append(
            min(map(problem, generate_points(problem.landscape) if points is None else points))
        )
        problem.reset()
    logger.close()
    return best_values


def write_observed_logs(dimension, functions="F1", side=10):
    """Return the runs of the observer's journal, and delete that file."""
    observer = cocoex.Observer("btb", "algorithm_name: mine")
    options = f"dimensions: {dimension} side: {side}"
    for problem in cocoex.Suite("btb", {"instances": INSTANCES}, options, functions=functions):
        problem.observe_with(observer)(generate_points(problem.landscape))
    runs = btb.load(observer.result_folder).runs
    Path(observer.result_folder, "runs.btb").unlink()
    return runs


def assert_columns_equal(actual, expected, names):
    pd.testing.assert_frame_equal(actual[names], expected[names], atol=1e-9, rtol=1e-8)


def test_bbob_logs_of_both_formats_give_the_same_running_times():
    points = np.random.default_rng(0).uniform(-5, 5, (300, 2))
    problems = [ioh.get_problem(number, instance, 2) for number in (1, 21) for instance in (1, 2)]
    best_values = write_plain_ioh_logs(problems, points)
    observer = upstream.Observer("bbob", "algorithm_name: mine")
    for problem in upstream.Suite("bbob", "instances: 1-2", "dimensions: 2 function_indices: 1,21"):
        problem.observe_with(observer)
        for x in points:
            problem(x)
    from_ioh, from_coco = btb.load("logs"), btb.load("exdata")
    for runs in from_ioh.runs, from_coco.runs:
        np.testing.assert_allclose(runs.best_f, best_values)
        assert runs.function.tolist() == ["bbob:1", "bbob:1", "bbob:21", "bbob:21"]
        assert (runs.evaluations == 300).all() and runs.success.isna().all()
    assert from_ioh.running_times().hits.sum() > 20
    pd.testing.assert_frame_equal(from_ioh.running_times(), from_coco.running_times())


@pytest.mark.parametrize("side", [None, 10])
@pytest.mark.parametrize("store_positions", [False, True])
def test_ioh_positions_determine_success_and_jumps(side, store_positions):
    expected = write_observed_logs(3, side=side or 100)
    problems = [btb.problem("F1", instance, 3, side=side) for instance in INSTANCES]
    write_plain_ioh_logs(problems, store_positions=store_positions)
    runs = btb.load("logs").runs
    assert expected.success.nunique() == 2
    assert_columns_equal(
        runs, expected, ["function", "error", "region", "success", "side", "chance"]
    )
    assert runs.basins_visited.isna().all()
    if store_positions:
        assert_columns_equal(runs, expected, ["jumps", "last_jump", "success_auc"])
    else:
        assert runs.jumps.isna().all()


def create_problems(function="F1"):
    return [btb.problem(function, instance, 3) for instance in INSTANCES]


@pytest.mark.parametrize(
    "trigger", [TRIGGERS.Each(10, 1), TRIGGERS.At({1, 30, 38}), TRIGGERS.OnDeltaImprovement(0.5)]
)
def test_ioh_log_that_skips_improvements_determines_no_result(trigger):
    problems = create_problems()
    points = problems[0].optimum.x + np.geomspace(40, 1e-3, 100)[:, None]
    write_plain_ioh_logs(problems, points, triggers=[trigger], store_positions=True)
    with pytest.warns(UserWarning, match="does not determine"):
        results = btb.load("logs")
    assert results.runs[["error", "best_f", "aocc", "success", "jumps"]].isna().all(axis=None)
    assert (results.runs.evaluations == 100).all() and results.report().exists()


def test_ioh_log_with_further_rows_determines_the_best_point():
    triggers = [TRIGGERS.ON_IMPROVEMENT, TRIGGERS.Each(10)]
    best_values = write_plain_ioh_logs(create_problems(), triggers=triggers)
    runs = btb.load("logs").runs
    np.testing.assert_allclose(runs.best_f, best_values)
    assert runs.success.notna().all()


@pytest.mark.parametrize(
    ("trigger", "expected_jumps"),
    [(TRIGGERS.ON_IMPROVEMENT, [2]), (TRIGGERS.ON_DELTA_IMPROVEMENT, [])],
)
def test_jump_between_equal_basins_is_not_silently_omitted(trigger, expected_jumps):
    function_class = btb.FunctionClass("equal-pair", [btb.Basin(-1, 1, count=2)])
    btb.register(function_class)
    problem = btb.problem(function_class, 1, 2)
    land = problem.landscape
    points = [land.lower, land.centres[1] + 1e-11, land.centres[2], land.lower]
    write_plain_ioh_logs([problem], points, triggers=[trigger], store_positions=True)
    runs = btb.load("logs").runs
    assert (runs.jumps.dropna().tolist(), runs.success.tolist()) == (expected_jumps, [True])


@pytest.mark.parametrize("enforcement", ["SOFT", "HARD"])
def test_constrained_ioh_log_does_not_report_an_infeasible_point(enforcement):
    problems = create_problems()[:2]
    how, weight = ioh.ConstraintEnforcement[enforcement], 1e6 if enforcement == "SOFT" else 1e-9
    constraint = ioh.RealConstraint(lambda x: float(x[0] < 39), weight, 1.0, how)
    problems[1].add_constraint(constraint)
    write_plain_ioh_logs(problems, [[40.0] * 3, problems[1].optimum.x])
    with pytest.warns(UserWarning, match="does not determine"):
        assert btb.load("logs").runs[["error", "success"]].isna().all(axis=None)


@pytest.mark.parametrize("points", [[[0, 0], [-5.5, 8]], [[7, 7]]])
def test_bbob_error_includes_the_penalty_outside_the_box(points):
    problem = ioh.get_problem(23, 1, 2)
    (best_value,) = write_plain_ioh_logs([problem], points)
    assert btb.load("logs").runs.error[0] == pytest.approx(best_value - problem.optimum.y)


@pytest.mark.parametrize(("name", "label"), [("Sphere", "bbob:1"), ("BTB_F1", "F1")])
def test_inverted_problem_keeps_its_error(name, label):
    problem = ioh.get_problem(name, 1, 2)
    problem.invert()
    write_plain_ioh_logs([problem], [[4, 4], problem.optimum.x, [5, 5]])
    assert btb.load("logs").runs[["function", "error"]].values.tolist() == [[label, 0]]


@pytest.mark.parametrize("logger_type", [ioh.logger.Analyzer, btb.Analyzer])
def test_attributes_of_the_user_are_not_read_as_metrics(logger_type):
    problem, logger = btb.problem("F1", 1, 2), logger_type(root=".")
    for name in "success", "error", "aocc", "side":
        logger.add_run_attribute(name, 1.0)
    problem.attach_logger(logger)
    error = problem(problem.landscape.lower * 3) - problem.optimum.y
    logger.close()
    Path("ioh_data/runs.btb").unlink(missing_ok=True)
    run = btb.load("ioh_data").runs.iloc[0]
    assert (run.function, run.success, run.error, run.aocc) == ("F1", False, error, 0)


def test_own_log_with_sparse_rows_keeps_its_results():
    with btb.Analyzer([TRIGGERS.Each(50)], store_positions=True) as logger:
        for problem in create_problems():
            problem.attach_logger(logger)
            problem(generate_points(problem.landscape))
    Path("ioh_data/runs.btb").unlink()
    names = ["error", "best_f", "success", "jumps", "aocc"]
    assert_columns_equal(btb.load("ioh_data").runs, logger.runs, names)


def test_ioh_run_attributes_are_read():
    results = btb.run("SW", "F1", 3, runs=4, budget=3000, workers=1)
    (directory,) = btb.export(results, "ioh")
    (directory / "runs.btb").unlink()
    names = ["error", "success", "jumps", "outcome", "basins_visited", "first_hit", "aocc"]
    assert_columns_equal(btb.load(directory).runs, results.runs, names)


def test_ioh_log_of_another_class_with_a_known_name_gets_no_regions():
    write_plain_ioh_logs([btb.problem("F2", 1, 3)])
    (path,) = Path("logs").glob("*.json")
    path.write_text(path.read_text().replace('"BTB_F2"', '"BTB_F3"'))
    runs = btb.load("logs").runs
    assert runs.function.tolist() == ["BTB_F3"] and runs.success.isna().all()


def test_sbox_is_not_mistaken_for_bbob():
    write_plain_ioh_logs([ioh.get_problem(1, 1, 2, ioh.ProblemClass.SBOX)], [[0.0, 0.0]])
    assert btb.load("logs").runs.function.tolist() == ["sbox:1"]


def test_coco_target_hits_come_from_the_dat_file():
    Path("a_f1.info").write_text("funcId = 1, DIM = 2, algId = 'a'\n%\na.dat, 1:9|1e0")
    Path("a.dat").write_text("%\n1 50 50\n7 1 1\n")
    Path("a.tdat").write_text("%\n1 50 50\n3 1 1\n9 2 1\n")
    assert btb.load(".").running_times(1).ert.tolist() == [7]


def test_maximised_ioh_problem_is_negated_and_has_no_error():
    problem = ioh.get_problem("OneMax", 1, 4, ioh.ProblemClass.PBO)
    write_plain_ioh_logs([problem], [[0, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0]])
    run = btb.load("logs").runs.iloc[0]
    assert (run.function, run.best_f, run.evaluations) == ("OneMax", -3, 3) and np.isnan(run.error)


@pytest.mark.parametrize("function", ["F1", "F5", "F3(condition=100)"])
def test_coco_positions_determine_success(function):
    expected = write_observed_logs(3, function)
    runs = btb.load("exdata").runs
    assert_columns_equal(runs, expected, ["function", "evaluations", "error"])
    # Five digits cannot always separate F5's basins, whose radius is 1e-4 on this box.
    is_known = runs.region.notna()
    assert is_known.sum() >= (4 if function == "F5" else 6)
    assert_columns_equal(runs[is_known], expected[is_known], ["region", "success"])
    assert runs.jumps.isna().all()


def test_coco_log_without_positions_has_no_success():
    expected = write_observed_logs(7)
    results = btb.load("exdata")
    assert_columns_equal(results.runs, expected, ["function", "error", "f_opt", "side"])
    assert results.runs.success.isna().all() and results.report().exists()


def test_unknown_and_noisy_classes_are_not_pooled_with_their_namesakes():
    function_class = btb.FunctionClass("unregistered", [btb.Basin(-1, 1), btb.Basin(-2, 1)])
    write_observed_logs(2, [function_class, "F1(noise=0.1)"])
    assert btb.load("exdata").runs.function.unique().tolist() == [
        f"unregistered (class {function_class.digest[:8]})",
        "F1(noise=0.1) (best noise-free value)",
    ]


def test_coco_format_of_2009_with_an_unfinished_run():
    Path("old/data_f101").mkdir(parents=True)
    Path("old/bbobexp_f101.info").write_text(
        "funcId = 101, DIM = 2, Precision = 1.000e-008, algId = 'a, b'\r\n% comment\r\n"
        "data_f101\\bbobexp_f101_DIM2.dat, 1:9|1.0e-001, 1:4|5.0e+000, 2"
    )
    header = "% function evaluation | noise-free fitness - Fopt (+7.948000000000e+001) | best\n"
    for suffix, blocks in {
        "dat": ["1 5 5 0 0\n3 +1.0e-001 +1.0e-001 0 0\n", "1 5 5 0 0\n"],
        "tdat": ["1 5 5 0 0\n9 7 0.1 0 0\n", "4 6 5 0 0\n"],
    }.items():
        Path(f"old/data_f101/bbobexp_f101_DIM2.{suffix}").write_text(header + header.join(blocks))
    with pytest.warns(match="interrupted"):
        results = btb.load("old")
    assert results.runs[["algorithm", "function", "repeat"]].values.tolist() == [
        ["a, b", "bbob-noisy:101", 1],
        ["a, b", "bbob-noisy:101", 2],
    ]
    assert results.running_times(0.1).ert.tolist() == [3 + 4]


def test_plain_logs_beside_a_journal_are_not_skipped():
    btb.export(btb.run("SW", "F1", 3, runs=1, budget=50, workers=1), "ioh", "all")
    write_plain_ioh_logs([btb.problem("F1", 1, 3)], root="all")
    assert sorted(btb.load("all").runs.algorithm) == ["SW", "mine"]


@pytest.mark.parametrize("suffix", [".json", ".dat"])
def test_truncated_ioh_log_is_named(suffix):
    write_plain_ioh_logs([btb.problem("F1", instance, 3) for instance in (1, 2)])
    (path,), rng = Path("logs").rglob(f"*{suffix}"), np.random.default_rng(0)
    content = path.read_bytes()
    for length in [0, content.rindex(b"\n", 0, -3) + 1, *rng.integers(len(content) - 3, size=15)]:
        path.write_bytes(content[:length])
        with pytest.raises(btb.InputError, match=path.name):
            btb.load("logs")


def test_data_file_outside_the_directory_is_rejected():
    write_plain_ioh_logs([btb.problem("F1", 1, 3)])
    (path,) = Path("logs").glob("*.json")
    index = json.loads(path.read_text())
    index["scenarios"][0]["path"] = "../logs/" + index["scenarios"][0]["path"]
    path.write_text(json.dumps(index))
    with pytest.raises(btb.InputError, match="outside"):
        btb.load("logs")


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "xztar"])
def test_archive_loads_like_its_directory_unless_truncated(archive_format):
    write_observed_logs(2)
    write_plain_ioh_logs([btb.problem("F2", 1, 3)], root="exdata")
    path = Path(shutil.make_archive("downloads/all", archive_format, "exdata"))
    expected = btb.load("exdata").runs.sort_values("function", ignore_index=True, kind="stable")
    for source in path, path.parent:
        runs = btb.load(source).runs.sort_values("function", ignore_index=True, kind="stable")
        pd.testing.assert_frame_equal(runs, expected)
    assert list(path.parent.iterdir()) == [path]
    content = path.read_bytes()
    for length in 0, 512, 1024, len(content) // 2:
        path.write_bytes(content[:length])
        with pytest.raises(btb.InputError, match=path.name):
            btb.load(path)


def test_results_inside_an_archive_are_not_skipped_silently():
    write_plain_ioh_logs([btb.problem("F1", 1, 3)], root="all")
    Path("all/results.sqlite").touch()
    with pytest.warns(UserWarning, match="results.sqlite"):
        btb.load(shutil.make_archive("archive", "zip", "all"))


def test_zip_file_beside_its_directory_is_not_a_duplicate():
    write_plain_ioh_logs([btb.problem("F1", 1, 3)], root="all")
    shutil.make_archive("all/logs", "zip", "all/logs")
    assert len(btb.load("all").runs) == 1


@pytest.mark.parametrize("name", ["../escaped.dat", "..\\escaped.dat", "a/C:escaped.dat"])
def test_archive_member_outside_the_archive_is_rejected(name):
    with zipfile.ZipFile("logs.zip", "w") as archive:
        archive.writestr(name, "")
    with pytest.raises(btb.InputError, match="outside"):
        btb.load("logs.zip")


def test_archive_links_are_not_extracted():
    link, member = tarfile.TarInfo("link.dat"), tarfile.TarInfo("link.dat/file.dat")
    link.type, link.linkname = tarfile.SYMTYPE, str(Path.cwd())
    with tarfile.open("logs.tar", "w") as archive:
        archive.addfile(link)
        archive.addfile(member, io.BytesIO())
    extracted = archives.ExtractedArchive(Path("logs.tar"))
    directory = extracted.directory
    assert (directory / "link.dat/file.dat").exists() and not Path("file.dat").exists()
    del extracted
    assert not directory.exists()


@pytest.mark.parametrize("limit_name", ["MAX_MEMBER_COUNT", "MAX_EXTRACTED_BYTES"])
def test_oversized_archive_is_rejected(monkeypatch, limit_name):
    monkeypatch.setattr(archives, limit_name, 2)
    with zipfile.ZipFile("logs.zip", "w") as archive:
        for index in range(3):
            archive.writestr(f"{index}.dat", "1")
    with pytest.raises(btb.InputError, match="limit"):
        btb.load("logs.zip")

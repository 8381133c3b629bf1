import copy
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import factories
import ioh
import matplotlib
import pytest
from report_reading import FUNCTION, NAMES, Page, make_markup_results

import btb_suite as btb
from btb_suite._report import figures, html, page

KINDS = {
    "success",
    "mobility",
    "path",
    "attainment",
    "convergence",
    "ecdf",
    "outcomes",
    "success_curve",
    "commitment",
    "jump_graph",
}
UNKNOWN_COLUMNS = "error", "f_opt", "region", "success", "jumps", "chance"


def run_experiment(algorithms=("SW", "DE"), functions=("F1",), dimensions=2, **options):
    options = {"runs": 4, "budget": 2000, "workers": 1, "quiet": True} | options
    return btb.run(algorithms, functions, dimensions, **options)


def read_page(path):
    return Page(Path(path).read_text("utf-8"))


def raise_error(problem):
    raise ZeroDivisionError("test error")


def test_the_page_has_every_table_and_figure_and_needs_no_other_file():
    results = run_experiment({"SW": btb.SW(), "broken": raise_error}, ["F1", "bbob:1"], [2, 3])
    report = read_page(results.report())
    assert report.list_figures() == {f"{kind}-{n}D" for kind in KINDS for n in (2, 3)} | {"sweep-1"}
    for name in (
        "success",
        "intervals",
        "wins",
        "jumps",
        "uniformity",
        "error",
        "ert",
        "failures",
        "ranks",
        "outcomes",
        "aocc",
        "success-auc",
    ):
        table = results.table(name)
        contents = [report.files[f"{name}.{suffix}"] for suffix in ("csv", "md", "tex")]
        assert contents == [table.csv(), table.markdown(), table.latex()]
    for name in "summary", "comparisons", "attainment", "running-times":
        assert report.files[f"{name}.csv"] == results.table(name).csv()
    assert all(link.startswith(("#", "data:")) for link in report.links if link)
    assert "16 runs failed." in report.texts["b"]
    assert report.texts["pre"] == [next(iter(results.tracebacks.values()))]
    assert "broken (8 failed)" in report.list_labels("ecdf-2D.svg")
    assert "broken (16 failed)" in report.list_labels("sweep-1.svg")


def test_names_stay_text_in_the_page_and_out_of_file_names():
    report = read_page(make_markup_results().report())
    assert len(report.texts["script"]) == 1 and "alert" not in report.texts["script"][0]
    assert report.texts["i"] == ["lost", "missed", "unconverged"]
    assert set(NAMES) <= set(report.texts["th"]) and FUNCTION in report.texts["td"]
    assert f"</pre>{NAMES[0]}" in report.texts["pre"]
    assert {*NAMES, f"{FUNCTION}, 2-D"} <= set(report.list_labels("attainment-2D.svg"))
    for kind in "success", "mobility", "convergence", "ecdf":
        assert {f"{name} (1 failed)" for name in NAMES} <= set(report.list_labels(f"{kind}-2D.svg"))
    assert all(re.fullmatch(r"[\w-]+\.\w+", name) for name in report.files)


def test_the_page_is_the_same_whatever_matplotlibs_settings_and_leaves_them_alone():
    results = factories.make_results([{"algorithm": "粒子群", "instance": 1}])
    plain = results.report("plain.html")
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams)
        assert results.report("styled.html").read_bytes() == plain.read_bytes()
        assert dict(matplotlib.rcParams) == before
    assert "粒子群" in read_page(plain).list_labels("success-2D.svg")


def test_a_page_of_failed_runs_shows_the_traceback():
    report = read_page(run_experiment({"broken": raise_error}, ["F1", "bbob:1"]).report())
    assert "8 of 8 runs failed" in report.texts["b"]
    assert "ZeroDivisionError: test error" in report.texts["pre"][0]
    assert "path-2D" not in report.list_figures()


def test_a_page_without_runs_says_so():
    assert "There are no runs." in read_page(factories.make_results([]).report()).texts["p"]


def test_bbob_alone_has_nothing_about_basins():
    report = read_page(run_experiment(functions=["bbob:21"], target=0).report())
    assert report.sections == [
        "comparison",
        "anytime",
        "convergence",
        "running-time",
        "plan",
        "data",
    ]


def test_a_page_for_ten_thousand_basins_stays_small():
    family = btb.FunctionClass("family", [btb.Basin(btb.Range(-2, -1), 1, count=3)])
    inner = [btb.Basin(-10, 0.0001, count=100)]
    many = btb.FunctionClass("many", [btb.Funnel(-1, 0.1, inner, count=100)])
    path = run_experiment(["DHW"], [family, many], 10, runs=3, budget=5000).report()
    assert any("79 to a bar" in text for text in read_page(path).list_labels("attainment-10D.svg"))
    assert path.stat().st_size < 700_000


def test_a_huge_plan_gives_a_bounded_page_that_says_what_it_leaves_out(monkeypatch):
    for module, limit, value in [
        *[(figures, "MAX_PANELS", 1), (figures, "MAX_ALGORITHMS", 2)],
        *[(html, "MAX_ROWS", 2), (html, "MAX_COLUMNS", 5), (html, "MAX_EMBEDDED_ENTRIES", 10)],
        *[(page, "_MAX_PAIR_COUNT", 10), (page, "_MAX_TRACEBACK_COUNT", 3)],
    ]:
        monkeypatch.setattr(module, limit, value)
    results = factories.make_results(
        {"algorithm": f"A{a}", "dimension": n, "instance": k} | ({"failure": f"{k}"} if k else {})
        for a in range(8)
        for n in range(2, 6)
        for k in range(4)
    )
    text = results.report().read_text("utf-8")
    report = Page(text)
    assert set(report.files) == {
        "sweep-1.svg",
        *(f"{kind}-5D.svg" for kind in KINDS - {"commitment"}),
    }
    assert len(report.texts["tr"]) <= 3 * len(report.texts["table"])
    assert len(report.texts["pre"]) == 3 and {"A0", "A1", "A2"} <= set(report.texts["b"])
    for words in "last 6 of the algorithms", "the 3 panels", "too many pairs", "Only 2 rows":
        assert words in text


def test_only_an_earlier_report_is_replaced():
    empty, other = (
        factories.make_results([]),
        factories.make_results([{"instance": 1, "failure": "new"}]),
    )
    path = empty.report("a/b/report.html")
    assert other.report("a/b") == path and "1 of 1 run failed" in read_page(path).texts["b"]
    path.write_text("<html>my notes on btb-suite")
    with pytest.raises(btb.InputError, match="not an earlier report"):
        empty.report(path)
    assert path.read_text() == "<html>my notes on btb-suite"
    assert list(path.parent.iterdir()) == [path]


def test_the_command_rebuilds_merges_and_exports(cli):
    first = run_experiment(["SW"], out="monday")
    both = run_experiment(["SW", "DE"])
    run_experiment(["DE"], out="tuesday")
    completed = cli("report", "monday")
    assert completed.returncode == 0 and str(first) in completed.stdout
    assert read_page("monday/report.html").files["success.csv"] == first.table().csv()
    assert cli("report", "monday", "tuesday").returncode == 0
    assert read_page("report.html").files["comparisons.csv"] == both.table("comparisons").csv()
    for table_format in "csv", "markdown", "latex":
        completed = cli("report", "monday", "tuesday", "--table", "jumps", "--format", table_format)
        assert completed.stdout == getattr(both.table("jumps"), table_format)()
    assert cli("report", "monday", "--table", "ert").stdout == f"{first.table('ert')}\n"


@pytest.fixture(scope="module")
def stored_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report") / "results"
    run_experiment(out=directory)
    return directory


def test_the_command_shapes_a_latex_table(cli, stored_results):
    options = "--table error --reference DE --transpose --format latex --label t --digits 1".split()
    completed = cli("report", stored_results, *options, "--caption", "Errors")
    table = btb.load(stored_results).table("error", reference="DE").transpose()
    assert completed.stdout == table.latex(caption="Errors", label="t", digits=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing"),
        (["results", "--table", "nope"], "nope"),
        (["results", "--format", "csv"], "--table"),
        (["results", "--table", "ert", "--digits", "2"], "--digits"),
        (["results", "--reference", "SW"], "--reference"),
        (["results", "--table", "ert", "--out", "ert.csv"], "--out"),
        (["results", "--out", "results/runs.csv"], "not an earlier report"),
    ],
)
def test_the_command_rejects_invalid_arguments(cli, stored_results, arguments, cause):
    shutil.copytree(stored_results, "results")
    completed = cli("report", *arguments)
    assert completed.returncode == 2 and cause in completed.stderr


def test_the_command_reads_an_analyzers_directory(cli):
    with btb.Analyzer(algorithm_name="logged") as logger:
        for problem in btb.problem("F1", 1, 2), ioh.get_problem(1, 1, 2):
            problem.attach_logger(logger)
            btb.DHW()(problem, budget=1000, seed=1)
            problem.reset()
    assert cli("report", "ioh_data").returncode == 0
    report = read_page("ioh_data/report.html")
    assert report.list_figures() == {f"{kind}-2D" for kind in KINDS}
    assert f"{logger.runs.jumps[0]}.0 (-)" in report.files["jumps.md"]


def test_a_logged_function_whose_optimum_is_unknown_has_no_errors():
    results = factories.make_results(
        [{"function": "own"} | dict.fromkeys(UNKNOWN_COLUMNS) | {"trace": [(1, -1, 5.0)]}]
    )
    report = read_page(results.report())
    assert not report.list_figures() and "optimum is unknown" in report.files["error.md"]


def test_a_sentence_gives_each_algorithms_dominant_failure():
    outcomes = {"A": ["success", "lost", "lost", "missed"], "B": ["success"] * 2}
    results = factories.make_results(
        {"algorithm": name, "instance": k, "outcome": outcome, "success": outcome == "success"}
        for name, values in outcomes.items()
        for k, outcome in enumerate(values, 1)
    )
    cells = results.cells[0], copy.replace(results.cells[1], is_reproducible=False)
    report = read_page(copy.replace(results, cells=cells, interrupted_count=3).report())
    assert "A</b> succeeded in 1 of 4 runs; its dominant failure is “lost”: 2 runs" in report.source
    assert "B</b> succeeded in 2 of 2 runs" in report.source
    assert {"Not reproducible: B.", "3 logged runs were interrupted."} <= set(report.texts["b"])


def test_a_sweep_gets_curves_heat_maps_peak_ratios_and_its_plan(monkeypatch):
    monkeypatch.setattr(figures, "MAX_PANELS", 1)
    function = btb.FunctionClass("peaks", [btb.Basin(-10, 5, count=2), btb.Basin(-5, 5)])
    sweep = {"DE.population": [5, 10], "budget": [100, 1000]}
    results = run_experiment(["DE"], [function], sweep=sweep, budget=None, target=0, seed=77)
    report = read_page(results.report())
    assert {"sweep-1", "sweep-2", "heat_map", "peak_ratio-2D"} <= report.list_figures()
    metric_labels = {"success rate", "success AUC", "AOCC", "median error", "peak ratio", "chance"}
    assert {"DE.population", *metric_labels} <= set(report.list_labels("sweep-1.svg"))
    assert report.files["peak-ratio.csv"] == results.table("peak-ratio").csv()
    assert {"77", "population=5, F=0.8, CR=0.0", btb.__version__} <= set(report.texts["td"])
    assert "&#34;depth&#34;: -10" in report.source


@pytest.mark.parametrize("log_format", ["ioh", "coco"])
def test_a_standard_log_has_a_page_with_the_same_running_times(log_format):
    results = run_experiment(["DHW"], ["F1", "bbob:1"], 10)
    btb.export(results, to=log_format, out="logs")
    for journal in Path("logs").rglob("runs.btb"):
        journal.unlink()
    loaded = btb.load("logs")
    assert sorted(loaded.running_times(1).ert) == sorted(results.running_times(1).ert)
    report = read_page(loaded.report())
    assert "ecdf-10D" in report.list_figures()


def test_the_names_of_levels_and_their_axis_label_are_inside_the_figure():
    results = factories.make_results(
        {"function": f"a long function name {index}", "region": None, "budget": budget}
        for index in range(5)
        for budget in (1000, 25_000)
    )
    svg = ElementTree.fromstring(read_page(results.report()).files["success-2D.svg"])
    (label,) = (text for text in svg.findall(".//{*}text") if text.text == "budget")
    assert float(label.get("y")) < float(svg.get("height").removesuffix("pt"))


def test_a_noisy_function_with_several_optima_says_why_it_has_no_peak_ratio():
    function = btb.FunctionClass("peaks", [btb.Basin(-10, 5, count=2)], noise=1)
    results = factories.make_results([{"function": "peaks", "region": 1}], {"peaks": function})
    report = read_page(results.report())
    assert "niching" in report.sections and "without noise" in report.source

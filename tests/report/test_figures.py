"""Each figure draws the numbers that the tables give, and fits a column of a paper."""

import functools
from pathlib import Path
from xml.etree import ElementTree

import factories
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.text import Text
from report_reading import make_markup_results

import btb_suite as btb
from btb_suite._report.panel_axes import PanelAxes
from btb_suite._report.svg import render_svg, use_report_style
from btb_suite.plot import _style

KINDS = [
    *("success", "mobility", "path", "attainment", "convergence", "ecdf"),
    *("outcomes", "success_curve", "commitment", "jump_graph", "peak_ratio"),
]
OPTIONS = {"runs": 15, "workers": 1, "quiet": True}


@functools.cache
def get_results():
    return btb.run(["DHW", "DE"], ["F1", "F3", "bbob:1"], [2, 3], budget=3000, **OPTIONS)


@functools.cache
def get_sweep_results():
    sweep = {"condition": [100, 1, 10], "budget": ["100D", "1000D"], "DE.population": [5, 20]}
    return btb.run(["DHW", "DE"], "F1", [2, 3], sweep=sweep, **OPTIONS | {"runs": 5})


def get_cell(algorithm, function="F1", dimension=3):
    summary = get_results().summary().set_index(["algorithm", "function", "dimension"])
    return summary.loc[algorithm, function, dimension]


def draw_figure(kind, *arguments, results=None, **options):
    ax = Figure().add_subplot()
    assert getattr(btb.plot, kind)(results or get_results(), *arguments, ax=ax, **options) is ax
    return ax


def find_line(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line


def find_artist(ax, gid):
    (artist,) = (artist for artist in ax.get_children() if artist.get_gid() == gid)
    return artist


@pytest.mark.parametrize("kind", KINDS)
def test_each_creates_a_figure_whose_pdf_has_no_type_3_font(kind):
    ax = getattr(btb.plot, kind)(make_markup_results())
    plt.savefig("figure.pdf")
    plt.close(ax.figure)
    content = Path("figure.pdf").read_bytes()
    assert b"/CIDFontType2" in content and b"/Type3" not in content
    assert matplotlib.rcParams["pdf.fonttype"] == 3


def test_a_multipage_pdf_keeps_one_font_type():
    with PdfPages("pages.pdf") as pages:
        pages.savefig(draw_figure("success").figure)
    assert b"/CIDFontType2" not in Path("pages.pdf").read_bytes()


@pytest.mark.parametrize("kind", [*KINDS, "sweep", "heat_map"])
def test_each_fits_a_narrow_column_and_shows_the_unconverged_share(kind):
    if kind in KINDS:
        names = "DHW SW LPSO GPSO DE L-SHADE restart-cma bipop-cma repelling-cma scipy-de".split()
        run = {"basins_visited": 1, "last_jump": 50, "visits": [(1, 50, 51, 1.0)]}
        runs = [run | {"instance": 1, "region": 1}, run | {"instance": 2}]
        results = factories.make_results(
            {"algorithm": name} | run
            for name in names
            for run in (runs if name == "DHW" else runs[1:])
        )
    else:
        results = get_sweep_results().select_runs("DE", **{"DE.population": 20})
    figure = Figure((3.33, 2.6))
    ax = getattr(btb.plot, kind)(results, ax=figure.add_subplot())
    figure.draw_without_rendering()
    content = figure.get_tightbbox()
    assert min(content.min) >= 0 and (content.max <= figure.get_size_inches()).all()
    assert ax.get_position().width > 0.5 and ax.get_position().height > 0.42
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    assert min(text.get_fontsize() for text in texts) > 6.9
    assert kind == "path" or any("unconv" in text.get_text() for text in texts)


@pytest.mark.parametrize("kind", KINDS)
def test_invalid_selections_are_rejected(kind):
    algorithm_parameter = "algorithm" if kind in ("path", "jump_graph") else "algorithms"
    empty = factories.make_results([])
    arguments = {"function": "F9", "dimension": 30, algorithm_parameter: "x", "results": empty}
    for parameter, value in arguments.items():
        with pytest.raises(btb.InputError) as error:
            draw_figure(kind, **{parameter: value})
        assert error.value.parameter == parameter


def test_success_shows_intervals_and_chance():
    ax = draw_figure("success", algorithms="DE")
    intervals = np.array(find_artist(ax, "intervals").get_segments())[..., 1]
    assert intervals.tolist() == [[c.low, c.high] for c in (get_cell("DE"), get_cell("DE", "F3"))]
    assert np.array(find_artist(ax, "chance").get_segments())[:, 0, 1].tolist() == [0.25, 0.01]


def test_mobility_shows_success_against_jumps():
    ax = draw_figure("mobility", "F1", 2)
    for name in "DHW", "DE":
        cell, point = get_cell(name, dimension=2), find_line(ax, name)
        assert point.get_xydata().tolist() == [[cell.jumps_mean, cell.success_rate]]
        assert (point.get_markerfacecolor() != "white") == cell.significant


def test_attainment_has_labelled_bars_beside_the_attraction():
    regions = [2, 2, 2, 2, 3, 6, 6, 1]
    runs = [{"instance": k, "region": r, "success": r == 6} for k, r in enumerate(regions, 1)]
    results = factories.make_results(runs)
    ax = draw_figure("attainment", results=results)
    heights = {
        gid: np.array([path.get_extents().height for path in find_artist(ax, gid).get_paths()])
        for gid in ("attraction", "ended", "succeeded")
    }
    scale = heights["ended"][0] / 0.5
    assert heights["ended"] / scale == pytest.approx([0.5, 0.125, 0.25])
    assert heights["succeeded"] / scale == pytest.approx([0.25])
    attraction = results.attainment().query("kind == 'basin'").attraction
    assert heights["attraction"] / scale == pytest.approx(attraction)
    assert {"50%", "12%", "25%", "12% unconv."} <= {text.get_text() for text in ax.texts}


def test_curves_end_at_the_values_in_the_tables():
    cell = get_cell("DE")
    last_point = find_line(draw_figure("convergence"), "DE").get_xydata()[-1]
    assert last_point.tolist() == [3000, cell.median_error]
    times = get_results().running_times().query("algorithm == 'DE' and dimension == 3")
    last_share = find_line(draw_figure("ecdf"), "DE").get_ydata()[-1]
    assert last_share == pytest.approx(times.hits.mean() / 15)
    last_rate = find_line(draw_figure("success_curve"), "DHW").get_ydata()[-1]
    assert last_rate == pytest.approx(get_cell("DHW").success_rate)


def test_an_ecdf_never_averages_over_different_functions_or_levels():
    cells = [("A", "F1"), ("A", "F2"), ("B", "F1")]
    results = factories.make_results({"algorithm": a, "function": f} for a, f in cells)
    assert [line.get_label() for line in draw_figure("ecdf", results=results).lines] == ["A"]
    results = get_sweep_results()
    first_level = results.select_runs(condition=100, budget=300)
    curves = (find_line(draw_figure("ecdf", results=r), "DHW") for r in (results, first_level))
    np.testing.assert_array_equal(*(curve.get_ydata() for curve in curves))


def test_a_path_has_a_step_for_each_jump_and_ends_in_the_runs_region():
    for run in get_results().runs.query("function == 'F1' and dimension == 2")[::4].itertuples():
        ax = draw_figure("path", "F1", 2, algorithm=run.algorithm, instance=run.instance)
        rows = ax.lines[0].get_ydata()
        assert np.count_nonzero(np.diff(rows)) == run.jumps
        assert ax.get_yticklabels()[rows[-1]].get_text().endswith(f" {run.region}")
        assert (ax.lines[1].get_color() == _style.OPTIMAL) == run.success


def test_diagnosis_figures_show_the_columns_of_the_runs():
    runs = get_results().runs.query("algorithm == 'DE' and function == 'F1' and dimension == 2")
    bars = find_artist(draw_figure("outcomes", "F1", 2, algorithms="DE"), "outcomes")
    shares = runs.outcome.value_counts(normalize=True)
    shares = shares.reindex(["success", "lost", "missed", "unconverged"]).dropna()
    assert [path.get_extents().width for path in bars.get_paths()] == pytest.approx(shares.tolist())

    filled, hollow, _ = draw_figure("commitment", "F1", 2, algorithms="DE").lines
    assert (
        filled.get_xydata().tolist()
        == runs[runs.success][["last_jump", "first_hit"]].values.tolist()
    )
    assert np.count_nonzero(hollow.get_ydata() > 3000) == runs.first_hit.isna().sum() > 0

    ax = draw_figure("jump_graph", "F1", 2, algorithm="DE")
    assert ax.get_xlabel().startswith(f"{runs.jumps.sum()} jumps")
    assert len(find_artist(ax, "ended").get_offsets()) == runs.region.nunique()


def test_a_sweep_has_a_sorted_curve_for_each_combination_of_the_other_factors():
    results = get_sweep_results()
    ax = draw_figure("sweep", "condition", "aocc", results=results)
    assert len(ax.lines) == 6 and ax.get_xscale() == "log"
    cells = results.summary().query("dimension == 3 and budget == 3000 and `DE.population` == 5")
    line = find_line(ax, "DE(population=5), budget=3,000")
    assert line.get_ydata().tolist() == cells.sort_values("condition").aocc.tolist()
    assert line.get_xdata() == pytest.approx([1, 10, 100], rel=0.2)


def test_an_algorithm_without_the_factor_is_a_horizontal_line_beside_chance():
    results = get_sweep_results().select_runs(condition=1, budget=3000)
    ax = draw_figure("sweep", "DE.population", results=results)
    assert set(find_line(ax, "DHW").get_ydata()) == {results.summary().success_rate[0]}
    assert find_artist(ax, "chance").get_ydata().tolist() == [0.25, 0.25]


def test_budgets_per_dimension_are_joined_over_dimensions():
    results = get_sweep_results().select_runs("DHW", condition=1)
    ax = draw_figure("sweep", "dimension", "evaluations", results=results)
    assert find_line(ax, "DHW, budget=100D").get_ydata().tolist() == [200, 300]


def test_a_heat_map_shows_one_cell_in_each_square():
    results = get_sweep_results()
    ax = draw_figure("heat_map", "condition", "budget", "aocc", results=results, algorithm="DHW")
    cells = results.summary().query("algorithm == 'DHW' and dimension == 3")
    expected = cells.pivot(index="budget", columns="condition", values="aocc")
    np.testing.assert_array_equal(ax.collections[0].get_array(), expected)
    with pytest.raises(btb.InputError, match="select_runs"):
        draw_figure("heat_map", "condition", "budget", results=results, algorithm="DE")


@pytest.mark.parametrize("arguments", [{"x": "unknown"}, {"y": "unknown"}, {"y": "algorithm"}])
def test_an_unknown_factor_or_metric_is_rejected(arguments):
    with pytest.raises(btb.InputError) as error:
        draw_figure("sweep", results=get_sweep_results(), **arguments)
    assert [error.value.parameter] == list(arguments)


def test_runs_without_the_factor_are_a_horizontal_line_beside_its_levels():
    options = OPTIONS | {"runs": 2, "budget": 100, "out": "results"}
    btb.run("DE", "F1", 2, sweep={"DE.population": [5, 10]}, **options)
    results = btb.run("DE", "F1", 2, **options)
    lines = draw_figure("sweep", "DE.population", "aocc", results=results).lines
    small, large, plain = results.summary().sort_values("DE.population").aocc
    assert {tuple(line.get_ydata()) for line in lines} == {(small, large), (plain, plain)}


def test_a_data_frame_is_rejected_as_results():
    with pytest.raises(btb.InputError) as error:
        btb.plot.success(get_results().summary())
    assert error.value.parameter == "results"


@pytest.mark.parametrize("kind", ["convergence", "success", "commitment", "attainment", "sweep"])
def test_the_reports_axes_put_labels_and_spines_where_matplotlibs_do(kind):
    def locate_labels(axes_class):
        with use_report_style():
            figure = Figure((5, 4))
            ax = figure.add_axes(axes_class(figure, (0.25, 0.25, 0.6, 0.6)))
            options = {} if kind == "attainment" else {"legend": False}
            getattr(btb.plot, kind)(get_results(), ax=ax, **options)
            elements = ElementTree.fromstring(render_svg(figure)).findall(".//{*}text[@x]")
        labels = sorted((e.text, float(e.get("x")), float(e.get("y"))) for e in elements)
        for side, spine in ax.spines.items():
            labels.append((side, *spine.get_transform().transform(spine.get_path().vertices[0])))
        return [label[0] for label in labels], np.array([label[1:] for label in labels])

    (texts, positions), (expected_texts, expected) = map(locate_labels, (PanelAxes, Axes))
    assert texts == expected_texts and len(texts) > 9
    np.testing.assert_allclose(positions, expected, atol=2)


@pytest.mark.parametrize("kind", ["success_curve", "commitment"])
def test_a_trimmed_log_axis_keeps_two_ticks(kind):
    run = {"budget": 9000, "basins_visited": 1, "first_hit": 8000, "last_jump": 8000}
    run |= {"region": 6, "success": True, "trace": [(1, 0, 1e3), (8000, 6, 0.0)]}
    ax = draw_figure(kind, results=factories.make_results([run]))
    assert 10 < ax.get_xlim()[0] <= 100

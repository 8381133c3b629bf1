"""Compares the artists of each figure with the landscape."""

import io
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel, Range
from btb_suite.plot._landscapes.slices import Slice


def create_nested_regions(levels, radius=10.0, depth=-1.0):
    if levels == 1:
        return [Basin(depth, radius), Basin(depth - 0.5, radius)]
    inside = create_nested_regions(levels - 1, radius / 6, depth - 1)
    return [Funnel(depth, radius, inside), Basin(depth - 1, 0.7 * radius)]


CLASSES = {
    "F1": "F1",
    "F5": "F5",
    "one": FunctionClass("one", [Basin(-5, 10)]),
    "two": FunctionClass("two", [Basin(-5, 1), Basin(-6, 1e-6)]),
    "ties": FunctionClass("ties", [Basin(-1, 1, count=8)]),
    "family": FunctionClass(
        "family", [Funnel(-1, Range(3, 5), [Basin(Range(-9, -2), 0.2, count=4)], count=3)]
    ),
    "shapes": FunctionClass(
        "shapes",
        [
            Funnel(-1, 9, [Basin(-4, 2, rotated=True), Basin(-3, 2, exponent=0.5, condition=1)]),
            Basin(-2, 9, exponent=2),
        ],
        condition=1e3,
    ),
    "levels": FunctionClass("levels", create_nested_regions(8)),
}


@pytest.fixture(params=CLASSES)
def function(request):
    return CLASSES[request.param]


def find_artist(ax, gid):
    (match,) = [child for child in ax.get_children() if child.get_gid() == gid]
    return match


def get_xy_data(ax, gid):
    return find_artist(ax, gid).get_xydata()


def sample_pixels(ax):
    """Return the centres of random pixels in data coordinates, and their values."""
    image = find_artist(ax, "values")
    assert image.origin == "lower"
    left, right, bottom, top = image.get_extent()
    assert (left, right, bottom, top) == (*ax.get_xlim(), *ax.get_ylim())
    grid = np.asarray(image.get_array())
    rows, columns = np.random.default_rng(0).integers(len(grid), size=(2, 2000))
    x = left + (columns + 0.5) / len(grid) * (right - left)
    y = bottom + (rows + 0.5) / len(grid) * (top - bottom)
    return np.column_stack([x, y]), grid[rows, columns]


def test_surface_is_the_function(function):
    land = btb.landscape(function, 2, 2)
    panels = btb.plot.surface(land)
    assert (*panels[0].get_xlim(), *panels[0].get_ylim()) == pytest.approx((-50, 50, -50, 50))
    for ax in panels:
        coordinates, values = sample_pixels(ax)
        assert values == pytest.approx(land(coordinates), abs=1e-6)
        norm = find_artist(ax, "values").norm
        assert norm is find_artist(panels[0], "values").norm
        assert norm.vmin <= values.min() <= values.max() <= norm.vmax
        circles = find_artist(ax, "rims")
        expected = np.column_stack([land.centres, 2 * land.radii]).tolist()
        for circle in np.column_stack([circles.get_offsets(), circles.get_widths()]).tolist():
            assert circle in expected
        assert land.x_opt.tolist() in get_xy_data(ax, "optima").tolist()
        assert (land(get_xy_data(ax, "optima")) == land.f_opt).all()
        for number in ax.texts[:-1]:
            assert land.region(number.xy) == int(number.get_text())
        length = np.ptp(get_xy_data(ax, "bar")[:, 0]) * np.ptp(ax.get_xlim())
        assert length == pytest.approx(float(ax.texts[-1].get_text()))
    for outer, inner in pairwise(panels):
        frame = find_artist(outer, "frame").get_bbox()
        assert [*frame.intervalx, *frame.intervaly] == pytest.approx(
            [*inner.get_xlim(), *inner.get_ylim()], abs=1e-12
        )
    assert 1 / 25 < 2 * land.radii[land.optimal_regions[0]] / np.ptp(panels[-1].get_xlim()) < 1


def test_surface_marks_saddles_and_numbers():
    land = btb.landscape("F1", 1, 2)
    _, raft, inside = btb.plot.surface(land, region=2)
    saddles = dict(zip(map(tuple, land.saddle_pairs.tolist()), land.saddles, strict=True))
    for ax, pair in (raft, (1, 4)), (inside, (2, 3)):
        assert get_xy_data(ax, "saddles")[0] == pytest.approx(saddles[pair], abs=1e-12)
        numbers = {int(text.get_text()): land.region(text.xy) for text in ax.texts[:-1]}
        assert numbers == {region: region for region in pair}


@pytest.mark.parametrize("count", [1, 2, 5])
def test_each_axes_argument_gets_a_panel(count):
    land = btb.landscape("F1", 1, 2)
    axes = Figure().subplots(1, count)
    panels = btb.plot.surface(land, ax=axes)
    assert panels == np.ravel(axes).tolist()
    widths = [np.ptp(ax.get_xlim()) for ax in panels]
    assert widths == sorted(set(widths), reverse=True)
    assert widths[-1] < 0.05
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("name", "n"),
    [("F1", 30), ("F5", 30), ("family", 3), ("F5", 300), ("shapes", 3), ("shapes", 40)],
)
def test_section_is_the_function_on_the_plane_that_it_names(name, n):
    land = btb.landscape(CLASSES[name], 1, n)
    panels = btb.plot.section(land)
    words = panels[0].figure.get_suptitle().replace(",", "").split()
    first, second, third = (int(words[i]) for i in (-4, -3, -1))
    assert first == land.optimal_regions[0]
    assert land.parents[first] == land.parents[second] != land.parents[third]
    q, r = np.linalg.qr((land.centres[[second, third]] - land.x_opt).T)
    axes = (q * np.sign(np.diag(r))).T
    for ax in panels:
        coordinates, values = sample_pixels(ax)
        assert values == pytest.approx(land(land.x_opt + coordinates @ axes), abs=1e-7)
        circles = find_artist(ax, "rims")
        for centre, width in zip(circles.get_offsets(), circles.get_widths(), strict=True):
            edge = centre + np.outer([0.4999, 0.5001], (0, width))
            inner, outer = land.region(land.x_opt + edge @ axes)
            assert outer == land.parents[inner]
    corners = land.x_opt + find_artist(panels[0], "walls").get_xy() @ axes
    assert np.abs(corners).max(axis=1) == pytest.approx(50)


def test_section_of_one_basin_follows_its_flattest_and_steepest_axes():
    function = FunctionClass("valley", [Basin(0, 20)], depth=1, condition=1e4, rotated=True)
    coordinates, values = sample_pixels(btb.plot.section(btb.landscape(function, 1, 10))[-1])
    is_central = np.hypot(*coordinates.T) < 5
    assert is_central.sum() > 3
    expected = np.hypot(*(coordinates[is_central] * (0.01, 1)).T) / 20
    assert values[is_central] == pytest.approx(expected, abs=1e-8)


def test_collinear_centres_give_orthonormal_axes():
    land = btb.landscape(FunctionClass("row", [Basin(-1, 1, count=3)]), 1, 4)
    centres = np.outer([0, 3, 5, 7], [0.5, 0.5, 0.5, 0.5])
    land = btb.Landscape._from_data(land._get_data()._replace(centres=centres))
    cut = Slice.from_basins(land, [1, 2, 3])
    assert cut.axes @ cut.axes.T == pytest.approx(np.eye(2))
    circles = find_artist(btb.plot.section(land)[-1], "rims")
    assert np.asarray(circles.get_offsets()) == pytest.approx(np.array([[0, 0], [2, 0], [4, 0]]))
    assert circles.get_widths() == pytest.approx([2, 2, 2])


def test_tree_has_every_region_at_its_depth(function):
    land = btb.landscape(function, 3, 5)
    ax = btb.plot.tree(land)
    leaves = np.vstack([get_xy_data(ax, "leaves"), get_xy_data(ax, "optima")])
    leaves = leaves[leaves[:, 0].argsort()]
    basins = np.flatnonzero(land.is_basin)
    assert leaves[:, 1].tolist() == land.depths[basins].tolist()
    assert len(get_xy_data(ax, "optima")) == len(land.optimal_regions)
    for x, label in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
        assert basins[leaves[:, 0] == x].tolist() == [int(label.get_text())]

    # Climbing the drawn lines from a leaf passes the depth of each funnel get_ancestors it.
    bars = find_artist(ax, "saddles").get_segments()
    gids = "funnels", "basins", "optimal"
    stems = {tuple(s[0]): s[1, 1] for gid in gids for s in find_artist(ax, gid).get_segments()}
    for region, (x, y) in zip(basins, leaves, strict=True):
        while region:
            region, y = land.parents[region], stems[x, y]
            assert y == land.depths[region]
            (bar,) = [bar for bar in bars if bar[0, 1] == y and bar[0, 0] <= x <= bar[1, 0]]
            x = bar[:, 0].mean()
    assert ax.get_ylim()[0] < land.f_opt < land.depths[0] < ax.get_ylim()[1]


def test_tree_magnifies_close_depths_by_the_labelled_factor():
    ax = btb.plot.tree(btb.landscape("F1"))
    y = ax.transData.transform([(0, depth) for depth in (-10.1, -10, -1.1, -1)])[:, 1]
    assert (y[1] - y[0]) / (y[3] - y[2]) == pytest.approx(int(ax.get_ylabel()[-3:-1]))


def test_attainment_bars_align_with_their_leaves():
    results = btb.run(["GPSO", "DE"], ["F1"], [2], runs=20, budget=3000, workers=1)
    land, table = btb.landscape("F1", 1, 2), results.attainment()
    figure = Figure((3.33, 2.8), layout="constrained")
    ax = btb.plot.tree(land, table, algorithm="DE", ax=figure.add_subplot())
    figure.draw_without_rendering()
    assert figure.get_tightbbox().y0 >= 0
    (bar_axes,) = ax.child_axes
    bars = [path.get_extents() for path in find_artist(bar_axes, "counts").get_paths()]
    regions = results.runs.query("algorithm == 'DE'").region
    counts = [(regions == basin).sum() for basin in (2, 3, 5, 6)]
    assert [bar.y1 for bar in bars] == counts
    assert bars[-1].intervalx.mean() == pytest.approx(get_xy_data(ax, "optima")[0, 0])
    assert (
        " ".join(bar_axes.get_xlabel().splitlines()[1:])
        == f"DE: {sum(counts)} of 20 runs ended in a basin"
    )

    for arguments, message in [
        ((land, table), "one of .*GPSO"),
        ((btb.landscape("F1", 1, 3), table), "no runs on F1 in 3 dimensions"),
        ((land, results), r"results.attainment\(\)"),
        ((land, table.query("algorithm == 'DE'").assign(depth=-1.0)), "differ from those"),
    ]:
        with pytest.raises(btb.InputError, match=message):
            btb.plot.tree(*arguments)


@pytest.mark.parametrize("n", [2, 30])
def test_profile_is_the_function_along_the_route(function, n):
    land = btb.landscape(function, 1, n)
    basins = np.flatnonzero(land.is_basin)[[0, -1]]
    ax = btb.plot.profile(land, basins)
    waypoints = np.vstack([get_xy_data(ax, gid) for gid in ("basins", "optima", "saddles")])
    waypoints = waypoints[waypoints[:, 0].argsort()]
    labels = [text.get_text().split() for text in ax.texts]
    route = [int(words[1]) for words in labels[::2]]
    assert [route[0], route[-1]] == basins.tolist()
    assert waypoints[::2, 1].tolist() == land.depths[route].tolist()

    def get_ancestors(region):
        return {region} | get_ancestors(land.parents[region]) if region else set()

    corners = [land.centres[route[0]]]
    for (a, b), height in zip(pairwise(route), waypoints[1::2, 1], strict=True):
        pair = sorted(
            [min(get_ancestors(a) - get_ancestors(b)), min(get_ancestors(b) - get_ancestors(a))]
        )
        corners += [land.saddles[land.saddle_pairs.tolist().index(pair)], land.centres[b]]
        assert height == land.depths[land.parents[pair[0]]]
    lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    assert np.diff(waypoints[:, 0]) == pytest.approx(lengths)

    x, f = get_xy_data(ax, "profile").T
    assert (np.diff(x) >= 0).all()
    is_between = (x > waypoints[0, 0]) & (x < waypoints[-1, 0]) & ~np.isin(x, waypoints[:, 0])
    points = np.column_stack(
        [np.interp(x[is_between], waypoints[:, 0], c) for c in np.transpose(corners)]
    )
    assert f[is_between] == pytest.approx(land(points), abs=1e-6)
    assert (f[is_between] <= waypoints[:, 1].max() + 1e-9).all()


def test_follow_returns_the_improvements_within_the_budget():
    def search_forever(problem, seed):
        rng = np.random.default_rng(seed)
        while True:
            problem(rng.uniform(-50, 50, (10, 2)))

    land = btb.landscape("F3", 1, 2)
    points = np.random.default_rng(4).uniform(-50, 50, (5000, 2))
    improvements = np.unique(np.minimum.accumulate(land(points)), return_index=True)[1][::-1]
    path = btb.plot.follow(land, search_forever, budget=improvements[-1], seed=4)
    assert path.tolist() == points[improvements[:-1]].tolist()


@pytest.mark.parametrize(
    "optimiser", [btb.LPSO(), lambda problem: problem(np.random.uniform(-50, 50, (5000, 5)))]
)
def test_follow_repeats_a_run_of_an_experiment(optimiser):
    results = btb.run(optimiser, ["F1"], [5], runs=1, budget=4000, workers=1)
    seed = results.runs.seed[0]
    path = btb.plot.follow(btb.landscape("F1", 1, 5), optimiser, budget=4000, seed=seed)
    assert path[-1].tolist() == results.best_points[0].tolist()


def test_path_is_drawn_at_its_coordinates():
    land = btb.landscape("F1", 1, 2)
    for ax in btb.plot.surface(land, path=btb.GPSO()):
        assert get_xy_data(ax, "path").tolist() == btb.plot.follow(land, btb.GPSO()).tolist()
    for end in land.centres[2], land.centres[1]:  # in a basin, and only in its funnel
        closest = btb.plot.surface(land, path=[[40, 40], end])[-1]
        assert closest.viewLim.contains(*end)
        assert closest.viewLim.contains(*land.centres[2])

    land = btb.landscape("F1", 1, 30)
    coordinates = get_xy_data(
        btb.plot.section(land, path=[land.x_opt, land.centres[2]])[-1], "path"
    )
    distance = np.linalg.norm(land.x_opt - land.centres[2])
    assert coordinates == pytest.approx(np.array([[distance, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("children", "n"),
    [
        ([Basin(-1, 0.01, count=1999), Basin(-2, 0.01)], 2),
        ([Funnel(-1, 0.5, [Basin(Range(-3, -2), 0.001, count=30)], count=30)], 1000),
        ([Basin(-1, 1e-10), Basin(np.nextafter(-1, -2), 1e-10), Basin(-0.9, 10)], 3),
        ([Basin(-1, 24)], 2),
        (create_nested_regions(8), 2),
    ],
)
def test_overview_renders_extreme_landscapes(children, n):
    land = btb.landscape(FunctionClass(r"$\broken{$", children), 1, n)
    *panels, tree, profile = btb.plot.overview(land)
    tree.figure.savefig(io.BytesIO(), dpi=30)
    assert 3 <= len(panels) <= 4
    assert get_xy_data(tree, "optima")[0, 1] == get_xy_data(profile, "optima")[0, 1] == land.f_opt


@pytest.mark.parametrize("name", ["surface", "section", "tree", "profile"])
def test_figure_fits_a_column_and_embeds_no_type_3_font(name):
    figure, content = Figure((3.33, 2.8), layout="constrained"), io.BytesIO()
    land = btb.landscape("F5(condition=1e4, exponent=2, rotated=True)", 1, 2)
    getattr(btb.plot, name)(land, ax=figure.add_subplot())
    figure.savefig(content, format="pdf")
    assert b"/Type3" not in content.getvalue()
    assert b"/FontFile2" in content.getvalue()
    figure.draw_without_rendering()
    bounds = figure.get_tightbbox()
    assert 0 <= bounds.x0 < bounds.x1 <= 3.33
    assert 0 <= bounds.y0 < bounds.y1 <= 2.8


def test_a_huge_path_renders():
    points = np.random.default_rng(0).uniform(-50, 50, (300_000, 2))
    ax = btb.plot.surface(btb.landscape("F1", 1, 2), path=points)[0]
    ax.figure.savefig(io.BytesIO())
    assert len(get_xy_data(ax, "path")) == len(points)


def test_notebook_picture_does_not_use_pyplot():
    settings = dict(plt.rcParams)
    assert plt.imread(io.BytesIO(btb.landscape("F5")._repr_png_())).shape[1] > 900
    assert not plt.get_fignums()
    assert dict(plt.rcParams) == settings


@pytest.mark.parametrize(
    ("name", "n", "options", "parameter"),
    [
        ("surface", 3, {}, "land"),
        ("surface", 2, {"region": 7}, "region"),
        ("surface", 2, {"path": [[0, 0, 0]]}, "path"),
        ("surface", 2, {"path": [[0, np.nan]]}, "path"),
        ("overview", 2, {"path": lambda problem: None}, "optimiser"),
        ("follow", 2, {"optimiser": 1}, "optimiser"),
        ("section", 3, {"basins": [2, 3, 5, 6]}, "basins"),
        ("section", 3, {"basins": [1]}, "basins"),
        ("profile", 3, {"basins": []}, "basins"),
    ],
)
def test_invalid_argument_is_rejected_before_a_figure_opens(name, n, options, parameter):
    for land, expected in (btb.landscape("F1", 1, n), parameter), ("F1", "land"):
        with pytest.raises(btb.InputError) as error:
            getattr(btb.plot, name)(land, **options)
        assert error.value.parameter == expected
    assert not plt.get_fignums()


def test_a_tree_counts_the_runs_of_its_own_level_of_a_sweep():
    basins = [btb.Basin("-gap", 10), btb.Basin(-2, 10)]
    function = btb.FunctionClass("twin", basins, parameters={"gap": 3})
    options = {"runs": 6, "budget": 500, "workers": 1, "quiet": True}
    attainment = btb.run("DE", function, 2, sweep={"gap": [1, 5]}, **options).attainment()
    attainment = attainment.assign(ended=attainment.ended + attainment["gap"])
    for gap in 1, 5:
        land = btb.landscape(function.with_parameters(gap=gap), dimension=2)
        (bar_axes,) = btb.plot.tree(land, attainment).child_axes
        expected = attainment.query("gap == @gap and kind == 'basin'").ended
        assert [int(text.get_text()) for text in bar_axes.texts] == expected.tolist()

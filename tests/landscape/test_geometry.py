import itertools

import numpy as np
import pytest
from reference import FORMATIONS, make_random_landscape, sample_test_points
from scipy import sparse, stats
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist, squareform

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel, Range


def check_rafts(land):
    touching = []
    for funnel in np.flatnonzero(~land.is_basin):
        children = np.flatnonzero(land.parents == funnel)
        centres, radii = land.centres[children], land.radii[children]
        gaps = squareform(pdist(centres)) - radii - radii[:, None]
        np.fill_diagonal(gaps, np.inf)
        assert gaps.min() > 0
        assert csgraph.connected_components(gaps < 1e-12)[0] == 1
        touching += children[np.argwhere(np.triu(gaps < 1e-12))].tolist()
        distances = np.linalg.norm(centres - land.centres[funnel], axis=1)
        assert (distances > radii).all()
        if funnel:
            assert (distances + radii < land.radii[funnel]).all()
            drop = land.depths[land.parents[funnel]] - land.depths[funnel]
            max_gap = land.radii[funnel] + (distances - radii).min()
            assert land.slopes[funnel] == pytest.approx(drop / max_gap, rel=1e-12)
        else:
            assert (abs(centres) + radii[:, None] < land.side / 2).all()
            assert (abs(centres.mean(axis=0)) < land.side / 4).all()
    assert sorted(touching) == sorted(land.saddle_pairs.tolist())


@pytest.mark.parametrize("ranges", [False, True])
@pytest.mark.parametrize("formation", FORMATIONS)
def test_rafts_boundaries_and_saddles_are_exact(formation, ranges):
    for seed in range(15):
        land = make_random_landscape(seed, formation, ranges)
        check_rafts(land)
        basins = land.is_basin
        boundary_values = land.depths[basins] + land.slopes[basins] * land.radii[basins]
        assert boundary_values == pytest.approx(land.depths[land.parents[basins]], abs=1e-13)
        funnels = land.parents[land.saddle_pairs[:, 0]]
        assert (land.region(land.saddles) == funnels).all()
        assert (abs(land(land.saddles) - land.depths[funnels]) < 1e-12 * land.slopes[funnels]).all()
        points = sample_test_points(land, 200)
        inner = points[land.region(points) > 0]
        assert (land(inner) <= land.depths[land.parents[land.region(inner)]] + 1e-13).all()


@pytest.mark.parametrize("n", [2, 1000])
@pytest.mark.parametrize("name", ["F1", "F2", "F3", "F4", "F5"])
def test_rafts_of_the_paper_functions_are_valid(name, n):
    check_rafts(btb.landscape(name, 0, n))


def test_large_children_and_deep_trees_build():
    pair = FunctionClass("pair", [Funnel(-1, 10, [Basin(-2, 4.5, count=2)])])
    single = FunctionClass("single", [Funnel(-1, 10, [Basin(-2, 4.9)])])
    regions = [Basin(-9, 40 / 4**8, count=2)]
    for level in range(7, 0, -1):
        regions = [Funnel(-level, 40 / 4**level, regions, count=2)]
    for function, n in itertools.product([pair, single, FunctionClass("deep", regions)], [2, 30]):
        for instance in range(3):
            check_rafts(btb.landscape(function, instance, n))


@pytest.mark.parametrize(
    ("formation", "n", "count", "neighbours"),
    [
        ("hypercube", 5, 32, 5),
        ("hypercube", 1000, 8, 3),
        ("orthoplex", 2, 4, 2),
        ("orthoplex", 40, 80, 78),
        ("simplex", 2, 3, 2),
        ("simplex", 200, 201, 200),
    ],
)
def test_full_polytope_has_its_vertex_degree(formation, n, count, neighbours):
    function = FunctionClass("regular", [Basin(-1, 5, count=count)], formation=formation)
    land = btb.landscape(function, 1, n)
    check_rafts(land)
    assert np.bincount(land.saddle_pairs.ravel())[1:].tolist() == [neighbours] * count


@pytest.mark.parametrize(
    ("formation", "capacity"), [("hypercube", 8), ("orthoplex", 6), ("simplex", 4)]
)
def test_polytope_takes_any_count_up_to_its_capacity(formation, capacity):
    def build_landscape(count):
        regions = [Funnel(-1, 9, [Basin(-2, 1, count=count)], formation=formation), Basin(-1, 2)]
        return btb.landscape(FunctionClass("regular", regions), 1, 3)

    for count in range(1, capacity + 1):
        check_rafts(build_landscape(count))
    with pytest.raises(btb.InputError, match=f"only {capacity} vertices"):
        build_landscape(capacity + 1)


def test_raft_that_does_not_fit_names_its_funnel():
    crowded = FunctionClass("crowded", [Basin(-1, 1), Funnel(-1, 1, [Basin(-2, 0.3, count=12)])])
    with pytest.raises(btb.InputError, match=r"region 2 .* no room .* 2 dimensions"):
        btb.landscape(crowded, 1, 2)


@pytest.mark.parametrize("formation", FORMATIONS)
def test_position_of_the_optimum_in_its_raft_is_unbiased(formation):
    """Its rank, by distance along a fixed axis and by contacts, is uniform."""
    function = FunctionClass("ranks", [Basin(-1, 1, count=5), Basin(-2, 1)], formation=formation)
    rng = np.random.default_rng(0)
    ranks = []
    for instance in range(1500):
        land = btb.landscape(function, instance, 6)
        centres = land.centres[1:]
        mean_distances = np.linalg.norm(centres - centres.mean(axis=0), axis=1)
        contacts = np.bincount(land.saddle_pairs.ravel())[1:]
        measures = np.array([mean_distances, contacts, centres[:, 0]]) + rng.uniform(
            0, 1e-9, (3, 6)
        )
        ranks.append((measures < measures[:, -1:]).sum(axis=1))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=6)).pvalue > 1e-3


@pytest.mark.parametrize("formation", FORMATIONS)
def test_directions_and_offsets_are_uniform(formation):
    function = FunctionClass(
        "one", [Funnel(-1, 1, [Basin(-2, 1e-5, count=2)])], formation=formation
    )
    centres = np.array([btb.landscape(function, i, 3).centres for i in range(1500)])
    axes, offsets = centres[:, 3] - centres[:, 2], centres[:, 2:].mean(axis=1) - centres[:, 1]
    distances = np.linalg.norm(offsets, axis=1)
    # In three dimensions, each coordinate of a uniform direction is uniform.
    samples = [
        *(axes / 2e-5).T,
        *(offsets.T / distances),
        2 * distances - 1,
        *(centres[:, 1] / 25).T,
    ]
    assert min(stats.kstest(sample, "uniform", (-1, 2)).pvalue for sample in samples) > 1e-4


def test_rafts_depend_on_seed_and_instance_but_not_name_or_depth():
    def build_centres(name="a", depth=-5, seed=0, instance=1, extra=0.1):
        regions = [Funnel(-1, 2, [Basin(depth, 0.1, count=4)]), Funnel(-1, 2, [Basin(-3, extra)])]
        return btb.landscape(FunctionClass(name, regions, seed=seed), instance, 5).centres

    assert (build_centres() == build_centres(name="b")).all()
    assert (build_centres() == build_centres(depth=-7)).all()
    assert (build_centres() == build_centres(depth=Range(-7, -6))).all()
    assert (build_centres()[:-1] == build_centres(extra=0.2)[:-1]).all()
    assert (build_centres()[1:] != build_centres(seed=1)[1:]).all()
    assert (build_centres()[1:] != build_centres(instance=2)[1:]).all()


def test_ranges_are_uniform_and_move_the_optimum():
    family = FunctionClass("family", [Basin(Range(-3, -2), Range(1, 2), count=20)])
    lands = [btb.landscape(family, instance, 4) for instance in range(200)]
    depths, radii = np.transpose([(land.depths[1:], land.radii[1:]) for land in lands], (1, 0, 2))
    assert stats.kstest(depths.ravel(), "uniform", (-3, 1)).pvalue > 1e-3
    assert stats.kstest(radii.ravel(), "uniform", (1, 1)).pvalue > 1e-3
    assert stats.pearsonr(depths.ravel(), radii.ravel()).pvalue > 1e-3
    assert len({land.optimal_regions[0] for land in lands}) == 20


def flood_grid(land, cells):
    """Return the grid's minima that persist beyond its resolution, and their merge levels."""
    is_outer = land.parents == 0
    low = (land.centres[is_outer] - land.radii[is_outer, None]).min(axis=0) - 1
    step = (
        (land.centres[is_outer] + land.radii[is_outer, None]).max(axis=0) + 1 - low
    ).max() / cells
    points = low + step * np.indices((cells, cells)).reshape(2, -1).T
    values, regions = land(points), land.region(points)
    indices = np.arange(cells**2).reshape(cells, cells)
    a = np.concatenate([indices[:-1].ravel(), indices[:, :-1].ravel()])
    b = np.concatenate([indices[1:].ravel(), indices[:, 1:].ravel()])
    heights = np.maximum(values[a], values[b])
    # A grid edge can miss the discontinuity at a funnel's boundary, so bisect from both ends.
    crossing = np.flatnonzero(regions[a] != regions[b])
    for start, end in (a[crossing], b[crossing]), (b[crossing], a[crossing]):
        inside, outside = points[start], points[end]
        for _ in range(50):
            midpoints = (inside + outside) / 2
            heights[crossing] = np.maximum(heights[crossing], land(midpoints))
            is_inside = (land.region(midpoints) == regions[start])[:, None]
            inside, outside = (
                np.where(is_inside, midpoints, inside),
                np.where(is_inside, outside, midpoints),
            )

    tolerance = 1.5 * step * land.slopes.max()
    weight_offset = 1 - land.f_opt
    spanning = csgraph.minimum_spanning_tree(
        sparse.coo_array((heights + weight_offset, (np.int32(a), np.int32(b))), (cells**2,) * 2)
    )
    spanning = spanning.tocoo()
    roots, members, levels = list(range(cells**2)), {}, {}

    def find_root(i):
        while roots[i] != i:
            roots[i] = roots[roots[i]]
            i = roots[i]
        return i

    for level, i, j in sorted(
        zip(spanning.data - weight_offset, spanning.row, spanning.col, strict=True)
    ):
        deep, shallow = sorted((find_root(i), find_root(j)), key=values.__getitem__)
        roots[shallow] = deep
        if level - values[shallow] > tolerance:
            left, right = members.setdefault(deep, [deep]), members.pop(shallow, [shallow])
            levels.update({(regions[p], regions[q]): level for p in left for q in right})
            left += right
    (minima,) = members.values()
    return {regions[i]: values[i] for i in minima}, len(minima), levels, tolerance


@pytest.mark.parametrize(
    ("formation", "ranges", "shape"),
    [
        *((formation, index % 2 == 0, {}) for index, formation in enumerate(FORMATIONS)),
        ("bubble", False, {"exponent": 2, "condition": 100, "rotated": True}),
        ("simplex", True, {"exponent": Range(0.8, 3), "condition": Range(1, 1e4)}),
    ],
)
def test_flooding_recovers_the_tree(formation, ranges, shape):
    def get_depth(depth):
        return Range(depth - 0.5, depth) if ranges else depth

    size = Range(2.2, 2.6) if ranges and formation == "bubble" else 2.4
    inner = Funnel(get_depth(-6), size, [Basin(get_depth(-8), 0.9), Basin(get_depth(-8.5), 0.9)])
    regions = [
        Funnel(get_depth(-3), 9, [inner, Basin(get_depth(-7), size), Basin(get_depth(-5.5), size)]),
        Funnel(get_depth(-2), 9, [Basin(get_depth(-6), 3), Basin(get_depth(-9), 3)]),
        Basin(get_depth(-4), 9),
    ]
    land = btb.landscape(FunctionClass("wide", regions, formation=formation, **shape), 1, 2)
    minima, count, levels, tolerance = flood_grid(land, 350)
    assert tolerance < 1
    assert sorted(minima) == np.flatnonzero(land.is_basin).tolist()
    assert count == len(minima)
    for basin, value in minima.items():
        assert 0 <= value - land.depths[basin] < tolerance
    assert len(levels) == count * (count - 1) // 2
    for (a, b), level in levels.items():
        while a != b:
            a, b = min(a, b), land.parents[max(a, b)]
        assert -1e-9 < level - land.depths[a] < tolerance / 3


def test_instances_of_a_family_have_their_own_optimum_and_geometry():
    family = btb.FunctionClass("family", [btb.Basin(btb.Range(-9, -1), 5, count=4)])
    landscapes = [btb.landscape(family, instance, 2, side=10) for instance in range(8)]
    assert len({land.optimal_regions.item() for land in landscapes}) > 1
    for land in landscapes:
        assert land(land.x_opt) == land.f_opt == land.depths.min()
        assert (land.radii[1:] == 0.5).all()

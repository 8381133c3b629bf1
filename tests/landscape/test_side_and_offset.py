import numpy as np
import pytest
from reference import make_random_landscape

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel


@pytest.mark.parametrize("side", [1e-6, 10, 1e9])
@pytest.mark.parametrize("seed", range(6))
def test_side_scales_an_instance_and_keeps_its_tree(seed, side):
    original = make_random_landscape(seed, shapes=seed % 2)
    scaled = make_random_landscape(seed, shapes=seed % 2, side=side)
    assert (scaled.side, scaled.radii[0], *set(scaled.upper)) == (side, side / 2, side / 2)
    assert (scaled.name, scaled.f_opt) == (original.name, original.f_opt)
    assert (scaled(scaled.centres[scaled.is_basin]) == original.depths[original.is_basin]).all()
    assert (scaled.saddle_pairs == original.saddle_pairs).all()
    assert (scaled.region(scaled.saddles) == scaled.parents[scaled.saddle_pairs[:, 0]]).all()
    regions = range(min(len(original.radii), 8))
    points = np.vstack([original.sample_region(region, 20) for region in regions])
    assert (scaled.region(points * side / 100) == original.region(points)).all()
    assert scaled(points * side / 100) == pytest.approx(original(points), abs=1e-8)


def test_the_side_of_the_class_changes_no_bit():
    assert (btb.landscape("F5", side=100).centres == btb.landscape("F5").centres).all()


def test_scaled_instance_at_the_minimum_radius_loads():
    basins = Basin(-2, 1e-10, count=2)
    land = btb.landscape(FunctionClass("tiny", [Funnel(-1, 1e-9, [basins])]), 1, 30, side=7)
    land.save("tiny.json")
    assert (btb.Landscape.load("tiny.json").centres == land.centres).all()


@pytest.mark.parametrize("n", [2, 30])
@pytest.mark.parametrize("name", ["F1", "F3"])
def test_offset_translates_the_same_raft_from_the_origin_to_a_corner(name, n):
    corners = set()
    for instance in range(40):
        original = btb.landscape(name, instance, n)
        centred, halfway, cornered = (
            btb.landscape(f"{name}(offset={offset})", instance, n) for offset in (0, 0.5, 1)
        )
        is_outer = original.parents == 0
        means = [land.centres[is_outer].mean(axis=0) for land in (centred, halfway, cornered)]
        assert means[0] == pytest.approx(0, abs=1e-13)
        assert means[1] == pytest.approx(means[2] / 2)
        extents = (abs(cornered.centres[is_outer]) + cornered.radii[is_outer, None]).max(axis=0)
        assert ((extents > 50 - 1e-11) & (extents < 50)).all()
        for land in centred, cornered:
            assert np.ptp(land.centres[1:] - original.centres[1:], axis=0).max() < 1e-12
            assert (land.saddle_pairs == original.saddle_pairs).all()
        corners.add(tuple(np.sign(means[2][:2])))
    assert len(corners) == 4


@pytest.mark.parametrize("offset", [0, 1])
def test_with_offset_a_basin_can_cover_the_origin(offset):
    land = btb.landscape(FunctionClass("large", [Basin(-1, 49)], offset=offset), 1, 3)
    assert abs(land.x_opt) == pytest.approx([offset] * 3)
    assert land.region([0, 0, 0]) == 1
    land.save("large.json")
    assert btb.Landscape.load("large.json")(land.x_opt) == -1

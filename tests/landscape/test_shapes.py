import tracemalloc

import cma
import numpy as np
import pytest
from reference import draw_directions, evaluate_reference, make_random_landscape

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Range


def build_single_basin(n, instance=1, **shape):
    function = FunctionClass("single", [Basin(0, 20, **shape)], depth=100)
    return btb.landscape(function, instance, n)


def sample_rays(land, seed, fractions):
    """Return random basins, and points at these `fractions` of the radius along a ray of each."""
    rng = np.random.default_rng(seed)
    basins = rng.choice(np.flatnonzero(land.is_basin), 20)
    rays = draw_directions(rng, len(basins), land.dimension) * land.radii[basins, None]
    return basins, land.centres[basins, None] + rays[:, None] * np.array(fractions)[:, None]


@pytest.mark.parametrize("seed", range(20))
def test_kernel_matches_the_shape_formula(seed):
    land = make_random_landscape(seed, shapes=True)
    _, points = sample_rays(land, seed, [0, 1e-9, 1e-3, 0.3, 0.8, 0.97, 0.9999, 1.2])
    points = points.reshape(-1, land.dimension)
    values, regions = zip(*(evaluate_reference(land, x) for x in points), strict=True)
    assert land.region(points).tolist() == list(regions)
    assert land(points) == pytest.approx(values, abs=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_value_rises_along_rays_from_the_depth_to_the_parent_depth(seed):
    land = make_random_landscape(seed, shapes=True)
    basins, points = sample_rays(land, seed, [*np.linspace(0, 0.99, 100), 1 - 1e-7])
    values = np.array([land(ray) for ray in points])
    assert (values[:, 0] == land.depths[basins]).all()
    assert (np.diff(values) >= 0).all()
    assert (np.diff(values[:, 60:]) > 0).all()  # nearer the centre, a flat basin can round to 0
    assert values[:, -1] == pytest.approx(land.depths[land.parents[basins]], abs=1e-4)


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("exponent", [0.5, 2])
@pytest.mark.parametrize(("n", "condition"), [(2, 1e12), (5, 100), (20, 1e6)])
def test_condition_is_recovered_from_values_near_the_centre(n, condition, exponent, rotated):
    land = build_single_basin(n, exponent=exponent, condition=condition, rotated=rotated)

    def compute_squared_norms(offsets):
        return (land(land.x_opt + offsets.reshape(-1, n)) / 100).reshape(n, n) ** (2 / exponent)

    steps = np.eye(n)
    hessian = compute_squared_norms(steps[:, None] + steps)
    hessian -= compute_squared_norms(steps[:, None] - steps)
    eigenvalues = np.linalg.eigvalsh(hessian)
    assert eigenvalues / eigenvalues[-1] == pytest.approx(
        condition ** np.linspace(-1, 0, n), rel=1e-8 + 1e-14 * condition, abs=0
    )
    off_diagonal = hessian - np.diag(np.diag(hessian))
    assert (abs(off_diagonal).max() > 1e-9 * eigenvalues[-1]) == rotated


def test_shape_keys_do_not_move_the_geometry():
    original = btb.landscape("F5", 4, 10)
    variant = btb.landscape("F5(condition=1e4, rotated=True, exponent=2, noise=1)", 4, 10)
    for name in "centres", "radii", "depths", "slopes", "saddles":
        assert (getattr(variant, name) == getattr(original, name)).all()
    assert (variant.noise, original.noise) == (1, 0)
    assert variant(variant.x_opt) == variant.f_opt == original.f_opt
    assert (original.axis_scales, original.rotation) == (None, None)


def test_rotation_of_a_cone_changes_no_bit():
    original, variant = btb.landscape("F1", 1, 5), btb.landscape("F1(rotated=True)", 1, 5)
    points = original.sample_region(6, 50)
    assert (variant(points) == original(points)).all()


def test_axis_order_and_rotation_are_paired_across_conditions():
    mild, severe = (btb.landscape(f"F3(condition={c}, rotated=True)", 1, 9) for c in (10, 1e6))
    orders = mild.axis_scales[1:].argsort()
    assert (orders == severe.axis_scales[1:].argsort()).all()
    assert len(np.unique(orders, axis=0)) > 95
    assert (mild.rotation == severe.rotation).all()
    assert mild.rotation @ mild.rotation.T == pytest.approx(np.eye(9), abs=1e-14)


def test_shape_ranges_are_drawn_for_each_instance():
    shape = {"exponent": Range(0.5, 2), "condition": Range(10, 20)}
    lands = [build_single_basin(3, instance, **shape) for instance in range(100)]
    exponents, conditions = np.transpose([(x.exponents[1], x.conditions[1]) for x in lands])
    assert 0.5 < exponents.min() < 0.6 < 1.9 < exponents.max() < 2
    assert 10 < conditions.min() < 11 < 19 < conditions.max() < 20
    assert abs(np.corrcoef(exponents, conditions)[0, 1]) < 0.3


def test_an_instance_stores_one_rotation_for_all_basins():
    name, n = "F3(condition=100, rotated=True)", 200
    btb.landscape(name, 1, 2)
    tracemalloc.start()
    land = btb.landscape(name, 1, n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert land.is_rotated.sum() == 100
    assert peak < 6 * land.rotation.nbytes


@pytest.mark.parametrize(
    ("is_separable", "rotated", "is_solved"),
    [(True, False, True), (True, True, False), (False, False, True), (False, True, True)],
)
def test_only_separable_cma_stalls_and_only_when_rotated(is_separable, rotated, is_solved):
    land = build_single_basin(6, exponent=2, condition=1e4, rotated=rotated)
    options = {"CMA_diagonal": is_separable, "seed": 1, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(land.sample_region(1, 1)[0], 2, options)
    while strategy.countevals < 3500 and strategy.best.f > 1e-8:
        points = strategy.ask()
        strategy.tell(points, land(points).tolist())
    assert strategy.best.f < 1e-8 if is_solved else strategy.best.f > 1e-5

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from reference import FORMATIONS, evaluate_reference, make_random_landscape, sample_test_points

import btb_suite as btb


@pytest.mark.parametrize("seed", range(40))
def test_kernel_agrees_with_equations_1_and_2(seed):
    land = make_random_landscape(
        seed, FORMATIONS[seed % 8] if seed % 8 < 4 else "bubble", seed % 3 == 0
    )
    points = sample_test_points(land, 100, seed)
    values, regions = map(
        np.array, zip(*(evaluate_reference(land, x) for x in points), strict=True)
    )
    assert (land.region(points) == regions).all()
    rounding = 1e-14 * (abs(values) + 100 * land.slopes[regions].clip(max=1) + 10)
    assert (abs(land(points) - values) <= rounding).all()


def compute_exact_gaps(land, points):
    """Return each basin's gap, summed in the kernel's order for a bitwise comparison."""
    squares = (points[:, None] - land.centres[1:]) ** 2
    squares = np.pad(squares, [(0, 0), (0, 0), (0, -land.dimension % 16)])
    sums = sum(np.split(squares, squares.shape[2] // 16, axis=2))
    while sums.shape[2] > 1:
        sums = sum(np.split(sums, 2, axis=2))
    return np.sqrt(sums[..., 0]) - land.radii[1:]


@pytest.mark.parametrize("n", [2, 5, 30, 200])
@pytest.mark.parametrize("radius", [1e-9, 0.1])
@pytest.mark.parametrize("formation", ["bubble", "unequal", "hypercube"])
@pytest.mark.parametrize("max_count", [100, 300])
def test_shortlist_always_contains_the_nearest_child(n, radius, formation, max_count):
    """Saddles and the centre of a polytope are ties in single precision."""
    count = min(max_count, 2**n) if formation == "hypercube" else max_count
    radii = btb.Range(radius, 9 * radius) if formation == "unequal" else radius
    shape = formation.replace("unequal", "bubble")
    function = btb.FunctionClass("many", [btb.Basin(-1, radii, count=count)], formation=shape)
    land = btb.landscape(function, 1, n)
    rng = np.random.default_rng(n)
    a, b = land.centres[rng.integers(1, count + 1, (2, 60))]
    normals = rng.normal(size=a.shape)
    normals -= (a - b) * ((normals * (a - b)).sum(1) / ((a - b) ** 2).sum(1).clip(1e-300))[:, None]
    ties = (a + b) / 2 + normals * radius * 10.0 ** rng.uniform(-3, 9, (60, 1))
    points = np.vstack(
        [sample_test_points(land, 20), ties, land.saddles[:60], land.centres[1:].mean(0)]
    )
    gaps = compute_exact_gaps(land, points).min(axis=1)
    is_outside = gaps >= 0
    assert ((land.region(points) == 0) == is_outside).all()
    assert (land(points)[is_outside] == gaps[is_outside]).all()


@pytest.mark.parametrize("n", [3, 30])
@pytest.mark.parametrize("count", [10, 11, 64, 65, 112, 113, 256, 257, 330])
def test_each_child_is_found_at_the_block_size_limits(n, count):
    function = btb.FunctionClass("many", [btb.Basin(-1, btb.Range(0.05, 0.1), count=count)])
    land = btb.landscape(function, 1, n)
    assert [land.region(centre) for centre in land.centres[1:]] == list(range(1, count + 1))
    points = land.centres[1:] + np.random.default_rng(1).normal(0, 0.2, (count, n))
    gaps = compute_exact_gaps(land, points).min(axis=1)
    assert (land(points)[gaps >= 0] == gaps[gaps >= 0]).all()


@pytest.mark.parametrize("name", ["F1", "F2", "F3", "F4", "F5"])
@pytest.mark.parametrize("n", [2, 30, 1000])
def test_optimum_is_exact_and_unique(name, n):
    land = btb.landscape(name, 2**31 - 1, n)
    f_opt = {"F1": -10.1, "F2": -10.1, "F3": -1.01, "F4": -1, "F5": -10.01}[name]
    assert land(land.x_opt) == land.f_opt == f_opt
    assert land.optimal_regions.tolist() == [land.region(land.x_opt)]
    assert 1 / land.chance == pytest.approx({"F3": 100, "F4": 101, "F5": 102}.get(name, 4))


def test_ties_are_all_optimal():
    function = btb.FunctionClass("tie", [btb.Basin(-2, 1, count=2), btb.Basin(-1, 1, count=3)])
    land = btb.landscape(function)
    assert (land.optimal_regions.tolist(), land.chance) == ([1, 2], 0.4)


def test_a_surface_belongs_to_the_parent():
    land = btb.landscape(btb.FunctionClass("cone", [btb.Basin(-1, 0.25)]), 1, 2)
    x = land.x_opt - [np.sign(land.x_opt[0]) * 0.25, 0]
    assert np.linalg.norm(x - land.x_opt) == 0.25
    assert (land.region(x), land(x)) == (0, 0)
    assert land.region(np.nextafter(x, land.x_opt)) == 1


def test_value_depends_on_x_alone():
    land = btb.landscape("F5", 3, 30)
    points = np.vstack([sample_test_points(land, 300), land.saddles])
    expected = [land(x) for x in points]
    order = np.argsort(land.region(points))
    assert land(points).tolist() == expected
    assert (land(points[order]) == land(points)[order]).all()
    assert pickle.loads(pickle.dumps(land))(points).tolist() == expected
    with ThreadPoolExecutor(4) as pool:
        assert all(values.tolist() == expected for values in pool.map(land, [points] * 20))


def make_read_only(array):
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        list,
        make_read_only,
        np.asfortranarray,
        lambda a: a.astype(int),
        lambda a: a.astype(int).tolist(),
        lambda a: a.astype(np.float32),
        lambda a: list(a.astype(np.float32)),
        lambda a: np.repeat(a.astype(np.float32), 2, axis=-1)[..., ::2],
        lambda a: a.astype(object),
        np.frompyfunc(Fraction, 1, 1),
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: a[..., ::-1].copy()[..., ::-1],
        lambda a: pickle.loads(pickle.dumps(a)),
        lambda a: np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape),
    ],
)
def test_all_array_types_give_the_same_value(convert):
    land = btb.landscape("F3", 1, 19)
    points = np.arange(-28.0, 29).reshape(3, 19)
    assert land(convert(points.copy())).tolist() == [land(x) for x in points]
    assert land(convert(points[1].copy())) == land(points[1])
    assert type(land(convert(points[1].copy()))) is float
    assert land.region(convert(points[1].copy())) == 0


@pytest.mark.parametrize(
    "x",
    [
        1.0,
        [],
        [1.0] * 4,
        np.zeros(2),
        np.zeros((3, 1)),
        np.zeros((1, 1, 3)),
        [[1, 2, 3], [1]],
        None,
    ],
)
def test_wrong_shape_is_rejected(x):
    land = btb.landscape("F1", 1, 3)
    for function in land, land.region:
        with pytest.raises(btb.InputError, match=r"shape \(3,\) or \(m, 3\)"):
            function(x)


@pytest.mark.parametrize(
    "x", [["1", "2", "3"], [1.0, None, 2.0], np.array([1j, 0, 0]), np.array([1, "2", 3], object)]
)
def test_non_real_coordinates_are_rejected(x):
    with pytest.raises(btb.InputError, match="real numbers"):
        btb.landscape("F1", 1, 3)(x)


def test_integers_beyond_64_bits_are_converted():
    land = btb.landscape("F1", 1, 3)
    assert land([2**70, -1, 0.5]) == land([2.0**70, -1.0, 0.5])
    with pytest.raises(btb.InputError) as error:
        land([10**400, 0, 0])
    assert error.value.parameter == "x"


@pytest.mark.parametrize("name", ["F1", "F3"])
def test_nan_and_infinity_propagate(name):
    land = btb.landscape(name, 1, 3)
    points = np.array([land.x_opt, [np.nan, 0, 0], [0, -np.inf, 0], land.x_opt])
    np.testing.assert_equal(land(points), [land.f_opt, np.nan, np.inf, land.f_opt])
    assert land.region(points)[1:3].tolist() == [-1, 0]
    assert np.isnan(land(points[1]))
    assert land(np.empty((0, 3))).shape == (0,)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_batch_is_not_copied(dtype):
    land = btb.landscape("F1", 1, 30)
    points = np.ones((300_000, 30), dtype)
    land(points[:1])
    tracemalloc.start()
    values = land(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (values == land(points[0])).all()
    assert peak < values.nbytes + 10e6 < points.nbytes / 2


def test_landscape_is_immutable():
    land = btb.landscape("F1")
    with pytest.raises(AttributeError):
        land.f_opt = 0
    for name in "centres radii depths slopes parents is_basin x_opt lower upper saddles".split():
        with pytest.raises(ValueError, match="WRITEABLE"):
            getattr(land, name).setflags(write=True)


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        (("F6",), "function"),
        (("F1", 1, 2, 0), "side"),
        (("F1", 1, 2, np.nan), "side"),
        (("F1", -1), "instance"),
        (("F1", 2**31), "instance"),
        (("F1", 1.5), "instance"),
        (("F1", 1, 1), "dimension"),
        (("F1", 1, 1001), "dimension"),
        (("F1", 1, "30"), "dimension"),
    ],
)
def test_invalid_argument_is_rejected(arguments, parameter):
    with pytest.raises(btb.InputError) as error:
        btb.landscape(*arguments)
    assert error.value.parameter == parameter

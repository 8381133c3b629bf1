import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from reference import FORMATIONS, make_random_landscape, sample_test_points

import btb_suite as btb
from btb_suite._landscape.serialisation import InstanceData

DOCUMENTATION_PATH = Path(__file__).parents[2] / "docs" / "exported-instances.md"


def are_equal(a, b):
    return all(np.array_equal(getattr(a, key), getattr(b, key)) for key in InstanceData._fields)


@pytest.fixture
def land():
    land = btb.landscape("F1", 3, 2)
    land.save("a.json")
    return land


@pytest.fixture
def data(land):
    return json.loads(Path("a.json").read_text())


@pytest.mark.parametrize("formation", FORMATIONS)
@pytest.mark.parametrize("seed", range(5))
def test_loading_and_the_documented_evaluation_give_the_same_bits(formation, seed):
    land = make_random_landscape(seed, formation, ranges=True, shapes=seed % 2)
    land.save("a.json")
    loaded = btb.Landscape.load("a.json")
    basins = np.flatnonzero(land.is_basin)[:6]
    x = np.vstack(
        [sample_test_points(land, 4), land.x_opt, *(land.sample_region(k, 3) for k in basins)]
    )
    assert are_equal(loaded, land)
    assert (loaded(x) == land(x)).all()

    namespace, file = {}, json.loads(Path("a.json").read_text())
    exec(
        re.search(r"import json\n.*?(?=\nwith open)", DOCUMENTATION_PATH.read_text("utf-8"), re.S)[
            0
        ],
        namespace,
    )
    documented = [namespace["evaluate"](file, point) for point in x.tolist()]
    assert documented == list(zip(land(x), land.region(x), strict=True))


@pytest.mark.parametrize("side", [1e-6, 100, 1e9])
@pytest.mark.parametrize("depth", [-1e100, -1e-100])
def test_a_landscape_at_the_limits_loads(side, depth):
    basins = btb.Basin(depth, 1e-12 * side, count=20)
    land = btb.landscape(btb.FunctionClass('"\u00e9\\', [basins], side=side, slope=1e100), 1, 3)
    land.save("a.json")
    assert are_equal(btb.Landscape.load("a.json"), land)


def test_reformatted_file_loads(land, data):
    text = json.dumps(data | {"note": "mine", "side": 100}, indent=1, sort_keys=True)
    Path("a.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert are_equal(btb.Landscape.load("a.json"), land)


def test_saving_never_overwrites_a_different_file(land):
    land.save("a.json")
    Path("notes.json").write_text("mine")
    for name in "a.json", "notes.json", ".":
        with pytest.raises(btb.InputError, match="exists"):
            btb.landscape("F2").save(name)
    assert are_equal(btb.Landscape.load("a.json"), land)
    assert Path("notes.json").read_text() == "mine"
    with pytest.raises(btb.InputError, match="cannot be written"):
        land.save("absent/a.json")


def test_a_damaged_file_is_refused_or_is_the_same_landscape(land):
    text, rng, messages = Path("a.json").read_text(), random.Random(0), []
    for _ in range(800):
        index = rng.randrange(len(text))
        replacement = rng.choice([*'0123456789-.,[]{}"e', "", "NaN", "null", "true", "e999", "[]"])
        Path("b.json").write_text(
            text[:index] + replacement + text[index + rng.choice([0, 1, 1, 20, 9999]) :]
        )
        try:
            assert are_equal(btb.Landscape.load("b.json"), land)
        except btb.InputError as error:
            messages.append(str(error))
    assert all(message.startswith("b.json: ") for message in messages)
    assert sum("checksum" in message for message in messages) > 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "got 3"),
        ({"version": 2}, "'noise' is missing"),
        ({"format": "other"}, "not an exported landscape"),
        ({"dimension": 3}, "7 lists of 3"),
        ({"dimension": 2000}, "dimension must be"),
        ({"parents": [-1]}, "list of 2 to"),
        ({"radii": [10**400] * 7}, "finite numbers"),
        ({"radii": ["1"] * 7}, "finite numbers"),
        ({"centres": [[0, 0]] * 6 + [[0]]}, "7 lists of 2"),
        ({"centres": [[[0, 0], [0, 0]]] * 6 + [[[0], [0]]]}, "7 lists of 2"),
        ({"radii": json.loads("[" * 50 + "]" * 50)}, "finite numbers"),
    ],
)
def test_invalid_field_is_rejected(data, change, message):
    Path("a.json").write_text(json.dumps(data | change))
    with pytest.raises(btb.InputError, match=message):
        btb.Landscape.load("a.json")


@pytest.mark.parametrize(
    ("key", "region", "value", "message"),
    [
        *[("parents", 5, parent, "pre-order") for parent in (-1, 1, 5, 6, 0.5, 1e9)],
        ("parents", 0, 0, "pre-order"),
        ("radii", 0, 40, "the box must"),
        ("radii", 2, -0.01, "region 2 has a radius below"),
        ("depths", 2, -1, "region 2 is not deeper"),
        ("centres", 3, [60, 0], "region 3 does not lie inside"),
        ("slopes", 4, 5, "region 4: slope is 5"),
        ("slopes", 6, 5, "region 6: slope is 5"),
    ],
)
def test_invalid_geometry_is_rejected_despite_a_valid_checksum(data, key, region, value, message):
    data[key][region] = value
    with pytest.raises(btb.InputError, match=message):
        load_with_valid_checksum(data)


def test_version_is_the_lowest_that_represents_the_instance():
    for version, name in (1, "F1(offset=1)"), (2, "F1(noise=0.5)"), (2, "F1(exponent=2)"):
        land, path = btb.landscape(name, 1, 2), Path(f"{name}.json")
        land.save(path)
        assert json.loads(path.read_text())["version"] == version
        assert are_equal(btb.Landscape.load(path), land)


@pytest.mark.parametrize(
    ("key", "index", "value", "message"),
    [
        ("exponents", 2, 5, "region 2: exponent must be"),
        ("exponents", 2, 4, "region 2: .* double precision"),
        ("exponents", 1, 2, "region 1: a funnel must"),
        ("conditions", 2, 0.5, "region 2: condition must be"),
        ("conditions", 2, 100, "region 2: axis_scales"),
        ("axis_scales", 3, [1, 0], "region 3: axis_scales"),
        ("rotation", 0, [1, 1], "orthogonal"),
        ("is_rotated", 2, 1, "booleans"),
    ],
)
def test_invalid_shape_is_rejected_despite_a_valid_checksum(key, index, value, message):
    btb.landscape("F1(condition=1e10, rotated=True)", 1, 2).save("a.json")
    data = json.loads(Path("a.json").read_text())
    data[key][index] = value
    with pytest.raises(btb.InputError, match=message):
        load_with_valid_checksum(data)


def test_overlapping_siblings_are_rejected():
    btb.landscape("F3", 1, 2).save("a.json")
    data = json.loads(Path("a.json").read_text())
    data["centres"][9] = data["centres"][4]
    with pytest.raises(btb.InputError, match="regions 4 and 9 overlap"):
        load_with_valid_checksum(data)


def load_with_valid_checksum(data):
    name, *numbers = (data.get(key) for key in InstanceData._fields)
    checksum = InstanceData(name, *map(np.array, numbers)).compute_checksum(data["version"])
    Path("a.json").write_text(json.dumps(data | {"sha256": checksum}))
    return btb.Landscape.load("a.json")

import contextlib
import json
import pickle
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel, Range
from btb_suite._classes.registry import PAPER_CLASSES, resolve_class

INSTANCES = Path(__file__).parents[2] / "instances"
PROFILE_CLASSES = Path(btb.__file__).parent / "studies" / "_profile" / "classes"
EXAMPLES = sorted([*INSTANCES.glob("*.toml"), *PROFILE_CLASSES.glob("*.toml")])
BASIN = "[[children]]\ndepth = -1\nradius = 1\n"
CHILD = "[[children.children]]\n"
NESTED = f'formation = "bubble"\n{BASIN}{CHILD}count = 2\ndepth = "-9 - i"\nradius = 0.001\n'


def read_class(content):
    Path("mine.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_class("mine.toml")


def assert_valid_geometry(land):
    """`Landscape.load` validates the geometry."""
    land.save("exported.json")
    btb.Landscape.load("exported.json")
    Path("exported.json").unlink()
    basins = np.flatnonzero(land.is_basin)
    assert (land(land.centres[basins]) == land.depths[basins]).all()
    assert (land.region(land.centres[basins]) == basins).all()


@pytest.mark.parametrize("name", PAPER_CLASSES)
def test_paper_files_equal_the_built_in_classes(name):
    assert FunctionClass.from_file(INSTANCES / f"{name}.toml") == PAPER_CLASSES[name]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_build_and_round_trip(path):
    function = resolve_class(str(path))
    assert FunctionClass.from_dict(json.loads(json.dumps(function.to_dict()))) == function
    assert pickle.loads(pickle.dumps(function)) == function
    for n in 2, 10, 30:
        assert_valid_geometry(btb.landscape(path, 1, n))


@pytest.mark.parametrize("name", ["double-funnel-family", "many-basin-family"])
def test_any_basin_of_a_family_can_be_optimal(name):
    function = resolve_class(INSTANCES / f"{name}.toml")
    lands = [btb.landscape(function, instance, 10) for instance in range(300)]
    optima = {region for land in lands for region in land.optimal_regions}
    assert optima == set(np.flatnonzero(lands[0].is_basin))


@pytest.mark.parametrize(
    ("spec", "optimum_count", "radius_count", "parent_count"),
    [
        ("niching-equal.toml", 4, 1, 1),
        ("niching-equal.toml(optima=64)", 64, 1, 1),
        ("niching-widths.toml", 8, 8, 1),
        ("niching-funnels.toml", 16, 1, 4),
        ("niching-decoys.toml", 64, 8, 8),
    ],
)
def test_niching_examples_have_equal_optima(spec, optimum_count, radius_count, parent_count):
    for instance in range(1, 16):
        land = btb.landscape(INSTANCES / spec, instance, 2)
        optima = list(land.optimal_regions)
        assert len(optima) == optimum_count
        assert len(set(land.radii[optima])) == radius_count
        assert len(set(land.parents[optima])) == parent_count


def test_single_cone_equals_the_distance_to_its_optimum():
    land = btb.landscape(INSTANCES / "single-cone.toml", 1, 5)
    x = land.x_opt + np.random.default_rng(0).normal(0, 5, (100, 5))
    assert land(x) == pytest.approx(np.linalg.norm(x - land.x_opt, axis=1) - 10)


def test_file_keys_equal_constructor_arguments():
    text = 'name = "a \u2013 b"\nseed = 7\nside = 20\ndepth = 3\nslope = 2\nformation = "simplex"\n'
    text += f'{BASIN}formation = "bubble"\n{CHILD}count = 2\ndepth = [-9, "-i-1"]\nradius = 0.1'
    basins = Basin(Range(-9, "-i - 1"), 0.1, count=2)
    funnel = Funnel(-1, 1, [basins], formation="bubble")
    options = {"seed": 7, "side": 20, "depth": 3, "slope": 2, "formation": "simplex"}
    assert read_class(text) == FunctionClass("a \u2013 b", [funnel], **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("formation", "\ufeffformation"),
        ("\n", "\r\n"),
        ("\n", '  # it\'s "so" \u2212\n\n'),
        ("-", "\u2212"),
        ("-", "\u2013"),
        (" ", "\u00a0"),
        (" ", "\t"),
        ("bubble", " Bubble"),
        ("depth", "Depth"),
        ("0.001", "1e-3"),
        ("0.001", '"1E\u22123"'),
        ("count = 2", "count = 2.0"),
        ("count = 2", 'count = "2"'),
        ("[[children]]", "[children]"),
        (CHILD, "    " + CHILD),
    ],
)
def test_formatting_variants_give_the_same_class(old, new):
    expected = FunctionClass("mine", [Funnel(-1, 1, [Basin(-10, 0.001), Basin(-11, 0.001)])])
    assert read_class(NESTED.replace(old, new)) == expected


SHAPED = f"noise = 0.5\noffset = 1\n[parameters]\ngap = 2\n{BASIN}exponent = 2\ncondition = 10\n"
# The content of a file, the expected InputError.parameter, and a pattern for the message.
INVALID_FILES = [
    ("", "children", "no regions"),
    (NESTED.encode("utf-16"), "path", "UTF-8"),
    (NESTED.replace("radius = 0", "raduis = 0"), "raduis", r"entry 1\.1.*mean 'radius'"),
    (NESTED.replace("children", "basins"), "basins", "mean 'children'"),
    (NESTED.replace("bubble", "buble"), "formation", "mean 'bubble'"),
    (NESTED.replace("radius = 0.001", ""), "radius", r"entry 1\.1"),
    (NESTED.replace("count = 2", ""), "count", r"entry 1\.1"),
    (NESTED.replace("count = 2", "count = 2.5"), "count", r"entry 1\.1.*2\.5"),
    (NESTED.replace("-9 - i", "-4 + 2 * i"), "depth", r"region 3 .*entry 1\.1, i = 2.*region 1 "),
    (NESTED.replace("-9 - i", "-9 / (2 - i)"), "depth", r"entry 1\.1.*i = 2"),
    (NESTED.replace("0.001", "nan"), "radius", r"entry 1\.1.*nan"),
    (NESTED.replace("0.001", "true"), "radius", "True"),
    (NESTED.replace("0.001", "0.5"), "radius", r"below 0\.5"),
    (NESTED.replace("0.001", "[0.2, 0.1]"), "radius", "low <= high"),
    (NESTED.replace("0.001", "[0.1, 0.2, 0.3]"), "radius", r"\[low, high\]"),
    (NESTED.replace("0.001", "0,001"), None, "line 8.*Decimals take a point"),
    (NESTED.replace("0.001", ".001"), None, "a digit on each side"),
    (NESTED.replace('"bubble"', "bubble"), None, "go in quotes"),
    (NESTED.replace('"bubble"', "\u201cbubble\u201d"), None, "must be straight"),
    (NESTED.replace(CHILD, ""), None, r"\[\[children\]\] missing"),
    (NESTED.replace(BASIN, ""), "depth", "entry 1: "),
    (NESTED + "[[children.children.children.children]]\n", "depth", r"entry 1\.1\.1"),
    (NESTED.replace(CHILD, "  [[children]]\n"), "children", "table number 2 is indented"),
    (NESTED + "seed = 3", "seed", "belongs to the class"),
    (NESTED + 'formation = "simplex"', "formation", "no children"),
    (NESTED + "Radius = 0.1", "radius", "twice"),
    (BASIN + "children = []", "children", "funnel at entry 1"),
    ("dimension = 10\n" + NESTED, "dimension", "every dimension"),
    ('name = "f3"\n' + NESTED, "name", "reserved"),
    ('depths = "100, -1"\nradii = "1"\n' + NESTED, "children", "not both"),
    ('depths = "100, -1"', "radii", "missing"),
    ('depths = "100, -1"\nradii = 1\nside = 50', "side", "got 50"),
    (f'{BASIN}count = 2\n{CHILD}depth = "-9 - i"\nradius = 0.1\ncount = 1', "depth", "own index"),
    # Shapes, noise, offset and parameters.
    (SHAPED.replace("exponent = 2", "exponent = 0.04"), "exponent", r"region 1 .*0\.04"),
    (SHAPED.replace("exponent = 2", "exponent = [1, 5]"), "exponent", r"region 1 .*5\.0"),
    (SHAPED.replace("= 10", '= "4 - 2 * i"\ncount = 3'), "condition", r"region 2 .*i = 2.*0\.0"),
    (SHAPED.replace("= 10", "= 2e12"), "condition", "region 1 .*2000000000000"),
    (SHAPED.replace("= 10", "= 10^4"), None, "in quotes"),
    ("condition = 0.5\n" + SHAPED, "condition", r"0\.5"),
    (SHAPED + 'rotated = "perhaps"', "rotated", "region 1 .*perhaps"),
    (SHAPED + "rotated = True", None, "lower case"),
    (SHAPED + f"{CHILD}depth = -2\nradius = 0.1", "exponent", "entry 1: a funnel"),
    (SHAPED + "noise = 1", "noise", "belongs to the class"),
    (SHAPED.replace("noise = 0.5", "noise = -1"), "noise", "-1"),
    (SHAPED.replace("offset = 1", "offset = 25"), "offset", "25"),
    (SHAPED.replace("gap = 2", 'gap = "wide"'), "gap", "wide"),
    (SHAPED.replace("gap = 2", "gap = 2\nGap = 3"), "gap", "twice"),
    (SHAPED.replace("gap = 2", "seed = 2"), "seed", r"above \[parameters\]"),
    (SHAPED.replace("gap = 2", "i = 2"), "i", "reserved"),
    (SHAPED.replace("gap = 2", "depth-gap = 2"), "parameters", "depth-gap"),
    (SHAPED.replace("[parameters]\n", ""), "gap", r"\[parameters\]"),
    (SHAPED.replace("depth = -1", 'depth = "-gpa"'), "depth", r"'gpa'.*\(gap\)"),
    (SHAPED + 'count = "gap / 4"', "count", r"entry 1: .*0\.5"),
    (SHAPED + 'count = "gap * i"', "count", "without i"),
    (SHAPED + 'count = "gap - 2"', "children", "got 0"),
    # The limits.
    (BASIN + "count = 1_000_000_000", "count", "from 1 to 20,000"),
    (SHAPED + 'count = "gap ** 30"', "count", "to 20,000"),
    (BASIN + "count = " + "9" * 5000, None, "digits"),
    ((BASIN + "count = 20000\n") * 2, "count", "20,000 children"),
    (NESTED.replace("= 2", "= 999").replace(BASIN, BASIN + "count = 999\n"), "count", "100,000"),
    (NESTED.replace("0.001", "1e-11"), "radius", "double precision"),
    (NESTED.replace("0.001", "1e-5") + "condition = 1e12", "condition", r"at most 1e\+10"),
    (BASIN + "exponent = 4\ncondition = 1e12", "exponent", "rounds to the depth"),
    (BASIN.replace("-1", "-1e-320"), "depth", "1e-100"),
    ("[parameters]\n" + "".join(f"p{k} = 1\n" for k in range(101)) + BASIN, "parameters", "100"),
    ("a" + ".a" * 100_000 + " = 1", None, "more than 32"),
    ("children = " + "[" * 100_000, None, "more than 32"),
    ("children = " + "[{depth=-1, radius=1, children=" * 40 + "[]" + "}]" * 40, "children", "32"),
    (NESTED + "#" * 2_000_000, "path", "2,000,000"),
]


@pytest.mark.parametrize(
    ("content", "parameter", "pattern"), INVALID_FILES, ids=[case[2] for case in INVALID_FILES]
)
def test_error_names_the_file_and_the_key(content, parameter, pattern):
    with pytest.raises(btb.InputError, match=rf"^mine\.toml: .*{pattern}") as error:
        read_class(content)
    assert error.value.parameter == parameter


def test_placement_errors_name_the_file():
    read_class(NESTED.replace("count = 2", "count = 200").replace("0.001", "0.4"))
    with pytest.raises(btb.InputError, match=r"mine\.toml: region 1 .*entry 1\)"):
        btb.landscape("mine.toml", 1, 2)
    with pytest.raises(btb.InputError, match=r"absent\.TOML: .*No such file"):
        btb.landscape("absent.TOML")


def test_quoted_seed_keeps_every_digit():
    assert read_class(f'seed = "{2**63 - 1}"\n{BASIN}').seed == 2**63 - 1


def test_edited_file_is_read_again():
    assert read_class(BASIN) != read_class(BASIN.replace("-1", "-2"))


def test_reading_a_file_loads_no_numba():
    code = f"import sys, btb_suite as b; b.register({str(INSTANCES / 'deceptive.toml')!r}); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('numba' in sys.modules)"], check=True)


@st.composite
def generate_class_file(draw):
    """A file that is valid unless a raft does not fit, and the depth bounds of its regions."""
    lines, depths = [f"seed = {draw(st.integers(0, 2**63 - 1))}"], [(0, 0)]

    def generate_children(level, radius):
        all_bounds = []
        for _ in range(draw(st.integers(1, 3))):
            count, depth = draw(st.integers(1, 3)), -10 * level
            child_radius = radius / draw(st.sampled_from([3, 20, 100]))
            forms = {
                f"{depth}": [(depth, depth)] * count,
                f'"{depth} - i / 2"': [(depth - i / 2,) * 2 for i in range(1, count + 1)],
                f'["{depth} - i", {depth}]': [(depth - i, depth) for i in range(1, count + 1)],
            }
            form = draw(st.sampled_from(list(forms)[: 3 if count > 1 else 1]))
            radius_value = draw(st.sampled_from([child_radius, [child_radius, 1.1 * child_radius]]))
            lines.append(f"[[{'.'.join(['children'] * level)}]]")
            lines.extend([f"count = {count}", f"depth = {form}", f"radius = {radius_value}"])
            descendants = (
                generate_children(level + 1, child_radius)
                if level < 3 and draw(st.booleans())
                else []
            )
            all_bounds += [bounds for parent in forms[form] for bounds in (parent, *descendants)]
        return all_bounds

    depths += generate_children(1, 50)
    return "\n".join(lines), np.array(depths)


def build_landscape_or_get_error(content, n):
    try:
        land = btb.landscape(read_class(content), 1, n)
    except btb.InputError as error:
        assert str(error).startswith("mine.toml: ")
        return str(error)
    assert_valid_geometry(land)
    return land


@given(generate_class_file(), st.sampled_from([2, 5, 30]))
def test_generated_files_give_the_specified_depths(generated, n):
    text, depths = generated
    land = build_landscape_or_get_error(text, n)
    if isinstance(land, str):
        assert "raft" in land
    else:
        assert ((depths[:, 0] <= land.depths) & (land.depths <= depths[:, 1])).all()


FRAGMENTS = [
    *"\"'[]{}=,.#-+*/()i\n\\ 0\0\u2212",
    "",
    "e9",
    "e-9",
    "**9",
    "999",
    "nan",
    '"""',
    CHILD,
]


@settings(max_examples=250)
@given(
    st.sampled_from([path.read_text() for path in EXAMPLES])
    | generate_class_file().map(lambda f: f[0]),
    st.randoms(use_true_random=True),
)
def test_damaged_files_give_a_valid_landscape_or_input_error(text, rng):
    text = "\n".join(line.partition("#")[0] for line in text.splitlines() if line[:1] != "#")
    for _ in range(rng.randint(1, 2)):
        offset, lines = rng.randrange(len(text) + 1), text.split("\n")
        k = rng.randrange(len(lines))
        inserted = text[:offset] + rng.choice(FRAGMENTS) + text[offset + rng.randint(0, 2) :]
        moved = "\n".join([*lines[:k], rng.choice(lines), *lines[k + rng.randint(0, 1) :]])
        number = rng.choice(["0", "7", "30", "1e-9", "0.4", "1e99"])
        mistyped = text[:offset] + re.sub(r"[\d.]*\d", number, text[offset:], count=1)
        text = rng.choice([inserted, moved, text[:offset], mistyped, mistyped])
    build_landscape_or_get_error(text, rng.choice([2, 10]))


ARBITRARY_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("depth"), inner),
    max_leaves=4,
)
KEYS = [
    "name",
    "formation",
    "seed",
    "side",
    "depth",
    "slope",
    "children",
    "depths",
    "radii",
    "radius",
    "count",
    "exponent",
    "condition",
    "rotated",
    "noise",
    "offset",
    "parameters",
]


@settings(max_examples=300)
@given(st.integers(0, 3), st.sampled_from(KEYS), ARBITRARY_VALUES)
def test_any_value_under_any_key_gives_a_class_or_input_error(table_index, key, value):
    nested = tomllib.loads(NESTED) | {"name": "mine"}
    flat = {"name": "mine", "depths": "100, -1", "radii": "1"}
    funnel = nested["children"][0]
    [flat, nested, funnel, funnel["children"][0]][table_index][key] = value
    with contextlib.suppress(btb.InputError):
        function = FunctionClass.from_dict(nested if table_index else flat)
        assert FunctionClass.from_dict(function.to_dict()) == function

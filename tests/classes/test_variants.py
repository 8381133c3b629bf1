import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel, Range
from btb_suite._classes import registry
from btb_suite._classes.registry import PAPER_CLASSES, resolve_class

F3 = PAPER_CLASSES["F3"]
RELEASED_F3_DIGEST = "ce9fd2eede7691b5232dad5f09f1524f6c25e9b3112944efc3002b4d16da852d"
PARAMETRIC_FILE = """
[parameters]
gap = 0.5
n_decoys2d = 2
unused = 1

[[children]]
count = "n_decoys2d"
depth = -10
radius = 1
exponent = 2

[[children]]
depth = "-10 * (1 + GAP)"
radius = 1
exponent = 1
"""


@pytest.fixture
def parametric_class():
    Path("twin.toml").write_text(PARAMETRIC_FILE)
    return resolve_class("twin.toml")


def test_default_keys_keep_the_released_digest():
    explicit = F3.with_parameters(exponent=1, condition=[1, 1], rotated=False, noise=0, offset=None)
    assert F3.digest == explicit.digest == RELEASED_F3_DIGEST
    assert set(F3.to_dict()) == {"name", "formation", "seed", "side", "depth", "slope", "children"}


def test_each_key_changes_the_digest_and_the_log_identity():
    settings = ["exponent=2", "condition=2", "rotated=True", "noise=2", "offset=0", "offset=1"]
    classes = [F3, *(resolve_class(f"F3({setting})") for setting in settings)]
    for get_identity in registry.get_log_id, registry.get_log_name, lambda item: item.digest:
        assert len(set(map(get_identity, classes))) == len(classes)


def test_basin_keys_take_precedence_over_class_keys():
    basins = [Basin(-2, 1, count=2, condition="10 ** i", rotated=False), Basin(-2, 1, exponent=2)]
    function = FunctionClass(
        "x", [Funnel(-1, 9, basins)], exponent=Range(0.5, 1), condition=7, rotated=True
    )
    table = function.region_table
    assert table.exponent_bounds.tolist() == [[1, 1], [1, 1], [0.5, 1], [0.5, 1], [2, 2]]
    assert table.condition_bounds[:, 1].tolist() == [1, 1, 10, 100, 7]
    assert table.is_rotated.tolist() == [False, False, False, False, True]


@pytest.mark.parametrize(
    "spec",
    [
        "F3(condition=1e4, rotated=True)",
        " f3 ( Rotated = true,condition=10_000, ) ",
        "BTB_F3(rotated=1, condition='1e4')",
        "F3(condition=10000.0,\u00a0rotated=True)",
    ],
)
def test_text_form_has_one_canonical_name(spec):
    variant = resolve_class(spec)
    assert variant.name == "F3(condition=10000.0, rotated=True)"
    assert variant == F3.with_parameters(rotated=np.True_).with_parameters(condition=np.int64(1e4))
    assert (variant.base_name, variant.seed) == ("F3", F3.seed)


@pytest.mark.parametrize(
    "overrides",
    [{"condition": Range(1, "2 * i")}, {"formation": "Simplex", "depth": -0.5}, {"offset": None}],
)
def test_variant_round_trips(overrides):
    variant = F3.with_parameters(**overrides)
    for clone in (
        resolve_class(variant.name),
        FunctionClass.from_dict(json.loads(json.dumps(variant.to_dict()))),
        pickle.loads(pickle.dumps(variant)),
    ):
        assert (clone, clone.base_name, clone.overrides) == (variant, "F3", variant.overrides)


def test_log_name_resolves_to_the_class():
    assert resolve_class("BTB_F3") is resolve_class("F3()") is F3


def test_parameters_reach_formulas_and_counts(parametric_class):
    assert parametric_class.region_table.depth_bounds[1:, 0].tolist() == [-10, -10, -15]
    variant = resolve_class("twin.toml(n_decoys2d=0, gap=0.25)")
    assert variant.name == "twin(gap=0.25, n_decoys2d=0.0)"
    assert variant.region_table.depth_bounds[1:, 0].tolist() == [-12.5]
    assert FunctionClass.from_dict(variant.to_dict()) == variant


def test_variant_instances_are_paired_with_the_original(parametric_class):
    original = btb.landscape(parametric_class, 3, 5)
    variant = btb.landscape("twin.toml(gap=2, condition=100)", 3, 5)
    assert (variant.centres == original.centres).all()
    assert (original.f_opt, variant.f_opt) == (-15, -30)


def test_path_may_contain_parentheses():
    Path("copy (2)").mkdir()
    Path("copy (2)/twin (1).toml").write_text(PARAMETRIC_FILE)
    assert resolve_class("copy (2)/twin (1).toml").name == "twin (1)"
    assert resolve_class("copy (2)/twin (1).toml(gap=1)").name == "twin (1)(gap=1.0)"


@pytest.mark.parametrize(
    ("overrides", "parameter"),
    [
        ("(gpa=1)", "gpa"),
        ("(unused=2)", "unused"),
        ("(exponent=2)", "exponent"),  # every basin sets its own
        ("(seed=2)", "seed"),
        ("(gap=1, gap=2)", "gap"),
        ("(gap=1, GAP=2)", "gap"),
        ("(gap=-1)", "depth"),
        ("(gap=True)", "gap"),
        ("(gap=1e999)", "gap"),
        ("(gap=open('created', 'w'))", "gap"),
        ("(condition=[1, 2, 3])", "condition"),
        ("(rotated=2)", "rotated"),
        ("(gap=0,1)", "function"),
        ("(0.1)", "function"),
        ("(gap=1", "function"),
        ("(gap=1)(gap=2)", "function"),
        ("(**{'gap': 1})", "function"),
        pytest.param("(gap=" + "[" * 400 + "]" * 400 + ")", "function", id="nested"),
        pytest.param("(gap=" + "1" * 1000 + ")", "function", id="long"),
    ],
)
def test_invalid_override_names_the_file_and_the_parameter(parametric_class, overrides, parameter):
    with pytest.raises(btb.InputError, match=r"^twin\.toml") as error:
        resolve_class(f"twin.toml{overrides}")
    assert error.value.parameter == parameter
    assert not Path("created").exists()

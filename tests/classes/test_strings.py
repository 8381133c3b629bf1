import pytest

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel
from btb_suite._classes.registry import PAPER_CLASSES

DEPTHS, RADII = "100, -1,, -10,, -10, -1,, -10,, -10.1", "1, 0.01, 0.01, 1, 0.01, 0.01"


@pytest.mark.parametrize(
    ("depths", "radii"),
    [
        (DEPTHS, RADII),
        (DEPTHS.replace(" ", ""), RADII.replace(" ", "")),
        (DEPTHS.replace(",", " , "), RADII.replace(",", " , ")),
        (DEPTHS.replace(" ", "\r\n"), RADII.replace(", ", "\n")),
        (DEPTHS.replace("-", "\u2212"), RADII.replace(" ", "\u00a0")),
        (DEPTHS.replace("-", "\u2013 "), RADII.replace(",", "")),
        (f" {DEPTHS},\n", f"{RADII}, "),
        (DEPTHS.replace("100", "1E+2"), RADII.replace("0.01", "1e\u22122")),
        (DEPTHS.replace("-1,", "-1.,"), RADII.replace("0.01", "+.01")),
        (DEPTHS, "1,, 0.01,, 0.01, 1,, 0.01,, 0.01"),
        (DEPTHS, [1, 0.01, 0.01, 1, 0.01, 0.01]),
    ],
)
def test_formatting_variants_give_the_same_class(depths, radii):
    assert FunctionClass.from_strings("F1", depths, radii, seed=1) == PAPER_CLASSES["F1"]


def test_level_can_decrease_by_more_than_one():
    tree = [Funnel(-1, 9, [Funnel(-2, 3, [Basin(-3, 1)])]), Basin(-4, 2)]
    function = FunctionClass.from_strings("x", "50,-1,,-2,,,-3,-4", "9,3,1,2")
    assert function == FunctionClass("x", tree, side=50)


@pytest.mark.parametrize(
    ("depths", "radii"),
    [("100, -1, -10, -10", "1, .01, .01"), ("100, -10, -10, -10, -10, -1, -1", ".1 .1 .1 .1 1 1")],
)
def test_basins_of_different_radii_can_share_the_box(depths, radii):
    assert not FunctionClass.from_strings("x", depths, radii).region_table.parents[1:].any()


@pytest.mark.parametrize(
    ("depths", "radii", "cause"),
    [
        (DEPTHS.replace(",,", ","), RADII, "suggest 2 funnels"),
        (DEPTHS.replace(",", ""), RADII, "region 1 .* no comma"),
        (DEPTHS.replace(",,", ",,,"), RADII, "region 2 .* skips a level"),
        (DEPTHS.replace(",", ";"), RADII, "not a number"),
        (DEPTHS.replace("100", "L"), RADII, "'L' in depths .the box's side"),
        (DEPTHS.replace("100", "1,000"), RADII, "one number or two"),
        (DEPTHS.replace("10.1", "nan"), RADII, "region 6"),
        (DEPTHS.removeprefix("100, "), RADII, "the box's side and then"),
        (DEPTHS.removeprefix("100"), RADII, "the box's side and then"),
        (DEPTHS + ",,", RADII, "as if a number were missing"),
        (DEPTHS, "50, " + RADII, "6 depths after the box's side, but 7 radii"),
        (DEPTHS, RADII.replace("0.01", "", 1), "region 3 is at level 2 in depths, but at 1"),
        (DEPTHS, RADII.replace(".", ","), "'0,01' in radii could be one number or two"),
        (DEPTHS, " ", "radii is empty"),
        # Each of these would otherwise give a valid class that was not intended.
        ("100, -1,5, -2,5", "1,5 2,5", "one number or two"),
        ("100,-1,-2", "1,05", "'05' in radii"),
        ("100, -1, -10", "1,, 0.1", "region 2 is at level 1 in depths, but at 2"),
        ([100, -1, -10], "1, 0.1", "commas give levels"),
        pytest.param("100" + ", -1" * 200_000, "1", "more than 100,000 regions", id="many"),
        pytest.param(
            "9" + "".join("," * k + "-1" for k in range(1, 999)), "1 " * 998, "32", id="deep"
        ),
    ],
)
def test_ambiguous_strings_are_rejected(depths, radii, cause):
    with pytest.raises(btb.InputError, match=f"^class 'x': .*{cause}"):
        FunctionClass.from_strings("x", depths, radii, depth=10)

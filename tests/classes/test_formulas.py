import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import btb_suite as btb


def compute_depths(formula, count=5):
    function = btb.FunctionClass("x", [btb.Basin(formula, 0.1, count=count)], depth=1e100)
    return function.region_table.depth_bounds[1:, 0].tolist()


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        ("\u22121.0 + 0.01 \u00d7 |i \u2212 3|", lambda i: -1 + 0.01 * abs(i - 3)),
        (" ABS(I - 3)\n / 7", lambda i: abs(i - 3) / 7),
        ("-2 * i^2 + 1", lambda i: -2 * i * i + 1),
        ("10 ** -i", lambda i: float(f"1e-{i}")),
        ("(-1) ** i * 1e60 ** (i > 2)", lambda i: (-1) ** i * (1e60 if i > 2 else 1)),
        ("0.9 ** 5", lambda i: 0.9 * ((0.9 * 0.9) * (0.9 * 0.9))),
        ("-i // 2 + -i % 0.3", lambda i: -i // 2 + -i % 0.3),
        ("sqrt(i) + floor(i / 2) * ceil(i / 3)", lambda i: math.sqrt(i) + i // 2 * -(-i // 3)),
        ("min(i, 3) - max(i, 4)", lambda i: min(i, 3) - max(i, 4)),
        ("(i > 1) + (i >= 4) - (i != 2)", lambda i: (i > 1) + (i >= 4) - (i != 2)),
        ("(7 if i == 3 else 1 / (i - 3)) + i", lambda i: (7 if i == 3 else 1 / (i - 3)) + i),
        ("1 if (i < 2) else (2) if i <= 3 else 2 ** i", lambda i: [1, 2, 2, 16, 32][i - 1]),
        ("1 if i else 2 ** i", lambda i: 1),
    ],
)
def test_values_are_exact(formula, reference):
    assert compute_depths(formula) == [reference(i) for i in range(1, 6)]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("9**9**9", "power must be"),
        ("i ** 0.5", "use sqrt"),
        ("1 / 9 ** 999", "too large"),
        ("1 / 1e999", "too large"),
        ("1e60 ** i", "is 1e\\+120 at i = 2"),
        ("1 / (4 - i) > 0", "at i = 4: it divides by zero"),
        ("i % 0", "divides by zero"),
        ("sqrt(3 - i)", "at i = 4: .*negative"),
        ("exp(i)", "unknown word 'exp'"),
        ("-j", "unknown word 'j'"),
        ("nan", "unknown word"),
        ("2i", "lacks an operator"),
        ("2 (i + 1)", "lacks an operator"),
        ("-1,5", "Decimals take a point"),
        ("max(i, 0,5)", "passes 3 arguments to max"),
        ("-10 - 11", "looks like a range"),
        ("1e-2 - 1e-3", "looks like a range"),
        ("-10 +- 1", "looks like a range"),
        ("1 \u00d7 10\u22123", "lost a superscript"),
        ("10-3", "lost a superscript"),
        ("-11..-10", "looks like a range"),
        ("-11 to -10", "looks like a range"),
        ("[-11, -10]", "without quotes"),
        ("1 # 2", "not allowed"),
        ("1 < i < 3", "one comparison at a time"),
        ("abs", "cannot be parsed"),
        ("", "cannot be parsed"),
        ("__import__('os')", "unknown word|not allowed"),
        pytest.param("i+" * 10**6, "more than 300 characters", id="long"),
        pytest.param("-" * 299 + "i", "more than 50 deep", id="deep"),
        pytest.param("(" * 300, "cannot be parsed", id="brackets"),
    ],
)
def test_invalid_formula_is_rejected_with_its_cause(formula, cause):
    with pytest.raises(btb.InputError, match=f"region 1 .*({cause})") as error:
        compute_depths(formula)
    assert error.value.parameter == "depth"


def test_repeated_formula_counts_once_towards_the_limit():
    padding = " " * 290
    funnels = btb.Funnel(-1, 1, [btb.Basin(f"-1 - i{padding}", 0.1, count=2)], count=400)
    assert btb.FunctionClass("x", [funnels]).region_table.depth_bounds[-2:, 0].tolist() == [-2, -3]
    with pytest.raises(btb.InputError, match="100,000 characters"):
        btb.FunctionClass("x", [btb.Basin(f"-{k}{padding}", 0.1) for k in range(1, 400)])


TOKENS = [
    *"i0129.e()+-*/%,|^<= ",
    "**",
    "//",
    "==",
    " if ",
    " else ",
    "abs(",
    "min(",
    "sqrt(",
    "1e308",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(TOKENS), max_size=7).map("".join))
def test_any_text_gives_finite_values_or_input_error(formula):
    with contextlib.suppress(btb.InputError):
        assert all(map(math.isfinite, compute_depths(formula)))

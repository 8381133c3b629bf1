"""Scales and labels for quantities that differ by orders of magnitude within one figure."""

import math
import textwrap
from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from btb_suite._landscape.landscape import Landscape
from btb_suite.plot._landscapes.geometry import Array
from btb_suite.plot._style import INK, escape_label, get_width_in_points

type Transform = Callable[[ArrayLike], Array]


def create_piecewise_scale(knots: ArrayLike, positions: ArrayLike) -> tuple[Transform, Transform]:
    """Return the piecewise linear map from increasing `knots` to `positions`, and its inverse."""

    def create_transform(xs: Array, ys: Array) -> Transform:
        def transform(x: ArrayLike) -> Array:
            i = np.clip(np.searchsorted(xs, x) - 1, 0, len(xs) - 2)
            return ys[i] + np.subtract(x, xs[i]) / (xs[i + 1] - xs[i]) * (ys[i + 1] - ys[i])

        return transform

    xs, ys = np.asarray(knots, float), np.asarray(positions, float)
    return create_transform(xs, ys), create_transform(ys, xs)


def round_down(value: float) -> float:
    """Return the largest number up to `value` that is 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * (5 if value >= 5 * power else 2 if value >= 2 * power else 1)


def format_numbers(values: Iterable[float], digits: int = 5) -> list[str]:
    """Format `values` to `digits` significant digits, or more if needed to distinguish them."""
    values = [float(value) + 0.0 for value in values]
    while len({f"{value:.{digits}g}" for value in values}) < len(set(values)):
        digits += 1
    texts = [f"{value:.{digits}g}" for value in values]
    return [f"\N{MINUS SIGN}{text[1:]}" if text.startswith("-") else text for text in texts]


def format_title(land: Landscape) -> str:
    name = escape_label(land.name, 80)
    return f"{name}, instance {land.instance}, {land.dimension:,}-D"


def set_title(ax: Axes, land: Landscape) -> None:
    """Name `land` above `ax`, on as many lines as the width of `ax` requires."""
    ax.set_title(wrap_text(ax, format_title(land)), loc="left", color=INK, fontsize="medium")


def wrap_text(ax: Axes, text: str, font_size: float = 10) -> str:
    """Wrap `text` to the width of `ax`, assuming a mean character width of 0.56 em."""
    line_length = max(int(get_width_in_points(ax) / (0.56 * font_size)), 20)
    return textwrap.fill(text, line_length, break_on_hyphens=False, break_long_words=False)

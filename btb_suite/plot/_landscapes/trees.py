"""The barrier tree against depth, and the basins in which runs ended."""

import ast
import re
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, blended_transform_factory
from numpy.typing import NDArray

from btb_suite._landscape.landscape import Landscape, check_landscape
from btb_suite._validation import InputError, create_value_error
from btb_suite.plot._landscapes.geometry import Array
from btb_suite.plot._landscapes.scales import (
    create_piecewise_scale,
    format_numbers,
    round_down,
    set_title,
    wrap_text,
)
from btb_suite.plot._style import (
    BASIN,
    FAINT,
    FUNNEL,
    INK,
    MUTED,
    OPTIMAL,
    escape_label,
    get_axes,
    get_width_in_points,
    style_axes,
)

if TYPE_CHECKING:
    import pandas as pd

_MAX_LABELLED_BASINS = 16
_MAX_LABELLED_FUNNELS = 8
_MAX_BAND_SHARE = 0.3  # of the height, for the magnified band of depths
_ATTAINMENT_COLUMNS = {
    *("algorithm", "function", "dimension", "region", "parent", "depth"),
    *("ended", "runs", "failures"),
}


def tree(
    land: Landscape,
    attainment: pd.DataFrame | None = None,
    *,
    algorithm: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the barrier tree: a leaf at each basin's depth, and a bar at each funnel's saddles.

    Args:
        land: The landscape.
        attainment: The table from `results.attainment()`. Bars under the leaves then count the
            runs that ended in each basin.
        algorithm: Whose runs to count, if the table has several algorithms.
        ax: The axes to draw on. The default is a new figure.
    """
    check_landscape(land)
    rows = None if attainment is None else _select_rows(land, attainment, algorithm)
    ax = get_axes(ax, (7.2, 4.2 if rows is None else 5.2))
    basins = np.flatnonzero(land.is_basin)
    x = _draw_branches(ax, land)
    style_axes(ax)
    ax.set_xlim(-0.6 - len(basins) / 50, x.max() + 0.6 + len(basins) / 50)
    _format_depth_axis(ax, land)
    set_title(ax, land)
    ticks = _select_tick_basins(ax, land, x)
    if rows is None:
        lowest_axes = ax
        ax.set_xlabel("basin", color=INK)
    else:
        lowest_axes = _draw_count_bars(ax, land, x, rows, has_labels=len(ticks) == len(basins))
    lowest_axes.set_xticks(x[ticks], map(str, ticks))
    return ax


def compute_tree_layout(parents: NDArray[np.int64]) -> tuple[Array, Array, Array]:
    """Return the x of each region, of its first child and of its last child.

    Sibling basins are 1 apart, with an extra gap between the basins of different funnels.
    """
    is_basin = np.bincount(parents[1:], minlength=len(parents)) == 0
    basins = np.flatnonzero(is_basin)
    has_new_parent = np.diff(parents[basins], prepend=parents[basins[0]]) != 0
    gaps = has_new_parent.cumsum() * len(basins) / (12 * has_new_parent.sum() + 12)
    x = np.zeros(len(parents))
    x[basins] = np.arange(len(basins)) + gaps
    lefts, rights = np.full_like(x, np.inf), np.full_like(x, -np.inf)
    for region in range(len(x) - 1, -1, -1):
        if not is_basin[region]:
            x[region] = (lefts[region] + rights[region]) / 2
        if region:
            parent = parents[region]
            lefts[parent], rights[parent] = x[region], max(rights[parent], x[region])
    return x, lefts, rights


def _draw_branches(ax: Axes, land: Landscape) -> Array:
    """Draw the lines, leaves and funnel labels, and return the x of each region."""
    basins, funnels = np.flatnonzero(land.is_basin), np.flatnonzero(~land.is_basin)
    x, lefts, rights = compute_tree_layout(land.parents)
    depths, is_optimal = land.depths, land.depths == land.f_opt
    is_suboptimal, optimal_count = land.is_basin & ~is_optimal, len(land.optimal_regions)
    full_width = get_width_in_points(ax) / 4.5  # the line width of a branch that spans the axes
    shares = np.maximum((rights - lefts) / len(basins), 1 / len(funnels))
    line_width = float(np.clip(full_width / len(basins), 0.25, 1.8))
    basin_colour = BASIN if len(basins) <= _MAX_LABELLED_BASINS else FUNNEL

    ax.hlines(depths[funnels], lefts[funnels], rights[funnels], MUTED, lw=1.8, gid="saddles")
    for gid, regions, colour, width in (
        ("funnels", funnels[1:], MUTED, np.clip(full_width * shares[funnels[1:]], 0.25, 1.8)),
        ("basins", np.flatnonzero(is_suboptimal), basin_colour, line_width),
        ("optimal", land.optimal_regions, OPTIMAL, np.clip(9 / optimal_count, line_width, 1.8)),
    ):
        tops = depths[land.parents[regions]]
        ax.vlines(x[regions], depths[regions], tops, colour, lw=width, gid=gid)
    for lines in ax.collections[-4:]:
        lines.set_capstyle("round")
    size = 1 + 3 * line_width
    ax.plot(x[is_suboptimal], depths[is_suboptimal], "o", color=BASIN, ms=size, mew=0, gid="leaves")
    size = 13 if optimal_count <= _MAX_LABELLED_BASINS else 2 + 4 * line_width
    ax.plot(x[is_optimal], depths[is_optimal], "*", color=OPTIMAL, ms=size, mew=0, gid="optima")
    max_label_count = min(_MAX_LABELLED_FUNNELS, get_width_in_points(ax) / 70)
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small", "color": MUTED}
    for funnel in funnels if len(funnels) <= max_label_count else funnels[:1]:
        label = f"funnel {funnel}" if funnel else "box"
        # On the side away from the parent's bar, which may be just above.
        is_left = funnel > 0 and x[funnel] < x[land.parents[funnel]]
        offset, alignment = ((-4, 3), "right") if is_left else ((4, 3), "left")
        ax.annotate(label, (x[funnel], depths[funnel]), offset, ha=alignment, **style)
    return x


def _select_tick_basins(ax: Axes, land: Landscape, x: Array) -> list[int]:
    """Return all basins if their labels fit, or else the optimum and evenly spaced others."""
    basins, optimum = np.flatnonzero(land.is_basin), int(land.optimal_regions[0])
    capacity = get_width_in_points(ax) / (6.5 * len(str(basins[-1])) + 8)
    if len(basins) <= min(_MAX_LABELLED_BASINS, capacity):
        return basins.tolist()
    count = int(np.clip(capacity / 1.2, 2, 7))
    spaced = basins[np.linspace(0, len(basins) - 1, count).round().astype(int)]
    is_clear = np.abs(x[spaced] - x[optimum]) > x.max() / min(capacity, 12)
    return sorted({optimum, *spaced[is_clear].tolist()})


def _format_depth_axis(ax: Axes, land: Landscape) -> None:
    """If the depths of the basins are too close to distinguish, magnify them in a shaded band."""
    low, high, top = land.f_opt, float(land.depths[land.is_basin].max()), float(land.depths[0])
    if not 0 < high - low < (top - low) * _MAX_BAND_SHARE / 3:
        ax.set_ylabel("depth", color=INK)
        ax.set_ylim(low - 0.07 * (top - low), top + 0.1 * (top - low))
        ax.grid(axis="y", color=FAINT)
        return
    max_band_height = _MAX_BAND_SHARE / (1 - _MAX_BAND_SHARE) * (top - high)
    magnification = round_down(max_band_height / (high - low))
    band_height = (high - low) * magnification
    forward, inverse = create_piecewise_scale((low, high, top), (-band_height, 0, top - high))
    ax.set_yscale("function", functions=(forward, inverse))
    margin = 0.1 * (band_height + top - high)
    bottom = min(low - margin / magnification, np.nextafter(low, -np.inf))
    ax.set_ylim(bottom, top + margin)
    ax.axhspan(bottom, high, color=FAINT, alpha=0.6, lw=0, zorder=0, gid="band")
    ax.set_ylabel(f"depth (shaded: \N{MULTIPLICATION SIGN}{magnification:,.12g})", color=INK)
    ticks = [low, high]
    min_spacing = 140 * margin / (ax.bbox.height * 72 / ax.figure.dpi)  # about 12 points
    for depth in np.unique(land.depths[~land.is_basin]):
        if forward(depth) - forward(ticks[-1]) > min_spacing:
            ticks.append(depth)
    ax.set_yticks(ticks, format_numbers(ticks))


def _select_function(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the function `name`. A sweep has its base name, and a column per key."""
    levels = dict(re.findall(r"(\w+)=(True|False|-?\d[-+.\de]*)", name))
    if (table.function == name).any() or not levels or not levels.keys() <= set(table.columns):
        return table[table.function == name]
    rows = table[table.function == name.rpartition("(")[0]]
    for factor, level in levels.items():
        rows = rows[rows[factor] == ast.literal_eval(level)]
    return rows


def _select_rows(land: Landscape, table: Any, algorithm: str | None) -> pd.DataFrame:
    """Return the rows of `algorithm` for the class and dimension of `land`, sorted by region."""
    if not _ATTAINMENT_COLUMNS.issubset(getattr(table, "columns", ())):
        raise create_value_error("attainment", "the table from results.attainment()", table)
    rows = _select_function(land.name, table[table.dimension == land.dimension])
    names = rows.algorithm.unique().tolist()
    if not names:
        message = f"attainment has no runs on {land.name} in {land.dimension} dimensions"
        raise InputError(message, "attainment")
    if algorithm is None and len(names) == 1:
        algorithm = names[0]
    if algorithm not in names:
        raise create_value_error("algorithm", f"one of {', '.join(names)}", algorithm)
    rows = rows[rows.algorithm == algorithm].sort_values("region")
    if rows.region.duplicated().any():
        raise InputError(
            f"attainment has several levels of a sweep for {algorithm} on {land.name}. "
            "Select one with results.select_runs",
            "attainment",
        )
    if not np.array_equal(rows.parent, land.parents) or not np.allclose(
        rows.depth.where(rows.depth.notna(), land.depths), land.depths, 1e-14, 0
    ):
        message = f"the regions of {land.name} in attainment differ from those of land"
        raise InputError(message, "attainment")
    return rows


def _draw_count_bars(
    ax: Axes, land: Landscape, x: Array, rows: pd.DataFrame, has_labels: bool
) -> Axes:
    """Add axes under the tree with a bar for each basin, and return them."""
    basins, first_row = np.flatnonzero(land.is_basin), rows.iloc[0]
    counts = rows.ended.to_numpy()[basins]
    colours = np.where(land.depths[basins] == land.f_opt, OPTIMAL, BASIN).tolist()
    vertices = np.stack(
        [x[basins, None] + (-0.35, -0.35, 0.35, 0.35), counts[:, None] * (0, 1, 1, 0)], axis=-1
    )
    # The height is in inches, because a layout engine converges slowly on a relative one.
    inches = ax.figure.dpi_scale_trans
    height = 0.2 * ax.bbox.height / ax.figure.dpi
    origin = ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]  # it is affine
    transform = blended_transform_factory(ax.transAxes, inches + origin)
    bar_axes = ax.inset_axes((0, -0.08 - height, 1, height), transform=transform, sharex=ax)
    line_widths = 0.5 * (counts > 0)  # keeps the narrowest bar visible
    bars = PolyCollection(list(vertices), color=colours, lw=line_widths, gid="counts")
    bar_axes.add_collection(bars)
    if has_labels:
        style: dict[str, Any] = {"color": INK, "ha": "center", "va": "bottom", "fontsize": "small"}
        for basin, count in zip(basins, counts, strict=True):
            bar_axes.text(x[basin], count, f"{count:,}", **style)
    style_axes(bar_axes)
    bar_axes.set_ylim(0, 1.4 * max(counts.max(), 1))
    bar_axes.set_ylabel("runs", color=INK)
    bar_axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    ax.tick_params(bottom=False, labelbottom=False)
    ax.spines["bottom"].set_visible(False)

    name = escape_label(first_row.algorithm)
    caption = f"{name}: {counts.sum():,} of {first_row.runs:,} runs ended in a basin"
    if first_row.failures:
        caption += f", {first_row.failures:,} failed"
    if rows.depth.isna().any():
        caption += "; depths differ by instance"
    bar_axes.set_xlabel(f"basin\n{wrap_text(ax, caption, 8.3)}", color=INK, fontsize="small")
    return bar_axes

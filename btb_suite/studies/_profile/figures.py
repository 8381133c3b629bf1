"""The profile's figures, sized for the full width of a two-column paper."""

import math
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from btb_suite._statistics.metrics import METRIC_LABELS
from btb_suite.plot import _style as style
from btb_suite.studies._profile import scoring
from btb_suite.studies._profile.analysis import ProfileAnalysis, iterate_rows, select_rows
from btb_suite.studies._profile.design import Axis
from btb_suite.studies._profile.tables import format_effect, format_level

FIGURE_WIDTH = 7.5  # inches
_FONT_SIZE = 8.0
_MAX_NAME_LENGTH = 26
_BASELINE_COLOUR = "#aab4bf"
_SCORE_COLOURS = LinearSegmentedColormap.from_list("score", ["#f7fafc", "#92c0e0", "#14508c"])
_SETTINGS: dict[Any, Any] = {
    "font.size": _FONT_SIZE,
    "text.color": style.INK,
    "axes.labelcolor": style.INK,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
}


def list_figure_names(analysis: ProfileAnalysis) -> list[str]:
    """Return the names of the figures for which `analysis` has data."""
    has_axes = bool(analysis.design.axes)
    has_data = {
        "scores": has_axes and analysis.algorithms,
        "levels": has_axes,
        "ranking": has_axes,
        "biases": analysis.design.bias_tests,
    }
    return [name for name in _DRAWING_FUNCTIONS if has_data[name]]


def draw_figure(analysis: ProfileAnalysis, name: str, figure: Figure) -> Figure:
    """Draw the figure `name` on the empty `figure`, and set its size."""
    figure.set_layout_engine("constrained")
    style.embed_truetype_fonts(figure)
    with matplotlib.rc_context(_SETTINGS):
        height = _DRAWING_FUNCTIONS[name](analysis, figure)
    figure.set_size_inches(FIGURE_WIDTH, height)
    return figure


def _style_panel(ax: Axes) -> None:
    style.style_axes(ax)
    ax.tick_params(labelsize=_FONT_SIZE - 0.5, length=2.5, width=0.6)


def _format_name(algorithm: str) -> str:
    return style.escape_label(algorithm, _MAX_NAME_LENGTH)


def _get_series_style(index: int) -> dict[str, Any]:
    return {"color": style.get_colour(index), "marker": style.get_marker(index)}


def _add_legend(figure: Figure, handles: dict[str, Line2D]) -> float:
    """Add a legend above the panels, and return its height in inches."""
    column_count = max(2, min(len(handles), 115 // (max(map(len, handles)) + 6), 7))
    figure.legend(
        handles.values(), handles, loc="outside upper center", ncols=column_count, columnspacing=1.6
    )
    return 0.1 + 0.17 * math.ceil(len(handles) / column_count)


def _annotate_margin(ax: Axes, text: str, offset: float, y: float, **options: Any) -> None:
    """Write `text` at `offset` points to the right of `ax`, at the height `y`."""
    ax.annotate(
        text,
        (1, y),
        (offset, 0),
        xycoords=("axes fraction", "data"),
        textcoords="offset points",
        annotation_clip=False,
        va="center",
        **options,
    )


def _draw_scores(analysis: ProfileAnalysis, figure: Figure) -> float:
    """Draw a row for each axis, with each profiled algorithm's interval among the baselines."""
    axes, algorithms, scores = analysis.design.axes, analysis.algorithms, analysis.scores
    ax = figure.add_subplot()
    _style_panel(ax)
    # Within a row, each profiled algorithm has its own line, above one for the baselines.
    line_spacing = 0.76 / (len(algorithms) + 1)
    *offsets, baseline_offset = (
        np.arange(len(algorithms) + 1) - len(algorithms) / 2
    ) * line_spacing
    baseline_style: Any = {"marker": "o", "ms": 5.5, "color": _BASELINE_COLOUR, "mec": "white"}
    chance_style: Any = {"marker": "|", "ms": 17, "color": style.INK, "mew": 0.7}
    for y, axis in enumerate(axes):
        baselines = scores[(scores.axis == axis.name) & scores.is_baseline]
        ax.axhspan(y - 0.5, y + 0.5, color="white" if y % 2 else "#f4f6f8", lw=0, zorder=0)
        baseline_y = np.full(len(baselines), y + baseline_offset)
        ax.plot(baselines.score, baseline_y, ls="none", mew=0.5, **baseline_style)
        if axis.metric == "success":
            ax.plot(np.mean([item.chance for item in axis.benchmarks.values()]), y, **chance_style)
        _annotate_margin(ax, _describe_best_baseline(baselines), 58, y, color=style.MUTED)
    handles = {}
    for index, (algorithm, offset) in enumerate(zip(algorithms, offsets, strict=True)):
        rows, series_style = select_rows(scores, algorithm), _get_series_style(index)
        y_values, colour = np.arange(len(axes)) + offset, series_style["color"]
        ax.hlines(y_values, rows.low, rows.high, color=colour, lw=1.8, zorder=3)
        (handles[_format_name(algorithm)],) = ax.plot(
            rows.score, y_values, ls="none", ms=7, mec="white", mew=0.7, zorder=4, **series_style
        )
        for y_value, rank in zip(y_values, rows["rank"], strict=True):
            rank_y = y_value + line_spacing / 2
            _annotate_margin(ax, str(rank), 26, rank_y, ha="center", color=colour, weight="bold")
    _annotate_margin(ax, f"Rank of {len(analysis.ranking)}", 26, -0.8, ha="center")
    _annotate_margin(ax, "Best baseline", 58, -0.8)
    ax.set(xlim=(-0.02, 1.02), ylim=(len(axes) - 0.5, -0.5))
    ax.set_xlabel("score: the mean over the levels of an axis")
    labels = [
        axis.title if axis.metric == "success" else f"{axis.title} ({METRIC_LABELS[axis.metric]})"
        for axis in axes
    ]
    ax.set_yticks(range(len(axes)), labels)
    ax.tick_params(axis="y", length=0, labelsize=_FONT_SIZE + 0.5)
    ax.spines["left"].set_visible(False)
    handles["each baseline"] = Line2D([], [], ls="none", **baseline_style)
    handles["chance"] = Line2D([], [], ls="none", **chance_style | {"ms": 8})
    row_height = 0.17 * (len(algorithms) + 1)
    return 0.7 + row_height * len(axes) + _add_legend(figure, handles)


def _describe_best_baseline(scores: pd.DataFrame) -> str:
    names = scores.algorithm[scores["rank"] == scores["rank"].min()].tolist()
    return names[0] if len(names) == 1 else f"{len(names)} tied"


def _draw_levels(analysis: ProfileAnalysis, figure: Figure) -> float:
    """Draw a panel for each axis, with its metric against the level."""
    axes = analysis.design.axes
    row_count = math.ceil(len(axes) / 4)
    column_count = math.ceil(len(axes) / row_count)
    grid = figure.add_gridspec(row_count, column_count, hspace=0.08)
    handles: dict[str, Line2D] = {}
    for index, axis in enumerate(axes):
        ax = figure.add_subplot(grid[index])
        handles |= _draw_axis_panel(ax, analysis, axis)
    return row_count * (1.85 if column_count > 2 else 2.6) + _add_legend(figure, handles)


def _draw_axis_panel(ax: Axes, analysis: ProfileAnalysis, axis: Axis) -> dict[str, Line2D]:
    """Highlight the profiled algorithms, or all baselines if there are none. Return the legend."""
    _style_panel(ax)
    levels = analysis.levels[analysis.levels.axis == axis.name]
    scores = analysis.scores[analysis.scores.axis == axis.name]
    x_values, handles = np.arange(len(axis.benchmarks)), {}
    subjects = analysis.algorithms or analysis.ranking.algorithm.tolist()
    for index, algorithm in enumerate(subjects):
        rows = select_rows(levels, algorithm, is_baseline=not analysis.algorithms)
        series_style = _get_series_style(index)
        width, size = (1.6, 3.6) if analysis.algorithms else (0.9, 2.6)
        (handles[_format_name(algorithm)],) = ax.plot(
            x_values, rows.value, lw=width, ms=size, zorder=4, clip_on=False, **series_style
        )
        if 0 < len(analysis.algorithms) <= 3:
            colour = series_style["color"]
            ax.fill_between(x_values, rows.low, rows.high, color=colour, alpha=0.16, lw=0, zorder=3)
    for algorithm in analysis.algorithms:
        rows = select_rows(levels, algorithm)
        is_breakdown = (rows.level == select_rows(scores, algorithm).breakdown_level.item()).values
        (handles["breakdown"],) = ax.plot(
            x_values[is_breakdown],
            rows.value[is_breakdown],
            ls="none",
            marker="o",
            ms=9,
            mfc="none",
            mew=0.9,
            color=style.INK,
            zorder=5,
            clip_on=False,
            in_layout=False,  # without a breakdown, the empty line would extend to the origin
        )
    if analysis.algorithms:
        curves = levels[levels.is_baseline].value.to_numpy().reshape(-1, len(x_values))
        handles["each baseline"], *_ = ax.plot(x_values, curves.T, color=_BASELINE_COLOUR, lw=0.6)
    if axis.metric == "success":
        chances = [benchmark.chance for benchmark in axis.benchmarks.values()]
        (handles["chance"],) = ax.plot(x_values, chances, color=style.INK, lw=0.8, ls=(0, (3, 2)))
    ax.set_title(axis.title, loc="left", fontsize=_FONT_SIZE + 0.5, weight="bold")
    ax.set_xticks(x_values, map(format_level, axis.benchmarks))
    ax.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.set(ylim=(-0.03, 1.03), xlabel=axis.factor)
    ax.set_ylabel(METRIC_LABELS[axis.metric], labelpad=1)
    return handles


def _label_participants(ax: Axes, analysis: ProfileAnalysis) -> None:
    """Label the y axis with the ranking, best at the top and the profiled algorithms in bold."""
    ranking = analysis.ranking
    ax.set_yticks(range(len(ranking)), map(_format_name, ranking.algorithm))
    ax.set_ylim(len(ranking) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0, labelsize=_FONT_SIZE)
    for label, row in zip(ax.get_yticklabels(), iterate_rows(ranking), strict=True):
        if not row.is_baseline:
            label.set(
                weight="bold", color=style.get_colour(analysis.algorithms.index(row.algorithm))
            )


def _draw_ranking(analysis: ProfileAnalysis, figure: Figure) -> float:
    """Draw a heat map of every participant's scores."""
    axes, ranking = analysis.design.axes, analysis.ranking
    ax = figure.add_subplot()
    _style_panel(ax)
    for y, participant in enumerate(iterate_rows(ranking)):
        rows = select_rows(analysis.scores, participant.algorithm, participant.is_baseline)
        for x, row in enumerate(iterate_rows(rows)):
            colour = _SCORE_COLOURS(row.score)
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=colour, ec="white", lw=1.2))
            text_colour = "white" if row.score > 0.68 else style.INK
            weight = "bold" if row.rank == 1 else "normal"
            ax.text(
                x, y, f"{row.score:.2f}", ha="center", va="center", color=text_colour, weight=weight
            )
        ax.text(len(axes), y, f"{participant.mean_rank:.1f}", ha="center", va="center")
        if not participant.is_baseline:
            outline = Rectangle((-0.5, y - 0.5), len(axes) + 1, 1, fill=False, ec=style.INK, lw=1)
            ax.add_patch(outline).set(zorder=3, clip_on=False)
    ax.set_xticks(range(len(axes) + 1), [*(axis.title for axis in axes), "Mean rank"])
    ax.set_xlim(-0.5, len(axes) + 0.5)
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    _label_participants(ax, analysis)
    return 0.3 + 0.215 * len(ranking)


def _draw_biases(analysis: ProfileAnalysis, figure: Figure) -> float:
    """Draw a panel for each bias test, with every participant's effect and its interval."""
    tests, ranking = analysis.design.bias_tests, analysis.ranking
    panels = figure.subplots(
        1, len(tests), sharex=True, squeeze=False, gridspec_kw={"wspace": 0.08}
    )[0]
    for ax, test in zip(panels, tests, strict=True):
        _style_panel(ax)
        ax.axvline(0, color=style.MUTED, lw=0.6)
        threshold = ax.axvline(scoring.MIN_BIAS_EFFECT, color=style.INK, lw=0.8, ls=(0, (3, 2)))
        biases = analysis.biases[analysis.biases.bias == test.bias]
        for y, row in enumerate(iterate_rows(ranking[["algorithm", "is_baseline"]].merge(biases))):
            colour = style.OPTIMAL if row.is_flagged else style.MUTED
            if not row.is_baseline:
                ax.axhspan(y - 0.5, y + 0.5, color=style.FAINT, lw=0, zorder=0)
            ax.hlines(y, row.low, row.high, color=colour, lw=1.4)
            ax.plot(row.effect, y, "o", ms=4.5, color=colour, mfc=colour if row.is_flagged else "w")
            _annotate_margin(ax, format_effect(row.effect), 26, y, ha="right", color=colour)
        ax.set_title(test.title, loc="left", fontsize=_FONT_SIZE + 0.5, weight="bold")
        ax.set_xlabel("AOCC {} \N{MINUS SIGN} AOCC {}".format(*test.benchmarks))
        ax.spines["left"].set_visible(False)
        _label_participants(ax, analysis)
        ax.tick_params(labelleft=ax is panels[0])
    handles = {
        "flagged": Line2D([], [], marker="o", ms=4.5, color=style.OPTIMAL),
        "not flagged": Line2D([], [], marker="o", ms=4.5, color=style.MUTED, mfc="w"),
        "least effect that is flagged": threshold,
    }
    return 0.7 + 0.17 * len(ranking) + _add_legend(figure, handles)


# Each draws on an empty figure, and returns the height in inches that the figure needs.
_DRAWING_FUNCTIONS: dict[str, Callable[[ProfileAnalysis, Figure], float]] = {
    "scores": _draw_scores,
    "levels": _draw_levels,
    "ranking": _draw_ranking,
    "biases": _draw_biases,
}

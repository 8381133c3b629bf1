"""The report's figures: sheets of panels under a shared legend, as SVG."""

import contextlib
import functools
import gc
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from btb_suite._report.panel_axes import PanelAxes
from btb_suite._report.svg import PAGE_WIDTH, render_svg, use_report_style
from btb_suite._statistics import niching
from btb_suite._statistics.analysis import Analysis, Cell
from btb_suite.plot import _style
from btb_suite.plot._results import (
    attainment,
    axes,
    diagnosis,
    heat_maps,
    jumps,
    progress,
    rates,
    sweeps,
)
from btb_suite.plot._results import selection as requirements
from btb_suite.plot._results.factors import group_cells, has_factors, list_levels, require_metric
from btb_suite.plot._results.selection import Requirement, Selection

MAX_ALGORITHMS = 24
MAX_PANELS = 30  # of one kind
_MAX_SWEEP_PANELS, _MIN_FACTOR_PANELS = 48, 12  # of all factors together, and of each

# Lengths are in inches. Panels are positioned by arithmetic: a layout engine would draw each twice.
_TOP_MARGIN, _BOTTOM_MARGIN, _CHARACTER_WIDTH, _LEGEND_ROW_HEIGHT = 0.45, 0.62, 0.075, 0.21
_TITLE_CHARACTER_WIDTH = 0.09
_MAX_INTERVALS_IN_ROW = 72
_SWEEP_METRICS = "success", "unconverged", "success_auc", "aocc", "error", "jumps"

type Panel = Callable[[Axes], None]


class Sheet(NamedTuple):
    """One SVG image."""

    name: str
    svg: bytes
    heading: str = ""


@dataclass(frozen=True)
class Gallery:
    """The sheets of one function of `btb.plot`, and the number of panels beyond the limit."""

    sheets: list[Sheet]
    omitted_count: int


def _split_by_problem(selection: Selection) -> list[Selection]:
    return [selection.keep_problems([problem]) for problem in selection.problems]


def _split_by_cell(selection: Selection) -> list[Selection]:
    return [Selection(selection.analysis, [cell], [cell.algorithm]) for cell in selection.cells]


def _split_into_rows(selection: Selection) -> list[Selection]:
    """Return groups of problems whose intervals fit side by side."""
    problems = selection.problems
    max_length = min(10, _MAX_INTERVALS_IN_ROW // len(selection.algorithms))
    length = math.ceil(len(problems) / math.ceil(len(problems) / max_length))
    return [
        selection.keep_problems(group)
        for group in itertools.batched(problems, length, strict=False)
    ]


def _split_mobility(selection: Selection) -> list[Selection]:
    return [selection] if len(selection.algorithms) == 1 else _split_by_problem(selection)


def _split_ecdf(selection: Selection) -> list[Selection]:
    """Return a panel for each problem, after one for their mean if they share all levels."""
    panels, problems = _split_by_problem(selection), selection.problems
    is_complete = len(progress.keep_complete_algorithms(selection).cells) == len(selection.cells)
    is_one_level = all(problem.levels == problems[0].levels for problem in problems)
    return [selection, *panels] if len(panels) > 1 and is_complete and is_one_level else panels


@dataclass(frozen=True)
class _Kind:
    """How the report draws one function of `btb.plot`."""

    requirement: Requirement
    draw: Callable[..., None]  # takes `ax` and `selection`
    create_handles: Callable[[Selection], list[Artist]] | None = None
    split: Callable[[Selection], list[Selection]] = _split_by_problem
    column_count: int = 3
    panel_height: float = 2.35
    row_height: float | None = None  # for a panel with a row for each algorithm
    left_margin: float = 0.85
    bottom_margin: float = _BOTTOM_MARGIN
    gap: float = 0.7


def _has_niching_curve(analysis: Analysis, cell: Cell) -> bool:
    return (
        niching.has_peak_ratio(analysis, cell)
        and niching.has_several_optima(cell)
        and not niching.count_stopped_runs(analysis, cell)
    )


_KINDS = {
    "success": _Kind(
        requirements.SUCCESS,
        rates.draw_success,
        rates.create_rate_handles,
        _split_into_rows,
        column_count=1,
        panel_height=3.2,
        bottom_margin=1,  # for slanted names above the axis label
    ),
    "outcomes": _Kind(
        requirements.OUTCOMES,
        diagnosis.draw_outcomes,
        diagnosis.create_outcome_handles,
        row_height=0.24,
        gap=0.5,
    ),
    "success_curve": _Kind(
        requirements.JUMPS, progress.draw_success_curve, progress.create_curve_handles
    ),
    "commitment": _Kind(
        requirements.VISITS, diagnosis.draw_commitment, diagnosis.create_commitment_handles
    ),
    "jump_graph": _Kind(
        requirements.JUMPS,
        jumps.draw_jump_graph,
        jumps.create_jump_handles,
        _split_by_cell,
        panel_height=1.9,
        left_margin=0.1,
        gap=0.2,
    ),
    "mobility": _Kind(
        requirements.SUCCESS, rates.draw_mobility, rates.create_rate_handles, _split_mobility
    ),
    "path": _Kind(requirements.JUMPS, jumps.draw_path, left_margin=1, gap=1.1),
    "attainment": _Kind(requirements.REGIONS, attainment.draw_attainment, row_height=0.3, gap=1),
    "peak_ratio": _Kind(
        Requirement("several optima", _has_niching_curve),
        progress.draw_peak_ratio,
        progress.create_curve_handles,
    ),
    "convergence": _Kind(
        requirements.TRACES, progress.draw_convergence, progress.create_curve_handles
    ),
    "ecdf": _Kind(
        requirements.TRACES, progress.draw_ecdf, progress.create_curve_handles, _split_ecdf
    ),
}


def render_galleries(analysis: Analysis) -> dict[str, Gallery]:
    """Return the gallery of each function of `btb.plot` that the report shows, by its name."""
    select = functools.cache(functools.partial(_select_cells, analysis))
    with use_report_style():
        galleries = {
            name: _render_gallery(name, kind, select(kind.requirement))
            for name, kind in _KINDS.items()
        }
        galleries["sweep"] = _render_sweeps(analysis)
        galleries["heat_map"] = _render_heat_maps(analysis)
    return galleries


def _select_cells(analysis: Analysis, requirement: Requirement) -> Selection:
    """Return the cells that meet `requirement`, of the algorithms within the limit."""
    indices = analysis.algorithm_indices
    cells = [c for c in requirement.list_cells(analysis) if indices[c.algorithm] < MAX_ALGORITHMS]
    names = {cell.algorithm for cell in cells}
    return Selection(analysis, cells, sorted(names, key=indices.__getitem__))


def _render_gallery(name: str, kind: _Kind, selection: Selection) -> Gallery:
    """Return a sheet for each dimension, from the highest down while whole dimensions fit."""
    sheets: list[Sheet] = []
    is_by_cell, shown_count = kind.split is _split_by_cell, 0
    for dimension in reversed(selection.analysis.dimensions):
        cells = [cell for cell in selection.cells if cell.info.dimension == dimension]
        part = Selection(
            selection.analysis, cells[:MAX_PANELS] if is_by_cell else cells, selection.algorithms
        )
        part = part.keep_problems(part.problems[:MAX_PANELS])
        count = len(part.cells if is_by_cell else part.problems)
        if shown_count + count > MAX_PANELS:
            break
        if count:
            shown_count += count
            sheets.insert(0, Sheet(f"{name}-{dimension}D", _render_kind(kind, part)))
    return Gallery(sheets, len(selection.cells if is_by_cell else selection.problems) - shown_count)


def _count_cell_columns(selection: Selection) -> int:
    """Return a column for each algorithm if their titles fit, or else as many as do fit."""
    titles = [jumps.format_graph_title(cell) for cell in selection.cells]
    max_length = max(len(line) for title in titles for line in title.splitlines())
    max_count = min(max(int(PAGE_WIDTH / (_TITLE_CHARACTER_WIDTH * max_length)), 3), 5)
    algorithm_count = len(selection.algorithms)
    return algorithm_count if 3 <= algorithm_count <= max_count else min(max_count, 4)


def _render_kind(kind: _Kind, selection: Selection) -> bytes:
    panels = [functools.partial(kind.draw, selection=part) for part in kind.split(selection)]
    handles = kind.create_handles(selection) if kind.create_handles else []
    height, left_margin, column_count = kind.panel_height, kind.left_margin, kind.column_count
    if kind.split is _split_by_cell:
        column_count = _count_cell_columns(selection)
    if kind.row_height:
        height = kind.row_height * (len(selection.algorithms) + 1.5)
        left_margin = 0.25 + _CHARACTER_WIDTH * min(26, max(10, *map(len, selection.algorithms)))
    return _render_sheet(
        panels,
        handles,
        column_count=column_count,
        panel_height=height,
        left_margin=left_margin,
        bottom_margin=kind.bottom_margin,
        gap=kind.gap,
        has_named_rows=kind.row_height is not None,
    )


def _render_sweeps(analysis: Analysis) -> Gallery:
    """Return a sheet for each factor, with each metric for each setting of the other factors."""
    factors = analysis.varied_factors
    if not factors:
        return Gallery([], 0)
    measured = {m: set(_select_cells(analysis, require_metric(m)).cells) for m in _SWEEP_METRICS}
    if not any(cell.runs.counts["unconverged_share"] > 0 for cell in analysis.cells):
        del measured["unconverged"]
    if niching_cells := _select_cells(analysis, _KINDS["peak_ratio"].requirement).cells:
        measured["peak_ratio"] = set(niching_cells)
    sheets, omitted_count = [], 0
    max_panel_count = max(_MAX_SWEEP_PANELS // len(factors) // 6 * 6, _MIN_FACTOR_PANELS)
    ordered_cells = sorted(analysis.cells, key=lambda cell: -cell.info.dimension)
    for index, factor in enumerate(factors, 1):
        panels: list[Panel] = []
        all_series, has_chance = [], False
        for group in group_cells(ordered_cells, [factor], by_algorithm=False):
            for metric, measured_cells in measured.items():
                cells = [cell for cell in group if cell in measured_cells]
                if len({row.get(factor) for row in list_levels(cells, [])} - {None}) < 2:
                    continue
                if len(panels) == max_panel_count:
                    omitted_count += 1
                    continue
                selection = Selection(analysis, cells, analysis.algorithms[:MAX_ALGORITHMS])
                series = sweeps.group_series(selection, factor)
                panels.append(
                    functools.partial(
                        sweeps.draw_sweep, selection=selection, series=series, x=factor, y=metric
                    )
                )
                all_series += series
                has_chance |= metric == "success"
        if panels:
            handles = sweeps.create_sweep_handles(all_series, has_chance=has_chance)
            svg = _render_sheet(panels, handles, gap=0.85, repeats_y_label=True)
            sheets.append(Sheet(f"sweep-{index}", svg, f"Against {factor}"))
    return Gallery(sheets, omitted_count)


def _render_heat_maps(analysis: Analysis) -> Gallery:
    """Return, for every two factors, each algorithm's success rate, or else its median error."""
    panels: list[Panel] = []
    indices = analysis.algorithm_indices
    for x, y in itertools.combinations(analysis.varied_factors, 2):
        cells = [
            cell
            for cell in analysis.cells
            if has_factors(cell, [x, y]) and indices[cell.algorithm] < MAX_ALGORITHMS
        ]
        for group in group_cells(cells, [x, y]):
            metric = "success" if all(cell.has_success for cell in group) else "error"
            if len(group) > 1 and all(cell.has_success or cell.has_errors for cell in group):
                selection = Selection(analysis, group, [])
                panels.append(
                    functools.partial(
                        heat_maps.draw_heat_map, selection=selection, x=x, y=y, metric=metric
                    )
                )
    if not panels:
        return Gallery([], 0)
    svg = _render_sheet(panels[:MAX_PANELS], [], left_margin=1, gap=1.05, repeats_y_label=True)
    return Gallery([Sheet("heat_map", svg)], max(0, len(panels) - MAX_PANELS))


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Collect a figure's objects once, when it is finished. That saves about 15% of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def _render_sheet(
    panels: Sequence[Panel],
    handles: Sequence[Artist],
    *,
    column_count: int = 3,
    panel_height: float = 2.35,
    left_margin: float = 0.85,
    bottom_margin: float = _BOTTOM_MARGIN,
    gap: float = 0.7,
    has_named_rows: bool = False,
    repeats_y_label: bool = False,
) -> bytes:
    """Return `panels` in a grid below a legend of `handles`."""
    if column_count > 2 and len(panels) in (1, 2, column_count + 1):
        column_count = 2 if len(panels) < 5 else 3
        panel_height *= 1 if has_named_rows else 1.2
    label_widths = [0.6 + _CHARACTER_WIDTH * len(str(handle.get_label())) for handle in handles]
    legend_column_count = axes.count_legend_columns(label_widths, PAGE_WIDTH - left_margin)
    legend_height = _LEGEND_ROW_HEIGHT * math.ceil(len(handles) / legend_column_count)
    row_pitch = _TOP_MARGIN + panel_height + bottom_margin
    height = legend_height + row_pitch * math.ceil(len(panels) / column_count)
    right_margin = max(gap - 0.1, 0.2) if has_named_rows or repeats_y_label else 0.2
    width = (PAGE_WIDTH - left_margin - right_margin - gap * (column_count - 1)) / column_count

    figure = Figure((PAGE_WIDTH, height))
    for index, draw in enumerate(panels):
        row, column = divmod(index, column_count)
        left = left_margin + column * (width + gap)
        bottom = height - legend_height - row_pitch * (row + 1) + bottom_margin
        bounds = left / PAGE_WIDTH, bottom / height, width / PAGE_WIDTH, panel_height / height
        ax = figure.add_axes(PanelAxes(figure, bounds))
        draw(ax)
        if column and not repeats_y_label:
            ax.set_ylabel("")
            ax.tick_params(labelleft=not has_named_rows)
    if handles:
        figure.legend(
            handles=handles,
            loc="upper left",
            bbox_to_anchor=(left_margin / PAGE_WIDTH, 1),
            ncols=legend_column_count,
            fontsize="small",
            frameon=False,
            borderaxespad=0,
            columnspacing=1.5,
            labelcolor=_style.INK,
        )
    return render_svg(figure)

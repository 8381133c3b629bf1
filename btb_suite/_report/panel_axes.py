"""Axes for the report's panels, which draw their ticks without creating an artist for each.

matplotlib's `Tick` is five artists, and creating and styling them takes half of a panel's time.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform

from btb_suite._statistics.paired import Floats

# Lengths are in points, which are the display coordinates of SVG.
_TICK_LENGTH, _LABEL_PADDING, _LINE_WIDTH = 3.5, 3.5, 0.8


class _PanelAxis(Axis):
    """Draws major ticks, their labels and the grid, on the bottom or left side of the axes."""

    # In place of matplotlib's lists, which create a `Tick` on first access.
    majorTicks: Any = ()
    minorTicks: Any = ()
    _coordinate: int  # 0 for x and 1 for y
    _label_side: str  # the parameter of `tick_params` that shows the labels
    _alignment: dict[str, Any]

    def get_major_ticks(self, numticks: int | None = None) -> list[Any]:
        return []

    get_minor_ticks = get_major_ticks

    def draw(self, renderer: RendererBase) -> None:
        style, (positions, labels) = self.get_tick_params(), self._locate_ticks()
        start, end = self.axes.bbox.get_points()[:, 1 - self._coordinate]
        if style["gridOn"]:
            self._draw_lines(renderer, positions, start, end, style["grid_color"])
        if labels:
            length = style.get("length", _TICK_LENGTH)
            self._draw_lines(renderer, positions, start, start - length, style["color"])
            start -= length
        if labels and style[self._label_side]:
            start = self._draw_labels(renderer, positions, labels, start - _LABEL_PADDING, style)
        self.label.set_position(self._to_point(0.5, start - self.labelpad))
        self.label.draw(renderer)

    def _to_point(self, along: float, across: float) -> tuple[float, float]:
        return (across, along) if self._coordinate else (along, across)

    def _locate_ticks(self) -> tuple[Floats, list[str]]:
        """Return the display coordinates and the labels of the ticks within the limits."""
        values = np.asarray(self.get_majorticklocs(), float)
        if not len(values):
            return values, []
        labels = self.get_major_formatter().format_ticks(values.tolist())
        points = np.ones((len(values), 2))
        points[:, self._coordinate] = values
        positions = self.axes.transData.transform(points)[:, self._coordinate]
        low, high = self.axes.bbox.get_points()[:, self._coordinate]
        indices = np.flatnonzero((positions > low - 0.01) & (positions < high + 0.01))
        return positions[indices], [labels[index] for index in indices]

    def _draw_lines(
        self, renderer: RendererBase, positions: Floats, start: float, end: float, colour: str
    ) -> None:
        vertices = [self._to_point(along, across) for along in positions for across in (start, end)]
        if vertices and start != end:
            context = renderer.new_gc()
            context.set_foreground(colour)
            context.set_linewidth(_LINE_WIDTH)
            path = Path(vertices, [Path.MOVETO, Path.LINETO] * len(positions))
            renderer.draw_path(context, path, IdentityTransform())

    def _draw_labels(
        self,
        renderer: RendererBase,
        positions: Floats,
        labels: list[str],
        across: float,
        style: dict[str, Any],
    ) -> float:
        """Draw `labels` outwards from the coordinate `across`, and return their outer edge."""
        text = Text(
            color=style["labelcolor"],
            fontsize=style["labelsize"],
            rotation=style.get("rotation"),
            rotation_mode=style.get("rotation_mode"),
            **self._alignment,
        )
        text.set_figure(self.axes.figure)
        ticks = zip(positions, labels, strict=True)
        for position, label in sorted(ticks, key=lambda tick: len(tick[1])):  # the longest is last
            text.set_position(self._to_point(position, across))
            text.set_text(label)
            text.draw(renderer)
        return float(text.get_window_extent(renderer).min[1 - self._coordinate])


class _PanelXAxis(_PanelAxis, XAxis):
    _coordinate, _label_side = 0, "labelbottom"
    _alignment = {"horizontalalignment": "center", "verticalalignment": "top"}  # noqa: RUF012


class _PanelYAxis(_PanelAxis, YAxis):
    _coordinate, _label_side = 1, "labelleft"
    _alignment = {"horizontalalignment": "right", "verticalalignment": "center_baseline"}  # noqa: RUF012


class PanelAxes(Axes):
    """Axes for `render_svg` in a figure without a layout engine. Style them with `label_axes`."""

    def clear(self) -> None:
        super().clear()
        self.spines[:].set_position(("outward", 0))  # otherwise the first `Tick` does this

    def _init_axis(self) -> None:
        self.xaxis, self.yaxis = _PanelXAxis(self, clear=False), _PanelYAxis(self, clear=False)

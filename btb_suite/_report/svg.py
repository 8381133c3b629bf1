"""Figures for a page, as SVG that does not depend on the user's matplotlib settings."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

PAGE_WIDTH = 11.0  # inches: the width of a figure that fills the page
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser renders the text, in any script
    "svg.hashsalt": "btb-suite",
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11.5,
    "axes.formatter.useoffset": False,  # `PanelAxes` draws no offset or multiplier
    "axes.formatter.limits": (-99, 99),
}


@contextlib.contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the page's matplotlib settings. Create and render each figure inside this block."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser has the fonts
        yield


def render_svg(figure: Figure) -> bytes:
    """Return `figure` as SVG without a timestamp."""
    buffer = io.BytesIO()
    # Unlike `savefig`, `print_svg` draws once. It still runs the figure's layout engine.
    FigureCanvasSVG(figure).print_svg(buffer, metadata={"Date": None})
    return buffer.getvalue()

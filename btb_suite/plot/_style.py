"""Colours and conventions that all figures share. Nothing here changes matplotlib's settings."""

import functools
from typing import Any, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, FAINT = "#1f2933", "#66727f", "#e4e8ec"
BASIN, FUNNEL, OPTIMAL = "#2166ac", "#9aa5b1", "#d9480f"

# The first seven are distinct for colour-blind readers; markers and dashes distinguish the rest.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#44aa99", "#7f7f7f", "#8c510a"),
)
_MARKERS = "osD^vPXh<>p"
_DASHES = "solid", "dashed", "dotted", "dashdot"


def get_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def get_marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def get_dashes(index: int) -> str:
    return _DASHES[index // 6 % len(_DASHES)]


def escape_label(text: str, max_length: int = 40) -> str:
    """Return a user's `text` in the form that matplotlib displays literally.

    `$` would start a formula, and a legend skips a label that starts with `_`. Text longer than
    `max_length` loses its middle, because variants of an algorithm differ at the end.
    """
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"
    text = text.replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def get_axes(
    ax: Axes | None, size: tuple[float, float] = (6.4, 4.0), projection: str | None = None
) -> Axes:
    """Return `ax`, or if it is None the axes of a new pyplot figure of `size` in inches."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    embed_truetype_fonts(cast("Figure", ax.get_figure(root=True)))
    return ax


def embed_truetype_fonts(figure: Figure) -> None:
    """Make `figure.savefig` embed TrueType fonts. Publishers reject matplotlib's Type 3 default."""
    vars(figure).setdefault("savefig", functools.partial(_save_with_truetype_fonts, figure))


def _save_with_truetype_fonts(figure: Figure, fname: Any, **options: Any) -> None:
    from matplotlib.backends.backend_pdf import PdfPages

    # PdfPages embeds its fonts when it closes, with the font type that is in force then.
    settings: Any = {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
    with matplotlib.rc_context(settings):
        type(figure).savefig(figure, fname, **options)


def get_width_in_points(ax: Axes) -> float:
    return float(ax.bbox.width * 72 / ax.figure.dpi)


def style_axes(ax: Axes) -> None:
    """Show only the left and bottom spines, in grey, with the grid behind the data."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(which="both", color=MUTED, labelcolor=INK)
    ax.set_axisbelow(True)

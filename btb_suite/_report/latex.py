"""LaTeX tables that fit a two-column page and need only the booktabs package."""

import re
import unicodedata
from collections.abc import Sequence

from btb_suite._validation import create_value_error

# pdfLaTeX rejects Greek letters, which the names of evolution strategies contain.
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
# Lengths are in points, for the article class with the twocolumn option, at 10 pt.
_COLUMN_WIDTH, _PAGE_WIDTH = 0.97 * 229, 0.97 * 469  # with a margin for the estimate's error
_DEFAULT_PADDING, _SMALL_PADDING = 6, 3
_SMALL_SCALE, _FOOTNOTE_SCALE = 0.93, 0.85  # of the width of text


def _look_up_greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_REPLACEMENTS = str.maketrans(
    {
        **{_look_up_greek_letter(name): f"$\\{name}$" for name in _GREEK_NAMES.split()},
        **dict.fromkeys(map(chr, [*range(32), 127]), " "),  # an error message can contain these
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # `\\` reads these as options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
    }
)


def escape_latex(text: str) -> str:
    escaped = text.translate(_REPLACEMENTS)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # a pair would become a dash or a quote


def estimate_width(text: str) -> float:
    """Return the approximate width of `text` in points, in Computer Modern at 10 pt."""

    def get_width(character: str) -> float:
        if character in " .,:;'il[]()-":
            return 3.2
        return 7.7 if character.isupper() or character in "mw+=%<>&@#" else 5.1

    return sum(map(get_width, text))


def split_columns(widths: Sequence[float], label_count: int, max_width: float) -> list[list[int]]:
    """Return blocks of column indices that fit `max_width`. Each starts with the label columns."""
    label_indices, label_width = range(label_count), sum(widths[:label_count])
    blocks, block_width = [list(label_indices)], label_width
    for index in range(label_count, len(widths)):
        if block_width + widths[index] > max_width and len(blocks[-1]) > label_count:
            blocks.append(list(label_indices))
            block_width = label_width
        blocks[-1].append(index)
        block_width += widths[index]
    return blocks


def format_environment(
    grid: Sequence[Sequence[str]],
    widths: Sequence[float],
    label_count: int,
    footer_count: int,
    caption: str,
    label: str | None,
) -> str:
    r"""Return `grid`, whose first row is the header, as a float with the LaTeX text `caption`.

    A table wider than a column gets a smaller font, then spans the page, then continues below.
    """
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:./+-]+", label)):
        raise create_value_error("label", "letters, digits and :._/+-, such as 'tab:ert'", label)
    environment, font_size, blocks = _fit_page(widths, label_count)
    tabulars = [_format_tabular(grid, block, label_count, footer_count) for block in blocks]
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"\caption{{{caption}}}",
        *([] if label is None else [rf"\label{{{label}}}"]),
        r"\smallskip"
        + (rf"\{font_size}\setlength{{\tabcolsep}}{{{_SMALL_PADDING}pt}}" if font_size else ""),
        "\n\\par\\medskip\n".join(tabulars),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _fit_page(widths: Sequence[float], label_count: int) -> tuple[str, str | None, list[list[int]]]:
    """Return the environment, font size and column blocks of the first layout that fits."""
    one_block = [list(range(len(widths)))]
    if sum(widths) + 2 * _DEFAULT_PADDING * len(widths) <= _COLUMN_WIDTH:
        return "table", None, one_block
    small_widths, footnote_widths = (
        [width * scale + 2 * _SMALL_PADDING for width in widths]
        for scale in (_SMALL_SCALE, _FOOTNOTE_SCALE)
    )
    if sum(small_widths) <= _COLUMN_WIDTH:
        return "table", "small", one_block
    if sum(footnote_widths) <= _COLUMN_WIDTH:
        return "table", "footnotesize", one_block
    if sum(small_widths) <= _PAGE_WIDTH:
        return "table*", "small", one_block
    blocks = split_columns(footnote_widths, label_count, _PAGE_WIDTH)
    for percentage in range(50, 100, 5):  # the narrowest split into as many blocks is the most even
        narrower = split_columns(footnote_widths, label_count, _PAGE_WIDTH * percentage / 100)
        if len(narrower) == len(blocks):
            return "table*", "footnotesize", narrower
    return "table*", "footnotesize", blocks


def _format_tabular(
    grid: Sequence[Sequence[str]], columns: Sequence[int], label_count: int, footer_count: int
) -> str:
    header, *rows = (rf"{' & '.join(row[index] for index in columns)} \\" for row in grid)
    if footer_count:
        rows.insert(-footer_count, r"\midrule")
    alignment = ("l" * label_count).ljust(len(columns), "r")
    lines = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *lines, r"\end{tabular}"])

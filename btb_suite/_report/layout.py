"""`Table`, and its rendering as text, CSV, Markdown, LaTeX and HTML."""

import copy
import html
import re
import shutil
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from btb_suite._files import format_csv
from btb_suite._report.latex import escape_latex, estimate_width, format_environment, split_columns
from btb_suite._statistics.formatting import format_percentage
from btb_suite._validation import check_integer, create_value_error

_MAX_DIGITS = 15


class Entry(NamedTuple):
    """The content of one position in a table."""

    text: str
    is_significant: bool = False
    has_failures: bool = False
    tone: int = 0  # 1 for good and -1 for bad, in formats that have colour
    returned_early: bool = False
    unconverged_share: float = 0.0
    verdict: str = ""  # "+", "=" or "-" against a reference algorithm
    format_digits: Callable[[int], str] | None = None  # `text` with a given number of decimals


class _Markup(NamedTuple):
    """How one output format escapes text and marks an entry."""

    escape: Callable[[str], str]
    bold: str
    bold_name: str
    failure_mark: str
    early_return_mark: str
    unconverged: str
    verdicts: Mapping[str, str]

    def format_marks(self, entry: Entry) -> str:
        marks = self.failure_mark if entry.has_failures else ""
        if entry.returned_early:
            marks += self.early_return_mark
        if entry.unconverged_share > 0:
            marks += self.unconverged.format(
                self.escape(format_percentage(entry.unconverged_share))
            )
        return marks + self.verdicts.get(entry.verdict, "")

    def format_entry(self, entry: Entry) -> str:
        text = self.escape(entry.text)
        return (self.bold.format(text) if entry.is_significant else text) + self.format_marks(entry)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.splitlines()))


_VERDICTS = {verdict: f" {verdict}" for verdict in "+=-"}
_TEXT = _Markup(str, "{}*", "*", "!", "~", " u{}", _VERDICTS)
_MARKDOWN = _Markup(_escape_markdown, "**{}**", "Bold:", "†", "‡", " u{}", _VERDICTS)
_HTML = _Markup(
    html.escape,
    "<b>{}</b>",
    "Bold:",
    "<sup>†</sup>",
    "<sup>‡</sup>",
    "<sub>u{}</sub>",
    {"+": " +", "=": " =", "-": " \N{MINUS SIGN}"},
)
_LATEX = _Markup(
    escape_latex,
    r"\textbf{{{}}}",
    "Bold:",
    r"$^\dagger$",
    r"$^\ddagger$",
    r"\textsubscript{{u{}}}",
    {verdict: rf"\,${verdict}$" for verdict in "+=-"},
)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table to print, to show in a notebook, or to export.

    Attributes:
        frame: The unrounded numbers, with a row for each cell.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    label_count: int  # the leading columns that identify a row
    frame: pd.DataFrame
    significance: str = ""  # the meaning of a significant entry
    notes: Sequence[str] = ()
    footer_count: int = 0  # the trailing rows that hold totals

    def transpose(self) -> Table:
        """Return the table with rows and columns exchanged. `frame` is unchanged."""
        header, *rows = zip(map(Entry, self.header), *self.rows, strict=True)
        names = [entry.text for entry in header]
        return copy.replace(self, header=names, rows=rows, label_count=1, footer_count=0)

    def csv(self) -> str:
        """Return `frame` as CSV."""
        return format_csv(self.frame) or ""

    def markdown(self) -> str:
        """Return a pipe table below its caption."""
        header, *rows = self._format_grid(_MARKDOWN)
        rule = [":--" if index < self.label_count else "--:" for index in range(len(header))]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([self._format_caption(_MARKDOWN), "", *lines, ""])

    def latex(
        self, *, caption: str | None = None, label: str | None = None, digits: int | None = None
    ) -> str:
        """Return a LaTeX float that fits a two-column page. It needs the booktabs package.

        Args:
            caption: LaTeX source that replaces the title. The notes that explain marks follow it.
            label: The key for `\\ref`.
            digits: The number of decimals of each statistic. By default it depends on the table.
        """
        if not isinstance(caption, str | None):
            raise create_value_error("caption", "a string", caption)
        table = self
        if digits is not None:
            table = self._round_entries(check_integer("digits", digits, 0, _MAX_DIGITS))
        widths = [
            max(estimate_width(name), *map(_estimate_latex_width, entries), 0)
            for name, *entries in zip(table.header, *table.rows, strict=True)
        ]
        return format_environment(
            table._format_grid(_LATEX),
            widths,
            self.label_count,
            self.footer_count,
            self._format_caption(_LATEX, caption),
            label,
        )

    def _repr_html_(self) -> str:
        header, *rows = self._format_grid(_HTML)
        lines = [self._format_html_row("th", header, [0] * len(header), "")]
        for index, (texts, entries) in enumerate(zip(rows, self.rows, strict=True)):
            texts[self.label_count :] = map(_shrink_parenthesis, texts[self.label_count :])
            row_class = "total" if index >= len(rows) - self.footer_count else ""
            tones = [entry.tone for entry in entries]
            lines.append(self._format_html_row("td", texts, tones, row_class))
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'  # a notebook would read $ as a formula
            f'<p class="caption"><b>{html.escape(self.title)}</b></p>\n'
            f'<div class="scroll"><table><thead>{lines[0]}</thead>'
            f"<tbody>{''.join(lines[1:])}</tbody></table></div>\n"
            f'<p class="notes">{" ".join(self._format_notes(_HTML))}</p></div>\n'
        )

    def __repr__(self) -> str:
        """Return aligned text. Columns beyond the terminal's width continue below."""
        terminal_width = shutil.get_terminal_size((100, 24)).columns
        columns = [self._format_text_column(index) for index in range(len(self.header))]
        widths = [len(column[0]) + 2 for column in columns]
        grids = []
        for block in split_columns(widths, self.label_count, terminal_width + 2):
            rows = zip(*(columns[index] for index in block), strict=True)
            grids.append("\n".join("  ".join(row).rstrip() for row in rows))
        notes = [
            textwrap.fill(note, min(terminal_width, 100)) for note in self._format_notes(_TEXT)
        ]
        return "\n".join([self.title, "\n\n".join(grids), *notes])

    def _round_entries(self, digits: int) -> Table:
        def round_entry(entry: Entry) -> Entry:
            return (
                entry._replace(text=entry.format_digits(digits)) if entry.format_digits else entry
            )

        return copy.replace(self, rows=[list(map(round_entry, row)) for row in self.rows])

    def _format_text_column(self, index: int) -> list[str]:
        """Return a column's lines, with the texts aligned and the marks to their right."""
        entries = [Entry(self.header[index]), *(row[index] for row in self.rows)]
        marks = [_TEXT.format_entry(entry).removeprefix(entry.text) for entry in entries]
        text_width, mark_width = max(len(entry.text) for entry in entries), max(map(len, marks))
        align = str.ljust if index < self.label_count else str.rjust
        return [
            align(entry.text, text_width) + mark.ljust(mark_width)
            for entry, mark in zip(entries, marks, strict=True)
        ]

    def _format_html_row(self, tag: str, texts: list[str], tones: list[int], row_class: str) -> str:
        classes = ["label"] * self.label_count
        classes += [("", "good", "bad")[tone] for tone in tones[self.label_count :]]
        cells = (
            f'<{tag} class="{css_class}">{text}</{tag}>'
            for css_class, text in zip(classes, texts, strict=True)
        )
        return f'<tr class="{row_class}">{"".join(cells)}</tr>\n'

    def _format_grid(self, markup: _Markup) -> list[list[str]]:
        rows = (list(map(markup.format_entry, row)) for row in self.rows)
        return [list(map(markup.escape, self.header)), *rows]

    def _format_notes(self, markup: _Markup) -> list[str]:
        entries, notes = [entry for row in self.rows for entry in row], []
        if self.significance:
            notes.append(f"{markup.bold_name} {markup.escape(self.significance)}.")
        if any(entry.has_failures for entry in entries):
            notes.append(f"{markup.failure_mark} some runs failed.")
        if any(entry.returned_early for entry in entries):
            notes.append(
                f"{markup.early_return_mark} most runs returned with over half of their budget "
                "unused and the target not reached."
            )
        if shares := [entry.unconverged_share for entry in entries if entry.unconverged_share > 0]:
            example = markup.escape(format_percentage(shares[0]))
            notes.append(
                f"u: unconverged. For example, u{example} means that {example} of the runs ended "
                "with their best point in no basin."
            )
        return [*notes, *map(markup.escape, self.notes)]

    def _format_caption(self, markup: _Markup, title: str | None = None) -> str:
        title = markup.escape(self.title) if title is None else title.rstrip()
        period = "" if title.endswith((".", "?", "!")) else "."
        return " ".join([title + period, *self._format_notes(markup)])


def _estimate_latex_width(entry: Entry) -> float:
    bold_scale = 1.15 if entry.is_significant else 1
    marks = _TEXT.format_marks(entry._replace(verdict=""))  # superscripts and subscripts
    verdict_width = estimate_width(" +") if entry.verdict else 0
    return bold_scale * estimate_width(entry.text) + 0.8 * estimate_width(marks) + verdict_width


def _shrink_parenthesis(entry_html: str) -> str:
    """Move a trailing interval or deviation into <small>, after the entry's marks."""
    return re.sub(r" ([(\[][^<]*[)\]])(.*)", r"\2 <small>\1</small>", entry_html)

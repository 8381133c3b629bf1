"""Self-contained HTML pages: templates, embedded tables, and the overwrite guard."""

import base64
import copy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jinja2

from btb_suite._files import open_atomically
from btb_suite._report.layout import Table
from btb_suite._validation import InputError
from btb_suite._version import __version__

MAX_EMBEDDED_ENTRIES = 10_000  # entries of a table, or rows of a list, in a downloadable file
MAX_ROWS, MAX_COLUMNS = 150, 40  # of a displayed table
_MAX_NARROW_COLUMNS = 8
_SIGNATURE = b'<meta name="generator" content="btb-suite report">'


class EmbeddedTable(NamedTuple):
    """The argument of the `table` macro."""

    html: str
    is_wide: bool
    files: dict[str, str]  # content by file suffix; empty if the table is too large


def embed_table(table: Table) -> EmbeddedTable:
    """Return `table` as HTML, truncated to the page's limits, and as downloadable files."""
    files = {}
    if len(table.rows) * len(table.header) <= MAX_EMBEDDED_ENTRIES:
        files = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
    if len(table.rows) > MAX_ROWS or len(table.header) > MAX_COLUMNS:
        table = copy.replace(
            table,
            header=table.header[:MAX_COLUMNS],
            rows=[row[:MAX_COLUMNS] for row in table.rows[:MAX_ROWS]],
            notes=(*table.notes, f"Only {MAX_ROWS} rows and {MAX_COLUMNS} columns fit here."),
        )
    return EmbeddedTable(table._repr_html_(), len(table.header) > _MAX_NARROW_COLUMNS, files)


def render_template(source: str, /, **context: object) -> str:
    """Render the Jinja template `source`, which can extend base.html and import macros.html."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("btb_suite._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _encode_data_url
    return environment.from_string(source).render(version=__version__, **context)


def _encode_data_url(content: str | bytes, media_type: str) -> str:
    encoded = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};charset=utf-8;base64,{base64.b64encode(encoded).decode()}"


def write_page(path: Path, create_text: Callable[[], str]) -> Path:
    """Write the result of `create_text` to `path`, unless that would replace a user's file."""
    if path.exists() and not _is_replaceable(path):
        raise InputError(
            f"{path} exists and is not an earlier report. Move it, or give another path", "path"
        )
    text = create_text()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomically(path.resolve()) as file:
        file.write(text)
    return path


def _is_replaceable(path: Path) -> bool:
    """Return whether `path` is an empty file or a page that btb-suite wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        prefix = file.read(256)
    return _SIGNATURE in prefix or not prefix

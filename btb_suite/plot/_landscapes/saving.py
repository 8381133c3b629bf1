"""Saves the overview, replacing only an earlier, unedited overview.

A figure's file ends in a checksum comment: a hash of the preceding bytes. A file without a valid
one belongs to the user.
"""

import hashlib
import zlib
from pathlib import Path

from btb_suite._files import open_atomically
from btb_suite._landscape.landscape import Landscape
from btb_suite._validation import InputError, create_value_error
from btb_suite.plot._landscapes.geometry import Array
from btb_suite.plot._landscapes.overview import render_overview

_MAX_FIGURE_BYTES = 200_000_000  # a larger file is not read


def _create_png_chunk(content: bytes) -> bytes:
    return (len(content) - 4).to_bytes(4) + content + zlib.crc32(content).to_bytes(4)


_PNG_END = _create_png_chunk(b"IEND")
_TRAILER_FORMATTERS = {
    "png": lambda comment: _create_png_chunk(b"tEXtComment\0" + comment) + _PNG_END,
    "svg": lambda comment: b"<!-- %s -->\n" % comment,
    "pdf": lambda comment: b"%%%s\n%%%%EOF\n" % comment,
}


def _append_checksum(body: bytes, file_format: str) -> bytes:
    comment = b"btb show " + hashlib.sha256(body).hexdigest().encode()
    return body + _TRAILER_FORMATTERS[file_format](comment)


def _has_valid_checksum(file: Path, file_format: str) -> bool:
    if not file.is_file() or file.stat().st_size > _MAX_FIGURE_BYTES:
        return False
    content, trailer_length = file.read_bytes(), len(_append_checksum(b"", file_format))
    return content == _append_checksum(content[:-trailer_length], file_format)


def check_figure_path(file: Path) -> str:
    """Return the format of `file`, the value of --out, if a figure can be written to it."""
    file_format = file.suffix[1:].lower()
    if file_format not in _TRAILER_FORMATTERS:
        raise create_value_error("--out", "a .png, .svg or .pdf file", str(file))
    if not file.parent.is_dir():
        raise InputError(f"the directory {file.parent} of --out does not exist", "--out")
    if file.exists() and not _has_valid_checksum(file, file_format):
        raise InputError(
            f"{file} exists and is not an unedited figure of btb show. Move it, or choose another "
            "name with --out",
            "--out",
        )
    return file_format


def save_overview(land: Landscape, file: Path, path: Array | None) -> None:
    file_format = check_figure_path(file)
    body = render_overview(land, path, format=file_format, dpi=150).removesuffix(_PNG_END)
    with open_atomically(file) as stream:
        stream.buffer.write(_append_checksum(body, file_format))

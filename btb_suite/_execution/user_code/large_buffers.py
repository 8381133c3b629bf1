"""Copy-on-write storage for the large arrays in an optimiser's state."""

import mmap
import pickle
import sys
import tempfile
import weakref
from typing import IO, Any

_MIN_BUFFER_BYTES = 1_000_000
_ALIGNMENT_BYTES = 64
# Otherwise each map holds a file descriptor until it is garbage-collected.
_MAP_OPTIONS: dict[str, Any] = {} if sys.platform == "win32" else {"trackfd": False}


class LargeBuffers:
    """A pickle's out-of-band buffers. A copy of them costs only the pages that are accessed."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._slices: list[slice] = []

    def store_if_large(self, buffer: pickle.PickleBuffer) -> bool:
        """The pickler's `buffer_callback`: return True if `buffer` is left in the pickle."""
        content = buffer.raw()
        if content.nbytes < _MIN_BUFFER_BYTES:
            return True
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  closed with this object
            weakref.finalize(self, self._file.close)
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT_BYTES))
        start = self._file.tell()
        self._file.write(content)
        self._file.flush()
        self._slices.append(slice(start, start + content.nbytes))
        return False

    def map_copies(self) -> list[memoryview]:
        """Return a private, writable copy of each stored buffer."""
        if self._file is None:
            return []
        view = memoryview(
            mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY, **_MAP_OPTIONS)
        )
        return [view[byte_range] for byte_range in self._slices]

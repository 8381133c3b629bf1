"""One variable-length array for each run, stored in a single buffer."""

import array
from collections.abc import Iterable, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray


class PackedArrays(Sequence[NDArray[Any]]):
    """A sequence of read-only views into one buffer. An array object would cost 112 bytes a run."""

    def __init__(
        self, values: NDArray[Any], starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> None:
        values.flags.writeable = False
        self._values, self._starts, self._ends = values, starts, ends

    @classmethod
    def create_empty(cls, dtype: np.dtype[Any], row_count: int) -> Self:
        """Return `row_count` empty arrays."""
        offsets = np.broadcast_to(np.int64(0), row_count)
        return cls(np.empty(0, dtype), offsets, offsets)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Return the rows of all `parts`, in order."""
        parts = list(parts)
        lengths = np.concatenate([part.lengths for part in parts])
        ends = lengths.cumsum()
        return cls(np.concatenate([part.flatten() for part in parts]), ends - lengths, ends)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self._ends - self._starts

    def flatten(self) -> NDArray[Any]:
        """Return the elements of all rows as one array."""
        lengths = self.lengths
        shifts = self._starts - (lengths.cumsum() - lengths)
        if not shifts.any():
            return self._values[: lengths.sum()]
        return self._values[np.arange(lengths.sum()) + shifts.repeat(lengths)]

    def take(self, row_indices: NDArray[np.intp]) -> Self:
        """Return the rows at `row_indices`, sharing the buffer."""
        return type(self)(self._values, self._starts[row_indices], self._ends[row_indices])

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[NDArray[Any]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[row_index] for row_index in range(len(self))[index]]
        return self._values[self._starts[index] : self._ends[index]]


class ArrayPacker:
    """Builds `PackedArrays` from the bytes of each row. Rows that are never set are empty."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self._buffer, self._offsets = bytearray(), array.array("q", [0])

    def set_row(self, row_index: int, content: bytes) -> None:
        """Set the row at `row_index`, which must follow all rows set so far."""
        self._pad_rows(row_index)
        self._buffer += content
        self._offsets.append(len(self._buffer) // self.dtype.itemsize)

    def pack_rows(self, row_count: int) -> PackedArrays:
        if not self._buffer:
            return PackedArrays.create_empty(self.dtype, row_count)
        self._pad_rows(row_count)
        offsets = np.frombuffer(self._offsets, np.int64)
        return PackedArrays(np.frombuffer(self._buffer, self.dtype), offsets[:-1], offsets[1:])

    def _pad_rows(self, row_count: int) -> None:
        if len(self._offsets) <= row_count:
            self._offsets.extend(self._offsets[-1:] * (row_count + 1 - len(self._offsets)))

"""A column of the table of runs that grows in place."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_MASKED_ARRAY_TYPES = {"Int64": pd.arrays.IntegerArray, "boolean": pd.arrays.BooleanArray}


class ColumnBuffer:
    """Collects the values of one pandas `dtype`. Concatenating chunks would double the memory."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._numpy_dtype = np.dtype({"string": object, "boolean": bool}.get(dtype, dtype.lower()))
        self._values, self._mask = bytearray(), bytearray()
        self._texts: list[str | None] = []

    def extend(self, values: Sequence[Any]) -> None:
        """Append `values`, in which None is missing."""
        if self._dtype == "string":
            self._texts += [text and sys.intern(str(text)) for text in values]
            return
        if self._dtype in _MASKED_ARRAY_TYPES:
            self._mask.extend([value is None for value in values])
            values = [value or 0 for value in values]
        self._values += np.array(values, self._numpy_dtype).tobytes()

    def to_array(self) -> Any:
        """Return the column as an array that shares the buffer."""
        if self._dtype == "string":
            return pd.array(self._texts, self._dtype)
        values = np.frombuffer(self._values, self._numpy_dtype)
        if self._dtype in _MASKED_ARRAY_TYPES:
            return _MASKED_ARRAY_TYPES[self._dtype](values, np.frombuffer(self._mask, bool))
        return values

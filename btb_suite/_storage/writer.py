"""Buffered writing of runs."""

import threading
from typing import Self

from btb_suite._recording.record import RunRecord
from btb_suite._storage.database import Database
from btb_suite._storage.schema import EncodedRun, encode_run

_FLUSH_INTERVAL_SECONDS = 0.1


class RunWriter:
    """Commits the runs added to it ten times a second, and when its context ends.

    Each commit is one transaction, so a crash or a full disk leaves only complete runs.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._buffer: list[tuple[int, EncodedRun]] = []
        self._error: Exception | None = None
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._flush_periodically, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._flush_buffer()

    def add_run(self, cell_id: int, record: RunRecord) -> None:
        """Buffer a run, from any thread. Raise the error of an earlier commit, if one failed."""
        self._buffer.append((cell_id, encode_run(record)))
        if self._error is not None:
            raise self._error

    def _flush_buffer(self) -> None:
        if runs := self._buffer[:]:
            self._database.insert_runs(runs)
            del self._buffer[: len(runs)]

    def _flush_periodically(self) -> None:
        try:
            while not self._stop_event.wait(_FLUSH_INTERVAL_SECONDS):
                self._flush_buffer()
        except Exception as error:
            self._error = error

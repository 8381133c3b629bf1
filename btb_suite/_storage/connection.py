"""A connection to results.sqlite that detects damage, and that no reader can block.

The database uses SQLite's rollback journal, because write-ahead logging is unsafe on network file
systems. In that mode an open cursor of another program prevents every commit. The writer then
continues in a copy, the *pending* file, which takes precedence until it can be copied back. New and
migrated databases also start as a pending file, so that results.sqlite is never incomplete.
"""

import contextlib
import errno
import os
import sqlite3
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from btb_suite._storage.schema import FORMAT_VERSION
from btb_suite._validation import InputError

FILE_NAME = "results.sqlite"
PENDING_FILE_NAME = "results.pending.sqlite"
_LOCK_TIMEOUT_SECONDS = 2.0  # SQLite ignores Ctrl-C while it waits for a lock
_MAX_LOCK_ATTEMPTS = 30
UNSUPPORTED_LOCK_ERRNOS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP
_UNSUPPORTED_LOCK_ERRORS = "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK", "SQLITE_IOERR_UNLOCK"


def has_database_file(directory: Path) -> bool:
    return (directory / FILE_NAME).exists() or (directory / PENDING_FILE_NAME).exists()


def supports_file_locks(directory: Path) -> bool:
    """Return False if the file system rejects locks, which SQLite reports as busy or I/O errors."""
    # Closing a database file would release the locks of this process's connections to it.
    paths = (p for p in directory.iterdir() if ".sqlite" not in p.name and p.is_file())
    path = next(paths, None)
    if path is None or not hasattr(os, "lockf"):
        return True
    try:
        with path.open("rb") as file:
            os.lockf(file.fileno(), os.F_TEST, 0)
    except OSError as error:
        return error.errno not in UNSUPPORTED_LOCK_ERRNOS
    return True


def create_lock_support_error(directory: Path) -> OSError:
    return OSError(
        f"the file system of {directory} does not support file locks, which protect the results "
        "from concurrent writers. Write to a local disk, and copy the directory afterwards"
    )


class Connection:
    """A thread-safe connection to the database in `directory`, or to a temporary one if None."""

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        self._mutex = threading.RLock()
        self._path: Path | None = None
        with self._translate_errors():
            if directory is None:
                self.sqlite = _open_sqlite("")
                return
            # Without file locks, no writer can be active.
            query = "mode=rw" if supports_file_locks(directory) else "mode=ro&immutable=1"
            self._path = directory / PENDING_FILE_NAME
            try:
                self.sqlite = _open_sqlite_file(self._path, query)
            except sqlite3.OperationalError:
                if self._path.exists():
                    raise
                self._path = directory / FILE_NAME
                self.sqlite = _open_sqlite_file(self._path, query)

    def close(self) -> None:
        with self._mutex:
            self.sqlite.close()

    def check_version(self) -> int:
        """Return the format version. Raise `InputError` if the file is damaged or too new."""
        assert self._path is not None
        with self.begin_read() as sqlite:
            version, page_count, page_size = (
                sqlite.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("user_version", "page_count", "page_size")
            )
            size = self._path.stat().st_size
        if size == 0:
            raise self._create_damage_error("it is empty")
        if size < page_count * page_size:  # SQLite would read the missing bytes as zeros
            raise self._create_damage_error(
                f"it has {size:,} bytes, expected {page_count * page_size:,}"
            )
        if version < 1:
            raise InputError(f"{self._path} is not a results database of btb-suite")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self._path} has format version {version}, expected at most {FORMAT_VERSION}. "
                "A newer btb-suite wrote it: upgrade to open it"
            )
        return version

    @contextlib.contextmanager
    def begin_read(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that sees one consistent state. Transactions may be nested."""
        with self._begin_transaction(is_write=False):
            yield self.sqlite

    @contextlib.contextmanager
    def begin_write(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that is committed if the block ends without an error."""
        with self._begin_transaction(is_write=True):
            yield self.sqlite

    def move_to(self, directory: Path) -> None:
        """Copy the database atomically to the pending file in `directory`, and continue there."""
        path, partial_path = directory / PENDING_FILE_NAME, directory / ".results.partial"
        self.directory = directory
        with self._mutex, self._translate_errors():
            try:
                partial_path.unlink(missing_ok=True)
                with contextlib.closing(_open_sqlite(os.fspath(partial_path))) as destination:
                    destination.execute("PRAGMA journal_mode = OFF")  # it is discarded on failure
                    self.sqlite.backup(destination, progress=_raise_if_locked)
                _rename_database(partial_path, path)
            except TimeoutError:
                raise self._create_locked_error() from None
            finally:
                partial_path.unlink(missing_ok=True)
            self.sqlite.close()
            self._path, self.sqlite = path, _open_sqlite_file(path)

    def publish_pending_file(self) -> bool:
        """Replace results.sqlite by any pending file. Return False if a reader blocks that."""
        if self._path is None or self._path.name == FILE_NAME:
            return True
        path = self._path.with_name(FILE_NAME)
        with self._mutex, self._translate_errors():
            if path.exists():
                # A rename would leave an open reader of the old file sharing the new one's journal.
                try:
                    with contextlib.closing(_open_sqlite_file(path)) as destination:
                        self.sqlite.backup(destination, progress=_raise_if_locked)
                except TimeoutError:
                    return False
                self.sqlite.close()
                self._path.unlink()
            else:
                self.sqlite.close()
                _rename_database(self._path, path)
            self._path, self.sqlite = path, _open_sqlite_file(path)
        return True

    def publish_or_warn(self) -> None:
        if not self.publish_pending_file():
            warnings.warn(
                f"another program has an open query on {FILE_NAME}, so the runs are in "
                f"{self._path}. btb.load reads them from there, and the next run moves them back",
                stacklevel=1,
            )

    @contextlib.contextmanager
    def _begin_transaction(self, *, is_write: bool) -> Iterator[None]:
        with self._mutex, self._translate_errors():
            if self.sqlite.in_transaction:
                yield
                return
            try:
                if is_write:
                    self._lock_exclusively()
                else:
                    self.sqlite.execute("BEGIN")
                    self._retry_while_locked("PRAGMA schema_version")
                yield
                self.sqlite.execute("COMMIT")
            finally:
                if self.sqlite.in_transaction:
                    self.sqlite.execute("ROLLBACK")

    def _lock_exclusively(self) -> None:
        if self._path is not None and self._path.name == FILE_NAME:
            if self._try_execute("BEGIN EXCLUSIVE"):
                return
            self.move_to(self._path.parent)
        self._retry_while_locked("BEGIN EXCLUSIVE")

    def _retry_while_locked(self, statement: str) -> None:
        if not any(self._try_execute(statement) for _ in range(_MAX_LOCK_ATTEMPTS)):
            raise self._create_locked_error()

    def _try_execute(self, statement: str) -> bool:
        """Execute `statement`. Return False if another connection holds a conflicting lock."""
        try:
            self.sqlite.execute(statement).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if self.directory and error.sqlite_errorname in _UNSUPPORTED_LOCK_ERRORS:
                raise create_lock_support_error(self.directory) from None
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a missing table or column
                raise self._create_damage_error(str(error)) from None
            raise OSError(
                f"cannot access the results in {self.directory or 'temporary storage'}: {error}. "
                "The runs saved so far are kept, and the same command resumes"
            ) from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise self._create_damage_error(str(error)) from None

    def _create_locked_error(self) -> OSError:
        return OSError(f"another program has locked {self._path}. Close it, and try again")

    def _create_damage_error(self, damage: str) -> InputError:
        return InputError(
            f"{self._path} is damaged: {damage}. Restore it from a copy, or use another directory"
        )


def _open_sqlite(database: str, *, is_uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(
        database,
        timeout=_LOCK_TIMEOUT_SECONDS,
        check_same_thread=False,
        uri=is_uri,
        autocommit=True,
    )


def _open_sqlite_file(path: Path, query: str = "mode=rw") -> sqlite3.Connection:
    """Open an existing file. Readers use `rw` too, to roll back the journal of a killed writer."""
    return _open_sqlite(f"{path.absolute().as_uri()}?{query}", is_uri=True)


def _rename_database(path: Path, new_path: Path) -> None:
    """Rename to an unused `new_path`. The journal of a deleted database there would corrupt it."""
    new_path.with_name(f"{new_path.name}-journal").unlink(missing_ok=True)
    path.replace(new_path)


def _raise_if_locked(status: int, *_page_counts: int) -> None:
    """`Connection.backup` would retry a locked database for ever."""
    if status == sqlite3.SQLITE_BUSY:
        raise TimeoutError

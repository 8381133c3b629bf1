"""Opening an output directory of any format, for reading or for writing."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from btb_suite._storage import migration
from btb_suite._storage.connection import (
    FILE_NAME,
    UNSUPPORTED_LOCK_ERRNOS,
    Connection,
    create_lock_support_error,
    has_database_file,
    supports_file_locks,
)
from btb_suite._storage.database import Database
from btb_suite._storage.schema import FORMAT_VERSION
from btb_suite._validation import InputError

_LOCK_FILE_NAME = ".lock"


def is_results_directory(directory: Path) -> bool:
    return has_database_file(directory) or bool(migration.find_budget_directories(directory))


def open_for_reading(directory: Path) -> Database:
    """Open the database in `directory`. An earlier format is migrated in temporary storage."""
    if has_database_file(directory):
        with contextlib.ExitStack() as stack:
            connection = stack.enter_context(contextlib.closing(Connection(directory)))
            if connection.check_version() == FORMAT_VERSION:
                stack.pop_all()
                return Database(connection)
    return migration.migrate_format_1(directory)


@contextlib.contextmanager
def open_for_writing(directory: Path) -> Iterator[Database]:
    """Lock `directory`, creating it if necessary, and open its database.

    A new or migrated database stays in temporary storage until the caller calls `persist_database`,
    so that a refused plan leaves the directory's data as it was.
    """
    with contextlib.ExitStack() as stack:
        if not directory.exists():
            directory.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_if_unused, directory)
        stack.enter_context(_lock_directory(directory))
        if not supports_file_locks(directory):
            raise create_lock_support_error(directory)
        exists = is_results_directory(directory)
        database = open_for_reading(directory) if exists else Database.create_temporary()
        stack.callback(database.close)
        stack.callback(database.connection.publish_or_warn)
        yield database


def persist_database(database: Database, directory: Path) -> None:
    """Move `database` to `directory`, if it is still in temporary storage."""
    if database.connection.directory is None:
        database.connection.move_to(directory)
        database.connection.publish_pending_file()


def check_output_directory(directory: Path, output_names: Iterable[str]) -> None:
    """Raise `InputError` if writing `output_names` would replace files of another origin."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"out must be a directory, but {directory} is a file", "out")
    if is_results_directory(directory):
        return
    for name in output_names:
        if (directory / name).exists():
            raise InputError(
                f"{directory / name} would be overwritten, and there is no {FILE_NAME} to resume "
                "from. Choose another output directory",
                "out",
            )


def _remove_if_unused(directory: Path) -> None:
    """Remove a new `directory` that holds only the lock file, unless another writer has it."""
    with contextlib.suppress(OSError, InputError):
        with _lock_directory(directory):
            if [path.name for path in directory.iterdir()] == [_LOCK_FILE_NAME]:
                (directory / _LOCK_FILE_NAME).unlink()
        directory.rmdir()


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    lock = filelock.FileLock(directory / _LOCK_FILE_NAME, timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another experiment is writing to {directory}", "out") from None
    except OSError as error:
        if error.errno in UNSUPPORTED_LOCK_ERRNOS:
            raise create_lock_support_error(directory) from None
        raise
    try:
        yield
    finally:
        lock.release()

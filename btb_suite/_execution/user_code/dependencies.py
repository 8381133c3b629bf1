"""The files that a run reads and the libraries that it imports."""

import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import math
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from btb_suite._execution.user_code.seeding import suspend_seeding
from btb_suite._execution.user_code.source import hash_bytes, hash_module_source
from btb_suite._execution.user_code.thread_limits import extend_thread_limit
from btb_suite.optimisers._loading import is_library_path, is_user_module_name

ABSENT = "absent"
_SYSTEM_DIRECTORIES = "/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/"
_CACHE_SUFFIXES = ".pyc", ".nbi", ".nbc"
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_MIN_CACHED_FILE_BYTES = 100_000
_PROCESS_EVENTS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"})
_FILE_CLOCK_TOLERANCE_SECONDS = 0.05  # file times come from a coarser clock


@functools.cache
def _map_modules_to_distributions() -> Any:
    return importlib.metadata.packages_distributions()


def find_library_versions(module_names: Iterable[str]) -> dict[str, str]:
    """Return the version of each module's top-level package, if it is an installed library."""
    top_names = {name.partition(".")[0] for name in module_names}
    versions = {}
    for name in sorted(top_names - sys.stdlib_module_names - {"btb_suite", ""}):
        with contextlib.suppress(Exception), suspend_seeding():  # a run reports a failed import
            versions[name] = _find_library_version(name)
    return versions


def _find_library_version(name: str) -> str:
    module = importlib.import_module(name)
    version = vars(module).get("__version__")
    if isinstance(version, str):
        return version
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(name)
    if distributions := _map_modules_to_distributions().get(name):
        return importlib.metadata.version(distributions[0])
    return hash_file(str(module.__file__))


def hash_file(path: str) -> str:
    """Return the digest of a file's content, or `ABSENT` if it is not a readable regular file."""
    try:
        if not Path(path).is_file():
            return ABSENT
        status = Path(path).stat()
        if status.st_size < _MIN_CACHED_FILE_BYTES:  # it can be rewritten within one clock tick
            return _hash_content(path)
        return _hash_large_file(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return ABSENT


@functools.lru_cache(1024)
def _hash_large_file(path: str, *file_status: int) -> str:
    return _hash_content(path)


def _hash_content(path: str) -> str:
    with Path(path).open("rb") as file:
        if path.endswith(".py"):
            return hash_module_source(file.read())
        return hash_bytes(hashlib.file_digest(file, "sha256").digest())


class _ThreadState(threading.local):
    is_suspended = False  # within a library's import, or within the monitor itself


_thread_state = _ThreadState()
_active_monitors: list[DependencyMonitor] = []


@contextlib.contextmanager
def _suspend_monitoring() -> Iterator[None]:
    _thread_state.is_suspended = True
    try:
        yield
    finally:
        _thread_state.is_suspended = False


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active_monitors:
        return
    if event == "open":
        path, _, flags = arguments
        # Tracebacks and warnings read source files through `tokenize`.
        if not isinstance(path, int) and sys._getframe(1).f_globals.get("__name__") != "tokenize":
            _active_monitors[-1].record_file(os.fsdecode(path), bool(flags & _WRITE_FLAGS))
    elif event == "os.rename":
        _active_monitors[-1].record_file(os.fsdecode(arguments[1]), is_written=True)
    elif event in _PROCESS_EVENTS:
        _active_monitors[-1].record_child_process()


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


class DependencyMonitor:
    """A context around one run, which also keeps imports from affecting the run's random streams.

    Attributes:
        files: The digest of each file that the run opened, by path. It is None if the run or one
            of its child processes wrote the file.
        library_names: The library modules that the run imported.
    """

    def __init__(self) -> None:
        self.files: dict[str, str | None] = {}
        self.library_names: set[str] = set()
        self._new_user_modules: list[str] = []
        self._first_child_time = math.inf

    def __enter__(self) -> None:
        _install_audit_hook()
        self._directory = os.getcwd()  # noqa: PTH109  a Path costs more for each run
        self._unrelated_threads = set(threading.enumerate()) - {threading.current_thread()}
        # Every import of an unloaded module, and every `import_module`, calls this function.
        bootstrap: Any = importlib._bootstrap
        self._find_and_load = bootstrap._find_and_load
        bootstrap._find_and_load = self._import_module
        _active_monitors.append(self)

    def __exit__(self, *exception_info: object) -> None:
        _active_monitors.remove(self)
        importlib._bootstrap._find_and_load = self._find_and_load  # type: ignore[attr-defined]
        for name in self._new_user_modules:  # the next run must not see their state
            module = sys.modules.pop(name, None)
            package_name, _, attribute = name.rpartition(".")
            if module and getattr(sys.modules.get(package_name), attribute, None) is module:
                delattr(sys.modules[package_name], attribute)
        os.chdir(self._directory)  # the optimiser may have changed it

    def _is_monitored(self) -> bool:
        return not (
            _thread_state.is_suspended or threading.current_thread() in self._unrelated_threads
        )

    def _import_module(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        load_module = functools.partial(self._find_and_load, name, *arguments, **keywords)
        if not self._is_monitored():
            return load_module()
        is_loaded = name in sys.modules
        with _suspend_monitoring():
            is_user_code = is_user_module_name(name)
        if is_user_code:
            if not is_loaded:
                self._new_user_modules.append(name)
            module = load_module()
            if file := getattr(module, "__file__", None):
                self.record_file(file, is_written=False)
            return module
        if is_loaded:
            module = load_module()
        else:
            with _suspend_monitoring(), suspend_seeding():
                module = load_module()
                extend_thread_limit()
        self.library_names.add(name.partition(".")[0])
        return module

    def record_child_process(self) -> None:
        """Record that the run starts a process, whose writes cannot be observed directly."""
        if self._is_monitored():
            self._first_child_time = min(self._first_child_time, time.time())

    def _is_child_output(self, path: Path) -> bool:
        min_time = self._first_child_time - _FILE_CLOCK_TOLERANCE_SECONDS
        try:
            return path.stat().st_mtime >= min_time
        except OSError:  # the child may not have written it yet
            return min_time < math.inf

    def record_file(self, path: str, is_written: bool) -> None:
        """Record that the run opens `path`, unless it belongs to a library or to the system."""
        if not self._is_monitored() or "__pycache__" in path or path.endswith(_CACHE_SUFFIXES):
            return
        with _suspend_monitoring():
            absolute_path = Path(path).absolute()
            if is_library_path(str(absolute_path)) or absolute_path.is_dir():
                return
            if absolute_path.is_relative_to(self._directory):  # the project can then be moved
                key = absolute_path.relative_to(self._directory).as_posix()
            elif str(absolute_path).startswith(_SYSTEM_DIRECTORIES):
                return
            else:
                key = str(absolute_path)
            if is_written or self._is_child_output(absolute_path):
                self.files[key] = None
            elif key not in self.files:
                self.files[key] = hash_file(str(absolute_path))

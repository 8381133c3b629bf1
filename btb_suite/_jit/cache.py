"""The on-disk cache of compiled kernels. If it cannot be read or written, kernels are compiled."""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_LOCK_TIMEOUT = 60  # seconds to wait for another process that is compiling the same kernel


def load_or_compile(name: str, compile_kernel: Callable[[], Any]) -> Any:
    """Return the `CompileResult` cached as `name`, which must identify its machine code.

    If the entry is missing or damaged, call `compile_kernel` and store the result. Of several
    processes that need the same entry, one compiles it while the others wait.
    """
    directory = _find_writable_directory()
    if directory is None:
        return compile_kernel()
    cache_file = IndexDataCacheFile(directory, name, source_stamp=None)
    if result := _load_entry(cache_file, name):
        return result
    with _try_to_lock(directory / f"{name}.lock"):
        if result := _load_entry(cache_file, name):
            return result
        result = compile_kernel()
        _save_entry(cache_file, name, result)
        return result


def _list_directories() -> Iterator[Path]:
    """Yield the candidate cache directories, in numba's order of preference."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "btb-suite")
    yield Path(__file__).with_name("__pycache__")
    import platformdirs

    yield platformdirs.user_cache_path("btb-suite") / "kernels"


def _find_writable_directory() -> Path | None:
    for directory in _list_directories():
        with contextlib.suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            if os.access(directory, os.W_OK):
                return directory
    return None


def _load_entry(cache_file: Any, name: str) -> Any:
    """Return the cached `CompileResult`, or None if it is missing or damaged."""
    try:
        checksum, payload = cache_file.load(name)
        if checksum != _compute_checksum(name, payload):
            return None
        with global_compiler_lock:
            return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))
    except Exception:  # unpickling a damaged file can raise any exception
        return None


def _save_entry(cache_file: Any, name: str, result: Any) -> None:
    if result.library.has_dynamic_globals:  # the code contains addresses of this process
        return
    with global_compiler_lock:
        payload = serialize.dumps(result._reduce())
    with contextlib.suppress(OSError):
        cache_file.flush()  # `save` reads the index, which may be damaged
        cache_file.save(name, (_compute_checksum(name, payload), payload))


def _compute_checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


@contextlib.contextmanager
def _try_to_lock(path: Path) -> Iterator[None]:
    """Hold a file lock if possible. Writes are atomic, so the lock only avoids duplicate work."""
    import filelock  # only on a cache miss: the import is slow

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(filelock.FileLock(path, timeout=_LOCK_TIMEOUT))
        yield

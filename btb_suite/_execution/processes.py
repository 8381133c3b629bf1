"""Starting worker processes.

Importing btb-suite and loading its kernels takes seconds. On Linux one fork server does that once,
and forks a new worker for each pool in milliseconds. It never runs user code, so every worker
starts from the same state. Elsewhere fork is unavailable or unsafe, and workers are spawned.
"""

import atexit
import contextlib
import importlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from btb_suite._execution.single_run import RunSettings, load_kernels
from btb_suite._execution.worker import serve_batches, serve_standard_streams
from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.functions import resolve_function
from btb_suite._recording.record import RunKey

_HAS_FORK_SERVER = sys.platform == "linux"
_MAX_MESSAGE_BYTES = 65_536
# Importing these starts no thread and seeds no private generator, which forks would share.
_FORK_SAFE_LIBRARIES = "numpy", "scipy", "pandas", "sklearn", "cma"
# The rounding of a linear algebra library's sums depends on its thread count.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def get_worker_environment() -> dict[str, str]:
    """Return this process's environment, with the settings that make workers deterministic."""
    return {**os.environ, "PYTHONHASHSEED": "0", **dict.fromkeys(_THREAD_VARIABLES, "1")}


def get_module_path() -> list[str]:
    """Return `sys.path` with absolute entries, for a process in another working directory."""
    return [str(Path(entry).absolute()) for entry in sys.path]


def _spawn_python(entry_point: Any, **options: Any) -> subprocess.Popen[bytes]:
    code = (
        "import sys; sys.path[:] = sys.argv[1:]; "
        f"from {entry_point.__module__} import {entry_point.__name__} as main; main()"
    )
    return subprocess.Popen(
        [sys.executable, "-c", code, *get_module_path()],
        env=get_worker_environment(),
        start_new_session=True,
        **options,
    )


def _serve_fork_requests() -> None:
    """The fork server's program. Its stdin is the control socket."""
    control = socket.socket(fileno=os.dup(0))
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_descriptor, 0)
    function, key = resolve_function("F1"), RunKey("", "", 2, 1, 1)
    with contextlib.suppress(Exception):  # a worker will report it
        Evaluator(function.create_instance(key.instance, key.dimension))
    has_python_kernels = False
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, _MAX_MESSAGE_BYTES, 3)
        if not request:
            return
        command, argument = pickle.loads(request)
        if command == "wait":
            control.send(pickle.dumps(os.waitstatus_to_exitcode(os.waitpid(argument, 0)[1])))
            continue
        sys.path[:], library_modules = argument  # the caller's path may have changed
        importlib.invalidate_caches()
        with contextlib.suppress(Exception):
            if library_modules is not None and not has_python_kernels:
                load_kernels(RunSettings(function, 2, 0.0, 0, None, allow_oracle=False), key)
                has_python_kernels = True
            for name in library_modules or ():
                importlib.import_module(name)
        pid = os.fork()
        if pid == 0:
            control.close()
            _run_forked_worker(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        control.send(pickle.dumps(pid))


def _run_forked_worker(input_descriptor: int, output_descriptor: int, stderr: int) -> NoReturn:
    try:
        os.setsid()
        os.dup2(stderr, 2)
        os.close(stderr)
        os.set_inheritable(input_descriptor, False)
        os.set_inheritable(output_descriptor, False)
        serve_batches(input_descriptor, output_descriptor)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class _ForkServer:
    """The supervisor's connection to a fork server."""

    def __init__(self) -> None:
        self.control, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with server_socket:
            self.process = _spawn_python(
                _serve_fork_requests, stdin=server_socket, stdout=subprocess.DEVNULL
            )
        self.lock = threading.Lock()
        self.is_forking = False

    def send_request(self, command: str, argument: object, descriptors: Sequence[int] = ()) -> int:
        """Return the server's reply. Raise `OSError` or `EOFError` if it has ended."""
        with self.lock:
            self.is_forking = command == "fork"
            try:
                socket.send_fds(self.control, [pickle.dumps((command, argument))], descriptors)
                return pickle.loads(self.control.recv(_MAX_MESSAGE_BYTES))
            except BaseException:
                self.process.kill()  # after Ctrl-C, the next request would receive this reply
                self.process.wait()
                raise
            finally:
                self.is_forking = False

    def close(self) -> None:
        """End the server. Its workers continue."""
        self.process.kill()
        self.process.wait()
        with self.lock:
            self.control.close()


_server: _ForkServer | None = None
_server_lock = threading.Lock()


def start_fork_server() -> _ForkServer | None:
    """Start the fork server unless it is running, without waiting for its imports."""
    global _server
    with _server_lock:
        if _server is not None and _server.process.poll() is not None:
            _server.close()
            _server = None
        if _server is None and _HAS_FORK_SERVER:
            _server = _ForkServer()
        return _server


def cancel_fork_request() -> None:
    """End the fork server if a thread is waiting for it, as during a first compilation."""
    if _server is not None and _server.is_forking:
        _server.close()


class WorkerProcess:
    """A worker's process and pipes.

    Args:
        library_modules: The modules that are worth importing in advance, or None if the worker
            is started for a bundled optimiser.
    """

    input_file: IO[bytes]
    output_file: IO[bytes]

    def __init__(self, library_modules: Sequence[str] | None) -> None:
        self._server = start_fork_server()
        if self._server is None:
            pipe = subprocess.PIPE
            self._child = _spawn_python(serve_standard_streams, stdin=pipe, stdout=pipe)
            assert self._child.stdin and self._child.stdout
            self.input_file, self.output_file = self._child.stdin, self._child.stdout
            self._pid = self._child.pid
            return
        if library_modules is not None:
            library_modules = [
                name for name in library_modules if name.partition(".")[0] in _FORK_SAFE_LIBRARIES
            ]
        (worker_input, own_output), (own_input, worker_output) = os.pipe(), os.pipe()
        self.input_file, self.output_file = os.fdopen(own_output, "wb"), os.fdopen(own_input, "rb")
        try:
            descriptors = worker_input, worker_output, 2
            argument = get_module_path(), library_modules
            self._pid = self._server.send_request("fork", argument, descriptors)
        except BaseException:
            self._close_pipes()
            raise
        finally:
            os.close(worker_input)
            os.close(worker_output)

    def kill(self) -> None:
        """Kill the process, and any that the optimiser started. Do not call it after `wait`."""
        if self._server is None:
            self._child.kill()
        else:
            with contextlib.suppress(OSError):
                os.kill(self._pid, signal.SIGKILL)
        if hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)

    def wait(self) -> int | None:
        """Close the pipes and return the exit code: negative for a signal, None if unknown."""
        self._close_pipes()
        if self._server is None:
            return self._child.wait()
        try:
            return self._server.send_request("wait", self._pid)
        except OSError, EOFError:
            return None

    def _close_pipes(self) -> None:
        for pipe in self.input_file, self.output_file:
            with contextlib.suppress(OSError):
                pipe.close()


def _close_server() -> None:
    if _server is not None:
        _server.close()


def _forget_inherited_server() -> None:
    global _server, _server_lock
    if _server is not None:
        _server.control.close()
        _server.process.returncode = 0  # it is the parent's child, so this process cannot wait
    _server, _server_lock = None, threading.Lock()


atexit.register(_close_server)
if _HAS_FORK_SERVER:
    os.register_at_fork(after_in_child=_forget_inherited_server)

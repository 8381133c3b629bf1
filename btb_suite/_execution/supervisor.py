"""Supervision of worker processes, so that a crash or a timeout costs one run.

A task on any executor, whether a local thread or a Dask worker, supervises such a process. Timeouts
and crashes are therefore handled identically everywhere, and runs never share the global random
generators. A multiprocessing pool cannot replace this: a Dask worker may not start one, and it does
not report which run a crash interrupted.
"""

import atexit
import copy
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from btb_suite._execution.processes import WorkerProcess, get_worker_environment
from btb_suite._execution.single_run import RunResult, create_execution_error, create_failure
from btb_suite._execution.worker import Batch, ProcessContext

_IDLE_TIMEOUT_SECONDS = 30
# SIGHUP, SIGKILL and SIGTERM usually come from a job scheduler or an administrator.
_EXTERNAL_EXIT_CODES = -1, -9, -15


class _WorkerLostError(Exception):
    """The worker process has ended."""


class _Worker:
    def __init__(self, batch: Batch) -> None:
        self.pool_id = batch.pool_id
        self.is_idle = self.has_timed_out = self._is_closed = False
        self._timer: threading.Timer | None = None
        context = ProcessContext(str(Path.cwd()), get_worker_environment(), sys.argv, sys.path)
        self._process = WorkerProcess(batch.library_modules)
        self._unsent_messages: list[object] = [context]
        self._algorithm_payload: bytes | None = None

    def start_batch(self, batch: Batch) -> None:
        """Send `batch`, and wait until its first run starts."""
        if batch.algorithm_payload == self._algorithm_payload:  # it may hold a large model
            batch = copy.replace(batch, algorithm_payload=None)
        else:
            self._algorithm_payload = batch.algorithm_payload
        messages, self._unsent_messages = [*self._unsent_messages, batch], []
        try:
            for message in messages:
                pickle.dump(message, self._process.input_file)
            self._process.input_file.flush()
        except OSError as error:
            raise _WorkerLostError from error
        self.receive_reply(None)

    def receive_reply(self, timeout: float | None) -> Any:
        """Return the next reply, or raise it if it is an exception."""
        self.set_timer(timeout, self._handle_timeout)
        try:
            reply = pickle.load(self._process.output_file)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise _WorkerLostError from error
        finally:
            if (timer := self._timer) is not None:
                self.set_timer(None)
                timer.join()  # if it has just expired, it must not kill the next run instead
        if isinstance(reply, Exception):
            raise reply
        return reply

    def set_timer(self, seconds: float | None, callback: Any = None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None if seconds is None else threading.Timer(seconds, callback)
        if self._timer is not None:
            self._timer.daemon = True
            self._timer.start()

    def _handle_timeout(self) -> None:
        self.has_timed_out = True
        self.kill()

    def kill(self) -> None:
        with _lock:
            if not self._is_closed:  # after `close`, another process can have the same id
                self._process.kill()

    def close(self) -> int | None:
        """End the process and return its exit code."""
        self.set_timer(None)
        with _lock:
            self.kill()
            self._is_closed = True
            _workers.discard(self)
        return self._process.wait()


_lock = threading.RLock()
_workers: set[_Worker] = set()
_closed_pool_ids: set[str] = set()


def _check_pool_is_open(pool_id: str) -> None:
    if pool_id in _closed_pool_ids:
        raise create_execution_error("the worker processes were terminated")


def _acquire_worker(batch: Batch) -> _Worker:
    with _lock:
        _check_pool_is_open(batch.pool_id)
        for worker in _workers:
            if worker.is_idle and worker.pool_id == batch.pool_id:
                worker.is_idle = False
                worker.set_timer(None)
                return worker
    try:
        worker = _Worker(batch)
    except (OSError, EOFError) as error:
        raise create_execution_error(f"a worker process could not start: {error}") from error
    with _lock:
        _workers.add(worker)
        if batch.pool_id in _closed_pool_ids:
            worker.kill()
    return worker


def _release_worker(worker: _Worker) -> None:
    """Keep `worker` for a further batch. A remote one is never told that the pool has closed."""

    def close_if_idle() -> None:
        with _lock:
            was_idle, worker.is_idle = worker.is_idle, False
        if was_idle:
            worker.close()

    with _lock:
        if not (worker.has_timed_out or worker.pool_id in _closed_pool_ids):
            worker.is_idle = True
            worker.set_timer(_IDLE_TIMEOUT_SECONDS, close_if_idle)
            return
    worker.close()


def terminate_workers(pool_id: str | None = None) -> None:
    """End this process's workers of one pool, or of all pools. Unfinished runs are discarded."""
    with _lock:
        workers = [worker for worker in _workers if pool_id in (None, worker.pool_id)]
        _closed_pool_ids.update([pool_id] if pool_id else (worker.pool_id for worker in workers))
        idle_workers = [worker for worker in workers if worker.is_idle]
        for worker in workers:
            worker.is_idle = False
            worker.kill()  # the thread that uses a busy worker closes it
    for worker in idle_workers:
        worker.close()


def _describe_exit_code(exit_code: int | None) -> str:
    if exit_code is None:
        return "unknown exit status"
    if exit_code < 0:
        return f"signal {-exit_code}, {signal.strsignal(-exit_code)}"
    return f"exit status {exit_code}"


def run_batch(batch: Batch, deliver: Callable[[RunResult], None] | None = None) -> list[RunResult]:
    """Execute `batch`. Pass each result to `deliver` as it arrives, or else return them all."""
    results: list[RunResult] = []
    deliver = deliver or results.append
    index, retried_index = 0, None
    while index < len(batch.keys):
        worker, has_started = _acquire_worker(batch), False
        try:
            worker.start_batch(copy.replace(batch, keys=batch.keys[index:]))
            has_started = True
            while index < len(batch.keys) and not worker.has_timed_out:
                deliver(worker.receive_reply(batch.timeout))
                index += 1
        except _WorkerLostError:
            exit_code = worker.close()
            _check_pool_is_open(batch.pool_id)
            may_be_external = exit_code in _EXTERNAL_EXIT_CODES or not has_started
            if worker.has_timed_out:
                cause = f"the run exceeded timeout={batch.timeout:g} s"
            elif may_be_external and retried_index != index:
                retried_index = index
                continue
            else:
                cause = f"the worker process died ({_describe_exit_code(exit_code)})"
            if not has_started:
                raise create_execution_error(f"{cause} before it started a run") from None
            deliver(create_failure(batch.settings, batch.keys[index], cause))
            index += 1
        except BaseException:
            worker.close()
            raise
        else:
            _release_worker(worker)
    return results


def _forget_inherited_workers() -> None:
    global _lock
    _lock = threading.RLock()
    _workers.clear()


atexit.register(terminate_workers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_inherited_workers)

"""The end of a logged run: interruption, and finalisation at process exit.

ioh and COCO have no call that reports whether a run finished, so the loggers infer it here.
"""

import atexit
import contextlib
import copy
import gc
import itertools
import math
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType

from btb_suite._recording.record import RunRecord

_WORKER_LOOPS = {"multiprocessing.pool.worker", "concurrent.futures.process._process_worker"}
# What a worker loop calls between tasks.
_QUEUE_FUNCTION_PREFIXES = (
    "multiprocessing.queues.",
    "multiprocessing.util.",
    "concurrent.futures.process._sendback_result",
)
_FIRST_SEEN = "_btb_first_seen"
_sequence_numbers = itertools.count()


class _ProcessState:
    """Per-process state. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.finalizers: dict[Callable[[], object], None] = {}  # an ordered set
        self.write_lock = threading.RLock()
        self.write_depth = 0
        self.is_termination_pending = False
        self.was_busy_at_signal = False
        self.is_terminating = False
        self.has_exit_hooks = False


_state = _ProcessState()


class InterruptionMonitor:
    """Detects whether an exception or SIGTERM ended a run. Create it when the run starts."""

    def __init__(self) -> None:
        # Exceptions have no weak references, a strong one would keep their frames alive, and an id
        # can be reused. An exception that predates this run is therefore stamped instead.
        self._sequence_number = next(_sequence_numbers)
        self._has_seen_unwinding = False
        for exception in _get_current_exceptions():
            vars(exception).setdefault(_FIRST_SEEN, self._sequence_number)

    def check_unwinding(self, frame: FrameType | None) -> None:
        """Mark the run as interrupted if an exception is now unwinding `frame`.

        Call this from a finaliser that the unwinding may have triggered. Python hides the exception
        there, but its traceback already refers to the frame's current instruction.
        """
        self._has_seen_unwinding |= frame is not None and any(
            isinstance(referrer, TracebackType) and referrer.tb_lasti == frame.f_lasti
            for referrer in gc.get_referrers(frame)
        )

    def get_cause(self) -> str | None:
        """Return the name of the exception or signal that ends the run, or None if it finished."""
        if _state.is_terminating and _state.was_busy_at_signal:
            return "SIGTERM"
        for exception in _get_current_exceptions():
            is_exit = isinstance(exception, GeneratorExit | StopIteration) or (
                isinstance(exception, SystemExit) and not exception.code
            )
            is_new = vars(exception).get(_FIRST_SEEN, math.inf) > self._sequence_number
            if is_new and not is_exit:
                return type(exception).__name__
        return "an exception" if self._has_seen_unwinding else None

    def mark_record(self, record: RunRecord) -> RunRecord:
        """Return `record`, with `failure` and `is_interrupted` set if the run was interrupted."""
        if (cause := self.get_cause()) is None:
            return record
        failure = f"interrupted by {cause}"
        metrics = record.metrics | {"is_interrupted": True}
        return copy.replace(record, metrics=metrics, failure=failure)


def _get_current_exceptions() -> list[BaseException]:
    """Return the exception being handled and the last uncaught one, where they exist."""
    exceptions = sys.exception(), getattr(sys, "last_exc", None)
    return [exception for exception in exceptions if exception is not None]


def register_finalizer(
    owner: object, callback: Callable[[], object]
) -> weakref.finalize[[], object]:
    """Call `callback` once: when `owner` is collected, the process exits or a pool terminates it.

    Calling the returned object runs `callback` at once. A forked child never runs it.
    """
    state = _state

    def run_callback() -> None:
        del state.finalizers[finalizer]
        if state is _state:
            with defer_termination():
                callback()

    finalizer = weakref.finalize(owner, run_callback)
    finalizer.atexit = False
    state.finalizers[finalizer] = None
    if not state.has_exit_hooks:
        state.has_exit_hooks = True
        _install_exit_hooks()
    return finalizer


def _install_exit_hooks() -> None:
    atexit.register(_run_finalizers)  # multiprocessing clears the parent's hooks in a forked child
    if (
        multiprocessing.parent_process() is not None
        and os.name == "posix"
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    ):
        # Leaving `with multiprocessing.Pool()` sends SIGTERM to the workers.
        from btb_suite._jit.signals import install_sigterm_handler  # imports numba

        install_sigterm_handler(_handle_termination)


def _run_finalizers() -> None:
    with defer_termination():
        for finalizer in list(_state.finalizers):
            try:
                finalizer()
            except Exception:  # the remaining runs must still be written
                traceback.print_exc()


def _handle_termination(signal_number: int, frame: FrameType | None) -> None:
    with defer_termination():
        _state.was_busy_at_signal = not _is_worker_idle(frame)
        _state.is_termination_pending = True


def _is_worker_idle(frame: FrameType | None) -> bool:
    """Return whether the process is between a pool's tasks, or has returned from its target.

    A terminated pool also sends its workers a sentinel, so the signal can arrive as they exit.
    """
    callee = ""
    while frame is not None:
        name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        if name in _WORKER_LOOPS:
            return not callee or callee.startswith(_QUEUE_FUNCTION_PREFIXES)
        if name == "multiprocessing.process._bootstrap":
            return not callee.endswith(".run")
        if name == "multiprocessing.popen_fork._launch":  # the frames beyond are the parent's
            break
        callee, frame = name, frame.f_back
    return True


def _terminate_process() -> None:
    _state.is_termination_pending = False
    try:
        gc.collect()  # runs that only a reference cycle keeps alive ended before the signal
        _state.is_terminating = True
        _run_finalizers()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


@contextlib.contextmanager
def defer_termination() -> Iterator[None]:
    """Run a block that writes logs, undisturbed by other writes and by a pool's SIGTERM.

    Other threads wait. The garbage collector is paused, since it could finalise another run.
    """
    state = _state
    with state.write_lock:
        was_collecting = gc.isenabled()
        gc.disable()
        state.write_depth += 1
        try:
            yield
        finally:
            state.write_depth -= 1
            if was_collecting:
                gc.enable()
            if state.is_termination_pending and not state.write_depth:
                _terminate_process()


def _reset_state() -> None:
    global _state
    if _state.write_depth:  # another thread of the parent was writing
        gc.enable()
    _state = _ProcessState()


if hasattr(os, "register_at_fork"):  # absent on Windows
    os.register_at_fork(after_in_child=_reset_state)

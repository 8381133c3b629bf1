"""Ending a run whose optimiser catches `RunTerminated`, or receives it in another thread."""

import contextlib
import signal
import sys
import threading
import time
from types import CodeType, FrameType
from typing import Any, NoReturn

from btb_suite._recording.evaluator import RunTerminated

_MAX_IGNORED_TERMINATIONS = 2
_THREAD_GRACE_SECONDS = 0.5
_MONITORING_TOOL = 4  # Python reserves 0, 1, 2 and 5
_INTERRUPT_SIGNAL = getattr(signal, "SIGURG", None)  # ignored by default; Windows has none

_aborted_frames: set[FrameType] = set()


class ThreadRunTerminated(RunTerminated, Exception):
    """`RunTerminated` for another thread: a thread pool forwards only an `Exception`."""


def _abort_loop(code: CodeType, source_offset: int, target_offset: int) -> None:
    if target_offset < source_offset and sys._getframe(1) in _aborted_frames:
        raise RunTerminated


class Terminator:
    """A context around one run, whose `terminate_run` the problem calls once the run is over.

    Attributes:
        has_terminated: Whether `terminate_run` has been called.
    """

    def __init__(self) -> None:
        self.has_terminated = False
        self._call_count = 0
        self._thread = threading.current_thread()
        self._frames: set[FrameType] = set()
        self._has_other_thread = False
        self._is_finished = False
        self._exit_lock = threading.Lock()

    def __enter__(self) -> None:
        self._caller_frame: FrameType | None = sys._getframe(1)
        self._previous_handler: Any = None
        if _INTERRUPT_SIGNAL and self._thread is threading.main_thread():
            self._previous_handler = signal.signal(_INTERRUPT_SIGNAL, self._handle_interrupt)

    def __exit__(self, *_: object) -> None:
        with self._exit_lock:
            self._is_finished = True
        if _INTERRUPT_SIGNAL and self._previous_handler is not None:
            signal.signal(_INTERRUPT_SIGNAL, self._previous_handler)
        for frame in list(self._frames):
            _aborted_frames.discard(frame)
            sys.monitoring.set_local_events(_MONITORING_TOOL, frame.f_code, 0)
        self._frames.clear()
        self._caller_frame = None

    def terminate_run(self) -> NoReturn:
        """Raise `RunTerminated`. If that has been ignored before, abort the calling loops too."""
        self.has_terminated = True
        self._call_count += 1
        if self._call_count > _MAX_IGNORED_TERMINATIONS:
            self._abort_loops(sys._getframe())
        if threading.current_thread() is self._thread:
            raise RunTerminated
        if not self._has_other_thread and self._previous_handler is not None:
            self._has_other_thread = True
            threading.Thread(target=self._interrupt_run_thread, daemon=True).start()
        raise ThreadRunTerminated

    def _abort_loops(self, frame: FrameType | None) -> None:
        """Raise `RunTerminated` at each backward jump of `frame` and its callers.

        The jump of a loop is outside any `try` in its body, so a bare `except:` cannot catch it.
        """
        monitoring = sys.monitoring
        with contextlib.suppress(ValueError):  # it is in use since an earlier run
            monitoring.use_tool_id(_MONITORING_TOOL, "btb-suite")
        monitoring.register_callback(_MONITORING_TOOL, monitoring.events.JUMP, _abort_loop)
        while frame is not None and frame is not self._caller_frame:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            # A thread pool's own loop must continue, and so must the code that ends the run.
            if package not in ("btb_suite", "threading", "concurrent", "multiprocessing"):
                self._frames.add(frame)
                _aborted_frames.add(frame)
                monitoring.set_local_events(_MONITORING_TOOL, frame.f_code, monitoring.events.JUMP)
            frame = frame.f_back

    def _interrupt_run_thread(self) -> None:
        """End the run's thread, which may loop or wait for a result that will never arrive.

        A signal is the last resort, because its handler can raise inside any code.
        """
        assert _INTERRUPT_SIGNAL and self._thread.ident
        time.sleep(_THREAD_GRACE_SECONDS)
        with self._exit_lock:
            if not self._is_finished:
                self._abort_loops(sys._current_frames().get(self._thread.ident))
        time.sleep(_THREAD_GRACE_SECONDS)
        while not self._is_finished:
            signal.pthread_kill(self._thread.ident, _INTERRUPT_SIGNAL)
            time.sleep(_THREAD_GRACE_SECONDS)

    def _handle_interrupt(self, signal_number: int, frame: FrameType | None) -> None:
        is_exiting = frame is not None and frame.f_code is Terminator.__exit__.__code__
        if self._has_other_thread and not (is_exiting or self._is_finished):
            self.terminate_run()

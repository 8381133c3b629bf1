"""A SIGTERM handler that cannot keep its process alive.

A Python handler runs only between bytecodes. A process that is stuck in native code, or that gets
the signal just before a blocking call, would never run it, and `Pool.terminate()` would hang.
"""

import ctypes
import signal
from collections.abc import Callable
from types import FrameType

from numba import types

from btb_suite._jit.kernel import compile_callback

TIMEOUT_SECONDS = 10

_SIGTERM, _SIGALRM = int(signal.SIGTERM), int(signal.SIGALRM)
# All three are async-signal-safe.
_set_handler = types.ExternalFunction("PyOS_setsig", types.intp(types.intc, types.intp))
_schedule_sigalrm = types.ExternalFunction("alarm", types.uintc(types.uintc))
_schedule_python_handler = types.ExternalFunction("PyErr_SetInterruptEx", types.intc(types.intc))


def _handle_sigterm(signal_number: int) -> None:
    _set_handler(_SIGALRM, 0)  # SIG_DFL, which ends the process
    _schedule_sigalrm(TIMEOUT_SECONDS)
    _schedule_python_handler(_SIGTERM)


def install_sigterm_handler(handler: Callable[[int, FrameType | None], None]) -> None:
    """Call `handler` on SIGTERM, and end the process `TIMEOUT_SECONDS` later at the latest.

    A later call of `signal.signal` replaces both effects. This requires POSIX and the main thread.
    """
    address = compile_callback(_handle_sigterm)
    signal.signal(signal.SIGTERM, handler)
    ctypes.pythonapi.PyOS_setsig(_SIGTERM, ctypes.c_void_p(address))

"""The program of a worker process, which receives batches and sends each run's result."""

import contextlib
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from btb_suite._execution.single_run import (
    ExecutionError,
    RunResult,
    RunSettings,
    create_execution_error,
    execute_run,
    format_exception_line,
    load_kernels,
)
from btb_suite._execution.user_code.calling import OptimiserCaller
from btb_suite._execution.user_code.inspection import InspectedAlgorithm
from btb_suite._execution.user_code.pickling import unpickle_user_code
from btb_suite._recording.record import RunKey
from btb_suite._validation import InputError


@dataclass(frozen=True)
class Batch:
    """Runs of one cell for one worker.

    Attributes:
        pool_id: A worker serves one pool only, so no state survives from an earlier experiment.
        module_path: The caller's `sys.path`.
        algorithm_payload: The pickled algorithm, or None if it is that of the previous batch.
        probe_payload: The pickled probe, if there is one.
        library_modules: The libraries that the optimiser uses, or None for a bundled optimiser.
        settings: The cell's settings.
        keys: The runs.
        timeout: The limit in seconds for each run.
        replay_length: As for `execute_run`.
    """

    pool_id: str
    module_path: list[str]
    algorithm_payload: bytes | None
    probe_payload: bytes | None
    library_modules: tuple[str, ...] | None
    settings: RunSettings
    keys: Sequence[RunKey]
    timeout: float | None
    replay_length: int | None


@dataclass(frozen=True)
class ProcessContext:
    """The state of the supervising process that a worker adopts when it starts."""

    directory: str
    environment: dict[str, str]
    argv: list[str]
    module_path: list[str]


def serve_standard_streams() -> NoReturn:
    """Serve on stdin and stdout, after moving them out of the optimiser's reach."""
    serve_batches(os.dup(0), os.dup(1))


def serve_batches(input_descriptor: int, output_descriptor: int) -> NoReturn:
    """Execute batches until the supervisor closes the input.

    The replies to a batch are None when its first run starts, then a `RunResult` for each run.
    An exception replaces the remaining replies.
    """
    input_file, output_file = os.fdopen(input_descriptor, "rb"), os.fdopen(output_descriptor, "wb")
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_descriptor, 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # an optimiser's child must not keep the pipe open
        os.register_at_fork(after_in_child=lambda: os.dup2(null_descriptor, output_descriptor))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor handles Ctrl-C

    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive_messages, args=(input_file, messages), daemon=True).start()
    context: ProcessContext = messages.get()
    os.chdir(context.directory)
    os.environ.clear()
    os.environ.update(context.environment)
    sys.argv, sys.path[:] = context.argv, context.module_path
    importlib.invalidate_caches()
    while True:
        try:
            batch: Batch = messages.get()
            sys.path.extend(entry for entry in batch.module_path if entry not in sys.path)
            # Only the latest algorithm is kept: cloudpickle reuses a class, and binds its methods
            # to the globals of the latest load.
            if batch.algorithm_payload is not None:
                caller = InspectedAlgorithm.from_payload(batch.algorithm_payload).create_caller()
            for reply in _execute_batch(batch, caller):
                _send_reply(reply, output_file)
        except (InputError, ExecutionError) as error:
            _send_reply(error, output_file)
        except Exception as error:
            cause = f"a worker cannot load the plan: {format_exception_line(error)}"
            _send_reply(create_execution_error(cause), output_file)


def _execute_batch(batch: Batch, caller: OptimiserCaller) -> Iterator[RunResult | None]:
    probe = None if batch.probe_payload is None else unpickle_user_code(batch.probe_payload)[0]
    if batch.timeout is not None:  # compilation must not count towards a run's timeout
        load_kernels(batch.settings, batch.keys[0], caller)
    with caller.enter_scope():
        yield None
        for key in batch.keys:
            yield execute_run(caller, batch.settings, key, probe, batch.replay_length)


def _send_reply(reply: object, output_file: IO[bytes]) -> None:
    sys.stdout.flush()
    try:
        output_file.write(pickle.dumps(reply))
        output_file.flush()
    except BrokenPipeError:
        _exit_process_group()


def _receive_messages(input_file: IO[bytes], messages: queue.SimpleQueue[Any]) -> None:
    """Queue messages until the supervisor has gone, then end this process, even within a run."""
    try:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(input_file))
    finally:
        _exit_process_group()


def _exit_process_group() -> NoReturn:
    if hasattr(os, "killpg") and os.getpgid(0) == os.getpid():
        os.killpg(0, signal.SIGKILL)  # includes the processes that the optimiser started
    os._exit(0)

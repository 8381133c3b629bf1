"""One run, from its key to its record."""

import contextlib
import functools
import hashlib
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from btb_suite._execution.user_code.calling import OptimiserCaller, OptimiserError
from btb_suite._execution.user_code.dependencies import DependencyMonitor, find_library_versions
from btb_suite._execution.user_code.inspection import InspectedAlgorithm, inspect_algorithm
from btb_suite._execution.user_code.thread_limits import limit_thread_pools
from btb_suite._recording.evaluator import Evaluator, Samples
from btb_suite._recording.functions import BenchmarkFunction
from btb_suite._recording.record import RunKey, RunRecord, Trace
from btb_suite._validation import InputError
from btb_suite.optimisers._spec import Spec, resolve_algorithm

# Reduces a run's samples to metrics and arrays in the worker, so that the samples are not sent.
type Probe = Callable[[Samples], Mapping[str, Any]]

_MAX_HEADLINE_LENGTH = 500


class ExecutionError(OSError):
    """Runs cannot continue, for a reason that is not the optimiser's."""


def create_execution_error(cause: str) -> ExecutionError:
    """Return an `ExecutionError` with `cause` and the remedy."""
    return ExecutionError(
        f"{cause}. No run was recorded as failed because of this. The runs completed so far are "
        "kept in the output directory, and the same command resumes"
    )


@dataclass(frozen=True)
class RunSettings:
    """What the runs of a cell share, other than user code. `seed` is the plan's."""

    function: BenchmarkFunction
    budget: int
    target: float
    seed: int
    side: float | None
    allow_oracle: bool


@dataclass(frozen=True, eq=False)
class CellTask:
    """The runs of one cell that remain to be executed."""

    algorithm: InspectedAlgorithm
    settings: RunSettings
    keys: Sequence[RunKey]
    probe: Probe | None = None


@dataclass(frozen=True)
class RunResult:
    """A run's record, with what the pool needs to know about its execution.

    Attributes:
        record: The record. That of a replay has only `evaluations`, `trace` and `last_x`.
        duration: The run's wall-clock time in seconds, or 0 if it failed.
        dependencies: The `files`, `libraries` and `processor` of a successful run of user code.
    """

    record: RunRecord
    duration: float = 0.0
    dependencies: dict[str, Any] | None = None


def derive_run_seed(seed: int, function: BenchmarkFunction, key: RunKey) -> int:
    """Return a run's seed, from 1 to 2^31 - 1, a range that every library accepts.

    It does not depend on the algorithm, so all algorithms are run with the same seeds.
    """
    text = f"{seed} {function.seed_key} {key.dimension} {key.instance}"
    digest = hashlib.sha256(text.encode()).digest()
    return 1 + (int.from_bytes(digest[:8], "big") + key.repeat) % (2**31 - 1)


def format_exception_line(error: BaseException) -> str:
    """Return the exception's type and message on one line."""
    line = " ".join(f"{type(error).__name__}: {error}".split())
    return line[:_MAX_HEADLINE_LENGTH].removesuffix(":")


def create_failure(settings: RunSettings, key: RunKey, cause: str | BaseException) -> RunResult:
    """Return the result of a run that failed with the message or exception `cause`."""
    if isinstance(cause, BaseException):
        cause = f"{format_exception_line(cause)}\n{''.join(traceback.format_exception(cause))}"
    metrics: dict[str, Any] = {
        "seed": derive_run_seed(settings.seed, settings.function, key),
        "budget": settings.budget,
    }
    if (function_class := settings.function.function_class) is not None:
        metrics["side"] = float(settings.side or function_class.side)
    return RunResult(
        RunRecord(key, metrics, failure=cause.encode(errors="backslashreplace").decode())
    )


@contextlib.contextmanager
def _report_internal_errors(key: RunKey) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise create_execution_error(
            f"btb-suite could not execute {key.algorithm} on {key.function}, dimension "
            f"{key.dimension}, instance {key.instance}: {format_exception_line(error)}"
        ) from error


@functools.cache
def _get_processor_name() -> str:
    return str(binding.get_host_cpu_name())


def execute_run(
    caller: OptimiserCaller,
    settings: RunSettings,
    key: RunKey,
    probe: Probe | None = None,
    replay_length: int | None = None,
) -> RunResult:
    """Execute one run, within `caller.enter_scope()`.

    An exception of the optimiser gives a failed record. Any other exception is raised.

    Args:
        caller: Calls the algorithm.
        settings: The settings of the run's cell.
        key: The run.
        probe: Computes further metrics and arrays from the run's samples.
        replay_length: If given, the run is a replay that ends after this many evaluations.
    """
    start_time = time.perf_counter()
    seed = derive_run_seed(settings.seed, settings.function, key)
    monitor = DependencyMonitor()
    with _report_internal_errors(key):
        instance = settings.function.create_instance(key.instance, key.dimension, settings.side)
        evaluator = Evaluator(
            instance, replay_length or settings.budget, settings.target, seed, probe is not None
        )
        try:
            caller.run(evaluator, seed, settings.budget, settings.allow_oracle, monitor)
        except OptimiserError as error:
            return create_failure(settings, key, error.__cause__ or error)
        if not evaluator.recorder.evaluations:
            return create_failure(
                settings, key, "the optimiser returned without calling the problem"
            )
        if replay_length is None:
            record = evaluator.create_record(key)
        else:
            record = _create_replay_record(evaluator, key)
        if probe is not None and record.failure is None:
            for name, value in probe(evaluator.get_samples()).items():
                (record.arrays if isinstance(value, np.ndarray) else record.metrics)[name] = value
    dependencies = None
    if record.failure is None and not caller.is_compiled:
        dependencies = {
            "files": monitor.files,
            "libraries": find_library_versions(monitor.library_names),
            "processor": _get_processor_name(),
        }
    return RunResult(record, time.perf_counter() - start_time, dependencies)


def _create_replay_record(evaluator: Evaluator, key: RunKey) -> RunRecord:
    recorder = evaluator.recorder
    arrays: dict[str, Trace | NDArray[np.float64]] = {
        "trace": recorder.get_trace(),
        "last_x": recorder.last_x[: recorder.n].copy(),
    }
    return RunRecord(key, {"evaluations": recorder.evaluations}, arrays)


def _evaluate_lower_bound(problem: Any) -> None:
    problem(problem.bounds.lb)
    problem([problem.bounds.lb])


def load_kernels(settings: RunSettings, key: RunKey, caller: OptimiserCaller | None = None) -> None:
    """Load or compile the kernels of a bundled optimiser's `caller`, or else those of user code."""
    if caller is None or not caller.is_compiled:
        caller = inspect_algorithm(resolve_algorithm(_evaluate_lower_bound)).create_caller()
    brief_settings = RunSettings(settings.function, 2, 0.0, 0, settings.side, allow_oracle=False)
    execute_run(caller, brief_settings, key)


def run_optimiser_once(
    optimiser: Spec, evaluator: Evaluator, seed: int, *, allow_oracle: bool = False
) -> None:
    """Run `optimiser` on `evaluator` in this process, seeded and isolated as in `btb.run`.

    An exception of the optimiser propagates.
    """
    caller = inspect_algorithm(resolve_algorithm(optimiser)).create_caller()
    try:
        with limit_thread_pools(), caller.enter_scope():
            caller.run(evaluator, seed, evaluator.budget, allow_oracle, DependencyMonitor())
    except OptimiserError as error:
        cause = error.__cause__ or error
    else:
        return
    raise cause

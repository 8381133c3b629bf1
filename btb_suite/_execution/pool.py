"""The distribution of runs over this process, local workers or any executor."""

import collections
import contextlib
import functools
import os
import queue
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Self

from btb_suite._execution.batching import split_tasks
from btb_suite._execution.cluster import SchedulerMonitor, close_client, connect_client
from btb_suite._execution.processes import cancel_fork_request, get_module_path, start_fork_server
from btb_suite._execution.single_run import (
    CellTask,
    ExecutionError,
    Probe,
    RunResult,
    create_execution_error,
    execute_run,
    format_exception_line,
)
from btb_suite._execution.supervisor import run_batch, terminate_workers
from btb_suite._execution.user_code.calling import is_compiled
from btb_suite._execution.user_code.inspection import InspectedAlgorithm, pickle_value
from btb_suite._execution.user_code.thread_limits import limit_thread_pools
from btb_suite._execution.worker import Batch
from btb_suite._recording.record import RunKey
from btb_suite._validation import InputError, check_float, check_integer, create_value_error

_REMOTE_WORKER_COUNT = 128  # assumed for an executor of unknown size
_POLL_SECONDS = 1
_MAX_CACHED_PAYLOADS = 4


@dataclass(frozen=True)
class ExecutionOptions:
    """Where runs are executed. No option affects a result.

    Attributes:
        workers: The number of worker processes. The default is one for each core.
        timeout: The seconds after which a run is ended and recorded as failed.
        scheduler: The address of a Dask scheduler.
        executor: Any `concurrent.futures` executor.
    """

    workers: int | None = None
    timeout: float | None = None
    scheduler: str | None = None
    executor: futures.Executor | None = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.executor is not None:
            raise InputError("scheduler and executor are mutually exclusive", "scheduler")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise create_value_error("executor", "a concurrent.futures executor", self.executor)
        if self.workers is not None:
            object.__setattr__(self, "workers", check_integer("workers", self.workers, 1, 100_000))
        if self.timeout is not None:
            object.__setattr__(self, "timeout", check_float("timeout", self.timeout, 1e-3, 1e8))

    @property
    def is_local(self) -> bool:
        """Whether the pool starts its own workers."""
        return self.scheduler is None and self.executor is None


@dataclass(frozen=True)
class Job:
    """Runs that one worker executes in order, and the callback that receives each result."""

    task: CellTask
    keys: Sequence[RunKey]
    handle_result: Callable[[RunResult], None]
    replay_length: int | None = None

    @property
    def probe(self) -> Probe | None:
        """The task's probe, which a replay does not need."""
        return self.task.probe if self.replay_length is None else None


class Pool:
    """A context in which any number of plans run on the same workers."""

    def __init__(self, options: ExecutionOptions) -> None:
        self._options = options
        self._id, self._exit_stack = uuid.uuid4().hex, contextlib.ExitStack()
        self._executor, self._scheduler_monitor = options.executor, None
        default_count = (os.process_cpu_count() or 1) if options.is_local else _REMOTE_WORKER_COUNT
        self._worker_count = options.workers or default_count
        self._queued_jobs: collections.deque[Job] = collections.deque()
        # Each entry holds a copy of the optimiser's state, and a sweep has many variants.
        self._get_caller = functools.lru_cache(1)(InspectedAlgorithm.create_caller)
        self._get_payload = functools.lru_cache(_MAX_CACHED_PAYLOADS)(
            InspectedAlgorithm.create_payload
        )
        self._pickle_probe = functools.lru_cache(1)(pickle_value)

    def __enter__(self) -> Self:
        options = self._options
        if options.scheduler is not None:
            client = connect_client(options.scheduler)
            self._exit_stack.callback(close_client, client)
            self._executor = client.get_executor(pure=False)
            self._worker_count = max(self._worker_count, sum(client.nthreads().values()))
        elif options.is_local:
            executor = futures.ThreadPoolExecutor(self._worker_count)
            self._executor = self._exit_stack.enter_context(executor)
            if options.workers != 1 or options.timeout:
                start_fork_server()
        if type(self._executor).__module__.startswith("distributed."):
            self._scheduler_monitor = SchedulerMonitor(self._executor._client)  # type: ignore[union-attr,assignment]
        self._exit_stack.callback(terminate_workers, self._id)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers."""
        self._exit_stack.close()

    def execute_tasks(
        self, tasks: Sequence[CellTask], handle_result: Callable[[CellTask, RunResult], None]
    ) -> None:
        """Execute every run of `tasks`, and every job that is queued meanwhile.

        `handle_result` is called in this thread, in the order in which runs complete.

        Raises:
            ExecutionError: A scheduler, an executor or btb-suite itself failed.
        """
        durations: dict[CellTask, float] = {}

        def handle_remote_result(task: CellTask, result: RunResult) -> None:
            durations[task] = result.duration
            handle_result(task, result)

        remote_tasks = [task for task in tasks if not self.runs_in_process(task)]
        for algorithm in dict.fromkeys(task.algorithm for task in remote_tasks):
            self._get_payload(algorithm)  # raises before any run starts
        self._run_on_executor(
            Job(task, keys, functools.partial(handle_remote_result, task))
            for task, keys in split_tasks(remote_tasks, durations, self._worker_count)
        )
        self._run_in_process(
            [
                Job(task, task.keys, functools.partial(handle_result, task))
                for task in tasks
                if self.runs_in_process(task)
            ]
        )

    def queue_job(self, job: Job) -> None:
        """From the handler of a result, add a job of the same task. It is the next to start."""
        self._queued_jobs.append(job)

    def run_replays(self, task: CellTask, keys: list[RunKey], length: int) -> list[RunResult]:
        """Return the result of the first `length` evaluations of each run in `keys`."""
        results: list[RunResult] = []
        job = Job(task, keys, results.append, length)
        if self.runs_in_process(task):
            self._run_in_process([job])
        else:
            self._run_on_executor(iter([job]))
        return results

    def runs_in_process(self, task: CellTask) -> bool:
        """Return whether `task` runs in the calling process, where a debugger can reach it."""
        options, function = self._options, task.settings.function
        can_run_here = options.is_local and options.timeout is None
        if not function.requires_caller_process:
            is_requested = options.workers == 1 and not task.algorithm.algorithm.requires_worker
            return can_run_here and is_requested
        if not can_run_here:
            raise InputError(
                f"{function.name} is registered with ioh in this process only, so it cannot "
                "be used with timeout, scheduler or executor",
                "functions",
            )
        return True

    def _take_job(self, jobs: Iterator[Job]) -> Job | None:
        return self._queued_jobs.popleft() if self._queued_jobs else next(jobs, None)

    def _run_in_process(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        remaining_jobs = iter(jobs)
        with limit_thread_pools():
            while job := self._take_job(remaining_jobs):
                caller, settings = self._get_caller(job.task.algorithm), job.task.settings
                with caller.enter_scope():
                    for key in job.keys:
                        result = execute_run(caller, settings, key, job.probe, job.replay_length)
                        job.handle_result(result)

    def _create_batch(self, job: Job, module_path: list[str]) -> Batch:
        task, algorithm = job.task, job.task.algorithm
        return Batch(
            self._id,
            module_path,
            self._get_payload(algorithm),
            None if job.probe is None else self._pickle_probe(job.probe),
            None if is_compiled(algorithm.algorithm) else algorithm.library_modules,
            task.settings,
            job.keys,
            self._options.timeout,
            job.replay_length,
        )

    def _run_on_executor(self, jobs: Iterator[Job]) -> None:
        module_path = get_module_path()
        # An event is a result that a local thread streams, or a finished future.
        events: queue.SimpleQueue[tuple[Job, Any]] = queue.SimpleQueue()
        pending_futures: set[futures.Future[list[RunResult]]] = set()
        max_pending_count = 2 * self._worker_count

        def submit_job(job: Job) -> None:
            def add_event(event: object) -> None:
                events.put((job, event))

            assert self._executor is not None
            batch = self._create_batch(job, module_path)
            with self._report_executor_errors():
                deliver = add_event if self._options.is_local else None
                future = self._executor.submit(run_batch, batch, deliver)
            pending_futures.add(future)
            future.add_done_callback(add_event)

        try:
            while True:
                while len(pending_futures) < max_pending_count and (job := self._take_job(jobs)):
                    submit_job(job)
                if not pending_futures:
                    return
                try:
                    job, event = events.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    self._check_scheduler()
                    continue
                if isinstance(event, RunResult):
                    job.handle_result(event)
                    continue
                pending_futures.remove(event)
                with self._report_executor_errors():
                    results = event.result()
                for result in results:
                    job.handle_result(result)
        except BaseException:
            for future in pending_futures:
                future.cancel()
            terminate_workers(self._id)
            cancel_fork_request()
            raise

    def _check_scheduler(self) -> None:
        if self._scheduler_monitor is not None:
            self._scheduler_monitor.check_connection()

    @contextlib.contextmanager
    def _report_executor_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError, ExecutionError:
            raise
        except Exception as error:
            self._check_scheduler()
            cause = f"the executor failed with {format_exception_line(error)}"
            raise create_execution_error(cause) from error

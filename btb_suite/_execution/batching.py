"""The division of a plan's runs into batches for workers."""

from collections.abc import Iterator, Mapping, Sequence

from btb_suite._execution.single_run import CellTask
from btb_suite._recording.record import RunKey

_BATCH_SECONDS = 0.25
_MAX_BATCH_SIZE = 1_000


def split_tasks(
    tasks: Sequence[CellTask], durations: Mapping[CellTask, float], worker_count: int
) -> Iterator[tuple[CellTask, Sequence[RunKey]]]:
    """Yield batches of about `_BATCH_SECONDS`, which shrink towards the end of the plan.

    `durations` has the seconds of each task's latest run, and may be updated between batches.
    """
    # Starting with one run of each algorithm compiles different kernels in parallel.
    first_tasks = {task.algorithm: task for task in reversed(tasks) if task.keys}
    for task in reversed(first_tasks.values()):
        yield task, task.keys[:1]
    remaining_count = sum(len(task.keys) for task in tasks) - len(first_tasks)
    for task in tasks:
        start = 1 if first_tasks.get(task.algorithm) is task else 0
        while start < len(task.keys):
            size = min(
                _BATCH_SECONDS / (durations.get(task) or _BATCH_SECONDS),
                remaining_count / (2 * worker_count),
                _MAX_BATCH_SIZE,
                start + 1,
            )
            keys = task.keys[start : start + max(1, int(size))]
            start, remaining_count = start + len(keys), remaining_count - len(keys)
            yield task, keys

"""One thread for linear algebra in the calling process, since rounding depends on the count."""

import contextlib
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

_active_stacks: list[contextlib.ExitStack] = []


@contextlib.contextmanager
def limit_thread_pools() -> Iterator[None]:
    """Limit the loaded BLAS and OpenMP libraries to one thread, and restore them on exit."""
    with contextlib.ExitStack() as stack:
        _active_stacks.append(stack)
        stack.callback(_active_stacks.remove, stack)
        extend_thread_limit()
        yield


def extend_thread_limit() -> None:
    """Within `limit_thread_pools`, also limit the libraries that have been loaded since entry."""
    if _active_stacks:
        _active_stacks[-1].enter_context(threadpool_limits(1))

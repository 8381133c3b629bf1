"""The connection to a Dask scheduler, and the detection of its loss."""

import contextlib
import logging
import time
from typing import Any

from btb_suite._execution.single_run import create_execution_error
from btb_suite._validation import InputError, import_extra

_PING_INTERVAL_SECONDS = 5
_PING_TIMEOUT_SECONDS = 15
_CLOSE_TIMEOUT_SECONDS = 2


def connect_client(address: str) -> Any:
    """Return a Dask client of the scheduler at `address`."""
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot connect to scheduler {address!r}: {error}", "scheduler") from None


def close_client(client: Any) -> None:
    """Close `client` without waiting for a scheduler that does not respond."""
    logger = logging.getLogger("distributed.client")  # it logs a cancelled reconnection as an error
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with contextlib.suppress(OSError):  # includes TimeoutError
            client.close(timeout=_CLOSE_TIMEOUT_SECONDS)
    finally:
        logger.disabled = was_disabled


class SchedulerMonitor:
    """Detects a lost scheduler, for which a Dask client would otherwise wait indefinitely."""

    def __init__(self, client: Any) -> None:
        self._client, self._address = client, client.scheduler.address
        self._last_ping_time = time.monotonic()

    def check_connection(self) -> None:
        """Raise `ExecutionError` if the scheduler has stopped or does not respond."""
        client = self._client
        is_connected = client.status == "running"
        if is_connected and time.monotonic() - self._last_ping_time > _PING_INTERVAL_SECONDS:
            try:
                client.sync(client.scheduler.echo, data=0, callback_timeout=_PING_TIMEOUT_SECONDS)
            except Exception:
                is_connected = False
            self._last_ping_time = time.monotonic()
        if not is_connected:
            raise create_execution_error(f"the Dask scheduler at {self._address} was lost")

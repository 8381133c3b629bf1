"""The comparison of a run with replays of it."""

from collections.abc import Sequence

import numpy as np

from btb_suite._recording.record import RunRecord

_MIN_REPLAY_LENGTH = 100
_MAX_REPLAY_LENGTH = 1_000


def choose_replay_length(record: RunRecord) -> int:
    """Return how many evaluations of `record` to replay: a quarter, within fixed limits."""
    evaluations = int(record.metrics["evaluations"])
    return min(max(evaluations // 4, _MIN_REPLAY_LENGTH), _MAX_REPLAY_LENGTH, evaluations)


def are_replays_equal(replays: Sequence[RunRecord]) -> bool:
    """Return whether the successful `replays` of one run have the same trace and last point."""
    contents = {
        (replay.arrays["trace"].tobytes(), replay.arrays["last_x"].tobytes()) for replay in replays
    }
    return len(contents) == 1


def matches_record(replay: RunRecord, record: RunRecord, replay_length: int) -> bool:
    """Return whether `replay` agrees with the first `replay_length` evaluations of `record`.

    A trace keeps only some improvements, but always its last one, so a replay's may have one more.
    """
    expected_count = min(replay_length, record.metrics["evaluations"])
    if replay.metrics["evaluations"] != expected_count:
        return False
    trace = record.arrays.get("noise_free_trace", record.arrays["trace"])
    expected, actual = trace[trace["evaluation"] <= replay_length], replay.arrays["trace"]
    is_complete = expected_count == record.metrics["evaluations"]
    max_extra_rows = 0 if is_complete else 1
    return len(actual) - len(expected) <= max_extra_rows and np.array_equal(
        actual[: len(expected)], expected
    )

import shutil
from pathlib import Path

import numpy as np
import pytest

import btb_suite as btb
from btb_suite._recording.evaluator import Evaluator
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.journal import Journal, read_journal

PATH = Path("runs.btb")
VERSION_1_PATH = Path(__file__).parents[1] / "stored/0.1.0/logs/runs.btb"
TWO_BASINS = btb.FunctionClass("twin é", [btb.Basin(-1, 10), btb.Basin(-2, 10)], noise=0.1)


@pytest.fixture
def records():
    evaluator = Evaluator(btb.landscape(TWO_BASINS, 1, 2))
    evaluator.evaluate_batch(np.random.default_rng(0).uniform(-50, 50, (100, 2)))
    key, journal = RunKey("mine", TWO_BASINS.name, 2, 1, 1), Journal(Path())
    finished = evaluator.create_record(key)
    failed = RunRecord(key._replace(repeat=2), {"best_f": np.inf}, failure="cause\ntraceback")
    for record in finished, failed:
        journal.append(record, TWO_BASINS)
    return finished, failed


def assert_journal_equals(records):
    for (actual, function_class), expected in zip(read_journal(PATH), records, strict=True):
        assert function_class == TWO_BASINS
        np.testing.assert_equal(vars(actual), vars(expected))


def test_records_round_trip(records):
    assert {"visits", "noise_free_trace"} <= records[0].arrays.keys()
    assert_journal_equals(records)


def test_changed_line_endings_and_byte_order_mark_are_accepted(records):
    PATH.write_bytes(b"\xef\xbb\xbf" + PATH.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert_journal_equals(records)


def test_killed_append_is_ignored(records):
    PATH.write_bytes(PATH.read_bytes() + b'{"algorithm": "mi')
    assert_journal_equals(records)


@pytest.mark.usefixtures("records")
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(b'"format": 2', b'"format": 3', "Upgrade"), (b'"metrics"', b"\0\0\0", "line 3")],
)
def test_newer_or_damaged_journal_is_rejected(old, new, cause):
    PATH.write_bytes(PATH.read_bytes().replace(old, new))
    with pytest.raises(btb.InputError, match=rf"runs\.btb.*{cause}"):
        list(read_journal(PATH))


def test_version_1_has_only_the_metrics_that_its_trace_determines():
    record, function_class = next(read_journal(VERSION_1_PATH))
    metrics = record.metrics
    assert (metrics["region"], metrics["jumps"], metrics["side"]) == (7, 5, function_class.side)
    trace = record.arrays["trace"]
    assert metrics["last_jump"] == trace["evaluation"][np.flatnonzero(trace["region"] != 7)[-1] + 1]
    assert 0 < metrics["aocc"] < 1
    assert not metrics.keys() & {"basins_visited", "first_hit", "budget", "seed"}


def test_version_1_truncated_within_a_line_gives_a_warning():
    shutil.copy(VERSION_1_PATH, PATH)
    run_count = len(list(read_journal(PATH)))
    PATH.write_bytes(PATH.read_bytes()[:-50])
    with pytest.warns(match=r"runs\.btb ends within"):
        assert len(list(read_journal(PATH))) == run_count - 1

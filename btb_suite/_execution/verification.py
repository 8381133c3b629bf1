"""Checks that all runs under one name come from the same algorithm, and that it is reproducible."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from btb_suite._execution.pool import ExecutionOptions, Job, Pool
from btb_suite._execution.replay import are_replays_equal, choose_replay_length, matches_record
from btb_suite._execution.single_run import CellTask, ExecutionError, RunResult
from btb_suite._execution.user_code.calling import is_compiled
from btb_suite._execution.user_code.fingerprint import (
    describe_changes,
    is_code_comparable,
    measure_dependencies,
)
from btb_suite._execution.user_code.inspection import InspectedAlgorithm
from btb_suite._recording.record import RunRecord
from btb_suite._validation import InputError


class RunVerifier:
    """Updates each algorithm's `definition` from its new runs, and replays the first of them.

    Args:
        pool: Executes the replays.
        save_definition: Receives an algorithm whose `definition` has changed.
    """

    def __init__(self, pool: Pool, save_definition: Callable[[InspectedAlgorithm], None]) -> None:
        self._pool, self._save_definition = pool, save_definition
        self._replayed_algorithms: set[InspectedAlgorithm] = set()
        self._latest_dependencies: dict[InspectedAlgorithm, dict[str, Any]] = {}

    def verify_run(self, task: CellTask, result: RunResult) -> None:
        """Call this before the run is stored. Raise `InputError` if a dependency has changed."""
        algorithm, record = task.algorithm, result.record
        if result.dependencies is None:
            return
        self._add_dependencies(algorithm, result.dependencies)
        if task.settings.allow_oracle and not algorithm.definition["allow_oracle"]:
            algorithm.definition["allow_oracle"] = True
            self._save_definition(algorithm)
        is_unchecked = algorithm.definition["is_reproducible"] is None
        if is_unchecked and algorithm not in self._replayed_algorithms:
            self._replayed_algorithms.add(algorithm)
            # Two replays in one process expose a generator that starts from a fixed state.
            handle_replay = functools.partial(self._handle_replay, task, record, [])
            length = choose_replay_length(record)
            self._pool.queue_job(Job(task, [record.key] * 2, handle_replay, length))

    def _add_dependencies(
        self, algorithm: InspectedAlgorithm, dependencies: dict[str, Any]
    ) -> None:
        if self._latest_dependencies.get(algorithm) == dependencies:
            return
        previous_definition = dict(algorithm.definition)
        if changes := algorithm.add_dependencies(dependencies):
            raise InputError(
                f"the runs of {algorithm.name!r} are not comparable: {'; '.join(changes)}. "
                "Restore it to resume, or use another output directory",
                "algorithms",
            )
        self._latest_dependencies[algorithm] = dependencies
        if algorithm.definition != previous_definition:
            self._save_definition(algorithm)

    def _handle_replay(
        self, task: CellTask, record: RunRecord, replays: list[RunRecord], result: RunResult
    ) -> None:
        if result.dependencies is None:  # the replay failed, so reproducibility stays unknown
            return
        self._add_dependencies(task.algorithm, result.dependencies)
        replays.append(result.record)
        if len(replays) < 2:
            return
        definition, length = task.algorithm.definition, choose_replay_length(record)
        definition["is_reproducible"] = (
            are_replays_equal(replays)
            and (matches_record(replays[0], record, length) or _has_several_processors(definition))
            and not self._depends_on_hash_seed(task, replays[0], length)
        )
        self._save_definition(task.algorithm)

    def _depends_on_hash_seed(self, task: CellTask, replay: RunRecord, length: int) -> bool:
        """Compare a `replay` in this process with one in a worker, whose hash seed is 0."""
        if not (
            sys.flags.hash_randomization
            and task.algorithm.traversal.uses_hashes
            and self._pool.runs_in_process(task)
        ):
            return False
        replays = [replay]
        # An optimiser that can only run in this process is left unchecked.
        with contextlib.suppress(InputError, ExecutionError), Pool(ExecutionOptions(2)) as pool:
            results = pool.run_replays(task, [replay.key], length)
            replays += [result.record for result in results if result.record.failure is None]
        if are_replays_equal(replays):
            return False
        warnings.warn(
            f"{task.algorithm.name!r} is not reproducible with workers=1: a worker process gives "
            "another run, as when the optimiser iterates over a set of strings. Sort the set, use "
            "more workers, or start Python with PYTHONHASHSEED=0",
            stacklevel=1,
        )
        return True


def compare_with_stored_run(
    pool: Pool, task: CellTask, stored_definition: Mapping[str, Any], record: RunRecord
) -> list[str]:
    """Return a phrase for each way in which `task.algorithm` differs from the stored one.

    If the fingerprints agree, the start of the stored run is replayed. If they cannot be
    compared, all of it is. The algorithm's `definition` absorbs the stored observations.

    Args:
        pool: Executes the replays.
        task: The algorithm, and the settings of the cell of `record`.
        stored_definition: The definition that was stored with `record`.
        record: A successful stored run.
    """
    algorithm = task.algorithm
    definition = algorithm.definition
    current_definition = definition | measure_dependencies(stored_definition, definition)
    if changes := describe_changes(stored_definition, current_definition):
        return changes
    is_comparable = is_code_comparable(stored_definition, definition)
    algorithm.adopt_observations(stored_definition)
    if is_comparable and is_compiled(algorithm.algorithm):
        return []
    if definition["is_reproducible"] is not False:
        changes = _replay_stored_run(pool, task, record, is_complete=not is_comparable)
    if not (changes or is_comparable or definition["is_reproducible"]):
        warnings.warn(
            f"{algorithm.name!r} is not reproducible, and its stored fingerprint is from "
            "another version of btb-suite or Python. Only its parameters were compared",
            stacklevel=1,
        )
    return changes


def _replay_stored_run(
    pool: Pool, task: CellTask, record: RunRecord, is_complete: bool
) -> list[str]:
    algorithm, key = task.algorithm, record.key
    subject = (
        f"a replay of its stored run on {key.function} "
        f"(dimension {key.dimension}, instance {key.instance})"
    )
    length = choose_replay_length(record)
    results = pool.run_replays(task, [key] * 2, length)
    for result in results:
        if result.record.failure:
            return [f"{subject} fails with {result.record.failure.partition('\n')[0]}"]
        if result.dependencies and (changes := algorithm.add_dependencies(result.dependencies)):
            return changes
    replay = results[0].record
    is_reproducible = are_replays_equal([result.record for result in results])
    algorithm.definition["is_reproducible"] = is_reproducible
    if not is_reproducible:
        return []
    if is_complete:
        length = task.settings.budget
        replay = pool.run_replays(task, [key], length)[0].record
    elif _has_several_processors(algorithm.definition):
        return []
    if replay.failure is None and matches_record(replay, record, length):
        return []
    return [f"{subject} gives another result"]


def _has_several_processors(definition: Mapping[str, Any]) -> bool:
    """Return whether runs and their replays may differ by the rounding of another processor."""
    return len(definition["processors"]) > 1

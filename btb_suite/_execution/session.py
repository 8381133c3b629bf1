"""`Session`: the output directory and the pool on which a study executes its plans."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from tqdm import tqdm

from btb_suite._execution.plan import Cell, Plan, check_run_count
from btb_suite._execution.pool import ExecutionOptions, Pool
from btb_suite._execution.registration import Registrar, convert_cell
from btb_suite._execution.single_run import CellTask, RunResult, RunSettings
from btb_suite._execution.user_code.inspection import InspectedAlgorithm
from btb_suite._execution.verification import RunVerifier
from btb_suite._files import write_csv
from btb_suite._recording.record import RunKey
from btb_suite._storage import directory, reader
from btb_suite._storage.database import Database
from btb_suite._storage.run_set import RunSet
from btb_suite._storage.schema import DEFAULT_ROLE
from btb_suite._storage.writer import RunWriter

RUNS_FILE_NAME = "runs.csv"


class Session:
    """A context in which a study executes any number of plans, and reads their runs.

    A completed run is never repeated. A failed run is stored, and retried when a plan that
    contains it is executed again.

    Args:
        output_directory: The directory of the database, or None for temporary storage.
        options: Where and how runs execute.
        study: The kind of study. A directory serves one kind.
        outputs: The files and directories that the study will write in `output_directory`. If one
            exists without a database, it is not ours, and the session refuses to start.
        quiet: Show no progress bar.
    """

    def __init__(
        self,
        output_directory: str | os.PathLike[str] | None,
        options: ExecutionOptions,
        *,
        study: str,
        outputs: Iterable[str] = (),
        quiet: bool = False,
    ) -> None:
        self.output_directory = (
            None if output_directory is None else Path(output_directory).expanduser()
        )
        self._options, self._study, self._outputs, self._quiet = options, study, [*outputs], quiet
        self._has_plan = False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if self.output_directory is None:
                database = stack.enter_context(contextlib.closing(Database.create_temporary()))
            else:
                directory.check_output_directory(self.output_directory, self._outputs)
                database = stack.enter_context(directory.open_for_writing(self.output_directory))
            self._database, self._pool = database, stack.enter_context(Pool(self._options))
            self._registrar = Registrar(database, self._pool, self._study, self.output_directory)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._stack:
            if isinstance(error, KeyboardInterrupt) and self._has_plan and self._get_csv_path():
                self.finish_study()

    def register_plan(self, plan: Plan) -> list[int]:
        """Store `plan` without executing it, and return the ids of its cells.

        Raises:
            InputError: If its runs cannot be mixed with the stored ones.
        """
        check_run_count(plan.run_count)
        cell_ids = self._registrar.register_plan(plan)
        if self.output_directory is not None:
            directory.persist_database(self._database, self.output_directory)
        self._has_plan = True
        return cell_ids

    def execute_plan(self, plan: Plan, *, quiet: bool = False) -> None:
        """Register `plan`, and execute its missing and failed runs. `quiet` hides the progress."""
        cell_ids: dict[CellTask, int] = {}
        for cell, cell_id in zip(plan.cells, self.register_plan(plan), strict=True):
            task = self._create_task(plan, cell, cell_id)
            if task.keys:
                cell_ids[task] = cell_id
        run_count = sum(len(task.keys) for task in cell_ids)
        verifier = RunVerifier(self._pool, self._store_definition)
        is_hidden = quiet or self._quiet or not is_interactive()
        with (
            tqdm(total=run_count, unit="run", leave=False, disable=is_hidden) as progress_bar,
            RunWriter(self._database) as writer,
        ):

            def store_run(task: CellTask, result: RunResult) -> None:
                verifier.verify_run(task, result)
                writer.add_run(cell_ids[task], result.record)
                progress_bar.update()

            self._pool.execute_tasks(list(cell_ids), store_run)

    def read_runs(self, cells: Sequence[Cell]) -> RunSet:
        """Return the stored runs on the instances and repeats of registered `cells`, in order."""
        plan_target = self._database.get_definition("settings", "target")
        stored_cells = {}
        for cell in cells:
            stored_cell = convert_cell(cell, plan_target if cell.target is None else cell.target)
            if (cell_id := self._database.find_cell(stored_cell)) is not None:
                stored_cells[cell_id] = stored_cell
        return reader.read_cells(self._database, stored_cells)

    def finish_study(self) -> RunSet:
        """Stop the workers, and return all runs of the default role.

        They are also written to runs.csv, if that is among the outputs.
        """
        self._pool.close()  # frees the workers' memory for the table
        run_set = reader.read_role(self._database, DEFAULT_ROLE)
        if path := self._get_csv_path():
            write_csv(run_set.runs, path)
        return run_set

    def get_metadata(self, name: str, default: Any = None) -> Any:
        """Return the JSON value that the study stored under `name`, or `default`."""
        return self._database.get_definition("metadata", name, default)

    def set_metadata(self, name: str, value: object) -> None:
        """Store a JSON `value` under `name`, atomically."""
        self._database.set_definition("metadata", name, value)

    def _create_task(self, plan: Plan, cell: Cell, cell_id: int) -> CellTask:
        missing_runs = self._database.find_missing_runs(cell_id, cell.instances, cell.repeats)
        keys = [
            RunKey(cell.algorithm.name, cell.function.name, cell.dimension, instance, repeat)
            for instance, repeat in missing_runs
        ]
        settings = RunSettings(
            cell.function,
            cell.budget,
            plan.get_target(cell),
            plan.seed,
            plan.side,
            plan.allow_oracle,
        )
        algorithm = self._registrar.get_inspected_algorithm(cell.algorithm)
        return CellTask(algorithm, settings, keys, plan.probe)

    def _store_definition(self, inspected: InspectedAlgorithm) -> None:
        self._database.set_definition("algorithms", inspected.name, inspected.definition)

    def _get_csv_path(self) -> Path | None:
        if self.output_directory is None or RUNS_FILE_NAME not in self._outputs:
            return None
        return self.output_directory / RUNS_FILE_NAME


def is_interactive() -> bool:
    """Return whether a progress bar would be seen: in a terminal or a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules

"""Adding a plan to a database, unless its runs would mix with runs that mean something else.

Only completed runs prevent a change. Failed runs of the earlier definition are deleted.
"""

import functools
import importlib.metadata
import math
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from btb_suite._execution.plan import Cell, Plan
from btb_suite._execution.pool import Pool
from btb_suite._execution.single_run import CellTask, RunSettings
from btb_suite._execution.sweep import create_algorithm_variant
from btb_suite._execution.user_code.fingerprint import describe_changes
from btb_suite._execution.user_code.inspection import InspectedAlgorithm, inspect_algorithm
from btb_suite._execution.verification import compare_with_stored_run
from btb_suite._recording.functions import BenchmarkFunction, restore_function
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage import schema
from btb_suite._storage.database import Database
from btb_suite._storage.schema import StoredCell
from btb_suite._validation import InputError
from btb_suite._version import __version__
from btb_suite.optimisers._spec import Algorithm

_LIBRARIES = "numpy", "numba", "ioh", "scipy"
_MAX_LISTED_CONFLICTS = 4
_USES_FUNCTION = "function = ?1 OR function_label = ?1"


class _Conflict(NamedTuple):
    """A difference between a plan and the stored runs, and the argument that causes it."""

    parameter: str
    message: str


class Registrar:
    """Registers the plans of one session. Each algorithm is inspected and checked once."""

    def __init__(self, database: Database, pool: Pool, study: str, directory: Path | None) -> None:
        self._directory = directory
        self._database, self._pool, self._study = database, pool, study
        self._inspected: dict[str, InspectedAlgorithm] = {}

    def get_inspected_algorithm(self, algorithm: Algorithm) -> InspectedAlgorithm:
        return self._inspected[algorithm.name]

    def register_plan(self, plan: Plan) -> list[int]:
        """Store the definitions and cells of `plan`, and return the cells' ids.

        Raises:
            InputError: If `plan` conflicts with completed runs. Nothing is then changed.
        """
        new_algorithms = {
            algorithm.name: inspect_algorithm(algorithm)
            for algorithm in plan.algorithms
            if algorithm.name not in self._inspected
            or self._inspected[algorithm.name].algorithm is not algorithm
        }
        with self._database.connection.begin_read():
            conflicts = list(self._find_setting_conflicts(plan)) or [
                *self._find_cell_conflicts(plan),
                *self._find_function_conflicts(plan),
            ]
        # Comparing an algorithm may replay a run, so it comes last and outside a transaction.
        conflicts = conflicts or list(self._find_algorithm_conflicts(plan, new_algorithms))
        if conflicts:
            raise self._create_conflict_error(list(dict.fromkeys(conflicts)))

        with self._database.connection.begin_write():
            self._store_settings(plan)
            for function in _list_functions(plan):
                self._store_function(function)
            for inspected in new_algorithms.values():
                self._store_algorithm(inspected)
            self._store_base_algorithms(plan)
            self._database.add_environment(_get_library_versions())
            cells = [convert_cell(cell, plan.get_target(cell)) for cell in plan.cells]
            cell_ids = [self._database.add_cell(cell) for cell in cells]
        self._inspected |= new_algorithms
        return cell_ids

    def _get_settings(self, plan: Plan) -> dict[str, Any]:
        return {"study": self._study, "seed": plan.seed, "target": plan.target, "side": plan.side}

    def _find_setting_conflicts(self, plan: Plan) -> Iterator[_Conflict]:
        if not self._database.has_completed_run("1"):
            return
        stored = self._database.get_definitions("settings")
        if stored["study"] != self._study:
            message = f"the study was {stored['study']!r} and is now {self._study!r}"
            yield _Conflict("out", message)
            return
        for name, value in self._get_settings(plan).items():
            if stored[name] != value:
                yield _describe_changed_option(name, stored[name], value)

    def _find_cell_conflicts(self, plan: Plan) -> Iterator[_Conflict]:
        for dimension, budget in _list_fixed_budgets(plan):
            budgets = self._database.get_completed_budgets("dimension = ?", dimension)
            if budgets and budget not in budgets:
                yield _describe_changed_budget(self._database, dimension, budgets[-1], budget)
        for cell in plan.cells:
            target = plan.get_target(cell)
            cell_id = self._database.find_cell(convert_cell(cell, target))
            if self._database.has_completed_run("id = ? AND target != ?", cell_id, target):
                yield _Conflict("target", f"the target on {cell.function.name} has changed")

    def _find_function_conflicts(self, plan: Plan) -> Iterator[_Conflict]:
        for function in _list_functions(plan):
            match = self._database.find_cheapest_completed_cell(_USES_FUNCTION, function.name)
            if match is None:
                continue
            if self._has_function_changed(function) or (
                function.requires_caller_process
                and _has_value_changed(function, self._read_completed_run(*match))
            ):
                message = f"the function {function.name!r} has changed: restore it, or rename it"
                yield _Conflict("functions", message)
                return

    def _has_function_changed(self, function: BenchmarkFunction) -> bool:
        definition = self._database.get_definition("functions", function.name)
        return restore_function(function.name, definition).function_class != function.function_class

    def _find_algorithm_conflicts(
        self, plan: Plan, new_algorithms: dict[str, InspectedAlgorithm]
    ) -> Iterator[_Conflict]:
        variants: dict[str, dict[str, InspectedAlgorithm]] = {}
        bases: dict[str, Algorithm] = {}
        for cell in plan.cells:
            if inspected := new_algorithms.get(cell.algorithm.name):
                base = cell.base_algorithm or cell.algorithm
                bases[base.name] = base
                variants.setdefault(base.name, {})[inspected.name] = inspected
        for name, base in bases.items():
            for change in self._describe_algorithm_changes(plan, base, variants[name]):
                yield _Conflict("algorithms", f"in {name!r}, {change}")

    def _describe_algorithm_changes(
        self, plan: Plan, base: Algorithm, variants: dict[str, InspectedAlgorithm]
    ) -> list[str]:
        """Compare each planned variant of `base` that has runs, or else any variant that has."""
        is_compared = False
        for label, inspected in variants.items():
            if match := self._database.find_cheapest_completed_cell("algorithm_label = ?", label):
                is_compared = True
                if changes := self._compare_with_stored_run(plan, inspected, *match):
                    return changes
        match = self._database.find_cheapest_completed_cell("algorithm = ?", base.name)
        if is_compared or match is None:
            return []
        cell_id, cell = match
        levels = {name: cell.factors[name] for name in cell.algorithm_factors}
        try:
            inspected = inspect_algorithm(
                create_algorithm_variant(base, levels) if levels else base
            )
        except InputError as error:
            return [f"the stored variant {cell.algorithm_label} cannot be created: {error}"]
        return self._compare_with_stored_run(plan, inspected, cell_id, cell)

    def _compare_with_stored_run(
        self, plan: Plan, inspected: InspectedAlgorithm, cell_id: int, cell: StoredCell
    ) -> list[str]:
        database, record = self._database, self._read_completed_run(cell_id, cell)
        function_definition = database.get_definition("functions", cell.function_label)
        stored_definition = database.get_definition("algorithms", cell.algorithm_label)
        settings = RunSettings(
            restore_function(cell.function_label, function_definition),
            cell.budget,
            cell.target,
            plan.seed,
            plan.side,
            allow_oracle=stored_definition.get("allow_oracle") is not False,
        )
        task = CellTask(inspected, settings, [record.key])
        return compare_with_stored_run(self._pool, task, stored_definition, record)

    def _read_completed_run(self, cell_id: int, cell: StoredCell) -> RunRecord:
        with self._database.connection.begin_read():
            run = next(run for run in self._database.iterate_runs(cell_id) if run.failure is None)
        key = RunKey(cell.algorithm, cell.function, cell.dimension, *run.values[:2])
        return schema.decode_run(key, run)

    def _create_conflict_error(self, conflicts: list[_Conflict]) -> InputError:
        lines = [conflict.message for conflict in conflicts[:_MAX_LISTED_CONFLICTS]]
        if len(conflicts) > len(lines):
            lines.append(f"and {len(conflicts) - len(lines):,} more differences")
        remedy = "Choose another output directory (--out, out=) to keep both"
        if conflicts[0].parameter == "algorithms":
            remedy = (
                "Undo the change, give the algorithm a new name (NAME=OPTIMISER, or a dictionary), "
                "or choose another output directory (--out, out=)"
            )
        directory = self._directory or "this session"
        return InputError(
            "\n  ".join([f"cannot add these runs to those in {directory}:", *lines])
            + f"\n{remedy}",
            conflicts[0].parameter,
        )

    def _store_settings(self, plan: Plan) -> None:
        database, settings = self._database, self._get_settings(plan)
        stored = database.get_definitions("settings")
        if any(stored.get(name) != value for name, value in settings.items()):
            database.delete_cells("1")
        for name, value in settings.items():
            database.set_definition("settings", name, value)
        for dimension, budget in _list_fixed_budgets(plan):
            if not database.has_completed_run("dimension = ?", dimension):
                database.delete_cells("dimension = ? AND budget != ?", dimension, budget)

    def _store_function(self, function: BenchmarkFunction) -> None:
        if self._has_function_changed(function):
            self._database.delete_cells(_USES_FUNCTION, function.name)
        self._database.set_definition("functions", function.name, function.to_dict())

    def _store_algorithm(self, inspected: InspectedAlgorithm) -> None:
        database, condition = self._database, "algorithm_label = ?"
        stored = database.get_definition("algorithms", inspected.name)
        is_unused = stored is not None and not database.has_completed_run(condition, inspected.name)
        if is_unused and describe_changes(stored, inspected.definition):
            database.delete_cells(condition, inspected.name)
        database.set_definition("algorithms", inspected.name, inspected.definition)

    def _store_base_algorithms(self, plan: Plan) -> None:
        """Define the algorithms that run only as variants, so that `btb.load` can compare them."""
        bases = {c.base_algorithm.name: c.base_algorithm for c in plan.cells if c.base_algorithm}
        for name, base in bases.items():
            if not (
                base.missing_arguments or self._database.get_cells("algorithm_label = ?", name)
            ):
                self._database.set_definition(
                    "algorithms", name, inspect_algorithm(base).definition
                )


def convert_cell(cell: Cell, target: float) -> StoredCell:
    """Return the database row for `cell`."""
    return StoredCell(
        cell.role,
        (cell.base_algorithm or cell.algorithm).name,
        (cell.base_function or cell.function).name,
        cell.dimension,
        cell.budget,
        target,
        {name: level for name, level in cell.factors.items() if name != "budget"},
        cell.algorithm_factors,
        cell.algorithm.name,
        cell.function.name,
        schema.compress_instances(cell.instances),
        cell.repeats,
    )


def _list_functions(plan: Plan) -> list[BenchmarkFunction]:
    """Return the functions of `plan`, preceded by those of which they are variants."""
    bases = [cell.base_function for cell in plan.cells if cell.base_function]
    return list({function.name: function for function in [*bases, *plan.functions]}.values())


def _has_value_changed(function: BenchmarkFunction, record: RunRecord) -> bool:
    """Re-evaluate a stored best point: a function registered with ioh has no stored definition."""
    objective = function.create_instance(record.key.instance, record.key.dimension).objective
    assert objective is not None
    best_x, best_f = record.arrays["best_x"], record.metrics["best_f"]
    first, second = objective(best_x.copy()), objective(best_x.copy())
    is_comparable = first == second and math.isfinite(best_f)  # it may be stochastic
    return is_comparable and not math.isclose(first, best_f, rel_tol=1e-9, abs_tol=1e-12)


def _list_fixed_budgets(plan: Plan) -> list[tuple[int, int]]:
    """Return the dimension and budget of the cells in which the budget is not a factor."""
    return sorted({(c.dimension, c.budget) for c in plan.cells if "budget" not in c.factors})


def _describe_changed_option(name: str, stored: object, current: object) -> _Conflict:
    remedy = f"leave out --{name}" if stored is None else f"use --{name} {stored}"
    return _Conflict(name, f"{name} was {stored} and is now {current}: {remedy} to resume")


def _describe_changed_budget(
    database: Database, dimension: int, stored: int, current: int
) -> _Conflict:
    """Name the stored budget as a multiple of the dimension if it differs between dimensions."""
    is_multiple = stored % dimension == 0 and database.has_completed_run(
        "dimension != ? AND budget = ? * dimension", dimension, stored // dimension
    )
    if is_multiple:
        current_text = f"{current // dimension}D" if current % dimension == 0 else current
        return _describe_changed_option("budget", f"{stored // dimension}D", current_text)
    return _describe_changed_option("budget", stored, current)


@functools.cache
def _get_library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "btb-suite": __version__}
    return versions | {name: importlib.metadata.version(name) for name in _LIBRARIES}

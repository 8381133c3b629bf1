"""The plan of an output directory, with other algorithms."""

import contextlib
import functools
from pathlib import Path

from btb_suite._execution.plan import Cell, Plan
from btb_suite._recording.functions import BenchmarkFunction, restore_function
from btb_suite._storage import schema
from btb_suite._storage.directory import is_results_directory, open_for_reading
from btb_suite._storage.schema import DEFAULT_ROLE, StoredCell
from btb_suite._validation import InputError
from btb_suite.optimisers._spec import Algorithms, resolve_algorithms


def create_plan_like(directory: Path, algorithms: Algorithms, *, allow_oracle: bool) -> Plan:
    """Return a plan for `algorithms` on the functions, levels, budgets and seeds of `directory`.

    The stored algorithms and the factors that are their parameters are left out.
    """
    if not is_results_directory(directory):
        raise InputError(f"like must be a directory with results.sqlite, got {directory}", "like")
    database = open_for_reading(directory)
    with contextlib.closing(database), database.connection.begin_read():
        settings = database.get_definitions("settings")
        definitions = database.get_definitions("functions")
        stored_cells = list(database.get_cells("role = ?", DEFAULT_ROLE).values())
    if not stored_cells:
        raise InputError(f"{directory} holds no plan", "like")

    @functools.cache
    def get_function(name: str) -> BenchmarkFunction:
        return restore_function(name, definitions[name])

    problems = _merge_algorithms(stored_cells)
    is_budget_varied = len({(c.dimension, c.budget) for c in problems}) > len(
        {cell.dimension for cell in problems}
    )
    cells = [
        Cell(
            algorithm,
            get_function(cell.function_label),
            cell.dimension,
            cell.budget,
            schema.expand_instances(cell.instances),
            cell.repeats,
            factors={**cell.factors, "budget": cell.budget} if is_budget_varied else cell.factors,
            target=cell.target,
            base_function=get_function(cell.function),
        )
        for algorithm in resolve_algorithms(algorithms)
        for cell in problems
    ]
    return Plan(cells, settings["seed"], settings["target"], settings["side"], allow_oracle)


def _merge_algorithms(cells: list[StoredCell]) -> list[StoredCell]:
    """Return one cell for each problem, with the instances and repeats of all its algorithms."""
    problems: dict[tuple[object, ...], StoredCell] = {}
    for cell in cells:
        factors = {n: level for n, level in cell.factors.items() if n not in cell.algorithm_factors}
        key = (
            cell.function,
            cell.function_label,
            cell.dimension,
            cell.budget,
            *sorted(factors.items()),
        )
        problems[key] = schema.merge_cells(problems.get(key, cell), cell)._replace(factors=factors)
    return list(problems.values())

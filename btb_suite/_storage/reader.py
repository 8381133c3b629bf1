"""Reading the cells of a database into a `RunSet`."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from btb_suite._classes.function_class import FunctionClass
from btb_suite._storage import schema
from btb_suite._storage.builder import RunSetBuilder
from btb_suite._storage.database import Database
from btb_suite._storage.run_set import CellInfo, Provenance, RunSet
from btb_suite._storage.schema import StoredCell


def read_role(database: Database, role: str) -> RunSet:
    """Return all runs of `role`, in an order that does not depend on when they finished."""
    with database.connection.begin_read():
        return read_cells(database, _sort_cells(database.get_cells("role = ?", role)))


def read_cells(database: Database, cells: Mapping[int, StoredCell]) -> RunSet:
    """Return the runs on the instances and repeats of `cells`, which are keyed by their ids."""
    get_definition = functools.cache(database.get_definition)

    @functools.cache
    def get_function_class(label: str) -> FunctionClass | None:
        definition = get_definition("functions", label)
        return definition and FunctionClass.from_dict(definition)

    builder = RunSetBuilder()
    with database.connection.begin_read():
        versions = database.get_environments()
        for cell_id, cell in cells.items():
            algorithm = get_definition("algorithms", cell.algorithm_label)
            versions.append(algorithm.get("libraries", {}))
            cell_info = _create_cell_info(cell, algorithm, get_function_class(cell.function_label))
            cell_index = builder.add_cell(cell_info)
            instances = set(schema.expand_instances(cell.instances))
            for run in database.iterate_runs(cell_id):
                instance, repeat = run.values[:2]
                if instance in instances and repeat <= cell.repeats:
                    builder.add_run(cell_index, run)
        settings = database.get_definitions("settings")
    provenance = Provenance(
        settings.get("seed"),
        settings.get("side"),
        collect_versions(item for entry in versions for item in entry.items()),
    )
    return builder.build_run_set(settings.get("target"), provenance)


def collect_versions(items: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Group pairs of a library and a version by library, without duplicates."""
    versions: dict[str, list[str]] = {}
    for library, version in dict.fromkeys(items):
        versions.setdefault(library, []).append(version)
    return versions


def _create_cell_info(
    cell: StoredCell, algorithm: Mapping[str, Any], function_class: FunctionClass | None
) -> CellInfo:
    return CellInfo(
        cell.algorithm,
        cell.function,
        cell.dimension,
        cell.budget,
        cell.factors,
        tuple(cell.algorithm_factors),
        cell.algorithm_label,
        cell.function_label,
        function_class,
        cell.target,
        algorithm.get("parameters", {}),
        algorithm.get("is_reproducible"),
        algorithm.get("allow_oracle"),
    )


def _sort_cells(cells: Mapping[int, StoredCell]) -> dict[int, StoredCell]:
    """Order names and levels as they were first planned, and dimensions and budgets by value."""
    ranks: dict[tuple[str, object], int] = {}
    for cell in cells.values():
        for item in {
            "algorithm": cell.algorithm,
            "function": cell.function,
            **cell.factors,
        }.items():
            ranks.setdefault(item, len(ranks))
    factors = dict.fromkeys(name for cell in cells.values() for name in cell.factors)

    def get_sort_key(cell_id: int) -> tuple[int, ...]:
        cell = cells[cell_id]
        return (
            ranks["algorithm", cell.algorithm],
            ranks["function", cell.function],
            cell.dimension,
            *(ranks.get((name, cell.factors.get(name)), -1) for name in factors),
            cell.budget,
        )

    return {cell_id: cells[cell_id] for cell_id in sorted(cells, key=get_sort_key)}

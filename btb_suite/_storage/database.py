"""Queries and updates on the tables of a results database."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from btb_suite._storage import schema
from btb_suite._storage.connection import Connection
from btb_suite._storage.schema import RUN_COLUMNS, VALUE_NAMES, EncodedRun, StoredCell

_CELL_COLUMNS = ", ".join(StoredCell._fields)
_JSON_CELL_FIELDS = "factors", "algorithm_factors", "instances"
_HAS_COMPLETED_RUN = "EXISTS (SELECT 1 FROM runs WHERE cell = cells.id AND failure IS NULL)"
_ERROR_INDEX = VALUE_NAMES.index("error")


class Database:
    """A database in the current format. A `condition` is an SQL expression over `cells`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @classmethod
    def create_temporary(cls) -> Database:
        connection = Connection(None)
        schema.create_tables(connection.sqlite)
        return cls(connection)

    def close(self) -> None:
        self.connection.close()

    def get_definitions(self, table: str) -> dict[str, Any]:
        """Return all entries of one of `DEFINITION_TABLES`, in order of insertion."""
        rows = self._fetch_rows(f"SELECT name, value FROM {table} ORDER BY rowid")
        return {name: json.loads(value) for name, value in rows}

    def get_definition(self, table: str, name: str, default: Any = None) -> Any:
        rows = self._fetch_rows(f"SELECT value FROM {table} WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else default

    def set_definition(self, table: str, name: str, value: object) -> None:
        # Two statements keep the rowid, and need no upsert syntax, which old SQLite lacks.
        text = json.dumps(value)
        with self.connection.begin_write() as sqlite:
            sqlite.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", (name, text))
            sqlite.execute(f"UPDATE {table} SET value = ? WHERE name = ?", (text, name))

    def get_environments(self) -> list[dict[str, str]]:
        """Return each distinct set of library versions that has written runs."""
        rows = self._fetch_rows("SELECT value FROM environments ORDER BY rowid")
        return [json.loads(value) for (value,) in rows]

    def add_environment(self, versions: Mapping[str, str]) -> None:
        with self.connection.begin_write() as sqlite:
            sqlite.execute("INSERT OR IGNORE INTO environments VALUES (?)", (json.dumps(versions),))

    def get_cells(self, condition: str = "1", *parameters: object) -> dict[int, StoredCell]:
        """Return the cells that match `condition`, by id in order of insertion."""
        query = f"SELECT id, {_CELL_COLUMNS} FROM cells WHERE {condition} ORDER BY id"
        cells = {}
        for cell_id, *values in self._fetch_rows(query, *parameters):
            fields = dict(zip(StoredCell._fields, values, strict=True))
            fields |= {name: json.loads(fields[name]) for name in _JSON_CELL_FIELDS}
            cells[cell_id] = StoredCell(**fields)
        return cells

    def find_cell(self, cell: StoredCell) -> int | None:
        """Return the id of the cell that differs from `cell` at most in target and run keys."""
        candidates = self.get_cells(
            "algorithm_label = ? AND function_label = ? AND dimension = ? AND budget = ? "
            "AND role = ? AND algorithm = ? AND function = ?",
            cell.algorithm_label,
            cell.function_label,
            cell.dimension,
            cell.budget,
            cell.role,
            cell.algorithm,
            cell.function,
        )
        return next((i for i, other in candidates.items() if other.factors == cell.factors), None)

    def add_cell(self, cell: StoredCell) -> int:
        """Insert `cell`, or add its instances and repeats to the stored one. Return its id."""
        with self.connection.begin_write() as sqlite:
            cell_id = self.find_cell(cell)
            if cell_id is not None:
                cell = schema.merge_cells(self.get_cells("id = ?", cell_id)[cell_id], cell)
            fields = cell._asdict()
            fields |= {name: json.dumps(fields[name]) for name in _JSON_CELL_FIELDS}
            statement = f"INSERT OR REPLACE INTO cells VALUES (?{', ?' * len(fields)})"
            cursor = sqlite.execute(statement, (cell_id, *fields.values()))
        assert cursor.lastrowid is not None
        return cursor.lastrowid

    def delete_cells(self, condition: str, *parameters: object) -> None:
        """Delete the cells that match `condition`, and their runs."""
        with self.connection.begin_write() as sqlite:
            for table, column in ("runs", "cell"), ("best_runs", "cell"), ("cells", "id"):
                cell_ids = f"SELECT id FROM cells WHERE {condition}"
                sqlite.execute(f"DELETE FROM {table} WHERE {column} IN ({cell_ids})", parameters)

    def get_completed_budgets(self, condition: str, *parameters: object) -> list[int]:
        """Return the budgets of the cells that match `condition` and have a completed run."""
        query = f"SELECT DISTINCT budget FROM cells WHERE ({condition}) AND {_HAS_COMPLETED_RUN}"
        return sorted(budget for (budget,) in self._fetch_rows(query, *parameters))

    def has_completed_run(self, condition: str, *parameters: object) -> bool:
        """Return whether a cell that matches `condition` has a run that did not fail."""
        query = f"SELECT 1 FROM cells WHERE ({condition}) AND {_HAS_COMPLETED_RUN} LIMIT 1"
        return bool(self._fetch_rows(query, *parameters))

    def find_cheapest_completed_cell(
        self, condition: str, *parameters: object
    ) -> tuple[int, StoredCell] | None:
        """Return the id and row of the smallest matching cell that has a completed run."""
        cells = self.get_cells(f"({condition}) AND {_HAS_COMPLETED_RUN}", *parameters)
        return min(cells.items(), key=lambda item: item[1].budget * item[1].dimension, default=None)

    def find_missing_runs(
        self, cell_id: int, instances: Sequence[int], repeats: int
    ) -> Iterator[tuple[int, int]]:
        """Return the instance and repeat of each planned run of a cell that has not completed."""
        # Each pair is encoded as one integer: a set of tuples would take 150 bytes a run.
        query = (
            "SELECT instance * ?1 + repeat - 1 FROM runs "
            "WHERE cell = ?2 AND repeat <= ?1 AND failure IS NULL"
        )
        with self.connection.begin_read() as sqlite:
            rows = sqlite.execute(query, (repeats, cell_id))
            completed = np.fromiter((code for (code,) in rows), np.int64)
        planned = np.add.outer(np.array(instances, np.int64) * repeats, np.arange(repeats)).ravel()
        missing_instances, repeat_indices = np.divmod(
            planned[~np.isin(planned, completed)], repeats
        )
        return zip(missing_instances.tolist(), (repeat_indices + 1).tolist(), strict=True)

    def insert_runs(self, runs: Iterable[tuple[int, EncodedRun]]) -> None:
        """Store pairs of a cell id and a run in one transaction, replacing earlier attempts.

        Arrays outside the schema are large, and are kept only for the best run of each cell.
        """
        placeholders = ", ".join("?" * (RUN_COLUMNS.count(",") + 2))
        statement = f"INSERT OR REPLACE INTO runs (cell, {RUN_COLUMNS}) VALUES ({placeholders})"
        with self.connection.begin_write() as sqlite:
            for cell_id, run in runs:
                sqlite.execute(statement, (cell_id, *schema.convert_run_to_row(run)))
                if run.extra_arrays and run.failure is None:
                    self._update_best_run(cell_id, run)

    def iterate_runs(self, cell_id: int) -> Iterator[EncodedRun]:
        """Yield a cell's runs by instance and repeat. Call this inside a read transaction."""
        best_runs = self._fetch_rows(
            "SELECT instance, repeat, arrays FROM best_runs WHERE cell = ?", cell_id
        )
        extra_arrays = {row[:2]: schema.decode_arrays(row[2]) for row in best_runs}
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE cell = ? ORDER BY instance, repeat"
        for row in self.connection.sqlite.execute(query, (cell_id,)):
            yield schema.convert_row_to_run(row, extra_arrays.get(row[:2], {}))

    def _update_best_run(self, cell_id: int, run: EncodedRun) -> None:
        error = run.values[_ERROR_INDEX]
        rank = math.inf if error is None or math.isnan(error) else error, *run.values[:2]
        stored = self._fetch_rows(
            "SELECT error, instance, repeat FROM best_runs WHERE cell = ?", cell_id
        )
        if not stored or rank <= stored[0]:
            self.connection.sqlite.execute(
                "INSERT OR REPLACE INTO best_runs VALUES (?, ?, ?, ?, ?)",
                (cell_id, *rank, schema.encode_arrays(run.extra_arrays)),
            )

    def _fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        with self.connection.begin_read() as sqlite:
            return sqlite.execute(query, parameters).fetchall()

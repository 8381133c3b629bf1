"""Conversion of the three directory layouts of results format 1 to one current database.

| Study | Layout in format 1 |
|---|---|
| Comparison | results.sqlite |
| Tuning | results.sqlite (test runs), training/results.sqlite, tuning.json |
| FDC | budget-N/results.sqlite and budget-N/points/*.npz for each budget |

The English phrases and the file names in this module are those of format 1, and cannot change.
"""

import contextlib
import functools
import hashlib
import json
import re
import sqlite3
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes.function_class import FunctionClass
from btb_suite._landscape import factory
from btb_suite._recording.columns import ARRAY_DTYPES
from btb_suite._recording.metrics import derive_metrics
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage import schema
from btb_suite._storage.connection import FILE_NAME, Connection, has_database_file
from btb_suite._storage.database import Database
from btb_suite._storage.schema import DEFAULT_ROLE, StoredCell
from btb_suite._validation import InputError

_METRIC_NAMES = "seed evaluations best_f error region success jumps chance f_opt budget".split()
_SEARCH_SETTINGS = {
    "the search space": "space",
    "the objective": "objective",
    "the number of training instances": "train",
}
_POINT_ARRAYS = {
    "evaluation": "point_evaluations",
    "error": "point_errors",
    "best": "distances_to_best",
    "optimum": "distances_to_optimum",
    "codes": "point_funnel_codes",
    "funnels": "funnel_regions",
}


def find_budget_directories(directory: Path) -> list[Path]:
    """Return the subdirectories of a format-1 FDC study, by increasing budget."""
    directories = {
        int(budget): path.parent
        for path in directory.glob(f"budget-*/{FILE_NAME}")
        if (budget := path.parent.name.removeprefix("budget-")).isdecimal()
        if _has_fdc_runs(path.parent)
    }
    return [directories[budget] for budget in sorted(directories)]


def _has_fdc_runs(directory: Path) -> bool:
    """Distinguish a part of an FDC study from an output directory that a user named budget-N."""
    with contextlib.closing(Connection(directory)) as connection:
        is_format_1 = connection.check_version() == 1
        return is_format_1 and bool(Database(connection).get_definition("settings", "the analysis"))


def migrate_format_1(directory: Path) -> Database:
    """Return a temporary database with the content of `directory`, which is only read."""
    with contextlib.ExitStack() as stack:
        database = stack.enter_context(contextlib.closing(Database.create_temporary()))
        with database.connection.begin_write():
            if not has_database_file(directory):
                for budget_directory in find_budget_directories(directory):
                    _import_database(database, budget_directory, DEFAULT_ROLE)
            else:
                _import_database(database, directory, DEFAULT_ROLE)
                if database.get_definition("settings", "study") == "tuning":
                    _import_tuning(database, directory)
        stack.pop_all()
    return database


def _import_tuning(database: Database, directory: Path) -> None:
    if has_database_file(directory / "training"):
        _import_database(database, directory / "training", "training")
    path = directory / "tuning.json"
    if not path.exists():
        return
    try:
        searches = json.loads(path.read_bytes())
        for search in searches.values():
            settings = {new: search["settings"][old] for old, new in _SEARCH_SETTINGS.items()}
            settings["space"] = re.sub(r"(?<=\d), whole", ", integer", settings["space"])
            search.update(settings=settings, trials=list(search["trials"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    database.set_definition("metadata", "searches", searches)


def _import_database(database: Database, directory: Path, role: str) -> None:
    with contextlib.closing(Connection(directory)) as connection:
        if (version := connection.check_version()) != 1:
            raise InputError(f"{directory / FILE_NAME} has format version {version}, expected 1")
        with connection.begin_read() as sqlite:
            source = Database(connection)  # the definition tables have kept their columns
            settings = source.get_definitions("settings")
            if not settings:  # the writer was killed before it registered a plan
                return
            if not database.has_completed_run("1"):
                _import_settings(database, settings)
            for table, column in ("algorithms", "algorithm"), ("functions", "function"):
                for name, definition in source.get_definitions(table).items():
                    if not database.has_completed_run(f"{column} = ?", name):
                        database.set_definition(table, name, definition)
            plans = sqlite.execute("SELECT value FROM plans ORDER BY rowid").fetchall()
            for (text,) in plans:
                plan = json.loads(text)
                database.add_environment(plan["versions"])
                _import_cells(database, plan, settings, role)
            _import_runs(database, source, directory, role)


def _import_settings(database: Database, settings: Mapping[str, Any]) -> None:
    study = "tuning" if settings["the study"] == "a tuning" else "comparison"
    for name, value in {
        "study": "fdc" if settings["the analysis"] else study,
        "seed": settings["the seed"],
        "target": settings["the target"],
        "side": None,
    }.items():
        database.set_definition("settings", name, value)


def _import_cells(
    database: Database, plan: Mapping[str, Any], settings: Mapping[str, Any], role: str
) -> None:
    """Add the cells of `plan`, unless it had other settings and only failed runs."""
    if (plan["seed"], plan["target"]) != (settings["the seed"], settings["the target"]):
        return
    instances = schema.compress_instances(plan["instances"])
    for algorithm in plan["algorithms"]:
        for function in plan["functions"]:
            for dimension, budget in plan["budgets"].items():
                if budget == settings[f"the budget in {dimension} dimensions"]:
                    key = algorithm, function, int(dimension), budget
                    cell = _create_cell(role, *key, plan["target"])
                    database.add_cell(cell._replace(instances=instances, repeats=plan["repeats"]))


def _create_cell(
    role: str, algorithm: str, function: str, dimension: int, budget: int, target: float
) -> StoredCell:
    return StoredCell(
        role, algorithm, function, dimension, budget, target, {}, [], algorithm, function, [], 1
    )


def _import_runs(database: Database, source: Database, directory: Path, role: str) -> None:
    target = source.get_definition("settings", "the target")

    @functools.cache
    def get_cell_id(algorithm: str, function: str, dimension: int, budget: int) -> int:
        return database.add_cell(_create_cell(role, algorithm, function, dimension, budget, target))

    database.insert_runs(
        (get_cell_id(*record.key[:3], record.metrics["budget"]), schema.encode_run(record))
        for record in _read_records(source, directory)
    )


def _read_records(source: Database, directory: Path) -> Iterator[RunRecord]:
    """Yield the runs with the metrics that their traces determine. Each landscape is built once."""
    classes = {
        name: FunctionClass.from_dict(definition)
        for name, definition in source.get_definitions("functions").items()
        if definition
    }
    build_landscape = functools.lru_cache(1)(factory.landscape)
    point_paths = set(directory.glob("points/*.npz"))
    cursor = source.connection.sqlite.cursor()
    cursor.row_factory = sqlite3.Row
    for row in cursor.execute("SELECT * FROM runs ORDER BY function, dimension, instance"):
        key = RunKey(*(row[name] for name in RunKey._fields))
        metrics = {name: row[name] for name in _METRIC_NAMES} | {
            name.replace(" ", "_"): value
            for name, value in json.loads(row["extras"] or "{}").items()
        }
        metrics = {name: value for name, value in metrics.items() if value is not None}
        if function_class := classes.get(key.function):
            metrics["side"] = function_class.side
        if row["failure"] is not None:
            yield RunRecord(key, metrics, failure=row["failure"])
            continue
        arrays = {n: np.frombuffer(row[n], ARRAY_DTYPES[n]) for n in ("best_x", "trace")}
        if point_paths and (path := directory / "points" / _get_points_name(key)) in point_paths:
            arrays |= _read_points(path)
        landscape = (
            build_landscape(function_class, key.instance, key.dimension) if function_class else None
        )
        derived_metrics = derive_metrics(RunRecord(key, metrics, arrays), landscape)
        yield RunRecord(key, derived_metrics | metrics, arrays)


def _get_points_name(key: RunKey) -> str:
    name = f"{key.algorithm}/{key.function}"
    slug = re.sub(r"^\W|[^\w.+-]|\.$", "_", name, flags=re.ASCII)[:60]
    digest = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{slug}-{digest}-{key.dimension}-{key.instance}-{key.repeat}.npz"


def _read_points(path: Path) -> dict[str, NDArray[Any]]:
    try:
        arrays = schema.decode_arrays(path.read_bytes())
        return {new_name: arrays[old_name] for old_name, new_name in _POINT_ARRAYS.items()}
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged: {error}. Delete it to open the runs without these points"
        ) from None

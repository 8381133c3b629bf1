"""The logs of ioh's Analyzer: a JSON file that lists each function's runs, and their .dat files."""

import functools
import json
import math
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ioh
import numpy as np

from btb_suite._classes import registry
from btb_suite._classes.function_class import FunctionClass
from btb_suite._landscape import factory
from btb_suite._recording.columns import METRIC_COLUMNS, OUTCOMES
from btb_suite._recording.functions import BbobFunction
from btb_suite._recording.metrics import derive_metrics
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.journal import LoggedRun
from btb_suite._storage.standard_logs import records
from btb_suite._storage.standard_logs.data_files import Block, read_blocks, resolve_data_path
from btb_suite._storage.standard_logs.ioh_triggers import (
    MIN_GAIN,
    RowPattern,
    has_improvement_trigger,
    is_minimum_row,
)
from btb_suite._storage.standard_logs.records import Doubles
from btb_suite._validation import InputError

if TYPE_CHECKING:
    from btb_suite._landscape.landscape import Landscape

# The metrics that our writers store as run attributes. They are numbers, and JSON has no NaN.
RUN_ATTRIBUTES = (
    "region",
    "success",
    "jumps",
    "outcome",
    "basins_visited",
    "first_hit",
    "last_jump",
    "attractor",
    "success_auc",
    "aocc",
    "error",
    "side",
)
MISSING_ATTRIBUTE = -1
# The header's list of the run attributes that are ours: a user's can have the same names.
OWN_ATTRIBUTES_KEY = "btb_attributes"

_FIRST_RELEASE_ATTRIBUTES = frozenset(["region", "success", "jumps"])  # 0.1.0 wrote no such list
_SETTING_METRICS = "evaluations", "f_opt", "side", "chance"
_PATH_METRICS = "jumps", "last_jump", "success_auc"
_PENALISED_BBOB_NUMBERS = 4, 16, 17, 18, 23  # their raw_y omits the penalty outside the box
_DEFAULT_ALGORITHM_NAME = "algorithm_name"
_BBOB_SIDE = 10.0
_COORDINATE_PRECISION = 1e-6  # of a .dat file, by default
_ATTRIBUTE_TYPES = {
    "Int64": int,
    "float64": float,
    "boolean": bool,
    "string": lambda code: OUTCOMES[int(code)],
}


@dataclass(frozen=True)
class _Function:
    """What a JSON file says about its function."""

    name: str
    logs_errors: bool  # whether raw_y is f - f_opt
    is_maximised: bool = False
    is_noisy: bool = False
    bbob_number: int | None = None
    function_class: FunctionClass | None = None


@dataclass(frozen=True)
class _ParsedRun:
    """A run of a JSON file, before the file's other runs have shown what its rows determine.

    Attributes:
        record: The record that follows if the rows include every improvement.
        attributes: The metrics that our writers stored.
        pattern: The pattern of the rows.
        is_consistent: Whether the rows and the function agree with the JSON file's best point.
    """

    record: RunRecord
    attributes: dict[str, Any]
    pattern: RowPattern
    is_consistent: bool


def is_index_file(path: Path) -> bool:
    """Return whether `path` is a JSON file of ioh's Analyzer."""
    return path.name.startswith("IOHprofiler_") and path.suffix == ".json"


def read_runs(index_paths: list[Path]) -> Iterator[LoggedRun]:
    """Yield the runs that the JSON files list."""
    for path in index_paths:
        try:
            yield from _read_index(path)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is damaged: {cause}") from None


def _read_index(path: Path) -> Iterator[LoggedRun]:
    # ioh writes a non-finite number as C++ prints it.
    text = path.read_text("utf-8-sig", "replace")
    text = re.sub(r"(?<=[ \[])-?(nan|inf)(?=[,\]}])", "NaN", text)
    index = json.loads(text, strict=False)
    function = _identify_function(index)
    algorithm = str(index["algorithm"]["name"])
    algorithm = "" if algorithm == _DEFAULT_ALGORITHM_NAME else algorithm
    attribute_names = _get_own_attribute_names(index, function)
    parsed_runs = []
    for scenario in index["scenarios"]:
        runs, dimension = scenario["runs"], int(scenario["dimension"])
        data_paths = [resolve_data_path(path, scenario["path"])]
        blocks = read_blocks(data_paths, "evaluations", len(runs), path)
        for run, block in zip(runs, blocks, strict=True):
            key = RunKey(algorithm, function.name, dimension, int(run["instance"]), 0)
            attributes = _parse_attributes(run, attribute_names)
            parsed_runs.append(_parse_run(key, run, block, function, attributes))

    has_improvements = all(run.is_consistent for run in parsed_runs) and has_improvement_trigger(
        [run.pattern for run in parsed_runs]
    )
    has_best_points = has_improvements or OWN_ATTRIBUTES_KEY in index
    if not has_best_points:
        warnings.warn(
            f"{path} does not determine the best point of its runs, so their errors, running "
            "times and success are missing. Its triggers skip improvements, or noise or "
            "constraints ranked the points. Log with btb.Analyzer",
            stacklevel=2,
        )
    for run in parsed_runs:
        record = run.record if has_improvements else _drop_path(run.record)
        record = record if has_best_points else _drop_best_point(record)
        if "error" in run.attributes:
            _set_error(record, run.attributes["error"])
        record.metrics.update(run.attributes)
        yield record, function.function_class


def _identify_function(index: dict[str, Any]) -> _Function:
    name, number = index["function_name"], index["function_id"]
    if not isinstance(name, str):
        raise TypeError(f"function_name must be a string, got {name!r}")
    # Where raw_y is the error, `invert` changes only the flag "maximization".
    if ioh.problem.BBOB.problems.get(number) == name:
        if _is_sbox(index):
            return _Function(f"sbox:{number}", logs_errors=True)
        return _Function(BbobFunction(number).name, logs_errors=True, bbob_number=number)
    if name != "ManyAffine" and not name.startswith(("BTB_", "CEC2022")):
        return _Function(name, logs_errors=False, is_maximised=bool(index["maximization"]))
    function_class = registry.find_by_log_name(name)
    if function_class is not None and function_class.noise:
        name = function_class.name + records.NOISE_FREE_SUFFIX
        return _Function(name, logs_errors=True, is_noisy=True)
    if function_class is None or not _matches_class(index, function_class):
        return _Function(name, logs_errors=True)
    return _Function(function_class.name, logs_errors=True, function_class=function_class)


def _get_own_attribute_names(index: dict[str, Any], function: _Function) -> Collection[str]:
    """Return the names of the run attributes that hold our metrics, and agree with the rows."""
    if function.is_noisy or not function.logs_errors:
        return ()
    if OWN_ATTRIBUTES_KEY in index:
        return index[OWN_ATTRIBUTES_KEY]
    is_first_release = _FIRST_RELEASE_ATTRIBUTES.issubset(index.get("run_attributes", ()))
    return _FIRST_RELEASE_ATTRIBUTES if is_first_release else ()


def _find_positioned_run(index: dict[str, Any]) -> dict[str, Any] | None:
    """Return the first run that has a best point."""
    runs = (run for scenario in index["scenarios"] for run in scenario["runs"])
    return next((run for run in runs if len(run["best"]["x"])), None)


def _has_logged_error(run: dict[str, Any], error: float) -> bool:
    return math.isclose(error, run["best"]["y"], rel_tol=1e-9, abs_tol=MIN_GAIN)


def _is_sbox(index: dict[str, Any]) -> bool:
    """SBOX has BBOB's names and numbers, and ioh logs a suite's name only if it is given one."""
    if (run := _find_positioned_run(index)) is None:
        return index.get("suite") == "SBOX"
    x, matches = run["best"]["x"], []
    for family in ioh.problem.SBOX, ioh.problem.BBOB:
        problem = family.create(index["function_id"], run["instance"], len(x))
        matches.append(_has_logged_error(run, problem(x) - problem.optimum.y))
    return index.get("suite") == "SBOX" or matches == [True, False]


def _matches_class(index: dict[str, Any], function_class: FunctionClass) -> bool:
    """Return whether a best point has its logged value. A name alone can be reused."""
    if (run := _find_positioned_run(index)) is None:
        return function_class.name in registry.PAPER_CLASSES
    side = run["side"] if "side" in index.get(OWN_ATTRIBUTES_KEY, ()) else None
    return _find_landscape(function_class, len(run["best"]["x"]), run, side) is not None


@functools.lru_cache(4096)
def _get_bbob_optimum(number: int, instance: int) -> float:
    return BbobFunction(number).create_instance(instance, 2).f_opt  # the same in every dimension


def _parse_rows(block: Block, dimension: int, needs_positions: bool) -> Doubles:
    """Return the columns evaluations, raw_y and, if needed and present, the coordinates."""
    column_names = block.header.split()
    if "raw_y" not in column_names:
        raise block.create_error("its header has no column raw_y")
    columns = [0, column_names.index("raw_y")]
    if needs_positions and "x0" in column_names:
        columns += range(start := column_names.index("x0"), start + dimension)
    return block.parse_rows(columns)


def _parse_run(
    key: RunKey, run: dict[str, Any], block: Block, function: _Function, attributes: dict[str, Any]
) -> _ParsedRun:
    rows = _parse_rows(block, key.dimension, function.function_class is not None)
    sign = -1 if function.is_maximised else 1
    rows[:, 1] *= sign
    if rows[-1, 0] < run["evals"]:  # some versions write evals as 0
        raise block.create_error(
            f"it ends at evaluation {rows[-1, 0]:.0f}, but the JSON file lists {run['evals']}"
        )
    evaluations, best = int(rows[-1, 0]), run["best"]
    pattern = RowPattern.from_rows(rows[:, 0], rows[:, 1])
    is_consistent = is_minimum_row(rows[:, 0], rows[:, 1], best["evals"])
    improvements = rows[records.find_improvements(rows[:, 1])]
    counts, values = _merge_best_value(improvements, best["evals"], sign * float(best["y"]))
    best_x = np.array(best["x"], np.float64)

    f_opt = landscape = regions = None
    if function.bbob_number is not None:
        f_opt = _get_bbob_optimum(function.bbob_number, key.instance)
    elif function.function_class is not None and len(values):
        side = attributes.get("side")
        landscape = _find_landscape(function.function_class, key.dimension, run, side)
        is_consistent &= landscape is not None
    if landscape is not None:
        f_opt = landscape.f_opt
        if rows.shape[1] > 2:
            regions = _find_path(landscape, pattern, improvements[: len(values) - 1], run)

    record = records.create_record(
        key,
        evaluations,
        counts,
        values,
        are_errors=function.logs_errors,
        f_opt=f_opt,
        regions=regions,
    )
    if len(best_x) == key.dimension:
        record.arrays["best_x"] = best_x
        if function.bbob_number in _PENALISED_BBOB_NUMBERS and (
            not is_consistent or np.abs(best_x).max() > _BBOB_SIDE / 2
        ):
            problem = ioh.get_problem(function.bbob_number, key.instance, key.dimension)
            _set_error(record, problem(best_x) - problem.optimum.y)
            is_consistent = best["evals"] in rows[:, 0]
    if landscape is not None:
        record.metrics.update(side=landscape.side, chance=landscape.chance)
        if regions is not None:
            record.metrics.update(derive_metrics(record, landscape))
        else:
            region = landscape.region(best_x)
            record.metrics.update(records.derive_final_metrics(record, landscape, region))
    return _ParsedRun(record, attributes, pattern, is_consistent)


def _set_error(record: RunRecord, error: float) -> None:
    record.metrics["error"] = error
    if "f_opt" in record.metrics:
        record.metrics["best_f"] = record.metrics["f_opt"] + error


def _drop_path(record: RunRecord) -> RunRecord:
    """Return `record` without what follows only from the regions of all improvements."""
    metrics = {name: value for name, value in record.metrics.items() if name not in _PATH_METRICS}
    trace = record.arrays["trace"].copy()
    trace["region"] = -1
    return RunRecord(record.key, metrics, record.arrays | {"trace": trace})


def _drop_best_point(record: RunRecord) -> RunRecord:
    metrics = {name: record.metrics[name] for name in _SETTING_METRICS if name in record.metrics}
    return RunRecord(record.key, metrics, {"trace": record.arrays["trace"]})


def _merge_best_value(improvements: Doubles, count: int, value: float) -> tuple[Doubles, Doubles]:
    """Return evaluations and values that end in the JSON file's best, which has all its digits."""
    counts, values = improvements[:, 0], improvements[:, 1]
    if not (len(values) and counts[-1] <= count and value <= values[-1] + MIN_GAIN):
        return counts, values
    is_earlier = counts < count
    return np.append(counts[is_earlier], count), np.append(values[is_earlier].clip(value), value)


def _parse_attributes(run: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {
        column.name: _ATTRIBUTE_TYPES[column.dtype](run[column.name])  # type: ignore[operator]
        for column in METRIC_COLUMNS
        if column.name in names and run.get(column.name, MISSING_ATTRIBUTE) >= 0  # not NaN either
    }


def _find_landscape(
    function_class: FunctionClass, dimension: int, run: dict[str, Any], logged_side: float | None
) -> Landscape | None:
    """Return the landscape on which the run's best point has its logged error, if there is one."""
    best = run["best"]
    if len(best["x"]) != dimension:
        return None
    # ioh's own Analyzer does not log the side.
    for side in [None, _BBOB_SIDE] if logged_side in (None, MISSING_ATTRIBUTE) else [logged_side]:
        landscape = factory.landscape(function_class, run["instance"], dimension, side)
        if _has_logged_error(run, landscape(best["x"]) - landscape.f_opt):
            return landscape
    return None


def _find_path(
    landscape: Landscape, pattern: RowPattern, earlier_rows: Doubles, run: dict[str, Any]
) -> list[int] | None:
    """Return the regions of `earlier_rows` and of the best point, or None if they are uncertain."""
    if not (pattern.is_dense or pattern.is_monotonic):
        return None
    tolerance = _COORDINATE_PRECISION * math.sqrt(landscape.dimension)
    regions = []
    for row in earlier_rows:
        if (region := records.locate_point(landscape, row[2:], row[1], tolerance)) is None:
            return None
        regions.append(region)
    regions.append(landscape.region(run["best"]["x"]))
    if pattern.is_dense or pattern.has_small_gains:
        return regions
    # Near the minima of two equally deep basins, a jump can gain too little to be logged.
    depths, counts = np.unique(landscape.depths[landscape.is_basin], return_counts=True)
    minima = landscape.depths[regions]
    heights = np.append(earlier_rows[:, 1], run["best"]["y"]) + landscape.f_opt - minima
    may_hide_jump = np.isin(minima, depths[counts > 1]) & (heights < 100 * MIN_GAIN)
    return None if may_hide_jump.any() else regions

"""`Results` with values that a test chooses."""

import numpy as np

import btb_suite as btb
from btb_suite._classes.registry import PAPER_CLASSES
from btb_suite._recording.columns import ARRAY_DTYPES
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.builder import RunSetBuilder

_DEFAULT_COLUMNS = {
    "algorithm": "A",
    "function": "F1",
    "dimension": 2,
    "instance": 1,
    "repeat": 1,
    "evaluations": 100,
    "error": 1.0,
    "region": 2,
    "success": False,
    "jumps": 1,
    "chance": 0.25,
    "f_opt": 0.0,
    "budget": 100,
}


def make_results(runs, classes=PAPER_CLASSES, target=1e-10):
    """Each run is a dictionary of its non-default columns, and of arrays such as "trace"."""
    builder = RunSetBuilder()
    for run in runs:
        values = _DEFAULT_COLUMNS | run
        key = RunKey(*map(values.pop, RunKey._fields))
        failure = values.pop("failure", None)
        if failure is None and "trace" not in values:
            region = -1 if values["region"] is None else values["region"]
            values["trace"] = [(1, 0, 1e3), (50, region, values["error"])]
        arrays = {
            name: np.array(values.pop(name), dtype)
            for name, dtype in ARRAY_DTYPES.items()
            if name in values
        }
        record = RunRecord(key, values, arrays)
        if failure is not None:
            record = record.as_failure(failure)
        builder.add_record(record, classes.get(key.function))
    return btb.Results.from_run_set(builder.build_run_set(target))

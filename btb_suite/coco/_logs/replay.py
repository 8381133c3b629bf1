"""Stored runs as COCO logs."""

from pathlib import Path

import numpy as np

from btb_suite._recording.record import RunRecord
from btb_suite._validation import create_file_name, slugify
from btb_suite.coco._logs.directory import LogDirectory, create_unique_directory
from btb_suite.coco._logs.identity import LoggedProblem, NumberedFunction
from btb_suite.coco._logs.rows import RunLog
from btb_suite.coco._logs.triggers import RowOptions, get_evaluation_triggers


def create_export_directory(root: Path, algorithm: str) -> LogDirectory:
    """Create the directory of `algorithm` in `root`."""
    path = create_unique_directory(root / create_file_name(algorithm))
    return LogDirectory(path, slugify(algorithm), algorithm_info=algorithm)


def replay_run(function: NumberedFunction, record: RunRecord) -> RunLog:
    """Return the rows of a run that has the metric `evaluations` and the array `trace`.

    A trace has neither points nor values other than the best, so the best is logged as measured.
    """
    key, metrics, options = record.key, record.metrics, RowOptions()
    side = metrics.get("side") if function.function_class else None
    problem = LoggedProblem(function, key.dimension, key.instance, metrics.get("f_opt", 0.0), side)
    log, evaluations = RunLog(problem, options), metrics["evaluations"]
    trace = record.arrays.get("noise_free_trace", record.arrays["trace"])
    triggers = get_evaluation_triggers(options, key.dimension, evaluations)
    counts = np.union1d(np.minimum(triggers, evaluations), trace["evaluation"])
    values = np.append(np.inf, trace["f"])[trace["evaluation"].searchsorted(counts, "right")]
    log.add_evaluations(np.empty((len(counts), 0)), values, counts)
    if "noise_free_trace" in record.arrays:
        incumbents = record.arrays["trace"]
        counts, values = incumbents["evaluation"].astype(np.int64), incumbents["f"].copy()
        log.add_recommendations(np.empty((len(counts), 0)), values, counts)
    return log

"""The schema of a run: its columns with their SQL and pandas types, and its arrays' dtypes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


class Column(NamedTuple):
    """A column of the table of runs. `dtype` is its pandas type."""

    name: str
    sql_type: str
    dtype: str


KEY_COLUMNS = (
    Column("algorithm", "TEXT", "str"),
    Column("function", "TEXT", "str"),
    Column("dimension", "INTEGER", "int64"),
    Column("instance", "INTEGER", "int64"),
    Column("repeat", "INTEGER", "int64"),
)
# Every metric is nullable: BBOB has no regions, and a failed run has no results.
METRIC_COLUMNS = (
    Column("seed", "INTEGER", "Int64"),
    Column("evaluations", "INTEGER", "Int64"),
    Column("best_f", "REAL", "float64"),
    Column("error", "REAL", "float64"),
    Column("region", "INTEGER", "Int64"),
    Column("success", "INTEGER", "boolean"),
    Column("jumps", "INTEGER", "Int64"),
    Column("chance", "REAL", "float64"),
    Column("f_opt", "REAL", "float64"),
    Column("budget", "INTEGER", "Int64"),
    Column("side", "REAL", "float64"),
    Column("outcome", "TEXT", "string"),
    Column("basins_visited", "INTEGER", "Int64"),
    Column("first_hit", "INTEGER", "Int64"),
    Column("last_jump", "INTEGER", "Int64"),
    Column("attractor", "INTEGER", "Int64"),
    Column("success_auc", "REAL", "float64"),
    Column("aocc", "REAL", "float64"),
)
_COLUMNS = (*KEY_COLUMNS, *METRIC_COLUMNS, Column("failure", "TEXT", "string"))
COLUMN_NAMES = tuple(column.name for column in _COLUMNS)

OUTCOMES = "success", "lost", "missed", "unconverged"
ACCURACIES = 1e-1, 1e-2, 1e-3, 1e-4, 1e-5  # the CEC 2013 niching competition's

# The dtypes are storage formats: arrays are stored as their bytes.
#
# A trace has a row for some changes of the best point: the first, the last, each jump, each that
# crosses one of COCO's targets, and the latest before each of COCO's evaluation triggers. `f` is
# the noise-free value, and `region` is -1 if the function has no regions.
TRACE_DTYPE = np.dtype([("evaluation", "<u4"), ("region", "<i4"), ("f", "<f8")])
ARRAY_DTYPES: dict[str, np.dtype[Any]] = {
    "best_x": np.dtype("<f8"),
    # Under noise this follows the incumbent, so `f` can increase.
    "trace": TRACE_DTYPE,
    # Only under noise: the least noise-free value evaluated so far, as in COCO's noisy suite.
    "noise_free_trace": TRACE_DTYPE,
    # A row for each region with at least one evaluation, funnels included.
    "visits": np.dtype(
        [
            ("region", "<i4"),
            ("first_evaluation", "<u4"),
            ("evaluation_count", "<u4"),
            ("best_error", "<f8"),
        ]
    ),
    # A row for each visited optimal basin: the first evaluation in it with an error of at most
    # each of `ACCURACIES`, or 0 if there was none.
    "optimum_hits": np.dtype([("region", "<i4"), ("evaluations", "<u4", len(ACCURACIES))]),
}


def build_run_table(rows: Iterable[Sequence[Any]], column_names: Sequence[str]) -> pd.DataFrame:
    """Return `rows` as a data frame. Columns of the schema get their dtypes; None is missing."""
    import pandas as pd

    frame = pd.DataFrame(list(rows), columns=list(column_names))
    return frame.astype({c.name: c.dtype for c in _COLUMNS if c.name in column_names})

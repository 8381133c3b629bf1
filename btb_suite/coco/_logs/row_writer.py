"""The kernel that selects and formats the rows of COCO's data files, in the format bbob-new2."""

import math

import numpy as np

from btb_suite._jit.kernel import Indices, Kernel, Matrix, Vector, inline
from btb_suite._jit.simd import allocate_stack, offset_pointer
from btb_suite._jit.struct import Struct, struct
from btb_suite._storage.standard_logs.records import LOGGED_INFINITY, LOGGED_NAN
from btb_suite.coco._logs.formatting import (
    NEWLINE,
    SPACE,
    Text,
    append_text,
    clear_text,
    write_float,
    write_integer,
)
from btb_suite.coco._logs.identity import LoggedProblem
from btb_suite.coco._logs.triggers import RowOptions

MAX_LOGGED_DIMENSION = 6  # in a higher dimension, rows have no coordinates

_MAX_ROW_LENGTH = 512  # a count and nine numbers of at most 41 characters
_NO_CONSTRAINT_EVALUATIONS = ord("0")
_TOLERANCE = 1e-12  # COCO's linear targets, and cocopp, treat a smaller difference as zero
_MIN_TARGET_INDEX = -40
_COCOPP_TARGETS = np.array([10 ** (k / 5) for k in range(_MIN_TARGET_INDEX, 16)])


@struct
class RowWriter(Struct):
    """The state of `write_rows`.

    Attributes:
        target_rows: The rows at which the error reached a new target, as in a .dat file.
        trigger_rows: The rows at evaluation triggers, as in a .tdat file.
        restart_rows: The rows at restarts, as in an .rdat file.
    """

    f_opt: float
    is_barrier_tree: int
    targets_per_decade: int
    min_target: float
    linear_step: float
    precision_x: int
    precision_f: int
    # The `id` of each bytearray.
    target_rows_id: int
    trigger_rows_id: int
    restart_rows_id: int
    best_fields_id: int  # the final row without its count

    best_f: float
    error: float
    target_exponent: float  # of the least logarithmic target that the error has reached
    target_step_count: float  # of the least linear one
    is_recommending: int  # the values are recommendations, not evaluations
    count: int  # the number of the latest evaluation
    trigger_index: int
    last_target_count: int  # the evaluation of the last of `target_rows`
    last_trigger_count: int

    def __init__(self, problem: LoggedProblem, options: RowOptions) -> None:
        buffers = bytearray(), bytearray(), bytearray(), bytearray()
        self.target_rows, self.trigger_rows, self.restart_rows, self._best_fields = buffers
        super().__init__(
            problem.f_opt,
            problem.function.function_class is not None,
            options.number_target_triggers,
            options.log_target_precision,
            options.lin_target_precision,
            options.precision_x,
            options.precision_f,
            *map(id, buffers),
            *[math.inf] * 4,
        )

    def format_final_row(self, count: int) -> bytes:
        """Return the row that ends a run of `count` evaluations, which repeats its best point."""
        return b"%d" % count + self._best_fields


@inline
def _round_away_from_target(error: float) -> float:
    """Return `error`, increased if cocopp would count it as reaching a target that it just misses.

    cocopp's tolerance is 1e-9 of a target, or 1e-12. The minimum of each suboptimal basin of F3
    misses the target 0.01 by 9e-18.
    """
    if not 1e-8 < error < 1e3:
        return error
    target = _COCOPP_TARGETS[math.floor(5 * math.log10(error) + 0.5) - _MIN_TARGET_INDEX]
    min_error = target * (1 + 3e-9) + 2 * _TOLERANCE
    return min_error if target < error < min_error else error


@inline
def _update_targets(writer: RowWriter) -> bool:
    """Return whether `writer.error` reaches a target that no earlier error reached."""
    error, step = writer.error, writer.linear_step
    quotient = error / step if error / step < 1e300 else 1e300
    step_count, exponent = np.ceil(quotient), math.inf
    if step_count > quotient + 0.5 and error - (step_count - 1) * step < _TOLERANCE:
        step_count -= 1
    if writer.targets_per_decade:
        clipped_error = error
        if error < writer.min_target:  # below it, only an error of 0 is a new target
            clipped_error = writer.min_target if error else writer.min_target / 10
        exponent = np.ceil(math.log10(clipped_error) * writer.targets_per_decade)
    is_new = exponent < writer.target_exponent or step_count < writer.target_step_count
    writer.target_exponent, writer.target_step_count = exponent, step_count
    return is_new


@inline
def _write_fields(out: Text, writer: RowWriter, f: float, points: Matrix, index: int) -> int:
    """Write what follows the count in the row of `points[index]`. Return its length."""
    out[0], out[1], length = SPACE, _NO_CONSTRAINT_EVALUATIONS, 2
    values = writer.error, f, writer.best_f
    for column in range(3 + points.shape[1]):
        if column < 3:
            value, precision = values[column], writer.precision_f
        else:
            value, precision = points[index, column - 3], writer.precision_x
        out[length] = SPACE
        length += 1 + write_float(offset_pointer(out, length + 1), value, precision)
    out[length] = NEWLINE
    return length + 1


@Kernel
def write_rows(
    writer: RowWriter,
    points: Matrix,
    values: Vector,
    counts: Indices,
    triggers: Indices,
    restarts: Indices,
) -> None:
    """Append the rows for a block of evaluations.

    `counts` numbers the evaluations, or is empty if they are consecutive. `triggers` and `restarts`
    are increasing counts that end beyond the block.
    """
    row, restart_index, best_index = allocate_stack(_MAX_ROW_LENGTH, np.uint8), 0, -1
    for index in range(values.size):
        count = writer.count = counts[index] if counts.size else writer.count + 1
        f, is_target = values[index], False
        if not abs(f) < math.inf:
            f = LOGGED_INFINITY if f == f else LOGGED_NAN
        best_f = f if f > writer.f_opt else writer.f_opt
        if best_f < writer.best_f:
            writer.best_f, writer.error, best_index = best_f, best_f - writer.f_opt, index
            if writer.is_barrier_tree:
                writer.error = _round_away_from_target(writer.error)
            # COCO does not pass the first evaluation to its target trigger.
            is_target = (count == 1 and not writer.is_recommending) or _update_targets(writer)
        while triggers[writer.trigger_index] < count:
            writer.trigger_index += 1
        while restarts[restart_index] < count:
            restart_index += 1
        is_trigger = triggers[writer.trigger_index] == count
        is_restart = restarts[restart_index] == count
        if not (is_target or is_trigger or is_restart):
            continue
        length = write_integer(row, count)
        length += _write_fields(offset_pointer(row, length), writer, f, points, index)
        if is_target:
            append_text(writer.target_rows_id, row, length)
            writer.last_target_count = count
        if is_trigger:
            append_text(writer.trigger_rows_id, row, length)
            writer.last_trigger_count = count
        if is_restart:
            append_text(writer.restart_rows_id, row, length)
    if best_index >= 0:
        length = _write_fields(row, writer, writer.best_f, points, best_index)
        clear_text(writer.best_fields_id)
        append_text(writer.best_fields_id, row, length)

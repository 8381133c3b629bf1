"""The compiled state of a run, and the kernels that update it. `Evaluator` is its only writer."""

import math

import numpy as np
from numpy.typing import NDArray

from btb_suite._jit.cpython import Object, read_vector
from btb_suite._jit.kernel import Kernel, Matrix, Subroutine, Vector, inline
from btb_suite._jit.random import draw_indexed_normal
from btb_suite._jit.simd import (
    LANES,
    allocate_stack,
    call_address,
    get_data_pointer,
    get_padded_length,
    load_lanes,
    offset_pointer,
    prevent_unrolling,
    store_lanes,
)
from btb_suite._jit.struct import Doubles, Integers, Struct, struct
from btb_suite._jit.vectors import copy_vector
from btb_suite._landscape.evaluation import evaluate_point, read_matrix_row
from btb_suite._landscape.tree import MAX_WIDTH, Tree
from btb_suite._recording.columns import ACCURACIES, ARRAY_DTYPES, TRACE_DTYPE
from btb_suite._recording.record import Trace
from btb_suite._recording.triggers import (
    ERROR_TARGETS,
    LINEAR_TARGET_STEP,
    UNLIMITED_BUDGET,
    compute_evaluation_triggers,
)

SLOW_PATH = -math.inf  # returned in place of a value if nothing was recorded

# Buffers hold rows of doubles, which are exact for evaluation counts and region indices.
_TRACE_WIDTH = 3  # evaluation, region, noise-free value
_INITIAL_ROW_COUNT = 128

# The columns of `Recorder.visits`. An error of at most _THRESHOLD reaches the next accuracy.
_COUNT, _BEST_ERROR, _THRESHOLD, _FIRST_EVALUATION, _HITS = range(5)
_ACCURACY_COUNT = len(ACCURACIES)
_VISIT_WIDTH = _HITS + _ACCURACY_COUNT
_ACCURACIES = np.array([*ACCURACIES, -math.inf])

BBOB_BOUND = 5.0
BBOB_PROBE_EVALUATIONS = 100


@struct
class Recorder(Struct):
    """The counters and buffers of one run.

    A "true" value is noise-free. Any other value is as the optimiser observed it.
    """

    n: int
    width: int
    budget: int
    target: float
    f_opt: float
    noise: float
    noise_seed: int
    noise_address: int  # of `_draw_noise`, which is compiled only for a noisy function

    evaluations: int
    is_over: int  # the budget is spent or the target is reached
    is_blocked: int  # the run is over or a buffer is full: record nothing
    is_locked: int  # a kernel is recording without the GIL
    hint: int  # the region to test first; the driver sets it for each individual
    # Up to this count, an evaluation that improves nothing only needs counting. Whatever changes
    # a trigger or enables a channel sets it to 0, and the next evaluation recomputes it.
    routine_limit: int

    trigger_evaluation: int  # see `Evaluator.set_trigger`
    trigger_improvement: int

    last_x: Doubles
    last_f: float
    last_true_f: float
    best_x: Doubles
    best_f: float
    best_evaluation: int
    best_true_f: float

    visits: Doubles  # a row for each region

    trace: Doubles  # of `best_true_f`
    trace_length: int
    trace_capacity: int
    keeps_last_row: int  # otherwise the next improvement overwrites that row
    target_index: int  # the next of `ERROR_TARGETS`
    evaluation_triggers: Integers
    trigger_index: int  # the first of `evaluation_triggers` at or after the last row

    incumbents: Doubles  # a trace with every change of `best_x`, once observed values differ
    incumbent_count: int
    incumbent_capacity: int  # 0 until then

    samples: Doubles  # rows: leading coordinates, then the true value
    sample_count: int
    sample_capacity: int  # 0 if samples are not kept
    sample_coordinate_count: int
    samples_improvements_only: int

    is_in_bbob_box: int  # every point so far is in [-5, 5]^n; the next fields are valid until not
    extents: Doubles  # for each coordinate, its greatest magnitude below and above zero
    early_outer_count: int  # of the first 100 points, those outside [-4, 4]^n
    boundary_count: int  # points on the boundary of [-5, 5]^n

    def __init__(self, dimension: int, region_count: int, f_opt: float) -> None:
        width = get_padded_length(dimension)
        super().__init__(dimension, width, UNLIMITED_BUDGET, 0.0, f_opt)
        triggers = compute_evaluation_triggers(dimension)
        self.allocate(
            last_x=width,
            best_x=width,
            visits=region_count * _VISIT_WIDTH,
            trace=_INITIAL_ROW_COUNT * _TRACE_WIDTH,
            evaluation_triggers=len(triggers),
            extents=2 * dimension,
        )
        self.trace_capacity = _INITIAL_ROW_COUNT
        self.evaluation_triggers[:] = triggers
        self.last_f = self.last_true_f = self.best_f = self.best_true_f = math.inf
        self.last_x[:dimension] = self.best_x[:dimension] = math.nan

    def enable_noise(self, noise: float, seed: int) -> None:
        """Add Gaussian noise with the standard deviation `noise` to every observed value."""
        self.noise, self.noise_seed, self.noise_address = noise, seed, _draw_noise.address
        self.enable_incumbents()

    def enable_incumbents(self) -> None:
        """Follow the best observed point separately. Until now it has been the best true one."""
        self.allocate(incumbents=self.trace.size)
        self.incumbents[:] = self.trace
        self.incumbent_count, self.incumbent_capacity = self.trace_length, self.trace_capacity
        self.routine_limit = 0

    def enable_samples(self, capacity: int, coordinate_count: int) -> None:
        """Store this many leading coordinates, and the true value, of each later evaluation."""
        self.sample_coordinate_count = coordinate_count
        self.allocate_uninitialised(samples=capacity * (coordinate_count + 1) + LANES)
        self.sample_count, self.sample_capacity, self.routine_limit = 0, capacity, 0

    def grow_buffers(self) -> None:
        """Double each full buffer, and unblock the recorder unless the run is over."""
        if self.trace_length == self.trace_capacity:
            self._double_buffer("trace")
            self.trace_capacity *= 2
        if self.incumbent_count == self.incumbent_capacity > 0:
            self._double_buffer("incumbents")
            self.incumbent_capacity *= 2
        if self.sample_count == self.sample_capacity > 0 and not self.is_over:
            self._double_buffer("samples")
            self.sample_capacity *= 2
        self.is_blocked = self.is_over

    def _double_buffer(self, name: str) -> None:
        content = getattr(self, name)
        self.allocate(**{name: 2 * content.size})
        getattr(self, name)[: content.size] = content

    def get_trace(self) -> Trace:
        return convert_trace(self.trace[: self.trace_length * _TRACE_WIDTH])

    def get_incumbents(self) -> Trace:
        return convert_trace(self.incumbents[: self.incumbent_count * _TRACE_WIDTH])

    def get_samples(self) -> NDArray[np.float64]:
        """Return a view of the stored rows."""
        width = self.sample_coordinate_count + 1
        return self.samples[: self.sample_count * width].reshape(-1, width)

    def get_visits(self) -> NDArray[np.void]:
        table = self.visits.reshape(-1, _VISIT_WIDTH)
        (regions,) = table[:, _COUNT].nonzero()
        rows, visits = table.take(regions, axis=0), np.empty(len(regions), ARRAY_DTYPES["visits"])
        visits["region"] = regions
        visits["first_evaluation"] = rows[:, _FIRST_EVALUATION]
        visits["evaluation_count"] = rows[:, _COUNT]
        visits["best_error"] = rows[:, _BEST_ERROR]
        return visits

    def get_accuracy_hits(self, regions: NDArray[np.integer]) -> NDArray[np.void]:
        """Return the first evaluation at each accuracy, for those `regions` that were visited."""
        rows = self.visits.reshape(-1, _VISIT_WIDTH).take(regions, axis=0).tolist()
        pairs = zip(regions.tolist(), rows, strict=True)
        hits = [(region, row[_HITS:]) for region, row in pairs if row[_COUNT]]
        return np.array(hits, ARRAY_DTYPES["optimum_hits"])


def convert_trace(buffer: NDArray[np.float64]) -> Trace:
    """Return a flat buffer of (evaluation, region, value) rows as an array of `TRACE_DTYPE`."""
    trace = np.empty(len(buffer) // _TRACE_WIDTH, TRACE_DTYPE)
    for index, name in enumerate(("evaluation", "region", "f")):
        trace[name] = buffer[index::_TRACE_WIDTH]
    return trace


@inline
def _count_evaluation(recorder: Recorder, x: Doubles, true_f: float, f: float) -> None:
    recorder.evaluations += 1
    recorder.last_f, recorder.last_true_f = f, true_f
    copy_vector(recorder.last_x, x, recorder.width)


@inline
def _get_visit(recorder: Recorder, region: int) -> Doubles:
    return offset_pointer(recorder.visits, region * _VISIT_WIDTH)


@inline
def _is_new_level(visit: Doubles, error: float) -> bool:
    """Return whether an evaluation is the region's first, or reaches its next accuracy."""
    return visit[_COUNT] == 0 or error <= visit[_THRESHOLD]


@inline
def _count_visit(visit: Doubles, error: float) -> None:
    visit[_COUNT] += 1
    visit[_BEST_ERROR] = error if error < visit[_BEST_ERROR] else visit[_BEST_ERROR]


@inline
def _record_visit(recorder: Recorder, region: int, error: float) -> None:
    visit = _get_visit(recorder, region)
    if visit[_COUNT] == 0:
        visit[_FIRST_EVALUATION], visit[_BEST_ERROR] = recorder.evaluations, error
    if _is_new_level(visit, error):
        level = 0
        while error <= _ACCURACIES[level]:
            if visit[_HITS + level] == 0:
                visit[_HITS + level] = recorder.evaluations
            level = prevent_unrolling(level + 1)
        visit[_THRESHOLD] = _ACCURACIES[level]
    _count_visit(visit, error)


@inline
def _record_true_improvement(recorder: Recorder, true_f: float, region: int) -> None:
    """Append a row to the trace, or overwrite the last one if no trigger needs it."""
    while recorder.evaluation_triggers[recorder.trigger_index] < recorder.evaluations:
        recorder.trigger_index += 1
        recorder.keeps_last_row = 1
    last_row = offset_pointer(recorder.trace, (recorder.trace_length - 1) * _TRACE_WIDTH)
    is_required = recorder.trace_length == 0 or last_row[1] != region
    row = offset_pointer(last_row, recorder.keeps_last_row * _TRACE_WIDTH)
    row[0], row[1], row[2] = recorder.evaluations, region, true_f
    recorder.trace_length += recorder.keeps_last_row

    error, previous_error = true_f - recorder.f_opt, recorder.best_true_f - recorder.f_opt
    while error <= ERROR_TARGETS[recorder.target_index] and error > -math.inf:
        recorder.target_index += 1
        is_required = True
    if previous_error > LINEAR_TARGET_STEP and error < math.inf:
        is_required |= np.ceil(error / LINEAR_TARGET_STEP) < np.ceil(
            previous_error / LINEAR_TARGET_STEP
        )
    recorder.keeps_last_row, recorder.best_true_f = is_required, true_f
    recorder.is_over |= error < recorder.target and recorder.target > 0
    recorder.is_blocked |= recorder.is_over | (recorder.trace_length == recorder.trace_capacity)


@inline
def _record_incumbent(recorder: Recorder, true_f: float, region: int) -> None:
    row = offset_pointer(recorder.incumbents, recorder.incumbent_count * _TRACE_WIDTH)
    row[0], row[1], row[2] = recorder.evaluations, region, true_f
    recorder.incumbent_count += 1
    recorder.is_blocked |= recorder.incumbent_count == recorder.incumbent_capacity


@inline
def _record_sample(recorder: Recorder, x: Doubles, true_f: float) -> None:
    count, d = recorder.sample_coordinate_count, 0
    row = offset_pointer(recorder.samples, recorder.sample_count * (count + 1))
    while d < count:  # whole vectors: the excess lands in the next rows, or in the buffer's padding
        store_lanes(row, d, load_lanes(x, d))
        d = prevent_unrolling(d + LANES)
    row[count] = true_f
    recorder.sample_count += 1
    recorder.is_blocked |= recorder.sample_count == recorder.sample_capacity


@inline
def _record_extents(recorder: Recorder, x: Doubles) -> None:
    norm, d = 0.0, 0
    while d < recorder.n:
        magnitude, index = abs(x[d]), 2 * d + (x[d] > 0)
        if magnitude > recorder.extents[index]:
            recorder.extents[index] = magnitude
        if magnitude > norm:
            norm = magnitude
        d = prevent_unrolling(d + 1)
    recorder.is_in_bbob_box = norm <= BBOB_BOUND + 1e-6
    recorder.boundary_count += norm >= BBOB_BOUND - 1e-3
    recorder.early_outer_count += norm > 4 and recorder.evaluations <= BBOB_PROBE_EVALUATIONS


@inline
def _record_evaluation(
    recorder: Recorder, x: Doubles, true_f: float, f: float, region: int
) -> None:
    """Update every channel. Only a strict improvement, which NaN never is, moves a best point."""
    _count_evaluation(recorder, x, true_f, f)
    if region >= 0:
        _record_visit(recorder, region, true_f - recorder.f_opt)
    if recorder.is_in_bbob_box:
        _record_extents(recorder, x)
    if recorder.sample_capacity and (f < recorder.best_f or not recorder.samples_improvements_only):
        _record_sample(recorder, x, true_f)
    if f < recorder.best_f:
        recorder.best_f, recorder.best_evaluation = f, recorder.evaluations
        copy_vector(recorder.best_x, x, recorder.width)
        if recorder.incumbent_capacity:
            _record_incumbent(recorder, true_f, region)
    if true_f < recorder.best_true_f:
        _record_true_improvement(recorder, true_f, region)
    if recorder.evaluations >= recorder.budget:
        recorder.is_over = recorder.is_blocked = 1

    has_channels = recorder.is_in_bbob_box | recorder.sample_capacity | recorder.incumbent_capacity
    if recorder.is_blocked | has_channels:
        recorder.routine_limit = 0
    elif recorder.trigger_evaluation < recorder.budget:
        recorder.routine_limit = recorder.trigger_evaluation - 1
    else:
        recorder.routine_limit = recorder.budget - 1


@Subroutine
def _draw_noise(recorder: Recorder) -> float:
    """Return the next evaluation's noise, which depends on the seed and the index only."""
    return recorder.noise * draw_indexed_normal(recorder.noise_seed, recorder.evaluations)


@inline
def _add_noise(recorder: Recorder, true_f: float) -> float:
    if recorder.noise_address:
        return true_f + call_address(recorder.noise_address, (recorder,))
    return true_f


@Subroutine
def _record_in_full(
    recorder: Recorder, x: Doubles, true_f: float, region: int, is_forced: bool
) -> float:
    """The part of `record_row` for an evaluation that is not routine."""
    if recorder.is_blocked:
        return SLOW_PATH
    f = _add_noise(recorder, true_f)
    if not is_forced:
        if recorder.evaluations + 1 >= recorder.trigger_evaluation or not true_f < math.inf:
            return SLOW_PATH
        if recorder.trigger_improvement and (f < recorder.best_f or true_f < recorder.best_true_f):
            return SLOW_PATH
    _record_evaluation(recorder, x, true_f, f, region)
    return f


@inline
def record_row(recorder: Recorder, tree: Tree, x: Doubles, is_forced: bool) -> float:
    """Evaluate a padded row on `tree`, record it, and return the observed value.

    Return `SLOW_PATH` and record nothing if the recorder is blocked. Unless `is_forced`, do the
    same if the evaluation meets the trigger or its value is not finite.
    """
    f, region = evaluate_point(tree, x, recorder.hint)
    recorder.hint, error = region, f - recorder.f_opt
    if recorder.evaluations < recorder.routine_limit and recorder.best_f <= f < math.inf:
        visit = _get_visit(recorder, region)
        if not _is_new_level(visit, error):
            _count_evaluation(recorder, x, f, f)
            _count_visit(visit, error)
            return f
    return _record_in_full(recorder, x, f, region, is_forced)


@Kernel
def record_point(recorder: Recorder, tree: Tree, x: Object) -> float:
    """`record_row` for a Python object. Return `SLOW_PATH` too if `x` needs `as_point`."""
    row = allocate_stack(MAX_WIDTH, np.float64)
    if recorder.is_locked or not read_vector(row, x, recorder.n):
        return SLOW_PATH
    return record_row(recorder, tree, row, False)


@Kernel
def record_point_forced(recorder: Recorder, tree: Tree, x: Object) -> float:
    """As `record_point`, but ignore the trigger and record a value that is not finite."""
    row = allocate_stack(MAX_WIDTH, np.float64)
    if not read_vector(row, x, recorder.n):
        return SLOW_PATH
    return record_row(recorder, tree, row, True)


@Kernel
def record_batch(
    recorder: Recorder, tree: Tree, max_evaluations: int, points: Matrix, values: Vector, start: int
) -> int:
    """Apply `record_row` to `points` from row `start` on. Return the first row not recorded."""
    row = allocate_stack(MAX_WIDTH, np.float64)
    index = start
    while index < points.shape[0] and index - start < max_evaluations and not recorder.is_locked:
        read_matrix_row(row, points, index)
        f = record_row(recorder, tree, row, False)
        if f == SLOW_PATH:
            break
        values[index] = f
        index += 1
    return index


@Kernel
def record_value(recorder: Recorder, row: Vector, true_f: float, f: float, region: int) -> bool:
    """Record values computed elsewhere at a padded `row`. Return False if blocked."""
    if recorder.is_blocked:
        return False
    _record_evaluation(recorder, get_data_pointer(row), true_f, f, region)
    return True


@Kernel
def add_noise(recorder: Recorder, true_f: float) -> float:
    """Return what the next evaluation would observe for `true_f`."""
    return _add_noise(recorder, true_f)

"""The single path from a point to its value, its region and the record of its run."""

import array
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from btb_suite._landscape.landscape import Landscape
from btb_suite._landscape.points import DOUBLE, as_point
from btb_suite._landscape.tree import NO_REGION, Tree
from btb_suite._recording import recorder as kernels
from btb_suite._recording.functions import FunctionInstance
from btb_suite._recording.hard_coded_box import describe_hard_coded_box
from btb_suite._recording.metrics import check_metric, derive_metrics
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._recording.recorder import (
    BBOB_BOUND,
    SLOW_PATH,
    Recorder,
    convert_trace,
)
from btb_suite._recording.triggers import UNLIMITED_BUDGET, thin_trace
from btb_suite._validation import InputError, create_value_error

__all__ = ["NO_TREE", "SLOW_PATH", "Evaluator", "RunTerminated", "Samples", "force_slow_path"]

type Doubles = NDArray[np.float64]
type SampleConsumer = Callable[[Doubles, Doubles], object]

MAX_LOGGED_METRICS = 100
_SAMPLE_BUFFER_ROWS = 1024
NO_TREE = Tree.__new__(Tree)  # no regions: the argument of kernels where there is no landscape


class RunTerminated(BaseException):
    """Raised by a call after the budget is spent or the target is reached.

    It is not an `Exception`, so that an optimiser's error handling does not catch it.
    """


@dataclass(frozen=True)
class Samples:
    """Every point that a run evaluated, in order, with its noise-free value.

    `best_x` is the point at which the run is scored, and `visits` is as in its record.
    """

    points: Doubles
    values: Doubles
    best_x: Doubles
    instance: FunctionInstance
    visits: NDArray[np.void]


def force_slow_path(x: object) -> float:
    """Replace `Evaluator.evaluate_fast` where every call must take the slow path."""
    return SLOW_PATH


class Evaluator:
    """Evaluates points on one instance and records one run. It is thread-safe.

    Args:
        instance: The function instance, or a landscape.
        budget: The number of evaluations after which the run is over, or None for no limit.
        target: The run is over once its error is below this. It is ignored under noise.
        seed: The run's seed, which becomes a metric.
        keep_samples: Whether to keep every point and value, for `get_samples`.
        keep_path: Whether to keep each best point so far instead, for `get_path`.
        noise_seed: The seed of the noise. The default is `seed`, or else 0.

    Attributes:
        recorder: The compiled state, whose fields other modules may read but not write.
        lock: Held during every update other than by `evaluate_fast`.
    """

    def __init__(
        self,
        instance: FunctionInstance | Landscape,
        budget: int | None = None,
        target: float = 0.0,
        seed: int | None = None,
        keep_samples: bool = False,
        *,
        keep_path: bool = False,
        noise_seed: int | None = None,
    ) -> None:
        if isinstance(instance, Landscape):
            self.landscape: Landscape | None = instance
        else:
            self.instance, self.landscape = instance, instance.landscape
        landscape, dimension = self.landscape, instance.dimension
        self.is_noisy = landscape is not None and landscape.noise > 0
        self.budget, self.seed = budget, seed
        self.target = 0.0 if self.is_noisy else target
        self._logged_metrics: dict[str, bool | int | float] = {}
        self.lock = threading.RLock()
        self._tree = NO_TREE if landscape is None else landscape.tree
        self._sample_consumer: SampleConsumer | None = None
        self._recommended_x: Doubles | None = None
        self._recommendations = array.array("d")  # rows of a trace

        self.recorder = recorder = Recorder(dimension, self._tree.region_count, instance.f_opt)
        recorder.budget, recorder.target = budget or UNLIMITED_BUDGET, self.target
        # The evaluations after which a kernel returns to Python, so that Ctrl-C is handled.
        self._slice_length = 2**30 // ((self._tree.region_count + dimension) * recorder.width) + 1
        if landscape is not None:
            recorder.is_in_bbob_box = landscape.side > 2 * BBOB_BOUND
            if self.is_noisy:
                noise_seed = (seed or 0) if noise_seed is None else noise_seed
                recorder.enable_noise(landscape.noise, noise_seed)
        if keep_samples or keep_path:
            # The operating system commits the pages of a budget's rows only as they are written.
            capacity = budget if keep_samples and budget else _SAMPLE_BUFFER_ROWS
            recorder.enable_samples(capacity, dimension)
            recorder.samples_improvements_only = not keep_samples
        self.set_trigger()

    @functools.cached_property
    def instance(self) -> FunctionInstance:
        """The function instance. For a landscape it is created on first use."""
        assert self.landscape is not None
        return FunctionInstance.from_landscape(self.landscape)

    @property
    def is_over(self) -> bool:
        """Whether the budget is spent or the target is reached."""
        return bool(self.recorder.is_over)

    @functools.cached_property
    def evaluate_fast(self) -> Callable[[Any], float]:
        """A compiled call that records x and returns its observed value, which is finite.

        It returns `SLOW_PATH` instead, and records nothing, if x needs conversion, the value is
        not finite, the evaluation meets the trigger, a buffer is full, the run is over, or the
        function is not a barrier tree. The caller then uses `evaluate`.
        """
        if self.landscape is None:
            return force_slow_path
        # Two bound methods cost about 20 ns less for each call than `functools.partial`.
        return MethodType(MethodType(kernels.record_point.entry, self.recorder), self._tree)

    def set_trigger(self, evaluation: int | None = None, improvement: bool = False) -> None:
        """Make the compiled paths decline the evaluations that a log may need.

        Args:
            evaluation: Decline evaluations from this number on.
            improvement: Whether to decline a point that improves the observed or noise-free best.
        """
        if self.landscape is None:
            return  # `trigger_evaluation` stays 0
        recorder = self.recorder
        recorder.trigger_evaluation = UNLIMITED_BUDGET if evaluation is None else evaluation
        recorder.trigger_improvement = improvement
        recorder.routine_limit = 0

    def evaluate(self, x: ArrayLike) -> float:
        """Record `x` and return its observed value. Raise `RunTerminated` if the run is over."""
        recorder = self.recorder
        with self.lock:
            if recorder.is_blocked:
                self._unblock_recorder()
            if self.landscape is None:
                point = as_point(x, recorder.n)
                f = self._compute_true_value(point)
                self._record_value(point, f, f, NO_REGION)
                return f
            while (f := kernels.record_point_forced.entry(recorder, self._tree, x)) == SLOW_PATH:
                x = as_point(x, recorder.n)
                self._unblock_recorder()
            return f

    def evaluate_batch(
        self, points: NDArray[Any], evaluate_slow: Callable[[Doubles], float] | None = None
    ) -> Doubles:
        """Record the rows of `points` in order, and return their observed values.

        If the run ends before the last row, the earlier rows count and `RunTerminated` is raised.

        Args:
            points: Real numbers of shape (m, n), as `as_points` returns them.
            evaluate_slow: Records each row that `evaluate_fast` would decline. The default is
                `evaluate`.
        """
        evaluate_slow = evaluate_slow or self.evaluate
        points, values = points.astype(DOUBLE, copy=False), np.empty(len(points))
        if self.landscape is None:
            values[:] = [evaluate_slow(point) for point in points]
            return values
        record_batch, index = kernels.record_batch.entry, 0
        while (
            index := record_batch(
                self.recorder, self._tree, self._slice_length, points, values, index
            )
        ) < len(points):
            values[index] = evaluate_slow(points[index])
            index += 1
        return values

    def run_kernel[R](self, kernel: Callable[..., R], *arguments: Any) -> R:
        """Return `kernel(recorder, tree, max_evaluations, *arguments)`, with exclusive access.

        The kernel evaluates through `record_row`, and may release the GIL.
        """
        with self.lock:
            self.recorder.is_locked = 1
            try:
                return kernel(self.recorder, self._tree, self._slice_length, *arguments)
            finally:
                self.recorder.is_locked = 0

    def add_evaluation(self, x: ArrayLike, f: float) -> None:
        """Record an evaluation at `x` whose observed value `f` was computed elsewhere.

        On a barrier tree, `f` may include noise or a penalty: it selects the incumbent, and the
        landscape gives the noise-free value and the region.
        """
        point, landscape = as_point(x, self.recorder.n), self.landscape
        with self.lock:
            if landscape is None:
                self._record_value(point, f, f, NO_REGION)
                return
            true_f = landscape(point)
            if f != true_f and math.isfinite(true_f) and not self.recorder.incumbent_capacity:
                self.recorder.enable_incumbents()
            self._record_value(point, true_f, f, landscape.region(point))

    def count_rejected(self, count: int = 1) -> None:
        """Count evaluations that gave no value, such as those that a hard constraint rejects."""
        recorder = self.recorder
        with self.lock:
            self._unblock_recorder()
            recorder.evaluations = min(recorder.evaluations + count, recorder.budget)
            if recorder.evaluations == recorder.budget:
                recorder.is_over = recorder.is_blocked = 1

    def preview_value(self, x: ArrayLike) -> float:
        """Return the value that `evaluate(x)` would return now, without recording it."""
        true_f = self._compute_true_value(as_point(x, self.recorder.n))
        return kernels.add_noise(self.recorder, true_f) if self.is_noisy else true_f

    def recommend(self, x: ArrayLike) -> float:
        """Make `x` the incumbent if the function is noisy, and return its noise-free value.

        It does not count as an evaluation, and is allowed after the run is over.
        """
        point = as_point(x, self.recorder.n)
        true_f = self._compute_true_value(point)
        if self.landscape is not None and self.is_noisy:
            if not math.isfinite(true_f):
                raise create_value_error("x", "a point with a finite value", point.tolist())
            with self.lock:
                evaluation = max(self.recorder.evaluations, 1)
                self._recommendations.extend((evaluation, self.landscape.region(point), true_f))
                self._recommended_x = point
        return true_f

    def log_metric(self, name: str, value: float) -> None:
        """Set the metric `name` of this run's record to the number `value`."""
        number = check_metric(name, value)
        if name not in self._logged_metrics and len(self._logged_metrics) >= MAX_LOGGED_METRICS:
            raise InputError(
                f"a run can log at most {MAX_LOGGED_METRICS} metrics, and {name!r} is one more",
                "name",
            )
        self._logged_metrics[name] = number

    def _compute_true_value(self, point: Doubles) -> float:
        objective = self.instance.objective if self.landscape is None else self.landscape
        assert objective is not None, "without an objective, use `add_evaluation`"
        return float(objective(point))

    def _record_value(self, point: Doubles, true_f: float, f: float, region: int) -> None:
        row = np.zeros(self.recorder.width)
        row[: len(point)] = point
        while not kernels.record_value.entry(self.recorder, row, true_f, f, region):
            self._unblock_recorder()

    def _unblock_recorder(self) -> None:
        """Make room in the recorder's buffers, or raise `RunTerminated` if the run is over."""
        recorder = self.recorder
        if recorder.is_over:
            raise RunTerminated
        if recorder.is_blocked:
            if recorder.sample_count == recorder.sample_capacity:
                self.flush_samples()
            recorder.grow_buffers()

    def stream_samples(self, consumer: SampleConsumer, coordinate_count: int) -> None:
        """Pass all later evaluations to `consumer(points, noise_free_values)` in blocks.

        The arrays are views that are valid during the call only. `points` has the first
        `coordinate_count` coordinates. `flush_samples` delivers an incomplete block.
        An evaluator has at most one consumer.
        """
        with self.lock:
            self._sample_consumer = consumer
            self.recorder.enable_samples(_SAMPLE_BUFFER_ROWS, coordinate_count)

    @contextlib.contextmanager
    def _block_fast_path(self) -> Iterator[None]:
        """Make `evaluate_fast` decline other threads' calls, which then wait for `lock`."""
        was_locked, self.recorder.is_locked = self.recorder.is_locked, 1
        try:
            yield
        finally:
            self.recorder.is_locked = was_locked

    def flush_samples(self) -> None:
        """Pass the pending evaluations to the consumer of `stream_samples`, if there is one."""
        recorder = self.recorder
        with self.lock:
            if self._sample_consumer is None or not recorder.sample_count:
                return
            with self._block_fast_path():
                rows = recorder.get_samples()
                self._sample_consumer(rows[:, :-1], rows[:, -1])
                recorder.sample_count = 0

    def get_samples(self) -> Samples:
        """Return views of the evaluations so far. This requires `keep_samples`."""
        rows = self.recorder.get_samples()
        visits = self.recorder.get_visits()
        return Samples(rows[:, :-1], rows[:, -1], self._get_incumbent(), self.instance, visits)

    def get_path(self) -> Doubles:
        """Return the (m, n) points that were the best so far. This requires `keep_path`."""
        return self.recorder.get_samples()[:, :-1].copy()

    def _get_incumbent(self) -> Doubles:
        if self._recommended_x is not None:
            return self._recommended_x
        return self.recorder.best_x[: self.recorder.n].copy()

    def create_record(self, key: RunKey) -> RunRecord:
        """Return the record of the run so far, which is a failure if its box was hard-coded."""
        with self.lock, self._block_fast_path():
            arrays = self._collect_arrays()
            record = RunRecord(key, self._collect_metrics(arrays["trace"]), arrays)
            failure = describe_hard_coded_box(self.recorder, self.landscape)
        if failure is not None:
            return record.as_failure(failure)
        record.metrics.update(derive_metrics(record, self.landscape), **self._logged_metrics)
        return record

    def _collect_arrays(self) -> dict[str, NDArray[Any]]:
        recorder = self.recorder
        arrays = {"best_x": self._get_incumbent(), "trace": recorder.get_trace()}
        if recorder.incumbent_capacity:
            incumbents = recorder.get_incumbents()
            if self._recommendations:
                recommended = convert_trace(np.array(self._recommendations))
                is_earlier = incumbents["evaluation"] < recommended["evaluation"][0]
                incumbents = np.concatenate([incumbents[is_earlier], recommended])
            arrays["noise_free_trace"] = arrays["trace"]
            arrays["trace"] = thin_trace(incumbents, recorder.f_opt, recorder.n)
        if self.landscape is not None:
            arrays["visits"] = recorder.get_visits()
            arrays["optimum_hits"] = recorder.get_accuracy_hits(self.landscape.optimal_regions)
        return arrays

    def _collect_metrics(self, trace: NDArray[np.void]) -> dict[str, Any]:
        best_f, f_opt = float(trace["f"][-1]) if len(trace) else math.inf, self.recorder.f_opt
        metrics: dict[str, Any] = {"evaluations": self.recorder.evaluations, "best_f": best_f}
        if self.seed is not None:
            metrics["seed"] = self.seed
        if self.budget is not None:
            metrics["budget"] = self.budget
        if math.isfinite(f_opt):
            metrics |= {"error": abs(best_f - f_opt), "f_opt": f_opt}
        if self.landscape is not None:
            metrics |= {"chance": self.landscape.chance, "side": self.landscape.side}
        return metrics

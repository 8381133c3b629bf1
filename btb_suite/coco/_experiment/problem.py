"""A problem with the interface of cocoex's: a facade over `Evaluator`."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

import numpy as np
from cocoex.exceptions import InvalidProblemException
from numpy.typing import ArrayLike, NDArray

from btb_suite._landscape.landscape import Landscape
from btb_suite._landscape.points import as_point, as_points
from btb_suite._recording.evaluator import SLOW_PATH, Evaluator, force_slow_path
from btb_suite._recording.functions import FunctionInstance
from btb_suite._storage.open_runs import register_finalizer
from btb_suite._validation import InputError, create_value_error
from btb_suite.coco._experiment.functions import BBOB_SIDE, BareProblem
from btb_suite.coco._experiment.observer import Observer
from btb_suite.coco._logs.dispatcher import LogDispatcher
from btb_suite.coco._logs.identity import LoggedProblem, NumberedFunction

_FINAL_TARGET = 1e-8


class Problem:
    """A function that counts its evaluations and can be observed. A `Suite` creates these.

    Args:
        bare: A `BareProblem` of the suite "btb", or cocoex's own of the suite "bbob".
        index: The problem's index in its unfiltered suite.

    Attributes:
        landscape: The geometry of a barrier tree, or None for a BBOB function.
    """

    number_of_objectives = 1
    number_of_constraints = number_of_integer_variables = evaluations_constraints = 0
    largest_fvalues_of_interest = None

    def __init__(self, bare: Any, index: int = 0) -> None:
        dimension, instance, f_opt = bare.dimension, bare.instance, bare.best_value()
        self.landscape: Landscape | None = None
        if isinstance(bare, BareProblem):
            self.landscape, function, side = (
                bare.landscape,
                bare.numbered_function,
                bare.landscape.side,
            )
            evaluator = Evaluator(bare.landscape, noise_seed=bare.seed)
        else:
            function, side = NumberedFunction(bare.function), None
            evaluator = Evaluator(FunctionInstance(instance, dimension, f_opt, objective=bare))
        self._set_evaluator(evaluator)
        self._logged_problem = LoggedProblem(function, dimension, instance, f_opt, side)
        self._f_opt = f_opt
        self.dimension = self.number_of_variables = dimension
        self.id_function, self.id_instance = function.number, instance
        self.id_triple = function.number, dimension, instance
        self.id: str | None = function.format_problem_id(dimension, instance)
        self.name: str | None = function.format_problem_name(dimension, instance)
        self.index, self.suite = index, function.suite
        self.upper_bounds = np.full(dimension, (side or BBOB_SIDE) / 2)
        self.lower_bounds = -self.upper_bounds
        self.observers: list[Observer] = []
        self._proposal_count = 0
        self._unobserved_evaluations, self._unobserved_best_f = 0, sys.float_info.max
        self._dispatcher: LogDispatcher | None = None
        self._finalizer: Callable[[], object] | None = None

    def _set_evaluator(self, evaluator: Evaluator) -> None:
        self._evaluator, self._recorder = evaluator, evaluator.recorder
        self._evaluate_fast: Callable[[Any], float] = evaluator.evaluate_fast

    def _get_evaluator(self) -> Evaluator | None:
        """Return the evaluator that a bundled optimiser may run on directly, if there is one."""
        is_forked = self._dispatcher is not None and self._dispatcher.is_forked
        return None if self.id is None or is_forked else self._evaluator

    def __call__(self, x: ArrayLike) -> Any:
        """Return the value at the point `x`, or the values at the rows of the matrix `x`.

        As in COCO, a point with a NaN or infinite coordinate is neither counted nor logged.
        """
        f = self._evaluate_fast(x)
        if f > SLOW_PATH:
            return f
        self._check_usable()
        points = as_points(x, self.dimension)
        if points.ndim == 1:
            return self._evaluate_point(points)
        return self._evaluator.evaluate_batch(points, self._evaluate_point)

    def _evaluate_point(self, x: NDArray[Any]) -> float:
        evaluator = self._evaluator
        return evaluator.evaluate(x) if np.isfinite(x).all() else evaluator.preview_value(x)

    def _check_usable(self) -> None:
        if self.id is None:
            error = InvalidProblemException()
            error.add_note("The problem was freed, by free() or by advancing its suite.")
            raise error
        if self._dispatcher is not None:
            self._dispatcher.check_process()

    @property
    def evaluations(self) -> int:
        """The number of evaluations so far."""
        return self._unobserved_evaluations + self._recorder.evaluations

    @property
    def best_observed_fvalue1(self) -> float:
        """The least value returned so far."""
        return min(self._unobserved_best_f, self._recorder.best_f)

    @property
    def final_target_hit(self) -> bool:
        """Whether the error has been at most 1e-8. Under noise it is always False."""
        is_hit = self.best_observed_fvalue1 - self._f_opt <= _FINAL_TARGET
        return is_hit and not self._evaluator.is_noisy

    @property
    def initial_solution(self) -> NDArray[np.float64]:
        """The centre of the box."""
        return np.zeros(self.dimension)

    def initial_solution_proposal(self, restart_number: int | None = None) -> NDArray[np.float64]:
        """Return the centre for restart 0, or else a point of triangular density from `np.random`.

        Args:
            restart_number: The default is the number of earlier calls without this argument.
        """
        if restart_number is None:
            restart_number, self._proposal_count = self._proposal_count, self._proposal_count + 1
        if restart_number <= 0:
            return self.initial_solution
        uniform_sums = np.random.rand(2, self.dimension).sum(axis=0)
        return self.lower_bounds + uniform_sums * ((self.upper_bounds - self.lower_bounds) / 2)

    def constraint(self, x: ArrayLike) -> None:
        """Return None for any `x`, as COCO's unconstrained problems do."""

    def observe_with(self, observer: Observer | None) -> Self:
        """Log all later evaluations with `observer`, unless it is None, and return this problem."""
        if observer is None:
            return self
        self._check_usable()
        if not isinstance(observer, Observer):
            raise create_value_error("observer", "a btb_suite.coco.cocoex.Observer", observer)
        observer._check_usable()
        if observer in self.observers:
            raise InputError(f"observer already observes {self.id}", "observer")
        if self._recorder.evaluations and self.observers:
            raise InputError(
                f"the observed run on {self.id} has started. Attach every observer before the "
                "first evaluation",
                "observer",
            )
        dispatcher = self._dispatcher if self.observers else self._create_dispatcher()
        assert dispatcher is not None
        dispatcher.add_log(observer._directory, observer._algorithm, observer._row_options)
        if not self.observers:
            self._dispatcher = dispatcher
            self._finalizer = register_finalizer(self, dispatcher.write_run)
        self.observers.append(observer)
        return self

    add_observer = observe_with

    def _create_dispatcher(self) -> LogDispatcher:
        if self._recorder.evaluations:  # as in COCO, the log starts at the next evaluation
            self._unobserved_evaluations = self.evaluations
            self._unobserved_best_f = self.best_observed_fvalue1
            noise_seed = self._recorder.noise_seed ^ self._unobserved_evaluations
            self._set_evaluator(Evaluator(self._evaluator.instance, noise_seed=noise_seed))
        return LogDispatcher(self._evaluator, self._logged_problem)

    @property
    def is_observed(self) -> int:
        """The number of observers."""
        return len(self.observers)

    def recommend(self, arx: ArrayLike) -> None:
        """Log the point `arx` as the optimiser's answer. Under noise, the run is scored there.

        It does not count as an evaluation.
        """
        self._check_usable()
        x = as_point(arx, self.dimension)
        with self._evaluator.lock:
            f = self._evaluator.recommend(x)
            if self._dispatcher is not None:
                self._dispatcher.add_recommendation(x, f)

    def log_metric(self, name: str, value: float) -> None:
        """Store the number `value` with this run, in the column `name` of `btb.load(...).runs`."""
        self._check_usable()
        self._evaluator.log_metric(name, value)

    def _log_restart(self, observer: Observer) -> None:
        self._check_usable()
        assert self._dispatcher is not None
        with self._evaluator.lock:
            self._dispatcher.logs[observer._directory].add_restart(self._recorder.evaluations)

    def _check_unwinding(self, frame: FrameType | None) -> None:
        """Mark an observed run as interrupted if an exception is now unwinding `frame`."""
        if self._dispatcher is not None and self.id is not None and self._recorder.evaluations:
            self._dispatcher.monitor.check_unwinding(frame)

    def free(self, force: bool = False) -> None:
        """End the run, and write it if it is observed. `force` is cocoex's, and has no effect."""
        self._evaluate_fast, self.id, self.name = force_slow_path, None, None
        if self._finalizer is not None:
            with self._evaluator.lock:  # before the write lock, as on the slow path
                self._finalizer()

    @property
    def info(self) -> str:
        """The same as `str(self)`."""
        return str(self)

    def __str__(self) -> str:
        if self.id is None:
            return "finalized/invalid problem"
        return (
            f"{self.id}: a {self.dimension}-dimensional single-objective problem "
            f'(problem {self.index} of suite "{self.suite}" with name "{self.name}")'
        )

    def __repr__(self) -> str:
        return f"<{self}>" if self.id is None else f"<Problem(), id={self.id!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def __reduce__(self) -> Any:
        raise TypeError("a problem cannot be copied or pickled: the copy's calls would not count")

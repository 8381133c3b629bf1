"""Calling an optimiser so that only the seed and the problem determine the run."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from btb_suite._execution.user_code.dependencies import DependencyMonitor
from btb_suite._execution.user_code.seeding import (
    preserve_generators,
    seed_entropy,
    seed_generators,
)
from btb_suite._execution.user_code.state import StateSnapshot
from btb_suite._execution.user_code.termination import Terminator
from btb_suite._execution.user_code.traversal import Traversal
from btb_suite._ioh.budgeted import BudgetedProblem
from btb_suite._jit.kernel import CompilationError
from btb_suite._recording.evaluator import Evaluator
from btb_suite.optimisers._compiled import CompiledOptimiser
from btb_suite.optimisers._conventions import read_convention
from btb_suite.optimisers._spec import Algorithm


class OptimiserError(Exception):
    """The optimiser raised an exception, which is this one's `__cause__`."""


def is_compiled(algorithm: Algorithm) -> bool:
    """Return whether `algorithm` is a bundled optimiser, which runs without any user code."""
    is_bundled = type(algorithm.optimiser).__call__ is CompiledOptimiser.__call__
    return is_bundled and not algorithm.arguments


@contextlib.contextmanager
def _use_default_error_handling() -> Iterator[None]:
    """Keep the caller and earlier runs from turning a run's warnings into exceptions."""
    # `warnings.catch_warnings` would make every run repeat the warnings that were already shown.
    caller_filters: Any = warnings.filters
    run_filters = [entry for entry in caller_filters if entry[0] != "error"]
    warnings.filters = run_filters.copy()
    try:
        with np.errstate(all="warn", under="ignore"):
            yield
    finally:
        final_filters, warnings.filters = warnings.filters, caller_filters
        if final_filters != run_filters:  # a library that the run imported needs its filters
            caller_filters[:0] = [
                entry for entry in final_filters if entry[0] != "error" and entry not in run_filters
            ]


class OptimiserCaller:
    """Runs one algorithm, each time from the state that it had when the caller was created.

    The algorithm's scope must be active during construction. Call `run` within `enter_scope`.
    """

    def __init__(self, algorithm: Algorithm, traversal: Traversal) -> None:
        self._algorithm = algorithm
        self.is_compiled = is_compiled(algorithm)
        self._snapshot = None
        if not self.is_compiled:
            self._snapshot = StateSnapshot((algorithm.optimiser, algorithm.arguments), traversal)
            self._convention = read_convention(algorithm.optimiser)

    @contextlib.contextmanager
    def enter_scope(self) -> Iterator[None]:
        """Install the algorithm's modules, and restore the caller's random generators on exit."""
        if self._snapshot is None:
            yield
            return
        with (
            self._algorithm.scope.install_modules(),
            preserve_generators(self._snapshot.generators),
        ):
            yield

    def run(
        self,
        evaluator: Evaluator,
        seed: int,
        budget: int | None,
        allow_oracle: bool,
        monitor: DependencyMonitor,
    ) -> None:
        """Run until the optimiser returns or `evaluator` ends the run.

        Args:
            evaluator: Records the run.
            seed: The run's seed.
            budget: The budget that the optimiser is told, which exceeds the evaluator's in a
                replay of the start of a run.
            allow_oracle: Whether the optimiser may read the optimum and the landscape.
            monitor: Receives the run's dependencies.

        Raises:
            OptimiserError: User code failed. Any other exception is a fault of btb-suite.
        """
        if self._snapshot is None:
            self._algorithm.optimiser.run(evaluator, seed)
            return
        terminator = Terminator()
        problem = BudgetedProblem(
            evaluator, allow_oracle=allow_oracle, terminate=terminator.terminate_run
        )
        dimension = evaluator.instance.dimension
        run_arguments = {"budget": budget, "seed": seed, "dim": dimension, "dimension": dimension}
        with self._snapshot.install_copy() as (optimiser, arguments), seed_entropy(seed):
            seed_generators(seed, self._snapshot.generators)
            try:
                with _use_default_error_handling(), monitor, terminator:
                    self._convention.call_optimiser(optimiser, problem, run_arguments, arguments)
            except KeyboardInterrupt, CompilationError:
                raise
            except BaseException as error:
                # A library may convert `RunTerminated` into an exception of its own.
                if not terminator.has_terminated:
                    raise OptimiserError from error

"""The loop that runs a bundled optimiser.

An optimiser is two kernel parts. `propose(state, i)` writes the next point of individual `i` to
`state.trial`, and `accept(state, i, f)` receives its value. The first trial of each individual is
its initial position. A trial outside the box is neither evaluated nor passed to `accept`.
"""

from collections.abc import Callable
from typing import Any

from btb_suite._jit.kernel import Kernel, inline
from btb_suite._jit.vectors import copy_vector
from btb_suite._landscape.tree import Tree
from btb_suite._recording.evaluator import NO_TREE
from btb_suite._recording.recorder import SLOW_PATH, Recorder, record_row
from btb_suite.optimisers._population import Population, get_position, is_trial_in_box
from btb_suite.optimisers._problems import Task

_NO_RECORDER = Recorder.__new__(Recorder)  # never read: `max_evaluations` is 0


@inline
def _count_evaluation(state: Population, f: float) -> None:
    state.evaluations += 1
    if f < state.best_f:
        state.best_f = f
        copy_vector(state.best_x, state.trial, state.width)
        state.is_over |= f - state.f_opt < state.target and state.target > 0
    if state.evaluations >= state.budget:
        state.is_over = 1


class Driver:
    """The loop, compiled for one optimiser's `state_type`, `propose` and `accept`."""

    def __init__(
        self, state_type: Any, propose: Callable[..., None], accept: Callable[..., None]
    ) -> None:
        def run_loop(
            recorder: Recorder, tree: Tree, max_evaluations: int, state: state_type, f: float
        ) -> bool:
            """Run until the end, or return True for a trial that Python must evaluate.

            The next call passes that trial's value as `f`.
            """
            while True:
                if state.is_pending:
                    state.is_pending = 0
                    _count_evaluation(state, f)
                    accept(state, state.trial_index, f)
                if state.is_over or state.trial_count >= 2 * state.budget:
                    return False

                i = state.trial_index + 1 if state.trial_index + 1 < state.size else 0
                state.trial_index = i
                state.trial_count += 1
                if state.trial_count <= state.size:
                    copy_vector(state.trial, get_position(state, i), state.width)
                else:
                    propose(state, i)
                    if not is_trial_in_box(state):
                        continue

                state.is_pending = 1
                if max_evaluations == 0:
                    return True
                max_evaluations -= 1
                recorder.hint = state.hints[i]
                f = record_row(recorder, tree, state.trial, False)
                if f == SLOW_PATH:
                    return True
                state.hints[i] = recorder.hint

        self._kernel = Kernel(run_loop, nogil=True)

    def run(self, state: Population, task: Task) -> None:
        """Run from `state` to the end, in compiled code as far as `task.evaluator` allows."""
        run_loop, trial, objective = self._kernel.entry, state.trial[: state.n], task.objective
        f = 0.0
        if task.evaluator is None:
            while run_loop(_NO_RECORDER, NO_TREE, 0, state, f):
                f = objective(trial.copy())
        else:
            while task.evaluator.run_kernel(run_loop, state, f):
                f = objective(trial.copy())

"""The triggers of an Analyzer, and which evaluations they need to see."""

import bisect
from collections.abc import Callable
from typing import Any

import ioh

from btb_suite._recording.triggers import UNLIMITED_BUDGET

_TRIGGERS = ioh.logger.trigger
EVERY_EVALUATION = 0

# Maps the latest evaluation to the next at which a trigger can fire without an improvement.
type _Schedule = Callable[[int], int]


def _create_schedule(trigger: Any) -> _Schedule:
    trigger_type = type(trigger)
    if trigger_type is _TRIGGERS.OnDeltaImprovement:
        return lambda evaluation: UNLIMITED_BUDGET
    if trigger_type is _TRIGGERS.Each and trigger.starting_at == 0 and trigger.interval > 0:
        interval = trigger.interval
        return lambda evaluation: (evaluation // interval + 1) * interval
    if trigger_type is _TRIGGERS.At:
        time_points = sorted({*trigger.time_points, UNLIMITED_BUDGET})
        return lambda evaluation: time_points[bisect.bisect_right(time_points, evaluation)]
    return lambda evaluation: EVERY_EVALUATION


class TriggerSet:
    """Selects the evaluations that get a row."""

    def __init__(self) -> None:
        self._selects_improvements = False
        self._triggers: list[Any] = []
        self._schedules: list[_Schedule] = []

    def add_trigger(self, trigger: Any) -> None:
        if type(trigger) is _TRIGGERS.OnImprovement:  # ours also covers noise and constraints
            self._selects_improvements = True
        else:
            self._triggers.append(trigger)
            self._schedules.append(_create_schedule(trigger))

    def reset_triggers(self) -> None:
        for trigger in self._triggers:
            trigger.reset()

    def select_row(self, info: Any, meta_data: Any, is_improvement: bool) -> bool:
        """Pass the `ioh.LogInfo` `info` to every trigger, and return whether any fires."""
        is_selected = is_improvement and self._selects_improvements
        for trigger in self._triggers:
            is_selected |= trigger(info, meta_data)
        return is_selected

    def find_next_evaluation(self, evaluation: int) -> int:
        """Return the first evaluation after `evaluation` that `select_row` must receive.

        It must also receive every improvement. The result can be `EVERY_EVALUATION`.
        """
        next_evaluation = UNLIMITED_BUDGET
        for schedule in self._schedules:
            next_evaluation = min(next_evaluation, schedule(evaluation))
        return next_evaluation

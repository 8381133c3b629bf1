"""ioh loggers that record regions, visits and outcomes."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import ioh

from btb_suite._ioh.analyzer_output import AnalyzerOutput
from btb_suite._ioh.tracking import RunTracker
from btb_suite._storage.open_runs import register_finalizer
from btb_suite._validation import check_name, create_value_error

if TYPE_CHECKING:
    import pandas as pd


class _TrackingLogger(ioh.logger.AbstractLogger):
    """Passes ioh's callbacks to a `RunTracker`."""

    def __init__(self, tracker: RunTracker) -> None:
        # ioh never says which evaluation is the last, and each one counts as a visit.
        super().__init__([ioh.logger.trigger.ALWAYS], [])
        self._tracker = tracker

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, including the current one. `regions` is the best point's path."""
        return self._tracker.build_table()

    def recommend(self, x: Any) -> None:
        """Do what `problem.recommend` does, for a problem from ioh's registry, which lacks it.

        Args:
            x: A point. On a noisy function, the current run is scored at the latest such point.
        """
        self._tracker.recommend(x)

    def attach_problem(self, problem: Any) -> None:
        """Start a run on the problem with this `ioh.MetaData`. ioh calls this."""
        super().attach_problem(problem)
        self._tracker.attach_run(problem)

    def attach_suite(self, suite_name: str) -> None:
        """ioh calls this when the logger is attached to a suite."""

    def __call__(self, log_info: Any) -> None:
        """Receive the `ioh.LogInfo` of an evaluation. ioh calls this."""
        self._tracker.observe_call(log_info)


class BasinLogger(_TrackingLogger):
    """An ioh logger that keeps the metrics of each run in `runs`, and writes no file."""

    _reads_evaluator = True

    def __init__(self) -> None:
        super().__init__(RunTracker())


class Analyzer(_TrackingLogger):
    """A logger with the arguments, methods and files of ioh's `Analyzer`, and our metrics.

    It writes whole runs in full precision, raises `OSError` if a write fails, and closes itself if
    you do not. `btb.load` and `btb report` read its directory.

    Args:
        triggers: ioh triggers that select the rows. The default is every improvement. The first
            and the last evaluation always have a row.
        additional_properties: ioh properties to write after `evaluations` and `raw_y`.
        root: The parent of the log directory.
        folder_name: The name of the log directory. If it exists, "-1", "-2" and so on is appended.
        algorithm_name: The algorithm's name. By default, reports use the directory's name.
        algorithm_info: Free text for the logs.
        store_positions: Whether each row also has the point's coordinates.
    """

    _reads_evaluator = True
    full_precision = True  # ioh's setting, which is always in effect here

    def __init__(
        self,
        triggers: Sequence[Any] | None = None,
        additional_properties: Sequence[Any] = (),
        root: str | os.PathLike[str] = ".",
        folder_name: str = "ioh_data",
        algorithm_name: str | None = None,
        algorithm_info: str = "",
        store_positions: bool = False,
    ) -> None:
        parameter = "algorithm_name" if algorithm_name else "folder_name"
        self._name = check_name(parameter, algorithm_name or folder_name)
        path = Path(root, folder_name).absolute()
        self._output = output = AnalyzerOutput(
            path, self._name, algorithm_name or "", str(algorithm_info), store_positions
        )
        super().__init__(RunTracker(output))
        register_finalizer(self, self._tracker.close)
        for trigger in [ioh.logger.trigger.ON_IMPROVEMENT] if triggers is None else triggers:
            self.add_trigger(trigger)
        for additional_property in additional_properties:
            self.watch(additional_property)

    @property
    def runs(self) -> pd.DataFrame:
        """As `BasinLogger.runs`, with the algorithm's name in the first column."""
        runs = super().runs
        runs.insert(0, "algorithm", self._name)
        return runs

    @property
    def output_directory(self) -> str:
        """The absolute path of the log directory."""
        return self._output.directory.path.as_posix()

    def attach_suite(self, suite_name: str) -> None:
        """Name the suite in the logs. ioh calls this."""
        self._output.suite = suite_name

    def add_trigger(self, trigger: Any) -> None:
        """Also write a row whenever the ioh trigger `trigger` fires."""
        if not isinstance(trigger, ioh.logger.trigger.Trigger):
            raise create_value_error("trigger", "an ioh trigger", trigger)
        self._output.triggers.add_trigger(trigger)
        self._tracker.request_next_calls()

    def watch(self, source: Any, names: str | Sequence[str] | None = None) -> None:
        """Add columns to each row.

        Args:
            source: An ioh property, or an object whose attributes are read for each row.
            names: The name or names of those attributes.
        """
        if names is None:
            if not isinstance(source, ioh.logger.property.AbstractProperty):
                raise create_value_error("source", "an ioh property", source)
            self._output.set_property(source.name, source)
            return
        for name in [names] if isinstance(names, str) else names:
            self._output.set_property(name, partial(_read_number, source, name))

    def add_run_attribute(self, source: Any, name_or_value: str | float, /) -> None:
        """Store a number with each run.

        Args:
            source: An object whose attribute is read when a run is written, or the attribute's
                name if `set_run_attribute` provides its values.
            name_or_value: The name of the object's attribute, or else the initial value.
        """
        if isinstance(name_or_value, str):
            getter = partial(_read_number, source, name_or_value)
            self._output.set_run_attribute(name_or_value, getter)
        else:
            self._output.set_run_attribute(source, partial(float, float(name_or_value)))

    def add_run_attributes(self, source: Any, names: Sequence[str]) -> None:
        """Store the attributes `names` of the object `source` with each run."""
        for name in names:
            self._output.set_run_attribute(name, partial(_read_number, source, name))

    def set_run_attribute(self, name: str, value: float) -> None:
        """Set the run attribute `name` to `value`, for the runs that are written from now on."""
        self._output.set_run_attribute(name, partial(float, float(value)))

    def set_run_attributes(self, attributes: Mapping[str, float]) -> None:
        """Call `set_run_attribute` for each item of `attributes`."""
        for name, value in attributes.items():
            self.set_run_attribute(name, value)

    def add_experiment_attribute(self, name: str, value: str) -> None:
        """Store the text `value` under `name`, once for all runs."""
        attributes = self._output.directory.experiment_attributes
        self._output.set_experiment_attributes(attributes | {name: value})

    def set_experiment_attributes(self, attributes: Mapping[str, str]) -> None:
        """Replace the experiment's attributes by `attributes`, which maps names to text."""
        self._output.set_experiment_attributes(attributes)

    def close(self) -> None:
        """End the current run and write it."""
        self._tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Analyzer {self.output_directory}>"


def _read_number(source: Any, name: str, log_info: object = None) -> float | None:
    value = getattr(source, name, None)
    return None if value is None else float(value)

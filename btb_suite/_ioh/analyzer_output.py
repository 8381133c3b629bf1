"""What `btb.Analyzer` writes: the rows that its triggers select, run attributes and the journal."""

import contextlib
import copy
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ioh

from btb_suite._classes.function_class import FunctionClass
from btb_suite._files import create_numbered_directory
from btb_suite._ioh.log_files import LogDirectory, LoggedFunction, RunRows
from btb_suite._ioh.state import is_rejected
from btb_suite._ioh.triggers import EVERY_EVALUATION, TriggerSet
from btb_suite._recording.functions import BbobFunction, BenchmarkFunction
from btb_suite._recording.record import RunRecord
from btb_suite._storage.journal import Journal
from btb_suite._validation import InputError, create_value_error

if TYPE_CHECKING:
    from btb_suite._ioh.tracked_runs import TrackedRun

type PropertyGetter = Callable[[Any], float | None]  # takes an ioh.LogInfo
type AttributeGetter = Callable[[], float | None]

_OBSERVED_VALUE = ioh.logger.property.CURRENTY
_RESERVED_ATTRIBUTES = "instance", "evals", "best"


class AnalyzerOutput:
    """An Analyzer's settings and files. It has no reference to the Analyzer, so it can outlive it.

    Args:
        path: The directory to create. A suffix is added if it exists.
        algorithm_name: The name in ioh's files.
        journal_name: The name in the journal, which is empty if the user gave none.
        algorithm_info: Free text for ioh's files.
        store_positions: Whether each row has the point's coordinates.
    """

    def __init__(
        self,
        path: Path,
        algorithm_name: str,
        journal_name: str,
        algorithm_info: str,
        store_positions: bool,
    ) -> None:
        path = create_numbered_directory(path, "{}-{}".format)  # as ioh numbers them
        self.directory = LogDirectory(path, algorithm_name, algorithm_info)
        self.store_positions = store_positions
        self.suite = "unknown_suite"
        self.triggers = TriggerSet()
        self.properties: dict[str, PropertyGetter] = {}
        self.run_attributes: dict[str, AttributeGetter] = {}
        self._journal, self._journal_name = Journal(path), journal_name
        self._classes: dict[int, FunctionClass] = {}  # by log id
        self._has_started = False

    def set_property(self, name: str, getter: PropertyGetter) -> None:
        if name.split() != [name]:
            raise create_value_error("name", "a column name without whitespace", name)
        if name not in {"evaluations", "raw_y"} and self._accept_name(name, self.properties):
            self.properties[name] = getter

    def set_run_attribute(self, name: str, getter: AttributeGetter) -> None:
        if name in _RESERVED_ATTRIBUTES:
            raise create_value_error("name", f"none of {', '.join(_RESERVED_ATTRIBUTES)}", name)
        if self._accept_name(name, self.run_attributes):
            self.run_attributes[name] = getter

    def set_experiment_attributes(self, attributes: Mapping[str, str]) -> None:
        attributes = {str(name): str(value) for name, value in attributes.items()}
        if attributes != self.directory.experiment_attributes and self._accept_name(
            "experiment_attributes", {}
        ):
            self.directory.experiment_attributes = attributes

    def _accept_name(self, name: str, declared: Mapping[str, object]) -> bool:
        """Return whether `name` can be set. The files' headers are fixed by the first run."""
        if self._has_started and name not in declared:
            warnings.warn(f"{name} is not logged: set it before the first evaluation", stacklevel=4)
            return False
        return True

    def check_function(self, function: BenchmarkFunction) -> None:
        """Raise `InputError` if the files of `function` are those of another class."""
        if (function_class := function.function_class) is None:
            return
        other = self._classes.setdefault(function.log_id, function_class)
        if other != function_class:
            raise InputError(
                f"{function_class.origin} differs from {other.origin}, which this logger already "
                f"has under the id {function.log_id}. Rename one of them, or use another logger",
                "function",
            )

    def start_run(self, run: TrackedRun) -> RunOutput:
        self.check_function(run.function)
        self._has_started = True
        self.triggers.reset_triggers()
        return RunOutput(self, run)

    def append_to_journal(self, record: RunRecord, function_class: FunctionClass | None) -> None:
        self.directory.path.mkdir(exist_ok=True)  # `close` removes it while it is empty
        key = record.key._replace(algorithm=self._journal_name)
        self._journal.append(copy.replace(record, key=key), function_class)

    def close(self) -> None:
        self.directory.remove_padding()
        with contextlib.suppress(OSError):
            self.directory.path.rmdir()  # succeeds only if nothing was logged


class RunOutput:
    """The rows and attributes of one run, which are written when it ends."""

    def __init__(self, output: AnalyzerOutput, run: TrackedRun) -> None:
        function, meta_data = run.function, run.meta_data
        self._output, self._meta_data, self._evaluator = output, meta_data, run.evaluator
        self._function_class = function.function_class
        # On BBOB and barrier trees `raw_y` is the error, which is minimised after `invert` too.
        if self._function_class is None:
            is_maximised = run.sign < 0 and not isinstance(function, BbobFunction)
            identity = meta_data.problem_id, meta_data.name, is_maximised
        else:  # a registered problem's id depends on import order
            identity = function.log_id, function.log_name, False
        self._function = LoggedFunction(*identity, suite=output.suite)
        self._properties = dict(output.properties)
        if run.evaluator.is_noisy:  # as in COCO's noisy suite, beside the noise-free `raw_y`
            self._properties.setdefault(_OBSERVED_VALUE.name, _OBSERVED_VALUE)
        position_count = meta_data.n_variables if output.store_positions else 0
        self._rows = RunRows(list(self._properties), position_count, self._function.is_maximised)
        self._attributes: dict[str, float | None] | None = None
        self._last_info: Any = None
        self.next_evaluation = EVERY_EVALUATION  # the next non-improvement that `add_row` needs
        if run.evaluator.recorder.evaluations:  # the logger was attached during the run
            self._rows.append_trace(run.evaluator.create_record(run.get_key()))

    def add_row(self, info: Any) -> None:
        """Consider the latest evaluation, which the evaluator has recorded, for a row."""
        rows, evaluation = self._rows, info.evaluations
        self._last_info = info
        if self._evaluator.is_noisy:
            is_improvement = info.raw_y < rows.best_raw_y and not is_rejected(info)
        else:
            is_improvement = self._evaluator.recorder.best_evaluation == evaluation
        if is_improvement and math.isfinite(info.raw_y):
            rows.set_best(evaluation, info.raw_y, info.x)
        triggers = self._output.triggers
        self.next_evaluation = triggers.find_next_evaluation(evaluation)
        if triggers.select_row(info, self._meta_data, is_improvement) or not rows.last_evaluation:
            self._append_row(info)

    def add_last_row(self, info: Any) -> None:
        """Add a row for the run's last evaluation, unless it has one."""
        if self._rows.last_evaluation < info.evaluations:
            if self._last_info is not None and self._last_info.evaluations == info.evaluations:
                info = self._last_info  # from ioh itself, so it includes the constraints
            self._append_row(info)

    def _append_row(self, info: Any) -> None:
        cells = [getter(info) for getter in self._properties.values()]
        if self._output.store_positions:
            cells += info.x.tolist()
        # ioh reports a hard constraint's penalty as `raw_y`, where it would pass for an error.
        self._rows.append(info.evaluations, math.nan if is_rejected(info) else info.raw_y, cells)

    def read_attributes(self) -> dict[str, float | None]:
        """Return the user's run attributes. The first call fixes their values."""
        if self._attributes is None:
            values = {name: getter() for name, getter in self._output.run_attributes.items()}
            self._attributes = {
                name: value if value is not None and math.isfinite(value) else None
                for name, value in values.items()
            }
        return self._attributes

    def write_run(self, record: RunRecord) -> None:
        """Write the run. A failed one enters only the journal: ioh's readers would count it."""
        with contextlib.closing(self._rows) as rows:
            self._output.append_to_journal(record, self._function_class)
            if record.failure is None:
                attributes = self.read_attributes()
                self._output.directory.append_run(self._function, record, rows, attributes)

"""An observer with the interface of cocoex's."""

import os
from pathlib import Path
from typing import Any, Self

import cocoex

from btb_suite._storage.standard_logs.coco_format import DEFAULT_ALGORITHM_NAME, SUITE_NAME
from btb_suite._validation import (
    InputError,
    check_integer,
    check_name,
    create_file_name,
    create_value_error,
)
from btb_suite.coco._experiment.options import Options, parse_float, parse_integers, parse_options
from btb_suite.coco._logs.directory import LogDirectory, create_unique_directory
from btb_suite.coco._logs.triggers import RowOptions

_TEXT_KEYS = (
    "outer_folder",
    "result_folder",
    "algorithm_name",
    "algorithm_info",
    "settings",
    "prefix",
)
_INTEGER_LIMITS = {
    "number_target_triggers": (0, 10**6),
    "number_evaluation_triggers": (4, 10**6),
    "precision_x": (1, 32),
    "precision_f": (9, 32),  # fewer digits would change running times
    "precision_g": (1, 32),  # no effect: these problems have no constraints
    "log_discrete_as_int": (0, 1),  # no effect: they have no integer variables
}
_FLOAT_LIMITS = {"log_target_precision": (1e-300, 1e100), "lin_target_precision": (2e-12, 1e100)}
_BASES_KEY = "base_evaluation_triggers"


def _parse_row_options(texts: dict[str, str]) -> RowOptions:
    values: dict[str, Any] = {}
    for key, text in texts.items():
        if limits := _INTEGER_LIMITS.get(key):
            values[key] = check_integer(key, parse_float(key, text, *limits), *limits)
        elif key in _FLOAT_LIMITS:
            values[key] = parse_float(key, text, *_FLOAT_LIMITS[key])
        elif key == _BASES_KEY:
            values[key] = tuple(parse_integers(key, text, 1, 10**9))
    return RowOptions(**{key: value for key, value in values.items() if key in RowOptions._fields})


def _create_log_directory(texts: dict[str, str]) -> tuple[Path, LogDirectory]:
    """Validate the text options, then create the directory. Return its path as the user gave it."""
    for key in _TEXT_KEYS:
        if not texts.get(key, "").isprintable():
            raise create_value_error(key, "one line of text", texts[key])
    algorithm = check_name("algorithm_name", texts.get("algorithm_name", DEFAULT_ALGORITHM_NAME))
    prefix = texts.get("prefix", "bbobexp")
    if not prefix or create_file_name(f"{prefix}_") != f"{prefix}_":
        raise create_value_error("prefix", "a plain file name", prefix)
    result_directory = texts.get("result_folder", "default").strip("/")
    if Path(result_directory).name in ("", ".."):
        raise create_value_error("result_folder", "a directory name", texts["result_folder"])
    path = Path(texts.get("outer_folder", "exdata"), result_directory).expanduser()
    path = create_unique_directory(path)
    info, settings = texts.get("algorithm_info", ""), texts.get("settings", "")
    return path, LogDirectory(path, algorithm, info, settings, prefix)


class Observer:
    """Writes the logs that cocopp reads, and the journal that `btb.load` and `btb report` read.

    A run is written when its problem is freed, which a loop over a suite does, or else when the
    problem is collected or the process exits.

    Args:
        name: "btb" or "bbob", which are the same. Another of COCO's names gives cocoex's observer.
        options: COCO's options, as a string such as "result_folder: mine" or as a dict.
    """

    def __new__(cls, name: str, options: Options = "") -> Any:
        if name in (SUITE_NAME, "bbob"):
            return super().__new__(cls)
        if name not in (*cocoex.known_suite_names, "bbob-old", "toy", "rw", "no_observer"):
            raise create_value_error("name", f"{SUITE_NAME!r} or one of COCO's observers", name)
        return cocoex.Observer(name, options)

    def __init__(self, name: str, options: Options = "") -> None:
        valid_keys = [*_TEXT_KEYS, *_INTEGER_LIMITS, *_FLOAT_LIMITS, _BASES_KEY]
        self._option_texts = parse_options("options", options, valid_keys)
        self._row_options = _parse_row_options(self._option_texts)
        path, self._directory = _create_log_directory(self._option_texts)
        self._algorithm = self._option_texts.get("algorithm_name", "")
        self._process_id = os.getpid()
        self._native_observer: Any = None
        self.name, self.options, self.state = name, options or "", "initialized"
        self.result_folder = str(path)
        if cocoex.log_level() in ("info", "debug"):
            print(f"COCO INFO: Results will be output to folder {path}")

    def observe(self, problem: Any) -> Self:
        """Call `problem.observe_with(self)`, and return this observer."""
        problem.observe_with(self)
        return self

    def signal_restart(self, problem: Any) -> None:
        """Log a restart of the optimiser on `problem`: its next evaluation gets an .rdat row."""
        if self not in problem.observers:
            raise InputError(f"problem {problem.id} is not observed by this observer", "problem")
        if isinstance(problem, cocoex.interface.Problem):
            self._native_observer.signal_restart(problem)
        else:
            problem._log_restart(self)

    def free(self) -> None:
        """Accept no more problems. The runs that are already observed are still written."""
        self.state = "deactivated"

    def _check_usable(self) -> None:
        if self.state != "initialized":
            raise InputError("observer has been freed. Create another", "observer")
        if os.getpid() != self._process_id:
            raise InputError(
                f"observer belongs to process {self._process_id}, and process {os.getpid()} cannot "
                "write its files. Create one observer in each process",
                "observer",
            )

    def _update_current_observer_global(self) -> None:
        """Activate cocoex's C observer, in the subdirectory bbob. cocoex's problems call this."""
        if self._native_observer is None:
            texts = self._option_texts | {
                "result_folder": "bbob",
                "outer_folder": self.result_folder,
            }
            pairs = (
                f'{key}: "{text}"' if key in _TEXT_KEYS else f"{key}: {text.replace(' ', '')}"
                for key, text in texts.items()
                if text
            )
            self._native_observer = cocoex.Observer("bbob", " ".join(pairs))
        self._native_observer._update_current_observer_global()

    def __reduce__(self) -> Any:
        raise TypeError("an observer cannot be copied or pickled. Create one in each process")

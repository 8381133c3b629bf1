"""An algorithm together with its search space."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

from btb_suite._validation import InputError, create_value_error
from btb_suite.optimisers._base import Optimiser
from btb_suite.optimisers._spec import Algorithm
from btb_suite.studies._tuning.spaces import AXIS_SYNTAX, Interval, parse_axis

type Parameters = Mapping[str, Any]

_UNKNOWN_SOURCE = "YOUR_FILE.py:optimiser"


class Tunable:
    """An algorithm and its search space. Its defaults are the parameters that it was given with."""

    def __init__(self, algorithm: Algorithm, space: Parameters) -> None:
        self.algorithm, self.name = algorithm, algorithm.name
        if not space and isinstance(algorithm.optimiser, Optimiser):
            space = algorithm.optimiser.search_space or {}
        try:
            self._set_space(space)
        except InputError as error:
            raise InputError(f"the search space of {self.name}: {error}", "space") from None

    def _set_space(self, space: Parameters) -> None:
        if not space:
            raise InputError(
                'there is no default. Give one, as in space={"step": (0.01, 1, "log")} '
                "or --space 'step=(0.01,1,log)'"
            )
        if reserved := {"budget", "seed", "dim", "dimension"} & space.keys():
            raise InputError(f"{min(reserved)} is set for each run, and cannot be tuned")
        current = self.algorithm.parameters
        self.defaults = {name: current.get(name) for name in space}
        # The optimiser's own order, so that the order of the entries changes no result.
        names = [name for name in current if name in space] + sorted(space.keys() - current.keys())
        self.space = {name: parse_axis(name, space[name], current.get(name)) for name in names}
        for name, axis in self.space.items():
            values = list(axis.boundary_values)
            if isinstance(axis, Interval) and not axis.is_integer:
                # An integer parameter accepts the bound 2.0, but not the values beside it.
                values.append(axis.low + min(0.5, (axis.high - axis.low) / 2))
            for value in values:
                self.algorithm.with_parameters(**{name: value})  # raises if it is invalid

    def create_candidate(self, name: str, parameters: Parameters) -> Algorithm:
        return copy.replace(self.algorithm.with_parameters(**parameters), name=name)

    def format_parameter_file(self, name: str, parameters: Parameters) -> str:
        """Return the JSON that `btb run --algorithms` reads."""
        source = self.algorithm.source or _UNKNOWN_SOURCE
        all_parameters = {**self.algorithm.configured_parameters, **parameters}
        try:
            json.dumps(all_parameters)
        except TypeError, ValueError:  # the user must supply the objects that JSON cannot hold
            source, all_parameters = _UNKNOWN_SOURCE, dict(parameters)
        content = {"name": name, "optimiser": source, "parameters": all_parameters}
        return json.dumps(content, indent=2) + "\n"


def create_tunables(algorithms: Sequence[Algorithm], space: Parameters | None) -> list[Tunable]:
    """Give each algorithm the entries of `space` with the prefix `NAME.`, and those with none."""
    space = {} if space is None else space
    if not isinstance(space, Mapping) or not all(isinstance(key, str) for key in space):
        raise create_value_error("space", f"a dictionary from names to {AXIS_SYNTAX}", space)
    spaces: dict[str, dict[str, Any]] = {algorithm.name: {} for algorithm in algorithms}
    for key in sorted(space, key=lambda key: "." in key):  # an entry with a prefix overrides
        prefix, _, parameter = key.rpartition(".")
        if prefix and prefix not in spaces:
            raise InputError(
                f"space has the key {key!r}, but the algorithms are {', '.join(spaces)}", "space"
            )
        for name in [prefix] if prefix else spaces:
            spaces[name][parameter] = space[key]
    return [Tunable(algorithm, spaces[algorithm.name]) for algorithm in algorithms]

"""A suite with the interface of cocoex's."""

import bisect
import collections
import functools
import hashlib
import math
import numbers
import operator
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cocoex
from cocoex.exceptions import NoSuchProblemException

from btb_suite._classes import limits, registry
from btb_suite._classes.function_class import FunctionClass
from btb_suite._storage.standard_logs.coco_format import SUITE_NAME
from btb_suite._validation import InputError, create_value_error, format_count
from btb_suite.coco._experiment.functions import BBOB_SIDE, BareProblem, assign_numbers
from btb_suite.coco._experiment.observer import Observer
from btb_suite.coco._experiment.options import Options, parse_float, parse_integers, parse_options
from btb_suite.coco._experiment.problem import Problem
from btb_suite.coco._logs.identity import NumberedFunction

DEFAULT_DIMENSIONS = 2, 3, 5, 10, 20, 30, 40
_OPTION_KEYS = (
    "dimensions",
    "dimension_indices",
    "function_indices",
    "instance_indices",
    "side",
    "seed",
)


class _ProblemSpec(NamedTuple):
    function: NumberedFunction
    dimension: int
    instance: int
    unfiltered_index: int


def _parse_instances(suite_instance: Options) -> list[int]:
    texts = parse_options("suite_instance", suite_instance, ("instances", "year"))
    if "year" not in texts:
        return parse_integers("instances", texts.get("instances", "1-15"), 0, limits.MAX_INSTANCE)
    if "instances" in texts:
        raise InputError("suite_instance must have instances or year, got both", "suite_instance")
    if not re.fullmatch("2009|20[1-9][0-9]", texts["year"]):  # cocoex would exit the process
        raise create_value_error("year", "from 2009 to 2099", texts["year"])
    bbob = cocoex.Suite("bbob", f"year: {texts['year']}", "function_indices: 1 dimensions: 2")
    return [problem.id_instance for problem in bbob]


def _parse_indices(texts: dict[str, str], key: str, count: int) -> list[int]:
    """Return the sorted 0-based indices that the filter `key` selects out of `count`."""
    indices = parse_integers(key, texts.get(key, "1-"), 1, count, allow_open_ranges=True)
    return [index - 1 for index in sorted(set(indices))]


def _parse_dimensions(texts: dict[str, str]) -> set[int]:
    if "dimensions" not in texts:
        indices = _parse_indices(texts, "dimension_indices", len(DEFAULT_DIMENSIONS))
        return {DEFAULT_DIMENSIONS[index] for index in indices}
    if "dimension_indices" in texts:
        message = "suite_options must have dimensions or dimension_indices, got both"
        raise InputError(message, "suite_options")
    return set(parse_integers("dimensions", texts["dimensions"], 2, limits.MAX_DIMENSION))


def _parse_seed(text: str) -> int:
    if not re.fullmatch("[0-9]{1,19}", text):
        raise create_value_error("seed", "a non-negative integer of at most 19 digits", text)
    return int(text)


class Suite:
    """Problems in COCO's order: by dimension, then function, then instance.

    Args:
        suite_name: "btb", which has F1 to F5 on [-5, 5]^n, dimensions 2, 3, 5, 10, 20, 30 and 40,
            and instances 1 to 15. Any other name gives cocoex's own suite.
        suite_instance: A string such as "instances: 1-101", or a dict.
        suite_options: A string such as "dimensions: 7,100 function_indices: 1-3", or a dict.
            "side: 100" gives the box [-50, 50]^n, and "seed: 1" other noise.
        functions: Whatever `btb.landscape` takes, in place of F1 to F5.
    """

    def __new__(
        cls,
        suite_name: str = SUITE_NAME,
        suite_instance: Any = "",
        suite_options: Any = "",
        **keywords: Any,
    ) -> Any:
        if suite_name == SUITE_NAME:
            return super().__new__(cls)
        if suite_name not in cocoex.known_suite_names:
            names = ", ".join([SUITE_NAME, *cocoex.known_suite_names])
            raise create_value_error("suite_name", f"one of {names}", suite_name)
        if keywords:
            raise create_value_error("suite_name", f"{SUITE_NAME!r} with functions=", suite_name)
        return cocoex.Suite(suite_name, suite_instance, suite_options)

    def __init__(
        self,
        suite_name: str,
        suite_instance: Options = "",
        suite_options: Options = "",
        *,
        functions: Iterable[registry.Function] | registry.Function = tuple(registry.PAPER_CLASSES),
    ) -> None:
        self.name = suite_name
        self.instance, self.options = suite_instance or "", suite_options or ""
        self._instances = _parse_instances(suite_instance)
        if isinstance(functions, str | os.PathLike | FunctionClass):
            functions = [functions]
        self._functions = assign_numbers(functions)
        if not self._functions:
            raise create_value_error("functions", "at least one function", functions)

        texts = parse_options("suite_options", suite_options, _OPTION_KEYS)
        side_text = texts.get("side", str(BBOB_SIDE))
        self._side = parse_float("side", side_text, limits.MIN_SIDE, limits.MAX_SIDE)
        self._seed = _parse_seed(texts.get("seed", "0"))
        dimensions = _parse_dimensions(texts)
        self._dimensions = sorted({*DEFAULT_DIMENSIONS, *dimensions})
        self._dimension_indices = [self._dimensions.index(value) for value in sorted(dimensions)]
        self._function_indices = _parse_indices(texts, "function_indices", len(self._functions))
        self._instance_indices = _parse_indices(texts, "instance_indices", len(self._instances))
        for index in self._function_indices:
            function_class = self._functions[index].function_class
            assert function_class is not None
            for dimension in min(dimensions), max(dimensions):
                registry.check_dimension(function_class, dimension)

        self.current_problem: Problem | None = None
        self.current_index: int | None = None
        self._is_freed = False
        self._latest_bare: BareProblem | None = None
        self._creation_counts: collections.Counter[int] = collections.Counter()

    def __getstate__(self) -> dict[str, Any]:
        """Return the state of a copy, which starts at the first problem."""
        return vars(self) | {"current_problem": None, "current_index": None, "_latest_bare": None}

    def _get_spec(self, index: int) -> _ProblemSpec:
        remainder, instance_index = divmod(index, len(self._instance_indices))
        dimension_index, function_index = divmod(remainder, len(self._function_indices))
        dimension_index = self._dimension_indices[dimension_index]
        function_index = self._function_indices[function_index]
        instance_index = self._instance_indices[instance_index]
        cell_index = dimension_index * len(self._functions) + function_index
        return _ProblemSpec(
            self._functions[function_index],
            self._dimensions[dimension_index],
            self._instances[instance_index],
            cell_index * len(self._instances) + instance_index,
        )

    def _iterate_specs(self) -> Iterator[_ProblemSpec]:
        return map(self._get_spec, range(len(self)))

    def _create_problem(self, index: int, observer: Observer | None) -> Problem:
        if self._is_freed:
            raise InputError("the suite has been freed. Create another")
        spec = self._get_spec(index)
        bare, triple = self._latest_bare, (spec.function, spec.dimension, spec.instance)
        # Building the landscape is a quarter of a short run, so consecutive repeats share it.
        if (
            bare is None
            or (bare.numbered_function, bare.dimension, bare.instance) != triple
            or bare.landscape.noise
        ):
            seed = self._derive_noise_seed(spec)
            bare = self._latest_bare = BareProblem(SUITE_NAME, *triple, side=self._side, seed=seed)
        return Problem(bare, spec.unfiltered_index).observe_with(observer)

    def _derive_noise_seed(self, spec: _ProblemSpec) -> int:
        """Return a seed that differs between problems, and between repeats of one problem.

        The repeats in `instances` differ too if each is created by its own copy of the suite.
        """
        function_class = spec.function.function_class
        if function_class is None or not function_class.noise:
            return 0
        indices = self._indices_by_instance[spec.instance]
        repeat = bisect.bisect(indices, spec.unfiltered_index % len(self._instances))
        repeat += len(indices) * self._creation_counts[spec.unfiltered_index]
        self._creation_counts[spec.unfiltered_index] += 1
        text = f"{self._seed} {function_class.seed} {spec.dimension} {spec.instance} {repeat}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])

    @functools.cached_property
    def _indices_by_instance(self) -> dict[int, list[int]]:
        indices = collections.defaultdict(list)
        for index, instance in enumerate(self._instances):
            indices[instance].append(index)
        return indices

    def _find_index(self, function_number: int, dimension: int, instance: int) -> int | None:
        function_numbers = [self._functions[index].number for index in self._function_indices]
        instances = (self._instances[index] for index in self._instance_indices)
        try:
            dimension_index = self.dimensions.index(dimension)
            function_index = function_numbers.index(function_number)
            instance_index = operator.indexOf(instances, instance)
        except ValueError:
            return None
        cell_index = dimension_index * len(function_numbers) + function_index
        return cell_index * len(self._instance_indices) + instance_index

    def get_problem(self, id: int | str, observer: Observer | None = None) -> Problem:
        """Return a new problem. Free it when its run is over.

        Args:
            id: An index in this suite, or an id such as "btb_f003_i01_d30".
            observer: An observer to attach, or None.
        """
        index = None
        if isinstance(id, numbers.Real) and id in range(-len(self), len(self)):
            index = int(id) % len(self)
        elif match := re.fullmatch(rf"{SUITE_NAME}_f(\d+)_i(\d+)_d(\d+)", str(id)):
            index = self._find_index(int(match[1]), int(match[3]), int(match[2]))
        if index is None:
            raise NoSuchProblemException(self.name, str(id))
        return self._create_problem(index, observer)

    __getitem__ = get_problem

    def get_problem_by_function_dimension_instance(
        self, function: int, dimension: int, instance: int, observer: Observer | None = None
    ) -> Problem:
        """Return a new problem with this `function` number, `dimension` and `instance`.

        `observer` is attached unless it is None.
        """
        if (index := self._find_index(function, dimension, instance)) is None:
            description = f"function: {function}, dimension: {dimension}, instance: {instance}"
            raise NoSuchProblemException(self.name, description)
        return self._create_problem(index, observer)

    def next_problem(self, observer: Observer | None = None) -> Problem | None:
        """Free the current problem. Return the next, observed by `observer`, or else None."""
        index = 0 if self.current_index is None else self.current_index + 1
        self.reset()
        self.current_index = index
        if index < len(self):
            self.current_problem = self._create_problem(index, observer)
        return self.current_problem

    def reset(self) -> None:
        """Free the current problem, and return to the start."""
        if self.current_problem is not None:
            self.current_problem.free()
        self.current_problem = self.current_index = None

    def free(self) -> None:
        """Free the current problem, and create no more."""
        self.reset()
        self._is_freed = True

    def __iter__(self) -> Iterator[Problem]:
        self.reset()
        return self._iterate_problems()

    def _iterate_problems(self) -> Iterator[Problem]:
        while (problem := self.next_problem()) is not None:
            try:
                yield problem
            except GeneratorExit:
                # The loop was left early. If an exception did that, the caller may handle it
                # before the problem is freed, so this is the only chance to detect it.
                problem._check_unwinding(sys._getframe().f_back)
                raise

    def __len__(self) -> int:
        filters = self._dimension_indices, self._function_indices, self._instance_indices
        return math.prod(map(len, filters))

    def ids(self, *id_snippets: str, get_problem: bool = False, verbose: bool = False) -> Any:
        """Return the ids that contain all `id_snippets`.

        Args:
            *id_snippets: Substrings such as "f003".
            get_problem: Whether to return the problem of the first match instead.
            verbose: Whether to print each match with its index.
        """
        matches = []
        for index, spec in enumerate(self._iterate_specs()):
            problem_id = spec.function.format_problem_id(spec.dimension, spec.instance)
            if all(snippet in problem_id for snippet in id_snippets):
                matches.append(problem_id)
                if verbose:
                    print(f"  id={problem_id}, index={index}")
        if get_problem and not matches:
            raise NoSuchProblemException(self.name, " ".join(id_snippets))
        return self.get_problem(matches[0]) if get_problem else matches

    @property
    def problem_names(self) -> list[str]:
        """The name of each problem."""
        specs = self._iterate_specs()
        return [spec.function.format_problem_name(spec.dimension, spec.instance) for spec in specs]

    @property
    def indices(self) -> list[int]:
        """The index of each problem in the unfiltered suite."""
        return [spec.unfiltered_index for spec in self._iterate_specs()]

    @property
    def dimensions(self) -> list[int]:
        """The dimensions of the problems, in increasing order."""
        return [self._dimensions[index] for index in self._dimension_indices]

    @property
    def number_of_objectives(self) -> list[int]:
        """Always [1]."""
        return [1]

    @property
    def info(self) -> str:
        """The same as `str(self)`."""
        return str(self)

    def __str__(self) -> str:
        dimensions = ", ".join(map(str, self.dimensions))
        return f"{self!r} with {format_count(len(self), 'problem')} in {dimensions}-D"

    def __repr__(self) -> str:
        return f"Suite({self.name!r}, {self.instance!r}, {self.options!r})"

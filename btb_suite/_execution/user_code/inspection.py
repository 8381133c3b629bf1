"""The inspection of an algorithm's code and state, which is done once for a plan."""

import functools
import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from btb_suite._execution.user_code.calling import OptimiserCaller, is_compiled
from btb_suite._execution.user_code.fingerprint import (
    Definition,
    compute_fingerprint,
    describe_dependency_changes,
    is_legacy,
)
from btb_suite._execution.user_code.pickling import pickle_user_code, unpickle_user_code
from btb_suite._execution.user_code.traversal import Traversal
from btb_suite._validation import InputError, format_value
from btb_suite.optimisers._base import Optimiser
from btb_suite.optimisers._loading import ModuleScope
from btb_suite.optimisers._spec import Algorithm

_MAX_FILE_COUNT = 1_000  # the definition is stored again whenever it grows


@dataclass(eq=False)
class InspectedAlgorithm:
    """An algorithm that is ready to run, in this process or in a worker.

    Attributes:
        algorithm: The algorithm.
        traversal: Everything that it can reach.
        written_files: The files that its runs have written, which are not dependencies.
    """

    algorithm: Algorithm
    traversal: Traversal
    written_files: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        """The algorithm's name in tables."""
        return self.algorithm.name

    @functools.cached_property
    def definition(self) -> Definition:
        """The JSON to store with the runs. `fingerprint.py` describes it."""
        algorithm = self.algorithm
        return compute_fingerprint(self.traversal, self.library_modules) | {
            "parameters": {name: _convert_to_json(v) for name, v in algorithm.parameters.items()},
            "is_reproducible": True if is_compiled(algorithm) else None,
            "allow_oracle": False,
            "processors": [],
        }

    @functools.cached_property
    def library_modules(self) -> tuple[str, ...]:
        """The library modules that the algorithm is known to use before it runs."""
        names = self.traversal.list_libraries()
        optimiser = self.algorithm.optimiser
        if isinstance(optimiser, Optimiser) and optimiser.library:
            names.append(optimiser.library)
        return tuple(names)

    def create_caller(self) -> OptimiserCaller:
        """Return an object that runs the algorithm in this process."""
        with self.algorithm.scope.install_modules():
            return OptimiserCaller(self.algorithm, self.traversal)

    def create_payload(self) -> bytes:
        """Return the algorithm as `from_payload` takes it."""
        algorithm, scope = self.algorithm, self.algorithm.scope
        try:
            with scope.install_modules():
                code = pickle_user_code((algorithm.optimiser, algorithm.arguments), self.traversal)
        except Exception as error:
            raise InputError(
                f"{self.name!r} cannot be sent to a worker process: {error}. "
                "Create that object inside the optimiser",
                "algorithms",
            ) from error
        return pickle.dumps((self.name, scope.directory, scope.local_names, code))

    @staticmethod
    def from_payload(payload: bytes) -> InspectedAlgorithm:
        """Rebuild an algorithm in a worker."""
        name, directory, local_names, code = pickle.loads(payload)
        (optimiser, arguments), modules = unpickle_user_code(code)
        scope = ModuleScope(directory, local_names, modules)
        return _traverse_algorithm(Algorithm(name, optimiser, arguments, scope=scope))

    def add_dependencies(self, dependencies: Mapping[str, Any]) -> list[str]:
        """Merge the `files` and `libraries` of a run into the definition, unless any has changed.

        Returns:
            A phrase for each dependency that has changed.
        """
        definition, files = self.definition, dependencies["files"]
        self.written_files.update(path for path, digest in files.items() if digest is None)
        # A file that is only written needs no entry, and there may be one for each run.
        files = {
            path: None if path in self.written_files else digest
            for path, digest in files.items()
            if digest is not None or path in definition["files"]
        }
        if len(definition["files"]) >= _MAX_FILE_COUNT:
            files = {path: digest for path, digest in files.items() if path in definition["files"]}
        changes = describe_dependency_changes(definition, {**dependencies, "files": files})
        if not changes:  # the entries are replaced, so that a shallow copy shows what was added
            definition["files"] = definition["files"] | files
            definition["libraries"] = definition["libraries"] | dependencies["libraries"]
            definition["processors"] = sorted(
                {*definition["processors"], dependencies["processor"]}
            )
        return changes

    def adopt_observations(self, stored_definition: Mapping[str, Any]) -> None:
        """Copy into the definition what earlier runs of the same algorithm have observed."""
        definition = self.definition
        if not is_compiled(self.algorithm):
            definition["allow_oracle"] = stored_definition.get("allow_oracle")
        if is_legacy(stored_definition):
            return
        files = stored_definition["files"]
        self.written_files.update(path for path, digest in files.items() if digest is None)
        definition["libraries"] = stored_definition["libraries"] | definition["libraries"]
        for name in "files", "processors", "is_reproducible":
            definition[name] = stored_definition[name]


def _traverse_algorithm(algorithm: Algorithm) -> InspectedAlgorithm:
    with algorithm.scope.install_modules():
        return InspectedAlgorithm(algorithm, Traversal(algorithm.optimiser, algorithm.arguments))


def inspect_algorithm(algorithm: Algorithm) -> InspectedAlgorithm:
    """Check that `algorithm` can be called, and find everything that it depends on."""
    if missing_names := algorithm.missing_arguments:
        raise InputError(
            f"{algorithm.name} requires the arguments {', '.join(missing_names)}, but a run "
            "provides only the problem, budget, seed, dim and dimension. Set them with "
            f"functools.partial or as file.py:name({missing_names[0]}=...), or wrap the optimiser "
            "in a function that takes the problem",
            "algorithms",
        )
    return _traverse_algorithm(algorithm)


def fingerprint_value(value: object) -> Definition:
    """Return JSON that identifies a callable other than an optimiser, for a test of equality.

    It depends on the Python version only if the callable's source is unavailable.
    """
    traversal = Traversal(value)
    fingerprint = compute_fingerprint(traversal, traversal.list_libraries())
    return {
        "values": fingerprint["values"],
        "libraries": fingerprint["libraries"],
        "functions": {
            label: digests["source"] or digests["bytecode"]
            for label, digests in fingerprint["functions"].items()
        },
    }


def pickle_value(value: object) -> bytes:
    """Pickle a callable other than an optimiser, for `unpickle_user_code`."""
    return pickle_user_code(value, Traversal(value))


def _convert_to_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except TypeError, ValueError:
        return getattr(value, "__name__", None) or format_value(value)

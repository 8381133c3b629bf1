"""`Algorithm`, and its resolution from the objects and text that users pass."""

import ast
import collections
import copy
import dataclasses
import functools
import inspect
import json
import random
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from btb_suite._validation import InputError, check_name, create_value_error, format_list_hint
from btb_suite.optimisers._base import Optimiser
from btb_suite.optimisers._conventions import (
    RUN_ARGUMENT_NAMES,
    find_call_method,
    is_ask_tell,
    read_convention,
)
from btb_suite.optimisers._loading import ModuleScope, load_from_file, load_from_module
from btb_suite.optimisers._registry import OPTIMISERS

type Spec = str | Callable[..., Any] | Algorithm
type Algorithms = Spec | Iterable[Spec] | Mapping[str, Spec]

GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random
_RESERVED_NAMES = *RUN_ARGUMENT_NAMES, "problem"


@dataclass(frozen=True, eq=False)
class Algorithm:
    """An optimiser with its arguments, and its name in tables.

    Attributes:
        name: The name in tables.
        optimiser: A function, a callable or ask/tell object, or a class to construct for each run.
        arguments: The keyword arguments that the user set for the function or the class.
        source: Text that resolves to the optimiser without its parameters, if any does.
        scope: The modules of an optimiser that was loaded from text.
        requires_worker: Whether it runs in a worker process even with `workers=1`, because the
            caller holds no object to debug and the optimiser might crash the process.
    """

    name: str
    optimiser: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None
    scope: ModuleScope = field(default_factory=ModuleScope)
    requires_worker: bool = False

    @functools.cached_property
    def _argument_defaults(self) -> dict[str, Any]:
        if isinstance(self.optimiser, Optimiser):
            return {}
        constructor, call = read_convention(self.optimiser)
        return {**(call.defaults if call else {}), **(constructor.defaults if constructor else {})}

    @functools.cached_property
    def _fields(self) -> dict[str, dataclasses.Field[Any]]:
        if inspect.isclass(self.optimiser) or not dataclasses.is_dataclass(self.optimiser):
            return {}
        return {field.name: field for field in dataclasses.fields(self.optimiser) if field.init}

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The parameters that `with_parameters` can set, other than those set for each run."""
        names = dict.fromkeys([*self._fields, *self._argument_defaults, *self.arguments])
        return tuple(name for name in names if name not in _RESERVED_NAMES)

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter that has one: the configured value, or else the default."""
        defaults = {
            name: value
            for name, value in self._argument_defaults.items()
            if value is not inspect.Parameter.empty and name not in _RESERVED_NAMES
        }
        field_values = {name: getattr(self.optimiser, name) for name in self._fields}
        return {**field_values, **defaults, **self.arguments}

    @property
    def configured_parameters(self) -> dict[str, Any]:
        """The parameters that recreate this algorithm from `source`."""
        field_values = {
            name: getattr(self.optimiser, name)
            for name, field in self._fields.items()
            if not _is_equal(getattr(self.optimiser, name), field.default)
        }
        return {**field_values, **self.arguments}

    @property
    def missing_arguments(self) -> list[str]:
        """The required parameters that neither the user nor the runner provides."""
        return [name for name in self.parameter_names if name not in self.parameters]

    def accepts_parameter(self, name: str) -> bool:
        """Return whether `with_parameters` accepts `name`, perhaps through `**kwargs`."""
        if name in self._fields or name in self._argument_defaults:
            return True
        if isinstance(self.optimiser, Optimiser):
            return False
        return any(s.has_var_keywords for s in read_convention(self.optimiser) if s is not None)

    def with_parameters(self, /, **values: Any) -> Algorithm:
        """Return a variant with these parameters, named like `SW(walkers=20)`."""
        for name in values:
            if not self.accepts_parameter(name):
                raise InputError(self._describe_unknown_parameter(name), name)
        field_values = {name: value for name, value in values.items() if name in self._fields}
        arguments = {name: value for name, value in values.items() if name not in self._fields}
        return copy.replace(
            self,
            name=_format_variant_name(self.name, values),
            optimiser=self._replace_fields(field_values) if field_values else self.optimiser,
            arguments={**self.arguments, **arguments},
        )

    def create_optimiser(self) -> Any:
        """Return an object that can be called with a problem, or passed to `btb.run`."""
        if not (self.arguments or self.scope.modules or inspect.isclass(self.optimiser)):
            return self.optimiser
        return self

    def __call__(self, problem: Any, /, **run_arguments: Any) -> Any:
        """Run on `problem` directly, without the runner's seeding, isolation or budget."""
        dimension = getattr(problem, "dimension", None) or problem.meta_data.n_variables
        run_arguments = {"dim": dimension, "dimension": dimension, **run_arguments}
        with self.scope.install_modules():
            convention = read_convention(self.optimiser)
            return convention.call_optimiser(self.optimiser, problem, run_arguments, self.arguments)

    def __str__(self) -> str:
        return self.name

    def _describe_unknown_parameter(self, name: str) -> str:
        names = ", ".join(self.parameter_names) or "none"
        message = f"{self.name} has no parameter {name!r}; its parameters are: {names}"
        optimiser = self.optimiser
        if self._fields or inspect.isclass(optimiser) or inspect.isroutine(optimiser):
            return message
        return f"{message}. To vary a constructor argument, pass the class instead of an instance"

    def _replace_fields(self, values: Mapping[str, Any]) -> Any:
        if isinstance(self.optimiser, Optimiser):
            return dataclasses.replace(self.optimiser, **values)
        state = getattr(self.optimiser, "__dict__", {})
        rebuilt_state = getattr(dataclasses.replace(self.optimiser), "__dict__", {})
        if not _is_equal(state, rebuilt_state):
            raise InputError(
                f"{self.name} cannot be rebuilt from its fields, because construction modifies "
                "them or it has other state. Pass its class instead of an instance",
                "algorithms",
            )
        try:
            return dataclasses.replace(self.optimiser, **values)
        except Exception as error:
            return functools.partial(_raise_constructor_error, f"{type(error).__name__}: {error}")


def _raise_constructor_error(cause: str, problem: object) -> None:
    """Stand in for an instance whose constructor rejected its parameters, to fail its runs."""
    raise ValueError(f"the constructor raised {cause}")


def _is_equal(first: Any, second: Any) -> bool:
    if isinstance(first, GENERATOR_TYPES):  # each run reseeds them
        return type(first) is type(second)
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_is_equal(first[k], second[k]) for k in first)
    return first is second or bool(np.array_equal(first, second))


def _format_variant_name(name: str, values: Mapping[str, Any]) -> str:
    if not values:
        return name
    base_name, parenthesis, rest = name.partition("(")
    named_values = _parse_keywords(parenthesis + rest)
    if named_values is None:
        base_name, named_values = name, {}
    keywords = (
        f"{key}={getattr(value, '__name__', None) or repr(value)}"
        for key, value in {**named_values, **values}.items()
    )
    return f"{base_name}({', '.join(keywords)})"


def resolve_algorithms(specs: Algorithms) -> list[Algorithm]:
    """Resolve one optimiser, an iterable of them, or a mapping from names to them."""
    if isinstance(specs, Mapping):
        algorithms = [resolve_algorithm(spec, name) for name, spec in specs.items()]
    elif isinstance(specs, Iterable) and not isinstance(specs, str):
        algorithms = [resolve_algorithm(spec) for spec in specs]
    else:
        algorithms = [resolve_algorithm(specs)]
    if not algorithms:
        raise create_value_error("algorithms", "at least one optimiser", specs)
    name, count = collections.Counter(a.name for a in algorithms).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} algorithms are named {name!r}. Give them distinct names: with a dictionary "
            "in Python, or as NAME=OPTIMISER on the command line",
            "algorithms",
        )
    return algorithms


def resolve_algorithm(spec: Spec, name: str | None = None) -> Algorithm:
    """Resolve an object, or text such as `SW(walkers=20)`, `file.py:name` or `NAME=file.json`."""
    if isinstance(spec, Algorithm):
        algorithm = spec
    elif isinstance(spec, str):
        if name is None and (match := re.fullmatch(r"([^=(]+)=(.+)", spec)):
            name, spec = match[1].strip(), match[2]
        algorithm = _resolve_text(spec.strip())
    else:
        algorithm = _resolve_object(spec)
    name = check_name("algorithm name", algorithm.name if name is None else name)
    return copy.replace(algorithm, name=name)


def _resolve_object(optimiser: Any) -> Algorithm:
    arguments = {}
    if isinstance(optimiser, functools.partial) and optimiser.keywords:
        arguments = optimiser.keywords
        function, positional = optimiser.func, optimiser.args
        optimiser = functools.partial(function, *positional) if positional else function
    if inspect.isclass(optimiser) and optimiser in OPTIMISERS.values():
        optimiser = optimiser()
    is_callable = find_call_method(optimiser) if inspect.isclass(optimiser) else callable(optimiser)
    if not (is_callable or is_ask_tell(optimiser)):
        expected = "a function or class that is called with a problem, or that has ask and tell"
        raise create_value_error("algorithms", expected, optimiser)
    algorithm = Algorithm(_get_default_name(optimiser), optimiser, source=_find_source(optimiser))
    if isinstance(optimiser, Optimiser):  # `partial` can set its fields, or its call's arguments
        field_values = {k: v for k, v in arguments.items() if algorithm.accepts_parameter(k)}
        algorithm = algorithm.with_parameters(**field_values)
        arguments = {k: v for k, v in arguments.items() if k not in field_values}
    return copy.replace(algorithm, arguments=arguments)


def _resolve_text(text: str) -> Algorithm:
    if text.lower().endswith(".json"):
        return _read_parameter_file(Path(text).expanduser())
    match = re.fullmatch(r"(.+\.py:\w+|[\w.]+:\w+|[\w-]+)\s*(\(.*\))", text)
    if match is None:
        return _resolve_source(text)
    values = _parse_keywords(match[2])
    if values is None:
        expected = "written with literal keyword arguments, as in SW(walkers=20, step=0.1)"
        raise create_value_error("algorithms", expected, text)
    return _resolve_source(match[1]).with_parameters(**values)


def _resolve_source(text: str) -> Algorithm:
    """Resolve a registered name, `file.py:name` or `package.module:name`."""
    if match := re.fullmatch(r"(.+\.py):(\w+)", text):
        path = Path(match[1]).expanduser()
        optimiser, scope = load_from_file(path, match[2])
        source = f"{path.resolve()}:{match[2]}"
    elif match := re.fullmatch(r"([\w.]+):(\w+)", text):
        optimiser, scope = load_from_module(match[1], match[2])
        source = text
    elif text.endswith(".py"):
        expected = f"a file with the name of a function or class in it, as in {text}:optimise"
        raise create_value_error("algorithms", expected, text)
    else:
        for name, optimiser_class in OPTIMISERS.items():
            if _normalise_name(name) == _normalise_name(text):
                is_adapter = optimiser_class.library is not None
                return Algorithm(name, optimiser_class(), source=name, requires_worker=is_adapter)
        expected = f"one of {', '.join(OPTIMISERS)}, file.py:name or package.module:name"
        error = create_value_error("algorithms", expected, text)
        raise InputError(f"{error}{format_list_hint(text)}", "algorithms")
    return copy.replace(
        _resolve_object(optimiser), name=match[2], source=source, scope=scope, requires_worker=True
    )


def _normalise_name(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _parse_keywords(parenthesised: str) -> dict[str, Any] | None:
    """Return the values in text such as `(a=1, b='x')`, or None if it has another form."""
    try:
        call = ast.parse(f"f{parenthesised}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except SyntaxError, ValueError, TypeError:
        pass
    return None


def _read_parameter_file(path: Path) -> Algorithm:
    """Read the JSON that `btb tune` writes: `optimiser`, `parameters` and an optional `name`."""
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_reject_repeated_keys)
        _check_parameter_file(content)
        algorithm = _resolve_source(content["optimiser"].strip())
        algorithm = algorithm.with_parameters(**content["parameters"])
        return copy.replace(algorithm, name=check_name("name", content.get("name", path.stem)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: invalid JSON: {error}", "algorithms") from None
    except (OSError, ValueError) as error:
        parameter = getattr(error, "parameter", None) or "algorithms"
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}", parameter) from None


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object. By default, `json` silently keeps the last value of a repeated key."""
    for key, count in collections.Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"the key {key!r} occurs {count} times")
    return dict(pairs)


def _check_parameter_file(content: object) -> None:
    if not isinstance(content, dict):
        cause = "the file is not a JSON object"
    elif unknown_keys := sorted(content.keys() - {"name", "optimiser", "parameters"}):
        cause = f"unknown key {unknown_keys[0]!r}"
    elif not isinstance(content.get("optimiser"), str):
        cause = "'optimiser' is missing or is not a string"
    elif not isinstance(content.get("parameters"), dict):
        cause = "'parameters' is missing or is not an object"
    else:
        return
    example = '{"optimiser": "SW", "parameters": {"walkers": 20}}'
    raise InputError(f'{cause}; expected {example}, with an optional "name"')


def _get_default_name(optimiser: Any) -> str:
    if isinstance(optimiser, functools.partial):
        return _get_default_name(optimiser.func)
    if type(optimiser).__str__ is not object.__str__:  # type: ignore[comparison-overlap]
        return str(optimiser)
    return getattr(optimiser, "__name__", type(optimiser).__name__)


def _find_source(optimiser: Any) -> str | None:
    definition = optimiser
    if dataclasses.is_dataclass(optimiser) and not inspect.isclass(optimiser):
        definition = type(optimiser)
    for name, optimiser_class in OPTIMISERS.items():
        if definition is optimiser_class:
            return name
    module = sys.modules.get(getattr(definition, "__module__", ""))
    name, file = getattr(definition, "__name__", ""), getattr(module, "__file__", None)
    if file and file.endswith(".py") and getattr(module, name, None) is definition:
        return f"{Path(file).resolve()}:{name}"
    return None

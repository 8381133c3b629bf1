"""The calling conventions of an optimiser, as its signatures determine them."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

# The arguments that the runner passes to any function or constructor that names them.
RUN_ARGUMENT_NAMES = "budget", "seed", "dim", "dimension"
_POSITIONAL_KINDS = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


@dataclass(frozen=True)
class CallSignature:
    """The parameters of one call: a constructor, a function or a `__call__` method.

    Attributes:
        takes_problem: Whether the problem is the first positional argument.
        defaults: The default of each other parameter, or `Parameter.empty` if it is required.
        has_var_keywords: Whether the call takes `**kwargs`.
    """

    takes_problem: bool
    defaults: Mapping[str, Any]
    has_var_keywords: bool = False


class CallingConvention(NamedTuple):
    """The signatures of an optimiser.

    Attributes:
        constructor: That of the constructor, if the optimiser is a class.
        call: That of the function or of `__call__`, or None for an ask/tell class or object.
    """

    constructor: CallSignature | None
    call: CallSignature | None

    def call_optimiser(
        self,
        optimiser: Any,
        problem: Any,
        run_arguments: Mapping[str, Any],
        arguments: Mapping[str, Any],
    ) -> Any:
        """Construct and run `optimiser`, and return its result.

        Args:
            optimiser: A function, a class or an object.
            problem: The problem.
            run_arguments: Values for the signatures that name them.
            arguments: Values that the user set, which take precedence. The first signature with
                `**kwargs` receives those that none names.
        """
        available = {**run_arguments, "problem": problem, **arguments}
        signatures = [signature for signature in self if signature is not None]
        unnamed_arguments = {
            name: value
            for name, value in arguments.items()
            if not any(name in signature.defaults for signature in signatures)
        }

        def select_arguments(signature: CallSignature) -> dict[str, Any]:
            selected = {name: available[name] for name in signature.defaults if name in available}
            if signature.has_var_keywords or signature is signatures[-1]:
                selected |= unnamed_arguments
                unnamed_arguments.clear()
            return selected

        if self.constructor is not None:
            optimiser = optimiser(**select_arguments(self.constructor))
        if self.call is not None:
            positional = [problem] if self.call.takes_problem else []
            optimiser = optimiser(*positional, **select_arguments(self.call))
            if not is_ask_tell(optimiser) or _count_evaluations(problem):
                return optimiser
        _run_ask_tell(optimiser, problem, available.get("budget"))
        return optimiser


def _count_evaluations(problem: Any) -> int:
    return problem.state.evaluations if hasattr(problem, "state") else problem.evaluations


def _run_ask_tell(optimiser: Any, problem: Any, budget: int | None) -> None:
    stop = getattr(optimiser, "stop", None)
    while not (callable(stop) and stop()):
        if budget is not None and _count_evaluations(problem) >= budget:
            return
        candidates = optimiser.ask()
        points = np.asarray(getattr(candidates, "value", candidates))  # as in nevergrad
        if not (points.ndim and points.size):
            raise ValueError(f"ask() must return a point or a batch of points, got {candidates!r}")
        is_column = points.ndim == 2 and points.shape[1] == 1  # as in modcma
        optimiser.tell(candidates, problem(points.ravel() if is_column else points))


def is_ask_tell(value: object) -> bool:
    """Return whether `value` has the methods `ask` and `tell`."""
    return callable(getattr(value, "ask", None)) and callable(getattr(value, "tell", None))


def find_call_method(optimiser_class: type) -> Callable[..., Any] | None:
    """Return the `__call__` of the class's instances, with `self` bound to a placeholder."""
    if not any("__call__" in vars(base) for base in optimiser_class.__mro__):
        return None
    if isinstance(inspect.getattr_static(optimiser_class, "__call__"), staticmethod | classmethod):
        return optimiser_class.__call__
    return functools.partial(optimiser_class.__call__, None)


def read_convention(optimiser: Any) -> CallingConvention:
    """Return how `optimiser` is constructed and called."""
    if not inspect.isclass(optimiser):
        return CallingConvention(None, _read_signature(optimiser) if callable(optimiser) else None)
    method = find_call_method(optimiser)
    call = None if method is None else _read_signature(method)
    return CallingConvention(_read_constructor_signature(optimiser), call)


def _read_constructor_signature(optimiser_class: type) -> CallSignature:
    """Include the run arguments of the base classes that `**kwargs` can reach.

    Otherwise a base class's default `budget` would override the plan.
    """
    own = signature = _read_signature(optimiser_class, is_constructor=True)
    defaults = dict(own.defaults)
    for base in optimiser_class.__mro__[1:-1]:
        if not signature.has_var_keywords:
            break
        signature = _read_signature(base, is_constructor=True)
        for name in RUN_ARGUMENT_NAMES:
            if name in signature.defaults:
                defaults.setdefault(name, signature.defaults[name])
    return CallSignature(False, defaults, own.has_var_keywords)


def _read_signature(function: Callable[..., Any], *, is_constructor: bool = False) -> CallSignature:
    """Return the signature of `function`, or that of the function to which it forwards keywords."""
    signature = _inspect_signature(function, is_constructor, follow_wrapped=False)
    if not signature.has_var_keywords:
        return signature
    wrapped = _inspect_signature(function, is_constructor, follow_wrapped=True)
    # A decorator may supply a required argument itself.
    defaults = {
        name: default
        for name, default in wrapped.defaults.items()
        if default is not Parameter.empty or name in (*RUN_ARGUMENT_NAMES, *signature.defaults)
    }
    has_var_keywords = wrapped.has_var_keywords or len(defaults) < len(wrapped.defaults)
    return CallSignature(wrapped.takes_problem, defaults, has_var_keywords)


def _inspect_signature(
    function: Callable[..., Any], is_constructor: bool, follow_wrapped: bool
) -> CallSignature:
    try:
        # FORWARDREF: an annotation may name something that is imported under TYPE_CHECKING.
        signature = inspect.signature(
            function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF
        )
    except ValueError:  # a compiled callable may have no signature
        return CallSignature(not is_constructor, {})
    parameters = list(signature.parameters.values())
    takes_problem = False
    if parameters and not is_constructor:
        first = parameters[0]
        # A function that only builds an ask/tell object need not take the problem.
        if first.kind in _POSITIONAL_KINDS and first.name not in RUN_ARGUMENT_NAMES:
            takes_problem = True
            del parameters[0]
        elif first.kind is Parameter.VAR_POSITIONAL:
            takes_problem = True
    variadic_kinds = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
    return CallSignature(
        takes_problem,
        {p.name: p.default for p in parameters if p.kind not in variadic_kinds},
        any(p.kind is Parameter.VAR_KEYWORD for p in parameters),
    )

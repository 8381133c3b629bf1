"""Classes as wrapped problems, the only kind that `ioh.get_problem` and `ioh.Experiment` build."""

import functools
import math
import re
import threading
from typing import TYPE_CHECKING, Any

import ioh

from btb_suite._classes import registry
from btb_suite._classes.function_class import FunctionClass
from btb_suite._landscape import factory

if TYPE_CHECKING:
    from btb_suite._landscape.landscape import Landscape
    from btb_suite._recording.evaluator import Evaluator

_CACHED_INSTANCE_COUNT = 32
_CACHE_MISS = (lambda tree, x: math.nan), None, math.nan
# ioh pastes a problem's name into paths and JSON without escaping it.
_SAFE_VARIANT_NAME = re.compile(r"[\w+-]+\([\w.+=, -]*\)", re.ASCII)

# Only the transforms receive the instance, so the first one evaluates and stores `values`: f, the
# error and x. ioh calls it, the objective, the second transform and the logger in one thread.
latest_evaluation = threading.local()
_stores_points = False  # storing x adds 3% to a call, so it is None until a logger needs it


def register(function: registry.Function) -> str:
    """Make a class known by its name, to this package and to ioh. Return its name in ioh.

    That name is "BTB_" followed by the class's name. Registering the same class again has no
    effect, and a name cannot be reassigned to another class.

    Args:
        function: A `FunctionClass`, a class file, or a variant such as "F3(condition=1e4)".
    """
    spellings = [function.strip()] if isinstance(function, str) else []
    if not isinstance(function, FunctionClass):
        function = registry.resolve_class(function)
    registry.register_class(function)
    log_name = registry.get_log_name(function)
    variant_names = filter(_SAFE_VARIANT_NAME.fullmatch, [function.name, *spellings])
    for name in log_name, *(f"BTB_{name}" for name in variant_names):
        _wrap_class(function, name)
    return log_name


def register_paper() -> None:
    """Register F1 to F5 with ioh."""
    for function in registry.PAPER_CLASSES.values():
        _wrap_class(function, registry.get_log_name(function))


def enable_point_storage() -> None:
    """Make `latest_evaluation` include x from now on, unless the function is noisy."""
    global _stores_points
    _stores_points = True


@functools.lru_cache(_CACHED_INSTANCE_COUNT)
def get_landscape(function: FunctionClass, instance: int, dimension: int) -> Landscape:
    """Return a wrapped problem's landscape. Its loggers share it, in the processor's cache too."""
    return factory.landscape(function, instance, dimension)


_wrapped_names: set[str] = set()


def _wrap_class(function: FunctionClass, name: str) -> None:
    if name in _wrapped_names:  # wrapping again would leak the first closures
        return
    _wrapped_names.add(name)
    kernels: dict[int, Any] = {}  # by instance alone, which is faster to look up
    noise_sources: dict[tuple[int, int], Evaluator] = {}  # by instance and dimension

    def evaluate_exact(x: Any, instance: int) -> Any:
        try:
            evaluate, tree, f_opt = kernels[instance]
        except KeyError:
            evaluate, tree, f_opt = _CACHE_MISS
        f = evaluate(tree, x)
        if f != f:  # NaN: the cached landscape is missing or has another dimension
            land = get_landscape(function, instance, len(x))
            if len(kernels) >= _CACHED_INSTANCE_COUNT:
                kernels.clear()
            f, f_opt = land(x), land.f_opt
            kernels[instance] = land._compute_value, land.tree, f_opt
        latest_evaluation.values = f, f - f_opt, x if _stores_points else None
        return x

    def evaluate_noisy(x: Any, instance: int) -> Any:
        evaluator = noise_sources[instance, len(x)]
        with evaluator.lock:
            f = evaluator.evaluate(x)
            error = evaluator.recorder.last_true_f - evaluator.instance.f_opt
        latest_evaluation.values = f, error, None
        return x

    def get_value(signed_error: float, instance: int) -> float:
        # Adding f_opt to the error would change the last bit. After `invert`, ioh passes the
        # negated error, which is -0.0 at the optimum.
        if signed_error > 0.0 or math.copysign(1, signed_error) > 0:
            return latest_evaluation.values[0]
        return -latest_evaluation.values[0]

    def prepare_instance(instance: int, dimension: int) -> tuple[list[float], float]:
        """Return the optimum. ioh calls this once for each problem that it creates."""
        land = get_landscape(function, instance, dimension)
        if land.noise:
            from btb_suite._recording.evaluator import Evaluator  # imports numba

            noise_sources[instance, dimension] = Evaluator(land, seed=instance)
        return land.x_opt.tolist(), land.f_opt

    ioh.problem.wrap_real_problem(
        lambda x: latest_evaluation.values[1],  # loggers write the error as `raw_y`, as for BBOB
        name,
        ioh.OptimizationType.MIN,
        -function.side / 2,
        function.side / 2,
        evaluate_noisy if function.noise else evaluate_exact,
        get_value,
        prepare_instance,
    )

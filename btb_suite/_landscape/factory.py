"""`btb.landscape`. Importing this module does not import numba."""

from typing import TYPE_CHECKING

from btb_suite._classes import limits
from btb_suite._classes.registry import Function, check_instance, resolve_class
from btb_suite._validation import check_float, check_integer

if TYPE_CHECKING:
    from btb_suite._landscape.landscape import Landscape


def landscape(
    function: Function, instance: int = 1, dimension: int = 30, side: float | None = None
) -> Landscape:
    """Build an instance of a function class.

    The same arguments give a bit-identical landscape on every machine.

    Args:
        function: "F1" to "F5", a registered name, the path of a class file, a variant such as
            "F3(condition=1e4)", or a `FunctionClass`.
        instance: The instance number, from 0.
        dimension: The number of variables, from 2 to 1,000.
        side: Scale the instance to the box [-side / 2, side / 2]^n, keeping its depths and
            regions. The default is the side of the class, which is 100 for F1 to F5.
    """
    from btb_suite._landscape.builder import build_landscape  # imports numba

    function = resolve_class(function)
    instance = check_instance(instance)
    dimension = check_integer("dimension", dimension, 2, limits.MAX_DIMENSION)
    return build_landscape(function, instance, dimension, check_side(side))


def check_side(side: object) -> float | None:
    """Return the argument `side` as a float within the limits, or None."""
    return None if side is None else check_float("side", side, limits.MIN_SIDE, limits.MAX_SIDE)

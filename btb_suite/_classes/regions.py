"""The regions of a class. `FunctionClass` validates them, because it knows their indices."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Range:
    """A value that each instance draws uniformly, independently for each region.

    Args:
        low: The lower bound: a number or a formula.
        high: The upper bound: a number or a formula.
    """

    low: float | str
    high: float | str


type Quantity = float | str | Range


@dataclass(frozen=True)
class Basin:
    """A ball with one minimum, or `count` such siblings.

    `depth`, `radius`, `exponent` and `condition` are each a number, a `Range`, or a formula in the
    class's parameters and in `i`, which runs from 1 to `count`:
    `Basin("-1 + 0.01 * abs(i - 51)", 0.1, count=101)` gives the basins of F4.

    Args:
        depth: The value at the centre. It must be below the parent's depth.
        radius: The radius of the ball.
        count: The number of siblings: an integer, or a formula in the class's parameters.
        exponent: From 0.05 to 4: 1 is a cone and 2 a paraboloid. None uses the class's value.
        condition: The condition number near the centre, from 1 to 1e12. None uses the class's.
        rotated: Whether the principal axes are rotated. None uses the class's value.
    """

    depth: Quantity
    radius: Quantity
    _: KW_ONLY
    count: int | str = 1
    exponent: Quantity | None = None
    condition: Quantity | None = None
    rotated: bool | None = None


@dataclass(frozen=True)
class Funnel:
    """A ball that slopes down to its `children`, or `count` such siblings.

    Args:
        depth: The value at the saddles between the children: a number, a `Range` or a formula.
        radius: The radius of the ball: a number, a `Range` or a formula.
        children: The basins and funnels directly inside each sibling.
        count: The number of siblings: an integer, or a formula in the class's parameters.
        formation: The arrangement of the children. None uses the class's formation.
    """

    depth: Quantity
    radius: Quantity
    children: Sequence[Basin | Funnel]
    _: KW_ONLY
    count: int | str = 1
    formation: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.children, list):
            object.__setattr__(self, "children", tuple(self.children))


type Region = Basin | Funnel

SHAPE_KEYS = ("exponent", "condition", "rotated")


def iterate_regions(children: Sequence[Region]) -> Iterator[Region]:
    """Yield `children` and their descendants in pre-order, without expanding counts."""
    for region in children:
        yield region
        if isinstance(region, Funnel):
            yield from iterate_regions(region.children)


def list_formulas(*values: object) -> list[str]:
    """Return the formulas among `values`, including the bounds of ranges."""
    bounds = [(value.low, value.high) if isinstance(value, Range) else (value,) for value in values]
    return [bound for pair in bounds for bound in pair if isinstance(bound, str)]


def list_region_formulas(region: Region) -> list[str]:
    """Return the formulas in the keys of `region` itself."""
    shape = (region.exponent, region.condition) if isinstance(region, Basin) else ()
    return list_formulas(region.depth, region.radius, region.count, *shape)

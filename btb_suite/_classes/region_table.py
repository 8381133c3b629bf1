"""The regions of a class, expanded in pre-order and validated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import limits, validation
from btb_suite._classes.parsing.formulas import FormulaEvaluator, uses_index
from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._classes.regions import Basin, Funnel, Quantity, Range, Region, list_formulas
from btb_suite._classes.validation import Bounds
from btb_suite._validation import InputError, check_float, check_integer, create_value_error

_CONE_BOUNDS = (1.0, 1.0)


@dataclass(frozen=True, eq=False)
class RegionTable:
    """What all instances of a class share, with one row for each region. Region 0 is the box.

    Each array of bounds has the columns low and high, which differ only for a range. The box and
    the funnels have exponent 1 and condition 1, and are not rotated.
    """

    parents: NDArray[np.int64]
    depth_bounds: NDArray[np.float64]
    radius_bounds: NDArray[np.float64]
    exponent_bounds: NDArray[np.float64]
    condition_bounds: NDArray[np.float64]
    is_rotated: NDArray[np.bool_]
    formations: dict[int, str]  # of the box and each funnel, in pre-order
    funnel_labels: dict[int, str]  # for error messages

    def check_dimension(self, dimension: int) -> None:
        """Raise `InputError` if the regions cannot be built in `dimension` dimensions."""
        if len(self.parents) * dimension > limits.MAX_COORDINATES:
            raise InputError(
                f"{len(self.parents):,} regions in dimension {dimension:,} exceed the limit of "
                f"{limits.MAX_COORDINATES:,} coordinates",
                "dimension",
            )
        child_counts = np.bincount(self.parents[1:]).tolist()
        for funnel, formation in self.formations.items():
            vertex_count = validation.FORMATION_CAPACITIES[formation](dimension)
            if child_counts[funnel] > vertex_count:
                raise InputError(
                    f"{self.funnel_labels[funnel]} has {child_counts[funnel]:,} children, but in "
                    f"dimension {dimension} the {formation} has only {vertex_count:,} vertices",
                    "dimension",
                )


class _Row(NamedTuple):
    parent: int
    depth: Bounds
    radius: Bounds
    exponent: Bounds = _CONE_BOUNDS
    condition: Bounds = _CONE_BOUNDS
    is_rotated: bool = False


class RegionTableBuilder:
    """Expands counts and formulas, and rejects a class that cannot be a barrier tree.

    Error messages give a region's index in pre-order, and its entry: 2.1 is the first region
    written inside the second region written in the box.

    Args:
        side: The side of the box.
        depth: The depth of the box.
        formation: The formation of the box, and the default for funnels.
        default_shape: The class's `exponent`, `condition` and `rotated`.
        parameters: The named numbers that formulas can use.
    """

    def __init__(
        self,
        side: float,
        depth: float,
        formation: str,
        default_shape: Mapping[str, Any],
        parameters: Mapping[str, float],
    ) -> None:
        self._side = side
        self._default_shape = default_shape
        self._evaluator = FormulaEvaluator(parameters)
        self._rows = [_Row(-1, (depth, depth), (side / 2, side / 2))]
        self._formations = {0: formation}
        self._labels = {0: "the box"}

    def build_table(self, children: Sequence[Region]) -> RegionTable:
        """Return the table of a class whose box contains `children`."""
        for key in "exponent", "condition":
            if not any(map(uses_index, list_formulas(self._default_shape[key]))):
                (bounds,) = self._evaluate_bounds(key, self._default_shape[key], 1)
                validation.check_bounds(key, bounds)
        self._count_regions(children, "")
        self._add_children(children, 0, "", is_repeated=False)
        columns: list[Any] = [np.array(column) for column in zip(*self._rows, strict=True)]
        return RegionTable(*columns, formations=self._formations, funnel_labels=self._labels)  # type: ignore[misc]

    def _count_regions(self, siblings: object, entry_prefix: str) -> int:
        """Return the number of regions in `siblings` and below, without expanding them."""
        parent_label = f"the funnel at entry {entry_prefix[:-1]}" if entry_prefix else "the box"
        if not isinstance(siblings, list | tuple):
            with prefix_errors(parent_label):
                raise create_value_error("children", "a list of basins and funnels", siblings)
        if entry_prefix.count(".") >= limits.MAX_LEVELS:
            raise InputError(f"regions are nested more than {limits.MAX_LEVELS} deep", "children")
        region_count = child_count = 0
        for position, region in enumerate(siblings, 1):
            entry = f"{entry_prefix}{position}"
            with prefix_errors(f"the region at entry {entry}"):
                if not isinstance(region, Basin | Funnel):
                    raise create_value_error("children", "a list of Basin and Funnel", region)
                count = self._evaluate_count(region)
            child_count += count
            region_count += count * self._count_subtree(region, entry)
            if child_count > limits.MAX_CHILDREN:
                raise InputError(
                    f"{parent_label} has more than {limits.MAX_CHILDREN:,} children", "count"
                )
            if region_count > limits.MAX_REGIONS:
                raise InputError(
                    f"{parent_label} contains more than {limits.MAX_REGIONS:,} regions", "count"
                )
        if not child_count:
            raise InputError(f"{parent_label} must have at least 1 child, got 0", "children")
        return region_count

    def _count_subtree(self, region: Region, entry: str) -> int:
        """Return the number of regions in one copy of `region`, itself included."""
        if isinstance(region, Basin):
            return 1
        return 1 + self._count_regions(region.children, f"{entry}.")

    def _evaluate_count(self, region: Region) -> int:
        """Return the count of `region`. A formula may give 0, which omits the region."""
        if not isinstance(region.count, str):
            return check_integer("count", region.count, 1, limits.MAX_CHILDREN)
        if uses_index(region.count):
            raise create_value_error("count", "an integer or a formula without i", region.count)
        (count,) = self._evaluator.evaluate_formula("count", region.count, 1)
        return check_integer("count", count, 0, limits.MAX_CHILDREN)

    def _evaluate_bounds(self, key: str, quantity: Quantity, count: int) -> list[Bounds]:
        """Return the bounds of `quantity` for i = 1 to `count`."""

        def evaluate_bound(bound: float | str) -> list[float]:
            if isinstance(bound, str):
                return self._evaluator.evaluate_formula(key, bound, count)
            return [check_float(key, bound)] * count

        if isinstance(quantity, list | tuple):
            raise create_value_error(key, "a number, a formula or Range(low, high)", quantity)
        if isinstance(quantity, Range):
            lows, highs = evaluate_bound(quantity.low), evaluate_bound(quantity.high)
            return list(zip(lows, highs, strict=True))
        return [(value, value) for value in evaluate_bound(quantity)]

    def _add_children(
        self, siblings: Sequence[Region], parent: int, entry_prefix: str, is_repeated: bool
    ) -> None:
        """Append `siblings` and their descendants. `is_repeated`: an ancestor's count exceeds 1."""
        radii: set[float] = set()
        for position, region in enumerate(siblings, 1):
            entry = f"{entry_prefix}{position}"
            rows = self._expand_region(region, parent, entry, is_repeated)
            for i, row in enumerate(rows, 1):
                index = len(self._rows)
                self._rows.append(row)
                radii.update(row.radius)
                if isinstance(region, Funnel):
                    self._labels[index] = _format_label(index, region, entry, i)
                    formation = (
                        self._formations[0] if region.formation is None else region.formation
                    )
                    with prefix_errors(self._labels[index]):
                        self._formations[index] = validation.check_formation(formation)
                    self._add_children(
                        region.children, index, f"{entry}.", is_repeated or len(rows) > 1
                    )
        if self._formations[parent] != "bubble" and len(radii) > 1:
            raise InputError(
                f"{self._labels[parent]}: the {self._formations[parent]} formation needs children "
                f"of one radius, got radii from {min(radii)!r} to {max(radii)!r}",
                "radius",
            )

    def _expand_region(
        self, region: Region, parent: int, entry: str, is_repeated: bool
    ) -> list[_Row]:
        """Return one validated row for each copy of `region`."""
        count = self._evaluate_count(region)
        quantities = {"depth": region.depth, "radius": region.radius}
        rotated: object = False
        if isinstance(region, Basin):
            for key, default in self._default_shape.items():
                value = getattr(region, key)
                quantities[key] = default if value is None else value
            rotated = quantities.pop("rotated")
        rows: list[_Row] = []
        i = 0
        try:
            is_rotated = validation.check_rotated(rotated)
            columns = {}
            for key, quantity in quantities.items():
                if is_repeated and region.count == 1:
                    _reject_index(key, quantity)
                columns[key] = self._evaluate_bounds(key, quantity, count)
            for i in range(1, count + 1):
                bounds = {key: column[i - 1] for key, column in columns.items()}
                rows.append(_Row(parent, **bounds, is_rotated=is_rotated))
                self._check_row(rows[-1])
        except InputError as error:
            index = len(self._rows) + max(i - 1, 0) * self._count_subtree(region, entry)
            label = _format_label(index, region, entry, i)
            raise InputError(f"{label}: {error}", error.parameter) from None
        return rows

    def _check_row(self, row: _Row) -> None:
        """Check that every draw from the ranges of `row` is valid for every draw of its parent."""
        parent_row, parent_label = self._rows[row.parent], self._labels[row.parent]
        parent_depth, parent_radius = parent_row.depth[0], parent_row.radius[0]
        validation.check_bounds("depth", row.depth)
        validation.check_bounds("radius", row.radius)
        validation.check_depth(row.depth, parent_depth, parent_label)
        # A child of a funnel must not cover the funnel's centre.
        radius_limit = parent_radius / 2 if row.parent else parent_radius
        validation.check_radius(row.radius, radius_limit, parent_label, self._side)
        if row.exponent == row.condition == _CONE_BOUNDS:
            return
        validation.check_bounds("exponent", row.exponent)
        validation.check_bounds("condition", row.condition)
        for depth in row.depth:
            validation.check_shape_resolution(
                exponent=row.exponent[1],
                condition=row.condition[1],
                depth=depth,
                drop=parent_depth - depth,
                radius=row.radius[0],
                side=self._side,
            )


def _reject_index(key: str, quantity: Quantity) -> None:
    """Reject `i` in a single region inside a repeated funnel, whose index it would not be."""
    for formula in filter(uses_index, list_formulas(quantity)):
        raise InputError(
            f"in the {key} {formula!r}, i is the region's own index, always 1, and not that of an "
            "enclosing funnel. Write one entry for each funnel",
            key,
        )


def _format_label(index: int, region: Region, entry: str, i: int) -> str:
    kind = "funnel" if isinstance(region, Funnel) else "basin"
    suffix = f", i = {i}" if i and region.count != 1 else ""
    return f"region {index} (a {kind}, entry {entry}{suffix})"

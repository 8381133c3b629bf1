"""The barrier tree as text, in about one screen whatever its size."""

from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from btb_suite._landscape.landscape import Landscape
from btb_suite._validation import format_count
from btb_suite.plot._landscapes.geometry import Array, get_lineage
from btb_suite.plot._landscapes.scales import format_numbers

_MAX_ROW_COUNT = 40
_MAX_UNGROUPED_SIBLINGS = 8  # in a tree that is too large to list in full

type _Row = tuple[str, ...]


def format_tree(land: Landscape) -> str:
    """Return a line for each region or group of siblings. The optimum's ancestors are expanded."""
    basin_count = int(land.is_basin.sum())
    funnel_count = len(land.parents) - 1 - basin_count
    formatter = _TreeFormatter(land)
    for level_count in range(formatter.height, -1, -1):
        first_rows = islice(formatter.generate_rows(0, "", level_count), _MAX_ROW_COUNT + 1)
        if len(list(first_rows)) <= _MAX_ROW_COUNT:
            break
    box_cells = _format_range(land.depths[:1]), *[""] * (len(formatter.columns) - 1)
    rows = [
        ("", "region", *formatter.columns, ""),
        ("box", "0", *box_cells, f"side {land.side:g}"),
        *formatter.generate_rows(0, "", level_count),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header = (
        f"{land.name}, instance {land.instance}, {land.dimension:,}-D: "
        f"{format_count(basin_count, 'basin')} ({len(land.optimal_regions):,} optimal), "
        f"{format_count(funnel_count, 'funnel')}, f_opt = {land.f_opt!r}"
    )
    if land.noise:
        header += f", noise = {land.noise:g}"
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([header, "", *lines])


def _format_range(values: Array, digits: int = 8) -> str:
    if not len(values):
        return ""
    ends = format_numbers(np.unique([values.min(), values.max()]), digits)
    return " to ".join(ends).replace("\N{MINUS SIGN}", "-")


class _TreeFormatter:
    def __init__(self, land: Landscape) -> None:
        self._land = land
        self._optimum_lineage = get_lineage(land, int(land.optimal_regions[0]))
        shape_columns = {"exponent": land.exponents, "condition": land.conditions}
        self._shape_columns = {
            name: values for name, values in shape_columns.items() if (values != 1).any()
        }
        self.columns = ["depth", "radius", *self._shape_columns]
        parents = land.parents.tolist()
        self._subtree_stops = list(range(1, len(parents) + 1))
        heights = [0] * len(parents)
        for region in range(len(parents) - 1, 0, -1):
            parent = parents[region]
            stop = self._subtree_stops[region]
            self._subtree_stops[parent] = max(self._subtree_stops[parent], stop)
            heights[parent] = max(heights[parent], heights[region] + 1)
        self.height = heights[0]

    def generate_rows(self, funnel: int, indent: str, level_count: int) -> Iterator[_Row]:
        """Yield the rows below `funnel`: `level_count` levels, and all down to the optimum."""
        children = self._land.tree.get_children(funnel).tolist()
        groups = [[child] for child in children]
        if len(children) > _MAX_UNGROUPED_SIBLINGS and len(self._subtree_stops) > _MAX_ROW_COUNT:
            grouped = groupby(children, self._optimum_lineage.__contains__)
            groups = [list(group) for _, group in grouped]
        for group in groups:
            is_last = group is groups[-1]
            is_expanded = len(group) == 1 and (level_count > 1 or group[0] in self._optimum_lineage)
            yield self._format_row(group, indent + ("`- " if is_last else "|- "), is_expanded)
            if is_expanded:
                child_indent = indent + ("   " if is_last else "|  ")
                yield from self.generate_rows(group[0], child_indent, level_count - 1)

    def _format_row(self, group: list[int], branch: str, is_expanded: bool) -> _Row:
        land, start, stop = self._land, group[0], self._subtree_stops[group[-1]]
        basins = [region for region in group if land.is_basin[region]]
        funnel_count = len(group) - len(basins)
        if len(group) == 1:
            label = "basin" if basins else "funnel"
        else:
            counts = (len(basins), "basin"), (funnel_count, "funnel")
            label = ", ".join(format_count(count, noun) for count, noun in counts if count)
        notes = []
        if funnel_count and not is_expanded:
            depths = land.depths[start:stop][land.is_basin[start:stop]]
            notes.append(f"{format_count(len(depths), 'basin')} in all, down to {depths.min():.8g}")
        rotated_count = int(land.is_rotated[basins].sum())
        if rotated_count:
            notes.append("rotated" if rotated_count == len(basins) else f"{rotated_count} rotated")
        optimal_count = np.sum(land.depths[start:stop] == land.f_opt)
        if optimal_count and not (funnel_count and is_expanded):
            notes.append("optimal" if stop - start == 1 else f"{optimal_count:,} optimal")
        return (
            branch + label,
            str(start) if is_expanded or stop - start == 1 else f"{start}-{stop - 1}",
            _format_range(land.depths[group]),
            _format_range(land.radii[group]),
            *(_format_range(values[basins], 4) for values in self._shape_columns.values()),
            ", ".join(notes),
        )

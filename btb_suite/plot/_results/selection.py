"""The cells that a figure shows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from btb_suite._statistics import diagnosis, niching, progress
from btb_suite._statistics.analysis import Analysis, Cell, Problem
from btb_suite._storage.run_set import RunSet
from btb_suite._validation import InputError, create_value_error

type Names = str | Iterable[str] | None

_MAX_LISTED_VALUES = 30


class Requirement(NamedTuple):
    """What a figure needs of a cell."""

    description: str
    is_met: Callable[[Analysis, Cell], bool]

    def list_cells(self, analysis: Analysis) -> list[Cell]:
        return [cell for cell in analysis.cells if self.is_met(analysis, cell)]


SUCCESS = Requirement("runs on a barrier tree", lambda _, cell: cell.has_success)
REGIONS = Requirement("runs with regions on a barrier tree", lambda _, cell: cell.has_regions)
OUTCOMES = Requirement(REGIONS.description, lambda _, cell: diagnosis.has_outcomes(cell))
JUMPS = Requirement(
    "runs with recorded jumps on a barrier tree",
    lambda analysis, cell: bool(diagnosis.has_region_path(analysis, cell).any()),
)
VISITS = Requirement(
    "runs with recorded visits on a barrier tree",
    lambda _, cell: bool(diagnosis.has_commitment(cell).any()),
)
PEAKS = Requirement(f"{VISITS.description} without noise", niching.has_peak_ratio)
TRACES = Requirement(
    "runs on a function whose optimum is known",
    lambda analysis, cell: len(progress.select_traced_runs(analysis, cell)) > 0,
)


@dataclass(frozen=True)
class Selection:
    """Some cells of an analysis, with the algorithms in the order in which to show them."""

    analysis: Analysis
    cells: Sequence[Cell]
    algorithms: Sequence[str]

    @property
    def problems(self) -> list[Problem]:
        return list(dict.fromkeys(cell.problem for cell in self.cells))

    def group_by_algorithm(self) -> dict[str, list[Cell]]:
        """Return the cells of each algorithm that has some."""
        groups: dict[str, list[Cell]] = {name: [] for name in self.algorithms}
        for cell in self.cells:
            groups[cell.algorithm].append(cell)
        return {name: cells for name, cells in groups.items() if cells}

    def keep_problems(self, problems: Iterable[Problem]) -> Selection:
        """Return the cells of `problems`, in that order."""
        selected = set(self.cells)
        cells = [
            cell for problem in problems for cell in problem.cells.values() if cell in selected
        ]
        return Selection(self.analysis, cells, self.algorithms)

    def keep_first_problem(self) -> Selection:
        return self.keep_problems(self.problems[:1])


def select_values[T](parameter: str, requested: Any, available: Sequence[T]) -> list[T]:
    """Return `requested`, which is one or several of `available`, as a list; all if it is None."""
    if requested is None:
        return list(available)
    is_several = isinstance(requested, Iterable) and not isinstance(requested, str)
    values = list(requested) if is_several else [requested]
    unknown = [value for value in values if value not in available] if values else [requested]
    if unknown:
        listed = ", ".join(map(str, available[:_MAX_LISTED_VALUES]))
        suffix = ", ..." if len(available) > _MAX_LISTED_VALUES else ""
        raise create_value_error(parameter, f"one of {listed}{suffix} for this figure", unknown[0])
    return list(dict.fromkeys(values))


def _filter_by_name(
    parameter: str, requested: Names, cells: list[Cell], list_names: Callable[[Cell], Sequence[str]]
) -> list[Cell]:
    """Return the `cells` with one of the `requested` names, in the order of those names."""
    if requested is None:
        return cells
    available = list(dict.fromkeys(name for cell in cells for name in list_names(cell)))
    names = select_values(parameter, requested, available)
    return list(dict.fromkeys(cell for name in names for cell in cells if name in list_names(cell)))


def select_cells(
    results: RunSet | Analysis,
    requirement: Requirement,
    function: Names,
    dimension: int | None,
    algorithms: Names,
    *,
    algorithm_parameter: str = "algorithms",
    all_dimensions: bool = False,
) -> Selection:
    """Return the cells that meet `requirement` and match a figure's arguments.

    A name matches a variant, or all variants of a sweep. Unless `all_dimensions` is set,
    `dimension` defaults to the highest.
    """
    analysis = Analysis.from_results(results)
    cells = requirement.list_cells(analysis)
    if not cells:
        raise InputError(
            f"this figure needs {requirement.description}, and results has none", "results"
        )
    cells = _filter_by_name(
        "function",
        function,
        cells,
        lambda cell: (cell.problem.function, cell.info.function_label, cell.problem.label),
    )
    dimensions = select_values("dimension", dimension, sorted({c.info.dimension for c in cells}))
    dimensions = dimensions if all_dimensions else dimensions[-1:]
    cells = [cell for cell in cells if cell.info.dimension in dimensions]
    problems = dict.fromkeys(cell.problem for cell in cells)
    cells = _filter_by_name(
        algorithm_parameter, algorithms, cells, lambda cell: (cell.info.algorithm, cell.algorithm)
    )
    names = list(dict.fromkeys(cell.algorithm for cell in cells))
    if algorithms is None:
        names.sort(key=analysis.algorithm_indices.__getitem__)
    return Selection(analysis, cells, names).keep_problems(problems)

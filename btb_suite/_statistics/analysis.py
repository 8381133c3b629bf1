"""Runs grouped into problems and cells: the input of every statistic, table and figure."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from btb_suite._classes.function_class import FunctionClass
from btb_suite._recording.record import DEFAULT_TARGET, Trace
from btb_suite._statistics.paired import Floats
from btb_suite._statistics.regions import Regions
from btb_suite._statistics.runs import OUTCOME_CODES, Runs
from btb_suite._storage.run_set import CellInfo, RunSet
from btb_suite._validation import create_value_error, format_count

_MAX_LISTED_NAMES = 5
_MIN_REPORTED_ERROR = 1e-8  # COCO's final target, and the lower bound of AOCC


@dataclass(eq=False)
class Problem:
    """What algorithms are compared on: a function in a dimension, at one level of each factor."""

    label: str  # such as "twin(gap=0.1), budget 1,000"
    function: str  # the name without factors
    dimension: int
    levels: Mapping[str, Any]  # of the function's factors and the budget, by factor
    regions: Regions | None  # None unless the function is a barrier tree
    is_noisy: bool
    cells: dict[str, Cell] = field(default_factory=dict)  # by algorithm label

    @cached_property
    def horizon(self) -> int:
        """The largest budget or, where logs record none, the evaluations of the longest run."""
        lengths = [np.fmax(cell.runs.budget, cell.runs.evaluations) for cell in self.cells.values()]
        return int(np.nanmax(np.concatenate([[1], *lengths])))

    @cached_property
    def stopping_error(self) -> float:
        """The largest target of the cells, or 0. In a profile it can exceed the plan's target."""
        return max(cell.info.target or 0 for cell in self.cells.values())

    @cached_property
    def attraction(self) -> Floats:
        """For each basin, the share of the box that descends into it, on the runs' instances."""
        instances = np.concatenate([cell.runs.instance for cell in self.cells.values()])
        return self.get_regions().estimate_attraction(np.unique(instances).tolist())

    def get_regions(self) -> Regions:
        """Return `regions`, for a caller that has checked that the function is a barrier tree."""
        assert self.regions is not None
        return self.regions


@dataclass(eq=False)
class Cell:
    """The runs of one algorithm on one problem.

    A failed run has no success, an infinite error, scores of 0, and has spent its whole budget.
    """

    info: CellInfo
    algorithm: str  # the name with the levels of its factors, such as "SW(walkers=10)"
    problem: Problem
    runs: Runs
    summary: dict[str, Any] = field(default_factory=dict)  # the cache of `summarise_cell`
    traced_runs: Runs | None = None  # the cache of `select_traced_runs`

    @cached_property
    def has_success(self) -> bool:
        return not np.isnan(self.runs.success).all()

    @cached_property
    def has_errors(self) -> bool:
        return not np.isnan(self.runs.error).all()

    @cached_property
    def has_regions(self) -> bool:
        """Whether the function's tree is known, and the runs' final regions were recorded."""
        is_recorded = self.runs.is_failed.all() or not np.isnan(self.runs.region).all()
        return self.problem.regions is not None and bool(is_recorded)


class Analysis:
    """The cells of a `Results`, ordered by dimension, then problem, then algorithm."""

    def __init__(self, results: RunSet) -> None:
        self.results, self.target = results, results.target
        self.traces: Sequence[Trace] = results.traces
        all_runs = Runs.from_frame(results.runs)
        cell_indices = np.asarray(results.cell_indices, np.int64)
        order = np.argsort(cell_indices, kind="stable")
        boundaries = np.searchsorted(cell_indices[order], np.arange(len(results.cells) + 1))
        problems: dict[Any, Problem] = {}
        algorithms: dict[str, None] = {}
        get_regions = functools.cache(Regions)  # the levels of the budget share their estimates
        labels = _label_algorithms(results.cells)
        for index, (info, label) in enumerate(zip(results.cells, labels, strict=True)):
            rows = order[boundaries[index] : boundaries[index + 1]]
            if not len(rows):
                continue
            key = info.function, info.dimension, frozenset(_get_problem_levels(info).items())
            if key not in problems:
                problems[key] = _create_problem(info, get_regions)
            problem = problems[key]
            problem.cells[label] = Cell(info, label, problem, all_runs[rows])
            algorithms[label] = None

        self.algorithms = list(algorithms)
        self.algorithm_indices = {name: index for index, name in enumerate(algorithms)}
        self.functions = list(dict.fromkeys(problem.function for problem in problems.values()))
        self.dimensions = sorted({problem.dimension for problem in problems.values()})
        function_indices = {name: index for index, name in enumerate(self.functions)}
        self.problems = sorted(
            problems.values(),
            key=lambda problem: (problem.dimension, function_indices[problem.function]),
        )
        for problem in self.problems:
            names = sorted(problem.cells, key=self.algorithm_indices.__getitem__)
            problem.cells = {name: problem.cells[name] for name in names}
            _fill_implied_values(problem)
        self.cells = [cell for problem in self.problems for cell in problem.cells.values()]
        self.factors: list[str] = list(results.factors)

    @classmethod
    def from_results(cls, results: RunSet | Analysis) -> Analysis:
        if not isinstance(results, RunSet | Analysis):
            raise create_value_error("results", "what btb.run or btb.load returned", type(results))
        return results if isinstance(results, Analysis) else cls(results)

    @cached_property
    def has_trace(self) -> NDArray[np.bool]:
        """For each row of the results, whether the run has a trace."""
        return self.results.arrays["trace"].lengths > 0

    @cached_property
    def has_visits(self) -> NDArray[np.bool]:
        """For each row of the results, whether the run's visits were recorded."""
        return self.results.arrays["visits"].lengths > 0

    @property
    def error_floor(self) -> float:
        """The error below which all errors are tied, because a run stops at the first of them."""
        return DEFAULT_TARGET if self.target is None else self.target

    @cached_property
    def caveats(self) -> tuple[str, ...]:
        """The sentences that every table needs: what is left out, and what is not comparable."""
        caveats = []
        if interrupted_count := self.results.interrupted_count:
            caveats.append(f"Left out: {format_count(interrupted_count, 'interrupted run')}.")
        if any(map(_has_unequal_instances, self.problems)):
            caveats.append("The algorithms did not all run on the same instances.")
        if any(map(_has_unequal_sides, self.problems)):
            caveats.append("The runs on one function did not all have the same side of the box.")
        if any(map(_exceeds_shared_budget, self.problems)):
            caveats.append("Some logged runs took more evaluations than the budget of the others.")
        min_error = max(self.error_floor, _MIN_REPORTED_ERROR)
        if names := [p.function for p in self.problems if p.stopping_error > min_error]:
            caveats.append(
                f"As in a profile, runs on {_format_names(names)} stopped once their result was "
                "decided, so their errors and AOCC do not measure convergence."
            )
        if names := self.irreproducible_algorithms:
            caveats.append(f"Not reproducible from the seed: {_format_names(names)}.")
        if names := [cell.info.algorithm for cell in self.cells if cell.info.allow_oracle]:
            caveats.append(f"Could read the optimum (allow_oracle): {_format_names(names)}.")
        return tuple(caveats)

    @cached_property
    def irreproducible_algorithms(self) -> list[str]:
        """The algorithms that gave different runs for one seed."""
        cells = (cell for cell in self.cells if cell.info.is_reproducible is False)
        return list(dict.fromkeys(cell.info.algorithm for cell in cells))

    def add_key_columns(self, cells: Sequence[Cell], statistics: pd.DataFrame) -> pd.DataFrame:
        """Return `statistics` after the columns that identify the cell of each row."""
        keys = {
            "algorithm": pd.Series([cell.info.algorithm for cell in cells], dtype="str"),
            "function": pd.Series([cell.info.function for cell in cells], dtype="str"),
            "dimension": pd.Series([cell.info.dimension for cell in cells], dtype="int64"),
        }
        levels = [cell.info.factors for cell in cells]
        return self.add_factor_columns(keys, levels, self.factors, statistics)

    def add_factor_columns(
        self,
        keys: dict[str, pd.Series],
        levels: Sequence[Mapping[str, Any]],
        factors: Iterable[str],
        statistics: pd.DataFrame,
    ) -> pd.DataFrame:
        """Return the columns of `keys`, a column for each of `factors`, and `statistics`."""
        columns = dict(keys)
        for factor in factors:
            name = f"factor_{factor}" if factor in statistics else factor
            values = [row_levels.get(factor) for row_levels in levels]
            columns[name] = pd.Series(values, dtype=self.results.runs[factor].dtype)
        return pd.concat([pd.DataFrame(columns), statistics.reset_index(drop=True)], axis=1)

    @cached_property
    def varied_factors(self) -> list[str]:
        """The factors with several levels in one dimension, then "dimension" if it has several."""
        levels: dict[tuple[str, int], set[Any]] = {}
        for cell in self.cells:
            for factor, level in cell.info.factors.items():
                levels.setdefault((factor, cell.info.dimension), set()).add(level)
        varied = {factor for (factor, _), values in levels.items() if len(values) > 1}
        factors = [factor for factor in self.factors if factor in varied]
        return [*factors, "dimension"] if len(self.dimensions) > 1 else factors

    @cached_property
    def problem_factors(self) -> list[str]:
        """The factors that distinguish problems: all but the algorithms' parameters."""
        names = {factor for problem in self.problems for factor in problem.levels}
        return [factor for factor in self.factors if factor in names]


def _format_names(names: Iterable[str]) -> str:
    """Return the first distinct `names`, and the number of the others."""
    distinct = list(dict.fromkeys(names))
    listed, hidden_count = distinct[:_MAX_LISTED_NAMES], len(distinct) - _MAX_LISTED_NAMES
    return ", ".join([*listed, f"{hidden_count:,} more"] if hidden_count > 0 else listed)


def _format_problem_label(info: CellInfo) -> str:
    if "budget" in info.factors:
        return f"{info.function_label}, budget {info.factors['budget']:,}"
    return info.function_label


def _label_algorithms(cells: Sequence[CellInfo]) -> list[str]:
    """Return each cell's algorithm label, with a number if two algorithms have the same one.

    An algorithm that is named "SW(walkers=10)" has the label of a level of a sweep of "SW".
    """
    variants_by_label: dict[str, dict[Any, int]] = {}
    labels = []
    for info in cells:
        levels = frozenset((name, info.factors[name]) for name in info.algorithm_factors)
        variants = variants_by_label.setdefault(info.algorithm_label, {})
        number = variants.setdefault((info.algorithm, levels), len(variants) + 1)
        labels.append(f"{info.algorithm_label} ({number})" if number > 1 else info.algorithm_label)
    return labels


def _get_problem_levels(info: CellInfo) -> dict[str, Any]:
    return {name: info.factors[name] for name in info.factors if name not in info.algorithm_factors}


def _create_problem(
    info: CellInfo, get_regions: Callable[[FunctionClass, int], Regions]
) -> Problem:
    function_class = info.function_class
    return Problem(
        label=_format_problem_label(info),
        function=info.function,
        dimension=info.dimension,
        levels=_get_problem_levels(info),
        regions=None if function_class is None else get_regions(function_class, info.dimension),
        is_noisy=function_class is not None and function_class.noise > 0,
    )


def _fill_implied_values(problem: Problem) -> None:
    """Fill in what the runs of `problem` imply, and apply the rule for failed runs."""
    cells = problem.cells.values()
    has_basins = problem.regions is not None or any(
        not np.isnan(cell.runs.success).all() for cell in cells
    )
    for cell in cells:
        runs = cell.runs
        zero = 0.0 if has_basins else math.nan
        error = np.where(runs.f_opt == -math.inf, math.nan, runs.error)
        final_aocc = 1 - (np.log10(np.clip(error, 1e-8, 1e2)) + 8) / 10
        success_auc = _extend_to_horizon(runs, runs.success_auc, runs.success, problem.horizon)
        aocc = _extend_to_horizon(runs, runs.aocc, final_aocc, problem.horizon)
        full_budget = np.where(np.isnan(runs.budget), problem.horizon, runs.budget)
        cell.runs = copy.replace(
            runs,
            outcome=_derive_outcomes(runs, problem.regions, has_basins),
            evaluations=np.where(runs.is_failed, full_budget, runs.evaluations),
            f_opt=np.where(np.isnan(runs.f_opt), 0, runs.f_opt),  # such a trace holds errors
            error=runs.fill_failed(error, math.inf),
            success=runs.fill_failed(runs.success, zero),
            success_auc=runs.fill_failed(success_auc, zero),
            aocc=runs.fill_failed(aocc, 0.0),
        )


def _extend_to_horizon(runs: Runs, scores: Floats, final_scores: Floats, horizon: int) -> Floats:
    """Return anytime `scores` over `horizon` evaluations, for logged runs without a budget.

    Such a run was scored over its own evaluations, which would penalise it for finishing early.
    """
    extended = scores + (final_scores - scores) * (1 - runs.evaluations / horizon)
    return np.where(np.isnan(runs.budget), extended, scores)


def _derive_outcomes(runs: Runs, regions: Regions | None, has_basins: bool) -> NDArray[np.int64]:
    """Return the outcome codes, with what the final region implies where none was recorded."""
    derived = np.full(len(runs), -1)
    if regions is not None:
        has_region = ~np.isnan(runs.region)
        is_in_basin = regions.is_basin[runs.region[has_region].astype(np.int64)]
        codes = OUTCOME_CODES["undetermined"], OUTCOME_CODES["unconverged"]
        derived[has_region] = np.where(is_in_basin, *codes)
        derived[has_region & (runs.success == 1)] = OUTCOME_CODES["success"]
    outcomes = np.where(runs.outcome >= 0, runs.outcome, derived)
    if has_basins and (runs.is_failed.all() or (outcomes >= 0).any()):
        outcomes[runs.is_failed] = OUTCOME_CODES["failed"]
    return outcomes


def _has_unequal_instances(problem: Problem) -> bool:
    return len({np.unique(cell.runs.instance).tobytes() for cell in problem.cells.values()}) > 1


def _has_unequal_sides(problem: Problem) -> bool:
    sides = np.concatenate([cell.runs.side for cell in problem.cells.values()])
    return len(np.unique(sides[~np.isnan(sides)])) > 1


def _exceeds_shared_budget(problem: Problem) -> bool:
    budgets = np.concatenate([cell.runs.budget for cell in problem.cells.values()])
    return bool((budgets < problem.horizon).any())

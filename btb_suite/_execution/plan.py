"""The cells of an experiment, validated before any run starts."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from btb_suite._classes import registry
from btb_suite._classes.limits import MAX_DIMENSION
from btb_suite._execution.sweep import Sweep, parse_sweep
from btb_suite._landscape.factory import check_side
from btb_suite._recording.budgets import Budget, parse_budget
from btb_suite._recording.functions import BbobFunction, BenchmarkFunction, resolve_function
from btb_suite._recording.record import BUDGET_PER_DIMENSION, DEFAULT_TARGET
from btb_suite._storage.run_set import Level
from btb_suite._storage.schema import DEFAULT_ROLE
from btb_suite._validation import (
    MAX_SEED,
    InputError,
    check_float,
    check_integer,
    create_value_error,
)
from btb_suite.optimisers._spec import Algorithm, Algorithms, resolve_algorithms

if TYPE_CHECKING:
    from btb_suite._execution.single_run import Probe

MAX_RUNS = 10_000_000
MAX_SWEEP_CELLS = 10_000
DEFAULT_RUNS = 31

type Functions = registry.Function | Iterable[registry.Function]


@dataclass(frozen=True)
class Cell:
    """The runs of one algorithm on one function, dimension and budget.

    Attributes:
        algorithm: The algorithm that runs, with the cell's levels applied.
        function: The function that it runs on, with the cell's levels applied.
        dimension: The number of variables.
        budget: The evaluations allowed for each run.
        instances: The instance numbers.
        repeats: The number of runs on each instance.
        factors: The cell's level of each factor. With "budget" among them, the output directory
            may hold other budgets in the same dimension.
        role: Separates auxiliary runs, such as a tuning's "training", from the study's results.
        target: Overrides the plan's target.
        base_algorithm: The algorithm that names the cell, if `algorithm` is a variant of it.
        base_function: The function that names the cell, if `function` is a variant of it.
        algorithm_factors: The factors that are parameters of `base_algorithm`.
    """

    algorithm: Algorithm
    function: BenchmarkFunction
    dimension: int
    budget: int
    instances: Sequence[int]
    repeats: int = 1
    factors: Mapping[str, Level] = field(default_factory=dict)
    role: str = DEFAULT_ROLE
    target: float | None = None
    base_algorithm: Algorithm | None = None
    base_function: BenchmarkFunction | None = None
    algorithm_factors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """Cells, and the settings that they share. `btb.run` documents the settings.

    A `probe` computes further metrics and arrays from each run's samples, in the worker.
    """

    cells: Sequence[Cell]
    seed: int = 0
    target: float = DEFAULT_TARGET
    side: float | None = None
    allow_oracle: bool = False
    probe: Probe | None = None

    @property
    def algorithms(self) -> list[Algorithm]:
        """The distinct algorithms that run, in order."""
        return list({cell.algorithm.name: cell.algorithm for cell in self.cells}.values())

    @property
    def functions(self) -> list[BenchmarkFunction]:
        """The distinct functions, in order."""
        return list({cell.function.name: cell.function for cell in self.cells}.values())

    @property
    def dimensions(self) -> list[int]:
        """The distinct dimensions, in order."""
        return list(dict.fromkeys(cell.dimension for cell in self.cells))

    @property
    def run_count(self) -> int:
        return sum(len(cell.instances) * cell.repeats for cell in self.cells)

    def get_target(self, cell: Cell) -> float:
        return self.target if cell.target is None else cell.target


def create_plan(
    algorithms: Algorithms,
    functions: Functions,
    dimensions: int | Iterable[int],
    *,
    runs: int | None = None,
    instances: int | Iterable[int] | None = None,
    repeats: int = 1,
    budget: Budget | None = None,
    sweep: Mapping[str, Any] | None = None,
    seed: int = 0,
    target: float = DEFAULT_TARGET,
    side: float | None = None,
    allow_oracle: bool = False,
    probe: Probe | None = None,
) -> Plan:
    """Validate the arguments of `btb.run`, and return the product of them as a plan."""
    seed, target = check_integer("seed", seed, 0, MAX_SEED), check_float("target", target, 0)
    repeats = check_integer("repeats", repeats, 1, MAX_RUNS)
    side = check_side(side)
    if not isinstance(allow_oracle, bool):
        raise create_value_error("allow_oracle", "True or False", allow_oracle)
    if instances is None:
        instance_count = DEFAULT_RUNS if runs is None else check_integer("runs", runs, 1, MAX_RUNS)
        instances = range(1, instance_count + 1)
    elif runs is not None:
        raise InputError("give runs or instances, not both: runs=k means instances 1 to k", "runs")

    function_list = _list_distinct("functions", functions, resolve_function, lambda f: f.name)
    dimension_list = _list_distinct(
        "dimensions", dimensions, lambda value: check_integer("dimensions", value, 2, MAX_DIMENSION)
    )
    grid = parse_sweep(
        {} if sweep is None else sweep, resolve_algorithms(algorithms), function_list
    )
    cell_count = grid.count_variants() * len(dimension_list)
    if sweep and cell_count > MAX_SWEEP_CELLS:
        raise InputError(
            f"sweep gives {cell_count:,} cells; the limit is {MAX_SWEEP_CELLS:,}", "sweep"
        )
    instance_list = _check_instances(instances, cell_count * repeats)
    budgets = {n: _list_budgets(budget, grid.budgets, n) for n in dimension_list}

    plan = Plan(
        _create_cells(grid, budgets, instance_list, repeats),
        seed,
        target,
        side,
        allow_oracle,
        probe,
    )
    # A class that does not fit a dimension is an error now, not a failure of each run.
    for function, dimension in itertools.product(plan.functions, dimension_list):
        if not isinstance(function, BbobFunction):  # valid in every dimension, and slow to build
            function.create_instance(instance_list[0], dimension, side)
    return plan


def check_run_count(run_count: int) -> None:
    if run_count > MAX_RUNS:
        raise InputError(f"the plan has {run_count:,} runs; the limit is {MAX_RUNS:,}", "runs")


def _create_cells(
    grid: Sweep, budgets: Mapping[int, Sequence[int]], instances: Sequence[int], repeats: int
) -> list[Cell]:
    cells = []
    for algorithm, function, dimension in itertools.product(
        grid.create_algorithm_variants(), grid.create_function_variants(), budgets
    ):
        for budget in budgets[dimension]:
            levels = {**algorithm.levels, **function.levels, "budget": budget}
            cells.append(
                Cell(
                    algorithm.value,
                    function.value,
                    dimension,
                    budget,
                    instances,
                    repeats,
                    factors={name: levels[name] for name in grid.factor_names if name in levels},
                    base_algorithm=algorithm.base if algorithm.levels else None,
                    base_function=function.base if function.levels else None,
                    algorithm_factors=tuple(algorithm.levels),
                )
            )
    return cells


def _list_budgets(budget: Budget | None, levels: Sequence[Level], dimension: int) -> list[int]:
    if not levels:
        default = BUDGET_PER_DIMENSION * dimension
        return [default if budget is None else parse_budget(budget, dimension)]
    if budget is not None:
        raise InputError("give budget or sweep the budget, not both", "budget")
    return _list_distinct("budget", levels, lambda level: parse_budget(level, dimension))


def _check_instances(instances: int | Iterable[int], runs_per_instance: int) -> Sequence[int]:
    """Validate `instances`. The size of the plan is checked first, without expanding a range."""
    if isinstance(instances, range) and instances:
        for instance in instances[0], instances[-1]:
            registry.check_instance(instance)
        check_run_count(runs_per_instance * len(instances))
        return instances
    if isinstance(instances, Iterable) and not isinstance(instances, str):
        if not hasattr(instances, "__len__"):
            instances = list(itertools.islice(instances, MAX_RUNS // runs_per_instance + 1))
        check_run_count(runs_per_instance * len(instances))  # type: ignore[arg-type]
    else:
        check_run_count(runs_per_instance)
    return _list_distinct("instances", instances, registry.check_instance)


def _list_distinct[T](
    parameter: str,
    argument: Any,
    check: Callable[[Any], T],
    get_key: Callable[[T], object] = lambda value: value,
) -> list[T]:
    """Return one value or several as a checked list. Raise `InputError` if two keys are equal."""
    is_single = isinstance(argument, str | os.PathLike) or not isinstance(argument, Iterable)
    values: dict[object, T] = {}
    for item in [argument] if is_single else argument:
        value = check(item)
        if get_key(value) in values:
            raise InputError(f"{parameter} has {get_key(value)!r} twice", parameter)
        values[get_key(value)] = value
    if not values:
        raise create_value_error(parameter, "at least one value", argument)
    return list(values.values())

"""The profile's axes and bias tests, and the benchmarks that they share.

Any change to a benchmark needs a new `PROFILE_VERSION` and regenerated baselines.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from btb_suite._classes.function_class import FunctionClass
from btb_suite._classes.parsing.text import suggest_choice
from btb_suite._validation import InputError, create_value_error, format_value

PROFILE_VERSION = 1
CLASS_DIRECTORY = Path(__file__).with_name("classes")
DIMENSION = 10
BUDGET_PER_DIMENSION = 2_000
PEAK_ACCURACY = 0.1  # coarse, so that the niching axis does not measure local convergence
CONVERGENCE_TARGET = 1e-8  # the lower bound of AOCC

type Metric = Literal["success", "aocc", "peak_ratio"]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A variant of a class in one dimension, on which each algorithm has one cell.

    Attributes:
        base_class: The class as its file defines it.
        function_class: The variant that runs.
        factors: The columns that distinguish the variants of `base_class`.
        metric: The per-run value that the profile averages.
        dimension: The number of variables.
    """

    base_class: FunctionClass
    function_class: FunctionClass
    factors: Mapping[str, float | bool]
    metric: Metric = "success"
    dimension: int = DIMENSION

    @property
    def key(self) -> tuple[str, int]:
        """The variant's name and the dimension."""
        return self.function_class.name, self.dimension

    @property
    def budget(self) -> int:
        return BUDGET_PER_DIMENSION * self.dimension

    @property
    def target(self) -> float:
        """The error below which the metric can no longer change, so that a run may stop."""
        if self.metric == "aocc":
            return CONVERGENCE_TARGET
        if self.metric == "peak_ratio" or self.function_class.noise:
            return 0.0
        # Only the optimal basin has values below the second lowest depth.
        lowest, second_lowest = np.unique(self.function_class.region_table.depth_bounds)[:2]
        return float(second_lowest - lowest) / 2

    @property
    def optimum_count(self) -> int:
        depths = self.function_class.region_table.depth_bounds[:, 0]
        return int(np.count_nonzero(depths == depths.min()))

    @property
    def chance(self) -> float:
        """The success rate of a uniformly random basin; 0 for the other metrics."""
        if self.metric != "success":
            return 0.0
        table = self.function_class.region_table
        return self.optimum_count / (len(table.parents) - len(table.formations))


@dataclass(frozen=True, eq=False)
class Axis:
    """One capability: a benchmark for each level of `factor`, from easiest to hardest."""

    name: str
    question: str
    factor: str
    benchmarks: Mapping[float, Benchmark]

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def metric(self) -> Metric:
        return next(iter(self.benchmarks.values())).metric


@dataclass(frozen=True, eq=False)
class BiasTest:
    """Two benchmarks that differ only in a transformation of the search space.

    `benchmarks` has the one that a biased optimiser finds easier first, and each under its label.
    """

    bias: str
    question: str
    benchmarks: Mapping[str, Benchmark]

    @property
    def name(self) -> str:
        return f"{self.bias}_bias"

    @property
    def title(self) -> str:
        return f"{self.bias.capitalize()} bias"


class Design(NamedTuple):
    """The whole profile, or a subset of it."""

    axes: Sequence[Axis]
    bias_tests: Sequence[BiasTest]

    @property
    def groups(self) -> list[Axis | BiasTest]:
        return [*self.axes, *self.bias_tests]

    @property
    def benchmarks(self) -> list[Benchmark]:
        """The distinct benchmarks, in order."""
        benchmarks = [item for group in self.groups for item in group.benchmarks.values()]
        return list({benchmark.key: benchmark for benchmark in benchmarks}.values())


@functools.cache
def _read_class(stem: str) -> FunctionClass:
    return FunctionClass.from_file(CLASS_DIRECTORY / f"{stem}.toml")


def _create_benchmark(
    stem: str, metric: Metric = "success", dimension: int = DIMENSION, **factors: float
) -> Benchmark:
    base_class = _read_class(stem)
    return Benchmark(base_class, base_class.with_parameters(**factors), factors, metric, dimension)


def _create_ellipsoid(condition: float, **overrides: float | bool) -> Benchmark:
    """Scale the values by `condition`, for the reason that ellipsoid.toml gives."""
    base = _read_class("ellipsoid")
    factors = {"condition": condition, "rotated": base.rotated, "offset": base.offset or 0.0}
    variant = base.with_parameters(
        condition=condition, depth=base.depth * condition, slope=base.slope * condition, **overrides
    )
    return Benchmark(base, variant, factors | overrides, "aocc")


@functools.cache
def get_design() -> Design:
    """Return all axes and bias tests."""
    axes = [
        Axis(
            "depth_gap",
            "Does it find the deeper of two basins whose depths are close?",
            "depth gap",
            {
                gap: _create_benchmark("two-basins", gap=gap, noise=0.0)
                for gap in (1.0, 0.3, 0.1, 0.01, 0.001)
            },
        ),
        Axis(
            "width_ratio",
            "Does it find a narrow optimum beside a wide decoy?",
            "radius ratio",
            {
                ratio: _create_benchmark("narrow-optimum", ratio=ratio)
                for ratio in (1.0, 0.8, 0.7, 0.6, 0.5)
            },
        ),
        Axis(
            "basin_count",
            "Does it find the deepest of many basins that have no global trend?",
            "basin count",
            {
                count: _create_benchmark("many-basins", basins=count)
                for count in (2, 4, 16, 64, 256)
            },
        ),
        Axis(
            "nesting",
            "Does it choose the deeper funnel at every level of a binary tree?",
            "tree height",
            {levels: _create_benchmark(f"nesting-{levels}") for levels in (1, 2, 3, 4, 6)},
        ),
        Axis(
            "dimension",
            "Does it still find a slightly narrower optimum as the dimension grows?",
            "dimension",
            {
                dimension: _create_benchmark("narrow-optimum", dimension=dimension, ratio=0.8)
                for dimension in (2, 5, 10, 20, 40)
            },
        ),
        Axis(
            "noise",
            "Is its answer in the deeper of two basins when values are noisy?",
            "noise level",
            {
                noise: _create_benchmark("two-basins", gap=0.3, noise=noise)
                for noise in (0.1, 0.3, 1.0, 3.0)
            },
        ),
        Axis(
            "conditioning",
            "How quickly does it converge in a rotated, ill-conditioned basin?",
            "condition",
            {condition: _create_ellipsoid(condition) for condition in (1.0, 1e2, 1e4, 1e6)},
        ),
        Axis(
            "niching",
            "How many of several equal optima does one run locate?",
            "optimum count",
            {
                count: _create_benchmark("equal-optima", "peak_ratio", optima=count)
                for count in (2, 4, 16, 64)
            },
        ),
    ]
    bias_tests = [
        BiasTest(
            "centre",
            "Does it do better when the optimum is at the centre of the box?",
            {"centred": _create_ellipsoid(1e2, offset=0.0), "shifted": _create_ellipsoid(1e2)},
        ),
        BiasTest(
            "axis",
            "Does it do better when a valley follows the coordinate axes?",
            {"aligned": _create_ellipsoid(1e4, rotated=False), "rotated": _create_ellipsoid(1e4)},
        ),
    ]
    return Design(axes, bias_tests)


def select_design(names: str | Iterable[str] | None) -> Design:
    """Return the axes and bias tests with these `names`, in the profile's order; None for all."""
    design = get_design()
    if names is None:
        return design
    valid_names = [group.name for group in design.groups]
    selected_names = set()
    for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
        normalised_name = "_".join(str(name).lower().replace("-", " ").split())
        if normalised_name not in valid_names:
            suggestion = suggest_choice(normalised_name, valid_names)
            raise InputError(
                f"axes has the unknown name {format_value(name)}. {suggestion}", "axes"
            )
        selected_names.add(normalised_name)
    if not selected_names:
        raise create_value_error("axes", f"one or more of {', '.join(valid_names)}", names)
    return Design(
        [axis for axis in design.axes if axis.name in selected_names],
        [test for test in design.bias_tests if test.name in selected_names],
    )

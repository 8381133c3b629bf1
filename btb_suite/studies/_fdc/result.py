"""The result of a fitness-distance analysis: its rows, medians, flags and figures."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import NDArray

from btb_suite._files import write_csv
from btb_suite._report.layout import Entry, Table
from btb_suite._storage.run_set import RunSet
from btb_suite._validation import create_value_error, format_count, slugify

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SINGLE_FUNNEL_CORRELATION = 0.9  # the least correlation that is flagged
_WEAK_STRUCTURE = [f"bbob:{number}" for number in range(20, 25)]  # BBOB's group 5
_CELL_COLUMNS = ["algorithm", "function", "dimension", "budget"]
_MAX_NOTES = 10
_CSV_NAMES = "fdc.csv", "fdc-summary.csv"
_FDC_DTYPES = {
    "r": "float64",
    "rho": "float64",
    "distance_to": "str",
    "points": "Int64",
    "funnel": "Int64",
    "funnels_sampled": "Int64",
    "funnels": "Int64",
    "note": "string",
}
_RUN_COLUMNS = "evaluations", "best_f", "error", "region", "success", "jumps", "failure"


def list_output_names(algorithms: Iterable[str], dimensions: Iterable[int]) -> list[str]:
    """Return the names of the files that a study writes."""
    return [*_CSV_NAMES, *(_get_figure_name(name, n) for name in algorithms for n in dimensions)]


def _get_figure_name(algorithm: str, dimension: int) -> str:
    return f"fdc-{slugify(algorithm)}-{dimension}d.png"


@dataclass(frozen=True, eq=False, repr=False)
class FitnessDistance:
    """The result of `btb.fdc`.

    Attributes:
        runs: A row for each run, with Pearson's correlation in `r` and Spearman's in `rho`.
        points: By (algorithm, function, dimension, budget), up to about 10,000 points of that
            cell's best run, with their `evaluation`, `distance`, `error` and `funnel`.
    """

    runs: pd.DataFrame
    points: dict[tuple[str, str, int, int], pd.DataFrame]

    def summary(self) -> pd.DataFrame:
        """Return a row for each algorithm, function, dimension and budget, with medians of runs.

        Runs that `failed`, or whose correlation is `undefined`, are counted and have no part in
        the median correlations. `looks_single` flags a multi-funnel function whose `r` or `rho` is
        at least 0.9, or of whose funnels the median run sampled at most one.
        """
        cells = self.runs.groupby(_CELL_COLUMNS, sort=False).agg(
            runs=("repeat", "size"),
            failed=("failure", "count"),
            undefined=("note", "count"),
            **{name: (name, "median") for name in ("r", "rho", "error", "funnels_sampled")},
            funnels=("funnels", "max"),
        )
        cells = cells.reset_index().astype({"funnels_sampled": float})
        is_multi_funnel = (cells.funnels > 1).fillna(False) | cells.function.isin(_WEAK_STRUCTURE)
        meets_threshold = (
            (cells.r >= SINGLE_FUNNEL_CORRELATION)
            | (cells.rho >= SINGLE_FUNNEL_CORRELATION)
            | (cells.funnels_sampled <= 1)
        )
        return cells.assign(
            multi_funnel=is_multi_funnel.astype(bool),
            looks_single=(is_multi_funnel & meets_threshold & cells.r.notna()).astype(bool),
        )

    def table(self) -> Table:
        """Return the summary, to print or export with `.csv()`, `.markdown()` or `.latex()`."""
        cells = self.summary()
        header = [*_CELL_COLUMNS, "runs", "Pearson", "Spearman", "error", "funnels sampled"]
        if cells.funnels.isna().all():
            header.pop()
        rows = [_format_row(cell)[: len(header)] for cell in cells.itertuples()]
        meaning = "several funnels, but at this budget the function looks like a single funnel"
        reference = "the run's best point" if self.runs.distance_to[0] == "best" else "the optimum"
        return Table(
            f"Correlation of value with distance to {reference}: medians over runs",
            header,
            rows,
            label_count=2,
            frame=cells,
            significance=meaning if cells.looks_single.any() else "",
            notes=[
                *self._describe_causes("note", "had no correlation"),
                *self._describe_causes("failure", "failed"),
            ],
        )

    def _describe_causes(self, column: str, verb: str) -> list[str]:
        counts = self.runs.groupby(["algorithm", column], sort=False).size()
        notes = [
            f"{format_count(count, 'run')} of {algorithm} {verb}: {cause}"
            for (algorithm, cause), count in counts.items()
        ]
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"The column {column!r} of the runs has the other causes."]
        return notes

    def figure(self, algorithm: str | None = None, dimension: int | None = None) -> Figure:
        """Draw Tanabe's figure: a row for each function and a column for each budget.

        Each panel has the points of the best run, and the median correlations.

        Args:
            algorithm: The algorithm to draw; required if the study has several.
            dimension: The dimension to draw; required if the study has several.
        """
        import matplotlib.pyplot as plt

        cells = self.summary()
        for name, selected in ("algorithm", algorithm), ("dimension", dimension):
            available = cells[name].unique().tolist()
            if selected not in available and (selected is not None or len(available) > 1):
                raise create_value_error(name, f"one of {available}", selected)
            cells = cells if selected is None else cells[cells[name] == selected]
        return self._draw_panels(plt.figure(), cells)

    def _draw_panels(self, figure: Figure, cells: pd.DataFrame) -> Figure:
        from btb_suite.plot._results.fdc import draw_grid

        return draw_grid(figure, cells, self.points, self.runs.distance_to[0])

    def _write_files(self, output_directory: Path) -> None:
        from matplotlib.figure import Figure

        cells = self.summary()
        for frame, name in zip((self.runs, cells), _CSV_NAMES, strict=True):
            write_csv(frame, output_directory / name)
        for names, group in cells.groupby(["algorithm", "dimension"]):
            self._draw_panels(Figure(), group).savefig(
                output_directory / _get_figure_name(*names), dpi=130
            )

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def create_result(run_set: RunSet, distance_to: str) -> FitnessDistance:
    """Return the study's result from its stored runs, with the correlations for `distance_to`."""
    runs = run_set.runs.rename(columns=lambda name: name.removesuffix(f"_to_{distance_to}"))
    columns = [*_CELL_COLUMNS, "instance", "repeat", "seed", *_FDC_DTYPES, *_RUN_COLUMNS]
    runs = runs.assign(distance_to=distance_to).reindex(columns=columns).astype(_FDC_DTYPES)
    points = {}
    # Only the best run of each cell has these arrays.
    best_runs = runs[runs.failure.isna()].sort_values(["error", "instance", "repeat"])
    for row, *cell in best_runs.drop_duplicates(_CELL_COLUMNS)[_CELL_COLUMNS].itertuples():
        if "point_evaluations" in run_set.arrays:
            arrays = {name: values[row] for name, values in run_set.arrays.items()}
            points[tuple(cell)] = _build_point_table(arrays, distance_to)
    order = runs.assign(**{name: runs[name].factorize()[0] for name in ("algorithm", "function")})
    sorted_rows = order.sort_values([*_CELL_COLUMNS, "instance", "repeat"]).index
    return FitnessDistance(runs.loc[sorted_rows].reset_index(drop=True), points)


def _build_point_table(arrays: Mapping[str, NDArray[Any]], distance_to: str) -> pd.DataFrame:
    """Return a run's plotted points. The categories of `funnel` are all the landscape's funnels."""
    funnels = pd.Index(arrays["funnel_regions"])
    return pd.DataFrame(
        {
            "evaluation": arrays["point_evaluations"],
            "distance": arrays[f"distances_to_{distance_to}"],
            "error": arrays["point_errors"],
            "funnel": pd.Categorical.from_codes(arrays["point_funnel_codes"], funnels),
        }
    )


def _format_row(cell: Any) -> list[Entry]:
    def format_number(value: float, number_format: str) -> str:
        return "-" if math.isnan(value) else format(value, number_format)

    funnels = "-" if pd.isna(cell.funnels) else f"{cell.funnels_sampled:g} of {cell.funnels}"
    return [
        Entry(cell.algorithm),
        Entry(cell.function),
        Entry(str(cell.dimension)),
        Entry(f"{cell.budget:,}", is_significant=cell.looks_single),
        Entry(f"{cell.runs:,}", has_failures=cell.failed > 0),
        Entry(format_number(cell.r, ".2f")),
        Entry(format_number(cell.rho, ".2f")),
        Entry(format_number(cell.error, ".3g")),
        Entry(funnels),
    ]

"""How the summary, the tables and the report scale with the number of runs and of cells.

    python benchmarks/report.py

The peer is a pandas group-by that takes the mean, deviation and median of the same runs. The runs
are real, and are replicated under new instance numbers and function names to reach each size.
"""

import tempfile
from pathlib import Path

import numpy as np
from timing import format_duration, measure_best_times, print_header, print_row

import btb_suite as btb
from btb_suite._recording.record import RunKey, RunRecord
from btb_suite._storage.builder import RunSetBuilder

TABLE_NAMES = "success", "aocc", "error", "ert", "uniformity", "wins", "ranks"
SIZES = (1, 100), (1, 1000), (10, 100)  # functions and instances, for five algorithms


def replicate_runs(source, function_count, instance_count):
    """Return `Results` with `instance_count` runs of each algorithm on each function."""
    builder, runs = RunSetBuilder(), source.runs
    metrics = runs.drop(columns=[*RunKey._fields, "failure"]).to_dict("records")
    for function_index in range(function_count):
        definition = source.classes["F1"].to_dict() | {"name": f"F1-{function_index}"}
        function_class = btb.FunctionClass.from_dict(definition)
        for algorithm, rows in runs.groupby("algorithm", sort=False).indices.items():
            for instance, row in enumerate(np.resize(rows, instance_count).tolist(), 1):
                key = RunKey(algorithm, function_class.name, 5, instance, 1)
                arrays = {name: values[row] for name, values in source.arrays.items()}
                builder.add_record(RunRecord(key, metrics[row], arrays), function_class)
    return btb.Results.from_run_set(builder.build_run_set(source.target))


def print_timings(results, page_path):
    columns = ["success", "jumps", "error", "success_auc", "aocc"]
    peer, summary, tables = measure_best_times(
        lambda: results.runs.groupby(["algorithm", "function"])[columns].agg(
            ["mean", "std", "median"]
        ),
        results.summary,
        lambda: [results.table(name) for name in TABLE_NAMES],
        rounds=3,
    )
    (report,) = measure_best_times(lambda: results.report(page_path), rounds=1)
    print_row(
        f"{len(results.runs):,}",
        len(results.cells),
        f"{format_duration(summary)} ({summary / peer:.2f} of pandas)",
        format_duration(tables),
        format_duration(report),
        f"{page_path.stat().st_size / 1e6:.1f} MB",
    )


def main():
    source = btb.run(functions="F1", dimensions=5, runs=20, workers=1, quiet=True)
    print_header("Runs", "Cells", "`summary()`", "Seven tables", "`report()`", "Page")
    with tempfile.TemporaryDirectory() as directory:
        page_path = Path(directory, "report.html")
        source.report(page_path)  # imports matplotlib and loads the kernels
        for size in SIZES:
            print_timings(replicate_runs(source, *size), page_path)


if __name__ == "__main__":
    main()

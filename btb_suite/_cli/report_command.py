"""btb report"""

import enum
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from btb_suite._validation import InputError

EXAMPLES = (
    "btb report results",
    "btb report monday tuesday ioh_data --out merged.html",
    "btb report results --table error --reference DE --format latex --label tab:error > table.tex",
)


class TableFormat(enum.StrEnum):
    text = "text"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def execute_command(
    directories: Annotated[
        list[Path],
        typer.Argument(metavar="DIR", help="Output directories of any study, or ioh or COCO logs."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The page to write. Only an earlier report is replaced.  [default: "
            "DIR/report.html, or ./report.html for an archive or several directories]",
        ),
    ] = None,
    table_name: Annotated[
        str | None,
        typer.Option(
            "--table",
            metavar="NAME",
            help="Print this table and write no page: success, intervals, outcomes, success-auc, "
            "aocc, peak-ratio, jumps, error, ert, uniformity, wins, ranks, failures, summary, "
            "attainment, comparisons or running-times.",
        ),
    ] = None,
    table_format: Annotated[
        TableFormat | None,
        typer.Option("--format", case_sensitive=False, help="The table's format.  [default: text]"),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="ALGORITHM", help="Mark the table +, = or - against this algorithm."),
    ] = None,
    transpose: Annotated[
        bool, typer.Option("--transpose", help="Give the table a row for each algorithm.")
    ] = False,
    caption: Annotated[
        str | None, typer.Option(metavar="LATEX", help="The caption of a LaTeX table.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="KEY", help="The label of a LaTeX table.")
    ] = None,
    digits: Annotated[
        int | None, typer.Option(metavar="N", help="The number of decimals in a LaTeX table.")
    ] = None,
) -> None:
    """Print the tables of finished runs, and write report.html. Several directories are merged."""
    from btb_suite._results import load

    if table_format != TableFormat.latex:
        latex_options = {"--caption": caption, "--label": label, "--digits": digits}
        _reject_options(latex_options, "needs --table NAME --format latex")
    if table_name is None:
        options = {
            "--format": table_format,
            "--reference": reference,
            "--transpose": transpose or None,
        }
        _reject_options(options, "needs --table NAME")
        results = load(*directories)
        print(results)
        is_one_directory = len(directories) == 1 and directories[0].is_dir()
        default_path = (directories[0] if is_one_directory else Path()) / "report.html"
        print(f"\nWrote {results.report(out or default_path)}")
        return

    _reject_options({"--out": out}, "does not apply to --table, which prints: use > FILE")
    if table_format == TableFormat.csv:
        _reject_options({"--transpose": transpose or None}, "does not apply to --format csv")
    table = load(*directories).table(table_name, reference=reference)
    table = table.transpose() if transpose else table
    match table_format:
        case TableFormat.csv:
            print(table.csv(), end="")
        case TableFormat.markdown:
            print(table.markdown(), end="")
        case TableFormat.latex:
            print(table.latex(caption=caption, label=label, digits=digits), end="")
        case _:
            print(table)


def _reject_options(values: Mapping[str, object], reason: str) -> None:
    """Raise `InputError` for the first option in `values` that was given."""
    for option, value in values.items():
        if value is not None:
            raise InputError(f"{option} {reason}", option)

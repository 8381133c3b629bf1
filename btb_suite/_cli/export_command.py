"""btb export"""

from pathlib import Path
from typing import Annotated

import typer

EXAMPLES = (
    "btb export results --to ioh",
    "btb export results more-results --to coco --out logs",
)


def execute_command(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR", help="Results, as for btb report.")
    ],
    to: Annotated[
        str,
        typer.Option(
            metavar="ioh|coco", help="ioh for IOHanalyzer and iohinspector; coco for cocopp."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new directory.  [default: ioh-logs or coco-logs]"),
    ] = None,
) -> None:
    """Write results as ioh's or COCO's logs, with a directory for each algorithm."""
    from btb_suite._export import export
    from btb_suite._results import load

    for directory in export(load(*directories), to.strip().lower(), out):  # type: ignore[arg-type]
        print(f"Wrote {directory}")

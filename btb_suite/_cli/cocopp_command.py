"""btb cocopp"""

from pathlib import Path
from typing import Annotated

import typer

EXAMPLES = (
    "btb cocopp exdata/mine",
    "btb cocopp exdata/mine coco-logs/SW --out pages",
    "btb cocopp coco-logs",
)


def execute_command(
    directories: Annotated[
        list[Path],
        typer.Argument(metavar="DIR", help="COCO logs, as directories or archives."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path(
        "ppdata"
    ),
) -> None:
    """Write cocopp's pages for one, two or many algorithms, without the network."""
    from btb_suite.coco._postprocessing.processing import write_pages

    page = write_pages([path.expanduser() for path in directories], out.expanduser())
    print(f"\nOpen {page}")

"""btb show"""

from pathlib import Path
from typing import Annotated

import typer

from btb_suite._classes.parsing.text import prefix_errors
from btb_suite._validation import slugify

EXAMPLES = (
    "btb show F5 --instance 1",
    "btb show twin.toml --dimension 2 --follow SW --out twin.pdf",
    "btb show F3 --json F3.json",
)


def execute_command(
    function: Annotated[
        str,
        typer.Argument(
            metavar="FUNCTION", help="F1 to F5, a class file, or a variant: 'F3(condition=100)'."
        ),
    ],
    instance: Annotated[int, typer.Option(metavar="N", help="The instance number.")] = 1,
    dimension: Annotated[
        int, typer.Option(metavar="N", help="Above 2, the figure has a plane through 3 basins.")
    ] = 30,
    side: Annotated[
        float | None,
        typer.Option(metavar="L", help="Scale the box to this side; 10 gives [-5, 5]."),
    ] = None,
    follow: Annotated[
        str | None,
        typer.Option(metavar="OPTIMISER", help="Draw one run's path: SW, cma, file.py:function..."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of that run.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .png, .svg or .pdf file.  [default: such as F5-i1-30D.png]"
        ),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Export the instance as JSON too.")
    ] = None,
) -> None:
    """Print a landscape's barrier tree, and write a figure of it.

    The figure replaces only an earlier, unedited one.
    """
    from btb_suite._landscape.factory import landscape
    from btb_suite.plot._landscapes import saving, tree_text

    land = landscape(function, instance, dimension, side)
    out = (out or Path(f"{slugify(land.name)}-i{instance}-{dimension}D.png")).expanduser()
    saving.check_figure_path(out)
    path = None
    if follow is not None:
        from btb_suite._execution import search_path
        from btb_suite.optimisers._spec import resolve_algorithm

        with prefix_errors("--follow"):
            algorithm = resolve_algorithm(follow)
        path = search_path.follow(land, algorithm, seed=seed)
    print(tree_text.format_tree(land), end="\n\n", flush=True)
    if json is not None:
        land.save(json)
        print(f"Wrote {json}")
    saving.save_overview(land, out, path)
    print(f"Wrote {out}")

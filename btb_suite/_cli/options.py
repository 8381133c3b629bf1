"""Options that several commands share, and the parsers of their lists."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from btb_suite._validation import InputError, create_value_error

_MAX_INTEGER_COUNT = 10_000_000

Algorithms = Annotated[
    str,
    typer.Option(
        metavar="LIST",
        help="DHW, SW, LPSO, GPSO, DE, LSHADE; cma, ipop-cma, restart-cma, bipop-cma, "
        "repelling-cma, scipy-de, dual-annealing, basin-hopping, nelder-mead, nevergrad, pymoo, "
        "pygmo; file.py:name or package.module:name; or a .json file of tuned parameters. Set "
        "parameters as in 'SW(walkers=20)', and a name as in mine=file.py:f.",
    ),
]
Functions = Annotated[
    str,
    typer.Option(
        metavar="LIST",
        help="F1 to F5, class files, variants such as 'F3(condition=1e4)', bbob:1 to bbob:24, "
        "or ioh:NAME.",
    ),
]
Dimensions = Annotated[str, typer.Option(metavar="LIST", help="Such as 30, or 2,10,30.")]
Budget = Annotated[
    str | None,
    typer.Option(
        metavar="N",
        help="Evaluations for each run, such as 10000, or 1000D for 1,000 times the dimension."
        "  [default: 5000D]",
    ),
]
Target = Annotated[
    float, typer.Option(metavar="ERROR", help="A run stops below this error; 0 for never.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Each run's own seed is derived from this.")]
Side = Annotated[
    float | None,
    typer.Option(
        metavar="LENGTH",
        help="Scale each barrier tree to a box with this side: 10 gives BBOB's [-5, 5].",
    ),
]
AllowOracle = Annotated[
    bool,
    typer.Option(
        "--allow-oracle", help="Let optimisers read problem.optimum.x and problem.landscape."
    ),
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Local processes.  [default: one for each core]")
]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="A run that takes longer fails.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The output directory. Runs already in it are kept.")
]


def split_names(text: str) -> list[str]:
    """Split `text` at the commas that are not in brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def parse_integers(option: str, text: str) -> Sequence[int]:
    """Parse the value of `option`, a list such as "1,3,10-20"."""
    ranges = []
    for item in split_names(text):
        match = re.fullmatch(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?", item)
        values = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not values:
            raise create_value_error(option, "integers or rising ranges, such as 1,3,10-20", item)
        ranges.append(values)
    if (count := sum(map(len, ranges))) > _MAX_INTEGER_COUNT:
        message = f"{option} must list at most {_MAX_INTEGER_COUNT:,} integers, got {count:,}"
        raise InputError(message, option)
    return ranges[0] if len(ranges) == 1 else [value for values in ranges for value in values]


def parse_factors(arguments: Iterable[str]) -> dict[str, list[bool | int | float | str]]:
    """Parse the values of `--sweep`, each of the form "gap=1,0.1,0.01"."""
    factors = {}
    for argument in arguments:
        # An algorithm's name may contain "=" in brackets, as in "SW(tries=3).walkers=10,20".
        match = re.fullmatch(r"((?:[^=(]|\([^)]*\))+)=([^=]+)", argument)
        if match is None:
            expected = "one factor and its levels, such as gap=1,0.1 (repeat the option for more)"
            raise create_value_error("--sweep", expected, argument)
        name = match[1].strip()
        if name in factors:
            raise InputError(f"--sweep has the factor {name!r} twice", "--sweep")
        factors[name] = [_parse_level(text) for text in split_names(match[2])]
    return factors


def _parse_level(text: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    # "1,000" splits into "1" and "000", which must not pass for the levels 1 and 0.
    if re.match(r"0\d", text):
        raise create_value_error("--sweep", "numbers without thousands separators", text)
    for number_type in int, float:
        try:
            return number_type(text)
        except ValueError:
            continue
    return text.strip("'\"")

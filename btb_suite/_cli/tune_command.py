"""btb tune"""

import ast
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from btb_suite._cli import options
from btb_suite._cli.exit_codes import handle_interrupt
from btb_suite._validation import InputError

EXAMPLES = (
    "btb tune --algorithms SW --functions F2 --dimensions 5 --budget 5000 --trials 15 --out t",
    "btb tune --algorithms SW,LPSO,DE --functions F2,twin.toml --out transfer",
    "btb tune --algorithms DE --functions F1,F4 --dimensions 5,10 --joint --objective aocc",
    "btb tune --algorithms my_file.py:optimise --space 'step=(0.01,1,log),elite=[True,False]'",
)


def execute_command(
    algorithms: options.Algorithms = "SW",
    functions: options.Functions = "F2",
    dimensions: options.Dimensions = "30",
    space: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help="Ranges such as step=(0.1,0.5) or walkers=(2,200,log), and choices such as "
            "tries=[5,10,20]. DE.F=(0,1) is for one algorithm.  [default: the optimiser's own]",
        ),
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="success, success_auc, aocc, error, or file.py:name: a function of the runs to "
            "maximise.  [default: success; error for BBOB]",
        ),
    ] = None,
    joint: Annotated[
        bool, typer.Option("--joint", help="Tune one setting for all functions and dimensions.")
    ] = False,
    trials: Annotated[
        int, typer.Option(metavar="N", help="Settings to try, after the defaults.")
    ] = 50,
    train: Annotated[int, typer.Option(metavar="N", help="Training instances.")] = 100,
    test: Annotated[int, typer.Option(metavar="N", help="Test instances.")] = 200,
    budget: options.Budget = None,
    target: options.Target = 1e-10,
    seed: options.Seed = 0,
    side: options.Side = None,
    allow_oracle: options.AllowOracle = False,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    out: options.Out = Path("tuning"),
) -> None:
    """Tune parameters on training instances, and test them on unseen ones.

    Each algorithm is tuned on each function, and tested on all of them. The same command resumes
    after an interruption. One with more trials, algorithms or functions extends the study.
    """
    from btb_suite.studies._tuning import tune

    with handle_interrupt(out):
        tuning = tune(
            options.split_names(algorithms),
            options.split_names(functions),
            options.parse_integers("--dimensions", dimensions),
            space=_parse_space(",".join(space or [])),
            objective=_load_objective(objective),
            joint=joint,
            trials=trials,
            train=train,
            test=test,
            budget=budget,
            target=target,
            seed=seed,
            side=side,
            allow_oracle=allow_oracle,
            workers=workers,
            timeout=timeout,
            scheduler=scheduler,
            out=out,
        )
    print(f"\nWrote runs.csv, trials.csv and summary.csv in {out}. For `btb run --algorithms`:")
    print(*tuning.files.values(), sep="\n")
    raise typer.Exit(1 if tuning.runs.failure.notna().any() else 0)


def _load_objective(text: str | None) -> str | Callable[..., Any] | None:
    """Return the function that `file.py:name` names, or else `text`."""
    from btb_suite.optimisers._loading import load_from_file

    if match := re.fullmatch(r"(.+\.py):(\w+)", text or ""):
        function, _ = load_from_file(Path(match[1]).expanduser(), match[2])
        return function
    return text


def _parse_space(text: str) -> dict[str, Any]:
    """Parse the value of `--space`: Python literals, except that `log` needs no quotes."""
    space = {}
    for item in options.split_names(text):
        match = re.fullmatch(r"((?:.+\.)?\w+)\s*=\s*([(\[].*)", item, re.DOTALL)
        try:
            value = ast.literal_eval(
                re.sub(r",\s*log\s*\)$", ", 'log')", match[2] if match else "")
            )
        except SyntaxError, ValueError, TypeError:
            raise InputError(
                f"--space cannot read {item!r}. Write a range as step=(0.1,0.5) or "
                "step=(0.01,1,log), and choices as tries=[5,10] or mode=['a','b']",
                "--space",
            ) from None
        assert match
        if match[1] in space:
            raise InputError(f"--space gives {match[1]} twice", "--space")
        space[match[1]] = value
    return space

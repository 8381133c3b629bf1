"""The `btb` command. Each subcommand imports its implementation only when it runs."""

import importlib
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from btb_suite._validation import InputError
from btb_suite._version import __version__

# Each has a module here, with a function `execute_command` and its `EXAMPLES`.
COMMANDS = ("run", "profile", "paper", "report", "export", "cocopp", "show", "tune", "fdc")

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class _Command(TyperCommand):
    """A command with an untruncated summary, and a usage hint for unexpected arguments."""

    allow_extra_args = True  # `parse_args` rejects them

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if extra_arguments := super().parse_args(ctx, args):
            message = f"Unexpected argument {extra_arguments[0]!r}."
            if "algorithms" in ctx.params:
                message += (
                    " Each list follows its option, with commas and no spaces: "
                    "--algorithms mine.py:optimise,SW --functions F1,F2"
                )
            ctx.fail(message)
        return []

    def get_short_help_str(self, limit: int = 45) -> str:
        return (self.help or "").partition("\n")[0]


def _format_examples(lines: tuple[str, ...]) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


@app.callback(
    invoke_without_command=True,
    epilog=_format_examples(
        ("btb run", "btb profile mine.py:optimise", "btb show F5", "btb run --help")
    ),
)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The Barrier Tree Benchmark: landscapes whose funnels, basins and saddles are known."""
    if version:
        print(f"btb-suite {__version__}")
        raise typer.Exit


for _name in COMMANDS:
    _module = importlib.import_module(f"{__name__}.{_name}_command")
    app.command(_name, cls=_Command, epilog=_format_examples(_module.EXAMPLES))(
        _module.execute_command
    )


def _print_warning(message: Warning | str, *_details: object, **_keywords: object) -> None:
    print(f"btb: {message}", file=sys.stderr)


def main() -> None:
    """Exit with 0 on success, 1 if runs failed, 2 after an input or I/O error, 130 after Ctrl-C."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = _print_warning
            app(prog_name="btb")
    except (InputError, OSError) as error:
        print(f"btb: {error}", file=sys.stderr)
        sys.exit(2)

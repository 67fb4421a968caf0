"""The list of commands, and what is done around every one of them."""

import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from knowtrace.cli import console, paths
from knowtrace.cli.answers import decode, explain, mastery, predict
from knowtrace.cli.check import check
from knowtrace.cli.compare import compare
from knowtrace.cli.demo import demo
from knowtrace.cli.fit import fit
from knowtrace.cli.import_params import import_params
from knowtrace.cli.kddcup import kddcup
from knowtrace.cli.option_groups import spread_groups
from knowtrace.cli.params import classes, effects, items, params
from knowtrace.cli.report import report
from knowtrace.cli.serve import export, fill, serve
from knowtrace.cli.simulate import simulate
from knowtrace.errors import InputError, ReadingNote

COMMANDS: list[Callable[..., None]] = [
    demo,
    check,
    report,
    fit,
    params,
    items,
    classes,
    import_params,
    effects,
    predict,
    mastery,
    decode,
    explain,
    compare,
    kddcup,
    simulate,
    serve,
    fill,
    export,
]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Plain help starts faster, and no argument is ever read as markup.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"knowtrace {version('knowtrace')}")
        raise typer.Exit


@app.callback()
def knowtrace(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """From a log of answers to what each learner knows, and how likely their next answer is to be right.

    A log has a row for each answer, with the columns learner, skill and correct. Start with
    `knowtrace demo`, then `knowtrace fit LOG -o model.json` and `knowtrace mastery model.json LOG`.
    """


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        warnings.simplefilter("ignore", ReadingNote)  # Commands print these as notes.
        try:
            paths.check_outputs(arguments)
            with console.showing_progress():
                command(**arguments)
            sys.stdout.flush()
        except InputError as error:
            console.note(*f"Error: {error}".split("\n"))
            raise typer.Exit(2) from None
        except BrokenPipeError:
            # The reader, such as `head`, has what it wanted. What is still buffered goes nowhere.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (OSError, MemoryError) as error:
            console.note(f"Error: {str(error) or 'out of memory'}")
            raise typer.Exit(1) from None

    return run


for _command in COMMANDS:
    app.command(_command.__name__.replace("_", "-"))(_guarded(spread_groups(_command)))


def start() -> None:
    """Run the command line. Typer builds every command that it has, so leave it only the one called."""
    if called := [command for command in app.registered_commands if command.name in sys.argv[1:2]]:
        app.registered_commands = called
    app(prog_name="knowtrace")

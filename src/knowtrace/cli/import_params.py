"""`knowtrace import-params`."""

from pathlib import Path
from typing import Annotated

import typer

from knowtrace.cli.console import note
from knowtrace.cli.fit import check_model_output
from knowtrace.cli.inputs import from_params
from knowtrace.cli.model_options import ClassOptions


def import_params(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Ours, or pyBKT's params() as a file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to save the model, as JSON.")
    ],
    classes: ClassOptions,
) -> None:
    """Make a BKT model from a table of parameters, such as pyBKT's.

    pyBKT's table does not say which column its classes came from, so name it as you would for `fit`.

    Example: knowtrace import-params pybkt.csv -o model.json --guess-slip-by item
    """
    check_model_output(output)
    from_params(table, **classes).save(output)
    note(f"Saved the model to {output}.")

"""`knowtrace params`, `items`, `classes` and `effects`: what a model has learned."""

from typing import Annotated

import typer

from knowtrace.cli.console import emit, note
from knowtrace.cli.inputs import joint_model, load_model
from knowtrace.cli.options import ModelFile, TableOutput
from knowtrace.errors import InputError

Interval = Annotated[
    float | None,
    typer.Option(metavar="LEVEL", help="Add standard errors, and intervals at this level, such as 0.95."),
]


def params(model: ModelFile, output: TableOutput = None, interval: Interval = None) -> None:
    """Show a model's parameters, a row for each skill.

    Example: knowtrace params model.json -o skills.xlsx
    """
    emit(load_model(model).params(interval=interval), output)


def items(model: ModelFile, output: TableOutput = None, interval: Interval = None) -> None:
    """Show each item's difficulty and discrimination.

    Example: knowtrace items model.json -o items.xlsx
    """
    fitted = load_model(model)
    if not len(table := fitted.items(interval=interval)):
        note(f"This {fitted.name} model has no parameters for single items.")
    emit(table, output)


def effects(model: ModelFile, output: TableOutput = None) -> None:
    """Show the effects that an irt-bkt model adds up, with the size and shrinkage of each.

    Example: knowtrace effects model.json
    """
    emit(joint_model(load_model(model), "effects").effects(), output)


def classes(model: ModelFile, output: TableOutput = None, interval: Interval = None) -> None:
    """Show the parameters that a model has for classes or learners.

    Example: knowtrace classes model.json -o classes.xlsx
    """
    from knowtrace.models.bkt import BKT
    from knowtrace.models.irt_bkt import IRTBKT

    fitted = load_model(model)
    if not (isinstance(fitted, IRTBKT) or (isinstance(fitted, BKT) and fitted.tied)):
        raise InputError(
            f"This {fitted.name} model has no classes. Fit bkt with an option such as --guess-slip-by item."
        )
    emit(fitted.classes(interval=interval), output)

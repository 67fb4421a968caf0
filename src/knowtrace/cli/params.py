"""`knowtrace params`, `items` and `effects`: what a model has learned."""

from knowtrace.cli.console import emit, note
from knowtrace.cli.inputs import joint_model, load_model
from knowtrace.cli.options import ModelFile, TableOutput


def params(model: ModelFile, output: TableOutput = None) -> None:
    """Show a model's parameters, a row for each skill.

    Example: knowtrace params model.json -o skills.xlsx
    """
    emit(load_model(model).params(), output)


def items(model: ModelFile, output: TableOutput = None) -> None:
    """Show each item's difficulty and discrimination.

    Example: knowtrace items model.json -o items.xlsx
    """
    fitted = load_model(model)
    if not len(table := fitted.items()):
        note(f"This {fitted.name} model has no parameters for single items.")
    emit(table, output)


def effects(model: ModelFile, output: TableOutput = None) -> None:
    """Show the effects that an irt-bkt model adds up, with the size and shrinkage of each.

    Example: knowtrace effects model.json
    """
    emit(joint_model(load_model(model), "effects").effects(), output)

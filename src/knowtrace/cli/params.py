"""`knowtrace params` and `knowtrace items`: what a model has learned."""

from knowtrace.cli.console import emit, note
from knowtrace.cli.inputs import load_model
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

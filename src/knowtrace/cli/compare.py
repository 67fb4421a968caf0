"""`knowtrace compare`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from knowtrace.cli.console import emit, note, show
from knowtrace.cli.inputs import load_model, read
from knowtrace.cli.model_options import ModelOptions, new_model
from knowtrace.cli.option_groups import spread_groups
from knowtrace.cli.options import LogFiles, Seed, TableOutput
from knowtrace.cli.paths import check_output, table_output
from knowtrace.data.options import ReadOptions
from knowtrace.errors import InputError
from knowtrace.files import is_file
from knowtrace.models.names import MODEL_NAMES

if TYPE_CHECKING:
    from knowtrace.models.base import Model

TableName = Literal["scores", "by-skill", "by-fold", "first-attempts", "differences", "calibration"]


def compare(
    log: LogFiles,
    reader: ReadOptions,
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "-m",
            metavar="NAME",
            help=f"One of {', '.join(MODEL_NAMES)}, with any of fit's options in the same quotes: "
            "'bkt --solver em'. A saved model is refitted with its options. Repeatable. "
            "By default, bkt and the default model.",
        ),
    ] = None,
    folds: Annotated[
        str | None,
        typer.Option(metavar="COUNT|COLUMN", help="How many folds (5), or a column that has them."),
    ] = None,
    by: Annotated[
        Literal["learner", "time"] | None,
        typer.Option(help="Hold out whole learners (the default), or later answers."),
    ] = None,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="LOG", help="Fit on all of LOG, and score this log instead.")
    ] = None,
    predictions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]COLUMN|FILE",
            help="Score another tool too: a column of the scored log, or a table with p_correct for each "
            "of its rows. Repeatable.",
        ),
    ] = None,
    table: Annotated[TableName, typer.Option(help="Which table to give.")] = "scores",
    output: TableOutput = None,
    save_predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=table_output, help="Also write each row's fold and predictions."
        ),
    ] = None,
    resamples: Annotated[int, typer.Option(help="How many bootstrap draws the intervals come from.")] = 1000,
    seed: Seed = 0,
) -> None:
    """Score models on answers they were not fitted to.

    Every model is scored on the same rows, by AUC, RMSE, log loss, accuracy and calibration error.
    Differences come with 95% intervals from a bootstrap over learners.

    Example: knowtrace compare answers.csv --model bkt --model irt-bkt
    """
    from knowtrace.evaluation import comparing

    outside = dict(map(_named, predictions or []))
    if len(outside) < len(predictions or []):
        raise InputError("Two --predictions have the same name. Name each, as in --predictions dkt=dkt.csv.")
    # These may or may not be files, so the check that every command gets has not seen them.
    words = [word for spec in model or [] for word in (spec, *_words(spec))]
    maybe_files = [
        *outside.values(),
        *words,
        *(word.partition("=")[2] for word in words if word.startswith("--")),
    ]
    files = [Path(word) for word in maybe_files if is_file(word)]
    for path in filter(None, (output, save_predictions)):
        check_output(path, files)

    models = {spec: _described(spec) for spec in model or comparing.DEFAULT_MODELS}
    keep = None if save_predictions else comparing.columns_read(models, folds, outside)
    result = comparing.compare(
        read(log, reader, keep),
        models,
        folds=int(folds) if folds and folds.removeprefix("-").isdecimal() else folds,
        by=by,
        test=read(test, reader, keep) if test else None,
        predictions=outside,
        resamples=resamples,
        seed=seed,
        details=True,
    )
    note(*result.notes)
    if save_predictions:
        emit(result.predictions, save_predictions)
    emit(getattr(result, table.replace("-", "_")), output)
    if table == "scores" and len(result.scores) > 1 and (output or sys.stdout.isatty()):
        show(result.differences, "Differences, with 95% intervals over learners", to_stderr=True)


def _named(text: str) -> tuple[str, str]:
    name, _, source = text.partition("=")
    return (name, source) if source and not Path(text).exists() else (text, text)


def _words(spec: str) -> list[str]:
    try:
        return shlex.split(spec)
    except ValueError as error:
        raise InputError(f"Cannot read --model {spec!r}: {error}.") from None


def _described(spec: str) -> "Model":
    """The model that one `--model` stands for."""
    from knowtrace.models.registry import names_a_file

    if names_a_file(spec):
        return load_model(Path(spec))

    def described(name: str, options: ModelOptions) -> object:
        return new_model(name, options)

    parser = typer.Typer(add_completion=False, rich_markup_mode=None)
    parser.command(add_help_option=False)(spread_groups(described))
    model: Model = typer.main.get_command(parser).main(_words(spec), "--model", standalone_mode=False)
    return model

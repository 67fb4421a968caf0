"""`knowtrace kddcup`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from knowtrace.cli.console import emit, note
from knowtrace.errors import InputError
from knowtrace.models.names import DEFAULT_MODEL
from knowtrace.wording import counted


def kddcup(
    train: Annotated[Path, typer.Argument(metavar="TRAIN", help="A train file, as KDD Cup 2010 ships it.")],
    test: Annotated[
        Path, typer.Argument(metavar="TEST", help="Its master file to score, or its test file to predict.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "-m",
            metavar="NAME",
            help="Repeatable. By default, the four published models and irt-bkt; "
            f"for a submission, {DEFAULT_MODEL}.",
        ),
    ] = None,
    rows: Annotated[
        Literal["all", "published"],
        typer.Option(help="Score every model on all test rows, or each on the rows that the article kept."),
    ] = "all",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write the table, or the submission."),
    ] = None,
) -> None:
    """Run the KDD Cup 2010 experiment.

    Fits on TRAIN and predicts TEST, whose answers never update a learner's state. If TEST has answers, it
    gives the published table's columns for each model. If not, it writes a submission file.

    Example: knowtrace kddcup algebra_2005_2006_train.txt algebra_2005_2006_master.txt --rows published
    """
    from knowtrace.data.tables import table_format
    from knowtrace.evaluation import kdd

    questions = kdd.read_steps(test)
    if questions.has("correct"):
        if output is not None:
            table_format(output)
        emit(kdd.kddcup(train, questions, model, rows=rows), output)
        return

    if rows != "all" or len(model or []) > 1:
        raise InputError(
            f"{test} has no answers, so it gets a submission: all its rows, from one --model. "
            "To score models, give the master file."
        )
    if output is None and sys.stdout.isatty():
        raise InputError(f"{test} has no answers, so it gets a submission file. Name one with -o FILE.")
    submission = kdd.kddcup_submission(train, questions, model[0] if model else DEFAULT_MODEL, output)
    if output is None:
        sys.stdout.buffer.write(kdd.submission_text(submission))
    note(f"Wrote a submission of {counted(len(submission), 'row')}{f' to {output}' if output else ''}.")

"""`knowtrace report`."""

from pathlib import Path
from typing import Annotated

import typer

from knowtrace.cli.console import note
from knowtrace.cli.inputs import load_model, read
from knowtrace.cli.options import LogFiles, MinAnswers, Threshold
from knowtrace.cli.paths import check_output
from knowtrace.data.options import ReadOptions
from knowtrace.models.names import DEFAULT_MODEL, MASTERY_THRESHOLD, MIN_ANSWERS, MODEL_NAMES


def report(
    log: LogFiles,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .html file to write.")],
    reader: ReadOptions,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            metavar="NAME|FILE",
            help=f"A saved model, or one to fit: {', '.join(MODEL_NAMES)}. "
            f"By default {DEFAULT_MODEL}, or irt for a single sitting.",
        ),
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Show only this class of a larger log.")
    ] = None,
    class_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of classes, if it has an unusual name.")
    ] = None,
    roster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show only the learners that this file lists.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    threshold: Threshold = MASTERY_THRESHOLD,
    min_answers: MinAnswers = MIN_ANSWERS,
) -> None:
    """Write a page that says who needs help, with what, and how far to trust that.

    The page is one file, which opens in any browser and makes no network request.

    Example: knowtrace report answers.csv -o report.html --class 7B
    """
    from knowtrace.models.registry import make_model, names_a_file
    from knowtrace.report import page

    page.check_page_name(output)
    chosen = None
    if model is not None and names_a_file(model):
        check_output(output, [Path(model)])
        chosen = load_model(Path(model))
    elif model is not None:
        chosen = make_model(model)
    made = page.report(
        read(log, reader),
        output,
        model=chosen,
        class_name=class_name,
        class_column=class_column,
        roster=roster,
        title=title,
        threshold=threshold,
        min_answers=min_answers,
    )
    note(*made.findings, f"Wrote the report to {output}, using {made.model.name}. Open it in a browser.")

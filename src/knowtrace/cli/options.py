"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from knowtrace.cli.paths import table_output
from knowtrace.models.names import MODEL_NAMES

LogFiles = Annotated[
    list[Path],
    typer.Argument(metavar="LOG", help="The answers: files, folders or globs.", show_default=False),
]
ModelFile = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A file saved by `fit`, or a table with the columns skill, prior, learn, guess and slip.",
        show_default=False,
    ),
]
ModelName = Annotated[
    str, typer.Option("--model", "-m", metavar="NAME", help=f"One of {', '.join(MODEL_NAMES)}.")
]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=table_output,
        help="Write the table to a .csv, .tsv, .parquet, .json or .xlsx file. "
        "Without it, a terminal gets a readable table and a pipe gets CSV.",
    ),
]
Threshold = Annotated[float, typer.Option(help="The mastery that counts as mastered.")]
MinAnswers = Annotated[int, typer.Option(help="The fewest answers on a skill that can show it.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Threads = Annotated[int | None, typer.Option(min=1, max=1024, help="How many cores to use. By default, all.")]

"""`knowtrace demo`."""

import os
import tempfile
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from knowtrace.cli.console import show
from knowtrace.cli.fit import summary_lines
from knowtrace.cli.model_options import new_model
from knowtrace.cli.options import ModelName, Seed
from knowtrace.errors import InputError
from knowtrace.models.names import DEFAULT_MODEL


def demo(
    model: ModelName = DEFAULT_MODEL,
    seed: Seed = 0,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A new file for the report; knowtrace-demo.html."
        ),
    ] = None,
) -> None:
    """Simulate a class, fit it, show the result and write its report."""
    from knowtrace.cli.demo_class import demo_class
    from knowtrace.report.page import check_page_name, report

    if output is not None:
        check_page_name(output)
        if os.path.lexists(output.expanduser()):
            raise InputError(f"{output} exists, and the demo replaces nothing. Give another name.")
    log = demo_class(seed)
    fitted = new_model(model, {}).fit(log)
    show(log.head(5), f"A simulated class: the first 5 of its {len(log):,} answers")
    print("", *summary_lines(fitted), sep="\n")
    show(fitted.params(), "What the model learned about each skill")

    page = report(log, model=fitted, title="A simulated maths class")
    output = output or _place_for(page.html.encode())
    page.save(output)
    print(
        "",
        *page.findings,
        f"\nOpen the full report in a browser: {output.expanduser().resolve()}",
        "With a file of your own: knowtrace report answers.csv -o report.html",
        sep="\n",
    )


def _place_for(page: bytes) -> Path:
    """The first name that is free, or that already holds this very page."""
    folder = Path() if os.access(os.curdir, os.W_OK) else Path(tempfile.mkdtemp())
    names = (folder / f"knowtrace-demo{f'-{n}' if n > 1 else ''}.html" for n in count(1))
    return next(
        path for path in names if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == page)
    )

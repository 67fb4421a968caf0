"""`knowtrace serve` and `export`: a tracker behind HTTP, and its answers as a log."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from knowtrace.cli.console import emit, note
from knowtrace.cli.inputs import load_model, read
from knowtrace.cli.options import LogFiles, MinAnswers, ModelFile, TableOutput, Threshold
from knowtrace.cli.paths import check_output
from knowtrace.data.options import ReadOptions
from knowtrace.errors import InputError
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS
from knowtrace.wording import counted

DEFAULT_STORE = "sqlite:///knowtrace.db"

Store = Annotated[
    str,
    typer.Option(
        metavar="URL",
        envvar="KNOWTRACE_STORE",
        help="Where answers are kept: sqlite:///FILE or postgresql://USER@HOST/DATABASE.",
    ),
]


def serve(
    model: ModelFile,
    store: Store = DEFAULT_STORE,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. All but loopback need a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="KNOWTRACE_TOKEN",
            help="The bearer token that clients must send. Prefer the variable: others can see arguments.",
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A site whose pages may call the service. Repeatable."),
    ] = None,
    items: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The item bank: a table with the columns skill and item."),
    ] = None,
    prerequisites: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table with the columns skill and prerequisite.")
    ] = None,
    threshold: Threshold = MASTERY_THRESHOLD,
    min_answers: MinAnswers = MIN_ANSWERS,
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many processes to serve with.")] = 1,
) -> None:
    """Track learners for a tutor, over HTTP.

    Takes answers, keeps them durably, and says what each learner has mastered and should practise next.
    The routes are described at /docs.

    Example: knowtrace serve model.json --store sqlite:///class.db --port 8000
    """
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "uvicorn"))):
        raise InputError(
            "The service needs FastAPI and uvicorn. Install knowtrace with its extra: pip install '.[serve]'"
        )
    from knowtrace.live.service.access import Access
    from knowtrace.live.service.running import Service, run

    access = Access(token, tuple(allow_origin or ()))
    service = Service(partial(load_model, model), store, items, prerequisites, threshold, min_answers, access)
    run(
        service,
        host,
        port,
        workers,
        lambda url: note(f"Serving on {url} (the routes: {url}/docs). Ctrl-C stops it."),
    )


def fill(
    model: ModelFile,
    log: LogFiles,
    reader: ReadOptions,
    store: Store = DEFAULT_STORE,
    append: Annotated[
        bool,
        typer.Option("--append", help="Rows with no id are new, even for learners who have answers already."),
    ] = False,
) -> None:
    """Put past answers into the service's store.

    All of them are recorded or none. The service may be running meanwhile.

    Example: knowtrace fill model.json term.csv --store sqlite:///class.db
    """
    from knowtrace.live.tracker import Tracker

    fitted = load_model(model)
    answers = read(log, reader, ("item", "item_group", "time", *fitted.columns))
    with Tracker(fitted, store) as tracker:
        added = tracker.fill(answers, append=append)
    note(f"Recorded {counted(added, 'new answer')}, from {counted(len(answers), 'row')}.")


def export(store: Store = DEFAULT_STORE, output: TableOutput = None) -> None:
    """Write the service's answers as a log, to refit on.

    The service may be running meanwhile.

    Example: knowtrace export --store sqlite:///class.db -o answers.csv
    """
    from contextlib import closing

    from knowtrace.live.databases import SQLite, database_at
    from knowtrace.live.records import exported
    from knowtrace.live.sql import SqlStore

    database = database_at(store, create=False)
    if output is not None and isinstance(database, SQLite):
        check_output(output, [Path(database.name)])
    with closing(SqlStore(database)) as record:
        emit(exported(record.frames()), output)

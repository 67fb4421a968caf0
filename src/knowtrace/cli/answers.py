"""`knowtrace predict`, `mastery`, `decode` and `explain`: a fitted model run over a log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowtrace.cli.cluster import (
    PartitionSize,
    Scheduler,
    connected,
    note_written,
    results_folder,
    uses_cluster,
)
from knowtrace.cli.console import emit, note
from knowtrace.cli.inputs import joint_model, load_model, read
from knowtrace.cli.options import LogFiles, MinAnswers, ModelFile, TableOutput, Threads, Threshold
from knowtrace.data.options import ReadOptions
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS
from knowtrace.wording import counted, listing

if TYPE_CHECKING:
    from knowtrace.data.log import Log

History = Annotated[
    list[Path] | None,
    typer.Option(metavar="LOG", help="Earlier answers to continue from; not returned. Repeatable."),
]


def predict(
    model: ModelFile,
    log: LogFiles,
    reader: ReadOptions,
    output: TableOutput = None,
    history: History = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    partition_mb: PartitionSize = None,
) -> None:
    """Predict each answer from the learner's earlier ones.

    The log comes back in its own order, with p_correct and the mastery before and after each answer.
    Leave `correct` blank to ask about a question that has not been answered.

    Example: knowtrace predict model.json today.csv --history term.csv
    """
    fitted = load_model(model, threads)
    if uses_cluster(scheduler, partition_mb):
        folder = results_folder(output)
        with connected(scheduler, partition_mb) as cluster:
            written = cluster.predict(fitted, log, folder, history or None, **reader)
        _note_fallbacks(written.fallbacks)
        note_written(written, folder)
        return
    predicted = fitted.predict(*_with_history(log, history, reader, fitted.columns))
    _note_fallbacks(int(predicted["fallback"].sum()))
    emit(predicted, output)


def _note_fallbacks(rows: int) -> None:
    if rows:
        note(f"{counted(rows, 'row')} fell back on a pooled estimate; the fallback column says which.")


def mastery(
    model: ModelFile,
    log: LogFiles,
    reader: ReadOptions,
    output: TableOutput = None,
    threshold: Threshold = MASTERY_THRESHOLD,
    min_answers: MinAnswers = MIN_ANSWERS,
    threads: Threads = None,
    scheduler: Scheduler = None,
    partition_mb: PartitionSize = None,
) -> None:
    """Say what each learner has mastered.

    Gives a row for each learner and skill, as things stand after their last answer.

    Example: knowtrace mastery model.json answers.csv -o mastery.xlsx
    """
    fitted = load_model(model, threads)
    if uses_cluster(scheduler, partition_mb):
        folder = results_folder(output)
        with connected(scheduler, partition_mb) as cluster:
            written = cluster.mastery(
                fitted, log, folder, threshold=threshold, min_answers=min_answers, **reader
            )
        note_written(written, folder)
        return
    answers = read(log, reader, fitted.columns)
    known = set(fitted.parameters.skill_table()["skill"])
    if fitted.summary and (new := [skill for skill in answers.tags.names if skill not in known]):
        note(f"The model was not fitted to {listing(new, 5)}, so it used estimates for an average skill.")
    emit(fitted.mastery(answers, threshold=threshold, min_answers=min_answers), output)


def decode(
    model: ModelFile,
    log: LogFiles,
    reader: ReadOptions,
    output: TableOutput = None,
    history: History = None,
    threads: Threads = None,
) -> None:
    """Say, with hindsight, when each skill was learned.

    Gives each answer its most likely state, and its mastery given all the learner's answers. These use
    later answers, so they are no predictions.

    Example: knowtrace decode model.json answers.csv
    """
    fitted = load_model(model, threads)
    emit(fitted.decode(*_with_history(log, history, reader, fitted.columns)), output)


def explain(
    model: ModelFile,
    log: LogFiles,
    reader: ReadOptions,
    output: TableOutput = None,
    history: History = None,
    threads: Threads = None,
) -> None:
    """Split each irt-bkt prediction into level, item, ability and context.

    The four parts add up to the prediction's logit. A positive part makes a right answer likelier.

    Example: knowtrace explain model.json today.csv --history term.csv
    """
    fitted = joint_model(load_model(model, threads), "explain")
    emit(fitted.explain(*_with_history(log, history, reader, fitted.columns)), output)


def _with_history(
    log: list[Path], history: list[Path] | None, reader: ReadOptions, columns: tuple[str, ...]
) -> tuple["Log", "Log | None"]:
    from knowtrace.models.base import UNUSED_HISTORY

    earlier = read(history, reader, columns) if history else None
    answers = read(log, reader, columns, carry=True)
    if earlier is not None and not answers.can_follow(earlier):
        note(UNUSED_HISTORY)
    return answers, earlier

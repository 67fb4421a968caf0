"""`knowtrace check`: how a log is read, and what in it is worth a look."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowtrace.cli.console import inert, note
from knowtrace.cli.options import LogFiles
from knowtrace.cli.paths import table_output
from knowtrace.data.options import ReadOptions, flag
from knowtrace.errors import InputError
from knowtrace.wording import counted, listing

if TYPE_CHECKING:
    from knowtrace.data.log import Log
    from knowtrace.data.places import Places

MOST_SHOWN = 20


def check(
    log: LogFiles,
    reader: ReadOptions,
    save_skills_map: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=table_output,
            help="Write the log's items to a new table, to fill in and give back as --skills-map.",
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Cut no list short.")] = False,
) -> None:
    """Show how a log is read, before fitting it.

    Gives the layout and columns taken, counts, every row left out and why, repeated rows, names that are
    nearly the same, and skills too thin to fit.

    Example: knowtrace check quiz1.csv quiz2.csv --save-skills-map skills.xlsx
    """
    from knowtrace.data.read import read_log

    if save_skills_map and save_skills_map.expanduser().exists():
        raise InputError(
            f"{save_skills_map} exists, and may have been filled in. Delete it or give another name."
        )
    answers = read_log(log, **reader)
    lines = [*_overview(answers), *_findings(answers, None if everything else MOST_SHOWN)]
    note()  # Takes the progress bar down.
    print(*map(inert, lines), sep="\n")
    if save_skills_map:
        _save_skills_map(answers, save_skills_map)


def _overview(log: "Log") -> Iterator[str]:
    import numpy as np

    from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG

    reading = log.reading
    yield f"Log:     {reading.source}"
    yield f"Layout:  {reading.layout}"
    if reading.columns:
        yield "Columns: " + ", ".join(f"{role} = {name!r}" for role, name in reading.columns.items())
    right, wrong, studies, questions = (
        int(np.count_nonzero(log.outcomes == n)) for n in (RIGHT, WRONG, STUDY, QUESTION)
    )
    items = f" and {counted(len(log.labels('item').names), 'item')}" if log.has("item") else ""
    learners = counted(len(log.labels("learner").names), "learner")
    yield (
        f"Counts:  {counted(right + wrong, 'answer')} by {learners} "
        f"on {counted(len(log.tags.names), 'skill')}{items}"
    )
    yield (
        f"         {right:,} right, {wrong:,} wrong, {counted(studies, 'study event')}, "
        f"{counted(questions, 'question')} with no answer"
    )
    by = next((reading.columns.get(role, "file") for role in ("order", "time") if log.has(role)), None)
    yield f"Order:   {'as in the file' if by is None else f'by {by}'}"
    if log.has("time"):
        yield f"Times:   {log.frame['time'].min()!s} to {log.frame['time'].max()!s}"
    yield from (f"Note:    {text}" for text in reading.notes)


def _findings(log: "Log", most: int | None) -> Iterator[str]:
    from knowtrace.data.findings import examine

    found = examine(log)

    def rows(places: "Places", what: str) -> str:
        lines = places.ranges(most, "more that --all lists")
        file = f"{places.source}, " if len(log.reading.places) > 1 else ""
        return f"{len(places.listed if places.listed is not None else ()):,} {what}: {file}{lines}"

    left_out = [rows(places, f"({reason})") for reason, places in log.reading.left_out_at]
    yield from _section("Left out", left_out, None)
    yield from _section(
        "Left out of fitting", [rows(places, "(no skill)") for places in found.no_skill], None
    )
    repeated = [rows(places, "the same as an earlier row, and still counted") for places in found.repeated]
    yield from _section("Repeated rows", repeated, None)
    yield from _section("Near-identical skill names", [listing(names) for names in found.alike_skills], most)
    yield from _section("Near-identical learners", [listing(names) for names in found.alike_learners], most)
    thin = [
        f"{skill!r}: {why} ({counted(answers, 'answer')}, {counted(learners, 'learner')})"
        for skill, answers, learners, why in found.thin_skills.iter_rows()
    ]
    yield from _section("Skills too thin to fit", thin, most)


def _section(title: str, lines: Sequence[str], most: int | None) -> Iterator[str]:
    yield ""
    yield f"{title}:{'' if lines else ' none'}"
    yield from (f"  {line}" for line in lines[:most])
    if most is not None and len(lines) > most:
        yield f"  and {len(lines) - most:,} more; --all lists them"


def _save_skills_map(log: "Log", path: Path) -> None:
    from knowtrace.data.skills_map import skills_map_form
    from knowtrace.data.tables import write_table

    if not log.has("item"):
        raise InputError(
            f"{log.reading.source} has no items to give skills to. Name their column with {flag('item')}."
        )
    form = skills_map_form(log)
    write_table(form, path)
    note(f"Wrote {counted(form.height, 'item')} to {path}. Fill in their skills, with ~~ between several.")

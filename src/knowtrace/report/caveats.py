"""What a report owes its reader: what was left out of the file, and what of the page."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from knowtrace.data.findings import alike
from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.evaluation.splits import first_answers
from knowtrace.outcomes import QUESTION
from knowtrace.report.audience import Mask
from knowtrace.report.mastery_map import MOST_SKILLS
from knowtrace.report.study import Study
from knowtrace.wording import counted, listing

_MOST_RANGES, _MOST_FILES, _MOST_NOTES = 8, 3, 20


@dataclass(frozen=True)
class Omission:
    reason: str
    count: int
    where: str = ""


def omissions(log: Log, shown: Mask) -> list[Omission]:
    """A row that the reader dropped has no class, so a class's report gives only the file's totals."""
    found = []
    for reason, count in log.reading.left_out.items():
        places = [places for why, places in log.reading.left_out_at if why == reason]
        lines = [
            (f"{each.source}, " if len(log.reading.places) > 1 else "") + each.ranges(_MOST_RANGES, "more")
            for each in places[:_MOST_FILES]
        ]
        where = "; ".join(lines) + ("; and more" if len(places) > _MOST_FILES else "")
        found.append(
            Omission(reason, count, without_folders(where, log) if shown.all() else "in the whole file")
        )
    untagged = log.tags.sets.codes == BLANK
    found.append(Omission("no skill", int(np.sum(shown & untagged))))
    found.append(Omission("no answer", int(np.sum(shown & ~untagged & (log.outcomes == QUESTION)))))
    return [omission for omission in found if omission.count]


def without_folders(text: str, log: Log) -> str:
    """A page gets passed around, and a path can name its author."""
    for file in sorted(log.reading.files, key=len, reverse=True):
        text = text.replace(file, PurePath(file).name)
    return text


def reading_notes(log: Log, shown: Mask, study: Study, sitting: bool) -> Iterator[str]:
    if shown.all():
        yield from (without_folders(note, log) for note in log.reading.notes[:_MOST_NOTES])
    else:  # The reader's notes quote cells, which may be any learner's.
        yield "The file holds other learners too. Nothing about any one of them is in this page."
        learners = log.labels("learner")
        if elsewhere := int(learners.counts(~shown)[learners.counts(shown) > 0].sum()):
            yield (
                f"Not shown: {counted(elsewhere, 'row')} with a name from this class, but in another. "
                "If two learners share a name, tell them apart in the file."
            )
    for kind, names in ("skills", study.standing.skills["skill"]), ("learners", study.listed["learner"]):
        for group in alike(names.sort(), slips=kind == "skills")[:5]:
            yield f"{listing(group)} look alike, and count as different {kind}."
    if sitting and study.log.has("item"):
        again = study.log.answered & ~first_answers(study.log, "item")
        if count := int(np.count_nonzero(study.log.labels("learner").counts(again))):
            yield f"{counted(count, 'learner')} answered some questions more than once. Every attempt counts."


def summarised(study: Study) -> Iterator[str]:
    """What a large log's page leaves out."""
    learners, skills = study.standing.learners.height, study.standing.skills.height
    if study.listed.height < learners:
        yield (
            f"It lists the {study.listed.height:,} learners who most need help, of {learners:,}. "
            "Its counts cover everyone."
        )
    if skills > MOST_SKILLS:
        yield f"The map and the curves show the {MOST_SKILLS} most practised of {skills:,} skills."
    if study.learners_studied < learners:
        yield f"Curves and questions come from {counted(study.learners_studied, 'learner')} drawn at random."

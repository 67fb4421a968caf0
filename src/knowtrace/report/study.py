"""Everything that a report says, worked out before any of it is drawn."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.errors import InputError
from knowtrace.models.base import Model
from knowtrace.models.trajectories import trajectories
from knowtrace.progress import report
from knowtrace.report.audience import Mask, full_names, part, rows_of, sampled
from knowtrace.report.curves import learning_curves
from knowtrace.report.items import item_behaviour
from knowtrace.report.learners import with_questions
from knowtrace.report.standing import Standing
from knowtrace.report.trust import Trust, held_out

MOST_LEARNERS = 5000
MOST_MARKS = 600_000
"""How much a page holds of learners' own sheets. An answer is a mark, and a panel costs about five."""
MOST_ROWS_STUDIED = 2_000_000


@dataclass(frozen=True, eq=False)
class Study:
    model: Model
    log: Log
    """The rows of the learners shown."""
    standing: Standing
    listed: pl.DataFrame
    """The rows of `standing.learners` that the page has room for."""
    answers: pl.DataFrame
    """Their trajectories."""
    learners_studied: int
    """How many learners the curves and items come from."""
    curves: pl.DataFrame
    items: pl.DataFrame | None
    trust: Trust | None

    @staticmethod
    def of(model: Model, whole: Log, shown: Mask, threshold: float, min_answers: int) -> "Study":
        """Nothing but the model's parameters, and the copies that test it, comes from rows not `shown`."""
        whole, shown = with_skills(whole, shown)
        log = part(whole, shown)
        standing = Standing.of(model, log, threshold, min_answers, full_names(log))
        marks = pl.col("answers") + 5 * pl.col("practised")
        listed = standing.learners.head(MOST_LEARNERS).filter(marks.cum_sum() - marks < MOST_MARKS)
        studied = part(log, sampled(log, MOST_ROWS_STUDIED))
        traced = part(log, rows_of(log, listed["learner"]))
        answers = trajectories(model, traced)
        report("Checking the items")
        return Study(
            model=model,
            log=log,
            standing=standing,
            listed=listed,
            answers=with_questions(answers, traced),
            learners_studied=len(studied.labels("learner").names),
            curves=learning_curves(answers if studied is traced else trajectories(model, studied)),
            items=item_behaviour(model, studied) if studied.has("item") else None,
            trust=held_out(model, whole, shown),
        )


def models_learning(model: Model) -> bool:
    """Whether a learner can change from one answer to the next, which under plain IRT they cannot."""
    return "bkt" in model.name


def with_skills(log: Log, shown: Mask) -> tuple[Log, Mask]:
    """The rows that have a skill, cut loose from the caller's frame, and which of them are shown."""
    tagged = np.asarray(log.tags.sets.codes != BLANK)
    if not (tagged & shown & log.answered).any():
        raise InputError("There is nothing to show: none of these learners has an answer on a skill.")
    if log.given is not None or log.pandas_index is not None:
        log = replace(log, pandas_index=None, given=None)
    return part(log, tagged), shown[tagged]

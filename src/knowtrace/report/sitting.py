"""Telling one test, in which nobody can be seen to learn, from practice over time."""

import numpy as np
import polars as pl

from knowtrace.data.log import Log
from knowtrace.evaluation.splits import first_answers, in_order

_GRADEBOOKS = {"wide", "moodle"}
_LONGEST_SITTING_SECONDS = 6 * 3600
_MOST_QUESTIONS = 200


def is_single_sitting(log: Log) -> bool:
    """One gradebook per learner; or else a paper that all took once, in one go, without improving."""
    if set(log.reading.layout.split(", ")) <= _GRADEBOOKS:
        return _one_file_each(log)
    question = "item" if log.has("item") else "skill"
    questions, answers = len(log.labels(question).names), int(log.answered.sum())
    same_paper = answers >= 0.75 * questions * len(log.labels("learner").names)
    return bool(
        same_paper
        and questions <= _MOST_QUESTIONS
        and first_answers(log, question).sum() >= 0.98 * answers
        and _in_one_go(log)
        and not _improves(log)
    )


def _one_file_each(log: Log) -> bool:
    sizes = [rows for rows, _ in log.reading.places]
    if len(sizes) < 2 or sum(sizes) != len(log):
        return len(sizes) < 2
    rows = pl.DataFrame({"learner": log.labels("learner").codes, "file": np.repeat(range(len(sizes)), sizes)})
    return rows.n_unique() == len(log.labels("learner").names)


def _in_one_go(log: Log) -> bool:
    if log.seconds is None:
        return True
    rows = pl.DataFrame({"learner": log.labels("learner").codes, "at": log.seconds}, nan_to_null=True)
    spans = rows.group_by("learner").agg(span=pl.max("at") - pl.min("at"))["span"]
    return bool((spans > _LONGEST_SITTING_SECONDS).sum() <= 0.1 * len(spans))


def _improves(log: Log) -> bool:
    """Whether a skill's later questions go better than a chance ordering of easy and hard ones would."""
    rows = in_order(log)["row"].to_numpy()
    rows = rows[log.answered[rows]]
    columns = {name: log.labels(name).codes[rows] for name in ("learner", "skill")}
    rates = (
        pl.DataFrame({**columns, "correct": log.outcomes[rows]})
        .with_columns(place=pl.int_range(pl.len()).over("learner", "skill"))
        .group_by("skill", "place")
        .agg(pl.mean("correct"))
        .select((pl.col(name) - pl.mean(name)).over("skill") for name in ("place", "correct"))
    )
    trend = rates.select(pl.corr("place", "correct")).item() or 0.0
    return bool(trend * np.sqrt(rates.height) > 3.5)

"""Answers by the frame: from a past log, to an export, and to and from single answers.

A record frame has `SCHEMA`'s columns and then one for each covariate, with rows in the order of arrival.
"""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.frames import text_column
from knowtrace.data.labels import BLANK, in_one_spelling
from knowtrace.data.log import Log, stacked
from knowtrace.errors import InputError
from knowtrace.live.fields import LONGEST_KEY, LONGEST_NAME
from knowtrace.models.following.follower import Answer
from knowtrace.models.steps import shards_of
from knowtrace.outcomes import QUESTION

# In the order of `Answer`'s fields, less its covariates.
SCHEMA: dict[str, Any] = {
    "learner": pl.String,
    "skill": pl.String,
    "correct": pl.Int8,
    "item": pl.String,
    "item_group": pl.String,
    "id": pl.String,
    "time": pl.Float64,
    "place": pl.Float64,
}
_COVARIATES = Answer._fields.index("covariates")


def answered(log: Log) -> Log:
    """A log's answers and study events. Questions and rows with no skill change no state."""
    kept = (log.outcomes != QUESTION) & (log.tags.sets.codes != BLANK)
    return log if kept.all() else Log(log.frame.filter(kept), log.reading)


def from_log(log: Log, covariates: Sequence[str]) -> pl.DataFrame:
    """A log as a record, learner by learner."""
    texts = {}
    for name in ("learner", "skill", "item", "item_group"):
        labels = log.labels(name)
        names = _checked(name, labels.names)
        if name == "skill":
            names = in_one_spelling(names)
        texts[name] = labels.spread(names)
    ids = _checked("id", log.frame["id"].cast(pl.String)) if log.has("id") else None
    time = None if log.seconds is None else pl.Series(log.seconds, nan_to_null=True)
    frame = (
        pl.DataFrame({**texts, "correct": log.outcomes})
        .with_columns(id=ids, time=time, place=time)
        .select(pl.col(name).cast(dtype) for name, dtype in SCHEMA.items())
        .with_columns(_covariate(log.frame[name]) for name in covariates if log.has(name))
    )
    order = np.concatenate([shard.rows for shard in shards_of(log)])
    if (order[1:] < order[:-1]).any():
        frame = frame[order]
    if time is not None and log.has("order"):  # Where the two disagree, `order` wins, as it does in batch.
        return frame.with_columns(pl.col("place").cum_max().over("learner"))
    return frame


def _checked(name: str, texts: pl.Series) -> pl.Series:
    longest = LONGEST_KEY if name in ("learner", "id") else LONGEST_NAME
    if (bad := (texts.str.len_chars() > longest) | texts.str.contains("\0", literal=True)).any():
        raise InputError(
            f"The {name} {texts.filter(bad)[0][:40]!r} has over {longest:,} characters, or a NUL among them. "
            "Shorten it."
        )
    return texts


def _covariate(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    return column if column.dtype == pl.Boolean else column.cast(pl.String)


def to_answers(frame: pl.DataFrame) -> list[Answer]:
    columns: list[Any] = [frame[name].to_list() for name in SCHEMA]
    covariates: Any = repeat(None)
    if frame.width > len(SCHEMA):
        rows = frame.drop(SCHEMA).iter_rows(named=True)
        covariates = [{k: value for k, value in row.items() if value is not None} or None for row in rows]
    columns.insert(_COVARIATES, covariates)
    return list(map(Answer._make, zip(*columns, strict=False)))


def from_answers(answers: Sequence[tuple[Any, ...]]) -> pl.DataFrame:
    columns = list(zip(*answers, strict=True)) or [()] * len(Answer._fields)
    covariates = columns.pop(_COVARIATES)
    names = dict.fromkeys(name for row in covariates if row for name in row)
    extras = {name: [row and row.get(name) for row in covariates] for name in names}
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)), schema=SCHEMA).with_columns(
        (pl.Series(values) if len(set(map(type, values)) - {type(None)}) == 1 else text_column(values)).alias(
            name
        )
        for name, values in extras.items()
    )


def in_order(answers: list[Answer]) -> list[Answer]:
    """One learner's answers as they happened. One with no time follows all that came in before it."""
    latest, places = -math.inf, []
    for answer in answers:
        places.append(latest if answer.place is None else answer.place)
        latest = max(latest, places[-1])
    return [answers[at] for at in sorted(range(len(answers)), key=places.__getitem__)]


def exported(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Records as one log, whose `order` is `in_order`'s for each learner."""
    frames = [from_answers([]), *frames]
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    frame = pl.DataFrame([stacked(name, frames) for name in names])
    place = pl.col("place")
    rank = place.fill_null(place.cum_max().forward_fill().over("learner"))
    frame = frame.sort(rank, maintain_order=True).drop("place")
    unused = [name for name in ("item", "item_group", "id", "time") if not frame[name].count()]
    return frame.drop(unused).with_columns(order=pl.int_range(1, pl.len() + 1))

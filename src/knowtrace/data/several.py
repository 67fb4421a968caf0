"""Reading several files as one log."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.cells import distinct
from knowtrace.data.draft import Draft
from knowtrace.data.log import stacked


def reconcile(drafts: list[Draft]) -> None:
    """Make ids and orders that only held within each file hold across them."""
    stems = [draft.stem for draft in drafts]
    names = stems if len(set(stems)) == len(stems) else [draft.sheet.name for draft in drafts]
    gradebooks = [draft for draft in drafts if draft.unpivoted]
    # The same learners on "Q1" in two gradebooks sat two quizzes. Other learners may have sat the same one.
    quizzes = not any(d.sheet.numbered_learners for d in gradebooks) and all(
        _shared(gradebooks, role).any() for role in ("learner", "item")
    )
    for draft, name in zip(drafts, names, strict=True):
        if draft.sheet.numbered_learners:
            _prefix(draft, "learner", name)
        if draft.unpivoted and quizzes:
            _prefix(draft, "item", name)
    drop_overlap(drafts)
    put_in_order(drafts, sort_keys(list(map(Span.of, drafts)), lambda: repeats_order(drafts)))


def _prefix(draft: Draft, role: str, name: str) -> None:
    labels = distinct(draft.columns[role])
    draft.put(role, labels.spread((f"{name}: " + labels.names).cast(pl.Categorical)))


def _stack(drafts: list[Draft], *roles: str) -> pl.DataFrame:
    frames = [pl.DataFrame(draft.columns) for draft in drafts]
    files = np.repeat(np.arange(len(drafts), dtype=np.uint32), [len(draft) for draft in drafts])
    return pl.DataFrame([*(stacked(role, frames) for role in roles), pl.Series("file", files)])


def _shared(drafts: list[Draft], *roles: str) -> pl.Series:
    """For each row of the drafts in turn, whether an earlier file has the same values."""
    if len(drafts) < 2 or (roles[0] == "learner" and not _share_learners(drafts)):
        return pl.repeat(False, sum(map(len, drafts)), eager=True)
    earlier = pl.col("file") > pl.min("file").over(roles)
    return _stack(drafts, *roles).select(earlier & pl.col(roles[-1]).is_not_null()).to_series()


def _share_learners(drafts: list[Draft]) -> bool:
    """Far quicker than comparing rows, and enough for a big log that is split by learner."""
    return pl.concat([distinct(draft.columns["learner"]).names for draft in drafts]).is_duplicated().any()


def _split(column: pl.Series, drafts: list[Draft]) -> list[pl.Series]:
    starts = np.cumsum([0, *map(len, drafts)])
    return [column.slice(int(start), len(draft)) for start, draft in zip(starts, drafts, strict=False)]


def drop_overlap(drafts: list[Draft]) -> None:
    """Leave out answers that an earlier file has too."""
    drafts = [d for d in drafts if "id" in d.columns and ("time" in d.columns or d.layout != "long")]
    roles = [
        role
        for role in ("learner", "correct", "item", "time", "id")
        if any(role in d.columns for d in drafts)
    ]
    for draft, again in zip(drafts, _split(_shared(drafts, *roles), drafts), strict=True):
        draft.leave_out(again, "already in an earlier file")


@dataclass(frozen=True)
class Span:
    """What a file has to order its rows by."""

    layout: str
    rows: int
    times: int
    """How many rows have a time."""
    orders: tuple[Any, ...]
    """The lowest order and the highest, if it has any."""

    @staticmethod
    def of(draft: Draft) -> "Span":
        order, time = (draft.columns.get(role, pl.Series()) for role in ("order", "time"))
        return Span(
            draft.layout, len(draft), time.count(), (order.min(), order.max()) if order.count() else ()
        )

    def __add__(self, other: "Span") -> "Span":
        """Of two parts of one file."""
        orders = sorted(self.orders + other.orders)
        return Span(
            self.layout, self.rows + other.rows, self.times + other.times, (*orders[:1], *orders[-1:])
        )


def repeats_order(drafts: list[Draft]) -> bool:
    """Whether a learner has the same order in two files."""
    return _shared(drafts, "learner", "order").any()


def sort_keys(spans: list[Span], repeats: Callable[[], bool]) -> list[str]:
    """Nothing if the files' own orders or times cover the whole log, and otherwise what to go by."""
    spans = [span for span in spans if span.rows]
    ordered, timed = [bool(span.orders) for span in spans], [span.times > 0 for span in spans]
    if len(spans) < 2 or (not any(ordered) and (all(timed) or not any(timed))):
        return []
    if all(ordered):
        ranges = sorted(span.orders for span in spans)
        if all(before[1] < after[0] for before, after in pairwise(ranges)):
            return []
        renumbered = spans[0].layout != "long" and ranges[0][0] == ranges[1][0]
        if not renumbered and not repeats():
            return []
    by_time = all(span.times == span.rows for span in spans)
    return ["time", "file", "order"] if by_time else ["file", "order", "time"]


def put_in_order(drafts: list[Draft], keys: list[str]) -> None:
    """Give the files one `order`, by some `sort_keys`."""
    if not keys or not (drafts := [draft for draft in drafts if len(draft)]):
        return
    rows = _stack(drafts, "order", "time")
    places = rows.select(pl.arg_sort_by(keys, nulls_last=True, maintain_order=True).arg_sort()).to_series()
    for draft, order in zip(drafts, _split(places, drafts), strict=True):
        draft.put("order", order)
    if keys[0] == "file":
        drafts[0].sheet.notes.append(
            "No time or order runs through all the files, so they are taken one after another."
        )

"""Reading several files as one log, and giving its rows one order."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.cells import distinct
from knowtrace.data.draft import Draft
from knowtrace.data.log import in_seconds, stacked


def reconcile(drafts: list[Draft]) -> None:
    """Make ids that only held within each file hold across them."""
    gradebooks = [draft for draft in drafts if draft.unpivoted]
    # The same learners on "Q1" in two gradebooks sat two quizzes. Other learners may have sat the same one.
    quizzes = not any(d.sheet.numbered_learners for d in gradebooks) and all(
        _shared(gradebooks, role).any() for role in ("learner", "item")
    )
    for draft, name in zip(drafts, _names(drafts), strict=True):
        if draft.sheet.numbered_learners:
            _prefix(draft, "learner", name)
        if draft.unpivoted and quizzes:
            _prefix(draft, "item", name)
            draft.item_prefix = f"{name}: "
    drop_overlap(drafts)


def _names(drafts: list[Draft]) -> list[str]:
    """Each file's stem, or as little of its path as tells it from the others: ids get passed around."""
    choices = [dict.fromkeys([draft.stem, *draft.endings]) for draft in drafts]
    uses = Counter(name for names in choices for name in names)
    return [min(names, key=lambda name: uses[name] > 1) for names in choices]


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
class Extent:
    """What a file has in its column of orders, or of times."""

    ends: tuple[Any, ...]
    """The lowest value and the highest, if it has any. Times are in seconds."""
    blanks: int
    """How many answers have none. A question with none is about now, and comes last."""

    @staticmethod
    def of(draft: Draft, role: str) -> "Extent":
        column, correct = draft.columns.get(role), draft.columns["correct"]
        if column is None or not column.count():
            return Extent((), correct.count())
        ends = column.to_frame(role).select(pl.min(role).append(pl.max(role))).to_series()
        blanks = correct.filter(column.is_null()).count() if column.has_nulls() else 0
        return Extent(tuple(in_seconds(ends) if role == "time" else ends), blanks)

    def __add__(self, other: "Extent") -> "Extent":
        ends = sorted(self.ends + other.ends)
        return Extent((*ends[:1], *ends[-1:]), self.blanks + other.blanks)


@dataclass(frozen=True)
class Span:
    """What a file has to order its rows by."""

    layout: str
    rows: int
    order: Extent
    time: Extent

    @staticmethod
    def of(draft: Draft) -> "Span":
        return Span(draft.layout, len(draft), Extent.of(draft, "order"), Extent.of(draft, "time"))

    def __add__(self, other: "Span") -> "Span":
        """Of two parts of one file."""
        return Span(self.layout, self.rows + other.rows, self.order + other.order, self.time + other.time)

    def start(self, role: str) -> Any:
        """The lowest value in a column, if the file goes by that and some answers have none."""
        own, extent = ("order", self.order) if self.order.ends else ("time", self.time)
        return extent.ends[0] if role == own and extent.ends and extent.blanks else None


@dataclass(frozen=True)
class Ordering:
    """How the rows of all the files are to be sorted."""

    keys: list[str]
    """Nothing if the files' own orders or times will do as they are."""
    spans: list[Span]

    @staticmethod
    def of(spans: list[Span], repeats: Callable[[], bool]) -> "Ordering":
        keys = _sort_keys([span for span in spans if span.rows], repeats)
        needed = len(keys) > 1 or any(span.start(key) is not None for span in spans for key in keys)
        return Ordering(keys if needed else [], spans)


def repeats_order(drafts: list[Draft]) -> bool:
    """Whether a learner has the same order in two files."""
    return _shared(drafts, "learner", "order").any()


def _sort_keys(spans: list[Span], repeats: Callable[[], bool]) -> list[str]:
    ordered, timed = [bool(span.order.ends) for span in spans], [bool(span.time.ends) for span in spans]
    if not any(ordered) and (all(timed) or not any(timed)):
        return ["time"]
    if all(ordered):
        ranges = sorted(span.order.ends for span in spans)
        if all(before[1] < after[0] for before, after in pairwise(ranges)):
            return ["order"]
        renumbered = spans[0].layout != "long" and ranges[0][0] == ranges[1][0]
        if not renumbered and not repeats():
            return ["order"]
    # Where a file goes by order, its blank times were not checked to have a place.
    by_time = all(timed) and not any(span.order.ends and span.time.blanks for span in spans)
    return ["time", "file", "order"] if by_time else ["file", "order", "time"]


def put_in_order(drafts: list[Draft], ordering: Ordering) -> None:
    """Give the files one `order`, if they need it."""
    if not (keys := ordering.keys) or not any(map(len, drafts)):
        return
    rows = _stack(drafts, "order", "time")
    for role in ("order", "time"):
        starts = [span.start(role) for span in ordering.spans]
        if any(start is not None for start in starts):
            rows = rows.with_columns(_filled(drafts, role, starts))
        for draft, span, start in zip(drafts, ordering.spans, starts, strict=True):
            if start is not None:
                blanks = (span.order if role == "order" else span.time).blanks
                draft.note(
                    f"answers with no {role} ({blanks:,}) keep their place among their learner's rows."
                )
    places = rows.select(pl.arg_sort_by(keys, nulls_last=True, maintain_order=True).arg_sort()).to_series()
    for draft, order in zip(drafts, _split(places, drafts), strict=True):
        draft.put("order", order)
    if keys[0] == "file":
        drafts[0].sheet.notes.append(
            "No time or order runs through all the files, so they are taken one after another."
        )


def _filled(drafts: list[Draft], role: str, starts: list[Any]) -> pl.Series:
    """A blank takes the value of its learner's neighbouring row in the file, or else the file's start."""
    rows = _stack(drafts, role, "learner", "correct")
    values = in_seconds(rows[role]) if role == "time" else rows[role]
    start = pl.lit(pl.Series(starts, strict=False).gather(rows["file"]))
    nearest = pl.col(role).forward_fill().backward_fill().over("file", "learner").fill_null(start)
    placed = pl.when(start.is_not_null(), pl.col("correct").is_not_null()).then(nearest).otherwise(role)
    return rows.with_columns(values).select(placed.alias(role)).to_series()

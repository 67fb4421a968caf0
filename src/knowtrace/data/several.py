"""Reading several files as one log."""

from itertools import pairwise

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
    _drop_overlap([d for d in drafts if "id" in d.columns and ("time" in d.columns or d.layout != "long")])
    _order([draft for draft in drafts if len(draft)])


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


def _drop_overlap(drafts: list[Draft]) -> None:
    roles = [
        role
        for role in ("learner", "correct", "item", "time", "id")
        if any(role in d.columns for d in drafts)
    ]
    for draft, again in zip(drafts, _split(_shared(drafts, *roles), drafts), strict=True):
        draft.leave_out(again, "already in an earlier file")


def _order(drafts: list[Draft]) -> None:
    """Where the files' own orders or times do not cover the whole, take the files one after another."""

    def have(role: str) -> list[bool]:
        return [role in draft.columns and draft.columns[role].count() > 0 for draft in drafts]

    ordered, timed = have("order"), have("time")
    if len(drafts) < 2 or (not any(ordered) and (all(timed) or not any(timed))):
        return
    if all(ordered):
        spans = sorted((d.columns["order"].min(), d.columns["order"].max()) for d in drafts)
        if all(before[1] < after[0] for before, after in pairwise(spans)):  # type: ignore[operator]
            return
        renumbered = drafts[0].layout != "long" and spans[0][0] == spans[1][0]
        if not renumbered and not _shared(drafts, "learner", "order").any():
            return
    rows = _stack(drafts, "order", "time")
    by_time = all(timed) and not rows["time"].has_nulls()
    keys = ["time", "file", "order"] if by_time else ["file", "order", "time"]
    places = rows.select(pl.arg_sort_by(keys, nulls_last=True, maintain_order=True).arg_sort()).to_series()
    for draft, order in zip(drafts, _split(places, drafts), strict=True):
        draft.put("order", order)
    if not by_time:
        drafts[0].sheet.notes.append(
            "No time or order runs through all the files, so they are taken one after another."
        )

"""A record that lasts as long as the process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from knowtrace.live import records
from knowtrace.live.errors import ConflictError
from knowtrace.live.store import Cursor, Store, refuse_refill, sifted, unseen
from knowtrace.models.following.follower import Answer

Row = tuple[Any, ...]
"""An `Answer` as a plain tuple, which the garbage collector stops scanning."""


@dataclass(slots=True)
class _Record:
    """A learner's first answers may still be `packed` rows of a past log's frame, from `start` on."""

    answers: list[Row] = field(default_factory=list)
    past: pl.DataFrame | None = None
    start: int = 0
    packed: int = 0


class MemoryStore(Store):
    """Its tracker holds a lock around every call."""

    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}
        self._by_id: dict[str, Row | str] = {}  # The learner stands in for an answer that is packed.

    def add(self, batches: Sequence[Sequence[Answer]]) -> list[int | ConflictError]:
        results, kept = sifted(batches, self._recorded)
        for answer in kept:
            self.add_one(answer)
        return results

    def add_one(self, answer: Answer) -> int:
        row, id = answer[:], answer.id
        if id is not None and self._by_id.setdefault(id, row) is not row:
            unseen([answer], self._recorded)
            return 0
        if (record := self._records.get(answer.learner)) is None:
            record = self._records[answer.learner] = _Record()
        record.answers.append(row)
        return record.packed + len(record.answers)

    def fill(self, frame: pl.DataFrame, append: bool) -> tuple[int, dict[str, Cursor]]:
        if not append and self._records:
            refuse_refill(frame, lambda learners: self._records.keys() & learners)
        named = frame.select("id", "learner").drop_nulls()
        ids = named["id"].to_list()
        if named["id"].n_unique() < len(ids):
            return self.add_batch(records.to_answers(frame)), {}  # Which says what is wrong.
        added = 0
        if self._records:
            met = named.filter(pl.Series([id in self._by_id for id in ids], dtype=pl.Boolean))["learner"]
            known = pl.col("learner").is_in([*self._records, *met.unique()])
            added = self.add_batch(records.to_answers(frame.filter(known)))
            frame = frame.filter(~known)
            ids = frame["id"].drop_nulls().to_list()
        cursors, start, taken = {}, 0, 0
        runs = frame.group_by("learner", maintain_order=True).agg(pl.len(), pl.count("id"))
        for learner, length, with_id in runs.iter_rows():
            self._records[learner] = _Record([], frame, start, length)
            if with_id:
                self._by_id.update(dict.fromkeys(ids[taken : taken + with_id], learner))
            cursors[learner] = Cursor(length)
            start, taken = start + length, taken + with_id
        return added + frame.height, cursors

    def news(self, learner: str, cursor: Cursor) -> list[Answer]:
        if (record := self._records.get(learner)) is None:
            return []
        if cursor.count < record.packed:
            self._unpack(record)
        fresh = record.answers[cursor.count - record.packed :]
        cursor.count += len(fresh)
        return list(map(Answer._make, fresh))

    def latest(self, learner: str, count: int) -> list[Answer]:
        record = self._records.get(learner) or _Record()
        if len(record.answers) < count:
            self._unpack(record)
        return list(map(Answer._make, record.answers[-count:]))

    def retract(self, id: str) -> str | None:
        if (answer := self._recorded(id)) is None:
            return None
        answers = self._records[answer.learner].answers
        answers.remove(answer)
        del self._by_id[id]
        if not answers and not self._records[answer.learner].packed:
            del self._records[answer.learner]
        return answer.learner

    def erase(self, learner: str) -> int:
        if (record := self._records.pop(learner, None)) is None:
            return 0
        self._unpack(record)
        for answer in map(Answer._make, record.answers):
            if answer.id is not None:
                del self._by_id[answer.id]
        self._repack()
        return len(record.answers)

    def frames(self) -> list[pl.DataFrame]:
        loose = [answer for record in self._records.values() for answer in record.answers]
        return [*self._repack(), records.from_answers(loose)]

    def _recorded(self, id: str) -> Answer | None:
        if isinstance(found := self._by_id.get(id), str):
            self._unpack(self._records[found])
            return self._recorded(id)
        return None if found is None else Answer._make(found)

    def _unpack(self, record: _Record) -> None:
        if record.past is not None:
            answers = records.to_answers(record.past.slice(record.start, record.packed))
            self._by_id.update((answer.id, answer) for answer in answers if answer.id is not None)
            record.answers[:0] = answers
            record.past, record.packed = None, 0

    def _repack(self) -> list[pl.DataFrame]:
        """Cut the past logs' frames down to the rows that still count from there, and return them."""
        users: dict[int, dict[str, _Record]] = {}
        for learner, record in self._records.items():
            if record.past is not None:
                users.setdefault(id(record.past), {})[learner] = record
        frames = []
        for group in users.values():
            frame = next(iter(group.values())).past
            assert frame is not None
            frames.append(frame.filter(pl.col("learner").is_in(list(group))))
            start = 0
            for record in group.values():
                record.past, record.start = frames[-1], start
                start += record.packed
        return frames

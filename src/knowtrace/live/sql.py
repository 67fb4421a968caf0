"""A durable record in a database, which any number of processes may share.

Writers take turns at the one row of `knowtrace_store`. So answers are numbered in the order that they become
visible, and a reader who remembers that row's counts can tell what has changed.
"""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from knowtrace.errors import InputError
from knowtrace.live import records
from knowtrace.live.databases import Columns, Database, Row
from knowtrace.live.errors import ConflictError, StoreError
from knowtrace.live.store import Cursor, Store, refuse_refill, sifted
from knowtrace.models.following.follower import Answer

VERSION = 1
_SCHEMA = (
    """CREATE TABLE knowtrace_store (
        version INTEGER NOT NULL,
        arrivals BIGINT NOT NULL DEFAULT 0,
        removals BIGINT NOT NULL DEFAULT 0,
        erasures BIGINT NOT NULL DEFAULT 0,
        scrubbed BIGINT NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE knowtrace_answers (
        arrival {arrival} PRIMARY KEY,
        learner TEXT NOT NULL,
        skill TEXT NOT NULL,
        correct SMALLINT NOT NULL,
        item TEXT,
        item_group TEXT,
        id TEXT,
        time DOUBLE PRECISION,
        covariates TEXT,
        place DOUBLE PRECISION
    )""",
    "CREATE INDEX knowtrace_by_learner ON knowtrace_answers (learner, arrival)",
    "CREATE UNIQUE INDEX knowtrace_by_id ON knowtrace_answers (id) WHERE id IS NOT NULL",
    f"INSERT INTO knowtrace_store (version) VALUES ({VERSION})",
)
_COLUMNS = [name.replace("outcome", "correct") for name in Answer._fields]
_ANSWERS = f"SELECT {', '.join(_COLUMNS)} FROM knowtrace_answers"
_COVARIATES = Answer._fields.index("covariates")
_SLICE = 50_000


class _Line:
    """A connection that one thread uses at a time, and that is made anew after a failure."""

    def __init__(self, database: Database) -> None:
        self.database, self.lock = database, threading.RLock()
        self.connection: Any = None
        self.closed = False

    def run(self, statement: str, *parameters: Any) -> list[Row]:
        return self.database.run(self.connection, statement, *parameters)

    @contextmanager
    def held(self, opening: str) -> Iterator[list[Row]]:
        """Yields the rows of an opening statement, which finds out if the server went away meanwhile."""
        with self.lock:
            if self.closed:
                raise InputError("This tracker is closed.")
            try:
                yield self._opened(opening)
            except BaseException as error:
                self.drop()  # Which rolls back.
                if isinstance(error, self.database.errors):
                    cause = str(error).partition("\n")[0]
                    raise StoreError(f"The store, {self.database.name}, failed: {cause}.") from error
                raise

    def _opened(self, opening: str) -> list[Row]:
        if self.connection is not None:
            try:
                return self.run(opening)
            except self.database.errors:
                if not getattr(self.connection, "broken", False):
                    raise
        self.connection = self.database.connect()
        return self.run(opening)

    def drop(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            with suppress(self.database.errors):
                connection.close()


class SqlStore(Store):
    """Safe under threads. Reading never waits for a write to reach the disk."""

    def __init__(self, database: Database) -> None:
        self._database, self._writer, self._reader = database, _Line(database), _Line(database)
        with self._writer.held(database.begin):
            if not database.has_schema(self._writer.connection):
                for statement in _SCHEMA:
                    self._writer.run(statement.format(arrival=database.arrival_type))
            [(version,)] = self._writer.run("SELECT version FROM knowtrace_store")
            self._writer.run("COMMIT")
            if version > VERSION:
                raise InputError(
                    f"The store, {database.name}, is from a newer version of knowtrace: its schema is "
                    f"version {version}, and this release reads up to {VERSION}. Upgrade knowtrace."
                )

    @contextmanager
    def _transaction(self) -> Iterator[Callable[..., list[Row]]]:
        with self._writer.held(self._database.begin):
            if self._database.locking:
                self._writer.run(f"SELECT 1 FROM knowtrace_store{self._database.locking}")
            yield self._writer.run
            self._writer.run("COMMIT")

    def add(self, batches: Sequence[Sequence[Answer]]) -> list[int | ConflictError]:
        with self._transaction():
            return self._add(batches)

    def _add(self, batches: Sequence[Sequence[Answer]]) -> list[int | ConflictError]:
        results: list[int | ConflictError] = [len(batch) for batch in batches]
        kept = [answer for batch in batches for answer in batch]
        if (recorded := self._met([answer.id for answer in kept if answer.id is not None])) is not None:
            results, kept = sifted(batches, recorded.get)
        if kept:
            self._insert(_columns(kept))
        return results

    def _met(self, ids: list[str]) -> dict[str | None, Answer] | None:
        """The recorded answers with these ids. None if there are none, and no id is given twice."""
        among = f"{_ANSWERS} WHERE id {self._database.among}"
        found = self._writer.run(among, self._database.listed(ids)) if ids else []
        return (
            {answer.id: answer for answer in _answers(found)} if found or len(set(ids)) < len(ids) else None
        )

    def _insert(self, columns: Columns) -> None:
        [(arrivals,)] = self._writer.run("SELECT arrivals FROM knowtrace_store")
        numbers = range(arrivals + 1, arrivals + 1 + len(columns["learner"]))
        self._database.insert(self._writer.connection, columns | {"arrival": numbers})
        self._writer.run("UPDATE knowtrace_store SET arrivals = ?", numbers[-1])

    def fill(self, frame: pl.DataFrame, append: bool) -> tuple[int, dict[str, Cursor]]:
        added, database = 0, self._database
        with self._transaction() as run:
            if not append:
                known = f"SELECT learner FROM knowtrace_answers WHERE learner {database.among} LIMIT 1"
                refuse_refill(
                    frame, lambda learners: [row[0] for row in run(known, database.listed(learners))]
                )
            for piece in frame.iter_slices(_SLICE):
                if (
                    piece.width == len(records.SCHEMA)
                    and self._met(piece["id"].drop_nulls().to_list()) is None
                ):
                    self._insert({column.name: column.to_list() for column in piece if column.count()})
                    added += piece.height
                    continue
                [result] = self._add([records.to_answers(piece)])
                if isinstance(result, ConflictError):
                    raise result
                added += result
        return added, {}

    def news(self, learner: str, cursor: Cursor) -> list[Answer] | None:
        run = self._reader.run
        with self._reader.held("SELECT arrivals, removals, erasures FROM knowtrace_store") as counts:
            [(arrivals, removals, self.erasures)] = counts
            if cursor.count and removals != cursor.removals:
                before = "SELECT count(*) FROM knowtrace_answers WHERE learner = ? AND arrival <= ?"
                if run(before, learner, cursor.arrivals) != [(cursor.count,)]:
                    return None
            between = f"{_ANSWERS} WHERE learner = ? AND arrival > ? AND arrival <= ? ORDER BY arrival"
            rows = run(between, learner, cursor.arrivals, arrivals) if arrivals > cursor.arrivals else []
        cursor.count, cursor.arrivals, cursor.removals = cursor.count + len(rows), arrivals, removals
        return _answers(rows)

    def latest(self, learner: str, count: int) -> list[Answer]:
        with self._reader.held("SELECT 1"):
            last = f"{_ANSWERS} WHERE learner = ? ORDER BY arrival DESC LIMIT ?"
            return _answers(self._reader.run(last, learner, count))[::-1]

    def retract(self, id: str) -> str | None:
        with self._transaction() as run:
            if not (found := run("SELECT learner FROM knowtrace_answers WHERE id = ?", id)):
                return None
            run("DELETE FROM knowtrace_answers WHERE id = ?", id)
            run("UPDATE knowtrace_store SET removals = removals + 1")
        return str(found[0][0])

    def erase(self, learner: str) -> int:
        with self._transaction() as run:
            [(count,)] = run("SELECT count(*) FROM knowtrace_answers WHERE learner = ?", learner)
            if count:
                run("DELETE FROM knowtrace_answers WHERE learner = ?", learner)
                run("UPDATE knowtrace_store SET removals = removals + 1, erasures = erasures + 1")
        # Even with no answers left, a retraction or an erasure that was cut short may have left traces.
        with self._writer.held("SELECT removals, scrubbed FROM knowtrace_store") as [(removals, scrubbed)]:
            if removals > scrubbed:
                self._database.scrub(self._writer.connection)
                run("UPDATE knowtrace_store SET scrubbed = ? WHERE scrubbed < ?", removals, removals)
        return int(count)

    def frames(self) -> list[pl.DataFrame]:
        line, frames = _Line(self._database), []  # One of its own, so that nobody waits for a long export.
        try:
            with line.held("SELECT arrivals FROM knowtrace_store") as [(arrivals,)]:
                for start in range(0, arrivals, _SLICE):
                    between = f"{_ANSWERS} WHERE arrival > ? AND arrival <= ? ORDER BY arrival"
                    rows = line.run(between, start, min(start + _SLICE, arrivals))
                    frames.append(records.from_answers(_answers(rows)))
        finally:
            line.drop()
        return frames

    def close(self) -> None:
        for line in (self._reader, self._writer):
            with line.lock:
                line.closed = True
                line.drop()


def _columns(answers: list[Answer]) -> Columns:
    """Without those that are empty, since sending nulls takes longest."""
    blank = (None,) * len(answers)
    cells = zip(_COLUMNS, zip(*answers, strict=True), strict=True)
    columns: Columns = {name: column for name, column in cells if column != blank}
    if "covariates" in columns:
        columns["covariates"] = [row and json.dumps(row, ensure_ascii=False) for row in columns["covariates"]]
    return columns


def _answers(rows: list[Row]) -> list[Answer]:
    answers = map(Answer._make, rows)
    return [
        answer if (text := row[_COVARIATES]) is None else answer._replace(covariates=json.loads(text))
        for answer, row in zip(answers, rows, strict=True)
    ]

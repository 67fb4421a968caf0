"""What differs between SQLite and PostgreSQL: connecting, locking, inserting in bulk and scrubbing."""

import json
import os
import re
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from knowtrace.errors import InputError
from knowtrace.live.errors import StoreError

PATIENCE = 30
"""Seconds to wait for another writer."""

Row = tuple[Any, ...]
Columns = dict[str, Sequence[Any]]


class Database(ABC):
    """Statements mark their parameters with `?`."""

    name: str
    """For messages, so without any password."""
    errors: type[Exception]
    arrival_type: str
    begin: str
    """Starts a transaction that writes."""
    locking = ""
    """Makes a `SELECT` wait for other writers, and hold them off."""
    among: str
    """Tests a column against a parameter that `listed` made."""

    @abstractmethod
    def connect(self) -> Any:
        """A connection that commits each statement, unless it is told to `begin`."""

    @abstractmethod
    def run(self, connection: Any, statement: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def listed(self, texts: list[str]) -> Any: ...

    @abstractmethod
    def insert(self, connection: Any, columns: Columns) -> None:
        """Add answers."""

    @abstractmethod
    def has_schema(self, connection: Any) -> bool:
        """Within a transaction, after which no other process can be creating the schema."""

    @abstractmethod
    def scrub(self, connection: Any) -> None:
        """Clear what deleted rows have left in the files."""


class SQLite(Database):
    errors = sqlite3.Error
    arrival_type = "INTEGER"  # Which makes it the row id.
    begin = "BEGIN IMMEDIATE"
    among = "IN (SELECT value FROM json_each(?))"

    def __init__(self, path: str | os.PathLike[str], create: bool) -> None:
        self.name, self._path = str(path), Path(path).expanduser().absolute()
        if not create and not self._path.is_file():
            raise InputError(f"There is no store at {path}.")
        try:
            with suppress(FileExistsError):  # Opening a file that SQLite has open would drop its locks.
                self._path.touch(0o600, exist_ok=False)
        except OSError as error:
            raise InputError(f"Cannot make the store {path}: {error.strerror}.") from error

    def connect(self) -> sqlite3.Connection:
        try:
            connection = sqlite3.connect(self._path, PATIENCE, isolation_level=None, check_same_thread=False)
            connection.execute("PRAGMA page_size=8192")  # Of a new file.
            _use_write_ahead_log(connection)
            # Index pages are written again and again, so fewer checkpoints mean far less writing.
            for setting in (
                "synchronous=FULL",
                "fullfsync=ON",
                "secure_delete=ON",
                "cache_size=-65536",
                "wal_autocheckpoint=8192",
            ):
                connection.execute(f"PRAGMA {setting}")
        except sqlite3.Error as error:
            if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CANTOPEN"):
                raise InputError(f"{self.name} is not a store that can be opened ({error}).") from error
            raise
        return connection

    def run(self, connection: sqlite3.Connection, statement: str, *parameters: Any) -> list[Row]:
        return connection.execute(statement, parameters).fetchall()

    def listed(self, texts: list[str]) -> str:
        return json.dumps(texts, ensure_ascii=False)

    def insert(self, connection: sqlite3.Connection, columns: Columns) -> None:
        # Many rows to a statement, since each execution must win the interpreter back from other threads.
        # `OR FAIL` spares a copy of each page for undoing the one statement; any failure undoes them all.
        into = f"INSERT OR FAIL INTO knowtrace_answers ({', '.join(columns)}) VALUES "
        marks = f"({','.join('?' * len(columns))})"
        values, left = chain.from_iterable(zip(*columns.values(), strict=True)), len(columns["arrival"])
        most = min(2048, connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(columns))
        while left:
            count = left if left <= 32 else min(1 << (left.bit_length() - 1), most)  # Few sizes to prepare.
            connection.execute(into + ",".join([marks] * count), list(islice(values, count * len(columns))))
            left -= count

    def has_schema(self, connection: sqlite3.Connection) -> bool:
        return bool(self.run(connection, "SELECT 1 FROM sqlite_master WHERE name = 'knowtrace_store'"))

    def scrub(self, connection: sqlite3.Connection) -> None:
        # `secure_delete` misses the copies that rows leave behind when they move between pages.
        connection.execute("VACUUM")
        [(busy, _, _)] = self.run(connection, "PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise StoreError(f"Another program is reading {self.name}, so it is not wiped yet. Erase again.")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait its turn for this one, when workers open a new file together."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class PostgreSQL(Database):
    arrival_type = "BIGINT"
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
    locking = " FOR UPDATE"
    among = "= ANY(?)"
    _SCHEMA_LOCK = 0x6B6E6F77

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise InputError(
                "A PostgreSQL store needs psycopg. Install knowtrace with its [serve] extra."
            ) from None
        try:
            settings = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # Whose message would quote the password.
            raise InputError(
                "The store's URL cannot be read. Write postgresql://user@host/database."
            ) from None
        self._settings: dict[str, Any] = {"connect_timeout": 10, "client_encoding": "utf8", **settings}
        self.name, self.errors = (
            f"the PostgreSQL database {settings.get('dbname', '')}".strip(),
            psycopg.Error,
        )

    def connect(self) -> Any:
        import psycopg

        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        # Every query has an index. A plan made for a new, small table would go on reading all of a large one.
        connection.execute("SET enable_seqscan = off; SET jit = off")
        # A worker that hangs while it writes must not hold the others up for good.
        for limit in ("lock_timeout", "idle_in_transaction_session_timeout"):
            self.run(connection, "SELECT set_config(?, ?, false)", limit, f"{PATIENCE}s")
        if self.run(connection, "SHOW synchronous_commit") == [("off",)]:
            connection.execute("SET synchronous_commit = on")
        return connection

    def run(self, connection: Any, statement: str, *parameters: Any) -> list[Row]:
        cursor = connection.execute(statement.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def listed(self, texts: list[str]) -> list[str]:
        return texts

    def insert(self, connection: Any, columns: Columns) -> None:
        statement = f"COPY knowtrace_answers ({', '.join(columns)}) FROM STDIN"
        with connection.cursor() as cursor, cursor.copy(statement) as copy:
            for row in zip(*columns.values(), strict=True):
                copy.write_row(row)

    def has_schema(self, connection: Any) -> bool:
        self.run(connection, "SELECT pg_advisory_xact_lock(?)", self._SCHEMA_LOCK)
        tables = "pg_tables WHERE tablename = 'knowtrace_store' AND schemaname = ANY(current_schemas(false))"
        return bool(self.run(connection, f"SELECT 1 FROM {tables}"))

    def scrub(self, connection: Any) -> None:
        connection.execute("VACUUM (INDEX_CLEANUP ON) knowtrace_answers")


def database_at(location: str | os.PathLike[str], create: bool = True) -> Database:
    """From `sqlite:///file`, `postgresql://...` or a file's path. A driver after a `+` is ignored."""
    url = re.match(r"(\w\w+)(?:\+\w+)?://(.*)", location, re.DOTALL) if isinstance(location, str) else None
    if url and url[1].lower() in ("postgresql", "postgres"):
        return PostgreSQL(f"postgresql://{url[2]}")
    if url and (url[1].lower() != "sqlite" or not url[2].startswith("/")):
        raise InputError(
            "A store is sqlite:///file.db (three slashes), postgresql://user@host/database, or a path."
        )
    path = url[2][1:] if url else location
    if not isinstance(path, str | os.PathLike) or str(path) in ("", ":memory:"):
        raise InputError(
            "A store needs a file, as in sqlite:///class.db. To keep answers in memory, give none."
        )
    return SQLite(path, create)

"""One source's rows on their way to being a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from knowtrace.data.cells import BadCell, ids
from knowtrace.data.formats.sheet import Columns, Sheet
from knowtrace.data.frames import as_text
from knowtrace.data.labels import Labels
from knowtrace.data.options import ReadOptions
from knowtrace.data.places import Places, Rows
from knowtrace.errors import InputError

Origins = dict[str, tuple[str, ...]]
"""For each column of ours, the sheet's columns that it is made of."""


@dataclass(eq=False)
class Draft:
    sheet: Sheet
    options: ReadOptions
    layout: str
    origins: Origins
    others: Columns
    """The sheet's other columns, as far as they were read."""
    columns: Columns = field(default_factory=dict)
    """Our columns."""
    rows: Rows | None = None
    """The sheet's row for each of ours, unless they are the same."""
    unpivoted: bool = False
    """Whether a row of ours is one cell of the sheet, under the column that `item` names."""
    item_prefix: str = ""
    """What was put before the columns' titles to tell them from another file's."""
    labels: dict[str, Labels] = field(default_factory=dict)
    rewritten: set[str] = field(default_factory=set)
    """Our columns that say something other than the sheet's own."""
    left_out: list[tuple[str, Places]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter((self.columns or self.others).values()), ()))

    @property
    def places(self) -> Places:
        return self.sheet.places if self.rows is None else self.sheet.places.take(self.rows)

    @cached_property
    def stem(self) -> str:
        return Path(self.sheet.file.removesuffix(".gz")).stem

    @cached_property
    def endings(self) -> list[str]:
        """The sheet's name with none of its folders, then with the nearest, and so on."""
        parts = Path(self.sheet.file).absolute().parts if self.sheet.file else ()
        within = self.sheet.name.removeprefix(self.sheet.file)
        return [Path(*parts[-count:]).as_posix() + within for count in range(1, len(parts) + 1)]

    def full_names(self, item: str) -> list[str]:
        """What an item is called after its file, in logs of several files. The most exact comes first."""
        return [f"{name}: {item}" for name in (*reversed(self.endings), self.stem)]

    def note(self, text: str) -> None:
        self.sheet.notes.append(f"{self.sheet.name}: {text}")

    def put(self, role: str, column: pl.Series) -> None:
        self.columns[role] = column
        self.rewritten.add(role)
        self.labels.pop(role, None)

    def clean_ids(self, role: str) -> None:
        with self.blaming(role):
            self.columns[role], labels = ids(self.columns[role], several=role == "skill")
        if labels is not None:
            self.labels[role] = labels

    def take(self, rows: Rows) -> None:
        picked = pl.Series(rows, dtype=pl.UInt32)
        for columns in (self.columns, self.others):
            for name, column in columns.items():
                columns[name] = column.gather(picked)
        self.rows = rows if self.rows is None else self.rows[rows]
        self.labels.clear()

    def leave_out(self, marked: pl.Series, reason: str) -> None:
        if marked.any():
            mask = marked.fill_null(False).to_numpy()
            rows = np.flatnonzero(mask)
            self.left_out.append(
                (reason, self.sheet.places.take(rows if self.rows is None else self.rows[rows]))
            )
            self.take(np.flatnonzero(~mask))

    @contextmanager
    def blaming(self, role: str) -> Iterator[None]:
        """Turn a bad cell of one of our columns into a message with its place and its text."""
        try:
            yield
        except BadCell as bad:
            column = " + ".join(self.origins.get(role, (role,)))
            if self.unpivoted and role == "correct":
                column = self.columns["item"][bad.row]
            text = as_text(self.columns[role].slice(bad.row, 1))[0]
            cell = "the cell" if text is None else repr(text[:60])
            raise InputError(f"{self.places.of(bad.row)}, column {column!r}: {cell} {bad.problem}.") from None

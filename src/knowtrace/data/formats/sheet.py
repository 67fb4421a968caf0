"""What every kind of source is opened as."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import polars as pl

from knowtrace.data.headers import distinct_names, key
from knowtrace.data.options import ReadOptions
from knowtrace.data.places import Places
from knowtrace.errors import InputError

MAX_COLUMNS = 50_000

Kind: TypeAlias = Literal["label", "score", "number", "other"]
"""What a column is expected to hold, so that a big file can be stored compactly as it is read."""
Columns: TypeAlias = dict[str, pl.Series]


@dataclass(eq=False)
class Sheet:
    titles: list[str]
    """The header as it stands, trimmed. Titles may be blank or repeated; `header` has neither."""
    read: Callable[[Mapping[str, Kind]], Columns]
    """Read some columns of `header`. This may add to `notes` and correct `places`."""
    places: Places
    file: str = ""
    """The file's path as it was given. A frame has none."""
    typed: bool = False
    """Whether the columns have types of their own, as a frame's do, rather than being text."""
    layout: str | None = None
    """The layout, where the kind of file settles it."""
    numbered_learners: bool = False
    """Whether learners have no ids but their position in this file."""
    row_names: Callable[[], pl.Series] | None = None
    """Gives a pandas frame's index, where that is more than the rows' numbers."""
    notes: list[str] = field(default_factory=list)
    advice: str = ""
    """What to add to a message that the header makes no sense."""

    def __post_init__(self) -> None:
        if len(self.titles) > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {len(self.titles):,} columns, and the limit is {MAX_COLUMNS:,}."
            )

    @property
    def name(self) -> str:
        return self.places.source

    @cached_property
    def header(self) -> list[str]:
        return distinct_names(self.titles)

    @cached_property
    def by_key(self) -> dict[str, list[str]]:
        """The columns under each title's `key`."""
        found: dict[str, list[str]] = {}
        for title, name in zip(self.titles, self.header, strict=True):
            found.setdefault(key(title), []).append(name)
        return found


def sheet_of(titles: list[str], columns: Sequence[pl.Series], places: Places) -> Sheet:
    """A sheet of columns that are already in memory."""
    by_name = dict(zip(distinct_names(titles), columns, strict=True))
    return Sheet(titles, lambda kinds: {name: by_name[name] for name in kinds}, places)


def named_keys(options: ReadOptions) -> set[str]:
    """The keys of the column names that the user gave, which help to tell the header from a title."""
    names = (options.get(role) for role in ("learner", "skill", "correct", "item", "time", "order"))
    return {key(name) for name in names if isinstance(name, str)} - {""}


@contextmanager
def refusing(name: str, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a damaged source into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *errors) as error:  # type: ignore[misc]
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(f"Cannot read {name} as {kind}: {cause}.") from error

"""A log of answers: validated rows, and the integer arrays that models read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.frames import as_text, pandas_values, to_pandas
from knowtrace.data.labels import SKILL_JOINER, Labels, in_one_spelling, positions
from knowtrace.data.places import Places
from knowtrace.outcomes import QUESTION, RIGHT

if TYPE_CHECKING:
    import pandas as pd

ID_COLUMNS = ("learner", "skill", "item", "item_group", "id")
COLUMNS = ("learner", "skill", "correct", "item", "item_group", "id", "time", "order")

NAME_JOINER = "\x1f"

Table: TypeAlias = Union[pl.DataFrame, "pd.DataFrame"]


@dataclass(frozen=True)
class Reading:
    """What the reader made of its input."""

    source: str = "the table"
    files: tuple[str, ...] = field(default=(), repr=False)
    layout: str = "long"
    columns: dict[str, str] = field(default_factory=dict)
    """The input's column for each of ours."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many input rows are not in the log, by reason."""
    notes: tuple[str, ...] = ()
    numbered_learners: bool = False
    """Whether learners are only numbered by their place, so that another file's learner 1 is someone else."""
    left_out_at: tuple[tuple[str, Places], ...] = field(default=(), repr=False, compare=False)
    """Each reason, and where in a file the rows left out for it are."""
    places: tuple[tuple[int, Places], ...] = field(default=(), repr=False, compare=False)
    """For each file, how many rows of the log it gave, and where they are in it."""


@dataclass(frozen=True, eq=False)
class SkillTags:
    """The skills of each row. Rows with the same skills share a set.

    Set `s` holds the skills `members[offsets[s]:offsets[s + 1]]`, as ascending positions in `names`.
    """

    sets: Labels
    offsets: NDArray[np.int64]
    members: NDArray[np.int32]
    names: pl.Series

    @staticmethod
    def of(sets: Labels) -> "SkillTags":
        """Split each distinct cell of the skill column once."""
        if SKILL_JOINER not in " ".join(sets.names.to_list()):
            count = len(sets.names)
            return SkillTags(sets, np.arange(count + 1), np.arange(count, dtype=np.int32), sets.names)
        parts = in_one_spelling(sets.names).str.split(SKILL_JOINER)
        members = parts.explode().drop_nulls()
        names = members.unique().sort()
        offsets = np.append(0, np.cumsum(parts.list.len().to_numpy(), dtype=np.int64))
        return SkillTags(sets, offsets, positions(members, names), names)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Answers in input order. Make one with `read_log`.

    `frame` has `learner` (never null), `skill` (null for none) and `correct` (Int8: 1, 0, -1 for a
    study event, null for a question), then any of `item`, `item_group`, `id`, `time`, `order`, and
    the input's other columns. An id column may be text, categories or integers: `labels` evens that out.
    """

    frame: pl.DataFrame
    reading: Reading = field(default_factory=Reading)
    pandas_index: Any = None
    """The index that results get, if the input was a pandas frame."""
    given: Any = None
    """The caller's own frame, if it gave one, with these rows and with our columns among its own."""
    full_names: pl.Series | None = None
    """For each row from a gradebook's file, its item's `Draft.full_names`, joined by `NAME_JOINER`."""
    _labels: dict[str, Labels] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.frame.height

    def __repr__(self) -> str:
        return f"<Log of {len(self):,} rows from {self.reading.source}: {', '.join(self.frame.columns)}>"

    def knowing(self, labels: dict[str, Labels]) -> "Log":
        """This log, spared from encoding again the columns that its maker has encoded."""
        self._labels.update(labels)
        return self

    def has(self, column: str) -> bool:
        """Whether the column is there, with something in it."""
        return column in self.frame.columns and self.frame[column].null_count() < len(self)

    def column_from(self, name: str) -> str:
        """What the log calls a column of its input, which the reader may have taken for one of ours."""
        ours = (role for role, origin in self.reading.columns.items() if origin == name)
        return name if name in self.frame.columns else next(ours, name)

    def labels(self, column: str) -> Labels:
        """A column as ids. One that is missing is blank throughout."""
        if column not in self._labels:
            cells = self.frame[column] if self.has(column) else pl.Series(dtype=pl.UInt8).clear(len(self))
            plain = cells.dtype.is_integer() or cells.dtype in (pl.Categorical, pl.Enum)
            self._labels[column] = Labels.of(cells if plain else as_text(cells))
        return self._labels[column]

    def with_items_as_in(self, known: pl.Series | None) -> "Log":
        """With each gradebook's items named after their file, where a model knows them so.

        `Q1` is `week1: Q1` only when read beside another quiz, and a model must find it either way.
        """
        if self.full_names is None or known is None:
            return self
        names = Labels.of(self.full_names)
        choices = names.names.str.split(NAME_JOINER)
        found = choices.list.filter(pl.element().is_in(known.implode())).list.first()
        if not found.count():
            return self
        items = names.spread(found).fill_null(as_text(self.frame["item"]))
        return replace(self, frame=self.frame.with_columns(item=items))

    @cached_property
    def tags(self) -> SkillTags:
        return SkillTags.of(self.labels("skill"))

    @cached_property
    def outcomes(self) -> NDArray[np.int8]:
        """`RIGHT`, `WRONG`, `STUDY` or `QUESTION` for each row."""
        correct = self.frame["correct"]
        return (correct.fill_null(QUESTION) if correct.has_nulls() else correct).to_numpy(writable=True)

    @property
    def answered(self) -> NDArray[np.bool_]:
        """The rows that can be scored: neither questions nor study events."""
        return self.outcomes.view(np.uint8) <= RIGHT  # As a byte, a study event is 255.

    @cached_property
    def seconds(self) -> NDArray[np.float64] | None:
        """Real time, NaN where a row has none; None if the log has no times."""
        return in_seconds(self.frame["time"]).to_numpy(writable=True) if self.has("time") else None

    @cached_property
    def ranks(self) -> NDArray[np.float64] | None:
        """What a learner's rows go by, with ties in input order; None if that is input order alone."""
        if self.has("order"):
            order = self.frame["order"]
            ranks = order.cast(pl.Float64)
            if ranks.abs().max() >= 2**53:  # type: ignore[operator]
                ranks = order.rank("dense").cast(pl.Float64)  # Neighbours would round to one float.
            return ranks.fill_null(np.inf).to_numpy(writable=True)
        if self.seconds is None or not np.isnan(self.seconds).any():
            return self.seconds
        return np.nan_to_num(self.seconds, nan=np.inf)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> "Log":
        """The rows that a mask or a list of positions picks."""
        frame = _picked(self.frame, rows)
        names = None if self.full_names is None else _picked(self.full_names.to_frame(), rows).to_series()
        if self.pandas_index is not None:
            given = None if self.given is None else self.given.iloc[rows]
            return Log(frame, self.reading, self.pandas_index[rows], given, names)
        return Log(
            frame, self.reading, None, None if self.given is None else _picked(self.given, rows), names
        )

    def can_follow(self, history: "Log") -> bool:
        """Whether an id is one learner in both. One file's first learner is not another's."""
        numbered = self.reading.numbered_learners or history.reading.numbered_learners
        return not numbered or self.reading is history.reading

    def after(self, history: "Log") -> "Log":
        """`history`'s rows and then these, with all of a learner's history coming first."""
        parts = [history, self]
        names = dict.fromkeys(name for part in parts for name in part.frame.columns if name != "order")
        columns = [stacked(name, [part.frame for part in parts]) for name in names]
        if any(part.ranks is not None for part in parts):
            places = [part.places for part in parts]
            columns.append(pl.Series("order", np.concatenate([places[0], places[1] + len(history)])))
        full_names = end_to_end([(part.full_names, len(part)) for part in parts])
        return Log(pl.DataFrame(columns), self.reading, full_names=full_names)

    @property
    def places(self) -> NDArray[np.int64]:
        """Each row's place in the log's order, from 0."""
        places = np.arange(len(self))
        if self.ranks is not None:
            places[np.argsort(self.ranks, kind="stable")] = places.copy()
        return places

    def with_results(self, results: dict[str, NDArray[Any] | pl.Series]) -> Table:
        """These rows with a result column or more beside them, in the caller's kind of table."""
        if self.pandas_index is None:
            return pl.DataFrame({**self._with_text().to_dict(), **results})
        import pandas as pd

        rows = to_pandas(self.frame, self.pandas_index) if self.given is None else self.given
        added = {k: pandas_values(v) if isinstance(v, pl.Series) else v for k, v in results.items()}
        if replaced := [name for name in added if name in rows.columns]:
            rows = rows.drop(columns=replaced)
        return pd.concat([rows, pd.DataFrame(added, index=rows.index, copy=False)], axis=1)

    def _with_text(self) -> pl.DataFrame:
        """The rows, with text in place of categories."""
        rows: pl.DataFrame = self.frame if self.given is None else self.given
        texts = {c.name: pl.nth(n).cast(pl.String) for n, c in enumerate(rows) if c.dtype == pl.Categorical}
        if self.given is None:
            texts |= {name: ids.spreading(ids.names) for name, ids in self._labels.items() if name in texts}
        return rows.with_columns(text.alias(name) for name, text in texts.items()) if texts else rows


def stacked(name: str, frames: list[pl.DataFrame]) -> pl.Series:
    """One column of several logs' frames, in a type that holds them all. Null where a frame lacks it."""
    columns = [frame.get_column(name, default=pl.Series(name).clear(frame.height)) for frame in frames]
    filled = {n: column for n, column in enumerate(columns) if column.null_count() < len(column)}
    types = {column.dtype for column in filled.values()}
    if len(types) > 1 and name == "time":
        filled = {n: in_seconds(column) for n, column in filled.items()}
    elif len(types) > 1 and (name in ID_COLUMNS or not all(t.is_numeric() or t == pl.Boolean for t in types)):
        filled = {
            n: column if column.dtype == pl.Categorical() else as_text(column) for n, column in filled.items()
        }
        filled = {
            n: column.cast(pl.Categorical if name in ID_COLUMNS else pl.String)
            for n, column in filled.items()
        }
    empty = next(iter(filled.values()), columns[0] if columns[0].dtype != pl.Null else columns[-1])
    pieces = (filled[n] if n in filled else empty.clear(len(column)) for n, column in enumerate(columns))
    return pl.concat([piece.to_frame() for piece in pieces], how="vertical_relaxed").to_series()


def end_to_end(parts: list[tuple[pl.Series | None, int]]) -> pl.Series | None:
    """Columns of categories as one, given each with its length. Null where one is missing, unless all are."""
    if all(column is None for column, _ in parts):
        return None
    blank = pl.Series(dtype=pl.Categorical)
    return pl.concat([blank.clear(rows) if column is None else column for column, rows in parts])


def in_seconds(time: pl.Series) -> pl.Series:
    return time.dt.epoch("us") / 1e6 if time.dtype.is_temporal() else time.cast(pl.Float64)


def _picked(frame: pl.DataFrame, rows: NDArray[np.bool_] | NDArray[np.integer]) -> pl.DataFrame:
    return frame.filter(rows) if rows.dtype == bool else frame[rows]

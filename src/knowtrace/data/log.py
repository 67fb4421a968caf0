"""A log of answers: validated rows, and the integer arrays that models read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import Labels, positions

if TYPE_CHECKING:
    import pandas as pd

WRONG, RIGHT, STUDY, QUESTION = 0, 1, -1, 2
SKILL_JOINER = "~~"

Table: TypeAlias = "pl.DataFrame | pd.DataFrame"


@dataclass(frozen=True)
class Reading:
    """What the reader made of its input."""

    source: str = "the table"
    layout: str = "long"
    columns: dict[str, str] = field(default_factory=dict)
    """The input's column for each of ours."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many input rows are not in the log, by reason."""
    notes: tuple[str, ...] = ()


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
        parts = sets.names.str.split(SKILL_JOINER).list.unique().list.sort()
        members = parts.explode().drop_nulls()
        names = members.unique().sort()
        offsets = np.append(0, np.cumsum(parts.list.len().to_numpy(), dtype=np.int64))
        return SkillTags(sets, offsets, positions(members, names), names)


@dataclass(frozen=True, eq=False)
class Log:
    """Answers in input order. Make one with `read_log`.

    `frame` has `learner` (never null), `skill` (null for none) and `correct` (Int8: 1, 0, -1 for a
    study event, null for a question), then any of `item`, `item_group`, `id`, `time`, `order`, and
    the input's other columns.
    """

    frame: pl.DataFrame
    reading: Reading = field(default_factory=Reading)
    pandas_index: Any = None
    """The index that results get, if the input was a pandas frame."""
    _labels: dict[str, Labels] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.frame.height

    def has(self, column: str) -> bool:
        """Whether the column is there, with something in it."""
        return column in self.frame.columns and self.frame[column].null_count() < len(self)

    def labels(self, column: str) -> Labels:
        """A column as ids. One that is missing is blank throughout."""
        if column not in self._labels:
            blank = pl.Series(dtype=pl.UInt8).clear(0 if self.has(column) else len(self))
            self._labels[column] = Labels.of(self.frame[column] if self.has(column) else blank)
        return self._labels[column]

    @cached_property
    def tags(self) -> SkillTags:
        return SkillTags.of(self.labels("skill"))

    @cached_property
    def outcomes(self) -> NDArray[np.int8]:
        """`RIGHT`, `WRONG`, `STUDY` or `QUESTION` for each row."""
        return self.frame["correct"].fill_null(QUESTION).to_numpy(writable=True)

    @cached_property
    def seconds(self) -> NDArray[np.float64] | None:
        """Real time, NaN where a row has none; None if the log has no times."""
        if not self.has("time"):
            return None
        time = self.frame["time"]
        if time.dtype.is_temporal():
            time = time.dt.epoch("us") / 1e6
        return time.cast(pl.Float64).to_numpy(writable=True)

    @cached_property
    def ranks(self) -> NDArray[np.float64] | None:
        """What a learner's rows go by, with ties in input order; None if that is input order alone."""
        if self.has("order"):
            return self.frame["order"].cast(pl.Float64).fill_null(np.inf).to_numpy(writable=True)
        return None if self.seconds is None else np.nan_to_num(self.seconds, nan=np.inf)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> "Log":
        """The rows that a mask or a list of positions picks."""
        frame = self.frame.filter(rows) if rows.dtype == bool else self.frame[rows]
        return Log(frame, self.reading, None if self.pandas_index is None else self.pandas_index[rows])

    def after(self, history: "Log") -> "Log":
        """`history`'s rows and then these, with all of a learner's history coming first."""
        raise NotImplementedError

    def with_results(self, results: dict[str, NDArray[Any] | pl.Series]) -> Table:
        """These rows with a result column or more beside them, in the caller's kind of table."""
        return self.frame.with_columns(**results)

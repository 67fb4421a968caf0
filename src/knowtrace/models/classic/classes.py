"""BKT's parameters for classes of rows within a skill: an item's, a cohort's, a learner's own."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK, positions
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, PRIOR, SLIP
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models.classic.limits import PARAMETER_NAMES
from knowtrace.models.tabular import NOTHING, OUTCOME, Ids, previous
from knowtrace.outcomes import RIGHT, WRONG

FIRST_ANSWER = "first answer"
FIRST_ANSWERS = pl.Series(["wrong", "right"])

TIED = {
    "prior_by": (PRIOR,),
    "learn_by": (LEARN, FORGET),
    "learn_by_pair": (LEARN, FORGET),
    "guess_slip_by": (GUESS, SLIP),
    "per_learner": (PRIOR, LEARN, GUESS, SLIP, FORGET),
}
"""The parameters that each option gives to classes."""


@dataclass(frozen=True)
class Tie:
    """An option of `TIED`, and the column whose values are its classes."""

    option: str
    column: str

    @property
    def paired(self) -> bool:
        return self.option == "learn_by_pair"

    @property
    def by_first_answer(self) -> bool:
        return self.column == FIRST_ANSWER

    def keys(self, ids: Ids, count: int) -> NDArray[np.int64]:
        """A number for each row's class, or `BLANK` if it has none. The column has `count` names."""
        if self.by_first_answer:
            answered = (ids[OUTCOME] == RIGHT) | (ids[OUTCOME] == WRONG)
            own = np.where(answered & (ids[previous("skill")] == NOTHING), ids[OUTCOME], BLANK)
        else:
            own = ids[self.column]
        earlier = ids[previous(self.column)] if self.paired else np.int32(NOTHING)
        blank = (ids["skill"] == BLANK) | (own == BLANK) | (earlier == BLANK)
        return np.where(blank, BLANK, self.key(ids["skill"], own, earlier, count))

    def key(self, skills: Codes, own: Codes, earlier: Codes | np.int32, count: int) -> NDArray[np.int64]:
        keys = skills.astype(np.int64) * count + own
        if self.paired:
            keys *= count - NOTHING
            keys += earlier - NOTHING
        return keys

    def parts(self, keys: NDArray[np.integer], count: int) -> tuple[NDArray[np.int64], ...]:
        """The inverse of `key`."""
        keys, earlier = np.divmod(keys, count - NOTHING if self.paired else 1)
        return *np.divmod(keys, count), earlier + NOTHING


class Lookup:
    """Finds each row's class in a table of `skill`, `class`, `previous` for pairs, and parameters."""

    def __init__(self, tie: Tie, table: pl.DataFrame, skills: pl.Series, names: pl.Series) -> None:
        self.tie, self._count = tie, len(names)
        earlier = np.full(table.height, NOTHING, np.int32)
        if tie.paired:
            given = table["previous"].is_not_null().to_numpy()
            earlier[given] = positions(table["previous"], names)[given]
        own = positions(table["class"], names)
        keys = tie.key(positions(table["skill"], skills), own, earlier, self._count)
        order = np.argsort(keys)
        self._keys = np.append(keys[order], np.iinfo(np.int64).max)
        self._columns = {
            index: np.append(table[name].to_numpy()[order], np.nan)
            for index, name in enumerate(PARAMETER_NAMES)
            if name in table.columns
        }

    def rows(self, ids: Ids) -> NDArray[np.int64]:
        """`BLANK` where the class was never seen."""
        keys = self.tie.keys(ids, self._count)
        found = self._keys.searchsorted(keys)
        return np.where(self._keys[found] == keys, found, BLANK)

    def overlay(self, ids: Ids, parameters: tuple[int, ...], values: list[Floats]) -> list[Floats]:
        """The skills' `values` of these parameters, with a class's own wherever there is one."""
        if not any(parameter in self._columns for parameter in parameters):
            return values
        rows = self.rows(ids)
        return [
            np.where(rows == BLANK, column, self._columns[parameter][rows])
            if parameter in self._columns
            else column
            for parameter, column in zip(parameters, values, strict=True)
        ]

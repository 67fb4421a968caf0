"""A column of ids as small integers."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

BLANK = -1


@dataclass(frozen=True, eq=False)
class Labels:
    """`names[codes[row]]` is a row's id as text, and `BLANK` the code of a row that has none.

    Names are sorted and all in use, so the codes do not depend on the order of the rows.
    """

    codes: NDArray[np.int32]
    names: pl.Series

    @staticmethod
    def of(column: pl.Series) -> "Labels":
        """Encode a column of text, whole numbers or categories."""
        distinct = column.unique().drop_nulls()
        text = distinct.cast(pl.String)
        by_name = text.arg_sort()
        names = text.gather(by_name)
        if distinct.is_empty():
            return Labels(np.full(len(column), BLANK, np.int32), names)
        if column.dtype.is_integer() or isinstance(column.dtype, pl.Categorical | pl.Enum):
            numbers = distinct.to_physical().gather(by_name).to_numpy()
            if numbers.min() >= 0 and (blank := int(numbers.max()) + 1) <= 8 * len(column) + 1_000_000:
                lookup = np.full(blank + 1, BLANK, np.int32)
                lookup[numbers] = np.arange(len(numbers))
                return Labels(lookup[column.to_physical().fill_null(blank).to_numpy()], names)
        return Labels(positions(column.cast(pl.String), names), names)

    def recoded(self, known: pl.Series) -> NDArray[np.int32]:
        """Each row's position in `known`, or `BLANK` if its id is not there."""
        return np.append(positions(self.names, known), np.int32(BLANK))[self.codes]


def positions(names: pl.Series, known: pl.Series) -> NDArray[np.int32]:
    """Where each of `names` stands among the distinct names `known`, or `BLANK`."""
    found = names.cast(pl.Enum(known), strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(BLANK).to_numpy(writable=True)

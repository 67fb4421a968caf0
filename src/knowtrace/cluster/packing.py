"""Columns made small for the way between workers.

Most logs keep a learner's rows together, so a share's ids come in runs, and its lines count up. polars would
encode every row's category on one side and decode it on the other.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

# With shorter runs on average, packing saves less than it costs.
_SHORTEST = 4


@dataclass(frozen=True, eq=False)
class Runs:
    """A value for each run of equal ones, and how long the run is."""

    values: pl.Series
    lengths: NDArray[np.int32]


Packed = pl.Series | Runs


def packed(column: pl.Series) -> Packed:
    """As runs, if it has categories or whole numbers that come in long ones."""
    if len(column) < _SHORTEST or not (column.dtype == pl.Categorical or column.dtype.is_integer()):
        return column
    codes = column.to_physical()
    changes = codes.tail(-1).ne_missing(codes.head(-1))
    if changes.sum() * _SHORTEST >= len(column):
        return column
    starts = np.append(0, changes.arg_true().to_numpy() + 1)
    return Runs(column[starts], np.diff(starts, append=len(column)).astype(np.int32))


def unpacked(column: Packed) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    runs = np.arange(len(column.values), dtype=np.uint32).repeat(column.lengths)
    return column.values.gather(pl.Series(runs))

"""A column of ids as small integers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

BLANK = -1
SKILL_JOINER = "~~"

SLICE = 1 << 18
"""How many rows to work on at once, so that temporary arrays stay in the cache."""
_FEW = 1500  # Python is through with fewer names than this before polars has woken its threads.
_WIDE = (pl.Int128, pl.UInt128)  # Too wide for numpy.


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
        if column.null_count() == len(column):
            return Labels(np.full(len(column), BLANK, np.int32), pl.Series(dtype=pl.String))
        if column.dtype.is_integer():
            return _of_numbers(column, lambda distinct: distinct)
        if column.dtype not in (pl.Categorical, pl.Enum):
            column = categorical(column.cast(pl.String))
        return _of_numbers(column.to_physical(), lambda distinct: distinct.cat.to(column.dtype))

    def renamed(self, names: pl.Series) -> "Labels":
        """With a new name for each old one. Names that become the same merge, and null is blank."""
        merged = Labels.of(names)
        return Labels(np.append(merged.codes, np.int32(BLANK))[self.codes], merged.names)

    def spread(self, values: pl.Series) -> pl.Series:
        """Each row's value, given one for each name. A blank row gets null."""
        return pl.select(self.spreading(values)).to_series()

    def spreading(self, values: pl.Series) -> pl.Expr:
        """`spread`, for polars to do beside other columns. Rows share the bytes of a text."""
        # A blank counts from the end, which takes a copy of the codes.
        codes = pl.Series(self.codes if self.codes.min(initial=0) == BLANK else self.codes.view(np.uint32))
        # From more than one chunk, polars would copy each row's bytes.
        return pl.lit(values.extend_constant(None, 1).rechunk()).gather(codes)

    def counts(self, rows: NDArray[np.bool_] | None = None) -> NDArray[np.int64]:
        """How many rows each name has, of those that a mask picks."""
        counts = np.zeros(len(self.names) + 1, np.int64)
        step = max(SLICE, len(counts))  # bincount makes a wide copy of all that it is given.
        for start in range(0, len(self.codes), step):
            codes = self.codes[start : start + step]
            codes = codes if rows is None else codes[rows[start : start + step]]
            counts += np.bincount(codes + 1, minlength=len(counts))
        return counts[1:]

    def first_row(self, picked: pl.Series) -> int:
        """The first row with a name that is marked true in `picked`."""
        return int(np.append(picked.fill_null(False).to_numpy(), False)[self.codes].argmax())

    def recoded(self, known: pl.Series) -> NDArray[np.int32]:
        """Each row's position in `known`, or `BLANK` if its id is not there."""
        return np.append(positions(self.names, known), np.int32(BLANK))[self.codes]


def positions(names: pl.Series, known: pl.Series) -> NDArray[np.int32]:
    """Where each of `names` stands among the distinct names `known`, or `BLANK`."""
    if len(names) + len(known) < _FEW and names.dtype == known.dtype:
        places = {name: place for place, name in enumerate(known.to_list())}
        return np.array([places.get(name, BLANK) for name in names.to_list()], np.int32)
    if names.equals(known):
        return np.arange(len(names), dtype=np.int32)
    found = names.cast(pl.Enum(known), strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(BLANK).to_numpy(writable=True)


def in_one_spelling(cells: pl.Series) -> pl.Series:
    """Each cell's skills in order, and once each. polars takes thirty times as long to sort short lists."""
    several = cells.str.contains(SKILL_JOINER, literal=True).arg_true()
    spelt = [SKILL_JOINER.join(sorted(set(cell.split(SKILL_JOINER)))) for cell in cells[several].to_list()]
    return cells.clone().scatter(several, spelt) if spelt else cells


def categorical(text: pl.Series) -> pl.Series:
    """Text as categories. Logs have long runs of one id, and only the first of a run need be hashed."""
    if len(text) < 2000 or text.has_nulls() or (text.slice(1, 500) != text.slice(0, 500)).sum() > 100:
        return text.cast(pl.Categorical)
    starts = np.append(0, np.flatnonzero((text.slice(1) != text.slice(0, len(text) - 1)).to_numpy()) + 1)
    runs = np.repeat(np.arange(len(starts), dtype=np.uint32), np.diff(starts, append=len(text)))
    return text[starts].cast(pl.Categorical)[pl.Series(runs)]


def _of_numbers(column: pl.Series, named: Callable[[pl.Series], pl.Series]) -> Labels:
    """Encode through a table with a slot for each number, which is much quicker than hashing."""
    low, high = cast(int, column.min()), cast(int, column.max())
    if high - low <= 8 * len(column) + 10_000 and max(-low, high) < 2**62 and column.dtype not in _WIDE:
        low = 0 if 0 < low < 10_000 else low  # Saves a subtraction for each row.
        seen = np.zeros(high - low + 2, bool)
        for _, piece in _slots(column, low, high):
            seen[piece] = True
        used = np.flatnonzero(seen[:-1])
        distinct = pl.Series(used + low).cast(column.dtype)
    else:
        distinct = column.unique().drop_nulls().sort()
        column = distinct.search_sorted(column).cast(pl.Int64).set(column.is_null(), None)
        low, high, used = 0, len(distinct), np.arange(len(distinct))
    names = named(distinct).cast(pl.String)
    by_name, names = _sorted(names)
    lookup = np.full(high - low + 2, BLANK, np.int32)
    lookup[used[by_name]] = np.arange(len(used))
    codes = np.empty(len(column), np.int32)
    for start, piece in _slots(column, low, high):
        lookup.take(piece, out=codes[start : start + SLICE], mode="wrap")
    return Labels(codes, names)


def _sorted(names: pl.Series) -> tuple[NDArray[np.integer], pl.Series]:
    """The positions that sort some names, and the names in that order."""
    if len(names) >= _FEW:
        by_name = names.arg_sort()
        return by_name.to_numpy(), names[by_name]
    texts = names.to_list()
    order = sorted(range(len(texts)), key=texts.__getitem__)
    return np.array(order, np.intp), pl.Series(names.name, [texts[place] for place in order], pl.String)


def _slots(numbers: pl.Series, low: int, high: int) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """The numbers counted from `low`, with null one past `high`, in slices that stay in the cache."""
    for start in range(0, len(numbers), SLICE):
        piece = numbers.slice(start, SLICE)
        values = (piece.cast(pl.Int64).fill_null(high + 1) if piece.has_nulls() else piece).to_numpy()
        slots = values.astype(np.intp, copy=False)
        yield start, slots - low if low else slots

"""Columns between pandas, polars and plain text, with or without pyarrow."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import SKILL_JOINER

if TYPE_CHECKING:
    import pandas as pd


def is_pandas(table: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame)


def from_pandas(column: "pd.Series", categories: bool = False) -> pl.Series:
    """A pandas column, with every kind of missing value as null. With `categories`, text may be encoded."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iubfMm":
        values = column.to_numpy()
        if dtype.kind in "Mm" and np.datetime_data(dtype)[0] == "s":
            values = values.astype(f"{dtype.kind}8[ms]")
        return pl.Series(values, nan_to_null=True)
    if dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy())
        names = from_pandas(column.cat.categories.to_series())
        return _spread(names, codes.set(codes < 0, None), categories)
    if getattr(dtype, "tz", None) is not None:
        return from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    if dtype.kind in "iubf" and hasattr(dtype, "numpy_dtype"):
        filled = pl.Series(column.to_numpy(dtype.numpy_dtype, na_value=0), nan_to_null=True)
        return filled.scatter(np.flatnonzero(column.isna()), None)
    cells = np.asarray(column.array, dtype=object)
    # Equal texts are mostly one object, and telling objects apart by address is far quicker than by text.
    addresses = np.frombuffer(cells.tobytes(), np.intp)
    if len(set(addresses[:256].tolist())) > 200:
        return _from_objects(cells)
    runs = np.flatnonzero(np.diff(addresses, prepend=0))
    positions, distinct = sys.modules["pandas"].factorize(addresses[runs], size_hint=1024)
    example = np.empty(len(distinct), np.intp)
    example[positions] = runs
    positions = np.repeat(positions.astype(np.uint32), np.diff(runs, append=len(cells)))
    return _spread(_from_objects(cells[example]), pl.Series(positions), categories)


def _spread(names: pl.Series, positions: pl.Series, categories: bool) -> pl.Series:
    names = names.cast(pl.Categorical) if categories and names.dtype == pl.String else names
    return names.gather(positions) if positions.has_nulls() else names[positions]


def _from_objects(cells: NDArray[np.object_]) -> pl.Series:
    pandas = sys.modules["pandas"]
    if pandas.api.types.infer_dtype(cells, skipna=False) == "string":
        with suppress(UnicodeError, TypeError):
            return pl.Series(cells.tolist(), dtype=pl.String)
    return text_column(np.where(pandas.isna(cells), None, cells).tolist())  # type: ignore[call-overload]


def text_column(cells: list[Any]) -> pl.Series:
    """Python values of any types as a column of text."""
    if set(map(type, cells)) <= {str, type(None)}:
        with suppress(UnicodeError, TypeError):
            return pl.Series(cells, dtype=pl.String)
    return pl.Series([None if cell is None else cell_text(cell) for cell in cells], dtype=pl.String)


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as `cell_text` would spell it."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return text_column(column.to_list()).alias(column.name)
    return column.cast(pl.String)


def cell_text(cell: object) -> str:
    """A value as a file would spell it: 7.0 as 7, and a list of skills joined."""
    if isinstance(cell, list | tuple | set | np.ndarray):
        return SKILL_JOINER.join(cell_text(part) for part in cell if part is not None)
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return (
        (str(cell).lower() if isinstance(cell, bool) else str(cell))
        .encode(errors="backslashreplace")
        .decode()
    )


def pandas_values(column: pl.Series) -> Any:
    """A column as an array that pandas takes."""
    import pandas as pd

    if isinstance(column.dtype, pl.Enum):
        names = pd.Series([*column.dtype.categories, None], dtype=_text_type()).array
        return names.take(column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy())
    if column.dtype in (pl.String, pl.Categorical):
        if column.null_count() == len(column):
            return pd.Series([None], dtype=_text_type()).array.take(np.zeros(len(column), np.intp))
        return pd.Series(column.cast(pl.String).to_numpy(), dtype=_text_type()).array
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        masked = pd.arrays.BooleanArray if column.dtype == pl.Boolean else pd.arrays.IntegerArray
        filled = column.fill_null(strategy="zero").to_numpy(writable=True)
        return masked(filled, column.is_null().to_numpy(writable=True))
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(column.dtype.time_zone).array
    return column.to_numpy(writable=True)


def _text_type() -> str:
    return "str" if int(sys.modules["pandas"].__version__.split(".")[0]) >= 3 else "object"


def to_pandas(frame: pl.DataFrame, index: Any = None) -> "pd.DataFrame":
    """A polars frame as a pandas one. Unlike polars' own method, this needs no pyarrow."""
    import pandas as pd

    return pd.DataFrame({column.name: pandas_values(column) for column in frame}, index=index, copy=False)

"""Columns between pandas and polars, with or without pyarrow."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

if TYPE_CHECKING:
    import pandas as pd


def is_pandas(table: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame)


def from_pandas(column: "pd.Series") -> pl.Series:
    """A pandas column, with every kind of missing value as null."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iubfMm":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy())
        return from_pandas(column.cat.categories.to_series()).gather(codes.set(codes < 0, None))
    if getattr(dtype, "tz", None) is not None:
        return from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.from_pandas(column)  # type: ignore[no-any-return]
    if dtype.kind in "iubf":
        filled = pl.Series(column.to_numpy(dtype.numpy_dtype, na_value=0), nan_to_null=True)
        return filled.scatter(np.flatnonzero(column.isna()), None)
    try:
        return pl.Series(np.asarray(column.array).tolist(), dtype=pl.String)
    except (TypeError, ValueError):
        cells = column.to_numpy(dtype=object, na_value=None)
        return pl.Series([None if cell is None else _text(cell) for cell in cells], dtype=pl.String)


def _text(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    return (f"{cell:.0f}" if whole else str(cell)).encode(errors="backslashreplace").decode()


def pandas_values(column: pl.Series) -> Any:
    """A column as an array that pandas takes."""
    import pandas as pd

    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        if column.null_count() == len(column):
            return pd.array([None], dtype="str").take(np.zeros(len(column), np.intp))
        return pd.array(column.cast(pl.String).to_numpy(), dtype="str") if _has_str() else column.to_numpy()
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        masked = pd.arrays.BooleanArray if column.dtype == pl.Boolean else pd.arrays.IntegerArray
        filled = column.fill_null(strategy="zero").to_numpy(writable=True)
        return masked(filled, column.is_null().to_numpy(writable=True))
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(column.dtype.time_zone).array
    return column.to_numpy(writable=True)


def _has_str() -> bool:
    return int(sys.modules["pandas"].__version__.split(".")[0]) >= 3


def to_pandas(frame: pl.DataFrame, index: Any = None) -> "pd.DataFrame":
    """A polars frame as a pandas one. Unlike polars' own method, this needs no pyarrow."""
    import pandas as pd

    return pd.DataFrame({column.name: pandas_values(column) for column in frame}, index=index, copy=False)

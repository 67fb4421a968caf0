"""From a file or a frame to a `Log`."""

from collections.abc import Collection
from typing import Any, TypeAlias, Unpack

import polars as pl

from knowtrace.data.frames import is_pandas
from knowtrace.data.log import COLUMNS, ID_COLUMNS, Log, Reading, Table
from knowtrace.data.options import Files, ReadOptions, suggestion
from knowtrace.data.sources import files_of
from knowtrace.data.tables import as_polars
from knowtrace.errors import InputError

Source: TypeAlias = "Log | Files | Table | pl.LazyFrame"


def read_log(
    source: Source,
    *,
    keep: Collection[str] | None = None,
    carry: bool = False,
    **options: Unpack[ReadOptions],
) -> Log:
    """Read a log of answers."""
    for name in options:
        if name not in ReadOptions.__annotations__:
            raise InputError(
                f"read_log has no option {name!r}.{suggestion(name, ReadOptions.__annotations__)}"
            )
    if isinstance(source, Log):
        return source
    table: Any = source.collect() if isinstance(source, pl.LazyFrame) else source
    if not is_pandas(table) and not isinstance(table, pl.DataFrame):
        table = pl.concat(
            pl.read_parquet(path)
            if path.suffix == ".parquet"
            else pl.read_csv(path, infer_schema=False, separator="," if ".csv" in path.suffixes else "\t")
            for path in files_of(table)
        )
    frame = as_polars(table).rename({str(v): k for k, v in options.items() if v and k in COLUMNS})
    for name in ("learner", "skill", "correct"):
        if name not in frame.columns:
            raise InputError(f"The log has no column {name!r}.")
    frame = frame.with_columns(
        pl.col("correct").cast(pl.Float64).cast(pl.Int8),
        *(pl.col(n).cast(pl.Float64) for n in ("time", "order") if frame.schema.get(n) == pl.String),
        *(pl.col(n).cast(pl.Int64) for n in ID_COLUMNS if frame.schema.get(n) == pl.Float64),
    )
    return Log(frame, Reading(), table.index if is_pandas(table) else None)

"""Frames and Parquet files, whose columns already have names and types."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import polars as pl

from knowtrace.data.formats.sheet import Columns, Kind, Sheet, refusing
from knowtrace.data.formats.text import WHOLE, File, Stretch
from knowtrace.data.frames import from_pandas
from knowtrace.data.places import Places

_IN_MEMORY = Places("the table", "row", first=0)


def frame_sheet(table: Any) -> Sheet:
    """A pandas or polars frame. Only the columns that are read get converted."""
    labels = list(table.columns)

    def column(position: int, kind: Kind) -> pl.Series:
        if isinstance(table, pl.DataFrame):
            return table.to_series(position)
        cells = table[labels[position]] if table.columns.is_unique else table.iloc[:, position]
        return from_pandas(cells, categories=kind in ("label", "score"))

    def read(kinds: Mapping[str, Kind]) -> Columns:
        return {name: column(n, kinds[name]) for n, name in enumerate(sheet.header) if name in kinds}

    sheet = Sheet([str(label).strip() for label in labels], read, _IN_MEMORY, typed=True)
    if not isinstance(table, pl.DataFrame) and (table.index.name or table.index.dtype.kind == "O"):
        sheet.row_names = lambda: from_pandas(table.index.to_series())
    return sheet


def lazy_sheet(query: pl.LazyFrame, places: Places = _IN_MEMORY, kind: str = "a table") -> Sheet:
    with refusing(places.source, kind):
        schema = query.collect_schema()

    def read(kinds: Mapping[str, Kind]) -> Columns:
        picked = []
        for position, (name, dtype) in enumerate(zip(sheet.header, schema.dtypes(), strict=True)):
            if name in kinds:
                encode = dtype == pl.String and kinds[name] in ("label", "score")
                picked.append(pl.nth(position).cast(pl.Categorical if encode else dtype).alias(name))
        with refusing(places.source, kind):
            return query.select(picked).collect(engine="streaming").to_dict()

    sheet = Sheet([name.strip() for name in schema], read, places, typed=True)
    return sheet


def parquet_sheet(file: File, stretch: Stretch = WHOLE) -> Sheet:
    with refusing(file.name, "Parquet"):
        query = pl.scan_parquet(file.piped or file.path.absolute(), glob=False, hive_partitioning=False)
        names = query.collect_schema().names()
    # A partitioned data set keeps a column in its folders' names, such as skill=fractions/.
    for folder in file.path.parent.parts:
        name, equals, value = map(unquote, folder.partition("="))
        if name and equals and name not in names:
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            query = query.with_columns(pl.lit(cell, pl.String).alias(name))
    if stretch.end is not None:
        query = query.slice(stretch.start, stretch.end - stretch.start)
    return lazy_sheet(query, Places(file.name, "row", stretch.start + 1), "Parquet")

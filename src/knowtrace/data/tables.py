"""Small tables in, and results out."""

from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from knowtrace.data.cells import trimmed
from knowtrace.data.formats import open_sheet
from knowtrace.data.formulas import escaped
from knowtrace.data.frames import as_text, from_pandas, is_pandas
from knowtrace.data.options import FilePath, ReadOptions
from knowtrace.data.places import Places
from knowtrace.errors import InputError
from knowtrace.files import replacing

EXCEL_ROWS = 1_048_575
EXCEL_CELL = 32_767


def as_polars(table: Any) -> pl.DataFrame:
    """A pandas or polars table as polars."""
    if is_pandas(table):
        return pl.DataFrame({str(name): from_pandas(column) for name, column in table.items()})
    return table  # type: ignore[no-any-return]


def read_table(source: Any, *, encoding: str | None = None, sheet: str | None = None) -> pl.DataFrame:
    """A small table from a file or a frame, with every cell as trimmed text or null."""
    return read_placed_table(source, ReadOptions(encoding=encoding, sheet=sheet))[0]


def read_placed_table(source: Any, options: ReadOptions) -> tuple[pl.DataFrame, Places]:
    """As `read_table`, with where each row is. Empty rows and nameless empty columns are dropped."""
    sheet = open_sheet(source, options)
    columns = [
        trimmed(as_text(cells)).alias(name)
        for name, cells in sheet.read(dict.fromkeys(sheet.header, "other")).items()
    ]
    used = [c for title, c in zip(sheet.titles, columns, strict=True) if title or c.null_count() < len(c)]
    if not used:
        raise InputError(f"{sheet.name} has no columns.")
    rows = np.flatnonzero(np.any([column.is_not_null().to_numpy() for column in used], axis=0))
    return pl.DataFrame(used)[rows], sheet.places.take(rows)


def write_table(table: Any, path: FilePath) -> None:
    """Write a table whole or not at all, in the format that the file's name ends in."""
    frame = as_polars(table)
    write = _WRITERS[table_format(path)]
    with replacing(path) as scratch:
        write(frame, scratch)


def table_format(path: FilePath) -> str:
    """The ending of a name that `write_table` takes. Call it to refuse a name before long work."""
    for ending in _WRITERS:
        if Path(path).name.lower().endswith(ending):
            return ending
    raise InputError(f"Cannot write {path}: end its name in one of {', '.join(_WRITERS)}.")


def write_csv(table: Any, stream: IO[bytes] | IO[str], separator: str = ",") -> None:
    """Write CSV to an open stream, such as standard output."""
    frame = as_polars(table)
    # A slice at a time and through the stream's own `write`, so that a closed pipe raises as usual.
    for start in range(0, max(frame.height, 1), 200_000):
        text = _inert(frame.slice(start, 200_000)).write_csv(separator=separator, include_header=start == 0)
        stream.write(text if hasattr(stream, "encoding") else text.encode())  # type: ignore[arg-type]


def _flat(column: pl.Series) -> pl.Series:
    """Cells that a spreadsheet has no type for, as text."""
    plain = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time)
    return column if plain else as_text(column)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    columns = [escaped(column) if column.dtype == pl.String else column for column in map(_flat, frame)]
    return pl.DataFrame(dict(zip(escaped(pl.Series(frame.columns, dtype=pl.String)), columns, strict=True)))


def _write_text(frame: pl.DataFrame, path: Path, separator: str = ",", packed: bool = False) -> None:
    import gzip

    with gzip.open(path, "wb", compresslevel=3) if packed else path.open("wb") as stream:
        write_csv(frame, stream, separator)  # type: ignore[arg-type]


def _write_workbook(frame: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    if frame.height > EXCEL_ROWS or frame.width > 16_384:
        raise InputError(
            f"A sheet holds {EXCEL_ROWS:,} rows and 16,384 columns, and this table has {frame.height:,} and "
            f"{frame.width:,}. Write .csv or .parquet instead."
        )
    frame = pl.DataFrame([_for_excel(_flat(column)) for column in frame])
    settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "use_zip64": True}
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, settings) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # Never a formula.
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(frame.width - 1, 0), 19)
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for number, row in enumerate(frame.iter_rows(), 1):
            sheet.write_row(number, 0, row)


def _for_excel(column: pl.Series) -> pl.Series:
    """Excel has no NaN, no time zones, and 15 digits."""
    if column.dtype.is_float():
        return column.set(~column.is_finite().fill_null(True), None)
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 1e15).any():
        return column.cast(pl.String)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype == pl.String and (column.str.len_chars() > EXCEL_CELL).any():
        raise InputError(
            f"Column {column.name!r} has a cell too long for Excel. Write .csv or .parquet instead."
        )
    return column


_WRITERS: dict[str, Any] = {
    ".csv": _write_text,
    ".tsv": lambda frame, path: _write_text(frame, path, "\t"),
    ".csv.gz": lambda frame, path: _write_text(frame, path, packed=True),
    ".tsv.gz": lambda frame, path: _write_text(frame, path, "\t", packed=True),
    ".parquet": pl.DataFrame.write_parquet,
    ".json": pl.DataFrame.write_json,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".xlsx": _write_workbook,
}

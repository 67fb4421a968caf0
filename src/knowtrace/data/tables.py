"""Small tables in, and results out."""

import os
from pathlib import Path
from typing import IO, Any

import polars as pl

from knowtrace.data.frames import from_pandas, is_pandas
from knowtrace.data.frames import to_pandas as to_pandas
from knowtrace.data.options import FilePath
from knowtrace.errors import InputError
from knowtrace.files import replacing

EXCEL_ROWS = 1_048_575
EXCEL_CELL = 32_767

# A spreadsheet runs a cell that starts like a formula, so we write an apostrophe before it, which
# our readers take off. Text that already looks escaped gets one more, and so comes back as it was.
_FORMULA = r"^('*[=+\-@\t\r])"
_NUMBER = r"^-\d+(\.\d+)?$"


def as_polars(table: Any) -> pl.DataFrame:
    """A pandas or polars table as polars."""
    if is_pandas(table):
        return pl.DataFrame({str(name): from_pandas(column) for name, column in table.items()})
    return table  # type: ignore[no-any-return]


def read_table(source: Any, *, encoding: str | None = None, sheet: str | None = None) -> pl.DataFrame:
    """A small table from a file or a frame, with every cell as trimmed text or null."""
    if isinstance(source, str | os.PathLike):
        source = (
            pl.read_parquet(source)
            if str(source).endswith("parquet")
            else pl.read_csv(source, infer_schema=False)
        )
    return as_polars(source).select(pl.all().cast(pl.String).str.strip_chars())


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


def _escaped(cells: pl.Series) -> pl.Series:
    cells = cells.cast(pl.String)
    risky = cells.str.contains(_FORMULA)
    if not risky.any():
        return cells
    return ("'" + cells).zip_with(risky & ~cells.str.contains(_NUMBER), cells).alias(cells.name)


def _flat(column: pl.Series) -> pl.Series:
    """Cells that a spreadsheet has no type for, as text."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(column.name, [None if c is None else str(c) for c in column.to_list()], pl.String)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    columns = [_escaped(column) if column.dtype == pl.String else column for column in map(_flat, frame)]
    return pl.DataFrame(dict(zip(_escaped(pl.Series(frame.columns, dtype=pl.String)), columns, strict=True)))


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

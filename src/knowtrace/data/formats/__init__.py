"""Each kind of file or frame as a `Sheet`: named columns, with no meaning given to them yet."""

import os
from pathlib import Path
from typing import Any, Literal

import polars as pl

from knowtrace.data.formats.columnar import frame_sheet, lazy_sheet, parquet_sheet
from knowtrace.data.formats.delimited import delimited_sheet
from knowtrace.data.formats.records import is_json, json_sheet
from knowtrace.data.formats.sequences import SEQUENCE_FORMATS, sequence_sheet
from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.formats.text import WHOLE, File, Stretch
from knowtrace.data.formats.workbook import workbook_sheet
from knowtrace.data.frames import is_pandas
from knowtrace.data.options import ReadOptions
from knowtrace.errors import InputError


def is_frame(source: object) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or is_pandas(source)


def open_sheet(source: Any, options: ReadOptions) -> Sheet:
    """Open a frame or one file. A file is known by what is in it, whatever its name ends in."""
    if isinstance(source, pl.LazyFrame):
        return lazy_sheet(source)
    if is_frame(source):
        return frame_sheet(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot read a table from this {type(source).__name__}. Give a file or a DataFrame."
        )
    return file_sheet(File(Path(source).expanduser(), options.get("encoding")), options)


def kind_of(file: File, options: ReadOptions) -> Literal["parquet", "workbook", "sequences", "json", "csv"]:
    start = file.start()
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        return "parquet"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if options.get("format") in SEQUENCE_FORMATS:
        return "sequences"
    return "json" if options.get("format") == "xapi" or is_json(file) else "csv"


def file_sheet(file: File, options: ReadOptions, stretch: Stretch = WHOLE) -> Sheet:
    """Only CSV and Parquet can be opened a stretch at a time."""
    sheet = _by_kind(file, options, stretch)
    sheet.file = file.name
    return sheet


def _by_kind(file: File, options: ReadOptions, stretch: Stretch) -> Sheet:
    match kind_of(file, options):
        case "parquet":
            return parquet_sheet(file, stretch)
        case "workbook":
            return workbook_sheet(file, options)
        case "sequences":
            return sequence_sheet(file, str(options.get("format")))
        case "json":
            return json_sheet(file, options)
        case "csv":
            return delimited_sheet(file, options, stretch)

"""Each kind of file or frame as a `Sheet`: named columns, with no meaning given to them yet."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from knowtrace.data.formats.columnar import frame_sheet, lazy_sheet, parquet_sheet
from knowtrace.data.formats.delimited import delimited_sheet
from knowtrace.data.formats.records import is_json, json_sheet
from knowtrace.data.formats.sequences import SEQUENCE_FORMATS, sequence_sheet
from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.formats.text import File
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
    file = File(Path(source).expanduser(), options.get("encoding"))
    start = file.start()
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        return parquet_sheet(file)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook_sheet(file, options)
    if (layout := options.get("format")) in SEQUENCE_FORMATS:
        return sequence_sheet(file, str(layout))
    if layout == "xapi" or is_json(file):
        return json_sheet(file, options)
    return delimited_sheet(file, options)

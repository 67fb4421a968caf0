"""Excel workbooks."""

import re
import zipfile
import zlib

import polars as pl

from knowtrace.data.formats.sheet import Sheet, named_keys, refusing, sheet_of
from knowtrace.data.formats.text import CHUNK, File
from knowtrace.data.headers import HEAD_ROWS, header_row, key, roles_named
from knowtrace.data.options import ReadOptions, flag
from knowtrace.data.places import Places
from knowtrace.errors import InputError
from knowtrace.wording import listing

MAX_UNPACKED = 1 << 30
MAX_CELLS = 50_000_000


def workbook_sheet(file: File, options: ReadOptions) -> Sheet:
    """The sheet that the user names, or else the only one that holds a log."""
    import fastexcel

    wanted, named = options.get("sheet"), named_keys(options)
    damage = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
    sheets: dict[str, Sheet] = {}
    with refusing(file.name, "an Excel workbook", *damage), file.open() as stream:
        notes = _inspected(file) if file.start().startswith(b"PK") else []
        book = fastexcel.read_excel(stream.read())
        names = book.sheet_names
        if wanted:
            names = [wanted] if wanted in names else [name for name in names if key(name) == key(wanted)]
            if not names:
                raise InputError(f"{file.name} has no sheet {wanted!r}. It has {listing(book.sheet_names)}.")
        for name in names:
            cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            source = f"{file.name}, sheet {name!r}" if len(book.sheet_names) > 1 else file.name
            if (wanted or cells.visible == "visible") and (
                sheet := _headed(cells.to_polars(), source, named)
            ):
                sheets[name] = sheet
    if not sheets:
        raise InputError(f"{file.name} is empty, or has no header in its first {HEAD_ROWS} rows.")
    logs = [name for name, sheet in sheets.items() if roles_named(sheet.titles, named) & {"learner", *named}]
    if len(sheets) > 1 and len(logs) != 1:
        raise InputError(f"{file.name} has several sheets: {listing(sheets)}. Pick one with {flag('sheet')}.")
    if len(sheets) > 1:
        notes.append(f"{file.name}: read the sheet {logs[0]!r}. Pick another with {flag('sheet')}.")
    sheet = sheets[(logs or list(sheets))[0]]
    sheet.notes += notes
    return sheet


def _headed(grid: pl.DataFrame, source: str, named: set[str]) -> Sheet | None:
    rows = [[cell or "" for cell in row] for row in grid.head(HEAD_ROWS).rows()]
    if (at := header_row(rows, named)) is None:
        return None
    titles = [title.strip() for title in rows[at]]
    return sheet_of(titles, grid.slice(at + 1).get_columns(), Places(source, "row", first=at + 2))


def _inspected(file: File) -> list[str]:
    """Refuse a workbook that would not fit in memory, and note cells that will be read as blank."""
    notes = []
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise InputError(
                f"{file.name} unpacks to more than the limit of {MAX_UNPACKED >> 20:,} MB. Save it as CSV."
            )
        if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
            raise InputError(f"{file.name} is a zip archive, not a workbook. Unpack it first.")
        for part in archive.infolist():
            width, height, broken = 26, 0, None
            with archive.open(part) as xml:  # Reading to the end also proves the stated size true.
                while chunk := xml.read(CHUNK) + xml.readline(1 << 10):
                    for letters in set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', chunk)):
                        width = max(width, sum((code - 64) * 26**n for n, code in enumerate(letters[::-1])))
                    height = max([height, *map(int, re.findall(rb'<row r="(\d+)"[^>/]*>', chunk))])
                    if not broken and b't="e"' in chunk:
                        broken = re.search(rb'<c r="(\w+)"[^>]* t="e"', chunk)
            if width * height > MAX_CELLS:  # One far-off cell would have all those before it allocated.
                raise InputError(
                    f"{file.name} has a sheet that spans {height:,} rows by {width:,} columns, and "
                    f"the limit is {MAX_CELLS:,} cells. Delete stray cells far from the table."
                )
            if broken:
                notes.append(
                    f"{file.name}: formula errors, as in cell {broken[1].decode()}, were read as blank."
                )
    return notes

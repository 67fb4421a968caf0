"""CSV and its kin. Parsed block by block, so that memory goes to the encoded columns and not the text."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.formats.sequences import format_advice
from knowtrace.data.formats.sheet import Columns, Kind, Sheet, named_keys, refusing
from knowtrace.data.formats.text import MAX_LINE, WHOLE, File, Stretch
from knowtrace.data.formulas import ESCAPED, unescaped
from knowtrace.data.headers import HEAD_ROWS, header_row, key, roles_named
from knowtrace.data.labels import categorical
from knowtrace.data.options import ReadOptions
from knowtrace.data.places import Places, Rows
from knowtrace.data.times import iso_times
from knowtrace.errors import InputError

_QUOTE, _LF, _CR, _SPACE = b'"\n\r '
_SHORT = "is the first with fewer cells than the header. The cells missing at its end count as blank."


@dataclass(frozen=True)
class _Header:
    separator: str
    titles: list[str]
    lines: int
    """How many lines the header and what is above it take."""
    above: int
    """How many rows with text are above it."""
    likelihood: tuple[int, ...]

    @property
    def quotes_nothing(self) -> bool:
        """DataShop writes quote marks as they come, so one may open a cell and never close."""
        return self.separator == "\t" and "anonstudentid" in map(key, self.titles)


@dataclass(frozen=True)
class _Block:
    """Whole rows, in which quote marks either pair up properly or mean nothing."""

    text: bytes
    quoted: bool


def _head(file: File, options: ReadOptions) -> tuple[_Header, list[str]]:
    """The header, and the lines that it was found among."""
    head = b""
    for block in file.blocks(1 << 16):
        head += block
        if head.count(b"\n") >= HEAD_ROWS or len(head) > 1 << 20:
            break
    lines = [line.decode() for line in head.splitlines(keepends=True)[: 4 * HEAD_ROWS]]
    headers = [header for mark in ",\t;|" if (header := _header(lines, mark, named_keys(options)))]
    if not headers:
        raise InputError(f"{file.name} is empty, or has no header in its first {HEAD_ROWS} lines.")
    return max(headers, key=lambda header: header.likelihood), lines


def delimited_sheet(file: File, options: ReadOptions, stretch: Stretch = WHOLE) -> Sheet:
    header, lines = _head(file, options)

    def read(kinds: Mapping[str, Kind]) -> Columns:
        wanted = {position: kinds[name] for position, name in enumerate(sheet.header) if name in kinds}
        with refusing(file.name, "CSV"):
            columns, lines = _read(file, header, wanted, stretch)
        sheet.places = replace(sheet.places, listed=lines)
        return {sheet.header[position]: column for position, column in zip(wanted, columns, strict=True)}

    places = Places(file.name, first=_first_line(header, stretch))
    sheet = Sheet(header.titles, read, places, notes=file.notes, advice=format_advice(lines))
    if header.above:
        sheet.notes.append(
            f"{file.name}: the header is line {header.lines}; what is above it was passed over."
        )
    return sheet


def row_ends(file: File, options: ReadOptions, stretch: Stretch) -> Iterator[int]:
    """The line after each block of whole rows. Raises if the stretch ends inside a quoted cell."""
    header, _ = _head(file, options)
    line = _first_line(header, stretch)
    for block in _blocks(file, header, stretch):
        line += _count(block.text, _LF)
        yield line


def _first_line(header: _Header, stretch: Stretch) -> int:
    return stretch.line if stretch.start else header.lines + 1


def _header(lines: list[str], separator: str, named: set[str]) -> _Header | None:
    """The header if the file has this separator, and how well that fits."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):
        for row in islice(reader, HEAD_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    if (at := header_row(rows, named)) is None:
        return None
    titles = [re.sub(ESCAPED, r"\1", title.strip()) for title in rows[at]]
    alike = sum(len(row) == len(titles) for row in rows[at:])
    likelihood = (len(titles) > 1, len(roles_named(titles, named)), alike, -at, len(titles))
    return _Header(separator, titles, ends[at], sum(any(row) for row in rows[:at]), likelihood)


def _read(
    file: File, header: _Header, wanted: dict[int, Kind], stretch: Stretch
) -> tuple[list[pl.Series], Rows | None]:
    """The wanted columns, and each row's line if some rows take several."""
    parts: list[tuple[list[pl.Series], Rows | None]] = []
    first = line = _first_line(header, stretch)
    with ThreadPoolExecutor(2) as pool:
        waiting: deque[tuple[Future[list[pl.Series]], Rows | None]] = deque()
        for block in chain(_blocks(file, header, stretch), [None]):
            if block is not None:
                lines, starts = _checked(block, header, file, line)
                waiting.append((pool.submit(_parse, block, header, wanted), starts))
                line += lines
            while len(waiting) > (0 if block is None else 2):
                parsed, starts = waiting.popleft()
                parts.append((parsed.result(), starts))
    if not parts:
        return [pl.Series(dtype=pl.String) for _ in wanted], None
    columns = [joined([columns[n] for columns, _ in parts]) for n in range(len(wanted))]
    if all(starts is None for _, starts in parts):
        return columns, None
    spans = [np.ones(len(part[0]), np.int64) if starts is None else np.diff(starts) for part, starts in parts]
    return columns, np.cumsum(np.concatenate([[first], *spans]))[:-1]


def _blocks(file: File, header: _Header, stretch: Stretch) -> Iterator[_Block]:
    """The text below the header, cut between rows."""
    texts = _below(file.blocks(stretch=stretch), 0 if stretch.start else header.lines)
    separator = ord(header.separator)
    rest, line = b"", _first_line(header, stretch)
    for text in texts:
        text, rest = rest + text, b""
        quoted = _QUOTE in text and not header.quotes_nothing
        if quoted:
            codes = np.frombuffer(text, np.uint8)
            quotes = np.flatnonzero(codes == _QUOTE)
            opens = np.isin(codes[quotes[::2] - 1], (separator, _LF, _QUOTE)).all()
            if opens and np.isin(codes[quotes[1::2] + 1], (separator, _LF, _CR, _QUOTE)).all():
                if len(quotes) % 2:
                    ends = _unquoted(np.flatnonzero(codes == _LF), quotes)
                    end = ends[-1] + 1 if len(ends) else 0
                    text, rest = text[:end], text[end:]
            elif header.separator == "\t" or not np.isin(codes[quotes - 1], (separator, _LF, _SPACE)).any():
                quoted = False  # They are inch marks and the like.
            else:
                yield from _requoted(chain([text], texts), header.separator, file.name, line)
                return
        if text:
            yield _Block(text, quoted)
        line += _count(text, _LF)
        if len(rest) > MAX_LINE:
            break
    if rest:
        raise _unpaired(file.name, line)


def _below(texts: Iterator[bytes], lines: int) -> Iterator[bytes]:
    for text in texts:
        if lines:
            *skipped, text = text.split(b"\n", lines)
            lines -= len(skipped)
        if text:
            yield text


def _requoted(texts: Iterator[bytes], separator: str, name: str, first: int) -> Iterator[_Block]:
    """Rows with hand-typed quoting, which polars does not take, written again by the rules."""
    lines = (line.decode() for text in texts for line in text.splitlines(keepends=True))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    while True:
        out = io.StringIO()
        writer = csv.writer(out, delimiter=separator)
        try:
            for row in islice(reader, 100_000):
                writer.writerow(row)
                done = reader.line_num
        except csv.Error as error:
            raise _unpaired(name, first + done) from error
        if not out.tell():
            return
        yield _Block(out.getvalue().encode(), quoted=True)


def _unpaired(name: str, line: int) -> InputError:
    return InputError(
        f'{name}, line {line}: a quote mark (") is not closed where its cell ends. Close or remove it.'
    )


def _count(text: bytes, code: int) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == code))  # Far faster than bytes.count.


def _unquoted(positions: NDArray[np.intp], quotes: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.compress(np.searchsorted(quotes, positions) % 2 == 0, positions)


def _full_lines(block: _Block, header: _Header) -> int:
    """The number of lines if each is one row as wide as the header, as is usual, and otherwise 0."""
    separator = header.separator.encode()
    marks = separator + (b'\n"' if block.quoted else b"\n")
    outline = block.text.translate(None, bytes(range(256)).translate(None, marks))
    outline = outline.replace(b'""', b"") if block.quoted else outline
    lines = len(outline) // len(header.titles)
    return lines if outline == (separator * (len(header.titles) - 1) + b"\n") * lines else 0


def _checked(block: _Block, header: _Header, file: File, line: int) -> tuple[int, Rows | None]:
    """Refuse a row with too many cells, which polars would cut short unless it read every column.

    Returns the number of lines and, if some rows take several, the line that each starts on and the next.
    """
    separator, width = ord(header.separator), len(header.titles)
    if lines := _full_lines(block, header):
        return lines, None
    codes = np.frombuffer(block.text, np.uint8)
    ends = feeds = np.flatnonzero(codes == _LF)
    marks = codes == separator
    if block.quoted:
        inside = np.logical_xor.accumulate(codes == _QUOTE)
        ends, marks = feeds[~inside[feeds]], marks & ~inside
    gaps = np.flatnonzero(marks)
    before = np.searchsorted(gaps, np.append(0, ends))
    starts = np.append(0, np.searchsorted(feeds, ends) + 1)
    cells = np.diff(before) + 1
    if len(long := np.flatnonzero(cells > width)):
        written = np.cumsum(~np.isin(codes, (separator, _SPACE, _CR, _LF, _QUOTE)))
        for row in long[written[ends[long]] > written[gaps[before[long] + width - 1]]][:1]:
            raise InputError(
                f"{file.name}, line {line + starts[row]}: {cells[row]} cells under a header of {width}. "
                f"Put quotes around a cell that has {header.separator!r} in it."
            )
    titled = max(position for position, title in enumerate(header.titles, 1) if title or position == 1)
    if len(short := np.flatnonzero((cells > 1) & (cells < titled))) and not file.has_short_rows:
        file.has_short_rows = True
        file.notes.append(f"{file.name}: line {line + starts[short[0]]} {_SHORT}")
    return len(feeds), None if len(ends) == len(feeds) else starts


def _parse(block: _Block, header: _Header, wanted: dict[int, Kind]) -> list[pl.Series]:
    names = [str(position) for position in range(len(header.titles))]
    frame = pl.read_csv(
        f"{header.separator.join(names)}\n".encode() + block.text,
        separator=header.separator,
        quote_char='"' if block.quoted else None,
        schema=dict.fromkeys(names, pl.String),
        columns=list(wanted),
        truncate_ragged_lines=True,
    )
    columns = frame.rechunk().get_columns()
    if not block.quoted and _QUOTE in block.text:
        columns = list(map(_unwrapped, columns))
    if b"'" in block.text:
        columns = list(map(unescaped, columns))
    return [_compact(column, kind) for column, kind in zip(columns, wanted.values(), strict=True)]


def _unwrapped(cells: pl.Series) -> pl.Series:
    """Among stray quote marks, a cell that is properly quoted still reads as it does elsewhere."""
    inside = cells.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"')
    return inside.zip_with(inside.is_not_null(), cells)


def _compact(column: pl.Series, kind: Kind) -> pl.Series:
    """A block's column in the smallest type that loses nothing of its meaning."""
    if kind == "label":
        return categorical(column)
    whole = column.cast(pl.Int8 if kind == "score" else pl.Int64, strict=False)
    if whole.null_count() == column.null_count() and (
        kind != "other" or whole.cast(pl.String).equals(column)
    ):
        return whole
    if kind == "number":
        if (times := iso_times(column)) is not None:
            return times
        real = column.cast(pl.Float64, strict=False)
        # Below 1000 the point may mark thousands, and from 2^53 up a float loses digits.
        if real.null_count() == column.null_count() and 1000 <= cast(float, real.abs().max()) < 2**53:
            return real
    return column.cast(pl.Categorical) if kind == "score" else column


def joined(parts: list[pl.Series]) -> pl.Series:
    """One column from its blocks, which may have been read as different types."""
    types = {part.dtype for part in parts if part.null_count() < len(part)} or {parts[0].dtype}
    if len(types) > 1 and all(dtype.is_numeric() for dtype in types):
        return pl.concat([part.cast(pl.Float64) for part in parts], rechunk=False)
    if len(types) > 1:
        parts = [part.cast(pl.String) for part in parts]
        types = {pl.Categorical() if pl.Categorical() in types else pl.String()}
    dtype = types.pop()
    return pl.concat([p if p.dtype == dtype else p.cast(pl.String).cast(dtype) for p in parts], rechunk=False)

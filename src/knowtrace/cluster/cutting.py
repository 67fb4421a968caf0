"""Cutting files into parts that workers can read apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

import polars as pl

from knowtrace.cluster.allocator import reusing_buffers
from knowtrace.cluster.remote import Crew
from knowtrace.data.formats import file_sheet, kind_of
from knowtrace.data.formats.delimited import row_ends
from knowtrace.data.formats.text import MAX_LINE, WHOLE, File, Stretch
from knowtrace.data.options import Files, ReadOptions
from knowtrace.data.sources import files_of
from knowtrace.errors import InputError

# About how much text a cell stands for, and a byte of gzip.
_CELL_BYTES, _PACKING = 8, 5


@dataclass(frozen=True)
class Part:
    """A file, or a stretch of whole rows in it."""

    number: int
    """The file's place among the log's."""
    name: str
    path: Path
    size: int
    encoding: str | None
    notes: tuple[str, ...] = ()
    weight: float = 0
    """About how many bytes it has as plain text."""
    length: int | None = None
    """How many bytes of text or rows of Parquet the file has, if it can be cut."""
    is_text: bool = False
    stretch: Stretch = WHOLE

    def open(self) -> File:
        if not self.path.is_file():
            raise InputError(
                f"A worker cannot read {self.path}. Every worker must see the log's files at the same paths."
            )
        if self.path.stat().st_size != self.size:
            raise InputError(f"{self.name} has changed since the cluster began to read it.")
        file = File(self.path, self.encoding)
        file.name, file.notes = self.name, list(self.notes)
        return file


def whole_files(source: Files, options: ReadOptions) -> list[Part]:
    """Each file, weighed from its start or its footer."""
    if not isinstance(source, str | list | tuple) and not hasattr(source, "__fspath__"):
        raise InputError(
            f"A cluster's workers read files, and this is a {type(source).__name__}. "
            "Write it as Parquet where they can see it, and give that path."
        )
    return [_weighed(number, path, options) for number, path in enumerate(files_of(source))]


def _weighed(number: int, path: Path, options: ReadOptions) -> Part:
    if not path.is_file():
        raise InputError(f"A cluster cannot read {path}: it is not a regular file.")
    file, size = File(path, options.get("encoding")), path.stat().st_size
    part = Part(number, file.name, path.absolute(), size, file.encoding, weight=size)
    kind = kind_of(file, options)
    if kind == "parquet":
        columns = len(file_sheet(file, options).header)
        rows = (
            pl.scan_parquet(part.path, glob=False, hive_partitioning=False).select(pl.len()).collect().item()
        )
        return replace(part, weight=rows * columns * _CELL_BYTES, length=rows)
    if file.is_packed():
        return replace(part, weight=size * _PACKING)
    if kind != "csv":
        return part
    file_sheet(file, options)  # Finds the encoding, if the first lines show it.
    if b"\n".decode(file.encoding or "utf-8", "replace") != "\n":
        return part
    return replace(part, encoding=file.encoding, notes=tuple(file.notes), length=size, is_text=True)


def cut(files: list[Part], weight: float, crew: Crew, options: ReadOptions) -> list[Part]:
    """The files in order, with those that can be cut in parts of about this weight."""
    guesses = [_guessed(file, round(file.weight / weight)) for file in files]
    texts = [part for parts in guesses if len(parts) > 1 for part in parts if part.is_text]
    scans = dict(zip(texts, crew.spread(texts).map(_scanned, options) if texts else [], strict=True))
    return [
        part
        for parts in guesses
        for part in (_between_rows(parts, scans, crew, options) if parts[0] in scans else parts)
    ]


def _guessed(file: Part, count: int) -> list[Part]:
    """Even parts. Text is cut at a line's end, which may yet turn out to be inside a quoted cell."""
    if file.length is None or count < 2:
        return [file]
    cuts = [file.length * n // count for n in range(1, count)]
    if file.is_text:
        with file.open().open() as stream:
            rests = [(stream.seek(at), stream.readline(MAX_LINE)) for at in cuts]
        cuts = [at + len(rest) for at, rest in rests if rest.endswith(b"\n")]
    stretches = [Stretch(*ends) for ends in pairwise(sorted({0, *cuts, file.length}))]
    if len(stretches) == 1:
        return [file]
    return [replace(file, stretch=stretch, weight=file.weight / len(stretches)) for stretch in stretches]


@dataclass(frozen=True)
class _Scan:
    """The whole rows at the start of a part."""

    part: Part
    lines: int
    error: InputError | None


@reusing_buffers()
def _scanned(part: Part, options: ReadOptions) -> _Scan:
    file, (start, end, line) = part.open(), (part.stretch.start, part.stretch.end, part.stretch.line)
    lines, error = 0, None
    try:
        for after in row_ends(file, options, part.stretch):
            lines = after - line
    except InputError as found:
        error = InputError(str(found))
        with file.open() as stream:
            stream.seek(start)
            raw = (piece for text in stream for piece in text.splitlines(keepends=True))
            end = start + sum(map(len, islice(raw, lines)))
    stretch = Stretch(start, end, line)
    return _Scan(
        replace(part, stretch=stretch, encoding=file.encoding, notes=tuple(file.notes)), lines, error
    )


def _between_rows(
    guesses: list[Part], scans: dict[Part, _Scan], crew: Crew, options: ReadOptions
) -> Iterator[Part]:
    """Each part starts where the last one's whole rows end. It is scanned again if the guess was wrong."""
    known, start, line, found = guesses[0], 0, 1, []
    for guess in guesses:
        scan = scans[guess]
        if guess.stretch.start != start or (scan.error and guess is guesses[-1]):
            again = replace(known, stretch=Stretch(start, guess.stretch.end, line))
            scan = crew.spread([again]).map(_scanned, options)[0]
        if scan.error and guess is guesses[-1]:
            raise scan.error
        if scan.lines:
            known = known if known.encoding else scan.part
            found.append(Stretch(start, scan.part.stretch.end, line))
            start, line = scan.part.stretch.end or 0, line + scan.lines
    for stretch in found or [WHOLE]:
        yield replace(known, stretch=stretch)

"""A file's bytes, unpacked and decoded, a few megabytes at a time."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from knowtrace import progress
from knowtrace.data.options import flag
from knowtrace.errors import InputError

CHUNK = 4 << 20
MAX_LINE = 16 << 20

_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")


@dataclass(frozen=True)
class Stretch:
    """Part of a file that is too large for one process: bytes of plain text, or rows of Parquet."""

    start: int = 0
    end: int | None = None
    line: int = 1
    """The line of text at `start`."""


WHOLE = Stretch()


class File:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.name = str(path)
        self.encoding = encoding
        self.notes: list[str] = []
        self.has_short_rows = False
        self.piped = b""
        """All that came through a pipe, which cannot be read twice."""
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"{encoding!r} is no encoding. Try utf-8, utf-16, cp1252 or gb18030.") from None
        try:
            if path.is_fifo():
                self.piped = path.read_bytes()
            elif not path.is_file():
                raise InputError(
                    f"Cannot read {path}: {'it is not a' if path.exists() else 'there is no such'} file."
                )
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    def open(self) -> IO[bytes]:
        try:
            return io.BytesIO(self.piped) if self.path.is_fifo() else self.path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from error

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(8)

    def is_packed(self) -> bool:
        return self.start().startswith(b"\x1f\x8b")

    def _unpacked(self, size: int, stretch: Stretch) -> Iterator[bytes]:
        packed = self.is_packed()
        total = len(self.piped) or self.path.stat().st_size
        try:
            with self.open() as stored:
                stored.seek(stretch.start)
                stream = gzip.GzipFile(fileobj=stored) if packed else stored
                # Going on to the end of the line keeps a character whole.
                while chunk := stream.read(size) + stream.readline(1 << 16):
                    if stretch.end is not None and (beyond := stored.tell() - stretch.end) >= 0:
                        yield chunk[: len(chunk) - beyond]
                        return
                    if size == CHUNK and total > CHUNK:
                        progress.report("Reading", stored.tell(), total)
                    yield chunk
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Cannot read {self.name}: it is damaged or cut short ({error}).") from error

    def chunks(self, size: int = CHUNK, stretch: Stretch = WHOLE) -> Iterator[bytes]:
        """The text as UTF-8, with no byte-order mark."""
        decoder = None
        try:
            for number, chunk in enumerate(self._unpacked(size, stretch)):
                if self.encoding is None and not (chunk.isascii() and b"\0" not in chunk[:4]):
                    sample = chunk if size == CHUNK else next(self._unpacked(CHUNK, stretch))
                    self.encoding = self._encoding_of(sample)
                if self.encoding is not None:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    chunk = decoder.decode(chunk).encode()
                yield chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise self._undecodable(f"it is not all {self.encoding} text") from error

    def _encoding_of(self, chunk: bytes) -> str:
        import chardet

        # Only the cells with something to decode bear on it; the rest would drown them. UTF-16 cannot be cut.
        cells = [cell for cell in dict.fromkeys(re.split(rb'[\t\r\n,;"]', chunk)) if not cell.isascii()]
        sample = chunk if b"\0" in chunk[:200] else b"\n".join([b"", *cells])  # No cell is a magic number.
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        # UTF-8 with one stray byte passes for cp1252, in which all its accents would be garbled.
        if encoding is None or (encoding == "cp1252" and re.search(rb"\xc3[\xa0-\xbf]", sample)):
            raise self._undecodable("it is not a table, or not in an encoding that could be told")
        if not encoding.startswith("utf") and cells:
            example = cells[0].decode(encoding, "replace").strip()[:40]
            self.notes.append(
                f"{self.name} is not UTF-8 and was read as {encoding}, which gives {example!r}. "
                f"If that is garbled, give {flag('encoding')}."
            )
        return encoding

    def _undecodable(self, cause: str) -> InputError:
        return InputError(
            f"Cannot read {self.name}: {cause}. Save it as CSV UTF-8, or name its encoding, such as "
            f"cp1252 or gb18030, with {flag('encoding')}."
        )

    def blocks(self, size: int = CHUNK, stretch: Stretch = WHOLE) -> Iterator[bytes]:
        """The text as runs of whole lines, each ending in LF or CR LF."""
        rest = b""
        for chunk in self.chunks(size, stretch):
            text = rest + chunk
            if len(text) > MAX_LINE and not re.search(rb"[\r\n]", text[:MAX_LINE]):
                raise InputError(f"{self.name} has a line longer than the limit of {MAX_LINE >> 20} MB.")
            end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
            rest = text[end:]
            if end:
                yield _without_bare_returns(text[:end])
        if rest:
            yield _without_bare_returns(rest + b"\n")

    def lines(self) -> Iterator[bytes]:
        for block in self.blocks():
            yield from block.splitlines()


def _without_bare_returns(text: bytes) -> bytes:
    if b"\r" in text:
        codes = np.frombuffer(text, np.uint8)
        if text.endswith(b"\r") or ((codes[:-1] == 13) & (codes[1:] != 10)).any():
            return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text

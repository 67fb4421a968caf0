"""JSON and JSON Lines: one object for each row, or xAPI statements."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.formats.sheet import MAX_COLUMNS, Sheet, sheet_of
from knowtrace.data.formats.text import MAX_LINE, File
from knowtrace.data.formats.xapi import answers, is_statement
from knowtrace.data.frames import cell_text, text_column
from knowtrace.data.options import ReadOptions
from knowtrace.data.places import Places
from knowtrace.errors import InputError

MAX_DEPTH = 100
MAX_DOCUMENT = 512 << 20
_MAX_KEYS = MAX_COLUMNS // 10

Numbered = Iterable[tuple[int, Any]]

# Numbers stay text, as in every other file, so that no digit of an id is lost.
_decode = json.JSONDecoder(
    parse_int=str, parse_float=lambda number: number.removesuffix(".0"), parse_constant=str
).decode


def is_json(file: File) -> bool:
    start = next(file.chunks(1 << 10), b"")
    named = file.path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return bool(re.match(rb'\s*(\[\s*)?\{\s*"', start)) or (named and bool(start.strip()))


def json_sheet(file: File, options: ReadOptions) -> Sheet:
    unit, numbered = _records(file)
    records = iter(numbered)
    first = list(islice(records, 20))
    records = chain(first, records)
    xapi = options.get("format") == "xapi" or any(is_statement(record) for _, record in first)
    places = Places(file.name, unit)
    sheet = _tabulated(answers(records, places) if xapi else records, places)
    sheet.layout, sheet.notes = "xapi" if xapi else None, file.notes
    return sheet


def _records(file: File) -> tuple[str, Numbered]:
    start = next(file.chunks(), b"").lstrip()
    line, _, rest = start.partition(b"\n")
    if line.startswith(b"{") and line.rstrip().endswith(b"}") and rest.lstrip().startswith(b"{"):
        lines = enumerate(file.lines(), 1)
        return "line", ((number, _parsed(line, file.name, number)) for number, line in lines if line.strip())
    text = bytearray()
    for chunk in file.chunks():
        text += chunk
        if len(text) > MAX_DOCUMENT:
            raise InputError(
                f"{file.name} is over the limit of {MAX_DOCUMENT >> 20} MB for one JSON document. "
                f"Save it as JSON Lines, which may be any size with lines of up to {MAX_LINE >> 20} MB."
            )
    document = _parsed(bytes(text), file.name, 1)
    if isinstance(document, dict):  # Such as {"statements": [...], "more": ""}.
        lists = [
            part
            for part in document.values()
            if isinstance(part, list) and part and isinstance(part[0], dict)
        ]
        document = lists[0] if len(lists) == 1 and not is_statement(document) else [document]
    return "record", enumerate(document if isinstance(document, list) else [document], 1)


def _parsed(text: bytes, name: str, line: int) -> Any:
    if len(text) > MAX_DEPTH and text.count(b"{") + text.count(b"[") > MAX_DEPTH and _depth(text) > MAX_DEPTH:
        raise InputError(
            f"{name}, line {line}: the JSON is nested deeper than the limit of {MAX_DEPTH} levels."
        )
    try:
        return _decode(text.decode())
    except json.JSONDecodeError as error:
        where = f"line {line + error.lineno - 1}, character {error.colno}"
        raise InputError(f"{name}, {where}: this is not valid JSON ({error.msg}).") from error


def _depth(text: bytes) -> int:
    others = bytes(set(range(256)) - set(b'"[]{}'))
    marks = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, others), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~quotes & ~np.logical_xor.accumulate(quotes)]
    return int(np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1)).max(initial=0))


def _tabulated(records: Iterator[tuple[int, Any]], places: Places) -> Sheet:
    frames, numbers = [], []
    names: dict[str, None] = {}
    while batch := list(islice(records, 20_000)):
        for number, record in batch:
            if not isinstance(record, dict):
                raise InputError(f"{places.source}, {places.unit} {number}: this is not a JSON object.")
        names |= dict.fromkeys(chain.from_iterable(record for _, record in batch))
        if len(names) > _MAX_KEYS:
            raise InputError(f"{places.source} has more than the limit of {_MAX_KEYS:,} different keys.")
        columns = (text_column([record.get(name) for _, record in batch]) for name in names)
        frames.append(pl.DataFrame({str(position): column for position, column in enumerate(columns)}))
        numbers.append(np.array([number for number, _ in batch]))
    if not names:
        raise InputError(f"{places.source} has no rows.")
    table = pl.concat(frames, how="diagonal")
    listed = Places(places.source, places.unit, listed=np.concatenate(numbers)[-table.height :])
    return sheet_of([cell_text(name).strip() for name in names], table.get_columns(), listed)

"""The model file: versioned JSON that holds a model's options and its tables of parameters."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.forks import refuse_broken_fork
from knowtrace.data.frames import cell_text
from knowtrace.errors import InputError
from knowtrace.files import replacing

FORMAT = "knowtrace-model"
VERSION = 1
LARGEST_FILE = 4 * 2**30

_TYPES: dict[str, pl.DataType] = {
    "text": pl.String(),
    "number": pl.Float64(),
    "integer": pl.Int64(),
    "flag": pl.Boolean(),
}


@dataclass(frozen=True)
class Contents:
    """What a model file holds. Tables have text, number, integer and flag columns, with null for NaN."""

    model: str
    options: dict[str, Any]
    summary: dict[str, Any] | None
    tables: dict[str, pl.DataFrame]


def to_text(contents: Contents) -> str:
    """The file's text."""
    tables = {name: _in_stored_types(table) for name, table in contents.tables.items()}
    options, summary = _plain(contents.options), _plain(contents.summary)
    type_names = {dtype: name for name, dtype in _TYPES.items()}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "model": contents.model,
        "options": options,
        "summary": summary,
        "tables": {
            name: {
                column.name: {"type": type_names[column.dtype], "values": column.to_list()}
                for column in table
            }
            for name, table in tables.items()
        },
        "checksum": _checksum(Contents(contents.model, options, summary, tables)),
    }
    return json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":")) + "\n"


def from_text(text: str | bytes, source: object) -> Contents:
    """Parse and check a file's text. `source` names it in errors."""
    try:
        document = json.loads(text)
        if document["format"] != FORMAT:
            raise ValueError("it holds something else")
        if (version := document["version"]) > VERSION:
            raise InputError(
                f"{source} is from a newer version of knowtrace: its format is version {version}, and this "
                f"release reads up to version {VERSION}. Upgrade knowtrace to open it."
            )
        tables = {
            name: pl.DataFrame(
                [pl.Series(key, cell["values"], _TYPES[cell["type"]]) for key, cell in table.items()]
            )
            for name, table in document["tables"].items()
        }
        contents = Contents(document["model"], document["options"], document["summary"], tables)
        if version < 1 or _checksum(contents) != document["checksum"]:
            raise ValueError("its contents have changed since it was saved")
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        pl.exceptions.PolarsError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(
            f"{source} is damaged, or is not a knowtrace model file ({cause}). "
            "Use a file that `knowtrace fit` or `Model.save` wrote."
        ) from error
    return contents


def write(contents: Contents, path: str | os.PathLike[str]) -> None:
    """Write the file whole, or leave what was there."""
    with replacing(path) as scratch:
        scratch.write_text(to_text(contents), encoding="utf-8")


def read(path: str | os.PathLike[str]) -> Contents:
    """Read and check a file."""
    refuse_broken_fork()
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over 4 GB, the limit for a model file. Is it a log?")
        return from_text(file.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error


def _plain(value: Any) -> Any:
    """Options as JSON holds them, whichever of numpy's and Python's types they came in."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {cell_text(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str):
        return [_plain(entry) for entry in value]
    return float(value) if isinstance(value, Real) and not isinstance(value, int) else value


def _in_stored_types(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(
        pl.selectors.integer().cast(pl.Int64), pl.selectors.float().cast(pl.Float64).fill_nan(None)
    )


def _checksum(contents: Contents) -> str:
    """Of the values rather than the text, so that a file which was only re-indented still opens."""
    heading = json.loads(json.dumps([contents.model, contents.options, contents.summary]), parse_int=float)
    digest = hashlib.sha256(json.dumps(heading, sort_keys=True).encode())
    for name, table in sorted(contents.tables.items()):
        for column in sorted(table, key=lambda column: column.name):
            digest.update(json.dumps([name, column.name, len(column)]).encode())
            if column.dtype == pl.String:
                digest.update(json.dumps(column.to_list()).encode())
            else:
                digest.update(column.is_null().to_numpy().tobytes())
                digest.update(
                    (column.cast(pl.Float64).fill_null(0.0).to_numpy() + 0.0).astype("<f8").tobytes()
                )
    return digest.hexdigest()

"""A fitted model run over partitions, with a Parquet file for each."""

import secrets
import shutil
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from knowtrace import progress
from knowtrace.cluster.remote import RemotePieces
from knowtrace.data.log import Log, stacked
from knowtrace.data.options import FilePath
from knowtrace.data.tables import as_polars
from knowtrace.errors import InputError
from knowtrace.files import replacing
from knowtrace.models.base import Model


@dataclass(frozen=True)
class Written:
    """A folder of Parquet files that together are one table."""

    folder: Path
    files: int
    rows: int
    fallbacks: int
    """How many predictions fell back on a pooled estimate."""


def new_folder(output: FilePath) -> Path:
    """Where results may go. Nothing is ever replaced, since a folder can hold anything."""
    folder = Path(output).expanduser().resolve()
    if not folder.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {Path(output).parent}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"Will not write {output}: it exists already. Results go to a new folder, so remove it or choose "
            "another name."
        )
    return folder


def write(
    pieces: RemotePieces[Any], folder: Path, work: Callable[..., pl.DataFrame], *arguments: Any
) -> Written:
    """Write the table that `work` makes of each piece. The folder appears whole or not at all."""
    progress.report("Writing")
    scratch = folder.with_name(f".{secrets.token_hex(6)}")
    paths = [scratch / f"part-{number:05}.parquet" for number in range(len(pieces.futures))]
    try:
        scratch.mkdir()
        if folder.exists():
            shutil.copymode(folder, scratch)  # A private folder stays private.
        counts = pieces.beside(pieces.crew.spread(paths)).map(_write_part, work, arguments)
        for unfinished in set(scratch.iterdir()) - set(paths):  # Left by a worker that died.
            unfinished.unlink()
        scratch.rename(folder)  # Fails, rather than replace a folder that has been filled meanwhile.
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Written(folder, len(paths), *map(sum, zip(*counts, strict=True)))


def _write_part(
    pair: list[Any], work: Callable[..., pl.DataFrame], arguments: tuple[Any, ...]
) -> tuple[int, int]:
    piece, path = pair
    if not path.parent.is_dir():
        raise InputError(
            f"A worker cannot write in {path.parent.parent}. Every worker must see it at that path."
        )
    table = work(piece, *arguments)
    with replacing(path) as scratch:
        table.write_parquet(scratch)
    return table.height, int(table["fallback"].sum()) if "fallback" in table.columns else 0


def for_workers(model: Model) -> Model:
    """A fitted model with one thread, since Dask has the threads."""
    _ = model.parameters
    single = copy(model)
    single.threads = 1
    return single


def examples(logs: RemotePieces[Log]) -> list[pl.DataFrame]:
    """A row for each way that partitions have typed their columns, such as numbers and text."""
    rows = logs.map(_example)
    return list({str((row.schema, row.null_count().row(0))): row for row in rows}.values())


def _example(log: Log) -> pl.DataFrame:
    return log.frame.select(pl.all().drop_nulls().first())


def predicted(piece: Log | list[Log], model: Model, examples: list[pl.DataFrame]) -> pl.DataFrame:
    """Of a partition, or of one and its history. Every partition's table has the same types."""
    log, history = (piece, None) if isinstance(piece, Log) else piece
    names = dict.fromkeys(name for example in examples for name in example.columns)
    evened = pl.DataFrame([stacked(name, [*examples, log.frame]).slice(len(examples)) for name in names])
    table = as_polars(model.predict(replace(log, frame=evened), history or None))
    counts, places = zip(*log.reading.places, strict=True)
    files = np.repeat(np.arange(1, len(counts) + 1, dtype=np.int32), counts)
    lines = [own.numbers(np.arange(count)) for count, own in zip(counts, places, strict=True)]
    return table.with_columns(input_file=files, input_line=np.concatenate(lines, dtype=np.int64))


def mastery(log: Log, model: Model, threshold: float, min_answers: int) -> pl.DataFrame:
    return as_polars(model.mastery(log, threshold=threshold, min_answers=min_answers))

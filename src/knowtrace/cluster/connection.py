"""`Cluster`: fit, predict and mastery on Dask's workers."""

import os
from collections.abc import Collection
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

from knowtrace.cluster import results
from knowtrace.cluster.cutting import whole_files
from knowtrace.cluster.fitting import fitter_of
from knowtrace.cluster.partitions import HEAVY, LIGHT, Partitions, count_for, partitioned
from knowtrace.cluster.remote import Crew
from knowtrace.cluster.results import Written
from knowtrace.data.log import Reading
from knowtrace.data.options import FilePath, Files, ReadOptions
from knowtrace.data.read import check_options
from knowtrace.errors import InputError
from knowtrace.models.base import Model
from knowtrace.models.checks import check_mastery_rule, check_number
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS

PATIENCE = 30.0
"""Seconds to wait for a first worker."""

_Model = TypeVar("_Model", bound=Model)


class Cluster:
    """A Dask cluster, given as a `distributed.Client` or as its scheduler's address.

    A log is a file, a folder, a glob or a list of those, which the workers must see at the same paths. The
    keywords for reading it are those of `read_log`. `partition_mb` is about how much of a log, as CSV, one
    task holds; by default it suits the workers' memory.
    """

    def __init__(self, scheduler: Any, *, partition_mb: float | None = None) -> None:
        if partition_mb is not None:
            check_number("partition_mb", partition_mb, 0.001, 10_000)
        self._partition_mb, self._owns_client = partition_mb, isinstance(scheduler, str)
        self._client = _client_of(scheduler)
        self.readings: list[Reading] = []
        """What the reader made of the last call's log, and of its history."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect, if the connection was made here. The cluster runs on."""
        if self._owns_client:
            self._client.close()

    def fit(self, model: _Model, log: Files, **options: Unpack[ReadOptions]) -> _Model:
        """As `model.fit(log)`, for `bkt` and `irt-bkt`."""
        fitter = fitter_of(model)
        (read,) = self._read([(log, model.columns)], LIGHT if model.name == "bkt" else HEAVY, options)
        return model.adopt(*fitter(read.logs, read.reading.source))

    def predict(
        self,
        model: Model,
        log: Files,
        output: FilePath,
        history: Files | None = None,
        **options: Unpack[ReadOptions],
    ) -> Written:
        """As `model.predict(log, history)`, written to a new folder of Parquet files.

        Sorting the rows by `input_file` and `input_line` puts them in input order.
        """
        folder, single = results.new_folder(output), results.for_workers(model)
        earlier = [] if history is None else [(history, model.columns)]
        read, *before = self._read([(log, None), *earlier], HEAVY, options)
        pieces = read.logs.beside(before[0].logs) if before else read.logs
        examples = results.examples(read.logs.only(read.rows))
        return results.write(pieces.only(read.rows), folder, results.predicted, single, examples)

    def mastery(
        self,
        model: Model,
        log: Files,
        output: FilePath,
        *,
        threshold: float = MASTERY_THRESHOLD,
        min_answers: int = MIN_ANSWERS,
        **options: Unpack[ReadOptions],
    ) -> Written:
        """As `model.mastery(log)`, written to a new folder of Parquet files."""
        check_mastery_rule(threshold, min_answers)
        folder, single = results.new_folder(output), results.for_workers(model)
        (read,) = self._read([(log, model.columns)], LIGHT, options)
        return results.write(
            read.logs.only(read.rows), folder, results.mastery, single, threshold, min_answers
        )

    def _read(
        self, logs: list[tuple[Files, Collection[str] | None]], share: float, options: ReadOptions
    ) -> list[Partitions]:
        """Logs, with the columns to keep of each, partitioned alike."""
        check_options(options)
        if isinstance(skills_map := options.get("skills_map"), str | os.PathLike):
            options = {**options, "skills_map": Path(skills_map).expanduser().absolute()}
        files = [whole_files(source, options) for source, _ in logs]
        crew = self._crew()
        count = count_for([file for own in files for file in own], crew, share, self._partition_mb)
        read = [
            partitioned(crew, own, count, keep, options) for own, (_, keep) in zip(files, logs, strict=True)
        ]
        self.readings = [partitions.reading for partitions in read]
        return read

    def _crew(self) -> Crew:
        try:
            self._client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise InputError(f"The scheduler has no workers, after {PATIENCE:g} s. Start some.") from None
        ours = version("knowtrace")
        for worker, theirs in self._client.run(version, "knowtrace", on_error="return").items():
            if isinstance(theirs, str | PackageNotFoundError) and theirs != ours:
                has = f"knowtrace {theirs}" if isinstance(theirs, str) else "no knowtrace"
                raise InputError(f"The worker at {worker} has {has}. Install {ours} on every worker.")
        return Crew(self._client)


def _client_of(scheduler: object) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A cluster needs Dask. Install knowtrace with its `cluster` extra.") from error
    if isinstance(scheduler, Client):
        return scheduler
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"A cluster is a Dask client or its scheduler's address, not {scheduler!r}.")
    try:
        return Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from error

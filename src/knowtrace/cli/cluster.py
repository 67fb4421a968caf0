"""What `--scheduler` adds to `fit`, `predict` and `mastery`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowtrace.cli.console import note
from knowtrace.cli.inputs import pass_on
from knowtrace.errors import InputError
from knowtrace.wording import counted

if TYPE_CHECKING:
    from knowtrace.cluster.connection import Cluster
    from knowtrace.cluster.results import Written

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        is_eager=True,  # What -o may name depends on it.
        help="Run on this Dask scheduler's cluster. A table then goes to a new folder of Parquet files.",
    ),
]
PartitionSize = Annotated[
    float | None,
    typer.Option(
        help="With --scheduler, how much of the log one task holds. By default, it suits the workers."
    ),
]


def uses_cluster(scheduler: str | None, partition_mb: float | None) -> bool:
    if scheduler is None and partition_mb is not None:
        raise InputError("--partition-mb applies only to a cluster. Give --scheduler too.")
    return scheduler is not None


@contextmanager
def connected(scheduler: str | None, partition_mb: float | None) -> Iterator["Cluster"]:
    """A cluster, whose reader's notes are passed on afterwards."""
    from knowtrace.cluster.connection import Cluster

    with Cluster(scheduler, partition_mb=partition_mb) as cluster:
        try:
            yield cluster
        finally:
            for reading in cluster.readings:
                pass_on(reading)


def results_folder(output: Path | None) -> Path:
    from knowtrace.data.tables import table_format

    if output is None:
        raise InputError("A cluster writes its results as a folder of Parquet files. Name one with -o.")
    try:
        ending = table_format(output)
    except InputError:
        return output
    if ending != ".parquet":
        raise InputError(
            f"A cluster writes a folder of Parquet files, but {output} is named like a {ending} file."
        )
    return output


def note_written(written: "Written", output: Path) -> None:
    note(f"Wrote {counted(written.rows, 'row')} to {counted(written.files, 'Parquet file')} in {output}.")

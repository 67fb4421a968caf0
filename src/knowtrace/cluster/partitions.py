"""A log as partitions on the workers: how many there are, and the steps that make them."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from knowtrace import progress
from knowtrace.cluster import shuffle
from knowtrace.cluster.cutting import Part, cut
from knowtrace.cluster.remote import Crew, RemotePieces
from knowtrace.data import several
from knowtrace.data.log import Log, Reading
from knowtrace.data.options import ReadOptions
from knowtrace.data.read import announce, kept_of_files
from knowtrace.models.pieces import added

# In bytes of text. Below the smallest, a task takes longer to arrange than to do.
_SMALLEST, _LARGEST = 4e6, 256e6
# The share of a thread's memory that a partition's text may be, since Dask spills only between tasks. Heavy
# work, which is predicting or a joint fit, makes about five times as much of it.
LIGHT, HEAVY = 1 / 12, 1 / 30
_MOST_NOTES = 20


@dataclass(frozen=True, eq=False)
class Partitions:
    """Each learner's rows are all in one of the `logs`, in input order."""

    logs: RemotePieces[Log]
    rows: list[int]
    reading: Reading
    """Of the whole log."""


def count_for(files: list[Part], crew: Crew, share: float, megabytes: float | None) -> int:
    """Enough partitions for each to be small, and as many for every thread."""
    weight = sum(file.weight for file in files)
    if megabytes is not None:
        return max(math.ceil(weight / (megabytes * 1e6)), 1)
    workers = crew.client.scheduler_info(n_workers=-1)["workers"].values()
    limits = [worker["memory_limit"] / worker["nthreads"] for worker in workers if worker["memory_limit"]]
    needed = math.ceil(weight / min([_LARGEST, *(limit * share for limit in limits)]))
    even = crew.threads * math.ceil(needed / crew.threads)
    return max(1, needed, min(even, int(weight / _SMALLEST)))


def partitioned(
    crew: Crew, files: list[Part], count: int, keep: Collection[str] | None, options: ReadOptions
) -> Partitions:
    """Read the files as `read_log` would, and shuffle their rows by learner."""
    progress.report("Reading")
    keep, weight = (
        kept_of_files(keep, len(files), options),
        max(sum(file.weight for file in files), 1) / count,
    )
    loads = _loads(cut(files, weight, crew, options), weight)
    drafts = crew.spread(loads).derive(shuffle.deal, count, keep, options).exchanged(count, shuffle.drafts_of)
    spans, texts = zip(*added(drafts.map(shuffle.survey)), strict=True)
    ordering = several.Ordering.of(list(spans), lambda: any(drafts.map(several.repeats_order)))
    logs = drafts.derive(shuffle.partition_of, texts, ordering, keep)
    rows, readings = zip(*logs.map(_described), strict=True)
    reading = _merged(readings)
    announce(reading, sum(rows))
    return Partitions(logs, list(rows), reading)


def _loads(parts: list[Part], weight: float) -> list[list[Part]]:
    """Runs of parts, each of about this weight, for one task to read."""
    ends = accumulate(part.weight for part in parts)
    numbered = (((end - part.weight / 2) // weight, part) for end, part in zip(ends, parts, strict=True))
    return [[part for _, part in run] for _, run in groupby(numbered, lambda pair: pair[0])]


def _described(log: Log) -> tuple[int, Reading]:
    return len(log), replace(log.reading, places=(), left_out_at=())


def _merged(readings: tuple[Reading, ...]) -> Reading:
    notes = list(dict.fromkeys(note for reading in readings for note in reading.notes))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more notes."]
    left_out = added([Counter(reading.left_out) for reading in readings])
    return replace(readings[0], notes=tuple(notes), left_out=dict(left_out))

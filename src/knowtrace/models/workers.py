"""Sharing work among threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, pairwise
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from knowtrace import progress

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")
_SLICE = 1 << 15
_FEWEST_RUNS = 16


class Workers:
    """A pool that lives for one call, so that none is left over to break a fork."""

    def __init__(self, threads: int | None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = threads or cores
        self._pool = ThreadPoolExecutor(self.threads)

    def __reduce__(self) -> tuple[type[Self], tuple[int]]:
        return type(self), (self.threads,)  # A pool cannot travel to another process, but its size can.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def each(self, work: Callable[[_Piece], _Result], pieces: Sequence[_Piece]) -> Iterator[_Result]:
        """The results in the pieces' order, so that sums of them never depend on the threads."""
        if self.threads == 1 or len(pieces) == 1:
            yield from map(work, pieces)
            return
        own = int(len(pieces) <= self.threads)  # Short work should not wait for one more thread to wake.
        futures = deque(self._pool.submit(copy_context().run, work, piece) for piece in pieces[own:])
        yield from map(work, pieces[:own])
        while futures:
            yield futures.popleft().result()

    def map(
        self, work: Callable[[_Piece], _Result], pieces: Sequence[_Piece], stage: str | None = None
    ) -> list[_Result]:
        """`each`, as a list, with progress reported under the name of a `stage`."""
        done = []
        for result in self.each(work, pieces):
            done.append(result)
            if stage:
                progress.report(stage, len(done), len(pieces))
        return done

    def in_slices(self, work: Callable[[slice], _Result], length: int) -> list[_Result]:
        """Arithmetic on long vectors, in slices that stay in the cache."""
        slices = [slice(first, first + _SLICE) for first in range(0, max(length, 1), _SLICE)]
        each = -(-len(slices) // min(self.threads, -(-len(slices) // 2)))
        runs = [slices[first : first + each] for first in range(0, len(slices), each)]
        return list(chain.from_iterable(self.each(lambda run: list(map(work, run)), runs)))


def even_cuts(offsets: NDArray[np.int64], smallest: int, largest: int) -> list[tuple[int, int]]:
    """Cut a run of things, whose sizes add up as `offsets`, into ranges of about equal size.

    The cuts depend on the data alone, so results are the same for any number of threads.
    """
    total = int(offsets[-1])
    pieces = 1 if total < 2 * smallest else 2 * -(-total // (2 * largest))
    inner = np.searchsorted(offsets, np.arange(1, pieces) * (total / pieces))
    cuts = sorted({0, *inner.tolist(), len(offsets) - 1})
    return list(pairwise(cuts))


def cuts_apart(costs: NDArray[np.int64], few: int, smallest: int, largest: int) -> list[tuple[int, int]]:
    """Runs of independent problems, for a thread each to take all the way.

    Empty if threads do better to share each pass: when the problems are `few`, or one is much of the work.
    """
    if len(costs) <= few or costs.max() * _FEWEST_RUNS > costs.sum():
        return []
    return even_cuts(np.append(0, np.cumsum(costs)), smallest, largest)

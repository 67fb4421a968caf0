"""`Pieces` that stay on Dask's workers. Each is a task's result, so a lost one can be made again."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, is_dataclass
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import polars as pl

from knowtrace.data.sources import in_number_order
from knowtrace.errors import InputError
from knowtrace.models.pieces import Pieces, added

_Piece = TypeVar("_Piece", covariant=True)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

Future = Any
_SOONER = 1


class Crew:
    """A cluster's workers. Piece `n` has its home with one of them, and work on it is sent there."""

    def __init__(self, client: Any) -> None:
        self.client = client
        threads = client.nthreads()
        self._addresses = sorted(threads)
        turns = sorted((turn, n) for n, at in enumerate(self._addresses) for turn in range(threads[at]))
        self._homes = [home for _, home in turns]
        self.threads = len(turns)

    def spread(self, items: Sequence[_Item]) -> "RemotePieces[_Item]":
        """Small things, such as the names of files, as pieces."""
        return RemotePieces(self, [_Held(item) for item in items])

    def by_home(self, count: int) -> dict[int, list[int]]:
        """The numbers of `count` pieces under each home. A new worker takes a lost one's place."""
        living = self.client.nthreads()
        spare = sorted(living.keys() - set(self._addresses))
        self._addresses = [at if at in living or not spare else spare.pop() for at in self._addresses]
        homes: dict[int, list[int]] = {}
        for number in range(count):
            homes.setdefault(self._homes[number % self.threads], []).append(number)
        return homes

    def send(self, home: int, task: Any, name: str, *columns: list[Any], priority: int = 0) -> list[Future]:
        """Start a task for each row of arguments, elsewhere only if the home is lost or busy."""
        import dask

        # Dask warns of a large graph in case it holds data. Ours holds parameters.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return self.client.map(  # type: ignore[no-any-return]
                task,
                *columns,
                key=name.strip("_"),
                pure=False,
                workers=[self._addresses[home]],
                allow_other_workers=True,
                priority=priority,
            )

    def gather(self, futures: list[Future]) -> list[Any]:
        from distributed import KilledWorker

        try:
            return [held.value for held in self.client.gather(futures)]
        except InputError:
            # Of several mistakes, name the one nearest the start, and not the one that was found first.
            errors = [future.exception() for future in futures]
            messages = [str(error) for error in errors if isinstance(error, InputError)]
            raise InputError(min(messages, key=in_number_order)) from None
        except CancelledError as error:
            raise ConnectionError("The scheduler was lost, or has cancelled the work.") from error
        except KilledWorker as error:
            raise MemoryError(
                "Workers died again and again on the same part of the log, which usually means that they ran "
                "out of memory. Give them more, or make the partitions smaller."
            ) from error


@dataclass(frozen=True, eq=False)
class RemotePieces(Pieces[_Piece]):
    """The workers let go of the pieces when this is dropped."""

    crew: Crew
    futures: list[Future]

    def map(self, work: Callable[..., _Result], *arguments: Any) -> list[_Result]:
        return self.crew.gather(self.derive(work, *arguments).futures)

    def reduce(
        self, work: Callable[..., _Result], combine: Callable[[list[_Result]], _Result], *arguments: Any
    ) -> _Result:
        """Each worker combines its own results first, so that one travels from each."""
        homes = self.crew.by_home(len(self.futures))
        results = self._started(homes, work, arguments)
        combined = [
            self.crew.send(home, partial(_combined, combine), "combine", [[results[n] for n in numbers]])[0]
            if len(numbers) > 1
            else results[numbers[0]]
            for home, numbers in homes.items()
        ]
        del results
        return combine(self.crew.gather(combined))

    def total(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        return self.reduce(work, added, *arguments)

    def derive(self, work: Callable[..., _Result], *arguments: Any) -> "RemotePieces[_Result]":
        return RemotePieces(self.crew, self._started(self.crew.by_home(len(self.futures)), work, arguments))

    def only(self, wanted: Sequence[object]) -> "RemotePieces[_Piece]":
        """The pieces that are marked true."""
        return RemotePieces(self.crew, list(compress(self.futures, wanted)))

    def beside(self, other: "RemotePieces[_Item]") -> "RemotePieces[list[Any]]":
        """Each piece with the other's piece of the same number."""
        pairs = [list(pair) for pair in zip(self.futures, other.futures, strict=True)]
        return self._each(self.crew.by_home(len(pairs)), partial(_combined, list), "pair", pairs)

    def exchanged(self, count: int, combine: Callable[[list[Any]], _Result]) -> "RemotePieces[_Result]":
        """Each piece is a list of `count` shares. New piece `n` combines share `n` of them all, in order."""
        shares: list[list[Future]] = [[] for _ in self.futures]
        for home, numbers in self.crew.by_home(len(self.futures)).items():
            for n in numbers:  # Taken apart as soon as it is made, so that it can be let go of.
                pieces = [self.futures[n]] * count
                shares[n] = self.crew.send(
                    home, _share, "share", pieces, list(range(count)), priority=_SOONER
                )
        gathered = [list(column) for column in zip(*shares, strict=True)]
        return self._each(self.crew.by_home(count), partial(_combined, combine), "exchange", gathered)

    def _started(self, homes: dict[int, list[int]], work: Any, arguments: tuple[Any, ...]) -> list[Future]:
        call = [_Held((work, arguments))]
        # Pieces that share a home share a task for the arguments, which then reach it once and are not lost
        # with it. For a piece on its own, that would only be one more trip through the scheduler.
        if len(self.futures) > len(homes):
            call = self.crew.send(0, _same, "arguments", call)
        return self._each(homes, _applied, work.__name__, self.futures, call * len(self.futures)).futures

    def _each(
        self, homes: dict[int, list[int]], task: Any, name: str, *columns: list[Any]
    ) -> "RemotePieces[Any]":
        started: dict[int, Future] = {}
        for home, numbers in homes.items():
            own = ([column[n] for n in numbers] for column in columns)
            started.update(zip(numbers, self.crew.send(home, task, name, *own), strict=True))
        return RemotePieces(self.crew, [started[n] for n in range(len(started))])


class _Held:
    """A value that Dask will not search for tasks, and whose true size it knows, for spilling it to disk."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return _size(self.value, set())


def _size(value: Any, seen: set[int]) -> int:
    if id(value) in seen:
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, pl.Series | pl.DataFrame):
        return int(value.estimated_size())
    if is_dataclass(value) or type(value).__module__.startswith("knowtrace.models"):
        value = getattr(value, "__dict__", value)
    if isinstance(value, dict | list | tuple):
        return sum(_size(part, seen) for part in (value.values() if isinstance(value, dict) else value))
    return sys.getsizeof(value)


def _same(held: _Held) -> _Held:
    return held


def _applied(piece: _Held, call: _Held) -> _Held:
    work, arguments = call.value
    return _Held(work(piece.value, *arguments))


def _combined(combine: Callable[[list[Any]], Any], parts: list[_Held]) -> _Held:
    return _Held(combine([part.value for part in parts]))


def _share(piece: _Held, number: int) -> _Held:
    return _Held(piece.value[number])

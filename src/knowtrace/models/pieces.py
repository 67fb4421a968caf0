"""Data in pieces that stay where they are, be that this process or a cluster's workers."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from knowtrace.models.workers import Workers

_Piece = TypeVar("_Piece", covariant=True)
_Result = TypeVar("_Result")


class Pieces(Protocol[_Piece]):
    """`work` is a module-level function of a piece and `arguments`, and changes neither."""

    def map(self, work: Callable[..., _Result], *arguments: Any) -> list[_Result]:
        """Bring back each piece's result, in order."""

    def reduce(
        self, work: Callable[..., _Result], combine: Callable[[list[_Result]], _Result], *arguments: Any
    ) -> _Result:
        """Bring back the results as one. `combine` may be given some of them, and then its own results."""

    def total(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """Bring back the results, `added`."""

    def derive(self, work: Callable[..., _Result], *arguments: Any) -> "Pieces[_Result]":
        """Leave each piece's result beside it."""


@dataclass(frozen=True, eq=False)
class LocalPieces(Generic[_Piece]):
    """Pieces in memory, shared among threads."""

    pieces: Sequence[_Piece]
    workers: Workers

    def map(self, work: Callable[..., _Result], *arguments: Any) -> list[_Result]:
        return self.workers.map(lambda piece: work(piece, *arguments), self.pieces)

    def reduce(
        self, work: Callable[..., _Result], combine: Callable[[list[_Result]], _Result], *arguments: Any
    ) -> _Result:
        return combine(self.map(work, *arguments))

    def total(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        return added(self.workers.each(lambda piece: work(piece, *arguments), self.pieces))

    def derive(self, work: Callable[..., _Result], *arguments: Any) -> Pieces[_Result]:
        return LocalPieces(self.map(work, *arguments), self.workers)


def added(results: Iterable[_Result]) -> _Result:
    """The sum of numbers or arrays, or of tuples of them place by place. It takes one result at a time."""
    results = iter(results)
    total = deepcopy(next(results))
    for result in results:
        total = _added_to(total, result)
    return total


def _added_to(total: Any, result: Any) -> Any:
    if isinstance(total, tuple):
        return tuple(map(_added_to, total, result))
    total += result
    return total

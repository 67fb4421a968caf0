"""The record of answers, from which every state is derived."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import polars as pl

from knowtrace.errors import InputError
from knowtrace.live.errors import ConflictError
from knowtrace.models.following.follower import Answer


@dataclass(slots=True)
class Cursor:
    """How much of a learner's record someone has read."""

    count: int = 0
    arrivals: int = 0
    """The store's own counts when they read it, if others can write to it."""
    removals: int = 0


class Store(ABC):
    """Keeps each learner's answers in the order of arrival. Every change is all or nothing."""

    erasures = 0
    """How many erasures are known of that someone else may have made."""

    @abstractmethod
    def add(self, batches: Sequence[Sequence[Answer]]) -> list[int | ConflictError]:
        """Record batches together. For each: how many answers were new, or why none of them is kept."""

    def add_batch(self, answers: Sequence[Answer]) -> int:
        """Record one batch, and return how many of its answers were new."""
        [result] = self.add([answers])
        if isinstance(result, ConflictError):
            raise result
        return result

    def add_one(self, answer: Answer) -> int:
        """Record an answer. Returns how many the learner now has, or 0 for a repeat or if unknown."""
        self.add_batch([answer])
        return 0

    @abstractmethod
    def fill(self, frame: pl.DataFrame, append: bool) -> tuple[int, dict[str, Cursor]]:
        """Record a frame that is sorted by learner.

        Returns how many answers were new, and cursors past them for learners whose states are best taken
        from the frame now.
        """

    @abstractmethod
    def news(self, learner: str, cursor: Cursor) -> list[Answer] | None:
        """The answers past the cursor, which moves on. None if another process removed one before it."""

    @abstractmethod
    def latest(self, learner: str, count: int) -> list[Answer]:
        """The last answers to come in, oldest first."""

    @abstractmethod
    def retract(self, id: str) -> str | None:
        """Remove an answer, and return whose it was. None if there is none."""

    @abstractmethod
    def erase(self, learner: str) -> int:
        """Remove every trace of a learner, and return how many answers they had."""

    @abstractmethod
    def frames(self) -> list[pl.DataFrame]:
        """The whole record."""

    def close(self) -> None:  # noqa: B027 - a store need not hold anything.
        """Let go of files and connections."""


def unseen(answers: Sequence[Answer], recorded: Callable[[str], Answer | None]) -> list[Answer]:
    """The answers that are not repeats, of a recorded one or of each other."""
    fresh: list[Answer] = []
    by_id: dict[str, Answer] = {}
    for position, answer in enumerate(answers):
        if (id := answer.id) is not None:
            if (earlier := by_id.get(id) or recorded(id)) is not None:
                _check_repeat(answer, earlier, position)
                continue
            by_id[id] = answer
        fresh.append(answer)
    return fresh


def sifted(
    batches: Sequence[Sequence[Answer]], recorded: Callable[[str], Answer | None]
) -> tuple[list[int | ConflictError], list[Answer]]:
    """What `Store.add` returns, and the answers that it must record."""
    results: list[int | ConflictError] = []
    kept: list[Answer] = []
    by_id: dict[str | None, Answer] = {}
    for batch in batches:
        try:
            fresh = unseen(batch, lambda id: by_id.get(id) or recorded(id))
        except ConflictError as error:
            results.append(error)
            continue
        by_id.update((answer.id, answer) for answer in fresh)
        results.append(len(fresh))
        kept += fresh
    return results, kept


def _check_repeat(answer: Answer, earlier: Answer, position: int) -> None:
    for name, new, old in zip(Answer._fields, answer, earlier, strict=True):
        if new != old and name != "place":
            field = "correct" if name == "outcome" else name
            error = ConflictError(
                "id",
                f"{reprlib.repr(answer.id)} belongs to an answer whose {field} differs. "
                "Give each answer an id of its own, across all learners, or retract the first",
            )
            error.position = position
            raise error


def refuse_refill(frame: pl.DataFrame, recorded: Callable[[list[str]], Collection[str]]) -> None:
    """Without ids, nothing tells a log that was filled in before from one that continues it."""
    if again := recorded(frame.filter(pl.col("id").is_null())["learner"].unique().to_list()):
        raise InputError(
            f"The learner {min(again)!r} has answers here already, and this log has no ids to tell which "
            "of its rows are new. If all of them are, give --append (append=True in Python)."
        )

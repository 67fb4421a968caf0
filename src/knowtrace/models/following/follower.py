"""Following one learner from answer to answer, with the results that the batch filter would give."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import count
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from knowtrace.data.cells import numbers
from knowtrace.data.frames import cell_text
from knowtrace.data.log import Log
from knowtrace.kernels.chain import COUNTS
from knowtrace.kernels.jit import Floats

Covariates: TypeAlias = dict[str, str | float | bool]
Rule: TypeAlias = tuple[float, int]
"""For `mastered`: the threshold, and the fewest answers."""
State = TypeVar("State")


class Answer(NamedTuple):
    """One row of a log, cleaned: an answer, a study event or a question."""

    learner: str
    skill: str
    """Several are sorted and joined."""
    outcome: int
    item: str | None = None
    item_group: str | None = None
    id: str | None = None
    time: float | None = None
    covariates: Covariates | None = None
    place: float | None = None
    """What orders a learner's answers: the time, unless a past log's `order` overruled it."""

    def label(self, covariate: str) -> str | None:
        """A covariate as an id."""
        value = self.covariates.get(covariate) if self.covariates else None
        return None if value is None else cell_text(value)

    def number(self, covariate: str) -> float | None:
        """A covariate as a number, or None if it is blank or is none."""
        value = self.covariates.get(covariate) if self.covariates else None
        if isinstance(value, str):
            value = numbers(pl.Series([value]))[0]
        return None if value is None else float(value)


class Standing(NamedTuple):
    """A learner on a skill."""

    answers: int
    right: int
    mastery: float
    p_correct: float
    further: dict[str, float]
    """The other columns that this model's `mastery` table has."""


class Follower(ABC, Generic[State]):
    """Everything about a learner is in their state, and none of it here. One thread calls it at a time."""

    numeric: tuple[str, ...] = ()
    """The covariates that the model reads as numbers."""

    @abstractmethod
    def new(self, learner: str) -> State:
        """A learner who has answered nothing."""

    @abstractmethod
    def states(self, log: Log) -> dict[str, State]:
        """Each learner after a log with no questions and no blank skills, at the batch filter's speed."""

    @abstractmethod
    def step(self, state: State, answer: Answer) -> tuple[float, float]:
        """Take in the learner's next answer, in constant time; a question changes nothing.

        Returns its `p_correct`, and the lowest mastery of its skills after it.
        """

    @abstractmethod
    def skills(self, state: State) -> list[str]:
        """Those that the learner has practised."""

    @abstractmethod
    def standing(self, state: State, question: Answer) -> Standing:
        """On the question's one skill, at its time."""

    @abstractmethod
    def answers_left(self, state: State, question: Answer, rule: Rule) -> int | None:
        """The median number of such questions until their one skill is mastered; None if over 50."""


def positions_of(ids: Iterable[str], first: int = 0) -> dict[str, int]:
    return dict(zip(ids, count(first), strict=False))


def mean_level(chain: Floats) -> float:
    return float(chain[:-COUNTS] @ np.arange(len(chain) - COUNTS))

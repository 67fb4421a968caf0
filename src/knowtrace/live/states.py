"""Learners' states, derived from the record when they are asked for and kept up with it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from knowtrace.data.log import COLUMNS, Log
from knowtrace.errors import InputError
from knowtrace.live import records
from knowtrace.live.errors import FieldError
from knowtrace.live.store import Cursor, Store
from knowtrace.models.base import Model
from knowtrace.models.following.choice import follower_of
from knowtrace.models.following.follower import Answer, Follower
from knowtrace.outcomes import QUESTION

# From this many answers on, the batch filter makes up for the cost of building a frame.
_LONG_HISTORY = 4_000


@dataclass(slots=True)
class _Followed:
    state: Any
    cursor: Cursor
    latest: float = -math.inf
    """The highest `place` so far. An answer below it is late."""


class States:
    """Under one model. With `most`, only so many learners are kept, and the others derived again."""

    def __init__(self, model: Model, store: Store, most: int | None) -> None:
        self.follower: Follower[Any] = follower_of(model.parameters)
        self.covariates = [name for name in model.columns if name not in COLUMNS]
        self._store, self._most = store, most
        self._followed: dict[str, _Followed] = {}
        self._erasures = store.erasures

    def check(self, answer: Answer) -> None:
        """Refuse an answer that the model cannot read."""
        for name in self.follower.numeric:
            if answer.number(name) is None and answer.label(name) is not None:
                raise FieldError(
                    f"covariates.{name}", "must be a number, as it was when the model was fitted"
                )

    def current(self, learner: str) -> Any:
        """The state after all of the learner's recorded answers."""
        followed = self._followed.pop(
            learner, None
        )  # Left out if anything fails, and else put back as newest.
        if followed is None or not self._caught_up(followed, learner):
            followed = self._replayed(learner)
        if self._erasures != self._store.erasures:  # Another process does not say whom it erased.
            self._erasures = self._store.erasures
            self._followed.clear()
        if followed.cursor.count:
            self._followed[learner] = followed
            if self._most and len(self._followed) > self._most:
                self._followed = dict(list(self._followed.items())[self._most // 4 :])
        return followed.state

    def mastery_after(self, answer: Answer, number: int) -> float:
        """Of the skills of an answer that the store has just taken, as the learner's `number`th."""
        followed, place = self._followed.get(answer.learner), answer.place
        if number == 1:
            followed = self._followed[answer.learner] = _Followed(self.follower.new(answer.learner), Cursor())
        if (
            followed is not None
            and number == followed.cursor.count + 1
            and (place is None or place >= followed.latest)
        ):
            followed.cursor.count = number
            if place is not None:
                followed.latest = place
            return self.follower.step(followed.state, answer)[1]
        return self.follower.step(
            self.current(answer.learner), Answer(answer.learner, answer.skill, QUESTION)
        )[1]

    def _caught_up(self, followed: _Followed, learner: str) -> bool:
        if (news := self._store.news(learner, followed.cursor)) is None:
            return False
        for answer in news:
            if answer.place is not None:
                if answer.place < followed.latest:
                    return False
                followed.latest = answer.place
            self.follower.step(followed.state, answer)
        return True

    def _replayed(self, learner: str) -> _Followed:
        cursor = Cursor()
        answers = records.in_order(self._store.news(learner, cursor) or [])
        latest = max((answer.place for answer in answers if answer.place is not None), default=-math.inf)
        if len(answers) >= _LONG_HISTORY:
            # The batch refuses text that an earlier model let into a numeric covariate. Steps skip it.
            with suppress(InputError):
                return _Followed(self.follower.states(self._log_of(answers))[learner], cursor, latest)
        state = self.follower.new(learner)
        for answer in answers:
            self.follower.step(state, answer)
        return _Followed(state, cursor, latest)

    def _log_of(self, answers: list[Answer]) -> Log:
        """In this order, whatever their times."""
        frame = records.from_answers(answers).with_columns(order=pl.int_range(pl.len()))
        return self._with_covariates(Log(frame))

    def _with_covariates(self, log: Log) -> Log:
        missing = [pl.lit(None).alias(name) for name in self.covariates if name not in log.frame.columns]
        return Log(log.frame.with_columns(missing), log.reading) if missing else log

    def of_log(self, log: Log) -> dict[str, Any]:
        return self.follower.states(self._with_covariates(log))

    def adopt(self, states: dict[str, Any], frame: pl.DataFrame, cursors: dict[str, Cursor]) -> None:
        """Take the states of learners whose whole record is in `frame`."""
        latest = dict(frame.group_by("learner").agg(pl.max("place").fill_null(-math.inf)).iter_rows())
        for learner, cursor in cursors.items():
            self._followed[learner] = _Followed(states[learner], cursor, latest[learner])

    def forget(self, learner: str) -> None:
        self._followed.pop(learner, None)

"""A model inside a running tutor."""

import copy
import os
import reprlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import polars as pl

from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError
from knowtrace.live import fields, recommending, records
from knowtrace.live.curriculum import Curriculum
from knowtrace.live.databases import database_at
from knowtrace.live.errors import ConflictError, FieldError, UnknownAnswerError
from knowtrace.live.memory import MemoryStore
from knowtrace.live.recommending import Adviser, Policy, Recommendation
from knowtrace.live.sql import SqlStore
from knowtrace.live.states import States
from knowtrace.live.store import Store
from knowtrace.models.base import Model
from knowtrace.models.checks import check_mastery_rule
from knowtrace.models.following.follower import Answer
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS
from knowtrace.models.tracing import is_mastered
from knowtrace.outcomes import QUESTION

MOST_CACHED_LEARNERS = 50_000
_MASTERY_COLUMNS = ("learner", "skill", "answers", "right", "mastery", "mastered", "p_correct")


class Tracker:
    """Keeps learners' answers, and what the model makes of them. Threads may share one.

    Args:
        model: Any fitted model.
        store: `sqlite:///class.db` or `postgresql://user@host/database`. Without one, answers stay in memory.
        items: For `recommend`: a table with `skill` and `item`, or a dict that gives each skill its items.
        prerequisites: A table with `skill` and `prerequisite`, or a dict that gives each skill its own.
        threshold: The mastery that counts as mastered.
        min_answers: The fewest answers on a skill that can show it, of which one must be right.
    """

    def __init__(
        self,
        model: Model,
        store: str | os.PathLike[str] | None = None,
        *,
        items: Any = None,
        prerequisites: Any = None,
        threshold: float = MASTERY_THRESHOLD,
        min_answers: int = MIN_ANSWERS,
    ) -> None:
        check_mastery_rule(threshold, min_answers)
        self._rule = float(threshold), int(min_answers)
        self._curriculum = Curriculum().given(items, prerequisites)
        self._lock = threading.RLock()
        _ = _checked(model).parameters  # Before a store is made for nothing.
        self._durable = store is not None
        self._store: Store = MemoryStore() if store is None else SqlStore(database_at(store))
        # A database keeps its own writers apart, and readers need not wait for its disk.
        self._writing: AbstractContextManager[Any] = nullcontext() if self._durable else self._lock
        self.swap(model)

    @property
    def model(self) -> Model:
        """The model in use."""
        return self._model

    def swap(self, model: Model) -> None:
        """Use another model from now on, such as a refitted one. States follow from the answers again."""
        model = copy.copy(_checked(model))  # Fitting the caller's again must not change this one.
        states = States(model, self._store, MOST_CACHED_LEARNERS if self._durable else None)
        bank = None if self._curriculum.closed else Curriculum.of(model).bank
        with self._lock:
            self._model, self._states = model, states
            if bank is not None:
                self._curriculum = Curriculum(bank, self._curriculum.prerequisites)

    def observe(
        self,
        learner: Any,
        skill: Any,
        correct: Any,
        item: Any = None,
        *,
        time: Any = None,
        id: Any = None,
        item_group: Any = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> float:
        """Record an answer, and return the learner's mastery of its skill (the lowest, of several).

        `correct` is true, false, or -1 for a study event. An `id` makes a repeat count once, and lets the
        answer be retracted. A `time` puts a late one in its place. With a store, it is durable on return.
        """
        answer = fields.answer(learner, skill, correct, item, time, id, item_group, covariates)
        if covariates:
            self._states.check(answer)
        if self._durable:
            self._store.add_one(answer)
        self._lock.acquire()  # Quicker than `with`, by a twentieth of this whole call.
        try:
            return self._states.mastery_after(answer, 0 if self._durable else self._store.add_one(answer))
        finally:
            self._lock.release()

    def observe_many(self, answers: Iterable[Mapping[str, Any]]) -> int:
        """Record all of these dicts of `observe`'s fields, or none. Returns how many were new."""
        try:
            batch = self.checked(answers)
            with self._writing:
                return self._store.add_batch(batch)
        except FieldError as error:
            raise InputError(
                f"Answer {error.position + 1}: {error} None of the batch was recorded."
            ) from error

    def checked(self, answers: Iterable[Mapping[str, Any]]) -> list[Answer]:
        """Dicts of `observe`'s fields, as a batch for `record`."""
        return fields.batch(answers, self._states.check)

    def record(self, batches: Sequence[Sequence[Answer]]) -> list[int | ConflictError]:
        """Commit several callers' batches at once. For each: how many were new, or why none is kept."""
        with self._writing:
            return self._store.add(batches)

    def fill(self, log: Source, *, append: bool = False) -> int:
        """Record a past log whole or not at all, and return how many of its answers were new.

        Rows with no id for a learner who has answers already may be a repeat, so they need `append=True`.
        """
        states = self._states
        read = read_log(log, keep=("item", "item_group", "time", *states.covariates))
        read = records.answered(self.model.parameters.matched(read))
        if not len(read):
            return 0
        frame = records.from_log(read, states.covariates)
        # A database's states are derived when asked for, but this is also what refuses text for a number.
        filled = states.of_log(read) if not self._durable or states.follower.numeric else {}
        with self._writing:
            added, cursors = self._store.fill(frame, append)
            if cursors:
                states.adopt(filled, frame, cursors)
            return added

    def retract(self, id: Any) -> None:
        """Undo the answer with this id, as if it had never been sent."""
        with self._writing:
            if (learner := self._store.retract(fields.key("id", id))) is None:
                raise UnknownAnswerError(f"No answer has the id {reprlib.repr(id)}.")
            with self._lock:
                self._states.forget(learner)

    def erase(self, learner: Any) -> int:
        """Remove a learner from memory and from the store's files. Returns how many answers they had."""
        name = fields.key("learner", learner)
        with self._writing:
            try:
                return self._store.erase(name)
            finally:
                with self._lock:
                    self._states.forget(name)

    def mastery(self, learner: Any, skill: Any, *, time: Any = None) -> float:
        """The chance that a skill is mastered: at `time`, or else as of the learner's last answer on it."""
        return self._ask(fields.question(learner, skill, time=time))[1]

    def mastered(self, learner: Any, skill: Any, *, time: Any = None) -> bool:
        """Whether the skill, or each of several, meets the tracker's rule."""
        return all(row["mastered"] for row in self.mastery_rows(learner, [skill], time=time))

    def p_correct(
        self,
        learner: Any,
        skill: Any,
        item: Any = None,
        *,
        time: Any = None,
        item_group: Any = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> float:
        """The chance that the learner's next answer would be right."""
        question = fields.question(
            learner, skill, item=item, time=time, item_group=item_group, covariates=covariates
        )
        self._states.check(question)
        return self._ask(question)[0]

    def _ask(self, question: Answer) -> tuple[float, float]:
        with self._lock:
            return self._states.follower.step(self._states.current(question.learner), question)

    def mastery_rows(
        self, learner: Any, skills: Sequence[str] | None = None, *, time: Any = None
    ) -> list[dict[str, Any]]:
        """The learner's rows of `Model.mastery`, as dicts: for these skills, or else all they practised."""
        name, now, rows = fields.key("learner", learner), fields.seconds(time), []
        with self._lock:
            follower, state = self._states.follower, self._states.current(name)
            for skill in sorted(follower.skills(state)) if skills is None else fields.each_skill(skills):
                answers, right, mastery, p_correct, further = follower.standing(
                    state, Answer(name, skill, QUESTION, time=now)
                )
                mastered = bool(is_mastered(mastery, answers, right, *self._rule))
                values = name, skill, answers, right, mastery, mastered, p_correct
                rows.append(dict(zip(_MASTERY_COLUMNS, values, strict=True)) | further)
        return rows

    def recommend(
        self,
        learner: Any,
        items: Any = None,
        prerequisites: Any = None,
        *,
        skills: Sequence[str] | None = None,
        target: float = recommending.TARGET,
        candidates: int = recommending.CANDIDATES,
        avoid_last: int = recommending.AVOID_LAST,
        stuck_after: int = recommending.STUCK_AFTER,
        limit: int | None = None,
        time: Any = None,
    ) -> Recommendation:
        """What the learner should practise next.

        Args:
            learner: Who; they need not have answered yet.
            items: An item bank, in place of the tracker's.
            prerequisites: In place of the tracker's.
            skills: Offer only these, and their prerequisites.
            target: The chance of success that candidate items should be nearest to.
            candidates: How many items to give for each skill.
            avoid_last: Leave out the items of this many last answers, unless a skill has no other.
            stuck_after: Flag a skill with this many answers and mastery below a half, or with twice as many.
            limit: Give only this many skills, which is quicker.
            time: Now, for a model that forgets with time.
        """
        name, policy = (
            fields.key("learner", learner),
            Policy(*self._rule, target, candidates, avoid_last, stuck_after, limit),
        )
        curriculum, now = self._curriculum.given(items, prerequisites), fields.seconds(time)
        only = None if skills is None else fields.each_skill(skills)
        with self._lock:
            adviser = Adviser(self._states.follower, self._states.current(name), name, now, policy)
            return adviser.recommend(
                curriculum, only, self._store.latest(name, max(avoid_last, recommending.REMEMBERED))
            )

    def export(self) -> pl.DataFrame:
        """Every answer, as a log that `fit` reads. Times are in seconds since 1970."""
        with self._writing:
            frames = self._store.frames()
        return records.exported(frames)

    def warm_up(self) -> None:
        """Load or compile the kernels now, which the first answers would otherwise wait for."""
        with self._lock:
            follower, name = self._states.follower, "nobody"
            state = follower.new(name)
            follower.step(state, fields.answer(name, ["a", "b"], True))
            follower.answers_left(state, fields.question(name, "a"), self._rule)

    def close(self) -> None:
        """Let go of the store."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"A tracker needs a fitted model, such as kt.load(path) gives, not {reprlib.repr(model)}."
        )
    return model

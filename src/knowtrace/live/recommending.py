"""What a learner should practise next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knowtrace.data.labels import SKILL_JOINER
from knowtrace.live.curriculum import Curriculum, Item
from knowtrace.models.checks import check_number, check_whole
from knowtrace.models.following.follower import Answer, Follower, Standing
from knowtrace.models.tracing import is_mastered
from knowtrace.outcomes import QUESTION, RIGHT, STUDY

TARGET = 0.7
CANDIDATES = 3
AVOID_LAST = 10
STUCK_AFTER = 10
REMEMBERED = 200
"""How many of a learner's last answers are looked at, so that among equal items the stalest comes first."""
_GOOD_RUN = 4


@dataclass(frozen=True)
class Candidate:
    """An item, and the chance that the learner would get it right."""

    item: str
    p_correct: float


@dataclass(frozen=True)
class Practice:
    """A skill that is not mastered yet, and whose prerequisites are."""

    skill: str
    mastery: float
    answers: int
    answers_left: int | None
    """The median of further answers until it is mastered; None if that is over 50."""
    stuck: bool
    """Whether practice is not helping, so that something else should be tried."""
    items: tuple[Candidate, ...]


@dataclass(frozen=True)
class Recommendation:
    """The skills to practise, best first. It can be indexed and looped over as they can."""

    learner: str
    done: bool
    """Whether every skill is mastered."""
    message: str
    skill: str | None
    """The first of `skills`."""
    item: str | None
    """That skill's first candidate."""
    skills: tuple[Practice, ...]
    locked: dict[str, tuple[str, ...]]
    """The other unmastered skills, each with the prerequisites that it waits for."""

    def __iter__(self) -> Iterator[Practice]:
        return iter(self.skills)

    def __len__(self) -> int:
        return len(self.skills)

    def __getitem__(self, place: int) -> Practice:
        return self.skills[place]


@dataclass(frozen=True)
class Policy:
    """`Tracker.recommend`'s settings."""

    threshold: float
    min_answers: int
    target: float
    candidates: int
    avoid_last: int
    stuck_after: int
    limit: int | None

    def __post_init__(self) -> None:
        check_number("target", self.target, 0, 1)
        check_whole("candidates", self.candidates, 0, 10**6)
        check_whole("avoid_last", self.avoid_last, 0, 10**6)
        check_whole("stuck_after", self.stuck_after, 1, 10**6)
        if self.limit is not None:
            check_whole("limit", self.limit, 1, 10**6)

    def is_stuck(self, standing: Standing, right_run: int) -> bool:
        """For a skill that is not mastered: still unlikely to be, or after twice as many answers.

        A learner who keeps being right needs no teaching, however slow the model is to agree. They are
        flagged far later, so that a bar which is out of reach cannot hold them for ever.
        """
        if right_run >= _GOOD_RUN or standing.right == standing.answers:
            return standing.answers >= max(10 * self.stuck_after, self.min_answers)
        enough = self.stuck_after if standing.mastery < 0.5 else max(2 * self.stuck_after, self.min_answers)
        return standing.answers >= enough


@dataclass(frozen=True)
class Adviser:
    """For one learner at one moment."""

    follower: Follower[Any]
    state: Any
    learner: str
    time: float | None
    policy: Policy

    def recommend(
        self, curriculum: Curriculum, only: list[str] | None, latest: Sequence[Answer]
    ) -> Recommendation:
        policy, skills = self.policy, curriculum.skills(self.follower.skills(self.state), only)
        standings = {skill: self.follower.standing(self.state, self._question(skill)) for skill in skills}
        left = {
            skill: standing
            for skill, standing in standings.items()
            if not is_mastered(
                standing.mastery, standing.answers, standing.right, policy.threshold, policy.min_answers
            )
        }
        locked = {
            skill: waiting
            for skill in left
            if (waiting := tuple(other for other in curriculum.prerequisites.get(skill, ()) if other in left))
        }

        runs = _right_runs(latest)
        stuck = {skill: policy.is_stuck(standing, runs[skill]) for skill, standing in left.items()}

        def rank(skill: str) -> tuple[bool, bool, float]:
            """Finish what is begun, nearest first; then begin in the curriculum's order; stuck ones last."""
            begun = left[skill].answers > 0
            return stuck[skill], not begun, -left[skill].mastery * begun

        ages = {answer.item: len(latest) - at for at, answer in enumerate(latest)}
        offered = tuple(
            self._practice(skill, left[skill], stuck[skill], curriculum.bank.get(skill, []), ages)
            for skill in sorted((skill for skill in left if skill not in locked), key=rank)[: policy.limit]
        )
        first = offered[0] if offered else None
        return Recommendation(
            self.learner,
            done=bool(skills) and not left,
            message=_message(first, bool(skills)),
            skill=first.skill if first else None,
            item=first.items[0].item if first and first.items else None,
            skills=offered,
            locked=locked,
        )

    def _question(self, skill: str, item: Item | None = None) -> Answer:
        if item is None:
            return Answer(self.learner, skill, QUESTION, time=self.time)
        return Answer(self.learner, skill, QUESTION, item.name, item.group, None, self.time)

    def _practice(
        self, skill: str, standing: Standing, stuck: bool, items: list[Item], ages: dict[str | None, int]
    ) -> Practice:
        policy, never = self.policy, float("inf")
        fresh = [item for item in items if ages.get(item.name, never) > policy.avoid_last]
        if items and not fresh:
            fresh = [max(items, key=lambda item: ages[item.name])]
        step, state = self.follower.step, self.state
        chances = [step(state, self._question(item.skills, item))[0] for item in fresh]
        staleness = [ages.get(item.name, never) for item in fresh]
        order = np.lexsort((np.negative(staleness), np.abs(np.subtract(chances, policy.target))))
        best = order[: policy.candidates].tolist()
        first = self._question(skill, fresh[best[0]] if best else None)
        return Practice(
            skill,
            standing.mastery,
            standing.answers,
            self.follower.answers_left(state, first, (policy.threshold, policy.min_answers)),
            stuck,
            tuple(Candidate(fresh[at].name, chances[at]) for at in best),
        )


def _right_runs(answers: Sequence[Answer]) -> Counter[str]:
    """For each skill, how many right answers in a row these end with."""
    runs: Counter[str] = Counter()
    for answer in answers:
        if answer.outcome != STUDY:
            for skill in answer.skill.split(SKILL_JOINER):
                runs[skill] = runs[skill] + 1 if answer.outcome == RIGHT else 0
    return runs


def _message(first: Practice | None, any_skills: bool) -> str:
    if not any_skills:
        return "No skills are known yet. Give an item bank, or name the skills."
    if first is None:
        return "Nothing is left: every skill is mastered."
    if first.stuck:
        return f"Practice is not helping with {first.skill}: try teaching it again."
    return f"Practise {first.skill}."

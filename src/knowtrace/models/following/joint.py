"""Following a learner under the joint model."""

from dataclasses import dataclass, field
from functools import lru_cache
from math import nan

import numpy as np

from knowtrace.data.labels import BLANK, SKILL_JOINER
from knowtrace.data.log import Log
from knowtrace.kernels import context, joint_single, single
from knowtrace.kernels.chain import ANSWERS, COUNTS, RIGHTS
from knowtrace.kernels.context import ITEM_STATE, LEARNER_STATE, SKILL_STATE, STANDING
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models import tracing
from knowtrace.models.following import ahead
from knowtrace.models.following.follower import Answer, Follower, Rule, Standing, mean_level, positions_of
from knowtrace.models.joint.parameters import JointParameters
from knowtrace.models.joint.terms import covariate_signal
from knowtrace.models.steps import shards_of
from knowtrace.outcomes import QUESTION, RIGHT, WRONG


@dataclass(slots=True)
class Learner:
    """The arrays of `joint_single.step`, which have room to spare, and the row of each id in them."""

    own: Floats
    skills: Floats
    items: Floats
    skill_rows: dict[str, int] = field(default_factory=dict)
    item_rows: dict[str, int] = field(default_factory=dict)
    members: dict[str, Codes] = field(default_factory=dict)
    """For each skill, or joined skills, that has come up."""


class JointFollower(Follower[Learner]):
    def __init__(self, parameters: JointParameters) -> None:
        layout, vocabulary, starts = parameters.layout, parameters.vocabulary, parameters.ladders.starts
        self._parameters, self._timed, self.numeric = parameters, vocabulary.timed, tuple(vocabulary.numeric)
        self._skills, self._sets, self._items, self._groups = (
            positions_of(vocabulary.names(signal)) for signal in ("skill", "skill_set", "item", "item_group")
        )
        self._categories = {
            name: positions_of(vocabulary.names(covariate_signal(name))) for name in vocabulary.categorical
        }
        self._standardised = lru_cache(4096)(
            lambda column, value: vocabulary.standardised(column, np.array(value))
        )
        self._fitted = joint_single.Fitted(
            parameters.rates,
            layout.indexes,
            layout.terms,
            parameters.weights,
            np.hstack((np.zeros((len(starts), SKILL_STATE)), starts, np.zeros((len(starts), COUNTS)))),
            parameters.ladders.moves,
            parameters.bars,
            np.zeros((1, len(layout.schema.code_names)), np.int32),
            np.zeros(len(layout.schema.value_names)),
            np.zeros((1, layout.schema.step_indexes), np.int32),
            np.zeros((joint_single.SCRATCH_ROWS, LEARNER_STATE + starts.shape[1])),
        )
        state, members = self.new(""), np.zeros((1, 3), np.int32)
        arrays = state.own, state.skills, state.items, members
        self._step = single.specialised(joint_single.step, self._fitted, *arrays, 0, 0, 0, 0, nan)

    def new(self, learner: str) -> Learner:
        return Learner(
            np.zeros(LEARNER_STATE), np.empty((4, self._fitted.fresh.shape[1])), np.zeros((16, ITEM_STATE))
        )

    def states(self, log: Log) -> dict[str, Learner]:
        attempts, learners = self._parameters.attempts(log), []
        # One string for each id, however many learners have it.
        all_skills, all_items = log.tags.names.to_numpy(), log.labels("item").names.to_numpy()
        for shard in shards_of(log):
            walked = self._parameters.walk(attempts, shard, False)
            steps, states = walked.plan.steps, walked.states
            skills = np.hstack((states.skills, tracing.run_filter(walked.plan).states))
            owners, slots = states.item_owners[1:].T
            skill_names, item_names = all_skills[steps.skills].tolist(), all_items[slots].tolist()
            everyone = np.arange(len(states.learners) + 1)
            skill_starts = np.searchsorted(steps.learners - shard.first_learner, everyone).tolist()
            item_starts = np.searchsorted(owners, everyone)
            # The batch tells items apart by the log's codes, and a learner on their own by row.
            latest = np.flatnonzero(states.learners[owners, context.SLOT] == slots + 1)
            states.learners[owners[latest], context.SLOT] = latest - item_starts[owners[latest]] + 2
            for at, own in enumerate(states.learners):
                practised, tried = slice(*skill_starts[at : at + 2]), slice(*item_starts[at : at + 2])
                items = states.items[tried.start : tried.stop + 1].copy()
                items[0] = 0.0
                rows = positions_of(skill_names[practised]), positions_of(item_names[tried], 1)
                learners.append(Learner(own.copy(), skills[practised].copy(), items, *rows))
        return dict(zip(log.labels("learner").names, learners, strict=True))

    def step(self, state: Learner, answer: Answer) -> tuple[float, float]:
        _, skill, outcome, item, group, _, time, _, _ = answer
        if (members := state.members.get(skill)) is None:
            members = self._members(state, skill, outcome)
        slot = code = BLANK
        if item is not None and self._items:
            slot, code = state.item_rows.get(item, 0), self._items.get(item, BLANK)
            if not slot and outcome in (RIGHT, WRONG):
                slot = state.item_rows[item] = len(state.item_rows) + 1
                if slot == len(state.items):
                    state.items = _doubled(state.items)
        if self._categories or self.numeric:
            self._set_covariates(answer)
        return self._step(
            self._fitted,
            state.own,
            state.skills,
            state.items,
            members,
            slot,
            code,
            BLANK if group is None else self._groups.get(group, BLANK),
            outcome,
            time if self._timed and time is not None else nan,
        )

    def _members(self, state: Learner, skills: str, outcome: int) -> Codes:
        members, rows, together = [], state.skill_rows, self._sets.get(skills, BLANK)
        for skill in skills.split(SKILL_JOINER):
            code = self._skills.get(skill, BLANK)
            if skill not in rows and outcome != QUESTION:
                if len(rows) == len(state.skills):
                    state.skills = _doubled(state.skills)
                state.skills[len(rows)] = self._fitted.fresh[code]
                rows[skill] = len(rows)
            members.append((rows.get(skill, BLANK), code, together))
        found = _as_array(tuple(members))
        if outcome != QUESTION:
            state.members[skills] = found
        return found

    def _set_covariates(self, answer: Answer) -> None:
        for column, (name, known) in enumerate(self._categories.items(), context.OWN_CODES):
            self._fitted.codes[0, column] = known.get(answer.label(name) or "", BLANK)
        for column, name in enumerate(self.numeric):
            number = answer.number(name)
            self._fitted.values[context.OWN_VALUES + column] = self._standardised(
                column, nan if number is None else number
            )

    def skills(self, state: Learner) -> list[str]:
        return list(state.skill_rows)

    def _practised(self, state: Learner, skill: str) -> Floats:
        row = state.skill_rows.get(skill)
        return self._fitted.fresh[self._skills.get(skill, BLANK)] if row is None else state.skills[row]  # type: ignore[no-any-return]

    def standing(self, state: Learner, question: Answer) -> Standing:
        practised, (p_correct, mastery) = self._practised(state, question.skill), self.step(state, question)
        further = {"level": mean_level(practised[SKILL_STATE:]), "ability": float(practised[STANDING])}
        return Standing(int(practised[ANSWERS]), int(practised[RIGHTS]), mastery, p_correct, further)

    def answers_left(self, state: Learner, question: Answer, rule: Rule) -> int | None:
        self._set_covariates(question)
        median = ahead.under_joint(
            ahead.futures_of(self._practised(state, question.skill)),
            ahead.futures_of(state.own),
            self._fitted,
            state.items,
            np.array([[0, self._skills.get(question.skill, BLANK), BLANK]], np.int32),
            self._items.get(question.item or "", BLANK),
            self._groups.get(question.item_group or "", BLANK),
            question.time if self._timed and question.time is not None else nan,
            rule,
        )
        return median or None


@lru_cache(1 << 14)
def _as_array(members: tuple[tuple[int, int, int], ...]) -> Codes:
    return np.array(members, np.int32)


def _doubled(rows: Floats) -> Floats:
    return np.concatenate((rows, np.zeros(rows.shape)))

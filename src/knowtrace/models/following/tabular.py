"""Following a learner under any model whose probabilities are tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter, methodcaller

import numpy as np

from knowtrace.data.labels import BLANK, SKILL_JOINER
from knowtrace.data.log import Log
from knowtrace.kernels import single
from knowtrace.kernels.chain import ANSWERS, COUNTS, RIGHTS
from knowtrace.kernels.jit import Floats
from knowtrace.models import tabular, tracing
from knowtrace.models.following import ahead
from knowtrace.models.following.follower import Answer, Follower, Rule, Standing, mean_level, positions_of
from knowtrace.models.steps import shards_of
from knowtrace.outcomes import QUESTION

_CACHED = 1 << 16

Key = tuple[int, ...]
"""Positions among the model's ids. Caches go by these, and so hold no learner's name."""


@dataclass(slots=True)
class Chains:
    """A learner's state."""

    by_skill: dict[str, Floats] = field(default_factory=dict)
    earlier: dict[str, Key] = field(default_factory=dict)
    """For each skill, the last answer's ids in the columns that the model recalls."""
    shared: Floats | None = None
    """The chance of each level, if the learner has one level across skills."""


class TabularFollower(Follower[Chains]):
    def __init__(self, parameters: tabular.TabularParameters) -> None:
        self._parameters, ladder = parameters, parameters.ladder
        self._shape = np.append([len(ladder.reach) - 1, parameters.capped], np.zeros(len(ladder.levels)))
        positions = {name: positions_of(ids) for name, ids in parameters.known.items()}
        self._skills = positions.pop("skill")
        self._others = [(_cell_getter(name), known) for name, known in positions.items()]
        self._columns = ["skill", *positions]
        self._recalled = [self._columns.index(name) for name in parameters.recalled]
        if self._recalled:
            self._columns += [tabular.OUTCOME, *map(tabular.previous, parameters.recalled)]
        ties, derived = parameters.ties, self._columns[1 + len(positions) :]
        start = self._cached(lambda ids: np.append(parameters.starts(ids)[0], np.zeros(COUNTS)), ties.starts)
        right = self._cached(lambda ids: parameters.bounded_right(ids)[0], ties.right)
        moves = self._cached(lambda ids: parameters.moves(ids)[0], (*ties.moves, *derived))
        bar = self._cached(lambda ids: parameters.bars(ids["skill"])[0], ("skill",))
        self._start = lru_cache(_CACHED)(start)
        self._tables = lru_cache(_CACHED)(lambda key: (right(key), moves(key), float(bar(key))))
        row = self._shape
        self._step = single.specialised(single.step, row, row, np.eye(2), 0.0, QUESTION, row)

    def _cached(
        self, row: Callable[[tabular.Ids], Floats], columns: tuple[str, ...]
    ) -> Callable[[Key], Floats]:
        """One row of a table, worked out once for all the keys that agree on its columns."""
        places, names = [self._columns.index(name) for name in columns], self._columns
        rows: dict[Key, Floats] = {}

        def cached(key: Key) -> Floats:
            if (found := rows.get(part := tuple([key[place] for place in places]))) is None:
                if len(rows) >= _CACHED:
                    rows.clear()
                ids = dict(zip(names, np.array(key, np.int32)[:, None], strict=True))
                found = rows[part] = np.array(row(ids), np.float64, order="C")
            return found

        return cached

    def new(self, learner: str) -> Chains:
        return Chains()

    def states(self, log: Log) -> dict[str, Chains]:
        parameters, planner = self._parameters, self._parameters.planner(log)
        learners, skills = [Chains() for _ in log.labels("learner").names], log.tags.names.to_list()
        recalled = [log.labels(name).recoded(parameters.known[name]) for name in parameters.recalled]
        for shard in shards_of(log):
            plan = planner(shard, False)
            pairs = list(zip(plan.steps.learners.tolist(), plan.steps.skills.tolist(), strict=True))
            filtered = tracing.run_filter(plan)
            for (learner, skill), chain in zip(pairs, filtered.states, strict=True):
                learners[learner].by_skill[skills[skill]] = chain
            if parameters.across_skills:
                for learner, sequence in zip(*np.unique(plan.steps.learners, return_index=True), strict=True):
                    learners[learner].shared = filtered.chances[sequence].copy()
            if recalled:
                last = plan.steps.rows[plan.steps.offsets[1:] - 1]
                for (learner, skill), *codes in zip(
                    pairs, *(ids[last].tolist() for ids in recalled), strict=True
                ):
                    learners[learner].earlier[skills[skill]] = tuple(codes)
        return dict(zip(log.labels("learner").names, learners, strict=True))

    def step(self, state: Chains, answer: Answer) -> tuple[float, float]:
        skill, outcome = answer.skill, answer.outcome
        if SKILL_JOINER in skill:
            return _merged(self.step(state, part) for part in _parts(answer))
        key = (
            self._key(state, answer) if self._others or self._recalled else (self._skills.get(skill, BLANK),)
        )
        if (chain := state.by_skill.get(skill)) is None:
            chain = self._start(key).copy()
            if outcome != QUESTION:
                state.by_skill[skill] = chain
        if self._recalled and outcome != QUESTION:
            state.earlier[skill] = tuple([key[place] for place in self._recalled])
        right, moves, bar = self._tables(key)
        return self._step(chain, right, moves, bar, outcome, self._shape)

    def _key(self, state: Chains, answer: Answer) -> Key:
        key: Key = (self._skills.get(answer.skill, BLANK),)
        for cell, known in self._others:
            key += (known.get(cell(answer) or "", BLANK),)
        if self._recalled:
            key += (
                answer.outcome,
                *(state.earlier.get(answer.skill) or [tabular.NOTHING] * len(self._recalled)),
            )
        return key

    def skills(self, state: Chains) -> list[str]:
        return list(state.by_skill)

    def standing(self, state: Chains, question: Answer) -> Standing:
        chain, (p_correct, mastery) = self._outlook(state, question)[0], self.step(state, question)
        abilities = self._parameters.abilities(np.array([self._skills.get(question.skill, BLANK)], np.int32))
        further = {}
        if abilities is not None:
            further["ability"] = float(chain[:-COUNTS] @ abilities[0])
        elif self._parameters.capped or len(chain) - COUNTS > 2:
            further["level"] = mean_level(chain)
        return Standing(int(chain[ANSWERS]), int(chain[RIGHTS]), mastery, p_correct, further)

    def answers_left(self, state: Chains, question: Answer, rule: Rule) -> int | None:
        chain, right, moves, bar = self._outlook(state, question)
        return ahead.under_tables(ahead.futures_of(chain), right, moves, bar, self._shape, rule) or None

    def _outlook(self, state: Chains, question: Answer) -> tuple[Floats, Floats, Floats, float]:
        """The state that an answer on one skill would start from, and its tables."""
        key, chain = self._key(state, question), state.by_skill.get(question.skill)
        chain = self._start(key) if chain is None else chain
        if state.shared is not None:
            chain = np.concatenate((state.shared, chain[-COUNTS:]))
        return chain, *self._tables(key)


class AcrossFollower(TabularFollower):
    """For a level that is one per learner: `kernels.across`, an answer at a time."""

    def step(self, state: Chains, answer: Answer) -> tuple[float, float]:
        results, chains = [], {}
        for part in _parts(answer):
            chain, right, moves, bar = self._outlook(state, part)
            chain = chains[part.skill] = chain.copy()
            p_correct, mastery = self._step(chain, right, moves, bar, answer.outcome, self._shape)
            # A skill's mastery stays as it stood at its own last answer.
            results.append(
                (p_correct, super().step(state, part)[1] if answer.outcome == QUESTION else mastery)
            )
        if answer.outcome != QUESTION:
            state.by_skill |= chains
            state.shared = np.add.reduce(list(chains.values()))[:-COUNTS] / len(chains)
        return _merged(results)


def _parts(answer: Answer) -> Iterator[Answer]:
    """The answer as each of its skills sees it."""
    return (answer._replace(skill=skill) for skill in answer.skill.split(SKILL_JOINER))


def _merged(results: Iterable[tuple[float, float]]) -> tuple[float, float]:
    p_correct, lowest = 0.0, 1.0
    for count, (chance, mastery) in enumerate(results):
        p_correct, lowest = single.blend(p_correct, count, chance), min(lowest, mastery)
    return p_correct, lowest


def _cell_getter(column: str) -> Callable[[Answer], str | None]:
    return (
        attrgetter(column) if column in ("learner", "item", "item_group") else methodcaller("label", column)
    )

"""A variant of BKT as a tying: its variables, the steps that use each, and the limits that bind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels.ascent import PLATEAU_PULL, Problem
from knowtrace.kernels.chain import Chain
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, PARAMETERS, PRIOR, SLIP
from knowtrace.kernels.jit import Floats
from knowtrace.kernels.tying import NONE, Tying
from knowtrace.models.classic.classes import FIRST_ANSWERS, TIED, Tie
from knowtrace.models.classic.parameters import OFFSET_PARAMETERS, BKTParameters
from knowtrace.models.evidence import all_steps
from knowtrace.models.steps import Steps, shards_of, sorted_by_code
from knowtrace.models.tabular import NOTHING, recalling_steps
from knowtrace.models.workers import Workers
from knowtrace.outcomes import STUDY

Indices = NDArray[np.integer[Any]]

# The fit is held back from these by penalties, which leave a little room before the hard limits.
_SOFT_PLATEAU, _SOFT_SUM = 0.87, 0.99
_STIFFNESS_PER_ANSWER, _PULL_STIFFNESS = 30.0, 80.0


@dataclass(frozen=True, eq=False)
class Variant:
    """What is tied, and how firmly."""

    ties: list[Tie]
    learner_offsets: bool
    shrinkage: Mapping[str, float]
    """By option."""
    highest_slips: Floats
    """Of each skill's classes."""


class Variables(NamedTuple):
    """A column each. All but `skills` may be given as one number."""

    skills: Any
    lower: Any
    upper: Any
    parents: Any
    centres: Any
    weights: Any
    values: Any
    answers: Any


@dataclass(frozen=True, eq=False)
class Classes:
    """A tie's classes in a log."""

    ids: pl.DataFrame
    """`skill`, `class`, and `previous` for pairs."""
    skills: Indices
    own: Indices
    """Each class's code in its column."""
    answers: Indices
    of_step: Indices
    """Each step's class, or for a prior each sequence's. `BLANK` for none."""
    variables: dict[int, Indices]
    """By tied parameter."""


class Layout:
    """A variant's variables for one log. They are numbered as added, and `place` puts them in order."""

    def __init__(
        self, log: Log, variant: Variant, problem: Problem, values: Floats, workers: Workers
    ) -> None:
        self.log, self.variant, self.problem, self._values = log, variant, problem, values
        self._parts: list[Variables] = []
        self.steps = steps = _steps_by_skill(log, workers)
        self._step_skills = np.repeat(steps.skills, steps.lengths)
        self._answered = steps.outcomes != STUDY
        self.sequence_answers = np.add.reduceat(self._answered, steps.offsets[:-1], dtype=np.int64)
        self._skills = skills = np.arange(len(values))
        self._answers = answers = np.bincount(steps.skills, self.sequence_answers)
        # What has classes may have no answers of its own, so its weak prior is around the plain fit.
        classed = [parameter for tie in variant.ties for parameter in TIED[tie.option]]
        self._centres = np.where(np.isin(np.arange(PARAMETERS), classed), values, problem.centres)
        self.of_skills = np.column_stack(
            [self._add(skills, index, answers, problem.weights[:, index]) for index in range(PARAMETERS)]
        )
        self.classes = {tie: self._classes(tie) for tie in variant.ties}
        self.offsets = {}
        if variant.learner_offsets:
            last = np.full(len(log.labels("learner").names), skills[-1])
            offsets = Variables(last, 0.0, 1.0, NONE, 0.5, variant.shrinkage["learner_offsets"], 0.5, 0)
            self.offsets = {parameter: self._append(offsets) for parameter in OFFSET_PARAMETERS}
        self.plateaus, self.capped = self._combinations()
        self.move_pairs, self.right_pairs = self.all_of(LEARN, FORGET), self.all_of(GUESS, SLIP)
        self.variables = Variables(*map(np.concatenate, zip(*self._parts, strict=True)))
        self.order = sorted_by_code(self.variables.skills.astype(np.int32), len(skills))[0]
        self.place = np.full(len(self.order) + 1, NONE, np.int32)
        self.place[self.order] = np.arange(len(self.order))

    def tie_of(self, parameter: int) -> Tie | None:
        return next((tie for tie in self.classes if parameter in TIED[tie.option]), None)

    def build(self) -> tuple[Tying, Chain]:
        """The kernels' view."""
        steps, variables, order = self.steps, self.variables, self.order
        priors = self._used(PRIOR, steps.skills)
        by_first_answer = any(tie.by_first_answer for tie in self.classes)
        predicting = self.of_skills[steps.skills, PRIOR] if by_first_answer else priors
        starts = np.column_stack((priors, predicting, self._offsets(PRIOR, np.arange(len(priors)))))
        rights, right_of = self._rows(self.right_pairs, self._used(GUESS, self._step_skills))
        moves, moves_of = self._rows(self.move_pairs, self._used(LEARN, self._step_skills))
        offsets = np.full(len(moves), NONE)
        if self.offsets:
            keys, rows = np.unique(steps.sequence_of * np.int64(len(moves)) + moves_of, return_inverse=True)
            sequences, shared = np.divmod(keys, len(moves))
            moves, moves_of, offsets = moves[shared], rows.astype(np.int32), self._offsets(LEARN, sequences)
        limited, limits = self._limits()
        runs = (order[:, None], starts, rights, moves, limited)
        edges = np.arange(len(self._skills) + 1)
        tying = Tying(
            np.column_stack([variables.skills[run[:, 0]].searchsorted(edges) for run in runs]),
            edges[[0, -1]] if self.offsets else edges,
            variables.lower[order],
            variables.upper[order],
            self.place[variables.parents[order]],
            variables.centres[order],
            variables.weights[order],
            np.tile([0.0, 1.0], (len(order), 1)),
            np.ascontiguousarray(self.place[starts]),
            np.ascontiguousarray(self.place[rights]),
            np.ascontiguousarray(self.place[np.column_stack((moves, offsets))]),
            np.ascontiguousarray(self.place[limited]),
            limits,
        )
        chain = Chain(
            BKTParameters.ladder,
            steps.offsets,
            steps.outcomes,
            np.empty((len(starts), 2)),
            np.arange(len(starts), dtype=np.int32),
            np.empty((len(rights), 2)),
            right_of,
            np.empty((len(moves), 2, 2)),
            moves_of,
            np.empty(0),
        )
        return tying, chain

    def _append(self, variables: Variables) -> Indices:
        first = sum(len(part.skills) for part in self._parts)
        self._parts.append(Variables(*np.broadcast_arrays(*variables)))
        return np.arange(first, first + len(variables.skills))

    def _add(
        self, skills: Indices, parameter: int, answers: Any, weights: Any, pulled: bool = False
    ) -> Indices:
        """A variable for each of `skills`, starting at its value, and perhaps `pulled` toward its own."""
        tables = (self.problem.lower, self.problem.upper, self._centres, self._values)
        lower, upper, centres, values = (table[skills, parameter] for table in tables)
        upper = self.variant.highest_slips[skills] if pulled and parameter == SLIP else upper
        parents = self.of_skills[skills, parameter] if pulled else NONE
        return self._append(Variables(skills, lower, upper, parents, centres, weights, values, answers))

    def _classes(self, tie: Tie) -> Classes:
        ids, names, weights = {"skill": self._step_skills}, FIRST_ANSWERS, self._answered
        if not tie.by_first_answer:
            labels = self.log.labels(tie.column)
            ids[tie.column], names = labels.codes[self.steps.rows], labels.names
        recalled = ("skill",) if tie.by_first_answer else (tie.column,) * tie.paired
        all_ids = recalling_steps(ids, self.steps, recalled)
        if tie.option == "prior_by":
            all_ids = {name: codes[self.steps.offsets[:-1]] for name, codes in all_ids.items()}
            weights = self.sequence_answers
        keys, of_step = _distinct(np.append(BLANK, tie.keys(all_ids, len(names))))
        answers = np.bincount(of_step[1:], weights, len(keys))[1:].astype(np.int64)
        skills, own, earlier = tie.parts(keys[1:], len(names))
        columns = {"skill": self.log.tags.names.gather(skills), "class": names.gather(own)}
        if tie.paired:
            columns["previous"] = names.extend_constant(None, -NOTHING).gather(earlier)
        weight, forgets = self.variant.shrinkage[tie.option], self.problem.upper[:, FORGET].any()
        variables = {
            parameter: self._add(skills, parameter, answers, weight, pulled=True)
            if parameter != FORGET or forgets
            else self.of_skills[skills, FORGET]
            for parameter in TIED[tie.option]
        }
        return Classes(pl.DataFrame(columns), skills, own, answers, of_step[1:] - 1, variables)

    def _used(self, parameter: int, skills: Indices) -> Indices:
        """The variable that each step takes, or for the prior each sequence."""
        plain: Indices = self.of_skills[:, parameter].take(skills)
        if (tie := self.tie_of(parameter)) is None:
            return plain
        of_step = self.classes[tie].of_step
        return np.where(
            of_step == BLANK, plain, np.append(self.classes[tie].variables[parameter], 0)[of_step]
        )

    def all_of(self, *parameters: int) -> Indices:
        """(skills and then classes, parameters), for parameters that are tied together."""
        rows = [self.of_skills[:, parameters]]
        if tie := self.tie_of(parameters[0]):
            rows.append(np.column_stack([self.classes[tie].variables[index] for index in parameters]))
        return np.vstack(rows)

    def _rows(self, pairs: Indices, used: Indices) -> tuple[Indices, NDArray[np.int32]]:
        """A table's rows in order of skill, and the one that each step takes."""
        rows, row_of = pairs[np.argsort(self.place[pairs[:, 0]])], np.empty(len(self.order), np.int32)
        row_of[rows[:, 0]] = np.arange(len(rows))
        return rows, row_of.take(used)

    def _offsets(self, parameter: int, sequences: Indices) -> Indices:
        if not self.offsets:
            return np.full(len(sequences), NONE)
        moving = self.problem.lower[:, parameter] < self.problem.upper[:, parameter]
        own = self.offsets[parameter][self.steps.learners[sequences]]
        return np.where(moving[self.steps.skills[sequences]], own, NONE)

    def _combinations(self) -> tuple[Indices, Indices]:
        """Every (learn, guess, slip) that a learner can meet, and the (learn, ceiling) of any that stand in.

        When learn and guess go by different columns, any class of one can meet any of the other. A ceiling
        on the skill's learn rates then stands for them all, so the limits grow as a sum and not a product.
        """
        skills, plain = self._skills, self.of_skills
        learning, answering = self.tie_of(LEARN), self.tie_of(GUESS)
        rates, pairs = self.all_of(LEARN)[:, 0], self.all_of(GUESS, SLIP)
        rate_skills, pair_skills = (
            np.append(skills, self.classes[tie].skills) if tie else skills for tie in (learning, answering)
        )
        if learning and answering and learning.column != answering.column:
            ceilings = self._add(skills, LEARN, self._answers, 0.1)
            capped = np.column_stack((rates, ceilings[rate_skills]))[self.problem.guarded[rate_skills]]
            return np.column_stack((ceilings[pair_skills], pairs)), capped
        met = np.column_stack((plain[pair_skills, LEARN], pairs))
        if learning:
            its_pair = self.classes[learning].skills
            if answering:
                count = len(self.log.labels(learning.column).names)
                known, wanted = (
                    self.classes[tie].skills * count + self.classes[tie].own for tie in (answering, learning)
                )
                its_pair = len(skills) + known.searchsorted(wanted)
                met = met if learning.paired else met[: len(skills)]
            met = np.vstack((met, np.column_stack((rates[len(skills) :], pairs[its_pair]))))
        return met, np.empty((0, 2), np.int64)

    def _limits(self) -> tuple[Indices, Floats]:
        """`Tying.limited` and `Tying.limits`."""
        skills, guarded = self.variables.skills, self.problem.guarded

        def limits(of: Indices, level: float, second: float = 1.0, stiffness: float = 0.0) -> tuple[Any, Any]:
            stiff = stiffness or _STIFFNESS_PER_ANSWER * (self.variables.answers[of].min(axis=1) + 10.0)
            terms = np.empty((len(of), 3))
            terms[:, 0], terms[:, 1], terms[:, 2] = level, stiff, second
            return np.column_stack((of, np.full((len(of), 3 - of.shape[1]), NONE))), terms

        kinds = (
            limits(self.plateaus[guarded[skills[self.plateaus[:, 0]]]], _SOFT_PLATEAU),
            limits(self.of_skills[guarded, LEARN : SLIP + 1], PLATEAU_PULL, stiffness=_PULL_STIFFNESS),
            limits(self.right_pairs[~guarded[skills[self.right_pairs[:, 0]]]], _SOFT_SUM),
            limits(self.move_pairs[self.variables.upper[self.move_pairs[:, 1]] > 0], _SOFT_SUM),
            limits(self.capped, 0.0, second=-1.0),
        )
        limited, terms = map(np.vstack, zip(*kinds, strict=True))
        order = sorted_by_code(skills[limited[:, 0]].astype(np.int32), len(guarded))[0]
        return limited[order], terms[order]


def _distinct(keys: Indices) -> tuple[Indices, Indices]:
    """The sorted keys from `BLANK` up, and where each stands. A table with a slot for each beats a sort."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    used = np.zeros(keys.max() + 2, np.bool_)
    used[keys + 1] = True
    return np.flatnonzero(used) - 1, (np.cumsum(used) - 1).take(keys + 1)


def _steps_by_skill(log: Log, workers: Workers) -> Steps:
    """All of a log's evidence, with each skill's sequences together."""
    steps = all_steps(shards_of(log), workers)
    order, _ = sorted_by_code(steps.skills, len(log.tags.names))
    offsets = np.append(0, np.cumsum(steps.lengths[order]))
    moved = np.repeat(steps.offsets[order] - offsets[:-1], steps.lengths[order]) + np.arange(offsets[-1])
    return Steps(
        steps.rows[moved], steps.outcomes[moved], offsets, steps.learners[order], steps.skills[order]
    )

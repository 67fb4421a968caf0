"""Parameters that are tables: each probability depends on a row's ids, and on nothing else."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK, positions
from knowtrace.data.log import Log
from knowtrace.kernels.chain import MARGIN, Bars, Chain, Ladder
from knowtrace.kernels.jit import Codes, Flags, Floats
from knowtrace.models.across import turns_of
from knowtrace.models.fitted import Parameters, Plan, Planner
from knowtrace.models.steps import Shard, Steps
from knowtrace.outcomes import QUESTION

Ids = Mapping[str, Codes]
"""For each column, positions among the ids that the model knows, with `BLANK` for any other."""

OUTCOME = "(outcome)"
"""Among `Ids`: the step's own outcome, on which only the move after it may depend."""
NOTHING = -2
"""The previous id of a step that no answer or study event on its skill comes before."""

_OF_A_SEQUENCE = ("learner", "skill")
# With more, rows of probabilities cost more than finding out which are the same.
_MANY_LEVELS = 8


def previous(column: str) -> str:
    """Among `Ids`: a column's id at the learner's last answer or study event on the skill."""
    return f"(previous) {column}"


def recalling(ids: Ids, outcomes: Codes, earlier: Ids) -> Ids:
    """`ids`, with those that come from the sequence so far. `earlier` has the previous ids by column."""
    return {**ids, OUTCOME: outcomes, **{previous(column): codes for column, codes in earlier.items()}}


def recalling_steps(ids: Ids, steps: Steps, recalled: tuple[str, ...]) -> Ids:
    """`recalling`, for the ids of every step of some sequences."""
    if not recalled:
        return ids
    events = np.where(steps.outcomes == QUESTION, -1, np.arange(len(steps.rows)))
    last = np.append(-1, np.maximum.accumulate(events)[:-1])
    opening = last < steps.offsets[steps.sequence_of]
    earlier = {column: np.where(opening, np.int32(NOTHING), ids[column][last]) for column in recalled}
    return recalling(ids, steps.outcomes.astype(np.int32), earlier)


class Ties(NamedTuple):
    """The columns that each kind of probability depends on. The start takes a sequence's first row's."""

    starts: tuple[str, ...] = ("skill",)
    moves: tuple[str, ...] = ("skill",)
    right: tuple[str, ...] = ("skill",)


class TabularParameters(Parameters):
    """A model fills in the tables; batch and live use both read them through these methods.

    Each method takes equally long arrays of ids for the columns it is tied to, and returns a row for each.
    """

    ladder: Ladder
    ties: Ties = Ties()
    capped: bool = True
    """Whether runs of answers set a ceiling and a floor on mastery."""
    recalled: tuple[str, ...] = ()
    """Known columns whose `previous` id matters. With any, `moves` and `fallback` take `recalling`'s ids."""

    @property
    @abstractmethod
    def known(self) -> Mapping[str, pl.Series]:
        """The ids that the model has parameters for, in each column that it is tied to."""

    @abstractmethod
    def starts(self, ids: Ids) -> Floats:
        """(rows, level)"""

    @abstractmethod
    def moves(self, ids: Ids) -> Floats:
        """(rows, from level, to level)"""

    @abstractmethod
    def right(self, ids: Ids) -> Floats:
        """(rows, level): the chance of a right answer."""

    @abstractmethod
    def bars(self, skills: Codes) -> Floats:
        """The level at which mastery of each skill starts."""

    def abilities(self, skills: Codes) -> Floats | None:
        """(rows, level): the ability at each level, where levels are only quadrature nodes."""
        return None

    def fallback(self, ids: Ids) -> Flags:
        """Which rows rest on a pooled estimate. Takes every known column."""
        return np.logical_or.reduce([codes == BLANK for codes in ids.values()])  # type: ignore[no-any-return]

    def bounded_right(self, ids: Ids) -> Floats:
        """`right`, kept off 0 and 1 so that no answer is impossible."""
        return np.clip(self.right(ids), MARGIN, 1.0 - MARGIN)

    def matched(self, log: Log) -> Log:
        return log.with_items_as_in(self.known.get("item"))

    def planner(self, log: Log) -> Planner:
        log = self.matched(log)
        skills = np.append(positions(log.tags.names, self.known["skill"]), np.int32(BLANK))
        by_row = {name: log.labels(name).recoded(ids) for name, ids in self.known.items() if name != "skill"}
        places = np.empty(len(log) * self.across_skills, np.int32)

        def plan(shard: Shard, closing: bool) -> Plan:
            steps = shard.steps(closing)
            firsts = steps.rows[steps.offsets[:-1]]
            of_sequence = {
                "skill": skills[steps.skills],
                **{name: ids[firsts] for name, ids in by_row.items()},
            }

            def classes(columns: tuple[str, ...], recalled: tuple[str, ...] = ()) -> tuple[Ids, Codes]:
                """The ids to ask about, and which of them each step takes."""
                if not recalled and all(name in _OF_A_SEQUENCE for name in columns):
                    return of_sequence, steps.sequence_of
                of_step = {
                    name: of_sequence[name][steps.sequence_of]
                    if name in _OF_A_SEQUENCE
                    else steps.column(by_row[name])
                    for name in columns
                }
                return recalling_steps(of_step, steps, recalled), np.arange(len(steps.rows), dtype=np.int32)

            right_ids, right_of = classes(self.ties.right)
            move_ids, moves_of = classes(self.ties.moves, self.recalled)
            if len(self.ladder.levels) > _MANY_LEVELS and not self.recalled:
                right_ids, right_of = _distinct(right_ids, right_of, self.ties.right)
                move_ids, moves_of = _distinct(move_ids, moves_of, self.ties.moves)
            all_ids, all_of = classes(tuple(self.known), self.recalled)
            chain = Chain(
                self.ladder,
                steps.offsets,
                steps.outcomes,
                np.ascontiguousarray(self.starts(of_sequence)),
                np.arange(len(firsts), dtype=np.int32),
                np.ascontiguousarray(self.bounded_right(right_ids)),
                right_of,
                np.ascontiguousarray(self.moves(move_ids)),
                moves_of,
                np.empty(0),
            )
            bars = np.repeat(self.bars(of_sequence["skill"]), steps.lengths)
            fallback = self.fallback(all_ids)
            return Plan(
                steps,
                chain,
                Bars(bars, bars, self.capped),
                fallback.take(all_of) if fallback.any() else np.zeros(len(all_of), np.bool_),
                abilities=self.abilities(of_sequence["skill"]),
                turns=turns_of(shard, steps, places) if self.across_skills else None,
            )

        return plan


def _distinct(ids: Ids, taken: Codes, columns: tuple[str, ...]) -> tuple[Ids, Codes]:
    """Each combination of at most two columns' ids once, and which of them each step takes."""
    keys = np.zeros(len(ids["skill"]), np.int64)
    for name in columns:
        keys = (keys << 32) + ids[name]
    distinct, codes = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.int64)
    examples[codes] = np.arange(len(codes))
    return {name: values[examples] for name, values in ids.items()}, codes.astype(np.int32)[taken]

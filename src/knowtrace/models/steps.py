"""A log's rows as the chain's steps: shards of learners, each dealt into a sequence per skill."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels import grouping
from knowtrace.kernels.jit import Codes, Floats, Offsets, Outcomes
from knowtrace.models.workers import even_cuts
from knowtrace.outcomes import QUESTION

_SMALLEST_SHARD, _LARGEST_SHARD = 25_000, 65_000


@dataclass(frozen=True, eq=False)
class Steps:
    """A step per (row, skill), in sequences. `learners` and `skills` are each sequence's codes in the log.

    Rows with no skill make a sequence of questions whose skill is `BLANK`. A closing question, which asks
    what would come next, has `BLANK` for its row.
    """

    rows: Codes
    outcomes: Outcomes
    offsets: Offsets
    learners: Codes
    skills: Codes

    @cached_property
    def lengths(self) -> Offsets:
        return np.diff(self.offsets)

    @cached_property
    def sequence_of(self) -> Codes:
        """Each step's sequence."""
        return np.repeat(np.arange(len(self.skills), dtype=np.int32), self.lengths)

    def column(self, values: NDArray[Any], blank: float = BLANK) -> NDArray[Any]:
        """Each step's value, from each row's."""
        picked: NDArray[Any] = values[self.rows]
        picked[self.rows == BLANK] = blank
        return picked

    def evidence(self) -> "Steps":
        """Only the steps that a fit can learn from, which leaves out questions and emptied sequences."""
        kept = self.outcomes != QUESTION
        if kept.all():
            return self
        lengths = np.bincount(self.sequence_of[kept], minlength=len(self.skills))
        left = lengths > 0
        offsets = np.append(0, np.cumsum(lengths[left]))
        return Steps(self.rows[kept], self.outcomes[kept], offsets, self.learners[left], self.skills[left])


@dataclass(frozen=True, eq=False)
class Shard:
    """The rows of the learners from `first_learner` on, learner by learner."""

    log: Log
    tags: grouping.Tags
    first_learner: int
    unsorted_rows: Codes
    offsets: Offsets
    in_order: bool
    """Whether each learner's rows stand in the log as they happened."""

    @cached_property
    def rows(self) -> Codes:
        """Each learner's rows in the order that they happened."""
        rows, ranks = self.unsorted_rows, self.log.ranks
        if ranks is None or self.in_order:
            return rows
        learners = np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))
        by_rank = _stable_order(ranks.take(rows))
        by_learner, _ = sorted_by_code(learners.take(by_rank), len(self.offsets) - 1)
        return rows.take(by_rank.take(by_learner))

    def steps(self, closing: bool = False) -> Steps:
        """With `closing`, each sequence ends with one more question."""
        skills = len(self.log.tags.names)
        count = grouping.count_steps(self.rows, self.tags) if has_several_skills(self.log) else len(self.rows)
        listed = grouping.Listed(
            np.empty(count, np.int32),
            np.empty(count, np.int8),
            np.empty_like(self.offsets),
            np.empty(count, np.int32),
        )
        grouping.list_steps(self.rows, self.offsets, self.tags, self.log.outcomes, listed)
        most = min(count, (skills + 1) * (len(self.offsets) - 1))
        room = count + most * closing
        out = grouping.Grouped(
            np.empty(room, np.int32),
            np.empty(room, np.int8),
            np.empty(most + 1, np.int64),
            np.empty(most, np.int32),
            np.empty(most, np.int32),
        )
        cursor = np.zeros(skills + 1, np.int64)
        found = grouping.group_by_skill(listed, int(closing), cursor, out)
        end = out.offsets[found]
        learners = out.learners[:found] + np.int32(self.first_learner)
        return Steps(
            out.rows[:end],
            out.outcomes[:end],
            out.offsets[: found + 1].copy(),
            learners,
            out.skills[:found].copy(),
        )


def tags_of(log: Log) -> grouping.Tags:
    """Each row's skills, as kernels take them."""
    return grouping.Tags(
        log.tags.sets.codes, np.append(0, log.tags.offsets + 1), np.append(np.int32(BLANK), log.tags.members)
    )


def has_several_skills(log: Log) -> bool:
    """Whether any row has more than one."""
    return len(log.tags.members) > len(log.tags.offsets) - 1


def _stable_order(ranks: Floats) -> Offsets:
    """As a stable `argsort`, but from numpy's vectorised sorts, which are not stable and far quicker."""
    order = ranks.argsort()
    ordered = ranks.take(order)
    keys = np.append(0, np.cumsum(ordered[1:] != ordered[:-1])) << 32 | order
    return order if keys[-1] >> 32 == len(ranks) - 1 else np.sort(keys) & 0xFFFFFFFF


def sorted_by_code(codes: Codes, count: int) -> tuple[Codes, Offsets]:
    """The positions that sort `codes`, ties in order, and where each code's run of them starts."""
    offsets, order = np.zeros(count + 2, np.int64), np.empty(len(codes), np.int32)
    grouping.sort_by_code(codes, offsets, order)
    return order, offsets[:-1]


def shards_of(log: Log) -> list[Shard]:
    """Whole learners, in pieces of about equal size."""
    learners = log.labels("learner")
    rows, offsets = sorted_by_code(learners.codes, len(learners.names))
    tags = tags_of(log)
    _ = log.outcomes  # Worked out here, before threads ask for it together.
    disordered = np.zeros(len(learners.names), np.bool_)
    if log.ranks is not None:
        grouping.find_disorder(learners.codes, log.ranks, np.full(len(disordered), -np.inf), disordered)
    return [
        Shard(
            log,
            tags,
            first,
            rows[offsets[first] : offsets[end]],
            offsets[first : end + 1] - offsets[first],
            not disordered[first:end].any(),
        )
        for first, end in even_cuts(offsets, _SMALLEST_SHARD, _LARGEST_SHARD)
    ]

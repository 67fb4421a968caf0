"""A piece of a log, and all that the joint model's passes need of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from zlib import crc32

import numpy as np
import polars as pl

from knowtrace.kernels import context, joint_gradient
from knowtrace.kernels.context import Attempts, Rates, Signals
from knowtrace.kernels.jit import Codes, Offsets
from knowtrace.kernels.joint_gradient import Design
from knowtrace.models.joint.layout import Layout
from knowtrace.models.joint.vocabulary import read_signals
from knowtrace.models.steps import Shard, Steps, sorted_by_code
from knowtrace.models.workers import Workers
from knowtrace.outcomes import QUESTION

# To choose shrinkage, some learners are fitted and others held out. A large log has more than that needs.
HELD_OUT, FITTED, SPARE = SIDES = (0, 1, 2)
_MOST_TUNING_ANSWERS = 1_500_000


@dataclass(frozen=True, eq=False)
class Piece:
    """Some shards of one log."""

    attempts: Attempts
    shards: Sequence[Shard]

    def steps(self, shard: Shard) -> Steps:
        """With a question for each study event on a skill that has no answer, and so teaches nothing."""
        steps = shard.steps()
        known = np.repeat(self.attempts.skills[steps.skills] >= 0, steps.lengths)
        return replace(steps, outcomes=np.where(known, steps.outcomes, np.int8(QUESTION)))

    def signals(self, shard: Shard, rates: Rates) -> tuple[Steps, Signals]:
        """Of the steps that a fit can learn from."""
        steps = self.steps(shard)
        signals, _ = read_signals(self.attempts, rates, shard, steps, trained_on=True)
        if not (kept := steps.outcomes != QUESTION).all():
            signals = Signals(signals.codes[kept], signals.values[kept], signals.standings.compress(kept, 1))
        return steps.evidence(), signals


def design_of(piece: Piece, layout: Layout, rates: Rates, workers: Workers) -> Design:
    """Room is made for all the sequences first, so that each shard can put its own in their places."""
    schema, names = layout.schema, piece.shards[0].log.labels("learner").names
    answers = schema.vocabulary.ids["skill"]["answers"].to_numpy()
    share = min(_MOST_TUNING_ANSWERS / answers.sum(), 1.0)

    def sequences_of(shard: Shard) -> tuple[Codes, Codes, Offsets]:
        steps = piece.steps(shard).evidence()
        return piece.attempts.skills[steps.skills], _sides(names, steps.learners, share), steps.lengths

    found = workers.map(sequences_of, piece.shards)
    skills, sides, lengths = (np.concatenate(column) for column in zip(*found, strict=True))
    order, _ = sorted_by_code(skills, len(answers))
    narrow = np.array([len(keys) < 2**16 for keys in layout.cell_keys[: schema.step_indexes]])
    count = int(lengths.sum())
    design = Design(
        np.append(0, np.cumsum(lengths[order])),
        np.empty(count, np.int8),
        skills[order],
        sides[order],
        np.empty(count, np.bool_),
        np.empty((count, narrow.sum()), np.uint16),
        np.empty((count, (~narrow).sum()), np.int32),
        np.argsort(~narrow, kind="stable"),
        np.empty((count, context.OWN_VALUES + len(schema.vocabulary.numeric)), np.float32),
        layout.level_cells,
    )
    places = np.empty_like(order)
    places[order] = np.arange(len(order), dtype=np.int32)
    of_shards = np.split(places, np.cumsum([len(own) for own, _, _ in found[:-1]], dtype=np.int64))

    def store(number: int) -> None:
        steps, signals = piece.signals(piece.shards[number], rates)
        cells = layout.cells(signals.codes)
        joint_gradient.store(steps.offsets, signals, cells, steps.outcomes, of_shards[number], design)

    workers.map(store, range(len(piece.shards)))
    return design


def cut(design: Design, count: int) -> list[Design]:
    """Up to so many stretches of about equal length."""
    inner = np.searchsorted(design.offsets, np.arange(1, count) * design.offsets[-1] / count)
    stretches = []
    for first, end in pairwise(sorted({0, *inner, len(design.skills)})):
        steps = slice(design.offsets[first], design.offsets[end])
        of_steps = ("outcomes", "first_tries", "narrow_cells", "wide_cells", "values")
        stretches.append(
            design._replace(
                offsets=design.offsets[first : end + 1] - steps.start,
                skills=design.skills[first:end],
                sides=design.sides[first:end],
                **{name: getattr(design, name)[steps] for name in of_steps},
            )
        )
    return stretches


def _sides(names: pl.Series, learners: Codes, share: float) -> Codes:
    """A quarter of this share of the learners is held out. Ids alone decide, wherever the rows are."""
    firsts = np.diff(learners, prepend=-1) != 0
    hashes = np.array([crc32(name.encode()) for name in names.gather(learners[firsts]).to_list()], np.uint32)
    # A CRC's own low bits follow patterns in the ids; a multiplication's high bits do not.
    sides = np.searchsorted([share / 4, share], hashes * np.uint32(2654435761) / 2**32, side="right")
    return np.asarray(sides[np.cumsum(firsts) - 1], np.int32)

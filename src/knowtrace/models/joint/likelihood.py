"""The joint model's likelihood, as work on one piece of a log at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np
import polars as pl

from knowtrace.kernels import context, joint
from knowtrace.kernels.chain import Chain, Ladder
from knowtrace.kernels.context import Attempts, Rates, Signals
from knowtrace.kernels.hindsight import Posterior
from knowtrace.kernels.jit import QUESTION, Codes, Flags, Floats, Offsets
from knowtrace.kernels.joint import Design, Sums
from knowtrace.kernels.terms import LAPSE, Terms
from knowtrace.models.joint.layout import Layout, Schema
from knowtrace.models.joint.vocabulary import read_signals
from knowtrace.models.pieces import Pieces, added
from knowtrace.models.steps import Shard, Steps, sorted_by_code

# Answers give about this share of the information on starts and moves that seeing the levels would.
_SEEN_SHARE = 0.15
# To choose shrinkage, some learners are fitted and others held out. A large log has more than that needs.
HELD_OUT, FITTED, SPARE = SIDES = (0, 1, 2)
_MOST_TUNING_ANSWERS = 1_500_000
# A range of keys has about the product of these.
_KEYS_PER_SAMPLE, _SAMPLES = 4096, 4096


@dataclass(frozen=True, eq=False)
class Piece:
    """Some shards of one log."""

    attempts: Attempts
    shards: Sequence[Shard]

    def signals(self, rates: Rates) -> Iterator[tuple[Steps, Signals]]:
        """Of the steps that a fit can learn from."""
        for shard in self.shards:
            steps = shard.steps()
            signals, _ = read_signals(self.attempts, rates, shard, steps, trained_on=True)
            # A skill that the vocabulary lacks has study events at most, which teach nothing.
            known = self.attempts.skills[steps.skills] >= 0
            if not (kept := (steps.outcomes != QUESTION) & np.repeat(known, steps.lengths)).all():
                signals = Signals(signals.codes[kept], signals.values[kept], signals.standings[:, kept])
                outcomes = np.where(kept, steps.outcomes, np.int8(QUESTION))
                steps = Steps(steps.rows, outcomes, steps.offsets, steps.learners, steps.skills).evidence()
            yield steps, signals


def lay_out(pieces: Pieces[Piece], schema: Schema, rates: Rates) -> Layout:
    """Give a cell to each key that is seen often enough."""
    found = pieces.derive(_keys_of, schema, rates)
    samples = found.map(_sampled)
    cell_keys = []
    for index, signals in enumerate(schema.keys):
        if index < schema.step_indexes:
            # Rare keys can be as many as the answers, so they are brought together a range at a time.
            cuts = np.sort(np.concatenate([sample[index] for sample in samples]))[_SAMPLES::_SAMPLES]
            ranges = pairwise([0, *cuts, np.iinfo(np.int64).max])
            least = _least_count(signals)
            cell_keys.append(np.concatenate([_frequent(found.map(_within, index, r), least) for r in ranges]))
        else:
            cell_keys.append(_at_most(schema.packed(index, schema.grid), 1))
    return Layout(schema, cell_keys)


def _sampled(keys: list[Offsets]) -> list[Offsets]:
    return [of_index[::_KEYS_PER_SAMPLE].copy() for of_index in keys]


def _within(keys: list[Offsets], index: int, bounds: tuple[int, int]) -> Offsets:
    return keys[index][slice(*np.searchsorted(keys[index], bounds))]


def _frequent(parts: list[Offsets], least: int) -> Offsets:
    """The keys that come up this often, each once."""
    keys = _at_most(np.sort(np.concatenate(parts)), least)
    return keys[least - 1 :][keys[least - 1 :] == keys[: max(len(keys) - least + 1, 0)]]  # type: ignore[no-any-return]


def _least_count(signals: tuple[str, ...]) -> int:
    """An item in some context needs a few answers to be worth a weight, and most such keys never get them."""
    return 3 if len(signals) > 1 and "item" in signals else 1


def _at_most(keys: Offsets, repeats: int) -> Offsets:
    """Sorted keys, without each one's further repeats."""
    return np.concatenate((keys[:repeats], keys[repeats:][keys[repeats:] != keys[:-repeats]]))


def _keys_of(piece: Piece, schema: Schema, rates: Rates) -> list[Offsets]:
    found: list[list[Offsets]] = [[] for _ in range(schema.step_indexes)]
    for _, signals in piece.signals(rates):
        for index, keys in enumerate(found):
            keys.append(_at_most(schema.packed(index, signals.codes), _least_count(schema.keys[index])))
    return [
        _at_most(np.sort(np.concatenate(found.pop(0))), _least_count(keys))
        for keys in schema.keys[: len(found)]
    ]


def designs_of(piece: Piece, layout: Layout, rates: Rates) -> list[Design]:
    """All that later passes need of a piece."""
    learners = piece.shards[0].log.labels("learner").names
    share = min(_MOST_TUNING_ANSWERS / layout.schema.vocabulary.ids["skill"]["answers"].to_numpy().sum(), 1.0)
    narrow = np.array([len(keys) < 2**16 for keys in layout.cell_keys[: layout.schema.step_indexes]])
    designs = []
    for steps, signals in piece.signals(rates):
        # Skill by skill, so that the weights in use stay in the cache.
        skills = piece.attempts.skills[steps.skills]
        by_skill, _ = sorted_by_code(skills, layout.schema.vocabulary.ids["skill"].height)
        lengths = steps.lengths[by_skill]
        offsets = np.append(0, np.cumsum(lengths))
        order = np.arange(offsets[-1]) + np.repeat(steps.offsets[by_skill] - offsets[:-1], lengths)
        cells = layout.cells(signals.codes.take(order, axis=0))
        designs.append(
            Design(
                offsets,
                steps.outcomes[order],
                skills[by_skill],
                _sides(learners, steps.learners[by_skill], share),
                signals.codes[order, context.TRIES] == 0,
                cells.compress(narrow, axis=1).astype(np.uint16, order="C"),
                np.ascontiguousarray(cells.compress(~narrow, axis=1)),
                np.argsort(~narrow, kind="stable"),
                signals.values.astype(np.float32).take(order, axis=0),
            )
        )
    return designs


def _sides(names: pl.Series, learners: Codes, share: float) -> Codes:
    """A quarter of this share of the learners is held out. Ids alone decide, wherever the rows are."""
    distinct, places = np.unique(learners, return_inverse=True)
    # A CRC's own low bits follow patterns in the ids; a multiplication's high bits do not.
    mixed = np.array(
        [crc32(name.encode()) for name in names.gather(distinct).to_list()], np.uint32
    ) * np.uint32(2654435761)
    return np.searchsorted([share / 4, share], mixed / 2**32, side="right").astype(np.int32)[places]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The sum over all pieces, as a function of the weights less their centres."""

    designs: Pieces[list[Design]]
    layout: Layout
    sides: tuple[int, ...] = SIDES
    """Whose answers it covers."""

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient."""
        return self._sum(weights, False)[:2]

    def curvature(self, weights: Floats) -> Floats:
        """About the diagonal of the negated Hessian."""
        return self._sum(weights, True)[2]

    def _sum(self, weights: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        layout, weights = self.layout, weights + self.layout.centres
        ladders = layout.ladders(weights)
        log_likelihood, gradient, curvature, *counts = self.designs.reduce(
            _pass,
            added,
            np.isin(SIDES, self.sides),
            layout.terms,
            weights,
            ladders.starts,
            ladders.moves,
            curved,
        )
        level_gradient, level_curvature = ladders.slopes(*counts)
        layout.add_from_levels(level_gradient, gradient)
        empty_cells = layout.terms.first_weights[:-1]
        gradient[empty_cells] = 0.0
        if curved:
            layout.add_from_levels(_SEEN_SHARE * level_curvature, curvature)
            curvature[empty_cells] = 0.0
        return log_likelihood, gradient, curvature


def _pass(
    designs: list[Design],
    sides: Flags,
    terms: Terms,
    weights: Floats,
    starts: Floats,
    moves: Floats,
    curved: bool,
) -> tuple[float, Floats, Floats, Floats, Floats]:
    longest = max(int(np.diff(design.offsets).max(initial=0)) for design in designs)
    levels, lapses = starts.shape[1], terms.channel_starts[LAPSE + 1] > terms.channel_starts[LAPSE]
    room = Chain(
        Ladder.of(levels, 1),
        np.array([0, longest]),
        np.empty(longest, np.int8),
        starts,
        np.zeros(1, np.int32),
        np.empty((longest, levels)),
        np.arange(longest, dtype=np.int32),
        moves,
        np.empty(longest, np.int32),
        np.empty(longest if lapses else 0),
    )
    posterior = Posterior.room_for(room)
    sums = Sums(np.zeros(len(weights)), np.zeros(len(weights) if curved else 0), np.zeros_like(starts))
    channels, slopes = np.empty((longest, joint.STEP_CHANNELS)), np.zeros((2, joint.STEP_CHANNELS))
    cells = np.empty((longest, len(designs[0].indexes)), np.int32)
    log_likelihood = sum(
        joint.accumulate(design, sides, terms, weights, room, posterior, cells, channels, slopes, sums)
        for design in designs
    )
    return log_likelihood, sums.gradient, sums.curvature, sums.start_counts, posterior.move_counts

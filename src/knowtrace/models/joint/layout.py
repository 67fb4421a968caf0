"""Where each term's weights are: its index's cells, in one long vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.kernels import context
from knowtrace.kernels import terms as kernels
from knowtrace.kernels.jit import Codes, Floats, Offsets
from knowtrace.kernels.terms import CHANNELS, DOWN, MOST_KEYS, START, Indexes, Terms
from knowtrace.models.joint.terms import ITEM_SIGNALS, Term, covariate_signal
from knowtrace.models.joint.vocabulary import Vocabulary

# These add up to 1, so that a right answer can never leave a learner lower than a wrong one.
_MOST_UP, _MOST_DOWN = 0.7, 0.3
# The chain when its terms add up to 0.
_USUAL_UP, _USUAL_DOWN, _USUAL_SPREAD = -1.5, -2.0, 1.2


@dataclass(frozen=True, eq=False)
class Schema:
    """The terms, and the indexes that they share: first those of steps, then those of a skill's levels."""

    terms: tuple[Term, ...]
    vocabulary: Vocabulary
    levels: int

    @cached_property
    def keys(self) -> list[tuple[str, ...]]:
        """Each index's signals."""
        return list(dict.fromkeys(term.keys for term in self.terms))

    @cached_property
    def step_indexes(self) -> int:
        return len({term.keys for term in self.terms if term.channel < START})

    @cached_property
    def code_names(self) -> list[str]:
        return [*context.CODES, *map(covariate_signal, self.vocabulary.categorical)]

    @cached_property
    def value_names(self) -> list[str]:
        return [*context.VALUES, *map(covariate_signal, self.vocabulary.numeric)]

    def sizes(self, keys: tuple[str, ...]) -> list[int]:
        """How many codes each of these signals has."""
        ids = (self.vocabulary.ids.get("item" if key in ITEM_SIGNALS else key) for key in keys)
        return [context.SMALL_CODES if table is None else table.height for table in ids]

    @cached_property
    def packing(self) -> Indexes:
        """Indexes that can pack keys, but hold none."""
        signals, strides = (
            np.full((len(self.keys), MOST_KEYS), -1),
            np.zeros((len(self.keys), MOST_KEYS), np.int64),
        )
        for index, keys in enumerate(self.keys):
            for part, key in enumerate(keys):
                signals[index, part], strides[index, part] = (
                    self.code_names.index(key),
                    prod(self.sizes(keys[part + 1 :])),
                )
        return Indexes(signals, strides, np.zeros(1, np.int64), np.zeros((0, 2), np.int64))

    @cached_property
    def grid(self) -> Codes:
        """The codes of each level of each skill, and last of an unknown skill."""
        skills = np.append(np.arange(self.vocabulary.ids["skill"].height), BLANK)
        codes = np.full((len(skills), self.levels, len(self.code_names)), BLANK, np.int32)
        codes[:, :, context.SKILL], codes[:, :, context.LEVEL] = skills[:, None], np.arange(self.levels)
        return codes.reshape(-1, codes.shape[2])

    def packed(self, index: int, codes: Codes) -> Offsets:
        """An index's keys in these rows, sorted, with repeats."""
        keys = np.empty(len(codes), np.int64)
        kernels.pack(self.packing, index, codes, keys)
        keys.sort()
        return keys[np.searchsorted(keys, 0) :]


@dataclass(frozen=True, eq=False)
class Layout:
    """A schema with the keys that have cells. A term's block of weights starts with the empty cell's."""

    schema: Schema
    cell_keys: Sequence[Offsets]

    @cached_property
    def indexes(self) -> Indexes:
        starts = np.cumsum([0, *(2 << (len(keys) + len(keys) // 4).bit_length() for keys in self.cell_keys)])
        indexes = self.schema.packing._replace(starts=starts, buckets=np.zeros((starts[-1], 2), np.int64))
        for index, keys in enumerate(self.cell_keys):
            kernels.insert(indexes, index, keys)
        return indexes

    @cached_property
    def terms(self) -> Terms:
        terms = self.schema.terms
        indexes = np.array([self.schema.keys.index(term.keys) for term in terms])
        return Terms(
            np.searchsorted([term.channel for term in terms], np.arange(CHANNELS + 1)),
            indexes,
            np.array([self.schema.value_names.index(term.value) for term in terms]),
            np.cumsum([0, *(len(self.cell_keys[index]) + 1 for index in indexes)]),
        )

    @property
    def size(self) -> int:
        return int(self.terms.first_weights[-1])

    @cached_property
    def blocks(self) -> dict[str, slice]:
        """Each term's weights, without the empty cell's."""
        firsts = self.terms.first_weights
        return {
            term.name: slice(firsts[place] + 1, firsts[place + 1])
            for place, term in enumerate(self.schema.terms)
        }

    def per_weight(self, per_term: Floats) -> Floats:
        return np.repeat(per_term, np.diff(self.terms.first_weights))

    @cached_property
    def centres(self) -> Floats:
        """What each weight is shrunk toward."""
        centres = self.per_weight(np.array([float(term.centre) for term in self.schema.terms]))
        centres[self.terms.first_weights[:-1]] = 0.0
        return centres

    def per_term(self, per_weight: Floats) -> Floats:
        """Each term's sum."""
        return np.add.reduceat(per_weight, self.terms.first_weights[:-1])

    def uses(self, channel: int) -> bool:
        return any(term.channel == channel for term in self.schema.terms)

    def cells(self, codes: Codes, indexes: int | None = None) -> Codes:
        """Each row's cell in each of the first indexes, by default those of steps."""
        cells = np.empty((len(codes), indexes or self.schema.step_indexes), np.int32)
        kernels.find_cells(self.indexes, codes, cells)
        return cells

    def channels(self, weights: Floats, cells: Codes, values: Floats) -> Floats:
        """(steps, channel)"""
        channels = np.empty((len(cells), START))
        kernels.totals(self.terms, 0, weights, cells, values, channels)
        return channels

    def cell_table(self, index: int) -> pl.DataFrame:
        """The codes that each of an index's cells stands for."""
        keys = self.schema.keys[index]
        codes = np.unravel_index(self.cell_keys[index], self.schema.sizes(keys)) if keys else ()
        return pl.DataFrame(dict(zip(keys, codes, strict=True)))

    @cached_property
    def _grid(self) -> tuple[Codes, Floats]:
        return self.cells(self.schema.grid, len(self.schema.keys)), np.ones((len(self.schema.grid), 1))

    def ladders(self, weights: Floats) -> "Ladders":
        """Each skill's start and moves."""
        levels = self.schema.levels
        channels = np.empty((len(self.schema.grid), CHANNELS - START))
        kernels.totals(self.terms, START, weights, *self._grid, channels)
        start, up, down = channels.reshape(-1, levels, CHANNELS - START).transpose(2, 0, 1)
        start = start - ((np.arange(levels) - (levels - 1) / 2) / _USUAL_SPREAD) ** 2 / 2
        start = np.exp(start - start.max(axis=1, keepdims=True))
        up, down = (
            _MOST_UP * _sigmoid(up + _USUAL_UP),
            _MOST_DOWN * _sigmoid(down + _USUAL_DOWN) * self.uses(DOWN),
        )
        up[:, -1] = down[:, 0] = 0.0
        return Ladders(start / start.sum(axis=1, keepdims=True), up, down)

    def add_from_levels(self, amounts: Floats, sums: Floats) -> None:
        """Pass amounts for each (skill, level, channel) back to the weights."""
        kernels.spread_all(self.terms, START, amounts.reshape(-1, CHANNELS - START), *self._grid, sums)


@dataclass(frozen=True, eq=False)
class Ladders:
    """All are (skills + 1, level)."""

    starts: Floats
    up: Floats
    down: Floats

    @cached_property
    def stay(self) -> Floats:
        return np.maximum(1 - self.up - self.down, 1e-12)

    @cached_property
    def moves(self) -> Floats:
        moves, level = np.zeros((*self.up.shape, self.up.shape[1])), np.arange(self.up.shape[1])
        moves[:, level, level] = self.stay
        moves[:, level[:-1], level[1:]], moves[:, level[1:], level[:-1]] = self.up[:, :-1], self.down[:, 1:]
        return moves

    def slopes(self, start_counts: Floats, move_counts: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the curvature if levels could be seen, as (skill, level, channel)."""
        sequences, stays = start_counts.sum(axis=1, keepdims=True), move_counts.diagonal(0, 1, 2)
        ups, downs = np.zeros_like(stays), np.zeros_like(stays)
        ups[:, :-1], downs[:, 1:] = move_counts.diagonal(1, 1, 2), move_counts.diagonal(-1, 1, 2)
        gradients, curvatures = (
            [start_counts - sequences * self.starts],
            [sequences * self.starts * (1 - self.starts)],
        )
        for counts, chance, most in ((ups, self.up, _MOST_UP), (downs, self.down, _MOST_DOWN)):
            gradients.append((1 - chance / most) * (counts - stays * chance / self.stay))
            curvatures.append(
                (1 - chance / most) ** 2 * (ups + stays + downs) * chance * (1 + chance / self.stay)
            )
        return np.stack(gradients, axis=2), np.stack(curvatures, axis=2)


def _sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)

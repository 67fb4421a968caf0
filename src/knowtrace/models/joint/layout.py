"""Where each term's weights are: its index's cells, in one long vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.kernels import context, joint
from knowtrace.kernels import terms as kernels
from knowtrace.kernels.chain import Ladder
from knowtrace.kernels.jit import Codes, Floats, Offsets
from knowtrace.kernels.terms import CHANNELS, MOST_KEYS, START, Indexes, Terms
from knowtrace.models.joint.terms import ITEM_SIGNALS, Term, covariate_signal
from knowtrace.models.joint.vocabulary import Vocabulary

# An index may have this many buckets more than it needs, which spares a small one all searching.
_SPARE_BUCKETS = 1 << 16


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
        return Indexes(
            signals, strides, np.zeros((0, 2), np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64)
        )

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder.of(self.levels, 1)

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
        buckets, bounds, first_bucket, first_key = [], [], 0, 0
        for signals, keys in zip(self.schema.keys, self.cell_keys, strict=True):
            possible = prod(self.schema.sizes(signals))
            shift = (possible // (2 * len(keys) + min(32 * len(keys) + 1, _SPARE_BUCKETS))).bit_length()
            buckets.append((first_bucket, shift))
            bounds.append(first_key + np.searchsorted(keys, np.arange((possible >> shift) + 2) << shift))
            first_bucket, first_key = first_bucket + len(bounds[-1]), first_key + len(keys)
        return self.schema.packing._replace(
            buckets=np.array(buckets),
            bounds=np.concatenate(bounds, dtype=np.int32),
            keys=np.concatenate([*self.cell_keys, [-1]]),
        )

    @cached_property
    def terms(self) -> Terms:
        terms = self.schema.terms
        indexes = np.array([self.schema.keys.index(term.keys) for term in terms])
        return Terms(
            np.searchsorted([term.channel for term in terms], np.arange(CHANNELS + 1)),
            np.where(indexes < self.schema.step_indexes, indexes, indexes - self.schema.step_indexes),
            np.array([self.schema.value_names.index(term.value) for term in terms]),
            np.cumsum([0, *(len(self.cell_keys[index]) + 1 for index in indexes)]),
        )

    def with_precisions(self, precisions: Floats) -> "Layout":
        """Its terms shrunk this hard, which moves no weight, so the indexes are kept."""
        pairs = zip(self.schema.terms, precisions.tolist(), strict=True)
        schema = replace(self.schema, terms=tuple(replace(term, precision=value) for term, value in pairs))
        layout = Layout(schema, self.cell_keys)
        vars(layout).update(indexes=self.indexes, level_cells=self.level_cells)
        return layout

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
        kernels.totals(self.terms, weights, cells, values, channels)
        return channels

    def cell_table(self, index: int) -> pl.DataFrame:
        """The codes that each of an index's cells stands for."""
        keys = self.schema.keys[index]
        codes = np.unravel_index(self.cell_keys[index], self.schema.sizes(keys)) if keys else ()
        return pl.DataFrame(dict(zip(keys, codes, strict=True)))

    @cached_property
    def level_cells(self) -> Codes:
        """(skills + 1, level, the indexes of levels)"""
        cells = self.cells(self.schema.grid(), len(self.schema.keys))[:, self.schema.step_indexes :]
        return cells.reshape(-1, self.schema.levels, cells.shape[1]).copy()

    def ladders(self, weights: Floats) -> "Ladders":
        """Each skill's start and moves."""
        skills, levels, _ = self.level_cells.shape
        out = Ladders(np.empty((skills, levels)), np.zeros((skills, levels, levels)))
        joint.ladders(self.schema.ladder, self.terms, weights, self.level_cells, np.ones(1, np.float32), *out)
        return out


class Ladders(NamedTuple):
    """The last skill is any unknown one."""

    starts: Floats
    """(skills + 1, level)"""
    moves: Floats
    """(skills + 1, from level, to level)"""

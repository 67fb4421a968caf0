"""The parameters of IRT-BKT as published."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK, positions
from knowtrace.kernels.chain import Ladder
from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets
from knowtrace.models.item_bank import CURVE, ItemBank, chances, curve_columns, skill_tables, with_pooled
from knowtrace.models.tabular import Ids, TabularParameters, Ties


@dataclass(frozen=True, eq=False)
class Packing:
    """A start and moves, (1 + level, level), as one row that leaves out the moves which are not allowed."""

    allowed: Flags
    """(from level, to level)"""

    @cached_property
    def mask(self) -> Flags:
        return np.vstack((np.ones(len(self.allowed), np.bool_), self.allowed))

    @property
    def names(self) -> list[str]:
        return [f"move_{row - 1}_{to}" if row else f"start_{to}" for row, to in np.argwhere(self.mask)]

    @property
    def ladder(self) -> Ladder:
        sources, targets = np.nonzero(self.allowed)
        return Ladder.of(len(self.allowed), int(np.abs(targets - sources).max()))

    @staticmethod
    def of_columns(columns: list[str]) -> "Packing":
        names, levels = set(columns), range(sum(name.startswith("start_") for name in columns))
        return Packing(np.array([[f"move_{source}_{to}" in names for to in levels] for source in levels]))


@dataclass(frozen=True, eq=False)
class Pairs:
    """The (learner, skill) pairs that have a start and moves of their own."""

    learners: pl.Series
    keys: Offsets
    """Ascending: the learner's code times the number of skills, plus the skill's."""
    values: Floats
    """(pairs, packed)"""


@dataclass(eq=False)
class LadderParameters(TabularParameters):
    """Level `k` is an ability of `k`."""

    skills: pl.Series
    bank: ItemBank
    packing: Packing
    values: Floats
    """(skills + 1, packed). The last row, where `BLANK` points, is for all other skills."""
    mastery_levels: Floats
    """(skills + 1)"""
    notes: pl.DataFrame
    pairs: Pairs | None

    def __post_init__(self) -> None:
        self.ladder = self.packing.ladder
        owner = ("skill",) if self.pairs is None else ("learner", "skill")
        self.ties = Ties(owner, owner, ("skill", *self.bank.known))

    @staticmethod
    def from_tables(tables: dict[str, pl.DataFrame]) -> "LadderParameters":
        skills, pairs = tables["skills"]["skill"], None
        packing = Packing.of_columns(tables["pooled"].columns)
        if (own := tables.get("learners")) is not None:
            learners = own["learner"].unique(maintain_order=True)
            keys = positions(own["learner"], learners).astype(np.int64) * len(skills) + positions(
                own["skill"], skills
            )
            pairs = Pairs(learners, keys, own.select(packing.names).to_numpy(order="c"))
        return LadderParameters(
            skills,
            ItemBank(tables["items"], with_pooled(tables, *CURVE)),
            packing,
            with_pooled(tables, *packing.names),
            with_pooled(tables, "mastery_level")[:, 0],
            tables["skills"].drop("skill", *tables["pooled"].columns),
            pairs,
        )

    @property
    def known(self) -> Mapping[str, pl.Series]:
        learners = {} if self.pairs is None else {"learner": self.pairs.learners}
        return {"skill": self.skills, **learners, **self.bank.known}

    def starts(self, ids: Ids) -> Floats:
        return self._packed(ids)[:, : len(self.ladder.levels)]

    def moves(self, ids: Ids) -> Floats:
        packed, levels = self._packed(ids), len(self.ladder.levels)
        moves = np.zeros((len(packed), levels, levels))
        moves[:, self.packing.allowed] = packed[:, levels:]
        return moves

    def right(self, ids: Ids) -> Floats:
        return self._right.take(self.bank.rows(ids["skill"], ids.get("item")), axis=0)

    def bars(self, skills: Codes) -> Floats:
        return self.mastery_levels[skills]

    def fallback(self, ids: Ids) -> Flags:
        unknown = super().fallback(ids)
        return unknown if self.pairs is None else unknown | (self._pair_of(ids, self.pairs) == BLANK)

    def skill_table(self) -> pl.DataFrame:
        return self._skill_tables()["skills"]

    def item_table(self) -> pl.DataFrame:
        return self.bank.items

    def learner_table(self) -> pl.DataFrame:
        """One row per pair with parameters of its own."""
        pairs = self.pairs or Pairs(self.skills.clear(), np.empty(0, np.int64), self.values[:0])
        learners, skills = np.divmod(pairs.keys, len(self.skills))
        ids = {"learner": pairs.learners.gather(learners), "skill": self.skills.gather(skills)}
        return pl.DataFrame({**ids, **dict(zip(self.packing.names, pairs.values.T, strict=True))})

    def tables(self) -> dict[str, pl.DataFrame]:
        own = {} if self.pairs is None else {"learners": self.learner_table()}
        return {**self._skill_tables(), "items": self.bank.items, **own}

    def _skill_tables(self) -> dict[str, pl.DataFrame]:
        chain = dict(zip(self.packing.names, self.values.T, strict=True))
        columns = {**curve_columns(self.bank.stand_ins), "mastery_level": self.mastery_levels, **chain}
        return skill_tables(self.skills, columns, self.notes)

    @cached_property
    def _right(self) -> Floats:
        return chances(self.bank.curves, np.arange(len(self.ladder.levels), dtype=np.float64))

    def _pair_of(self, ids: Ids, pairs: Pairs) -> Offsets:
        keys = ids["learner"].astype(np.int64) * len(self.skills) + ids["skill"]
        if not len(pairs.keys):
            return np.full(len(keys), BLANK)
        places = np.minimum(np.searchsorted(pairs.keys, keys), len(pairs.keys) - 1)
        return np.where((pairs.keys[places] == keys) & (ids["skill"] != BLANK), places, BLANK)

    def _packed(self, ids: Ids) -> Floats:
        packed = self.values.take(ids["skill"], axis=0)
        if self.pairs is not None:
            places = self._pair_of(ids, self.pairs)
            packed[places != BLANK] = self.pairs.values[places[places != BLANK]]
        return packed

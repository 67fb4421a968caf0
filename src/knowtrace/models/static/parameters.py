"""Static IRT's parameters, as a ladder of quadrature nodes with no moves."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from knowtrace.kernels.chain import Ladder
from knowtrace.kernels.forest import REPEATERS, TREND
from knowtrace.kernels.jit import Codes, Flags, Floats
from knowtrace.models.doubts import doubts
from knowtrace.models.evidence import Evidence
from knowtrace.models.item_bank import (
    CURVE,
    ItemBank,
    chances,
    curve_columns,
    safe_bars,
    skill_tables,
    with_pooled,
)
from knowtrace.models.tabular import Ids, TabularParameters, Ties

# In standard deviations. However sure an ability is, the nearest node is at most 1/16 of one away.
NODES = np.linspace(-5.0, 5.0, 81)
_STEP = NODES[1] - NODES[0]
_NORMAL = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
_STAYING = np.eye(len(NODES))
_POPULATION = ("ability_mean", "ability_sd", "mastery_ability")


@dataclass(eq=False)
class StaticParameters(TabularParameters):
    """Abilities are normal before any answer."""

    skills: pl.Series
    bank: ItemBank
    populations: Floats
    """(skills + 1, `_POPULATION`). The last row, where `BLANK` points, is for all other skills."""
    notes: pl.DataFrame
    across_skills: bool

    def __post_init__(self) -> None:
        self.ladder = Ladder.of(len(NODES), 0)
        self.ties = Ties((), (), ("skill", *self.bank.known))

    @staticmethod
    def of(
        evidence: Evidence,
        bank: ItemBank,
        means: Floats,
        spreads: Floats,
        doubtful: dict[str, Flags],
        across_skills: bool,
    ) -> "StaticParameters":
        """From a fit, with a mean and a standard deviation for each skill and for any other."""
        bars = ((bank.mastery_abilities(evidence) - means) / spreads - NODES[0]) / _STEP
        needed = means + spreads * (NODES[0] + _STEP * safe_bars(bars, _NORMAL[None]))
        tallies = evidence.tallies.copy()
        tallies[:, REPEATERS], tallies[:, TREND] = (
            1,
            0,
        )  # These doubts are about learning, which is not modelled.
        beyond = {"out of reach: hardly any learner could master the median item": bars[:-1] > len(NODES) - 2}
        notes = evidence.skill_notes(doubts(tallies, doubtful | beyond))
        return StaticParameters(
            evidence.skills, bank, np.column_stack((means, spreads, needed)), notes, across_skills
        )

    @staticmethod
    def from_tables(tables: dict[str, pl.DataFrame], across_skills: bool) -> "StaticParameters":
        return StaticParameters(
            tables["skills"]["skill"],
            ItemBank(tables["items"], with_pooled(tables, *CURVE)),
            with_pooled(tables, *_POPULATION),
            tables["skills"].drop("skill", *tables["pooled"].columns),
            across_skills,
        )

    @property
    def known(self) -> Mapping[str, pl.Series]:
        return {"skill": self.skills, **self.bank.known}

    def abilities(self, skills: Codes) -> Floats:
        means, spreads, _ = self.populations[skills].T
        return means[:, None] + spreads[:, None] * NODES  # type: ignore[no-any-return]

    def starts(self, ids: Ids) -> Floats:
        return np.tile(_NORMAL, (len(ids["skill"]), 1))

    def moves(self, ids: Ids) -> Floats:
        return np.tile(_STAYING, (len(ids["skill"]), 1, 1))

    def right(self, ids: Ids) -> Floats:
        means, spreads, _ = self.populations[ids["skill"]].T
        difficulty, discrimination, guessing = self.bank.curves[
            self.bank.rows(ids["skill"], ids.get("item"))
        ].T
        return chances(
            np.column_stack(((difficulty - means) / spreads, discrimination * spreads, guessing)), NODES
        )

    def bars(self, skills: Codes) -> Floats:
        means, spreads, needed = self.populations[skills].T
        return ((needed - means) / spreads - NODES[0]) / _STEP  # type: ignore[no-any-return]

    def skill_table(self) -> pl.DataFrame:
        return self.tables()["skills"]

    def item_table(self) -> pl.DataFrame:
        return self.bank.items

    def tables(self) -> dict[str, pl.DataFrame]:
        columns = {
            **curve_columns(self.bank.stand_ins),
            **dict(zip(_POPULATION, self.populations.T, strict=True)),
        }
        return {**skill_tables(self.skills, columns, self.notes), "items": self.bank.items}

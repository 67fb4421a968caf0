"""Classic BKT's parameters, as the two-level chain that they are."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from knowtrace.kernels.chain import Ladder
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, PRIOR, SLIP
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models.limits import PARAMETER_NAMES, plateau
from knowtrace.models.tabular import Ids, TabularParameters


@dataclass(frozen=True, eq=False)
class BKTParameters(TabularParameters):
    """Level 0 is unknown, and level 1 known."""

    skills: pl.Series
    values: Floats
    """(skills + 1, parameter). The last row, where `BLANK` points, is for all other skills."""
    notes: pl.DataFrame
    """A row per skill: how much data it had, and any doubts."""

    ladder = Ladder.of(2, 1)
    capped = False

    @staticmethod
    def from_tables(tables: dict[str, pl.DataFrame]) -> "BKTParameters":
        skills = tables["skills"]
        values = np.vstack([table.select(PARAMETER_NAMES).to_numpy() for table in (skills, tables["pooled"])])
        return BKTParameters(skills["skill"], values, skills.drop("skill", *PARAMETER_NAMES))

    @property
    def known(self) -> Mapping[str, pl.Series]:
        return {"skill": self.skills}

    def values_for(self, ids: Ids) -> Floats:
        """(rows, parameter)"""
        return self.values.take(ids["skill"], axis=0)

    def starts(self, ids: Ids) -> Floats:
        prior = self.values_for(ids)[:, PRIOR]
        return np.column_stack((1 - prior, prior))

    def moves(self, ids: Ids) -> Floats:
        values = self.values_for(ids)
        learn, forget = values[:, LEARN], values[:, FORGET]
        return np.column_stack((1 - learn, learn, forget, 1 - forget)).reshape(-1, 2, 2)

    def right(self, ids: Ids) -> Floats:
        values = self.values_for(ids)
        return np.column_stack((values[:, GUESS], 1 - values[:, SLIP]))

    def bars(self, skills: Codes) -> Floats:
        return np.full(len(skills), 0.5)

    def skill_table(self) -> pl.DataFrame:
        table = self.tables()["skills"]
        return table if self.values[:, FORGET].any() else table.drop("forget")

    def tables(self) -> dict[str, pl.DataFrame]:
        values = pl.DataFrame(dict(zip(PARAMETER_NAMES, self.values.T, strict=True)))
        return {
            "skills": pl.DataFrame([self.skills.alias("skill"), *values[:-1], *self.notes]),
            "pooled": values[-1:],
        }


def pooled(values: Floats, weights: Floats) -> Floats:
    """The parameters for an unseen skill: an average that is as safe as the skills that make it."""
    mean: Floats = np.clip(
        np.average(values, axis=0, weights=weights), values.min(axis=0), values.max(axis=0)
    )
    if plateau(mean) > (highest := plateau(values).max()):
        mean[LEARN] *= highest / plateau(mean)
    return mean

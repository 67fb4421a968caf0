"""Items' curves: P(right) = guessing + (1 - guessing) sigmoid(discrimination (ability - difficulty))."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK, positions
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models.evidence import Evidence
from knowtrace.models.intervals import ERROR

CURVE = ("difficulty", "discrimination", "guessing")

MASTERS_CHANCE = 0.8
"""How often a master answers a skill's median item right."""
MOST_AT_START = 0.9
"""The highest mastery that a learner can have before any answer."""


@dataclass(frozen=True, eq=False)
class ItemBank:
    """A curve for each item, and for a new item under each skill."""

    items: pl.DataFrame
    """`item`, `skill`, the `CURVE`, `answers` and standard errors."""
    stand_ins: Floats
    """(skills + 1, `CURVE`). The last row, where `BLANK` points, is for all other skills."""

    @staticmethod
    def of(evidence: Evidence, curves: Floats, stand_ins: Floats, errors: dict[str, Floats]) -> "ItemBank":
        """With a row of `curves`, and standard errors by column, for each of the evidence's items."""
        columns = {
            "item": evidence.items,
            "skill": evidence.skills.gather(evidence.main_skills),
            **curve_columns(curves),
            "answers": evidence.item_counts[0],
            **{name + ERROR: values for name, values in errors.items()},
        }
        return ItemBank(pl.DataFrame(columns, nan_to_null=True), stand_ins)

    @cached_property
    def curves(self) -> Floats:
        """The items' and then the stand-ins."""
        return np.vstack((self.items.select(CURVE).to_numpy(), self.stand_ins))

    @property
    def known(self) -> dict[str, pl.Series]:
        """Nothing for a log without items, whose rows are then no fallbacks."""
        return {"item": self.items["item"]} if self.items.height else {}

    def rows(self, skills: Codes, items: Codes | None) -> Codes:
        """Which of `curves` each answer takes."""
        stand_ins: Codes = self.items.height + skills % np.int32(len(self.stand_ins))
        return stand_ins if items is None else np.where(items == BLANK, stand_ins, items)

    def rows_of_steps(self, evidence: Evidence, part: slice = slice(None)) -> Codes:
        """As `rows`, for a bank whose first items are the evidence's. A study event needs no item."""
        return self.rows(evidence.skill_of_step[part], evidence.item_of[evidence.steps.rows[part]])

    def mastery_abilities(self, evidence: Evidence) -> Floats:
        """The ability of a master of each skill, and of any other."""
        difficulty, discrimination, guessing = self.curves.T
        knows = np.clip((MASTERS_CHANCE - guessing) / (1 - guessing), 0.01, None)
        needed = difficulty + np.log(knows / (1 - knows)) / discrimination
        of_items = needed[positions(evidence.items, self.items["item"])]
        return evidence.skill_medians(of_items, needed[self.items.height :])


def curve_columns(curves: Floats) -> dict[str, Floats]:
    return dict(zip(CURVE, curves.T, strict=True))


def chances(curves: Floats, abilities: Floats) -> Floats:
    """(curves, level): the chance of a right answer. `abilities` is one row, or one for each curve."""
    difficulty, discrimination, guessing = curves.T[:, :, None]
    values: Floats = difficulty - abilities  # In place from here on, since these tables are large.
    values *= discrimination
    np.exp(np.minimum(values, 500.0, out=values), out=values)
    values += 1.0
    np.divide(1.0 - guessing, values, out=values)
    values += guessing
    return values


def safe_bars(bars: Floats, starts: Floats) -> Floats:
    """`bars`, raised where a skill is so easy that a learner with no answers would pass for a master."""
    below = np.cumsum(starts, axis=1)
    level = np.argmax(below >= 1 - MOST_AT_START - 1e-12, axis=1)
    rows = np.arange(len(starts))
    lowest = level + 0.5 - (below[rows, level] - (1 - MOST_AT_START)) / starts[rows, level]
    return np.maximum(bars, lowest)  # type: ignore[no-any-return]


def with_pooled(tables: dict[str, pl.DataFrame], *columns: str) -> Floats:
    """Columns of a model file's `skills`, with a last row from its `pooled`."""
    return np.vstack([tables[name].select(columns).to_numpy() for name in ("skills", "pooled")])


def skill_tables(
    skills: pl.Series, columns: dict[str, Floats], notes: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """The inverse of `with_pooled`."""
    values = pl.DataFrame(columns)
    return {"skills": pl.DataFrame([skills.alias("skill"), *values[:-1], *notes]), "pooled": values[-1:]}

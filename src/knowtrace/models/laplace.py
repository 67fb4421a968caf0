"""Item difficulties as published: from Laplace-smoothed rates of right answers, or from the user's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.cells import small_numbers
from knowtrace.data.labels import BLANK, positions
from knowtrace.data.tables import read_placed_table
from knowtrace.errors import InputError
from knowtrace.kernels.forest import ANSWERS, RIGHTS
from knowtrace.kernels.jit import Floats
from knowtrace.models.checks import check_number, check_whole
from knowtrace.models.evidence import Evidence
from knowtrace.models.item_bank import CURVE, ItemBank
from knowtrace.wording import listing, suggestion

LEVELS, DELTA = 7, 2.0
MOST_LEVELS = 32

# For each part of a curve: what a blank stands for, and the lowest and highest value.
_CELLS = {"difficulty": (None, -100, 100), "discrimination": (1.0, 0.001, 100), "guessing": (0.0, 0, 0.99)}


@dataclass(frozen=True, eq=False)
class Scale:
    """The levels, and how items are placed among them."""

    levels: int
    delta: float
    given: pl.DataFrame | None
    """The user's items."""

    @staticmethod
    def of(levels: int | None, delta: float | None, given: pl.DataFrame | None) -> "Scale":
        """From options, with None for the default."""
        levels = LEVELS if levels is None else levels
        check_whole("levels", levels, 2, MOST_LEVELS)
        delta = min(DELTA, (levels + 1) / 2) if delta is None else delta
        check_number("delta", delta, 1, levels)
        if delta in (1, levels):
            raise InputError(
                f"delta must be above 1, to keep the hardest item below the top level, and below levels "
                f"({levels}), for items to differ. It is {delta:g}."
            )
        return Scale(int(levels), float(delta), given)

    def difficulties(self, rights: Any, answers: Any) -> Floats:
        rate = (rights + 1) / (answers + 2)
        return (1 - rate) * (self.levels - self.delta)  # type: ignore[no-any-return]

    def bank(self, evidence: Evidence) -> ItemBank:
        """The evidence's items in their order, then any others that the user gave."""
        answers, rights = evidence.item_counts
        curves = _rasch(self.difficulties(rights, answers))
        # The smoothed rate is the mean of a Beta posterior, and this is its spread.
        errors = {
            "difficulty": np.sqrt(curves[:, 0] * (self.levels - self.delta - curves[:, 0]) / (answers + 3))
        }
        if self.given is None:
            return ItemBank.of(evidence, curves, self._stand_ins(evidence, curves), errors)
        places = positions(self.given["item"], evidence.items)
        if not (found := places != BLANK).any():
            theirs = f"has {listing(evidence.items.head(3).to_list())}" if len(curves) else "names no items"
            raise InputError(
                f"No item of item_table, such as {self.given['item'][0]!r}, is answered in "
                f"{evidence.log.reading.source}, which {theirs}."
            )
        curves[places[found]] = self.given.filter(found).select(CURVE).to_numpy()
        errors["difficulty"][places[found]] = np.nan
        bank = ItemBank.of(evidence, curves, self._stand_ins(evidence, curves), errors)
        others = self.given.filter(~found).with_columns(answers=pl.lit(0, pl.Int64))
        return ItemBank(pl.concat([bank.items, others], how="diagonal"), bank.stand_ins)

    def _stand_ins(self, evidence: Evidence, curves: Floats) -> Floats:
        """The mean curve over a skill's answers. A skill without items is treated as one."""
        tallies = np.vstack((evidence.tallies, evidence.tallies.sum(axis=0)))
        stand_ins = _rasch(self.difficulties(tallies[:, RIGHTS], tallies[:, ANSWERS]))
        items, skills, answers = (column.to_numpy() for column in evidence.uses)

        def totals(weights: Floats) -> Floats:
            return np.append(np.bincount(skills, weights, len(evidence.skills)), weights.sum())

        counts = totals(answers)[:, None]
        sums = np.column_stack([totals(answers * part[items]) for part in curves.T])
        return np.divide(sums, counts, out=stand_ins, where=counts > 0)


def _rasch(difficulties: Floats) -> Floats:
    return np.column_stack((difficulties, np.ones(len(difficulties)), np.zeros(len(difficulties))))


def read_items(source: Any) -> pl.DataFrame:
    """`item`, `skill` and the `CURVE`, from a path, a frame, a dict of columns or a list of rows."""
    if isinstance(source, dict | list):
        try:
            source = pl.DataFrame(source, strict=False)
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"item_table is not a table: {error}") from None
    table, places = read_placed_table(source, {})
    columns = {column.name.strip().lower(): column for column in table}
    for name in ("item", *CURVE):
        if name not in columns:
            others = [other for other in columns if other not in ("item", "skill", *CURVE)]
            if (hint := suggestion(name, others)) or name in ("item", "difficulty"):
                raise InputError(
                    f"item_table has no column {name!r}.{hint} It needs item and difficulty, may have "
                    f"discrimination and guessing, and has {listing(table.columns)}."
                )
    if table.is_empty():
        raise InputError("item_table has no rows.")

    def refuse(bad: pl.Series, problem: str) -> None:
        if bad.any():
            raise InputError(f"item_table, {places.of(bad.arg_true()[0])}: {problem}.")

    blank = pl.Series(dtype=pl.String).clear(table.height)
    items = {"item": columns["item"], "skill": columns.get("skill", blank)}
    refuse(items["item"].is_null(), "the item is blank")
    refuse(~items["item"].is_first_distinct(), "that item has a row already")
    for name, (default, least, most) in _CELLS.items():
        cells = columns.get(name, blank)
        values = small_numbers(cells).set(cells.is_null(), default)
        refuse(
            ~values.is_between(least, most).fill_null(False),
            f"{name} must be a number from {least} to {most}",
        )
        items[name] = values
    return pl.DataFrame(items)

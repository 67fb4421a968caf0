"""BKT's parameters, read from a table that a user made."""

from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.log import SKILL_JOINER
from knowtrace.data.options import listing
from knowtrace.data.tables import read_table
from knowtrace.errors import InputError
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, SLIP
from knowtrace.kernels.jit import Flags
from knowtrace.models.bkt_parameters import BKTParameters, pooled
from knowtrace.models.limits import PARAMETER_NAMES

EVERY_OTHER_SKILL = "*"
_NEEDED = ("skill", *PARAMETER_NAMES[:FORGET])


def read_parameters(source: Any) -> BKTParameters:
    """From a path, a frame, a dict of columns or a list of rows."""
    table = read_table(pl.DataFrame(source, strict=False) if isinstance(source, dict | list) else source)
    table = pl.DataFrame({column.name.strip().lower(): column.str.strip_chars() for column in table})
    if missing := [name for name in _NEEDED if name not in table.columns]:
        raise InputError(
            f"The parameter table has no column {listing(missing)}. It needs {listing(_NEEDED)}, "
            f"and has {listing(table.columns)}."
        )
    if table.is_empty():
        raise InputError("The parameter table has no rows.")
    if "forget" not in table.columns:
        table = table.with_columns(forget=pl.lit("0"))
    skills = table["skill"].fill_null("")

    def refuse(bad: Flags | pl.Series, problem: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            problem = problem.format(**table.row(row, named=True))
            raise InputError(f"Row {row + 1} of the parameter table (skill {skills[row]!r}): {problem}.")

    refuse(skills == "", f"it needs a skill, or {EVERY_OTHER_SKILL} for all that have no row")
    refuse(~skills.is_first_distinct(), "that skill has a row already")
    refuse(skills.str.contains(SKILL_JOINER, literal=True), "give each skill a row of its own")
    # No probability has a thousands separator, so a comma can only be a decimal one.
    values = table.select(
        pl.col(PARAMETER_NAMES).str.replace(",", ".").cast(pl.Float64, strict=False)
    ).to_numpy()
    for name, column in zip(PARAMETER_NAMES, values.T, strict=True):
        refuse(~((column >= 0) & (column <= 1)), f"{name} must be a number from 0 to 1, not {{{name}}}")
    refuse(
        values[:, GUESS] + values[:, SLIP] >= 1,
        "guess + slip must be below 1, or right answers would count against mastery",
    )
    refuse(values[:, LEARN] + values[:, FORGET] > 1, "learn + forget must be at most 1")
    named = (skills != EVERY_OTHER_SKILL).to_numpy()
    rest = pooled(values, np.ones(len(values))) if named.all() else values[~named]
    count = int(named.sum())
    notes = pl.DataFrame(
        {"answers": np.zeros(count, np.int64), "doubtful": pl.Series(dtype=pl.String).clear(count)}
    )
    return BKTParameters(skills.filter(named), np.vstack((values[named], rest)), notes)

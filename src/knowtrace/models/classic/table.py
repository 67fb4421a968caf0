"""BKT's parameters, read from a table that a user made."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.cells import small_numbers
from knowtrace.data.frames import is_pandas
from knowtrace.data.headers import key
from knowtrace.data.labels import SKILL_JOINER, positions
from knowtrace.data.options import flag
from knowtrace.data.places import Places
from knowtrace.data.tables import read_placed_table
from knowtrace.errors import InputError
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, PRIOR, SLIP
from knowtrace.kernels.jit import Flags, Floats
from knowtrace.models.classic import options as bkt_options
from knowtrace.models.classic import pybkt_table
from knowtrace.models.classic.classes import FIRST_ANSWERS, TIED, Tie
from knowtrace.models.classic.limits import PARAMETER_NAMES, plateau
from knowtrace.models.classic.parameters import BKTParameters, pooled
from knowtrace.models.doubts import joined
from knowtrace.models.names import MASTERY_THRESHOLD
from knowtrace.wording import listing

EVERY_OTHER_SKILL = "*"
_NEEDED = ("skill", *PARAMETER_NAMES[:FORGET])
_TOTALS = r"(?i)^((grand |sub)?totals?|sum|average|mean):?$"
_CLASS_COLUMNS = ("by", "class", "previous")
_BACKWARD = "right answers would count against mastery"


class _Rows:
    """A table of text, and where its rows are in the file."""

    def __init__(self, table: pl.DataFrame, places: Places) -> None:
        self.table, self._places = table, places

    def refuse(self, bad: Flags | pl.Series, problem: str) -> None:
        """Name the first bad row. `problem` may have the row's cells in braces."""
        if bad.any():
            row = int(np.argmax(bad))
            cells = {name: cell or "" for name, cell in self.table.row(row, named=True).items()}
            raise InputError(
                f"{self._places.of(row)} (skill {cells['skill']!r}): {problem.format_map(cells)}."
            )

    def numbers(self, name: str) -> Floats:
        """A column, with NaN for a cell that holds none."""
        return small_numbers(self.table[name]).to_numpy(writable=True)

    def chances(self, name: str, needed: Flags | bool) -> Floats:
        """A column as numbers from 0 to 1, with NaN for a blank that is not `needed`."""
        values = self.numbers(name)
        bad = ~((values >= 0) & (values <= 1)) & (needed | self.table[name].is_not_null().to_numpy())
        self.refuse(bad, f"{name} must be a number from 0 to 1, not {{{name}!r}}")
        return values


def read_parameters(source: Any, ties: list[Tie]) -> BKTParameters:
    """From a path, a frame, a dict of columns or a list of rows. `ties` say what classes are values of."""
    if isinstance(source, dict | list):
        source = pl.DataFrame(source, strict=False, infer_schema_length=None)
    elif is_pandas(source) and "skill" in source.index.names and "skill" not in source.columns:
        source = source.reset_index()
    table, places = read_placed_table(source, {})
    if table.is_empty():
        raise InputError("The parameter table has no rows.")
    if len({key(name) for name in table.columns}) < table.width:
        raise InputError(f"The parameter table has two columns of one name: {listing(table.columns)}.")
    table = table.rename(key)
    if set(pybkt_table.COLUMNS) <= set(table.columns):
        # A spreadsheet that pandas wrote names a skill or parameter only on its first row.
        rows = _Rows(table.with_columns(pl.col("skill", "param").forward_fill()), places)
        rows.refuse(rows.table["skill"].is_null(), "it needs a skill")
        known = rows.table["param"].str.to_lowercase().is_in(list(pybkt_table.NAMES)).fill_null(False)
        rows.refuse(~known, f"param must be one of {listing(pybkt_table.NAMES)}, not {{param!r}}")
        rows.refuse(rows.table["class"].is_null(), "it needs a class, such as 'default'")
        rows.refuse(rows.table.select("skill", "param", "class").is_duplicated(), "it is there twice")
        return _assembled(
            *pybkt_table.converted(rows.table.with_columns(value=rows.chances("value", True)), ties)
        )
    if missing := [name for name in _NEEDED if name not in table.columns]:
        raise InputError(
            f"The parameter table has no column {listing(missing)}. It needs {listing(_NEEDED)}, "
            f"and has {listing(table.columns)}."
        )
    _refuse_totals(_Rows(table, places))
    return _typed_in(_Rows(_with_class_columns(table, ties), places))


def _refuse_totals(rows: _Rows) -> None:
    """A skill may be called "Mean", so a last row with such a name counts only if it adds up as well."""
    count = len(rows.table)
    if count > 1 and rows.table["skill"].tail(1).str.contains(_TOTALS).any():
        values = np.column_stack([rows.numbers(name) for name in _NEEDED[1:]])
        sums, counts = np.nansum(values[:-1], axis=0), np.isfinite(values[:-1]).sum(axis=0).clip(1)
        if any(not (abs(values[-1] - total) > 0.006).any() for total in (sums, sums / counts)):
            problem = "this sums up the rows above. Delete it, or move it up if it is a skill"
            rows.refuse(np.arange(count) == count - 1, problem)


def _with_class_columns(table: pl.DataFrame, ties: list[Tie]) -> pl.DataFrame:
    """A class is given as `by` and `class`, or in a column of its own: `item`, or one that a tie names."""
    blank = pl.lit(None, pl.String)
    table = table.with_columns(**{name: blank for name in ("forget", *_CLASS_COLUMNS) if name not in table})
    for name in dict.fromkeys([*(tie.column for tie in ties), "item"]):
        if key(name) in table:
            own = pl.when(pl.col(key(name)).is_not_null())
            table = table.with_columns(
                own.then(pl.lit(name)).otherwise("by").alias("by"),
                own.then(key(name)).otherwise("class").alias("class"),
            )
    return table


def _typed_in(rows: _Rows) -> BKTParameters:
    table = rows.table
    skills, plain = table["skill"].fill_null(""), table["class"].is_null().to_numpy()
    rows.refuse(skills == "", f"it needs a skill, or {EVERY_OTHER_SKILL} for all that have no row")
    rows.refuse(skills.str.contains(SKILL_JOINER, literal=True), "give each skill a row of its own")
    rows.refuse(~plain & table["by"].is_null().to_numpy(), "a class needs its column's name under 'by'")
    values = np.column_stack([rows.chances(name, plain & (name != "forget")) for name in PARAMETER_NAMES])
    ids = table.select("skill", *_CLASS_COLUMNS)

    def refuse_repeats(among: Flags) -> None:
        first = ids.select(pl.struct(pl.all(), among=among).is_first_distinct()).to_series()
        rows.refuse(among & ~first.to_numpy(), "it has a row already")

    refuse_repeats(plain)
    own = positions(skills, skills.filter(plain))
    rows.refuse(
        ~plain & ((own < 0) | (skills == EVERY_OTHER_SKILL).to_numpy()),
        "a class needs a named skill that also has a row with no class, for whatever the class leaves out",
    )
    given = ~np.isnan(values) & ~plain[:, None]
    values = np.where(np.isnan(values), np.nan_to_num(values[plain])[own], values)
    rows.refuse(values[:, GUESS] + values[:, SLIP] >= 1, f"guess + slip must be below 1, or {_BACKWARD}")
    rows.refuse(values[:, LEARN] + values[:, FORGET] > 1, f"learn + forget must be at most 1, or {_BACKWARD}")
    numbers = ids.with_columns(map(pl.Series, PARAMETER_NAMES, values.T))
    classes = {}
    for option in ("prior_by", "learn_by", "guess_slip_by"):
        if not (mine := given[:, TIED[option]].any(axis=1)).any():
            continue
        refuse_repeats(mine)
        part = numbers.filter(mine)
        option += "_pair" * (option == "learn_by" and part["previous"].count() > 0)
        tie = bkt_options.tie(option, part["by"][0])
        rows.refuse(
            mine & (table["by"] != part["by"][0]).fill_null(False).to_numpy(),
            f"{flag(option)} takes one column, and an earlier row has another than {{by!r}}",
        )
        if tie.by_first_answer:
            rows.refuse(
                mine & ~table["class"].is_in(FIRST_ANSWERS.implode()).fill_null(True).to_numpy(),
                "the class must be right or wrong",
            )
        if not tie.paired:
            rows.refuse(mine & table["previous"].is_not_null().to_numpy(), "only learn goes by pairs")
        names = [PARAMETER_NAMES[parameter] for parameter in TIED[option]]
        classes[tie] = part.select("skill", "class", *["previous"] * tie.paired, *names)
    return _assembled(numbers.filter(plain), classes)


def _assembled(skills: pl.DataFrame, classes: Mapping[Tie, pl.DataFrame]) -> BKTParameters:
    values, named = (
        skills.select(PARAMETER_NAMES).to_numpy(),
        (skills["skill"] != EVERY_OTHER_SKILL).to_numpy(),
    )
    rest = pooled(values, np.ones(len(values))) if named.all() else values[~named]
    names = skills["skill"].filter(named)
    notes = pl.DataFrame(
        [pl.Series("answers", np.zeros(len(names), np.int64)), _dangers(names, values[named], classes)]
    )
    tables = {tie: table.with_columns(answers=pl.lit(0, pl.Int64)) for tie, table in classes.items()}
    return BKTParameters(names, np.vstack((values[named], rest)), notes, tables)


def _dangers(skills: pl.Series, values: Floats, classes: Mapping[Tie, pl.DataFrame]) -> pl.Series:
    """Given values are used as they are, so say where they break the rules that a fit keeps."""
    backward, sticky = np.zeros((2, len(skills)), np.bool_)
    ids = pl.DataFrame({"skill": skills, **dict(zip(PARAMETER_NAMES, values.T, strict=True))})
    by_column: dict[str, pl.DataFrame] = {}
    for tie, table in classes.items():
        if tie.column in by_column:
            table = by_column[tie.column].join(table, on=["skill", "class"], how="full", coalesce=True)
        by_column[tie.column] = table
    for table in (ids, *by_column.values()):
        rows = positions(table["skill"], skills)
        met = pl.concat([ids.clear(), table], how="diagonal").select(PARAMETER_NAMES).to_numpy()
        met = np.where(np.isnan(met), values[rows], met)
        backward[rows[(met[:, GUESS] + met[:, SLIP] >= 1) | (met[:, LEARN] + met[:, FORGET] > 1)]] = True
        sticky[rows[(plateau(met) >= MASTERY_THRESHOLD) | (met[:, PRIOR] >= MASTERY_THRESHOLD)]] = True
    return joined(
        {
            "unsafe: a right answer can count against mastery": backward,
            "unsafe: wrong answers can leave it mastered": sticky,
        }
    )

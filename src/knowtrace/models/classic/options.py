"""What BKT's options mean for a given log: its classes' columns, its chosen skills, and where to start."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK, SKILL_JOINER, positions
from knowtrace.data.log import Log
from knowtrace.data.options import flag
from knowtrace.errors import InputError
from knowtrace.kernels.forest import FORGET
from knowtrace.kernels.jit import Floats
from knowtrace.models.checks import check_number
from knowtrace.models.classic.classes import FIRST_ANSWER, Tie
from knowtrace.models.classic.limits import PARAMETER_NAMES, Setting, by_skill, places
from knowtrace.models.classic.parameters import BKTParameters
from knowtrace.models.classic.solvers import STARTS
from knowtrace.wording import suggestion

BY_COLUMN = ("prior_by", "learn_by", "learn_by_pair", "guess_slip_by")

_ITEM_COLUMNS = ("item", "item_group")
_NO_CLASSES = {
    "correct": "an answer would predict itself",
    FIRST_ANSWER: "only the prior can depend on that",
    "skill": "every skill has parameters of its own already",
    **dict.fromkeys(("id", "time", "order"), "it tells rows apart, and does not group them"),
}


def tie(option: str, column: object) -> Tie:
    """Refuse a column that cannot have classes."""
    if not isinstance(column, str) or not column:
        raise InputError(f"{flag(option)} must be the name of a column, such as 'item', not {column!r}.")
    name = FIRST_ANSWER if re.fullmatch("first[-_ ]answer", column) else column
    if option == "prior_by" and name in ("correct", FIRST_ANSWER):
        return Tie(option, FIRST_ANSWER)
    if name in _NO_CLASSES:
        raise InputError(f"{flag(option)} cannot be {column!r}: {_NO_CLASSES[name]}.")
    return Tie(option, name)


def columns_read(ties: list[Tie]) -> tuple[str, ...]:
    """The reader may know a column of the user's as the item or its group, so those come along."""
    named = [tie.column for tie in ties if not tie.by_first_answer and tie.column != "learner"]
    return tuple(dict.fromkeys(named if set(named) <= set(_ITEM_COLUMNS) else [*named, *_ITEM_COLUMNS]))


def in_log(given: Tie, log: Log) -> Tie:
    """The tie with its column as the log calls it."""
    found = tie(given.option, log.column_from(given.column))
    if not found.by_first_answer and not log.has(found.column):
        others = [*log.frame.columns, *map(str, getattr(log.given, "columns", ()))]
        raise InputError(
            f"{flag(given.option)} needs a column {given.column!r}, which {log.reading.source} lacks or has "
            f"left empty.{suggestion(given.column, (name for name in others if name != given.column))}"
        )
    return found


def with_only(log: Log, skills: pl.Series) -> Log:
    """The rows that have one of these skills, tagged with no other."""
    sets = log.tags.sets
    kept = sets.names.str.split(SKILL_JOINER).list.filter(pl.element().is_in(skills.implode()))
    cells = sets.spread(kept.list.join(SKILL_JOINER).replace("", None).cast(pl.Categorical))
    left_out = log.reading.left_out | {"not of a chosen skill": cells.null_count()}
    frame, reading = log.frame.with_columns(skill=cells), replace(log.reading, left_out=left_out)
    return replace(log, frame=frame, reading=reading).take(cells.is_not_null().to_numpy())


def check_initial(initial: Setting | None) -> None:
    shared, own = by_skill("initial", initial)
    for values in (shared, *own.values()):
        for name, value in values.items():
            check_number(f"Initial {name}", value, 0, 1)


def starts(initial: Setting, warm: BKTParameters | None, skills: pl.Series) -> Floats | None:
    """The usual spread of starts, with the warm start's values in it, and then the initial ones."""
    if not initial and warm is None:
        return None
    points = np.tile(STARTS, (len(skills), 1, 1))
    if warm is not None:
        rows = positions(skills, warm.skills)
        had = slice(None if warm.values[:, FORGET].any() else FORGET)
        points[rows != BLANK, :, had] = warm.values[rows[rows != BLANK], None, had]
    shared, own = by_skill("initial", initial)
    for where, values in (
        (slice(None), shared),
        *zip(places("initial", own, skills), own.values(), strict=True),
    ):
        for name, value in values.items():
            points[where, :, PARAMETER_NAMES.index(name)] = value
    return points

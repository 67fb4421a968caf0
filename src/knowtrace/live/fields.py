"""One answer's fields, cleaned as the reader cleans a log's columns.

Values that are evidently clean pass in a few checks. All others go through the reader's own code.
"""

import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from numbers import Real
from typing import Any
from unicodedata import is_normalized
from uuid import UUID

import numpy as np
import polars as pl

from knowtrace.data import cells
from knowtrace.data.frames import cell_text
from knowtrace.data.labels import SKILL_JOINER
from knowtrace.data.log import COLUMNS, Log
from knowtrace.data.times import times
from knowtrace.live.errors import FieldError
from knowtrace.models.following.follower import Answer, Covariates
from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG
from knowtrace.wording import listing, suggestion

# Learners and ids are indexed, and PostgreSQL indexes at most 2,704 bytes.
LONGEST_KEY = 500
LONGEST_NAME = 4_000
MOST_SKILLS = 64
MOST_COVARIATES = 64

FIELDS = ("learner", "skill", "correct", "item", "time", "id", "item_group", "covariates")
_FIELD_SET = frozenset(FIELDS)
_OUTCOMES = {1: RIGHT, 0: WRONG, -1: STUDY}
_EPOCH, _SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_new = tuple.__new__  # Twice as quick as calling a named tuple's class.


def answer(
    learner: Any,
    skill: Any,
    correct: Any,
    item: Any = None,
    time: Any = None,
    id: Any = None,
    item_group: Any = None,
    covariates: Any = None,
) -> Answer:
    """A valid answer, from what a caller gave."""
    try:
        outcome = _OUTCOMES[correct]
    except (KeyError, TypeError):
        outcome = _outcome(correct)
    if time is not None and not (type(time) is float and 0.0 < time < 1e11):
        time = seconds(time)
    return _new(
        Answer,
        (
            label("learner", learner, LONGEST_KEY) or _missing("learner"),
            _joined(skill) if type(skill) is str else skills(skill),
            outcome,
            None if item is None else _item(item) if type(item) is str else label("item", item, LONGEST_NAME),
            None if item_group is None else label("item_group", item_group, LONGEST_NAME),
            None if id is None else label("id", id, LONGEST_KEY),
            time,
            None if covariates is None else _covariates(covariates),
            time,
        ),
    )


def batch(rows: Iterable[Any], check: Callable[[Answer], None]) -> list[Answer]:
    """Valid answers from dicts of their fields. `check` is the model's own, of their covariates."""
    answers: list[Answer] = []
    try:
        for row in rows:
            if type(row) is not dict or not _FIELD_SET.issuperset(row):
                _check_names(row)
            get = row.get  # Quicker than keywords.
            one = answer(
                get("learner"),
                get("skill"),
                get("correct"),
                get("item"),
                get("time"),
                get("id"),
                get("item_group"),
                get("covariates"),
            )
            if one.covariates:
                check(one)
            answers.append(one)
    except FieldError as error:
        error.position = len(answers)
        raise
    return answers


def _check_names(row: Any) -> None:
    if not isinstance(row, Mapping):
        raise FieldError("answer", f"must have named fields, such as learner, and is {_shown(row)}")
    for name in row:
        if name not in FIELDS:
            name = str(name)[:60]
            hint = suggestion(name, FIELDS) or " Put a column of your own under covariates."
            raise FieldError(name, f"is not a field of an answer.{hint} The fields are {listing(FIELDS)}")


def question(learner: Any, skill: Any, **others: Any) -> Answer:
    """An answer that has not been given yet."""
    return answer(learner, skill, RIGHT, **others)._replace(outcome=QUESTION)


def key(field: str, value: Any) -> str:
    """A learner, or an answer's id."""
    return label(field, value, LONGEST_KEY) or _missing(field)


def label(field: str, value: Any, longest: int) -> str | None:
    """An id as text, or None if it is blank."""
    text = (value if type(value) is str else _text(field, value)).strip(" ")
    if len(text) > longest:
        raise FieldError(field, f"has {len(text):,} characters, and may have {longest:,}")
    plain = text.isprintable() and (text.isascii() or is_normalized("NFC", text))
    if plain and "#" not in text and "E+" not in text:
        return text or None
    return _unusual_label(field, text)


@lru_cache(maxsize=1 << 16)
def _item(text: str) -> str | None:
    return label("item", text, LONGEST_NAME)


def _unusual_label(field: str, text: str) -> str | None:
    column = pl.Series([cell_text(text)])
    try:
        cleaned: str | None = (
            cells.trimmed(column) if field == "id" else cells.ids(column, field == "skill")[0]
        )[0]
    except cells.BadCell as bad:
        raise FieldError(field, f"{_shown(text)} {bad.problem}") from None
    if cleaned and "\0" in cleaned:
        raise FieldError(field, "may not hold a NUL character")
    return cleaned


def _text(field: str, value: Any) -> str:
    if type(value) is int and abs(value) < 1e100:
        return str(value)
    if _is_blank(value):
        return ""
    exact = isinstance(value, float | np.floating) and abs(float(value)) <= 2**53
    if exact or isinstance(value, str | np.integer | UUID):
        return cell_text(value)
    raise FieldError(field, f"must be text or a whole number, not {_shown(value)}")


def skills(value: Any) -> str:
    """One skill or several, as one text."""
    parts = value if isinstance(value, list | tuple | set | frozenset) else [value]
    _check_count(len(parts))
    return _joined(SKILL_JOINER.join(_text("skill", part) for part in parts))


def each_skill(values: Any) -> list[str]:
    """The single skills in a list of any length."""
    cells = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return [skill for cell in cells for skill in skills(cell).split(SKILL_JOINER)]


@lru_cache(maxsize=4096)
def _joined(text: str) -> str:
    """Each skill once and in order, so that the same skills are always the same text."""
    parts = (label("skill", text, LONGEST_NAME) or "").split(SKILL_JOINER)
    _check_count(len(parts))
    return SKILL_JOINER.join(sorted({part.strip(" ") for part in parts} - {""})) or _missing("skill")


def _check_count(count: int) -> None:
    if count > MOST_SKILLS:
        raise FieldError("skill", f"names {count:,} skills, and may name {MOST_SKILLS}")


def _outcome(value: Any) -> int:
    if value is None:
        _missing("correct")
    outcome = _outcome_of_word(value) if isinstance(value, str) and len(value) < 50 else None
    if outcome is None:
        raise FieldError(
            "correct", f"must be true or false (1 or 0), or -1 for a study event, not {_shown(value)}"
        )
    return outcome


@lru_cache(maxsize=256)
def _outcome_of_word(word: str) -> int | None:
    with suppress(cells.BadCell):
        return cells.outcomes(pl.Series([cell_text(word)]), None)[0]  # type: ignore[no-any-return]
    return None


def seconds(time: Any) -> float | None:
    """A time as seconds since 1970, or None if it is blank. One with no zone counts as UTC."""
    if type(time) is int or type(time) is float:
        if -1e11 < time < 1e11:
            return float(time)
        if 1e11 <= time < 9e12:  # JavaScript's milliseconds.
            return int(time) / 1e3
    elif type(time) is str and time[4:5] == "-" and time[10:11] in "T ":
        with suppress(ValueError):
            time = datetime.fromisoformat(time)
    if _is_blank(time):
        return None
    if isinstance(time, datetime):
        return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) / _SECOND
    return _unusual_seconds(time)


def _unusual_seconds(time: Any) -> float | None:
    if isinstance(time, np.datetime64):
        return seconds(time.astype("M8[us]").item())
    if _is_number(time) and -1e11 < time < 9e18:
        column = pl.Series([int(time) if time >= 1e11 else float(time)])
    elif isinstance(time, date) or (isinstance(time, str) and len(time) < 100):
        column = pl.Series([cell_text(time)])
    else:
        raise FieldError("time", f"must be a date and time, or seconds since 1970, not {_shown(time)}")
    try:
        parsed = Log(times(column, None).to_frame("time")).seconds
    except (cells.BadCell, pl.exceptions.PolarsError):
        problem = f"{_shown(time)} is no time, or could be two. Write it like 2024-01-31T14:30:00Z"
        raise FieldError("time", problem) from None
    return None if parsed is None else float(parsed[0])


def _covariates(given: Any) -> Covariates | None:
    if not isinstance(given, Mapping) or len(given) > MOST_COVARIATES:
        raise FieldError("covariates", f"must give up to {MOST_COVARIATES} names a number or a text each")
    cleaned: Covariates = {}
    for name, value in given.items():
        if not isinstance(name, str) or name in (*COLUMNS, "place") or key("covariates", name) != name:
            raise FieldError("covariates", f"cannot have the name {_shown(name)}")
        if isinstance(value, bool | np.bool_):
            cleaned[name] = bool(value)
        elif _is_number(value) and abs(value) <= 2**53:
            cleaned[name] = float(value)
        elif (text := label(f"covariates.{name}", value, LONGEST_NAME)) is not None:
            cleaned[name] = text
    return cleaned or None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_blank(value: Any) -> bool:
    """Whether it is what a frame's row holds for an empty cell."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _missing(field: str) -> str:
    raise FieldError(field, "is missing or blank")


def _shown(value: Any) -> str:
    return "so large a number" if isinstance(value, int) and abs(value) > 1e100 else reprlib.repr(value)

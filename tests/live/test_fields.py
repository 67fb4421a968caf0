from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knowtrace as kt
from knowtrace.live import fields
from knowtrace.live.errors import FieldError

GOOD = {"learner": "ann", "skill": "a", "correct": 1}
PIECES = [
    "a",
    "7",
    " ",
    "\t",
    "\u00a0",
    "\u200b",
    "\ufeff",
    "e\u0301",
    "分",
    "#",
    "#N/A",
    "1E+11",
    "~~",
    "\x1f",
    "\n",
]


def read(**row):
    return kt.read_log(pl.DataFrame([GOOD | row]))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(PIECES), max_size=4).map("".join), st.sampled_from(["learner", "skill", "item"])
)
def test_ids_are_cleaned_as_the_reader_does(text, field):
    try:
        log = read(**{field: text})
        expected = "~~".join(log.tags.names) if field == "skill" else log.frame[field][0]
    except kt.InputError:
        expected = None
    try:
        assert getattr(fields.answer(**GOOD | {field: text}), field) == expected
    except FieldError:
        assert not expected


@pytest.mark.parametrize(
    "time",
    [
        *(0, 12.5, -3, 1_700_000_000, 1_700_000_000_123, 1_700_000_000_123_456, 1_700_000_000_123_456_000),
        *(
            "1700000000",
            "2024-01-31",
            "2024-01-31T14:30:00.25Z",
            "2024-01-31 14:30+05:30",
            "31 Jan 2024 2:30 pm",
        ),
        *(datetime(2024, 1, 31, 14, 30), datetime(2024, 1, 31, tzinfo=UTC), date(2024, 1, 31)),
    ],
)
def test_times_are_read_as_the_reader_does(time):
    assert fields.seconds(time) == pytest.approx(read(time=time).seconds[0], abs=1e-6, rel=0)


@pytest.mark.parametrize("correct", [True, False, 1, 0, -1, 1.0, "1", " Yes", "FALSE", "study", "错"])
def test_outcomes_are_read_as_the_reader_does(correct):
    assert fields.answer(**GOOD | {"correct": correct}).outcome == read(correct=correct).outcomes[0]


def test_cells_of_a_pandas_row():
    moment = pd.Timestamp("2024-01-31 01:00", tz="Europe/Paris")
    given = fields.answer(
        np.int64(7), 8.0, np.True_, np.nan, moment, pd.NA, covariates={"n": np.int8(2), "blank": np.nan}
    )
    assert given == fields.answer("7", "8", 1, time=np.datetime64("2024-01-31"), covariates={"n": 2})
    assert fields.seconds(pd.NaT) is None
    assert fields.answer("007", "a", 1).learner == "007"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("learner", value)
            for value in (None, " ", True, ["a"], "x" * 501, "a\0b", 10**5000, float("inf"), 2.0**60)
        ),
        *(("skill", value) for value in ("", "~~", [], [["a"]], {"a": 1}, list("ab" * 40))),
        *(("correct", value) for value in (None, 2, 0.5, "0.5", "maybe", "", [1], float("nan"))),
        *(
            ("time", value)
            for value in ("01/02/2024", "soon", True, float("inf"), 1e30, 10**400, [1], "2024-13-45")
        ),
        *(
            ("covariates", value)
            for value in ([1], {"order": 1}, {"": 1}, {1: 1}, {"a": [1]}, {"a": float("inf")})
        ),
        ("id", {}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_field_is_named(field, value):
    with pytest.raises(FieldError, match=f"^{field}"):
        fields.answer(**GOOD | {field: value})

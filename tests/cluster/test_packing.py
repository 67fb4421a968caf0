"""Columns on their way between workers."""

import polars as pl
import pytest
from polars.testing import assert_series_equal

from knowtrace.cluster.packing import Runs, packed, unpacked


@pytest.mark.parametrize(
    ("cells", "dtype", "in_runs"),
    [
        (["ann"] * 9 + [None] * 9 + ["bo"] * 9 + ["ann"], pl.Categorical, True),
        ([None] * 20 + [7] * 20, pl.Int64, True),
        (list(range(30)), pl.Int32, False),
        (["ann"] * 30, pl.String, False),
        ([], pl.Categorical, False),
    ],
)
def test_a_column_arrives_as_it_was_sent(cells, dtype, in_runs):
    column = pl.Series("learner", cells, dtype)
    assert isinstance(packed(column), Runs) == in_runs
    assert_series_equal(unpacked(packed(column)), column)

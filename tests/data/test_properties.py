"""Whatever is in a file or frame, reading gives a valid log or an `InputError`."""

import csv
import io
import json
import os
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from knowtrace import InputError, read_log
from knowtrace.data.findings import examine
from knowtrace.data.tables import read_table, write_table

seeded = settings(
    max_examples=int(os.environ.get("KNOWTRACE_EXAMPLES", 60)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

STEP = "Row,Anon Student Id,Problem Name,Problem View,Step Name,KC (A)"
SAMPLES = [
    "learner,skill,correct,item,id,time,order\na,s,1,q,1,2024-01-31 10:00:00,1\n"
    "b,t,0,r,2,2024-02-01 10:00:00,2",
    "student,topic,score,date,time,time zone\na,s,1,31/1/24,9:00,UTC\na,t,0,1/2/24,9:30,Asia/Tokyo",
    "order_id,user_id,problem_id,skill_id,skill_name,correct\n1,7,3,1,s,1\n1,7,3,2,t,1\n2,7,4,,,0",
    f"{STEP},Sample,First Attempt,First Transaction Time\n1,a,p,1,x,s,A,hint,2/1/1996\n"
    "2,a,p,1,y,s,B,correct,.",
    f"{STEP},Outcome,Attempt At Step,Time\n1,a,p,1,x,s,HINT,1,5\n2,a,p,1,x,s,CORRECT,2,6",
    "Surname,First name,Started on,Grade/2,Q. 1 /1,Q. 2 /1\nL,A,1 May 2024,1,1,0\nOverall average,,,1,1,0",
    "Name,Q1,Q2,Total\nAnn,1,0,1\nBob,0,1,1",
    "Q1,Q2\n1,0\n0,1",
    "2\n5,6\n1,0",
    "0,7\n8,9\n5,6\n1,0",
    "1,a,q,s\n2,a,q,.",
]
ODD = [
    "",
    " ",
    "-1",
    "0.5",
    "1,234",
    "nan",
    "inf",
    "1e999",
    "9" * 45,
    "~~",
    '"',
    "\n",
    "\0",
    "'=x",
    "Total",
    "٣",
    "对",
]
ODD += [
    "9999-99-99",
    "0000-01-01",
    "1/1/1 99:99 +99",
    "45000",
    "-" + "9" * 18,
    "learner",
    "correct",
    "time",
    "id",
    "Q1",
]
texts = st.sampled_from(ODD) | st.text(max_size=6)
options = st.fixed_dictionaries(
    {},
    optional={
        "pass_mark": st.just(0.5),
        "keep": st.just(()),
        "skills_map": st.just({"q": "k", "Q1": "k"}),
        "date_order": st.just("dmy"),
    },
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2)
)


@st.composite
def grids(draw, cells=texts):
    grid = [line.split(",") for line in draw(st.sampled_from(SAMPLES)).split("\n")]
    for _ in range(draw(st.integers(0, 4))):
        row = draw(st.sampled_from(grid))
        column = draw(st.integers(0, len(row) - 1))
        for changed in grid[1:] if draw(st.integers(0, 4)) == 0 else [row]:
            changed[column : column + 1] = [draw(cells)]
    return grid[: draw(st.integers(1, 8))]


def check_reading(source, **chosen):
    with suppress(InputError):
        log = read_log(source, **chosen)
        assert len(log)
        assert not log.frame["learner"].has_nulls()
        assert set(log.outcomes) <= {-1, 0, 1, 2}
        assert all(name and name == name.strip(" \n") for name in log.tags.names)
        assert sorted(log.after(log).places) == list(range(2 * len(log)))
        assert len(log.with_results({"p": np.zeros(len(log))})) == len(log)
        examine(log)


@seeded
@given(grids(), grids(), st.sampled_from(",;\t"), options, st.booleans())
def test_tables_with_odd_cells(saved, grid, other, separator, chosen, both):
    paths = []
    for name, lines in (("a.csv", grid), ("b.csv", other)):
        out = io.StringIO()
        csv.writer(out, delimiter=separator).writerows(lines)
        paths.append(saved(out.getvalue(), name))
    check_reading(paths if both else paths[0], **chosen)
    check_reading(saved(SAMPLES[6]), skills_map=paths[0])
    for layout in ("three-line", "four-line", "hmm-scalable", "wide"):
        check_reading(paths[0], format=layout)


@seeded
@given(
    st.sampled_from(["csv", "csv.gz", "jsonl", "parquet", "xlsx"]),
    st.integers(0, 9999),
    st.binary(max_size=8),
)
def test_damaged_files(saved, tmp_path, ending, at, damage):
    path = tmp_path / f"damaged.{ending}"
    write_table(read_table(saved(SAMPLES[0])), path)
    whole = path.read_bytes()
    at %= len(whole)
    check_reading(saved(whole[:at] + damage + whole[at + len(damage) :] * bool(damage), path.name))


@seeded
@given(st.lists(st.tuples(st.integers(0, 30), values), max_size=3), st.booleans())
def test_xapi_with_odd_parts(saved, changes, lines):
    activity = {"id": "q", "definition": {"type": "skill", "name": {"en": "s"}}}
    statement = {
        "id": "1",
        "actor": {"account": {"name": "a"}},
        "verb": {"id": "answered"},
        "object": {"id": "q"},
    }
    statement |= {
        "result": {"score": {"raw": 1, "max": 1}},
        "context": {"contextActivities": {"parent": activity}},
    }
    first = json.dumps(statement)

    def slots(holder):
        for name, part in holder.items():
            yield holder, name
            yield from slots(part) if isinstance(part, dict) else ()

    for position, value in changes:
        holder, name = (found := list(slots(statement)))[position % len(found)]
        holder[name] = value
    second = json.dumps(statement)
    check_reading(saved(f"{first}\n{second}" if lines else f"[{second}]", "lrs.json"))


@seeded
@given(grids(values), options)
def test_frames_and_json_with_odd_values(saved, grid, chosen):
    records = [dict(zip(map(str, grid[0]), row, strict=False)) for row in grid[1:]]
    check_reading(saved(json.dumps(records), "log.json"), **chosen)
    check_reading(pd.DataFrame(records, dtype=object), **chosen)


DTYPES = [pl.Boolean, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 2), pl.Date, pl.Time, pl.Binary]
DTYPES += [pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("ms")]
CELLS = [[None, None], [[1], []], [{"n": 1}, None], [object(), None]]


@pytest.mark.parametrize(
    "cells",
    [*(pl.Series([0, 1]).cast(dtype) for dtype in DTYPES), *map(pl.Series, CELLS)],
    ids=lambda cells: str(cells.dtype),
)
def test_every_type_in_every_column(cells):
    base = pl.read_csv(SAMPLES[0].encode())
    for name in [*base.columns, "other"]:
        check_reading(base.with_columns(cells.alias(name)))
    check_reading(pl.DataFrame({"Q1": cells, "Q2": cells}))

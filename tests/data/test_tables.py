import csv
import io
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from knowtrace import InputError
from knowtrace.data.frames import to_pandas
from knowtrace.data.tables import EXCEL_ROWS, read_table, write_csv, write_table

IDS = [
    "=1+1",
    "+x",
    "-x",
    "@x",
    "'=quoted",
    "''-twice",
    "'plain",
    "-5",
    "-007",
    "007",
    "NA",
    'a,"b"',
    "{=A1}",
    "分数",
]


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "parquet", "json", "jsonl", "XLSX"])
def test_ids_come_back_from_every_format(tmp_path, rows, ending):
    table = pl.DataFrame({"learner": IDS, "skill": IDS, "correct": -1, "=note": IDS})
    write_table(table, tmp_path / f"out.{ending}")
    assert rows(tmp_path / f"out.{ending}", *table.columns) == table.rows()


def test_no_cell_that_we_write_is_a_formula(tmp_path):
    table = pl.DataFrame({"=title": IDS}, schema={"=title": pl.Categorical})
    stream = io.StringIO()
    write_csv(table, stream)
    assert [cell for (cell,) in csv.reader(io.StringIO(stream.getvalue())) if cell[0] in "=+-@"] == ["-5"]
    write_table(table, tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"=1+1" in sheet
    assert b"<f" not in sheet


def test_a_refused_table_leaves_the_old_file(tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(InputError, match="1,048,575 rows"):
        write_table(pl.DataFrame({"n": range(EXCEL_ROWS + 1)}), tmp_path / "out.xlsx")
    with pytest.raises(InputError, match=r"\.csv"):
        write_table(pl.DataFrame({"n": [1]}), tmp_path / "out.doc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_excel_has_no_type_for(tmp_path):
    table = pl.DataFrame({"id": [2**60], "p": [float("nan")], "at": [datetime(2024, 1, 2, 3, tzinfo=UTC)]})
    write_table(table, tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx").row(0) == (str(2**60), None, "2024-01-02 03:00:00")


def test_a_side_table_is_trimmed_text(saved):
    expected = [("007", "0,3"), ("NA", None)]
    assert (
        read_table(saved("Parameters\n\nskill;prior;\n 007 ;0,3;\n;;\nNA;;\n", encoding="utf-16")).rows()
        == expected
    )
    assert read_table(pd.DataFrame({"skill": [7.0, None], "prior": 0.3})).rows() == [
        ("7", "0.3"),
        (None, "0.3"),
    ]


def test_to_pandas_keeps_types_and_gaps():
    at = datetime(2024, 1, 2, tzinfo=UTC)
    out = to_pandas(pl.DataFrame({"n": [2**60, None], "b": [True, None], "s": ["x", None], "t": [at, None]}))
    assert out.iloc[0].tolist() == [2**60, True, "x", at]
    assert out.iloc[1].isna().all()

from pathlib import Path

import polars as pl


def test_a_saved_model_and_one_class_of_several_files(knowtrace):
    log = pl.read_csv("log.csv").with_columns(form=pl.col("learner") > "learner_06")
    log = log.with_columns(pl.col("form").replace_strict({False: "7B", True: "8A"}))
    log.head(100).write_csv("first.csv")
    log.slice(100).write_csv("second.csv")
    knowtrace("fit log.csv -o model.json --model bkt")
    for model in "model.json", "r.csv", "bkt":
        said = knowtrace(
            f"report first.csv second.csv -o r.html -m {model} --class 7B --class-column form"
        ).stderr
        assert "using bkt" in said
        page = Path("r.html").read_text(encoding="utf-8")
        assert ("learner_06" in page, "learner_07" in page) == (True, False)


def test_a_report_never_replaces_a_spreadsheet(knowtrace):
    before = Path("r.csv").read_bytes()
    assert ".html" in knowtrace("report log.csv -o r.csv", status=2).stderr
    assert Path("r.csv").read_bytes() == before


def test_the_demo_ends_with_a_report_and_overwrites_nothing(knowtrace):
    mine = Path("knowtrace-demo.html")
    mine.write_text("mine")
    for _ in range(2):
        assert "knowtrace-demo-2.html" in knowtrace("demo").stdout
    assert "adding fractions" in Path("knowtrace-demo-2.html").read_text(encoding="utf-8")
    assert "replaces nothing" in knowtrace(f"demo -o {mine}", status=2).stderr
    assert mine.read_text() == "mine"

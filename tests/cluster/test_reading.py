"""Files that are cut and shuffled must read as they do whole, in their rows and in their errors."""

import gzip
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.cluster.cutting import cut, whole_files
from knowtrace.cluster.remote import Crew

MODEL = kt.BKT.from_params(
    pl.DataFrame({"skill": "*", "prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1})
)
HEADER = "learner,skill,correct\n"
ROWS = range(600)


def lines(row):
    return "".join(f"{row(n)}\n" for n in ROWS)


def answer(n):
    return f"pupil {n % 23},skill {n % 3},{n * n % 7 % 2}"


def export(day):
    return "Row\tAnon Student Id\tProblem Name\tStep Name\tCorrect First Attempt\tKC(Default)\n" + lines(
        lambda n: f'{n + 1}\tpupil {(n + day) % 23}\tp{day}\t"{n % 5}\t{n * n % 7 % 2}\tskill {n % 3}'
    )


FILES = {
    "a title, semicolons and CR LF": [
        ("Term 1\n\n" + HEADER + lines(answer)).replace(",", ";").replace("\n", "\r\n")
    ],
    "cells of many lines": [
        "learner,skill,correct,essay\n" + lines(lambda n: f'{answer(n)},"' + 'a,b,1,""c""\n' * (n % 4) + '"')
    ],
    "empty rows, headers again and a total": [(HEADER + lines(answer) + ",,\n") * 2 + "Total,,300\n"],
    "ids with stray spaces": [HEADER + lines(lambda n: " " * (n // 300) + answer(n))],
    "an encoding that shows late": [
        (HEADER + lines(answer) + lines(lambda n: f"José Müller {n % 9},géométrie,{n % 2}")).encode("cp1252")
    ],
    "UTF-16": [(HEADER + lines(answer)).encode("utf-16")],
    "gzip": [gzip.compress((HEADER + lines(answer)).encode())],
    "one answer on rows far apart": [
        "learner,skill,correct,id\n"
        + "".join(lines(lambda n, s=s: f"p{n % 23},{s},{n % 2},{n}") for s in "ab")
    ],
    "a column that is text in one row": [
        "learner,skill,correct,seat\n" + lines(lambda n: f"{answer(n)},{'aisle' if n == 500 else n / 2}")
    ],
    "days that are ambiguous alone": [
        "learner,skill,correct,time\n" + lines(lambda n: f"{answer(n)},{28 - n // 25:02}/02/2024")
    ],
    "files that overlap": [
        "learner,skill,correct,id,time\n" + lines(lambda n, d=d: f"{answer(n + d)},{n + d},{n + d}")
        for d in (0, 400)
    ],
    "exports that each start at row 1": [export(0), export(1)],
    "one order that two files share": [
        "learner,skill,correct,order\n" + lines(lambda n, d=d: f"{answer(n)},{2 * n + d if n else 0}")
        for d in (0, 1)
    ],
    "blank times in files that are out of order": [
        "learner,skill,correct,time\n"
        + lines(lambda n, d=d: f"{answer(n)},{n + d if n % 23 and n % 50 != 7 else ''}")
        for d in (1000, 0)
    ],
    "files with different columns": [
        HEADER + lines(answer),
        HEADER,
        "learner,skill,correct,item\npupil 3,skill 1,1,q1\n",
    ],
}

MISTAKES = {
    "a bad score, twice": HEADER + lines(answer) + "pupil 1,a,maybe\n" + lines(answer) + "pupil 4,a,maybe\n",
    "a blank learner": HEADER + lines(answer) + ",a,1\n" + lines(answer),
    "too many cells": HEADER + lines(answer) + "ann,a,1,1\n" + lines(answer),
    "an open quote": HEADER + lines(answer) + 'ann,"a,1\n' + lines(answer),
    "after cells of many lines": FILES["cells of many lines"][0] + "ann,a,0.5,\n",
    "a missing column": "learner,skill,mood\n" + lines(lambda n: f"p{n},a,glad"),
    "no rows": HEADER + ",,\n" * 3000,
}


def saved(contents, folder):
    folder.mkdir()
    for number, content in enumerate(contents):
        (folder / f"{number}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def in_thirds(client, source):
    weight = sum(file.weight for file in whole_files(source, {}))
    return kt.Cluster(client, partition_mb=max(weight / 2.9e6, 0.001))


@pytest.mark.parametrize("case", FILES)
def test_files_read_as_on_one_machine(client, tmp_path, case):
    source = saved(FILES[case], tmp_path / "log")
    cluster = in_thirds(client, source)
    written = cluster.predict(MODEL, source, tmp_path / "out")
    assert written.files == 3
    together = pl.read_parquet(written.folder).sort("input_file", "input_line")
    log = kt.read_log(source)
    expected = MODEL.predict(log).drop("order", strict=False)  # One that was made up holds within a learner.
    assert_frame_equal(together.drop("input_file", "input_line", "order", strict=False), expected)
    assert cluster.readings == [replace(log.reading, left_out_at=(), places=())]


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_gets_the_same_message(client, tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    source = saved([MISTAKES[case]], tmp_path / "log").name
    with pytest.raises(kt.InputError) as alone:
        kt.read_log(source)
    with pytest.raises(kt.InputError) as together:
        in_thirds(client, source).predict(MODEL, source, "out")
    assert str(together.value) == str(alone.value)
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_bad_parquet_row_keeps_its_number(client, tmp_path):
    rows = pl.DataFrame({"learner": [n % 23 for n in ROWS], "skill": "a", "correct": [*[1] * 550, *[7] * 50]})
    rows.write_parquet(path := tmp_path / "log.parquet", row_group_size=70)
    with pytest.raises(kt.InputError, match=r"log\.parquet, row 551, column 'correct'"):
        in_thirds(client, path).fit(kt.BKT(), path)


def test_the_readers_options_reach_the_workers(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(["who,task,points\n" + lines(lambda n: f"p{n % 23},q{n % 4},{n % 5}")], tmp_path / "log")
    (tmp_path / "map.csv").write_text("item,skill\nq0,a\nq1,a\nq2,b\nq3,b\n")
    options = {"learner": "who", "item": "task", "correct": "points", "pass_mark": 3, "skills_map": "map.csv"}
    in_thirds(client, "log").mastery(MODEL, "log", "out", **options)
    assert_frame_equal(
        pl.read_parquet("out").sort("learner", "skill"), MODEL.mastery(kt.read_log("log", **options))
    )


@pytest.mark.parametrize("case", ["a title, semicolons and CR LF", "cells of many lines"])
def test_one_file_is_cut_into_even_parts(client, tmp_path, case):
    (file,) = whole_files(saved(FILES[case], tmp_path / "log"), {})
    sizes = [part.stretch.end - part.stretch.start for part in cut([file], file.size / 7, Crew(client), {})]
    assert sum(sizes) == file.size
    assert max(sizes) < file.size / 6


def test_a_file_that_changed_or_is_not_there_is_refused(tmp_path):
    (file,) = whole_files(saved([HEADER], tmp_path / "log"), {})
    file.path.write_text(HEADER + "ann,a,1\n")
    with pytest.raises(kt.InputError, match="has changed"):
        file.open()
    file.path.unlink()
    with pytest.raises(kt.InputError, match="Every worker must see"):
        file.open()


def test_a_gradebook_is_refused(client, tmp_path):
    source = saved(["Student,Q1,Q2,Q3\nAnn,1,0,1\nBo,0,0,1\n"], tmp_path / "log")
    with pytest.raises(kt.InputError, match="is a gradebook"):
        kt.Cluster(client).fit(kt.BKT(), source)

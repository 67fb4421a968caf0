import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

from knowtrace.data.findings import _seen_before, alike


def test_check_lists_what_is_worth_a_look(knowtrace):
    Path("odd.csv").write_text(
        "Student,Topic,Question,Correct\n"
        "ann,fractions,q1,1\nann,fractions,q1,1\n\nann,fractoins,q2,0\nAnn,,q3,1\nbob,fractions,q1,\n"
    )
    out = knowtrace("check odd.csv").stdout
    for expected in (
        "learner = 'Student'",
        "4 answers by 3 learners on 2 skills and 3 items",
        "1 question with no answer",
        "1 (empty): line 4",
        "1 (no skill): line 6",
        "still counted: line 3",
        "'fractions', 'fractoins'",
        "'Ann', 'ann'",
        "'fractions': fewer than 30 answers (2 answers, 1 learner)",
    ):
        assert expected in out


def test_names_that_differ_on_purpose_are_not_alike():
    names = [
        "unit 1",
        "unit 2",
        "unit 12",
        "part a",
        "part b",
        "skillA",
        "skillB",
        "C",
        "C++",
        "x+a=b",
        "x-a=b",
    ]
    assert alike([*names, "Unit_1", "7", "007"], slips=True) == (("7", "007"), ("unit 1", "Unit_1"))


def test_the_skills_map_that_check_writes_is_read_back_and_never_overwritten(knowtrace):
    Path("book.csv").write_text("Name,=Q1,Q2\nann,1,0\nbob,0,1\n")
    knowtrace("check book.csv --save-skills-map map.csv")
    assert Path("map.csv").read_text() == "item,skill\n'=Q1,\nQ2,\n"
    assert "Fill in" in knowtrace("check book.csv --skills-map map.csv", status=2).stderr
    Path("map.csv").write_text("item,skill\n'=Q1,add\nQ2,sub\n")
    assert "on 2 skills" in knowtrace("check book.csv --skills-map map.csv").stdout
    assert "exists" in knowtrace("check book.csv --save-skills-map map.csv", status=2).stderr


def table(path):
    dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if path.suffix == ".txt" else {}
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig")), **dialect))


def assistments(path):
    return list({row["order_id"]: (row["user_id"], row["correct"] == "1") for row in table(path)}.values())


def steps(path):
    return [(row["Anon Student Id"], row["First Attempt"] == "correct") for row in table(path)]


def transactions(path):
    first = (row for row in table(path) if row["Attempt At Step"] == "1")
    return [(row["Anon Student Id"], row["Outcome"] == "CORRECT") for row in first]


def moodle(path):
    cells = ((row, row[f"Q. {n} /1.00"]) for row in table(path)[:-1] for n in range(1, 10))
    return [(row["Email address"], mark == "1.00") for row, mark in cells if mark != "-"]


def xapi(path):
    graded = [s for s in json.loads(path.read_bytes()) if "success" in s.get("result", {})]
    asked = [s for s in graded if s["verb"]["id"].endswith(("answered", "evaluated"))]
    return [
        (str(s["actor"]), s["result"]["success"]) for s in asked if s["object"]["objectType"] == "Activity"
    ]


def sequences(step):
    def count(path):
        lines = path.read_text().split()[step - 1 :: step]
        return [(n, cell == "1") for n, line in enumerate(lines) for cell in line.strip(",").split(",")]

    return count


def matrix(path):
    return [(n, cell == "1") for n, row in enumerate(table(path)) for cell in row.values()]


@pytest.mark.parametrize(
    ("name", "counted", "option"),
    [
        ("exports/assistments_raw.csv", assistments, ""),
        ("exports/datashop_steps_geometry.txt", steps, "--skill Original"),
        ("exports/datashop_steps_tones.txt", steps, ""),
        ("exports/datashop_transactions_geometry.txt", transactions, "--skill Original"),
        ("exports/datashop_transactions_tones.txt", transactions, ""),
        ("exports/moodle_grades.csv", moodle, ""),
        ("exports/xapi_statements.json", xapi, ""),
        ("exports/xapi_openedx.json", xapi, ""),
        ("exports/three_line.csv", sequences(3), "--format three-line"),
        ("exports/four_line.csv", sequences(4), "--format four-line"),
        ("irt/LSAT6.csv", matrix, ""),
        ("irt/LSAT7.csv", matrix, ""),
        ("irt/fraction_subtraction.csv", matrix, ""),
    ],
)
def test_real_exports_go_from_check_to_mastery(knowtrace, shared_data, name, counted, option):
    path = shared_data / name
    answers = counted(path)
    learners = len({learner for learner, _ in answers})
    if option:
        asked = knowtrace(f"check '{path}'", status=2).stderr
        assert all(word in asked for word in option.split())
    out = knowtrace(f"check '{path}' {option}").stdout
    assert re.search(f" {len(answers):,} answers by {learners:,} learner", out)
    assert f" {sum(right for _, right in answers):,} right" in out
    knowtrace(f"fit '{path}' {option} -o model.json --model bkt")
    knowtrace(f"mastery model.json '{path}' {option} -o mastery.csv")
    assert len({row["learner"] for row in table(Path("mastery.csv"))}) == learners
    knowtrace(f"predict model.json '{path}' {option} -o predicted.csv")
    assert re.search("Counts.*", out)[0] in knowtrace("check predicted.csv").stdout


def test_the_real_q_matrix(knowtrace, shared_data):
    irt = shared_data / "irt"
    line = f"'{irt}/fraction_subtraction.csv' --skills-map '{irt}/fraction_subtraction_qmatrix.csv'"
    knowtrace(f"mastery r.csv {line} -o mastery.csv")
    items = table(irt / "fraction_subtraction_qmatrix.csv")
    expected = {skill: sum(int(item[skill]) for item in items) for skill in items[0] if skill}
    assert {row["skill"]: int(row["answers"]) for row in table(Path("mastery.csv"))} == expected


def test_findings_are_placed_in_their_own_files(knowtrace):
    for name, skills in (("a", ["s", ""]), ("b", ["s"]), ("c", ["", "s", ""])):
        Path(f"{name}.csv").write_text("learner,skill,correct\n" + "".join(f"ann,{s},1\n" for s in skills))
    out = knowtrace("check a.csv b.csv c.csv").stdout
    assert re.findall(r"\(no skill\): (.*)", out) == ["a.csv, line 3", "c.csv, lines 2, 4"]


def test_repeats_are_found_among_hashes_that_differ_only_in_low_bits():
    random = np.random.default_rng(0)
    high, low = random.integers(100_000, size=(2, 300_000), dtype=np.uint64)
    hashes = (high << np.uint64(40)) + low % np.uint64(3)
    firsts = np.unique(hashes, return_index=True)[1]
    assert np.array_equal(_seen_before(hashes), np.setdiff1d(np.arange(len(hashes)), firsts))

import gzip
import json
import zipfile
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from knowtrace import InputError, read_log
from knowtrace.data.formats import workbook
from knowtrace.data.skills_map import skills_map_form

BOOK = "Name,Class,Q1,Q2,Total\nAnn,7B,1,0,1\nBob,7B,,1,1\nAverage,,1,0.5,1\n"
CELLS = [("Ann", "Q1", 1), ("Ann", "Q2", 0), ("Bob", "Q2", 1)]


def tabbed(*lines):
    return "".join(line.replace("|", "\t") + "\n" for line in lines)


def test_a_gradebook_is_one_skill_and_says_so(saved, rows):
    assert rows(saved(BOOK), "learner", "item", "correct") == CELLS
    reading = read_log(saved(BOOK)).reading
    assert reading.left_out == {"a summary row": 1, "a question with no mark": 1}
    assert "one skill" in reading.notes[-1]


def test_a_gradebook_under_a_title(saved, rows):
    assert rows(saved("Quiz 3\n\n" + BOOK), "learner", "item", "correct") == CELLS


def test_a_q_matrix_with_an_odd_cell(saved):
    with pytest.raises(InputError, match="column 'sub': '2' is neither"):
        read_log(saved(BOOK), skills_map=saved(",add,sub\nQ1,1,0\nQ2,0,2\nQ3,1,1\n", "map.csv"))


def test_a_gradebook_in_pandas_gives_pandas(saved):
    out = read_log(pd.read_csv(saved(BOOK))).with_results({"p": pl.Series([0.1, 0.2, 0.3])})
    assert list(out[["learner", "item", "correct"]].itertuples(index=False, name=None)) == CELLS
    assert out["Class"].tolist() == ["7B"] * 3


def test_a_gradebook_with_learners_as_its_index():
    frame = pd.DataFrame({"Q1": [1, 0], "Q2": [0, 1]}, index=["ann", "bob"])
    assert read_log(frame).frame["learner"].to_list() == ["ann", "ann", "bob", "bob"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOOK.replace("Bob", "Ann"), "line 3.*second row"),
        (BOOK.replace("7B,1,0", "7B,1,2"), "line 2, column 'Q2'.*--pass-mark"),
        (BOOK.replace("7B,1,0", "7B,1,-1"), "line 2, column 'Q2'.*--pass-mark"),
        (BOOK.replace("7B,1,0", "7B,1,o"), "line 2, column 'Q2': 'o'"),
        ("1,0,1\n0,0,1\n", "no header"),
        ("who,what,ok\n1,1,1\n1,2,0\n2,1,1\n", "--correct"),
    ],
)
def test_a_doubtful_gradebook_gets_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(content))


@pytest.mark.parametrize(
    "table",
    [
        "item,skill\nQ1,add\nQ2,add\nQ2,sub\n",
        "Topic;Question\nadd;q 1\nadd ~~ sub;q 2\n",
        "题目,知识点\nQ1,add\nQ2,add~~sub\n",
        "item,skill1,skill2\nQ1,add,\nQ2,add,sub\n",
        "Q1,add\nQ2,add~~sub\n",
        ",add,sub\nQ2,1,1\nQ1,1,0\n",
        "item,add,sub\nQ1,x,\nQ2,x,x\n",
        "skill,Q1,Q2\nadd,1,1\nsub,0,1\n",
        "add,sub\n1,0\n1,1\n",
    ],
)
def test_every_form_of_skills_map(saved, rows, table):
    assert rows(saved(BOOK), "skill", skills_map=saved(table, "map.csv")) == [
        ("add",),
        ("add~~sub",),
        ("add~~sub",),
    ]


def test_a_skills_map_on_a_long_log(rows):
    frame = pl.DataFrame({"learner": "a", "item": [1, 2, 3], "skill": ["x", "y", None], "correct": 1})
    assert rows(frame, "skill", skills_map={1: ["p", "q"]}, keep=()) == [("p~~q",), ("y",), (None,)]
    with pytest.raises(InputError, match="none of the log's items"):
        read_log(frame, skills_map={"Q1": "p"})


def test_a_terms_quizzes_keep_their_questions_apart(saved, rows):
    files = [saved(BOOK, "week1.csv"), saved(BOOK, "week2.csv")]
    found = rows(files, "item", "skill", skills_map={"week1: Q1": "add", "Q1": "sub"})
    assert (found[0], found[3]) == (("week1: Q1", "add"), ("week2: Q1", "sub"))
    other_class = saved(BOOK.replace("Ann", "Cy").replace("Bob", "Di"), "7c.csv")
    assert {item for (item,) in rows([files[0], other_class], "item")} == {"Q1", "Q2"}


def test_moodle_marks_are_shares_and_attempts_go_by_time(saved, rows):
    path = saved(
        'Last name,First name,Started,"Grade/5,00","Q. 1 /2,00","Q. 2 /3,00"\n'
        'Lee,Ann,2 May 2024 9:00 AM,"4,10","2,00","2,10"\n'
        'Lee,Ann,1 May 2024 1:00 PM,"1,00","1,00",-\n'
        'Overall average,,,"2,55","1,50","2,10"\n'
    )
    with pytest.raises(InputError, match=r"line 2, column 'Q. 2'.*--pass-mark"):
        read_log(path)
    assert rows(path, "learner", "item", "correct", pass_mark=0.7) == [
        ("Ann Lee", "Q. 1", 0),
        ("Ann Lee", "Q. 1", 1),
        ("Ann Lee", "Q. 2", 1),
    ]


def test_datashop_transactions(saved, rows):
    path = saved(
        tabbed(
            "Anon Student Id|Problem Name|Step Name|Attempt At Step|Outcome|KC (A)|KC (A)|KC (B)",
            "s|p|1|1|HINT|x|y|b",
            "s|p|1|2|CORRECT|x|y|b",
            "s|p|2||STUDY|x||b",
            "s|p|||||",
            "s|p|3|1|CORRECT|x~~z||b",
        )
    )
    with pytest.raises(InputError, match=r"--skill.*'A', 'B'"):
        read_log(path)
    with pytest.raises(InputError, match="no KC model 'C'"):
        read_log(path, skill="C")
    assert (
        rows(path, skill="A")
        == rows(path, skill="KC (a)")
        == [("s", "x~~y", 0), ("s", "x", -1), ("s", "x~~z", 1)]
    )


def test_datashop_steps_count_once_across_samples(saved, rows):
    header = "Row|Sample|Anon Student Id|Problem Name|Problem View|Step Name|First Attempt|KC (Default)"
    path = saved(tabbed(header, "1|All|s|p|1|a|hint|x", "2|All|s|p|2|a|correct|.", "3|Some|s|p|1|a|hint|x"))
    assert rows(path, keep=()) == [("s", "x", 0), ("s", None, 1)]


def test_kdd_cup_with_other_columns(saved, rows):
    header = "Row|Anon Student Id|Problem Hierarchy|Problem Name|Step Name|Correct First Attempt|KC(A)|KC(B)"
    path = saved(tabbed(header, '2|s|unit|p|"y|||', '3|s|"unit"|p|3"|||', "1|s|unit|p|x|1||"))
    found = rows(path, "skill", "item", "correct", skill="Problem Hierarchy", keep=["item"])
    assert found == [("unit", "p | x", 1), ("unit", 'p | "y', None), ("unit", 'p | 3"', None)]


def test_sequence_files(saved, rows):
    three = saved("2\n5,6,\n1,0,\n\n1\n5\n1\n", "three.csv")
    four = saved("0,ann\n10,11\n5,5\n1,0\n", "four.csv")
    hmm = saved("1\tann\tq\ta~b\n2\tann\tq\t.\n.\tann\tq\ta\n", "hmm.txt")
    for path, name in ((three, "three-line"), (hmm, "hmm-scalable")):
        with pytest.raises(InputError, match=f"--format {name}"):
            read_log(path)
    assert rows(three, format="three-line") == [("1", "5", 1), ("1", "6", 0), ("2", "5", 1)]
    assert rows(four, format="four-line") == [("ann", "5", 1), ("ann", "5", 0)]
    assert rows(four, format="four-line-skills-first") == [("ann", "10", 1), ("ann", "11", 0)]
    assert rows(hmm, format="hmm-scalable") == [("ann", "a~~b", 1), ("ann", None, 0), ("ann", "a", None)]
    assert len(read_log([three, saved("1\n5\n1\n")], format="three-line").labels("learner").names) == 3
    with pytest.raises(InputError, match="line 2"):
        read_log(saved("2\n5,6,7\n1,0\n"), format="three-line")


def statement(number, result, item="q", verb="answered", **rest):
    return {
        "id": f"id-{number}",
        "actor": {"mbox": "mailto:Ann@Example.org"},
        "verb": {"id": f"http://adlnet.gov/expapi/verbs/{verb}"},
        "object": {"id": item},
        "result": result,
        "timestamp": f"2024-01-01T10:00:{number:02}Z",
    } | rest


@pytest.mark.parametrize(
    "spelt",
    [
        json.dumps,
        lambda some: json.dumps({"statements": some, "more": ""}),
        lambda some: "\n".join(map(json.dumps, some)),
    ],
)
def test_xapi(saved, rows, spelt):
    competency = {
        "id": "c",
        "definition": {"type": "http://x/competency", "name": {"de": "Brüche", "en": "fractions"}},
    }
    context = {"contextActivities": {"parent": {"id": "quiz"}, "category": [competency]}}
    statements = [
        statement(3, {"score": {"raw": 5, "min": 1, "max": 5}}, context=context),
        statement(1, {"success": False, "score": {"scaled": 1}}),
        statement(1, {"success": False, "score": {"scaled": 1}}),
        statement(2, {"score": {"scaled": -1}}),
        statement(4, {"success": True}, "quiz"),
        statement(5, {"success": True}),
        statement(6, {}, "id-5", "voided"),
        statement(7, {"completion": True}),
    ]
    path = saved(spelt(statements), "lrs.json")
    ann = "ann@example.org"
    assert rows(path) == [(ann, None, 0), (ann, None, 0), (ann, "fractions", 1)]
    assert sorted(read_log(path).reading.left_out.values()) == [1] * 5


def test_one_account_name_on_two_systems_is_two_learners(saved):
    actors = [{"account": {"homePage": home, "name": "7"}} for home in ("http://a", "http://b")]
    statements = [statement(n, {"success": True}, actor=actor) for n, actor in enumerate(actors)]
    assert len(read_log(saved(json.dumps(statements))).labels("learner").names) == 2


def test_json_lines(saved, rows):
    content = '{"student": 7.0, "skills": ["a", "b"], "correct": true}\n\n{"correct": 0, "student": "007"}\n'
    assert rows(saved(gzip.compress(content.encode()), "log.jsonl.gz")) == [
        ("7", "a~~b", 1),
        ("007", None, 0),
    ]
    with pytest.raises(InputError, match=r"line 4.*not valid JSON"):
        read_log(saved(content + "{oops}\n", "log.jsonl"))
    with pytest.raises(InputError, match="limit of 100 levels"):
        read_log(saved("[" * 100_000, "deep.json"))


def workbook_of(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for number, line in enumerate(lines):
                sheet.write_row(number, 1, line)
    return path


def test_a_workbook(tmp_path, rows):
    lines = [
        ["Autumn"],
        [],
        ["Student", "Skill", "Correct", "Date"],
        [7, "NA", True, datetime(2024, 2, 1)],
        [],
    ]
    lines.append(["007", "a", 0, datetime(2024, 1, 2)])
    path = workbook_of(tmp_path / "a.xlsx", notes=[["Read me"]], log=lines)
    assert rows(path) == [("007", "a", 0), ("7", "NA", 1)]
    path = workbook_of(tmp_path / "b.xlsx", one=lines, two=[*lines, [8, "a", "?"]])
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        read_log(path)
    with pytest.raises(InputError, match="sheet 'two', row 7"):
        read_log(path, sheet="Two")


def test_a_workbook_too_big_or_damaged_is_refused(tmp_path, saved, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "learner")
        sheet.write(1_000_000, 16_000, "x")
    with pytest.raises(InputError, match="stray cells"):
        read_log(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="as an Excel workbook"):
        read_log(saved((tmp_path / "far.xlsx").read_bytes()[:900], "cut.xlsx"))
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("log.csv", BOOK)
    with pytest.raises(InputError, match="Unpack"):
        read_log(tmp_path / "logs.zip")
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        read_log(tmp_path / "far.xlsx")


def test_a_pass_mark_is_a_share_of_a_gradebooks_full_marks(saved):
    path = saved("Name,Q1,Q2\nOut of,2,10\nAnn,1,3\nBo,yes,60%\nCy,0,5\n")
    assert read_log(path, pass_mark=0.5).outcomes.tolist() == [1, 0, 1, 1, 0, 1]
    with pytest.raises(InputError, match="no full marks for 'Q2'"):
        read_log(saved("Name,Q1,Q2\nOut of,2,\nAnn,1,3\n"), pass_mark=0.5)


def test_a_share_is_refused_as_the_pass_mark_of_points(saved):
    with pytest.raises(InputError, match=r"line 3.*'40' would count as right.*such as 50"):
        read_log(saved("learner,score\nann,100\nann,40\n"), pass_mark=0.5)
    either_way = saved("learner,score\nann,0\nann,1\nann,2\n")
    assert read_log(either_way, pass_mark=0.5).outcomes.tolist() == [0, 1, 1]


def test_a_gradebook_with_a_row_of_skills(saved, rows):
    path = saved("Name,Q1,Q2,Total\nTopic,add,add~~carry,\nAnn,1,0,1\n")
    assert rows(path) == [("Ann", "add", 1), ("Ann", "add~~carry", 0)]


def test_a_gradebook_of_ticks_with_attendance(saved, rows):
    path = saved("Name,Absent,Q1,Q2,Q3\nAnn,0,✓,x,x\nBo,1,EX,✓,X\n")
    assert rows(path, "item", "correct") == [("Q1", 1), ("Q2", 0), ("Q3", 0), ("Q2", 1), ("Q3", 0)]
    without_ticks = saved("Name,Q1,Q2,Trip\nAnn,1,0,x\n")
    assert rows(without_ticks, "item", "correct") == [("Q1", 1), ("Q2", 0)]


def test_files_of_one_name_are_told_apart_by_their_nearest_folders(saved, rows):
    files = [saved(BOOK, name) for name in ("autumn/quiz.csv", "spring/quiz.csv", "final.csv")]
    form = skills_map_form(read_log(files))
    assert form["item"].to_list()[::2] == ["autumn/quiz.csv: Q1", "spring/quiz.csv: Q1", "final: Q1"]
    found = rows(files, "item", "skill", skills_map=form.with_columns(skill="item"))
    assert all(item == skill for item, skill in found)
    by_path = {f"{files[0]}: Q1": "add", "quiz: Q1": "sub"}
    assert [rows(file, "skill", skills_map=by_path)[0] for file in files[:2]] == [("add",), ("sub",)]

import base64
import gzip
import json
import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import knowtrace as kt
from knowtrace.models.names import DEFAULT_MODEL, MODEL_NAMES
from knowtrace.models.trajectories import trajectories
from knowtrace.report import study, trust
from knowtrace.report.sitting import is_single_sitting

R = {"skill": ["*"], "prior": [0.3], "learn": [0.2], "guess": [0.2], "slip": [0.1]}


def everything(report):
    """The page's text, with what is packed in it opened."""
    packs = json.loads(re.search(r'application/json">(.*?)</script>', report.html)[1])
    opened = (
        json.loads(gzip.decompress(base64.b64decode(pack))) for pack in [packs["rows"], *packs["sheets"]]
    )
    return " ".join((report.html + repr(list(opened))).split())


def quiz(learners=40, questions=12, seed=0):
    random = np.random.default_rng(seed)
    right = random.logistic(size=(learners, questions)) < 1.3 * random.normal(size=(learners, 1)) + 0.5
    scores = {f"Q{n}": column.astype(int) for n, column in enumerate(right.T, 1)}
    return pl.DataFrame({"student": [f"s{n}" for n in range(learners)], **scores})


def as_long(gradebook):
    return gradebook.unpivot(index="student", variable_name="item", value_name="correct")


@pytest.fixture(scope="module")
def school():
    log = kt.simulate(learners=24, skills=3, items=4)
    ours = pl.col("learner") <= "learner_08"
    return log.with_columns(
        learner=pl.when(ours).then("learner").otherwise("outsider " + pl.col("learner").str.tail(2)),
        Class=pl.when(ours).then(pl.lit("7B")).otherwise(pl.lit("8A")),
    )


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_gives_a_page_whose_lines_end_at_its_mastery(name, demo_log):
    log = demo_log.with_columns(pl.col("skill").replace("percentages", "percentages~~decimals"))
    log = log.with_columns(correct=pl.when(pl.int_range(pl.len()) % 50 != 7).then("correct"))
    report = kt.report(log, model=name)
    assert report.model.name == name
    assert ("Learning curves" in report.html) == ("bkt" in name)
    assert not re.search(r"\b(nan|None|null)\b", re.sub(r"(?s)<script.*", "", report.html))
    ends = trajectories(report.model, kt.read_log(log)).group_by("learner", "skill").last()
    both = report.model.mastery(log).join(ends, on=["learner", "skill"])
    assert both["attempt"].to_list() == both["answers"].to_list()
    assert both["mastery_after"].to_list() == pytest.approx(both["mastery"].to_list())


def test_the_same_log_gives_the_same_page_from_pandas_too(demo_log, demo_report):
    from knowtrace.data.frames import to_pandas

    assert demo_report.model.name == DEFAULT_MODEL
    assert kt.report(to_pandas(demo_log)).html == demo_report.html


def test_statuses_by_known_parameters():
    answers = {"stuck": [0, 0, 0], "middling": [1, 0, 1], "sure": [1, 1, 1, 1], "new": [0, 0]}
    log = pl.DataFrame({"learner": list(answers), "skill": "a", "correct": list(answers.values())})
    log, model = log.explode("correct"), kt.BKT.from_params(R)
    cells = kt.plot_mastery(model, log).data
    assert dict(cells.select("learner", "status").rows()) == {
        "stuck": "help",
        "middling": "working",
        "sure": "mastered",
        "new": "few",
    }
    report = kt.report(log, model=model)
    assert report.findings[0] == "1 of 4 learners needs help: stuck."
    assert "too few learners" in report.findings[-1]
    assert kt.report(log, model=model, min_answers=9).findings[0].startswith("It is too early to say")


@pytest.mark.parametrize(
    "rows",
    [
        {"learner": ["a"], "skill": ["s"], "correct": [1]},
        {"learner": list("abcdef") * 4, "skill": "s", "item": list("wxyz") * 6, "correct": 1},
        {"learner": list("aabc"), "skill": ["s", None, "t", "s"], "item": [None, "q", "q", None],
         "correct": [0, 1, None, -1]},
    ],
)  # fmt: skip
def test_scraps_of_data_give_a_page_that_promises_nothing(rows):
    assert "Take these figures as rough" in kt.report(pl.DataFrame(rows)).findings[-1]


def test_telling_a_sitting_from_practice(tmp_path, demo_log):
    def sitting(source):
        return is_single_sitting(kt.read_log(source))

    quiz().write_csv(tmp_path / "monday.csv")
    quiz(seed=1).write_csv(tmp_path / "friday.csv")
    quiz(seed=2).with_columns(student="other " + pl.col("student")).write_csv(tmp_path / "next door.csv")
    long, place = as_long(quiz()), pl.col("item").str.slice(1).cast(pl.Int64)
    assert sitting(tmp_path / "monday.csv")
    assert sitting([tmp_path / "monday.csv", tmp_path / "next door.csv"])
    assert sitting(long)
    assert sitting(long.with_columns(time=place * 60))
    assert not sitting([tmp_path / "monday.csv", tmp_path / "friday.csv"])
    assert not sitting(long.with_columns(time=place * 86_400))
    assert not sitting(demo_log)
    assert not sitting(kt.simulate())
    worksheet = kt.simulate().with_columns(item=pl.int_range(pl.len()).over("learner"))
    assert not sitting(worksheet)


def test_a_sitting_reports_ability_and_claims_no_learning():
    report = kt.report(quiz())
    assert report.model.name == "irt"
    text = everything(report)
    assert "single sitting" in text
    assert "How ability is spread" in text
    assert not re.search("Learning curve|chance of learning|Mastery after each answer", text)


@pytest.mark.parametrize("how", ["class", "list", "file", "bare file"])
def test_one_class_leaks_nothing_of_the_others(school, tmp_path, how):
    ours = school.filter(Class="7B")
    names = ours["learner"].unique().sort().to_list()
    (tmp_path / "file").with_suffix(".csv").write_text("Seat,Student\n" + "".join(f"1,{n}\n" for n in names))
    (tmp_path / "bare file.csv").write_text("\n".join(names))
    only = {"class": {"class_name": "7b"}, "list": {"roster": names}}.get(
        how, {"roster": tmp_path / f"{how}.csv"}
    )
    secrets = (
        pl.when(Class="8A").then(pl.col("skill", "item") + " outsider").otherwise(pl.col("skill", "item"))
    )
    school.with_columns(secrets).write_csv(path := tmp_path / "outsider 09.csv")
    with path.open("ab") as file:  # The reader's note on the encoding quotes this name.
        file.write("outsider Müller,skill_1,q,1,1,8A\n".encode("cp1252"))
    report = kt.report(path, model="bkt", **only)
    assert report.model.summary.learners == 25
    assert "outsider" not in everything(report)
    assert set(re.findall(r"learner_\d+", everything(report))) == set(names)
    assert f"{ours.height} answers" in report.html


def test_names_come_from_name_columns_and_absent_learners_are_listed(school, tmp_path):
    (tmp_path / "roster.csv").write_text("newcomer\nlearner_01\nlearner_02\nlearner_03\n")
    named = school.with_columns(Name=pl.col("learner").replace({"learner_01": "A", "learner_02": "A"}))
    text = kt.report(named, model="bkt", roster=tmp_path / "roster.csv").html
    assert "A (learner_02)" in text
    assert "with no answers: newcomer." in text
    assert "Unit 1" not in kt.report(school.with_columns(Name=pl.lit("Unit 1")), model="bkt").html


def test_given_the_model_other_learners_answers_change_nothing(school):
    model = kt.BKT.from_params(R)
    changed = school.with_columns(correct=pl.when(Class="8A").then(0).otherwise("correct"))
    pages = [kt.report(log, model=model, class_name="7B").html for log in (school, changed)]
    assert pages[0] == pages[1]


def test_a_namesake_in_another_class_stays_out(school):
    log = school.with_columns(
        pl.col("learner").replace("outsider 09", "learner_01"),
        item=pl.when(Class="8A").then(pl.lit("their question")).otherwise("item"),
    )
    text = everything(kt.report(log, model="bkt", class_name="7B"))
    assert "their question" not in text
    assert "Not shown: 36 rows" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_name": "7C"}, "no class '7C'.*'7B', '8A'"),
        ({"class_name": "7B", "class_column": "Clas"}, "Did you mean 'Class'"),
        ({"class_column": "Class"}, "needs the class"),
        ({"roster": ["nobody"]}, "None of the roster's learners"),
        ({"path": "grades.csv"}, "must end in .html"),
        ({"model": "btk"}, "no model 'btk'"),
        ({"threshold": 95}, "threshold"),
        ({"titel": "x"}, "titel"),
    ],
)
def test_mistakes_are_named(school, options, message):
    with pytest.raises(kt.InputError, match=message):
        kt.report(school, **options)


def test_what_was_left_out_is_listed_without_the_folder(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("learner,skill,correct\na,s,1\nlearner,skill,correct\na,,1\na,s,\nA,s,0\n")
    text = everything(kt.report(path, model="bkt"))
    rows = re.findall(r'<tr><td>([^<]+)</td><td class="number">(\d+)</td><td>([^<]*)', text)
    assert rows == [("The header again", "1", "line 3"), ("No skill", "1", ""), ("No answer", "1", "")]
    assert "different learners" in text
    assert tmp_path.name not in text


def test_a_large_log_is_summarised_and_says_so(monkeypatch):
    log = kt.simulate(learners=60, skills=210, skills_per_learner=30, answers=4)
    whole = kt.report(log, model="bkt")
    monkeypatch.setattr(study, "MOST_MARKS", 2700)
    monkeypatch.setattr(study, "MOST_ROWS_STUDIED", 2400)
    cut = kt.report(log, model="bkt")
    assert cut.findings == whole.findings
    for said in "10 learners who most need help, of 60", "200 most practised", "20 learners drawn at random":
        assert said in cut.html
    assert len(set(re.findall(r"learner_\d+", everything(cut)))) == 10


def test_the_check_equals_compares_and_never_sees_its_learners(demo_log):
    log = kt.read_log(demo_log)
    checked = trust.held_out(kt.BKT().fit(log), log, np.ones(len(log), bool))
    assert checked.model["log_loss"] == pytest.approx(kt.compare(log, ["bkt"])["log_loss"].item())
    assert checked.verdict == "better"
    coins = demo_log.with_columns(correct=np.random.default_rng(0).integers(0, 2, len(log)))
    assert re.match("Take these figures as rough|Do not rely", kt.report(coins).findings[-1])


def test_the_package_is_the_function_however_it_was_imported():
    import knowtrace.report.page

    assert knowtrace.report.__call__ is knowtrace.report.page.report


def test_the_average_is_never_scored_below_the_commoner_answer():
    marks = {"a": "11111", "b": "00000", "c": "10110", "d": "11000", "e": "11110"}
    rows = [
        {"learner": name, "skill": "s", "correct": int(mark)} for name, row in marks.items() for mark in row
    ]
    assert "against 56% for always predicting the average" in kt.report(pl.DataFrame(rows)).findings[-1]


@pytest.mark.parametrize("questions", [2, 4])
def test_one_learner_is_not_called_a_class_or_the_lowest(questions):
    quiz = pl.DataFrame({"Name": ["Ann"]} | {f"Q{n}": [n % 2] for n in range(questions)})
    assert not re.search("lowest|The class", " ".join(kt.report(quiz).findings))


def test_a_workbook_of_several_sheets_does_not_show_its_folder(tmp_path):
    path = tmp_path / "ms-lee" / "marks.xlsx"
    path.parent.mkdir()
    with xlsxwriter.Workbook(path) as book:
        quiz().write_excel(book, "Marks")
        pl.DataFrame({"remember": ["chalk"]}).write_excel(book, "Notes")
    page = everything(kt.report(path))
    assert "marks.xlsx: read the sheet" in page
    assert "ms-lee" not in page

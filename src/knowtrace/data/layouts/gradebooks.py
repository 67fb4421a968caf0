"""Gradebooks, with a row for each learner or attempt and a column for each question."""

import re

import numpy as np
import polars as pl

from knowtrace.data.cells import (
    MISSING,
    TICKS,
    WORDS,
    BadCell,
    among,
    distinct,
    folded,
    is_score,
    numbers,
    refuse,
)
from knowtrace.data.draft import Draft, Origins
from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.frames import as_text
from knowtrace.data.headers import NAMES, ROLES, key
from knowtrace.data.layouts.layout import Layout, lacking, misspelling
from knowtrace.data.options import ReadOptions, flag
from knowtrace.errors import InputError
from knowtrace.wording import listing

_FULL_MARKS_ROWS = ("points possible", "max points", "max score", "max marks", "full marks", "out of", "满分")
_SKILL_ROWS = ("skill", "skills", "topic", "standard", "objective", "知识点", "考点")
SUMMARY_ROWS = (
    *(
        "total",
        "totals",
        "grand total",
        "sum",
        "average",
        "mean",
        "median",
        "class average",
        "overall average",
    ),
    *("group average", "maximum", "合计", "总计", "平均", "平均分", "正确率"),
    *_FULL_MARKS_ROWS,
)
_NO_QUESTION = re.compile(
    r"(total|sum|average|avg|mean|percent|percentage|overall|final|max)(score|marks?|points|grade)?\d*|grade\d*|"
    r"score|scores|rawscore|marks?|points|result|rank|class|classid|section|group|period|year|age|gender|sex|school|"
    r"no|number|row|index|attempt|duration|timetaken|(first|last|sur|given|family|full)?name|idnumber|notes?|"
    r"absent|absences?|attendance|attended|late|excused|submitted|completed|passed|iep|ell|eal|缺考|出勤|是否及格|"
    r"comments?|remarks?|总分|合计|总计|平均分?|得分|成绩|班级|年级|性别|年龄|排名|名次|序号|备注|"
)
# "Quiz total" is no question, but "Sum of angles" is, which its cells show.
_MAYBE_A_TOTAL = re.compile(
    r"(total|sum|average|avg|mean|percent|overall|final|max).*|.*(total|average|percent(age)?)"
)
_UNANSWERED = (
    *MISSING,
    *("absent", "abs", "excused", "ex", "exempt", "缺考", "未答", "请假"),
    *("requires grading", "not yet graded"),
)
FULL_NAMES = (
    "First name + Last name",
    "First name + Surname",
    "Given name + Family name",
    "Name",
    "Full name",
)
_WORDS = {
    word: outcome for word, outcome in WORDS.items() if word != "study"
}  # Nor is -1 a study event here.


def is_wide(sheet: Sheet, as_long: Origins, options: ReadOptions) -> bool:
    """Whether a header that fits no export is better read as a gradebook than as a row for each answer."""
    if "skill" in as_long or "item" in as_long or options.get("correct") or misspelling(sheet, "correct"):
        return False
    if "correct" in as_long:  # A gradebook has such a column too, for the total.
        numbered = sum(bool(re.search(r"\d", title)) for title in sheet.titles)
        return numbered >= 2 and bool(_NO_QUESTION.fullmatch(key(as_long["correct"][0])))
    return len(sheet.header) >= 2


def _gradebook(draft: Draft) -> None:
    sheet, declared = draft.sheet, draft.options.get("format") == "wide"
    if (
        not sheet.typed
        and is_score(pl.Series(sheet.titles, dtype=pl.String)).all()
        and len(sheet.by_key) < len(sheet.titles)
    ):
        raise InputError(
            f"{sheet.name} has no header. Put a line with the questions' names above the scores."
        )
    if "learner" not in draft.columns and draft.options.get("learner") != "":
        _take_first_column_as_learner(draft)
    full_marks, skills = _cells_of_row(draft, _FULL_MARKS_ROWS), _cells_of_row(draft, _SKILL_ROWS)
    if "learner" in draft.columns:
        draft.leave_out(_rows_called(draft, SUMMARY_ROWS), "a summary row")
        draft.leave_out(_rows_called(draft, _SKILL_ROWS), "the questions' skills")
    ours = {name for names in draft.origins.values() for name in names}
    titles = dict(zip(sheet.header, sheet.titles, strict=True))
    ticked = any(among(c, *TICKS).any() for c in draft.others.values() if not c.dtype.is_numeric())
    questions = [
        name
        for name, cells in draft.others.items()
        if name not in ours and _is_question(titles[name], _with_crosses(cells) if ticked else cells)
    ]
    taken = {*questions, *ours}
    if len(questions) < (1 if declared else 2):
        raise lacking(sheet, "correct") if len(draft) else InputError(f"{sheet.name} has no rows.")
    if "learner" not in draft.columns:
        texts = [n for n, cells in draft.others.items() if n not in taken and cells.count()]
        unknown = [
            name for name in texts if not re.fullmatch("(note|comment|remark)s?|class|备注|班级", key(name))
        ]
        numbered = sum(bool(re.search(r"\d", name)) for name in questions) * 2 > len(questions)
        if not (declared or numbered or all(_right_or_wrong(draft.others[name]) for name in questions)):
            raise lacking(sheet, "correct")  # Likelier a row for each answer, with numbers for ids.
        if not declared and any(_share_of_scores(draft.others[name]) < 0.5 for name in unknown):
            raise lacking(sheet, "learner")
        draft.put("learner", pl.Series(np.arange(1, len(draft) + 1)))
        sheet.numbered_learners = True
        draft.note("no column names the learners, so they are numbered by row.")
    elif not declared and "time" not in draft.origins:
        draft.clean_ids("learner")
        with draft.blaming("learner"):
            refuse(
                ~draft.columns["learner"].is_first_distinct() & draft.columns["learner"].is_not_null(),
                f"has a second row. If each row is one answer, name its column with {flag('correct')}. "
                "If two learners share a name, tell them apart; for a second attempt, give --format wide",
            )
    passed_over = [name for name, cells in draft.others.items() if name not in taken and cells.count()]
    draft.note(
        f"a gradebook with {len(questions):,} questions, {questions[0]!r} to {questions[-1]!r}."
        + (f" Not taken as questions: {listing(passed_over)}." if passed_over else "")
    )
    _unpivot(draft, {name: name for name in questions})
    if skills and draft.options.get("skill") is None:
        draft.put("skill", _by_question(draft, skills))
    if full_marks and (draft.options.get("pass_mark") or np.inf) <= 1:
        out_of = numbers(_by_question(draft, full_marks))
        if (unmarked := (out_of <= 0).fill_null(True)).any():
            question = draft.columns["item"][unmarked.arg_true()[0]]
            raise InputError(f"{sheet.name} gives no full marks for {question!r}. Write a number above 0.")
        _take_shares(draft, out_of)
        draft.note("the pass mark is taken as a share of each question's full marks.")


def _rows_called(draft: Draft, words: tuple[str, ...]) -> pl.Series:
    return among(draft.columns["learner"], *words) | among(draft.others[draft.sheet.header[0]], *words)


def _cells_of_row(draft: Draft, words: tuple[str, ...]) -> dict[str, str | None]:
    """The first row that has one of these words for a name, by column. Empty if there is none."""
    if "learner" not in draft.columns or not len(rows := _rows_called(draft, words).arg_true()):
        return {}
    return {name: as_text(cells.slice(rows[0], 1))[0] for name, cells in draft.others.items()}


def _by_question(draft: Draft, texts: dict[str, str | None]) -> pl.Series:
    return as_text(draft.columns["item"]).replace_strict(texts, return_dtype=pl.String)


def _take_shares(draft: Draft, out_of: pl.Series) -> None:
    """Marks become shares of their full marks. A percentage, or a word for right or wrong, is one already."""
    cells = distinct(draft.columns["correct"])
    marks = numbers(cells.names).cast(pl.Float64)
    by_word = folded(cells.names).replace_strict(_WORDS, default=None, return_dtype=pl.Float64)
    with draft.blaming("correct"):
        if (unknown := marks.is_null() & by_word.is_null()).any():
            raise BadCell(cells.first_row(unknown), "is not a mark")
    shares = by_word.fill_null(marks.set(~cells.names.str.contains("%"), None))
    draft.put("correct", cells.spread(shares).fill_null(cells.spread(marks) / out_of))


def _take_first_column_as_learner(draft: Draft) -> None:
    """Whatever its title, unless it holds scores. In pandas, the index comes first."""
    name, title = draft.sheet.header[0], draft.sheet.titles[0]
    cells = draft.others[name]
    if draft.sheet.row_names:
        names = draft.sheet.row_names()
        draft.put("learner", names if draft.rows is None else names[draft.rows])
        return
    counts_rows = (
        len(cells) > 2 and cells.n_unique() == len(cells) and not re.search(r"\d", title.removesuffix(": 0"))
    )
    if (
        name not in draft.origins.get("time", ())
        and cells.count()
        and (counts_rows or _share_of_scores(cells) < 0.5)
    ):
        draft.columns["learner"], draft.origins["learner"] = cells, (name,)


def _with_crosses(cells: pl.Series) -> pl.Series:
    return as_text(cells).set(among(cells, "x"), "✗")


def _share_of_scores(cells: pl.Series) -> float:
    labels = distinct(cells)
    scores = labels.spread(is_score(labels.names).set(folded(labels.names).is_in(_UNANSWERED), None))
    return float(scores.sum()) / scores.count() if scores.count() else 1.0


def _right_or_wrong(cells: pl.Series) -> bool:
    return among(cells, "0", "1", "0.0", "1.0", *_WORDS, *_UNANSWERED).all()


def _is_question(title: str, cells: pl.Series) -> bool:
    name = key(title)
    if name in ROLES or re.search(r"(?i:(\b|_)id)$|I[Dd]$", title) or _NO_QUESTION.fullmatch(name):
        return False
    if _MAYBE_A_TOTAL.fullmatch(name):
        return _right_or_wrong(cells)
    return _share_of_scores(cells) >= 0.5


def _unpivot(draft: Draft, items: dict[str, str]) -> None:
    """Make a row of each answered cell, a learner's in the order of the columns."""
    height, width = len(draft), len(items)
    scores = [draft.others.pop(name) for name in items]
    numeric = all(column.dtype.is_numeric() for column in scores)
    stack = pl.concat(
        [c.cast(pl.Float64) if numeric else as_text(c).cast(pl.Categorical) for c in scores], rechunk=True
    )
    rows, questions = np.divmod(np.arange(height * width), width)
    draft.take(rows)
    draft.put("correct", stack.gather(questions * height + rows))
    draft.put("item", pl.Series(list(items.values()), dtype=pl.Categorical).gather(questions))
    draft.unpivoted = True
    correct = draft.columns["correct"]
    draft.leave_out(
        correct.fill_nan(None).is_null() if numeric else among(correct, *_UNANSWERED),
        "a question with no mark",
    )


WIDE = Layout(
    "wide",
    columns={"learner": (*NAMES["learner"], "ID number", *FULL_NAMES, "ID"), "time": NAMES["time"]},
    also=".*",
    refine=_gradebook,
    words=_WORDS,
    wide=True,
)

_MOODLE_QUESTION = r"(?i)Q\.? ?(\d{1,4}) ?/ ?(\d+(?:[.,]\d+)?)"


def _moodle(draft: Draft) -> None:
    """Marks become shares of each question's full marks, which its title gives."""
    for name in draft.sheet.header:
        if key(name) in ("surname", "lastname", "firstname"):
            draft.leave_out(among(draft.others[name], "overall average", "group average"), "a summary row")
    titles = {name: match for name in draft.sheet.header if (match := re.fullmatch(_MOODLE_QUESTION, name))}
    full = {f"Q. {match[1]}": float(match[2].replace(",", ".")) for match in titles.values()}
    if not full:
        raise lacking(draft.sheet, "correct")
    _unpivot(
        draft, {name: f"Q. {titles[name][1]}" for name in sorted(titles, key=lambda n: int(titles[n][1]))}
    )
    draft.leave_out(
        as_text(draft.columns["item"]).is_in([q for q in full if not full[q]]), "a question worth no marks"
    )
    _take_shares(draft, as_text(draft.columns["item"]).replace_strict(full, return_dtype=pl.Float64))


MOODLE = Layout(
    "moodle",
    marks=("surname|lastname|firstname", r"grade\d+", r"q\d+"),
    columns={
        "learner": ("Email address", "Username", "ID number", *FULL_NAMES),
        "time": ("Started on", "Started"),
    },
    also=".*",
    refine=_moodle,
    words=_WORDS,
    wide=True,
)

"""Gradebooks, with a row for each learner or attempt and a column for each question."""

import re

import numpy as np
import polars as pl

from knowtrace.data.cells import MISSING, WORDS, BadCell, among, distinct, folded, is_score, numbers, refuse
from knowtrace.data.draft import Draft, Origins
from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.frames import as_text
from knowtrace.data.headers import NAMES, ROLES, key
from knowtrace.data.layouts.layout import Layout, lacking, misspelling
from knowtrace.data.options import ReadOptions, flag, listing
from knowtrace.errors import InputError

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
    *("group average", "points possible", "max points", "max score", "maximum", "out of"),
    *("合计", "总计", "平均", "平均分", "满分", "正确率"),
)
_NO_QUESTION = re.compile(
    r"(total|sum|average|avg|mean|percent|percentage|overall|final|max)(score|marks?|points|grade)?\d*|grade\d*|"
    r"score|scores|rawscore|marks?|points|result|rank|class|classid|section|group|period|year|age|gender|sex|school|"
    r"no|number|row|index|attempt|duration|timetaken|(first|last|sur|given|family|full)?name|idnumber|notes?|"
    r"comments?|remarks?|总分|合计|总计|平均分?|得分|成绩|班级|年级|性别|年龄|排名|名次|序号|备注|"
)
# "Quiz total" is no question, but "Sum of angles" is, which its cells show.
_MAYBE_A_TOTAL = re.compile(
    r"(total|sum|average|avg|mean|percent|overall|final|max).*|.*(total|average|percent(age)?)"
)
_UNANSWERED = (*MISSING, "absent", "abs", "excused", "缺考", "未答", "requires grading", "not yet graded")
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
    if "learner" in draft.columns:
        summaries = among(draft.columns["learner"], *SUMMARY_ROWS) | among(
            draft.others[sheet.header[0]], *SUMMARY_ROWS
        )
        draft.leave_out(summaries, "a summary row")
    ours = {name for names in draft.origins.values() for name in names}
    titles = dict(zip(sheet.header, sheet.titles, strict=True))
    questions = [n for n, cells in draft.others.items() if n not in ours and _is_question(titles[n], cells)]
    if len(questions) < (1 if declared else 2):
        raise lacking(sheet, "correct") if len(draft) else InputError(f"{sheet.name} has no rows.")
    if "learner" not in draft.columns:
        texts = [
            n for n, cells in draft.others.items() if n not in questions and n not in ours and cells.count()
        ]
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
    passed_over = [
        name for name, cells in draft.others.items() if name not in {*questions, *ours} and cells.count()
    ]
    draft.note(
        f"a gradebook with {len(questions):,} questions, {questions[0]!r} to {questions[-1]!r}."
        + (f" Not taken as questions: {listing(passed_over)}." if passed_over else "")
    )
    _unpivot(draft, {name: name for name in questions})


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
    cells = distinct(draft.columns["correct"])
    marks = numbers(cells.names)
    with draft.blaming("correct"):
        if marks.has_nulls():
            raise BadCell(cells.first_row(marks.is_null()), "is not a mark")
    out_of = as_text(draft.columns["item"]).replace_strict(full, return_dtype=pl.Float64)
    draft.put("correct", cells.spread(marks.cast(pl.Float64)) / out_of)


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

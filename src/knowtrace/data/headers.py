"""What columns are called, and which row of a file holds their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

HEAD_ROWS = 50
"""How far down a file the header may be."""

# Likeliest first. A name is matched by its `key`, so "Student ID" and "student_id" are one.
_NAMES = {
    "learner": """learner learner_id student_id anon_student_id user_id student user uid pupil_id pupil
        student_number student_no username person_id person participant_id participant examinee
        learner_name student_name pupil_name email email_address 学号 学生id 学生编号 学生 学习者 学员
        用户id 用户 学生姓名 姓名 學生 學號""",
    "skill": """skill skills skill_name skill_id kc kcs kc_name kc_id knowledge_component knowledge_point
        concept concepts concept_name concept_id competency learning_objective objective topic standard
        知识点 知识点名称 知识点id 知识点编号 技能 考点 知識點""",
    "correct": """correct is_correct correctness answered_correctly was_correct right is_right success outcome
        result score mark points response grade 是否正确 是否答对 正确 对错 正误
        答题结果 结果 得分 是否正確""",
    "item": """item item_id problem_id question_id exercise_id problem question exercise item_name
        problem_name question_name question_number 题目id 题目编号 题号 题目 试题 问题 題目""",
    "item_group": "item_group template_id template 题组",
    "id": "id answer_event_id event_id",
    "time": """time timestamp datetime answered_at answer_time submitted_at start_time created_at date
        答题时间 作答时间 提交时间 时间戳 时间 日期 時間""",
    "order": "order order_id 顺序 答题顺序",
}
NAMES = {role: tuple(names.split()) for role, names in _NAMES.items()}


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


ROLES = {key(name): role for role, names in NAMES.items() for name in names}
_TELLING = ROLES | {"name": "learner", "firstname": "learner", "startedon": "time", "stepname": "item"}
_TELLING |= {name: name for name in ("prior", "slip", "param")}  # These head a table of parameters.


def roles_named(cells: Sequence[str], named: Collection[str] = ()) -> set[str]:
    """The columns of ours that a row's cells name. `named` holds the keys of names the user gave."""
    keys = {key(cell) for cell in cells if len(cell) < 80}
    return {_TELLING.get(cell, cell) for cell in keys if cell in _TELLING or cell in named}


def header_row(rows: Sequence[Sequence[str]], named: Collection[str] = ()) -> int | None:
    """Which of a file's first rows is the header, below any title. None if all are empty."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return None
    counts = sorted(count for count in filled if count)
    usual = max(counts[len(counts) // 2], min(2, counts[-1]))
    roles = [roles_named(row, named) for row in rows]
    best = max(range(len(rows)), key=lambda row: len(roles[row]))
    if len(roles[best]) >= 2:
        return best
    # The corner cell of a matrix is often blank.
    full = next(n for n, row in enumerate(rows) if filled[n] and filled[n] + (not row[0].strip()) >= usual)
    if (
        full
        and filled[full - 1] >= max(2, usual - 1)
        and sum(cell in ("0", "1") for cell in rows[full]) * 2 >= usual
    ):
        full -= 1  # These are scores, so the header is above them, with a gap elsewhere.
    return next((n for n in range(len(rows)) if "learner" in roles[n] and filled[n] > usual / 2 + 0.5), full)


def distinct_names(titles: Sequence[str]) -> list[str]:
    """Titles made fit to name columns: none blank, none repeated."""
    seen: Counter[str] = Counter()
    names: dict[str, None] = {}
    for position, title in enumerate(titles, 1):
        name = stem = title or f"column {position}"
        while name in names:
            seen[stem] += 1
            name = f"{stem} #{seen[stem] + 1}"
        names[name] = None
    return list(names)

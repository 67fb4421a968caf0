"""The options of `read_log`, declared once. Imports nothing heavy, so that `--help` can list them."""

import os
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias, TypedDict

FilePath: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = FilePath | Sequence[FilePath]

Format: TypeAlias = Literal[
    "long",
    "wide",
    "assistments",
    "datashop-steps",
    "datashop-transactions",
    "kdd-cup",
    "moodle",
    "xapi",
    "three-line",
    "four-line",
    "four-line-skills-first",
    "hmm-scalable",
]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]


class ReadOptions(TypedDict, total=False):
    """Each option's type and its help. `None` is the same as leaving one out."""

    learner: Annotated[str | None, "The column that says who answered."]
    skill: Annotated[str | None, "The column of skills, or the KC model of a DataShop export."]
    correct: Annotated[str | None, "The column that says whether the answer was right."]
    item: Annotated[str | None, "The column of questions. Join several columns with ' + '."]
    item_group: Annotated[str | None, "The column that groups like questions, such as a template."]
    id: Annotated[str | None, "The column of answer ids. Rows that share one are one answer."]
    time: Annotated[str | None, "The column of dates and times, or of seconds."]
    order: Annotated[str | None, "The column of numbers that orders each learner's answers."]
    format: Annotated[Format | None, "The file's layout, where its header does not tell."]
    skills_map: Annotated[object, "A table of items and their skills, or a Q-matrix."]
    pass_mark: Annotated[float | None, "The lowest score that counts as right."]
    date_order: Annotated[DateOrder | None, "Whether 01/02/24 has the day, the month or the year first."]
    encoding: Annotated[str | None, "The encoding of a text file, such as cp1252 or gb18030."]
    sheet: Annotated[str | None, "The sheet to read from a workbook."]


def flag(option: str) -> str:
    """An option as both the command line and Python spell it."""
    keyword = f"read_log's {option}=" if option in ReadOptions.__annotations__ else f"{option}="
    return f"--{option.replace('_', '-')} ({keyword} in Python)"

"""Giving items their skills from a table of items and skills, or from a Q-matrix."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from knowtrace.data.cells import MISSING, WORDS, distinct, folded, numbers
from knowtrace.data.draft import Draft
from knowtrace.data.frames import as_text, text_column
from knowtrace.data.headers import ROLES, key
from knowtrace.data.labels import SKILL_JOINER
from knowtrace.data.log import Log
from knowtrace.data.options import ReadOptions, flag
from knowtrace.data.tables import read_placed_table
from knowtrace.errors import InputError
from knowtrace.wording import listing

ONE_SKILL = "all"
_NO_SKILLS = (
    f"No skills were found, so every answer counts toward one skill, {ONE_SKILL!r}. Name their column with "
    "--skill, or give --skills-map; `knowtrace check --save-skills-map FILE` writes one to fill in."
)
_MARKS = WORDS | {"x": 1, "study": None} | dict.fromkeys(MISSING, 0)

Pairs = list[tuple[str | None, str | None]]


def apply_skills_map(drafts: list[Draft], source: Any) -> None:
    """An item that the map leaves out keeps the skill that the log gave it, if any."""
    for draft in drafts:
        if "item" not in draft.columns:
            raise InputError(
                f"{draft.sheet.name} has no column of items for the skills map. Name it with {flag('item')}."
            )
    items = list(
        dict.fromkeys(i for d in drafts for i in as_text(d.columns["item"].unique(maintain_order=True)) if i)
    )
    if isinstance(source, Mapping):
        source = pl.DataFrame(
            {"item": text_column(list(source)), "skill": text_column(list(source.values()))}
        )
    table, places = read_placed_table(source, ReadOptions())
    name = "The skills map" if places.source == "the table" else places.source
    skills: dict[str, list[str]] = {}
    for item, skill in _pairs(table, items, drafts[0].unpivoted, name):
        if item and skill:
            skills.setdefault(item, []).append(skill)
    if not skills:
        raise InputError(f"{name} gives no item a skill. Fill in its column of skills.")
    # "Q1" may be "q 1" in the map, unless that could mean two items.
    in_map, in_log = Counter(map(_loose, skills)), Counter(map(_loose, items))
    loosely = {
        _loose(item): found
        for item, found in skills.items()
        if in_map[_loose(item)] == in_log[_loose(item)] == 1
    }

    matched, by_file = False, any(": " in item for item in skills)
    for draft in drafts:
        labels = distinct(draft.columns["item"])
        keys = ((*draft.full_names(item), item) if by_file else (item,) for item in labels.names)
        found = [
            next((skills[key] for key in own if key in skills), None) or loosely.get(_loose(own[-1]))
            for own in keys
        ]
        matched |= any(found)
        column = labels.spread(text_column([*found]).cast(pl.Categorical))
        if "skill" in draft.columns:
            column = column.zip_with(
                column.is_not_null(), as_text(draft.columns["skill"]).cast(pl.Categorical)
            )
        draft.put("skill", column)
        draft.clean_ids("skill")
        if unmapped := [item for item, some in zip(labels.names, found, strict=True) if not some]:
            draft.note(f"the skills map has no skill for {listing(unmapped, 10)}.")
    if items and not matched:
        raise InputError(
            f"{name} has none of the log's items. "
            f"It has {listing(skills, 5)}, and the log {listing(items, 5)}."
        )


def _loose(item: str) -> str:
    return re.sub(r"(?<!\d)[\s._]+|[\s._]+(?!\d)", "", item.casefold())


def _pairs(table: pl.DataFrame, items: list[str], by_position: bool, name: str) -> Pairs:
    roles = {
        column: ROLES.get(key(column)) or ROLES.get(key(column).rstrip("0123456789"))
        for column in table.columns
    }
    known = set(map(_loose, items))
    marks = {c.name: _marks(c) for c in table}
    ticks = {column for column in marks if not marks[column].has_nulls()}
    shared = {c.name: sum(_loose(cell) in known for cell in c.drop_nulls().unique()) for c in table}
    titled = [column for column in table.columns if ROLES.get(key(column)) == "item"]
    untitled = [column for column in table.columns if column not in ticks] or table.columns[:1]
    item_column = max(titled or untitled, key=shared.__getitem__)
    rest = [column for column in table.columns if column != item_column]

    if not titled and sum(_loose(c) in known for c in rest) > shared[item_column] and set(rest) <= ticks:
        return [
            (item, skill) for item in rest for skill in _ticked(table, item, item_column)
        ]  # A row for each skill.
    if (
        by_position
        and not titled
        and len(ticks) == table.width
        and table.height == len(items) > shared[item_column]
    ):
        numbered = table.with_columns(pl.Series("\0", items))
        return [(item, skill) for skill in table.columns for item in _ticked(numbered, skill, "\0")]
    named = [column for column in rest if roles[column] == "skill"]
    matrix = [column for column in rest if marks[column].count() * 2 > table.height]
    if (len(matrix) > 1 and set(named) <= ticks) or (matrix and matrix == rest and not named):
        for column in matrix:
            for row in marks[column].is_null().arg_true()[:1]:
                raise InputError(f"{name}, column {column!r}: {table[column][row]!r} is neither 1 nor 0.")
        return [(item, skill) for skill in matrix for item in _ticked(table, skill, item_column)]
    if not named and len(rest) != 1:
        raise InputError(
            f"{name} should have the columns 'item' and 'skill', or be a Q-matrix of 1 and 0 "
            f"with a row for each item. Its columns are {listing(table.columns)}."
        )
    # Of skill_id and skill_name one is enough, while skill1 and skill2 are two skills.
    columns = [column for column in named if key(column)[-1].isdigit()] or (named or rest)[-1:]
    pairs: Pairs = [
        pair for column in columns for pair in zip(table[item_column], table[column], strict=True)
    ]
    headless = not titled and not named and _loose(item_column) in known
    return [(item_column, rest[0]), *pairs] if headless else pairs


def _marks(cells: pl.Series) -> pl.Series:
    """A Q-matrix's cells as 1 or 0, and null where one is neither."""
    by_number = numbers(cells).cast(pl.Float64).replace_strict({0.0: 0, 1.0: 1}, default=None)
    return folded(cells).fill_null("").replace_strict(_MARKS, default=None).fill_null(by_number)


def _ticked(table: pl.DataFrame, column: str, names: str) -> pl.Series:
    return table[names].filter(_marks(table[column]) == 1)


def give_one_skill(drafts: list[Draft]) -> None:
    for draft in drafts:
        draft.put("skill", pl.repeat(ONE_SKILL, len(draft), dtype=pl.Categorical, eager=True))
    drafts[0].sheet.notes.append(_NO_SKILLS)


def skills_map_form(log: Log) -> pl.DataFrame:
    """A log's items with any skills that they have, for the user to fill in."""
    pairs = log.frame.select("item", "skill").drop_nulls("item").unique(maintain_order=True)
    parts = pl.col("skill").str.split(SKILL_JOINER).explode().unique(maintain_order=True)
    skills = parts.str.join(SKILL_JOINER).replace(
        ["", *[ONE_SKILL] * (_NO_SKILLS in log.reading.notes)], None
    )
    return pairs.cast(pl.String).group_by("item", maintain_order=True).agg(skills)

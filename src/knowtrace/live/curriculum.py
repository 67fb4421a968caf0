"""What there is to practise: skills, their items and their prerequisites."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import polars as pl

from knowtrace.data.labels import SKILL_JOINER
from knowtrace.data.tables import read_placed_table
from knowtrace.errors import InputError
from knowtrace.live import fields
from knowtrace.live.errors import FieldError
from knowtrace.models.base import Model
from knowtrace.wording import listing


class Item(NamedTuple):
    name: str
    skills: str
    """All that it is tagged with, joined."""
    group: str | None = None


Bank = dict[str, list[Item]]
Prerequisites = dict[str, list[str]]


@dataclass(frozen=True)
class Curriculum:
    bank: Bank = field(default_factory=dict)
    """Each skill's items, in the order given."""
    prerequisites: Prerequisites = field(default_factory=dict)
    closed: bool = False
    """Whether the user gave the bank, so that skills outside it are not offered."""

    @staticmethod
    def of(model: Model) -> "Curriculum":
        """The skills and items that a model was fitted on."""
        skills, items = model.parameters.skill_table(), model.parameters.item_table()
        bank: Bank = {skill: [] for skill in skills["skill"]}
        if "skill" in items.columns:
            bank |= _bank(items.select("skill", "item", item_group=None).drop_nulls(["skill", "item"]).rows())
        return Curriculum(bank)

    def given(self, items: Any, prerequisites: Any) -> "Curriculum":
        """With the user's own bank or prerequisites, where they are not None."""
        return Curriculum(
            self.bank if items is None else _bank(_rows(items, "items", "item", "item_group")),
            self.prerequisites if prerequisites is None else _prerequisites(prerequisites),
            self.closed or items is not None,
        )

    def skills(self, practised: Iterable[str], only: Iterable[str] | None) -> list[str]:
        """Those to be mastered, with all that they rest on."""
        if only is None:
            only = [*self.bank] if self.closed else [*self.bank, *self.prerequisites, *practised]
        skills = list(dict.fromkeys(only))
        listed = set(skills)
        for skill in skills:  # Which grows meanwhile.
            needed = [other for other in self.prerequisites.get(skill, ()) if other not in listed]
            skills += needed
            listed.update(needed)
        return skills


def _rows(source: Any, what: str, second: str, *optional: str) -> list[tuple[Any, ...]]:
    """(skill, second, optional...) from a table, or from a dict that gives each skill a list."""
    if isinstance(source, Mapping) and not {"skill", second} <= source.keys():
        rows = [
            (skill, one, *(None for _ in optional))
            for skill, some in source.items()
            for one in (list(some) if isinstance(some, Iterable) and not isinstance(some, str) else [some])
            or [None]
        ]
        return [_cleaned(row, second, f"In {what}") for row in rows]
    table, places = read_placed_table(
        pl.DataFrame(source, strict=False) if isinstance(source, dict | list) else source, {}
    )
    table = pl.DataFrame({column.name.strip().lower().removesuffix("s"): column for column in table})
    if not {"skill", second} <= set(table.columns):
        raise InputError(
            f"The table of {what} needs the columns 'skill' and {second!r}, and has {listing(table.columns)}."
        )
    columns = (
        pl.col(name) if name in table.columns else pl.lit(None).alias(name)
        for name in ("skill", second, *optional)
    )
    return [_cleaned(row, second, places.of(at)) for at, row in enumerate(table.select(columns).rows())]


def _cleaned(row: tuple[Any, ...], second: str, where: str) -> tuple[Any, ...]:
    try:
        return fields.skills(row[0]), *(fields.label(second, cell, fields.LONGEST_NAME) for cell in row[1:])
    except FieldError as error:
        raise InputError(f"{where}: {error}") from None


def _bank(rows: list[tuple[Any, ...]]) -> Bank:
    """An item on several rows has the skills of them all."""
    tags: dict[str, set[str]] = {}
    for skills, item, _ in rows:
        tags.setdefault(item, set()).update(skills.split(SKILL_JOINER))
    bank: dict[str, dict[str, Item]] = {}
    for skills, item, group in rows:
        for skill in skills.split(SKILL_JOINER):
            items = bank.setdefault(skill, {})
            if item is not None:
                items.setdefault(item, Item(item, SKILL_JOINER.join(sorted(tags[item])), group))
    return {skill: list(items.values()) for skill, items in bank.items()}


def _prerequisites(source: Any) -> Prerequisites:
    needs: Prerequisites = {}
    for skills, needed in _rows(source, "prerequisites", "prerequisite"):
        others = [] if needed is None else fields.skills(needed).split(SKILL_JOINER)
        for skill in skills.split(SKILL_JOINER):
            needs[skill] = list(dict.fromkeys([*needs.get(skill, ()), *others]))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise InputError(
            f"The prerequisites go round in a circle ({listing(error.args[1])}), so none of those could "
            "ever be practised. Remove one of them."
        ) from None
    return needs

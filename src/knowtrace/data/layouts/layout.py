"""How a layout is declared, and how its columns are found in a header."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from knowtrace.data.cells import WORDS
from knowtrace.data.draft import Draft, Origins
from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.headers import NAMES, key
from knowtrace.data.log import COLUMNS
from knowtrace.data.options import ReadOptions, flag
from knowtrace.errors import InputError
from knowtrace.wording import listing, suggestion

JOIN = " + "


@dataclass(frozen=True)
class Layout:
    name: str
    marks: tuple[str, ...] = ()
    """Patterns that each match the key of some title, in a header of this layout."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: NAMES)
    """The titles that each of our columns may have, likeliest first."""
    skills: Callable[[Sheet, str | None], tuple[str, ...]] | None = None
    """Finds the skill columns, given the user's choice, where a title alone does not."""
    also: str | None = None
    """A pattern for the keys of other columns that `refine` reads."""
    refine: Callable[[Draft], None] | None = None
    words: Mapping[str, int] = field(default_factory=lambda: WORDS)
    """How right and wrong may be spelt."""
    wide: bool = False
    """Whether `refine` makes a row of each cell, so that no one column holds the answers."""

    def fits(self, sheet: Sheet) -> bool:
        return all(any(map(re.compile(mark).fullmatch, sheet.by_key)) for mark in self.marks)

    def origins(self, sheet: Sheet, options: ReadOptions) -> Origins:
        """The user's choice of columns, and for the rest, those with a known title."""
        chosen = {role: name for role in COLUMNS if isinstance(name := options.get(role), str)}
        found: Origins = {}
        if self.skills and chosen.get("skill") != "" and (skills := self.skills(sheet, chosen.get("skill"))):
            found["skill"] = skills
        for role, name in chosen.items():
            if name and role not in found:
                found[role] = titled(sheet, name) or _missing(sheet, name, role)
        taken = {columns[0] for columns in found.values() if len(columns) == 1}
        for role, names in self.columns.items():
            if role not in chosen and role not in found:
                for name in names:
                    if (columns := titled(sheet, name)) and (len(columns) > 1 or columns[0] not in taken):
                        found[role] = columns
                        break
        return found


def titled(sheet: Sheet, name: str) -> tuple[str, ...]:
    """The column with this title, or those that it joins. Empty if any is not there."""
    if name in sheet.header and sheet.titles.count(name) < 2:
        return (name,)
    columns = sheet.by_key.get(key(name), []) if key(name) else []
    if len(columns) > 1:
        raise InputError(
            f"{sheet.name} has {len(columns)} columns named {name!r}. Rename or remove all but one."
        )
    if columns or JOIN not in name:
        return tuple(columns)
    parts = [titled(sheet, part.strip()) for part in name.split(JOIN)]
    return tuple(part[0] for part in parts) if all(parts) else ()


def _missing(sheet: Sheet, name: str, role: str) -> tuple[str, ...]:
    name = next((part for part in name.split(JOIN) if not titled(sheet, part)), name)
    raise InputError(
        f"{sheet.name} has no column {name!r} for {flag(role)}.{suggestion(name, sheet.header)} "
        f"Its columns are {listing(sheet.header)}."
    )


def misspelling(sheet: Sheet, role: str) -> str | None:
    """A title that is nearly our name for a column."""
    near = [k for k in sheet.by_key if get_close_matches(k, [role], cutoff=0.8) and k != role]
    return sheet.by_key[near[0]][0] if near else None


def lacking(sheet: Sheet, role: str) -> InputError:
    """The error for a column that cannot be done without."""
    what = {"learner": "who answered", "correct": "whether an answer was right"}.get(role, f"the {role}")
    near = misspelling(sheet, role)
    advice = sheet.advice or f"Name {repr(near) + ' or another' if near else 'it'} with {flag(role)}."
    return InputError(
        f"{sheet.name} has no column {role!r} to say {what}. "
        f"Its columns are {listing(sheet.header, 12)}. {advice}"
    )

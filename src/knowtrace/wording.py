"""Pieces of messages. Imports nothing heavy."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt name, or nothing."""
    by_case = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(name.casefold(), by_case, 1)
    return f" Did you mean {by_case[close[0]]!r}?" if close else ""


def listing(names: Iterable[str], most: int = 20) -> str:
    """Names for a message, cut short if there are many."""
    shown = [repr(name[:60]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

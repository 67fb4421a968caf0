"""Refusing bad options, in the same words everywhere."""

from numbers import Integral, Real

from knowtrace.errors import InputError
from knowtrace.wording import listing, suggestion


def check_whole(name: str, value: object, least: int, most: int) -> None:
    """Refuse an option that is not a whole number in this range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")


def check_number(name: str, value: object, least: float, most: float) -> None:
    """Refuse an option that is not a number in this range."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an option that is not one of these."""
    if value not in choices:
        raise InputError(
            f"{name} cannot be {value!r}.{suggestion(str(value), choices)} Choose from {listing(choices)}."
        )


def check_mastery_rule(threshold: float, min_answers: int) -> None:
    """Refuse a rule for `mastered` that makes no sense."""
    check_number("threshold", threshold, 0, 1)
    check_whole("min_answers", min_answers, 0, 10**9)

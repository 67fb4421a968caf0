"""What BKT's parameters may be: the user's bounds and fixed values, within the safe defaults."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.cells import trimmed
from knowtrace.data.frames import cell_text
from knowtrace.data.labels import BLANK, positions
from knowtrace.errors import InputError
from knowtrace.kernels.ascent import PLATEAU_LIMIT, Problem
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, SLIP
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models.checks import check_choice, check_number
from knowtrace.wording import listing, suggestion

PARAMETER_NAMES = ("prior", "learn", "guess", "slip", "forget")

# A weak Beta prior, worth two observations of each parameter. It keeps one-sided data off 0 and 1.
_CENTRES = (0.4, 0.15, 0.25, 0.12, 0.05)
_WEIGHT = 2.0

Setting = Mapping[Any, Any]
"""A value for each of some parameters. An entry that is itself such a dict is for the skill that it names."""


def plateau(values: Floats) -> Floats:
    """Where the mastery of a learner who is always wrong settles, for parameters along the last axis."""
    learn, guess, slip = values[..., LEARN], values[..., GUESS], values[..., SLIP]
    gap = 1 - guess - slip
    return np.where(gap > 0, learn * (1 - guess) / np.maximum(gap, 1e-300), np.inf)


def by_skill(option: str, given: Setting | None) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """What an option says of all skills, and of each skill that it names."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{option} must be a dict by parameter name, or by skill, not {given!r}.")
    entries = (given or {}).items()
    shared = {name: value for name, value in entries if not isinstance(value, Mapping)}
    own = {skill_name(skill): dict(values) for skill, values in entries if isinstance(values, Mapping)}
    for name in itertools.chain(shared, *own.values()):
        check_choice(f"A parameter in {option}", name, PARAMETER_NAMES)
    return shared, own


def skill_name(value: object) -> str:
    """A skill in an option, spelt as a log's would be."""
    return trimmed(pl.Series([cell_text(value)], dtype=pl.String))[0] or ""


def places(option: str, names: Iterable[str], skills: pl.Series) -> Codes:
    """Where the skills that an option names are among a log's."""
    if not (names := list(names)):
        return np.empty(0, np.int32)
    found = positions(pl.Series(names, dtype=pl.String), skills)
    if (found == BLANK).any():
        name = names[int(np.argmax(found == BLANK))]
        raise InputError(
            f"{option} names the skill {name!r}, which the log does not have."
            f"{suggestion(name, skills.head(10_000))} Its skills are {listing(skills.to_list())}."
        )
    return found


def safe_upper(forgets: bool, of_classes: bool = False) -> Floats:
    """The highest values by default. A hard item may be missed by most of those who know its skill."""
    return np.array((0.94, 1.0, 1.0, 1.0 if of_classes else 0.5, 1.0 if forgets else 0.0))


def boxes(
    bounds: Setting | None, fixed: Setting | None, safe: Floats
) -> tuple[tuple[Floats, Floats], dict[str, tuple[Floats, Floats]]]:
    """The `box` of all skills, and of each that has options of its own, which come first."""
    (all_bounds, own_bounds), (all_fixed, own_fixed) = by_skill("bounds", bounds), by_skill("fixed", fixed)
    shared, own = box(all_bounds, all_fixed, safe), {}
    for skill in {**own_bounds, **own_fixed}:
        its_bounds, its_fixed = own_bounds.get(skill, {}), own_fixed.get(skill, {})
        try:
            own[skill] = box(
                {name: bound for name, bound in all_bounds.items() if name not in its_fixed} | its_bounds,
                {name: value for name, value in all_fixed.items() if name not in its_bounds} | its_fixed,
                safe,
            )
        except InputError as error:
            raise InputError(f"Skill {skill!r}: {error}") from None
    return shared, own


def box(bounds: Mapping[str, Any], fixed: Mapping[str, float], safe: Floats) -> tuple[Floats, Floats]:
    """Each parameter's lowest and highest value. A bound or fixed value takes a safe limit's place."""
    lower, upper = np.zeros(len(PARAMETER_NAMES)), safe.copy()
    if "forget" in bounds:
        upper[FORGET] = 1.0
    for index, name in enumerate(PARAMETER_NAMES):
        low, high = checked_range(name, bounds.get(name, (0.0, 1.0 if name in fixed else upper[index])))
        if name in fixed:
            check_number(f"Fixed {name}", fixed[name], low, high)
            low = high = fixed[name]
        lower[index], upper[index] = low, high
    if lower[GUESS] + lower[SLIP] >= 1:
        raise InputError(
            "guess + slip must be able to stay below 1, or right answers would count against mastery."
        )
    if lower[LEARN] + lower[FORGET] > 1:
        raise InputError(
            "learn + forget must be able to stay at most 1, or right answers would count against mastery."
        )
    return lower, upper


def problem_of(bounds: Setting | None, fixed: Setting | None, safe: Floats, skills: pl.Series) -> Problem:
    """What these options allow each skill."""
    shared, own = boxes(bounds, fixed, safe)
    lower, upper = (np.tile(limit, (len(skills), 1)) for limit in shared)
    for place, its_own in zip(places("bounds or fixed", own, skills), own.values(), strict=True):
        lower[place], upper[place] = its_own
    return problem_for(lower, upper, len(skills))


def problem_for(lower: Floats, upper: Floats, groups: int) -> Problem:
    """The default prior within these bounds, which are for all groups or have a row for each."""
    shape = (groups, len(PARAMETER_NAMES))
    lower, upper, centres = (
        np.broadcast_to(values, shape).copy() for values in (lower, upper, np.array(_CENTRES))
    )
    return Problem(lower, upper, centres, np.full(shape, _WEIGHT), plateau(lower) < PLATEAU_LIMIT - 1e-3)


def highest_plateau(problem: Problem, margin: float = 0.01) -> Floats:
    """For each group: short of the limit, by a `margin` of the way to the lowest that its bounds allow."""
    return np.where(problem.guarded, margin * plateau(problem.lower) + (1 - margin) * PLATEAU_LIMIT, np.inf)


def allowed(values: Floats, problem: Problem) -> Floats:
    """`values`, (groups, any, parameter), moved toward the lower bounds until well inside the limits."""
    lower, upper = problem.lower[:, None], problem.upper[:, None]
    values = np.clip(np.clip(values, 1e-6, 1 - 1e-6), lower, upper)
    roomy = highest_plateau(problem, 0.1)[:, None]
    most = (0.99 + 0.01 * (lower[..., LEARN] + lower[..., FORGET])).clip(max=1)
    while (outside := ~(plateau(values) < roomy) | (values[..., LEARN] + values[..., FORGET] > most)).any():
        values = np.where(outside[..., None], lower + 0.7 * (values - lower), values)
    return values


def checked_range(name: str, bound: Sequence[float]) -> tuple[float, float]:
    """The lowest and highest value that a user gave for a chance."""
    bound = bound.tolist() if isinstance(bound, np.ndarray) else bound
    if isinstance(bound, str) or not isinstance(bound, Sequence) or len(bound) != 2:
        raise InputError(f"The bounds of {name} must be a pair such as (0, 0.3), not {bound!r}.")
    check_number(f"The lower bound of {name}", bound[0], 0, 1)
    check_number(f"The upper bound of {name}", bound[1], bound[0], 1)
    return bound[0], bound[1]

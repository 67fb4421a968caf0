"""What BKT's parameters may be: the user's bounds and fixed values, within the safe defaults."""

from collections.abc import Mapping, Sequence

import numpy as np

from knowtrace.errors import InputError
from knowtrace.kernels.ascent import PLATEAU_LIMIT, Problem
from knowtrace.kernels.forest import FORGET, GUESS, LEARN, SLIP
from knowtrace.kernels.jit import Floats
from knowtrace.models.base import check_choice, check_number

PARAMETER_NAMES = ("prior", "learn", "guess", "slip", "forget")

_SAFE_UPPER = (0.94, 1.0, 1.0, 0.5, 0.0)
# A weak Beta prior, worth two observations of each parameter. It keeps one-sided data off 0 and 1.
_CENTRES = (0.4, 0.15, 0.25, 0.12, 0.05)
_WEIGHT = 2.0

Bounds = Mapping[str, Sequence[float]]
Fixed = Mapping[str, float]


def plateau(values: Floats) -> Floats:
    """Where the mastery of a learner who is always wrong settles, for parameters along the last axis."""
    learn, guess, slip = values[..., LEARN], values[..., GUESS], values[..., SLIP]
    gap = 1 - guess - slip
    return np.where(gap > 0, learn * (1 - guess) / np.maximum(gap, 1e-300), np.inf)


def box(bounds: Bounds | None, fixed: Fixed | None) -> tuple[Floats, Floats]:
    """Each parameter's lowest and highest value. A safe limit yields only if options leave it no room."""
    for option, given in (("bounds", bounds), ("fixed", fixed)):
        if not isinstance(given, Mapping | None):
            raise InputError(f"{option} must be a dict by parameter name, not {given!r}.")
        for name in given or ():
            check_choice(f"A parameter in {option}", name, PARAMETER_NAMES[:FORGET])
    lower, upper = np.zeros(len(PARAMETER_NAMES)), np.array(_SAFE_UPPER)
    for index, name in enumerate(PARAMETER_NAMES):
        low, high = _range(name, (bounds or {}).get(name, (0.0, 1.0)))
        if fixed and name in fixed:
            check_number(f"Fixed {name}", fixed[name], low, high)
            low = high = fixed[name]
        lower[index], upper[index] = low, high if low >= upper[index] and low > 0 else min(high, upper[index])
    if lower[GUESS] + lower[SLIP] >= 1:
        raise InputError(
            "guess + slip must be able to stay below 1, or right answers would count against mastery."
        )
    return lower, upper


def problem_for(lower: Floats, upper: Floats, groups: int) -> Problem:
    """The default prior within these bounds, which are for all groups or have a row for each."""
    shape = (groups, len(PARAMETER_NAMES))
    lower, upper, centres = (
        np.broadcast_to(values, shape).copy() for values in (lower, upper, np.array(_CENTRES))
    )
    return Problem(lower, upper, centres, np.full(shape, _WEIGHT), plateau(lower) < PLATEAU_LIMIT - 1e-3)


def allowed(values: Floats, problem: Problem) -> Floats:
    """`values`, (groups, any, parameter), moved toward the lower bounds until well inside the limits."""
    lower, upper = problem.lower[:, None], problem.upper[:, None]
    values = np.clip(np.clip(values, 1e-6, 1 - 1e-6), lower, upper)
    roomy = np.where(problem.guarded, (plateau(problem.lower) + 9 * PLATEAU_LIMIT) / 10, np.inf)[:, None]
    while (outside := ~(plateau(values) < roomy) | (values[..., LEARN] + values[..., FORGET] > 1)).any():
        values = np.where(outside[..., None], lower + 0.7 * (values - lower), values)
    return values


def _range(name: str, bound: Sequence[float]) -> tuple[float, float]:
    if isinstance(bound, str) or not isinstance(bound, Sequence) or len(bound) != 2:
        raise InputError(f"The bounds of {name} must be a pair such as (0, 0.3), not {bound!r}.")
    check_number(f"The lower bound of {name}", bound[0], 0, 1)
    check_number(f"The upper bound of {name}", bound[1], bound[0], 1)
    return bound[0], bound[1]

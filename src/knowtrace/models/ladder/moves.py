"""Which moves between levels are allowed, and between what bounds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knowtrace.errors import InputError
from knowtrace.kernels.jit import Flags, Floats
from knowtrace.models.classic.limits import checked_range

# No allowed move becomes impossible, since EM could never bring it back.
_LEAST = 1e-9
_LEAST_AT_FIRST = 1e-4


@dataclass(frozen=True, eq=False)
class Moves:
    """Each is (from level, to level)."""

    lower: Floats
    upper: Floats
    first: Floats
    """Where EM starts: within the bounds, and with the levels in order."""

    @staticmethod
    def of(levels: int, transitions: Any, bounds: Mapping[str, Sequence[float]] | None) -> "Moves":
        """From the options of `IRTBKT`."""
        allowed = _allowed(levels, (1,) if transitions is None else transitions)
        lower, upper = np.zeros((levels, levels)), allowed.astype(np.float64)
        if not isinstance(bounds, Mapping | None):
            raise InputError(f"bounds must be a dict such as {{'up': (0, 0.3)}}, not {bounds!r}.")
        for name, bound in (bounds or {}).items():
            named = _named(str(name), allowed)
            low, high = checked_range(name, bound)
            lower[named], upper[named] = np.maximum(lower[named], low), np.minimum(upper[named], high)
        first = _half_staying(upper > 0)
        if not (
            _in_order(first) and (lower <= first).all() and (first <= upper).all() and upper.any(axis=1).all()
        ):
            first = _nearest(first, lower, upper)
        return Moves(np.maximum(lower, np.minimum(_LEAST, first)), upper, first)


def _in_order(moves: Floats) -> bool:
    """Whether a higher level is never the less likely to end above any bar."""
    return bool((np.diff(np.cumsum(moves, axis=-1), axis=-2) <= 1e-12).all())


def _changes(levels: int) -> Any:
    """How many levels up each move goes."""
    return np.arange(levels) - np.arange(levels)[:, None]


def _allowed(levels: int, transitions: Any) -> Flags:
    try:
        given = np.asarray(transitions, np.float64)
    except (TypeError, ValueError):
        given = np.array(np.nan)
    if given.shape == (levels, levels) and np.isin(given, (0, 1)).all():
        if not given.any(axis=1).all():
            raise InputError(
                f"transitions allows no move from level {given.any(axis=1).argmin()}, nor staying."
            )
        return given > 0
    if given.ndim > 1 or not np.isin(given, _changes(levels)).all():
        raise InputError(
            f"transitions must list changes of level from {1 - levels} to {levels - 1}, such as (-1, 1), "
            f"or be a {levels} by {levels} table of 0 and 1, not {transitions!r}."
        )
    return np.isin(_changes(levels), np.append(given, 0))


def _named(name: str, allowed: Flags) -> Flags:
    """The moves that a key of `bounds` means."""
    changes, named = _changes(len(allowed)), np.zeros_like(allowed)
    if name == "stay":
        named = (changes == 0) & (allowed.sum(axis=1) > 1)[:, None]  # Where there is a choice.
    elif found := re.fullmatch(r"(up|down)(\d{0,2})", name):
        named = changes == int(found[2] or 1) * (1 if found[1] == "up" else -1)
    elif found := re.fullmatch(r"move_(\d{1,2})_(\d{1,2})", name):
        source, target = int(found[1]), int(found[2])
        named[source : source + 1, target : target + 1] = True
    else:
        raise InputError(
            f"A move in bounds cannot be {name!r}. Name it stay, up, down, up2 (two levels at once), "
            "or move_2_3 (from level 2 to level 3)."
        )
    if not (named & allowed).any():
        raise InputError(f"bounds names {name}, which is not among the moves that transitions allows.")
    return named & allowed


def _half_staying(allowed: Flags) -> Floats:
    """The published start, of half staying and half going up, spread over the allowed moves."""
    changes = _changes(len(allowed))
    distinct = np.unique(changes[allowed & (changes != 0)])
    moves = np.where(allowed & (changes != 0), 0.25 ** np.abs(changes), 0.0)
    moves /= 2 * (0.25 ** np.abs(distinct)).sum() or 1
    return moves + np.diag(1 - moves.sum(axis=1))  # type: ignore[no-any-return]


def _nearest(wanted: Floats, lower: Floats, upper: Floats) -> Floats:
    """The moves nearest to `wanted` that keep the rules, by a linear program in them and their distances."""
    from scipy import optimize, sparse

    levels = len(wanted)
    each, nothing = sparse.eye_array(levels**2), np.zeros(levels**2)
    sums = sparse.kron(np.eye(levels), np.ones((1, levels)))
    order = sparse.kron(np.diff(np.eye(levels), axis=0), np.tri(levels))
    least = np.maximum(lower, np.minimum(_LEAST_AT_FIRST, upper))
    found = optimize.linprog(
        np.append(nothing, nothing + 1),
        sparse.block_array([[each, -each], [-each, -each], [order, None]]),
        np.concatenate((wanted.ravel(), -wanted.ravel(), np.zeros(order.shape[0]))),
        sparse.hstack((sums, 0 * sums)),
        np.ones(levels),
        np.column_stack((np.append(least, nothing), np.append(upper, nothing + 1))),
    )
    if not found.success:
        raise InputError(
            "No moves fit these transitions and bounds. The chances from each level must be able to add up "
            "to 1, and a level must not overtake the one above it, or a right answer would count against "
            "mastery: a move of two levels needs the move of one, and up + down is at most 1."
        )
    return np.clip(found.x[: levels**2].reshape(levels, levels), least, upper)  # type: ignore[no-any-return]

"""Intervals for the estimates in a table, from their standard errors."""

from numbers import Real
from statistics import NormalDist

import polars as pl

from knowtrace.errors import InputError

ERROR = "_se"

_CHANCES = ("prior", "learn", "guess", "slip", "forget", "guessing")
_POSITIVE = ("discrimination",)


def with_intervals(table: pl.DataFrame, level: float) -> pl.DataFrame:
    """Each column `X` that has an `X_se` is followed by that, `X_low` and `X_high`."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"interval must be a share above 0 and below 1, such as 0.95, not {level!r}.")
    estimates = [name for name in table.columns if name + ERROR in table.columns]
    if not estimates and table.height:
        raise InputError(
            "This table has no standard errors to make intervals from. Parameters that were typed in have "
            "none, and a BKT with classes or learners has them only if fitted with --standard-errors "
            "(standard_errors=True in Python). IRT and IRT-BKT have them for items."
        )
    reach = NormalDist().inv_cdf((1 + level) / 2)
    columns = []
    for name in table.columns:
        if name.removesuffix(ERROR) not in estimates:
            columns.append(pl.col(name))
        elif name in estimates:
            ends = (_end(name, -reach).alias(f"{name}_low"), _end(name, reach).alias(f"{name}_high"))
            columns += [pl.col(name), pl.col(name + ERROR), *ends]
    return table.select(columns)


def _end(name: str, reach: float) -> pl.Expr:
    """Wald's, on a scale where the estimate has no bounds."""
    value, distance = pl.col(name), reach * pl.col(name + ERROR)
    if name in _CHANCES:
        value = value.clip(1e-12, 1 - 1e-12)
        return 1 / (1 + (1 - value) / value * (-distance / (value * (1 - value))).exp())
    return value * (distance / value).exp() if name in _POSITIVE else value + distance

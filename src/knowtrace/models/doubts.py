"""Why a skill's fitted parameters should not be taken at face value."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from knowtrace.data.findings import shortfalls
from knowtrace.kernels.forest import ANSWERS, REPEATERS, RIGHTS, SEQUENCES, TREND, TREND_VARIANCE
from knowtrace.kernels.jit import Flags, Floats

_STANDARD_ERRORS = 2.5


def doubts(tallies: Floats, of_the_fit: Mapping[str, Flags]) -> pl.Series:
    """Each skill's reasons, or null: those that its `forest.tally` gives, then the model's own."""
    counts = (tallies[:, count] for count in (ANSWERS, RIGHTS, SEQUENCES, REPEATERS))
    reasons = {
        **{f"{kind}: {cause}": skills for (kind, cause), skills in shortfalls(*counts).items()},
        "reversed: answers get worse with practice": tallies[:, TREND]
        < -_STANDARD_ERRORS * np.sqrt(tallies[:, TREND_VARIANCE]),
        **of_the_fit,
    }
    return joined(reasons)


def joined(reasons: Mapping[str, Flags]) -> pl.Series:
    """For each skill, the reasons that hold of it, or null."""
    patterns = np.column_stack(list(reasons.values())) @ (1 << np.arange(len(reasons)))
    texts = {
        pattern: "; ".join(reason for bit, reason in enumerate(reasons) if pattern >> bit & 1) or None
        for pattern in set(patterns.tolist())
    }
    return pl.Series("doubtful", [texts[pattern] for pattern in patterns.tolist()], pl.String)

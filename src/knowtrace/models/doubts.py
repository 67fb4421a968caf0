"""Why a skill's fitted parameters should not be taken at face value."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from knowtrace.data.findings import FEW_ANSWERS, FEW_LEARNERS
from knowtrace.kernels.forest import ANSWERS, REPEATERS, RIGHTS, SEQUENCES, TREND, TREND_VARIANCE
from knowtrace.kernels.jit import Flags, Floats

_STANDARD_ERRORS = 2.5


def doubts(tallies: Floats, of_the_fit: Mapping[str, Flags]) -> pl.Series:
    """Each skill's reasons, or null: those that its `forest.tally` gives, then the model's own."""
    answers, rights = tallies[:, ANSWERS], tallies[:, RIGHTS]
    reasons = {
        "uninformative: it has no answers": answers == 0,
        "uninformative: every answer is right": (answers > 0) & (rights == answers),
        "uninformative: every answer is wrong": (answers > 0) & (rights == 0),
        "learn is not identified: no learner has two answers": (answers > 0) & (tallies[:, REPEATERS] == 0),
        f"thin: fewer than {FEW_ANSWERS} answers": (answers > 0) & (answers < FEW_ANSWERS),
        f"thin: fewer than {FEW_LEARNERS} learners": (answers >= FEW_ANSWERS)
        & (tallies[:, SEQUENCES] < FEW_LEARNERS),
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

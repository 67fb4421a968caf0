"""Individual BKT: parameters for each (skill, learner), pulled toward the skill's."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from knowtrace import progress
from knowtrace.data.log import Log
from knowtrace.kernels.ascent import Problem
from knowtrace.kernels.forest import ANSWERS
from knowtrace.kernels.jit import Floats
from knowtrace.models.classic.classes import Tie
from knowtrace.models.classic.limits import PARAMETER_NAMES
from knowtrace.models.classic.parameters import BKTParameters, error_columns
from knowtrace.models.classic.solvers import Solution
from knowtrace.models.classic.two_state import Groups, Sequences
from knowtrace.models.fitted import Fit

FEWEST_ANSWERS = 3
"""A learner with fewer on a skill keeps the skill's parameters."""

# With none at all, most of a short history's values would lie at 0 or 1, which no step can reach.
_LEAST_SHRINKAGE = 0.01
_BLOCK = 1 << 16  # Some 1 kB is held for each sequence of a block.


def individualise(
    fit: Fit,
    log: Log,
    sequences: Sequences,
    problem: Problem,
    solve: Callable[[Groups, Problem, Floats], Solution],
    *,
    shrinkage: float,
    standard_errors: bool,
) -> Fit:
    """Extend the skills' `fit`. The skills of `sequences` are positions in it, and rows of `problem`."""
    parameters = fit.parameters
    assert isinstance(parameters, BKTParameters)
    parts, log_likelihood, converged, free = [], 0.0, fit.converged, 0
    for first in range(0, len(sequences.skills), _BLOCK):
        progress.report("Fitting learners", first, len(sequences.skills))
        block = slice(first, first + _BLOCK)
        skills, offsets = sequences.skills[block], sequences.offsets[first : first + _BLOCK + 1]
        groups = Groups.of(sequences.outcomes, offsets, np.arange(len(skills), dtype=np.int32), len(skills))
        answers, centres = groups.tallies[:, ANSWERS].astype(np.int64), parameters.values[skills]
        own = answers >= FEWEST_ANSWERS
        pairs = Problem(
            np.where(own[:, None], problem.lower[skills], centres),
            np.where(own[:, None], problem.upper[skills], centres),
            centres,
            np.full(centres.shape, max(float(shrinkage), _LEAST_SHRINKAGE)),
            problem.guarded[skills] & own,
        )
        with progress.watched_by(lambda *_: None):
            solution = solve(groups, pairs, centres[:, None])
        columns = [
            parameters.skills.gather(skills).alias("skill"),
            log.labels("learner").names.gather(sequences.learners[block]).alias("class"),
            *map(pl.Series, PARAMETER_NAMES, solution.values.T),
            *error_columns(solution.standard_errors(pairs) if standard_errors else None),
            pl.Series("answers", answers),
        ]
        parts.append(pl.DataFrame(columns).filter(own))
        log_likelihood += float(solution.log_likelihoods.sum())
        converged &= bool(solution.converged[own].all())
        free += int((pairs.lower < pairs.upper).sum())
    table = pl.concat(parts).sort("skill", "class")
    return replace(
        fit,
        parameters=replace(parameters, classes={Tie("per_learner", "learner"): table}),
        log_likelihood=log_likelihood,
        converged=converged,
        free_parameters=(fit.free_parameters or 0) + free,
    )

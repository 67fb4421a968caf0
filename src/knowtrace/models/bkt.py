"""Bayesian Knowledge Tracing (Corbett and Anderson 1995)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from knowtrace.data.log import Log
from knowtrace.kernels.ascent import PLATEAU_LIMIT
from knowtrace.kernels.forest import ANSWERS, GUESS, PRIOR, SEQUENCES, SLIP
from knowtrace.kernels.jit import Floats
from knowtrace.models import limits
from knowtrace.models.base import MASTERY_THRESHOLD, Model, check_choice, check_whole
from knowtrace.models.bkt_parameters import BKTParameters, pooled
from knowtrace.models.bkt_table import read_parameters
from knowtrace.models.doubts import doubts
from knowtrace.models.fitted import Fit, Parameters
from knowtrace.models.solvers import SOLVERS, Solution, solve
from knowtrace.models.steps import shards_of
from knowtrace.models.two_state import Likelihood, Sequences, Trees
from knowtrace.models.workers import Workers


@dataclass(kw_only=True, eq=False)
class BKT(Model):
    """Each skill is known or unknown, and has a `prior`, `learn`, `guess` and `slip`."""

    solver: str = "scoring"
    """"scoring" (Fisher scoring), "em" (Baum-Welch), "cg" (conjugate gradients) or "grid"."""
    bounds: limits.Bounds | None = None
    """The lowest and highest value of parameters, such as `{"guess": (0, 0.3)}`."""
    fixed: limits.Fixed | None = None
    """Parameters that are not to be fitted, such as `{"slip": 0.1}`."""
    max_iterations: int | None = None
    """When to give up on a skill. The default suits the solver."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("solver", self.solver, SOLVERS)
        limits.box(self.bounds, self.fixed)
        if self.max_iterations is not None:
            check_whole("max_iterations", self.max_iterations, 1, 10**6)

    @property
    def name(self) -> str:
        return "bkt"

    @classmethod
    def from_params(cls, table: Any) -> "BKT":
        """A model that needs no fit, from columns `skill`, `prior`, `learn`, `guess` and `slip`.

        `forget` is optional. The skill `*` covers all that have no row; without it, they get the average.
        """
        model = cls()
        model._parameters = read_parameters(table)
        model._gives_pandas = type(table).__module__.startswith("pandas")
        return model

    def _estimate(self, log: Log, workers: Workers) -> Fit:
        sequences = Sequences.of(shards_of(log), workers)
        skills = log.tags.names
        trees = Trees(sequences.outcomes, sequences.offsets, sequences.skills, len(skills), workers)
        return self.fit_likelihood(trees, skills, workers)

    def fit_likelihood(self, likelihood: Likelihood, skills: pl.Series, workers: Workers) -> Fit:
        """Fit the skills of a likelihood, wherever its data is."""
        problem = limits.problem_for(*limits.box(self.bounds, self.fixed), len(skills))
        solution = solve(likelihood, problem, workers, self.solver, self.max_iterations)
        answers = likelihood.tallies[:, ANSWERS]
        seen = answers > 0
        values = solution.values[seen]
        parameters = BKTParameters(
            skills.filter(seen),
            np.vstack((values, pooled(values, np.sqrt(answers[seen])))),
            _notes(solution, likelihood.tallies).filter(seen),
        )
        converged, iterations = bool(solution.converged[seen].all()), int(solution.iterations[seen].max())
        return Fit(
            parameters, float(solution.log_likelihoods[seen].sum()), int(answers.sum()), converged, iterations
        )

    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        return BKTParameters.from_tables(tables)


def _notes(solution: Solution, tallies: Floats) -> pl.DataFrame:
    values, plateau = solution.values, limits.plateau(solution.values)
    unsafe = (plateau >= MASTERY_THRESHOLD) | (values[:, PRIOR] >= MASTERY_THRESHOLD)
    of_the_fit = {
        "weak: answers barely tell known from unknown": values[:, GUESS] + values[:, SLIP] > 0.9,
        "weak: learners who know it are right only half the time": values[:, SLIP] >= 0.5,
        "at the safe limit: wrong answers hardly hold mastery down": ~unsafe
        & (plateau > PLATEAU_LIMIT - 0.05),
        "unsafe: the fixed values or bounds let wrong answers leave it mastered": unsafe,
        "the solver did not converge": ~solution.converged,
    }
    return pl.DataFrame(
        {
            "answers": tallies[:, ANSWERS].astype(np.int64),
            "learners": tallies[:, SEQUENCES].astype(np.int64),
            "log_likelihood": solution.log_likelihoods,
            "converged": solution.converged,
            "doubtful": doubts(tallies, of_the_fit),
        }
    )

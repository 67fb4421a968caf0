"""Bayesian Knowledge Tracing (Corbett and Anderson 1995), and its variants."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from knowtrace.data.log import Log, Table
from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError
from knowtrace.kernels.ascent import PLATEAU_LIMIT, Problem
from knowtrace.kernels.forest import ANSWERS, GUESS, PRIOR, SEQUENCES, SLIP
from knowtrace.kernels.jit import Floats
from knowtrace.models import bkt_options, limits
from knowtrace.models.base import MASTERY_THRESHOLD, Model, check_choice, check_number, check_whole
from knowtrace.models.bkt_classes import Tie
from knowtrace.models.bkt_individual import individualise
from knowtrace.models.bkt_parameters import BKTParameters, error_columns, pooled
from knowtrace.models.bkt_table import read_parameters
from knowtrace.models.doubts import doubts
from knowtrace.models.fitted import Fit, Parameters
from knowtrace.models.solvers import SOLVERS, Solution, solve
from knowtrace.models.steps import shards_of
from knowtrace.models.two_state import Likelihood, Sequences, Trees
from knowtrace.models.workers import Workers

# How many observations the skill's value is worth, unless `shrinkage` says.
SHRINKAGE = {
    "per_learner": 30.0,
    "guess_slip_by": 5.0,
    "learn_by": 10.0,
    "learn_by_pair": 10.0,
    "prior_by": 5.0,
    "learner_offsets": 5.0,
}
_FLAGS = ("forgets", "per_learner", "learner_offsets", "standard_errors")


@dataclass(kw_only=True, eq=False)
class BKT(Model):
    """Each skill is known or unknown, and has a `prior`, `learn`, `guess` and `slip`."""

    forgets: bool = False
    """Whether a known skill can be forgotten, at a rate `forget`."""
    guess_slip_by: str | None = None
    """A column whose values each get a guess and slip within a skill. With "item", this is KT-IDEM."""
    learn_by: str | None = None
    """A column whose values each get a learn (and forget) rate, for the step that follows them."""
    learn_by_pair: str | None = None
    """As `learn_by`, for each pair of a row's value and the learner's previous one on the skill."""
    prior_by: str | None = None
    """A column whose values each get a prior, or "first answer"."""
    learner_offsets: bool = False
    """Whether each learner shifts the logits of prior and learn, on every skill (Yudelson et al. 2013)."""
    per_learner: bool = False
    """Whether each learner gets all of a skill's parameters to themselves."""
    shrinkage: float | None = None
    """How many observations pull a class or a learner toward the skill. The default suits the variant."""
    skills: Sequence[str] | None = None
    """The skills to fit, by their exact names. By default, all."""
    solver: str = "scoring"
    """"scoring" (Fisher scoring), "em" (Baum-Welch), "cg" (conjugate gradients) or "grid"."""
    bounds: limits.Setting | None = None
    """Lowest and highest values: `{"guess": (0, 0.3)}`, or for a skill `{"area": {"guess": (0, 0.3)}}`."""
    fixed: limits.Setting | None = None
    """Parameters that are not to be fitted: `{"slip": 0.1}`, or for a skill `{"area": {"slip": 0.1}}`."""
    initial: limits.Setting | None = None
    """Where the solver starts, written as `fixed` is."""
    warm_start: "BKT | str | os.PathLike[str] | None" = None
    """A fitted model, or its file, from whose parameters the solver starts."""
    standard_errors: bool = False
    """Whether to work them out for classes and learners too. Plain skills always have theirs."""
    max_iterations: int | None = None
    """When to give up on a skill. The default suits the solver."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag in _FLAGS:
            if not isinstance(getattr(self, flag), bool):
                raise InputError(f"{flag} must be True or False, not {getattr(self, flag)!r}.")
        check_choice("solver", self.solver, SOLVERS)
        limits.boxes(self.bounds, self.fixed, self.forgets)
        bkt_options.check_initial(self.initial)
        if self.max_iterations is not None:
            check_whole("max_iterations", self.max_iterations, 1, 10**6)
        if self._ties() or self.learner_offsets:
            if self.per_learner:
                raise InputError(
                    "per_learner gives each learner every parameter, so it goes with neither classes nor "
                    "learner_offsets. Choose one."
                )
            if self.learn_by and self.learn_by_pair:
                raise InputError("learn_by and learn_by_pair both say what learn depends on. Choose one.")
        if self.shrinkage is not None:
            check_number("shrinkage", self.shrinkage, 0, 10**6)
            if not self.tied:
                raise InputError("shrinkage needs classes or learners to pull on, as with guess_slip_by.")
        if self.skills is not None:
            several = isinstance(self.skills, Iterable) and not isinstance(self.skills, str)
            self.skills = list(map(limits.skill_name, self.skills if several else [self.skills]))
            if not self.skills:
                raise InputError("skills is empty. Name some, or leave it out to fit them all.")
        if not isinstance(self.warm_start, BKT | str | os.PathLike | None):
            raise InputError(f"warm_start must be a fitted BKT or its file, not {self.warm_start!r}.")

    @property
    def name(self) -> str:
        return "bkt-individual" if self.per_learner else "bkt"

    @property
    def tied(self) -> bool:
        """Whether there are parameters for classes or learners, besides the skills'."""
        return self.per_learner or self.learner_offsets or bool(self._ties())

    @property
    def columns(self) -> tuple[str, ...]:
        return bkt_options.columns_read(self._ties())

    @classmethod
    def from_params(cls, table: Any) -> "BKT":
        """A model that needs no fit, from columns `skill`, `prior`, `learn`, `guess` and `slip`.

        `forget` is optional. The skill `*` covers all that have no row; without it, they get the average.
        """
        model = cls()
        model._parameters = read_parameters(table)
        model._gives_pandas = type(table).__module__.startswith("pandas")
        return model

    def fit(self, log: Source) -> Self:
        """Estimate the parameters from a log, and return this model."""
        if self.skills is None:
            return super().fit(log)
        read = read_log(log, keep=self.columns)
        limits.places("skills", self.skills, read.tags.names)
        for option in ("bounds", "fixed", "initial"):
            limits.places(option, limits.by_skill(option, getattr(self, option))[1], read.tags.names)
        return super().fit(bkt_options.with_only(read, pl.Series(self.skills)))

    def classes(self, *, interval: float | None = None) -> Table:
        """One row per skill and class, or learner, with the parameters that it has to itself."""
        return self._shown(self._own().class_table(), interval)

    def _estimate(self, log: Log, workers: Workers) -> Fit:
        ties = [bkt_options.in_log(tie, log) for tie in self._ties()]
        sequences = Sequences.of(shards_of(log), workers)
        skills = log.tags.names
        trees = Trees(sequences.outcomes, sequences.offsets, sequences.skills, len(skills), workers)
        fit = self.fit_likelihood(trees, skills, workers)
        if not self.tied:
            return fit
        del trees
        assert isinstance(fit.parameters, BKTParameters)
        seen = skills.is_in(fit.parameters.skills.implode()).to_numpy()
        problem = Problem(*(limit[seen] for limit in self._problem(skills)))
        if not seen.all():
            log = bkt_options.with_only(log, fit.parameters.skills)
            sequences = Sequences.of(shards_of(log), workers)
        shrinkage = SHRINKAGE if self.shrinkage is None else dict.fromkeys(SHRINKAGE, float(self.shrinkage))
        if self.per_learner:
            return individualise(
                fit,
                log,
                sequences,
                problem,
                lambda pairs, within, starts: self._solve(pairs, within, workers, starts),
                workers,
                shrinkage=shrinkage["per_learner"],
                standard_errors=self.standard_errors,
            )
        from knowtrace.models.bkt_tied import Variant, fit_tied

        variant = Variant(ties, self.learner_offsets, shrinkage, self.standard_errors, self.max_iterations)
        return fit_tied(fit, log, problem, variant, self._warm(), workers)

    def fit_likelihood(self, likelihood: Likelihood, skills: pl.Series, workers: Workers) -> Fit:
        """Fit the skills of a likelihood, wherever its data is."""
        problem = self._problem(skills)
        starts = bkt_options.starts(self._for_chosen("initial"), self._warm(), skills)
        solution = self._solve(likelihood, problem, workers, starts)
        answers = likelihood.tallies[:, ANSWERS]
        seen = answers > 0
        if self.skills is not None:
            seen &= skills.is_in(self.skills).to_numpy()
        values = solution.values[seen]
        parameters = BKTParameters(
            skills.filter(seen),
            np.vstack((values, pooled(values, np.sqrt(answers[seen])))),
            _notes(solution, problem, likelihood.tallies).filter(seen),
        )
        return Fit(
            parameters,
            float(solution.log_likelihoods[seen].sum()),
            int(answers[seen].sum()),
            bool(solution.converged[seen].all()),
            int(solution.iterations[seen].max()),
            free_parameters=int((problem.lower < problem.upper)[seen].sum()),
        )

    def _solve(
        self, likelihood: Likelihood, problem: Problem, workers: Workers, starts: Floats | None
    ) -> Solution:
        return solve(likelihood, problem, workers, self.solver, self.max_iterations, starts)

    def _ties(self) -> list[Tie]:
        given = {option: getattr(self, option) for option in bkt_options.BY_COLUMN}
        return [bkt_options.tie(option, column) for option, column in given.items() if column is not None]

    def _problem(self, skills: pl.Series) -> Problem:
        return limits.problem_of(self._for_chosen("bounds"), self._for_chosen("fixed"), self.forgets, skills)

    def _for_chosen(self, option: str) -> limits.Setting:
        """An option, without what it says of skills that are not to be fitted."""
        shared, own = limits.by_skill(option, getattr(self, option))
        return shared | {name: own[name] for name in own if self.skills is None or name in self.skills}

    def _own(self) -> BKTParameters:
        assert isinstance(self.parameters, BKTParameters)
        return self.parameters

    def _warm(self) -> BKTParameters | None:
        from knowtrace.models.registry import load

        if self.warm_start is None:
            return None
        model = self.warm_start if isinstance(self.warm_start, BKT) else load(self.warm_start)
        if not isinstance(model, BKT):
            raise InputError(f"warm_start needs a BKT model, but {self.warm_start} holds {model.name}.")
        return model._own()

    def _stored_options(self) -> dict[str, Any]:
        """Where a fit started from is no part of the model that it made."""
        options = super()._stored_options()
        return {name: bkt_options.as_json(value) for name, value in options.items() if name != "warm_start"}

    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        return BKTParameters.from_tables(tables)


def _notes(solution: Solution, problem: Problem, tallies: Floats) -> pl.DataFrame:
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
        [
            *error_columns(solution.standard_errors(problem)),
            pl.Series("answers", tallies[:, ANSWERS].astype(np.int64)),
            pl.Series("learners", tallies[:, SEQUENCES].astype(np.int64)),
            pl.Series("log_likelihood", solution.log_likelihoods),
            pl.Series("converged", solution.converged),
            doubts(tallies, of_the_fit),
        ]
    )

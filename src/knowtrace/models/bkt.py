"""Bayesian Knowledge Tracing (Corbett and Anderson 1995), and its variants."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from knowtrace.data.frames import is_pandas
from knowtrace.data.log import Log, Table
from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError, ReadingNote
from knowtrace.kernels.ascent import Problem
from knowtrace.kernels.forest import ANSWERS, SLIP
from knowtrace.models.base import Model
from knowtrace.models.checks import check_choice, check_number, check_whole
from knowtrace.models.classic import limits
from knowtrace.models.classic import options as bkt_options
from knowtrace.models.classic.classes import Tie
from knowtrace.models.classic.individual import individualise
from knowtrace.models.classic.parameters import BKTParameters, skills_fitted
from knowtrace.models.classic.solvers import SOLVERS, solve
from knowtrace.models.classic.table import read_parameters
from knowtrace.models.classic.two_state import Groups, Likelihood, Sequences
from knowtrace.models.fitted import Fit, Parameters
from knowtrace.models.steps import shards_of
from knowtrace.models.workers import Workers
from knowtrace.wording import counted, listing

# How many observations the skill's value is worth, unless `shrinkage` says.
SHRINKAGE = {
    "per_learner": 30.0,
    "guess_slip_by": 10.0,
    "learn_by": 10.0,
    "learn_by_pair": 10.0,
    "prior_by": 2.0,
    "learner_offsets": 5.0,
}
# A plain fit that only starts off the fit of classes needs to pick its hill, and not to reach the top.
_ROUGH_FIT = 6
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
        limits.boxes(self.bounds, self.fixed, limits.safe_upper(self.forgets))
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
    def from_params(cls, table: Any, **classes_by: str) -> "BKT":
        """A model that needs no fit, from columns `skill`, `prior`, `learn`, `guess` and `slip`.

        `forget` is optional. The skill `*` covers all that have no row; without it, they get the average.
        A row with an `item`, or with `by` and `class` as `classes` gives them, is for that class alone.

        The table may also be pyBKT's `params()`. If that has classes, name their column with
        `guess_slip_by`, `learn_by`, `learn_by_pair` or `prior_by`.
        """
        for option in classes_by:
            check_choice("An option of from_params", option, bkt_options.BY_COLUMN)
        options: dict[str, Any] = classes_by
        parameters = read_parameters(table, cls(**options)._ties())
        options = {tie.option: tie.column for tie in parameters.classes}
        model = cls(forgets=parameters.forgets, **options)
        model._parameters = parameters
        model._gives_pandas = is_pandas(table)
        if unsafe := parameters.skills.filter(parameters.notes["doubtful"].is_not_null()).to_list():
            warnings.warn(
                f"These parameters are unsafe for {counted(len(unsafe), 'skill')} ({listing(unsafe, 5)}), "
                "and are used as they are. The doubtful column of params says why.",
                ReadingNote,
                stacklevel=2,
            )
        return model

    def fit(self, log: Source) -> Self:
        """Estimate the parameters from a log, and return this model."""
        if self.skills is None:
            return super().fit(log)
        read = read_log(log, keep=self.columns)
        self.check_skills(read.tags.names)
        return super().fit(bkt_options.with_only(read, pl.Series(self.skills)))

    def check_skills(self, skills: pl.Series) -> None:
        """Refuse an option that names a skill which is not among a log's."""
        limits.places("skills", self.skills or [], skills)
        for option in ("bounds", "fixed", "initial"):
            limits.places(option, limits.by_skill(option, getattr(self, option))[1], skills)

    def classes(self, *, interval: float | None = None) -> Table:
        """One row per skill and class, or learner, with the parameters that it has to itself."""
        return self._shown(self._own().class_table(), interval)

    def _estimate(self, log: Log, workers: Workers) -> Fit:
        ties = [bkt_options.in_log(tie, log) for tie in self._ties()]
        sequences = Sequences.of(shards_of(log), workers)
        skills = log.tags.names
        groups = Groups.of(sequences.outcomes, sequences.offsets, sequences.skills, len(skills))
        fit = self.fit_likelihood(groups, skills, workers)
        if not self.tied:
            return fit
        tallies = groups.tallies
        del groups
        assert isinstance(fit.parameters, BKTParameters)
        seen = skills.is_in(fit.parameters.skills.implode()).to_numpy()
        problem = self._problem(skills).part(seen)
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
                lambda pairs, within, starts: solve(
                    pairs, within, workers, self.solver, self.max_iterations, starts
                ),
                shrinkage=shrinkage["per_learner"],
                standard_errors=self.standard_errors,
            )
        from knowtrace.models.classic.tied import fit_tied
        from knowtrace.models.classic.tying import Layout, Variant

        slips = self._problem(skills, of_classes=True).upper[seen, SLIP]
        variant = Variant(ties, self.learner_offsets, shrinkage, slips)
        return fit_tied(
            Layout(log, variant, problem, fit.parameters.values[:-1], workers),
            tallies[seen],
            self._warm(),
            workers,
            max_iterations=self.max_iterations,
            standard_errors=self.standard_errors,
        )

    def fit_likelihood(self, likelihood: Groups | Likelihood, skills: pl.Series, workers: Workers) -> Fit:
        """Fit the skills of a likelihood, wherever its data is."""
        problem = self._problem(skills)
        starts = bkt_options.starts(self._for_chosen("initial"), self._warm(), skills)
        rough = self.tied and not self.per_learner and self.solver == "scoring"
        limit = min(self.max_iterations or _ROUGH_FIT, _ROUGH_FIT) if rough else self.max_iterations
        solution = solve(likelihood, problem, workers, self.solver, limit, starts)
        answers = likelihood.tallies[:, ANSWERS]
        seen = answers > 0
        if self.skills is not None:
            seen &= skills.is_in(self.skills).to_numpy()
        parameters = skills_fitted(
            skills.filter(seen),
            solution.values[seen],
            solution.standard_errors(problem)[seen],
            solution.log_likelihoods[seen],
            solution.converged[seen],
            likelihood.tallies[seen],
        )
        return Fit(
            parameters,
            float(solution.log_likelihoods[seen].sum()),
            int(answers[seen].sum()),
            bool(solution.converged[seen].all()),
            int(solution.iterations[seen].max()),
            free_parameters=int((problem.lower < problem.upper)[seen].sum()),
        )

    def _ties(self) -> list[Tie]:
        given = {option: getattr(self, option) for option in bkt_options.BY_COLUMN}
        return [bkt_options.tie(option, column) for option, column in given.items() if column is not None]

    def _problem(self, skills: pl.Series, of_classes: bool = False) -> Problem:
        bounds, fixed = self._for_chosen("bounds"), self._for_chosen("fixed")
        return limits.problem_of(bounds, fixed, limits.safe_upper(self.forgets, of_classes), skills)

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
        return {name: value for name, value in options.items() if name != "warm_start"}

    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        return BKTParameters.from_tables(tables)

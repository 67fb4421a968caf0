"""What a fit leaves: parameters that can say what the chain's probabilities are, and a summary."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels.across import Turns
from knowtrace.kernels.chain import Bars, Chain
from knowtrace.kernels.jit import Flags, Floats
from knowtrace.models.steps import Shard, Steps
from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG
from knowtrace.wording import counted


@dataclass(frozen=True, eq=False)
class Plan:
    """A shard's steps, with the probabilities that a model gives them."""

    steps: Steps
    chain: Chain
    bars: Bars
    fallback: Flags
    """Which steps are predicted from a pooled estimate, for want of their own."""
    standing: dict[str, Floats] = field(default_factory=dict)
    """Further columns for `mastery`, with a value per sequence."""
    abilities: Floats | None = None
    """(sequences, level), where levels are only quadrature nodes. Tables then give `ability`, not `level`."""
    turns: Turns | None = None
    """The order of the steps, if the chain is one per learner: see `Parameters.across_skills`."""


Planner = Callable[[Shard, bool], Plan]
"""Plans a shard, with or without a closing question on each sequence. Threads call it together."""


class Parameters(ABC):
    """A fitted model's numbers. They never change, and hold no learner's state."""

    reads_answers = False
    """Whether a step's probabilities depend on earlier answers, other than through the level."""
    across_skills = False
    """Whether a learner has one level for all skills, which then never moves.

    An answer with several skills counts once, and a skill's mastery stays as it stood at its last answer.
    """

    @abstractmethod
    def planner(self, log: Log) -> Planner:
        """Match the log's ids with the fitted ones."""

    @abstractmethod
    def skill_table(self) -> pl.DataFrame:
        """One row per skill."""

    def item_table(self) -> pl.DataFrame:
        """One row per item, of which a model that ignores items has none."""
        numbers = {"difficulty": pl.Float64, "discrimination": pl.Float64}
        return pl.DataFrame(schema={"item": pl.String, **numbers, "answers": pl.Int64})

    def matched(self, log: Log) -> Log:
        """The log, with its items named as the model knows them."""
        return log.with_items_as_in(self.item_table()["item"])

    @abstractmethod
    def tables(self) -> dict[str, pl.DataFrame]:
        """Everything, for the model file."""


@dataclass(frozen=True)
class Census:
    """How many rows of each kind a log has."""

    rights: int
    wrongs: int
    study_events: int
    questions: int
    without_skill: int
    learners: int
    left_out: dict[str, int]

    @staticmethod
    def of(log: Log) -> "Census":
        blank = log.tags.sets.codes == BLANK
        without_skill = int(np.count_nonzero(blank))
        outcomes = log.outcomes[~blank] if without_skill else log.outcomes
        rights, wrongs, studies, questions = (
            int(np.count_nonzero(outcomes == outcome)) for outcome in (RIGHT, WRONG, STUDY, QUESTION)
        )
        learners = len(log.labels("learner").names)
        return Census(rights, wrongs, studies, questions, without_skill, learners, log.reading.left_out)


@dataclass(frozen=True)
class Fit:
    """A solver's result."""

    parameters: Parameters
    log_likelihood: float
    observations: int
    """How many terms the likelihood has. An answer counts once for each chain that sees it."""
    converged: bool
    iterations: int
    free_parameters: int | None = None
    """How many numbers were fitted, if the model can say."""


@dataclass(frozen=True)
class FitSummary:
    """How a fit went. Its figures are for the training rows."""

    answers: int
    learners: int
    skills: int
    left_out: dict[str, int]
    """Rows that the fit did not use, by reason."""
    log_likelihood: float
    log_loss: float
    baseline_log_loss: float
    """The log loss of always predicting the average."""
    converged: bool
    iterations: int
    study_events: int = 0
    doubtful: dict[str, str] = field(default_factory=dict)
    """Why, for each skill whose parameters should not be taken at face value."""
    free_parameters: int | None = None
    """How many numbers were fitted, each counted whole however hard it was shrunk."""

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion: lower is better."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion, with the answers as the sample."""
        return self._criterion(math.log(self.answers))

    def sentences(self, model: str) -> list[str]:
        """What was fitted, and how well."""
        return [
            f"Fitted {model} to {counted(self.answers, 'answer')} from {counted(self.learners, 'learner')} "
            f"on {counted(self.skills, 'skill')}.",
            f"Log loss on these answers: {self.log_loss:.4f}, against {self.baseline_log_loss:.4f} "
            "for a constant rate (lower is better).",
            f"{'Converged in' if self.converged else 'Not converged after'} "
            f"{counted(self.iterations, 'iteration')}.",
        ]

    def _criterion(self, cost: float) -> float | None:
        return None if self.free_parameters is None else cost * self.free_parameters - 2 * self.log_likelihood

    @staticmethod
    def of(fit: Fit, census: Census) -> "FitSummary":
        answers = census.rights + census.wrongs
        skills = fit.parameters.skill_table()
        unused = {"no skill": census.without_skill, "no answer": census.questions}
        doubts = zip(skills["skill"].to_list(), skills["doubtful"].to_list(), strict=True)
        return FitSummary(
            answers=answers,
            learners=census.learners,
            skills=skills.height,
            left_out={reason: rows for reason, rows in {**census.left_out, **unused}.items() if rows},
            log_likelihood=fit.log_likelihood,
            log_loss=-fit.log_likelihood / fit.observations,
            baseline_log_loss=sum(n * math.log(answers / n) for n in (census.rights, census.wrongs) if n)
            / answers,
            converged=fit.converged,
            iterations=fit.iterations,
            study_events=census.study_events,
            doubtful={skill: why for skill, why in doubts if why},
            free_parameters=fit.free_parameters,
        )

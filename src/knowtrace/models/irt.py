"""Item response theory: abilities that do not change."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError
from knowtrace.models import tracing
from knowtrace.models.checks import check_choice, check_number
from knowtrace.models.evidence import Evidence
from knowtrace.models.fitted import Fit, Parameters
from knowtrace.models.item_model import ItemModel
from knowtrace.models.static.parameters import StaticParameters
from knowtrace.models.workers import Workers
from knowtrace.outcomes import RIGHT, WRONG

CURVES = ("1pl", "2pl", "3pl")


@dataclass(kw_only=True, eq=False)
class IRT(ItemModel):
    """P(right) = guessing + (1 - guessing) sigmoid(discrimination (ability - difficulty))."""

    difficulty: str = "marginal"
    """"marginal": fit the items by marginal maximum likelihood, with one ability per learner.
    "laplace": take them from smoothed rates, with one ability per learner and skill, as published."""
    curve: str | None = None
    """"1pl", "2pl" (the default), which frees discrimination, or "3pl", which also frees guessing."""
    item_prior: float | None = 1.0
    """How far items are expected to differ from their skill, in logits. None turns all priors off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("difficulty", self.difficulty, ("marginal", "laplace"))
        if self.curve is not None:
            self.curve = str(self.curve).lower()
            check_choice("curve", self.curve, CURVES)
        if self.difficulty == "laplace":
            self._refuse_options(
                ("item_prior",) if self.curve == "1pl" else ("curve", "item_prior"), "marginal"
            )
            self._check_scale()
        else:
            self._refuse_options(("levels", "delta", "item_table"), "laplace")
            if self.item_prior is not None:
                check_number("item_prior", self.item_prior, 0.01, 100)

    @property
    def name(self) -> str:
        return "irt-laplace" if self.difficulty == "laplace" else "irt"

    def log_likelihood(self, log: "Source | None" = None) -> float:
        """The marginal log-likelihood of a log, by default the fitted one. It leaves out the priors."""
        parameters = self.parameters
        if log is None:
            if self.summary is None:
                raise InputError("This model has no record of its fit. Give log_likelihood a log.")
            return self.summary.log_likelihood
        read = read_log(log, keep=self.columns)
        with Workers(self.threads) as workers:
            p_correct = np.asarray(tracing.predict(parameters, read, workers)["p_correct"])
        outcomes = np.where(read.tags.sets.codes == BLANK, BLANK, read.outcomes)
        return float(
            np.log(p_correct[outcomes == RIGHT]).sum() + np.log1p(-p_correct[outcomes == WRONG]).sum()
        )

    def _estimate(self, log: Log, workers: Workers) -> Fit:
        # Only a fit needs scipy, which is slow to import.
        from knowtrace.models.static.abilities import fit_abilities
        from knowtrace.models.static.items import fit_items

        evidence = Evidence.of(log, workers)
        if self.difficulty == "laplace":
            return fit_abilities(evidence, self._scale().bank(evidence), self.max_iterations, workers)
        return fit_items(evidence, self.curve or "2pl", self.item_prior, self.max_iterations, workers)

    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        return StaticParameters.from_tables(tables, across_skills=self.difficulty == "marginal")

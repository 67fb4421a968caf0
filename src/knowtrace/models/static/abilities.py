"""Fitting the published IRT baseline: the items are given, and each skill's abilities are normal."""

import numpy as np
from scipy import sparse, special

from knowtrace.kernels.forest import ANSWERS, RIGHTS, SEQUENCES
from knowtrace.kernels.jit import Codes, Floats, Offsets
from knowtrace.models.evidence import Evidence
from knowtrace.models.fitted import Fit
from knowtrace.models.item_bank import ItemBank
from knowtrace.models.static.likelihood import MarginalLikelihood, Tying, maximise
from knowtrace.models.static.parameters import StaticParameters
from knowtrace.models.workers import Workers
from knowtrace.outcomes import STUDY

# How far a skill's mean, and the log of its standard deviation, are expected to lie from all skills'.
_MEAN_SPREAD, _LOG_SD_SPREAD = 1.0, 0.5


def fit_abilities(evidence: Evidence, bank: ItemBank, max_iterations: int | None, workers: Workers) -> Fit:
    """With ability = mean + sd z, an answer's logit is a sd z + a (mean - b): a curve per item and skill."""
    steps, count = evidence.steps, len(evidence.skills)
    kept = steps.outcomes != STUDY
    keys, curves = _pairs(evidence, bank, workers)
    difficulty, discrimination, guessing = bank.curves[keys // count].T
    offsets = steps.offsets - np.searchsorted(np.flatnonzero(~kept), steps.offsets)
    likelihood = MarginalLikelihood(offsets, steps.outcomes[kept], curves, workers)

    answers, rights, learners = evidence.tallies[:, [ANSWERS, RIGHTS, SEQUENCES]].T
    known = learners * answers / (answers + 6 * learners)  # Learners, each as far as their answers tell.
    centre = bank.stand_ins[-1, 0]
    first = bank.stand_ins[:-1, 0] + special.logit((rights + 1) / (answers + 2)) - centre
    skills = keys % count
    tyings = [
        _by_skill(np.log(discrimination), np.ones(len(keys)), skills, np.zeros(count), known, _LOG_SD_SPREAD),
        _by_skill(discrimination * (centre - difficulty), discrimination, skills, first, known, _MEAN_SPREAD),
        Tying.fixed(special.logit(guessing)),
    ]
    found = maximise(likelihood, tyings, max_iterations)
    doubtful = {"the solver did not converge": np.full(count, not found.converged)}
    parameters = StaticParameters.of(evidence, bank, centre + found.x[1], np.exp(found.x[0]), doubtful, False)
    return Fit(
        parameters, found.log_likelihood, likelihood.answers, found.converged, found.iterations, 2 * count
    )


def _pairs(evidence: Evidence, bank: ItemBank, workers: Workers) -> tuple[Offsets, Codes]:
    """The sorted keys of the items and skills that come together, and which of them each answer has."""
    steps, skills, count = evidence.steps, evidence.skill_of_step, len(evidence.skills)

    def of_part(part: slice) -> tuple[Offsets, Codes]:
        rows = bank.rows_of_steps(evidence, part)
        keys = (rows.astype(np.int64) * count + skills[part])[steps.outcomes[part] != STUDY]
        distinct, codes = np.unique(keys, return_inverse=True)
        return distinct, codes.astype(np.int32)

    parts = workers.in_slices(of_part, len(skills))
    keys = np.sort(np.concatenate([distinct for distinct, _ in parts]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    curves = workers.map(lambda part: keys.searchsorted(part[0]).astype(np.int32)[part[1]], parts)
    return keys, np.concatenate(curves)


def _by_skill(
    offset: Floats, factors: Floats, skills: Offsets, first: Floats, known: Floats, spread: float
) -> Tying:
    """A value for each skill, then the one that they are drawn around, itself drawn around 0."""
    count = len(first)
    design = sparse.csr_array((factors, (np.arange(len(skills)), skills)), (len(skills), count + 1))
    prior = sparse.block_array([[sparse.eye_array(count), -np.ones((count, 1))], [None, np.array([[0.5]])]])
    return Tying(offset, design, prior / spread, np.append(first, first.mean()), np.append(known, 0))

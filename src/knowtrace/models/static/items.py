"""Fitting IRT's items by marginal maximum likelihood, with one ability per learner."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from knowtrace.data.labels import BLANK, positions
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.kernels.marginal import GUESSING, INTERCEPT, SLOPE
from knowtrace.models.evidence import Evidence
from knowtrace.models.fitted import Fit
from knowtrace.models.item_bank import ItemBank
from knowtrace.models.lbfgs import OVERLAP
from knowtrace.models.static.likelihood import MarginalLikelihood, Maximum, Tying, curves_of, maximise
from knowtrace.models.static.parameters import StaticParameters
from knowtrace.models.steps import sorted_by_code
from knowtrace.models.workers import Workers
from knowtrace.outcomes import RIGHT


class _Prior(NamedTuple):
    """Standard deviations: an item's around its skill, a skill's around all, and theirs around `centre`."""

    item: float
    skill: float
    overall: float
    centre: float


_LOG_SLOPE = _Prior(0.3, 0.3, 0.5, 0.0)
_INTERCEPT = _Prior(1.0, 1.0, 2.0, 0.0)
_GUESSING_LOGIT = _Prior(0.5, 0.5, 0.5, float(special.logit(0.15)))
_PRIORS = (_LOG_SLOPE, _INTERCEPT, _GUESSING_LOGIT)


@dataclass(frozen=True, eq=False)
class _Curves:
    """A curve for each item, then one for each set of skills that has answers without an item."""

    items: int
    skills: Any
    """(curves, skills): an item's main skill, or an equal share of each in a set."""
    answers: Floats
    rights: Floats


def fit_items(
    evidence: Evidence, curve: str, item_prior: float | None, max_iterations: int | None, workers: Workers
) -> Fit:
    """The logit is slope z + intercept, with z standard normal. 1PL's one slope is abilities' spread."""
    log, count = evidence.log, len(evidence.skills)
    rows = np.flatnonzero(evidence.answered)
    learners = log.labels("learner")
    order, offsets = sorted_by_code(learners.codes[rows], len(learners.names))
    curve_of, curves = _curves(evidence, rows[order])
    likelihood = MarginalLikelihood(offsets, log.outcomes[rows[order]], curve_of, workers)

    found, stand_ins = _search(likelihood, curves, curve, item_prior, max_iterations)
    if (
        item_prior is None
    ):  # Nothing then ties a skill's values to its items', or the last ones to the skills'.
        stand_ins[:, -1] = np.median(stand_ins[:, :-1], axis=1)
        fitted = np.append(curves.skills[curves.items :].sum(axis=0) > 0, False)
        for part, of_curves in zip(stand_ins, found.values, strict=True):
            part[~fitted] = evidence.skill_medians(of_curves[: curves.items], part)[~fitted]
    slopes, intercepts, guessing = curves_of(np.hstack((found.values[:, : curves.items], stand_ins))).T
    spread = float(slopes[0]) if curve == "1pl" else 1.0
    table = np.column_stack((-intercepts * spread / slopes, slopes / spread, guessing))
    errors = _standard_errors(likelihood, found.values, curves.items, curve, item_prior)
    bank = ItemBank.of(evidence, table[: curves.items], table[curves.items :], errors)
    doubtful = {"the solver did not converge": np.full(count, not found.converged)}
    parameters = StaticParameters.of(
        evidence, bank, np.zeros(count + 1), np.full(count + 1, spread), doubtful, True
    )
    free = len(curves.answers) * int(curve[0]) + (curve == "1pl")
    return Fit(parameters, found.log_likelihood, likelihood.answers, found.converged, found.iterations, free)


def _search(
    likelihood: MarginalLikelihood,
    curves: _Curves,
    curve: str,
    scale: float | None,
    max_iterations: int | None,
) -> tuple[Maximum, Floats]:
    """The maximum, and the (3, skills + 1) values that each skill's items, and all skills, are drawn around.

    Under priors, those centres are fitted first, while a skill's items share a slope and guessing, and are
    then held. Otherwise a log with far more items than learners would shift and stretch all abilities, so
    that slopes could do the intercepts' work at a lower price.
    """
    (count, skills), parts = curves.skills.shape, int(curve[0])
    rates = (curves.rights + 0.5) / (curves.answers + 1)
    known = curves.answers * rates * (1 - rates)
    information = (0.6 * known, known, 0.03 * curves.answers)
    rough = (np.zeros(count), special.logit(rates), np.full(count, _GUESSING_LOGIT.centre))
    fitted = ((INTERCEPT,), (SLOPE, INTERCEPT), (SLOPE, INTERCEPT, GUESSING))[parts - 1]
    # Knowing more of each learner says ever less about the spread of all.
    spread = _shared(count, min(known.sum(), 2.0 * likelihood.sequences), _LOG_SLOPE, scale)
    tyings = [spread, spread, Tying.fixed(np.full(count, -np.inf))]
    for part in fitted:
        items = curves.items if part == INTERCEPT or scale is None else 0
        tyings[part] = _nested(curves.skills, items, rough[part], information[part], _PRIORS[part], scale)
    found = maximise(likelihood, tyings, max_iterations)
    centres = np.array(
        [
            tyings[part].offset[0]
            + (x[-skills - 2 : -1] + x[-1] if part in fitted else np.full(skills + 1, x.sum()))
            for part, x in enumerate(found.x)
        ]
    )
    if scale is None or parts == 1 or curves.items == 0:
        return found, centres
    for part in range(parts):
        held, items = curves.skills @ centres[part, :-1], curves.items
        prior = sparse.eye_array(items) / (scale * _PRIORS[part].item)
        first = (found.values[part] - held)[:items]
        tyings[part] = Tying(held, sparse.eye_array(count, items), prior, first, information[part][:items])
    freed = maximise(likelihood, tyings, max_iterations)
    iterations = found.iterations + freed.iterations
    return freed._replace(converged=found.converged and freed.converged, iterations=iterations), centres


def _standard_errors(
    likelihood: MarginalLikelihood, values: Floats, items: int, curve: str, scale: float | None
) -> dict[str, Floats]:
    """From each item's own information and prior, plus what all items share: the learners are only a sample,
    so the scale's origin and unit are uncertain too.
    """
    precisions = [1e-12 if scale is None else (scale * prior.item) ** -2 for prior in _PRIORS]
    information = likelihood.information(values)[:items] + np.diag(precisions)
    slopes, intercepts, _ = curves_of(values)[:items].T
    origin = likelihood.reliability / likelihood.sequences
    if curve == "1pl":
        return {"difficulty": np.sqrt(1 / information[:, INTERCEPT, INTERCEPT] + origin * slopes**2)}
    parts = int(curve[0])
    # An item with fewer answers than values would be singular without a prior.
    covariance = np.linalg.inv(information[:, :parts, :parts] * (1 + 1e-9 * np.eye(parts)))
    gradient = np.column_stack((intercepts / slopes, -1 / slopes))
    own = np.einsum("ni,nij,nj->n", gradient, covariance[:, :2, :2], gradient)
    return {
        "difficulty": np.sqrt(own + origin * (1 + (intercepts / slopes) ** 2 / 2)),
        "discrimination": slopes * np.sqrt(covariance[:, SLOPE, SLOPE] + origin / 2),
    }


def _curves(evidence: Evidence, rows: Any) -> tuple[Codes, _Curves]:
    """The curves that these rows answer, and which each of them takes."""
    tags, items, curve_of = evidence.log.tags, len(evidence.items), evidence.item_of[rows]
    bare = curve_of == BLANK
    sets, codes = np.unique(tags.sets.codes[rows[bare]], return_inverse=True)
    curve_of[bare] = items + codes
    sizes = np.diff(tags.offsets)
    shares = sparse.csr_array(
        (np.repeat(1 / sizes, sizes), tags.members, tags.offsets), (len(sizes), len(tags.names))
    )
    of_sets = shares[sets][:, positions(evidence.skills, tags.names)]
    of_items = sparse.eye_array(len(evidence.skills), format="csr")[evidence.main_skills]
    answers, rights = (
        np.bincount(codes, minlength=items + len(sets)).astype(np.float64)
        for codes in (curve_of, curve_of[evidence.log.outcomes[rows] == RIGHT])
    )
    return curve_of, _Curves(items, sparse.vstack((of_items, of_sets), format="csr"), answers, rights)


def _shared(count: int, curvature: float, prior: _Prior, scale: float | None) -> Tying:
    """One value for all curves."""
    precision = sparse.csr_array([[0.0 if scale is None else 1 / prior.overall]])
    design = sparse.csr_array(np.ones((count, 1)))
    return Tying(np.full(count, prior.centre), design, precision, np.zeros(1), np.array([curvature]))


def _nested(
    shares: Any, items: int, rough: Floats, information: Floats, prior: _Prior, scale: float | None
) -> Tying:
    """x is a value for each of the first `items` curves, then for each skill, then for all skills.

    A thin item's value moves with its skill's, and a well-known item's does not. The search is far shorter
    when each item's x is measured from as much of its skill's value as it follows. It is shorter again
    with one last x that moves all the others together, as a shift or stretch of all abilities would.
    """
    count, skills = shares.shape
    item, skill, overall = (
        (0, 0, 0) if scale is None else (1 / (scale * prior.item), 1 / prior.skill, 1 / prior.overall)
    )
    follows = np.ones(count)
    follows[:items] = item**2 / (item**2 + information[:items])
    design = sparse.hstack(
        (
            sparse.eye_array(count, items),
            sparse.diags_array(follows) @ shares,
            sparse.csr_array((count, 1)),
        ),
        format="csr",
    )
    apart = (sparse.diags_array(follows - 1) @ shares)[:items]
    precision = sparse.block_array(
        [
            [item * sparse.eye_array(items), item * apart, None],
            [None, skill * sparse.eye_array(skills), np.full((skills, 1), -skill)],
            [None, None, np.array([[overall]])],
        ]
    )
    rough = rough - prior.centre
    of_skills = (shares.T @ (information * rough)) / (shares.T @ information + 1)
    first = np.concatenate((((1 - follows) * rough)[:items], of_skills, [of_skills.mean(), 0]))
    curvature = np.append(design.power(2).T @ information, information.sum() / OVERLAP)
    together = np.append(1 - follows[:items], np.ones(skills + 1))
    design, precision = (sparse.hstack((part, (part @ together)[:, None])) for part in (design, precision))
    return Tying(np.full(count, prior.centre), design, precision, first, curvature)

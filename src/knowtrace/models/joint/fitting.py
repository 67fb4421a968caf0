"""Fitting the joint model, on pieces of a log that may be anywhere."""

from collections.abc import Callable

import numpy as np

from knowtrace import progress
from knowtrace.data.log import Log
from knowtrace.kernels import context, forest
from knowtrace.kernels.context import Rates
from knowtrace.kernels.jit import Floats
from knowtrace.kernels.joint_gradient import Design
from knowtrace.models.fitted import Fit
from knowtrace.models.joint.cells import lay_out
from knowtrace.models.joint.design import FITTED, HELD_OUT, SIDES, Piece, cut, design_of
from knowtrace.models.joint.layout import Layout, Schema
from knowtrace.models.joint.likelihood import Likelihood
from knowtrace.models.joint.parameters import JointParameters
from knowtrace.models.joint.readable import describe
from knowtrace.models.joint.settings import Settings
from knowtrace.models.joint.shrinkage import choose_precisions, start_climbing
from knowtrace.models.joint.terms import choose_terms
from knowtrace.models.joint.vocabulary import Vocabulary
from knowtrace.models.pieces import LocalPieces, Pieces
from knowtrace.models.steps import shards_of
from knowtrace.models.workers import Workers

# Each piece returns a whole gradient, so more of them would cost more than their threads gain.
_MOST_PIECES = 16
_ROWS_PER_PIECE = 2_000_000
# A fit has converged when a step gains less than this for each answer.
_TOLERANCE = 1e-5
# With fewer answers on either side of the split, a choice of shrinkage would be noise.
_FEWEST_TO_TUNE = 100
# Far finer than the weights are known, and a third of the file.
_DECIMALS = 6


def fit_joint(log: Log, settings: Settings, workers: Workers) -> Fit:
    """On one machine."""
    vocabulary = settings.vocabulary(log, settings.numeric_covariates(log))
    attempts, shards = vocabulary.attempts(log), shards_of(log)
    count = min(len(shards), _MOST_PIECES, max(4, 2 * (len(log) // (2 * _ROWS_PER_PIECE))))
    pieces = LocalPieces([Piece(attempts, shards[first::count]) for first in range(count)], workers)

    def designer(layout: Layout, rates: Rates) -> Pieces[Design]:
        """Threads share out skills, and not learners, so that each needs only some of the weights."""
        return LocalPieces(cut(design_of(Piece(attempts, shards), layout, rates, workers), count), workers)

    return fit_pieces(pieces, designer, vocabulary, settings, workers)


def fit_pieces(
    pieces: Pieces[Piece],
    designer: Callable[[Layout, Rates], Pieces[Design]],
    vocabulary: Vocabulary,
    settings: Settings,
    workers: Workers,
) -> Fit:
    """Each learner must be whole in one piece, and `vocabulary` be that of all the pieces."""
    parts = settings.parts | {name for name, ids in vocabulary.ids.items() if ids.height}
    if vocabulary.timed:
        parts.add("time")
    schema = Schema(
        choose_terms(parts, vocabulary.categorical, vocabulary.numeric), vocabulary, settings.levels
    )
    rates = vocabulary.rates(np.zeros(context.OWN_VALUES - context.ABILITIES))
    progress.report("Finding effects")
    layout = lay_out(pieces, schema, rates)
    designs = designer(layout, rates)
    tallies = designs.total(_tally, vocabulary.ids["skill"].height)
    answers = tallies[:, :, forest.ANSWERS].sum(axis=1).astype(int).tolist()

    likelihood = Likelihood(designs, layout)
    # An answer with several skills is in the likelihood several times, so the priors must be as well.
    precisions = np.array([term.precision for term in schema.terms]) * vocabulary.skills_per_answer
    if settings.tune_shrinkage and min(answers[FITTED], answers[HELD_OUT]) >= _FEWEST_TO_TUNE:
        precisions, climber = choose_precisions(likelihood, precisions, answers[HELD_OUT], workers)
    else:
        climber, _ = start_climbing(likelihood, precisions, workers)
    progress.report("Fitting")
    converged = climber.climb(_TOLERANCE * sum(answers), settings.max_iterations)

    layout = layout.with_precisions(precisions)
    weights = (climber.weights + layout.centres).round(_DECIMALS)
    fitted, log_likelihood, passes = climber.weights.copy(), climber.log_likelihood, climber.passes
    del climber  # With some twenty copies of the weights.
    skills, items = describe(
        designs,
        layout,
        weights,
        likelihood.curvature(fitted),
        tallies.sum(axis=0),
        converged,
        settings.mastery_rate,
    )
    return Fit(
        JointParameters(layout, weights, skills, items),
        log_likelihood,
        sum(answers),
        converged,
        passes,
    )


def _tally(design: Design, skills: int) -> Floats:
    """(side, skill, tally)"""
    tallies = np.zeros((len(SIDES) * skills, forest.TALLIES))
    forest.tally(design.outcomes, design.offsets, design.skills + np.int32(skills) * design.sides, tallies)
    return tallies.reshape(len(SIDES), skills, -1)

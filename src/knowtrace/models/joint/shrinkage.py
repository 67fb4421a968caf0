"""Choosing how hard each term is shrunk, by how well the rest of the learners predict a held-out quarter."""

from dataclasses import replace

import numpy as np

from knowtrace import progress
from knowtrace.kernels.jit import Floats
from knowtrace.models.joint.design import FITTED, HELD_OUT
from knowtrace.models.joint.likelihood import Likelihood
from knowtrace.models.lbfgs import OVERLAP, Climber
from knowtrace.models.workers import Workers

_MOST_ROUNDS = 4
_FIRST_STEPS, _ROUND_STEPS, _WARMING_STEPS = 11, 5, 5
# In the logarithm of a precision: the longest move, and the pull back toward where it started, which is all
# that decides when a small class gives little to go on.
_LONGEST_MOVE, _PULL = 1.2, 1.0
_BOLDNESS = 1.5
# A round that promises less than this, in held-out log-likelihood and for each answer, is not tried.
_WORTHWHILE, _WORTHWHILE_PER_ANSWER = 0.3, 5e-5


def start_climbing(likelihood: Likelihood, precisions: Floats, workers: Workers) -> tuple[Climber, Floats]:
    """A few steps from 0, after which the curvature, also returned, is near enough to its final value."""
    weights = np.zeros(likelihood.layout.size)
    climber = Climber(
        likelihood,
        weights,
        likelihood.layout.per_weight(precisions),
        OVERLAP * likelihood.curvature(weights),
        workers,
    )
    climber.climb(0, _WARMING_STEPS)
    curvature = likelihood.curvature(climber.weights)
    climber.rescale(OVERLAP * curvature)
    return climber, curvature


def choose_precisions(
    likelihood: Likelihood, usual: Floats, held_out_answers: int, workers: Workers
) -> tuple[Floats, Climber]:
    """Each term's precision, and a climber on the whole likelihood that starts from the best fit found.

    Each round takes a Newton step in the log precisions, from the held-out likelihood's derivative through
    the fitted weights. It refits, and keeps the step only if the held-out likelihood really rose.
    """
    layout = likelihood.layout
    tuned = np.array([term.tuned for term in layout.schema.terms])
    inner, held_out = replace(likelihood, sides=(FITTED,)), replace(likelihood, sides=(HELD_OUT,))
    climber, curvature = start_climbing(inner, usual, workers)
    climber.climb(0, _FIRST_STEPS)
    held_curvature = held_out.curvature(climber.weights)

    def outlook(precisions: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The held-out likelihood's slope and bend in the log precisions, where the climber stands."""
        pulls = climber.precisions * climber.weights
        slope = -layout.per_term(pulls * climber.newton_step(gradient)) - _PULL * np.log(precisions / usual)
        return slope, layout.per_term(
            held_curvature * (pulls / (curvature + climber.precisions)) ** 2
        ) + _PULL

    precisions, best, boldness = usual, climber.weights.copy(), _BOLDNESS
    score, gradient = held_out(best)
    slope, bend = outlook(precisions, gradient)
    for done in range(_MOST_ROUNDS):
        progress.report("Choosing shrinkage", done, _MOST_ROUNDS)
        move = tuned * np.clip(boldness * slope / bend, -_LONGEST_MOVE, _LONGEST_MOVE)
        if (move * slope).sum() / 2 < max(_WORTHWHILE, _WORTHWHILE_PER_ANSWER * held_out_answers):
            break
        trial = precisions * np.exp(move)
        climber.restart(inner, best, layout.per_weight(trial), OVERLAP * curvature)
        climber.climb(0, _ROUND_STEPS)
        trial_score, gradient = held_out(climber.weights)
        if trial_score > score:
            precisions, best[:], score, boldness = trial, climber.weights, trial_score, 1.5 * boldness
            slope, bend = outlook(precisions, gradient)
        else:
            boldness *= 0.4
    whole = likelihood.curvature(best)
    climber.restart(
        likelihood, best, layout.per_weight(precisions), OVERLAP * whole, whole.sum() / curvature.sum()
    )
    return precisions, climber

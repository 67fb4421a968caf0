"""The joint model's likelihood against its own predictions, and its gradient against finite differences."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import knowtrace as kt
from knowtrace.models.joint.design import FITTED, HELD_OUT, Piece, design_of
from knowtrace.models.joint.likelihood import Likelihood
from knowtrace.models.lbfgs import Climber
from knowtrace.models.pieces import LocalPieces
from knowtrace.models.steps import shards_of
from knowtrace.models.workers import Workers


def messy_log(seed, skills):
    random, rows = np.random.default_rng(seed), 600
    items = np.repeat(random.integers(6, size=rows), random.integers(1, 3, rows))[:rows]
    return kt.read_log(
        pl.DataFrame(
            {
                "learner": np.repeat(np.arange(12), rows // 12),
                "skill": random.choice(skills, rows),
                "item": items,
                "item_group": items // 2,
                "time": np.cumsum(random.exponential(20_000, rows)),
                "hints": random.normal(size=rows),
                "device": random.choice(["phone", "laptop"], rows),
                "correct": pl.Series(random.choice([0, 1, 1, 1, -1, 2], rows)).replace(2, None),
            }
        )
    )


def likelihood_of(parameters, log):
    pieces = LocalPieces([Piece(parameters.attempts(log), shards_of(log))], Workers(1))
    return Likelihood(
        pieces.derive(design_of, parameters.layout, parameters.rates, Workers(1)), parameters.layout
    )


@pytest.mark.parametrize("curve", ["1pl", "2pl", "3pl"])
def test_every_terms_gradient_matches_finite_differences(curve):
    log = messy_log(0, ["a", "b", "a~~c"])
    parameters = kt.IRTBKT(curve=curve, covariates=["hints", "device"]).fit(log).parameters
    likelihood, random = likelihood_of(parameters, log), np.random.default_rng(1)
    directions = np.zeros((len(parameters.layout.blocks), parameters.layout.size))
    for direction, block in zip(directions, parameters.layout.blocks.values(), strict=True):
        direction[block] = random.normal(size=block.stop - block.start)
    assert directions.any(axis=1).all()
    weights = 0.2 * directions.sum(axis=0)
    _, gradient = likelihood(weights)
    slopes = [
        (likelihood(weights + 1e-6 * d)[0] - likelihood(weights - 1e-6 * d)[0]) / 2e-6 for d in directions
    ]
    np.testing.assert_allclose(directions @ gradient, slopes, rtol=1e-5, atol=1e-6)


def test_the_fitted_likelihood_is_that_of_the_predictions():
    # Without ability and context nothing depends on the rates, which a fit takes without the learner's own.
    log = messy_log(2, ["a", "b"])
    model = kt.IRTBKT(ability=False, context=False, curve="3pl", covariates=["hints"]).fit(log)
    right, chance = model.predict(log).filter(pl.col("correct") >= 0).select("correct", "p_correct")
    assert model.summary.log_likelihood == pytest.approx(
        np.log(np.where(right, chance, 1 - chance)).sum(), abs=1e-3
    )


def test_the_two_sides_add_up_to_the_whole():
    log = messy_log(3, ["a", "b"])
    parameters = kt.IRTBKT().fit(log).parameters
    whole = likelihood_of(parameters, log)
    inner, held_out = (replace(whole, sides=(side,))(parameters.weights) for side in (FITTED, HELD_OUT))
    assert inner[0] < held_out[0] < 0
    for first, second, both in zip(inner, held_out, whole(parameters.weights), strict=True):
        np.testing.assert_allclose(first + second, both, atol=1e-9)


def test_the_climber_finds_scipys_optimum_also_after_rescaling():
    random = np.random.default_rng(0)
    design = random.normal(size=(200, 15)) * random.uniform(0.1, 5, 15)
    right = random.random(200) < expit(design[:, 0])

    def evaluate(weights):
        logits = design @ weights
        return (right * logits - np.logaddexp(0, logits)).sum(), design.T @ (right - expit(logits))

    curvature = (design**2).sum(axis=0) / 4
    precisions = random.uniform(1, 30, 15)
    climber = Climber(evaluate, np.zeros(15), precisions, np.full(15, curvature.mean()), Workers(1))
    assert not climber.climb(1e-12, 2)
    climber.rescale(curvature)
    assert climber.climb(1e-12, 200)
    best = minimize(lambda w: precisions @ w**2 / 2 - evaluate(w)[0], np.zeros(15), tol=1e-10)
    np.testing.assert_allclose(climber.weights, best.x, atol=1e-4)

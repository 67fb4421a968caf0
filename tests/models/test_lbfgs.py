"""The optimiser, on problems whose answers are known."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from knowtrace.models.lbfgs import Climber
from knowtrace.models.workers import Workers

SIZE = 150_000  # Several slices for each thread.
CENTRES, SHARPNESS = np.random.default_rng(0).uniform(0.2, 5, (2, SIZE))


def bowl(times):
    def evaluate(weights):
        pulls = times * SHARPNESS * (CENTRES - weights)
        return -float(np.sum(pulls * (CENTRES - weights))) / 2, pulls

    return evaluate


def climbed(threads):
    ones = np.ones(SIZE)
    with Workers(threads) as workers:
        climber = Climber(bowl(1), np.zeros(SIZE), ones, 3 * ones, workers)
        assert climber.climb(1e-8, 200)
        first = climber.weights.copy()
        climber.restart(bowl(4), first, 2 * ones, 12 * ones, growth=4)
        assert climber.climb(1e-8, 200)
        return first, climber.weights


def test_the_penalised_top_is_found_before_and_after_a_restart():
    first, second = climbed(2)
    assert_allclose(first, CENTRES * SHARPNESS / (SHARPNESS + 1), atol=1e-5)
    assert_allclose(second, CENTRES * 4 * SHARPNESS / (4 * SHARPNESS + 2), atol=1e-5)


def test_threads_change_no_digit():
    assert_array_equal(climbed(1), climbed(3))

"""The prefix-tree kernel against the general chain and finite differences, and EM against the textbook."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from knowtrace.kernels import ascent, forest, hindsight
from knowtrace.kernels.chain import COUNTS, Bars, Chain, Ladder, run_filter
from knowtrace.kernels.forest import LANES, PARAMETERS
from knowtrace.models.classic.two_state import Groups, Trees
from knowtrace.models.workers import Workers
from knowtrace.outcomes import RIGHT, STUDY, WRONG


def flat(sequences):
    return np.concatenate(sequences).astype(np.int8), np.cumsum([0, *map(len, sequences)])


def trees_of(sequences, groups=None, count=1):
    groups = np.zeros(len(sequences), np.int32) if groups is None else groups
    return Trees(Groups.of(*flat(sequences), groups, count), Workers(1))


def chain_of(sequences, values):
    prior, learn, guess, slip, forget = values
    outcomes, offsets = flat(sequences)
    zeros = np.zeros(len(outcomes), np.int32)
    starts, right = np.array([[1 - prior, prior]]), np.array([[guess, 1 - slip]])
    moves = np.array([[[1 - learn, learn], [forget, 1 - forget]]])
    return Chain(
        Ladder.of(2, 1),
        offsets,
        outcomes,
        starts,
        zeros[: len(sequences)],
        right,
        zeros,
        moves,
        zeros,
        np.empty(0),
    )


def posterior_of(sequences, values):
    chain = chain_of(sequences, values)
    posterior = hindsight.Posterior.room_for(chain)
    hindsight.smooth(chain, posterior)
    return posterior


def log_likelihood(sequences, values):
    return posterior_of(sequences, values).log_likelihoods.sum()


def predictions(sequences, values):
    """The chance of a right answer at each answer."""
    chain = chain_of(sequences, values)
    states = np.hstack((chain.starts[chain.start_of], np.zeros((len(sequences), COUNTS))))
    results = np.empty((len(chain.outcomes), 4))
    run_filter(chain, Bars(*np.zeros((2, len(results))), False), states, np.empty(2), results)
    return results[chain.outcomes != STUDY, 0]


def slopes(function, sequences, values):
    nudges = 1e-6 * np.eye(PARAMETERS)
    return (
        np.array([function(sequences, values + h) - function(sequences, values - h) for h in nudges]) / 2e-6
    )


def random_sequences(random, count, longest=70):
    """With shared beginnings, repeats, and edges longer than the longest allowed."""
    stems = random.choice([RIGHT, WRONG, STUDY], (count // 4, longest), p=[0.55, 0.35, 0.1])
    return [
        np.append(
            random.choice(stems)[: random.integers(1, longest)], random.integers(2, size=random.integers(3))
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_sums_match_the_general_chain(seed):
    random = np.random.default_rng(seed)
    sequences, groups = random_sequences(random, 90), random.choice(np.array([0, 2, 3], np.int32), 90)
    values = random.uniform(0.02, 0.45, (4, PARAMETERS, LANES))
    values[2, forest.FORGET] = 0
    sums = trees_of(sequences, groups, 4).sums(values, np.array([True, True, True, False]))
    assert not sums[1].any()
    for group, lane in ((group, lane) for group in (0, 2) for lane in range(LANES)):
        own = [sequence for sequence, its in zip(sequences, groups, strict=True) if its == group]
        at, found = values[group, :, lane], sums[group, :, lane]
        assert found[forest.LOG_LIKELIHOOD] == pytest.approx(log_likelihood(own, at), abs=1e-9)
        assert found[forest.UNKNOWN_STEPS] == pytest.approx(
            posterior_of(own, at).smoothed[:, 0].sum(), abs=1e-9
        )
        # At a forget rate of 0, a central difference would step outside what is a probability.
        free = PARAMETERS - (group == 2)
        gradient = found[forest.GRADIENT : forest.GRADIENT + free]
        assert_allclose(gradient, slopes(log_likelihood, own, at)[:free], rtol=1e-5, atol=1e-5)
        chances, rises = predictions(own, at), slopes(predictions, own, at)[:free]
        fisher = (rises / (chances * (1 - chances)) @ rises.T)[np.tril_indices(free)]
        assert_allclose(found[forest.FISHER :][: len(fisher)], fisher, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "sequences",
    [
        random_sequences(np.random.default_rng(0), 3000),  # One group cut into several trees.
        [[RIGHT] * 60_000 + [WRONG] * 39_000 + [RIGHT] * 1000],
        [[RIGHT] * length + [WRONG] for length in range(200)],  # As many saved states as can be.
        [[WRONG] * length + [RIGHT] for length in range(200)],
    ],
    ids=["many", "long", "comb", "other comb"],
)
def test_awkward_trees_keep_the_likelihood(sequences):
    values = np.random.default_rng(0).uniform(0.02, 0.45, (1, PARAMETERS, LANES))
    values[0, forest.FORGET, ::2] = values[0, forest.LEARN, ::3] = 0
    sums = trees_of(sequences).sums(values, np.array([True]))[0]
    assert np.isfinite(sums).all()
    assert_allclose(
        sums[forest.LOG_LIKELIHOOD], [log_likelihood(sequences, at) for at in values[0].T], rtol=1e-11
    )


def test_the_em_direction_is_baum_welch():
    """With the move after a sequence's last answer among the hidden data, as the learning step has it."""
    random = np.random.default_rng(1)
    sequences = [random.integers(2, size=random.integers(1, 12)) for _ in range(60)]
    trees, starts = trees_of(sequences), random.uniform(0.1, 0.4, (1, PARAMETERS, LANES))
    zeros, ones = np.zeros((1, PARAMETERS)), np.ones((1, PARAMETERS))
    problem = ascent.Problem(zeros, ones, ones / 2, zeros, np.array([False]))
    lanes = np.zeros((1, LANES))
    state = ascent.Ascent(
        starts.copy(),
        np.zeros((1, LANES, 3, PARAMETERS)),
        lanes - np.inf,
        lanes.copy(),
        lanes.copy(),
        lanes + np.inf,
        lanes.astype(np.int32),
    )
    sums, scratch = trees.sums(starts, np.array([True])), np.zeros((ascent.SCRATCH_ROWS, PARAMETERS))
    ascent.advance(problem, state, np.zeros(1, np.int32), sums, trees.tallies, ascent.EM, scratch)

    outcomes, offsets = flat(sequences)
    for start, stepped in zip(starts[0].T, state.trials[0].T, strict=True):
        posterior = posterior_of(sequences, start)
        unknown, known = posterior.smoothed.T
        last_moves = (
            posterior.smoothed[offsets[1:] - 1].sum(axis=0)[:, None] * chain_of(sequences, start).moves[0]
        )
        moves = posterior.move_counts[0] + last_moves
        expected = (
            known[offsets[:-1]].mean(),
            moves[0, 1] / moves[0].sum(),
            unknown @ outcomes / unknown.sum(),
            known @ (1 - outcomes) / known.sum(),
            moves[1, 0] / moves[1].sum(),
        )
        assert_allclose(stepped, expected, rtol=1e-9)


def test_tallies():
    tallies = trees_of(
        [[RIGHT], [WRONG, WRONG, STUDY, RIGHT, RIGHT], [STUDY, STUDY], [RIGHT, WRONG]]
    ).tallies[0]
    expected = {
        "SEQUENCES": 4,
        "STEPS": 10,
        "ANSWERS": 7,
        "RIGHTS": 4,
        "REPEATERS": 2,
        "TREND": 1,
        "TREND_VARIANCE": 5,
    }
    assert {name: tallies[getattr(forest, name)] for name in expected} == expected

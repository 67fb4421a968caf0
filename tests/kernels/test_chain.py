"""The general chain against a table of every path's probability, and against hmmlearn."""

from itertools import pairwise

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose

from knowtrace.kernels import hindsight
from knowtrace.kernels.chain import COUNTS, Bars, Chain, Ladder, predict_rows, run_filter
from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG

EXACT = {"rtol": 1e-9, "atol": 1e-9}
# Levels, reach, and the most steps for which every path can be listed.
LADDERS = [(2, 1, 6), (3, 1, 4), (3, 2, 4), (7, 1, 2), (7, 6, 2)]


def random_chain(random, levels, reach, sequences, *, lapses=False, tables=4):
    outcomes = np.concatenate(sequences).astype(np.int8)
    apart = abs(np.subtract.outer(np.arange(levels), np.arange(levels)))
    moves = random.uniform(0.05, 1, (tables, levels, levels)) * (apart <= reach)
    return Chain(
        Ladder.of(levels, reach),
        np.cumsum([0, *map(len, sequences)]),
        outcomes,
        random.dirichlet(np.ones(levels), tables),
        random.integers(tables, size=len(sequences), dtype=np.int32),
        random.uniform(0.05, 0.95, (tables, levels)),
        random.integers(tables, size=len(outcomes), dtype=np.int32),
        moves / moves.sum(axis=2, keepdims=True),
        random.integers(tables, size=len(outcomes), dtype=np.int32),
        random.uniform(0, 0.6, len(outcomes) * lapses),
    )


def lapse_matrix(chain, step):
    levels = np.arange(len(chain.ladder.levels))
    chance, stay = chain.lapses[step] if len(chain.lapses) else 0, np.eye(len(levels))
    return (1 - chance) * stay + chance * stay[np.maximum(levels - 1, 0)]


def every_path(chain, sequence, end=None):
    """The chance of each path with the answers: axes for the start, then each step's lapse and move."""
    paths = chain.starts[chain.start_of[sequence]]
    for step in range(chain.offsets[sequence], chain.offsets[sequence + 1] if end is None else end):
        right, outcome = chain.right[chain.right_of[step]], chain.outcomes[step]
        if outcome != QUESTION:
            paths = (
                paths[..., None]
                * lapse_matrix(chain, step)
                * {RIGHT: right, WRONG: 1 - right, STUDY: 1}[outcome]
            )
            paths = paths[..., None] * chain.moves[chain.moves_of[step]]
    return paths


def marginal(paths, *axes):
    kept = [axis % paths.ndim for axis in axes]
    return paths.sum(axis=tuple(set(range(paths.ndim)) - set(kept))) / paths.sum()


def steps_of(chain):
    """Each step's sequence, and its axis in `every_path`."""
    for sequence, (first, end) in enumerate(pairwise(chain.offsets)):
        for step in range(first, end):
            earlier = np.count_nonzero(chain.outcomes[first:step] != QUESTION)
            yield sequence, step, 2 * earlier + (chain.outcomes[step] != QUESTION)


def above(chances, bar):
    return chances @ np.clip(np.arange(len(chances)) + 0.5 - bar, 0, 1)


def filtered(chain, bars):
    levels = len(chain.ladder.levels)
    states = np.hstack((chain.starts[chain.start_of], np.zeros((len(chain.start_of), COUNTS))))
    results = np.empty((len(chain.outcomes), 4))
    run_filter(chain, bars, states, np.empty(levels), results)
    return results, states


def smoothed(chain):
    posterior = hindsight.Posterior.room_for(chain)
    hindsight.smooth(chain, posterior)
    return posterior


def likeliest(chain):
    steps, levels = len(chain.outcomes), len(chain.ladder.levels)
    path = np.empty(steps, np.int32)
    hindsight.viterbi(chain, np.zeros((steps, levels), np.int32), np.empty((2, levels)), path)
    return path


def even_bars(chain, bar=0.5, capped=False):
    return Bars(*np.full((2, len(chain.outcomes)), bar), capped)


@pytest.fixture(params=[(*ladder, lapses) for ladder in LADDERS for lapses in (False, True)], ids=str)
def chain(request):
    levels, reach, longest, lapses = request.param
    random = np.random.default_rng(request.param)
    sequences = [[QUESTION], [STUDY], random.integers(2, size=longest + (levels == 7))]
    for _ in range(25):
        steps = random.choice([RIGHT, WRONG, STUDY], random.integers(1, longest + 1), p=[0.4, 0.4, 0.2])
        sequences.append(np.insert(steps, random.integers(len(steps) + 1, size=random.integers(3)), QUESTION))
    return random_chain(random, levels, reach, sequences, lapses=lapses)


def test_the_filter_matches_every_path(chain):
    bars = Bars(
        *np.random.default_rng(0).uniform(0, len(chain.ladder.levels) - 1, (2, len(chain.outcomes))), False
    )
    results, states = filtered(chain, bars)
    for sequence, step, _ in steps_of(chain):
        before = marginal(every_path(chain, sequence, step), -1) @ lapse_matrix(chain, step)
        expected = [before @ chain.right[chain.right_of[step]], *[above(before, bars.before[step])] * 3]
        if chain.outcomes[step] != QUESTION:
            paths = every_path(chain, sequence, step + 1)
            expected[2:] = [above(marginal(paths, axis), bars.after[step]) for axis in (-2, -1)]
        assert_allclose(results[step], expected, **EXACT)
    for sequence, outcomes in enumerate(np.split(chain.outcomes, chain.offsets[1:-1])):
        answers = "".join(str(outcome) for outcome in outcomes if outcome in (RIGHT, WRONG))
        wrong_run = len(answers.rpartition("1")[2]) + 4 * (set(answers) == {"0"})
        counts = len(answers), answers.count("1"), len(answers.rpartition("0")[2]) - wrong_run
        assert_allclose(states[sequence], [*marginal(every_path(chain, sequence), -1), *counts], **EXACT)


def test_rows_with_several_steps_get_the_mean_logit_and_the_lowest_mastery(chain):
    steps, bars = len(chain.outcomes), even_bars(chain)
    rows = np.random.default_rng(0).permutation(steps).astype(np.int32) // 3
    out, scratch = np.empty((4, rows.max() + 1)), np.empty((2, len(chain.ladder.levels) + COUNTS))
    predict_rows(chain, bars, rows, scratch, np.zeros(out.shape[1], np.int32), out)
    results, _ = filtered(chain, bars)
    for row, found in enumerate(out.T):
        own = results[rows == row]
        odds = np.exp(np.log(own[:, 0] / (1 - own[:, 0])).mean())
        assert_allclose(found, [odds / (1 + odds), *own[:, 1:].min(axis=0)], **EXACT)


def test_the_smoother_matches_every_path(chain):
    posterior, counts = smoothed(chain), np.zeros_like(chain.moves)
    paths = [every_path(chain, sequence) for sequence in range(len(chain.start_of))]
    masteries = np.empty(len(chain.outcomes))
    hindsight.smoothed_mastery(chain, even_bars(chain, 0.8), posterior.smoothed, masteries)
    for sequence, step, axis in steps_of(chain):
        assert_allclose(posterior.smoothed[step], marginal(paths[sequence], axis), **EXACT)
        assert_allclose(masteries[step], above(marginal(paths[sequence], axis), 0.8), **EXACT)
        if chain.outcomes[step] != QUESTION and axis < paths[sequence].ndim - 2:
            counts[chain.moves_of[step]] += marginal(paths[sequence], axis, axis + 1)
    assert_allclose(posterior.log_likelihoods, [np.log(each.sum()) for each in paths], **EXACT)
    assert_allclose(posterior.move_counts, counts, **EXACT)
    for sequence, step, _ in steps_of(chain) if len(chain.lapses) else ():
        # The likelihood is linear in each lapse, so a difference is exact.
        raised = chain._replace(lapses=chain.lapses + (np.arange(len(chain.lapses)) == step))
        slope = every_path(raised, sequence).sum() / paths[sequence].sum() - 1
        assert_allclose(posterior.lapse_slopes[step], slope, **EXACT)


def test_viterbi_finds_the_likeliest_path_whatever_questions_are_asked(chain):
    path = likeliest(chain)
    for sequence, (first, end) in enumerate(pairwise(chain.offsets)):
        paths, taken = (
            every_path(chain, sequence),
            np.flatnonzero(chain.outcomes[first:end] != QUESTION) + first,
        )
        chances = marginal(paths, *range(1, paths.ndim, 2))
        assert chances[tuple(path[taken])] == pytest.approx(chances.max(), rel=1e-9)
        following = chain.moves[chain.moves_of[taken[-1]], path[taken[-1]]] if len(taken) else paths
        for step in np.flatnonzero(chain.outcomes[first:end] == QUESTION) + first:
            assert path[step] == [*path[taken[taken > step]], following.argmax()][0]


@pytest.mark.parametrize("lapses", [False, True])
@pytest.mark.parametrize(("levels", "reach"), [ladder[:2] for ladder in LADDERS])
def test_the_sampler_draws_paths_and_answers_as_often_as_they_are_likely(levels, reach, lapses):
    random, draws = np.random.default_rng(levels), 40_000
    one = random_chain(random, levels, reach, [[STUDY, QUESTION, RIGHT]], lapses=lapses)
    by_step = {
        name: np.tile(getattr(one, name), draws)
        for name in ("outcomes", "start_of", "right_of", "moves_of", "lapses")
    }
    many = one._replace(offsets=3 * np.arange(draws + 1), **by_step)
    path, outcomes = np.empty(3 * draws, np.int32), np.empty(3 * draws, np.int8)
    hindsight.sample(many, random.random((3 * draws, 2)), path, outcomes)
    assert (outcomes.reshape(-1, 3)[:, :2] == [STUDY, QUESTION]).all()
    for answer in (WRONG, RIGHT):
        paths = every_path(one._replace(outcomes=np.array([STUDY, QUESTION, answer])), 0)
        expected, found = draws * paths.sum(axis=(0, 4)), np.zeros((levels,) * 3)
        np.add.at(found, tuple(path.reshape(-1, 3)[outcomes[2::3] == answer].T), 1)
        assert (abs(found - expected) <= 5 * np.sqrt(expected)).all()


@pytest.mark.parametrize(("levels", "reach"), [ladder[:2] for ladder in LADDERS])
def test_long_sequences_match_hmmlearn(levels, reach):
    random, lengths = np.random.default_rng(reach), [1, 2, 40, 3000]
    chain = random_chain(random, levels, reach, [random.integers(2, size=n) for n in lengths], tables=1)
    peer = CategoricalHMM(
        levels, n_features=2, n_iter=1, init_params="", params="t", implementation="scaling"
    )
    peer.startprob_, peer.transmat_ = chain.starts[0], chain.moves[0]
    peer.emissionprob_ = np.column_stack((1 - chain.right[0], chain.right[0]))
    answers, posterior = chain.outcomes[:, None].astype(int), smoothed(chain)
    log_likelihood, chances = peer.score_samples(answers, lengths)
    assert posterior.log_likelihoods.sum() == pytest.approx(log_likelihood, abs=1e-9)
    assert_allclose(posterior.smoothed, chances, **EXACT)

    p_correct = filtered(chain, even_bars(chain))[0][:, 0]
    assert np.log(np.where(chain.outcomes, p_correct, 1 - p_correct)).sum() == pytest.approx(
        log_likelihood, abs=1e-9
    )

    # Paths can tie, so it is their probabilities that must agree.
    path, moved = likeliest(chain), np.setdiff1d(np.arange(len(answers)), chain.offsets)
    terms = (
        peer.startprob_[path[chain.offsets[:-1]]],
        peer.transmat_[path[moved - 1], path[moved]],
        peer.emissionprob_[path, chain.outcomes],
    )
    assert np.log(np.concatenate(terms)).sum() == pytest.approx(peer.decode(answers, lengths)[0], abs=1e-9)

    counts = posterior.move_counts[0]
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), peer.fit(answers, lengths).transmat_, **EXACT)


def test_a_run_of_right_answers_lifts_mastery_until_a_wrong_one():
    chain = random_chain(np.random.default_rng(0), 7, 1, [[WRONG] + [RIGHT] * 10 + [QUESTION, WRONG]])
    after = filtered(chain, even_bars(chain, bar=9.0, capped=True))[0][:, 3]
    assert_allclose(after[[0, 1, 5, 9, 10, 11, 12]], [0, 0.02, 0.38, 0.91, 0.953, 0.953, 0], atol=0.005)


def test_a_run_of_wrong_answers_caps_mastery_until_a_right_one():
    chain = random_chain(
        np.random.default_rng(0),
        7,
        1,
        [[RIGHT] + [WRONG] * 4 + [STUDY, QUESTION] + [WRONG] * 70 + [RIGHT], [STUDY, WRONG, WRONG, RIGHT]],
    )
    after = filtered(chain, even_bars(chain, bar=-1.0, capped=True))[0][:, 3]
    assert_allclose(after[[2, 4, 5, 6, 12, -5]], [0.93, 0.73, 0.73, 0.73, 0.04, 1], atol=0.005)
    assert 0 < after[-6] < 1e-9
    assert_allclose(after[-4:], [1, 0.56, 0.39, 1], atol=0.005)

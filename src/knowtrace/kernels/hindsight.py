"""The chain seen as a whole: smoothing, the likeliest path, and sampling."""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.chain import Bars, Chain, condition, lapse, lengthened, mastery, move, within_reach
from knowtrace.kernels.jit import Codes, Floats, Outcomes, inlined, kernel
from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG


class Posterior(NamedTuple):
    """What forward-backward finds."""

    smoothed: Floats  # (steps, level)
    move_counts: Floats  # as `Chain.moves`: expected moves, added to what is there
    lapse_slopes: Floats  # as `Chain.lapses`: the log-likelihood's derivative in each
    log_likelihoods: Floats  # (sequences)
    predicted: Floats  # (longest sequence + 3, level): scratch

    @staticmethod
    def room_for(chain: Chain) -> "Posterior":
        levels = len(chain.ladder.levels)
        return Posterior(
            np.empty((len(chain.outcomes), levels)),
            np.zeros_like(chain.moves),
            np.zeros_like(chain.lapses),
            np.empty(len(chain.start_of)),
            np.empty((int(np.diff(chain.offsets).max(initial=0)) + 3, levels)),
        )


@inlined
def _forward(chain: Chain, sequence: int, out: Posterior) -> float:
    """Leave the filtered chances in `out.smoothed`, and return the log-likelihood."""
    ladder, first = chain.ladder, chain.offsets[sequence]
    for level in range(len(ladder.levels)):
        out.predicted[0, level] = chain.starts[chain.start_of[sequence], level]
    log_likelihood, likelihood = 0.0, 1.0
    for step in range(first, chain.offsets[sequence + 1]):
        now, following, filtered = (
            out.predicted[step - first],
            out.predicted[step - first + 1],
            out.smoothed[step],
        )
        outcome = chain.outcomes[step]
        if outcome == QUESTION:
            for level in range(len(ladder.levels)):
                following[level] = filtered[level] = now[level]
            continue
        if len(chain.lapses):
            lapse(ladder, now, chain.lapses[step])
        likelihood *= condition(ladder, now, chain.right[chain.right_of[step]], outcome, filtered)
        move(ladder, filtered, chain.moves[chain.moves_of[step]], following)
        if likelihood < 1e-200:  # A logarithm costs more than a step, so take few.
            log_likelihood += np.log(likelihood)
            likelihood = 1.0
    return log_likelihood + np.log(likelihood)  # type: ignore[no-any-return]


@inlined
def _backward(chain: Chain, sequence: int, out: Posterior) -> None:
    """Turn filtered chances into smoothed ones. This form always sums to 1, however long the sequence."""
    ladder, first, last = chain.ladder, chain.offsets[sequence], chain.offsets[sequence + 1] - 1
    levels = len(ladder.levels)
    # How much more likely later answers make each level that a move can end at.
    lift = out.predicted[len(out.predicted) - 1]
    for level in range(levels):
        lift[level] = 1.0
    counted = 0.0  # A move after the last answer is evidence of nothing.
    for step in range(last, first - 1, -1):
        smoothed, now = out.smoothed[step], out.predicted[step - first]
        if chain.outcomes[step] == QUESTION:
            for level in range(levels):
                smoothed[level] *= lift[level]
            continue
        moves, counts = chain.moves[chain.moves_of[step]], out.move_counts[chain.moves_of[step]]
        for level in range(levels):
            filtered, total = smoothed[level], 0.0
            for target in within_reach(ladder, level):
                chance = filtered * moves[level, target] * lift[target]
                counts[level, target] += counted * chance
                total += chance
            smoothed[level] = total
        counted = 1.0
        for level in range(levels):
            lift[level] = smoothed[level] * (1.0 / max(now[level], 1e-300))
        if len(chain.lapses):
            chance, slope, standing = chain.lapses[step], 0.0, 0.0
            inverse_kept = 1.0 / (1.0 - chance)
            for level in range(levels - 1, 0, -1):
                standing = (now[level] - chance * standing) * inverse_kept  # Before the lapse.
                slope += standing * (lift[level - 1] - lift[level])
                lift[level] += chance * (lift[level - 1] - lift[level])
            out.lapse_slopes[step] = slope


@kernel
def smooth(chain: Chain, out: Posterior) -> None:
    """Forward-backward over every sequence."""
    for sequence in range(len(chain.offsets) - 1):
        out.log_likelihoods[sequence] = _forward(chain, sequence, out)
        _backward(chain, sequence, out)


@kernel
def smoothed_mastery(chain: Chain, bars: Bars, smoothed: Floats, out: Floats) -> None:
    """Mastery at each step, given the whole sequence."""
    for sequence in range(len(chain.offsets) - 1):
        run = answers = 0.0
        for step in range(chain.offsets[sequence], chain.offsets[sequence + 1]):
            run = lengthened(run, answers, chain.outcomes[step])
            answers += chain.outcomes[step] in (RIGHT, WRONG)
            out[step] = mastery(chain.ladder, smoothed[step], bars.after[step], run * bars.capped)


@inlined
def _chance_before_lapse(chain: Chain, sequence: int, source_step: int, source: int, level: int) -> float:
    if source_step < chain.offsets[sequence]:
        return chain.starts[chain.start_of[sequence], level]  # type: ignore[no-any-return]
    if chain.outcomes[source_step] == QUESTION:
        return 1.0 * (source == level)
    return chain.moves[chain.moves_of[source_step], source, level]  # type: ignore[no-any-return]


@inlined
def _chance_of_reaching(
    chain: Chain, sequence: int, source_step: int, step: int, source: int, level: int
) -> float:
    """From `source` at one step, or from the start if that is before the first, to `level` at a later one."""
    chance = _chance_before_lapse(chain, sequence, source_step, source, level)
    if len(chain.lapses) and chain.outcomes[step] != QUESTION:
        chance *= 1.0 - chain.lapses[step] * (level > 0)
        if level + 1 < len(chain.ladder.levels):
            chance += chain.lapses[step] * _chance_before_lapse(
                chain, sequence, source_step, source, level + 1
            )
    return chance


@inlined
def _highest(chances: Floats) -> int:
    highest = 0
    for level in range(len(chances)):
        if chances[level] > chances[highest]:
            highest = level
    return highest


@kernel
def viterbi(chain: Chain, sources: Codes, scratch: Floats, path: Codes) -> None:
    """The likeliest level at each step. `sources` is scratch, (steps, level); `scratch` is (2, level).

    Questions have no say in the path. One gets the level of the next step, or else the likeliest to follow.
    """
    ladder, levels = chain.ladder, len(chain.ladder.levels)
    reached, best = scratch[0], scratch[1]
    for sequence in range(len(chain.offsets) - 1):
        first, end = chain.offsets[sequence], chain.offsets[sequence + 1]
        latest = first - 1
        for level in range(levels):
            best[level] = 1.0
        for step in range(first, end):
            if chain.outcomes[step] == QUESTION:
                continue
            for level in range(levels):
                reached[level] = -1.0
                lowest, highest = level - len(ladder.reach) + 1, level + len(ladder.reach)  # With a lapse.
                for source in range(max(lowest, 0), min(highest + 1, levels)):
                    chance = best[source] * _chance_of_reaching(chain, sequence, latest, step, source, level)
                    if chance > reached[level]:
                        reached[level], sources[step, level] = chance, source
            condition(ladder, reached, chain.right[chain.right_of[step]], chain.outcomes[step], best)
            latest = step
        standing = _highest(best)
        for level in range(levels):
            reached[level] = _chance_before_lapse(chain, sequence, latest, standing, level)
        following = _highest(reached)
        for step in range(end - 1, first - 1, -1):
            if chain.outcomes[step] != QUESTION:
                following, standing = standing, sources[step, standing]
            path[step] = following


@kernel
def sample(chain: Chain, uniforms: Floats, path: Codes, outcomes: Outcomes) -> None:
    """Draw a level for each step, and an outcome where it has an answer. `uniforms` is (steps, 2)."""
    for sequence in range(len(chain.offsets) - 1):
        source = 0
        for step in range(chain.offsets[sequence], chain.offsets[sequence + 1]):
            left = uniforms[step, 0]
            for level in range(len(chain.ladder.levels)):
                chance = _chance_of_reaching(chain, sequence, step - 1, step, source, level)
                if chance > 0.0 and left >= 0.0:
                    path[step] = level
                left -= chance
            source, outcomes[step] = path[step], chain.outcomes[step]
            if outcomes[step] != STUDY and outcomes[step] != QUESTION:
                outcomes[step] = uniforms[step, 1] < chain.right[chain.right_of[step], path[step]]

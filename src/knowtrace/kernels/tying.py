"""The penalised likelihood of any tying of BKT's parameters, from the general chain's expected counts.

A variable is one fitted probability: a skill's, a class's, or a learner's offset as the chance that has it
for a logit. A block is a run of skills that shares no variable with the rest, and so is fitted on its own.
"""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.chain import MARGIN, Chain, sigmoid
from knowtrace.kernels.hindsight import Posterior, smooth
from knowtrace.kernels.jit import Codes, Floats, Offsets, inlined, kernel
from knowtrace.outcomes import RIGHT, STUDY

NONE = -1
# Without it, a variable that has all but reached a bound would take huge steps, and so shorten everyone's.
_LEAST_CURVATURE = 0.05

# The rows of `Score.variables`. Slopes and curvatures end up in the unbounded position, not in the value.
POSITION, VALUE, STRETCH, SLOPE, CURVATURE, COUPLING, _LOG, _LOG_REST = range(8)
SCORE_ROWS = 8
# The columns of `Starts.variables` and `Tying.moves`.
OWN, SECOND, OFFSET = range(3)
# The columns of `Tying.spans`: where each skill's run starts in each array.
VARIABLES, SEQUENCES, RIGHTS, MOVES, LIMITS = range(5)


class Tying(NamedTuple):
    """Which variables make each row of a chain's tables. Everything is in order of skill."""

    spans: Offsets  # (skills + 1, 5). Learners' variables count as the last skill's.
    blocks: Offsets  # (blocks + 1): each block's first skill
    lower: Floats  # (variables)
    upper: Floats
    parents: Codes  # the variable that each is pulled toward, which comes before it
    centres: Floats  # what it is pulled toward instead, if it has no parent
    weights: Floats  # how many observations the pull is worth
    shifted_ranges: Floats  # (variables, 2): how far an offset may take each
    starts: Codes  # (sequences, 3): prior; the prior that predicts the first answer; offset
    rights: Codes  # (rows, 2): guess, slip
    moves: Codes  # (rows, 3): learn, forget, offset
    limited: Codes  # (limits, 3): learn, guess and slip for a plateau, or two variables and NONE for a sum
    limits: Floats  # (limits, 3): the level, the stiffness beyond it, and a sum's second coefficient


class Score(NamedTuple):
    """The variables' positions, and what is found there."""

    variables: Floats  # (SCORE_ROWS, variables)
    start_slopes: Floats  # (sequences, 2): in the logits of the two priors
    answer_counts: Floats  # (rows of `rights`, level, outcome)
    log_likelihoods: Floats  # (skills)
    objectives: Floats  # (blocks)


@inlined
def span(tying: Tying, block: int, column: int) -> range:
    return range(tying.spans[tying.blocks[block], column], tying.spans[tying.blocks[block + 1], column])


@kernel
def set_values(tying: Tying, score: Score, blocks: Codes) -> None:
    """From positions to values within the bounds. The stretch is the slope of a value's logit."""
    at = score.variables
    for block in blocks:
        for variable in span(tying, block, VARIABLES):
            width = tying.upper[variable] - tying.lower[variable]
            at[VALUE, variable], at[STRETCH, variable] = tying.lower[variable], 0.0
            if width > 0.0:
                share = sigmoid(min(max(at[POSITION, variable], -25.0), 25.0))
                at[VALUE, variable] = value = tying.lower[variable] + width * share
                at[STRETCH, variable] = width * share * (1.0 - share) / max(value * (1.0 - value), 1e-300)


@inlined
def _shifted(tying: Tying, values: Floats, variable: int, offset: int) -> float:
    value: float = values[variable]
    if offset == NONE:
        return value
    odds = value * values[offset]
    value = odds / (odds + (1.0 - value) * (1.0 - values[offset]))
    return min(max(value, tying.shifted_ranges[variable, 0]), tying.shifted_ranges[variable, 1])  # type: ignore[no-any-return]


@inlined
def _fill_tables(tying: Tying, score: Score, chain: Chain, posterior: Posterior, skill: int) -> None:
    values, first, end = score.variables[VALUE], tying.spans[skill], tying.spans[skill + 1]
    for row in range(first[SEQUENCES], end[SEQUENCES]):
        prior = _shifted(tying, values, tying.starts[row, OWN], tying.starts[row, OFFSET])
        chain.starts[row, 0], chain.starts[row, 1] = 1.0 - prior, prior
    for row in range(first[RIGHTS], end[RIGHTS]):
        for level in range(2):
            error = min(max(values[tying.rights[row, level]], MARGIN), 1.0 - MARGIN)
            chain.right[row, level] = 1.0 - error if level else error
            score.answer_counts[row, level, 0] = score.answer_counts[row, level, 1] = 0.0
    for row in range(first[MOVES], end[MOVES]):
        learn = _shifted(tying, values, tying.moves[row, OWN], tying.moves[row, OFFSET])
        for level, leaves in enumerate((learn, values[tying.moves[row, SECOND]])):
            chain.moves[row, level, level], chain.moves[row, level, 1 - level] = 1.0 - leaves, leaves
            posterior.move_counts[row, level, 0] = posterior.move_counts[row, level, 1] = 0.0


@inlined
def _swap_first_prior(tying: Tying, score: Score, chain: Chain, sequence: int) -> float:
    """The first answer chose this sequence's prior, so score it under the skill's instead."""
    step = chain.offsets[sequence]
    row, outcome = chain.right_of[step], chain.outcomes[step]
    if_unknown = chain.right[row, 0] if outcome == RIGHT else 1.0 - chain.right[row, 0]
    if_known = chain.right[row, 1] if outcome == RIGHT else 1.0 - chain.right[row, 1]
    ratio = 1.0
    for which in range(2):
        variable, sign = tying.starts[sequence, which], 2.0 * which - 1.0
        prior = _shifted(tying, score.variables[VALUE], variable, tying.starts[sequence, OFFSET])
        chance = (1.0 - prior) * if_unknown + prior * if_known
        known = prior * if_known / chance
        score.start_slopes[sequence, which] += sign * (known - prior)
        score.answer_counts[row, 0, outcome] += sign * (1.0 - known)
        score.answer_counts[row, 1, outcome] += sign * known
        ratio = chance / ratio
    return np.log(ratio)  # type: ignore[no-any-return]


@kernel
def expect(tying: Tying, score: Score, chain: Chain, posterior: Posterior, skills: Codes) -> None:
    """These skills' log-likelihoods and expected counts, at the variables' values."""
    for skill in skills:
        _fill_tables(tying, score, chain, posterior, skill)
        first, end = tying.spans[skill, SEQUENCES], tying.spans[skill + 1, SEQUENCES]
        offsets, start_of = chain.offsets[first : end + 1], chain.start_of[first:end]
        smooth(
            Chain(
                chain[0],
                offsets,
                chain[2],
                chain[3],
                start_of,
                chain[5],
                chain[6],
                chain[7],
                chain[8],
                chain[9],
            ),
            posterior,
        )
        for step in range(offsets[0], offsets[-1]):
            if chain.outcomes[step] != STUDY:
                for level in range(2):
                    chance = posterior.smoothed[step, level]
                    score.answer_counts[chain.right_of[step], level, chain.outcomes[step]] += chance
        total = 0.0
        for sequence in range(first, end):
            total += posterior.log_likelihoods[sequence - first]
            known = posterior.smoothed[chain.offsets[sequence], 1]
            score.start_slopes[sequence, OWN] = known - chain.starts[sequence, 1]
            score.start_slopes[sequence, SECOND] = 0.0
            if tying.starts[sequence, SECOND] != tying.starts[sequence, OWN]:
                total += _swap_first_prior(tying, score, chain, sequence)
        score.log_likelihoods[skill] = total


@inlined
def _credit(at: Floats, variable: int, slope: float, curvature: float) -> None:
    if variable != NONE:
        at[SLOPE, variable] += slope
        at[CURVATURE, variable] += curvature


@inlined
def _credit_counts(at: Floats, variable: int, chance: float, hits: float, misses: float) -> None:
    """The curvature is that of the complete data, as in EM."""
    _credit(at, variable, hits - (hits + misses) * chance, abs(hits + misses) * chance * (1.0 - chance))


@inlined
def _pull(tying: Tying, at: Floats, variable: int) -> float:
    """A Beta prior around the centre, scaled to be 0 there so that the centre can be fitted too."""
    value, weight, parent = at[VALUE, variable], tying.weights[variable], tying.parents[variable]
    log, log_rest = np.log(value), np.log(max(1.0 - value, 1e-300))
    at[_LOG, variable], at[_LOG_REST, variable] = log, log_rest
    centre = tying.centres[variable] if parent == NONE else at[VALUE, parent]
    at[SLOPE, variable] += weight * (centre - value)
    bend = weight * max(value * (1.0 - value), centre * (1.0 - centre))
    if parent == NONE:
        at[CURVATURE, variable] += bend
    else:
        log, log_rest = log - at[_LOG, parent], log_rest - at[_LOG_REST, parent]
        at[SLOPE, parent] += weight * centre * (1.0 - centre) * (log - log_rest)
        at[COUPLING, variable] = bend * at[STRETCH, variable] * at[STRETCH, parent]
    return weight * (centre * log + (1.0 - centre) * log_rest)  # type: ignore[no-any-return]


@inlined
def _hold_back(tying: Tying, at: Floats, limit: int) -> float:
    """A penalty on the square of how far a limit is passed."""
    variables, level, stiffness = tying.limited[limit], tying.limits[limit, 0], tying.limits[limit, 1]
    first, second = at[VALUE, variables[0]], at[VALUE, variables[1]]
    if variables[2] == NONE:
        excess, rises = first + tying.limits[limit, 2] * second - level, (1.0, tying.limits[limit, 2], 0.0)
    else:
        excess = first * (1.0 - second) - level * (1.0 - second - at[VALUE, variables[2]])
        rises = (1.0 - second, level - first, level)
    if excess <= 0.0:
        return 0.0
    for place in range(3):
        value = at[VALUE, variables[place]]
        rise = rises[place] * value * (1.0 - value)
        _credit(at, variables[place], -stiffness * excess * rise, stiffness * rise * rise)
    return -0.5 * stiffness * excess * excess  # type: ignore[no-any-return]


@kernel
def add_up(tying: Tying, score: Score, chain: Chain, move_counts: Floats, blocks: Codes) -> None:
    """From `expect`'s counts to these blocks' objectives, slopes and curvatures."""
    at = score.variables
    for block in blocks:
        objective = 0.0
        for skill in range(tying.blocks[block], tying.blocks[block + 1]):
            objective += score.log_likelihoods[skill]
        for variable in span(tying, block, VARIABLES):
            at[SLOPE, variable] = at[CURVATURE, variable] = at[COUPLING, variable] = 0.0
            if at[STRETCH, variable] > 0.0:
                objective += _pull(tying, at, variable)
        for row in span(tying, block, SEQUENCES):
            variables, slopes = tying.starts[row], score.start_slopes[row]
            curvature = 0.5 * chain.starts[row, 0] * chain.starts[row, 1]
            _credit(at, variables[OWN], slopes[OWN], curvature)
            _credit(at, variables[SECOND], slopes[SECOND], curvature)
            _credit(at, variables[OFFSET], slopes[OWN] + slopes[SECOND], 2.0 * curvature)
        for row in span(tying, block, RIGHTS):
            for level in range(2):
                variable, counts = tying.rights[row, level], score.answer_counts[row, level]
                _credit_counts(at, variable, at[VALUE, variable], counts[1 - level], counts[level])
        for row in span(tying, block, MOVES):
            for column in range(3):
                level = int(column == SECOND)
                chance, counts = chain.moves[row, level, 1 - level], move_counts[row, level]
                _credit_counts(at, tying.moves[row, column], chance, counts[1 - level], counts[level])
        for limit in span(tying, block, LIMITS):
            objective += _hold_back(tying, at, limit)
        for variable in span(tying, block, VARIABLES):
            stretch = at[STRETCH, variable]
            at[SLOPE, variable] *= stretch
            # Toward a bound the stretch vanishes, and its own bend is all the curvature that there is.
            bend = abs(at[SLOPE, variable]) * max(1.0 - stretch, 0.25)
            at[CURVATURE, variable] = at[CURVATURE, variable] * stretch * stretch + bend + _LEAST_CURVATURE
        score.objectives[block] = objective

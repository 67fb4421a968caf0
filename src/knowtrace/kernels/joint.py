"""The joint model's chain from its channels, and the likelihood's gradient back through them.

P(right | level) = guess + (1 - guess) sigmoid(slope (theta + ability) + item + context)
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knowtrace.kernels.chain import MARGIN, Chain, Ladder, sigmoid
from knowtrace.kernels.context import IDLENESS
from knowtrace.kernels.hindsight import Posterior, smooth
from knowtrace.kernels.jit import RIGHT, WRONG, Codes, Flags, Floats, Offsets, Outcomes, inlined, kernel
from knowtrace.kernels.terms import ABILITY, CONTEXT, GUESS, ITEM, LAPSE, SLOPE, START, Terms, spread, total

STEP_CHANNELS = START
# What the channels mean when their terms add up to 0.
_USUAL_GUESS, _MOST_GUESS = -1.5, 0.6
_USUAL_LAPSE_RATE, _MOST_LAPSE = 0.02, 0.95
_MOST_LOG_SLOPE = 1.5
_ONE_LOGIT_DOWN = np.exp(-1.0)


@inlined
def _uses(terms: Terms, channel: int) -> bool:
    return terms.channel_starts[channel + 1] > terms.channel_starts[channel]  # type: ignore[no-any-return]


@inlined
def curve(terms: Terms, channels: Floats) -> tuple[float, float]:
    """An item's discrimination and guessing."""
    slope = (
        np.exp(min(max(channels[SLOPE], -_MOST_LOG_SLOPE), _MOST_LOG_SLOPE)) if _uses(terms, SLOPE) else 1.0
    )
    return slope, _MOST_GUESS * sigmoid(channels[GUESS] + _USUAL_GUESS) if _uses(terms, GUESS) else 0.0


@inlined
def emit(ladder: Ladder, terms: Terms, channels: Floats, right: Floats) -> None:
    """The chance of a right answer at each level. Levels are one logit apart, about a middle of 0."""
    slope, guess = curve(terms, channels)
    lowest = slope * (channels[ABILITY] - 0.5 * (len(ladder.levels) - 1)) + channels[ITEM] + channels[CONTEXT]
    odds_against = np.exp(-lowest)
    per_level = np.exp(-slope) if _uses(terms, SLOPE) else _ONE_LOGIT_DOWN
    for level in range(len(ladder.levels)):
        right[level] = min(max(guess + (1.0 - guess) / (1.0 + odds_against), MARGIN), 1.0 - MARGIN)
        odds_against *= per_level


@inlined
def lapse_chance(channels: Floats, values: Floats) -> float:
    """Forgetting follows a power law in the time since the skill was last practised."""
    rate = _USUAL_LAPSE_RATE * np.exp(min(channels[LAPSE], 20.0))
    return _MOST_LAPSE * (1.0 - np.exp(-rate * values[IDLENESS]))  # type: ignore[no-any-return]


@kernel
def probabilities(
    ladder: Ladder, terms: Terms, channels: Floats, values: Floats, right: Floats, lapses: Floats
) -> None:
    """Fill a chain's `right` and `lapses`, a row for each step."""
    for step in range(len(right)):
        emit(ladder, terms, channels[step], right[step])
        if len(lapses):
            lapses[step] = lapse_chance(channels[step], values[step])


@kernel
def curves(terms: Terms, channels: Floats, out: Floats) -> None:
    """`curve` for each row."""
    for row in range(len(channels)):
        out[row, 0], out[row, 1] = curve(terms, channels[row])


class Design(NamedTuple):
    """A shard's steps, none of them a question, ready for many passes."""

    offsets: Offsets
    outcomes: Outcomes
    skills: Codes  # (sequences)
    sides: Codes  # (sequences): the part that each one's learner plays in choosing shrinkage
    first_tries: Flags  # (steps)
    # Cells are most of a fit's memory, so those of small indexes take two bytes.
    narrow_cells: NDArray[np.uint16]  # (steps, some indexes)
    wide_cells: Codes  # (steps, the others)
    indexes: Offsets  # whose those columns are, narrow and then wide
    values: Floats  # (steps, signals), in single precision to save memory


@kernel
def unpack(design: Design, first: int, cells: Codes) -> None:
    """Fill `cells`, (steps, indexes), from this step on."""
    narrow = design.narrow_cells.shape[1]
    for step in range(len(cells)):
        for column in range(narrow):
            cells[step, np.uint64(design.indexes[column])] = design.narrow_cells[first + step, column]
        for column in range(design.wide_cells.shape[1]):
            cells[step, np.uint64(design.indexes[narrow + column])] = design.wide_cells[first + step, column]


class Sums(NamedTuple):
    """What a pass adds to, beside the posterior's move counts."""

    gradient: Floats  # (weights)
    curvature: Floats  # (weights), or empty if not wanted
    start_counts: Floats  # (skills, level)


@inlined
def _slopes(
    ladder: Ladder, terms: Terms, channels: Floats, outcome: int, right: Floats, smoothed: Floats, out: Floats
) -> None:
    """One answer's slope, in `out[0]`, and curvature, in `out[1]`, for each channel of its emission."""
    slope, guess = curve(terms, channels)
    mean = square = information = by_slope = by_guess = slope_information = guess_information = 0.0
    for level in range(len(ladder.levels)):
        chance = right[level]
        residual, variance = outcome - chance, chance * (1.0 - chance)
        if _uses(terms, GUESS):
            guessed = guess * (1.0 - guess / _MOST_GUESS) / (chance * (1.0 - guess))
            by_guess += smoothed[level] * residual * guessed
            guess_information += smoothed[level] * variance * guessed * guessed
            known = (chance - guess) / (chance * (1.0 - guess))
            residual, variance = residual * known, variance * known * known
        mean += smoothed[level] * residual
        square += smoothed[level] * residual * residual
        information += smoothed[level] * variance
        if _uses(terms, SLOPE):
            standing = slope * (level - 0.5 * (len(ladder.levels) - 1) + channels[ABILITY])
            by_slope += smoothed[level] * residual * standing
            slope_information += smoothed[level] * variance * standing * standing
    # Not knowing the level costs information (Louis 1982).
    information = max(information - (square - mean * mean), 0.1 * information)
    out[0, ITEM] = out[0, CONTEXT] = mean
    out[1, ITEM] = out[1, CONTEXT] = information
    out[0, ABILITY], out[1, ABILITY] = slope * mean, slope * slope * information
    out[0, SLOPE], out[1, SLOPE] = by_slope * (abs(channels[SLOPE]) < _MOST_LOG_SLOPE), slope_information
    out[0, GUESS], out[1, GUESS] = by_guess, guess_information


@kernel
def accumulate(
    design: Design,
    sides: Flags,
    terms: Terms,
    weights: Floats,
    room: Chain,
    posterior: Posterior,
    unpacked: Codes,
    channels: Floats,
    slopes: Floats,
    sums: Sums,
) -> float:
    """Add a shard to `sums`, and return its log-likelihood.

    `sides` says which sides' sequences to take.
    One sequence at a time, so that all stays in the cache: `room` has the skills' starts and moves, and space
    for the longest sequence, as have `posterior`, `unpacked` and `channels`.
    `slopes` is scratch, (2, `STEP_CHANNELS`).
    """
    log_likelihood, ladder = 0.0, room.ladder
    for sequence in range(len(design.skills)):
        if not sides[design.sides[sequence]]:
            continue
        first, skill = design.offsets[sequence], design.skills[sequence]
        length = design.offsets[sequence + 1] - first
        room.offsets[1], room.start_of[0] = length, skill
        unpack(design, first, unpacked[:length])
        for step in range(length):
            cells, values = unpacked[step], design.values[first + step]
            for channel in range(STEP_CHANNELS):
                channels[step, channel] = total(terms, channel, weights, cells, values)
        for step in range(length):
            emit(ladder, terms, channels[step], room.right[step])
            room.outcomes[step], room.moves_of[step] = design.outcomes[first + step], skill
            if len(room.lapses):
                room.lapses[step] = lapse_chance(channels[step], design.values[first + step])
        smooth(room, posterior)
        log_likelihood += posterior.log_likelihoods[0]
        for level in range(len(ladder.levels)):
            sums.start_counts[skill, level] += posterior.smoothed[0, level]
        for step in range(length):
            cells, values, outcome = (
                unpacked[step],
                design.values[first + step],
                room.outcomes[step],
            )
            _slopes(
                ladder, terms, channels[step], outcome, room.right[step], posterior.smoothed[step], slopes
            )
            if len(room.lapses):
                kept = 1.0 - room.lapses[step] / _MOST_LAPSE
                slopes[0, LAPSE] = (
                    -posterior.lapse_slopes[step] * _MOST_LAPSE * kept * np.log(max(kept, 1e-300))
                )
                slopes[1, LAPSE] = slopes[0, LAPSE] ** 2
            for channel in range(0 if outcome in (RIGHT, WRONG) else LAPSE, STEP_CHANNELS):
                spread(terms, channel, slopes[0, channel], 1, cells, values, sums.gradient)
                if len(sums.curvature):
                    spread(terms, channel, slopes[1, channel], 2, cells, values, sums.curvature)
    return log_likelihood

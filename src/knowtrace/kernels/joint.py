"""The joint model's chain, from its channels.

P(right | level) = guess + (1 - guess) sigmoid(slope (theta + ability) + item + context)
"""

import numpy as np

from knowtrace.kernels.chain import MARGIN, Ladder, sigmoid
from knowtrace.kernels.context import IDLENESS
from knowtrace.kernels.jit import Codes, Floats, inlined, kernel, subroutine
from knowtrace.kernels.terms import ABILITY, CONTEXT, DOWN, GUESS, ITEM, LAPSE, SLOPE, START, UP, Terms, total

STEP_CHANNELS = START
# What the channels mean when their terms add up to 0.
_USUAL_GUESS, MOST_GUESS = -1.5, 0.6
_USUAL_LAPSE_RATE, MOST_LAPSE = 0.02, 0.95
MOST_LOG_SLOPE = 1.5
_USUAL_UP, _USUAL_DOWN, _USUAL_SPREAD = -1.5, -2.0, 1.2
# These add up to 1, so that a right answer can never leave a learner lower than a wrong one.
MOST_UP, MOST_DOWN = 0.7, 0.3
_ONE_LOGIT_DOWN = np.exp(-1.0)


@inlined
def uses(terms: Terms, channel: int) -> bool:
    return terms.channel_starts[channel + 1] > terms.channel_starts[channel]  # type: ignore[no-any-return]


@inlined
def curve(terms: Terms, channels: Floats) -> tuple[float, float]:
    """An item's discrimination and guessing."""
    slope = np.exp(min(max(channels[SLOPE], -MOST_LOG_SLOPE), MOST_LOG_SLOPE)) if uses(terms, SLOPE) else 1.0
    return slope, MOST_GUESS * sigmoid(channels[GUESS] + _USUAL_GUESS) if uses(terms, GUESS) else 0.0


@inlined
def emit(ladder: Ladder, terms: Terms, channels: Floats, right: Floats) -> None:
    """The chance of a right answer at each level. Levels are one logit apart, about a middle of 0."""
    slope, guess = curve(terms, channels)
    lowest = slope * (channels[ABILITY] - 0.5 * (len(ladder.levels) - 1)) + channels[ITEM] + channels[CONTEXT]
    odds_against = np.exp(-lowest)
    per_level = np.exp(-slope) if uses(terms, SLOPE) else _ONE_LOGIT_DOWN
    for level in range(len(ladder.levels)):
        right[level] = min(max(guess + (1.0 - guess) / (1.0 + odds_against), MARGIN), 1.0 - MARGIN)
        odds_against *= per_level


@inlined
def lapse_chance(channels: Floats, values: Floats) -> float:
    """Forgetting follows a power law in the time since the skill was last practised."""
    rate = _USUAL_LAPSE_RATE * np.exp(min(channels[LAPSE], 20.0))
    return MOST_LAPSE * (1.0 - np.exp(-rate * values[IDLENESS]))  # type: ignore[no-any-return]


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


@subroutine
def start_and_moves(
    ladder: Ladder, terms: Terms, weights: Floats, cells: Codes, values: Floats, start: Floats, moves: Floats
) -> None:
    """Fill one skill's, from the `cells` of its levels. `moves` is 0 already where no move goes."""
    levels, highest, summed = len(ladder.levels), -np.inf, 0.0
    for level in range(levels):
        usual = -0.5 * ((level - 0.5 * (levels - 1)) / _USUAL_SPREAD) ** 2
        start[level] = usual + total(terms, START, weights, cells[level], values)
        highest = max(highest, start[level])
        up = down = 0.0
        if level < levels - 1:
            up = MOST_UP * sigmoid(_USUAL_UP + total(terms, UP, weights, cells[level], values))
            moves[level, level + 1] = up
        if level > 0 and uses(terms, DOWN):
            down = MOST_DOWN * sigmoid(_USUAL_DOWN + total(terms, DOWN, weights, cells[level], values))
            moves[level, level - 1] = down
        moves[level, level] = max(1.0 - up - down, 1e-12)
    for level in range(levels):
        start[level] = np.exp(start[level] - highest)
        summed += start[level]
    for level in range(levels):
        start[level] /= summed


@kernel
def ladders(
    ladder: Ladder, terms: Terms, weights: Floats, cells: Codes, values: Floats, starts: Floats, moves: Floats
) -> None:
    """`start_and_moves` for each skill."""
    for skill in range(len(cells)):
        start_and_moves(ladder, terms, weights, cells[skill], values, starts[skill], moves[skill])

"""The joint model's likelihood, and its gradient back through the channels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knowtrace.kernels.chain import Chain, Ladder, within_reach
from knowtrace.kernels.context import TRIES, Signals
from knowtrace.kernels.hindsight import Posterior, smooth
from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets, Outcomes, inlined, kernel, subroutine
from knowtrace.kernels.joint import (
    MOST_DOWN,
    MOST_GUESS,
    MOST_LAPSE,
    MOST_LOG_SLOPE,
    MOST_UP,
    STEP_CHANNELS,
    curve,
    emit,
    lapse_chance,
    start_and_moves,
    uses,
)
from knowtrace.kernels.terms import (
    ABILITY,
    CONTEXT,
    DOWN,
    GUESS,
    ITEM,
    LAPSE,
    SLOPE,
    START,
    UP,
    Terms,
    spread,
    total,
)
from knowtrace.outcomes import RIGHT, WRONG

# Answers give about this share of the information on starts and moves that seeing the levels would.
_SEEN_SHARE = 0.15


class Design(NamedTuple):
    """Steps that are ready for many passes, and of which none is a question.

    They go skill by skill, so that the weights in use stay in the cache.
    """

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
    level_cells: Codes  # (skills + 1, level, the indexes of levels)


@kernel
def store(
    offsets: Offsets, signals: Signals, cells: Codes, outcomes: Outcomes, places: Codes, design: Design
) -> None:
    """Copy a shard's sequences to these `places` among the design's."""
    narrow = design.narrow_cells.shape[1]
    for sequence in range(len(places)):
        place = design.offsets[places[sequence]]
        for step in range(offsets[sequence], offsets[sequence + 1]):
            design.outcomes[place], design.first_tries[place] = (
                outcomes[step],
                signals.codes[step, TRIES] == 0,
            )
            for column in range(narrow):
                design.narrow_cells[place, column] = cells[step, design.indexes[column]]
            for column in range(design.wide_cells.shape[1]):
                design.wide_cells[place, column] = cells[step, design.indexes[narrow + column]]
            for column in range(design.values.shape[1]):
                design.values[place, column] = signals.values[step, column]
            place += 1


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
    """What a pass adds to."""

    gradient: Floats  # (weights)
    curvature: Floats  # (weights), or empty if not wanted
    start_counts: Floats  # (level): of the skill in hand, as are the posterior's move counts


@inlined
def _pass_back(
    terms: Terms, channel: int, slope: float, curvature: float, cells: Codes, values: Floats, sums: Sums
) -> None:
    spread(terms, channel, slope, 1, cells, values, sums.gradient)
    if len(sums.curvature):
        spread(terms, channel, curvature, 2, cells, values, sums.curvature)


@subroutine
def _close_skill(room: Chain, terms: Terms, cells: Codes, values: Floats, counts: Floats, sums: Sums) -> None:
    """Pass a skill's expected starts and moves back to its weights, and leave those counts at 0."""
    start, moves, sequences = room.starts[0], room.moves[0], 0.0
    for level in range(len(room.ladder.levels)):
        sequences += sums.start_counts[level]
    for level in range(len(room.ladder.levels)):
        expected, visits = sequences * start[level], 0.0
        seen = _SEEN_SHARE * expected * (1.0 - start[level])
        _pass_back(terms, int(START), sums.start_counts[level] - expected, seen, cells[level], values, sums)
        for target in within_reach(room.ladder, level):
            visits += counts[level, target]
        for target in within_reach(room.ladder, level):
            if target != level:
                channel, most = (UP, MOST_UP) if target > level else (DOWN, MOST_DOWN)
                chance = moves[level, target]
                left, odds = 1.0 - chance / most, chance / moves[level, level]
                slope = left * (counts[level, target] - counts[level, level] * odds)
                seen = _SEEN_SHARE * left * left * visits * chance * (1.0 + odds)
                _pass_back(terms, channel, slope, seen, cells[level], values, sums)
        sums.start_counts[level] = 0.0
        for target in within_reach(room.ladder, level):
            counts[level, target] = 0.0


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
        if uses(terms, GUESS):
            guessed = guess * (1.0 - guess / MOST_GUESS) / (chance * (1.0 - guess))
            by_guess += smoothed[level] * residual * guessed
            guess_information += smoothed[level] * variance * guessed * guessed
            known = (chance - guess) / (chance * (1.0 - guess))
            residual, variance = residual * known, variance * known * known
        mean += smoothed[level] * residual
        square += smoothed[level] * residual * residual
        information += smoothed[level] * variance
        if uses(terms, SLOPE):
            standing = slope * (level - 0.5 * (len(ladder.levels) - 1) + channels[ABILITY])
            by_slope += smoothed[level] * residual * standing
            slope_information += smoothed[level] * variance * standing * standing
    # Not knowing the level costs information (Louis 1982).
    information = max(information - (square - mean * mean), 0.1 * information)
    out[0, ITEM] = out[0, CONTEXT] = mean
    out[1, ITEM] = out[1, CONTEXT] = information
    out[0, ABILITY], out[1, ABILITY] = slope * mean, slope * slope * information
    out[0, SLOPE], out[1, SLOPE] = by_slope * (abs(channels[SLOPE]) < MOST_LOG_SLOPE), slope_information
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
    """Add a design to `sums`, and return its log-likelihood.

    `sides` says which sides' sequences to take.
    One sequence at a time, so that all stays in the cache: `room` has space for one skill's start and moves
    and for the longest sequence, as have `posterior`, `unpacked` and `channels`.
    `slopes` is scratch, (2, `STEP_CHANNELS`).
    """
    log_likelihood, ladder, skill = 0.0, room.ladder, -1
    counts, one = posterior.move_counts[0], design.values[0]  # The terms of levels take no other value.
    for sequence in range(len(design.skills)):
        if not sides[design.sides[sequence]]:
            continue
        if design.skills[sequence] != skill:
            if skill >= 0:
                _close_skill(room, terms, design.level_cells[skill], one, counts, sums)
            skill = design.skills[sequence]
            start_and_moves(
                ladder, terms, weights, design.level_cells[skill], one, room.starts[0], room.moves[0]
            )
        first = design.offsets[sequence]
        length = room.offsets[1] = design.offsets[sequence + 1] - first
        unpack(design, first, unpacked[:length])
        for step in range(length):
            cells, values = unpacked[step], design.values[first + step]
            for channel in range(STEP_CHANNELS):
                channels[step, channel] = total(terms, channel, weights, cells, values)
        for step in range(length):
            emit(ladder, terms, channels[step], room.right[step])
            room.outcomes[step] = design.outcomes[first + step]
            if len(room.lapses):
                room.lapses[step] = lapse_chance(channels[step], design.values[first + step])
        smooth(room, posterior)
        log_likelihood += posterior.log_likelihoods[0]
        for level in range(len(ladder.levels)):
            sums.start_counts[level] += posterior.smoothed[0, level]
        for step in range(length):
            cells, values, outcome = unpacked[step], design.values[first + step], room.outcomes[step]
            _slopes(
                ladder, terms, channels[step], outcome, room.right[step], posterior.smoothed[step], slopes
            )
            if len(room.lapses):
                kept = 1.0 - room.lapses[step] / MOST_LAPSE
                slopes[0, LAPSE] = (
                    -posterior.lapse_slopes[step] * MOST_LAPSE * kept * np.log(max(kept, 1e-300))
                )
                slopes[1, LAPSE] = slopes[0, LAPSE] ** 2
            for channel in range(0 if outcome in (RIGHT, WRONG) else LAPSE, STEP_CHANNELS):
                _pass_back(terms, channel, slopes[0, channel], slopes[1, channel], cells, values, sums)
    if skill >= 0:
        _close_skill(room, terms, design.level_cells[skill], one, counts, sums)
    return log_likelihood

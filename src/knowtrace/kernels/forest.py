"""The tuned two-state likelihood: prefix trees of answers, with several parameter sets side by side.

Learners of a skill start with the same few answers, so each shared prefix is worked through once, with a
count. A step waits on a division, so `LANES` parameter sets go through it together, as one vector.
"""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.chain import FLOOR, MARGIN
from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets, Outcomes, inlined, kernel, subroutine
from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG

LANES = 8
PRIOR, LEARN, GUESS, SLIP, FORGET = range(5)
PARAMETERS = 5

# The sums over a group's answers, for each lane.
LOG_LIKELIHOOD = 0
GRADIENT = 1
UNKNOWN_STEPS = GRADIENT + PARAMETERS  # How many steps are expected to find the skill unknown, for EM.
FISHER = UNKNOWN_STEPS + 1  # The lower triangle of the Fisher information, row by row.
SUMS = FISHER + PARAMETERS * (PARAMETERS + 1) // 2

# What `tally` counts for each group.
SEQUENCES, STEPS, ANSWERS, RIGHTS, REPEATERS, TREND, TREND_VARIANCE = range(7)
TALLIES = 7

# An edge's answers are multiplied together before one logarithm is taken, so it cannot be long.
LONGEST_EDGE = 24
# The slope in a rate that is held at 0 grows without limit over a long run, and its square must stay finite.
_STEEPEST = 1e100

# Everything in the inner loop is in one array, at fixed places, so that LLVM can see that nothing overlaps.
_VALUES = SUMS
_PATH = _VALUES + PARAMETERS
_STATE = _PATH + 1
_KNOWN, _UNKNOWN, _SLOPES = _STATE, _STATE + 1, _STATE + 2  # Slopes are those of the chance of unknown.
STATE_SIZE = (2 + PARAMETERS + 1) * LANES
WORK_SIZE = _STATE * LANES + STATE_SIZE


class Forest(NamedTuple):
    """A tree per group. Edges are in depth-first order, and their outcomes follow one another."""

    groups: Codes  # (trees)
    edge_offsets: Offsets  # (trees + 1)
    outcome_offsets: Offsets  # (trees + 1)
    outcomes: Outcomes
    edges: Codes  # (edges, 4): length, count, the slot that holds the state before it, and the slot for after


@kernel
def tally(outcomes: Outcomes, offsets: Offsets, groups: Codes, out: Floats) -> None:
    """Add up what a fit's doubts are judged from. The trend compares each sequence's halves."""
    for sequence in range(len(groups)):
        first, end = offsets[sequence], offsets[sequence + 1]
        half = (end - first) // 2
        steps = answers = rights = trend = 0
        for step in range(first, end):
            steps += outcomes[step] != QUESTION
            answers += outcomes[step] == RIGHT or outcomes[step] == WRONG
            rights += outcomes[step] == RIGHT
        for step in range(half):
            early, late = outcomes[first + step], outcomes[end - half + step]
            trend += int((early == WRONG) & (late == RIGHT)) - int((early == RIGHT) & (late == WRONG))
        sums = out[groups[sequence]]
        sums[SEQUENCES] += steps > 0
        sums[STEPS] += steps
        sums[ANSWERS] += answers
        sums[RIGHTS] += rights
        sums[REPEATERS] += steps > 1 and answers > 0
        sums[TREND] += trend
        sums[TREND_VARIANCE] += trend * trend


@inlined
def _split(outcomes: Outcomes, cursors: Offsets, low: int, high: int, wanted: int) -> int:
    """Bring to the front the sequences whose next outcome is `wanted`, and return where the rest start."""
    for member in range(low, high):
        position, end = cursors[member, 0], cursors[member, 1]
        cursors[member, 0], cursors[member, 1] = cursors[low, 0], cursors[low, 1]
        cursors[low, 0], cursors[low, 1] = position, end
        low += (outcomes[position] if position < end else QUESTION) == wanted
    return low


@kernel
def grow(
    outcomes: Outcomes, cursors: Offsets, tree_offsets: Offsets, pending: Offsets, forest: Forest
) -> None:
    """Fill `forest`. `cursors` has each sequence's first step and end, tree by tree, and is used up.

    There must be no questions. `pending` is scratch, (sequences + 1, 3).
    """
    edges = written = 0
    for tree in range(len(forest.groups)):
        waiting, low, high, slot = 0, tree_offsets[tree], tree_offsets[tree + 1], 0
        while True:
            # Those of low..high that go on do so in up to three branches. Ended sequences stay behind.
            for outcome in (WRONG, RIGHT, STUDY):
                rest = _split(outcomes, cursors, low, high, outcome)
                if rest > low:
                    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = low, rest, slot
                    waiting += 1
                low = rest
            if waiting == 0:
                break
            waiting -= 1
            low, high, source = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
            # The last branch to be taken may overwrite the state that it starts from.
            slot = source + (waiting > 0 and pending[waiting - 1, 2] == source)
            lead = cursors[low, 0]
            length = min(cursors[low, 1] - lead, LONGEST_EDGE)
            for member in range(low + 1, high):
                position, shared = cursors[member, 0], 1
                length = min(length, cursors[member, 1] - position)
                while shared < length and outcomes[position + shared] == outcomes[lead + shared]:
                    shared += 1
                length = shared
                if length == 1:
                    break
            for member in range(low, high):
                cursors[member, 0] += length
            for step in range(length):
                forest.outcomes[written + step] = outcomes[lead + step]
            edge = forest.edges[edges]
            edge[0], edge[1], edge[2], edge[3] = length, high - low, source, slot
            edges, written = edges + 1, written + length
        forest.edge_offsets[tree + 1], forest.outcome_offsets[tree + 1] = edges, written


@subroutine  # Inlined, its sums are moved from their aligned places to the stack, which is slower.
def _step(work: Floats, outcome: int, count: float) -> None:
    """One step in every lane, carrying the state's derivatives forward with it."""
    base, sign = (1.0 * (outcome != RIGHT)), (1.0 * (outcome == RIGHT)) - (1.0 * (outcome == WRONG))
    for lane in range(LANES):
        learn, forget = work[(_VALUES + LEARN) * LANES + lane], work[(_VALUES + FORGET) * LANES + lane]
        guess, slip = work[(_VALUES + GUESS) * LANES + lane], work[(_VALUES + SLIP) * LANES + lane]
        known, unknown = work[_KNOWN * LANES + lane], work[_UNKNOWN * LANES + lane]
        if_unknown, if_known = base + sign * guess, base + sign - sign * slip
        chance = unknown * if_unknown + known * if_known
        otherwise = unknown * (1.0 - if_unknown) + known * (1.0 - if_known) + 1e-30
        inverse_both = 1.0 / (chance * otherwise)
        inverse = inverse_both * otherwise
        work[_PATH * LANES + lane] *= chance
        unknown_lift, known_lift = if_unknown * inverse, if_known * inverse
        now_unknown, now_known = unknown * unknown_lift, known * known_lift

        at = _SLOPES * LANES + lane
        by_prior, by_learn, by_guess = work[at], work[at + LANES], work[at + 2 * LANES]
        by_slip, by_forget, by_tilt = work[at + 3 * LANES], work[at + 4 * LANES], work[at + 5 * LANES]
        gap = if_unknown - if_known
        slopes = (
            gap * by_prior,
            gap * by_learn,
            gap * by_guess + sign * unknown,
            gap * by_slip - sign * known,
            gap * by_forget,
        )
        cell = FISHER
        for row in range(PARAMETERS):
            work[(GRADIENT + row) * LANES + lane] += count * inverse * slopes[row]
            for column in range(row + 1):
                work[cell * LANES + lane] += count * inverse_both * slopes[row] * slopes[column]
                cell += 1
        # Tilt every emission from unknown by a factor: the likelihood's slope in it counts those steps.
        work[UNKNOWN_STEPS * LANES + lane] += count * (inverse * gap * by_tilt + now_unknown)

        persists = (1.0 - learn - forget) * (now_unknown > FLOOR)
        carried, direct = persists * unknown_lift * known_lift, persists * inverse
        now_unknown, now_known = max(now_unknown, FLOOR), max(now_known, FLOOR)
        work[at] = max(carried * by_prior, -_STEEPEST)
        work[at + LANES] = max(carried * by_learn - now_unknown, -_STEEPEST)
        work[at + 2 * LANES] = carried * by_guess + direct * now_known * (sign * unknown)
        work[at + 3 * LANES] = carried * by_slip + direct * now_unknown * (sign * known)
        work[at + 4 * LANES] = min(carried * by_forget + now_known, _STEEPEST)
        work[at + 5 * LANES] = carried * by_tilt + persists * now_unknown * now_known
        work[_UNKNOWN * LANES + lane] = now_unknown * (1.0 - learn) + now_known * forget
        work[_KNOWN * LANES + lane] = now_known * (1.0 - forget) + now_unknown * learn


@kernel
def evaluate(
    forest: Forest, values: Floats, wanted: Flags, work: Floats, slots: Floats, sums: Floats
) -> None:
    """Fill `sums`, (trees, SUMS, lane), for the wanted groups, at `values`, (groups, parameter, lane).

    `work` is `WORK_SIZE` of scratch, best aligned, and `slots` has a row of `STATE_SIZE` for each slot.
    """
    for tree in range(len(forest.groups)):
        group = forest.groups[tree]
        if not wanted[group]:
            continue
        for cell in range(WORK_SIZE):
            work[cell] = 0.0
        for lane in range(LANES):
            for parameter in range(PARAMETERS):
                margin = MARGIN * (parameter in (GUESS, SLIP))
                value = min(max(values[group, parameter, lane], margin), 1.0 - margin)
                work[(_VALUES + parameter) * LANES + lane] = value
            work[_KNOWN * LANES + lane] = values[group, PRIOR, lane]
            work[_UNKNOWN * LANES + lane] = 1.0 - values[group, PRIOR, lane]
            work[(_SLOPES + PRIOR) * LANES + lane] = -1.0
            work[_PATH * LANES + lane] = 1.0
        position, slot, end = forest.outcome_offsets[tree], 0, forest.edge_offsets[tree + 1]
        for edge in range(forest.edge_offsets[tree], end):
            length, count, source = forest.edges[edge, 0], forest.edges[edge, 1], forest.edges[edge, 2]
            if source != slot:
                for cell in range(STATE_SIZE):
                    work[_STATE * LANES + cell] = slots[source, cell]
            slot = forest.edges[edge, 3]
            if slot != source:
                for cell in range(STATE_SIZE):
                    slots[source, cell] = work[_STATE * LANES + cell]
            for step in range(position, position + length):
                _step(work, forest.outcomes[step], float(count))
            position += length
            for lane in range(LANES):
                work[LOG_LIKELIHOOD * LANES + lane] += count * np.log(work[_PATH * LANES + lane])
                work[_PATH * LANES + lane] = 1.0
        for total in range(SUMS):
            for lane in range(LANES):
                sums[tree, total, lane] = work[total * LANES + lane]


@kernel
def collect(groups: Codes, wanted: Flags, sums: Floats, totals: Floats) -> None:
    """Add the wanted trees' sums to their groups' totals."""
    for tree in range(len(groups)):
        if wanted[groups[tree]]:
            for total in range(SUMS):
                for lane in range(LANES):
                    totals[groups[tree], total, lane] += sums[tree, total, lane]

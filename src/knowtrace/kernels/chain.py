"""The hidden chain of levels that every model is, and its filter.

One step is: perhaps lapse a level with the time gone by, answer, be conditioned on the answer, and move.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from knowtrace.kernels.jit import Codes, Floats, Offsets, Outcomes, inlined, kernel
from knowtrace.outcomes import QUESTION, RIGHT, STUDY, WRONG

# No possible level's chance falls below this, so that no run of answers can rule one out for good.
FLOOR = 1e-250
# How near to 0 or 1 the chance of a right answer may come.
MARGIN = 1e-12

# A state is the chance of each level, followed by these counts. A run of wrong answers is negative.
ANSWERS, RIGHTS, RUN = -3, -2, -1
COUNTS = 3


class Ladder(NamedTuple):
    """A chain's size, held as lengths: numba knows a tuple's when it compiles, and unrolls the loops."""

    levels: Sized
    reach: Sized
    """One longer than the most levels that a move can cross."""

    @staticmethod
    def of(levels: int, reach: int) -> "Ladder":
        """The two default ladders get code of their own, and all others share one."""
        if (levels, reach) in ((2, 1), (7, 1)):
            return Ladder((0,) * levels, (0, 0))
        return Ladder(np.empty(levels), np.empty(reach + 1))


class Chain(NamedTuple):
    """Sequences of steps, and their probabilities as tables with the row that each takes."""

    ladder: Ladder
    offsets: Offsets  # (sequences + 1)
    outcomes: Outcomes  # (steps)
    starts: Floats  # (any, level)
    start_of: Codes  # (sequences)
    right: Floats  # (any, level): the chance of a right answer
    right_of: Codes  # (steps)
    moves: Floats  # (any, from level, to level): after the answer
    moves_of: Codes  # (steps)
    lapses: Floats  # (steps), or empty: the chance of having dropped a level before the answer


class Bars(NamedTuple):
    """The level at which mastery starts, before and after each step's answer."""

    before: Floats
    after: Floats
    capped: bool
    """Whether runs of answers set a ceiling and a floor on mastery."""


@inlined
def sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + np.exp(-logit))  # type: ignore[no-any-return]


@inlined
def lapse(ladder: Ladder, state: Floats, chance: float) -> None:
    """Drop one level, with this chance."""
    for level in range(1, len(ladder.levels)):
        fallen = state[level] * chance
        state[level - 1] += fallen
        state[level] -= fallen


@inlined
def condition(ladder: Ladder, state: Floats, right: Floats, outcome: int, into: Floats) -> float:
    """Apply Bayes' rule to a step's outcome, and return the chance that the outcome had."""
    # Arithmetic, since a branch on the answer cannot be predicted. With no answer, each level gets 1.
    base, sign = (1.0 * (outcome != RIGHT)), (1.0 * (outcome == RIGHT)) - (1.0 * (outcome == WRONG))
    evidence = 0.0
    for level in range(len(ladder.levels)):
        into[level] = state[level] * (base + sign * right[level])
        evidence += into[level]
    scale = 1.0 / evidence
    for level in range(len(ladder.levels)):
        chance = into[level] * scale
        into[level] = FLOOR if 0.0 < chance < FLOOR else chance
    return evidence


@inlined
def within_reach(ladder: Ladder, level: int) -> range:
    """The levels one move away at most."""
    return range(max(level - len(ladder.reach) + 1, 0), min(level + len(ladder.reach), len(ladder.levels)))


@inlined
def move(ladder: Ladder, state: Floats, moves: Floats, into: Floats) -> None:
    """The learning step."""
    for level in range(len(ladder.levels)):
        chance = 0.0
        for source in within_reach(ladder, level):
            chance += state[source] * moves[source, level]
        into[level] = chance


@inlined
def mastery(ladder: Ladder, state: Floats, bar: float, run: float) -> float:
    """The chance of standing above `bar`, each level being spread evenly over its width.

    Hard items, or a strong record elsewhere, can excuse any number of wrong answers. So a run of them sets
    a ceiling: 0.93 after two in a row, 0.04 after ten. Likewise a bar near the top of the ladder can hold
    back a learner who is always right, so right ones set a floor: 0.38 after five, 0.95 after ten.
    """
    chance = 0.0
    for level in range(len(ladder.levels)):
        chance += state[level] * min(max(level + 0.5 - bar, 0.0), 1.0)
    if run == 0:
        return min(chance, 1.0)
    odds = (1 << min(int(abs(run)), 40)) - 1.0
    return min(max(chance, odds / (odds + 50.0)), 1.0) if run > 0 else min(chance, 40.0 / (40.0 + odds))


@inlined
def lengthened(run: float, answers: float, outcome: int) -> float:
    """The run after one more step. A wrong first answer counts as five, with no right one to outweigh it."""
    if_right, if_wrong = max(run, 0.0) + 1.0, min(run, 0.0) - 1.0 - 4.0 * (answers == 0)
    return if_right if outcome == RIGHT else if_wrong if outcome == WRONG else run


@inlined
def take_step(chain: Chain, bars: Bars, step: int, state: Floats, scratch: Floats) -> tuple[float, ...]:
    """Carry `state` through one step. Returns `p_correct`, and mastery before, filtered and after."""
    ladder, outcome = chain.ladder, chain.outcomes[step]
    right = chain.right[chain.right_of[step]]
    for level in range(len(ladder.levels)):
        scratch[level] = state[level]
    if len(chain.lapses):
        lapse(ladder, scratch, chain.lapses[step])
    p_correct = 0.0
    for level in range(len(ladder.levels)):
        p_correct += scratch[level] * right[level]
    before = filtered = after = mastery(ladder, scratch, bars.before[step], state[RUN] * bars.capped)
    if outcome != QUESTION:
        state[RUN] = lengthened(state[RUN], state[ANSWERS], outcome)
        state[ANSWERS] += outcome != STUDY
        state[RIGHTS] += outcome == RIGHT
        condition(ladder, scratch, right, outcome, scratch)
        filtered = mastery(ladder, scratch, bars.after[step], state[RUN] * bars.capped)
        move(ladder, scratch, chain.moves[chain.moves_of[step]], state)
        after = mastery(ladder, state, bars.after[step], state[RUN] * bars.capped)
    return p_correct, before, filtered, after


@kernel
def run_filter(chain: Chain, bars: Bars, states: Floats, scratch: Floats, results: Floats) -> None:
    """Carry each sequence's row of `states` through its steps, with `take_step`'s results a row each."""
    for sequence in range(len(chain.offsets) - 1):
        state = states[sequence]
        for step in range(chain.offsets[sequence], chain.offsets[sequence + 1]):
            result = take_step(chain, bars, step, state, scratch)
            for column in range(len(result)):
                results[step, column] = result[column]


@inlined
def blend(mean: float, count: int, chance: float) -> float:
    """Take one more skill's prediction into those of `count` others, by averaging their logits."""
    if count == 0:
        return chance
    return sigmoid((count * np.log(mean / (1.0 - mean)) + np.log(chance / (1.0 - chance))) / (count + 1))


@kernel
def predict_rows(chain: Chain, bars: Bars, rows: Codes, scratch: Floats, counts: Codes, out: Floats) -> None:
    """Filter every sequence from its start, into `out`: (`take_step`'s results, the log's rows).

    A row with several steps gets their blended prediction and lowest masteries. `counts` has a zero for each
    row, or is empty if none has several. `scratch` is (2, levels + `COUNTS`).
    """
    state, levels = scratch[0], len(chain.ladder.levels)
    for sequence in range(len(chain.offsets) - 1):
        for level in range(levels):
            state[level] = chain.starts[chain.start_of[sequence], level]
        state[ANSWERS] = state[RIGHTS] = state[RUN] = 0.0
        for step in range(chain.offsets[sequence], chain.offsets[sequence + 1]):
            row = rows[step]
            p_correct, before, filtered, after = take_step(chain, bars, step, state, scratch[1])
            if len(counts):
                if counts[row]:
                    p_correct, before = blend(out[0, row], counts[row], p_correct), min(out[1, row], before)
                    filtered, after = min(out[2, row], filtered), min(out[3, row], after)
                counts[row] += 1
            out[0, row], out[1, row], out[2, row], out[3, row] = p_correct, before, filtered, after

"""The joint model's step for one answer at a time, through the functions that batch use goes through."""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels import context, joint, terms
from knowtrace.kernels.chain import Bars, Ladder, blend
from knowtrace.kernels.context import SKILL_STATE, STANDING, Rates
from knowtrace.kernels.jit import Codes, Floats, brief_kernel, inlined
from knowtrace.kernels.single import one_step
from knowtrace.kernels.terms import Indexes, Terms
from knowtrace.outcomes import QUESTION

# The rows of `Fitted.scratch`.
_LEARNER, _TRIED, _CHANNELS, _RIGHT, _LEVELS = range(5)
SCRATCH_ROWS = 5


class Fitted(NamedTuple):
    """A fitted model, and room for one step. The last row of a table by skill is for unknown ones."""

    rates: Rates
    indexes: Indexes
    terms: Terms
    weights: Floats
    fresh: Floats  # (skills + 1, as a row of `skills` below)
    moves: Floats  # (skills + 1, from level, to level)
    bars: Floats  # (skills + 1)
    codes: Codes  # (1, signals), which comes with the users' columns filled in
    values: Floats  # (signals), likewise
    cells: Codes  # (1, indexes)
    scratch: Floats  # (SCRATCH_ROWS, enough)


@inlined
def copy(source: Floats, into: Floats) -> None:
    for place in range(len(source)):
        into[place] = source[place]


@brief_kernel
def step(
    fitted: Fitted,
    learner: Floats,
    skills: Floats,
    items: Floats,
    members: Codes,
    slot: int,
    item: int,
    group: int,
    outcome: int,
    time: float,
) -> tuple[float, float]:
    """Carry a learner through an answer or a question. Returns `p_correct`, and the lowest mastery after.

    A row of `skills` is the learner's state on a skill, and then its chain's. `members` has a row for each of
    the answer's skills: its row in `skills` (-1 for none yet), its code, and the code of them all as a set.
    `slot` is the item's row in `items`: the empty row 0 for one that was never tried, and -1 for no item.
    """
    rates, codes, values, scratch = fitted.rates, fitted.codes[0], fitted.values, fitted.scratch
    right, channels, tried = (
        scratch[_RIGHT, : fitted.moves.shape[1]],
        scratch[_CHANNELS],
        items[max(slot, 0)],
    )
    ladder = Ladder(right, (0, 0))
    # The signals come from the state before the answer, and the bar after it from the state after.
    copy(learner, scratch[_LEARNER])
    copy(tried, scratch[_TRIED])
    if outcome != QUESTION:
        rate = 0.0
        for member in range(len(members)):
            rate += rates.skills[members[member, 1]] / len(members)
        context.remember_attempt(rates, learner, tried, slot, item, rate, outcome, time)
    p_correct, lowest = 0.0, np.inf
    for member in range(len(members)):
        row, skill = members[member, 0], members[member, 1]
        practised = skills[row] if row >= 0 else fitted.fresh[skill]
        codes[context.SKILL], codes[context.LEVEL], codes[context.SKILL_SET] = skill, -1, members[member, 2]
        codes[context.ITEM], codes[context.ITEM_GROUP] = item, group
        context.read_attempt(rates, scratch[_LEARNER], scratch[_TRIED], slot, time, codes, values)
        context.read_skill(scratch[_LEARNER], practised, time, codes, values)
        terms.find_cells(fitted.indexes, fitted.codes, fitted.cells)
        for channel in range(joint.STEP_CHANNELS):
            channels[channel] = terms.total(fitted.terms, channel, fitted.weights, fitted.cells[0], values)
        joint.emit(ladder, fitted.terms, channels, right)
        lapse = joint.lapse_chance(channels, values) if joint.uses(fitted.terms, terms.LAPSE) else 0.0
        before = fitted.bars[skill] - practised[STANDING]
        if outcome != QUESTION:
            context.remember_skill(rates, learner, practised, outcome, time)
        bars = Bars((before,), (fitted.bars[skill] - practised[STANDING],), True)  # type: ignore[arg-type]
        result = one_step(
            ladder,
            practised[SKILL_STATE:],
            right,
            fitted.moves[skill],
            outcome,
            lapse,
            bars,
            scratch[_LEVELS],
        )
        p_correct, lowest = blend(p_correct, member, result[0]), min(lowest, result[3])
    return p_correct, lowest

"""The filter for a chain that is one per learner, across skills."""

from typing import NamedTuple

from knowtrace.kernels.chain import RUN, Bars, Chain, mastery, take_step
from knowtrace.kernels.jit import Codes, Floats, kernel
from knowtrace.outcomes import QUESTION


class Turns(NamedTuple):
    """The steps of all sequences, in the order that each learner took them."""

    steps: Codes
    sequences: Codes  # (turns)
    learners: Codes  # (turns): counted from 0
    rows: Codes  # (turns): neighbours with the same row are one answer


@kernel
def run_filter(
    chain: Chain, bars: Bars, turns: Turns, learners: Floats, states: Floats, scratch: Floats, results: Floats
) -> None:
    """As `chain.run_filter`, but each step starts from its learner's row of `learners`, and updates it.

    A sequence's state keeps its own counts, and the levels as they stood at its last answer, which is where
    its mastery is read from. `scratch` is (3, a state's size).
    """
    levels, skills = len(chain.ladder.levels), 0
    asked, total = scratch[1], scratch[2]
    for turn in range(len(turns.steps)):
        step, learner = turns.steps[turn], learners[turns.learners[turn]]
        state = states[turns.sequences[turn]]
        held = mastery(chain.ladder, state, bars.before[step], state[RUN] * bars.capped)
        question = chain.outcomes[step] == QUESTION
        carried = asked if question else state
        for level in range(levels):
            carried[level] = learner[level]
        p_correct, _, filtered, after = take_step(chain, bars, step, carried, scratch[0])
        results[step, 0], results[step, 1] = p_correct, held
        results[step, 2], results[step, 3] = (held, held) if question else (filtered, after)
        if question:
            continue
        for level in range(levels):
            total[level] = total[level] * (skills > 0) + state[level]
        skills += 1
        if turn + 1 == len(turns.steps) or turns.rows[turn + 1] != turns.rows[turn]:
            share, skills = 1.0 / skills, 0
            for level in range(levels):
                learner[level] = total[level] * share

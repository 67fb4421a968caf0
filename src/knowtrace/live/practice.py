"""How much practice is left, from simulating the learner under their own model."""

from functools import cache

import numpy as np

from knowtrace.kernels.chain import ANSWERS, RIGHTS
from knowtrace.kernels.jit import QUESTION, RIGHT, WRONG, Floats, brief_kernel, inlined
from knowtrace.kernels.single import tabular_step
from knowtrace.models.following import Outlook
from knowtrace.models.tracing import is_mastered

HORIZON = 100
_FUTURES = 201

_is_mastered = inlined(is_mastered)


def answers_left(outlook: Outlook, threshold: float, min_answers: int) -> int | None:
    """The median number of further answers until the skill is mastered; None if that is beyond `HORIZON`."""
    futures = np.tile(outlook.state, (_FUTURES, 1))
    _, right, moves, bar, shape = outlook
    return _median(futures, right, moves, bar, shape, float(threshold), int(min_answers), _draws()) or None


@cache
def _draws() -> Floats:
    """The same each time, so that the estimate only changes with the state."""
    evenly = np.tile((np.arange(_FUTURES) + 0.5) / _FUTURES, (HORIZON, 1))
    return np.random.default_rng(0).permuted(evenly, axis=1)


@brief_kernel
def _median(
    futures: Floats,
    right: Floats,
    moves: Floats,
    bar: float,
    shape: Floats,
    threshold: float,
    min_answers: int,
    draws: Floats,
) -> int:
    going = len(futures)
    for answers in range(len(draws)):
        for future in range(going - 1, -1, -1):
            state = futures[future]
            p_correct = tabular_step(state, right, moves, bar, QUESTION, shape)[0]
            outcome = RIGHT if draws[answers, future] < p_correct else WRONG
            mastery = tabular_step(state, right, moves, bar, outcome, shape)[3]
            if _is_mastered(mastery, state[ANSWERS], state[RIGHTS], threshold, min_answers):
                going -= 1
                for place in range(len(state)):
                    state[place] = futures[going, place]
        if 2 * going < len(futures):
            return answers + 1
    return 0

"""How much practice is left, from simulating a learner's futures under their own model.

Each kernel takes a row of `futures` for each, and returns the median number of answers until the skill is
mastered, or 0 if that is beyond `HORIZON`. A row ends with the state of the skill's chain.
"""

from typing import Any

import numpy as np

from knowtrace.kernels import joint_single
from knowtrace.kernels.chain import ANSWERS, RIGHTS
from knowtrace.kernels.jit import Codes, Floats, brief_kernel, inlined
from knowtrace.kernels.single import tabular_step
from knowtrace.models.following.follower import Rule
from knowtrace.models.tracing import is_mastered
from knowtrace.outcomes import QUESTION, RIGHT, WRONG

HORIZON = 50
FUTURES = 51
# The same each time, so that the estimate only changes with the state.
_DRAWS = np.random.default_rng(0).permuted(
    np.tile((np.arange(FUTURES) + 0.5) / FUTURES, (HORIZON, 1)), axis=1
)

_is_mastered = inlined(is_mastered)


def futures_of(state: Floats) -> Floats:
    return state[None].repeat(FUTURES, axis=0)


@inlined
def _retired(futures: Floats, going: int, future: int, mastery: float, rule: Rule) -> bool:
    """The first `going` rows have not mastered it. If this one now has, the last of them takes its place."""
    state = futures[future]
    if not _is_mastered(mastery, state[ANSWERS], state[RIGHTS], rule[0], rule[1]):
        return False
    joint_single.copy(futures[going - 1], state)
    return True


@brief_kernel
def under_tables(futures: Floats, right: Floats, moves: Floats, bar: float, shape: Floats, rule: Rule) -> int:
    going = FUTURES
    for answers in range(HORIZON):
        for future in range(going - 1, -1, -1):
            p_correct = tabular_step(futures[future], right, moves, bar, QUESTION, shape)[0]
            outcome = RIGHT if _DRAWS[answers, future] < p_correct else WRONG
            mastery = tabular_step(futures[future], right, moves, bar, outcome, shape)[3]
            going -= _retired(futures, going, future, mastery, rule)
        if 2 * going < FUTURES:
            return answers + 1
    return 0


@brief_kernel
def under_joint(
    futures: Floats,
    owns: Floats,
    fitted: joint_single.Fitted,
    untried: Floats,
    members: Codes,
    item: int,
    group: int,
    time: float,
    rule: Rule,
) -> int:
    """Each answer is a first try at a like item. `owns` has the learner's own state for each future."""
    going = FUTURES
    # As constants, these would each have `step` compiled anew.
    slot: Any = np.int64(-1)
    question: Any = np.int64(QUESTION)
    for answers in range(HORIZON):
        now = np.nan if answers else time
        for future in range(going - 1, -1, -1):
            members[0, 0] = future
            own = owns[future]
            asked = joint_single.step(
                fitted, own, futures, untried, members, slot, item, group, question, now
            )
            outcome = RIGHT if _DRAWS[answers, future] < asked[0] else WRONG
            mastery = joint_single.step(
                fitted, own, futures, untried, members, slot, item, group, outcome, now
            )[1]
            if _retired(futures, going, future, mastery, rule):
                going -= 1
                joint_single.copy(owns[going], own)
        if 2 * going < FUTURES:
            return answers + 1
    return 0

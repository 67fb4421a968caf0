"""Running a chain that is one per learner, across skills."""

import numpy as np

from knowtrace.kernels.across import Turns
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models.steps import Shard, Steps, sorted_by_code


def turns_of(shard: Shard, steps: Steps, places: Codes) -> Turns:
    """The steps in the order of their rows, with closing questions last.

    `places` is scratch that shards share: an entry for each row of the log.
    """
    places[shard.rows] = np.arange(len(shard.rows), dtype=np.int32)
    order, _ = sorted_by_code(steps.column(places, len(shard.rows)), len(shard.rows) + 1)
    sequences = steps.sequence_of[order]
    return Turns(
        order, sequences, steps.learners[sequences] - np.int32(shard.first_learner), steps.rows[order]
    )


def merge_skills(turns: Turns, results: Floats, merged: Floats) -> None:
    """Give each row, in `merged`, the mean logit of its steps' predictions and their lowest masteries."""
    firsts = np.flatnonzero(np.diff(turns.rows, prepend=-1))
    of_rows = results[turns.steps]
    if len(firsts) < len(of_rows):
        logits = np.add.reduceat(np.log(of_rows[:, 0] / (1 - of_rows[:, 0])), firsts)
        of_rows = np.minimum.reduceat(of_rows, firsts)
        of_rows[:, 0] = 1 / (1 + np.exp(-logits / np.diff(firsts, append=len(results))))
    merged[:, turns.rows[firsts]] = of_rows.T

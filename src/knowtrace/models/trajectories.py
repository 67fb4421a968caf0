"""Each learner's course through each skill. `predict` merges an answer's skills; this keeps them apart."""

import numpy as np
import polars as pl

from knowtrace.data.log import Log
from knowtrace.models.base import Model
from knowtrace.models.steps import Shard, shards_of
from knowtrace.models.tracing import PREDICTED, run_filter
from knowtrace.models.workers import Workers
from knowtrace.outcomes import RIGHT, WRONG


def trajectories(model: Model, log: Log) -> pl.DataFrame:
    """A row per answer and skill, with those of a learner and skill together and in order.

    Gives `learner`, `skill`, the log's `row`, `attempt` (from 1), `correct` and `tracing.PREDICTED`.
    """
    planner = model.parameters.planner(log)

    def trace(shard: Shard) -> pl.DataFrame:
        plan = planner(shard, False)
        steps = plan.steps
        answered = np.flatnonzero((steps.outcomes == RIGHT) | (steps.outcomes == WRONG))
        sequences = steps.sequence_of[answered]
        return pl.DataFrame(
            {
                "learner": log.labels("learner").names.gather(steps.learners[sequences]),
                "skill": log.tags.names.gather(steps.skills[sequences]),
                "row": steps.rows[answered],
                "attempt": np.arange(len(sequences)) - np.searchsorted(sequences, sequences) + 1,
                "correct": steps.outcomes[answered],
                **dict(zip(PREDICTED, run_filter(plan).results[answered].T, strict=True)),
            }
        )

    with Workers(model.threads) as workers:
        return pl.concat(workers.map(trace, shards_of(log), "Tracing"))

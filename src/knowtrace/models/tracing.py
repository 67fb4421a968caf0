"""Running any fitted model over a log: predictions, mastery and decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels import chain, hindsight
from knowtrace.kernels.jit import Floats
from knowtrace.models.fitted import Parameters, Plan
from knowtrace.models.steps import Shard, has_several_skills, shards_of
from knowtrace.models.workers import Workers

PREDICTED = ("p_correct", "mastery_before", "mastery_filtered", "mastery_after")

Columns = dict[str, NDArray[Any] | pl.Series]
RowTracer = Callable[[Parameters, Log, Workers], Columns]


@dataclass(frozen=True, eq=False)
class Filtered:
    """The filter's results."""

    results: Floats
    """(steps, `PREDICTED`)"""
    states: Floats
    """Each sequence's state after its last step: the chance of each level, then `chain.COUNTS` counts."""


def run_filter(plan: Plan) -> Filtered:
    """Filter every sequence from its start."""
    levels = len(plan.chain.ladder.levels)
    states = np.zeros((len(plan.chain.start_of), levels + chain.COUNTS))
    states[:, :levels] = plan.chain.starts.take(plan.chain.start_of, axis=0)
    results = np.empty((len(plan.steps.rows), len(PREDICTED)))
    chain.run_filter(plan.chain, plan.bars, states, np.empty(levels), results)
    return Filtered(results, states)


def predict(parameters: Parameters, log: Log, workers: Workers) -> Columns:
    """The columns that `Model.predict` adds."""
    planner = parameters.planner(log)
    merged, fallback = np.empty((len(PREDICTED), len(log))), np.zeros(len(log), np.bool_)
    counts = np.zeros(len(log) if has_several_skills(log) else 0, np.int32)

    def trace(shard: Shard) -> None:
        plan = planner(shard, False)
        scratch = np.empty((2, len(plan.chain.ladder.levels) + chain.COUNTS))
        chain.predict_rows(plan.chain, plan.bars, plan.steps.rows, scratch, counts, merged)
        fallback[plan.steps.rows[plan.fallback]] = True

    workers.map(trace, shards_of(log), "Predicting")
    masteries = {
        name: _blank_without_skill(values, log)
        for name, values in zip(PREDICTED[1:], merged[1:], strict=True)
    }
    return {PREDICTED[0]: merged[0], **masteries, "fallback": fallback}


def is_mastered(mastery: Any, answers: Any, rights: Any, threshold: float, min_answers: int) -> Any:
    """The rule for calling a skill mastered, on numbers or arrays."""
    return (mastery >= threshold) & (answers >= min_answers) & (rights >= 1)


def mastery(
    parameters: Parameters, log: Log, workers: Workers, threshold: float, min_answers: int
) -> pl.DataFrame:
    """One row per learner and skill, from a closing question on each sequence."""
    planner = parameters.planner(log)

    def trace(shard: Shard) -> pl.DataFrame:
        plan = planner(shard, True)
        steps, filtered = plan.steps, run_filter(plan)
        order = np.lexsort((steps.skills, steps.learners))
        order = order[steps.skills[order] != BLANK]
        closing, states = filtered.results[steps.offsets[1:][order] - 1], filtered.states[order]
        answers, rights = states[:, chain.ANSWERS].astype(np.int64), states[:, chain.RIGHTS].astype(np.int64)
        columns = {
            "learner": log.labels("learner").names.gather(steps.learners[order]),
            "skill": log.tags.names.gather(steps.skills[order]),
            "answers": answers,
            "right": rights,
            "mastery": closing[:, 1],
            "mastered": is_mastered(closing[:, 1], answers, rights, threshold, min_answers),
            "p_correct": closing[:, 0],
        }
        if (levels := len(plan.chain.ladder.levels)) > 2:
            columns["level"] = states[:, :levels] @ np.arange(levels, dtype=np.float64)
        return pl.DataFrame({**columns, **{name: values[order] for name, values in plan.standing.items()}})

    return pl.concat(workers.map(trace, shards_of(log), "Tracing"))


def decode(parameters: Parameters, log: Log, workers: Workers) -> Columns:
    """The columns that `Model.decode` adds. A row with several skills gets the lowest of each."""
    planner = parameters.planner(log)
    lowest = np.full((2, len(log)), np.inf)

    def trace(shard: Shard) -> None:
        plan = planner(shard, False)
        posterior = hindsight.Posterior.room_for(plan.chain)
        steps, levels = posterior.smoothed.shape
        path, smoothed = np.empty(steps, np.int32), np.empty(steps)
        hindsight.smooth(plan.chain, posterior)
        hindsight.smoothed_mastery(plan.chain, plan.bars, posterior.smoothed, smoothed)
        hindsight.viterbi(plan.chain, np.zeros((steps, levels), np.int32), np.empty((2, levels)), path)
        np.minimum.at(lowest[0], plan.steps.rows, path.astype(np.float64))
        np.minimum.at(lowest[1], plan.steps.rows, smoothed)

    workers.map(trace, shards_of(log), "Decoding")
    return {
        "state": _blank_without_skill(lowest[0].astype(np.int64), log),
        "mastery_smoothed": _blank_without_skill(lowest[1], log),
    }


def _blank_without_skill(values: NDArray[Any], log: Log) -> NDArray[Any] | pl.Series:
    if log.frame["skill"].null_count() == 0:
        return values
    return pl.Series(values).scatter(np.flatnonzero(log.tags.sets.codes == BLANK), None)

"""Running any fitted model over a log: predictions, mastery and decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels import across, chain, hindsight
from knowtrace.kernels.jit import Floats
from knowtrace.models.across import merge_skills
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
    chances: Floats
    """(sequences, level) after the learner's last step, which may have been on another skill."""


def run_filter(plan: Plan) -> Filtered:
    """Filter every sequence from its start."""
    levels = len(plan.chain.ladder.levels)
    states = np.zeros((len(plan.chain.start_of), levels + chain.COUNTS))
    states[:, :levels] = plan.chain.starts.take(plan.chain.start_of, axis=0)
    results = np.empty((len(plan.steps.rows), len(PREDICTED)))
    if plan.turns is None:
        chain.run_filter(plan.chain, plan.bars, states, np.empty(levels), results)
        return Filtered(results, states, states[:, :levels])
    learner_of = np.empty(len(states), np.int32)
    learner_of[plan.turns.sequences] = plan.turns.learners
    learners = np.empty((learner_of.max(initial=0) + 1, levels))
    learners[learner_of] = states[:, :levels]
    across.run_filter(
        plan.chain, plan.bars, plan.turns, learners, states, np.zeros((3, states.shape[1])), results
    )
    return Filtered(results, states, learners[learner_of])


def predict(parameters: Parameters, log: Log, workers: Workers) -> Columns:
    """The columns that `Model.predict` adds."""
    planner = parameters.planner(log)
    merged, fallback = np.empty((len(PREDICTED), len(log))), np.zeros(len(log), np.bool_)
    counts = np.zeros(len(log) if has_several_skills(log) else 0, np.int32)

    def trace(shard: Shard) -> None:
        plan = planner(shard, False)
        if plan.turns is None:
            scratch = np.empty((2, len(plan.chain.ladder.levels) + chain.COUNTS))
            chain.predict_rows(plan.chain, plan.bars, plan.steps.rows, scratch, counts, merged)
        else:
            merge_skills(plan.turns, run_filter(plan).results, merged)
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
        standing = {**_mean_standing(plan, filtered.chances), **plan.standing}
        return pl.DataFrame({**columns, **{name: values[order] for name, values in standing.items()}})

    return pl.concat(workers.map(trace, shards_of(log), "Tracing"))


def decode(parameters: Parameters, log: Log, workers: Workers) -> Columns:
    """The columns that `Model.decode` adds. A row with several skills gets the lowest of each."""
    planner = parameters.planner(log)
    lowest: dict[str, NDArray[Any]] = {}
    making, several = Lock(), has_several_skills(log)

    def trace(shard: Shard) -> None:
        plan = planner(shard, False)
        steps = plan.steps
        if plan.turns is None:
            posterior, path = hindsight.Posterior.room_for(plan.chain), np.empty(len(steps.rows), np.int32)
            smoothed, scratch = posterior.smoothed, np.empty((2, len(plan.chain.ladder.levels)))
            hindsight.smooth(plan.chain, posterior)
            hindsight.viterbi(plan.chain, np.zeros(smoothed.shape, np.int32), scratch, path)
        else:  # A level that never moves was always where it ends.
            smoothed = run_filter(plan).chances[steps.sequence_of]
            path = smoothed.argmax(axis=1).astype(np.int32)
        columns: dict[str, NDArray[Any]] = {
            "state": path.astype(np.int64),
            "mastery_smoothed": np.empty(len(path)),
        }
        hindsight.smoothed_mastery(plan.chain, plan.bars, smoothed, columns["mastery_smoothed"])
        if plan.abilities is None:
            columns |= _mean_standing(plan, smoothed)
        else:
            columns["ability"] = _mean_standing(plan, smoothed[steps.offsets[:-1]])["ability"][
                steps.sequence_of
            ]
        for name, values in columns.items():
            with making:
                if name not in lowest:
                    lowest[name] = np.empty(len(log), values.dtype)
            lowest[name][steps.rows] = values
            if several:
                np.minimum.at(lowest[name], steps.rows, values)

    workers.map(trace, shards_of(log), "Decoding")
    return {name: _blank_without_skill(values, log) for name, values in lowest.items()}


def _mean_standing(plan: Plan, chances: Floats) -> dict[str, Floats]:
    """The mean `ability` of each sequence's chances, or the mean `level` of any. BKT's is its mastery."""
    if plan.abilities is not None:
        return {"ability": np.einsum("ij,ij->i", chances, plan.abilities)}
    levels = np.arange(chances.shape[1], dtype=np.float64)
    return {"level": np.einsum("ij,j", chances, levels)} if plan.bars.capped or len(levels) > 2 else {}


def _blank_without_skill(values: NDArray[Any], log: Log) -> NDArray[Any] | pl.Series:
    if log.frame["skill"].null_count() == 0:
        return values
    return pl.Series(values).scatter(np.flatnonzero(log.tags.sets.codes == BLANK), None)

"""How well a model predicts learners that it was not fitted to."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from knowtrace.data.findings import FEW_LEARNERS
from knowtrace.data.log import Log
from knowtrace.evaluation import splits
from knowtrace.evaluation.entrants import predictions_of
from knowtrace.evaluation.metrics import Floats, calibration_table, score
from knowtrace.models.base import Model
from knowtrace.report.audience import Mask, part, sampled

_FOLDS = 5
_ROWS_FOR_ALL_FOLDS = 20_000
"""Past this, one fold says as much as five, and they would take most of the report's time."""
_MOST_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Trust:
    learners: int
    refitted: bool
    """Whether copies of the model were fitted without these learners, or it was taken as it came."""
    model: dict[str, float]
    average: dict[str, float]
    """The same `metrics.score`s, for always predicting the average of the answers scored.

    Each fold's training average would flatter the model: with few learners it leans away from those held out.
    """
    calibration: pl.DataFrame
    verdict: Literal["better", "unclear", "worse"]


def held_out(model: Model, log: Log, shown: Mask) -> Trust | None:
    """Test on the learners with `shown` rows. None if there are too few to tell anything."""
    # Refitting says nothing about parameters that were typed in, or that came from a far larger log.
    refit = model.summary is not None and model.summary.answers <= 2 * len(log)
    if len(log) > _MOST_ROWS:
        kept = sampled(log, _MOST_ROWS) | (shown & (shown.sum() <= _MOST_ROWS))
        log, shown = log.take(kept), shown[kept]
    learners, scored = log.labels("learner"), shown & log.answered
    if np.count_nonzero(learners.counts(scored)) < FEW_LEARNERS:
        return None
    if refit:
        p_correct, average = _out_of_fold(model, log, shown)
    else:
        p_correct = model.predict(log)["p_correct"].to_numpy()
        average = np.full(len(log), log.outcomes[scored].mean())
    scored &= ~np.isnan(p_correct)
    if not scored.any():
        return None
    correct, p_correct, average = log.outcomes[scored], p_correct[scored], average[scored]
    by_answer = (correct - average) ** 2 - (correct - p_correct) ** 2
    gains = np.bincount(learners.codes[scored], by_answer, len(learners.names))[learners.counts(scored) > 0]
    margin = 2 * gains.std(ddof=1) * np.sqrt(len(gains)) if len(gains) > 1 and np.ptp(correct) else np.inf
    return Trust(
        learners=len(gains),
        refitted=refit,
        model=score(correct, p_correct),
        average=score(correct, np.full(len(correct), correct.mean())),
        calibration=calibration_table(correct, p_correct),
        verdict="better" if gains.sum() > margin else "worse" if gains.sum() < -margin else "unclear",
    )


def _out_of_fold(model: Model, log: Log, shown: Mask) -> tuple[Floats, Floats]:
    """The model's predictions and the training rows' average, NaN where a row was not tested."""
    learners, answered = log.labels("learner"), log.answered
    few_tested = shown.sum() * _FOLDS <= len(log)
    numbers = np.zeros(len(log), np.int32)
    numbers[shown] = 1 if few_tested else splits.by_learner(part(log, shown), _FOLDS, seed=0).numbers
    all_folds = len(log) <= _ROWS_FOR_ALL_FOLDS or shown.sum() <= _ROWS_FOR_ALL_FOLDS // 4
    p_correct, average = np.full((2, len(log)), np.nan)
    for number in range(1, int(numbers.max()) + 1 if all_folds else 2):
        test = numbers == number
        train = (learners.counts(test) == 0)[learners.codes]
        if (train & answered).any():
            p_correct[test] = predictions_of(model, log.take(train), log.take(test), "held-out check")
            average[test] = log.outcomes[train & answered].mean()
    return p_correct, average

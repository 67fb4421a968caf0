"""Scores of predicted probabilities against right (1) and wrong (0) answers."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import SLICE

Floats = NDArray[np.float64]
Metric = Callable[[NDArray[np.int8], Floats], float]
"""Called with the answers and their predictions, as scikit-learn's metrics are."""

CALIBRATION_BINS = 10
SCORES = ("auc", "rmse", "log_loss", "accuracy", "correct_rate", "delta_accuracy", "calibration_error")
_RUN = 1024  # Sorted values that lie close together have little to search among.
_SMALLEST_CHANCE = 1e-15  # Another tool may predict exactly 0 or 1.


class Tally(NamedTuple):
    """Sums over each group of answers. Every score but AUC follows from them, and they add up."""

    rows: Floats
    right: Floats
    squared_error: Floats
    log_loss: Floats
    hits: Floats
    overshoot: Floats
    """Predicted less observed right answers, shape (groups, calibration bins)."""

    @staticmethod
    def of(correct: NDArray[np.int8], p_correct: Floats, groups: NDArray[Any], count: int) -> "Tally":
        step = max(SLICE, count * CALIBRATION_BINS)
        slices = (slice(start, start + step) for start in range(0, max(len(correct), 1), step))
        parts = (Tally._of_slice(correct[rows], p_correct[rows], groups[rows], count) for rows in slices)
        return reduce(lambda total, part: Tally(*map(np.add, total, part)), parts)

    @staticmethod
    def _of_slice(correct: NDArray[np.int8], p_correct: Floats, groups: NDArray[Any], count: int) -> "Tally":
        groups = groups.astype(np.intp, copy=False)

        def sums(values: NDArray[Any] | None) -> Floats:
            return np.bincount(groups, values, count).astype(np.float64)

        error = p_correct - correct
        chance_of_answer = np.where(correct == 1, p_correct, 1 - p_correct)
        cells = groups * CALIBRATION_BINS + _bins(p_correct, CALIBRATION_BINS)
        overshoot = np.bincount(cells, error, count * CALIBRATION_BINS).astype(np.float64)
        return Tally(
            rows=sums(None),
            right=sums(correct),
            squared_error=sums(error**2),
            log_loss=sums(-np.log(np.maximum(chance_of_answer, _SMALLEST_CHANCE))),
            hits=sums((p_correct >= 0.5) == correct),
            overshoot=overshoot.reshape(count, CALIBRATION_BINS),
        )

    def scores(self) -> dict[str, Floats]:
        """Each group's scores, NaN for a group with no answers."""
        rows = np.where(self.rows > 0, self.rows, np.nan)
        return {
            "rmse": np.sqrt(self.squared_error / rows),
            "log_loss": self.log_loss / rows,
            "accuracy": self.hits / rows,
            "correct_rate": self.right / rows,
            "delta_accuracy": (self.hits - self.right) / rows,
            "calibration_error": np.abs(self.overshoot).sum(axis=1) / rows,
        }


def score_groups(
    correct: NDArray[np.int8], p_correct: Floats, groups: NDArray[Any], count: int
) -> pl.DataFrame:
    """`rows` and `SCORES` for each of the groups 0 .. count - 1. An undefined score is null."""
    tally = Tally.of(correct, p_correct, groups, count)
    if count == 1:
        pairs_in_order = np.array([_pairs_in_order(correct, p_correct)])
    else:
        rows = pl.DataFrame({"p": p_correct, "group": groups})
        ranks = rows.select(pl.col("p").rank().over("group")).to_series().to_numpy()
        pairs_in_order = np.bincount(groups, ranks * correct, count) - tally.right * (tally.right + 1) / 2
    pairs = tally.right * (tally.rows - tally.right)
    auc = pairs_in_order / np.where(pairs > 0, pairs, np.nan)
    return pl.DataFrame({"rows": tally.rows.astype(np.int64), "auc": auc, **tally.scores()}, nan_to_null=True)


def _pairs_in_order(correct: NDArray[np.int8], p_correct: Floats) -> float:
    """The pairs of a right and a wrong answer in which the right one had more chance. A tie is half."""
    right, wrong = p_correct[correct == 1], p_correct[correct != 1]
    right.sort()
    wrong.sort()
    twice = 0
    for start in range(0, len(right), _RUN):
        run = right[start : start + _RUN]
        low, high = wrong.searchsorted(run[0]), wrong.searchsorted(run[-1], "right")
        near = wrong[low:high]
        twice += int(
            2 * low * len(run) + near.searchsorted(run).sum() + near.searchsorted(run, "right").sum()
        )
    return twice / 2


def score(correct: NDArray[np.int8], p_correct: Floats) -> dict[str, Any]:
    """`rows` and `SCORES` over all the answers given."""
    return score_groups(correct, p_correct, np.zeros(len(correct), np.int8), 1).row(0, named=True)


def calibration_table(
    correct: NDArray[np.int8], p_correct: Floats, bins: int = CALIBRATION_BINS
) -> pl.DataFrame:
    """Mean `predicted` beside the `observed` rate, in each bin (`low` to `high`) that has `rows`."""
    return (
        pl.DataFrame({"bin": _bins(p_correct, bins), "predicted": p_correct, "observed": correct})
        .group_by("bin")
        .agg(pl.len().cast(pl.Int64).alias("rows"), pl.mean("predicted", "observed"))
        .sort("bin")
        .select(
            (pl.col("bin") / bins).round(12).alias("low"),
            ((pl.col("bin") + 1) / bins).round(12).alias("high"),
            pl.exclude("bin"),
        )
    )


def _bins(p_correct: Floats, bins: int) -> NDArray[np.int64]:
    return np.minimum((p_correct * bins).astype(np.int64), bins - 1)

"""Scores under resampled learners. One resampling serves every model, so differences are paired."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from knowtrace.data.labels import SLICE
from knowtrace.evaluation.metrics import Floats, Metric, Tally

# With these two caps, a resample costs the same however long the log is.
MOST_UNITS = 2000
_AUC_STEPS = 2048
_GRID = 1 << 15


@dataclass(frozen=True, eq=False)
class Resampling:
    """Draws, with replacement, of whole learners.

    Past `MOST_UNITS` learners, they are dealt at random into that many units, which are drawn whole.
    Units are as independent as learners are, so the spread of a score is the same.
    """

    units: NDArray[np.int16]
    """The unit of each answer."""
    weights: Floats
    """How often each unit was drawn, shape (resamples, units)."""

    @staticmethod
    def of(learners: NDArray[np.int32], resamples: int, seed: int) -> "Resampling":
        generator = np.random.default_rng(seed)
        present = np.flatnonzero(np.bincount(learners))
        count = min(len(present), MOST_UNITS)
        unit_of_learner = np.zeros(present[-1] + 1, np.int16)
        unit_of_learner[present] = generator.permutation(len(present)) % count
        weights = generator.multinomial(count, np.full(count, 1 / count), resamples)
        return Resampling(unit_of_learner[learners], weights.astype(np.float64))

    def scores(self, correct: NDArray[np.int8], p_correct: Floats) -> dict[str, Floats]:
        """Each built-in score in each resample."""
        by_unit = Tally.of(correct, p_correct, self.units, self.weights.shape[1])
        resampled = Tally(*(self.weights @ sums for sums in by_unit))
        return {"auc": self._auc(correct, p_correct), **resampled.scores()}

    def custom(self, metric: Metric, correct: NDArray[np.int8], p_correct: Floats) -> Floats:
        """A metric that is known only as a function has to see each resample's rows."""
        copies = (drawn.astype(np.int64)[self.units] for drawn in self.weights)
        return np.array([metric(correct.repeat(times), p_correct.repeat(times)) for times in copies], float)

    def _auc(self, correct: NDArray[np.int8], p_correct: Floats) -> Floats:
        # Predictions within one of 2,048 quantiles count as tied, which moves AUC by some 1e-5.
        edges = np.unique(np.sort(p_correct)[:: -(-len(p_correct) // _AUC_STEPS)])
        counts = np.zeros((2, self.weights.shape[1], len(edges)))
        for start in range(0, len(correct), SLICE):
            rows = slice(start, start + SLICE)
            cells = (correct[rows], self.units[rows], _steps(edges, p_correct[rows]))
            np.add.at(counts.ravel(), np.ravel_multi_index(cells, counts.shape), 1.0)
        wrong, right = self.weights @ counts
        pairs = right.sum(axis=1) * wrong.sum(axis=1)
        in_order = (right * (wrong.cumsum(axis=1) - wrong / 2)).sum(axis=1)
        return np.asarray(in_order / np.where(pairs > 0, pairs, np.nan))


def _steps(edges: Floats, p_correct: Floats) -> NDArray[np.intp]:
    """The last edge that is at most each chance. Most are settled by a grid, with no search."""
    on_grid = np.searchsorted(edges, np.arange(_GRID + 2) / _GRID, side="right") - 1
    places = (p_correct * _GRID).astype(np.intp)
    steps = on_grid[places]
    unsettled = np.flatnonzero(steps != on_grid[places + 1])
    steps[unsettled] = np.searchsorted(edges, p_correct[unsettled], side="right") - 1
    return steps

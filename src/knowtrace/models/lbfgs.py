"""L-BFGS for a large log-likelihood under a Gaussian penalty, scaled by the diagonal curvature.

scipy's takes no scaling, and at a million weights spends longer on a step than the likelihood takes.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from knowtrace.kernels.jit import Floats
from knowtrace.models.pieces import added
from knowtrace.models.workers import Workers

OVERLAP = 5.0
"""About how many weights explain each answer. A diagonal step moves them all at once."""

_Sum = TypeVar("_Sum")
_Evaluate = Callable[[Floats], tuple[float, Floats]]
_MEMORY = 8
_MOST_HALVINGS = 12


def dot(left: Floats, right: Floats) -> float:
    """Not through BLAS, whose threads would compete with ours and round differently on each machine."""
    return float(np.einsum("i,i", left, right))


class Climber:
    """Maximises `log_likelihood(weights) - sum(precisions * weights**2) / 2`, one `step` at a time.

    `evaluate` returns the log-likelihood and its gradient. `curvature` is about the diagonal information,
    times `OVERLAP`. This is the compact form (Byrd, Nocedal and Schnabel 1994), in which threads can share
    out the weights.
    """

    def __init__(
        self, evaluate: _Evaluate, weights: Floats, precisions: Floats, curvature: Floats, workers: Workers
    ) -> None:
        self._workers, self.precisions = workers, precisions
        self.weights, self._trial, self._direction, self._slope, self._scale = np.empty((5, len(weights)))
        # A row for each remembered step, and for what it took off the slope. The oldest is written over.
        self._steps, self._changes = np.empty((2, _MEMORY, len(weights)))
        self._rows: list[int] = []
        self._written = 0
        self.restart(evaluate, weights, precisions, curvature)

    def restart(
        self, evaluate: _Evaluate, weights: Floats, precisions: Floats, curvature: Floats, growth: float = 1.0
    ) -> None:
        """Go on from here under other precisions, and keep what the steps so far have taught.

        The likelihood may be another too, if it is about `growth` times the last.
        """
        former, self.precisions, self._evaluate = self.precisions, precisions, evaluate
        self.rescale(curvature)
        self.log_likelihood, gradient = evaluate(weights)
        self.passes = 1

        def adapt(part: slice) -> tuple[float, Floats, Floats]:
            self.weights[part], pulls = weights[part], precisions[part] * weights[part]
            self._slope[part] = gradient[part] - pulls
            added_precision, bends = precisions[part] - growth * former[part], np.zeros((_MEMORY, _MEMORY))
            for row in self._rows:
                change = self._changes[row, part]
                change[:] = growth * change + added_precision * self._steps[row, part]
                bends[:, row] = self._times(self._steps, part, change)
            return dot(pulls, weights[part]) / 2, bends, self._times(self._steps, part, self._slope[part])

        # The steps' products with the changes, and with the slope.
        penalty, self._bends, self._along = self._summed(adapt)
        self.objective = self.log_likelihood - penalty
        self._rows = [row for row in self._rows if self._bends[row, row] > 0]

    def rescale(self, curvature: Floats) -> None:
        """Take a better estimate of the curvature."""
        np.reciprocal(np.add(curvature, self.precisions, out=self._scale), out=self._scale)

    def step(self) -> float:
        """Go uphill, and return the gain, which is 0 when no step gains anything."""
        promised, stride = self._aim(self._slope, self._along), 1.0
        for _ in range(_MOST_HALVINGS):
            penalty = self._try(stride)
            log_likelihood, gradient = self._evaluate(self._trial)
            self.passes += 1
            if (gain := log_likelihood - penalty - self.objective) > 1e-4 * promised:
                self.log_likelihood, self.objective = log_likelihood, log_likelihood - penalty
                self._accept(stride, gradient)
                return gain
            # To the top of the parabola through what is known.
            share = (
                min(max(promised / (2 * (promised - gain)), 0.1), 0.5) if -np.inf < gain < promised else 0.1
            )
            promised, stride = promised * share, stride * share
        if not self._rows:
            return 0.0
        self._rows.clear()
        return self.step()

    def climb(self, tolerance: float, limit: int) -> bool:
        """Step until three steps gain less than `tolerance` each on average, and say whether that came."""
        gains: deque[float] = deque(maxlen=3)
        for _ in range(limit):
            gains.append(self.step())
            if gains[-1] == 0 or (len(gains) == 3 and sum(gains) < 3 * tolerance):
                return True
        return False

    def newton_step(self, slope: Floats) -> Floats:
        """About the inverse of the objective's curvature, times `slope`."""
        self._aim(slope, self._summed(lambda part: self._times(self._steps, part, slope[part])))
        return self._direction.copy()

    def _aim(self, slope: Floats, along: Floats) -> float:
        """Set the direction to `newton_step`, and return its product with the slope."""
        rows, direction = self._rows, self._direction
        bends, shares = np.triu(self._bends[np.ix_(rows, rows)]), np.zeros(self._written)
        shares[rows] = np.linalg.solve(bends, along[rows])

        def scale(part: slice) -> Floats:
            left = slope[part] - np.einsum("i,ij", shares, self._changes[: self._written, part])
            np.multiply(left, self._scale[part], out=direction[part])
            latest = self._changes[rows[-1], part] if rows else left
            return np.append(
                self._times(self._changes, part, direction[part]), dot(latest * self._scale[part], latest)
            )

        products = self._summed(scale)
        length = bends[-1, -1] / products[-1] if rows else 1.0
        shares[rows] = np.linalg.solve(bends.T, bends.diagonal() * shares[rows] - length * products[rows])

        def correct(part: slice) -> float:
            direction[part] *= length
            direction[part] += np.einsum("i,ij", shares, self._steps[: self._written, part])
            return dot(direction[part], slope[part])

        return self._summed(correct)

    def _try(self, stride: float) -> float:
        """Set the trial this far along the direction, and return its penalty."""

        def move(part: slice) -> float:
            trial = np.add(self.weights[part], stride * self._direction[part], out=self._trial[part])
            return dot(self.precisions[part] * trial, trial) / 2

        return self._summed(move)

    def _accept(self, stride: float, gradient: Floats) -> None:
        """Move to the trial, and remember the step if the objective bent downward along it."""
        self.weights, self._trial = self._trial, self.weights
        row = self._rows.pop(0) if len(self._rows) == _MEMORY else min({*range(_MEMORY)} - {*self._rows})
        self._written = max(self._written, row + 1)

        def remember(part: slice) -> Floats:
            slope = gradient[part] - self.precisions[part] * self.weights[part]
            step = np.multiply(self._direction[part], stride, out=self._steps[row, part])
            change = np.subtract(self._slope[part], slope, out=self._changes[row, part])
            self._slope[part] = slope
            return np.append(self._times(self._steps, part, slope), dot(step, change))

        products = self._summed(remember)
        along, self._along = self._along, products[:-1]
        self._bends[:, row] = along - self._along
        self._bends[row, row] = products[-1]
        if products[-1] > 0:
            self._rows.append(row)

    def _times(self, table: Floats, part: slice, vector: Floats) -> Floats:
        products = np.zeros(_MEMORY)
        np.einsum("ij,j", table[: self._written, part], vector, out=products[: self._written])
        return products

    def _summed(self, work: Callable[[slice], _Sum]) -> _Sum:
        return added(self._workers.in_slices(work, len(self.weights)))

"""L-BFGS for a large log-likelihood under a Gaussian penalty, scaled by the diagonal curvature.

scipy's takes no scaling, and at a million weights spends longer on a step than the likelihood takes.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from knowtrace.kernels.jit import Floats

_MEMORY = 8
_MOST_HALVINGS = 12


def dot(left: Floats, right: Floats) -> float:
    """Not through BLAS, whose threads would compete with ours and round differently on each machine."""
    return float(np.einsum("i,i", left, right))


class Climber:
    """Maximises `log_likelihood(weights) - sum(precisions * weights**2) / 2`, one `step` at a time.

    `evaluate` returns the log-likelihood and its gradient. `curvature` is about the diagonal information.
    """

    def __init__(
        self,
        evaluate: Callable[[Floats], tuple[float, Floats]],
        weights: Floats,
        precisions: Floats,
        curvature: Floats,
    ) -> None:
        self._evaluate = evaluate
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self.passes = 0
        self.precisions = precisions
        self.rescale(curvature)
        self.move_to(weights)

    @property
    def objective(self) -> float:
        return self.log_likelihood - dot(self.precisions * self.weights, self.weights) / 2

    def move_to(self, weights: Floats) -> None:
        self.weights = weights
        self.log_likelihood, self.gradient = self._evaluate(weights)
        self.passes += 1

    def rescale(self, curvature: Floats) -> None:
        """Take a better estimate of the curvature, and keep what the steps so far have taught."""
        self._scale = 1 / (curvature + self.precisions)

    def step(self) -> float:
        """Go uphill, and return the gain, which is 0 when no step gains anything."""
        weights, gradient, log_likelihood, objective = (
            self.weights,
            self.gradient,
            self.log_likelihood,
            self.objective,
        )
        slope = gradient - self.precisions * weights
        moved = self.newton_step(slope)
        for _ in range(_MOST_HALVINGS):
            promised = dot(moved, slope)
            self.move_to(weights + moved)
            if (gain := self.objective - objective) > 1e-4 * promised:
                self._remember(moved, gradient - self.gradient + self.precisions * moved)
                return gain
            # To the top of the parabola through what is known.
            moved *= (
                min(max(promised / (2 * (promised - gain)), 0.1), 0.5) if -np.inf < gain < promised else 0.1
            )
        self.weights, self.gradient, self.log_likelihood = weights, gradient, log_likelihood
        if not self._pairs:
            return 0.0
        self._pairs.clear()
        return self.step()

    def climb(self, tolerance: float, limit: int) -> bool:
        """Step until three steps gain less than `tolerance` each on average, and say whether that came."""
        gains: deque[float] = deque(maxlen=3)
        for _ in range(limit):
            gains.append(self.step())
            if gains[-1] == 0 or (len(gains) == 3 and sum(gains) < 3 * tolerance):
                return True
        return False

    def _remember(self, moved: Floats, change: Floats) -> None:
        if (bend := dot(moved, change)) > 0:
            self._pairs.append((moved, change, bend))

    def newton_step(self, slope: Floats) -> Floats:
        """About the inverse of the objective's curvature, times `slope`."""
        direction, shares, scratch = slope.copy(), [], np.empty_like(slope)
        for moved, change, bend in reversed(self._pairs):
            shares.append(dot(moved, direction) / bend)
            direction -= np.multiply(change, shares[-1], out=scratch)
        direction *= self._scale
        if self._pairs:
            _, change, bend = self._pairs[-1]
            direction *= bend / dot(np.multiply(change, self._scale, out=scratch), change)
        else:  # Many weights explain each answer, and a diagonal step moves them all at once.
            direction *= 0.2
        for moved, change, bend in self._pairs:
            direction += np.multiply(moved, shares.pop() - dot(change, direction) / bend, out=scratch)
        return direction

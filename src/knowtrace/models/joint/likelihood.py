"""The joint model's likelihood, as a sum over pieces of a log."""

from dataclasses import dataclass

import numpy as np

from knowtrace.kernels import joint, joint_gradient
from knowtrace.kernels.chain import Chain, Ladder
from knowtrace.kernels.hindsight import Posterior
from knowtrace.kernels.jit import Flags, Floats
from knowtrace.kernels.joint_gradient import Design, Sums
from knowtrace.kernels.terms import LAPSE, Terms
from knowtrace.models.joint.design import SIDES
from knowtrace.models.joint.layout import Layout
from knowtrace.models.pieces import Pieces


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The sum over all pieces, as a function of the weights less their centres."""

    designs: Pieces[Design]
    layout: Layout
    sides: tuple[int, ...] = SIDES
    """Whose answers it covers."""

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient."""
        return self._sum(weights, False)[:2]

    def curvature(self, weights: Floats) -> Floats:
        """About the diagonal of the negated Hessian."""
        return self._sum(weights, True)[2]

    def _sum(self, weights: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        layout, sides = self.layout, np.isin(SIDES, self.sides)
        return self.designs.total(_pass, sides, layout.terms, weights + layout.centres, curved)


def _pass(
    design: Design, sides: Flags, terms: Terms, weights: Floats, curved: bool
) -> tuple[float, Floats, Floats]:
    longest, levels = int(np.diff(design.offsets).max(initial=0)), design.level_cells.shape[1]
    room = Chain(
        Ladder.of(levels, 1),
        np.array([0, longest]),
        np.empty(longest, np.int8),
        np.empty((1, levels)),
        np.zeros(1, np.int32),
        np.empty((longest, levels)),
        np.arange(longest, dtype=np.int32),
        np.zeros((1, levels, levels)),
        np.zeros(longest, np.int32),
        np.empty(longest if terms.channel_starts[LAPSE + 1] > terms.channel_starts[LAPSE] else 0),
    )
    sums = Sums(np.zeros(len(weights)), np.zeros(len(weights) if curved else 0), np.zeros(levels))
    channels, slopes = np.empty((longest, joint.STEP_CHANNELS)), np.zeros((2, joint.STEP_CHANNELS))
    cells = np.empty((longest, len(design.indexes)), np.int32)
    log_likelihood = joint_gradient.accumulate(
        design, sides, terms, weights, room, Posterior.room_for(room), cells, channels, slopes, sums
    )
    empty_cells = terms.first_weights[:-1]
    sums.gradient[empty_cells] = 0.0
    if curved:
        sums.curvature[empty_cells] = 0.0
    return log_likelihood, sums.gradient, sums.curvature

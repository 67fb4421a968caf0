"""Fitting a tying, and the standard errors at its optimum."""

from collections.abc import Callable

import numpy as np

from knowtrace.errors import InputError
from knowtrace.kernels import blocks, tying
from knowtrace.kernels.ascent import CLIMBING, CONVERGED
from knowtrace.kernels.chain import Chain
from knowtrace.kernels.hindsight import Posterior
from knowtrace.kernels.jit import Codes, Flags, Floats
from knowtrace.kernels.tying import POSITION, SEQUENCES, SLOPE, STRETCH, VALUE, VARIABLES, Score, Tying
from knowtrace.models.workers import Workers, even_cuts

MOST_FOR_ERRORS = 3000
"""Standard errors take a pass for each variable of a block, and the inverse of a matrix of that size."""

_SMALLEST_PIECE, _LARGEST_PIECE = 5_000, 25_000
_NUDGE = 1e-5


class Landscape:
    """A tying's objective, with the variables standing somewhere on it."""

    def __init__(self, tied: Tying, chain: Chain, values: Floats, workers: Workers) -> None:
        self._tying, self._chain, self._workers = tied, chain, workers
        skills, self._count = len(tied.spans) - 1, len(tied.blocks) - 1
        self._score = Score(
            np.zeros((tying.SCORE_ROWS, len(values))),
            np.zeros((len(tied.starts), 2)),
            np.zeros((len(tied.rights), 2, 2)),
            np.zeros(skills),
            np.zeros(self._count),
        )
        width = tied.upper - tied.lower
        shares = np.clip((values - tied.lower) / np.where(width > 0, width, 1), 1e-3, 0.99)
        self._score.variables[POSITION] = np.log(shares / (1 - shares))
        self._posterior = Posterior.room_for(chain)
        starts = chain.offsets[tied.spans[:, SEQUENCES]]
        cuts = even_cuts(starts, _SMALLEST_PIECE, _LARGEST_PIECE)
        self._pieces = [np.arange(*cut, dtype=np.int32) for cut in cuts]
        self._pieces.sort(key=lambda skills: starts[skills[0]] - starts[skills[-1] + 1])  # The longest first.
        self._bounds = tied.spans[tied.blocks, VARIABLES]

    def climb(self, limit: int) -> tuple[Floats, Flags, int]:
        """The best values, whether each skill converged, and the most passes that any took."""
        at, count = self._score.variables, self._count
        state = blocks.Climb(
            np.zeros((blocks.CLIMB_ROWS, at.shape[1])),
            np.zeros((count, 2, blocks.MEMORY)),
            np.zeros(count, np.int32),
            np.full(count, -np.inf),
            np.zeros(count),
            np.full(count, CLIMBING, np.int32),
        )
        state.variables[blocks.POINT] = at[POSITION]

        def run(wanted: Codes) -> int:
            for passes in range(limit):
                if not len(wanted := wanted[state.statuses[wanted] == CLIMBING]):
                    return passes
                self._evaluate(wanted)
                blocks.advance(self._tying, self._score, state, wanted)
            return limit

        passes = max(self._over_blocks(run, "Fitting classes"))
        at[POSITION] = state.variables[blocks.POINT]
        tying.set_values(self._tying, self._score, np.arange(count, dtype=np.int32))
        return at[VALUE].copy(), np.repeat(state.statuses == CONVERGED, np.diff(self._tying.blocks)), passes

    def check_size_for_errors(self) -> None:
        most = np.add.reduceat(self._tying.lower < self._tying.upper, self._bounds[:-1], dtype=np.int64).max()
        if most > MOST_FOR_ERRORS:
            raise InputError(
                f"Standard errors would need {most:,} parameters to be worked out together, and the limit is "
                f"{MOST_FOR_ERRORS:,}. Use fewer classes, skills or learners, or leave standard_errors out."
            )

    def logit_errors(self) -> Floats:
        """Of each value's logit, from differences of the slope. NaN for one that is held or at a bound."""
        at = self._score.variables
        errors = np.full(at.shape[1], np.nan)

        def run(wanted: Codes) -> int:
            for block in wanted[:, None]:
                self._evaluate(block)
                inside = np.arange(self._bounds[block[0]], self._bounds[block[0] + 1])
                free = inside[at[STRETCH, inside] > 0.02]
                slopes, stretches, curvature = at[SLOPE, free], at[STRETCH, free], np.empty((len(free),) * 2)
                for row, variable in enumerate(free):
                    position = at[POSITION, variable]
                    at[POSITION, variable] += _NUDGE
                    self._evaluate(block)
                    at[POSITION, variable], curvature[row] = position, (slopes - at[SLOPE, free]) / _NUDGE
                variances = np.linalg.inv((curvature + curvature.T) / 2 + 1e-9 * np.eye(len(free))).diagonal()
                errors[free] = stretches * np.sqrt(np.where(variances > 0, variances, np.nan))
            return len(wanted)

        self._over_blocks(run, "Working out standard errors")
        return errors

    def log_likelihoods(self, values: Floats) -> Floats:
        """Each skill's, at these values."""
        self._score.variables[VALUE] = values
        self._workers.map(self._expect, self._pieces)
        return self._score.log_likelihoods

    def _over_blocks(self, run: Callable[[Codes], int], stage: str) -> list[int]:
        """Threads share out the blocks, or if there is only one, the skills of each pass."""
        return self._workers.map(run, self._pieces if self._count > 1 else [np.zeros(1, np.int32)], stage)

    def _evaluate(self, wanted: Codes) -> None:
        tying.set_values(self._tying, self._score, wanted)
        self._workers.map(self._expect, [wanted] if self._count > 1 else self._pieces)
        tying.add_up(self._tying, self._score, self._chain, self._posterior.move_counts, wanted)

    def _expect(self, skills: Codes) -> None:
        shared = self._posterior
        own = shared._replace(
            log_likelihoods=shared.log_likelihoods[self._tying.spans[skills[0], SEQUENCES] :],
            predicted=np.empty_like(shared.predicted),
        )
        tying.expect(self._tying, self._score, self._chain, own, skills)

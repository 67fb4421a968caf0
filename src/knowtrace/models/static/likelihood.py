"""The marginal likelihood of answers to curves, and its maximum under a linear tying of the curves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from knowtrace import progress
from knowtrace.kernels import marginal
from knowtrace.kernels.jit import Codes, Floats, Offsets, Outcomes
from knowtrace.kernels.marginal import GUESSING, SLOPE, Answers
from knowtrace.models.lbfgs import OVERLAP, Climber, dot
from knowtrace.models.workers import Workers, even_cuts

MAX_ITERATIONS = 1000

_PATIENCE = 3
_SECOND_LOOKS, _FAR = (5, 10), 30
_SMALLEST_PIECE, _LARGEST_PIECE = 5_000, 30_000  # A piece's curves then stay in the cache.
_ROWS_AT_ONCE = 1 << 16
# Reached only without priors, by an item that tells learners apart perfectly or not at all.
_LOG_SLOPES = (np.log(1e-3), np.log(30.0))
_GUESSING_LOGITS = (-np.inf, special.logit(0.99))


class MarginalLikelihood:
    """Of sequences that each have one standard normal ability, as a sum over pieces that threads share."""

    def __init__(self, offsets: Offsets, outcomes: Outcomes, curves: Codes, workers: Workers) -> None:
        def piece(cut: tuple[int, int]) -> tuple[Codes, Answers]:
            own = slice(offsets[cut[0]], offsets[cut[1]])
            used, codes = np.unique(curves[own], return_inverse=True)
            windows = np.tile((0.0, 1.0), (cut[1] - cut[0], 1))
            return used.astype(np.int32), Answers(
                offsets[cut[0] : cut[1] + 1] - own.start, outcomes[own], codes.astype(np.int32), windows
            )

        self.answers, self.sequences, self.workers = len(outcomes), len(offsets) - 1, workers
        self._pieces = workers.map(piece, even_cuts(offsets, _SMALLEST_PIECE, _LARGEST_PIECE))

    def at(self, values: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient, at (3, curves): log slope, intercept, logit of guessing."""
        log_likelihood, curves, slopes = self._summed(values, False)
        gradient = np.empty_like(values)

        def chain(part: slice) -> None:
            (slope, _, guessing), (log_slope, _, logit) = curves[part].T, values[:, part]
            gradient[:, part] = slopes[part].T
            gradient[SLOPE, part] *= slope * ((_LOG_SLOPES[0] < log_slope) & (log_slope < _LOG_SLOPES[1]))
            gradient[GUESSING, part] *= guessing * (1 - guessing) * (logit < _GUESSING_LOGITS[1])

        self.workers.in_slices(chain, len(curves))
        return log_likelihood, gradient

    def information(self, values: Floats) -> Floats:
        """(curves, 3, 3): Fisher's information on each curve's values, were the other curves known."""
        _, curves, information = self._summed(values, True)
        slopes, _, guessing = curves.T
        factors = np.column_stack((slopes, np.ones(len(slopes)), guessing * (1 - guessing)))
        information *= factors[:, :, None]
        information *= factors[:, None]
        return information

    def _summed(self, values: Floats, squared: bool) -> tuple[float, Floats, Floats]:
        """The log-likelihood, the curves, and each one's derivatives or their products."""
        count = values.shape[1]
        curves, sums = np.empty((count, 3)), np.empty((count, 3, 3) if squared else (count, 3))

        def prepare(part: slice) -> None:
            curves[part], sums[part] = curves_of(values[:, part]), 0.0

        self.workers.in_slices(prepare, len(curves))
        log_likelihood, results = 0.0, self.workers.each(partial(_evaluate, curves, squared), self._pieces)
        for (used, _), (own, addends) in zip(self._pieces, results, strict=True):
            log_likelihood += own
            if squared:
                sums[used] += addends
            else:
                marginal.add_rows(used, addends, sums)
        return log_likelihood, curves, sums

    @property
    def reliability(self) -> float:
        """About how much of abilities' variance the answers explained, when last evaluated."""
        spreads = np.concatenate([answers.windows[:, 1] for _, answers in self._pieces])
        return max(1 - float(np.mean(spreads**2)), 0.0)


def _evaluate(curves: Floats, squared: bool, piece: tuple[Codes, Answers]) -> tuple[float, Floats]:
    """A piece's log-likelihood, and its derivatives or their squares."""
    used, answers = piece
    slopes, squares = np.zeros((len(used), 3)), np.zeros((len(used) * squared, 3, 3))
    work = np.empty((marginal.WORK_ROWS, marginal.NODES))
    log_likelihood = marginal.marginal(answers, curves.take(used, axis=0), work, slopes, squares)
    return log_likelihood, squares if squared else slopes


def curves_of(values: Floats) -> Floats:
    """(curves, 3): slope, intercept and guessing."""
    log_slopes, intercepts, logits = values
    guessing = special.expit(np.clip(logits, *_GUESSING_LOGITS))
    return np.column_stack((np.exp(np.clip(log_slopes, *_LOG_SLOPES)), intercepts, guessing))


@dataclass(frozen=True, eq=False)
class Tying:
    """One part of the curves as `offset + design @ x`, with `prior @ x` standard normal a priori."""

    offset: Floats
    design: Any
    prior: Any
    first: Floats
    """Where x starts."""
    curvature: Floats
    """Roughly, of the log-likelihood in each of x. It only speeds the search."""

    @staticmethod
    def fixed(values: Floats) -> "Tying":
        return Tying(
            values, sparse.csr_array((len(values), 0)), sparse.csr_array((0, 0)), np.empty(0), np.empty(0)
        )


class Maximum(NamedTuple):
    x: list[Floats]
    """For each tying."""
    values: Floats
    log_likelihood: float
    converged: bool
    iterations: int


def _multiplier(matrix: Any, workers: Workers) -> Callable[[Floats, Floats | None], Floats]:
    """`matrix @ vector + addend`, for threads to share by rows."""
    matrix = sparse.csr_array(matrix)
    cuts = even_cuts(matrix.indptr + np.arange(len(matrix.indptr)), _ROWS_AT_ONCE, 2 * _ROWS_AT_ONCE)
    blocks = [(slice(*cut), matrix[slice(*cut)]) for cut in cuts]
    length = matrix.shape[0]

    def multiply(vector: Floats, addend: Floats | None) -> Floats:
        product = np.empty(length)

        def of_block(block: tuple[slice, Any]) -> None:
            rows, own = block
            np.add(own @ vector, 0.0 if addend is None else addend[rows], out=product[rows])

        workers.map(of_block, blocks)
        return product

    return multiply


def maximise(likelihood: MarginalLikelihood, tyings: list[Tying], max_iterations: int | None) -> Maximum:
    """L-BFGS on the log-likelihood plus the log of the prior."""
    design = sparse.block_diag([tying.design for tying in tyings], format="csr")
    prior = sparse.block_diag([tying.prior for tying in tyings], format="csr")
    offset, first, curvature = (
        np.concatenate([getattr(tying, name) for tying in tyings])
        for name in ("offset", "first", "curvature")
    )

    forward, backward, pull = (
        _multiplier(matrix, likelihood.workers) for matrix in (design, design.T, prior.T @ prior)
    )

    def posterior(x: Floats) -> tuple[float, Floats]:
        log_likelihood, gradient = likelihood.at(forward(x, offset).reshape(3, -1))
        against = pull(-x, None)
        return log_likelihood + dot(x, against) / 2, backward(gradient.ravel(), against)

    of_prior = prior.power(2).sum(axis=0) + 0.01
    climber = Climber(
        posterior, first, np.zeros(len(first)), OVERLAP * (curvature + of_prior), likelihood.workers
    )
    # A long log's last digits cost the most and mean the least, while a short test's are wanted exactly.
    tolerance = likelihood.answers * min(likelihood.answers * 1e-12, 1e-7)
    gains: list[float] = []
    converged = False
    while not converged and len(gains) < (max_iterations or MAX_ITERATIONS):
        progress.report("Fitting", len(gains))
        if len(gains) in _SECOND_LOOKS and gains[-1] > _FAR * tolerance:
            # A slope that has fallen flat is much less sharply known than it seemed at the start.
            information = likelihood.information(forward(climber.weights, offset).reshape(3, -1))
            seen = design.power(2).T @ information.diagonal(axis1=1, axis2=2).T.ravel()
            climber.rescale(OVERLAP * (np.minimum(curvature, seen) + of_prior))
        gains.append(climber.step())
        converged = gains[-1] == 0 or (len(gains) >= _PATIENCE and max(gains[-_PATIENCE:]) < tolerance)
    values = (offset + design @ climber.weights).reshape(3, -1)
    parts = np.split(climber.weights, np.cumsum([len(tying.first) for tying in tyings])[:-1])
    return Maximum(parts, values, likelihood.at(values)[0], converged, len(gains))

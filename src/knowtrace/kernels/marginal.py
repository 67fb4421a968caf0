"""IRT's marginal likelihood and its gradient, with a standard normal ability integrated out.

A learner with thousands of answers has a posterior narrower than any fixed grid's step, so each sequence
has a window of nodes that follows its own posterior. The trapezoid rule's error on a bell falls faster than
any power of the step, and even steps let a curve's exponentials be multiplied out.
"""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.jit import Codes, Floats, Offsets, Outcomes, inlined, kernel
from knowtrace.outcomes import RIGHT

NODES = 16
SLOPE, INTERCEPT, GUESSING = range(3)

_STEP = 0.8  # In posterior standard deviations.
_MOST_WINDOWS = 40
# So many likelihoods of at least this size can be multiplied together before a logarithm is taken.
_RUN, _LEAST = 16, 1e-18
# Scratch has a column for each node. Its last rows keep each answer's curve, if its sequence is no longer.
_WEIGHTS, _PRODUCT, _RESIDUALS, _LUCKY, _KNOWN = range(5)
_KEPT = 4096
WORK_ROWS = _KNOWN + _KEPT


class Answers(NamedTuple):
    """Sequences of right and wrong answers, each sequence with one ability."""

    offsets: Offsets  # (sequences + 1)
    outcomes: Outcomes
    curves: Codes
    windows: Floats  # (sequences, 2): a mean and standard deviation, kept from one call to the next


@inlined
def _multiply(
    answers: Answers, first: int, end: int, curves: Floats, lowest: float, step: float, work: Floats
) -> None:
    """Multiply a run's likelihoods into `_PRODUCT`, and leave each answer's chance without guessing."""
    for answer in range(first, end):
        curve, odds = curves[answers.curves[answer]], work[_KNOWN + answer % _KEPT]
        against = np.exp(min(max(-curve[SLOPE] * lowest - curve[INTERCEPT], -200.0), 200.0))
        ratio = np.exp(max(-curve[SLOPE] * step, -20.0))
        for node in range(NODES):
            odds[node] = against
            against *= ratio
    product = work[_PRODUCT]
    for answer in range(first, end):
        guessing, right = curves[answers.curves[answer], GUESSING], 1.0 * (answers.outcomes[answer] == RIGHT)
        unknown, row = right * guessing + (1.0 - right) * (1.0 - guessing), work[_KNOWN + answer % _KEPT]
        # LLVM would unroll a loop of a constant length, and then not vectorise it.
        for node in range(len(row)):
            known = 1.0 / (1.0 + row[node])
            product[node] *= (right + unknown * row[node]) * known + _LEAST
            row[node] = known


@inlined
def _weigh(
    answers: Answers, sequence: int, curves: Floats, lowest: float, step: float, work: Floats
) -> float:
    """Leave the posterior at each node in `_WEIGHTS`, and return the sequence's log-likelihood."""
    weights, product = work[_WEIGHTS], work[_PRODUCT]
    for node in range(NODES):
        weights[node], product[node] = -0.5 * (lowest + node * step) ** 2, 1.0
    end = answers.offsets[sequence + 1]
    for first in range(answers.offsets[sequence], end, _RUN):
        _multiply(answers, first, min(first + _RUN, end), curves, lowest, step, work)
        for node in range(NODES):
            if product[node] < _LEAST:
                weights[node] += np.log(product[node])
                product[node] = 1.0
    peak, total = weights[0], 0.0
    for node in range(NODES):
        peak = max(peak, weights[node])
    for node in range(NODES):
        weights[node] = np.exp(weights[node] - peak) * product[node]
        total += weights[node]
    for node in range(len(weights)):
        weights[node] /= total
    return peak + np.log(total * step / np.sqrt(2.0 * np.pi))  # type: ignore[no-any-return]


@inlined
def _moved_window(window: Floats, weights: Floats, lowest: float, step: float) -> bool:
    """Move a window that does not fit the posterior, and say whether it had to."""
    mean = square = 0.0
    for node in range(NODES):
        mean += weights[node] * node
        square += weights[node] * node * node
    centre, spread = lowest + mean * step, np.sqrt(max(square - mean * mean, 0.0)) * step
    shift = abs(centre - window[0])
    if shift < 0.6 * window[1] and 0.8 * window[1] < spread < 1.1 * window[1]:
        return False
    # A posterior at the window's edge, or within one step, says little of its own width.
    window[0], window[1] = centre, max(spread, min(shift / 4.0, 1.0), window[1] / 5.0)
    return True


@kernel
def marginal(answers: Answers, curves: Floats, work: Floats, slopes: Floats, squares: Floats) -> float:
    """The log-likelihood. Adds its derivatives in each curve's slope, intercept and guessing to `slopes`.

    Unless `squares`, (curves, 3, 3), is empty, the products of each answer's derivatives are added to it.
    """
    log_likelihood = 0.0
    weights, residuals, lucky = work[_WEIGHTS], work[_RESIDUALS], work[_LUCKY]
    for sequence in range(len(answers.windows)):
        window = answers.windows[sequence]
        own = lowest = step = 0.0
        for _ in range(_MOST_WINDOWS):
            step = _STEP * window[1]
            lowest = window[0] - step * (NODES - 1) / 2
            own = _weigh(answers, sequence, curves, lowest, step, work)
            if not _moved_window(window, weights, lowest, step):
                break
        log_likelihood += own
        first, end = answers.offsets[sequence], answers.offsets[sequence + 1]
        for answer in range(first, end):
            if end - first > _KEPT and (answer - first) % _RUN == 0:
                _multiply(answers, answer, min(answer + _RUN, end), curves, lowest, step, work)
            code, right = answers.curves[answer], 1.0 * (answers.outcomes[answer] == RIGHT)
            guessing, known = curves[code, GUESSING], work[_KNOWN + answer % _KEPT]
            if guessing > 0.0 and right > 0.0:
                luck = 0.0
                for node in range(len(known)):
                    unknown = 1.0 - known[node]
                    lucky[node] = weights[node] * unknown / (known[node] + guessing * unknown)
                    residuals[node] = lucky[node] * (1.0 - guessing) * known[node]
                for node in range(NODES):
                    luck += lucky[node]
            else:
                for node in range(len(known)):
                    residuals[node] = weights[node] * (right - known[node])
                luck = (right - 1.0) / (1.0 - guessing)
            total = moment = 0.0
            for node in range(NODES):
                total += residuals[node]
                moment += residuals[node] * node
            scores = (total * lowest + moment * step, total, luck)
            for part in range(3):
                slopes[code, part] += scores[part]
            if len(squares):
                for part in range(3):
                    for other in range(3):
                        squares[code, part, other] += scores[part] * scores[other]
    return log_likelihood


@kernel
def add_rows(rows: Codes, addends: Floats, sums: Floats) -> None:
    """`sums[rows] += addends` for rows of three, without the copies."""
    for place in range(len(rows)):
        row = np.uint32(rows[place])
        for part in range(3):
            sums[row, part] += addends[place, part]

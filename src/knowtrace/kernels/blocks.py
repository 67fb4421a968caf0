"""L-BFGS for each block of a tying on its own, so that a skill which has converged costs nothing more.

It starts from the curvature that EM would use, with a skill's variable and its classes' solved together.
"""

from typing import NamedTuple

from knowtrace.kernels.ascent import CONVERGED, STOPPED
from knowtrace.kernels.jit import Codes, Floats, kernel, subroutine
from knowtrace.kernels.tying import COUPLING, CURVATURE, NONE, POSITION, SLOPE, VARIABLES, Score, Tying

MEMORY = 8
# The rows of `Climb.variables`, followed by the remembered steps, and then the changes in slope.
POINT, _POINT_SLOPE, _DIRECTION = range(3)
_STEPS, _CHANGES = 3, 3 + MEMORY
CLIMB_ROWS = _CHANGES + MEMORY

# A block has converged when a step gained, and the next promises, less than this in log-likelihood.
_TOLERANCE, _RELATIVE_TOLERANCE = 2e-3, 1e-6
_LONGEST_STEP = 1.5


class Climb(NamedTuple):
    """Where each block stands."""

    variables: Floats  # (CLIMB_ROWS, variables)
    products: Floats  # (blocks, 2, MEMORY): each remembered step times its change in slope, and scratch
    remembered: Codes  # (blocks): how many steps, including those overwritten since
    objectives: Floats
    strides: Floats
    statuses: Codes


@subroutine
def _dot(left: Floats, right: Floats) -> float:
    even = odd = 0.0  # Two sums, since each addition waits for the last.
    for index in range(0, len(left) - 1, 2):
        even += left[index] * right[index]
        odd += left[index + 1] * right[index + 1]
    return even + odd + (left[-1] * right[-1] if len(left) % 2 else 0.0)


@subroutine
def _add(into: Floats, factor: float, values: Floats) -> None:
    for index in range(len(into)):
        into[index] += factor * values[index]


@subroutine
def _divide_by_curvature(parents: Codes, at: Floats, vector: Floats, first: int, end: int) -> None:
    """Eliminate the children from their parents' equations, then work back. Uses up the curvature."""
    for variable in range(end - 1, first - 1, -1):
        parent = parents[variable]
        if parent != NONE:
            share = at[COUPLING, variable] / (at[CURVATURE, variable] + at[COUPLING, variable])
            vector[parent] += share * vector[variable]
            at[CURVATURE, parent] += share * at[CURVATURE, variable]
    for variable in range(first, end):
        pulled = 0.0 if parents[variable] == NONE else at[COUPLING, variable] * vector[parents[variable]]
        vector[variable] = (vector[variable] + pulled) / (at[CURVATURE, variable] + at[COUPLING, variable])


@subroutine
def _accept(parents: Codes, at: Floats, climb: Climb, block: int, first: int, end: int) -> None:
    """Move the point to the trial, remember the step, and find the next direction."""
    rows, products, weights = climb.variables, climb.products[block, 0], climb.products[block, 1]
    slot, product = climb.remembered[block] % MEMORY, 0.0
    for variable in range(first, end):
        step = at[POSITION, variable] - rows[POINT, variable]
        change = rows[_POINT_SLOPE, variable] - at[SLOPE, variable]
        rows[_STEPS + slot, variable], rows[_CHANGES + slot, variable] = step, change
        product += step * change
        rows[POINT, variable] = at[POSITION, variable]
        rows[_POINT_SLOPE, variable] = rows[_DIRECTION, variable] = at[SLOPE, variable]
    products[slot] = product
    climb.remembered[block] = climb.remembered[block] + 1 if product > 0.0 else 0
    count, direction = climb.remembered[block], rows[_DIRECTION, first:end]
    oldest = max(count - MEMORY, 0)
    for age in range(count - 1, oldest - 1, -1):
        slot = age % MEMORY
        weights[slot] = _dot(rows[_STEPS + slot, first:end], direction) / products[slot]
        _add(direction, -weights[slot], rows[_CHANGES + slot, first:end])
    _divide_by_curvature(parents, at, rows[_DIRECTION], first, end)
    for age in range(oldest, count):
        slot = age % MEMORY
        back = _dot(rows[_CHANGES + slot, first:end], direction) / products[slot]
        _add(direction, weights[slot] - back, rows[_STEPS + slot, first:end])


@kernel
def advance(tying: Tying, score: Score, climb: Climb, blocks: Codes) -> None:
    """Judge these blocks' trials by their scores, keep those that rose, and set the next trials."""
    at, rows = score.variables, climb.variables
    for block in blocks:
        first = tying.spans[tying.blocks[block], VARIABLES]
        end = tying.spans[tying.blocks[block + 1], VARIABLES]
        gain, stride = score.objectives[block] - climb.objectives[block], 0.3 * climb.strides[block]
        if gain > 0.0:
            climb.objectives[block] = score.objectives[block]
            _accept(tying.parents, at, climb, block, first, end)
            # Where the objective bends upward there is nothing to remember, and longer steps are safe.
            stride = 1.0 if climb.remembered[block] else max(2.0 * climb.strides[block], 1.0)
            for variable in range(first, end):
                stride = min(stride, _LONGEST_STEP / abs(rows[_DIRECTION, variable]))
        promise = 0.5 * _dot(rows[_POINT_SLOPE, first:end], rows[_DIRECTION, first:end])
        if max(gain, promise) < _TOLERANCE + _RELATIVE_TOLERANCE * abs(climb.objectives[block]):
            climb.statuses[block], stride = CONVERGED, 0.0
        elif not stride > 1e-9:
            climb.statuses[block], stride = STOPPED, 0.0
        climb.strides[block] = stride
        for variable in range(first, end):
            at[POSITION, variable] = rows[POINT, variable] + stride * rows[_DIRECTION, variable]

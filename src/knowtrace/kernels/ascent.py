"""Climbing BKT's penalised likelihood, within bounds, for many groups and starts at once.

The three methods differ only in the direction that they take from the same sums.
"""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.forest import (
    FISHER,
    FORGET,
    GRADIENT,
    GUESS,
    LANES,
    LEARN,
    LOG_LIKELIHOOD,
    PARAMETERS,
    PRIOR,
    SEQUENCES,
    SLIP,
    STEPS,
    UNKNOWN_STEPS,
)
from knowtrace.kernels.jit import Codes, Flags, Floats, inlined, kernel, subroutine

SCORING, EM, CONJUGATE = range(3)
CLIMBING, CONVERGED, STOPPED = range(3)

# Where a learner who is always wrong settles is pulled back beyond the first, and never reaches the second.
PLATEAU_PULL, PLATEAU_LIMIT = 0.5, 0.9
_PULL_STRENGTH = 2.0
# Likewise learn + forget, short of 1, so that a step can slide along that limit and does not stop at it.
_SUM_PULL, _SUM_STRENGTH = 0.8, 0.5
# A start has converged when a Newton step promises less than this, in log-likelihood.
TOLERANCE = 1e-4

# The rows of `Ascent.memory`.
POINT, _SLOPE, _DIRECTION = range(3)
# The rows of the scratch that a step needs, followed by two square matrices.
_TRIAL, _NEW_SLOPE, _NEWTON, _RISE, _FREE, _SPARE, _CURVATURE = range(7)
_FACTOR = _CURVATURE + PARAMETERS
SCRATCH_ROWS = _FACTOR + PARAMETERS


class Problem(NamedTuple):
    """Each group's bounds and Beta prior, all (groups, parameter)."""

    lower: Floats
    upper: Floats
    centres: Floats
    weights: Floats
    guarded: Flags  # (groups): whether the plateau is held down

    def part(self, groups: slice | Flags) -> "Problem":
        return Problem(
            self.lower[groups],
            self.upper[groups],
            self.centres[groups],
            self.weights[groups],
            self.guarded[groups],
        )


class Ascent(NamedTuple):
    """Where each start of each group stands."""

    trials: Floats  # (groups, parameter, lane): where the sums are wanted next
    memory: Floats  # (groups, lane, 3, parameter): the best point, its slope, and the way on from it
    objectives: Floats  # (groups, lane)
    log_likelihoods: Floats
    strides: Floats  # how much of the direction the trial took
    promises: Floats  # what a Newton step from the point would gain
    statuses: Codes


@inlined
def _plateau(point: Floats) -> float:
    return point[LEARN] * (1.0 - point[GUESS]) / (1.0 - point[GUESS] - point[SLIP])  # type: ignore[no-any-return]


@inlined
def _allowed(point: Floats, guarded: bool) -> bool:
    ordered = point[GUESS] + point[SLIP] < 1.0 and point[LEARN] + point[FORGET] <= 1.0
    return ordered and (not guarded or _plateau(point) < PLATEAU_LIMIT)


@inlined
def _room_for_sum(problem: Problem, group: int, point: Floats) -> float:
    """How far learn + forget is from 1, where that is pulled back; elsewhere infinite."""
    total = point[LEARN] + point[FORGET]
    least = problem.lower[group, LEARN] + problem.lower[group, FORGET]
    pulled = point[FORGET] > 0.0 and total > _SUM_PULL and least < 1.0
    return 1.0 - total if pulled else np.inf


@inlined
def _bend_for_sum(problem: Problem, group: int, scratch: Floats) -> None:
    bend = _SUM_STRENGTH / _room_for_sum(problem, group, scratch[_TRIAL]) ** 2
    for row in (LEARN, FORGET):
        for column in (LEARN, FORGET):
            scratch[_CURVATURE + row, column] += bend


@subroutine
def _penalise(problem: Problem, group: int, scratch: Floats) -> tuple[float, float]:
    """The trial's log prior and the pull's curvature. Also adds to its slope, and finds the plateau's."""
    point, slope, rise = scratch[_TRIAL], scratch[_NEW_SLOPE], scratch[_RISE]
    if not _allowed(point, problem.guarded[group]):
        return -np.inf, 0.0
    value = bend = 0.0
    for parameter in range(PARAMETERS):
        rise[parameter] = 0.0
        if problem.lower[group, parameter] < problem.upper[group, parameter]:
            chance, centre = point[parameter], problem.centres[group, parameter]
            weight = problem.weights[group, parameter]
            value += weight * (centre * np.log(chance) + (1.0 - centre) * np.log(1.0 - chance))
            slope[parameter] += weight * (centre - chance) / (chance * (1.0 - chance))
    room, width = _room_for_sum(problem, group, point), 1.0 - _SUM_PULL
    if room < np.inf:
        value += _SUM_STRENGTH * (np.log(room / width) + 1.0 - room / width)
        for parameter in (LEARN, FORGET):
            slope[parameter] -= _SUM_STRENGTH * (1.0 / room - 1.0 / width)
    if problem.guarded[group]:
        plateau, gap = _plateau(point), 1.0 - point[GUESS] - point[SLIP]
        rise[LEARN] = (1.0 - point[GUESS]) / gap
        rise[GUESS] = point[LEARN] * point[SLIP] / (gap * gap)
        rise[SLIP] = plateau / gap
        if plateau > PLATEAU_PULL:
            width, room = PLATEAU_LIMIT - PLATEAU_PULL, PLATEAU_LIMIT - plateau
            value += _PULL_STRENGTH * (np.log(room / width) + 1.0 - room / width)
            bend = _PULL_STRENGTH / (room * room)
            for parameter in range(PARAMETERS):
                slope[parameter] -= _PULL_STRENGTH * (1.0 / room - 1.0 / width) * rise[parameter]
    return value, bend


@inlined
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for parameter in range(PARAMETERS):
        total += left[parameter] * right[parameter]
    return total


@subroutine
def _solve(problem: Problem, group: int, scratch: Floats) -> None:
    """The Newton step by Cholesky's method, holding still whatever would leave its bounds."""
    point, slope, step, free = scratch[_TRIAL], scratch[_NEW_SLOPE], scratch[_NEWTON], scratch[_FREE]
    for parameter in range(PARAMETERS):
        free[parameter], step[parameter] = 1.0, slope[parameter]
    for attempt in range(PARAMETERS + 1):
        held = attempt == 0
        for row in range(PARAMETERS):
            at_bound = (
                point[row] >= problem.upper[group, row]
                if step[row] > 0.0
                else point[row] <= problem.lower[group, row]
            )
            if free[row] and at_bound:
                free[row], held = 0.0, True
        if not held:
            return
        for row in range(PARAMETERS):
            step[row] = slope[row]
            for column in range(row + 1):
                value = scratch[_CURVATURE + row, column]
                for inner in range(column):
                    value -= scratch[_FACTOR + row, inner] * scratch[_FACTOR + column, inner]
                if column < row:
                    scratch[_FACTOR + row, column] = value * scratch[_FACTOR + column, column]
                    step[row] -= scratch[_FACTOR + row, column] * step[column]
                else:  # The diagonal is kept inverted, so 0 there takes a parameter out.
                    least = 1e-12 * scratch[_CURVATURE + row, row] + 1e-9
                    scratch[_FACTOR + row, row] = free[row] / np.sqrt(max(value, least))
            step[row] *= scratch[_FACTOR + row, row]
        for row in range(PARAMETERS - 1, -1, -1):
            for below in range(row + 1, PARAMETERS):
                step[row] -= scratch[_FACTOR + below, row] * step[below]
            step[row] *= scratch[_FACTOR + row, row]


@inlined
def _fisher_curvature(
    problem: Problem, group: int, sums: Floats, lane: int, bend: float, scratch: Floats
) -> None:
    cell = FISHER
    for row in range(PARAMETERS):
        for column in range(row + 1):
            value = sums[cell, lane] + bend * scratch[_RISE, row] * scratch[_RISE, column]
            scratch[_CURVATURE + row, column] = scratch[_CURVATURE + column, row] = value
            cell += 1
        chance, centre = min(max(scratch[_TRIAL, row], 1e-9), 1.0 - 1e-9), problem.centres[group, row]
        sharpness = centre / (chance * chance) + (1.0 - centre) / ((1.0 - chance) * (1.0 - chance))
        scratch[_CURVATURE + row, row] += problem.weights[group, row] * sharpness
    _bend_for_sum(problem, group, scratch)


@inlined
def _baum_welch_curvature(
    problem: Problem, group: int, tallies: Floats, unknown_steps: float, bend: float, scratch: Floats
) -> None:
    """The complete-data information. A Newton step with it is the M-step, a ratio of expected counts."""
    for row in range(PARAMETERS):
        for column in range(row + 1):
            scratch[_CURVATURE + row, column] = bend * scratch[_RISE, row] * scratch[_RISE, column]
        total = unknown_steps if row in (LEARN, GUESS) else tallies[STEPS] - unknown_steps
        total = (tallies[SEQUENCES] if row == PRIOR else total) + problem.weights[group, row]
        scratch[_CURVATURE + row, row] += total / max(
            scratch[_TRIAL, row] * (1.0 - scratch[_TRIAL, row]), 1e-12
        )
    _bend_for_sum(problem, group, scratch)


@inlined
def _correct_curvature(memory: Floats, scratch: Floats) -> None:
    """One BFGS update along the last step, since real answers never quite follow the model."""
    moved, change, bent = memory[_DIRECTION], memory[_SLOPE], scratch[_SPARE]
    for parameter in range(PARAMETERS):
        moved[parameter] = scratch[_TRIAL, parameter] - memory[POINT, parameter]
        change[parameter] -= scratch[_NEW_SLOPE, parameter]
    for parameter in range(PARAMETERS):
        bent[parameter] = _dot(scratch[_CURVATURE + parameter], moved)
    expected, found = _dot(bent, moved), _dot(change, moved)
    # Over a long step the curvature itself changes, and the difference says little about its end.
    if 1e-4 * expected < found and 0.0 < expected < 30.0:
        for row in range(PARAMETERS):
            for column in range(PARAMETERS):
                correction = change[row] * change[column] / found - bent[row] * bent[column] / expected
                scratch[_CURVATURE + row, column] += correction


@inlined
def _conjugate_direction(memory: Floats, restart: bool, scratch: Floats) -> None:
    """Polak-Ribiere, scaled by the diagonal, with the length that the curvature makes best."""
    slope, step, free = scratch[_NEW_SLOPE], scratch[_NEWTON], scratch[_FREE]
    novelty = former = 0.0
    for parameter in range(PARAMETERS):
        scale, old = free[parameter] / scratch[_CURVATURE + parameter, parameter], memory[_SLOPE, parameter]
        step[parameter] = scale * slope[parameter]
        novelty += step[parameter] * (slope[parameter] - old)
        former += scale * old * old
    along = _dot(memory[_SLOPE], memory[_DIRECTION])
    if not restart and novelty > 0.0 and former > 0.0 and along > 0.0:
        # The last direction was stored at its best length, and `along` undoes that.
        share = novelty / along
        if _dot(step, slope) + share * _dot(memory[_DIRECTION], slope) > 0.0:
            for parameter in range(PARAMETERS):
                step[parameter] += share * free[parameter] * memory[_DIRECTION, parameter]
    for parameter in range(PARAMETERS):
        scratch[_SPARE, parameter] = _dot(scratch[_CURVATURE + parameter], step)
    length = _dot(step, slope) / max(_dot(scratch[_SPARE], step), 1e-300)
    for parameter in range(PARAMETERS):
        step[parameter] *= length


@inlined
def _longest_stride(problem: Problem, group: int, scratch: Floats) -> float:
    """As much of the step as stops at the first bound, and well short of where the penalty is infinite."""
    point, step, stride = scratch[_TRIAL], scratch[_NEWTON], 1.0
    for parameter in range(PARAMETERS):
        value = point[parameter]
        if step[parameter] > 0.0:
            room = min(problem.upper[group, parameter] - value, 0.85 * (1.0 - value))
        else:
            room = min(value - problem.lower[group, parameter], 0.85 * value)
        if 0.0 < room < stride * abs(step[parameter]):
            stride = room / abs(step[parameter]) * (1.0 + 1e-9)
    rise, room = _dot(scratch[_RISE], step), 0.85 * (PLATEAU_LIMIT - _plateau(point))
    return room / rise if 0.0 < room < stride * rise else stride


@inlined
def _propose(problem: Problem, group: int, memory: Floats, stride: float, trial: Floats) -> float:
    """Put the next allowed point along the direction in `trial`, and return the stride that it took."""
    point, step = memory[POINT], memory[_DIRECTION]
    while stride > 1e-12:
        for parameter in range(PARAMETERS):
            value = point[parameter] + stride * step[parameter]
            trial[parameter] = min(
                max(value, problem.lower[group, parameter]), problem.upper[group, parameter]
            )
        if problem.guarded[group] and _plateau(point) > PLATEAU_PULL:
            # The limit is curved, so a straight step along it would cross it. Let learn follow the curve.
            gap = 1.0 - point[GUESS] - point[SLIP]
            growth = (
                step[LEARN] / point[LEARN]
                + (step[SLIP] + step[GUESS] * point[SLIP] / (1.0 - point[GUESS])) / gap
            )
            learn = trial[LEARN] * _plateau(point) * (1.0 + stride * growth) / _plateau(trial)
            if step[LEARN] != 0.0 and problem.lower[group, LEARN] < learn < problem.upper[group, LEARN]:
                trial[LEARN] = learn
        if _allowed(trial, problem.guarded[group]):
            break
        stride *= 0.5
    return stride


@kernel
def advance(
    problem: Problem,
    ascent: Ascent,
    groups: Codes,
    sums: Floats,
    tallies: Floats,
    method: int,
    scratch: Floats,
) -> None:
    """Judge these groups' trials by their `sums`, keep those that rose, and set the next trials."""
    trial, slope, step = scratch[_TRIAL], scratch[_NEW_SLOPE], scratch[_NEWTON]
    for group in groups:
        for lane in range(LANES):
            if ascent.statuses[group, lane] != CLIMBING:
                continue
            memory = ascent.memory[group, lane]
            for parameter in range(PARAMETERS):
                trial[parameter] = ascent.trials[group, parameter, lane]
                slope[parameter] = sums[group, GRADIENT + parameter, lane]
            penalty, bend = _penalise(problem, group, scratch)
            objective, former = sums[group, LOG_LIKELIHOOD, lane] + penalty, ascent.objectives[group, lane]
            stride = 0.3 * ascent.strides[group, lane]
            if objective > former:
                _fisher_curvature(problem, group, sums[group], lane, bend, scratch)
                if method == SCORING and former > -np.inf:
                    _correct_curvature(memory, scratch)
                _solve(problem, group, scratch)
                ascent.promises[group, lane] = 0.5 * _dot(slope, step)
                if method == EM:
                    unknown_steps = sums[group, UNKNOWN_STEPS, lane]
                    _baum_welch_curvature(problem, group, tallies[group], unknown_steps, bend, scratch)
                    _solve(problem, group, scratch)
                elif method == CONJUGATE:
                    _conjugate_direction(memory, ascent.strides[group, lane] < 1.0, scratch)
                stride = _longest_stride(problem, group, scratch)
                ascent.objectives[group, lane] = objective
                ascent.log_likelihoods[group, lane] = objective - penalty
                for parameter in range(PARAMETERS):
                    memory[POINT, parameter], memory[_SLOPE, parameter] = trial[parameter], slope[parameter]
                    memory[_DIRECTION, parameter] = step[parameter]
            if ascent.promises[group, lane] < TOLERANCE - 1e-9 * ascent.objectives[group, lane] < np.inf:
                ascent.statuses[group, lane] = CONVERGED
                continue
            ascent.strides[group, lane] = _propose(problem, group, memory, stride, trial)
            if ascent.strides[group, lane] <= 1e-12:
                ascent.statuses[group, lane] = STOPPED
            for parameter in range(PARAMETERS):
                ascent.trials[group, parameter, lane] = trial[parameter]


@kernel
def drop_losers(ascent: Ascent, groups: Codes) -> None:
    """Stop the starts that have joined the leader, or are too far behind it for what they still promise."""
    for group in groups:
        leader = 0
        for lane in range(LANES):
            if ascent.objectives[group, lane] > ascent.objectives[group, leader]:
                leader = lane
        for lane in range(LANES):
            distance = 0.0
            for parameter in range(PARAMETERS):
                apart = (
                    ascent.memory[group, lane, POINT, parameter]
                    - ascent.memory[group, leader, POINT, parameter]
                )
                distance = max(distance, abs(apart))
            behind = ascent.objectives[group, leader] - ascent.objectives[group, lane]
            lost = distance < 0.02 or behind > 30.0 * ascent.promises[group, lane]
            if lost and behind > 0.0 and ascent.statuses[group, lane] == CLIMBING:
                ascent.statuses[group, lane] = STOPPED


@kernel
def log_priors(problem: Problem, points: Floats, wanted: Flags, scratch: Floats, out: Floats) -> None:
    """The penalty at `points`, (groups, lane, parameter): minus infinity where one is not allowed."""
    for group in range(len(points)):
        for lane in range(LANES):
            for parameter in range(PARAMETERS):
                scratch[_TRIAL, parameter] = points[group, lane, parameter]
            out[group, lane] = _penalise(problem, group, scratch)[0] if wanted[group] else -np.inf

"""BKT's solvers. All maximise the same penalised likelihood, and face the same test of convergence."""

from itertools import product
from typing import NamedTuple

import numpy as np

from knowtrace import progress
from knowtrace.kernels import ascent
from knowtrace.kernels.ascent import Ascent, Problem
from knowtrace.kernels.forest import FISHER, LANES, LOG_LIKELIHOOD, PARAMETERS, SUMS
from knowtrace.kernels.jit import Flags, Floats, Offsets
from knowtrace.models.classic.limits import allowed
from knowtrace.models.classic.two_state import Groups, Likelihood, Trees
from knowtrace.models.workers import Workers

SOLVERS = ("scoring", "em", "cg", "grid")
_METHODS = {"scoring": ascent.SCORING, "em": ascent.EM, "cg": ascent.CONJUGATE}
_MOST_ITERATIONS = {"scoring": 200, "em": 5000, "cg": 2000, "grid": 200}

# Spread over the ways that a skill can be: slow or fast to learn, known or new, noisy or clean.
STARTS = np.array(
    [
        (0.40, 0.15, 0.25, 0.12, 0.05),
        (0.15, 0.03, 0.55, 0.10, 0.01),
        (0.75, 0.04, 0.20, 0.20, 0.02),
        (0.10, 0.35, 0.15, 0.25, 0.10),
        (0.55, 0.01, 0.70, 0.05, 0.01),
        (0.30, 0.02, 0.15, 0.40, 0.02),
        (0.80, 0.25, 0.40, 0.06, 0.10),
        (0.05, 0.12, 0.45, 0.22, 0.20),
    ]
)
# Starts are compared only once each has had time to find its slope.
_GRACE = 3
_GROUPS_PER_THREAD = 256
_GRID = (0.02, 0.1, 0.25, 0.5, 0.8)


class Solution(NamedTuple):
    """Each group's best parameters."""

    values: Floats
    log_likelihoods: Floats
    converged: Flags
    iterations: Offsets
    information: Floats
    """The lower triangle of the Fisher information at `values`, for the groups that converged."""

    def standard_errors(self, problem: Problem) -> Floats:
        """From the curvature of the penalised likelihood. NaN for what was held still or did not converge."""
        free = (problem.lower < problem.upper) & self.converged[:, None]
        rows, columns = np.tril_indices(PARAMETERS)
        curvature = np.empty((len(free), PARAMETERS, PARAMETERS))
        curvature[:, rows, columns] = curvature[:, columns, rows] = self.information
        curvature *= free[:, :, None] & free[:, None, :]
        chance, diagonal = np.clip(self.values, 1e-9, 1 - 1e-9), np.arange(PARAMETERS)
        sharpness = problem.centres / chance**2 + (1 - problem.centres) / (1 - chance) ** 2
        curvature[:, diagonal, diagonal] *= 1 + 1e-9  # Stays invertible with no prior and too few answers.
        curvature[:, diagonal, diagonal] += problem.weights * sharpness + 1e-9
        return np.sqrt(np.where(free, np.linalg.inv(curvature)[:, diagonal, diagonal], np.nan))


def solve(
    data: Groups | Likelihood,
    problem: Problem,
    workers: Workers,
    solver: str = "scoring",
    max_iterations: int | None = None,
    starts: Floats | None = None,
) -> Solution:
    """Fit every group. `starts` is (groups, up to `LANES`, parameter), and by default a fixed spread."""
    limit = max_iterations or _MOST_ITERATIONS[solver]
    if not isinstance(data, Groups):
        return _solve(data, problem, workers, solver, limit, starts)
    if not (blocks := data.blocks()):
        return _solve(Trees(data, workers), problem, workers, solver, limit, starts)

    def of_block(block: slice) -> Solution:
        first = None if starts is None else starts[block]
        with Workers(1) as alone, progress.watched_by(lambda *_: None):
            return _solve(Trees(data.part(block), alone), problem.part(block), alone, solver, limit, first)

    return Solution(*map(np.concatenate, zip(*workers.map(of_block, blocks, "Fitting"), strict=True)))


def _solve(
    likelihood: Likelihood, problem: Problem, workers: Workers, solver: str, limit: int, starts: Floats | None
) -> Solution:
    if solver != "grid":
        starts = allowed(STARTS[None] if starts is None else starts, problem)
        return _climb(likelihood, problem, starts, _METHODS[solver], limit, workers)
    best, rounds = _search_grid(likelihood, problem, limit)
    judged = _climb(likelihood, problem, best[:, None], ascent.SCORING, 1, workers)
    return judged._replace(iterations=rounds)


def _climb(
    likelihood: Likelihood, problem: Problem, starts: Floats, method: int, limit: int, workers: Workers
) -> Solution:
    count, lanes = starts.shape[:2]
    state = Ascent(
        trials=np.ascontiguousarray(starts[:, np.arange(LANES) % lanes].transpose(0, 2, 1)),
        memory=np.zeros((count, LANES, 3, PARAMETERS)),
        objectives=np.full((count, LANES), -np.inf),
        log_likelihoods=np.zeros((count, LANES)),
        strides=np.zeros((count, LANES)),
        promises=np.full((count, LANES), np.inf),
        statuses=np.full((count, LANES), ascent.CLIMBING, np.int32),
    )
    state.statuses[:, lanes:] = ascent.STOPPED
    wanted, iterations = np.ones(count, np.bool_), np.zeros(count, np.int64)
    information = np.zeros((count, LANES, SUMS - FISHER))

    def advance(groups: np.ndarray) -> None:
        scratch = np.zeros((ascent.SCRATCH_ROWS, PARAMETERS))
        ascent.advance(problem, state, groups, sums, likelihood.tallies, method, scratch)
        if iteration >= _GRACE:
            ascent.drop_losers(state, groups)

    for iteration in range(limit):
        if not len(groups := np.flatnonzero(wanted).astype(np.int32)):
            break
        progress.report("Fitting", count - len(groups), count)
        sums = likelihood.sums(state.trials, wanted)
        threads = min(workers.threads, len(groups) // _GROUPS_PER_THREAD)
        workers.map(advance, np.array_split(groups, threads) if threads > 1 else [groups])
        iterations += wanted
        wanted = (state.statuses == ascent.CLIMBING).any(axis=1)
        if len(finished := groups if iteration == limit - 1 else groups[~wanted[groups]]):
            information[finished] = sums[finished, FISHER:].transpose(0, 2, 1)
    # Starts that reach one optimum differ by less than the tolerance, so prefer one that has converged.
    best = (
        np.arange(count),
        (state.objectives + ascent.TOLERANCE * (state.statuses == ascent.CONVERGED)).argmax(axis=1),
    )
    converged = state.statuses[best] == ascent.CONVERGED
    values = state.memory[best][:, ascent.POINT]
    return Solution(values, state.log_likelihoods[best], converged, iterations, information[best])


def _search_grid(likelihood: Likelihood, problem: Problem, limit: int) -> tuple[Floats, Offsets]:
    """A coarse grid over the whole box, then ever finer ones around the best point. Uses no gradient."""
    count, width = len(problem.lower), problem.upper - problem.lower
    moving = np.flatnonzero(width.max(axis=0))
    best, highest = np.zeros((count, PARAMETERS)), np.full(count, -np.inf)
    wanted, rounds = np.ones(count, np.bool_), np.ones(count, np.int64)

    def try_points(points: Floats) -> None:
        """`points` is (groups, lane, parameter)."""
        objectives = np.empty((count, LANES))
        ascent.log_priors(problem, points, wanted, np.zeros((ascent.SCRATCH_ROWS, PARAMETERS)), objectives)
        objectives += likelihood.sums(np.ascontiguousarray(points.transpose(0, 2, 1)), wanted)[
            :, LOG_LIKELIHOOD
        ]
        leader = np.arange(count), np.where(objectives > -np.inf, objectives, -np.inf).argmax(axis=1)
        better = objectives[leader] > highest
        best[better], highest[better] = points[leader][better], objectives[leader][better]

    for shares in _in_lanes(list(product(*(_GRID if n in moving else (0.0,) for n in range(PARAMETERS))))):
        try_points(allowed(problem.lower[:, None] + width[:, None] * shares, problem))
    offsets = _in_lanes(
        list(product(*((-1.0, 0.0, 1.0) if n in moving else (0.0,) for n in range(PARAMETERS))))
    )
    spacing = np.full(count, 0.5)
    for _ in range(limit - 1):
        progress.report("Fitting", count - int(wanted.sum()), count)
        centre, before = best.copy(), highest.copy()
        reach = spacing[:, None] * centre * (1 - centre)  # An even grid in the logits, to first order.
        for offset in offsets:
            points = centre[:, None] + reach[:, None] * offset
            try_points(np.clip(points, problem.lower[:, None], problem.upper[:, None]))
        spacing = np.where(highest > before, np.minimum(1.2 * spacing, 0.5), spacing / 2)
        rounds += wanted
        if not (wanted := spacing > 1e-5).any():
            break
    return best, rounds


def _in_lanes(points: list[tuple[float, ...]]) -> Floats:
    """(batches, lane, parameter), with points repeated to fill the last batch."""
    return np.resize(np.array(points), (-(-len(points) // LANES), LANES, PARAMETERS))

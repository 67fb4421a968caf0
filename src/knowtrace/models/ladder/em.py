"""EM for the start and the moves of groups of sequences, each group climbing until it has converged.

A group's values are (1 + level, level): the chance of starting at each level, then the moves from each.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knowtrace.kernels import baum_welch
from knowtrace.kernels.chain import Chain, Ladder
from knowtrace.kernels.hindsight import Posterior
from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets, Outcomes
from knowtrace.models.item_bank import MOST_AT_START
from knowtrace.models.ladder.moves import Moves
from knowtrace.models.workers import Workers, even_cuts

TOLERANCE = 1e-6
"""A group has converged when an iteration gains less than this for each of its steps."""

_SMALLEST_PIECE, _LARGEST_PIECE = 5_000, 250_000
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Problem:
    """What stays the same while EM runs: the sequences, the chances of a right answer, and the rules."""

    ladder: Ladder
    offsets: Offsets
    outcomes: Outcomes
    right: Floats
    right_of: Codes
    moves: Moves

    def expect(
        self, sequences: Codes, groups: Codes, values: Floats, workers: Workers
    ) -> tuple[Floats, Floats]:
        """Each group's log-likelihood, and its expected counts. `groups` ascends and leaves none out."""
        lengths, levels = self.offsets[sequences + 1] - self.offsets[sequences], values.shape[2]

        def of_piece(cut: tuple[int, int]) -> tuple[slice, baum_welch.Expected]:
            piece = slice(*cut)
            own, longest = slice(groups[cut[0]], groups[cut[1] - 1] + 1), int(lengths[piece].max())
            starts, moves = values[own, 0].copy(), values[own, 1:].copy()
            chain = Chain(
                self.ladder,
                self.offsets,
                self.outcomes,
                starts,
                groups[piece] - groups[cut[0]],
                self.right,
                self.right_of,
                moves,
                np.zeros(longest, np.int32),
                np.empty(0),
            )
            out = baum_welch.Expected(np.zeros(len(starts)), np.zeros_like(starts), np.zeros_like(moves))
            room = Posterior(
                np.empty((longest, levels)),
                out.moves,
                np.empty(0),
                np.empty(1),
                np.empty((longest + 3, levels)),
            )
            baum_welch.expect(chain, sequences[piece], np.zeros(2, np.int64), room, out)
            return own, out

        log_likelihoods, counts = np.zeros(len(values)), np.zeros_like(values)
        cuts = even_cuts(np.append(0, np.cumsum(lengths)), _SMALLEST_PIECE, _LARGEST_PIECE)
        for own, out in workers.map(of_piece, cuts):
            log_likelihoods[own] += out.log_likelihoods
            counts[own, 0] += out.starts
            counts[own, 1:] += out.moves
        return log_likelihoods, counts

    def maximise(self, counts: Floats, values: Floats) -> Floats:
        """Values that suit the counts at least as well as these do, and keep the rules."""
        starts = counts[:, 0] + _TINY
        # Were the top level all but certain at the start, no bar could tell a master from a newcomer.
        starts[:, -1] = np.minimum(
            starts[:, -1], starts[:, :-1].sum(axis=1) * MOST_AT_START / (1 - MOST_AT_START)
        )
        moves = values[:, 1:].copy()
        baum_welch.improve_moves(counts[:, 1:].copy(), self.moves.lower, self.moves.upper, moves)
        return np.concatenate(((starts / starts.sum(axis=1, keepdims=True))[:, None], moves), axis=1)


class Progress(NamedTuple):
    """Where each group stands. Later iterations write into the same arrays."""

    values: Floats
    objectives: Floats
    """The log-likelihood plus the log of the prior."""
    log_likelihoods: Floats
    converged: Flags


def climb(
    problem: Problem, sequences: Codes, groups: Codes, centres: Floats, weight: float, workers: Workers
) -> Iterator[Progress]:
    """Iterate from `centres`, under a Dirichlet prior that adds `weight` observations of them to each row.

    Plain EM crawls on a ladder, so an iteration takes two steps, leaps along their curve and steps again
    (SQUAREM). A leap that lands lower is dropped, so the objective never falls.
    """
    count = len(centres)
    steps = np.bincount(groups, problem.offsets[sequences + 1] - problem.offsets[sequences], count)
    active, longest_leap = np.arange(count), np.full(count, 2.0)

    def step(values: Floats) -> tuple[Floats, Floats, Floats]:
        """The objective and log-likelihood at `values`, and the values after an EM step."""
        log_likelihoods, counts = problem.expect(sequences, groups, values, workers)
        prior = weight * centres[active]
        objectives = log_likelihoods + (prior * np.log(values + _TINY)).sum(axis=(1, 2))
        return objectives, log_likelihoods, problem.maximise(counts + prior, values)

    objectives, log_likelihoods, first = step(centres)
    now = Progress(centres.copy(), objectives, log_likelihoods, np.zeros(count, np.bool_))
    while len(active):
        plain_objectives, plain_likelihoods, second = step(first)
        leap = _leap(now.values[active], first, second, longest_leap[active])
        landed = step(problem.maximise(leap, second))[2]
        objectives, log_likelihoods, following = step(landed)
        kept = objectives >= plain_objectives
        gains = np.maximum(objectives, plain_objectives) - now.objectives[active]
        now.values[active] = np.where(kept[:, None, None], landed, first)
        now.objectives[active] = np.where(kept, objectives, plain_objectives)
        now.log_likelihoods[active] = np.where(kept, log_likelihoods, plain_likelihoods)
        # A dropped leap gains little without being near the top, unless it was no leap at all.
        done = (gains < TOLERANCE * steps[active]) & (kept | (longest_leap[active] == 1))
        now.converged[active] = done
        longest_leap[active] = np.clip(longest_leap[active] * np.where(kept, 2, 0.25), 1, 256)
        yield now
        first, active = np.where(kept[:, None, None], following, second)[~done], active[~done]
        sequences, groups = (
            sequences[~done[groups]],
            (np.cumsum(~done, dtype=np.int32) - 1)[groups[~done[groups]]],
        )


def _leap(start: Floats, first: Floats, second: Floats, longest: Floats) -> Floats:
    """Where three successive values are heading, up to a factor for each row. Logs keep them positive."""
    origin = np.log(start + _TINY)
    change = np.log(first + _TINY) - origin
    bend = np.log(second + _TINY) - origin - 2 * change
    # Weighted, so that a chance which is fading to nothing does not set the pace.
    speed, turn = ((second * part**2).sum(axis=(1, 2)) for part in (change, bend))
    length = np.clip(np.sqrt(speed / (turn + _TINY)), 1, longest)[:, None, None]
    return second * np.exp(np.clip((2 * length - 2) * change + (length**2 - 1) * bend, -3, 3))  # type: ignore[no-any-return]

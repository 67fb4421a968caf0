"""The two halves of an EM step for a ladder whose chances of a right answer are given."""

from typing import NamedTuple

from knowtrace.kernels.chain import Chain
from knowtrace.kernels.hindsight import Posterior, smooth
from knowtrace.kernels.jit import Codes, Floats, Offsets, inlined, kernel

_MOST_SWEEPS = 30


class Expected(NamedTuple):
    """Sums for each group of sequences."""

    log_likelihoods: Floats  # (groups)
    starts: Floats  # (groups, level)
    moves: Floats  # (groups, from level, to level)


@kernel
def expect(chain: Chain, sequences: Codes, span: Offsets, room: Posterior, out: Expected) -> None:
    """Add up some sequences' expected starts and moves.

    `chain.start_of` has the group of each of `sequences`, and `chain.moves_of` is zeros. They are smoothed
    one at a time, so that `room` need only hold the longest and stays in the cache. `span` is two zeros.
    """
    for position in range(len(sequences)):
        first, end = chain.offsets[sequences[position]], chain.offsets[sequences[position] + 1]
        group, span[1] = chain.start_of[position], end - first
        alone = Chain(
            chain.ladder,
            span,
            chain.outcomes[first:end],
            chain.starts,
            chain.start_of[position : position + 1],
            chain.right,
            chain.right_of[first:end],
            chain.moves[group : group + 1],
            chain.moves_of,
            chain.lapses,
        )
        counts = out.moves[group : group + 1]
        smooth(
            alone, Posterior(room.smoothed, counts, room.lapse_slopes, room.log_likelihoods, room.predicted)
        )
        out.log_likelihoods[group] += room.log_likelihoods[0]
        for level in range(len(chain.ladder.levels)):
            out.starts[group, level] += room.smoothed[0, level]


@inlined
def _headroom(moves: Floats, below: int, low: int, high: int) -> float:
    """The least lead of `below + 1` over `below` in the chance of ending above `low`, up to `high - 1`."""
    room, lead = 1.0, 0.0
    if 0 <= below < len(moves) - 1:
        for level in range(len(moves) - 1, low, -1):
            lead += moves[below + 1, level] - moves[below, level]
            if level <= high:
                room = min(room, lead)
    return room


@inlined
def _trade(
    counts: Floats, lower: Floats, upper: Floats, moves: Floats, source: int, low: int, high: int
) -> float:
    """Share the chance of two moves from one level as well as the limits allow. Returns the shift."""
    at_low, at_high = moves[source, low], moves[source, high]
    total = counts[source, low] + counts[source, high]
    if not total > 0.0:
        return 0.0
    shift = (at_low + at_high) * counts[source, high] / total - at_high
    if shift > 0.0:
        room = min(
            upper[source, high] - at_high, at_low - lower[source, low], _headroom(moves, source, low, high)
        )
    else:
        room = min(
            at_high - lower[source, high],
            upper[source, low] - at_low,
            _headroom(moves, source - 1, low, high),
        )
    room = max(room, 0.0)
    shift = min(max(shift, -room), room)
    moves[source, low], moves[source, high] = at_low - shift, at_high + shift
    return abs(shift)


@kernel
def improve_moves(counts: Floats, lower: Floats, upper: Floats, moves: Floats) -> None:
    """Bring each group's `moves` toward its `counts`, within the bounds and keeping the levels in order.

    In order means that a higher level is never the less likely to end above any bar, which is what makes a
    right answer better than a wrong one. No trade lowers the sum of `counts * log(moves)`.
    """
    levels = len(lower)
    for group in range(len(moves)):
        for _ in range(_MOST_SWEEPS):
            shifted = 0.0
            for source in range(levels):
                for low in range(levels - 1):
                    if upper[source, low] > lower[source, low]:
                        for high in range(low + 1, levels):
                            if upper[source, high] > lower[source, high]:
                                shifted += _trade(
                                    counts[group], lower, upper, moves[group], source, low, high
                                )
            if shifted < 1e-10:
                break

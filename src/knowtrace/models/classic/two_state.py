"""The two-state likelihood of groups of sequences, as a sum over pieces that threads share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from knowtrace.kernels import forest
from knowtrace.kernels.forest import Forest
from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets, Outcomes
from knowtrace.models.steps import Shard, sorted_by_code
from knowtrace.models.workers import Workers, cuts_apart, even_cuts

_SMALLEST_PIECE, _LARGEST_PIECE = 20_000, 500_000
# A group's own solving costs as much as so many steps, and a block's state should stay in the cache.
_GROUP_COST, _BLOCK_COST = 500, 500_000
_FEW_GROUPS = 1000


class Likelihood(Protocol):
    """All that a solver knows of the data. Both results are sums over learners."""

    @property
    def tallies(self) -> Floats:
        """(groups, `forest.TALLIES`)"""

    def sums(self, values: Floats, wanted: Flags) -> Floats:
        """(groups, `forest.SUMS`, lane) at `values`, (groups, parameter, lane), for the wanted groups."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """Every learner's outcomes on every skill, without questions. The codes are the log's."""

    outcomes: Outcomes
    offsets: Offsets
    learners: Codes
    skills: Codes

    @staticmethod
    def of(shards: list[Shard], workers: Workers) -> "Sequences":
        def without_rows(shard: Shard) -> tuple[Outcomes, Offsets, Codes, Codes]:
            steps = shard.steps().evidence()
            return steps.outcomes, steps.lengths, steps.learners, steps.skills

        parts = workers.map(without_rows, shards, "Sorting")
        outcomes, lengths, learners, skills = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Sequences(outcomes, np.append(0, np.cumsum(lengths)), learners, skills)


@dataclass(frozen=True, eq=False)
class Groups:
    """Sequences, sorted into groups that each have parameters of their own."""

    outcomes: Outcomes
    cursors: Offsets
    """Each sequence's first step and end."""
    groups: Codes
    tallies: Floats

    @staticmethod
    def of(outcomes: Outcomes, offsets: Offsets, groups: Codes, count: int) -> "Groups":
        tallies = np.zeros((count, forest.TALLIES))
        forest.tally(outcomes, offsets, groups, tallies)
        order, _ = sorted_by_code(groups, count)
        return Groups(outcomes, np.column_stack((offsets[order], offsets[order + 1])), groups[order], tallies)

    def blocks(self) -> list[slice]:
        """The groups' `cuts_apart`."""
        costs = self.tallies[:, forest.STEPS].astype(np.int64) + _GROUP_COST
        return [slice(*cut) for cut in cuts_apart(costs, _FEW_GROUPS, 0, _BLOCK_COST)]

    def part(self, block: slice) -> "Groups":
        own = slice(*self.groups.searchsorted(np.array((block.start, block.stop), np.int32)))
        return Groups(
            self.outcomes, self.cursors[own], self.groups[own] - np.int32(block.start), self.tallies[block]
        )


class Trees:
    """The `Likelihood` of groups in memory."""

    def __init__(self, data: Groups, workers: Workers) -> None:
        self._workers, self.tallies = workers, data.tallies
        # A large group is cut across pieces, so that one huge skill still uses every thread.
        steps = np.append(0, np.cumsum(data.cursors[:, 1] - data.cursors[:, 0]))
        cuts = [slice(*cut) for cut in even_cuts(steps, _SMALLEST_PIECE, _LARGEST_PIECE)]
        self._pieces = workers.map(
            lambda cut: _grow(data.outcomes, data.cursors[cut].copy(), data.groups[cut]), cuts
        )
        self._sums = np.zeros((len(self.tallies), forest.SUMS, forest.LANES))

    def sums(self, values: Floats, wanted: Flags) -> Floats:
        def evaluate(piece: _Piece) -> None:
            forest.evaluate(piece.trees, values, wanted, piece.work, piece.slots, piece.sums)

        work = [(piece, int(piece.costs @ wanted[piece.trees.groups])) for piece in self._pieces]
        busy = [piece for piece, cost in sorted(work, key=lambda pair: -pair[1]) if cost]
        if sum(cost for _, cost in work) > _SMALLEST_PIECE:
            self._workers.map(evaluate, busy)
        else:  # Less than it takes to wake a thread.
            for piece in busy:
                evaluate(piece)
        self._sums[wanted] = 0.0
        for piece, cost in work:
            if cost:
                forest.collect(piece.trees.groups, wanted, piece.sums, self._sums)
        return self._sums


@dataclass(frozen=True, eq=False)
class _Piece:
    trees: Forest
    costs: Offsets
    work: Floats
    slots: Floats
    sums: Floats


def _grow(outcomes: Outcomes, cursors: Offsets, groups: Codes) -> _Piece:
    tree_offsets = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
    count, steps = len(tree_offsets) - 1, int((cursors[:, 1] - cursors[:, 0]).sum())
    most_edges = min(steps, 2 * len(groups) + steps // forest.LONGEST_EDGE)
    trees = Forest(
        groups[tree_offsets[:-1]],
        np.zeros(count + 1, np.int64),
        np.zeros(count + 1, np.int64),
        np.empty(steps, np.int8),
        np.empty((most_edges, 4), np.int32),
    )
    forest.grow(outcomes, cursors, tree_offsets, np.empty((len(groups) + 1, 3), np.int64), trees)
    trees = trees._replace(
        outcomes=trees.outcomes[: trees.outcome_offsets[-1]].copy(),
        edges=trees.edges[: trees.edge_offsets[-1]].copy(),
    )
    slots = _aligned((int(trees.edges[:, 3].max()) + 1) * forest.STATE_SIZE).reshape(-1, forest.STATE_SIZE)
    sums = np.empty((count, forest.SUMS, forest.LANES))
    return _Piece(trees, np.diff(trees.outcome_offsets), _aligned(forest.WORK_SIZE), slots, sums)


def _aligned(size: int) -> Floats:
    """Scratch that starts on a cache line, so that no vector of lanes straddles two."""
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]

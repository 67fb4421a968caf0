"""Effects as a list of terms. Each adds a weight, found by a few codes, times a signal, to one channel."""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.jit import Codes, Floats, Offsets, inlined, kernel

# What a term can add to: a step's probabilities, then those of a skill's level.
ITEM, CONTEXT, ABILITY, SLOPE, GUESS, LAPSE, START, UP, DOWN = range(9)
CHANNELS = 9
MOST_KEYS = 3
_NO_KEY = -1


class Indexes(NamedTuple):
    """Each index packs up to `MOST_KEYS` codes into a key, whose place among its sorted keys is its cell.

    Cell 0 is for a key that is missing or was never seen. Its weights are 0. A key's leading bits lead to
    the few keys that share them. Unlike a hash, that keeps a skill's items near one another in memory.
    """

    signals: Offsets  # (indexes, MOST_KEYS), with -1 to spare
    strides: Offsets  # as `signals`
    buckets: Offsets  # (indexes, 2): the first of them, and how many bits of a key say nothing of its own
    bounds: Codes  # where each bucket starts in `keys`, and after an index's last, where that ends
    keys: Offsets  # with one to spare


class Terms(NamedTuple):
    """Terms in the order of their channels."""

    channel_starts: Offsets  # (CHANNELS + 1)
    indexes: Offsets  # counted among those of steps, or among those of levels
    values: Offsets  # which numeric signal each multiplies
    first_weights: Offsets


@inlined
def _key(indexes: Indexes, index: int, codes: Codes) -> int:
    key = 0
    for part in range(MOST_KEYS):
        if indexes.signals[index, part] >= 0:
            if codes[indexes.signals[index, part]] < 0:
                return _NO_KEY
            key += codes[indexes.signals[index, part]] * indexes.strides[index, part]
    return key


@inlined
def _cell(indexes: Indexes, index: int, key: int) -> int:
    first = np.uint64(indexes.buckets[index, 0])
    bucket = first + np.uint64(key >> indexes.buckets[index, 1])
    place = indexes.bounds[bucket]
    left = indexes.bounds[bucket + np.uint64(1)] - place
    while left > 1:
        half = left >> 1
        place += half * (indexes.keys[np.uint64(place + half)] <= key)
        left -= half
    return (place - indexes.bounds[first] + 1) * left * (indexes.keys[np.uint64(place)] == key)  # type: ignore[no-any-return]


@kernel
def pack(indexes: Indexes, index: int, codes: Codes, keys: Offsets) -> None:
    """One index's key for each row of codes, or -1."""
    for row in range(len(codes)):
        keys[row] = _key(indexes, index, codes[row])


@kernel
def find_cells(indexes: Indexes, codes: Codes, cells: Codes) -> None:
    """Each row's cell in each of the first indexes, as many as `cells` has columns."""
    for row in range(len(codes)):
        for index in range(cells.shape[1]):
            key = _key(indexes, index, codes[row])
            cells[row, index] = 0 if key == _NO_KEY else _cell(indexes, index, key)


@inlined
def total(terms: Terms, channel: int, weights: Floats, cells: Codes, values: Floats) -> float:
    """What one row's terms add up to in a channel."""
    # Unsigned positions spare the check for negative ones, which is a third of this loop's work.
    summed = 0.0
    for term in range(np.uint64(terms.channel_starts[channel]), np.uint64(terms.channel_starts[channel + 1])):
        place = terms.first_weights[term] + cells[np.uint64(terms.indexes[term])]
        summed += weights[np.uint64(place)] * values[np.uint64(terms.values[term])]
    return summed


@inlined
def spread(
    terms: Terms, channel: int, amount: float, power: int, cells: Codes, values: Floats, sums: Floats
) -> None:
    """Pass a channel's slope (`power` 1) or curvature (`power` 2) at one row back to its weights."""
    for term in range(np.uint64(terms.channel_starts[channel]), np.uint64(terms.channel_starts[channel + 1])):
        place = terms.first_weights[term] + cells[np.uint64(terms.indexes[term])]
        value = values[np.uint64(terms.values[term])]
        sums[np.uint64(place)] += amount * (value if power == 1 else value * value)


@kernel
def totals(terms: Terms, weights: Floats, cells: Codes, values: Floats, out: Floats) -> None:
    """Each step's channels, as many as `out` has columns."""
    for row in range(len(cells)):
        for channel in range(out.shape[1]):
            out[row, channel] = total(terms, channel, weights, cells[row], values[row])

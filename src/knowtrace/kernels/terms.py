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
    """Each index packs up to `MOST_KEYS` codes into a key, and finds the key's cell in its own hash table.

    Cell 0 is for a key that is missing or was never seen. Its weights are 0.
    """

    signals: Offsets  # (indexes, MOST_KEYS), with -1 to spare
    strides: Offsets  # as `signals`
    starts: Offsets  # (indexes + 1): where each one's buckets are, a power of two of them
    buckets: Offsets  # (any, 2): key and cell


class Terms(NamedTuple):
    """Terms in the order of their channels."""

    channel_starts: Offsets  # (CHANNELS + 1)
    indexes: Offsets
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
def _bucket(indexes: Indexes, index: int, key: int) -> int:
    """Where the key is, or would go: Fibonacci hashing, then the next ones along."""
    first, mask = indexes.starts[index], indexes.starts[index + 1] - indexes.starts[index] - 1
    place = np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & mask
    while indexes.buckets[first + place, 1] and indexes.buckets[first + place, 0] != key:
        place = (place + 1) & mask
    return first + place  # type: ignore[no-any-return]


@kernel
def pack(indexes: Indexes, index: int, codes: Codes, keys: Offsets) -> None:
    """One index's key for each row of codes, or -1."""
    for row in range(len(codes)):
        keys[row] = _key(indexes, index, codes[row])


@kernel
def insert(indexes: Indexes, index: int, keys: Offsets) -> None:
    """Give these keys the cells from 1 on."""
    for cell in range(len(keys)):
        bucket = _bucket(indexes, index, keys[cell])
        indexes.buckets[bucket, 0], indexes.buckets[bucket, 1] = keys[cell], cell + 1


@kernel
def find_cells(indexes: Indexes, codes: Codes, cells: Codes) -> None:
    """Each row's cell in each of the first indexes, as many as `cells` has columns."""
    for row in range(len(codes)):
        for index in range(cells.shape[1]):
            key = _key(indexes, index, codes[row])
            cells[row, index] = 0 if key == _NO_KEY else indexes.buckets[_bucket(indexes, index, key), 1]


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
def totals(terms: Terms, first: int, weights: Floats, cells: Codes, values: Floats, out: Floats) -> None:
    """Each row's channels from `first` on, as many as `out` has columns."""
    for row in range(len(cells)):
        for column in range(out.shape[1]):
            out[row, column] = total(terms, first + column, weights, cells[row], values[row])


@kernel
def spread_all(terms: Terms, first: int, amounts: Floats, cells: Codes, values: Floats, sums: Floats) -> None:
    """The reverse of `totals`."""
    for row in range(len(cells)):
        for column in range(amounts.shape[1]):
            spread(terms, first + column, amounts[row, column], 1, cells[row], values[row], sums)

"""Finding the keys that a log uses often enough to be given cells."""

from itertools import pairwise

import numpy as np

from knowtrace.kernels.context import Rates
from knowtrace.kernels.jit import Offsets
from knowtrace.models.joint.design import Piece
from knowtrace.models.joint.layout import Layout, Schema
from knowtrace.models.pieces import Pieces

# A range of keys has about the product of these.
_KEYS_PER_SAMPLE, _SAMPLES = 4096, 4096


def lay_out(pieces: Pieces[Piece], schema: Schema, rates: Rates) -> Layout:
    """Give a cell to each key that is seen often enough."""
    found = pieces.derive(_keys_of, schema, rates)
    samples = found.map(_sampled)
    cell_keys = []
    for index, signals in enumerate(schema.keys):
        if index < schema.step_indexes:
            # Rare keys can be as many as the answers, so they are brought together a range at a time.
            cuts = np.sort(np.concatenate([sample[index] for sample in samples]))[_SAMPLES::_SAMPLES]
            ranges = pairwise([0, *cuts, np.iinfo(np.int64).max])
            least = _least_count(signals)
            cell_keys.append(np.concatenate([_frequent(found.map(_within, index, r), least) for r in ranges]))
        else:
            cell_keys.append(_at_most(schema.packed(index, schema.grid()), 1))
    return Layout(schema, cell_keys)


def _sampled(keys: list[Offsets]) -> list[Offsets]:
    return [of_index[::_KEYS_PER_SAMPLE].copy() for of_index in keys]


def _within(keys: list[Offsets], index: int, bounds: tuple[int, int]) -> Offsets:
    return keys[index][slice(*np.searchsorted(keys[index], bounds))]


def _frequent(parts: list[Offsets], least: int) -> Offsets:
    """The keys that come up this often, each once."""
    keys = _at_most(np.sort(np.concatenate(parts)), least)
    return keys[least - 1 :][keys[least - 1 :] == keys[: max(len(keys) - least + 1, 0)]]  # type: ignore[no-any-return]


def _least_count(signals: tuple[str, ...]) -> int:
    """An item in some context needs a few answers to be worth a weight, and most such keys never get them."""
    return 3 if len(signals) > 1 and "item" in signals else 1


def _at_most(keys: Offsets, repeats: int) -> Offsets:
    """Sorted keys, without each one's further repeats."""
    return np.concatenate((keys[:repeats], keys[repeats:][keys[repeats:] != keys[:-repeats]]))


def _keys_of(piece: Piece, schema: Schema, rates: Rates) -> list[Offsets]:
    found: list[list[Offsets]] = [[] for _ in range(schema.step_indexes)]
    for shard in piece.shards:
        _, signals = piece.signals(shard, rates)
        for index, keys in enumerate(found):
            keys.append(_at_most(schema.packed(index, signals.codes), _least_count(schema.keys[index])))
    kept = [
        _at_most(np.sort(np.concatenate(found.pop(0))), _least_count(keys))
        for keys in schema.keys[: len(found)]
    ]
    # One large block goes back to the system when it is freed, as many smaller ones would not.
    return np.split(np.concatenate(kept), np.cumsum([len(keys) for keys in kept[:-1]], dtype=np.int64))

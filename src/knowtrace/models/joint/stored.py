"""The joint model's weights as tables for the model file.

The file lists its own terms, so it means the same to a later release whose list differs.
"""

import json

import numpy as np
import polars as pl

from knowtrace.kernels.jit import Floats
from knowtrace.models.joint.layout import Layout, Schema
from knowtrace.models.joint.terms import Term
from knowtrace.models.joint.vocabulary import Vocabulary

CHANNEL_NAMES = ("item", "context", "ability", "slope", "guess", "lapse", "start", "up", "down")
_IDS, _CELLS, _WEIGHT = "ids of ", "cells ", "weight of "


def to_tables(layout: Layout, weights: Floats) -> dict[str, pl.DataFrame]:
    """A table for each index, of its cells' codes and its terms' weights, and the vocabulary."""
    schema, vocabulary = layout.schema, layout.schema.vocabulary
    terms = [
        {
            "name": term.name,
            "channel": CHANNEL_NAMES[term.channel],
            "keys": json.dumps(term.keys),
            "value": term.value,
            "precision": float(term.precision),
        }
        for term in schema.terms
    ]
    tables = {
        "ladder": pl.DataFrame({"levels": [schema.levels], "timed": [vocabulary.timed]}),
        "terms": pl.DataFrame(terms),
        "groupings": vocabulary.groupings.sort("item", "item_group"),
        "moments": vocabulary.moments,
        **{_IDS + signal: ids for signal, ids in vocabulary.ids.items()},
    }
    for index, keys in enumerate(schema.keys):
        own = [
            pl.Series(_WEIGHT + term.name, weights[layout.blocks[term.name]])
            for term in schema.terms
            if term.keys == keys
        ]
        tables[f"{_CELLS}{index}"] = pl.DataFrame([*layout.cell_table(index), *own])
    return tables


def from_tables(tables: dict[str, pl.DataFrame]) -> tuple[Layout, Floats]:
    """The inverse of `to_tables`."""
    terms = tuple(
        Term(
            row["name"],
            CHANNEL_NAMES.index(row["channel"]),
            tuple(json.loads(row["keys"])),
            row["value"],
            row["precision"],
        )
        for row in tables["terms"].iter_rows(named=True)
    )
    ids = {name.removeprefix(_IDS): table for name, table in tables.items() if name.startswith(_IDS)}
    vocabulary = Vocabulary(ids, tables["groupings"], tables["moments"], tables["ladder"]["timed"].item())
    schema = Schema(terms, vocabulary, tables["ladder"]["levels"].item())
    cells = [tables[f"{_CELLS}{index}"] for index in range(len(schema.keys))]
    cell_keys = [
        sum(
            (table[key].to_numpy() * stride for key, stride in zip(keys, strides, strict=False)),
            np.zeros(table.height, np.int64),
        )
        for keys, strides, table in zip(schema.keys, schema.packing.strides, cells, strict=True)
    ]
    layout = Layout(schema, cell_keys)
    weights = np.zeros(layout.size)
    for term in terms:
        weights[layout.blocks[term.name]] = cells[schema.keys.index(term.keys)][_WEIGHT + term.name]
    return layout, weights

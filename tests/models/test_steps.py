from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import knowtrace as kt
from knowtrace.models import steps
from knowtrace.outcomes import QUESTION


@pytest.mark.parametrize("closing", [False, True])
@pytest.mark.parametrize("order", ["none", "sorted", "ties", "distinct"])
@pytest.mark.parametrize(
    "cells", [["a", "b", "c"], ["a", "b", "a~~c", "c~~b~~a", None]], ids=["one", "several"]
)
def test_rows_are_dealt_as_a_plain_loop_deals_them(cells, order, closing, monkeypatch):
    monkeypatch.setattr(steps, "_SMALLEST_SHARD", 10)
    monkeypatch.setattr(steps, "_LARGEST_SHARD", 100)
    random, count = np.random.default_rng(0), 600
    ranks = {"ties": random.integers(9, size=count), "distinct": random.permutation(count)}.get(
        order, np.arange(count)
    )
    frame = pl.DataFrame(
        {
            "learner": random.integers(20, size=count).astype(str),
            "skill": random.choice(np.array(cells, object), count).tolist(),
            "correct": random.choice(np.array([0, 1, -1, None]), count).tolist(),
        }
    )
    expected = defaultdict(list)
    for row in sorted(range(count), key=ranks.__getitem__):
        learner, cell, correct = frame.row(row)
        for skill in cell.split("~~") if cell else [None]:
            expected[learner, skill].append((row, QUESTION if None in (skill, correct) else correct))

    log, found = kt.read_log(frame if order == "none" else frame.with_columns(order=ranks)), {}
    learners, skills = log.labels("learner").names.to_list(), [*log.tags.names, None]
    shards = steps.shards_of(log)
    for dealt in (shard.steps(closing) for shard in shards):
        pairs = list(zip(dealt.rows, dealt.outcomes, strict=True))
        for n, (learner, skill) in enumerate(zip(dealt.learners, dealt.skills, strict=True)):
            found[learners[learner], skills[skill]] = pairs[dealt.offsets[n] : dealt.offsets[n + 1]]
    assert len(shards) > 2
    assert found == {key: rows + [(-1, QUESTION)] * closing for key, rows in expected.items()}

from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

import knowtrace as kt

distributed = pytest.importorskip("distributed")


@contextmanager
def _on_loopback(workers, memory_limit=0):
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as processes,
        distributed.Client(processes, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def start_cluster():
    return _on_loopback


@pytest.fixture(scope="package")
def client():
    """Of two worker processes."""
    with _on_loopback(2) as connected:
        yield connected


@pytest.fixture(scope="session")
def answers():
    """In time order, with items, two skills on some rows, questions, study events and rows with no skill."""
    rows = kt.simulate(learners=150, skills=6, answers=10, items=8, skew=0.5, seed=3)
    random = np.random.default_rng(0)
    draw = pl.Series(random.random(rows.height))
    return rows.select(
        "learner",
        "item",
        skill=pl.when(draw < 0.05).then(pl.col("skill") + "~~extra").when(draw < 0.99).then("skill"),
        correct=pl.when(draw.is_between(0.5, 0.52))
        .then(-1)
        .when(~draw.is_between(0.6, 0.62))
        .then("correct"),
        time=pl.Series(1_700_000_000 + random.integers(0, 10**6, rows.height)),
        hints=pl.Series(random.integers(0, 4, rows.height)),
    ).sort("time", maintain_order=True)

"""Threads and processes, ours and the caller's."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.models.workers import Workers

FORKING = """
import multiprocessing
import knowtrace as kt
from knowtrace.data import forks

def work(_):
    try:
        return kt.BKT(threads=2).fit(kt.simulate(learners=1000)).summary.log_likelihood
    except kt.InputError as error:
        return error

def in_a_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(work, [None])

kt.BKT
print(in_a_fork())
print(work(None))
forks.PATIENCE = 0.3
print(in_a_fork())
"""


@pytest.fixture(scope="module")
def log():
    """Large enough to be cut into pieces."""
    return kt.simulate(learners=2000, skew=0.5)


def test_results_are_the_same_on_any_number_of_threads_and_none_is_left(log):
    before = threading.active_count()
    one, three = (kt.BKT(threads=threads).fit(log) for threads in (1, 3))
    assert one.params().equals(three.params())
    for method in ("predict", "mastery", "decode"):
        assert getattr(one, method)(log).equals(getattr(three, method)(log))
    assert threading.active_count() <= before


def test_callers_threads_can_share_a_model_and_a_log(log):
    model, read = kt.BKT().fit(log), kt.read_log(log)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: (model if n % 2 else kt.BKT().fit(read)).predict(read), range(8)))
    for predicted in results:
        assert_frame_equal(predicted, model.predict(log), check_exact=True)


def test_an_error_in_a_piece_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        workers.map(lambda piece: 1 / piece, [1, 0, 2])


def test_a_model_can_be_sent_to_another_process(log):
    model = kt.BKT().fit(log)
    assert pickle.loads(pickle.dumps(model)).predict(log).equals(model.predict(log))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_works_or_says_why_not():
    done = subprocess.run(
        [sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=120, check=True
    )
    early, own, late = done.stdout.splitlines()
    assert float(early) == float(own)
    assert late == own or '"spawn"' in late

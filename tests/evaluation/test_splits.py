import numpy as np
import polars as pl
import pytest

import knowtrace as kt
from knowtrace.evaluation import splits


def log_of(**columns):
    return kt.read_log(pl.DataFrame(columns).with_columns(skill=pl.lit("s")))


def test_nine_learners_in_five_folds_are_each_tested_once():
    log = log_of(learner=list("abcdefghi") * 3, correct=[0, 1, 1] * 9)
    folds = list(splits.by_learner(log, 5, seed=0).folds(log))
    assert sum(fold.test.astype(int) for fold in folds).tolist() == [1] * 27
    assert sorted(fold.test.sum() for fold in folds) == [3, 6, 6, 6, 6]
    for fold in folds:
        assert not set(log.frame["learner"].filter(fold.train)) & set(log.frame["learner"].filter(fold.test))


def test_folds_do_not_depend_on_the_order_of_rows():
    names = list("abcdefghi")
    forward = splits.by_learner(log_of(learner=names, correct=[1] * 9), 3, seed=4).numbers
    backward = splits.by_learner(log_of(learner=names[::-1], correct=[1] * 9), 3, seed=4).numbers
    assert forward.tolist() == backward[::-1].tolist()


def test_learners_with_no_answers_do_not_fill_a_fold():
    with pytest.raises(kt.InputError, match="2 learners, too few for 3 folds"):
        splits.by_learner(log_of(learner=list("abc"), correct=[1, 0, None]), 3, seed=0)


@pytest.mark.parametrize("seed", range(5))
def test_folds_by_time_learn_only_from_the_past(seed):
    generator = np.random.default_rng(seed)
    times = generator.integers(0, 40, 200)
    log = log_of(learner=generator.integers(0, 9, 200), correct=generator.integers(0, 2, 200), time=times)
    folds = list(splits.by_time(log, 4).folds(log))
    assert len(folds) == 4
    for fold in folds:
        assert times[fold.train].max() < times[fold.test].min()
        assert times[fold.shown].max() == times[fold.test].max()


def test_without_times_each_learners_own_order_is_cut():
    log = log_of(learner=list("aaaabb"), correct=[1] * 6, order=[4, 3, 2, 1, 8, 9])
    assert splits.by_time(log, 1).numbers.tolist() == [1, 1, 0, 0, 0, 1]


def test_order_outranks_a_time_that_disagrees():
    log = log_of(learner=list("aabb"), correct=[1] * 4, order=[1, 2, 1, 2], time=[9, 1, 2, 3])
    assert splits.by_time(log, 1).numbers.tolist() == [1, 1, 0, 0]


def test_one_moment_cannot_be_split():
    with pytest.raises(kt.InputError, match="cannot be split by time"):
        splits.by_time(log_of(learner=list("abc"), correct=[1, 0, 1], time=[5, 5, 5]), 2)


def test_first_answers_go_by_order_and_skip_questions():
    log = log_of(
        learner=list("aaabbb"),
        item=["q", "q", "q", "q", None, None],
        correct=[1, 0, None, 1, 1, 0],
        time=[3, 2, 1, 1, 2, 3],
    )
    assert splits.first_answers(log, "item").tolist() == [False, True, False, True, True, True]

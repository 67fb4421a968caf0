import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt


def test_answers_and_states_follow_the_parameters():
    table = [{"skill": "a", "prior": 0.3, "learn": 0.2, "guess": 0.25, "slip": 0.1, "forget": 0.05}]
    log = kt.BKT.from_params(table).simulate(learners=20_000, answers=5)
    known, right = (log[name].to_numpy().reshape(-1, 5) == 1 for name in ("state", "correct"))
    now, then = known[:, :-1], known[:, 1:]
    found = (
        known[:, 0].mean(),
        then[~now].mean(),
        right[~known].mean(),
        1 - right[known].mean(),
        1 - then[now].mean(),
    )
    assert found == pytest.approx((0.3, 0.2, 0.25, 0.1, 0.05), abs=0.01)


def test_the_log_has_the_shape_asked_for():
    log = kt.simulate(learners=400, skills=20, skills_per_learner=5, answers=20, skew=0.7, items=3)
    lengths = log.group_by("learner", "skill").len()["len"].to_numpy()
    assert (log["learner"].n_unique(), log["skill"].n_unique(), log["item"].n_unique()) == (400, 20, 60)
    assert len(lengths) == 400 * 5
    assert (lengths.mean(), np.log(lengths).std()) == pytest.approx((20, 0.7), rel=0.06)
    assert kt.simulate(skills=["x", "分数"], learners=1, answers=1)["skill"].to_list() == ["x", "分数"]


def test_the_seed_alone_decides_the_log():
    model = kt.BKT().fit(kt.simulate())
    log = model.simulate(learners=1000, seed=1)
    model.threads = 1
    assert_frame_equal(log, model.simulate(learners=1000, seed=1))
    assert not log.equals(model.simulate(learners=1000, seed=2))
    assert isinstance(log, pl.DataFrame)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"learners": 0}, "learners"),
        ({"skills": ["a", "a"]}, "different names"),
        ({"skills": ["a", " a"]}, "different names"),
        ({"skills": ["a", ""]}, "different names"),
        ({"skills": ["a~~b"]}, "different names"),
        ({"skills": 2.5}, "skills"),
        ({"skills": 3, "skills_per_learner": 4}, "skills_per_learner"),
        ({"answers": float("nan")}, "answers"),
        ({"items": 0}, "items"),
        ({"learners": 10**7, "answers": 1000}, "the most that one call simulates"),
    ],
)
def test_a_mistake_is_named(options, named):
    with pytest.raises(kt.InputError, match=named):
        kt.simulate(**options)

import numpy as np
import pytest
from sklearn import metrics as reference

from knowtrace.evaluation.bootstrap import MOST_UNITS, Resampling
from knowtrace.evaluation.metrics import calibration_table, score, score_groups


def answers(count, seed=0, decimals=2):
    generator = np.random.default_rng(seed)
    p_correct = generator.uniform(0.02, 0.98, count).round(decimals)
    return (generator.random(count) < p_correct**1.3).astype(np.int8), p_correct


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn_in_each_group(seed):
    correct, p_correct = answers(900, seed)
    groups = np.random.default_rng(seed).integers(0, 4, 900)
    for group, row in enumerate(score_groups(correct, p_correct, groups, 4).iter_rows(named=True)):
        y, p = correct[groups == group], p_correct[groups == group]
        assert row == pytest.approx(score(y, p))
        assert row["rows"] == len(y)
        assert row["auc"] == pytest.approx(reference.roc_auc_score(y, p))
        assert row["rmse"] == pytest.approx(reference.root_mean_squared_error(y, p))
        assert row["log_loss"] == pytest.approx(reference.log_loss(y, p))
        assert row["accuracy"] == pytest.approx(reference.accuracy_score(y, p >= 0.5))
        assert row["delta_accuracy"] == pytest.approx(row["accuracy"] - y.mean())


def test_calibration_of_a_case_worked_by_hand():
    correct, p_correct = np.array([0, 1, 1, 1, 0], np.int8), np.array([0.12, 0.18, 0.95, 1.0, 0.9])
    assert score(correct, p_correct)["calibration_error"] == pytest.approx((0.7 + 0.85) / 5)
    table = calibration_table(correct, p_correct)
    assert table.to_numpy() == pytest.approx(np.array([[0.1, 0.2, 2, 0.15, 0.5], [0.9, 1, 3, 0.95, 2 / 3]]))


def test_undefined_scores_are_null_and_certainty_is_finite():
    one_sided = score(np.ones(3, np.int8), np.array([0.0, 0.5, 1.0]))
    assert one_sided["auc"] is None
    assert np.isfinite(one_sided["log_loss"])
    assert score(np.ones(0, np.int8), np.ones(0))["rmse"] is None


@pytest.mark.parametrize("learners", [12, MOST_UNITS + 500])
def test_a_resample_scores_as_its_repeated_rows_would(learners):
    correct, p_correct = answers(12_000, decimals=6)
    codes = np.random.default_rng(1).integers(0, learners, 12_000).astype(np.int32) * 2
    resampling = Resampling.of(codes, 4, seed=0)
    assert len(set(zip(codes, resampling.units, strict=True))) == len(set(codes)), "a learner was split"
    for name, values in resampling.scores(correct, p_correct).items():
        slow = resampling.custom(lambda y, p, name=name: score(y, p)[name], correct, p_correct)
        assert values == pytest.approx(slow, abs=5e-5 if name == "auc" else 1e-12)


def test_pooling_learners_keeps_the_spread_of_a_score():
    learners = 3 * MOST_UNITS
    by_learner = (np.random.default_rng(0).random(learners) < 0.5).astype(np.int8)
    resampling = Resampling.of(np.arange(learners, dtype=np.int32).repeat(5), 1000, seed=0)
    rates = resampling.scores(by_learner.repeat(5), np.full(5 * learners, 0.5))["correct_rate"]
    assert rates.std() == pytest.approx(0.5 / np.sqrt(learners), rel=0.1)


def test_a_long_log_scores_as_the_short_one_that_it_repeats():
    random = np.random.default_rng(0)
    p_correct = random.random(1000).round(2)
    correct = (random.random(1000) < p_correct).astype(np.int8)
    short, long = score(correct, p_correct), score(np.tile(correct, 300), np.tile(p_correct, 300))
    assert long == pytest.approx(short | {"rows": 300_000})
    once = Resampling(np.zeros(300_000, np.int16), np.ones((1, 1)))
    resampled = once.scores(np.tile(correct, 300), np.tile(p_correct, 300))
    assert resampled["auc"] == pytest.approx([short["auc"]])

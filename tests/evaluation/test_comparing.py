import numpy as np
import pandas as pd
import polars as pl
import pytest

import knowtrace as kt
from knowtrace.evaluation.metrics import score
from knowtrace.models.names import MODEL_NAMES


@pytest.fixture(scope="module")
def log():
    return kt.simulate(learners=20, skills=3, answers=8, items=5)


@pytest.fixture(scope="module")
def result(log):
    return kt.compare(log, ["bkt", kt.BKT(fixed={"learn": 0.01})], folds=4, details=True)


def test_the_table_has_the_promised_columns(log, result):
    table = kt.compare(log, models=["bkt"], folds=4)
    promised = {"model", "rows", "auc", "rmse", "log_loss", "accuracy", "correct_rate", "delta_accuracy"}
    assert promised <= set(table.columns)
    assert table.equals(result.scores.head(1))
    assert result.scores.select("model", "rows").rows() == [("bkt", len(log)), ("bkt (2)", len(log))]


def test_out_of_fold_predictions_are_those_of_a_fit_on_the_other_folds(log, result):
    held_out = result.folds["fold"] == 2
    by_hand = kt.BKT().fit(log.filter(~held_out)).predict(log.filter(held_out))["p_correct"]
    assert result.predictions.filter(held_out)["p_bkt"].to_numpy() == pytest.approx(by_hand.to_numpy())


@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("by", ["learner", "time"])
def test_no_model_learns_from_the_fold_it_is_tested_on(log, name, by):
    before = kt.compare(log, [name], folds=2, by=by, details=True).predictions
    tested = (before["fold"] == 2).fill_null(False)
    learner = before.filter(tested)["learner"][0]
    others = tested & (log["learner"] != learner)
    flipped = log.with_columns(correct=pl.when(others).then(1 - pl.col("correct")).otherwise("correct"))
    after = kt.compare(flipped, [name], folds=2, by=by, details=True).predictions
    own, column = tested & ~others, f"p_{name}"
    assert after.filter(own)[column].to_numpy() == pytest.approx(before.filter(own)[column].to_numpy())
    assert not after.filter(others)[column].equals(before.filter(others)[column])


def test_coin_flips_with_two_skills_are_scored_once_and_not_predicted():
    generator = np.random.default_rng(0)
    flips = pl.DataFrame({"learner": np.arange(4000) // 20, "correct": generator.integers(0, 2, 4000)})
    result = kt.compare(flips.with_columns(skill=pl.lit("a~~b")), details=True)
    assert set(result.scores["rows"]) == {4000}
    assert result.scores["auc"].to_numpy() == pytest.approx(0.5, abs=0.04)
    assert result.by_skill.filter(model="bkt").select("skill", "rows").rows() == [("a", 4000), ("b", 4000)]


def test_subsets_are_scored_on_their_own_rows(result):
    rows = result.predictions

    def expected(part):
        return pytest.approx(score(part["correct"].to_numpy(), part["p_bkt"].to_numpy()))

    first = rows.unique(["learner", "item"], keep="first")
    assert len(first) < len(rows)
    assert result.first_attempts.drop("model").row(0, named=True) == expected(first)
    for table, key in (result.by_skill, "skill"), (result.by_fold, "fold"):
        for row in table.filter(model="bkt").drop("model").iter_rows(named=True):
            part = rows.filter(pl.col(key) == row.pop(key))
            assert row == expected(part)
    assert result.calibration.filter(model="bkt")["rows"].sum() == len(rows)


def test_intervals_are_paired(log):
    noise = np.random.default_rng(0).uniform(0.2, 0.8, len(log))
    better = noise + 0.01 * (2 * log["correct"].to_numpy() - 1)
    result = kt.compare(log, [], predictions={"a": noise, "same": noise, "better": better}, details=True)
    same = result.differences.filter(model="same", against="a")
    assert same.select("difference", "low", "high").to_numpy() == pytest.approx(0)
    gain = result.differences.filter(model="better", against="a", metric="auc").row(0, named=True)
    assert 0 < gain["low"] < gain["difference"] < gain["high"] < 0.06


def test_intervals_count_learners_and_not_rows(log):
    def width(copies):
        noise = np.tile(np.random.default_rng(0).random(len(log)), copies)
        outside = {"noise": noise, "flat": np.full(len(noise), 0.6)}
        result = kt.compare(pl.concat([log] * copies), [], predictions=outside, details=True)
        return result.differences.select(pl.col("high") - pl.col("low")).to_numpy()

    assert width(9) == pytest.approx(width(1), abs=1e-3)


def test_questions_study_events_and_another_tools_gaps_are_scored_for_nobody(log):
    row = pl.int_range(pl.len())
    marked = log.with_columns(
        correct=pl.when(row == 0).then(None).when(row == 1).then(-1).otherwise("correct"),
        theirs=pl.when(row.is_between(2, 6)).then(None).otherwise(0.7),
    )
    result = kt.compare(marked, ["bkt"], predictions={"other": "theirs"}, details=True)
    assert result.scores["rows"].to_list() == [len(log) - 7] * 2
    assert result.predictions["scored"].head(8).to_list() == [False] * 7 + [True]
    assert "other has no prediction for 5 answers" in result.notes[1]


def test_predictions_in_a_file_must_be_in_the_logs_order(log, result, tmp_path):
    theirs = result.predictions.select("learner", p_correct="p_bkt")
    theirs.write_csv(tmp_path / "theirs.csv")
    table = kt.compare(log, ["bkt"], folds=4, predictions={"other": tmp_path / "theirs.csv"})
    assert table["log_loss"][0] == pytest.approx(table["log_loss"][1])
    with pytest.raises(kt.InputError, match="another learner"):
        kt.compare(log, [], predictions={"other": theirs.reverse()})


@pytest.mark.parametrize(
    "text",
    [
        "Learner;P Correct\na;0,125\na;n/a\nb;0,750\n",
        "p\n0.125\nNA\n0.75\n",
        "learner,p_correct\na,0.125\na,\nb,0.75\n",
        "0.125\nnan\n0.75\n",
    ],
)
def test_predictions_as_other_programs_save_them(tmp_path, text):
    (tmp_path / "theirs.csv").write_text(text)
    log = pl.DataFrame({"learner": list("aab"), "skill": "s", "correct": [0, 1, 1]})
    result = kt.compare(log, [], folds=2, predictions={"x": tmp_path / "theirs.csv"}, details=True)
    assert result.predictions["p_x"].to_list() == [0.125, None, 0.75]


def test_returned_folds_can_be_given_back(result):
    assert kt.compare(result.folds, ["bkt"], folds="fold").equals(result.scores.head(1))


def test_a_custom_metric_is_in_every_table(log):
    metrics = {"brier": lambda correct, p_correct: np.mean((correct - p_correct) ** 2)}
    flat = {"flat": np.full(len(log), 0.5)}
    result = kt.compare(log, ["bkt"], predictions=flat, metrics=metrics, resamples=100, details=True)
    for table in result.scores, result.by_skill, result.first_attempts:
        assert table["brier"].to_numpy() == pytest.approx(table["rmse"].to_numpy() ** 2)
    assert result.differences.filter(metric="brier")["low"].item() > 0


def test_a_test_log_continues_from_earlier_training_rows_only(log):
    timed = log.select("learner", "skill", "correct").with_row_index("time")
    is_test = timed["time"] % 5 == 2
    train, test = timed.filter(~is_test), timed.filter(is_test)
    model = kt.BKT().fit(train)
    interleaved = kt.compare(train, ["bkt"], test=test, details=True).predictions["p_bkt"]
    assert interleaved.to_numpy() == pytest.approx(model.predict(timed).filter(is_test)["p_correct"])

    train, test = train.drop("time"), test.drop("time")
    following = kt.compare(train, ["bkt"], test=test, details=True).predictions["p_bkt"]
    assert following.to_numpy() == pytest.approx(model.predict(test, history=train)["p_correct"])


def test_learners_numbered_by_position_are_not_shared_between_files(tmp_path):
    (tmp_path / "train.csv").write_text("3\n1,1,1\n1,1,1\n3\n1,1,1\n0,0,0\n")
    (tmp_path / "test.csv").write_text("2\n1,1\n1,0\n2\n1,1\n0,1\n")
    train, test = (kt.read_log(tmp_path / name, format="three-line") for name in ("train.csv", "test.csv"))
    p_correct = kt.compare(train, ["bkt"], test=test, details=True).predictions["p_bkt"]
    assert p_correct[0] == p_correct[2]


def test_pandas_in_gives_pandas_out(log):
    frame = pd.DataFrame(log.to_dict(as_series=False), index=np.arange(len(log))[::-1])
    result = kt.compare(frame, ["bkt"], details=True)
    assert isinstance(result.scores, pd.DataFrame)
    assert result.predictions.index.equals(frame.index)
    assert result.differences.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"folds": 1}, "folds must be a whole number from 2"),
        ({"folds": 2.5}, "folds must be a whole number"),
        ({"folds": "group"}, "no column 'group'"),
        ({"by": "item"}, "by cannot be 'item'"),
        ({"test": "other.csv", "folds": 3}, "not both"),
        ({"models": ["bkkt"]}, "bkkt"),
        ({"models": [kt.BKT]}, "an object such as BKT"),
        ({"models": []}, "nothing to compare"),
        ({"predictions": {"x": [0.5]}}, "x has 1 predictions"),
        ({"predictions": {"x": "nowhere"}}, "neither a column"),
        ({"predictions": {"x": "skill"}}, "not a chance"),
        ({"predictions": {"bkt": "correct"}}, "names both"),
        ({"metrics": {"auc": max}}, "name of its own"),
    ],
)
def test_mistakes_are_named(log, options, message):
    with pytest.raises(kt.InputError, match=message):
        kt.compare(log, **options)

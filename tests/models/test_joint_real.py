import polars as pl
import pytest

import knowtrace as kt
from knowtrace.evaluation.metrics import score


def scores(model, log):
    predicted = model.predict(log)
    return score(predicted["correct"].to_numpy(), predicted["p_correct"].to_numpy())


@pytest.mark.parametrize("name", ["algebra05", "assist09", "assist17", "spanish", "statics"])
def test_it_beats_the_best_peers_and_keeps_the_rules_on_every_skill(shared_data, name):
    train, test = (shared_data / "logs" / name / f"{part}.csv.gz" for part in ("train", "test"))
    model = kt.IRTBKT().fit(train)
    assert model.summary.converged
    ours = scores(model, test)
    peers = pl.read_csv(shared_data / "peers.csv").filter(pl.col("peer").is_in(["best_lr", "dkt"]), log=name)
    assert ours["auc"] > peers["auc"].max()
    assert ours["log_loss"] < peers["log_loss"].min()
    assert ours["calibration_error"] < 0.015

    hardest = model.items().sort("difficulty").unique("skill", keep="last").select("skill", "item")
    hardest = model.params().select("skill").join(hardest, on="skill", how="left")
    wrong = pl.concat([hardest] * 10).with_columns(learner="skill", correct=0)
    assert model.mastery(wrong)["mastery"].max() < 0.95

    # Each real sequence's last answer both ways, with everything before it as it was.
    log = kt.read_log(test).frame.with_columns(learner=pl.concat_str("learner", "skill", separator=" "))
    last = pl.col("learner").is_last_distinct()
    if_wrong, if_right = (
        model.mastery(log.with_columns(correct=pl.when(last).then(answer).otherwise("correct")))["mastery"]
        for answer in (0, 1)
    )
    assert (if_right >= if_wrong - 1e-12).all()

    if "parts" in log.columns:
        train, test = (pl.read_csv(path).with_columns(skill="parts") for path in (train, test))
        by_parts = kt.IRTBKT().fit(train)
        assert scores(by_parts, test)["auc"] > ours["auc"] - 0.005
        assert set(by_parts.mastery(test)["skill"]) == set(test["parts"].str.split("~~").explode())


def test_the_kdd_cup_cut(shared_data):
    train, test = (shared_data / "kddcup" / f"algebra05_174_{part}.txt.gz" for part in ("train", "master"))
    for rows, count, least in (("published", 624, 0.86), ("all", 1140, 0.815)):
        table = kt.kddcup(train, test, ["irt-bkt"], rows=rows)
        assert table["rows"].item() == count
        assert table["auc"].item() >= least

import polars as pl
import pytest

import knowtrace as kt
from knowtrace.cli.demo_class import WRONG_KEY


def flipped(log, item):
    return log.with_columns(correct=pl.when(item=item).then(1 - pl.col("correct")).otherwise("correct"))


def flagged(log, oddity="key"):
    return kt.plot_items(kt.BKT().fit(log), log).data.filter(oddity=oddity)["item"].to_list()


@pytest.mark.parametrize("seed", range(8))
def test_a_flipped_key_is_flagged_and_nothing_else(seed):
    log = kt.simulate(learners=200, items=8, seed=seed)
    assert flagged(log) == []
    assert flagged(flipped(log, "skill_2_item_3")) == ["skill_2_item_3"]


def test_one_class_is_enough_and_the_page_opens_with_it(demo_log, demo_report):
    assert f"Check the answer key for {WRONG_KEY}:" in demo_report.findings[2]
    assert flagged(flipped(demo_log, WRONG_KEY)) == []


def test_a_flipped_key_among_five_real_questions(shared_data):
    log = kt.read_log(shared_data / "irt" / "LSAT7.csv").frame.cast({"item": pl.String})
    assert flagged(log) == []
    for item in log["item"].unique():
        assert flagged(flipped(log, item)) == [item]


def test_other_oddities():
    log = kt.simulate(learners=600, skills=2, items=6)
    coin = (pl.int_range(pl.len()).shuffle(1) % 2).cast(pl.Int8)
    correct = (
        pl.when(item="skill_1_item_1").then(0).when(item="skill_2_item_1").then(coin).otherwise("correct")
    )
    log = log.with_columns(correct=correct)
    assert (flagged(log, "hard"), flagged(log, "flat")) == (["skill_1_item_1"], ["skill_2_item_1"])


def test_trying_until_right_does_not_make_an_item_look_easy():
    log = pl.DataFrame({"learner": [n for n in range(12) for _ in "12"], "skill": "s", "item": "q"})
    items = kt.plot_items(kt.BKT().fit(log := log.with_columns(correct=pl.Series([0, 1] * 12))), log).data
    assert items.select("answers", "right").rows() == [(12, 0.0)]

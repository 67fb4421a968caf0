import numpy as np
import polars as pl
import pytest

import knowtrace as kt
from benchmarks.live import policies

BANK = {"count": ["c1", "c2", "c3"], "add": ["a1", "a2"], "multiply": ["m1"]}


def practise(tracker, skill, answers):
    for correct in answers:
        tracker.observe("ann", skill, correct)


def test_offers_what_is_left_and_then_says_that_nothing_is(tracker):
    practise(tracker, "a", [1] * 4)
    practise(tracker, "b", [1, 0])
    advice = tracker.recommend("ann")
    assert ([practice.skill for practice in advice], advice.skill, advice.done) == (["b"], "b", False)
    practise(tracker, "b", [1] * 4)
    advice = tracker.recommend("ann")
    assert (advice.done, advice.skill, len(advice)) == (True, None, 0)
    assert "Nothing is left" in advice.message


def test_knowing_of_no_skills_is_not_being_done(model_r):
    advice = kt.Tracker(model_r).recommend("ann")
    assert not advice.done
    assert "item bank" in advice.message


def test_prerequisites_come_first(model_r):
    tracker = kt.Tracker(model_r, items=BANK, prerequisites={"multiply": ["add", "count"], "add": "count"})
    assert tracker.recommend("ann").locked == {"add": ("count",), "multiply": ("add", "count")}
    assert tracker.recommend("ann", skills=["add"]).locked == {"add": ("count",)}
    practise(tracker, "not in the bank", [0])
    taken = []
    while not (advice := tracker.recommend("ann")).done:
        tracker.observe("ann", advice.skill, True, advice.item)
        taken.append(advice.item)
    assert taken == ["c1", "c2", "c3", "a1", "a2", "a1", "m1", "m1", "m1"]


def test_the_order_of_skills(model_r):
    tracker = kt.Tracker(model_r)
    for skill, answers in {
        "stuck": [0] * 10,
        "far": [0],
        "near": [1, 1],
        "swinging": [1, 0, 0, 1] * 5,
    }.items():
        practise(tracker, skill, answers)
    advice = tracker.recommend("ann", skills=["z", "stuck", "swinging", "far", "y", "near"])
    assert [practice.skill for practice in advice] == ["near", "far", "z", "y", "swinging", "stuck"]
    assert [practice.stuck for practice in advice] == [False] * 4 + [True] * 2
    assert tracker.recommend("ann", limit=1).skills == advice.skills[:1]
    assert "not helping" in tracker.recommend("ann", skills="stuck").message


@pytest.mark.parametrize(("prior", "learn"), [(0.3, 0.2), (0.1, 0.05), (0.9, 0.3)])
def test_practice_left_is_the_median_of_simulated_learners(prior, learn):
    model = kt.BKT.from_params([{"skill": "a", "prior": prior, "learn": learn, "guess": 0.2, "slip": 0.1}])
    traced = model.predict(model.simulate(learners=2000, answers=60)).with_columns(
        n=pl.int_range(1, pl.len() + 1).over("learner")
    )
    reached = pl.col("n").filter(pl.col("mastery_after") >= 0.95, pl.col("n") >= 3).min().fill_null(61)
    low, high = np.quantile(traced.group_by("learner").agg(reached)["n"], [0.42, 0.58])
    assert low <= kt.Tracker(model).recommend("ann")[0].answers_left <= high


def test_practice_left_under_the_joint_model_counts_on_ability_too():
    log = kt.simulate(learners=100, skills=3, seed=1)
    tracker, draw = kt.Tracker(kt.IRTBKT(tune_shrinkage=False).fit(log)), np.random.default_rng(0)
    for practice in tracker.recommend("new"):
        taken = []
        for n in range(300):
            learner, answers = f"{practice.skill} {n}", 0
            while answers < 60 and not tracker.mastered(learner, practice.skill):
                tracker.observe(
                    learner, practice.skill, draw.random() < tracker.p_correct(learner, practice.skill)
                )
                answers += 1
            taken.append(answers)
        low, high = np.quantile(taken, [0.38, 0.62])
        assert low <= practice.answers_left <= high < 60


def test_practice_that_would_never_end():
    model = kt.BKT.from_params([{"skill": "a", "prior": 0.1, "learn": 0, "guess": 0.2, "slip": 0.1}])
    assert kt.Tracker(model).recommend("ann")[0].answers_left is None


def test_items_are_nearest_the_target_and_not_just_seen():
    rates = {"hard": 0.2, "middling": 0.5, "fair": 0.7, "easy": 0.95}
    draw = np.random.default_rng(0)
    rows = [
        (n, "a", item, draw.random() < rates[item])
        for n in range(300)
        for item in draw.permutation(list(rates)).tolist()
    ]
    model = kt.BKT(guess_slip_by="item").fit(
        pl.DataFrame(rows, ["learner", "skill", "item", "correct"], orient="row")
    )
    tracker = kt.Tracker(model, items={"a": list(rates)})
    [first] = tracker.recommend("ann", candidates=1)[0].items
    assert (first.item, first.p_correct) == ("fair", tracker.p_correct("ann", "a", "fair"))
    assert tracker.recommend("ann", target=0.1).item == "hard"
    tracker.observe("ann", "a", False, "hard")
    assert tracker.recommend("ann", target=0.1).item == "middling"
    assert tracker.recommend("ann", target=0.1, avoid_last=0).item == "hard"


def test_tables_as_people_save_them(model_r, tmp_path):
    (tmp_path / "bank.csv").write_text("Item;Skill\n007;add \n\nboth;add\nboth;count\n")
    (tmp_path / "order.csv").write_text("Skill,Prerequisites\nadd,count~~see\nsee,\n")
    tracker = kt.Tracker(model_r, items=tmp_path / "bank.csv", prerequisites=tmp_path / "order.csv")
    practise(tracker, "add", [1])
    advice = tracker.recommend("ann")
    assert ([practice.skill for practice in advice], advice.locked) == (
        ["count", "see"],
        {"add": ("count", "see")},
    )
    assert advice[0].items[0].p_correct == tracker.p_correct("ann", ["add", "count"])
    assert tracker.recommend("ann", prerequisites={}).item == "007"


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"prerequisites": {"a": "b", "b": "c", "c": "a"}}, "circle"),
        ({"items": pl.DataFrame({"topic": ["a"], "item": ["q"]})}, "needs the columns"),
        ({"items": [{"skill": None, "item": "q"}]}, "skill is missing"),
        ({"items": ["q1", "q2"]}, "needs the columns"),
        ({"target": 70}, "target"),
        ({"limit": 0}, "limit"),
    ],
)
def test_bad_options_are_named(model_r, options, why):
    with pytest.raises(kt.InputError, match=why):
        kt.Tracker(model_r).recommend("ann", **options)


@pytest.mark.parametrize("seed", [0, 1])
def test_following_it_takes_fewer_answers_than_a_fixed_number(seed):
    following, fixed = policies(learners=100, seed=seed).to_dicts()
    assert fixed["false_mastery"] <= following["false_mastery"] < 0.05
    assert following["answers_per_learner"] < fixed["answers_per_learner"]


def test_a_learner_who_keeps_being_right_is_not_stuck():
    slow = kt.BKT.from_params([{"skill": "*", "prior": 0.01, "learn": 0.0001, "guess": 0.5, "slip": 0.49}])
    tracker = kt.Tracker(slow)
    for answers, stuck in [([1] * 25, False), ([0, 1, 1, 1], True), ([1], False), ([1] * 70, True)]:
        practise(tracker, "a", answers)
        assert tracker.recommend("ann")[0].stuck == stuck

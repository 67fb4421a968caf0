import itertools
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.data.tables import write_table
from knowtrace.live import states


def near(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("answers", "mastery", "p_correct"),
    [
        ([], 0.3, 0.41),
        ([1], 0.726829, 0.708780),
        ([0, 1], 0.670285, 0.669200),
        ([1, 1, 0, 0], 0.397793, 0.478455),
        ([1] * 30 + [0] * 60, 0.228571, 0.36),
        ([-1], 0.44, 0.508),
    ],
)
def test_known_values(model_r, answers, mastery, p_correct):
    tracker = kt.Tracker(model_r)
    returned = [0.3] + [tracker.observe("ann", "a", correct) for correct in answers]
    assert tracker.mastery("ann", "a") == returned[-1] == near(mastery)
    assert tracker.p_correct("ann", "a") == near(p_correct)


def test_a_repeat_counts_once_and_other_content_is_refused(tracker):
    first = {
        "learner": "ann",
        "skill": "a~~b",
        "correct": True,
        "id": "e",
        "time": 5,
        "covariates": {"hint": 1},
    }
    assert tracker.observe(**first) == tracker.observe(**first | {"skill": ["b", "a"]}) == near(0.726829)
    changes = {
        "learner": "bo",
        "skill": "a",
        "correct": False,
        "item": "q",
        "time": 6,
        "covariates": {"hint": 2},
    }
    for name, value in changes.items():
        with pytest.raises(kt.InputError, match=f"whose {name} differs"):
            tracker.observe(**first | {name: value})
    assert tracker.export().height == 1


def test_retracting_is_as_if_never_sent(tracker):
    tracker.observe("ann", "a", True, id="1")
    tracker.observe("ann", "a", False, id="2")
    tracker.retract("2")
    assert tracker.mastery("ann", "a") == near(0.726829)
    with pytest.raises(kt.InputError, match="No answer has the id '2'"):
        tracker.retract("2")
    assert tracker.observe("ann", "a", True, id="2") > 0.9
    tracker.retract(1)
    tracker.retract(2)
    assert tracker.mastery_rows("ann") == []


def test_a_late_answer_takes_its_place(tracker):
    tracker.observe("ann", "a", False, time="2025-01-02T10:00:00+01:00")
    assert tracker.observe("ann", "a", True, time="2025-01-02 08:30") == near(0.399665)
    assert tracker.observe("ann", "a", True) == near(0.799791)
    tracker.observe("ann", "a", -1, time="2025-01-02T09:00:00Z")  # A tie, so after both that have that time.
    assert tracker.export()["correct"].to_list() == [1, 0, 1, -1]


def test_only_the_learner_concerned_is_replayed(tracker, monkeypatch):
    for learner, time in itertools.product(("ann", "bo"), (1, 2, 3)):
        tracker.observe(learner, "a", True, time=time, id=f"{learner}{time}")
    follower, stepped = tracker._states.follower, []
    step = follower.step
    monkeypatch.setattr(follower, "step", lambda state, one: stepped.append(one.id) or step(state, one))
    for change, expected in [
        (lambda: tracker.observe("ann", "a", True, time=4, id="ann4"), ["ann4"]),
        (lambda: tracker.retract("bo2"), ["bo1", "bo3"]),
        (lambda: tracker.observe("bo", "a", True, time=0, id="bo0"), ["bo0", "bo1", "bo3"]),
    ]:
        stepped.clear()
        change()
        tracker.mastery("ann", "a"), tracker.mastery("bo", "a")
        assert list(filter(None, stepped)) == expected


def test_a_batch_is_all_or_nothing(tracker):
    good = [{"learner": "ann", "skill": "a", "correct": 1, "id": n} for n in range(700)]
    for bad, why in [
        ({"correct": 0.5}, "correct must be"),
        ({"correct": 0}, "id '0' belongs"),
        ({"skil": 1}, "skil is not"),
    ]:
        with pytest.raises(kt.InputError, match=f"Answer 701: {why}"):
            tracker.observe_many([*good, good[0] | bad])
    assert tracker.export().is_empty()
    assert [tracker.observe_many(good[:5] * 2), tracker.observe_many(good), tracker.observe_many([])] == [
        5,
        695,
        0,
    ]
    assert tracker.export()["id"].to_list() == [str(n) for n in range(700)]


def test_batches_that_share_a_commit_fail_alone(tracker):
    def batch(*pairs):
        return tracker.checked(
            {"learner": "ann", "skill": "a", "id": id, "correct": correct} for id, correct in pairs
        )

    first, refused, third = tracker.record([batch((1, 1)), batch((2, 1), (1, 0)), batch((1, 1), (2, 0))])
    assert (first, refused.position, third) == (1, 1, 1)
    assert tracker.mastery("ann", "a") == near(0.399665)


def test_filling(tracker):
    past = pl.DataFrame(
        {
            "learner": ["ann", "bo", "ann", "ann", "ann"],
            "skill": ["a", "a", "a", None, "a"],
            "correct": [0, 1, 1, 1, None],
        }
    ).with_columns(time=pl.Series([20, 5, 10, 30, 40]))
    assert tracker.fill(past) == 3
    assert tracker.mastery("ann", "a") == near(0.399665)
    with pytest.raises(kt.InputError, match="append=True"):
        tracker.fill(past)
    assert tracker.observe("bo", "a", False, time=1) == near(0.670285)
    more = pl.DataFrame({"learner": ["cy", "ann"], "skill": "a", "correct": 1})
    assert tracker.fill(more, append=True) == 2
    assert [tracker.mastery(name, "a") for name in ("ann", "cy")] == [near(0.799791), near(0.726829)]


def test_filling_with_ids(tracker):
    past = pl.DataFrame(
        {"learner": ["ann", "bo", "ann"], "skill": "b~~a", "correct": [1, 1, 0], "id": [1, 2, 3]}
    )
    assert [tracker.fill(past.head(2)), tracker.fill(past), tracker.fill(past)] == [2, 1, 0]
    assert tracker.observe("bo", "a~~b", True, id="2") == near(0.726829)
    for ids in ([1, 8, 9], [7, 7, 9]):
        with pytest.raises(kt.InputError, match="across all learners"):
            tracker.fill(past.with_columns(learner=pl.Series(["cy", "di", "ed"]), id=pl.Series(ids)))
    tracker.retract(1)
    assert tracker.mastery("ann", "a") == near(0.240678)
    assert sorted(tracker.export()["id"]) == ["2", "3"]


def test_a_past_logs_order_overrules_its_times(tracker):
    tracker.fill(
        pl.DataFrame({"learner": "ann", "skill": "a", "correct": [0, 1], "order": [2, 1], "time": [5, 9]})
    )
    tracker.swap(tracker.model)
    assert tracker.mastery("ann", "a") == near(0.399665)


def test_erasing_leaves_the_others(tracker):
    tracker.fill(
        pl.DataFrame(
            {"learner": ["ann", "bo", "bo", "cy"], "skill": "a", "correct": [1, 1, 0, 0], "id": [1, 2, 3, 4]}
        )
    )
    assert [tracker.erase("ann"), tracker.erase("ann")] == [1, 0]
    assert tracker.mastery("ann", "a") == near(0.3)
    assert tracker.observe("bo", "a", True, id=1) == near(0.799791)
    tracker.retract(4)
    assert tracker.export()["learner"].to_list() == ["bo"] * 3


def test_swapping_the_model(tracker, model_r):
    log = kt.simulate(learners=5, skills=2)
    tracker.fill(log)
    before = tracker.mastery_rows("learner_1")
    model_r.fit(log)
    assert tracker.mastery_rows("learner_1") == before
    tracker.swap(model_r)
    assert_frame_equal(pl.DataFrame(tracker.mastery_rows("learner_1")), model_r.mastery(log).head(2))


@pytest.mark.parametrize("name", ["answers.csv", "answers.parquet"])
def test_any_run_of_changes_ends_at_the_batch_result(tracker, model_r, tmp_path, monkeypatch, name):
    monkeypatch.setattr(states, "_LONG_HISTORY", 30)
    draw, learners, kept = random.Random(name), ["007", "=1+1", "分数 a/b", "NA"], {}
    for id in range(300):
        if draw.random() < 0.1 and kept:
            tracker.retract(gone := draw.choice(list(kept)))
            del kept[gone]
        elif id == 100:
            tracker.erase(learners[0])
            kept = {id: learner for id, learner in kept.items() if learner != learners[0]}
        else:
            kept[id], time = draw.choice(learners), draw.choice([None, id + 0.25, draw.randrange(id + 1)])
            skills = draw.sample(["C++", "[0,1)", "c"], draw.choice([1, 1, 2]))
            tracker.observe(
                kept[id],
                skills,
                draw.choice([0, 0, 1, -1]),
                id=id,
                time=time,
                covariates={"n": draw.choice([1, "x", None])},
            )
    assert dict(tracker.export().select(pl.col("id").cast(int), "learner").iter_rows()) == kept
    write_table(tracker.export(), tmp_path / name)
    live = pl.DataFrame([row for learner in sorted(learners) for row in tracker.mastery_rows(learner)])
    assert_frame_equal(live, model_r.mastery(tmp_path / name), abs_tol=1e-9, rel_tol=0)


def test_threads(tracker, model_r):
    log = (
        kt.simulate(learners=2, skills=2, answers=60)
        .drop("state")
        .with_row_index("time")
        .with_columns(id="time")
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(
                pool.map(
                    lambda row: tracker.observe(**row),
                    pl.concat([log, log]).sample(fraction=1, shuffle=True, seed=0).to_dicts(),
                )
            )
    finally:
        sys.setswitchinterval(interval)
    live = pl.DataFrame(tracker.mastery_rows("learner_1") + tracker.mastery_rows("learner_2"))
    assert_frame_equal(live, model_r.mastery(log), abs_tol=1e-9, rel_tol=0)


def test_the_rule_for_mastered(model_r):
    strict, usual = kt.Tracker(model_r, min_answers=5), kt.Tracker(model_r)
    for tracker in (strict, usual):
        tracker.observe_many([{"learner": "ann", "skill": "a", "correct": True}] * 4)
    assert [usual.mastered("ann", "a"), strict.mastered("ann", "a"), usual.mastered("ann", "a~~b")] == [
        True,
        False,
        False,
    ]


def test_a_numeric_covariate_must_be_a_number(model_r, monkeypatch):
    log = kt.simulate(learners=10, skills=2).with_columns(hints=pl.int_range(pl.len()) % 3)
    tracker = kt.Tracker(model_r)
    tracker.observe("ann", "skill_1", True, covariates={"hints": "many"})
    tracker.swap(kt.IRTBKT(covariates=["hints"], tune_shrinkage=False).fit(log))
    monkeypatch.setattr(states, "_LONG_HISTORY", 1)
    assert tracker.mastery("ann", "skill_1") == tracker.observe("bo", "skill_1", True)
    as_text, as_number = (tracker.p_correct("bo", "skill_1", covariates={"hints": n}) for n in ("2", 2))
    assert as_text == as_number != tracker.p_correct("bo", "skill_1")
    with pytest.raises(kt.InputError, match="hints must be a number"):
        tracker.observe("bo", "skill_1", True, covariates={"hints": "many"})
    assert tracker.export().height == 2


def test_a_tracker_needs_a_fitted_model():
    for model in (kt.BKT(), "model.json"):
        with pytest.raises(kt.InputError, match="fitted"):
            kt.Tracker(model)

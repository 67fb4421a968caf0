"""What holds for every model with its default settings, on seeded random logs."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.models import steps
from knowtrace.models.names import MODEL_NAMES
from knowtrace.models.registry import make_model

MASTERIES = ["mastery_before", "mastery_filtered", "mastery_after"]
RESULTS = ["p_correct", *MASTERIES, "fallback"]
# Where each skill's logit of a right answer starts, and how much it rises with each answer.
SKILLS = {
    "usual": (-1, 0.3),
    "fast": (-3, 3),
    "easy": (4, 0),
    "hard": (-4, 0),
    "flat": (0, 0),
    "worsening": (2, -0.5),
    "all right": (50, 0),
    "all wrong": (-50, 0),
}
ITEMS = 4
# These have parameters for each learner, so a new one falls back on the skill's.
PER_LEARNER = {"bkt-individual", "irt-bkt-laplace"}


def random_log(seed, learners=24):
    """Skills of every kind, interleaved, with questions, study events, and rows of two skills or none."""
    random, rows = np.random.default_rng(seed), []
    difficulty = np.random.default_rng(0).normal(0, 1.5, ITEMS)
    for learner, ability in enumerate(random.normal(size=learners)):
        practice, clock = dict.fromkeys(SKILLS, 0), 1.7e9
        for skill in random.choice(list(SKILLS), random.integers(1, 120)).tolist():
            item, (start, rise) = random.integers(ITEMS), SKILLS[skill]
            right = int(random.logistic() < ability + start + rise * practice[skill] - difficulty[item])
            practice[skill] += 1
            clock += 1 + round(random.lognormal(4, 3))
            tags = [skill, f"{skill}~~flat", None][random.choice(3, p=[0.92, 0.06, 0.02])]
            correct = [right, -1, None][random.choice(3, p=[0.92, 0.04, 0.04])]
            rows.append((f"L{learner}", tags, f"{skill} {item}", correct, clock))
    return pl.DataFrame(
        rows, ["learner", "skill", "item", "correct", "time"], orient="row", infer_schema_length=None
    )


def copies(log, count):
    """The log, and then again for new sets of learners."""
    numbers = pl.DataFrame({"copy": range(count)})
    learner = pl.when(copy=0).then("learner").otherwise(pl.format("{} {}", "learner", "copy"))
    return numbers.join(log, how="cross", maintain_order="left_right").with_columns(learner=learner)


def assert_same(found, expected, tolerance=1e-9):
    assert_frame_equal(found, expected, rel_tol=tolerance, abs_tol=tolerance)


def place():
    return pl.int_range(pl.len()).over("learner")


@pytest.fixture(scope="module", params=[0, 1], ids=["timed", "untimed"])
def log(request):
    log = random_log(request.param)
    return log.drop("time") if request.param else log


@pytest.fixture(scope="module", params=MODEL_NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name, log):
    return make_model(name).fit(log)


def next_rows(log, skill, item, correct):
    """One more row for each learner of a log."""
    last = log.group_by("learner", maintain_order=True).last().select(log.columns)
    return last.with_columns(
        skill=pl.lit(skill, pl.String), item=pl.lit(item, pl.String), correct=pl.lit(correct, pl.Int64)
    )


@pytest.mark.parametrize("elsewhere", [0, 40], ids=["newcomer", "strong elsewhere"])
def test_ten_wrong_answers_are_not_mastery(model, log, elsewhere):
    rows = []
    for skill in [*SKILLS, "new"]:
        for first, spread in [*((item, 1) for item in range(ITEMS + 1)), (0, ITEMS)]:
            other, learner = "usual" if skill == "hard" else "hard", f"{skill} {first} {spread}"
            rows += [(learner, other, f"{other} {n % ITEMS}", 1) for n in range(elsewhere)]
            rows += [(learner, skill, f"{skill} {first + n % spread}", 0) for n in range(10)]
    # Known learners too, since a model may have parameters of their own.
    rows += [(learner, skill, f"{skill} 0", 0) for learner in set(log["learner"]) for skill in SKILLS] * 10
    wrong = pl.DataFrame(rows, ["learner", "skill", "item", "correct"], orient="row")
    table = model.mastery(wrong).filter(right=0)
    assert (table["answers"] == 10).sum() == 9 * 6 + 24 * 8
    assert table["mastery"].max() < 0.95


@pytest.mark.parametrize("skill", [*SKILLS, "new", "usual~~hard"])
def test_a_right_answer_leaves_no_less_mastery_than_a_wrong_one(model, log, skill):
    histories = copies(log, ITEMS + 1).filter(place() <= 25 * (ITEMS - pl.col("copy")))
    asked = next_rows(histories, skill, None, None).with_columns(item=pl.format("{} {}", "skill", "copy"))
    wrong, right = (pl.concat([histories, asked.with_columns(correct=pl.lit(n, pl.Int64))]) for n in (0, 1))
    for column in MASTERIES[1:]:
        lower, higher = (model.predict(whole)[column].tail(asked.height) for whole in (wrong, right))
        assert (higher >= lower - 1e-12).all()
    assert (model.mastery(right)["mastery"] >= model.mastery(wrong)["mastery"] - 1e-12).all()


@pytest.mark.parametrize("cut", [0, 1, 7, 30])
def test_an_answer_affects_neither_its_own_prediction_nor_an_earlier_one(model, log, cut):
    correct, columns = pl.col("correct"), ["p_correct", "mastery_before"]
    flipped = log.with_columns(
        correct=pl.when(place() >= cut, correct >= 0).then(1 - correct).otherwise(correct)
    )
    predicted, changed = model.predict(log), model.predict(flipped)
    expected = predicted.filter(place() <= cut).select(columns)
    assert_same(changed.filter(place() <= cut).select(columns), expected)
    assert_same(model.predict(log.filter(place() <= cut)).select(columns), expected)
    assert not changed["p_correct"].equals(predicted["p_correct"])


def test_every_row_is_predicted_and_fallbacks_are_marked(model, log):
    newcomers = {
        "learner": log.with_columns(learner="new " + pl.col("learner")),
        "skill": log.with_columns(skill=pl.lit("new")),
        "item": log.with_columns(item=pl.lit("new")),
        "no item": log.drop("item"),
        "no skill": log.with_columns(skill=pl.when(place() == 0).then("skill")),
        "nothing": log,
        "streak": pl.concat([log.head(1)] * 3000).with_columns(
            skill=pl.lit("easy"), correct=(place() < 2000).cast(pl.Int8)
        ),
    }
    marked = {}
    for new, rows in newcomers.items():
        predicted = model.predict(rows)
        assert_frame_equal(predicted.select(rows.columns), rows)
        assert predicted["p_correct"].is_between(0, 1, closed="none").sum() == rows.height, new
        for column in MASTERIES:
            assert predicted[column].is_between(0, 1).sum() == rows["skill"].count(), (new, column)
        marked[new] = predicted["fallback"]
    assert marked["nothing"].mean() < 0.1
    assert marked["skill"].all()
    assert marked["item"].all() == (not model.items().is_empty())
    assert marked["learner"].all() == (model.name in PER_LEARNER)


def test_the_same_data_gives_the_same_result(name, model, log):
    log = log.with_row_index("row")
    waits = np.random.default_rng(0).random(log.height)
    shuffled = log.with_columns(wait=waits).sort(pl.col("wait").cum_sum().over("learner")).drop("wait")
    predicted = model.predict(log)
    assert make_model(name, threads=1).fit(log).predict(log).equals(predicted)
    assert_same(make_model(name).fit(shuffled).predict(shuffled).sort("row"), predicted)
    assert_same(model.mastery(shuffled), model.mastery(log))
    assert_same(model.decode(shuffled).sort("row"), model.decode(log))
    assert_same(
        model.predict(log.rename({"row": "order"}).reverse()).reverse().select(RESULTS),
        predicted.select(RESULTS),
    )


def test_neither_shards_nor_threads_change_the_result(name, model, log, monkeypatch):
    whole = [method(log) for method in (model.predict, model.mastery, model.decode)]
    monkeypatch.setattr(steps, "_SMALLEST_SHARD", 10)
    monkeypatch.setattr(steps, "_LARGEST_SHARD", 400)
    for method, expected in zip((model.predict, model.mastery, model.decode), whole, strict=True):
        assert_same(method(log), expected)
    one, three = (make_model(name, threads=threads).fit(log).predict(log) for threads in (1, 3))
    assert_same(three, one)
    assert_same(one, whole[0], 1e-3)


def test_state_comes_only_from_the_log_and_the_history(model, log):
    predicted = model.predict(log)
    late = log.select(place() >= 20).to_series()
    assert_same(model.predict(log.filter(late), history=log.filter(~late)), predicted.filter(late))
    assert_same(model.decode(log.filter(late), history=log.filter(~late)), model.decode(log).filter(late))
    assert_same(model.predict(log.filter(learner="L3")), predicted.filter(learner="L3"))
    assert model.predict(log).equals(predicted)
    if model.name not in PER_LEARNER:
        strangers = log.with_columns(learner="new " + pl.col("learner"))
        assert_same(model.predict(strangers).select(RESULTS[:-1]), predicted.select(RESULTS[:-1]))


def test_one_item_alone_is_predicted_as_among_the_others(model, log):
    alone = log.filter(item="usual 2").head(5).with_columns(learner=pl.lit("new"))
    assert_same(model.predict(alone), model.predict(pl.concat([log, alone])).tail(5))


def test_questions_move_no_state(model, log):
    answered, kept = log.drop_nulls("correct"), log["correct"].is_not_null()
    assert_same(model.predict(log).filter(kept), model.predict(answered))
    assert_same(model.decode(log).filter(kept), model.decode(answered))
    candidates = [next_rows(log, "usual", f"usual {item}", None) for item in range(3)]
    together = model.predict(pl.concat(candidates), history=log)
    assert_same(together, pl.concat([model.predict(one, history=log) for one in candidates]))


def test_mastery_is_where_the_last_answer_left_it(model, log):
    log = log.filter(~pl.col("skill").str.contains("~~")).drop_nulls("correct")
    table = model.mastery(log)
    last = (
        model.predict(log)
        .group_by("learner", "skill")
        .agg(
            answers=(pl.col("correct") >= 0).sum().cast(pl.Int64),
            right=(pl.col("correct") == 1).sum().cast(pl.Int64),
            mastery=pl.last("mastery_after"),
        )
    )
    assert_same(table.select(last.columns), last.sort("learner", "skill"))
    assert table["mastered"].equals(
        (table["mastery"] >= 0.95) & (table["answers"] >= 3) & (table["right"] > 0)
    )
    assert table["p_correct"].is_between(0, 1, closed="none").sum() == table.height


def test_decoding_covers_every_row_with_a_skill(model, log):
    decoded = model.decode(log)
    assert_frame_equal(decoded.select(log.columns), log)
    assert decoded["state"].is_null().equals(log["skill"].is_null())
    assert decoded["mastery_smoothed"].is_between(0, 1).sum() == log["skill"].count()


def test_the_tables_and_summary_describe_the_fit(model, name, log):
    answers = log.filter(pl.col("correct") >= 0).drop_nulls("skill")
    assert model.name == name
    assert model.params()["skill"].to_list() == sorted(SKILLS)
    assert {"item", "difficulty", "discrimination", "answers"} <= set(model.items().columns)
    assert (model.summary.answers, model.summary.learners) == (answers.height, log["learner"].n_unique())
    assert model.summary.log_loss < model.summary.baseline_log_loss
    assert all("uninformative" in model.summary.doubtful[skill] for skill in ("all right", "all wrong"))


def test_a_saved_model_is_the_same_model(model, log, tmp_path):
    model.save(tmp_path / "first.json")
    loaded = kt.load(tmp_path / "first.json")
    assert (type(loaded), loaded.name, loaded.summary) == (type(model), model.name, model.summary)
    assert_same(loaded.params(), model.params(), 0)
    assert_same(loaded.items(), model.items(), 0)
    rows = pl.concat(
        [log, random_log(9, 4).select(log.columns).with_columns(learner=pl.lit("new"), item=pl.lit("new"))]
    )
    for method in ("predict", "mastery", "decode"):
        assert_same(getattr(loaded, method)(rows), getattr(model, method)(rows), 0)
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()


def test_a_models_predictions_are_calibrated_on_its_own_simulation(model):
    predicted = model.predict(model.simulate(learners=150, answers=5, seed=1))
    errors = predicted.group_by((pl.col("p_correct") * 4).floor().alias("band")).agg(
        gap=(pl.col("correct") - pl.col("p_correct")).sum(),
        variance=(pl.col("p_correct") * (1 - pl.col("p_correct"))).sum(),
    )
    assert_allclose(errors["gap"] / errors["variance"].sqrt(), 0, atol=4)


@pytest.mark.parametrize(
    "rows",
    [
        [("ann", "a", "q", 1)],
        [("ann", "a", "q", 0)] * 5,
        [("ann", "a~~b", None, 1), ("ann", "b", "q", 0)],
        [("ann", "a", "q", 1), ("ann", "b", "r", -1), ("bo", "c", "s", None), ("cy", None, "q", 0)],
    ],
    ids=["one answer", "one learner", "two skills", "little evidence"],
)
def test_the_smallest_logs_go_through_every_method(name, rows, tmp_path):
    log = pl.DataFrame(rows, ["learner", "skill", "item", "correct"], orient="row")
    make_model(name).fit(log).save(tmp_path / "model.json")
    model = kt.load(tmp_path / "model.json")
    assert model.predict(log)["p_correct"].is_between(0, 1, closed="none").sum() == log.height
    assert model.decode(log)["state"].count() == log["skill"].count()
    assert not model.mastery(log)["mastered"].any()

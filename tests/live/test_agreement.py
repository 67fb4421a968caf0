"""Live and batch results agree to 1e-9, for every model and variant."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.live import states
from knowtrace.models.names import MODEL_NAMES
from knowtrace.models.registry import make_model

VARIANTS = [
    ("bkt", {"forgets": True}),
    ("bkt", {"guess_slip_by": "item"}),
    ("bkt", {"guess_slip_by": "hints", "learn_by": "device", "forgets": True}),
    ("bkt", {"learn_by_pair": "item_group"}),
    ("bkt", {"prior_by": "first answer"}),
    ("bkt", {"prior_by": "device", "learner_offsets": True}),
    ("irt-bkt", {"curve": "3pl", "covariates": ["hints", "device"], "tune_shrinkage": False}),
    ("irt-bkt", {"forgets": False, "item_effects": False, "times": False, "tune_shrinkage": False}),
    ("irt-bkt", {"ability": False, "context": False, "tune_shrinkage": False}),
    ("irt", {"curve": "3pl"}),
    ("irt-bkt-laplace", {"per_learner": True}),
    ("irt-bkt-laplace", {"levels": 4}),
]
CASES = [(name, {}) for name in MODEL_NAMES] + VARIANTS
COVARIATES = ("hints", "device")


def enriched(log):
    """With every kind of column and row, and blanks among them."""
    draw = np.random.default_rng(0)

    def sometimes(share, value, otherwise=None):
        return pl.when(pl.Series(draw.random(log.height) < share)).then(value).otherwise(otherwise)

    return log.with_columns(
        correct=sometimes(0.03, -1, pl.col("correct")),
        item=sometimes(0.95, pl.col("item")),
        item_group=sometimes(0.9, pl.col("item").str.tail(1)),
        hints=sometimes(0.9, pl.Series(draw.integers(3, size=log.height))),
        device=sometimes(0.9, pl.Series(draw.choice(["tablet", "desk", "phone"], log.height))),
        id=pl.int_range(pl.len()).cast(pl.String),
    )


@pytest.fixture(scope="module", params=["real", "simulated"])
def logs(request):
    """One to fit, and one to follow that has both known and new learners, skills and items."""
    if request.param == "real":
        path = request.getfixturevalue("shared_data") / "logs/algebra05/test.csv.gz"
        log = pl.read_csv(path, n_rows=6000).filter(pl.int_range(pl.len()).over("learner") < 250)
        log = log.select(
            pl.col("learner", "item").cast(pl.String),
            "correct",
            "time",
            skill=pl.col("parts").cast(pl.String),
        )
    else:
        log = (
            kt.simulate(learners=24, skills=4, items=5, answers=10)
            .drop("state")
            .sample(fraction=1, shuffle=True, seed=0)
        )
        log = log.sort("learner", maintain_order=True).with_columns(time=pl.int_range(pl.len()) ** 2 * 3)
        log = log.with_columns(
            skill=pl.when(pl.col("time") % 7 == 0).then(pl.col("skill") + "~~skill_1").otherwise("skill")
        )
    log, learners = enriched(log), log["learner"].unique(maintain_order=True).to_list()
    followed = log.filter(pl.col("learner").is_in(learners[-4:]))
    new = (
        pl.when(pl.int_range(pl.len()) % 19 == 0)
        .then(pl.lit("new"))
        .otherwise(pl.col("skill", "item"))
        .name.keep()
    )
    return log.filter(~pl.col("learner").is_in(learners[-2:])), followed.with_columns(new)


def follow(tracker, log):
    """Each row's prediction and mastery after."""
    results = []
    for row in log.to_dicts():
        row["covariates"] = {name: row.pop(name) for name in COVARIATES}
        correct, id = row.pop("correct"), row.pop("id")
        results.append((tracker.p_correct(**row), tracker.observe(**row, correct=correct, id=id)))
    return np.array(results)


@pytest.mark.parametrize(("name", "options"), CASES, ids=lambda value: str(value or "default"))
def test_live_equals_batch(logs, name, options, tmp_path, monkeypatch):
    train, log = logs
    model = make_model(name, **options).fit(train)

    def check_rows(live, rows, of):
        expected = model.predict(of).join(rows, on="id", how="semi", maintain_order="left")
        np.testing.assert_allclose(live, expected.select("p_correct", "mastery_after"), rtol=0, atol=1e-9)

    def check_mastery(tracker, of):
        live = pl.DataFrame(
            [row for learner in of["learner"].unique().sort() for row in tracker.mastery_rows(learner)]
        )
        assert_frame_equal(live, model.mastery(of), rel_tol=0, abs_tol=1e-9)

    tracker = kt.Tracker(model)
    check_rows(follow(tracker, log), log, log)
    check_mastery(tracker, log)
    assert all(
        0 < one.p_correct < 1
        for practice in tracker.recommend(log["learner"][0], limit=2)
        for one in practice.items
    )

    last = pl.int_range(pl.len(), 0, -1).over("learner") <= 8
    past, rest = log.filter(~last), log.filter(last)
    tracker = kt.Tracker(model)
    tracker.fill(past)
    check_rows(follow(tracker, rest), rest, log)

    # Across a restart, from the model's file, and after a retraction.
    model.save(tmp_path / "model.json")
    with kt.Tracker(model, tmp_path / "class.db") as tracker:
        tracker.fill(past)
    with kt.Tracker(kt.load(tmp_path / "model.json"), tmp_path / "class.db") as tracker:
        check_mastery(tracker, past)
        tracker.retract(gone := past["id"][-3])
        monkeypatch.setattr(states, "_LONG_HISTORY", 1)
        check_rows(follow(tracker, rest), rest, log.filter(pl.col("id") != gone))
        check_mastery(tracker, log.filter(pl.col("id") != gone))


@pytest.mark.parametrize("durable", [False, True])
def test_a_fill_keeps_classes_whose_column_the_reader_took_for_its_own(durable, tmp_path):
    log = kt.simulate(learners=60, skills=2, answers=8, items=3).rename({"item": "problem_id"})
    model = kt.BKT(guess_slip_by="problem_id").fit(log.with_columns(item=pl.lit("one")))
    with kt.Tracker(model, tmp_path / "store.db" if durable else None) as tracker:
        tracker.fill(log)
        for row in model.mastery(log).head(10).iter_rows(named=True):
            assert tracker.mastery(row["learner"], row["skill"]) == pytest.approx(row["mastery"])
        assert tracker.export()["problem_id"].count() == len(log)

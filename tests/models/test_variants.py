"""BKT's variants: against a plain loop over the equations, against the truth, and against the rules."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.kernels import tying
from knowtrace.models import tabular
from knowtrace.models.classic import climb as bkt_climb
from knowtrace.models.classic import individual as bkt_individual

VARIANTS = {
    "forgets": {"forgets": True},
    "items": {"guess_slip_by": "item"},
    "resources": {"learn_by": "video"},
    "pairs": {"learn_by_pair": "item"},
    "cohorts": {"prior_by": "cohort"},
    "first answer": {"prior_by": "first answer"},
    "offsets": {"learner_offsets": True},
    "individual": {"per_learner": True, "forgets": True, "shrinkage": 3},
    "one column": {"guess_slip_by": "item", "learn_by": "item", "forgets": True},
    "two columns": {"guess_slip_by": "item", "learn_by": "video", "forgets": True, "shrinkage": 0},
    "everything": {
        "guess_slip_by": "item",
        "learn_by_pair": "item",
        "prior_by": "first answer",
        "learner_offsets": True,
        "forgets": True,
    },
}
# The logit of a right answer at first, and its rise with each answer. Most of these strain the limits.
SKILLS = {
    "usual": (-1, 0.4),
    "fast": (-3, 3),
    "flat": (0, 0),
    "worse": (2, -0.6),
    "right": (50, 0),
    "wrong": (-50, 0),
}
ITEMS, VIDEOS = {"a": -2.5, "b": 0, "c": 2.5}, ("x", "y")
NAMES = ("prior", "learn", "guess", "slip", "forget")


def unruly_log(seed, learners=30):
    """With study events, questions and blank classes, and a skill on which right and wrong take turns."""
    random, rows = np.random.default_rng(seed), []
    for learner, ability in enumerate(random.normal(size=learners)):
        for skill, (start, rise) in {**SKILLS, "turns": (0, 0)}.items():
            for step in range(random.integers(0, 12)):
                item, video = random.choice(list(ITEMS)).item(), VIDEOS[random.integers(2)]
                right = int(random.logistic() < ability + start + rise * step - ITEMS[item])
                right = (learner + step) % 2 if skill == "turns" else right
                correct = [right, -1, None][random.choice(3, p=[0.9, 0.05, 0.05])]
                item = None if random.random() < 0.05 else item
                rows.append((f"L{learner}", skill, item, video, f"year {learner % 3}", correct))
    columns = ["learner", "skill", "item", "video", "cohort", "correct"]
    return pl.DataFrame(rows, columns, orient="row", infer_schema_length=None)


@pytest.fixture(scope="module")
def log():
    return unruly_log(0)


@pytest.fixture(scope="module", params=VARIANTS)
def model(request, log):
    return kt.BKT(**VARIANTS[request.param]).fit(log)


def by_the_equations(model, log):
    """Each row's chance of a right answer, from nothing but the tables that a user sees."""
    skills = {row["skill"]: {"forget": 0.0} | row for row in model.params().iter_rows(named=True)}
    classes, offsets = model.classes().to_dicts(), model.parameters.offsets
    ranges = dict(zip(skills, offsets.ranges.to_dicts(), strict=False)) if offsets else {}

    def values_of(row):
        values = dict(skills[row["skill"]])
        for own in classes:
            if own["skill"] == row["skill"] and own["class"] == row.get(own["by"]):
                paired = model.learn_by_pair and own.get("learn") is not None
                if not paired or (own["previous"] or "none") == row["previous"]:
                    values |= {name: own[name] for name in NAMES if own.get(name) is not None}
        for own, name in itertools.product(classes, ("prior", "learn")):
            if own["skill"] is None and own["class"] == row["learner"]:
                odds = values[name] / (1 - values[name]) * np.exp(own[f"{name}_offset"])
                values[name] = min(
                    odds / (1 + odds), max(values[name], ranges[row["skill"]][f"highest_{name}"])
                )
        return values

    states, chances = {}, []
    for row in log.iter_rows(named=True):
        known, row["previous"] = states.get((row["learner"], row["skill"]), (None, "none"))
        _, learn, guess, slip, forget = map(values_of(row).get, NAMES)
        before = values_of(row)["prior"] if known is None else known
        chances.append(before * (1 - slip) + (1 - before) * guess)
        if row["correct"] is None:
            continue
        if row["correct"] >= 0:
            if known is None:
                before = values_of(row | {"first answer": ["wrong", "right"][row["correct"]]})["prior"]
            if_known, if_not = (1 - slip, guess) if row["correct"] else (slip, 1 - guess)
            before = before * if_known / (before * if_known + (1 - before) * if_not)
        states[row["learner"], row["skill"]] = before * (1 - forget) + (1 - before) * learn, row["item"]
    return np.array(chances)


def test_predictions_follow_the_equations(model, log):
    some = log.filter(pl.col("learner").is_in(["L0", "L1", "L2", "L3"]))
    assert_allclose(model.predict(some)["p_correct"], by_the_equations(model, some), atol=1e-8)


def test_the_likelihood_is_that_of_the_predictions(model, log):
    scored = model.predict(log).filter(pl.col("correct") >= 0)
    chances = np.where(scored["correct"], scored["p_correct"], 1 - scored["p_correct"])
    assert model.summary.log_likelihood == pytest.approx(np.log(chances).sum(), abs=1e-6)
    assert model.summary.converged


def test_the_rules_hold_for_every_combination_of_classes(model):
    parameters = model.parameters
    names = list(parameters.known)
    grid = np.meshgrid(*(np.arange(-1, len(parameters.known[name]), dtype=np.int32) for name in names))
    ids = {name: codes.ravel() for name, codes in zip(names, grid, strict=True)}
    right = parameters.bounded_right(ids)
    assert (right[:, 0] < right[:, 1]).all()
    prior = parameters.starts(ids)[:, 1]
    assert (prior < 0.95).all()
    for earlier in range(tabular.NOTHING, len(ITEMS)):
        before = {name: np.full(len(prior), earlier, np.int32) for name in parameters.recalled}
        wrong, correct = (
            parameters.moves(tabular.recalling(ids, np.full(len(prior), outcome, np.int32), before))
            for outcome in (0, 1)
        )
        for known in (0.0, 0.2, 0.6, 0.9, 0.97):
            known = (
                prior if known == 0 or (earlier == tabular.NOTHING and parameters.reads_answers) else known
            )
            after = []
            for moves, chances in ((wrong, 1 - right), (correct, right)):
                filtered = known * chances[:, 1] / (known * chances[:, 1] + (1 - known) * chances[:, 0])
                after.append(filtered * moves[:, 1, 1] + (1 - filtered) * moves[:, 0, 1])
            assert (after[1] >= after[0] - 1e-12).all()
            # A wrong answer never lifts mastery past the plateau's limit, so no run of them reaches 0.95.
            assert (after[0] < np.maximum(known, 0.94 if parameters.reads_answers else 0.9) + 1e-12).all()


def test_an_answer_changes_no_prediction_up_to_its_own(model, log):
    step = pl.int_range(pl.len()).over("learner", "skill")
    for at in (0, 3):
        flipped = log.with_columns(
            correct=pl.when(step == at, pl.col("correct") >= 0)
            .then(1 - pl.col("correct"))
            .otherwise("correct")
        )
        before, after = (model.predict(rows).filter(step <= at)["p_correct"] for rows in (log, flipped))
        assert_allclose(after, before, atol=0)


def test_newcomers_fall_back_on_the_skill(model):
    rows = {
        "learner": "new",
        "skill": ["usual"] * 3 + ["new"],
        "item": "new",
        "video": "new",
        "cohort": "new",
    }
    rows = pl.DataFrame({**rows, "correct": [-1, 0, 1, 1]})
    found = model.predict(rows)
    plain = kt.BKT.from_params(model.params()).predict(rows)
    assert_allclose(found["p_correct"][:3], plain["p_correct"][:3], atol=1e-12)
    assert found["fallback"][2] == bool(model.classes().filter(pl.col("by") != "first answer").height)
    assert found["fallback"][3]
    assert 0 < found["p_correct"][3] < 1


def test_threads_and_row_order_change_nothing(model, log, monkeypatch):
    monkeypatch.setattr(bkt_climb, "_SMALLEST_PIECE", 50)
    monkeypatch.setattr(bkt_climb, "_LARGEST_PIECE", 100)
    monkeypatch.setattr(bkt_individual, "_BLOCK", 37)
    shuffled = log.sort("skill", descending=True, maintain_order=True)
    for threads in (1, 3):
        again = model.unfitted()
        again.threads = threads
        assert_frame_equal(again.fit(shuffled).classes(), model.classes(), abs_tol=1e-9)


def test_the_model_file_and_a_history_give_the_same_predictions(model, log, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = kt.load(tmp_path / "model.json")
    early = log.select(pl.int_range(pl.len()).over("learner", "skill") < 3).to_series()
    continued = loaded.predict(log.filter(~early), history=log.filter(early))
    assert_frame_equal(continued, model.predict(log).filter(~early))
    assert_frame_equal(loaded.classes(), model.classes())
    assert loaded.summary == model.summary


def test_the_tracker_agrees_with_the_batch(model, log):
    some, tracker = log.filter(pl.col("learner") == "L1", pl.col("correct").is_not_null()), kt.Tracker(model)
    for row in model.predict(some).iter_rows(named=True):
        covariates = {name: row[name] for name in model.columns if name in ("video", "cohort")}
        tracker.observe("L1", row["skill"], correct=row["correct"], item=row["item"], covariates=covariates)
        assert tracker.mastery("L1", row["skill"]) == pytest.approx(row["mastery_after"], abs=1e-12)


def test_compare_decode_and_simulate_take_every_variant(model, log):
    assert 0 < kt.compare(log, [model], folds=2, resamples=100)["log_loss"].item() < 0.69
    assert model.decode(log)["mastery_smoothed"].is_between(0, 1 + 1e-12).all()
    assert model.simulate(learners=5, skills=["right"])["correct"].mean() > 0.8


@pytest.mark.parametrize("variant", ["two columns", "everything", "cohorts"])
def test_the_slope_is_the_objectives(variant, log, monkeypatch):
    seen = []
    climb = bkt_climb.Landscape.climb
    monkeypatch.setattr(bkt_climb.Landscape, "climb", lambda self, limit: seen.append(self) or climb(self, 1))
    kt.BKT(**VARIANTS[variant], threads=1).fit(log)
    (landscape,), random = seen, np.random.default_rng(0)
    landscape._tying.shifted_ranges[:] = 0, 1  # As they were during the fit.
    at, blocks = landscape._score.variables, np.arange(landscape._count, dtype=np.int32)

    def objective(positions):
        at[tying.POSITION] = positions
        landscape._evaluate(blocks)
        return landscape._score.objectives.sum()

    point, direction = random.normal(size=(2, at.shape[1]))  # Far outside the limits, so that they count.
    rise = (objective(point + 1e-6 * direction) - objective(point - 1e-6 * direction)) / 2e-6
    objective(point)
    assert at[tying.SLOPE] @ direction == pytest.approx(rise, rel=1e-6)


def drawn(truth, learners, skills=1, seed=0):
    """Twelve answers each, drawn here rather than by the package. `truth` maps a row's ids to its values."""
    random = np.random.default_rng(seed)
    learner, skill = (grid.ravel() for grid in np.meshgrid(np.arange(learners), np.arange(skills)))
    parts, known, previous = [], None, None
    for _ in range(12):
        ids = {
            "learner": learner,
            "skill": skill,
            "item": random.integers(2, size=len(skill)),
            "cohort": learner % 2,
        }
        values = {"prior": 0.3, "learn": 0.15, "guess": 0.2, "slip": 0.1, "forget": 0} | truth(
            ids | {"previous": previous}
        )
        known = random.random(len(skill)) < values["prior"] if known is None else known
        correct = random.random(len(skill)) < np.where(known, 1 - values["slip"], values["guess"])
        known = random.random(len(skill)) < np.where(known, 1 - values["forget"], values["learn"])
        parts.append(pl.DataFrame(ids | {"correct": correct}))
        previous = ids["item"]
    return pl.concat(parts)


def test_classes_are_recovered_with_intervals_that_cover_them():
    truth = {"prior": [0.2, 0.5], "learn": [0.08, 0.25], "guess": [0.15, 0.35], "slip": [0.2, 0.08]}
    by = {"prior": "cohort", "learn": "item", "guess": "item", "slip": "item"}
    log = drawn(lambda ids: {name: np.take(truth[name], ids[by[name]]) for name in truth}, 200, skills=100)
    options = {"prior_by": "cohort", "learn_by": "item", "guess_slip_by": "item", "standard_errors": True}
    classes = kt.BKT(**options).fit(log).classes(interval=0.95)
    for name, values in truth.items():
        found = classes.filter(pl.col(name).is_not_null())
        true = np.take(values, found["class"].cast(pl.Int64))
        assert abs((found[name] - true).mean()) < 0.01
        assert 0.9 <= ((found[f"{name}_low"] < true) & (found[f"{name}_high"] > true)).mean() <= 0.99


def test_a_pair_is_the_item_and_the_one_before_it():
    def truth(ids):
        return {} if ids["previous"] is None else {"learn": np.where(ids["item"] > ids["previous"], 0.4, 0.1)}

    classes = kt.BKT(learn_by_pair="item").fit(drawn(truth, 5000)).classes().drop_nulls("previous")
    assert_allclose(classes.sort("class", "previous")["learn"], [0.1, 0.1, 0.4, 0.1], atol=0.04)


def test_learner_offsets_are_recovered():
    priors, rates = np.random.default_rng(1).normal(0, 0.8, (2, 60))

    def truth(ids):
        logits = {"prior": priors[ids["learner"]] - 1, "learn": rates[ids["learner"]] - 2}
        return {name: 1 / (1 + np.exp(-logit)) for name, logit in logits.items()}

    found = kt.BKT(learner_offsets=True).fit(drawn(truth, 60, skills=60)).classes()
    order = found["class"].cast(pl.Int64)
    assert np.corrcoef(found["prior_offset"], priors[order])[0, 1] > 0.8
    assert np.corrcoef(found["learn_offset"], rates[order])[0, 1] > 0.9


def test_a_first_answer_does_not_predict_itself():
    flips = drawn(lambda ids: {"guess": 0.5, "slip": 0.5}, 1000)
    first = kt.BKT(prior_by="correct").fit(flips).predict(flips)["p_correct"][:1000]
    assert first.n_unique() == 1
    assert first[0] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("options", [{"per_learner": True}, {"guess_slip_by": "item"}])
def test_shrinkage_runs_from_none_to_the_skills_own_values(options, log):
    usual, distances, likelihoods = log.filter(skill="usual"), [], []
    for shrinkage in (0, 10, 1e6):
        fitted = kt.BKT(**options, shrinkage=shrinkage).fit(usual)
        distances.append((fitted.classes()["guess"] - fitted.params()["guess"][0]).abs().max())
        likelihoods.append(fitted.summary.log_likelihood)
    assert distances[0] > distances[1] > 1e-3 > distances[2]
    assert likelihoods[0] > likelihoods[1] > likelihoods[2]


def test_a_short_history_keeps_the_skills_parameters(log):
    answers = log.filter(pl.col("correct") >= 0)
    found = kt.BKT(per_learner=True).fit(answers).predict(answers)
    assert (found["fallback"] == answers.select(pl.len().over("learner", "skill") < 3).to_series()).all()
    assert found["fallback"].any()


def test_a_skill_with_no_answers_is_left_to_the_pooled_estimate(model, log):
    lessons = log.head(9).with_columns(skill=pl.lit("lessons only"), correct=pl.lit(-1, pl.Int64))
    again = model.unfitted().fit(pl.concat([lessons, log]))
    assert_frame_equal(again.classes(), model.classes())
    assert again.summary.study_events == model.summary.study_events + 9

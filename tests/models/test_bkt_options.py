"""Options per skill, starts, chosen skills, and the uncertainty of a fit."""

import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.models.classic import climb as bkt_climb

NAMES = ["prior", "learn", "guess", "slip"]
KINDS = [{}, {"per_learner": True}, {"guess_slip_by": "item", "learn_by": "item"}]


@pytest.fixture(scope="module")
def log():
    return kt.simulate(learners=80, skills=["C++", "area (m2)", "7"], items=3, seed=2)


def values_of(model, skill, name):
    tables = pl.concat([model.params(), model.classes()], how="diagonal")
    return tables.filter(skill=skill)[name].drop_nulls()


@pytest.mark.parametrize("kind", KINDS)
def test_a_skills_own_options_come_before_those_of_all(kind, log, tmp_path):
    fixed, bounds = {"slip": 0.07, "C++": {"slip": 0.2, "learn": 0.1}}, {7: {"slip": (0.3, 0.35)}}
    kt.BKT(**kind, fixed=fixed, bounds=bounds).fit(log).save(tmp_path / "model.json")
    model = kt.load(tmp_path / "model.json").unfitted().fit(log)
    assert set(values_of(model, "area (m2)", "slip")) == {0.07}
    assert set(values_of(model, "C++", "slip")) == {0.2}
    assert set(values_of(model, "C++", "learn")) == {0.1}
    assert values_of(model, "7", "slip").is_between(0.3, 0.35).all()


def test_offsets_leave_a_fixed_parameter_alone(log):
    model = kt.BKT(learner_offsets=True, fixed={"C++": {"prior": 0.25}}).fit(log)
    first = model.predict(log).group_by("learner", "skill").first()
    assert set(first.filter(skill="C++")["mastery_before"]) == {0.25}
    assert first.filter(skill="7")["mastery_before"].n_unique() > 10


def test_the_solver_starts_from_the_initial_values(log):
    initial = {"prior": 0.11, "learn": 0.12, "guess": 0.13, "slip": 0.14, "7": {"guess": 0.31}}
    found = kt.BKT(initial=initial, max_iterations=1).fit(log).params()
    assert found.select(NAMES).rows() == [(0.11, 0.12, guess, 0.14) for guess in (0.31, 0.13, 0.13)]
    assert_allclose(
        kt.BKT(initial=initial).fit(log).params()[NAMES], kt.BKT().fit(log).params()[NAMES], atol=2e-3
    )


@pytest.mark.parametrize("kind", [{}, {"guess_slip_by": "item"}, {"learner_offsets": True}])
def test_a_warm_start_goes_on_from_a_saved_model(kind, log, tmp_path):
    cold = kt.BKT(**kind).fit(log)
    cold.save(tmp_path / "cold.json")
    warm = kt.BKT(**kind, warm_start=tmp_path / "cold.json").fit(log)
    assert warm.summary.iterations <= min(3, cold.summary.iterations - 1)
    assert warm.summary.log_likelihood == pytest.approx(cold.summary.log_likelihood, abs=0.1)
    warm.save(tmp_path / "warm.json")
    assert kt.load(tmp_path / "warm.json").warm_start is None
    partly = kt.BKT(**kind, warm_start=kt.BKT(**kind).fit(log.filter(skill="7"))).fit(log)
    assert partly.summary.log_likelihood == pytest.approx(cold.summary.log_likelihood, abs=0.5)


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_chosen_skills_are_fitted(kind, log):
    tagged = log.with_columns(pl.col("skill").replace("C++", "7~~C++"))
    model = kt.BKT(**kind, skills=["C++"], fixed={"7": {"slip": 0.1}}).fit(tagged)
    assert_frame_equal(model.params(), kt.BKT(**kind).fit(log.filter(skill="C++")).params())
    assert model.summary.left_out == {"not of a chosen skill": 2 * 80 * 12}
    assert model.predict(log).filter(pl.col("skill") != "C++")["fallback"].all()


def test_a_column_that_the_reader_renames_still_gives_classes(log, tmp_path):
    log.rename({"item": "problem_id"}).write_csv(path := tmp_path / "log.csv")
    expected = kt.BKT(guess_slip_by="item").fit(log)
    fitted = kt.BKT(guess_slip_by="problem_id").fit(path)
    classes = expected.classes().with_columns(by=pl.lit("problem_id"))
    typed = kt.BKT.from_params(pl.concat([expected.params(), classes], how="diagonal"))
    for model in (fitted, typed):
        found = model.predict(path, history=path)["p_correct"]
        assert_allclose(found, expected.predict(log, history=log)["p_correct"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guess_slip_by": "itme"}, "'itme'.*Did you mean 'item'"),
        ({"guess_slip_by": "correct"}, "predict itself"),
        ({"learn_by": True}, "name of a column"),
        ({"learn_by": "item", "learn_by_pair": "item"}, "Choose one"),
        ({"per_learner": True, "prior_by": "item"}, "Choose one"),
        ({"forgets": "no"}, "True or False"),
        ({"shrinkage": 3}, "needs classes"),
        ({"per_learner": True, "shrinkage": -1}, "shrinkage must be"),
        ({"skills": ["c++"]}, r"Did you mean 'C\+\+'"),
        ({"skills": []}, "empty"),
        ({"fixed": {"areas": {"slip": 0.1}}}, "'areas'"),
        ({"fixed": {"7": {"guess": 1.7}}}, "Skill '7': Fixed guess"),
        ({"fixed": {"learn": 0.7, "forget": 0.6}}, r"learn \+ forget"),
        ({"initial": {"7": {"gues": 0.2}}}, "Did you mean 'guess'"),
        ({"initial": {"prior": 2}}, "Initial prior"),
        ({"warm_start": 3}, "warm_start"),
        ({"warm_start": "missing.json"}, "missing.json"),
    ],
)
def test_a_bad_option_is_named(options, message, log):
    with pytest.raises(kt.InputError, match=message):
        kt.BKT(**options).fit(log)


def test_the_answer_column_cannot_be_a_class_under_another_name(log):
    read = kt.read_log(log.rename({"correct": "Right?"}), correct="Right?")
    with pytest.raises(kt.InputError, match="predict itself"):
        kt.BKT(guess_slip_by="Right?").fit(read)


@pytest.mark.parametrize("forgets", [False, True])
def test_intervals_cover_the_truth(forgets):
    random, count = np.random.default_rng(0), 400
    truth = {name: random.uniform(0.08, 0.3, count) for name in [*NAMES, *["forget"] * forgets]}
    source = kt.BKT.from_params({"skill": [f"{skill:03}" for skill in range(count)], **truth})
    found = kt.BKT(forgets=forgets).fit(source.simulate(learners=200, answers=12)).params(interval=0.95)
    for name, values in truth.items():
        assert 0.92 <= ((found[f"{name}_low"] < values) & (found[f"{name}_high"] > values)).mean() <= 0.98


def test_forgetting_converges_at_its_limit():
    rates = np.tile([0.2, 0.9, 0.4, 0.7], 500)  # They overshoot, as only learn + forget > 1 would let them.
    correct = np.random.default_rng(0).random(2000) < rates
    turns = pl.DataFrame({"learner": np.arange(2000) // 4, "skill": "a", "correct": correct})
    found = kt.BKT(forgets=True).fit(turns).params().row(0, named=True)
    assert found["converged"]
    assert 0.95 < found["learn"] + found["forget"] <= 1


def test_intervals_come_only_when_asked_for_and_outlive_the_fit(log, tmp_path):
    kt.BKT(fixed={"slip": 0.1}).fit(log).save(tmp_path / "model.json")
    model = kt.load(tmp_path / "model.json")
    assert "prior_se" not in model.params().columns
    wide, narrow = (model.params(interval=level) for level in (0.99, 0.5))
    assert wide.columns[:5] == ["skill", "prior", "prior_se", "prior_low", "prior_high"]
    assert ((wide["learn_low"] < narrow["learn_low"]) & (narrow["learn_low"] < narrow["learn"])).all()
    assert wide["slip_se"].is_null().all()
    with pytest.raises(kt.InputError, match=r"such as 0\.95"):
        model.params(interval=95)


def test_errors_of_classes_need_the_option_and_have_a_limit(log, monkeypatch):
    with pytest.raises(kt.InputError, match="standard_errors=True"):
        kt.BKT(learn_by="item").fit(log).params(interval=0.95)
    for kind in ({"per_learner": True}, {"learner_offsets": True}):
        found = kt.BKT(**kind, standard_errors=True).fit(log).classes(interval=0.95)
        assert (found.select(pl.col("^prior.*_se$")).to_series() > 0).all()
    monkeypatch.setattr(bkt_climb, "MOST_FOR_ERRORS", 5)
    with pytest.raises(kt.InputError, match="7 parameters"):
        kt.BKT(learn_by="item", standard_errors=True).fit(log)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 12),
        ({"forgets": True, "fixed": {"7": {"slip": 0.1}}}, 14),
        ({"guess_slip_by": "item"}, 12 + 18),
        ({"learner_offsets": True}, 12 + 160),
    ],
)
def test_information_criteria(options, count, log):
    summary = kt.BKT(**options).fit(log).summary
    assert summary.free_parameters == count
    assert summary.aic == pytest.approx(2 * count - 2 * summary.log_likelihood)
    assert summary.bic == pytest.approx(count * math.log(len(log)) - 2 * summary.log_likelihood)

"""Static IRT: by marginal maximum likelihood, and as the published baseline."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.special import expit, logsumexp
from scipy.stats import norm

import knowtrace as kt
from knowtrace.models.static.likelihood import MarginalLikelihood, curves_of
from knowtrace.models.workers import Workers

FINE = np.linspace(-9, 9, 3601)
LOG_PRIOR = norm.logpdf(FINE) + np.log(FINE[1] - FINE[0])


def curve(abilities, difficulty, discrimination=1.0, guessing=0.0):
    return guessing + (1 - guessing) * expit(discrimination * (abilities - difficulty))


def drawn(learners, answers, items=20, spread=1.0, slopes=0.0, guessing=0.0, seed=0):
    """A sparse log from plain numpy, with the true values beside each answer."""
    random = np.random.default_rng(seed)
    learner, item = np.repeat(np.arange(learners), answers), random.integers(items, size=learners * answers)
    truth = {
        "theta": random.normal(0, spread, learners)[learner],
        "b": random.normal(0, 1, items)[item],
        "a": random.lognormal(slopes, slopes, items)[item],
    }
    correct = random.random(len(item)) < curve(*truth.values(), guessing)
    return pl.DataFrame({"learner": learner, "skill": item % 3, "item": item, "correct": correct, **truth})


def beside_truth(model, log):
    truth = log.select(pl.col("item").cast(str), "a", "b").unique()
    return model.items().join(truth, on="item")


def curves_at(model, rows, abilities):
    """(rows, abilities): the chance of a right answer."""
    items = rows.select(pl.col("item").cast(str)).join(model.items(), on="item", maintain_order="left")
    return curve(abilities, *items.select("difficulty", "discrimination", "guessing").to_numpy().T[..., None])


def log_joint(right, outcomes):
    """(answers + 1, FINE): the log of the prior times the likelihood of the first so many answers."""
    terms = np.log(np.where(np.asarray(outcomes, bool)[:, None], right, 1 - right))
    return np.vstack((LOG_PRIOR, terms)).cumsum(axis=0)


def normalised(logs):
    return np.exp(logs - logsumexp(logs, axis=-1, keepdims=True))


def test_lsat6_is_as_published(shared_data):
    model = kt.IRT(curve="2pl", item_prior=None).fit(shared_data / "irt/LSAT6.csv")
    assert_allclose(model.items()["discrimination"], [0.8254, 0.7229, 0.8905, 0.6886, 0.6575], atol=0.01)
    assert_allclose(model.items()["difficulty"], [-3.3597, -1.3696, -0.2799, -1.8659, -3.1236], atol=0.01)
    assert model.log_likelihood() == pytest.approx(-2466.653, abs=0.01)


def test_lsat7_is_as_published(shared_data):
    model = kt.IRT(curve="2pl", item_prior=None).fit(shared_data / "irt/LSAT7.csv")
    slopes, difficulties = model.items()["discrimination"], model.items()["difficulty"]
    assert_allclose(slopes, [0.988, 1.081, 1.706, 0.7651, 0.7358], atol=0.01)
    assert_allclose(-slopes * difficulties, [1.8561, 0.808, 1.8043, 0.486, 1.8545], atol=0.01)
    assert model.log_likelihood() == pytest.approx(-2658.805, abs=0.01)
    assert model.log_likelihood(shared_data / "irt/LSAT7.csv") == pytest.approx(-2658.805, abs=0.01)


@pytest.mark.parametrize("guessing", [-np.inf, -1.5])
def test_the_marginal_likelihood_is_the_integral_however_long_the_sequence(guessing):
    random = np.random.default_rng(0)
    values = np.array([random.normal(0, 0.3, 6), random.normal(0, 1, 6), np.full(6, guessing)])
    slopes, intercepts, lucky = curves_of(values).T[..., None]
    offsets = np.cumsum([0, 0, 1, 5, 40, 3000, 3000, 30])
    curves = random.integers(6, size=offsets[-1], dtype=np.int32)
    abilities = np.repeat([0, 0, 1, -1, 2.5, -0.5, 99], np.diff(offsets))[:, None]
    right = curve(abilities, -(intercepts / slopes)[curves], slopes[curves], lucky[curves])[:, 0]
    outcomes = (random.random(len(right)) < right).astype(np.int8)
    at_nodes = curve(FINE, -intercepts / slopes, slopes, lucky)
    expected = 0.0
    for own in map(slice, offsets[:-1], offsets[1:]):
        wrongs, rights = (np.bincount(curves[own][outcomes[own] == n], minlength=6) for n in (0, 1))
        expected += logsumexp(LOG_PRIOR + rights @ np.log(at_nodes) + wrongs @ np.log1p(-at_nodes))
    with Workers(1) as workers:
        likelihood = MarginalLikelihood(offsets, outcomes, curves, workers)
        found, gradient = likelihood.at(values)
        assert found == pytest.approx(expected, abs=1e-4)
        for place in np.ndindex(2 + np.isfinite(guessing), 6):
            nudge = np.zeros_like(values)
            nudge[place] = 1e-5
            slope = (likelihood.at(values + nudge)[0] - likelihood.at(values - nudge)[0]) / 2e-5
            assert gradient[place] == pytest.approx(slope, abs=1e-4)


def test_1pl_recovers_difficulties_and_the_spread_of_abilities():
    log = drawn(1500, 15, spread=1.6)
    model = kt.IRT(curve="1pl").fit(log)
    items = beside_truth(model, log)
    assert_allclose(items["difficulty"], items["b"], atol=0.25)
    assert (items["discrimination"] == 1).all()
    assert_allclose(model.params()["ability_sd"], 1.6, atol=0.1)
    abilities = model.mastery(log).unique("learner").join(log.cast({"learner": str}), on="learner")
    assert np.polyfit(abilities["ability"], abilities["theta"], 1) == pytest.approx([1, 0], abs=0.1)


@pytest.mark.parametrize(("name", "guessing", "error"), [("2pl", 0, 0.08), ("3pl", 0.2, 0.15)])
def test_discrimination_and_guessing_are_recovered(name, guessing, error):
    log = drawn(2500, 20, slopes=0.35, guessing=guessing)
    model = kt.IRT(curve=name).fit(log)
    items = beside_truth(model, log)
    assert model.summary.converged
    assert (items["difficulty"] - items["b"]).abs().mean() < error
    assert (items["discrimination"] / items["a"]).log().abs().mean() < error
    assert items["guessing"].mean() == pytest.approx(guessing, abs=0.03)


@pytest.mark.parametrize(("name", "slopes"), [("1pl", 0), ("2pl", 0.3)])
def test_intervals_cover_the_true_difficulties(name, slopes):
    covered = []
    for seed in range(25):
        log = drawn(200, 20, slopes=slopes, seed=seed)
        items = kt.IRT(curve=name).fit(log).items(interval=0.95)
        items = items.join(log.select(pl.col("item").cast(str), "b").unique(), on="item")
        covered += items["b"].is_between(items["difficulty_low"], items["difficulty_high"]).to_list()
    assert 0.92 < np.mean(covered) < 0.98


def test_learners_with_thousands_of_answers_give_sharp_estimates():
    log = drawn(25, 3000)
    items = beside_truth(kt.IRT(curve="1pl").fit(log), log)
    assert (items["difficulty"] - items["b"]).std() < 0.06


def test_many_thin_items_do_not_drag_abilities_away():
    log = drawn(20, 1500, items=40_000)
    model = kt.IRT().fit(log)
    assert model.summary.converged
    abilities = model.mastery(log)["ability"]
    assert (abilities.mean(), abilities.std()) == pytest.approx((0, 1), abs=0.2)


@pytest.mark.parametrize("name", ["1pl", "2pl", "3pl"])
def test_priors_keep_thin_items_near_and_without_them_all_is_still_finite(name):
    log = drawn(60, 6)
    log = pl.concat(
        [log, log.head(2).with_columns(item=pl.Series([98, 99]), correct=pl.Series([True, False]))]
    )
    held, free = kt.IRT(curve=name).fit(log), kt.IRT(curve=name, item_prior=None).fit(log)
    assert held.items()["difficulty"].abs().max() < 4 < free.items()["difficulty"].abs().max() < np.inf
    assert free.log_likelihood() > held.log_likelihood()
    later = log.with_columns(pl.col("item") + 5, ~pl.col("correct"))
    assert free.predict(later)["p_correct"].is_between(0, 1, closed="none").all()


def test_one_ability_serves_all_skills_and_an_answer_counts_once():
    log = drawn(200, 12, slopes=0.3)
    model = kt.IRT(curve="3pl").fit(log)
    own = log.filter(learner=0).with_columns(skill=pl.Series(["0", "1~~2", "0~~1~~2", "1"] * 3))
    right = curves_at(model, own, FINE)
    posteriors = normalised(log_joint(right, own["correct"]))
    assert_allclose(model.predict(own)["p_correct"], (posteriors[:-1] * right).sum(axis=1), atol=1e-5)
    assert_allclose(model.mastery(own)["ability"], [posteriors[-1] @ FINE] * 3, atol=1e-5)
    assert_allclose(model.decode(own)["ability"], posteriors[-1] @ FINE, atol=1e-5)
    # Mastery stays as it stood at each skill's last answer.
    for row, last in zip(model.mastery(own).iter_rows(named=True), (11, 12, 11), strict=True):
        bar = model.params().filter(skill=row["skill"])["mastery_ability"].item()
        answers = own.filter(pl.col("skill").str.contains(row["skill"]))["correct"]
        odds = 2 ** len("".join(str(int(answer)) for answer in answers).rpartition("0")[2]) - 1
        expected = max(posteriors[last][bar < FINE].sum(), odds / (odds + 50))
        assert row["mastery"] == pytest.approx(expected, abs=0.01)
    doubled = kt.IRT(curve="3pl").fit(log.with_columns(skill=pl.format("{}~~all", "skill")))
    assert_frame_equal(doubled.items(), model.items(), rel_tol=0.02, abs_tol=0.02)


def test_answers_on_other_skills_never_revoke_mastery():
    model = kt.IRT().fit(drawn(200, 12))
    rows = [("ann", "0", 3 * (n % 6), 1) for n in range(40)] + [("ann", "1", 1, 0)] * 60
    log = pl.DataFrame([*rows, ("ann", "0", 0, None)], ["learner", "skill", "item", "correct"], orient="row")
    before, after = model.mastery(log.head(40)).row(0, named=True), model.mastery(log).row(0, named=True)
    assert before["mastered"]
    assert after["mastery"] == before["mastery"] == model.predict(log)["mastery_before"][-1]
    assert after["p_correct"] < before["p_correct"] - 0.1


@pytest.mark.parametrize("item_prior", [1.0, None])
def test_without_items_each_skill_is_one(item_prior):
    log = drawn(400, 15, items=3, slopes=0.3)
    by_item = kt.IRT(item_prior=None).fit(log)
    model = kt.IRT(item_prior=item_prior).fit(log.drop("item"))
    assert model.items().is_empty()
    predicted = model.predict(log)
    assert not predicted["fallback"].any()
    assert_allclose(predicted["p_correct"], by_item.predict(log)["p_correct"], atol=0.02)


def test_a_simulated_learner_has_one_ability():
    log = kt.IRT().fit(drawn(100, 12)).simulate(learners=50, answers=3)
    assert log.select("learner", "state").n_unique() == 50
    assert log["state"].n_unique() > 10


def test_the_baseline_has_an_ability_for_each_skill():
    log = drawn(600, 30).with_columns(b=pl.col("b") + 2)
    table = log.select("item", difficulty="b").unique()
    model = kt.IRT(difficulty="laplace", item_table=table).fit(log)
    skills = model.params()
    assert_allclose(skills.select("ability_mean", "ability_sd"), [[2, 1]] * 3, atol=0.15)
    own = log.filter(learner=0, skill=1)
    abilities = skills["ability_mean"][1] + skills["ability_sd"][1] * FINE
    right = curves_at(model, own, abilities)
    posteriors = normalised(log_joint(right, own["correct"]))
    predicted = model.predict(log).filter(learner=0, skill=1)
    assert_allclose(predicted["p_correct"], (posteriors[:-1] * right).sum(axis=1), atol=1e-5)
    ability = model.mastery(log).filter(learner="0", skill="1")["ability"].item()
    assert ability == pytest.approx(posteriors[-1] @ abilities, abs=1e-5)
    assert model.log_likelihood() == pytest.approx(model.log_likelihood(log), abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": "4pl"}, "curve cannot be"),
        ({"difficulty": "joint"}, "difficulty cannot be"),
        ({"item_prior": 0}, "item_prior must be"),
        ({"levels": 5}, "levels does not apply to irt"),
        ({"item_table": pl.DataFrame({"item": ["a"]})}, "item_table does not apply"),
        ({"difficulty": "laplace", "curve": "2pl"}, "curve does not apply to irt-laplace"),
        ({"difficulty": "laplace", "item_prior": None}, "item_prior does not apply"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(kt.InputError, match=message):
        kt.IRT(**options)

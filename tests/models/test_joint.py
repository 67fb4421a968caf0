"""Joint IRT-BKT as users meet it, on logs drawn here without any of its code."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import knowtrace as kt

ITEMS, SKILLS = 60, 4
DIFFICULTIES = np.random.default_rng(0).normal(0, 1.1, ITEMS)
PARTS = ["from_level", "from_item", "from_ability", "from_context"]


def ladder_log(seed, learners=150, answers=40, difficulties=DIFFICULTIES, slopes=1.0, lapse=0.0, spread=0.8):
    """Learners of differing ability climb a ladder on each skill. Hints help, and so does a laptop."""
    random, everyone = np.random.default_rng(seed), np.arange(learners)
    ability, levels = random.normal(0, spread, learners), random.integers(-2, 1, (learners, SKILLS))
    clock, practised, rounds = np.zeros(learners), np.zeros((learners, SKILLS)), []
    for _ in range(answers):
        item = random.integers(ITEMS, size=learners)
        skill = item % SKILLS
        clock = clock + np.where(random.random(learners) < 0.05, 30 * 86400, 20)
        levels[everyone, skill] -= (clock - practised[everyone, skill] > 86400) & (
            random.random(learners) < lapse
        )
        practised[everyone, skill] = clock
        hints, laptop = random.normal(3, 2, learners), random.random(learners) < 0.5
        theta = levels[everyone, skill] + ability
        logit = (
            np.broadcast_to(slopes, ITEMS)[item] * theta
            - difficulties[item]
            + 0.25 * (hints - 3)
            + laptop
            - 0.5
        )
        columns = {"learner": everyone, "skill": skill, "item": item, "time": clock, "hints": hints}
        right = random.random(learners) < expit(logit)
        rounds.append(
            pl.DataFrame({**columns, "device": np.where(laptop, "laptop", "phone"), "correct": right})
        )
        levels[everyone, skill] = np.minimum(levels[everyone, skill] + (random.random(learners) < 0.2), 3)
    return pl.concat(rounds).cast(
        {"learner": pl.String, "skill": pl.String, "item": pl.String, "correct": pl.Int8}
    )


def log_loss(model, log):
    right, chance = model.predict(log).select("correct", "p_correct")
    return -np.log(np.where(right, chance, 1 - chance)).mean()


def by_item(model, column):
    return model.items().sort(pl.col("item").cast(int))[column].to_numpy()


def rows(*answers, **columns):
    frame = pl.DataFrame(answers, ["learner", "skill", "item", "correct"], orient="row")
    return frame.with_columns(**{name: pl.Series(values) for name, values in columns.items()})


@pytest.fixture(scope="module")
def train():
    return ladder_log(1)


@pytest.fixture(scope="module")
def unseen():
    return ladder_log(2)


@pytest.fixture(scope="module")
def model(train):
    return kt.IRTBKT().fit(train)


def test_difficulties_are_recovered_from_a_hundred_answers_an_item(model):
    assert model.items()["answers"].mean() == 100
    assert np.corrcoef(by_item(model, "difficulty"), DIFFICULTIES)[0, 1] >= 0.95


@pytest.mark.parametrize("learners", [200, 800])
def test_intervals_cover_the_difficulties_about_their_mean(learners):
    covered = []
    for seed in range(8):
        fitted = kt.IRTBKT(covariates=["hints", "device"]).fit(ladder_log(seed + 10, learners))
        errors = by_item(fitted, "difficulty") - DIFFICULTIES
        covered.append(abs(errors - errors.mean()) < 1.96 * by_item(fitted, "difficulty_se"))
    assert 0.92 <= np.mean(covered) <= 0.98


def test_discriminations_are_recovered_only_when_asked_for(model):
    slopes = np.random.default_rng(3).lognormal(0, 0.4, ITEMS)
    fitted = kt.IRTBKT(curve="2pl").fit(ladder_log(3, learners=600, slopes=slopes))
    assert np.corrcoef(by_item(fitted, "discrimination"), slopes)[0, 1] > 0.75
    assert (model.items()["discrimination"] == 1).all()
    assert "guessing" not in fitted.items().columns


@pytest.mark.parametrize("part", ["item_effects", "ability"])
def test_a_part_that_the_data_has_is_missed_when_switched_off(part):
    train, unseen = (ladder_log(seed, spread=1.5) for seed in (1, 2))
    whole, without = kt.IRTBKT().fit(train), kt.IRTBKT(**{part: False}).fit(train)
    assert log_loss(without, unseen) > log_loss(whole, unseen) + 0.003


def test_with_every_part_off_only_the_skills_ladders_are_left(train):
    off = dict.fromkeys(["forgets", "ability", "context", "item_effects", "item_groups", "times"], False)
    bare = kt.IRTBKT(**off).fit(train)
    assert bare.effects()["effect"].to_list() == [
        "easiness",
        "skill",
        "start",
        "skill_start",
        "up",
        "skill_up",
    ]
    assert bare.items().is_empty()
    assert (bare.params()["forget"] == 0).all()


def test_ability_carries_over_to_a_new_skill(model):
    earlier = rows(
        *((name, "0", str(4 * k), int(name == "Ann")) for name in ("Ann", "Bo") for k in range(10))
    )
    ann, bo = model.predict(rows(("Ann", "1", "1", None), ("Bo", "1", "1", None)), history=earlier)[
        "p_correct"
    ]
    assert ann > bo + 0.1


def test_answers_on_other_skills_never_revoke_mastery(model):
    first = rows(*(("Ann", "0", str(4 * k), 1) for k in range(12)))
    later = rows(*(("Ann", "1", str(4 * k + 1), 0) for k in range(15)))
    before, after = (model.mastery(log).filter(skill="0") for log in (first, pl.concat([first, later])))
    assert before["mastered"].item()
    assert before.drop("p_correct").equals(after.drop("p_correct"))
    assert after["p_correct"].item() < before["p_correct"].item()


def test_candidates_get_their_own_predictions_from_one_state(model):
    history, items = rows(("Ann", "0", "0", 1), ("Ann", "0", "4", 0)), ["8", "12", "16"]
    together = model.predict(rows(*(("Ann", "0", item, None) for item in items)), history=history)
    alone = [
        model.predict(rows(("Ann", "0", item, None)), history=history)["p_correct"].item() for item in items
    ]
    assert together["p_correct"].to_list() == alone
    assert together["p_correct"].n_unique() == 3
    assert together["mastery_before"].n_unique() == 1


def test_a_subset_gets_the_numbers_that_it_has_inside_the_log(model, unseen):
    chosen = pl.col("learner") == "7"
    assert model.predict(unseen.filter(chosen)).equals(model.predict(unseen).filter(chosen))


def test_new_items_and_skills_fall_back_and_new_learners_need_not(model):
    asked = rows(
        ("new", "0", "0", 1), ("new", "0", "other", 1), ("new", "other", "0", 1), ("new", "0", None, 1)
    )
    assert model.predict(asked)["fallback"].to_list() == [False, True, True, True]


def test_a_new_item_is_predicted_like_its_group():
    log = ladder_log(4, difficulties=np.where(np.arange(ITEMS) < 30, -1.5, 1.5))
    log = log.with_columns(
        item_group=pl.when(pl.col("item").cast(int) < 30).then(pl.lit("easy")).otherwise(pl.lit("hard"))
    )
    fitted = kt.IRTBKT().fit(log)
    easy, hard = fitted.predict(
        rows(("n", "0", "x", None), ("n", "0", "y", None), item_group=["easy", "hard"])
    )["p_correct"]
    assert easy > hard + 0.3
    known = rows(("n", "0", "40", None), item_group=["hard"])
    assert fitted.predict(known.drop("item_group"))["p_correct"].equals(fitted.predict(known)["p_correct"])


def test_mastery_fades_with_time_only_if_the_data_shows_it(model):
    def fall(fitted):
        history = rows(*(("Ann", "0", str(4 * k), k % 3 > 0) for k in range(9)), time=20.0 * np.arange(9))
        asked = rows(("Ann", "0", "0", None), ("Ann", "0", "0", None), time=[200.0, 60 * 86400.0])
        soon, late = fitted.explain(asked, history=history)["from_level"]
        return soon - late

    forgetful = ladder_log(5, learners=400, lapse=0.9)
    assert fall(kt.IRTBKT(context=False).fit(forgetful)) > 0.4 > 0.2 > fall(model) >= 0
    assert fall(kt.IRTBKT(context=False, forgets=False).fit(forgetful)) == 0


def test_covariates_are_recovered_and_help(unseen):
    train = ladder_log(1, learners=1000)  # Enough to know the laptop's effect to about 0.03.
    fitted = kt.IRTBKT(covariates=["hints", "device"]).fit(train)
    assert log_loss(fitted, unseen) < log_loss(kt.IRTBKT().fit(train), unseen) - 0.02
    asked = rows(
        *[("n", "0", "0", None)] * 5,
        hints=[3.0, 5.0, 3.0, None, 1e9],
        device=["phone", "phone", "laptop", "tv", "phone"],
    )
    base, hinted, laptop, unknown, typo = fitted.explain(asked)["from_context"]
    assert hinted - base == pytest.approx(0.5, abs=0.1)
    assert laptop - base == pytest.approx(1, abs=0.15)
    assert base < unknown < laptop
    assert typo - base < 4
    with pytest.raises(kt.InputError, match="covariate 'hints'"):
        fitted.predict(asked.drop("hints"))
    with pytest.raises(kt.InputError, match="'many'"):
        fitted.predict(asked.with_columns(hints=pl.lit("many")))


def test_a_covariate_in_a_file_is_a_number_however_it_is_written(train, tmp_path):
    log = train.with_columns(pl.col("hints").round(2))
    log.write_csv(tmp_path / "log.csv", separator=";", decimal_comma=True, float_precision=2)
    from_file, from_frame = (
        kt.IRTBKT(covariates=["hints"]).fit(source) for source in (tmp_path / "log.csv", log)
    )
    assert_allclose(from_file.predict(log)["p_correct"], from_frame.predict(log)["p_correct"], atol=1e-9)
    as_category = kt.IRTBKT(categorical=["hints"]).fit(
        log.with_columns(hints=(pl.col("hints") > 3).cast(int))
    )
    assert as_category.effects().filter(effect="covariate:hints")["weights"].item() == 2


def test_shrinkage_follows_the_data():
    def item_shrinkage(spread):
        fitted = kt.IRTBKT().fit(ladder_log(6, learners=300, answers=12, difficulties=spread * DIFFICULTIES))
        return fitted.effects().filter(effect="item")["shrinkage"].item()

    assert item_shrinkage(0) > 3 * item_shrinkage(2)


def test_explain_adds_up_to_the_prediction(model, unseen):
    log = unseen.head(900).with_columns(
        skill=pl.when(pl.col("item") < "2").then(pl.lit("0~~1")).otherwise("skill")
    )
    explained = model.explain(log)
    assert_allclose(
        expit(explained.select(PARTS).sum_horizontal()), model.predict(log)["p_correct"], atol=1e-9
    )
    assert (explained.head(150)["from_ability"] == 0).all()
    single = explained.filter(pl.col("item") >= "2").join(model.items(), on="item")
    assert_allclose(single["from_item"], -single["difficulty"], atol=1e-6)


def test_one_class_is_enough_to_beat_classic_bkt(unseen):
    one_class = ladder_log(7, learners=25)
    assert log_loss(kt.IRTBKT().fit(one_class), unseen) < log_loss(kt.BKT().fit(one_class), unseen) - 0.03


def test_a_fit_that_is_cut_short_says_so(train):
    fitted = kt.IRTBKT(max_iterations=1).fit(train)
    assert not fitted.summary.converged
    assert all("did not converge" in why for why in fitted.summary.doubtful.values())


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"curve": "4pl"}, "curve"),
        ({"levels": 1}, "levels"),
        ({"ability": "no"}, "ability"),
        ({"covariates": ["correct"]}, "predict itself"),
        ({"covariates": ["hint"]}, "'hint'"),
        ({"covariates": 3}, "covariates"),
        ({"mastery_rate": 80}, "mastery_rate"),
        ({"delta": 2}, "delta"),
        ({"difficulty": "laplace", "context": False}, "context"),
    ],
)
def test_bad_options_are_named(train, options, named):
    with pytest.raises(kt.InputError, match=named):
        kt.IRTBKT(**options).fit(train)


def test_a_duration_is_a_number_and_a_simulation_leaves_covariates_blank(train):
    log = train.with_columns(wait=pl.duration(milliseconds=(1000 * pl.col("hints")).cast(int)))
    fitted = kt.IRTBKT(covariates=["wait", "device"]).fit(log)
    assert fitted.effects().filter(effect="covariate:wait")["weight"].item() > 0.3
    assert 0.3 < fitted.simulate()["correct"].mean() < 0.9

"""IRT-BKT as published."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import optimize
from scipy.special import expit, xlogy
from scipy.stats import beta

import knowtrace as kt
from knowtrace.kernels.chain import Ladder
from knowtrace.models.ladder import em, fit
from knowtrace.models.ladder.moves import Moves
from knowtrace.models.workers import Workers

START = np.array([0.4, 0.3, 0.2, 0.1])
MOVES = np.array([[0.8, 0.2, 0, 0], [0.03, 0.87, 0.1, 0], [0, 0.05, 0.8, 0.15], [0, 0, 0.04, 0.96]])
ITEMS = pl.DataFrame({"item": list("abcdef"), "difficulty": np.linspace(0, 3, 6), "discrimination": 2.5})


def laplace(**options):
    return kt.IRTBKT(difficulty="laplace", **options)


def drawn(learners, answers, moves=MOVES, start=START, seed=0):
    """A log from plain numpy, with each answer's true level."""
    random = np.random.default_rng(seed)
    levels = [random.choice(len(start), learners, p=start)]
    for _ in range(answers - 1):
        levels.append((random.random((learners, 1)) > moves[levels[-1]].cumsum(axis=1)[:, :-1]).sum(axis=1))
    levels = np.column_stack(levels).ravel()
    items = ITEMS[random.integers(ITEMS.height, size=len(levels))]
    right = random.random(len(levels)) < expit(2.5 * (levels - items["difficulty"].to_numpy()))
    columns = {"learner": np.repeat(np.arange(learners), answers), "item": items["item"], "correct": right}
    return pl.DataFrame({**columns, "truth": levels}).with_columns(skill=pl.lit("s"))


def chain_of(row, levels):
    """The start and moves in a row of `params` or `classes`."""
    moves = [[row.get(f"move_{source}_{to}", 0.0) for to in range(levels)] for source in range(levels)]
    return np.array([row[f"start_{level}"] for level in range(levels)]), np.array(moves)


def every_path(start, moves, right, outcomes):
    """Each path of levels, and its chance together with the outcomes."""
    paths = np.array(list(itertools.product(range(len(start)), repeat=len(outcomes))))
    chances = start[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    for step, outcome in enumerate(outcomes):
        p_right = right[step, paths[:, step]]
        chances = chances * {1: p_right, 0: 1 - p_right}.get(outcome, 1)
    return paths, chances


def assert_in_order(moves):
    assert_allclose(moves.sum(axis=-1), 1)
    assert (np.diff(moves.cumsum(axis=-1), axis=-2) < 1e-9).all()


def random_problem(moves, seed, sequences=40, length=5):
    random, levels = np.random.default_rng(seed), len(moves.first)
    right = expit(np.arange(levels) - random.uniform(0, levels - 1, (9, 1)))
    steps = sequences * length
    outcomes = random.choice(np.array([0, 1, -1], np.int8), steps, p=[0.4, 0.5, 0.1])
    right_of = random.integers(9, size=steps, dtype=np.int32)
    ladder = Ladder.of(levels, levels - 1)
    problem = em.Problem(ladder, np.arange(0, steps + 1, length), outcomes, right, right_of, moves)
    return problem, np.vstack((np.full(levels, 1 / levels), moves.first))[None]


def test_difficulties_are_the_articles():
    log = pl.DataFrame({"learner": "ann", "skill": "s~~t", "item": list("aaab"), "correct": [1, 1, 0, 0]})
    assert_allclose(laplace().fit(log).items()["difficulty"], [(1 - 3 / 5) * 5, (1 - 1 / 3) * 5])
    assert_allclose(laplace().fit(log).items()["difficulty_se"], 5 * beta([3, 1], [2, 2]).std())
    model = laplace(levels=5, delta=1.5).fit(log)
    assert_allclose(model.items()["difficulty"], [(1 - 3 / 5) * 3.5, (1 - 1 / 3) * 3.5])
    assert model.items().select("skill", "answers").rows() == [("s", 3), ("s", 1)]
    assert_allclose(laplace().fit(log.drop("item")).params()["difficulty"], (1 - 3 / 6) * 5)


@pytest.mark.parametrize("transitions", [None, (-1, 1), (-2, -1, 1, 2, 3)])
def test_a_learners_results_are_sums_over_every_path(transitions):
    log, table = drawn(30, 6), ITEMS.with_columns(guessing=0.1)
    model = laplace(levels=4, transitions=transitions, item_table=table).fit(log)
    own = log.filter(learner=7).join(table, on="item", maintain_order="left")
    start, moves = chain_of(model.classes().filter(learner="7").row(0, named=True), 4)
    right = 0.1 + 0.9 * expit(2.5 * (np.arange(4) - own["difficulty"].to_numpy()[:, None]))
    outcomes = own["correct"].cast(int).to_list()

    def chance(seen):
        return every_path(start, moves, right, seen)[1].sum()

    expected = [chance([*outcomes[:n], 1]) / (chance(outcomes[:n]) if n else 1) for n in range(6)]
    assert_allclose(model.predict(own)["p_correct"], expected)
    paths, chances = every_path(start, moves, right, outcomes)
    decoded = model.decode(own)
    assert decoded["state"].to_list() == paths[chances.argmax()].tolist()
    assert_allclose(decoded["level"], chances @ paths / chances.sum())
    after = chances @ moves[paths[:, -1]] / chances.sum()
    bar = 1.5 + np.log(0.7 / 0.2) / 2.5  # Where the median item is answered right 80% of the time.
    mastery = model.mastery(own).row(0, named=True)
    assert mastery["level"] == pytest.approx(after @ np.arange(4))
    assert mastery["mastery"] == pytest.approx(after @ np.clip(np.arange(4) + 0.5 - bar, 0, 1))


def test_expected_counts_are_sums_over_every_path():
    problem, values = random_problem(Moves.of(3, (-1, 1, 2), None), 0, sequences=4)
    with Workers(1) as workers:
        found = problem.expect(np.array([3, 0, 2], np.int32), np.zeros(3, np.int32), values, workers)
    log_likelihood, counts = 0.0, np.zeros((4, 3))
    for own in (slice(15, 20), slice(0, 5), slice(10, 15)):
        right = problem.right[problem.right_of[own]]
        paths, chances = every_path(values[0, 0], values[0, 1:], right, problem.outcomes[own])
        log_likelihood += np.log(chances.sum())
        np.add.at(counts[0], paths[:, 0], chances / chances.sum())
        np.add.at(counts[1:], (paths[:, :-1], paths[:, 1:]), chances[:, None] / chances.sum())
    assert_allclose(found[0], [log_likelihood])
    assert_allclose(found[1][0], counts)


@pytest.mark.parametrize("weight", [0, 3])
@pytest.mark.parametrize(
    ("transitions", "bounds"),
    [(None, None), ((-1, 1), None), (range(-4, 5), None), ((-1, 1, 2), {"up": (0.6, 0.7), "down": (0, 0.1)})],
)
def test_em_never_lowers_its_objective_and_keeps_the_rules(transitions, bounds, weight):
    moves = Moves.of(5, transitions, bounds)
    problem, first = random_problem(moves, weight, length=30)
    sequences, objectives = np.arange(40, dtype=np.int32), []
    groups, centres = sequences // 4, first.repeat(10, axis=0)
    with Workers(1) as workers:
        for now in em.climb(problem, sequences, groups, centres, weight, workers):
            # Worked out afresh, since the solver's own record would be sure to agree with its choices.
            log_likelihoods = problem.expect(sequences, groups, now.values, workers)[0]
            objectives.append(log_likelihoods + xlogy(weight * centres, now.values).sum(axis=(1, 2)))
            assert_in_order(now.values[:, 1:])
            assert (moves.lower - 1e-12 <= now.values[:, 1:]).all()
            assert (now.values[:, 1:] <= moves.upper + 1e-12).all()
    assert now.converged.all()
    assert len(objectives) > 2
    assert (np.diff(objectives, axis=0) > -1e-9).all()
    assert (objectives[-1] > objectives[0]).any()


def test_the_bounded_m_step_is_the_best_that_the_bounds_allow():
    moves = Moves.of(3, (-1, 1), {"move_1_2": (0, 0.1), "move_1_0": (0.2, 1)})
    problem, values = random_problem(moves, 0)
    counts = np.array([[1.0, 1, 98], [8, 2, 0], [1, 5, 4], [0, 1, 9]])
    found = problem.maximise(counts[None], values)[0]
    best = optimize.minimize(
        lambda row: -counts[2] @ np.log(row),
        [0.3, 0.65, 0.05],
        bounds=[(0.2, 1), (0.01, 1), (0.01, 0.1)],
        constraints={"type": "eq", "fun": lambda row: row.sum() - 1},
    )
    assert_allclose(found, [[0.05, 0.05, 0.9], [0.8, 0.2, 0], best.x, [0, 0.1, 0.9]], atol=1e-4)


def test_simulated_levels_and_transitions_are_recovered():
    log = drawn(2500, 25)
    model = laplace(levels=4, transitions=(-1, 1), item_table=ITEMS, per_learner=False).fit(log)
    start, moves = chain_of(model.params().row(0, named=True), 4)
    assert model.summary.converged
    assert_allclose(start, START, atol=0.04)
    assert_allclose(moves, MOVES, atol=0.025)
    decoded = model.decode(log)
    assert np.corrcoef(decoded["level"], log["truth"])[0, 1] > 0.85
    assert (decoded["state"] == log["truth"]).mean() > 0.65
    assert model.summary.log_likelihood == pytest.approx(
        model.predict(log).select((pl.col("p_correct") - 1 + pl.col("correct")).abs().log().sum()).item()
    )


def test_shrinkage_runs_from_none_to_the_skills_own_fit():
    log = drawn(60, 12)
    shared = laplace(per_learner=False).fit(log)
    fits = [laplace(shrinkage=weight).fit(log) for weight in (0, 3, 1e7)]
    likelihoods = [model.summary.log_likelihood for model in fits]
    assert likelihoods[0] > likelihoods[1] > likelihoods[2]
    assert_allclose(fits[2].predict(log)["p_correct"], shared.predict(log)["p_correct"], atol=1e-4)
    assert fits[0].predict(drawn(60, 12, seed=1))["p_correct"].is_between(0, 1, closed="none").all()


def test_short_histories_and_newcomers_take_the_skills_parameters():
    log = drawn(20, 8).filter((pl.col("learner") > 0) | (pl.int_range(pl.len()) < 2))
    own, shared = laplace().fit(log), laplace(per_learner=False).fit(log)
    later = drawn(22, 3, seed=1)
    pooled = later["learner"].is_in([0, 20, 21])
    assert own.predict(later)["fallback"].equals(pooled)
    assert_frame_equal(*(model.predict(later).filter(pooled).drop("fallback") for model in (own, shared)))


def test_levels_stay_in_order_though_the_data_swaps_them():
    swapping = np.array([[0.0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0]])
    log = drawn(40, 12, swapping)
    model = laplace(levels=4, transitions=np.ones((4, 4)), item_table=ITEMS, shrinkage=0.1).fit(log)
    for row in [*model.params().iter_rows(named=True), *model.classes().iter_rows(named=True)]:
        assert_in_order(chain_of(row, 4)[1])
    last = pl.int_range(pl.len()).over("learner") == 11
    wrong, right = (
        model.mastery(log.with_columns(correct=pl.when(last).then(answer).otherwise("correct")))["mastery"]
        for answer in (False, True)
    )
    assert (right >= wrong - 1e-9).all()


@pytest.mark.parametrize("name", ["irt", "irt-laplace", "irt-bkt-laplace"])
@pytest.mark.parametrize("rate", [0.97, 1])
def test_on_a_very_easy_skill_mastery_must_still_be_shown(name, rate):
    from knowtrace.models.registry import make_model

    log = drawn(400, 10).with_columns(correct=np.random.default_rng(0).random(4000) < rate)
    model = make_model(name).fit(log)
    everyone = pl.concat([log, log.head(1).with_columns(learner=pl.lit(-1, pl.Int64))])
    firsts = model.predict(everyone).group_by("learner").first()
    assert firsts["mastery_before"].max() < 0.95
    assert firsts.filter(learner=-1)["mastery_before"].item() == pytest.approx(0.9)


def test_an_item_table_as_people_save_it(tmp_path):
    path, log = tmp_path / "items.csv", drawn(10, 10)
    path.write_text("Item;Difficulty ;Guessing\n a ;1,5;\n\nb;2;0,25\nunseen;4;\n")
    model = laplace(item_table=path).fit(log)
    path.unlink()
    items = {row[0]: row[2:] for row in model.items().rows()}
    assert [items[item][:3] for item in ("a", "b")] == [(1.5, 1, 0), (2, 1, 0.25)]
    assert items["unseen"] == (4, 1, 0, 0, None)
    assert items["c"][0] == laplace().fit(log).items().filter(item="c")["difficulty"].item()
    asked = log.head(1).with_columns(item=pl.lit("unseen"))
    assert not model.predict(asked)["fallback"].item()
    model.save(tmp_path / "model.json")
    assert_frame_equal(kt.load(tmp_path / "model.json").unfitted().fit(log).predict(log), model.predict(log))


def test_items_off_the_ladder_are_doubted():
    log = drawn(40, 10)
    for shift, doubt in [(-5, "off the scale"), (6, "out of reach")]:
        model = laplace(item_table=ITEMS.with_columns(pl.col("difficulty") + shift)).fit(log)
        assert doubt in model.summary.doubtful["s"]
    assert "did not converge" in laplace(max_iterations=1).fit(log).summary.doubtful["s"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": 1}, "levels must be"),
        ({"delta": 1}, "delta must be above 1"),
        ({"delta": 8}, "delta must be"),
        ({"transitions": (7,)}, "transitions must list"),
        ({"transitions": "up"}, "transitions must list"),
        ({"transitions": (2,)}, "must not overtake"),
        ({"transitions": np.eye(7, k=1)}, "no move from level 6"),
        ({"transitions": (-1, 1), "bounds": {"up": (0.6, 1), "down": (0.5, 1)}}, "No moves fit"),
        ({"bounds": {"guess": (0, 1)}}, "cannot be 'guess'"),
        ({"bounds": {"down": (0, 1)}}, "not among the moves"),
        ({"bounds": {"up": (0.5, 0.2)}}, "upper bound of up"),
        ({"shrinkage": -1}, "shrinkage must be"),
        ({"shrinkage": 1, "per_learner": False}, "needs per_learner"),
        ({"item_table": {"item": ["a"], "dificulty": [1]}}, "no column 'difficulty'"),
        ({"item_table": {"item": ["a"], "difficulty": [1], "discrimnation": [1]}}, "'discrimination'"),
        ({"item_table": {"item": ["a", "a"], "difficulty": [1, 2]}}, "has a row already"),
        ({"item_table": {"item": ["a"], "difficulty": ["hard"]}}, "difficulty must be a number"),
        ({"item_table": {"item": ["a"], "difficulty": [1], "discrimination": [-1]}}, "discrimination must"),
        ({"item_table": {"item": ["z"], "difficulty": [1]}}, "No item of item_table"),
        ({"covariates": ["hint"]}, "covariates"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(kt.InputError, match=message):
        laplace(**options).fit(drawn(2, 3))


@pytest.mark.parametrize("option", ["delta", "per_learner", "shrinkage", "transitions", "item_table"])
def test_the_joint_model_refuses_the_ladders_options(option):
    with pytest.raises(kt.InputError, match=option):
        kt.IRTBKT(**{option: 2})


def test_many_skills_get_the_same_parameters_in_pieces_as_all_at_once(monkeypatch):
    log = kt.simulate(learners=300, skills=800, skills_per_learner=10, answers=4, items=2)
    apart = laplace(per_learner=False).fit(log).predict(log)
    monkeypatch.setattr(fit, "_FEW_SKILLS", 800)
    together = laplace(per_learner=False).fit(log).predict(log)
    assert_frame_equal(apart, together, abs_tol=1e-6)

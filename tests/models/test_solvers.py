import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import knowtrace as kt
from knowtrace.models.classic.solvers import SOLVERS
from knowtrace.models.classic.two_state import Groups

NAMES = ["prior", "learn", "guess", "slip"]
TRUE = np.array([(0.3, 0.2, 0.2, 0.1), (0.1, 0.6, 0.15, 0.05), (0.6, 0.05, 0.35, 0.2), (0.2, 0.1, 0.05, 0.3)])


def model_of(values):
    values = np.atleast_2d(values)
    return kt.BKT.from_params(
        {"skill": list("abcd"[: len(values)]), **dict(zip(NAMES, values.T, strict=True))}
    )


def fitted(log, **options):
    table = kt.BKT(**options).fit(log).params()
    return table.select(NAMES).to_numpy(), table


@pytest.fixture(scope="module")
def log():
    return kt.read_log(model_of(TRUE).simulate(learners=300, answers=10, skew=0.4))


@pytest.mark.parametrize("solver", SOLVERS)
def test_simulated_parameters_are_recovered(solver):
    values, table = fitted(model_of(TRUE).simulate(learners=10_000, answers=8), solver=solver)
    assert_allclose(values, TRUE, atol=0.025)
    assert table["converged"].all()
    assert table["doubtful"].is_null().all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": {"guess": (0, 0.1), "slip": (0.15, 0.3)}},
        {"bounds": {"learn": (0.3, 0.4), "prior": (0.5, 1)}},
        {"fixed": {"slip": 0.12}, "bounds": {"guess": (0.25, 0.25)}},
        {"fixed": {"prior": 0, "learn": 0.25}},
        {"fixed": {"learn": 0}},
        {"fixed": {"guess": 0}},
        {"fixed": {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}},
    ],
    ids=str,
)
def test_solvers_honour_bounds_and_agree(log, solver, options):
    model, default = kt.BKT(solver=solver, **options).fit(log), kt.BKT(**options).fit(log)
    table = model.params()
    for name, (low, high) in options.get("bounds", {}).items():
        assert table[name].is_between(low, high).all()
    for name, value in options.get("fixed", {}).items():
        assert (table[name] == value).all()
    assert table["converged"].all()
    # Parameters can differ where the likelihood is flat, but what they predict cannot.
    assert_allclose(model.predict(log)["p_correct"], default.predict(log)["p_correct"], atol=0.003)
    assert_allclose(table["log_likelihood"], default.params()["log_likelihood"], atol=0.05)


@pytest.mark.parametrize("most_guess", [0.1, 0.45])
def test_the_optimum_is_the_one_that_scipy_finds(most_guess):
    log = model_of(TRUE[0]).simulate(learners=100, answers=8)
    answers, centres = log["correct"].to_numpy().reshape(100, 8), np.array([0.4, 0.15, 0.25, 0.12])

    def log_likelihood(values):
        known, learn, guess, slip = values
        total = 0
        for right in answers.T:
            if_known, if_unknown = (
                known * np.where(right, 1 - slip, slip),
                (1 - known) * np.where(right, guess, 1 - guess),
            )
            total += np.log(if_known + if_unknown).sum()
            known = (if_known + learn * if_unknown) / (if_known + if_unknown)
        return total

    def loss(values):
        return -log_likelihood(values) - 2 * (centres @ np.log(values) + (1 - centres) @ np.log(1 - values))

    best = minimize(loss, [0.1] * 4, bounds=[(1e-4, 0.45), (1e-4, 0.45), (1e-4, most_guess), (1e-4, 0.45)])
    values, table = fitted(log, bounds={"guess": (0, most_guess)})
    assert loss(values[0]) == pytest.approx(best.fun, abs=1e-3)
    assert table["log_likelihood"][0] == pytest.approx(log_likelihood(values[0]), abs=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
def test_converged_is_said_only_at_the_optimum(log, solver):
    best, _ = fitted(log)
    for limit in (1, 2, 4, 8, 16):
        model = kt.BKT(solver=solver, max_iterations=limit).fit(log)
        table = model.params()
        converged = table["converged"].to_numpy()
        assert model.summary.iterations <= limit
        assert model.summary.converged == converged.all()
        assert limit > 2 or not converged.any()
        assert_allclose(table.select(NAMES).to_numpy()[converged], best[converged], atol=0.003)
        assert table["doubtful"].fill_null("").str.contains("did not converge").to_list() == list(~converged)


@pytest.mark.parametrize(
    ("name", "true", "safe"),
    [("slip", (0.2, 0.15, 0.03, 0.7), 0.5), ("prior", (0.985, 0.01, 0.1, 0.05), 0.94)],
)
def test_a_bound_takes_the_place_of_a_safe_limit(name, true, safe):
    log = model_of(true).simulate(learners=3000, answers=15)
    assert fitted(log)[1][name][0] == safe
    _, table = fitted(log, bounds={name: (0, 1)})
    assert table[name][0] == pytest.approx(true[NAMES.index(name)], abs=0.02)
    assert table["doubtful"][0] is not None


def test_only_options_that_leave_no_room_let_wrong_answers_master_a_skill():
    log = model_of((0.05, 0.97, 0.1, 0.2)).simulate(learners=3000, answers=6)
    wrong = pl.DataFrame({"learner": "x", "skill": "a", "correct": [0] * 50})
    held = kt.BKT(bounds={"learn": (0, 1)}).fit(log)
    assert held.mastery(wrong)["mastery"][0] < 0.9
    assert "at the safe limit" in held.params()["doubtful"][0]
    forced = kt.BKT(fixed={"learn": 0.97}).fit(log)
    assert forced.mastery(wrong)["mastery"][0] > 0.95
    assert "unsafe" in forced.params()["doubtful"][0]


@pytest.mark.parametrize("solver", SOLVERS)
def test_any_small_log_gives_safe_parameters(solver):
    random = np.random.default_rng(0)
    rows = [
        (learner, skill, int(random.random() < np.interp(step, (0, 12), rates)))
        for skill, rates in enumerate(random.beta(0.5, 0.5, (60, 2)))
        for learner in range(random.integers(1, 30))
        for step in range(random.integers(1, 12))
    ]
    values, table = fitted(pl.DataFrame(rows, ["learner", "skill", "correct"], orient="row"), solver=solver)
    prior, learn, guess, slip = values.T
    assert ((values > 0) & (values < 1)).all()
    assert ((guess + slip < 1) & (slip <= 0.5) & (prior < 0.95)).all()
    assert (learn * (1 - guess) / (1 - guess - slip) < 0.9).all()
    assert solver != "scoring" or table["converged"].all()


def test_many_skills_get_the_same_parameters_in_blocks_as_all_at_once(monkeypatch):
    log = kt.simulate(learners=600, skills=2500, skills_per_learner=20, answers=4)
    last = log["skill"].max()
    options = {"fixed": {last: {"guess": 0.123}}, "initial": {"prior": 0.3}}
    blocks, in_blocks = [], Groups.blocks
    monkeypatch.setattr(Groups, "blocks", lambda groups: blocks.extend(in_blocks(groups)) or blocks)
    apart = kt.BKT(**options).fit(log).params()
    monkeypatch.setattr(Groups, "blocks", lambda groups: [])
    together = kt.BKT(**options).fit(log).params()
    assert len(blocks) > 2
    assert apart.filter(skill=last)["guess"].item() == 0.123
    names = ["prior", "learn", "guess", "slip"]
    assert_allclose(apart[names].to_numpy(), together[names].to_numpy(), atol=1e-6)

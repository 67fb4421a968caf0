"""Parameters that are typed in or come from pyBKT."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import knowtrace as kt
from knowtrace.errors import ReadingNote

PYBKT = json.loads(Path(__file__).with_name("pybkt.json").read_text())
LOG = pl.DataFrame(PYBKT["log"])
COLUMNS = {
    "plain": {},
    "forgets": {},
    "multigs": {"guess_slip_by": "item"},
    "multilearn": {"learn_by": "item"},
    "multipair": {"learn_by_pair": "item"},
    "multiprior": {"prior_by": "first answer"},
    "multiprior by cohort": {"prior_by": "cohort"},
    "multipair and multigs": {"learn_by_pair": "item", "guess_slip_by": "item"},
    "multilearn and multigs": {"learn_by": "cohort", "guess_slip_by": "item"},
}
R = {"skill": "a", "prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}


def pybkt_params(variant):
    """As `Model.params()` returns them."""
    text = io.StringIO(PYBKT["variants"][variant]["params"])
    return pd.read_csv(text, dtype={"class": str}).set_index(["skill", "param", "class"])


@pytest.mark.parametrize("variant", COLUMNS)
def test_pybkts_parameters_give_its_predictions(variant, tmp_path):
    kt.BKT.from_params(pybkt_params(variant), **COLUMNS[variant]).save(tmp_path / "model.json")
    found = kt.load(tmp_path / "model.json").predict(LOG)["p_correct"].to_numpy()
    # pyBKT predicts a first answer from itself.
    leaks = (np.arange(len(LOG)) % 4 == 0) & ("first answer" in COLUMNS[variant].values())
    assert_allclose(
        found[~leaks], np.array(PYBKT["variants"][variant]["p_correct"])[~leaks], rtol=0, atol=1e-9
    )


def test_an_imported_first_answer_is_predicted_from_the_mixture_of_its_priors():
    model = kt.BKT.from_params(pybkt_params("multiprior").loc[["add"]], prior_by="first answer")
    chance = model.predict(LOG)["p_correct"][0]
    priors = model.classes().set_index("class")["prior"]
    assert model.params()["prior"][0] == pytest.approx(
        chance * priors["right"] + (1 - chance) * priors["wrong"]
    )


def test_pybkts_table_as_a_spreadsheet_with_merged_cells(tmp_path):
    params = pybkt_params("multigs")
    params.to_excel(tmp_path / "params.xlsx", engine="xlsxwriter")
    found, expected = (
        kt.BKT.from_params(t, guess_slip_by="item") for t in (tmp_path / "params.xlsx", params)
    )
    assert found.predict(LOG).equals(expected.predict(LOG))


@pytest.mark.parametrize(
    ("variant", "options", "message"),
    [
        ("multigs", {}, "multigs.*guess_slip_by"),
        ("multipair", {"learn_by": "item"}, "multipair.*learn_by_pair"),
        ("multiprior", {}, "multiprior.*first answer"),
        ("multiprior by cohort", {"prior_by": "first answer"}, "not first answers"),
        ("plain", {"learn_by": "item"}, "no multilearn classes"),
        ("plain", {"learnby": "item"}, "Did you mean 'learn_by'"),
    ],
)
def test_the_column_of_pybkts_classes_is_never_guessed(variant, options, message):
    with pytest.raises(kt.InputError, match=message):
        kt.BKT.from_params(pybkt_params(variant), **options)


def test_a_damaged_pybkt_table_is_refused():
    params = pybkt_params("plain")
    for table, message in [
        (params.drop(("add", "slips", "default")), "lacks some parameters of the skill 'add'"),
        (params.drop(("add", "prior", "default")), "lacks some parameters of the skill 'add'"),
        (params.assign(value=np.nan), "value must be a number"),
        (pd.concat([params, params]), "twice"),
        (params.rename({"slips": "slops"}), "slops"),
    ]:
        with pytest.raises(kt.InputError, match=message):
            kt.BKT.from_params(table)


def test_unsafe_parameters_from_pybkt_are_kept_and_flagged():
    params = pybkt_params("multigs")
    params.loc["halve", "guesses", "q2"] = 0.99
    with pytest.warns(ReadingNote, match="unsafe for 1 skill .'halve'"):
        model = kt.BKT.from_params(params, guess_slip_by="item")
    assert model.params()["doubtful"].isna().tolist() == [True, False]
    assert model.classes()["guess"].max() == 0.99


def test_an_item_with_a_guess_of_its_own():
    model = kt.BKT.from_params([R, {"skill": "a", "item": "q7", "guess": 0.5}])
    log = pl.DataFrame({"learner": ["ann", "bo"], "skill": "a", "item": ["q7", "q8"], "correct": 1})
    assert_allclose(model.mastery(log)["mastery"], [0.548387, 0.726829], atol=1e-6)
    tracker = kt.Tracker(model)
    tracker.observe("ann", "a", correct=True, item="q7")
    assert tracker.mastery("ann", "a") == pytest.approx(0.548387, abs=1e-6)
    assert model.items().select("item", "guess", "slip").rows() == [("q7", 0.5, 0.1)]


@pytest.mark.parametrize(
    "options",
    [
        {"guess_slip_by": "item", "learn_by_pair": "item", "prior_by": "first answer", "forgets": True},
        {"learn_by": "item", "prior_by": "cohort"},
        {"per_learner": True},
    ],
)
def test_a_models_own_tables_read_back(options, tmp_path):
    model = kt.BKT(**options).fit(LOG)
    pl.concat([model.params(), model.classes()], how="diagonal").write_csv(tmp_path / "all.csv")
    found = kt.BKT.from_params(tmp_path / "all.csv").predict(LOG)
    assert_allclose(found["p_correct"], model.predict(LOG)["p_correct"], atol=1e-12)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"skill": "b", "item": "q", "guess": 0.5}, "also has a row with no class"),
        ({"skill": "a", "item": "q", "guess": 0.95}, r"guess \+ slip"),
        ({"skill": "a", "class": "q", "guess": 0.5}, "under 'by'"),
        ({"skill": "a", "by": "correct", "class": "1", "guess": 0.5}, "predict itself"),
        (R | {"skill": "Average"}, "sums up"),
        (R, "has a row already"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(kt.InputError, match=message):
        kt.BKT.from_params([R, row])


def test_a_skill_may_be_called_mean():
    assert len(kt.BKT.from_params([R, R | {"skill": "Mean", "prior": 0.5}]).params()) == 2


def test_percentages_and_decimal_commas(tmp_path):
    (tmp_path / "r.csv").write_text("Skill;Prior;Learn;Guess;Slip\na;30%;0,2;20,0 %;.1\n")
    assert kt.BKT.from_params(tmp_path / "r.csv").params().row(0)[:5] == tuple(R.values())

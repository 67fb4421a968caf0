"""Classic BKT on small cases with known answers, and on odd logs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.errors import ReadingNote
from knowtrace.evaluation.metrics import score
from knowtrace.models import steps

NAMES = ["prior", "learn", "guess", "slip"]
R = {"skill": "*", "prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}
OUTCOMES = {"0": 0, "1": 1, "s": -1, "?": None}


def near(value):
    return pytest.approx(value, abs=5e-7)


def log_of(*sequences, skill="a"):
    """A learner for each sequence, such as "10s?": right, wrong, a study event and a question."""
    rows = [(f"L{n}", skill, OUTCOMES[mark]) for n, marks in enumerate(sequences) for mark in marks]
    return pl.DataFrame(rows, {"learner": pl.String, "skill": pl.String, "correct": pl.Int8}, orient="row")


@pytest.fixture
def known():
    return kt.BKT.from_params([R])


@pytest.mark.parametrize(
    ("answers", "mastery", "p_correct"),
    [
        ("?", 0.3, 0.41),
        ("1", 0.726829, 0.708780),
        ("0", 0.240678, 0.368475),
        ("10", 0.399665, 0.479765),
        ("??1???0", 0.399665, 0.479765),
        ("01", 0.670285, 0.669200),
        ("101", 0.799791, 0.759853),
        ("1100", 0.397793, 0.478455),
        pytest.param("1" * 30 + "0" * 60, 0.228571, 0.36, id="30 right, 60 wrong"),
        pytest.param("1" * 99_600 + "0" * 400, 0.228571, 0.36, id="99,600 right, 400 wrong"),
        pytest.param("0" * 100_000, 0.228571, 0.36, id="100,000 wrong"),
        ("s", 0.44, 0.508),
    ],
)
def test_exact_values(known, answers, mastery, p_correct):
    row = known.mastery(log_of(answers)).row(0, named=True)
    assert (row["learner"], row["answers"]) == ("L0", answers.count("0") + answers.count("1"))
    assert (row["mastery"], row["p_correct"]) == near((mastery, p_correct))
    predicted = known.predict(log_of(answers + "?"))
    assert (predicted["mastery_after"][-2], predicted["p_correct"][-1]) == near((mastery, p_correct))


def test_the_three_masteries_of_an_answer(known):
    row = known.predict(log_of("1")).select("mastery_before", "mastery_filtered", "mastery_after").row(0)
    assert row == near((0.3, 27 / 41, 0.726829))


def test_decoding(known):
    assert known.decode(log_of("0011011"))["state"].to_list() == [0, 0, 1, 1, 1, 1, 1]
    # Known at the first answer: 0.3 * 0.9 * 0.1, out of 0.41 * (1 - 0.70878).
    assert known.decode(log_of("10"))["mastery_smoothed"][0] == near(0.027 / 0.1194)
    decoded = known.decode(log_of("0" * 50_000 + "1" * 50_000))
    assert decoded["state"].to_list() == [0] * 50_000 + [1] * 50_000
    assert decoded["mastery_smoothed"].gather([0, 49_990, 50_010, -1]).to_list() == near([0, 0, 1, 1])


def test_mastered_needs_three_answers_and_a_right_one(known):
    log = log_of("111", "11", "s" * 60 + "11", "s" * 60 + "000", "110")
    assert known.mastery(log)["mastered"].to_list() == [True, False, False, False, False]
    assert known.mastery(log, threshold=0.9, min_answers=2)["mastered"].to_list() == [True] * 3 + [False] * 2


def test_continuing_from_a_history(known):
    assert known.predict(log_of("?"), history=log_of("10"))["p_correct"].to_list() == near([0.479765])
    assert known.predict(log_of("?"), history=log_of("1").clear())["p_correct"].to_list() == near([0.41])


def test_the_first_learner_of_one_file_is_not_the_first_of_another(known, tmp_path):
    for name in ("old.csv", "new.csv"):
        (tmp_path / name).write_text("3\n7,7,7\n1,0,1\n3\n7,8,7\n0,0,1\n")
    new = kt.read_log(tmp_path / "new.csv", format="three-line")
    with pytest.warns(ReadingNote, match="history is not used"):
        predicted = known.predict(new, history=kt.read_log(tmp_path / "old.csv", format="three-line"))
    assert_frame_equal(predicted, known.predict(new))
    assert known.predict(new.take(np.array([2])), history=new.take(np.arange(2)))["p_correct"][0] == near(
        0.479765
    )


@pytest.mark.parametrize("clock", ["time", "order"])
def test_rows_go_by_the_clock_and_come_back_in_input_order(known, clock):
    log = log_of("01").with_columns(pl.Series(clock, [2, 1]))
    assert known.mastery(log)["mastery"][0] == near(0.399665)
    assert known.predict(log)["p_correct"].to_list() == near([0.708780, 0.41])


def test_skill_names_are_only_labels(tmp_path):
    names = dict(zip("abcde", ["add (whole)", "C++", "interval [0,1)", "分数", "NA"], strict=True))
    plain = kt.simulate(skills=list(names))
    plain.with_columns(pl.col("skill").replace(names)).write_csv(tmp_path / "log.csv")
    kt.BKT().fit(tmp_path / "log.csv").save(tmp_path / "model.json")
    odd = kt.load(tmp_path / "model.json").predict(tmp_path / "log.csv")
    assert set(odd["skill"]) == set(names.values())
    assert_frame_equal(
        odd.select("p_correct", "fallback"),
        kt.BKT().fit(plain).predict(plain).select("p_correct", "fallback"),
    )


@pytest.mark.parametrize(
    ("sequences", "doubt"),
    [
        (["11111"] * 40, "uninformative"),
        (["00000"] * 40, "uninformative"),
        (["1" * 100_000], "uninformative"),
        (["0" * 100_000], "uninformative"),
        (["1100"] * 10, "reversed"),
        (["1" * 60_000 + "0" * 40_000], "thin: fewer than 5 learners"),
        (["1"] * 41 + ["0"] * 59, "learn is not identified"),
        (["0"], "thin: fewer than 30 answers"),
    ],
)
def test_poor_data_gives_safe_parameters_and_a_doubt(sequences, doubt):
    model = kt.BKT().fit(log_of(*sequences))
    row = model.params().row(0, named=True)
    assert all(0 < row[name] < 1 for name in NAMES)
    assert row["guess"] + row["slip"] < 1
    assert doubt in row["doubtful"]
    assert row["converged"]
    assert model.summary.doubtful == {"a": row["doubtful"]}
    assert model.mastery(log_of("0" * 10))["mastery"][0] < 0.95


def test_one_answer_each_gives_their_rate():
    model = kt.BKT().fit(log_of(*"1" * 41, *"0" * 59))
    assert model.predict(log_of("?"))["p_correct"][0] == pytest.approx(0.41, abs=0.01)


def test_one_long_sequence_is_fitted_and_scored():
    log = log_of("".join(np.random.default_rng(0).choice(["0", "1"], 100_000, p=[0.2, 0.8])))
    model = kt.BKT().fit(log)
    assert model.params()["slip"][0] == pytest.approx(0.2, abs=0.01)
    chances = model.predict(log)["p_correct"].to_numpy()
    assert model.summary.log_likelihood == pytest.approx(
        np.log(np.where(log["correct"], chances, 1 - chances)).sum()
    )


def test_an_answer_with_two_skills_does_not_predict_itself():
    flips = np.random.default_rng(0).choice(["0", "1"], (400, 20))
    train, test = (log_of(*half, skill="a~~b") for half in (flips[:200], flips[200:]))
    model = kt.BKT().fit(train)
    predicted = model.predict(test)
    assert predicted.height == model.summary.answers == 4000
    assert score(predicted["correct"].to_numpy(), predicted["p_correct"].to_numpy())["auc"] == pytest.approx(
        0.5, abs=0.03
    )


def test_several_skills_give_the_mean_logit_and_the_lowest_mastery(known):
    row = known.predict(log_of("?", skill="a~~b"), history=log_of("1")).row(0, named=True)
    odds = (0.708780 / 0.291220 * 0.41 / 0.59) ** 0.5
    assert (row["p_correct"], row["mastery_before"]) == near((odds / (1 + odds), 0.3))


def test_rows_that_are_no_evidence_are_counted_and_leave_the_fit_alone(monkeypatch):
    monkeypatch.setattr(steps, "_SMALLEST_SHARD", 10)
    monkeypatch.setattr(steps, "_LARGEST_SHARD", 50)  # So that some shards hold nothing else.
    log = kt.simulate(learners=10, skills=2).drop("state")
    extras = [
        log_of("?" * 200, skill="skill_1").with_columns(learner=pl.lit("asks")),
        log_of("10" * 100, skill=None).with_columns(learner=pl.lit("untagged")),
        log_of("sss", skill="only studied"),
        log_of("??", skill="only asked"),
    ]
    model = kt.BKT().fit(whole := pl.concat([log, *extras]))
    assert_frame_equal(model.params(), kt.BKT().fit(log).params())
    assert model.summary.left_out == {"no skill": 200, "no answer": 202}
    assert (model.summary.answers, model.summary.study_events) == (log.height, 3)
    predicted = model.predict(whole)
    assert predicted["fallback"].to_list() == [False] * (log.height + 200) + [True] * 205
    assert predicted["mastery_after"].is_null().equals(whole["skill"].is_null())
    assert model.decode(whole)["state"].is_null().equals(whole["skill"].is_null())
    assert model.mastery(whole).height == 10 * 2 + 3


@pytest.mark.parametrize("log", [log_of("??"), log_of("ss"), log_of("10", skill=None).vstack(log_of("s"))])
def test_a_log_with_no_answers_cannot_be_fitted(log):
    with pytest.raises(kt.InputError, match="nothing to fit"):
        kt.BKT().fit(log)


def test_pandas_in_gives_pandas_out_and_leaves_the_frame_alone():
    frame = pd.DataFrame(kt.simulate().to_dict(as_series=False)).set_axis(range(1800, 0, -1))
    before, model = frame.copy(), kt.BKT().fit(frame)
    assert all(isinstance(table, pd.DataFrame) for table in (model.params(), model.mastery(frame)))
    assert model.predict(frame).index.equals(frame.index)
    assert model.decode(frame).index.equals(frame.index)
    pd.testing.assert_frame_equal(frame, before)


def test_a_table_of_parameters_covers_other_skills():
    other = {**R, "skill": "a", "prior": 0.5}
    log = pl.concat([log_of("?"), log_of("?", skill="b")])
    predicted = kt.BKT.from_params([other, R]).predict(log)
    assert predicted["mastery_before"].to_list() == near([0.5, 0.3])
    averaged = kt.BKT.from_params([other, {**R, "skill": "c"}]).predict(log)
    assert averaged.select("mastery_before", "fallback").rows() == [(0.5, False), (near(0.4), True)]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: kt.BKT(sovler="em"), "'sovler'.*solver"),
        (lambda: kt.BKT(solver="EM "), "'EM '"),
        (lambda: kt.BKT(fixed={"guess": 1.7}), "guess.*1.7"),
        (lambda: kt.BKT(fixed={"gues": 0.2}), "'gues'"),
        (lambda: kt.BKT(fixed={"guess": 0.6, "slip": 0.4}), r"guess \+ slip"),
        (lambda: kt.BKT(fixed={"slip": 0.4}, bounds={"slip": (0, 0.3)}), "slip.*0.4"),
        (lambda: kt.BKT(bounds={"slip": (0.3, 0.1)}), "upper bound of slip"),
        (lambda: kt.BKT(bounds={"slip": 0.3}), "pair"),
        (lambda: kt.BKT(threads=0), "threads"),
        (lambda: kt.BKT().predict(log_of("1")), "not fitted"),
        (lambda: kt.BKT.from_params([R]).mastery(log_of("1"), threshold=95), "threshold"),
        (lambda: kt.BKT.from_params([{**R, "slip": "x"}]), "slip must be a number"),
        (lambda: kt.BKT.from_params([R, R]), "row 1 .*has a row already"),
    ],
)
def test_a_mistake_is_named(call, named):
    with pytest.raises(kt.InputError, match=named):
        call()

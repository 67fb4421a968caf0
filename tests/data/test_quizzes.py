"""A quiz's questions are the same items whether it is read alone or beside others."""

import numpy as np
import pytest

import knowtrace as kt


@pytest.fixture
def weeks(saved):
    def gradebook(seed):
        marks = np.random.default_rng(seed).random((30, 4)) < np.roll([0.9, 0.7, 0.4, 0.2], seed)
        lines = (f"pupil {n},{','.join(map(str, row))}\n" for n, row in enumerate(marks.astype(int)))
        return "Name,Q1,Q2,Q3,Q4\n" + "".join(lines)

    return [saved(gradebook(week), f"week{week}.csv") for week in (1, 2, 3)]


@pytest.mark.parametrize(
    "model",
    [kt.IRT(), kt.IRTBKT(), kt.IRTBKT(difficulty="laplace"), kt.BKT(guess_slip_by="item")],
    ids=lambda model: model.name,
)
def test_a_model_of_two_quizzes_knows_each_alone(weeks, model):
    together = model.fit(weeks[:2]).predict(weeks[:2])
    first, second = model.predict(weeks[0]), model.predict(weeks[1], history=weeks[0])
    assert [*first["p_correct"], *second["p_correct"]] == pytest.approx(together["p_correct"].to_list())
    assert not second["fallback"].any()
    assert model.predict(weeks[2])["fallback"].all()

    alone, both = kt.Tracker(model), kt.Tracker(model)
    both.fill(weeks[:2])
    for week in weeks[:2]:
        alone.fill(week, append=True)
    assert alone.mastery("pupil 3", "all") == pytest.approx(both.mastery("pupil 3", "all"))


def test_a_model_of_one_quiz_knows_it_under_any_name(weeks):
    assert not kt.IRT().fit(weeks[0]).predict(weeks[0].rename(weeks[0].with_name("7b.csv")))["fallback"].any()


def test_the_report_of_one_quiz_has_its_difficulties(weeks):
    items = kt.plot_items(kt.IRT().fit(weeks), weeks[1]).data
    assert (items.height, items["difficulty"].count()) == (4, 4)

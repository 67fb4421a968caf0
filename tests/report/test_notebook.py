from xml.etree import ElementTree

import polars as pl
import pytest

import knowtrace as kt

NAME = "</text><b>分数 &'"


@pytest.fixture(scope="module")
def log(demo_log):
    return demo_log.with_columns(pl.col("skill", "item").replace({"decimals": NAME, "15% of 80": NAME}))


@pytest.fixture(scope="module")
def model(log):
    return kt.BKT().fit(log)


@pytest.mark.parametrize(
    ("plot", "text"),
    [
        (lambda model, log: kt.plot_learner(model, log, "Learner 03"), NAME),
        (kt.plot_learning_curves, NAME),
        (kt.plot_items, NAME),
        (kt.plot_calibration, "Calibration on 28 held-out learners"),
        (lambda _, log: kt.plot_abilities(kt.IRT().fit(log), log), "28 learners"),
    ],
)
def test_a_chart_is_well_formed_svg_with_names_as_text(plot, text, model, log, tmp_path):
    plot(model, log).save(tmp_path / "figure.svg")
    assert text in [
        element.text for element in ElementTree.parse(tmp_path / "figure.svg").findall(".//{*}text")
    ]


def test_a_notebook_gets_the_very_marks_that_the_page_has(model, log):
    page = kt.report(log, model=model).html
    for figure in (
        kt.plot_learning_curves(model, log),
        kt.plot_items(model, log),
        kt.plot_calibration(model, log),
    ):
        drawings = [line for line in figure._repr_html_().splitlines() if line.startswith("<path")]
        assert drawings
        assert all(drawing in page for drawing in drawings)


def test_curves_are_the_means_of_predicts_rows(model, log):
    third = model.predict(log).filter(skill="percentages").group_by("learner").agg(pl.all().get(2))
    point = kt.plot_learning_curves(model, log, "percentages").data.filter(skill="percentages", attempt=3)
    assert point.select("observed", "predicted").row(0) == pytest.approx(
        (third["correct"].mean(), third["p_correct"].mean())
    )


def test_the_map_takes_some_learners_and_is_no_svg(model, log, tmp_path):
    figure = kt.plot_mastery(model, log, ["Learner 01", "Learner 02"])
    assert figure.markup.count("data-learner") == 2
    assert NAME not in figure.markup
    with pytest.raises(kt.InputError, match="html"):
        figure.save(tmp_path / "map.svg")


def test_mistakes_are_named(model, log):
    for plot, message in [
        (lambda: kt.plot_learner(model, log, "Lerner 01"), "Did you mean 'Learner 01'"),
        (lambda: kt.plot_learning_curves(model, log, ["ratio"]), "Did you mean 'ratios'"),
        (lambda: kt.plot_items(model, log.drop("item")), "no items"),
        (lambda: kt.plot_abilities(model, log), "no abilities"),
        (lambda: kt.plot_calibration(model, log.head(50)), "at least 5 learners"),
        (lambda: kt.plot_mastery(kt.BKT(), log), "not fitted"),
    ]:
        with pytest.raises(kt.InputError, match=message):
            plot()


def test_a_model_displays_its_fit(model):
    text = list(ElementTree.fromstring(model._repr_html_().replace("<br>", "<br/>")).itertext())
    assert NAME in text
    assert f"{model.params()['prior'][0]:.3f}" in text
    assert any("from 28 learners on 6 skills" in line for line in text)
    assert "Not fitted yet" in kt.BKT()._repr_html_()

"""The page as a reader meets it, in headless Chromium."""

import polars as pl
import pytest

import knowtrace as kt

expect = pytest.importorskip("playwright.sync_api").expect

NAMES = [
    "<script>alert(1)</script>",
    "</script><img src=x onerror=alert(2)>",
    "O'Neil \"x\" onmouseover='alert(3)' &amp;",
    "</title></svg><td><b>{} {{ 7 * 7 }} $0",
    "<!--<script>",
    "分数加法",
    "كسور",
    "Zoë",
]


def cells(page):
    """Each drawn cell of the map, by learner and skill: its class and text."""
    rows = page.evaluate("""() => {
        const table = document.querySelector("#map .scroll table");
        const heads = [...table.tHead.rows[0].cells].filter((head) => !head.hidden);
        return [...table.tBodies[0].rows].flatMap((row) => [...row.cells].map((cell, at) =>
            [row.querySelector("a").title, heads[at].title, cell.className, cell.textContent]));
    }""")
    return {(learner, skill): (status, text) for learner, skill, status, text in rows if skill}


def learners(page):
    return page.locator("#map .scroll tbody a").all_text_contents()


def assert_equals_mastery(shown, mastery):
    practised = {(row["learner"], row["skill"]): row for row in mastery.iter_rows(named=True)}
    assert any(text for _, text in shown.values())
    for pair, (status, text) in shown.items():
        if (row := practised.get(pair)) is None:
            assert (status, text) == ("", "")
        elif row["answers"] < 3:
            assert (status, text) == ("few", "?")
        else:
            assert float(text) == pytest.approx(100 * row["mastery"], abs=0.5)
            assert (status == "mastered") == row["mastered"]
            assert row["mastered"] or float(text) < 95 or row["right"] == 0


def test_the_map_shows_masterys_numbers_and_five_different_looks(visit, demo_report, demo_log):
    page, mastery = visit(demo_report), demo_report.model.mastery(demo_log)
    shown = cells(page)
    assert len(shown) == mastery["learner"].n_unique() * mastery["skill"].n_unique()
    assert_equals_mastery(shown, mastery)
    looks = {
        page.locator(f"#map tbody td{kind}").first.evaluate("(cell) => getComputedStyle(cell).background")
        for kind in (".help", ".working", ".mastered", ".few", ":empty")
    }
    assert len(looks) == 5
    needy = {learner for (learner, _), (status, _) in shown.items() if status == "help"}
    assert set(page.locator("#needy li a").all_text_contents()) == needy
    assert demo_report.findings[0].startswith(f"{len(needy)} of 28 learners need help")


def test_sorting(visit, demo_report, demo_log):
    page = visit(demo_report)
    at_first = learners(page)
    ratios = demo_report.model.mastery(demo_log).filter(pl.col("answers") >= 3, skill="ratios")
    known = dict(ratios.select("learner", "mastery").rows())
    expected = sorted(known.values())

    def masteries():
        return pytest.approx([known[name] for name in learners(page)[: len(known)]], abs=1e-5)

    heading = page.locator("#map th[title=ratios]")
    heading.click()
    assert masteries() == expected
    expect(heading).to_have_attribute("aria-sort", "ascending")
    heading.press("Enter")
    assert masteries() == expected[::-1]
    page.locator("#map th[data-sort=alphabetical]").click()
    assert learners(page) == sorted(at_first)
    page.click("#unsort")
    assert learners(page) == at_first


def test_searching(visit, demo_report, demo_log):
    page = visit(demo_report)
    page.fill("#find-learner", "LEARNER 2")
    page.fill("#find-skill", "deci")
    assert set(cells(page)) == {(f"Learner 2{n}", "decimals") for n in range(9)}
    assert_equals_mastery(cells(page), demo_report.model.mastery(demo_log))
    page.fill("#find-learner", "(nobody")
    expect(page.locator("#count")).to_have_text("Nothing matches.")


def test_opening_a_learner(visit, demo_report, demo_log):
    page = visit(demo_report)
    page.locator("#map tbody tr", has_text="Learner 07").locator("td").nth(2).click()
    expect(page.locator("#sheet h3")).to_have_text("Learner 07")
    expect(page.locator("#sheet h3")).to_be_in_viewport()
    marks = page.locator("#sheet .panel", has_text="decimals").locator("use:has(title)")
    predicted = demo_report.model.predict(demo_log).filter(learner="Learner 07", skill="decimals")
    assert marks.all_text_contents() == [
        f"{item}: {'right' if right else 'wrong'}. Mastery {mastery:.0%}"
        for item, right, mastery in predicted.select("item", "correct", "mastery_after").rows()
    ]
    heights = pl.Series(marks.evaluate_all("(marks) => marks.map((mark) => mark.y.baseVal.value)"))
    assert heights.to_list() == pytest.approx((100 - 90 * predicted["mastery_after"]).to_list(), abs=0.51)
    page.click("#next")
    expect(page.locator("#sheet h3")).to_have_text("Learner 08")
    page.select_option("#choice", label="Learner 28")
    expect(page.locator("#sheet h3")).to_have_text("Learner 28")
    expect(page.locator("#next")).to_be_disabled()


@pytest.mark.parametrize("model", ["bkt", "irt"])
def test_names_stay_text_everywhere(visit, demo_log, model):
    def renamed(column, names):
        return pl.col(column).replace(demo_log[column].unique().sort()[: len(names)], names)

    log = demo_log.with_columns(renamed("learner", NAMES), renamed("skill", NAMES[:6]))
    log = log.with_columns(pl.col("item").replace({"15% of 80": NAMES[3], "3 − 5": NAMES[1]}))
    report = kt.report(log, model=model, title=NAMES[0])
    page = visit(report)
    assert page.title() == NAMES[0]
    assert set(NAMES) < set(learners(page))
    assert_equals_mastery(cells(page), report.model.mastery(log))
    assert page.locator("#odd b").first.text_content() == NAMES[3]
    assert any(tip.startswith(NAMES[3]) for tip in page.locator("#questions svg title").all_text_contents())
    for name in NAMES:
        page.select_option("#choice", label=name)
        expect(page.locator("#sheet h3")).to_have_text(name)
    assert set(page.locator("#sheet h4").all_text_contents()) <= set(NAMES)
    assert NAMES[1] in page.text_content("#sheet")
    assert (page.locator("script").count(), page.locator("img, [onerror], [onmouseover]").count()) == (2, 0)
    for typed, found in ("zoe", "Zoë"), ("分数", "分数加法"):
        page.fill("#find-learner", typed)
        assert learners(page) == [found]


def test_a_phone_never_scrolls_sideways(visit, demo_log):
    long = demo_log.with_columns(pl.col("learner", "skill", "item") + "_and_a_very_long_tail" * 6)
    page = visit(kt.report(long, model="bkt"), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_upright_headings_are_not_cut_short(visit):
    page = visit(kt.report(kt.simulate(skills=[f"adding fractions {n}" for n in range(12)]), model="bkt"))
    for heading in page.locator("#map th.skill span").all():
        box, text = heading.bounding_box(), heading.locator("bdi").bounding_box()
        assert text["height"] > 80
        assert text["width"] <= box["width"] + 3


def test_without_scripts_a_class_is_still_all_there(visit, demo_report):
    page = visit(demo_report, ready="#sheet svg", java_script_enabled=False)
    assert len(learners(page)) == 28


def test_print_has_every_column_and_a_page_for_each_learner(visit):
    log = kt.simulate(learners=45, skills=20, answers=3)
    page = visit(kt.report(log, model="bkt"))
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#map td:not(.total):visible").count() == 45 * 20
    page.evaluate("dispatchEvent(new Event('afterprint')); window.print = () => {}")
    page.locator("#print-all").dispatch_event("click")
    expect(page.locator(".sheet:visible")).to_have_count(45)
    expect(page.locator("#map")).to_be_hidden()


def test_the_page_works_inside_a_notebooks_frame(visit, demo_report):
    output = kt.Figure(demo_report._repr_html_(), pl.DataFrame())
    frame = visit(output, ready="iframe").frame_locator("iframe")
    frame.locator("#find-learner").fill("07")
    frame.locator("#map tbody a").click()
    expect(frame.locator("#sheet h3")).to_have_text("Learner 07")


def test_a_moodle_quiz_is_shown_by_name_with_no_learning(visit, shared_data):
    path = shared_data / "exports" / "moodle_grades.csv"
    report = kt.report(path)
    page = visit(report)
    assert report.model.name == "irt"
    mastery = report.model.mastery(path).with_columns(skill=pl.lit("All questions"))
    assert_equals_mastery({at: cell for at, cell in cells(page).items() if at[1] == "All questions"}, mastery)
    page.fill("#find-learner", "joshua.el_025")
    answers = kt.read_log(path).frame.filter(learner="joshua.el_025@example.com")
    latest = {item: "✓" if right else "✗" for item, right in answers.select("item", "correct").rows()}
    assert [(item, text) for (_, item), (_, text) in cells(page).items()][1:] == list(latest.items())
    page.fill("#find-learner", "leeah.sno_016")
    assert learners(page) == ["Leeah Snow"]
    ability = mastery.filter(learner="leeah.sno_016@example.com")["ability"].item()
    assert float(page.locator("#map td.total").last.text_content()) == pytest.approx(ability, abs=0.051)
    assert page.locator("#skills, #sheet svg").count() == 0
    assert "A question with no mark\t611" in page.inner_text("#left-out")


def test_assist09_is_whole_under_15_mb_and_draws_only_what_is_asked_for(visit, shared_data):
    log = kt.read_log(shared_data / "logs" / "assist09")
    report = kt.report(log, model="bkt")
    assert len(report.html.encode()) < 15e6
    page, mastery = visit(report), report.model.mastery(log)
    expect(page.locator("#count")).to_have_text("Showing 40 of 3,114")
    page.click("#more")
    assert len(learners(page)) == 140
    page.locator("#map th.skill").first.click()
    assert_equals_mastery(cells(page), mastery.with_columns(skill="Skill " + pl.col("skill")))
    page.fill("#find-learner", "3113")
    assert len(cells(page)) == mastery.filter(learner="3113").height
    page.click("#map tbody a")
    expect(page.locator("#sheet h3")).to_have_text("Learner 3113")

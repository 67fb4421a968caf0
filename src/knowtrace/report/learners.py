"""Each learner's own sheet: a panel for each skill that they practised."""

import polars as pl

from knowtrace.data.log import Log
from knowtrace.report import charts
from knowtrace.report.markup import escaped, shown_mastery
from knowtrace.report.standing import STATUSES, STRENGTH, Standing, label

_LONGEST_QUESTION = 80
_FIRST_PANELS = 9


def with_questions(trajectories: pl.DataFrame, log: Log) -> pl.DataFrame:
    """Add the `question` that each answer was to, and its `day` if the log has dates."""
    items = log.labels("item")
    labels = items.names.to_frame("item").select(label("item").str.head(_LONGEST_QUESTION)).to_series()
    dated = log.has("time") and log.frame["time"].dtype in (pl.Date, pl.Datetime)
    rows = trajectories["row"]
    day = pl.lit(None, pl.String)
    if dated:
        days = log.frame["time"].gather(rows).dt.date()
        distinct = days.unique().drop_nulls()
        day = pl.lit(days.replace_strict(distinct, distinct.dt.strftime("%-d %b %Y"), default=None))
    question = pl.lit(items.spread(labels).gather(rows)).fill_null(pl.format("Answer {}", "attempt"))
    return trajectories.with_columns(question=question, day=day)


def captioned(standing: Standing, cells: pl.DataFrame) -> pl.DataFrame:
    """Rows of `standing.cells`, most in need first, with a skill's `label`, a `verdict` and the `figures`."""
    tally = pl.format("{} of {} right", "right", "answers")
    figures = pl.format("Mastery {}% · {}", shown_mastery(standing.threshold), tally)
    return (
        cells.join(standing.skills.select("skill", "label"), on="skill")
        .sort("status", STRENGTH.round(9), "skill")
        .with_columns(
            verdict=pl.col("status").replace_strict(STATUSES),
            figures=pl.when(pl.col("status") == "few").then(tally).otherwise(figures),
        )
    )


def sheets(standing: Standing, learners: pl.DataFrame, answers: pl.DataFrame, over_time: bool) -> list[str]:
    """The HTML for each of these rows of `standing.learners`. `answers` come from `with_questions`."""
    if over_time:
        bodies = charts.mastery_traces(answers, standing.threshold)
        description = pl.lit("Mastery after each answer")
        body = pl.format(f"{charts.svg_tag(charts.TRACE_HEIGHT)}{{}}</svg>", description, "drawing")
    else:
        bodies, body = _marked_papers(answers), pl.col("marks")
    panel = pl.format(
        "<figure class='panel'><figcaption><h4 dir='auto'>{}</h4><span class='tag {}'>{}</span>"
        "<small>{}</small></figcaption>{}</figure>",
        escaped("label"),
        "status",
        "verdict",
        "figures",
        body.fill_null(""),
    )
    panels = (
        captioned(standing, standing.cells.join(learners.select("learner"), on="learner"))
        .join(bodies, on=["learner", "skill"], how="left", maintain_order="left")
        .with_columns(panels=panel)
        .group_by("learner")
        .agg(
            first=pl.col("panels").head(_FIRST_PANELS).str.join(),
            rest=pl.col("panels").slice(_FIRST_PANELS).str.join(),
        )
    )
    known_by = pl.when(~pl.col("label").str.contains(pl.col("learner"), literal=True)).then(
        pl.format("<bdi>{}</bdi> · ", escaped("learner"))
    )
    counts = pl.format(
        ". Skills practised: {}, mastered: {}, needing help: {}.", "practised", "mastered", "help"
    )
    rest = pl.format(
        "<details class='short'><summary>All {} skills</summary><div class='tiles'>{}</div></details>",
        "practised",
        "rest",
    )
    sheet = pl.format(
        "<article class='sheet'><h3><bdi>{}</bdi></h3><p class='quiet'>{}{} of {} answers right{}</p>"
        "<div class='tiles'>{}</div>{}</article>",
        escaped("label"),
        known_by.fill_null(""),
        "right",
        "answers",
        counts if standing.skills.height > 1 else pl.lit("."),
        "first",
        pl.when(pl.col("rest") != "").then(rest).otherwise(pl.lit("")),
    )
    return learners.join(panels, on="learner", maintain_order="left").select(sheet).to_series().to_list()


def _marked_papers(answers: pl.DataFrame) -> pl.DataFrame:
    """The questions with a tick or a cross each, and no line to suggest that anything changed."""
    outcome = pl.when(pl.col("correct") == 1).then(pl.lit("right'>✓")).otherwise(pl.lit("wrong'>✗"))
    return (
        answers.with_columns(marks=pl.format("<li class='{} <bdi>{}</bdi>", outcome, escaped("question")))
        .group_by("learner", "skill")
        .agg(pl.col("marks").str.join())
        .with_columns(marks=pl.format("<ul class='marks'>{}</ul>", "marks"))
    )

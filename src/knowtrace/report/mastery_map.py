"""The table of learners by skills. Rows are strings, so that a page can hold many and draw few."""

from dataclasses import dataclass

import polars as pl
from markupsafe import Markup

from knowtrace.report.markup import escaped, rendered, shown_mastery, whole
from knowtrace.report.standing import STATUSES, Standing

MOST_SKILLS, MOST_QUESTIONS = 200, 60
_COLUMNS_THAT_FIT = 16
_SKILLS_BY_NAME = 24
"""A wider map is mostly empty, so its most practised skills come first."""


@dataclass(frozen=True, eq=False)
class MasteryMap:
    skills: pl.DataFrame
    """The rows of `Standing.skills` that have a column."""
    questions: list[str]
    """The columns after those."""
    rows: pl.DataFrame
    """For each learner: `html`, the `columns` that they have a cell in, and the `keys` that those sort by."""
    with_ability: bool

    @staticmethod
    def of(
        standing: Standing, learners: pl.DataFrame, over_time: bool, answers: pl.DataFrame | None = None
    ) -> "MasteryMap":
        """For these rows of `standing.learners`, which are numbered in the order given.

        A quiz on one skill would have one column, so its `answers` give it one for each question too.
        """
        skills = standing.skills.sort(-pl.col("practised"), "alphabetical").head(MOST_SKILLS)
        if skills.height <= _SKILLS_BY_NAME:
            skills = skills.sort("alphabetical")
        cells, questions = _skill_cells(standing, skills, learners), []
        if answers is not None and skills.height == 1 and not over_time:
            asked = (
                answers.unique(["learner", "question"], keep="first")
                .group_by("question")
                .agg(pl.median("attempt"))
                .sort("attempt", "question")
            )
            if asked.height <= MOST_QUESTIONS:
                questions = asked["question"].to_list()
                cells = pl.concat([cells, _question_cells(answers, questions)], how="vertical_relaxed")
        with_ability = not over_time and "ability" in learners.columns
        rows = _rows(learners, cells, skills.height + len(questions), with_ability)
        return MasteryMap(skills, questions, rows, with_ability)

    def table(self, most_rows: int) -> Markup:
        """The key and the table, with its first rows."""
        count = self.skills.height
        kind = "wide" if count > 9 else "several" if count > 2 else "narrow"
        if len(self.questions) > 14 or any(len(question) > 7 for question in self.questions):
            kind = "wide"
        if count + len(self.questions) > _COLUMNS_THAT_FIT:
            kind += " scrolling"
        rows = Markup("".join(self.rows["html"].head(most_rows)))
        return rendered("map.html", map=self, kind=kind, rows=rows, statuses=STATUSES)


def _skill_cells(standing: Standing, skills: pl.DataFrame, learners: pl.DataFrame) -> pl.DataFrame:
    status, shown = pl.col("status"), shown_mastery(standing.threshold)
    cell = pl.format(
        "<td class='{}' title='{}. Mastery {}%, {} of {} right'>{}",
        status,
        status.replace_strict(STATUSES),
        shown,
        "right",
        "answers",
        pl.when(status == "few").then(pl.lit("?")).otherwise(shown),
    )
    return (
        standing.cells.join(learners.select("learner"), on="learner")
        .join(skills.select("skill").with_row_index("column"), on="skill")
        .select(
            "learner", "column", cell=cell, keys=pl.when(status != "few").then(pl.col("mastery").round(5))
        )
    )


def _question_cells(answers: pl.DataFrame, questions: list[str]) -> pl.DataFrame:
    """Each learner's latest answer to each."""
    right = pl.last("correct") == 1
    cell = pl.format(
        "<td class='{}' title='{} of {} right'>{}",
        pl.when(right).then(pl.lit("right")).otherwise(pl.lit("wrong")),
        pl.sum("correct"),
        pl.len(),
        pl.when(right).then(pl.lit("✓")).otherwise(pl.lit("✗")),
    )
    column = pl.col("question").cast(pl.Enum(questions)).to_physical() + 1
    return answers.group_by("learner", column=column).agg(cell=cell, keys=right.cast(pl.Float64))


def _rows(learners: pl.DataFrame, cells: pl.DataFrame, width: int, with_ability: bool) -> pl.DataFrame:
    column = pl.col("column").cast(pl.Int64)
    gap = _empty(column - column.shift(fill_value=-1).over("learner") - 1)
    by_learner = (
        cells.sort("learner", "column")
        .with_columns(cell=gap + pl.col("cell"))
        .group_by("learner")
        .agg("keys", cells=pl.col("cell").str.join(), columns=column, last=column.max())
    )
    share = (pl.col("right") / pl.col("answers")).fill_nan(None)
    ability = pl.col("ability").fill_nan(None) if with_ability else pl.lit(None, pl.Float64)
    html = pl.format(
        "<tr><th scope='row'><a href='#learner' data-learner='{}' title='{}' dir='auto'>{}</a>"
        "<td class='total'>{}{}{}{}",
        pl.int_range(pl.len()),
        escaped("learner"),
        escaped("label"),
        pl.format("{}%", whole(share * 100)).fill_null(""),
        pl.format("<td class='total'>{}", _signed(ability).fill_null("")) if with_ability else pl.lit(""),
        pl.col("cells").fill_null(""),
        _empty(width - 1 - pl.col("last").fill_null(-1)),
    )
    return learners.join(by_learner, on="learner", how="left", maintain_order="left").select(
        "learner",
        "label",
        "alphabetical",
        pl.col("columns", "keys").fill_null([]),
        html=html,
        right=share.round(4),
        ability=ability.round(4),
    )


def _signed(number: pl.Expr) -> pl.Expr:
    """To one decimal, such as +0.4 or −1.0."""
    rounded = number.round(1)
    sign = pl.when(rounded > 0).then(pl.lit("+")).when(rounded < 0).then(pl.lit("−")).otherwise(pl.lit(""))
    return sign + rounded.abs().cast(pl.String)


def _empty(count: pl.Expr) -> pl.Expr:
    return pl.lit("<td>" * MOST_SKILLS).str.head(4 * count)

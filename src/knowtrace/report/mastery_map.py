"""The table of learners by skills. Rows are strings, so that a page can hold many and draw few."""

from dataclasses import dataclass

import polars as pl
from markupsafe import Markup

from knowtrace.report.markup import escaped, rendered, shown_mastery, whole
from knowtrace.report.standing import STATUSES, Standing

MOST_SKILLS = 200
_SKILLS_BY_NAME = 24
"""A wider map is mostly empty, so its most practised skills come first."""


@dataclass(frozen=True, eq=False)
class MasteryMap:
    standing: Standing
    skills: pl.DataFrame
    rows: pl.DataFrame
    """For each learner: `html`, and the `columns` that they practised with the `keys` that those sort by."""
    with_ability: bool

    @staticmethod
    def of(standing: Standing, learners: pl.DataFrame, with_ability: bool) -> "MasteryMap":
        """For these rows of `standing.learners`, which are numbered in the order given."""
        skills = standing.skills.sort(-pl.col("practised"), "alphabetical").head(MOST_SKILLS)
        skills = (skills.sort("alphabetical") if skills.height <= _SKILLS_BY_NAME else skills).with_row_index(
            "column"
        )
        column, status = pl.col("column").cast(pl.Int64), pl.col("status")
        shown = shown_mastery(standing.threshold)
        cell = pl.format(
            "{}<td class='{}' title='{}. Mastery {}%, {} of {} right'>{}",
            _empty(column - column.shift(fill_value=-1).over("learner") - 1),
            status,
            status.replace_strict(STATUSES),
            shown,
            "right",
            "answers",
            pl.when(status == "few").then(pl.lit("?")).otherwise(shown),
        )
        cells = (
            standing.cells.join(learners.select("learner"), on="learner")
            .join(skills.select("skill", "column"), on="skill")
            .sort("learner", "column")
            .with_columns(cell=cell, keys=pl.when(status != "few").then(pl.col("mastery").round(4)))
            .group_by("learner")
            .agg("keys", cells=pl.col("cell").str.join(), columns=column, last=column.max())
        )
        share = pl.col("right") / pl.col("answers")
        ability = pl.col("ability").fill_nan(None) if with_ability else pl.lit(None, pl.Float64)
        html = pl.format(
            "<tr><th scope='row'><a href='#learner' data-learner='{}' title='{}' dir='auto'>{}</a>"
            "<td class='total'>{}{}{}{}",
            pl.int_range(pl.len()),
            escaped("learner"),
            escaped("label"),
            pl.format("{}%", whole(share * 100)).fill_null("").replace("%", ""),
            pl.format("<td class='total'>{}", signed(ability).fill_null("")) if with_ability else pl.lit(""),
            pl.col("cells").fill_null(""),
            _empty(skills.height - 1 - pl.col("last").fill_null(-1)),
        )
        rows = (
            learners.join(cells, on="learner", how="left", maintain_order="left")
            .with_columns(pl.col("right").cast(pl.Float64), answers=pl.col("answers").replace(0, None))
            .select(
                "learner",
                "label",
                "alphabetical",
                pl.col("columns", "keys").fill_null([]),
                html=html,
                right=share.round(4),
                ability=ability.round(4),
            )
        )
        return MasteryMap(standing, skills, rows, with_ability)

    def table(self, most_rows: int) -> Markup:
        """The key and the table, with its first rows."""
        return rendered(
            "map.html",
            map=self,
            skills=self.skills.to_dicts(),
            rows=Markup("".join(self.rows["html"].head(most_rows))),
            statuses=STATUSES,
        )


def signed(number: pl.Expr) -> pl.Expr:
    """To one decimal, such as +0.4 or −1.0."""
    rounded = number.round(1)
    sign = pl.when(rounded > 0).then(pl.lit("+")).when(rounded < 0).then(pl.lit("−")).otherwise(pl.lit(""))
    return sign + rounded.abs().cast(pl.String)


def _empty(count: pl.Expr) -> pl.Expr:
    return pl.lit("<td>" * MOST_SKILLS).str.head(4 * count)

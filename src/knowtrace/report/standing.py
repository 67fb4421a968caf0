"""Where each learner stands on each skill, in the few words that a teacher acts on."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from knowtrace.data.log import Log
from knowtrace.data.skills_map import ONE_SKILL
from knowtrace.data.tables import as_polars
from knowtrace.models.base import Model

STATUSES = {
    "help": "Needs help",
    "working": "Not mastered yet",
    "mastered": "Mastered",
    "few": "Too few answers to tell",
}
HELP_MASTERY = 0.4
"""A learner needs help below this, if their answers so far, or the next, are more wrong than right."""
STRENGTH = pl.col("mastery") + pl.col("p_correct")
"""What to rank by. Mastery alone is near 0 for everyone who is far from it."""


@dataclass(frozen=True, eq=False)
class Standing:
    """`learners` and `skills` have a `label`, and a count for each of `STATUSES`."""

    cells: pl.DataFrame
    """`Model.mastery`'s rows, each with its `status`."""
    learners: pl.DataFrame
    """Those who need most help come first. `alphabetical` is each one's place by name."""
    skills: pl.DataFrame
    """The hardest come first."""
    threshold: float
    min_answers: int

    @staticmethod
    def of(
        model: Model, log: Log, threshold: float, min_answers: int, names: Mapping[str, str]
    ) -> "Standing":
        """`names` has what to call learners, other than by their ids."""
        cells = as_polars(model.mastery(log, threshold=threshold, min_answers=min_answers))
        record = pl.col("right") / pl.col("answers")
        struggling = (record < 0.5) | ((pl.col("p_correct") < 0.5) & (record < 1))
        status = (
            pl.when("mastered").then(pl.lit("mastered"))
            .when(pl.col("answers") < max(min_answers, 1)).then(pl.lit("few"))
            .when(pl.col("mastery") < HELP_MASTERY, struggling).then(pl.lit("help"))
            .otherwise(pl.lit("working"))
        )  # fmt: skip
        cells = cells.with_columns(status=status.cast(pl.Enum(list(STATUSES))))
        learner = pl.col("learner").replace_strict(names, default=label("learner"), return_dtype=pl.String)
        # By the count alone, whoever practised the most skills would seem most in need.
        need = pl.col("help") ** 2 / (pl.col("judged") + 1)
        learners = _tally(cells, "learner", learner).sort(
            -need, pl.col("judged") == 0, "strength", "alphabetical"
        )
        # A skill that two learners tried, and both found hard, is not the class's hardest.
        share = pl.col("help") / (pl.col("practised") + 2 + learners.height // 500)
        skills = _tally(cells, "skill", label("skill")).sort(
            -share, pl.col("judged") == 0, "strength", "alphabetical"
        )
        return Standing(cells, learners, skills, threshold, min_answers)


def label(kind: str) -> pl.Expr:
    """An id as it reads in a sentence, where a bare number would pass for a count."""
    ids = pl.col(kind)
    noun = {"item": "Question"}.get(kind, kind.capitalize())
    shown = pl.when(ids.str.contains(r"^\d+$")).then(f"{noun} " + ids).otherwise(ids)
    if kind == "skill":
        return pl.when((ids == ONE_SKILL).all()).then(pl.lit("All questions")).otherwise(shown)
    return shown


def _tally(cells: pl.DataFrame, by: str, labels: pl.Expr) -> pl.DataFrame:
    counts = {status: (pl.col("status") == status).sum().cast(pl.Int64) for status in STATUSES}
    means = [STRENGTH.mean().round(9).alias("strength")]  # Ties must not turn on the order of a sum.
    if "ability" in cells.columns:
        means.append((pl.col("ability") * pl.col("answers")).sum() / pl.sum("answers"))
    # Numbers in a name go by value: 2 before 10.
    padded = pl.col("label").str.to_lowercase().str.normalize("NFKD").str.replace_all(r"\d+", "0" * 12 + "$0")
    return (
        cells.group_by(by)
        .agg(pl.sum("answers", "right"), *means, practised=pl.len().cast(pl.Int64), **counts)
        .with_columns(label=labels, judged=pl.col("practised") - pl.col("few"))
        .sort(padded.str.replace_all(r"0*(\d{12})", "$1"), by)
        .with_row_index("alphabetical")
    )

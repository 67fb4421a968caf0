"""How each item behaves, judged from the answers alone, so that a model's assumptions hide nothing."""

import numpy as np
import polars as pl

from knowtrace.data.log import Log
from knowtrace.data.tables import as_polars
from knowtrace.evaluation.splits import in_order
from knowtrace.models.base import Model
from knowtrace.report.standing import label

FEWEST_LEARNERS = 10
"""With fewer, an item is not judged."""
ODDITIES = {
    "key": "Likely wrong answer key",
    "hard": "Hardly anyone is right",
    "flat": "Unrelated to the rest",
}

_NEIGHBOURS = (-3, -2, -1, 1, 2, 3)


def item_behaviour(model: Model, log: Log) -> pl.DataFrame:
    """A row per item, hardest first.

    `separation` is the correlation of its answers with its learners' strength elsewhere, `stronger` and
    `weaker` are the share right in each half of them, and `oddity` is one of `ODDITIES`, or null.
    """
    log = model.parameters.matched(log)
    answers = _tries(log)
    items = _separations(answers, [])
    if suspects := items.filter(pl.col("separation") * pl.col("learners").sqrt() < -1)["item"].to_list():
        items = _separations(answers, suspects)  # They blur everyone's strength.
    items = _judged(items)
    fitted = as_polars(model.items()).select("item", "difficulty").unique("item", keep="first")
    skills = log.labels("skill").names.str.replace_all("~~", ", ", literal=True)
    items = items.with_columns(
        item=log.labels("item").names.gather(items["item"]), skill=skills.gather(items["skill"])
    )
    return (
        items.join(fitted, on="item", how="left")
        .with_columns(label=label("item"))
        .sort(-pl.col("difficulty"), "right", "item", nulls_last=True)
    )


def odd_items(items: pl.DataFrame) -> pl.DataFrame:
    """Those that have an `oddity`, the surest first."""
    evidence = (pl.col("separation") * pl.col("learners").sqrt()).round(9)
    return items.drop_nulls("oddity").sort("oddity", evidence, "item", nulls_last=True)


def _tries(log: Log) -> pl.DataFrame:
    """The answers in order, without retries: a learner who tries until right says nothing new."""
    rows = in_order(log)["row"].to_numpy()
    rows = rows[log.answered[rows]]
    codes = {name: log.labels(name).codes[rows] for name in ("learner", "skill", "item")}
    return (
        pl.DataFrame({**codes, "correct": log.outcomes[rows].astype(np.float64)})
        .filter(pl.col("item") >= 0)
        .sort("learner", "skill", maintain_order=True)
        .with_columns(run=pl.struct("learner", "skill").rle_id())
        .filter(pl.col("run").ne_missing(pl.col("run").shift()) | (pl.col("item").diff() != 0))
        .with_columns(pair=pl.col("learner").cast(pl.Int64) * 2**31 + pl.col("item"))
    )


def _separations(answers: pl.DataFrame, suspects: list[int]) -> pl.DataFrame:
    correct, surprise, counts = pl.col("correct"), pl.col("surprise"), pl.col("counts")
    usual = (correct.sum().over("item") + 4 * correct.mean().over("skill")) / (pl.len().over("item") + 4)

    def elsewhere(group: str) -> pl.Expr:
        others = counts.sum().over(group) - pl.col("own_counts")
        return (surprise.sum().over(group) - pl.col("own_surprise")).truediv(others.clip(0) + 4)

    def nearby(shift: int) -> pl.Expr:
        same_run, other_item = pl.col("run").diff(shift) == 0, pl.col("item").diff(shift) != 0
        return pl.when(same_run, other_item).then(surprise.shift(shift))

    # Learners change as they practise, so the answers around this one count as well as their record.
    strength = elsewhere("learner") + elsewhere("run") + pl.sum_horizontal(map(nearby, _NEIGHBOURS)) / 6
    stronger = pl.col("strength") > pl.median("strength")
    return (
        answers.lazy()
        .with_columns(pl.col("run").cast(pl.Int64), counts=(~pl.col("item").is_in(suspects)).cast(pl.Int32))
        .with_columns(surprise=(correct - usual) * counts)
        .with_columns(own_surprise=surprise.sum().over("pair"), own_counts=counts.sum().over("pair"))
        .with_columns(strength=strength.round(9))
        .group_by("item")
        .agg(
            pl.first("skill"),
            answers=pl.len(),
            learners=pl.n_unique("learner"),
            right=correct.mean(),
            separation=pl.corr("correct", "strength").fill_nan(None),
            stronger=correct.filter(stronger).mean(),
            weaker=correct.filter(~stronger).mean(),
        )
        .with_columns(separation=pl.when(pl.col("learners") >= FEWEST_LEARNERS).then("separation"))
        .collect()
    )


def _judged(items: pl.DataFrame) -> pl.DataFrame:
    """A wrong key mirrors both an item's separation and its share right. Weigh that against chance."""
    learners, right, separation = pl.col("learners"), pl.col("right"), pl.col("separation")
    size = (learners * pl.col("answers").cast(pl.Float64)).sqrt()  # A learner's second go counts for less.
    typical = separation.median().clip(0.05, 0.5)
    variance = 1 / size + 0.07**2
    logit = ((right * size + 1) / ((1 - right) * size + 1)).log()
    judged = logit.filter(separation.is_not_null())
    # About one key in a quiz is suspect beforehand. A large bank would raise false alarms at that rate.
    prior = (1 / judged.count()).clip(0.002, 0.05)
    log_odds = (
        prior.log()
        - 2 * separation * typical / variance
        - 2 * logit * judged.median().clip(0, None) / judged.var().clip(1.0, None)
    )
    standard_errors = separation * size.sqrt()
    reversed_ = (pl.col("stronger") < pl.col("weaker")) & (
        ((log_odds > 0) & (standard_errors < -1.2) & (pl.col("stronger") < 0.65)) | (standard_errors < -3.5)
    )
    hard = (learners >= FEWEST_LEARNERS) & (right + 1 / size.sqrt() < 0.3) & (right < 0.1)
    flat = (separation < 0.03) & ((typical - separation) * size.sqrt() > 3.5)
    oddity = (
        pl.when(reversed_).then(pl.lit("key"))
        .when(hard).then(pl.lit("hard"))
        .when(flat).then(pl.lit("flat"))
    )  # fmt: skip
    return items.with_columns(oddity=oddity.cast(pl.Enum(list(ODDITIES))))

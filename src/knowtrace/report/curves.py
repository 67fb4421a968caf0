"""Learning curves: how a skill's first answers went, its second, and so on."""

import polars as pl

MOST_ATTEMPTS = 25
_FEWEST_LEARNERS, _SMALLEST_SHARE = 3, 0.1


def learning_curves(trajectories: pl.DataFrame) -> pl.DataFrame:
    """`observed` and `predicted` by `skill` and `attempt`, until too few `learners` are left to show much."""
    learners = pl.col("learners")
    started = learners.max().over("skill")
    return (
        trajectories.filter(pl.col("attempt") <= MOST_ATTEMPTS)
        .group_by("skill", "attempt")
        .agg(learners=pl.len(), observed=pl.mean("correct"), predicted=pl.mean("p_correct"))
        .filter(
            learners >= pl.min_horizontal(started, _FEWEST_LEARNERS), learners >= _SMALLEST_SHARE * started
        )
        .sort("skill", "attempt")
    )

"""Simulated logs of any size, in shapes that strain different parts of the code."""

import numpy as np
import polars as pl

import knowtrace as kt

_ANSWERS_PER_LEARNER = 400


def usual(rows):
    """200 skills of 20 items each. A learner practises 20 of them, some far more than others."""
    learners = max(rows // _ANSWERS_PER_LEARNER, 1)
    return kt.simulate(learners=learners, skills=200, skills_per_learner=20, answers=20, skew=1, items=20)


def one_skill(rows):
    return kt.simulate(learners=max(rows // 20, 1), skills=1, answers=20, skew=1, items=200)


def tiny_skills(rows):
    """A skill for every 20 answers, up to 50,000."""
    skills = min(max(rows // 20, 10), 50_000)
    return kt.simulate(learners=max(rows // 40, 1), skills=skills, skills_per_learner=10, answers=4, items=2)


def many_items(rows):
    """As many items to draw from as answers, up to a million."""
    log = usual(rows)
    drawn = np.random.default_rng(0).integers(min(rows, 1_000_000) // 200 + 1, size=len(log))
    return log.with_columns(item=pl.format("{}_{}", "skill", pl.Series(drawn)))


def one_learner(rows):
    """A million answers are more than a lifetime's, so a larger log has several such learners."""
    learners = max(rows // 1_000_000, 1)
    return kt.simulate(learners=learners, skills=10, answers=rows / learners / 10, items=20)


def long_ids(rows):
    padding = "https://example.org/a-district/a-school/a-course/2025/"
    return usual(rows).with_columns(
        (padding + pl.col(name)).alias(name) for name in ("learner", "skill", "item")
    )


def time_order(rows):
    """Everyone practises at once, and the rows are in the order that a server would log them."""
    log = usual(rows)
    pauses = pl.Series(np.random.default_rng(0).lognormal(4, 2, len(log)).round())
    log = log.with_columns(time=pauses).with_columns(pl.col("time").cum_sum().over("learner") + 1.7e9)
    return log.sort("time", maintain_order=True).cast({"time": pl.Int64})


SHAPES = {
    shape.__name__: shape
    for shape in (usual, one_skill, tiny_skills, many_items, one_learner, long_ids, time_order)
}

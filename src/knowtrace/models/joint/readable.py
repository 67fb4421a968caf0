"""The joint model's skill and item tables.

Many terms share out an item's difficulty among them, and no one weight is it. So an item is described by what
all its terms add up to, on average, when learners first try it.
"""

import numpy as np
import polars as pl

from knowtrace.kernels import forest, joint, joint_gradient
from knowtrace.kernels.jit import Floats
from knowtrace.kernels.joint_gradient import Design
from knowtrace.kernels.terms import CONTEXT, GUESS, ITEM, SLOPE, START
from knowtrace.models.doubts import doubts
from knowtrace.models.joint.layout import Layout
from knowtrace.models.pieces import Pieces
from knowtrace.outcomes import STUDY

# About how far learners differ on a skill, in logits.
_LEARNER_SPREAD = 1.5
# A skill with harder items looks much like one whose learners start lower, however many of them there are.
_SKILL_BLUR = 0.1
_SLICE = 1 << 16
_AVERAGED = {"own": ITEM, "context": CONTEXT, "slope": SLOPE, "guess": GUESS}


def describe(
    designs: Pieces[Design],
    layout: Layout,
    weights: Floats,
    curvature: Floats,
    tallies: Floats,
    converged: bool,
    mastery_rate: float,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each skill and then one for unknown skills, and a row for each item."""
    pairs = designs.reduce(_pairs_of, _merged, layout, weights)
    skills = _skills(pairs, layout, weights, tallies, converged, mastery_rate)
    return skills, _items(pairs, layout, curvature, tallies[:, forest.SEQUENCES])


def _pairs_of(design: Design, layout: Layout, weights: Floats) -> pl.DataFrame:
    """Sums for each skill and item, with -1 for no item."""
    keys, parts = layout.schema.keys, []
    skills = np.repeat(design.skills, np.diff(design.offsets))
    for first in range(0, max(len(skills), 1), _SLICE):
        own = slice(first, first + _SLICE)
        answers = design.outcomes[own] != STUDY
        cells = np.empty((len(answers), len(design.indexes)), np.int32)
        joint_gradient.unpack(design, first, cells)
        channels = layout.channels(weights, cells, design.values[own])
        # An item may have its first try under another skill, so further tries count too, but barely.
        weight = answers * np.where(design.first_tries[own], 1.0, 1e-6)
        columns = {
            "skill": skills[own],
            "item": (cells[:, keys.index(("item",))] if ("item",) in keys else np.zeros_like(skills[own]))
            - 1,
            "answers": answers.astype(np.int64),
            "weight": weight,
            **{name: weight * channels[:, channel] for name, channel in _AVERAGED.items()},
        }
        parts.append(_added_up(pl.DataFrame(columns).filter(answers), "skill", "item"))
    return _merged(parts)


def _merged(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return _added_up(pl.concat(parts), "skill", "item")


def _added_up(table: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Sorted sums. numpy adds in one order always, which polars does not promise."""
    packed = np.zeros(table.height, np.int64)
    for key in keys:
        packed = packed << 31 | table[key].to_numpy() + 1
    _, firsts, places = np.unique(packed, return_index=True, return_inverse=True)
    sums = {column.name: np.bincount(places, column.to_numpy()) for column in table.drop(*keys)}
    return table.select(*keys)[firsts].with_columns(**sums)


def _curves(sums: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Sums as `difficulty`, `discrimination` and `guessing`, and the `context` in that difficulty."""
    channels, curves = np.zeros((sums.height, START)), np.empty((sums.height, 2))
    for name, channel in _AVERAGED.items():
        channels[:, channel] = sums[name] / sums["weight"]
    joint.curves(layout.terms, channels, curves)
    difficulty = -(channels[:, ITEM] + channels[:, CONTEXT])
    return sums.with_columns(
        difficulty=difficulty,
        discrimination=curves[:, 0],
        guessing=curves[:, 1],
        context=channels[:, CONTEXT],
    )


def _items(pairs: pl.DataFrame, layout: Layout, curvature: Floats, learners: Floats) -> pl.DataFrame:
    pairs = pairs.filter(pl.col("item") >= 0)
    usual_skills = pairs.sort("item", "answers", "skill").unique("item", keep="last", maintain_order=True)[
        "skill"
    ]
    items = _curves(_added_up(pairs.drop("skill"), "item"), layout)
    errors = np.empty(0)
    if items.height:
        precision = next(term.precision for term in layout.schema.terms if term.name == "item")
        first_tries = (items["weight"] / items["answers"]).to_numpy()
        own = 1 / (curvature[layout.blocks["item"]] * first_tries + precision)
        # Easier items and abler learners look alike, so items share the error of their learners' mean.
        shared = _LEARNER_SPREAD**2 / learners + _SKILL_BLUR**2 * (len(learners) > 1)
        errors = np.sqrt(own + shared[usual_skills.to_numpy()])
    return items.select(
        usual_skills,
        "difficulty",
        pl.Series("difficulty_se", errors),
        "discrimination",
        "guessing",
        "context",
    )


def _skills(
    pairs: pl.DataFrame,
    layout: Layout,
    weights: Floats,
    tallies: Floats,
    converged: bool,
    mastery_rate: float,
) -> pl.DataFrame:
    levels, ladders = layout.schema.levels, layout.ladders(weights)
    thetas, middle = np.arange(levels) - (levels - 1) / 2, (levels - 1) / 2
    items = _curves(pairs, layout).sort("skill", "difficulty", "item")
    halfway = pl.col("answers").cum_sum().over("skill") * 2 >= pl.col("answers").sum().over("skill")
    medians = items.filter(halfway).unique("skill", keep="first", maintain_order=True)
    medians = pl.concat([medians, medians.sort("difficulty", "skill")[medians.height // 2]])
    difficulty, slope, guess = (
        medians[name].to_numpy() for name in ("difficulty", "discrimination", "guessing")
    )
    needed = np.maximum((mastery_rate - guess) / (1 - guess), 0.5)  # Guessing alone is never mastery.
    bar = middle + (np.log(needed / (1 - needed)) + difficulty) / slope
    right = guess[:, None] + (1 - guess[:, None]) / (
        1 + np.exp(difficulty[:, None] - slope[:, None] * thetas)
    )
    of_the_fit = {
        "hard: even the top level does not master its median item": bar[:-1] > levels - 1,
        "the solver did not converge": np.full(len(tallies), not converged),
    }
    return pl.DataFrame(
        {
            "difficulty": difficulty,
            "p_first": (ladders.starts * right).sum(axis=1),
            "start_level": (ladders.starts * np.arange(levels)).sum(axis=1),
            "mastery_level": bar,
            "learn": (ladders.starts[:, :-1] * ladders.moves.diagonal(1, 1, 2)).sum(axis=1),
            "forget": (ladders.starts[:, 1:] * ladders.moves.diagonal(-1, 1, 2)).sum(axis=1),
            "answers": np.append(tallies[:, forest.ANSWERS], 0).astype(np.int64),
            "learners": np.append(tallies[:, forest.SEQUENCES], 0).astype(np.int64),
            "doubtful": doubts(tallies, of_the_fit).extend_constant(None, 1),
        }
    )

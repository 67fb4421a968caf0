"""Logs drawn from a model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from knowtrace.data.cells import trimmed
from knowtrace.data.forks import refuse_broken_fork
from knowtrace.data.frames import text_column
from knowtrace.data.labels import SKILL_JOINER
from knowtrace.data.log import Log
from knowtrace.errors import InputError
from knowtrace.kernels import hindsight
from knowtrace.kernels.jit import Codes, Outcomes
from knowtrace.models.base import Model
from knowtrace.models.bkt import BKT
from knowtrace.models.checks import check_number, check_whole
from knowtrace.models.fitted import Planner
from knowtrace.models.steps import Shard, shards_of
from knowtrace.models.workers import Workers

MOST_ROWS = 200_000_000
_MOST_IDS = 20_000_000
_DEFAULT_SKILLS = 5
_RANGES = {"prior": (0.1, 0.5), "learn": (0.05, 0.3), "guess": (0.1, 0.3), "slip": (0.05, 0.15)}


def simulate(
    model: Model | None = None,
    *,
    learners: int = 30,
    skills: int | Sequence[str] | None = None,
    answers: float = 12,
    skew: float = 0.0,
    skills_per_learner: int | None = None,
    items: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Draw a log, with the true `state` beside each answer.

    Args:
        model: Where answers come from; by default, BKT with plausible parameters drawn for each skill.
        learners: How many learners.
        skills: Their names, or how many; by default the model's, or five.
        answers: The mean number of answers by a learner on a skill.
        skew: The standard deviation of that number's logarithm. With 0 it is always the same.
        skills_per_learner: How many of the skills each learner practises; by default all.
        items: How many items each skill has; by default the model's own, if it has any.
        seed: The same seed gives the same log.
    """
    refuse_broken_fork()
    check_whole("learners", learners, 1, _MOST_IDS)
    check_number("answers", answers, 1, MOST_ROWS)
    check_number("skew", skew, 0, 3)
    check_whole("seed", seed, 0, 2**63)
    names = _skill_names(model, skills)
    practised = len(names) if skills_per_learner is None else skills_per_learner
    check_whole("skills_per_learner", practised, 1, len(names))
    if learners * practised * answers > MOST_ROWS:
        raise InputError(f"That would be over {MOST_ROWS:,} answers, the most that one call simulates.")
    random = np.random.default_rng(seed)
    if model is None:
        model = BKT.from_params(
            {"skill": names, **{name: random.uniform(*span, len(names)) for name, span in _RANGES.items()}}
        )

    pairs = (
        [np.sort(random.choice(len(names), practised, replace=False)) for _ in range(learners)]
        if practised < len(names)
        else [np.tile(np.arange(practised), learners)]
    )
    lengths = np.maximum(
        np.rint(answers * random.lognormal(-(skew**2) / 2, skew, learners * practised)), 1
    ).astype(np.int64)
    skill_of = np.repeat(np.concatenate(pairs).astype(np.uint32), lengths)
    learner_of = np.repeat(np.arange(learners, dtype=np.uint32), lengths.reshape(learners, -1).sum(axis=1))
    frame = pl.DataFrame(
        {
            "learner": _enumerated(_numbered("learner", learners), learner_of),
            "skill": _enumerated(names, skill_of),
        }
    )
    if (item := _draw_items(model, names, items, skill_of, random)) is not None:
        frame = frame.with_columns(item=item)
    outcomes, states = _draw_answers(model, frame, seed)
    return frame.cast(pl.String).with_columns(correct=outcomes, state=states.astype(np.int8))


def _numbered(prefix: str, count: int) -> pl.Series:
    return f"{prefix}_" + pl.int_range(1, count + 1, eager=True).cast(pl.String).str.zfill(len(str(count)))


def _enumerated(names: pl.Series, codes: np.ndarray) -> pl.Series:
    return names.cast(pl.Enum(names.unique(maintain_order=True))).gather(codes)


def _skill_names(model: Model | None, skills: int | Sequence[str] | None) -> pl.Series:
    own = pl.Series(dtype=pl.String) if model is None else model.parameters.skill_table()["skill"]
    if skills is None:
        return own if len(own) else _numbered("skill", _DEFAULT_SKILLS)
    if isinstance(skills, int | float | np.integer):
        check_whole("skills", skills, 1, len(own) or _MOST_IDS)
        return own.head(skills) if len(own) else _numbered("skill", skills)
    names = trimmed(text_column([skills] if isinstance(skills, str) else list(skills)))
    joined = names.str.contains(SKILL_JOINER, literal=True)
    if names.is_empty() or names.has_nulls() or names.is_duplicated().any() or joined.any():
        raise InputError(f"skills must be a number, or a list of different names without {SKILL_JOINER}.")
    return names


def _draw_items(
    model: Model, skills: pl.Series, count: int | None, skill_of: np.ndarray, random: np.random.Generator
) -> pl.Series | None:
    """An item for each row: the model's own where it has some for that skill."""
    if count is not None:
        check_whole("items", count, 1, _MOST_IDS // len(skills))
    bank = pl.DataFrame({"skill": skills})
    own = model.parameters.item_table()
    if "skill" in own.columns and not own.is_empty():
        own = own.group_by("skill", maintain_order=True).agg(
            pl.col("item").head(count) if count else pl.col("item")
        )
        bank = bank.join(own, on="skill", how="left", maintain_order="left")
    elif count is None:
        return None
    else:
        bank = bank.with_columns(item=pl.lit(None, pl.List(pl.String)))
    made_up = _numbered("item", count or 1).to_list()
    banks = [items or [f"{skill}_{item}" for item in made_up] for skill, items in bank.iter_rows()]
    offsets = np.cumsum([0, *map(len, banks)])
    drawn = random.integers(offsets[skill_of], offsets[skill_of + 1])
    return _enumerated(pl.Series([item for items in banks for item in items]), drawn)


def _draw_answers(model: Model, frame: pl.DataFrame, seed: int) -> tuple[Outcomes, Codes]:
    """Where probabilities depend on earlier answers, draw again with the same numbers until nothing changes.

    Each round settles at least one more answer of each learner, and in practice far more.
    """
    outcomes, states = np.ones(frame.height, np.int8), np.empty(frame.height, np.int32)

    def draw(planner: Planner, shard: Shard) -> bool:
        plan = planner(shard, False)
        rows = plan.steps.rows
        path, drawn = np.empty(len(rows), np.int32), np.empty(len(rows), np.int8)
        uniforms = np.random.default_rng([seed, shard.first_learner, 1]).random((len(rows), 2))
        if plan.turns is not None:  # The same number draws the same level for all of a learner's skills.
            uniforms[plan.turns.steps, 0] = uniforms[plan.turns.learners, 0]
        hindsight.sample(plan.chain, uniforms, path, drawn)
        changed = not np.array_equal(outcomes[rows], drawn)
        outcomes[rows], states[rows] = drawn, path
        return changed

    frame = frame.with_columns(**{name: pl.lit(None) for name in model.columns if name not in frame.columns})
    with Workers(model.threads) as workers:
        while True:
            log = Log(frame.with_columns(correct=outcomes.copy()))
            changed = workers.map(partial(draw, model.parameters.planner(log)), shards_of(log), "Simulating")
            if not (any(changed) and model.parameters.reads_answers):
                return outcomes, states

"""A log's answers, as the models with items fit them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK, Labels
from knowtrace.data.log import Log
from knowtrace.kernels import forest
from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets, Outcomes
from knowtrace.models.steps import Shard, Steps, shards_of
from knowtrace.models.workers import Workers
from knowtrace.outcomes import RIGHT


@dataclass(frozen=True, eq=False)
class Evidence:
    """Only skills and items with an answer count as known. Codes are positions among those."""

    log: Log
    steps: Steps
    """Every learner's answers and study events."""
    skills: pl.Series
    tallies: Floats
    """(skills, `forest.TALLIES`)"""
    items: pl.Series
    answered: Flags
    """Which rows have a skill and an answer."""
    item_of: Codes
    """Each row's item."""

    @staticmethod
    def of(log: Log, workers: Workers) -> "Evidence":
        answered = log.answered & (log.tags.sets.codes != BLANK)
        items = log.labels("item")
        used = items.counts(answered) > 0
        steps = all_steps(shards_of(log), workers)
        tallies = np.zeros((len(log.tags.names), forest.TALLIES))
        forest.tally(steps.outcomes, steps.offsets, steps.skills, tallies)
        seen = tallies[:, forest.ANSWERS] > 0
        return Evidence(
            log,
            _on_skills(steps, seen),
            log.tags.names.filter(seen),
            tallies[seen],
            items.names.filter(used),
            answered,
            _renumbered(used)[items.codes],
        )

    @cached_property
    def skill_of_step(self) -> Codes:
        return np.repeat(self.steps.skills, self.steps.lengths)

    @cached_property
    def item_counts(self) -> tuple[Offsets, Offsets]:
        """Each item's answers and right answers. An answer with several skills counts once."""
        items = Labels(self.item_of, self.items)
        return items.counts(self.answered), items.counts(self.answered & (self.log.outcomes == RIGHT))

    @cached_property
    def uses(self) -> pl.DataFrame:
        """The `answers` to each `item` under each `skill`, sorted by both."""
        items = self.item_of[self.steps.rows]
        kept = self.answered[self.steps.rows] & (items != BLANK)
        keys = items[kept].astype(np.int64) * len(self.skills) + self.skill_of_step[kept]
        keys, answers = np.unique(keys, return_counts=True)
        return pl.DataFrame(
            {"item": keys // len(self.skills), "skill": keys % len(self.skills), "answers": answers}
        )

    @cached_property
    def main_skills(self) -> Offsets:
        """Each item's most frequent skill, and of equals the first by name."""
        most = self.uses.filter(pl.col("answers") == pl.max("answers").over("item"))
        return most.filter(pl.col("item").is_first_distinct())["skill"].to_numpy()

    def skill_medians(self, of_items: Floats, otherwise: Floats) -> Floats:
        """The median over each skill's items, then over all items. Where there are none, `otherwise`."""
        values = self.uses.select("skill", value=of_items[self.uses["item"].to_numpy()])
        medians, found = otherwise.copy(), values.group_by("skill").agg(pl.median("value"))
        medians[found["skill"].to_numpy()] = found["value"].to_numpy()
        if len(of_items):
            medians[-1] = np.median(of_items)
        return medians

    def skill_notes(self, doubtful: pl.Series) -> pl.DataFrame:
        """The columns that close a row of `params`."""
        answers, learners = self.tallies[:, [forest.ANSWERS, forest.SEQUENCES]].T.astype(np.int64)
        return pl.DataFrame({"answers": answers, "learners": learners, "doubtful": doubtful})


def _renumbered(kept: Flags) -> Codes:
    """Each code's position among those kept, with a last entry for `BLANK`."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, BLANK), BLANK).astype(np.int32)


def all_steps(shards: list[Shard], workers: Workers) -> Steps:
    def arrays(shard: Shard) -> tuple[Codes, Outcomes, Offsets, Codes, Codes]:
        steps = shard.steps().evidence()
        return steps.rows, steps.outcomes, steps.lengths, steps.learners, steps.skills

    parts = workers.map(arrays, shards, "Sorting")
    rows, outcomes, lengths, learners, skills = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Steps(rows, outcomes, np.append(0, np.cumsum(lengths)), learners, skills)


def _on_skills(steps: Steps, seen: Flags) -> Steps:
    if seen.all():
        return steps
    kept = seen[steps.skills]
    of_steps, offsets = np.repeat(kept, steps.lengths), np.append(0, np.cumsum(steps.lengths[kept]))
    skills = _renumbered(seen)[steps.skills[kept]]
    return Steps(steps.rows[of_steps], steps.outcomes[of_steps], offsets, steps.learners[kept], skills)

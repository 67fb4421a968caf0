"""The fitted joint model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels import context, joint
from knowtrace.kernels.chain import Bars, Chain
from knowtrace.kernels.context import Attempts, Rates, Signals, States
from knowtrace.kernels.jit import Floats
from knowtrace.kernels.terms import ABILITY, CONTEXT, GUESS, ITEM, LAPSE
from knowtrace.models import tracing
from knowtrace.models.fitted import Parameters, Plan, Planner
from knowtrace.models.joint import stored
from knowtrace.models.joint.layout import Ladders, Layout
from knowtrace.models.joint.vocabulary import Vocabulary, read_signals
from knowtrace.models.steps import Shard, shards_of
from knowtrace.models.workers import Workers

_LASTING = ("ability_lifelong", "ability_slow", "ability_new")


@dataclass(frozen=True, eq=False)
class Walked:
    """A shard's plan, with what it was made from."""

    plan: Plan
    signals: Signals
    channels: Floats
    states: States


@dataclass(frozen=True, eq=False)
class JointParameters(Parameters):
    """The weights, and the tables that describe them."""

    layout: Layout
    weights: Floats
    skills: pl.DataFrame
    """A row for each of the vocabulary's skills, and a last one for all others."""
    items: pl.DataFrame
    """A row for each of the vocabulary's items."""

    reads_answers = True

    @staticmethod
    def from_tables(tables: dict[str, pl.DataFrame]) -> "JointParameters":
        return JointParameters(*stored.from_tables(tables), tables["skills"], tables["items"])

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"skills": self.skills, "items": self.items, **stored.to_tables(self.layout, self.weights)}

    @property
    def vocabulary(self) -> Vocabulary:
        return self.layout.schema.vocabulary

    @cached_property
    def ladders(self) -> Ladders:
        return self.layout.ladders(self.weights)

    @cached_property
    def bars(self) -> Floats:
        """The level at which a learner of average ability masters each skill."""
        return self.skills["mastery_level"].to_numpy(writable=True)

    @cached_property
    def rates(self) -> Rates:
        """Lasting ability is the slow means, as they count on a first try.

        They overlap, so one may have a negative weight. The others then share the total, so that a right
        answer can only raise it.
        """
        lasting = np.zeros(context.OWN_VALUES)
        for term in self.layout.schema.terms:
            if term.channel == ABILITY and term.value in _LASTING and term.keys in ((), ("retry",)):
                lasting[context.VALUES.index(term.value)] += self.weights[self.layout.blocks[term.name]][0]
        positive = np.maximum(lasting, 0)[context.ABILITIES :]
        return self.vocabulary.rates(positive * max(lasting.sum(), 0) / max(positive.sum(), 1e-12))

    def skill_table(self) -> pl.DataFrame:
        return self.skills[:-1].select(self.vocabulary.names("skill").alias("skill"), pl.all())

    def item_table(self) -> pl.DataFrame:
        """Difficulty is on the scale of ability, as in IRT."""
        known = self.vocabulary.ids["item"]
        return self.items.select(
            known["name"].alias("item"),
            self.vocabulary.names("skill").gather(self.items["skill"]).alias("skill"),
            pl.col("difficulty", "difficulty_se") / pl.col("discrimination"),
            "discrimination",
            *(["guessing"] if self.layout.uses(GUESS) else []),
            known["answers"],
        )

    def effect_table(self) -> pl.DataFrame:
        """One row per term."""
        return pl.DataFrame(
            {
                "effect": term.name,
                "adds_to": stored.CHANNEL_NAMES[term.channel],
                "weights": len(weights := self.weights[self.layout.blocks[term.name]]),
                "weight": None if term.keys else float(weights[0]),
                "spread": float(np.sqrt(np.square(weights).mean())) if term.keys and len(weights) else None,
                "shrinkage": term.precision,
            }
            for term in self.layout.schema.terms
        )

    def planner(self, log: Log) -> Planner:
        attempts = self.attempts(log)
        return lambda shard, closing: self.walk(attempts, shard, closing).plan

    def attempts(self, log: Log) -> Attempts:
        """The log in the model's codes."""
        _ = self.layout.indexes, self.ladders, self.rates  # Once, before threads ask together.
        return self.vocabulary.attempts(log)

    def walk(self, attempts: Attempts, shard: Shard, closing: bool) -> Walked:
        """From a shard's rows to its chain."""
        steps, layout = shard.steps(closing), self.layout
        signals, states = read_signals(attempts, self.rates, shard, steps, trained_on=False)
        channels = layout.channels(self.weights, layout.cells(signals.codes), signals.values)
        right, lapses = (
            np.empty((len(channels), layout.schema.levels)),
            np.empty(len(channels) * layout.uses(LAPSE)),
        )
        joint.probabilities(layout.schema.ladder, layout.terms, channels, signals.values, right, lapses)
        skills = np.ascontiguousarray(signals.codes[:, context.SKILL])
        chain = Chain(
            layout.schema.ladder,
            steps.offsets,
            steps.outcomes,
            self.ladders.starts,
            attempts.skills[steps.skills],
            right,
            np.arange(len(right), dtype=np.int32),
            self.ladders.moves,
            skills,
            lapses,
        )
        bars = self.bars[skills] - signals.standings
        fallback = (skills == BLANK) | ((signals.codes[:, context.ITEM] == BLANK) & (self.items.height > 0))
        standing = {"ability": states.skills[:, context.STANDING]}
        return Walked(
            Plan(steps, chain, Bars(bars[0], bars[1], True), fallback, standing), signals, channels, states
        )

    def explain(self, log: Log, workers: Workers) -> tracing.Columns:
        """Each row's logit in four parts. With several skills, each part is their mean, as the logit is."""
        attempts = self.attempts(log)
        usual_context = np.append(self.items["context"].to_numpy(), 0.0)
        sums = np.zeros((5, len(log)))

        def split(shard: Shard) -> None:
            walked = self.walk(attempts, shard, False)
            channels, curves = walked.channels, np.empty((len(walked.channels), 2))
            joint.curves(self.layout.terms, channels, curves)
            chance, usual = (
                tracing.run_filter(walked.plan).results[:, 0],
                usual_context[walked.signals.codes[:, context.ITEM]],
            )
            parts = (
                channels[:, ITEM] + usual,
                curves[:, 0] * channels[:, ABILITY],
                channels[:, CONTEXT] - usual,
            )
            for row, part in enumerate((np.ones(len(chance)), np.log(chance / (1 - chance)), *parts)):
                np.add.at(sums[row], walked.plan.steps.rows, part)

        workers.map(split, shards_of(log), "Explaining")
        logit, item, ability, attempt = sums[1:] / sums[0]
        return {
            "p_correct": 1 / (1 + np.exp(-logit)),
            "logit": logit,
            "from_level": logit - item - ability - attempt,
            "from_item": item,
            "from_ability": ability,
            "from_context": attempt,
        }

"""The ids that the joint model knows, with their frozen success rates, and a log put in those terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from knowtrace.data.cells import numbers
from knowtrace.data.frames import as_text
from knowtrace.data.labels import BLANK, SKILL_JOINER, Labels, in_one_spelling, positions
from knowtrace.data.log import Log
from knowtrace.errors import InputError
from knowtrace.kernels import context, grouping
from knowtrace.kernels.context import Attempts, Rates, Signals, States
from knowtrace.kernels.jit import Codes, Floats
from knowtrace.models.joint.terms import covariate_signal
from knowtrace.models.steps import Shard, Steps, tags_of
from knowtrace.outcomes import RIGHT

_SKILL_RATE_WEIGHT = 4.0
# A covariate counts for no more than this many standard deviations, so that no typo decides a prediction.
_FURTHEST = 6.0


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Tables that add up over parts of a log, so that workers can each count their own."""

    ids: dict[str, pl.DataFrame]
    """By signal: `name`, sorted, with its `answers` and `rights`."""
    groupings: pl.DataFrame
    """How many `answers` each `item` has under each `item_group`."""
    moments: pl.DataFrame
    """Of each numeric covariate: `name`, `count`, `mean`, and `squares` about the mean."""
    timed: bool

    @staticmethod
    def of(log: Log, used: Sequence[str], categorical: Sequence[str], numeric: Sequence[str]) -> "Vocabulary":
        """Count a log's answers. `used` has those of `item`, `item_group` and `time` to be used."""
        answered = log.answered & (log.tags.sets.codes != BLANK)
        right = answered & (log.outcomes == RIGHT)

        def counted(labels: Labels) -> pl.DataFrame:
            answers, rights = (
                np.bincount(labels.codes[rows] + 1, minlength=len(labels.names) + 1)[1:]
                for rows in (answered, right)
            )
            return pl.DataFrame({"name": labels.names, "answers": answers, "rights": rights})

        sets = counted(log.tags.sets)
        of_members = sets[np.repeat(np.arange(sets.height), np.diff(log.tags.offsets))]
        ids = {
            "skill": _summed(of_members.with_columns(name=log.tags.names.gather(log.tags.members))),
            "skill_set": _summed(sets.with_columns(name=joined_sets(sets["name"])).drop_nulls()),
            **{
                name: counted(log.labels(name)).filter(pl.col("answers") > 0)
                if name in used
                else sets.clear()
                for name in ("item_group", "item")
            },
            **{
                covariate_signal(name): counted(log.labels(name)).filter(pl.col("answers") > 0)
                for name in categorical
            },
        }
        groupings = pl.DataFrame(schema={"item": pl.String, "item_group": pl.String, "answers": pl.Int64})
        if ids["item"].height and ids["item_group"].height:
            items, groups = log.labels("item"), log.labels("item_group")
            pairs = pl.DataFrame({"item": items.codes, "item_group": groups.codes}).filter(
                answered & (items.codes != BLANK) & (groups.codes != BLANK)
            )
            pairs = pairs.group_by("item", "item_group").agg(answers=pl.len().cast(pl.Int64))
            groupings = pairs.with_columns(
                item=items.names.gather(pairs["item"]), item_group=groups.names.gather(pairs["item_group"])
            )
        moments = []
        for name in numeric:
            values = np.sort(
                covariate_numbers(log, name)[answered]
            )  # Sorted, so that row order cannot move the sums.
            values = values[~np.isnan(values)]
            mean = float(values.mean()) if len(values) else 0.0
            moments.append((name, len(values), mean, float(np.square(values - mean).sum())))
        schema = {"name": pl.String, "count": pl.Int64, "mean": pl.Float64, "squares": pl.Float64}
        return Vocabulary(
            ids, groupings, pl.DataFrame(moments, schema, orient="row"), "time" in used and log.has("time")
        )

    @staticmethod
    def merged(parts: list["Vocabulary"]) -> "Vocabulary":
        """That of a whole log, from those of its parts."""
        ids = {signal: _summed(pl.concat([part.ids[signal] for part in parts])) for signal in parts[0].ids}
        groupings = pl.concat([part.groupings for part in parts]).group_by("item", "item_group").sum()
        counts, means, squares = (
            np.array([part.moments[name].to_numpy() for part in parts])
            for name in ("count", "mean", "squares")
        )
        mean = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        moments = parts[0].moments.with_columns(
            count=counts.sum(axis=0), mean=mean, squares=(squares + counts * (means - mean) ** 2).sum(axis=0)
        )
        return Vocabulary(ids, groupings, moments, any(part.timed for part in parts))

    @cached_property
    def categorical(self) -> list[str]:
        """The user's columns that are categories."""
        prefix = covariate_signal("")
        return [name.removeprefix(prefix) for name in self.ids if name.startswith(prefix)]

    @cached_property
    def numeric(self) -> list[str]:
        return self.moments["name"].to_list()

    @property
    def skills_per_answer(self) -> float:
        sets, seen = self.ids["skill_set"], float(self.ids["skill"]["answers"].sum())
        again = (sets["answers"] * sets["name"].str.count_matches(SKILL_JOINER, literal=True)).sum()
        return seen / (seen - float(again))

    def names(self, signal: str) -> pl.Series:
        return self.ids[signal]["name"]

    def rates(self, lasting: Floats) -> Rates:
        rights, answers = self.ids["skill"]["rights"].to_numpy(), self.ids["skill"]["answers"].to_numpy()
        overall = (rights.sum() + 1) / (answers.sum() + 2)
        skills = np.append((rights + _SKILL_RATE_WEIGHT * overall) / (answers + _SKILL_RATE_WEIGHT), overall)
        items = np.zeros((self.ids["item"].height + 1, 2))
        items[:-1] = self.ids["item"].select("rights", "answers").to_numpy()
        groups = np.full(len(items), BLANK, np.int32)
        usual = self.groupings.sort("answers", "item_group").unique("item", keep="last")
        groups[positions(usual["item"], self.names("item"))] = positions(
            usual["item_group"], self.names("item_group")
        )
        return Rates(skills, items, groups, lasting)

    def standardised(self, column: int, values: Floats) -> Floats:
        """A numeric covariate in standard deviations from its training mean, which a blank takes."""
        _, count, mean, squares = self.moments.row(column)
        spread = np.sqrt(squares / count) if squares > 0 else np.inf
        return np.clip(np.nan_to_num((values - mean) / spread), -_FURTHEST, _FURTHEST)  # type: ignore[no-any-return]

    def attempts(self, log: Log) -> Attempts:
        """The log's rows in this vocabulary's codes."""

        def known(names: pl.Series, signal: str) -> Codes:
            return np.append(positions(names, self.names(signal)), np.int32(BLANK))

        log = log.with_items_as_in(self.names("item"))
        nothing = Labels(np.empty(0, np.int32), pl.Series(dtype=pl.String))
        items, groups = (
            log.labels(name) if self.ids[name].height and log.has(name) else nothing
            for name in ("item", "item_group")
        )
        for name in (*self.categorical, *self.numeric):
            if name not in log.frame.columns:
                raise InputError(
                    f"The model was fitted with the covariate {name!r}, and {log.reading.source} has no "
                    "such column. Add it, with blanks where it is not known."
                )
        categories = [
            log.labels(name).recoded(self.names(covariate_signal(name))) for name in self.categorical
        ]
        values = [
            self.standardised(column, covariate_numbers(log, name))
            for column, name in enumerate(self.numeric)
        ]
        return Attempts(
            tags_of(log),
            log.outcomes,
            known(log.tags.names, "skill"),
            known(joined_sets(log.tags.sets.names), "skill_set"),
            items.codes,
            known(items.names, "item"),
            groups.recoded(self.names("item_group")),
            log.seconds if self.timed and log.seconds is not None else np.empty(0),
            np.array(categories, np.int32).reshape(len(categories), len(log)),
            np.array(values, np.float64).reshape(len(values), len(log)),
        )


def read_signals(
    attempts: Attempts, rates: Rates, shard: Shard, steps: Steps, trained_on: bool
) -> tuple[Signals, States]:
    """Each step's signals, and the states that the shard's learners end in."""
    count, most_items = len(steps.rows), 1 + len(shard.rows) * (len(attempts.slots) > 0)
    signals = Signals(
        np.empty((count, context.OWN_CODES + len(attempts.categories)), np.int32),
        np.empty((count, context.OWN_VALUES + len(attempts.numbers))),
        np.empty((2, count)),
    )
    states = States(
        np.zeros((len(shard.offsets) - 1, context.LEARNER_STATE)),
        np.zeros((len(steps.skills), context.SKILL_STATE)),
        np.zeros((most_items, context.ITEM_STATE)),
        np.zeros((most_items, 2), np.int32),
    )
    grouped = grouping.Grouped(
        steps.rows,
        steps.outcomes,
        steps.offsets,
        steps.learners - np.int32(shard.first_learner),
        steps.skills,
    )
    places, homes = np.empty((len(attempts.skills), 2), np.int64), np.zeros(len(attempts.items), np.int32)
    made = context.walk(
        attempts, rates, shard.rows, shard.offsets, grouped, trained_on, places, homes, states, signals
    )
    return signals, states._replace(items=states.items[:made], item_owners=states.item_owners[:made])


def joined_sets(cells: pl.Series) -> pl.Series:
    """One spelling for each cell that has several skills, and null for a cell with one."""
    spelt = in_one_spelling(cells)
    return spelt.set(~spelt.str.contains(SKILL_JOINER, literal=True), None)


def covariate_numbers(log: Log, name: str) -> Floats:
    """A numeric covariate's cells, with NaN for blanks."""
    column = log.frame[name]
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        text = as_text(column).str.strip_chars().replace("", None)
        column = numbers(text)
        if (wrong := column.is_null() & text.is_not_null()).any():
            row = int(wrong.arg_true()[0])
            raise InputError(
                f"The covariate {name!r} is a number, but the learner {log.frame['learner'][row]!r} of "
                f"{log.reading.source} has {text[row]!r}."
            )
    return column.cast(pl.Float64).to_numpy()


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.group_by("name").sum().filter(pl.col("answers") > 0).sort("name")

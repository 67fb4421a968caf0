"""BKT's parameters, as the two-level chain that they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.kernels.ascent import PLATEAU_LIMIT
from knowtrace.kernels.chain import MARGIN, Ladder
from knowtrace.kernels.forest import ANSWERS, FORGET, GUESS, LEARN, PRIOR, SEQUENCES, SLIP
from knowtrace.kernels.jit import Codes, Flags, Floats
from knowtrace.models.classic.classes import FIRST_ANSWERS, TIED, Lookup, Tie
from knowtrace.models.classic.limits import PARAMETER_NAMES, plateau
from knowtrace.models.doubts import doubts
from knowtrace.models.intervals import ERROR
from knowtrace.models.names import MASTERY_THRESHOLD
from knowtrace.models.tabular import NOTHING, OUTCOME, Ids, TabularParameters, Ties, previous
from knowtrace.outcomes import RIGHT

OFFSET_PARAMETERS = (PRIOR, LEARN)


@dataclass(frozen=True, eq=False)
class LearnerOffsets:
    """What each learner adds to the logits of prior and learn, on every skill."""

    learners: pl.DataFrame
    """`learner`, `prior_offset`, `learn_offset` and `answers`."""
    ranges: pl.DataFrame
    """`lowest_prior`, `highest_prior` and the same of learn, for each row of `BKTParameters.values`."""

    @cached_property
    def _arrays(self) -> dict[int, tuple[Floats, Floats, Floats]]:
        return {
            parameter: (
                np.exp(np.append(self.learners[f"{name}_offset"].to_numpy(), 0.0)),
                self.ranges[f"lowest_{name}"].to_numpy(),
                self.ranges[f"highest_{name}"].to_numpy(),
            )
            for parameter, name in enumerate(PARAMETER_NAMES)
            if parameter in OFFSET_PARAMETERS
        }

    def shift(self, ids: Ids, parameter: int, chances: Floats) -> Floats:
        """`chances` for these learners. No offset takes one out of its skill's safe range."""
        if parameter not in OFFSET_PARAMETERS:
            return chances
        factors, lowest, highest = self._arrays[parameter]
        odds = chances * factors[ids["learner"]]
        ceiling = np.maximum(highest[ids["skill"]], chances)
        return np.clip(odds / (odds + (1 - chances)), lowest[ids["skill"]], ceiling)


@dataclass(frozen=True, eq=False)
class BKTParameters(TabularParameters):
    """Level 0 is unknown, and level 1 known."""

    skills: pl.Series
    values: Floats
    """(skills + 1, parameter). The last row, where `BLANK` points, is for all other skills."""
    notes: pl.DataFrame
    """A row per skill: how much data it had, standard errors, and any doubts."""
    classes: Mapping[Tie, pl.DataFrame] = field(default_factory=dict)
    """Values that stand in for the skill's, as a `Lookup` reads them."""
    offsets: LearnerOffsets | None = None

    ladder = Ladder.of(2, 1)
    capped = False

    @staticmethod
    def from_tables(tables: dict[str, pl.DataFrame]) -> "BKTParameters":
        skills = tables["skills"]
        values = np.vstack([table.select(PARAMETER_NAMES).to_numpy() for table in (skills, tables["pooled"])])
        ties = [Tie(*row) for row in tables["ties"].iter_rows()] if "ties" in tables else []
        return BKTParameters(
            skills["skill"],
            values,
            skills.drop("skill", *PARAMETER_NAMES),
            {tie: tables[tie.option] for tie in ties},
            LearnerOffsets(tables["offsets"], tables["ranges"]) if "offsets" in tables else None,
        )

    @property
    def forgets(self) -> bool:
        classes = (table["forget"].sum() for table in self.classes.values() if "forget" in table)
        return bool(self.values[:, FORGET].any()) or any(classes)

    @cached_property
    def known(self) -> Mapping[str, pl.Series]:
        cells: dict[str, list[pl.Series]] = {}
        for tie, table in self.classes.items():
            if not tie.by_first_answer:
                cells.setdefault(tie.column, []).extend(table.select(pl.col("^class|previous$")))
        names = {column: pl.concat(parts).drop_nulls().unique().sort() for column, parts in cells.items()}
        if self.offsets:
            names["learner"] = self.offsets.learners["learner"]
        return {"skill": self.skills, **names}

    @cached_property
    def ties(self) -> Ties:  # type: ignore[override]
        def columns(*parameters: int) -> tuple[str, ...]:
            tied = [tie.column for tie in self.classes if set(parameters) & set(TIED[tie.option])]
            tied += ["learner"] if self.offsets and GUESS not in parameters else []
            return tuple(name for name in self.known if name in ("skill", *tied))

        moves = tuple(self.known) if self._first_answer else columns(LEARN)
        return Ties(columns(PRIOR), moves, columns(GUESS))

    @cached_property
    def recalled(self) -> tuple[str, ...]:  # type: ignore[override]
        paired = tuple(tie.column for tie in self.classes if tie.paired)
        return (*paired, "skill") if self._first_answer else paired

    @cached_property
    def reads_answers(self) -> bool:  # type: ignore[override]
        return self._first_answer is not None

    @cached_property
    def _lookups(self) -> list[Lookup]:
        return [
            Lookup(tie, table, self.skills, self.known[tie.column])
            for tie, table in self.classes.items()
            if not tie.by_first_answer
        ]

    @cached_property
    def _first_answer(self) -> Lookup | None:
        for tie, table in self.classes.items():
            if tie.by_first_answer:
                return Lookup(tie, table, self.skills, FIRST_ANSWERS)
        return None

    def values_for(self, ids: Ids, *parameters: int, lookups: list[Lookup] | None = None) -> list[Floats]:
        """Each row's value of these parameters."""
        values = [self.values[:, parameter].take(ids["skill"]) for parameter in parameters]
        for lookup in lookups or self._lookups:
            values = lookup.overlay(ids, parameters, values)
        if offsets := self.offsets:
            values = [offsets.shift(ids, *pair) for pair in zip(parameters, values, strict=True)]
        return values

    def starts(self, ids: Ids) -> Floats:
        (prior,) = self.values_for(ids, PRIOR)
        return np.column_stack((1 - prior, prior))

    def moves(self, ids: Ids) -> Floats:
        learn, forget = self.values_for(ids, LEARN, FORGET)
        moves = np.column_stack((1 - learn, learn, forget, 1 - forget)).reshape(-1, 2, 2)
        if self._first_answer:
            # The answer was predicted from the skill's prior. Only now does the learner get the prior of its
            # class, so the move goes to where that prior would have led, whatever level it starts from.
            first = np.flatnonzero(self._first_answer.rows(ids) != BLANK)
            ids = {name: codes[first] for name, codes in ids.items()}
            (prior,) = self.values_for(ids, PRIOR, lookups=[self._first_answer])
            right = np.clip(self.right(ids), MARGIN, 1 - MARGIN)
            state = np.column_stack((1 - prior, prior))
            state *= np.where(ids[OUTCOME][:, None] == RIGHT, right, 1 - right)
            moves[first] = (state / state.sum(axis=1, keepdims=True))[:, None] @ moves[first]
        return moves

    def right(self, ids: Ids) -> Floats:
        guess, slip = self.values_for(ids, GUESS, SLIP)
        return np.column_stack((guess, 1 - slip))

    def bars(self, skills: Codes) -> Floats:
        return np.full(len(skills), 0.5)

    def fallback(self, ids: Ids) -> Flags:
        pooled: Flags = ids["skill"] == BLANK
        for lookup in self._lookups:
            has_pair = ids[previous(lookup.tie.column)] != NOTHING if lookup.tie.paired else True
            pooled |= (lookup.rows(ids) == BLANK) & has_pair
        return pooled | (ids["learner"] == BLANK) if self.offsets else pooled

    def matched(self, log: Log) -> Log:
        """The reader may also have taken a column of classes for one of its own, and renamed it."""
        log = super().matched(log)
        renamed = [
            log.frame[role].alias(name) for name in self.known if (role := log.column_from(name)) != name
        ]
        return replace(log, frame=log.frame.with_columns(renamed)) if renamed else log

    def skill_table(self) -> pl.DataFrame:
        return self._without_forgetting(self._skill_table())

    def class_table(self) -> pl.DataFrame:
        """One row per skill and class of each tie, then one per learner who has offsets."""
        parts = [table.with_columns(by=pl.lit(tie.column)) for tie, table in self.classes.items()]
        if self.offsets:
            parts.append(
                self.offsets.learners.rename({"learner": "class"}).with_columns(by=pl.lit("learner"))
            )
        ids = pl.DataFrame(schema=dict.fromkeys(("skill", "by", "class"), pl.String))
        table = pl.concat([ids, *parts], how="diagonal")
        return self._without_forgetting(table.select(pl.exclude("answers"), pl.col("^answers$")))

    def item_table(self) -> pl.DataFrame:
        """The Rasch curve's terms, were unknown and known half a unit of ability below and above 0."""
        if (table := self.classes.get(Tie("guess_slip_by", "item"))) is None:
            return super().item_table()
        unknown, known = (
            (chance.clip(MARGIN, 1 - MARGIN) / (1 - chance.clip(MARGIN, 1 - MARGIN))).log()
            for chance in (pl.col("guess"), 1 - pl.col("slip"))
        )
        return table.select(
            pl.col("class").alias("item"),
            (-(unknown + known) / 2).alias("difficulty"),
            (known - unknown).alias("discrimination"),
            pl.exclude("class"),
        )

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {
            "skills": self._skill_table(),
            "pooled": pl.DataFrame(self.values[-1:], list(PARAMETER_NAMES), orient="row"),
        }
        if self.classes:
            ties = [(tie.option, tie.column) for tie in self.classes]
            tables["ties"] = pl.DataFrame(ties, ["option", "column"], orient="row")
            tables |= {tie.option: table for tie, table in self.classes.items()}
        if self.offsets:
            tables |= {"offsets": self.offsets.learners, "ranges": self.offsets.ranges}
        return tables

    def _skill_table(self) -> pl.DataFrame:
        values = map(pl.Series, PARAMETER_NAMES, self.values[:-1].T)
        return pl.DataFrame([self.skills.alias("skill"), *values, *self.notes])

    def _without_forgetting(self, table: pl.DataFrame) -> pl.DataFrame:
        """Leave out a column that would be 0 throughout."""
        return table if self.forgets else table.drop("forget", "forget_se", strict=False)


def pooled(values: Floats, weights: Floats) -> Floats:
    """The parameters for an unseen skill: an average that is as safe as the skills that make it."""
    mean: Floats = np.clip(
        np.average(values, axis=0, weights=weights), values.min(axis=0), values.max(axis=0)
    )
    if plateau(mean) > (highest := plateau(values).max()):
        mean[LEARN] *= highest / plateau(mean)
    return mean


def skills_fitted(
    skills: pl.Series,
    values: Floats,
    errors: Floats | None,
    log_likelihoods: Floats,
    converged: Flags,
    tallies: Floats,
) -> BKTParameters:
    """A solver's results for skills that have answers, with the notes that go beside them."""
    settles = plateau(values)
    unsafe = (settles >= MASTERY_THRESHOLD) | (values[:, PRIOR] >= MASTERY_THRESHOLD)
    of_the_fit = {
        "weak: answers barely tell known from unknown": values[:, GUESS] + values[:, SLIP] > 0.9,
        "weak: learners who know it are right only half the time": values[:, SLIP] >= 0.499,
        "at the safe limit: wrong answers hardly hold mastery down": ~unsafe
        & (settles > PLATEAU_LIMIT - 0.05),
        "unsafe: the fixed values or bounds let wrong answers leave it mastered": unsafe,
        "the solver did not converge": ~converged,
    }
    notes = [
        *error_columns(errors),
        pl.Series("answers", tallies[:, ANSWERS].astype(np.int64)),
        pl.Series("learners", tallies[:, SEQUENCES].astype(np.int64)),
        pl.Series("log_likelihood", log_likelihoods),
        pl.Series("converged", converged),
        doubts(tallies, of_the_fit),
    ]
    rest = pooled(values, np.sqrt(tallies[:, ANSWERS]))
    return BKTParameters(skills, np.vstack((values, rest)), pl.DataFrame(notes))


def error_columns(
    errors: Floats | None, parameters: tuple[int, ...] = TIED["per_learner"]
) -> list[pl.Series]:
    """Standard errors, (rows, `parameters`), as a table's columns."""
    return [
        pl.Series(PARAMETER_NAMES[parameter] + ERROR, column, nan_to_null=True)
        for parameter, column in ([] if errors is None else zip(parameters, errors.T, strict=True))
    ]

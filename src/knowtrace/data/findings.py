"""What is worth a look in a log before a model is fitted to it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK
from knowtrace.data.log import RIGHT, WRONG, Log
from knowtrace.data.places import Places, Rows

FEW_ANSWERS, FEW_LEARNERS = 30, 5


@dataclass(frozen=True)
class Findings:
    no_skill: tuple[Places, ...]
    """Rows that fitting will leave out."""
    repeated: tuple[Places, ...]
    """Rows that are the same as an earlier one."""
    alike_skills: tuple[tuple[str, ...], ...]
    alike_learners: tuple[tuple[str, ...], ...]
    thin_skills: pl.DataFrame
    """`skill`, `answers`, `learners` and `why`."""


def examine(log: Log) -> Findings:
    """Look over a log as `read_log` returned it."""
    return Findings(
        no_skill=_places(log, np.flatnonzero(log.labels("skill").codes == BLANK)),
        repeated=_places(log, _repeated(log)),
        alike_skills=alike(log.tags.names, slips=True),
        alike_learners=alike(log.labels("learner").names, slips=False),
        thin_skills=_thin_skills(log),
    )


def _places(log: Log, rows: Rows) -> tuple[Places, ...]:
    """Where some rows, given in ascending order, are in their files."""
    starts = np.cumsum([0, *(count for count, _ in log.reading.places)])
    by_file = np.split(rows, np.searchsorted(rows, starts[1:]))
    return tuple(
        places.take(own - start)
        for (_, places), start, own in zip(log.reading.places, starts, by_file, strict=False)
        if len(own)
    )


def _repeated(log: Log) -> Rows:
    if not any(map(log.has, ("item", "time", "order"))):
        return np.empty(0, np.int64)  # With nothing else to go by, two right answers look the same.
    hashes = log.frame.select(pl.exclude(pl.Object)).hash_rows()
    return np.flatnonzero(~hashes.is_first_distinct().to_numpy())


def alike(names: Iterable[str], slips: bool) -> tuple[tuple[str, ...], ...]:
    """Groups of names that differ only in case, accents, spacing and zeros, or with `slips` by a letter."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name in names:
        plain = re.sub(r"(?<![\d.])0+(?=\d)|\.0*$", "", normalize("NFKD", name).casefold())
        plain = re.sub(r"[\u0300-\u036f]|(?<!\d)[\s_]|[\s_](?!\d)|(?<=[a-z]{2})-(?=[a-z]{2})", "", plain)
        forms = {plain}
        if slips and 5 <= len(plain) <= 100:
            # Two names are one slip apart if dropping a letter from one or both makes them equal. Digits and
            # lone letters, as in "unit 1" and "part b", differ on purpose.
            lone = re.search(r"(?i)(^|[\W_\d])[a-z]$|(?-i:[a-z][A-Z]$)", name) is not None
            letters = (n for n, sign in enumerate(plain[: -1 if lone else None]) if sign.isalpha())
            forms |= {plain[:n] + plain[n + 1 :] for n in letters}
        for form in forms:
            groups[form].append(name)
    found = {tuple(group) for group in groups.values() if len(group) > 1}
    largest = {
        name: group for group in sorted(found, key=lambda group: (len(group), group)) for name in group
    }
    return tuple(sorted(set(largest.values())))


def _thin_skills(log: Log) -> pl.DataFrame:
    tags, outcomes = log.tags, log.outcomes
    rows = pl.LazyFrame({"set": tags.sets.codes, "learner": log.labels("learner").codes, "outcome": outcomes})
    owners = np.repeat(np.arange(len(tags.sets.names), dtype=np.int32), np.diff(tags.offsets))
    members = pl.LazyFrame({"set": owners, "skill": tags.names[tags.members]})
    answers, rights = pl.col("answers"), pl.col("rights")
    why = (
        pl.when(answers < FEW_ANSWERS).then(pl.lit(f"fewer than {FEW_ANSWERS} answers"))
        .when(pl.col("learners") < FEW_LEARNERS).then(pl.lit(f"fewer than {FEW_LEARNERS} learners"))
        .when(answers == pl.col("learners")).then(pl.lit("no learner has two answers"))
        .when(rights == answers).then(pl.lit("every answer is right"))
        .when(rights == 0).then(pl.lit("every answer is wrong"))
    )  # fmt: skip
    return (
        rows.group_by("set", "learner")
        .agg(answers=pl.col("outcome").is_in([RIGHT, WRONG]).sum(), rights=(pl.col("outcome") == RIGHT).sum())
        .join(members, on="set")
        .group_by("skill")
        .agg(answers.sum(), rights.sum(), learners=pl.col("learner").filter(answers > 0).n_unique())
        .select("skill", "answers", "learners", why=why)
        .drop_nulls("why")
        .sort("answers", "skill")
        .collect()
    )

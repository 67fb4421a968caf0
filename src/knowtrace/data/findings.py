"""What is worth a look in a log before a model is fitted to it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK, SLICE
from knowtrace.data.log import Log
from knowtrace.data.places import Places, Rows
from knowtrace.outcomes import RIGHT

FEW_ANSWERS, FEW_LEARNERS = 30, 5

_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)|\.0*$")
_SPACING = re.compile(r"[\u0300-\u036f]|(?<!\d)[\s_]|[\s_](?!\d)|(?<=[a-z]{2})-(?=[a-z]{2})")
_LONE_LETTER = re.compile(r"(?i)(^|[\W_\d])[a-z]$|(?-i:[a-z][A-Z]$)")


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
    return _seen_before(log.frame.select(pl.exclude(pl.Object)).hash_rows().to_numpy())


def _seen_before(hashes: NDArray[np.uint64]) -> Rows:
    """The places of hashes that came earlier too. Sorting is quicker and smaller than a hash table."""
    low = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = hashes & ~low  # The row takes the place of a hash's lowest bits.
    for start in range(0, len(keys), SLICE):
        keys[start : start + SLICE] |= np.arange(start, min(start + SLICE, len(keys)), dtype=np.uint64)
    keys.sort()
    seen, clashing = np.zeros((2, len(keys)), np.bool_)
    for start in range(0, len(keys), SLICE):
        piece = keys[start : start + SLICE + 1]
        pairs = np.flatnonzero(piece[:-1] ^ piece[1:] <= low)
        earlier, later = (piece[pairs] & low).view(np.int64), (piece[pairs + 1] & low).view(np.int64)
        same = hashes[earlier] == hashes[later]
        seen[later[same]] = clashing[earlier[~same]] = clashing[later[~same]] = True
    rows = np.flatnonzero(clashing)  # These few agree in their high bits only, and may part equal hashes.
    seen[rows[~pl.Series(hashes[rows]).is_first_distinct().to_numpy()]] = True
    return np.flatnonzero(seen)


def alike(names: Iterable[str], slips: bool) -> tuple[tuple[str, ...], ...]:
    """Groups of names that differ only in case, accents, spacing and zeros, or with `slips` by a letter."""
    firsts: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    for name in names:
        plain = _SPACING.sub("", _ZEROS.sub("", normalize("NFKD", name).casefold()))
        forms = {plain}
        if slips and 5 <= len(plain) <= 100:
            # Two names are one slip apart if dropping a letter from one or both makes them equal. Digits and
            # lone letters, as in "unit 1" and "part b", differ on purpose.
            lone = _LONE_LETTER.search(name[-2:]) is not None
            letters = (n for n, sign in enumerate(plain[: -1 if lone else None]) if sign.isalpha())
            forms |= {plain[:n] + plain[n + 1 :] for n in letters}
        for form in forms:
            if (first := firsts.setdefault(form, name)) != name:
                groups.setdefault(form, [first]).append(name)
    found = {tuple(group) for group in groups.values()}
    largest = {
        name: group for group in sorted(found, key=lambda group: (len(group), group)) for name in group
    }
    return tuple(sorted(set(largest.values())))


def shortfalls(
    answers: NDArray[Any], rights: NDArray[Any], learners: NDArray[Any], repeaters: NDArray[Any]
) -> dict[tuple[str, str], NDArray[np.bool_]]:
    """Each kind of doubt and its cause, the plainest last, with the skills whose counts give rise to it."""
    some = answers > 0
    return {
        ("uninformative", "it has no answers"): ~some,
        ("uninformative", "every answer is right"): some & (rights == answers),
        ("uninformative", "every answer is wrong"): some & (rights == 0),
        ("learn is not identified", "no learner has two answers"): some & (repeaters == 0),
        ("thin", f"fewer than {FEW_ANSWERS} answers"): some & (answers < FEW_ANSWERS),
        ("thin", f"fewer than {FEW_LEARNERS} learners"): (answers >= FEW_ANSWERS) & (learners < FEW_LEARNERS),
    }


def _thin_skills(log: Log) -> pl.DataFrame:
    tags, answered = log.tags, log.answered
    owners = np.repeat(np.arange(len(tags.sets.names), dtype=np.int32), np.diff(tags.offsets))
    answers, rights = (
        np.bincount(tags.members, tags.sets.counts(rows)[owners], len(tags.names)).astype(np.int64)
        for rows in (answered, log.outcomes == RIGHT)
    )
    sets, who = tags.sets.codes, log.labels("learner").codes
    fresh = answered.copy()  # Most rows only repeat the learner and skills of the one before.
    fresh[1:] &= (sets[1:] != sets[:-1]) | (who[1:] != who[:-1]) | ~answered[:-1]
    pairs = (
        pl.LazyFrame({"set": sets[fresh], "learner": who[fresh]})
        .join(pl.LazyFrame({"set": owners, "skill": tags.members}), on="set")
        .select(pair=pl.col("learner").cast(pl.Int64) * len(tags.names) + pl.col("skill"))
        .unique()
        .collect(engine="streaming")
    )
    learners = np.bincount(pairs["pair"].to_numpy() % max(len(tags.names), 1), minlength=len(tags.names))
    why = pl.Series(dtype=pl.String).clear(len(tags.names))
    for (_, cause), skills in shortfalls(answers, rights, learners, answers - learners).items():
        why = why.scatter(np.flatnonzero(skills), cause)
    table = pl.DataFrame({"skill": tags.names, "answers": answers, "learners": learners, "why": why})
    return table.drop_nulls("why").sort("answers", "skill")

"""Which learners a report shows, and what they are called."""

import os
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.cells import trimmed
from knowtrace.data.frames import as_text, cell_text
from knowtrace.data.headers import NAMES, key
from knowtrace.data.layouts.gradebooks import FULL_NAMES
from knowtrace.data.layouts.layout import JOIN
from knowtrace.data.log import Log
from knowtrace.data.options import FilePath, flag
from knowtrace.data.tables import read_table
from knowtrace.errors import InputError
from knowtrace.wording import listing, suggestion

Roster: TypeAlias = FilePath | Iterable[object]
Mask: TypeAlias = NDArray[np.bool_]

_CLASS_COLUMNS = (
    *("class", "class_name", "class_id", "student_class_id", "classroom"),
    *("section", "group", "period", "cohort", "班级", "班級"),
)


def clean_ids(values: Iterable[object]) -> pl.Series:
    """Ids as a log spells them."""
    return trimmed(pl.Series([cell_text(value) for value in values], dtype=pl.String))


def rows_of(log: Log, learners: pl.Series) -> Mask:
    labels = log.labels("learner")
    return np.asarray(labels.names.is_in(learners.implode()).to_numpy()[labels.codes])


def sampled(log: Log, most_rows: int) -> Mask:
    """The rows of learners drawn at random, until they have `most_rows` or there are no more."""
    learners = log.labels("learner")
    sizes = learners.counts()
    order = np.random.default_rng(0).permutation(len(sizes))
    drawn = np.zeros(len(sizes), np.bool_)
    drawn[order] = np.cumsum(sizes[order]) - sizes[order] < most_rows
    return np.asarray(drawn[learners.codes])


def part(log: Log, rows: Mask) -> Log:
    return log if rows.all() else log.take(rows)


def class_rows(log: Log, name: object, column: str | None) -> Mask:
    """A class's rows. A row with no class goes with its learner, if they have only the one."""
    column = _class_column(log, column)
    classes, wanted = trimmed(as_text(log.frame[column])), clean_ids([name])[0] or ""
    known = classes.drop_nulls().unique().sort().to_list()
    spellings = [each for each in known if each.casefold() == wanted.casefold()]
    if not spellings:
        raise InputError(
            f"The column {column!r} has no class {wanted!r}.{suggestion(wanted, known)} "
            f"It has {listing(known)}."
        )
    # Two children in different classes may share a name, so a name alone never brings a row in.
    inside = pl.col("class").is_in([wanted] if wanted in spellings else spellings)
    only_here = (inside.any() & inside.all()).over("learner")
    rows = pl.DataFrame({"class": classes, "learner": log.labels("learner").codes})
    return rows.select(inside.fill_null(only_here)).to_series().to_numpy()


def _class_column(log: Log, given: str | None) -> str:
    columns = {key(name): name for name in log.frame.columns}
    for name in _CLASS_COLUMNS if given is None else [given]:
        if key(name) in columns:
            return columns[key(name)]
    problem = (
        f"no column of classes. Name one with {flag('class_column')}, "
        f"or list the learners with {flag('roster')}."
        if given is None
        else f"no column {given!r}.{suggestion(given, log.frame.columns)}"
    )
    raise InputError(f"{log.reading.source} has {problem} Its columns are {listing(log.frame.columns)}.")


def roster_names(roster: Roster, log: Log) -> pl.Series:
    """The learners in a list, or in whichever column of a file has most of the log's."""
    known = log.labels("learner").names.implode()
    if not isinstance(roster, str | os.PathLike):
        names = clean_ids(roster)
    else:
        table = read_table(roster)
        titles = {key(title) for title in (*NAMES["learner"], *FULL_NAMES, *log.reading.columns.values())}
        titled = [column for column in table if key(column.name) in titles]
        if table.width == 1 and not titled:  # A bare list, whose first learner was taken for a header.
            titled = [pl.concat([clean_ids(table.columns), table.to_series()])]
        columns = titled or [
            pl.concat([heading.filter(heading.is_in(known)), column])
            for heading, column in ((clean_ids([column.name]), column) for column in table)
        ]
        names = max(columns, key=lambda column: column.is_in(known).sum())
    names = names.drop_nulls().unique(maintain_order=True)
    if names.is_empty():
        raise InputError("The roster lists nobody.")
    if not names.is_in(known).any():
        raise InputError(
            f"None of the roster's learners ({listing(names, 3)}) is in {log.reading.source}, "
            f"which has {listing(log.labels('learner').names, 3)}."
        )
    return names


def full_names(log: Log) -> dict[str, str]:
    """Each learner's name, where the log knows them by an address or a number and has names too."""
    columns = {key(name): name for name in log.frame.columns}
    for spelling in FULL_NAMES:
        parts = [columns.get(key(title), "") for title in spelling.split(JOIN)]
        if all(parts):
            name = pl.concat_str(pl.col(parts).cast(pl.String), separator=" ", ignore_nulls=True)
            pairs = log.frame.select(pl.col("learner").cast(pl.String), name=name.str.strip_chars())
            pairs = pairs.unique().filter(pl.col("name") != "")
            # A column that names something else has several for a learner, or one for many.
            if pairs["learner"].is_unique().all() and 2 * pairs["name"].n_unique() > pairs.height:
                twins = pl.format("{} ({})", "name", "learner")
                named = pairs.with_columns(
                    name=pl.when(pl.col("name").is_unique()).then("name").otherwise(twins)
                )
                return dict(named.iter_rows())
    return {}

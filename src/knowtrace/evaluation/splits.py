"""Which rows of a log each fold learns from, and which it is tested on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.errors import InputError
from knowtrace.wording import counted, listing

NEVER_TESTED = 0


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks over a log's rows."""

    number: int
    train: NDArray[np.bool_]
    test: NDArray[np.bool_]
    shown: NDArray[np.bool_]
    """The test rows, and the other rows that their learners' states may come from."""


@dataclass(frozen=True, eq=False)
class Split:
    """The fold that tests each row, counting from 1, or `NEVER_TESTED`."""

    numbers: NDArray[np.int32]
    forward: bool = False
    """Whether a fold learns only from lower numbers, rather than from all others."""

    def folds(self, log: Log) -> Iterator[Fold]:
        learners = log.labels("learner")
        for number in range(1, int(self.numbers.max()) + 1):
            if not (test := self.numbers == number).any():
                continue
            train = self.numbers < number if self.forward else ~test
            tested = learners.counts(test) > 0
            yield Fold(number, train, test, (train | test) & tested[learners.codes])


def by_learner(log: Log, folds: int, seed: int) -> Split:
    """Deal the learners at random into folds of equal size, to within one."""
    learners = log.labels("learner")
    has_answers = learners.counts(log.answered) > 0
    if (count := int(has_answers.sum())) < folds:
        fewer = f"--folds {count} (folds={count} in Python), or " if count > 1 else ""
        raise InputError(
            f"{log.reading.source} has answers from {counted(count, 'learner')}, too few for {folds} folds "
            f"by learner. Give {fewer}--by time (by='time' in Python)."
        )
    numbers = np.full(len(has_answers), NEVER_TESTED, np.int32)
    numbers[has_answers] = np.random.default_rng(seed).permutation(count) % folds + 1
    return Split(numbers[learners.codes])


def by_time(log: Log, folds: int) -> Split:
    """Cut the log into `folds + 1` stretches, and test each but the first on those before it.

    Without times, each learner's own rows are cut that way.
    """
    rows = in_order(log)
    if log.seconds is None:
        moment = pl.int_range(pl.len()) / pl.len()
    else:
        # Where `order` and `time` disagree, a learner's later row still never trains an earlier one.
        rows = rows.with_columns(seconds=pl.Series(log.seconds, nan_to_null=True).gather(rows["row"]))
        moment = pl.col("seconds").cum_max().forward_fill().backward_fill()
    moments = np.empty(len(log))
    moments[rows["row"].to_numpy()] = (
        rows.select(moment.over("learner").fill_null(np.inf)).to_series().to_numpy()
    )
    ordered = moments[log.answered]
    ordered.sort()
    starts = np.unique(ordered[np.arange(1, folds + 1) * len(ordered) // (folds + 1)])
    starts = starts[starts > ordered[0]]
    if not len(starts):
        starts = ordered[ordered > ordered[0]][:1]
    if not len(starts):
        raise InputError(
            f"{log.reading.source} cannot be split by time: no answer comes later than another. "
            "Split by learner."
        )
    return Split(np.searchsorted(starts, moments, side="right").astype(np.int32), forward=True)


def by_column(log: Log, column: str, most: int) -> Split:
    """Take each value of a column as a fold. Rows where it is blank are only ever learned from."""
    if column not in log.frame.columns:
        raise InputError(
            f"{log.reading.source} has no column {column!r} to take folds from. "
            f"It has {listing(log.frame.columns)}."
        )
    codes = log.labels(column).codes
    if codes.max() >= most:
        raise InputError(f"The column {column!r} has more than {most:,} values, too many to be folds.")
    if not np.ptp(codes[log.answered]):
        raise InputError(f"The column {column!r} puts every answer in one fold, leaving none to learn from.")
    return Split(np.where(codes == BLANK, np.int32(NEVER_TESTED), codes + 1))


def in_order(log: Log) -> pl.DataFrame:
    """`row` and `learner`, sorted so that each learner's rows come in the order that models see them."""
    rows = pl.DataFrame({"learner": log.labels("learner").codes}).with_row_index("row")
    return rows if log.ranks is None else rows[np.argsort(log.ranks, kind="stable")]


def first_answers(log: Log, column: str) -> NDArray[np.bool_]:
    """Each learner's first answer for each value of `column`. Rows without a value all count as first."""
    codes = log.labels(column).codes
    rows = in_order(log)["row"].to_numpy()
    rows = rows[log.answered[rows]]
    pairs = log.labels("learner").codes[rows] * np.int64(codes.max() + 2) + codes[rows]
    first = log.answered & (codes == BLANK)
    first[rows[pl.Series(pairs).is_first_distinct().to_numpy()]] = True
    return np.asarray(first)

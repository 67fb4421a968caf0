"""Out-of-fold predictions, and the tables that follow from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.frames import to_pandas
from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log, Table
from knowtrace.errors import InputError
from knowtrace.evaluation.bootstrap import Resampling
from knowtrace.evaluation.metrics import Floats, Metric, calibration_table, score_groups
from knowtrace.evaluation.splits import NEVER_TESTED
from knowtrace.progress import report

_COMPARED = ("auc", "rmse", "log_loss", "accuracy", "calibration_error")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare(..., details=True)` returns. Each table is worked out when first asked for."""

    log: Log
    fold_numbers: NDArray[np.int32]
    p_correct: dict[str, Floats]
    """Each model's prediction for each row of `log`, NaN where it made none."""
    first_attempt: Callable[[], NDArray[np.bool_]]
    how: str
    metrics: Mapping[str, Metric]
    resamples: int
    seed: int

    def __repr__(self) -> str:
        return "\n".join([*self.notes, repr(self.scores)])

    @cached_property
    def scores(self) -> Table:
        """A row for each model, pooled over all scored answers."""
        return self._callers(self._overall)

    @cached_property
    def first_attempts(self) -> Table:
        """The scores on each learner's first attempt at each item, leaving retries out."""
        return self._callers(self._scores(self._rows[self.first_attempt()[self._rows]]))

    @cached_property
    def by_skill(self) -> Table:
        """A row for each model and skill. An answer with several skills counts under each."""
        tags = self.log.tags
        rows = self._rows[tags.sets.codes[self._rows] != BLANK]
        sets = tags.sets.codes[rows]
        sizes = np.diff(tags.offsets)[sets]
        within = np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
        skills = tags.members[tags.offsets[sets].repeat(sizes) + within]
        return self._callers(self._scores(rows.repeat(sizes), skills, tags.names.alias("skill")))

    @cached_property
    def by_fold(self) -> Table:
        """A row for each model and fold."""
        names = pl.Series("fold", np.arange(self.fold_numbers.max() + 1))
        return self._callers(self._scores(self._rows, self.fold_numbers[self._rows], names))

    @cached_property
    def calibration(self) -> Table:
        """For each model and tenth of the range, the mean prediction beside the observed rate."""
        correct = self.log.outcomes[self._rows]
        tables = [
            calibration_table(correct, p_correct[self._rows]).select(pl.lit(name).alias("model"), pl.all())
            for name, p_correct in self.p_correct.items()
        ]
        return self._callers(pl.concat(tables))

    @cached_property
    def differences(self) -> Table:
        """Each `model` less each earlier one (`against`), with a 95% interval from `low` to `high`.

        The interval comes from a paired bootstrap over learners, and is null for a single learner.
        """
        correct = self.log.outcomes[self._rows]
        resampling = Resampling.of(self.log.labels("learner").codes[self._rows], self.resamples, self.seed)
        resampled = {}
        for done, (name, p_correct) in enumerate(self.p_correct.items() if len(self.p_correct) > 1 else ()):
            report("Resampling learners", done, len(self.p_correct))
            resampled[name] = resampling.scores(correct, p_correct[self._rows]) | {
                label: resampling.custom(metric, correct, p_correct[self._rows])
                for label, metric in self.metrics.items()
            }
        exact = {row["model"]: row for row in self._overall.fill_null(np.nan).iter_rows(named=True)}
        rows = []
        for against, model in combinations(self.p_correct, 2):
            for metric in (*_COMPARED, *self.metrics):
                draws = resampled[model][metric] - resampled[against][metric]
                draws = draws[np.isfinite(draws)]
                spread = len(draws) and resampling.weights.shape[1] > 1
                interval = np.quantile(draws, [0.025, 0.975]) if spread else (np.nan, np.nan)
                rows.append(
                    (model, against, metric, exact[model][metric] - exact[against][metric], *interval)
                )
        schema = dict.fromkeys(("model", "against", "metric"), pl.String()) | dict.fromkeys(
            ("difference", "low", "high"), pl.Float64()
        )
        return self._callers(pl.DataFrame(rows, schema, orient="row").fill_nan(None))

    @cached_property
    def folds(self) -> Table:
        """The log's rows, each with the `fold` that tested it; null if it was only learned from."""
        return self.log.with_results({"fold": self._fold_column})

    @cached_property
    def predictions(self) -> Table:
        """The log's rows, each with its `fold`, whether it was `scored`, and `p_NAME` for each model."""
        scored = np.zeros(len(self.log), bool)
        scored[self._rows] = True
        columns = {f"p_{name}": pl.Series(p, nan_to_null=True) for name, p in self.p_correct.items()}
        return self.log.with_results({"fold": self._fold_column, "scored": scored, **columns})

    @property
    def notes(self) -> list[str]:
        """Which answers were scored, and which were not."""
        notes = [f"Scored {len(self._rows):,} answers {self.how}."]
        for name, p_correct in self.p_correct.items():
            if missing := np.count_nonzero(np.isnan(p_correct) & self._tested):
                notes.append(
                    f"{name} has no prediction for {missing:,} answers, so no model is scored on them."
                )
        return notes

    @cached_property
    def _tested(self) -> NDArray[np.bool_]:
        return np.asarray(self.log.answered & (self.fold_numbers != NEVER_TESTED))

    @cached_property
    def _rows(self) -> NDArray[np.int64]:
        """The positions of the answers that every model predicted."""
        predicted = [~np.isnan(p_correct) for p_correct in self.p_correct.values()]
        rows = np.flatnonzero(np.logical_and.reduce([self._tested, *predicted]))
        if not len(rows):
            raise InputError("No held-out answer has a prediction from every model, so none can be scored.")
        return rows

    @cached_property
    def _overall(self) -> pl.DataFrame:
        return self._scores(self._rows)

    @property
    def _fold_column(self) -> pl.Series:
        return pl.Series(self.fold_numbers).replace(NEVER_TESTED, None)

    def _scores(
        self, rows: NDArray[np.int64], groups: NDArray[Any] | None = None, names: pl.Series | None = None
    ) -> pl.DataFrame:
        """Each model's scores on `rows`: pooled, or in each of the named groups that has any."""
        groups = np.zeros(len(rows), np.int8) if groups is None else groups
        count = 1 if names is None else len(names)
        correct = self.log.outcomes[rows]
        if self.metrics:
            members = np.split(
                np.argsort(groups, kind="stable"), np.bincount(groups, None, count).cumsum()[:-1]
            )
        tables = []
        for name, everywhere in self.p_correct.items():
            p_correct = everywhere[rows]
            table = score_groups(correct, p_correct, groups, count)
            for label, metric in self.metrics.items():
                values = [metric(correct[part], p_correct[part]) if len(part) else np.nan for part in members]
                table = table.with_columns(pl.Series(label, np.array(values, float), nan_to_null=True))
            if names is not None:
                table = table.insert_column(0, names).filter(pl.col("rows") > 0)
            tables.append(table.select(pl.lit(name).alias("model"), pl.all()))
        return pl.concat(tables)

    def _callers(self, table: pl.DataFrame) -> Table:
        return table if self.log.pandas_index is None else to_pandas(table)

"""What every model can do."""

import dataclasses
import os
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from knowtrace.data.frames import to_pandas
from knowtrace.data.log import Log, Table
from knowtrace.data.read import Source, read_log
from knowtrace.errors import ForeignOptionError, InputError, ReadingNote
from knowtrace.models import model_file, tracing
from knowtrace.models.checks import check_mastery_rule, check_whole
from knowtrace.models.display import model_html
from knowtrace.models.fitted import Census, Fit, FitSummary, Parameters
from knowtrace.models.intervals import ERROR, with_intervals
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS
from knowtrace.models.workers import Workers
from knowtrace.wording import listing, suggestion

MOST_THREADS = 1024
UNUSED_HISTORY = (
    "The history is not used: a file with no learner ids cannot say who in it is who in another. "
    "Give both a learner column."
)


@dataclass(kw_only=True, eq=False)
class Model(ABC):
    """A model's fields are its options. A `log` may be a `Log`, a path, or a pandas or polars frame."""

    threads: int | None = None
    """How many threads to use; all cores by default. Results do not depend on it."""

    _parameters: Parameters | None = field(default=None, init=False, repr=False)
    _summary: FitSummary | None = field(default=None, init=False, repr=False)
    _gives_pandas: bool = field(default=False, init=False, repr=False)

    def __new__(cls, *positional: object, **options: object) -> Self:
        known = [option.name for option in dataclasses.fields(cls) if option.init]
        for name in options:
            if name not in known:
                raise ForeignOptionError(
                    f"{cls.__name__} has no option {name!r}.{suggestion(name, known)} "
                    f"Its options are {listing(known)}."
                )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if self.threads is not None:
            check_whole("threads", self.threads, 1, MOST_THREADS)

    @property
    @abstractmethod
    def name(self) -> str:
        """What `--model` calls it."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, beyond learner, skill, correct and the rows' order."""
        return ()

    @abstractmethod
    def _estimate(self, log: Log, workers: Workers) -> Fit:
        """Fit a log that has at least one answer."""

    @abstractmethod
    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        """The inverse of `Parameters.tables`."""

    def _stored_options(self) -> dict[str, Any]:
        """The options as JSON values. Threads belong to the machine, not to the model."""
        fields = dataclasses.fields(self)
        return {
            option.name: getattr(self, option.name)
            for option in fields
            if option.init and option.name != "threads"
        }

    @property
    def parameters(self) -> Parameters:
        """The fitted numbers, as the kernels take them."""
        if self._parameters is None:
            raise InputError("This model is not fitted yet. Call fit(log) first.")
        return self._parameters

    @property
    def is_fitted(self) -> bool:
        """Whether it has parameters, from a fit, a file or a table."""
        return self._parameters is not None

    @property
    def summary(self) -> FitSummary | None:
        """How the fit went; None if there was none."""
        return self._summary

    def unfitted(self) -> Self:
        """A new model with the same options."""
        return dataclasses.replace(self)

    def fit(self, log: Source) -> Self:
        """Estimate the parameters from a log, and return this model."""
        read = read_log(log, keep=self.columns)
        census = Census.of(read)
        check_answers(census, read.reading.source)
        with Workers(self.threads) as workers:
            return self.adopt(self._estimate(read, workers), census, pandas=read.pandas_index is not None)

    def adopt(self, fit: Fit, census: Census, *, pandas: bool = False) -> Self:
        """This model, given the result of a fit with its options."""
        self._parameters, self._summary = fit.parameters, FitSummary.of(fit, census)
        self._gives_pandas = pandas
        return self

    def params(self, *, interval: float | None = None) -> Table:
        """One row per skill. `doubtful` gives any reason not to take its fit at face value.

        With an `interval` such as 0.95, each estimate `X` is followed by `X_se`, `X_low` and `X_high`.
        """
        table = self.parameters.skill_table()
        errors = [name for name in table.columns if name.endswith(ERROR) and interval is None]
        return self._shown(table.drop(errors), interval)

    def items(self, *, interval: float | None = None) -> Table:
        """One row per item that has parameters of its own. `interval` is as in `params`."""
        return self._shown(self.parameters.item_table(), interval)

    def _shown(self, table: pl.DataFrame, interval: float | None) -> Table:
        return _as_table(table if interval is None else with_intervals(table, interval), self._gives_pandas)

    def predict(self, log: Source, history: "Source | None" = None) -> Table:
        """The log's rows, each with what was to be expected of it from the learner's earlier rows.

        Adds `p_correct`, `mastery_before`, `mastery_filtered` (given the answer), `mastery_after` (and the
        learning step) and `fallback`. `history` holds earlier answers to continue from.
        """
        return self._beside_rows(tracing.predict, log, history)

    def decode(self, log: Source, history: "Source | None" = None) -> Table:
        """The log's rows, with the likeliest `state` and `mastery_smoothed`, both given all the answers."""
        return self._beside_rows(tracing.decode, log, history)

    def mastery(
        self, log: Source, *, threshold: float = MASTERY_THRESHOLD, min_answers: int = MIN_ANSWERS
    ) -> Table:
        """One row per learner and skill, after the last answer.

        `mastered` needs a `mastery` of `threshold` or more, and `min_answers` answers, one of them right.
        """
        check_mastery_rule(threshold, min_answers)
        parameters, read = self.parameters, read_log(log, keep=self.columns)
        with Workers(self.threads) as workers:
            table = tracing.mastery(parameters, read, workers, threshold, min_answers)
        return _as_table(table, read.pandas_index is not None)

    def simulate(self, **options: Any) -> pl.DataFrame:
        """A log drawn from this model. Takes the options of `knowtrace.simulate`."""
        from knowtrace.models.simulation import simulate

        return simulate(self, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `knowtrace.load` opens."""
        model_file.write(self.contents(), path)

    def contents(self) -> model_file.Contents:
        """What the model file holds."""
        summary = dataclasses.asdict(self._summary) if self._summary else None
        return model_file.Contents(self.name, self._stored_options(), summary, self.parameters.tables())

    def restored(self, contents: model_file.Contents) -> Self:
        """This model, given the parameters of a model file."""
        self._parameters = self._from_tables(contents.tables)
        self._summary = FitSummary(**contents.summary) if contents.summary else None
        return self

    def _repr_html_(self) -> str:
        return model_html(self.name, self._parameters, self._summary)

    def _beside_rows(self, trace: tracing.RowTracer, log: Source, history: "Source | None") -> Table:
        parameters, read = self.parameters, read_log(log, keep=self.columns, carry=True)
        whole = read
        if history is not None and not _is_empty(history):
            if read.can_follow(earlier := read_log(history, keep=self.columns)):
                whole = read.after(earlier)
            else:
                warnings.warn(UNUSED_HISTORY, ReadingNote, stacklevel=3)
        with Workers(self.threads) as workers:
            columns = trace(parameters, whole, workers)
        return read.with_results({name: values[len(whole) - len(read) :] for name, values in columns.items()})


def check_answers(census: Census, source: str) -> None:
    """Refuse a log that a fit could learn nothing from."""
    if census.rights + census.wrongs == 0:
        raise InputError(f"There is nothing to fit: no row of {source} has both a skill and an answer.")


def _is_empty(history: object) -> bool:
    """A new learner's history is a frame with no rows, which is no mistake."""
    return getattr(history, "shape", (1,))[0] == 0


def _as_table(frame: pl.DataFrame, pandas: bool) -> Table:
    return to_pandas(frame) if pandas else frame

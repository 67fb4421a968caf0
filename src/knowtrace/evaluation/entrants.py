"""What takes part in a comparison: models to fit, and predictions made by other tools."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from knowtrace.data.cells import MISSING, among, numbers
from knowtrace.data.frames import is_pandas
from knowtrace.data.headers import key
from knowtrace.data.log import Log
from knowtrace.data.tables import read_table
from knowtrace.errors import InputError
from knowtrace.evaluation.metrics import Floats
from knowtrace.models.base import Model
from knowtrace.models.bkt import BKT
from knowtrace.models.classic.limits import by_skill
from knowtrace.models.registry import make_model
from knowtrace.progress import report, watched_by
from knowtrace.wording import listing, suggestion

Models: TypeAlias = str | Model | Sequence[str | Model] | Mapping[str, str | Model]


def entrants(models: Models) -> dict[str, Model]:
    """Models by the name that their rows get. A second model of one name is numbered."""
    if isinstance(models, Mapping):
        return {str(name): _model(model) for name, model in models.items()}
    named: dict[str, Model] = {}
    for model in map(_model, [models] if isinstance(models, str | Model) else models):
        namesakes = sum(other.name == model.name for other in named.values())
        named[f"{model.name} ({namesakes + 1})" if namesakes else model.name] = model
    return named


def _model(model: object) -> Model:
    if isinstance(model, str):
        return make_model(model)
    if not isinstance(model, Model):
        raise InputError(f"A model is a name such as 'bkt' or an object such as BKT(), not {model!r}.")
    return model


def check_skills(models: Iterable[Model], log: Log) -> None:
    """Refuse an option that names a skill which the whole log lacks. A fold may well lack one."""
    for model in models:
        if isinstance(model, BKT):
            model.check_skills(log.tags.names)


def _copy_for(model: Model, train: Log) -> Model | None:
    """An unfitted copy whose options name only skills that `train` has. None if it has none to fit."""
    if not isinstance(model, BKT) or not (model.skills or model.bounds or model.fixed or model.initial):
        return model.unfitted()
    tags = train.tags
    in_use = tags.sets.counts(train.answered) > 0
    skills = set(tags.names[tags.members[in_use.repeat(np.diff(tags.offsets))]])
    options: dict[str, Any] = {}
    for option in ("bounds", "fixed", "initial"):
        shared, own = by_skill(option, getattr(model, option))
        options[option] = shared | {name: values for name, values in own.items() if name in skills}
    chosen = None if model.skills is None else [name for name in model.skills if name in skills]
    return None if chosen == [] else replace(model, skills=chosen, **options)


def predictions_of(model: Model, train: Log, shown: Log, label: str) -> Floats:
    """Predict `shown` with a fresh copy of `model` that has learned from `train` and nothing else.

    All are NaN if `train` has no answer on any skill that the model is to fit.
    """
    if (copy := _copy_for(model, train)) is None:
        return np.full(len(shown), np.nan)
    outside = copy_context()

    def pass_on(stage: str, done: float, total: float | None) -> None:
        outside.copy().run(report, f"{stage}: {label}", done, total)

    with watched_by(pass_on):
        return np.asarray(copy.fit(train).predict(shown)["p_correct"].to_numpy(), np.float64)


def outside_predictions(name: str, source: Any, log: Log) -> Floats:
    """Another tool's chance of a right answer for each row of `log`, NaN where it gave none.

    `source` is a column of the log, a table or file with `p_correct`, or the numbers themselves.
    """
    if isinstance(source, str) and source in log.frame.columns:
        cells = log.frame[source]
    elif isinstance(source, str) and not os.path.exists(source):  # noqa: PTH110 - Path raises on odd names.
        raise InputError(
            f"The predictions {source!r} are neither a column of {log.reading.source} nor a file."
            f"{suggestion(source, log.frame.columns)}"
        )
    elif isinstance(source, str | os.PathLike | pl.DataFrame) or is_pandas(source):
        cells = _column_of(name, read_table(source), log)
    else:
        try:
            cells = pl.Series(np.asarray(source, np.float64).reshape(len(source)))
        except (TypeError, ValueError) as error:
            raise InputError(f"The predictions of {name} must be one number for each row: {error}") from None
    if len(cells) != len(log):
        raise InputError(
            f"{name} has {len(cells):,} predictions, but {log.reading.source} has {len(log):,} rows. "
            "Give one for each row, in the same order, with NA where the tool made none."
        )
    chances = cells
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
        cells = cells.set(among(cells, *MISSING), None)
        chances = numbers(cells)
    chances = chances.cast(pl.Float64)
    bad = cells.is_not_null() & ~(chances.is_between(0, 1) | chances.is_nan()).fill_null(False)
    if bad.any():
        row = bad.arg_true()[0]
        raise InputError(f"Prediction {row + 1:,} of {name} is {cells[row]!r}, not a chance from 0 to 1.")
    return chances.to_numpy()


def _column_of(name: str, table: pl.DataFrame, log: Log) -> pl.Series:
    """A table's predictions, after checking against any ids in it that its rows are the log's."""
    if table.width == 1 and re.fullmatch(r"\d\.\d+(e[-+]?\d+)?", title := table.columns[0]):
        return pl.Series([title]).append(table.to_series())  # Bare numbers, the first taken for a header.
    columns = {key(column.name): column for column in table}
    if "pcorrect" not in columns and table.width > 1:
        raise InputError(
            f"The predictions of {name} need a column p_correct. They have {listing(table.columns)}."
        )
    for role in ("learner", "item"):
        if role in columns and log.has(role) and len(table) == len(log):
            differs = columns[role].ne_missing(log.frame[role].cast(pl.String))
            if differs.any():
                raise InputError(
                    f"Row {differs.arg_true()[0] + 1:,} of the predictions of {name} has another {role} "
                    f"than that row of {log.reading.source}. Put the predictions in the log's order."
                )
    return columns.get("pcorrect", table.to_series())

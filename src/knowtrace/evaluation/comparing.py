"""Fitting and predicting, fold by fold, so that models can be compared on the same unseen rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
import polars as pl

from knowtrace.data.log import Log, Table
from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError, UnknownOptionError
from knowtrace.evaluation import splits
from knowtrace.evaluation.comparison import Comparison
from knowtrace.evaluation.entrants import Models, check_skills, entrants, outside_predictions, predictions_of
from knowtrace.evaluation.metrics import SCORES, Floats, Metric
from knowtrace.models.base import Model
from knowtrace.models.checks import check_choice, check_whole
from knowtrace.models.names import DEFAULT_MODEL
from knowtrace.wording import suggestion

DEFAULT_MODELS = sorted({"bkt", DEFAULT_MODEL})
MOST_FOLDS = 10_000
MOST_RESAMPLES = 20_000


class _Options(TypedDict, total=False):
    folds: int | str | None
    by: Literal["learner", "time"] | None
    test: "Source | None"
    predictions: Mapping[str, Any] | None
    metrics: Mapping[str, Metric] | None
    resamples: int
    seed: int


@overload
def compare(
    log: Source, models: Models | None = None, *, details: Literal[False] = False, **options: Unpack[_Options]
) -> Table: ...
@overload
def compare(
    log: Source, models: Models | None = None, *, details: Literal[True], **options: Unpack[_Options]
) -> Comparison: ...
def compare(
    log: Source, models: Models | None = None, *, details: bool = False, **options: Unpack[_Options]
) -> "Table | Comparison":
    """Score models on answers that they were not fitted to, all on the same rows.

    Args:
        log: The answers.
        models: Names or models, in a list or by label. Each is refitted on each fold's training rows.
            By default, classic BKT and the default model.
        details: Return a `Comparison`, with scores by skill, differences with intervals, folds and
            out-of-fold predictions, rather than only the table of overall scores.
        folds: How many folds (5), or a column that gives each row's.
        by: "learner" (the default) holds out whole learners; "time" tests later answers on earlier ones.
        test: A log to score after fitting on all of `log`, in place of folds.
        predictions: Other tools' predictions by name, one for each row of the scored log: numbers, a
            column of that log, or a table or file with `p_correct`.
        metrics: Further scores by name, each called as `metric(correct, p_correct)`.
        resamples: How many bootstrap draws the intervals come from (1,000).
        seed: Fixes the folds and the draws (0).
    """
    _check(options)
    named = entrants(DEFAULT_MODELS if models is None else models)
    others = options.get("predictions") or {}
    if not named and not others:
        raise InputError("There is nothing to compare. Give models, or another tool's predictions.")
    if shared := named.keys() & others.keys():
        raise InputError(f"{min(shared)!r} names both a model and given predictions. Rename one.")

    seed, test = options.get("seed", 0), options.get("test")
    keep = None if details else columns_read(named, options.get("folds"), others)
    train = read_log(log, keep=keep)
    scored = train if test is None else read_log(test, keep=keep)
    for part in train, scored:
        if not part.answered.any():
            raise InputError(f"{part.reading.source} has no right or wrong answers.")
    outside = {str(name): outside_predictions(name, source, scored) for name, source in others.items()}

    if test is None:
        whole = replace(train, pandas_index=None, given=None)
        split, how = _split(train, options.get("folds"), options.get("by"), seed)
    else:
        whole, split, how = _with_test(train, scored)
    check_skills(named.values(), whole)
    start = len(whole) - len(scored)
    ours = {name: p_correct[start:] for name, p_correct in _out_of_fold(whole, split, named).items()}
    comparison = Comparison(
        log=scored,
        fold_numbers=split.numbers[start:],
        p_correct=ours | outside,
        first_attempt=lambda: splits.first_answers(whole, "item")[start:],
        how=how,
        metrics=options.get("metrics") or {},
        resamples=options.get("resamples", 1000),
        seed=seed,
    )
    return comparison if details else comparison.scores


def columns_read(models: Mapping[str, Model], folds: object, predictions: Mapping[str, Any]) -> set[str]:
    """The optional columns that the scores may depend on. An export can have dozens of others."""
    named = {name for name in (folds, *predictions.values()) if isinstance(name, str)}
    return named.union(("item", "time"), *(model.columns for model in models.values()))


def _check(options: _Options) -> None:
    for name in options.keys() - _Options.__annotations__.keys():
        raise UnknownOptionError(
            f"compare has no option {name!r}.{suggestion(name, _Options.__annotations__)}"
        )
    folds, by = options.get("folds"), options.get("by")
    check_choice("by", by or "learner", ("learner", "time"))
    if options.get("test") is not None and (folds is not None or by):
        raise InputError("A test log takes the place of folds. Give test, or folds and by, but not both.")
    if isinstance(folds, str) and by:
        raise InputError(f"The folds come from the column {folds!r}, so by={by!r} has no use. Leave one out.")
    if folds is not None and not isinstance(folds, str):
        check_whole("folds", folds, 1 if by == "time" else 2, MOST_FOLDS)
    check_whole("resamples", options.get("resamples", 1000), 100, MOST_RESAMPLES)
    check_whole("seed", options.get("seed", 0), 0, 2**63)
    for option in "predictions", "metrics":
        if not isinstance(options.get(option), Mapping | None):
            raise InputError(f"Give {option} as a dict, by the names that the table should show.")
    for name, metric in (options.get("metrics") or {}).items():
        if name in ("model", "skill", "fold", "rows", *SCORES) or not callable(metric):
            raise InputError(
                f"The metric {name!r} needs a name of its own and a function(correct, p_correct)."
            )


def _split(log: Log, folds: int | str | None, by: str | None, seed: int) -> tuple[splits.Split, str]:
    if isinstance(folds, str):
        return splits.by_column(log, folds, MOST_FOLDS), f"in the folds of the column {folds!r}"
    if by == "time":
        split = splits.by_time(log, folds or 5)
        clock = "time" if log.has("time") else "each learner's order"
        return split, f"in {split.numbers.max()} folds by {clock}"
    return splits.by_learner(log, folds or 5, seed), f"in {folds or 5} folds by learner"


def _with_test(train: Log, test: Log) -> tuple[Log, splits.Split, str]:
    """Both logs as one, in which a learner who is in both carries their state over."""
    if not test.can_follow(train):
        test = replace(
            test, frame=test.frame.with_columns(learner="test: " + test.frame["learner"].cast(pl.String))
        )
    whole = test.after(train)
    if all(part.has("time") and not part.has("order") for part in (train, test)):
        # Times put the two logs in one order, so a later training row never informs an earlier test row.
        whole = replace(whole, frame=whole.frame.drop("order"))
    numbers = np.repeat(np.array([splits.NEVER_TESTED, 1], np.int32), [len(train), len(test)])
    how = f"of {test.reading.source}"
    if shared := test.labels("learner").names.is_in(train.labels("learner").names.implode()).sum():
        how += f", where {shared:,} of the learners continue from their answers in {train.reading.source}"
    return whole, splits.Split(numbers), how


def _out_of_fold(log: Log, split: splits.Split, models: dict[str, Model]) -> dict[str, Floats]:
    p_correct = {name: np.full(len(log), np.nan) for name in models}
    for fold in split.folds(log) if models else ():
        train, shown = log.take(fold.train), log.take(fold.shown)
        for name, model in models.items():
            label = f"{name}, fold {fold.number} of {split.numbers.max()}"
            p_correct[name][fold.test] = predictions_of(model, train, shown, label)[fold.test[fold.shown]]
    return p_correct

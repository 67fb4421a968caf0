"""The KDD Cup 2010 experiment, on the files as the cup ships them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from knowtrace.data.labels import BLANK
from knowtrace.data.log import Log
from knowtrace.data.options import FilePath
from knowtrace.data.read import read_log
from knowtrace.errors import InputError
from knowtrace.evaluation.entrants import Models, check_skills, entrants, predictions_of
from knowtrace.evaluation.metrics import Floats, score
from knowtrace.files import replacing
from knowtrace.models.base import Model
from knowtrace.models.checks import check_choice
from knowtrace.models.names import DEFAULT_MODEL
from knowtrace.progress import report

PUBLISHED_ROWS = {
    "bkt": (1, False),
    "bkt-individual": (3, False),
    "irt": (1, True),
    "irt-laplace": (1, True),
    "irt-bkt-laplace": (3, True),
    "irt-bkt": (3, True),
}
"""What a test row needs: so many train rows of its (skill, learner), and whether its item in train."""

TABLE_MODELS = ("bkt", "bkt-individual", "irt-laplace", "irt-bkt-laplace", "irt-bkt")


def kddcup(
    train: FilePath | Log,
    test: FilePath | Log,
    models: Models | None = None,
    *,
    rows: Literal["all", "published"] = "all",
) -> pl.DataFrame:
    """Fit each model on a train file and score it on the master file.

    With `rows="published"`, each model is scored only on the rows that the article kept for it.
    """
    check_choice("rows", rows, ("all", "published"))
    named = entrants(TABLE_MODELS if models is None else models)
    test = read_steps(test)
    if not test.has("correct"):
        raise InputError(
            f"{test.reading.source} has no answers to score. Give the master file, or use kddcup_submission."
        )
    train = read_steps(train)
    table = []
    for name, p_correct in _predictions(train, test, named):
        scored = test.answered
        if rows == "published":
            scored &= _published_rows(train, test, *PUBLISHED_ROWS[named[name].name])
        table.append({"model": name, **score(test.outcomes[scored], p_correct[scored])})
    published = ("model", "rows", "correct_rate", "rmse", "auc", "accuracy", "delta_accuracy")
    return pl.DataFrame(table).select(*published, pl.exclude(published))


def kddcup_submission(
    train: FilePath | Log,
    test: FilePath | Log,
    model: str | Model = DEFAULT_MODEL,
    path: FilePath | None = None,
) -> pl.DataFrame:
    """Predict a test file: `Row` and `Correct First Attempt`. With `path`, also write the cup's form."""
    named, test = entrants([model]), read_steps(test)
    ((_, p_correct),) = _predictions(read_steps(train), test, named)
    submission = pl.DataFrame({"Row": test.frame["order"].cast(pl.Int64), "Correct First Attempt": p_correct})
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_bytes(submission_text(submission))
    return submission


def submission_text(submission: pl.DataFrame) -> bytes:
    return submission.write_csv(separator="\t", float_scientific=False).encode()


def read_steps(source: FilePath | Log) -> Log:
    """The six columns that the experiment uses. Test files have no times, so no model is given any."""
    if isinstance(source, Log):
        return source
    report("Reading")
    log = read_log(
        source,
        learner="Anon Student Id",
        skill="Problem Hierarchy",
        item="Problem Name + Step Name",
        item_group="Step Name",
        correct="Correct First Attempt",
        order="Row",
        keep=("item", "item_group"),
    )
    return replace(log, frame=log.frame.drop("time", strict=False))


def _predictions(train: Log, test: Log, models: dict[str, Model]) -> Iterator[tuple[str, Floats]]:
    # As questions, test rows are predicted from the train rows before them and move no state.
    questions = Log(test.frame.with_columns(correct=pl.lit(None, pl.Int8)), test.reading)
    both = questions.after(train)
    order = np.concatenate([train.frame["order"].to_numpy(), _test_order(train, test)])
    both = replace(both, frame=both.frame.with_columns(order=order))
    check_skills(models.values(), train)
    for name, model in models.items():
        yield name, predictions_of(model, train, both, name)[len(train) :]


def _test_order(train: Log, test: Log) -> Floats:
    """Where the test rows fall among the train rows.

    The development sets number both files as one. The challenge sets number each from 1, but a test
    problem is the last that its learner did in a unit, so it follows their train rows in that unit.
    """
    rows = test.frame["order"].cast(pl.Float64)
    if not train.frame["order"].cast(pl.Float64).is_in(rows.implode()).any():
        return rows.to_numpy()

    def steps(frame: pl.DataFrame) -> pl.DataFrame:
        unit = pl.col("skill").cast(pl.String).str.replace(r", Section .*", "")
        return frame.select(pl.col("learner").cast(pl.String), "order", unit=unit)

    ends = steps(train.frame.group_by("learner", "skill").agg(pl.max("order")))
    ends = ends.group_by("learner", "unit").agg(end=pl.max("order").cast(pl.Float64))
    placed = steps(test.frame).join(ends, on=["learner", "unit"], how="left", maintain_order="left")
    # A unit with no train rows goes where the learner's previous test row went.
    end = pl.col("end").forward_fill().over("learner", order_by="order").fill_null(0)
    return placed.select(end + pl.col("order").rank() / (len(test) + 1)).to_series().to_numpy()


def _published_rows(train: Log, test: Log, fewest: int, needs_item: bool) -> NDArray[np.bool_]:
    def pairs(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.col("learner", "skill").cast(pl.String))

    seen = pairs(train.frame.group_by("learner", "skill").agg(seen=pl.count("correct")))
    counts = pairs(test.frame).join(seen, on=["learner", "skill"], how="left", maintain_order="left")["seen"]
    kept = counts.fill_null(0).to_numpy() >= fewest
    return kept & (test.labels("item").recoded(train.labels("item").names) != BLANK) if needs_item else kept

"""knowtrace, as a library call on a frame and as whole commands."""

import sys
from pathlib import Path

import polars as pl

from benchmarks.adapters import worker
from benchmarks.harness import Result
from benchmarks.timing import run

COMMAND = Path(sys.executable).with_name("knowtrace")


def in_memory(case, model, repeats=5):
    """Fit and predict on pandas frames, compiled and warm."""
    return Result(model, *worker.launch(sys.executable, model, case, repeats))


def whole_process(case, model, repeats=3):
    """From the file to a saved model, and from that to a file of predictions."""
    saved, predicted = case.scratch / f"{model}.json", case.scratch / f"{model}.parquet"
    # The small file first, so that no timed run compiles.
    run(COMMAND, "fit", case.test, "--model", model, "-o", saved)
    run(COMMAND, "predict", saved, case.test, "-o", predicted)
    fit = run(COMMAND, "fit", case.train, "--model", model, "-o", saved, repeats=repeats)
    predict = run(COMMAND, "predict", saved, case.test, "-o", predicted)
    p_correct = pl.read_parquet(predicted, columns=["p_correct"]).to_series().to_numpy()
    return Result(model, fit.seconds, predict.seconds, fit.peak_mb, p_correct)

"""hmm-scalable's Baum-Welch solver (`trainhmm -s 1.1`), as whole processes."""

import numpy as np
import polars as pl

from benchmarks.harness import Result
from benchmarks.timing import run

NAME = "hmm-scalable"


def converted(source, folder):
    """The log in hmm-scalable's own format: 1 for right or 2 for wrong, learner, item, skill."""
    target = folder / f"{source.name}.hmm"
    if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
        rows = pl.scan_csv(source, infer_schema=False)
        # It needs an item and ignores it, so it gets the shortest.
        rows.select(
            2 - pl.col("correct").cast(pl.Int8), "learner", pl.lit("i").alias("item"), "skill"
        ).sink_csv(target, separator="\t", include_header=False)
    return target


def whole_process(case, trainhmm):
    train, test = converted(case.train, case.scratch), converted(case.test, case.scratch)
    model, predicted = case.scratch / "hmm_model.txt", case.scratch / "hmm_predictions.txt"
    fit = run(trainhmm, "-s", "1.1", train, model)
    predict = run(trainhmm.with_name("predicthmm"), "-p", "1", test, model, predicted)
    return Result(NAME, fit.seconds, predict.seconds, fit.peak_mb, np.loadtxt(predicted, usecols=0))

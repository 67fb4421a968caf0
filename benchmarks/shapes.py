"""Each method on logs of awkward shapes, from a log that has been read, on one thread and on all."""

from functools import partial

import numpy as np
import polars as pl

import knowtrace as kt
from benchmarks import harness
from benchmarks.timing import timed
from knowtrace.models.registry import make_model


def grouped(answers):
    return kt.simulate(learners=answers // 2000, skills=500, skills_per_learner=100, answers=20, skew=1)


def in_time_order(answers):
    log = grouped(answers)
    log = log.with_columns(wait=np.random.default_rng(0).random(log.height))
    share = (pl.col("wait").cum_sum() / pl.col("wait").sum()).over("learner")
    return log.with_columns(time=1.7e9 + 1e7 * share).drop("wait").sort("time")


SHAPES = {
    "grouped by learner": grouped,
    "in time order": in_time_order,
    "newest first": lambda answers: in_time_order(answers).reverse(),
    "one skill": lambda answers: kt.simulate(learners=answers // 20, skills=1, answers=20, skew=1),
    "50,000 skills": lambda answers: kt.simulate(
        learners=answers // 500, skills=50_000, skills_per_learner=100, answers=5, skew=0.5
    ),
}


def seconds(name, log):
    one_thread, _ = timed(partial(make_model(name, threads=1).fit, log))
    fit, model = timed(partial(make_model(name).fit, log))
    methods = {
        method: timed(partial(getattr(model, method), log))[0] for method in ("predict", "mastery", "decode")
    }
    return {"fit_one_thread": one_thread, "fit": fit, **methods}


def main():
    parser = harness.options(__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[2], help="sizes; default: 2")
    given = parser.parse_args()
    harness.show_machine()
    rows = []
    for name in given.model or ["bkt"]:
        seconds(name, kt.read_log(in_time_order(20_000)))  # So that no timed call compiles.
        for millions in given.millions:
            for shape, make in SHAPES.items():
                log = kt.read_log(make(round(millions * 1e6)).drop("state"))
                rows.append({"model": name, "shape": shape, "answers": len(log), **seconds(name, log)})
    harness.show(pl.DataFrame(rows))


if __name__ == "__main__":
    main()

"""Fit and predict on real logs, beside pyBKT and hmm-scalable.

knowtrace and pyBKT start from a pandas frame in memory; hmm-scalable can only start from a file.
"""

import tempfile
from pathlib import Path

import polars as pl

import knowtrace as kt
from benchmarks import harness
from benchmarks.adapters import hmm_scalable, ours, pybkt
from knowtrace.models.registry import make_model


def mastery_after_ten_wrong(case, name):
    """The highest, over a log's skills."""
    model = make_model(name).fit(case.train)
    skills = kt.read_log(case.train).tags.names.to_frame("skill")
    wrong = pl.concat([skills] * 10).with_columns(learner="new " + pl.col("skill"), correct=0)
    return model.mastery(wrong)["mastery"].max()


def main():
    parser = harness.options(__doc__)
    parser.add_argument("logs", nargs="+", type=Path, help="folders with train.csv[.gz] and test.csv[.gz]")
    parser.add_argument("--repeats", type=int, default=5, help="runs of ours, of which the median counts")
    given = parser.parse_args()
    models = given.model or ["bkt"]
    harness.show_machine()
    if not given.pybkt:
        print("pyBKT is left out: give its Python with --pybkt.\n")
    if not given.trainhmm:
        print("hmm-scalable is left out: trainhmm is not on PATH.\n")

    rows = []
    for folder in map(Path.resolve, given.logs):
        files = [next(folder.glob(f"{part}.csv*"), None) for part in ("train", "test")]
        if None in files:
            parser.error(f"{folder} needs a train.csv and a test.csv, gzipped or not")
        with tempfile.TemporaryDirectory() as scratch:
            case = harness.Case(folder.name, *files, Path(scratch))
            for name in models:
                safety = {"mastery_after_10_wrong": mastery_after_ten_wrong(case, name)}
                rows.append(harness.row(case, ours.in_memory(case, name, given.repeats)) | safety)
            if given.pybkt:
                rows.append(harness.row(case, pybkt.in_memory(case, given.pybkt)))
            if given.trainhmm:
                rows.append(harness.row(case, hmm_scalable.whole_process(case, given.trainhmm)))

    table = pl.DataFrame(rows)
    harness.show(table)
    for name in models if given.pybkt else []:
        ratios = harness.speedups(table, name, pybkt.NAME)
        harness.show(ratios)
        fit, predict = ratios.select(pl.col("fit_speedup", "predict_speedup").log().mean().exp()).row(0)
        print(f"{name} against pyBKT, geometric mean: fit {fit:.1f} times as fast, predict {predict:.1f}\n")


if __name__ == "__main__":
    main()

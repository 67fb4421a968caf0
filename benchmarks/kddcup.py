"""Fit IRT-BKT as published to a KDD Cup 2010 train file, beside pyBKT's plain BKT; then to simulated logs.

Both tools start from a pandas frame of the same rows. The simulated logs are drawn from the fitted model, at
the size of the file and at ten times that.
"""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness
from benchmarks.adapters import ours, pybkt
from knowtrace.evaluation.kdd import read_steps
from knowtrace.models.registry import make_model

COLUMNS = ("learner", "skill", "item", "correct")


def case_of(name, rows, folder):
    """Only the fit is measured, so the test file is a token."""
    case = harness.Case(name, folder / f"{name}.csv", folder / f"{name}_test.csv", folder)
    rows.select(COLUMNS).write_csv(case.train)
    rows.select(COLUMNS).head(2000).write_csv(case.test)
    return case


def line(case, rows, result):
    costs = {"fit_s": result.fit_seconds, "peak_mb": round(result.peak_mb)}
    return {"log": case.name, "rows": rows.height, "tool": result.tool, **costs}


def main():
    parser = harness.options(__doc__)
    parser.add_argument("train", type=Path, help="a train file, as KDD Cup 2010 ships it")
    parser.add_argument("--repeats", type=int, default=3, help="runs of ours, of which the median counts")
    given = parser.parse_args()
    harness.show_machine()
    if not given.pybkt:
        print("pyBKT is left out: give its Python with --pybkt.\n")

    log = read_steps(given.train)
    real = log.frame.sort("order")
    learners, pairs = real["learner"].n_unique(), real.select("learner", "skill").n_unique()
    shape = {"skills_per_learner": round(pairs / learners), "answers": real.height / pairs, "skew": 1.0}
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        kdd = case_of("kdd", real, Path(scratch))
        if given.pybkt:
            lines.append(line(kdd, real, pybkt.in_memory(kdd, given.pybkt)))
        for name in given.model or ["irt-bkt-laplace"]:
            model = make_model(name).fit(log)
            print(f"{name} {'converged' if model.summary.converged else 'did not converge'} on the file.\n")
            lines.append(line(kdd, real, ours.in_memory(kdd, name, given.repeats)))
            for times in (1, 10):
                rows = model.simulate(learners=times * learners, **shape)
                case = case_of(f"simulated {times}x", rows, Path(scratch))
                lines.append(line(case, rows, ours.in_memory(case, name, given.repeats)))
    harness.show(pl.DataFrame(lines).with_columns(us_per_row=1e6 * pl.col("fit_s") / pl.col("rows")))


if __name__ == "__main__":
    main()

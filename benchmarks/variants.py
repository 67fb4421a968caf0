"""BKT's variants beside pyBKT's, and how often intervals cover the truth.

pyBKT refuses a skill, item or pair that it has not fitted, so both tools get the test rows without those.
Its C++ build, which is the one to time, filters every class with the first one's parameters. So predictions
from the same parameters are checked against its pure Python build.
"""

import argparse
import json
import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import knowtrace as kt
from benchmarks import harness
from benchmarks.timing import ROOT, timed
from knowtrace.data.frames import to_pandas
from knowtrace.evaluation.metrics import score

# By pyBKT's name: its options, and ours.
VARIANTS = {
    "forgets": ({"forgets": True}, {"forgets": True}),
    "multiprior": ({"multiprior": True}, {"prior_by": "first answer"}),
    "multilearn": ({"multilearn": "item"}, {"learn_by": "item"}),
    "multigs": ({"multigs": "item"}, {"guess_slip_by": "item"}),
    "multipair": ({"multipair": "item"}, {"learn_by_pair": "item"}),
    "together": (
        {"multigs": "item", "multilearn": "item", "forgets": True},
        {"guess_slip_by": "item", "learn_by": "item", "forgets": True},
    ),
}
SEQUENCE = ("learner", "skill")
RANGES = {"prior": (0.1, 0.6), "learn": (0.05, 0.3), "guess": (0.1, 0.3), "slip": (0.05, 0.2)}


def read(folder, every):
    """Train and test, cut to every so many skills, under names that are safe as regular expressions."""
    train, test = (
        pl.read_csv(next(folder.glob(f"{part}.csv*")), columns=[*SEQUENCE, "item", "correct"])
        for part in ("train", "test")
    )
    skills = train["skill"].unique().sort().gather_every(every)
    names = {skill: f"s{number}" for number, skill in enumerate(skills)}
    return [
        log.with_columns(pl.col("skill").replace_strict(names, default=None)).drop_nulls("skill")
        for log in (train, test)
    ]


def predictable(train, test, theirs):
    """The test rows that pyBKT accepts. For pairs, a sequence stops short of its first new one."""
    if "multipair" in theirs:
        pair = pl.struct("skill", "item", previous=pl.col("item").shift().over(SEQUENCE))
        new = ~pair.is_in(train.select(pair).to_series().implode()) & pair.struct["previous"].is_not_null()
        return test.with_columns(new=new).filter(pl.col("new").cum_sum().over(SEQUENCE) == 0).drop("new")
    classes = ["item"] if "item" in theirs.values() else ["correct"] if "multiprior" in theirs else []
    return test.join(train, on=["skill", *classes], how="semi", maintain_order="left")


def run_pybkt(job, folder, theirs, given):
    """Its seconds and predictions, or None if it was stopped at the limit."""
    if not (saved := folder / f"{job}.npz").exists():
        worker = [given.pybkt, "-W", "ignore", "-m", "benchmarks.adapters.pybkt_variant"]
        build = {} if job == "fit" else {"PYTHONPATH": str(given.pure.resolve())}
        try:
            command = [*worker, job, folder, json.dumps(theirs)]
            subprocess.run(command, cwd=ROOT, env=os.environ | build, timeout=given.limit, check=True)
        except subprocess.TimeoutExpired:
            return None
    return np.load(saved)


def beside_pybkt(train, test, variant, folder, given):
    theirs, ours = VARIANTS[variant]
    test, frame = predictable(train, test, theirs), to_pandas(train)
    # pyBKT's multiprior predicts a first answer from itself, so that row is no test.
    scored = test.select((pl.int_range(pl.len()).over(SEQUENCE) > 0) | (variant != "multiprior")).to_series()

    def log_loss(p_correct):
        return score(test["correct"].filter(scored).to_numpy(), np.asarray(p_correct)[scored])["log_loss"]

    seconds, model = timed(lambda: kt.BKT(**ours).fit(frame), 3)
    row = {"rows": scored.sum(), "fit_s": seconds, "log_loss": log_loss(model.predict(test)["p_correct"])}
    if not given.pybkt:
        return row
    folder.mkdir(parents=True, exist_ok=True)
    train.write_csv(folder / "train.csv")
    test.write_csv(folder / "test.csv")
    if (peer := run_pybkt("fit", folder, theirs, given)) is None:
        return row | {"note": f"pyBKT stopped at {given.limit:g} s"}
    row |= {
        "pybkt_s": float(peer["seconds"]),
        "speedup": float(peer["seconds"]) / seconds,
        "extra_log_loss": row["log_loss"] - log_loss(peer["p_correct"]),
    }
    if given.pure and (peer := run_pybkt("predict", folder, theirs, given)) is not None:
        columns = {option: column for option, column in ours.items() if option != "forgets"}
        with warnings.catch_warnings(action="ignore"):
            imported = kt.BKT.from_params(folder / "params.csv", **columns).predict(test)["p_correct"]
        row["largest_difference"] = f"{np.abs(imported.to_numpy() - peer['p_correct'])[scored].max():.0e}"
    return row


def coverage(skills, forgets, answers=10, seed=0):
    """The share of 95% intervals that hold the truth, over skills with 200 learners each."""
    random = np.random.default_rng(seed)
    ranges = RANGES | ({"forget": (0.02, 0.1)} if forgets else {})
    truth = {name: random.uniform(*span, skills) for name, span in ranges.items()}
    model = kt.BKT.from_params({"skill": [f"{skill:06}" for skill in range(skills)], **truth})
    fitted = kt.BKT(forgets=forgets).fit(model.simulate(learners=200, answers=answers, seed=seed))
    found = fitted.params(interval=0.95)
    inside = {
        name: ((found[f"{name}_low"] <= values) & (found[f"{name}_high"] >= values)).fill_null(False).mean()
        for name, values in truth.items()
    }
    return {"forgets": forgets, "answers": answers, **inside}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="folders with train.csv[.gz] and test.csv[.gz]")
    parser.add_argument("--pybkt", type=harness.program, metavar="PYTHON", help="one with pyBKT's C++ build")
    parser.add_argument("--pure", type=Path, metavar="FOLDER", help="one that holds its pure Python build")
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="repeatable; default: all")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth skill")
    parser.add_argument("--limit", type=float, default=60, help="seconds after which pyBKT is stopped")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep pyBKT's results here, and reuse them"
    )
    parser.add_argument("--fits", type=int, default=1000, help="simulated skills for coverage; 0 for none")
    given = parser.parse_args()
    harness.show_machine()
    if given.fits:
        settings = [(forgets, answers) for forgets in (False, True) for answers in (10, 20)]
        harness.show(pl.DataFrame([coverage(given.fits, *setting) for setting in settings]))
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for log in map(Path.resolve, given.logs):
            train, test = read(log, given.every)
            for variant in given.variant or VARIANTS:
                folder = (given.keep or Path(scratch)).resolve() / f"{log.name}-{variant}-{given.every}"
                rows.append(
                    {"log": log.name, "variant": variant} | beside_pybkt(train, test, variant, folder, given)
                )
    if rows:
        harness.show(pl.DataFrame(rows, infer_schema_length=None))


if __name__ == "__main__":
    main()

"""How long reading takes: a big clean file beside polars alone, and each layout at two sizes."""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.timing import run, timed
from knowtrace import read_log
from knowtrace.data.tables import write_table
from knowtrace.errors import ReadingNote

# Both scripts end with learner and skill as small integers. The second checks nothing.
OURS = "from knowtrace import read_log\nwork = lambda path: read_log(path, keep=()).tags"
BARE = """import polars as pl
types = {"learner": pl.Categorical, "skill": pl.Categorical, "correct": pl.Int8}
work = lambda path: pl.scan_csv(path, schema_overrides=types).select(*types).collect(engine="streaming")"""
CLOCK = (
    "\nimport sys, time\nstart = time.perf_counter()\nwork(sys.argv[1])\nprint(time.perf_counter() - start)"
)


def answers(count):
    """Runs of 20 answers by 6,000 learners on 500 skills, with text for ids."""
    random = np.random.default_rng(0)
    runs = {
        name: np.repeat(random.integers(size, size=count // 20), 20)
        for name, size in [("learner", 6000), ("skill", 500)]
    }
    frame = pl.LazyFrame(
        runs | {"item": random.integers(20_000, size=count), "correct": random.integers(2, size=count)}
    )
    return frame.with_columns(
        pl.format(f"{name}_{{}}", name).alias(name) for name in ("learner", "skill", "item")
    )


def layouts(count):
    """For each layout: a file name, its content with `count` answers, and the options that it needs."""
    log = answers(count).collect()
    row = pl.int_range(count)
    moment = (row * 1000 + 1_700_000_000_000).cast(pl.Datetime("ms"))
    outcome = pl.col("correct").replace_strict({0: "incorrect", 1: "correct"})
    step = {
        "Row": row,
        "Anon Student Id": "learner",
        "Problem Name": "item",
        "Step Name": "skill",
        "KC (Default)": "skill",
    }
    grid = log["correct"].to_numpy().reshape(-1, 20)
    people = {"Surname": np.arange(len(grid)).astype(str)}
    moodle = people | {"First name": "A", "Grade/20.00": grid.sum(axis=1)}
    statements = (
        {
            "actor": {"mbox": learner},
            "verb": {"id": "answered"},
            "object": {"id": item},
            "result": {"success": bool(right)},
        }
        for learner, _, item, right in log.iter_rows()
    )
    yield "long.csv", log, {}
    yield "iso-times.csv", log.with_columns(time=moment), {}
    yield "typed-times.csv", log.with_columns(time=moment.dt.strftime("%d/%m/%Y %I:%M:%S %p")), {}
    yield "long.parquet", log, {}
    yield "long.jsonl", log, {}
    yield "long.xlsx", log, {}
    yield "assistments.csv", log.select("correct", order_id=row, user_id="learner", skill_name="skill"), {}
    yield "steps.tsv", log.select(**step, **{"First Attempt": outcome}), {}
    yield "transactions.tsv", log.select(**step, Outcome=outcome, **{"Attempt At Step": 1}), {}
    yield (
        "gradebook.csv",
        pl.DataFrame({"Name": people["Surname"]} | {f"Q{n}": grid[:, n] for n in range(20)}),
        {},
    )
    yield "moodle.csv", pl.DataFrame(moodle | {f"Q. {n} /1.00": grid[:, n] for n in range(20)}), {}
    yield "xapi.jsonl", "\n".join(map(json.dumps, statements)), {}
    lines = (",".join(map(str, cells)) for cells in grid.tolist())
    yield "three-line.txt", "".join(f"20\n{line}\n{line}\n" for line in lines), {"format": "three-line"}
    hmm = log.select(2 - pl.col("correct"), "learner", "item", "skill")
    yield "hmm.txt", hmm.write_csv(separator="\t", include_header=False), {"format": "hmm-scalable"}


def layout_seconds(count, folder):
    seconds = {}
    for name, content, options in layouts(count):
        path = folder / name
        if isinstance(content, str):
            path.write_text(content)
        else:
            write_table(content, path)
        seconds[name], log = timed(lambda path=path, options=options: read_log(path, **options), repeats=3)
        assert len(log) == count, name
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=20, help="rows of the clean file; 0 skips it")
    parser.add_argument(
        "--thousands", type=int, default=50, help="answers in each smaller layout; 0 skips them"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore", ReadingNote)
    harness.show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        if given.millions:
            path = Path(scratch, "big.csv")
            answers(given.millions * 1_000_000).sink_csv(path)
            scripts = {"read_log": OURS, "polars alone": BARE}
            runs = {
                name: run(sys.executable, "-c", script + CLOCK, path, repeats=3)
                for name, script in scripts.items()
            }
            rows = [(name, float(done.stdout), round(done.peak_mb)) for name, done in runs.items()]
            harness.show(pl.DataFrame(rows, ["reader", "seconds", "peak_mb"], orient="row"))
        if given.thousands:
            small, large = (layout_seconds(given.thousands * size, Path(scratch)) for size in (1000, 4000))
            rows = [(name, small[name], large[name], large[name] / small[name]) for name in small]
            harness.show(
                pl.DataFrame(rows, ["file", "seconds", "with_4_times_the_rows", "ratio"], orient="row")
            )


if __name__ == "__main__":
    main()

"""The tracker in memory, beside pyBKT's roster; and how many answers following `recommend` saves."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import knowtrace as kt
from benchmarks import harness
from benchmarks.timing import run, timed
from knowtrace.models.registry import make_model

LONG, WINDOW = 100_000, 2_000


def microseconds(tracker, rows):
    """For each call of `observe`, with an item, an id and a time."""

    def observe():
        for learner, skill, correct, item, number, id in rows:
            tracker.observe(learner, skill, correct, item, time=number, id=id)

    return timed(observe)[0] / len(rows) * 1e6


def speeds(name, log):
    model = make_model(name).fit(log)
    numbered = log.select("learner", "skill", "correct", "item", time=1.7e9 + pl.int_range(pl.len()))
    numbered = numbered.with_columns(id=pl.col("time").cast(pl.String))
    rows, runs = numbered.rows(), []
    for _ in range(3):
        tracker = kt.Tracker(model)
        tracker.warm_up()
        runs.append(microseconds(tracker, rows))
    row = {"model": name, "observe_us": np.median(runs)}
    learners = log["learner"].unique(maintain_order=True).head(20)
    for column, limit in (("recommend_one_ms", 1), ("recommend_all_ms", None)):
        calls = [timed(partial(tracker.recommend, learner, limit=limit))[0] for learner in learners]
        row[column] = np.median(calls) * 1e3

    # One learner gives the same answers again and again, so that early and late ones differ only in number.
    window = numbered.head(WINDOW).rows()
    costs = [
        microseconds(
            tracker,
            [("one", *answer[1:4], 1.7e9 + start + n, f"one {start + n}") for n, answer in enumerate(window)],
        )
        for start in range(0, LONG + 3 * WINDOW, WINDOW)
    ]
    row |= {"early_us": np.median(costs[:5]), "at_100000th_us": np.median(costs[-5:])}
    kt.Tracker(model).fill(log.head(100))
    empty = [kt.Tracker(model) for _ in range(3)]
    row["fill_ms"] = timed(lambda: empty.pop().fill(log), 3)[0] * 1e3
    row["batch_mastery_ms"] = timed(lambda: model.mastery(log), 3)[0] * 1e3
    return row


def policies(learners, seed=0):
    """Answers for each learner, and the share of skills left while not known: by `recommend`, and by the
    smallest fixed number of questions that leaves no more.

    The tracker's model is fitted to an earlier class, and never sees the true parameters or states.
    """
    draw, skills = np.random.default_rng(seed), [f"skill {n}" for n in range(8)]
    spans = {"prior": (0.1, 0.5), "learn": (0.05, 0.3), "guess": (0.1, 0.3), "slip": (0.05, 0.15)}
    truth = kt.BKT.from_params(
        {"skill": skills, **{name: draw.uniform(*span, len(skills)) for name, span in spans.items()}}
    )
    tracker = kt.Tracker(kt.BKT().fit(truth.simulate(learners=300, answers=15, seed=seed + 1)))
    # What each learner would answer at each opportunity, and whether they would know the skill by then.
    future = truth.simulate(learners=learners, answers=300, seed=seed + 2)
    correct, known = (
        future[name].to_numpy().reshape(learners, len(skills), -1) for name in ("correct", "state")
    )
    taken = np.zeros((learners, len(skills)), int)
    for learner in range(learners):
        while not (advice := tracker.recommend(learner, limit=1)).done:
            skill = skills.index(advice.skill)
            tracker.observe(learner, advice.skill, correct[learner, skill, taken[learner, skill]])
            taken[learner, skill] += 1
    false_mastery = 1 - np.take_along_axis(known, taken[..., None], 2).mean()
    false_after = 1 - known.mean(axis=(0, 1))
    fixed = int(np.argmax(false_after <= false_mastery))
    return pl.DataFrame(
        {
            "policy": ["recommend", f"{fixed} questions a skill"],
            "answers_per_learner": [taken.sum(axis=1).mean(), float(fixed * len(skills))],
            "false_mastery": [false_mastery, false_after[fixed]],
        }
    )


def main():
    parser = harness.options(__doc__)
    parser.add_argument("log", nargs="?", type=Path, help="with an item column; default: a simulated one")
    parser.add_argument("--learners", type=int, default=1000, help="in the simulation of recommend")
    given = parser.parse_args()
    harness.show_machine()
    log = kt.read_log(given.log).frame if given.log else kt.simulate(learners=500, skills=20, items=20)
    log = log.select(pl.col("learner", "skill", "item").cast(pl.String), "correct")
    table = pl.DataFrame([speeds(name, log) for name in given.model or ["bkt"]])
    if given.pybkt:
        with tempfile.TemporaryDirectory() as scratch:
            log.head(5000).write_csv(path := Path(scratch, "log.csv"))
            peer = float(run(given.pybkt, "-m", "benchmarks.adapters.roster", path).stdout.split()[-1]) * 1e6
        print(f"pyBKT's Roster.update_state takes {peer:.1f} microseconds.\n")
        table = table.with_columns(speedup=peer / pl.col("observe_us"))
    else:
        print("pyBKT is left out: give its Python with --pybkt.\n")
    harness.show(table)
    if given.learners:
        harness.show(policies(given.learners))


if __name__ == "__main__":
    main()

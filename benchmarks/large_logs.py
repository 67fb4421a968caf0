"""From a large simulated file to a saved model, as whole processes, beside hmm-scalable."""

import tempfile
from pathlib import Path

import polars as pl

import knowtrace as kt
from benchmarks import harness
from benchmarks.adapters import hmm_scalable, ours, pybkt
from knowtrace.files import replacing

SKILLS, SKILLS_PER_LEARNER, MEAN_ANSWERS, SKEW = 500, 167, 20, 1.0
LEARNERS_PER_MILLION, TEST_LEARNERS = 300, 100


def simulated(millions, folder):
    """A case of about that many million training answers, made once and then reused."""
    name = f"{millions:g}M"
    case = harness.Case(name, folder / name / "train.csv", folder / name / "test.csv", folder / name)
    if not case.test.exists():
        case.scratch.mkdir(parents=True, exist_ok=True)
        answers = kt.simulate(
            learners=round(millions * LEARNERS_PER_MILLION) + TEST_LEARNERS,
            skills=SKILLS,
            skills_per_learner=SKILLS_PER_LEARNER,
            answers=MEAN_ANSWERS,
            skew=SKEW,
        ).select("learner", "skill", "correct")
        held_out = pl.col("learner").is_in(answers["learner"].unique().sort().head(TEST_LEARNERS).implode())
        for path, rows in (case.train, ~held_out), (case.test, held_out):
            with replacing(path) as scratch:
                answers.filter(rows).write_csv(scratch)
    return case


def main():
    parser = harness.options(__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[2, 20], help="sizes; default: 2 20")
    parser.add_argument("--folder", type=Path, help="keep the simulated files here, and reuse them")
    parser.add_argument("--alone", action="store_true", help="leave hmm-scalable out")
    given = parser.parse_args()
    models = given.model or ["bkt"]
    trainhmm = None if given.alone else given.trainhmm
    harness.show_machine()
    if not given.trainhmm:
        print("hmm-scalable is left out: trainhmm is not on PATH.\n")

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for millions in given.millions:
            case = simulated(millions, (given.folder or Path(scratch)).resolve())
            results = [ours.whole_process(case, name) for name in models]
            if trainhmm:
                results.append(hmm_scalable.whole_process(case, trainhmm))
            if given.pybkt:
                results.append(pybkt.in_memory(case, given.pybkt))
            rows += [harness.row(case, result) for result in results]

    table = pl.DataFrame(rows)
    harness.show(table)
    for name in models if trainhmm else []:
        harness.show(harness.speedups(table, name, hmm_scalable.NAME))


if __name__ == "__main__":
    main()

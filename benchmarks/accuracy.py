"""Held-out accuracy on real logs, and whether those called masters go on to get their answers right."""

import argparse
from pathlib import Path

import polars as pl

from benchmarks import harness
from knowtrace.evaluation.metrics import score
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS, MODEL_NAMES
from knowtrace.models.registry import make_model
from knowtrace.models.tracing import is_mastered

PAIR = ("learner", "skill")


def after_mastery(predicted):
    """Each pair's next three answers after it is first mastered, leaving out retries at the same item."""
    answers, rights = pl.int_range(1, pl.len() + 1), pl.col("correct").cum_sum()
    mastered = is_mastered(pl.col("mastery_after"), answers, rights, MASTERY_THRESHOLD, MIN_ANSWERS)
    first_attempt = pl.col("item").ne_missing(pl.col("item").shift()).over("learner")
    later = predicted.filter(mastered.cum_max().shift(fill_value=False).over(PAIR), first_attempt)
    return later.group_by(PAIR).head(3)["correct"]


def measure(name, train, test):
    model = make_model(name).fit(train)
    predicted = model.predict(test)
    scores, following = (
        score(test["correct"].to_numpy(), predicted["p_correct"].to_numpy()),
        after_mastery(predicted),
    )
    return {
        **{key: scores[key] for key in ("auc", "log_loss", "calibration_error")},
        "mastered": model.mastery(test)["mastered"].sum(),
        "next_answers": len(following),
        "next_right": following.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, help="folders with train.csv[.gz] and test.csv[.gz]")
    parser.add_argument("--model", action="append", choices=MODEL_NAMES, help="default: irt-bkt and bkt")
    parser.add_argument(
        "--skill", default="skill", help="the column to take; logs without it are passed over"
    )
    given, rows = parser.parse_args(), []
    for folder in given.logs:
        logs = [pl.read_csv(next(folder.glob(f"{part}.csv*"))) for part in ("train", "test")]
        for name in given.model or ["irt-bkt", "bkt"] if given.skill in logs[0].columns else []:
            train, test = (log.with_columns(skill=given.skill) for log in logs)
            rows.append({"model": name, "log": folder.name, **measure(name, train, test)})
    table = pl.DataFrame(rows).sort("model", "log")
    harness.show(table)
    harness.show(
        table.group_by("model", maintain_order=True).agg(
            pl.col("auc", "log_loss", "calibration_error").mean(),
            pl.col("mastered").sum(),
            next_right=(pl.col("next_right") * pl.col("next_answers")).sum() / pl.col("next_answers").sum(),
        )
    )


if __name__ == "__main__":
    main()

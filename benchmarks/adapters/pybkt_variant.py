"""One variant in pyBKT's own environment. It reads its logs from a folder, and leaves its results there."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pyBKT.models import Model

from benchmarks.timing import timed


def predict(model, train, test, options):
    # Its guesses per item are found by position, so a log to predict must hold every item that was fitted.
    padding = train.drop_duplicates(["skill_name", "item"]) if "multigs" in options else train[:0]
    padding = padding.assign(user_id=[f"padding {row}" for row in padding.index], order_id=len(test))
    both = pd.concat([test.astype({"user_id": str}), padding], ignore_index=True)
    return model.predict(data=both).sort_index()["correct_predictions"].to_numpy()[: len(test)]


def main(job, folder, options):
    folder, options = Path(folder), json.loads(options)
    train, test = (
        pd.read_csv(folder / f"{part}.csv")
        .rename(columns={"learner": "user_id", "skill": "skill_name"})
        .assign(order_id=lambda frame: frame.index)
        for part in ("train", "test")
    )
    model, seconds = Model(seed=1), 0.0
    if job == "fit":
        seconds, _ = timed(lambda: model.fit(data=train, **options))
        model.save(folder / "model.pickle")
    else:
        model.load(folder / "model.pickle")
        model.parallel = False
        # Its fits reach guesses and slips of 0, which it then reads as 1.
        for skill in model.fit_model.values():
            for name in ("guesses", "slips"):
                skill[name] = skill[name].clip(1e-3, 1 - 1e-3)
        model.params().to_csv(folder / "params.csv")
    np.savez(folder / f"{job}.npz", seconds=seconds, p_correct=predict(model, train, test, options))


if __name__ == "__main__":
    main(*sys.argv[1:])

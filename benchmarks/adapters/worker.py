"""Times one Python tool on frames in memory, in a process of its own so that its peak memory is its own."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import run, timed


def launch(python, tool, case, repeats):
    """Seconds to fit, seconds to predict, peak megabytes, and the predictions."""
    saved = case.scratch / f"{tool}.npy"
    done = run(python, "-m", __name__, tool, case.train, case.test, saved, repeats)
    return *json.loads(done.stdout.splitlines()[-1]), done.peak_mb, np.load(saved)


def time_knowtrace(name, train, test, repeats):
    from knowtrace.models.registry import make_model

    make_model(name).fit(train.head(2000)).predict(test.head(2000))
    fit_seconds, model = timed(lambda: make_model(name).fit(train), repeats)
    predict_seconds, predicted = timed(lambda: model.predict(test), repeats)
    return fit_seconds, predict_seconds, predicted["p_correct"]


def time_pybkt(train, test, repeats):
    import pyBKT
    from pyBKT.models import Model

    if not any(path.suffix in (".so", ".pyd") for path in Path(pyBKT.__path__[0]).glob("fit/E_step*")):
        sys.exit("This is pyBKT's pure Python build, which is far slower. docs/benchmarks.md has the other.")

    def renamed(frame):
        # pyBKT reads skill names as regular expressions, so it gets plain ones.
        skills = frame["skill"].map(
            {name: "s" + str(name).encode().hex() for name in frame["skill"].unique()}
        )
        names = {"user_id": frame["learner"], "skill_name": skills, "order_id": frame.index}
        return frame[["correct"]].assign(**names)

    def fit():
        model = Model(seed=1)
        model.fit(data=train)
        return model

    train, test = renamed(train), renamed(test)
    fit_seconds, model = timed(fit, repeats)
    predict_seconds, predicted = timed(lambda: model.predict(data=test), repeats)
    return fit_seconds, predict_seconds, predicted.sort_values("order_id")["correct_predictions"]


def main(tool, train, test, saved, repeats):
    import pandas as pd

    job = pd.read_csv(train), pd.read_csv(test), int(repeats)
    *seconds, p_correct = time_pybkt(*job) if tool == "pyBKT" else time_knowtrace(tool, *job)
    np.save(saved, p_correct.to_numpy(float))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])

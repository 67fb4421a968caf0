"""Times pyBKT's `Roster.update_state` on a log's answers, in pyBKT's own environment."""

import sys

import pandas as pd
from pyBKT.models import Model, Roster

from benchmarks.timing import timed


def main(path):
    log = pd.read_csv(path, dtype={"learner": str, "skill": str})
    # pyBKT reads skill names as regular expressions, so it gets plain ones.
    skills = "s" + log["skill"].str.encode("utf-8").map(bytes.hex)
    model = Model(seed=1, num_fits=1)
    model.fit(data=log[["correct"]].assign(user_id=log["learner"], skill_name=skills, order_id=log.index))
    roster = Roster(list(log["learner"].unique()), list(skills.unique()), model=model)
    rows = list(zip(skills, log["learner"], log["correct"].tolist()))[:4000]  # noqa: B905 - its Python may be old.

    def update():
        for row in rows:
            roster.update_state(*row)

    print(timed(update, 3)[0] / len(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])

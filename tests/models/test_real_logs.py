import numpy as np
import polars as pl
import pytest

import knowtrace as kt


@pytest.mark.parametrize("name", ["algebra05", "assist09", "assist17", "spanish", "statics"])
def test_classic_bkt_predicts_as_well_as_pybkt_and_is_safe(shared_data, name):
    model = kt.BKT().fit(shared_data / "logs" / name / "train.csv.gz")
    assert model.summary.converged
    right, chance = model.predict(shared_data / "logs" / name / "test.csv.gz").select("correct", "p_correct")
    peer = pl.read_csv(shared_data / "peers.csv").filter(log=name, peer="pybkt")["log_loss"].item()
    assert -np.log(np.where(right, chance, 1 - chance)).mean() <= peer + 0.002

    wrong = pl.concat([model.params().select("skill")] * 10).with_columns(learner=pl.lit("new"), correct=0)
    assert model.mastery(wrong)["mastery"].max() < 0.95

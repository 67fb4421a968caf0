import os
import signal
import threading

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace import progress
from knowtrace.models.joint import cells
from knowtrace.models.registry import make_model


@pytest.fixture(scope="module")
def folder(answers, tmp_path_factory):
    """Every learner has rows in both files."""
    folder = tmp_path_factory.mktemp("log")
    answers[:3000].write_csv(folder / "week2.csv")
    answers[3000:].write_parquet(folder / "week10.parquet")
    return folder


def assert_same_fit(together, alone, log):
    gap = together.predict(log)["p_correct"] - alone.predict(log)["p_correct"]
    assert gap.null_count() == 0
    assert gap.abs().max() < 1e-4
    assert_frame_equal(together.params(), alone.params(), abs_tol=1e-4)
    for count in (
        "answers",
        "learners",
        "skills",
        "left_out",
        "study_events",
        "converged",
        "free_parameters",
    ):
        assert getattr(together.summary, count) == getattr(alone.summary, count)
    assert together.summary.log_likelihood == pytest.approx(alone.summary.log_likelihood)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bkt", {}),
        ("bkt", {"forgets": True, "skills": ["extra"], "fixed": {"slip": 0.1}}),
        ("irt-bkt", {"covariates": ["hints"]}),
    ],
)
def test_a_fit_agrees_with_one_machine(client, folder, name, options):
    together = kt.Cluster(client, partition_mb=0.12).fit(make_model(name, **options), folder)
    assert_same_fit(together, make_model(name, **options).fit(folder), folder)


@pytest.mark.parametrize(("name", "options"), [("bkt", {}), ("irt-bkt", {"tune_shrinkage": False})])
def test_a_fit_still_agrees_when_a_worker_is_killed(client, folder, name, options):
    client.wait_for_workers(2)
    processes, killers = client.run(os.getpid), []

    def kill_once(stage, done, total):
        if stage == "Fitting" and not killers:
            held = client.has_what()
            victim = max(processes, key=lambda worker: len(held[worker]))
            assert held[victim]
            killers.append(threading.Timer(0.03, os.kill, (processes[victim], signal.SIGKILL)))
            killers[0].start()

    with progress.watched_by(kill_once):
        together = kt.Cluster(client, partition_mb=0.12).fit(make_model(name, **options), folder)
    assert killers[0].finished.is_set()
    assert len(set(processes) & set(client.nthreads())) == 1
    assert_same_fit(together, make_model(name, **options).fit(folder), folder)
    client.wait_for_workers(2)


def test_a_log_larger_than_a_workers_memory_fits(start_cluster, tmp_path):
    limit, copies = 600_000_000, 60
    rows = kt.simulate(learners=500, skills=20, answers=10).select("learner", "skill", "correct")
    rows = rows.with_columns(
        skill="Mathematics / Grade 7 / Ratios and proportional relationships / " + pl.col("skill")
    )
    path = tmp_path / "large.csv"
    try:
        with path.open("wb") as stream:
            for copy in range(copies):
                school = rows.with_columns(learner=f"district_of_the_school_{copy}/" + pl.col("learner"))
                school.write_csv(stream, include_header=not copy)
        assert path.stat().st_size > limit
        alone = kt.BKT().fit(path)
        with start_cluster(2, limit) as client:
            processes = client.run(os.getpid)
            together = kt.Cluster(client).fit(kt.BKT(), path)
            assert (
                client.run(os.getpid) == processes
            )  # One that went over its limit would have been replaced.
    finally:
        path.unlink()
    assert together.summary.answers == copies * rows.height
    assert_same_fit(together, alone, rows)


def test_a_covariate_is_a_category_everywhere_if_one_partition_has_text(client, answers, tmp_path):
    hints = answers["hints"].cast(pl.String).scatter(5000, "many")
    answers.with_columns(hints).write_csv(path := tmp_path / "log.csv")
    options = {"covariates": ["hints"], "tune_shrinkage": False, "max_iterations": 2}
    together = kt.Cluster(client, partition_mb=0.2).fit(kt.IRTBKT(**options), path)
    assert together.parameters.vocabulary.categorical == ["hints"]
    assert_same_fit(together, kt.IRTBKT(**options).fit(path), path)


def test_partitions_may_be_empty_or_have_no_skill(client, tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "learner,skill,correct\n" + "ann,a,1\nann,a,0\n" * 200 + "bo,,1\n"
    )
    assert_same_fit(kt.Cluster(client, partition_mb=0.001).fit(kt.BKT(), path), kt.BKT().fit(path), path)


def test_keys_brought_together_in_ranges_get_the_same_cells(answers, monkeypatch):
    options = {"tune_shrinkage": False, "max_iterations": 1}
    at_once = kt.IRTBKT(**options).fit(answers).parameters.layout.cell_keys
    monkeypatch.setattr(cells, "_KEYS_PER_SAMPLE", 2)
    monkeypatch.setattr(cells, "_SAMPLES", 3)
    in_ranges = kt.IRTBKT(**options).fit(answers).parameters.layout.cell_keys
    assert all(map(np.array_equal, at_once, in_ranges))


@pytest.mark.parametrize(
    "model",
    [kt.IRT(), kt.BKT(per_learner=True), kt.BKT(guess_slip_by="item"), kt.IRTBKT(difficulty="laplace")],
)
def test_other_models_are_refused_before_anything_is_read(client, model):
    with pytest.raises(kt.InputError, match="A cluster fits bkt and irt-bkt, and not "):
        kt.Cluster(client).fit(model, "no such file.csv")


def test_mistakes_in_a_fit_are_named(client, folder, answers, tmp_path):
    cluster = kt.Cluster(client)
    with pytest.raises(kt.InputError, match="Did you mean 'extra'"):
        cluster.fit(kt.BKT(skills=["extre"]), folder)
    with pytest.raises(kt.InputError, match="no column 'mood'"):
        cluster.fit(kt.IRTBKT(covariates=["mood"]), folder)
    with pytest.raises(kt.InputError, match="no option 'lerner'"):
        cluster.fit(kt.BKT(), folder, lerner="x")
    with pytest.raises(kt.InputError, match="workers read files, and this is a DataFrame"):
        cluster.fit(kt.BKT(), answers)
    (tmp_path / "log.csv").write_text("learner,skill,correct\nann,a,\n")
    with pytest.raises(kt.InputError, match="nothing to fit"):
        cluster.fit(kt.BKT(), tmp_path)

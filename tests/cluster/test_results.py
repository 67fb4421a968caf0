import shlex
import socket

import dask
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import knowtrace as kt
from knowtrace.cli.app import app
from knowtrace.cluster import connection
from knowtrace.models.names import MODEL_NAMES
from knowtrace.models.registry import make_model

ORDER = ["input_file", "input_line"]


@pytest.fixture(autouse=True)
def files(answers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers[:2000].write_parquet("term.parquet")
    answers[2000:4000].write_csv("today.csv")


@pytest.fixture
def knowtrace(client):
    def run(line, status=0, scheduler=client.scheduler.address):
        result = CliRunner().invoke(
            app, [*shlex.split(line), "--scheduler", scheduler], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.stderr

    return run


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_predicts_and_gives_mastery_as_on_one_machine(client, name):
    model = make_model(name, max_iterations=3).fit("term.parquet")
    cluster = kt.Cluster(client, partition_mb=0.1)

    written = cluster.predict(model, "today.csv", "predicted", history="term.parquet")
    expected = model.predict("today.csv", history="term.parquet")
    assert written.files > 1
    assert (written.rows, written.fallbacks) == (2000, expected["fallback"].sum())
    predicted = pl.read_parquet("predicted").sort(ORDER)
    assert predicted["input_line"].to_list() == list(range(2, 2002))
    assert_frame_equal(predicted.drop(ORDER), expected)

    cluster.mastery(model, ["term.parquet", "today.csv"], "mastery", threshold=0.8, min_answers=2)
    expected = model.mastery(["term.parquet", "today.csv"], threshold=0.8, min_answers=2)
    assert_frame_equal(pl.read_parquet("mastery").sort("learner", "skill"), expected)


def test_the_commands_take_a_scheduler(knowtrace, tmp_path):
    with (tmp_path / "today.csv").open("a") as log:
        log.write(",,,,,\n")
    said = knowtrace("fit today.csv -o model.json --model bkt --partition-mb 0.05")
    assert said.count("Left 1 row out of today.csv: empty.") == 1
    model = kt.load("model.json")
    assert_frame_equal(model.params(), kt.BKT().fit("today.csv").params(), abs_tol=1e-4)

    assert "Wrote 2,000 rows to 1 Parquet file in out." in knowtrace("predict model.json today.csv -o out")
    assert_frame_equal(pl.read_parquet("out").sort(ORDER).drop(ORDER), model.predict("today.csv"))
    (tmp_path / "empty").mkdir(mode=0o700)
    knowtrace("mastery model.json today.csv -o empty --threshold 0.5")
    assert_frame_equal(pl.read_parquet("empty"), model.mastery("today.csv", threshold=0.5))
    assert (tmp_path / "empty").stat().st_mode & 0o777 == 0o700

    assert "Name one with -o" in knowtrace("predict model.json today.csv", 2)
    assert "named like a .csv file" in knowtrace("predict model.json today.csv -o out.csv", 2)
    assert "no column 'Who'" in knowtrace("mastery model.json today.csv -o new --learner Who", 2)
    assert "this command reads that file" in knowtrace("fit model.json -o model.json", 2)


@pytest.mark.parametrize("output", ["term.parquet", ".", "mine", "link"])
def test_results_never_replace_anything(client, tmp_path, output):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "part-00000.parquet").write_text("mine")
    (tmp_path / "link").symlink_to("mine")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(kt.InputError, match="exists already"):
        kt.Cluster(client).predict(kt.BKT().fit("today.csv"), "today.csv", output)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_nothing_is_left_when_one_partition_fails(client, answers, tmp_path):
    model = kt.IRTBKT(covariates=["hints"], max_iterations=1, tune_shrinkage=False).fit("term.parquet")
    answers.with_columns(answers["hints"].cast(pl.String).scatter(7, "many")).write_csv("today.csv")
    with pytest.raises(kt.InputError, match="'many'"):
        kt.Cluster(client, partition_mb=0.15).predict(model, "today.csv", "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["term.parquet", "today.csv"]


def test_an_unfitted_model_is_refused(client):
    with pytest.raises(kt.InputError, match="not fitted"):
        kt.Cluster(client).mastery(kt.BKT(), "today.csv", "out")


def test_a_scheduler_that_does_not_answer_is_named(knowtrace):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        ours.bind(("127.0.0.1", 0))  # Held, and not listening.
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at '{address}'" in knowtrace(
            "fit today.csv -o m.json", 2, address
        )


def test_a_scheduler_with_no_workers_is_named(start_cluster, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.2)
    with start_cluster(0) as client, pytest.raises(kt.InputError, match="no workers"):
        kt.Cluster(client).fit(kt.BKT(), "today.csv")

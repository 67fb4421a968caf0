import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import knowtrace as kt
from knowtrace.live import tracker as tracker_module
from knowtrace.live.errors import StoreError


def test_trackers_on_one_store_see_each_others_changes(model_r, database):
    with kt.Tracker(model_r, database) as one, kt.Tracker(model_r, database) as other:
        one.observe("ann", "a", False, time=2, id="wrong")
        assert (
            other.observe("ann", "a", True, time=1)
            == one.mastery("ann", "a")
            == pytest.approx(0.399665, abs=1e-6)
        )
        one.retract("wrong")
        one.observe("ann", "a", True, time=3)  # So the count of answers is as it was.
        assert other.mastery("ann", "a") == one.mastery("ann", "a") > 0.9
        one.erase("ann")
        other.mastery("bo", "a")
        assert not other._states._followed
        assert other.mastery_rows("ann") == []


def test_many_can_make_a_store_at_once(model_r, database):
    def work(learner):
        with kt.Tracker(model_r, database) as tracker:
            tracker.observe(learner, "a", True)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    with kt.Tracker(model_r, database) as tracker:
        assert tracker.export().height == 6


def test_only_so_many_learners_stay_in_memory(model_r, sqlite, monkeypatch):
    monkeypatch.setattr(tracker_module, "MOST_CACHED_LEARNERS", 8)
    with kt.Tracker(model_r, sqlite) as tracker:
        returned = [tracker.observe(learner, "a", correct) for correct in (1, 0) for learner in range(20)]
        assert len(tracker._states._followed) <= 8
    assert returned[20:] == pytest.approx([0.399665] * 20, abs=1e-6)


@pytest.mark.parametrize("retracted_first", [False, True])
def test_erasing_leaves_no_text_in_the_files(model_r, sqlite, tmp_path, retracted_first):
    def traces():
        return sum(file.read_bytes().count(b"Zelda") for file in tmp_path.iterdir())

    rows = [
        {"learner": f"learner {n * 7919 % 300}", "skill": "a", "correct": 1, "id": n * 7919}
        for n in range(9000)
    ]
    for n in range(0, 9000, 300 if retracted_first else 10):
        rows[n] |= {"learner": "Zelda", "id": f"{n * 7919} Zelda", "covariates": {"note": "by Zelda"}}
    with kt.Tracker(model_r, sqlite) as tracker, kt.Tracker(model_r, sqlite) as other:
        tracker.observe_many(rows)
        other.mastery("Zelda", "a")
        assert traces() > 0
        for row in rows[::300] if retracted_first else ():
            tracker.retract(row["id"])
        tracker.erase("Zelda")
        assert traces() == 0
        assert other.export().height == sum(row["learner"] != "Zelda" for row in rows)


def test_a_full_database_keeps_what_it_had(model_r, sqlite):
    rows = [{"learner": "ann", "skill": "a", "correct": 0, "id": n} for n in range(5000)]
    with kt.Tracker(model_r, sqlite) as tracker:
        before = tracker.observe("ann", "a", True)
        tracker._store._writer.run("PRAGMA max_page_count = 10")
        with pytest.raises(StoreError, match="full"):
            tracker.observe_many(rows)
        assert tracker.mastery("ann", "a") == before
        assert tracker.observe_many(rows) == 5000


def test_a_store_of_the_first_version_opens(model_r, tmp_path):
    """The file is never to be written again: it stands for the stores that users have."""
    store = shutil.copy(Path(__file__).with_name("store-v1.db"), tmp_path)
    with kt.Tracker(model_r, store) as tracker:
        assert tracker.mastery("ann", "fractions") == pytest.approx(0.399665, abs=1e-6)
        assert tracker.mastery("李雷", "decimals") == pytest.approx(0.44)
        [row] = tracker.export().filter(id="event-1").drop("order").rows()
        assert row == ("ann", "fractions", 1, "q7", "sums", "event-1", 1.7e9, 2.0, "tablet")
        tracker.retract("event-2")
        assert tracker.observe("ann", "fractions", True, id="event-3") > 0.9


def test_a_store_from_a_later_release_is_refused(model_r, tmp_path):
    kt.Tracker(model_r, tmp_path / "class.db").close()
    with closing(sqlite3.connect(tmp_path / "class.db")) as connection, connection:
        connection.execute("UPDATE knowtrace_store SET version = version + 1")
    with pytest.raises(kt.InputError, match="newer version"):
        kt.Tracker(model_r, tmp_path / "class.db")


@pytest.mark.parametrize(
    ("store", "why"),
    [
        ("mysql://host/db", "postgresql://"),
        ("sqlite://class.db", "three slashes"),
        ("sqlite:///:memory:", "needs a file"),
        ("sqlite:///missing/class.db", "Cannot make"),
        ("answers.csv", "not a store"),
        (".", "not a store"),
        ("postgresql://ann:hunter2@[/db", "cannot be read"),
    ],
)
def test_a_bad_store_is_refused(model_r, tmp_path, monkeypatch, store, why):
    monkeypatch.chdir(tmp_path)
    Path("answers.csv").write_text(text := "learner,skill,correct\n" * 50)
    with pytest.raises(kt.InputError, match=why) as caught:
        kt.Tracker(model_r, store)
    assert "hunter2" not in str(caught.value)
    assert Path("answers.csv").read_text() == text


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_new_store_is_private(model_r, sqlite, tmp_path):
    with kt.Tracker(model_r, sqlite) as tracker:
        tracker.observe("ann", "a", True)
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    with pytest.raises(kt.InputError, match="closed"):
        tracker.observe("ann", "a", True)


def test_a_server_that_is_away_is_an_error_without_the_password(model_r, tmp_path):
    with pytest.raises(StoreError) as caught:
        kt.Tracker(model_r, f"postgresql+psycopg://ann:hunter2@/db?host={tmp_path}")
    assert "hunter2" not in str(caught.value)


def test_a_lost_connection_is_made_again(model_r, postgres):
    import psycopg

    with kt.Tracker(model_r, postgres) as tracker:
        tracker.observe("ann", "a", True)
        with psycopg.connect(postgres, autocommit=True) as connection:
            ended = connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
            ).fetchall()
        assert ended == [(True,), (True,)]
        assert tracker.observe("ann", "a", False) == pytest.approx(0.399665, abs=1e-6)


def test_text_stays_text(model_r, database):
    odd = ["'); DROP TABLE knowtrace_answers; --", "%s ? %(a)s", '\\N\t"\n\\', "{a,b}", "NULL", "😀" * 500]
    with kt.Tracker(model_r, database) as tracker:
        for text in odd * 2:
            tracker.observe(text, text, True, text, id=text, covariates={"note": text})
        assert (
            tracker.export()
            .select(pl.all_horizontal(pl.col("skill", "item", "id", "note") == pl.col("learner")))
            .to_series()
            .all()
        )
        assert tracker.export()["learner"].to_list() == odd

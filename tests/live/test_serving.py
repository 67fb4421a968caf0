"""The service as a process: killed, out of disk, and as two workers."""

import http.client
import itertools
import json
import random
import socket
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import knowtrace as kt
from benchmarks.service import serving
from knowtrace.cli.app import app
from knowtrace.live.service.running import LARGEST_HEADERS


@pytest.fixture
def model_file(model_r, tmp_path):
    model_r.save(tmp_path / "model.json")
    return str(tmp_path / "model.json")


def call(port, method, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def check_against_batch(port, model, log):
    live = [
        row
        for learner in log["learner"].unique().sort()
        for row in call(port, "GET", f"/learners/{learner}/mastery")[1]
    ]
    assert_frame_equal(pl.DataFrame(live), model.mastery(log), rel_tol=0, abs_tol=1e-9)


def is_intact(store):
    with closing(sqlite3.connect(store.removeprefix("sqlite:///"))) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_twenty_kills_lose_nothing_and_count_nothing_twice(model_r, model_file, sqlite):
    numbers, draw = itertools.count(), random.Random(0)
    acknowledged, in_doubt = [], {}

    def client(port, size, loaded):
        """Sends again what got no reply, as a real client would."""
        with suppress(OSError, http.client.HTTPException, ValueError):
            for _ in range(10_000):
                if size not in in_doubt:
                    taken = [next(numbers) for _ in range(size)]
                    in_doubt[size] = [
                        {
                            "learner": f"l{n % 7}",
                            "skill": f"s{n % 5}",
                            "correct": int(n % 3 == 0),
                            "id": str(n),
                            "time": n,
                        }
                        for n in taken
                    ]
                status, receipt = call(port, "POST", "/answers", in_doubt[size])
                assert status == 200
                assert receipt["accepted"] in (0, size), "part of a batch was kept"
                acknowledged.extend(in_doubt.pop(size))
                loaded.set()

    sizes = (1, 2, 3, 5, 20, 200)
    for _ in range(20):
        with serving(model_file, sqlite) as (process, port), ThreadPoolExecutor(len(sizes)) as pool:
            loaded = threading.Event()
            clients = [pool.submit(client, port, size, loaded) for size in sizes]
            assert loaded.wait(30)
            time.sleep(draw.uniform(0, 0.06))
            process.kill()
            for each in clients:
                each.result()
    assert is_intact(sqlite)
    with serving(model_file, sqlite) as (_, port), kt.Tracker(model_r, sqlite) as tracker:
        assert {row["id"] for row in acknowledged} <= set(tracker.export()["id"])
        for batch in in_doubt.values():
            assert call(port, "POST", "/answers", batch)[0] == 200
            acknowledged += batch
        assert tracker.export().height == len(acknowledged)
        check_against_batch(port, model_r, pl.DataFrame(acknowledged))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to limit another process's files")
def test_a_full_disk_gives_an_error_and_an_intact_store(model_r, model_file, sqlite):
    import resource

    batches = [
        [{"learner": "ann", "skill": "a", "correct": n % 2, "id": f"{batch} {n}"} for n in range(200)]
        for batch in range(30)
    ]
    with serving(model_file, sqlite) as (process, port):
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (300_000, limits[1]))
        statuses = [call(port, "POST", "/answers", batch)[0] for batch in batches]
        assert set(statuses) == {200, 503}
        kept = [
            row for batch, status in zip(batches, statuses, strict=True) if status == 200 for row in batch
        ]
        check_against_batch(port, model_r, pl.DataFrame(kept))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        accepted = sum(call(port, "POST", "/answers", batch)[1]["accepted"] for batch in batches)
        assert accepted == 6000 - len(kept)
    assert is_intact(sqlite)


@pytest.mark.parametrize("timed", [True, False])
def test_two_servers_on_postgresql_end_at_the_batch_result(model_r, model_file, postgres, timed):
    log = kt.simulate(learners=1, skills=8, answers=20).drop("state").with_columns(id=pl.int_range(pl.len()))
    log = log.with_columns(time="id") if timed else log
    with ExitStack() as stack:
        ports = [stack.enter_context(serving(model_file, postgres))[1] for _ in range(2)]

        def send(job):
            port, row = job
            accepted = call(port, "POST", "/answers", row)[1]["accepted"]
            call(
                port, "GET", "/learners/learner_1/mastery"
            )  # So that each keeps a state, which may go stale.
            return accepted

        jobs = [
            (port, row) for row in log.sample(fraction=1, shuffle=True, seed=0).to_dicts() for port in ports
        ]
        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(send, jobs)) == log.height
        if not timed:  # The order is then the one that they were taken in.
            log = stack.enter_context(kt.Tracker(model_r, postgres)).export()
        for port in ports:
            check_against_batch(port, model_r, log)
        assert call(ports[0], "DELETE", "/answers/17")[0] == 200
        check_against_batch(ports[1], model_r, log.filter(pl.col("id").cast(int) != 17))


def test_fill_serve_with_workers_export_and_refit(model_r, model_file, sqlite, tmp_path):
    def knowtrace(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    log = kt.simulate(learners=5, skills=2).drop("state")
    log.head(-1).write_csv(past := tmp_path / "past.csv")
    assert "no store" in knowtrace("export", "--store", sqlite, status=2)
    knowtrace("fill", model_file, past, "--store", sqlite)
    assert "--append" in knowtrace("fill", model_file, past, "--store", sqlite, status=2)
    with serving(model_file, sqlite, "--workers", "2") as (_, port):
        assert call(port, "POST", "/answers", log.row(-1, named=True))[0] == 200
        check_against_batch(port, model_r, log)
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(
                b"GET /health HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"x" * LARGEST_HEADERS
            )
            assert connection.recv(12) == b"HTTP/1.1 400"
        knowtrace("export", "--store", sqlite, "-o", tmp_path / "all.csv")
    assert_frame_equal(kt.BKT().fit(tmp_path / "all.csv").params(), kt.BKT().fit(log).params())

    assert "KNOWTRACE_TOKEN" in knowtrace(
        "serve", model_file, "--store", sqlite, "--host", "0.0.0.0", status=2
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in knowtrace(
            "serve", model_file, "--store", sqlite, "--port", taken.getsockname()[1], status=2
        )

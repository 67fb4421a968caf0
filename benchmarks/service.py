"""`knowtrace serve` under 32 clients on loopback: an empty route, durable answers, batches, and questions.

Each client sends its next request when it has the last one's reply. Every answer has a random id, an item and
a time, and is by one of 2,000 learners.
"""

import asyncio
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import knowtrace as kt
from benchmarks import harness
from knowtrace.models.registry import make_model

CLIENTS, LEARNERS, BATCH = 32, 2000, 1000


@contextmanager
def serving(model, store, *options):
    """Yield a server's process and its port."""
    command = [sys.executable, "-m", "knowtrace", "serve", model, "--store", store, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            for line in process.stderr:
                said.append(line)
                if found := re.match(r"Serving on http://127\.0\.0\.1:(\d+)", line):
                    break
            else:
                raise RuntimeError(f"The server did not start: {''.join(said)}")
            yield process, int(found[1])
        finally:
            process.terminate()
            process.communicate(timeout=60)


def request(path, body=None):
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def answers(size, bank, numbers):
    """Requests of `size` answers. The bodies are made beforehand, so that the clients cost little."""
    draw, bodies = random.Random(size), []
    for _ in range(20_000 // size):
        rows = [
            {
                "learner": f"learner {draw.randrange(LEARNERS)}",
                **draw.choice(bank),
                "correct": draw.random() < 0.7,
                "time": "@",
                "id": f"{draw.getrandbits(96):024x}-#",
            }
            for n in range(size)
        ]
        bodies.append(json.dumps(rows if size > 1 else rows[0]))
    for body, number in zip(itertools.cycle(bodies), numbers, strict=False):
        yield request("/answers", body.replace("#", str(number)).replace('"@"', str(1_700_000_000 + number)))


async def load(port, requests, seconds):
    """Requests a second, and each one's seconds."""
    latencies = []

    async def client(reader, writer):
        while time.perf_counter() < start + seconds:
            message, sent = next(requests), time.perf_counter()
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if not head.startswith(b"HTTP/1.1 200") or re.search(rb'"duplicates":[1-9]', body):
                raise RuntimeError((head + body).decode())
            latencies.append(time.perf_counter() - sent)
        writer.close()

    streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(CLIENTS)]
    start = time.perf_counter()
    await asyncio.gather(*itertools.starmap(client, streams))
    return len(latencies) / (time.perf_counter() - start), latencies


def main():
    parser = harness.options(__doc__)
    parser.add_argument("--store", help="an empty one; default: SQLite in a temporary folder")
    parser.add_argument("--seconds", type=float, default=2, help="for each kind of request")
    given = parser.parse_args()
    harness.show_machine()
    log = kt.simulate(learners=200, skills=10, items=10)
    bank, numbers = log.select("skill", "item").unique(maintain_order=True).to_dicts(), itertools.count()

    def asking(route):
        return itertools.cycle([request(f"/learners/learner%20{n}/{route}") for n in range(LEARNERS)])

    cases = [
        ("empty route", 1, itertools.repeat(request("/health"))),
        ("one answer", 1, answers(1, bank, numbers)),
        ("mastery", 1, asking("mastery")),
        ("next", 1, asking("next")),
        (f"{BATCH:,} answers", BATCH, answers(BATCH, bank, numbers)),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        make_model((given.model or ["bkt"])[0]).fit(log).save(model := Path(scratch, "model.json"))
        with serving(model, given.store or f"sqlite:///{scratch}/class.db") as (_, port):
            rows = []
            for name, size, requests in cases:
                next(requests)
                asyncio.run(load(port, requests, given.seconds / 10))
                rate, latencies = asyncio.run(load(port, requests, given.seconds))
                median, p99 = np.percentile(latencies, [50, 99]) * 1e3
                rows.append(
                    {"request": name, "per_second": round(rate * size), "median_ms": median, "p99_ms": p99}
                )
    harness.show(pl.DataFrame(rows))
    empty, single, *_, batched = (row["per_second"] for row in rows)
    print(
        f"Single answers run at {single / empty:.2f} of the empty route, "
        f"and batches at {batched / single:.1f} times that."
    )


if __name__ == "__main__":
    main()

"""One single-threaded Dask worker against two, on loopback, from a large simulated file to a fitted model."""

import argparse
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import psutil
from distributed import Client, LocalCluster

import knowtrace as kt
from benchmarks import harness
from benchmarks.large_logs import simulated
from benchmarks.timing import timed
from knowtrace.models.registry import make_model

# A worker's libraries would otherwise start threads of their own.
ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextmanager
def workers_on_loopback(count):
    """Each worker is held to a core of its own. The scheduler and the client run where there is room."""
    with (
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            env=ONE_THREAD,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as processes,
        Client(processes) as client,
    ):
        if sys.platform == "linux":
            for process, core in zip(client.run(os.getpid).values(), os.sched_getaffinity(0), strict=False):
                for thread in psutil.Process(process).threads():
                    os.sched_setaffinity(thread.id, {core})
        yield client


def peak_mb():
    """Of this process alone, which `getrusage` would start at its parent's."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) // 1000 if status.exists() else None


def measure(name, count, log, small, repeats):
    with workers_on_loopback(count) as client, tempfile.TemporaryDirectory() as scratch:
        # A first, small job has every worker import the library and load its kernels.
        warm = kt.Cluster(client, partition_mb=0.1)
        warm.predict(warm.fit(make_model(name, max_iterations=1), small), small, Path(scratch, "warm"))
        cluster = kt.Cluster(client)
        seconds, model = timed(lambda: cluster.fit(make_model(name), log), repeats)
        row = {"model": name, "workers": count, "answers": model.summary.answers, "fit_s": seconds}
        row |= {"worker_mb": max(client.run(peak_mb).values()), "client_mb": peak_mb()}
        for call in (cluster.predict, cluster.mastery) if count == 2 else ():
            output = Path(scratch, call.__name__)
            row[f"{call.__name__}_s"], _ = timed(lambda: call(model, log, output))  # noqa: B023
    return row, model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="?", type=float, default=20, help="the log's size; default: 20")
    parser.add_argument("--model", action="append", choices=["bkt", "irt-bkt"], help="default: both")
    parser.add_argument("--folder", type=Path, help="keep the simulated files here, and reuse them")
    parser.add_argument("--repeats", type=int, default=1, help="take the median of so many fits")
    given = parser.parse_args()
    harness.show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        case = simulated(given.millions, (given.folder or Path(scratch)).resolve())
        pl.read_csv(case.test, n_rows=10_000).write_csv(small := Path(scratch, "small.csv"))
        for name in given.model or ["bkt", "irt-bkt"]:
            rows, models = zip(
                *(measure(name, count, case.train, small, given.repeats) for count in (1, 2)),
                strict=True,
            )
            harness.show(pl.DataFrame(rows).with_columns(speedup=pl.first("fit_s") / pl.col("fit_s")))
            one, two = (model.predict(case.test)["p_correct"] for model in models)
            print(f"The two fits' predictions differ by at most {(one - two).abs().max():.1e}.\n", flush=True)


if __name__ == "__main__":
    main()

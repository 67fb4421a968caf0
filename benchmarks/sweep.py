"""Every feature, through each interface, on logs of several sizes and shapes.

Each measurement is its own process. Python's seconds are of the call alone, on a log that is already read;
the command line's are of the whole process. Peak memory is always the whole process's. `system` is the
CPU time that a Python call spent in the operating system, which is mostly on being given memory.
"""

import argparse
import json
import resource
import sys
import tempfile
from fnmatch import fnmatch
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import polars as pl

import knowtrace as kt
from benchmarks import harness, timing
from benchmarks.service import BATCH, serving
from benchmarks.shapes import SHAPES
from knowtrace.files import replacing
from knowtrace.models.classic.solvers import SOLVERS
from knowtrace.models.names import DEFAULT_MODEL, MODEL_NAMES
from knowtrace.models.registry import make_model

USES = ("predict", "mastery", "decode", "save", "load", "fill", "observe")
FEATURES = [
    "read",
    *(f"fit:{name}" for name in MODEL_NAMES),
    *(f"fit:bkt:{solver}" for solver in SOLVERS[1:]),
    *(f"{use}:{name}" for name in ("bkt", DEFAULT_MODEL) for use in USES),
    "compare",
    "report",
]
COSTS = ("seconds", "peak_mb", "system")
INTERFACES = ("python", "command", "http")
# Answers that arrive live are timed on the log's last rows, after all the others have been filled in.
LIVE_ROWS = 5000


def python_call(feature, folder, threads):
    """What to time, with all that it needs made ready."""
    (action, name, solver, *_), file = [*feature.split(":"), None, None], folder / "log.csv"
    if action == "read":
        return partial(kt.read_log, file)
    if action == "load":
        return partial(kt.load, folder / f"{name}.json")
    if action == "compare":
        return partial(kt.compare, kt.read_log(file), by=folds_by(folder))
    if action == "report":
        return partial(kt.report, kt.read_log(file))
    if action == "fit":
        model = make_model(name, threads=threads, **({"solver": solver} if solver else {}))
        return partial(model.fit, kt.read_log(file, keep=model.columns))
    model = kt.load(folder / f"{name}.json")
    model.threads = threads
    if action == "save":
        return partial(model.save, folder / "copy.json")
    if action == "observe":
        earlier, live = split_live(file)
        (tracker := kt.Tracker(model)).fill(earlier)
        return lambda: [tracker.observe(**answer) for answer in live]
    return partial(kt.Tracker(model).fill if action == "fill" else getattr(model, action), kt.read_log(file))


def folds_by(folder):
    return "time" if folder.name.startswith("one_learner") else "learner"


def split_live(file):
    log = pl.read_csv(file)
    live = min(LIVE_ROWS, len(log) // 2)
    return log.head(-live), log.tail(live).to_dicts()


def command(feature, folder, scratch, threads):
    """The same on the command line, or None if it has no such command."""
    (action, name, solver, *_), file = [*feature.split(":"), None, None], folder / "log.csv"
    model, cores = folder / f"{name}.json", ["--threads", threads] if threads else []
    table, solving = ["-o", scratch / "out.parquet"], ["--solver", solver] if solver else []
    return {
        "read": ["check", file],
        "fit": ["fit", file, "--model", name, "-o", scratch / "out.json", *solving, *cores],
        **{use: [use, model, file, *table, *cores] for use in ("predict", "mastery", "decode")},
        "load": ["params", model, *table],
        "fill": ["fill", model, file, "--store", scratch / "store.db"],
        "compare": ["compare", file, "--by", folds_by(folder), *table],
        "report": ["report", file, "-o", scratch / "out.html"],
    }.get(action)


def http_seconds(name, folder, scratch):
    """The live rows, posted in batches to a service whose store holds the others."""
    earlier, live = split_live(folder / "log.csv")
    with kt.Tracker(kt.load(folder / f"{name}.json"), str(scratch / "store.db")) as tracker:
        tracker.fill(earlier)
    with serving(folder / f"{name}.json", scratch / "store.db") as (_, port):
        connection = HTTPConnection("127.0.0.1", port)

        def post():
            for first in range(0, len(live), BATCH):
                body = json.dumps(live[first : first + BATCH])
                connection.request("POST", "/answers", body, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                if (text := reply.read()) and reply.status != 200:
                    raise RuntimeError(text)

        return timing.timed(post)[0]


def measure(feature, interface, folder, small, threads):
    """Seconds, peak megabytes and system seconds, or None if the interface lacks the feature."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if interface == "python":
            run = timing.run(
                sys.executable, "-m", "benchmarks.sweep", "--inside", feature, folder, small, threads or 0
            )
            seconds, system = json.loads(run.stdout)
            return seconds, run.peak_mb, system
        if interface == "http":
            action, _, name = feature.partition(":")
            return (http_seconds(name, folder, Path(scratch)), None, None) if action == "observe" else None
        arguments = command(feature, folder, Path(scratch), threads)
        return arguments and (*timing.run(sys.executable, "-m", "knowtrace", *arguments)[:2], None)


def median_of(measured, repeats):
    """The cost of the middle one of several runs."""
    first = measured()
    return first and sorted([first, *(measured() for _ in range(repeats - 1))])[repeats // 2]


def prepared(root, shape, rows, features):
    """A folder with the log, and the fitted models that these features start from. Made once."""
    folder = root / f"{shape}-{rows}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "log.csv").exists():
        with replacing(folder / "log.csv") as scratch:
            SHAPES[shape](rows).drop("state").write_csv(scratch)
    for action, _, name in (feature.partition(":") for feature in features):
        if action in USES and not (folder / f"{name}.json").exists():
            make_model(name).fit(folder / "log.csv").save(folder / f"{name}.json")
    return folder


def with_growth(table):
    """What ten times the answers costs, from each size to the next."""
    tens = (pl.col("rows") / pl.col("rows").shift()).log10()
    growth = {
        f"{name}_x10": ((pl.col(name) / pl.col(name).shift()) ** (1 / tens)).over(
            "shape", "feature", "interface"
        )
        for name in ("seconds", "peak_mb")
    }
    return table.sort("shape", "feature", "interface", "rows").with_columns(**growth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=float, default=[1e4, 1e6, 2e7], help="default: 1e4 1e6 2e7")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="repeatable; default: all")
    parser.add_argument(
        "--feature", action="append", help=f"patterns such as 'fit:*', among {', '.join(FEATURES)}"
    )
    parser.add_argument("--interface", action="append", choices=INTERFACES, help="repeatable; default: all")
    parser.add_argument("--threads", type=int, help="default: all cores")
    parser.add_argument("--repeats", type=int, default=1, help="take the median of so many processes")
    parser.add_argument("--folder", type=Path, help="keep the logs and models here, and reuse them")
    given, results = parser.parse_args(), []
    features = [name for name in FEATURES if any(fnmatch(name, wanted) for wanted in given.feature or ["*"])]
    harness.show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        root = (given.folder or Path(scratch)).resolve()
        for shape in given.shape or SHAPES:
            small = prepared(root, shape, 2000, features)
            for rows in map(int, given.rows):
                folder = prepared(root, shape, rows, features)
                for feature in features:
                    for interface in given.interface or INTERFACES:
                        one = partial(measure, feature, interface, folder, small, given.threads)
                        if cost := median_of(one, given.repeats):
                            case = {"shape": shape, "feature": feature, "interface": interface, "rows": rows}
                            results.append(case | dict(zip(COSTS, cost, strict=True)))
                            print(*results[-1].values(), file=sys.stderr, flush=True)
    harness.show(with_growth(pl.DataFrame(results, schema_overrides=dict.fromkeys(COSTS, pl.Float64))))


def inside(feature, folder, small, threads):
    """One Python measurement, after the same call on a small log has loaded the kernels."""
    python_call(feature, Path(small), int(threads) or None)()
    call = python_call(feature, Path(folder), int(threads) or None)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_stime
    seconds = timing.timed(call)[0]
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_stime - before]))


if __name__ == "__main__":
    inside(*sys.argv[2:]) if sys.argv[1:2] == ["--inside"] else main()

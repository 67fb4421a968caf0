"""Timing calls and processes. Standard library only, since peers' environments import it too."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    stdout: str
    stderr: str


def timed(call, repeats=1):
    """The median seconds that `call` takes, and what it last returned."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), value


def run(*command, repeats=1, environment=None):
    """Run a command to its end, and return the run of median length."""
    # An install has its bytecode on disk, so a clone must be let to write it too.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (environment or {})
    runs = []
    for _ in range(repeats):
        # A child's peak memory starts at its parent's, so a small parent stands between it and us.
        parent = [sys.executable, "-S", __file__, *map(str, command)]
        done = subprocess.run(parent, cwd=ROOT, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(parent[3:])} failed:\n{done.stdout}{done.stderr}")
        stdout, _, cost = done.stdout.rpartition("\0")
        runs.append(Run(*json.loads(cost), stdout, done.stderr))
    return sorted(runs)[len(runs) // 2]


if __name__ == "__main__":
    import resource

    elapsed, status = timed(lambda: subprocess.call(sys.argv[1:]))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print("\0" + json.dumps([elapsed, peak / 1e6]))
    sys.exit(status)

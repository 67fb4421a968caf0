"""What each command costs on a small file, beside a script that only imports numba and polars."""

import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness
from benchmarks.adapters.ours import COMMAND
from benchmarks.timing import run


def main():
    parser = harness.options(__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="runs, of which the median counts")
    parser.add_argument("--first-run", action="store_true", help="also time a fit that has to compile")
    given = parser.parse_args()
    harness.show_machine()

    with tempfile.TemporaryDirectory() as scratch:
        log, model = Path(scratch, "log.csv"), Path(scratch, "model.json")
        run(COMMAND, "simulate", "-o", log)
        commands = {
            "floor": (sys.executable, "-m", "benchmarks.floor"),
            "--help": (COMMAND, "--help"),
            "demo": (COMMAND, "demo"),
            "simulate": (COMMAND, "simulate"),
        }
        for name in given.model or ["bkt"]:
            commands[f"fit {name}"] = (COMMAND, "fit", log, "-o", model, "--model", name)
            commands[f"params {name}"] = (COMMAND, "params", model)
            for verb in "predict", "mastery", "decode":
                commands[f"{verb} {name}"] = (COMMAND, verb, model, log)

        runs = {}
        for label, command in commands.items():
            run(*command)
            runs[label] = run(*command, repeats=given.repeats)
            if given.first_run and label.startswith("fit"):
                runs[f"{label}, first run"] = run(
                    *command, environment={"NUMBA_CACHE_DIR": f"{scratch}/{label}"}
                )

    rows = [(label, done.seconds, round(done.peak_mb)) for label, done in runs.items()]
    table = pl.DataFrame(rows, ["command", "seconds", "peak_mb"], orient="row")
    harness.show(table.with_columns(times_floor=pl.col("seconds") / runs["floor"].seconds))


if __name__ == "__main__":
    main()

"""pyBKT's C++ build with its defaults, run in an environment of its own."""

from benchmarks.adapters import worker
from benchmarks.harness import Result

NAME = "pyBKT"


def in_memory(case, python):
    return Result(NAME, *worker.launch(python, NAME, case, repeats=1))

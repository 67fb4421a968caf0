"""The `knowtrace` command: parses arguments, calls the library, prints.

A command is a function in a module of its own, listed in `app.COMMANDS`. It imports the library inside
its body, so that `--help` loads neither numba nor polars.
"""

import gc
import os
import sys


def main() -> None:
    # The imports make a great many lasting objects, which the collector would scan again and again.
    gc.set_threshold(1_000_000)
    # Idle BLAS threads spin, on the cores that the kernels and polars need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")

    try:
        from knowtrace.cli.app import start

        start()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Spares the exit its last collections.
